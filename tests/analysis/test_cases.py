"""Small inputs of the kinds that other tools get wrong: domains, regions and ranges."""

import itertools
import json
import math
from fractions import Fraction as F

import pytest
import samples

import exactnn
from exactnn import Network, Signal, activations
from exactnn.analysis.regions import bottlenecks
from exactnn.geometry.polytope import Domain

TENT = samples.TENT


def R(signal):
    return signal.apply(activations.relu)


def H(signal):
    return signal.apply(activations.threshold)


def network(formula, inputs=1):
    x = Signal.input(inputs)
    return Network(x, formula(*x))


def ends(net, domain=None):
    [extremes] = exactnn.output_range(net, domain).outputs
    return extremes


def test_a_violation_between_floats(compiling):
    spike = network(lambda x: R(1 - 2**60 * (x - F(1, 3)).apply(activations.absolute)))
    assert exactnn.pieces(spike, (0, 1)).count == 4
    assert (ends(spike, (0, 1)).max.exact, ends(spike, (0, 1)).max.at) == (1, (F(1, 3),))


def test_unbounded_domains():
    ramp = network(lambda x: R(x) - R(x - 1))
    assert exactnn.pieces(ramp).count == 3
    assert [(end.exact, end.attained) for end in ends(ramp)] == [(0, True), (1, True)]
    top = ends(network(R)).max
    assert (top.exact, top.attained, top.to_json()["exact"]) == (math.inf, False, "oo")
    assert top.ray[0] > 0


@pytest.mark.parametrize("where", ["1 <= x0 <= 0", "x0 + x1 < 0 and x0 + x1 >= 0", "x0 > x1 + 1 and x1 > x0"])
@pytest.mark.parametrize("analysis", [exactnn.output_range, lambda *given: exactnn.regions(*given).count])
def test_an_empty_domain_is_an_error(where, analysis):
    with pytest.raises(exactnn.InputError, match="empty"):
        analysis(network(lambda a, b: R(a + b), 2), exactnn.domain(inputs=2, where=where))


def test_flat_domains():
    net = network(lambda a, b: R(a + b) - F(1, 2), 2)
    assert [end.exact for end in ends(net, "-1:1,1/2")] == [F(-1, 2), 1]
    assert sorted(region.volume for region in exactnn.regions(net, "-1:1,1/2")) == [F(1, 2), F(3, 2)]
    diagonal = exactnn.domain("-1:1", inputs=2, where="x0 <= x1 and x1 <= x0")
    assert {region.vertices for region in exactnn.regions(net, diagonal)} == {
        ((-1, -1), (0, 0)),
        ((0, 0), (1, 1)),
    }
    assert exactnn.regions(net, "1/3:1/3,1/2:1/2").count == 1
    assert [end.exact for end in ends(net, "1/3:1/3,1/2:1/2")] == [F(1, 3)] * 2


def test_a_maximum_of_three():
    net = network(lambda a, b: Signal.maximum(a, b, Signal.constant(0), name="top"), 2)
    areas = {region.pattern["top"]: region.volume for region in exactnn.regions(net, (-1, 1))}
    assert areas == {(0,): F(3, 2), (1,): F(3, 2), (2,): 1}


def test_a_skip_connection():
    assert exactnn.pieces(network(lambda x: x - R(x))).count == 2


def test_a_smooth_unit_is_refused_by_name():
    with pytest.raises(exactnn.UnsupportedError, match=r"'block/act' \(gelu\)"):
        exactnn.regions(network(lambda x: x.apply(activations.smooth("gelu"), "block/act")))


def test_which_regions():
    identity = network(lambda x: R(x) - R(-x))
    assert (exactnn.regions(identity).count, exactnn.pieces(identity).count) == (2, 1)
    plateau = network(lambda x: R(x) - R(x - 1) - R(x - 2) + R(x - 3))
    assert exactnn.pieces(plateau).count == exactnn.regions(plateau).linear_count == 5
    assert len({region.map for region in exactnn.regions(plateau)}) == 4


def test_a_unit_without_outgoing_weight_still_cuts():
    found = exactnn.regions(exactnn.dense([([[1], [1]], [0, -1]), ([[1, 0]], 0)]))
    assert (found.count, found.linear_count) == (3, 2)


def test_a_value_on_a_jump():
    net = network(lambda x: H(x) + H(-x))
    assert exactnn.pieces(net, (-1, 1)).count == 3
    assert (ends(net, (-1, 1)).max.exact, ends(net, (-1, 1)).max.at) == (2, (0,))
    assert [exactnn.pieces(network(H), domain).count for domain in ((-1, 0), (0, 1), (-1, 1))] == [2, 1, 2]
    corner = network(lambda a, b: H(a) + H(-a) + H(b) + H(-b), 2)
    assert (ends(corner).max.exact, ends(corner).max.at) == (4, (0, 0))


def test_a_supremum_that_is_not_attained():
    saw = ends(network(lambda x: x - H(x - 1)), (0, F(3, 2))).max
    assert (saw.exact, saw.attained, saw.at) == (1, False, (1,))
    short = ends(TENT, exactnn.domain((0, 1), inputs=1, where="x < 1/2")).max
    assert (short.exact, short.attained) == (1, False)


def test_an_extremum_at_a_kink():
    top = ends(network(lambda x: Signal.minimum(2 * x, 1 - x)), (0, 1)).max
    assert (top.exact, top.at) == (F(2, 3), (F(1, 3),))


