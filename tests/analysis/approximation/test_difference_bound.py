"""The difference bound, against the exact error and against exact values at points."""

import json
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from stress.switches import by_difference_bound

import exactnn
from exactnn import Network, Signal, activations
from exactnn.analysis.difference.search import DifferenceSearch
from exactnn.analysis.difference.turns import is_within_reach
from exactnn.formats.properties.domains import as_domain
from exactnn.network.operations import Maximum
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

SERIAL = {"workers": 1}
DIAMOND = exactnn.domain(inputs=2, where="-1 <= x0 + x1 <= 1 and -1 <= x0 - x1 <= 1")


def layers_of(seed, *sizes):
    r = np.random.default_rng(seed)
    return [(r.normal(size=(b, a)) / a**0.5, r.normal(size=b) / 4) for a, b in pairwise(sizes)]


def halved(layers):
    return [(w.astype("f2"), b.astype("f2")) for w, b in layers]


def quantised(signal, step, low, high):
    ties = [k + Fraction(1, 2) for k in range(low, high)]
    stairs = Piecewise.linear(ties, [(0, k + 3) for k in range(low, high + 1)], [round(t) + 3 for t in ties])
    return ((signal / step).apply(activations.piecewise(stairs, "quantize")) - 3) * step


def quantised_copy(layers, absorbs):
    """The quantiser takes the place of the ReLU, or stands on both sides of it. Large values saturate."""
    y = quantised(x := Signal.input(layers[0][0].shape[1]), Fraction(1, 30), -32, 31)
    for w, b in layers[:-1]:
        z = y.affine(w, b)
        z = z if absorbs else quantised(z, Fraction(1, 16), -32, 31).apply(activations.relu)
        y = quantised(z, Fraction(1, 40), 0, 63)
    return Network(x, y.affine(*layers[-1]))


def pooled(layers):
    x = Signal.input(2)
    hidden = x.affine(*layers[0]).apply(activations.leaky_relu([0.1, -0.5, 2, 0.1, 0, 1]))
    peaks = hidden.affine(*layers[1]).apply(Maximum((3, 1, 2)))
    skipped = Signal.concatenate([peaks, hidden[:3]]).apply(activations.clip(0, "1/2"))
    return Network(x, skipped.affine(*layers[2]) + x)


@pytest.mark.parametrize(
    ("make", "domain"),
    [
        (pooled, (-1, 1)),
        (exactnn.dense, exactnn.domain(inputs=2, where="x0 >= 0 and x1 >= 0 and x0 + 3*x1 < 1")),
        (pooled, exactnn.segment([-1, "1/3"], [2, 1])),
        (exactnn.dense, DIAMOND),
    ],
    ids=["box", "open triangle", "segment", "diamond"],
)
def test_it_encloses_the_exact_error_closely(make, domain):
    layers = layers_of(1, 2, 6, 6, 2)
    first, second = make(layers), make(halved(layers))
    exact = exactnn.error(first, second, domain, output=1, **SERIAL)
    with by_difference_bound():
        found = exactnn.error(first, second, domain, output=1, **SERIAL)
    assert exact.exact and found.method == "difference bound" and not found.out_of_time
    assert exact.exact / 2 < found.error.lower <= exact.exact <= found.error.upper < 6 * exact.exact
    assert "at least" in exactnn.check(found, first, second, **SERIAL).claim


@pytest.mark.parametrize("absorbs", [True, False])
def test_quantised_activations_in_either_order(absorbs):
    layers = layers_of(2, 2, 8, 8, 1)
    first, second = exactnn.dense(layers), quantised_copy(layers, absorbs)
    grid = [Fraction(k, 60) for k in range(-59, 60, 16)]  # all are ties of the first quantiser
    seen = max(abs(first((a, b))[0] - second((a, b))[0]) for a in grid for b in grid)
    for pair in (first, second), (second, first):
        with by_difference_bound():
            found = exactnn.error(*pair, (-1, 1), at_most="0.3", **SERIAL)
        assert seen <= found.error.upper <= 0.3 and exactnn.check(found, **SERIAL).valid


@pytest.fixture(scope="module")
def large():
    layers = layers_of(3, 12, 24, 24, 24, 2)
    return exactnn.dense(layers), exactnn.dense(halved(layers))


def test_verdicts_in_many_inputs(large):
    for tolerance, verdict in ("1/100", "proved"), ("1/5000", "refuted"):
        result = exactnn.verify(large, exactnn.equivalent(tolerance), (0, 1), **SERIAL)
        assert (result.verdict, result.method) == (verdict, "difference bound")
        assert exactnn.check(result, *large, **SERIAL).verdict == verdict
    asked = {"at_most": ("1/100", "1/5000"), "at_least": ("1/5000", "1/100")}
    for name, bounds in asked.items():
        for bound, verdict in zip(bounds, ("proved", "refuted")):
            with by_difference_bound():
                result = exactnn.error(*large, (0, 1), **{name: bound}, **SERIAL)
            assert result.verdict == exactnn.check(result, **SERIAL).verdict == verdict