def test_a_first_layer_of_low_rank_leaves_lines():
    regions = list(exactnn.regions(network(lambda a, b, c: R(a + b) + R(a + b - 1), 3)))
    assert [len(region.lines) for region in regions] == [2, 2, 2]
    assert sorted(len(region.walls) for region in regions) == [1, 1, 2]


def test_segments_and_triangles_use_their_own_parameters():
    net = network(lambda a, b, c: R(a + b + c - 1), 3)
    assert exactnn.pieces(net, exactnn.segment([0, 0, 0], [1, 1, 1])).breakpoints == [F(1, 3)]
    triangle = exactnn.triangle([0, 0, 0], [2, 0, 0], [0, 0, 2])
    assert sorted(region.volume for region in exactnn.regions(net, triangle)) == [F(1, 8), F(3, 8)]
    assert ends(net, triangle).max.at in ((2, 0, 0), (0, 0, 2))


def test_each_part_of_a_union_is_counted_apart():
    summary = exactnn.regions(TENT, exactnn.domain(inputs=1, where="x <= 1/4 or x >= 3/4")).summary()
    assert summary.activation_regions == (2, 1)


@pytest.mark.parametrize("norm", ["l1", "w1inf"])
def test_an_error_names_the_parameters_of_all_parts(norm):
    axes = exactnn.domain((0, 1), inputs=2, where="x1 <= 0 or x0 <= 0")
    assert exactnn.error(exactnn.dense([([[1, 2]], 0)]), "x0*x1", axes, norm=norm).parameters == ("x0", "x1")


def test_regions_stream_lazily():
    first = list(itertools.islice(exactnn.regions(exactnn.compose(*[TENT] * 40), (0, 1)), 2))
    assert [region.volume for region in first] == [F(1, 2**40)] * 2


def test_regions_are_saved_exactly(tmp_path):
    exactnn.regions(TENT, (0, 1)).save(tmp_path / "regions.json")
    saved = json.loads((tmp_path / "regions.json").read_text())
    assert [(r["vertices"], r["weights"], r["bias"], r["volume"]) for r in saved["regions"]] == [
        ([["0"], ["1/2"]], [["2"]], ["0"], "1/2"),
        ([["1/2"], ["1"]], [["-2"]], ["2"], "1/2"),
    ]


def test_a_sawtooth_is_counted_without_listing():
    tent = exactnn.dense([([[1]] * 3, [0, "-1/2", -1]), ([[2, -4, 2]], 0)])
    deep = exactnn.compose(*[tent] * 1000)
    assert exactnn.pieces(deep).count == exactnn.regions(deep).count == 2**1000 + 2
    with pytest.raises(exactnn.LimitError):
        exactnn.pieces(deep, listed=True)


@pytest.mark.parametrize("seed", range(20))
def test_chains_agree_with_listing(seed, monkeypatch):
    inputs = 1 + seed % 2
    links = [
        samples.random_network(f"{seed} {k}", "thirds", 1, [3], units=samples.CONTINUOUS) for k in range(4)
    ]
    net = exactnn.compose(*links, samples.random_network(seed, "small-integer", inputs, [3], skips=True))
    answers = []
    for worth in (1, 10**99):
        monkeypatch.setattr(bottlenecks, "_WORTH_IT", worth)
        bottlenecks.links_of.cache_clear()
        answers.append((exactnn.regions(net).count, inputs == 1 and exactnn.pieces(net, (-3, 2)).count))
    assert answers[0] == answers[1]


def test_a_plateau_has_one_place_however_it_is_reached():
    net = network(lambda a, b: R(R(a).affine([[1]] * 5, range(-9, -4)).sum() + R(b) + R(a - b)), 2)
    assert [(end.exact, end.at) for end in ends(net, (-1, 1))] == [(0, (-1, -1))] * 2


def test_too_many_free_inputs_are_refused():
    with pytest.raises(exactnn.LimitError, match="segment"):
        exactnn.regions(exactnn.dense([([[1] * 30], 0)]), (0, 1)).summary()


def test_the_range_of_an_affine_map_of_many_inputs():
    weights = [F((-1) ** k * k, 7) for k in range(200)]
    low, high = ends(exactnn.dense([([weights], 1)]), (-1, 2))
    assert high.exact == 1 + sum(max(-w, 2 * w) for w in weights)
    assert low.exact == 1 + sum(min(-w, 2 * w) for w in weights)


def test_repeated_units_count_once_and_are_all_listed():
    net = exactnn.dense(
        [([[1, 2], [1, 2], [2, -1], [1, 2]] * 20, [0.1, 0.1, 0, 0.1] * 20), ([[1, -1, 1, 0] * 20], 0)]
    )
    found = exactnn.regions(net, (-1, 1))
    assert (found.count, found.linear_count) == (4, 2)
    assert [len(region.pattern["relu"]) for region in found] == [80] * 4


def test_a_segment_beside_a_wide_box():
    x = Signal.input(9)
    network = Network(x, R(x.sum() - 1) - 3 * R(x[0] - 1))
    parts = (*exactnn.segment([0] * 9, [2] * 9).parts, *exactnn.domain((-1, 1), inputs=9).parts)
    [(least, greatest)] = exactnn.output_range(network - Network(x, x[1]), Domain(parts)).outputs
    assert (least.exact, greatest.exact) == (-1, 12)