def test_what_the_exact_methods_can_do_is_left_to_them(large):
    def reaches(first, second, domain):
        search = DifferenceSearch.between(first, second, as_domain(domain, first).parts)
        return is_within_reach(search, Job(), True)

    layers = layers_of(3, 12, 24, 24, 24, 2)
    assert not reaches(*large, (0, 1))
    assert reaches(*large, [(-9, 9)] * 7 + [(0, 0)] * 5) and reaches(*large, (0, "1/1000"))
    assert reaches(large[0], exactnn.dense(layers_of(5, 12, 24, 24, 24, 2)), (0, 1))
    assert reaches(large[0], exactnn.dense(layers[:-1] + halved(layers[-1:])), (0, 1))
    wide, other = (exactnn.dense(layers_of(seed, 12, 300, 1)) for seed in (0, 1))
    assert reaches(wide, other, (-1, 1)) and reaches(wide, wide, (-1, 1))


@pytest.mark.parametrize("factor", [0, 1.01])
def test_the_error_of_a_few_changed_units_is_exact(factor):
    """It is |factor − 1| times the largest value of the one unit, times that unit's weight."""
    (weights, bias), last = layers = layers_of(6, 12, 200, 1)
    changed = np.array([*map(Fraction, [factor] + [1] * 199)])
    weights, bias = (np.vectorize(Fraction)(own) for own in (weights, bias))
    copy = exactnn.dense([(weights * changed[:, None], bias * changed), last])
    expected = abs((changed[0] - 1) * Fraction(last[0][0, 0])) * (sum(abs(weights[0])) + bias[0])
    assert exactnn.error(exactnn.dense(layers), copy, (-1, 1), **SERIAL).exact == expected


def test_an_enclosure_without_a_time_limit_heeds_no_clock(large, monkeypatch):
    monkeypatch.setattr("exactnn.analysis.difference.turns.FIRST_TURN", 0.02)
    monkeypatch.setattr("exactnn.analysis.approximation.error._measured", pytest.fail)
    result = exactnn.error(*large, (0, 1), **SERIAL)
    assert 0 < result.error.lower < result.error.upper < 0.01 and "out of reach" in result.text()


def test_an_empty_domain_is_refused(large):
    domain = exactnn.domain((0, 1), inputs=12, where="x0 + x1 > 2")
    with pytest.raises(exactnn.InputError, match="empty"), by_difference_bound():
        exactnn.error(*large, domain, at_most=1, **SERIAL)


def test_huge_weights_give_no_false_bound():
    first, second = (
        exactnn.dense([([[1e200], [1e200]], None), ([[1e200, -w]], None)]) for w in (1e200, 2e200)
    )
    with by_difference_bound():
        assert exactnn.error(first, second, (0, 1), **SERIAL).error.upper >= 10**399


def test_subnormal_weights_have_a_certificate():
    layers = [(w * c, b * c) for (w, b), c in zip(layers_of(0, 2, 6, 6, 2), (1, 1e30, 1e-310))]
    first, second = exactnn.dense(layers), exactnn.dense([(w * 1.001, b) for w, b in layers])
    with by_difference_bound():
        found = exactnn.error(first, second, (10**6, 10**6 + 1), output=np.int64(0), **SERIAL)
    assert found.difference and exactnn.check(found, **SERIAL).valid


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data["claim"].update(bound=str(Fraction(data["claim"]["bound"]) * 99 / 100)),
        lambda data: data["proof"]["trees"][0].update(axes=[-1]),
        lambda data: data["proof"]["trees"][0]["axes"].pop(),
        lambda data: data["proof"].update(trees=[]),
        lambda data: data["proof"].update(partners=[None, None]),
        lambda data: data["rows"][0].__setitem__(2, 2),
    ],
    ids=["bound", "no splits", "short tree", "no tree", "no partners", "larger domain"],
)
def test_damaged_certificates_are_invalid(damage, tmp_path):
    layers, path = layers_of(4, 2, 6, 6, 1), tmp_path / "proof.json"
    with by_difference_bound():
        exactnn.save_evidence(
            exactnn.error(exactnn.dense(layers), exactnn.dense(halved(layers)), (-1, 1)), path
        )
    damage(data := json.loads(path.read_text()))
    path.write_text(json.dumps(data))
    assert not exactnn.check(path, **SERIAL).valid


@pytest.mark.parametrize("sums", [[], [[[0], [-1]], [[1], [-1]]]], ids=["none", "negative"])
def test_a_box_around_slanted_walls_needs_its_sums(sums, tmp_path):
    layers, path = layers_of(4, 2, 6, 6, 1), tmp_path / "proof.json"
    with by_difference_bound():
        found = exactnn.error(exactnn.dense(layers), exactnn.dense(halved(layers)), DIAMOND)
    exactnn.save_evidence(found, path)
    assert exactnn.check(path, **SERIAL).valid
    data = json.loads(path.read_text())
    data["proof"]["trees"][0]["sums"] = sums
    path.write_text(json.dumps(data))
    assert not exactnn.check(path, **SERIAL).valid
