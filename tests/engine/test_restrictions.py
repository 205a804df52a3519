"""Walks in restrictions to cells, against the plain enumerator and against the walk in the whole network."""

import json
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from oracles import plain_regions as plain

import exactnn
from exactnn import Network, Signal
from exactnn.engine import batches, plans
from exactnn.engine.enumeration.driver import Walk
from exactnn.engine.kernel.state import DONE, FIRST
from exactnn.engine.lowering.settling import OPEN, Cell, Settling
from exactnn.formats.properties.domains import as_domain
from exactnn.network.activations import leaky_relu, relu
from exactnn.network.operations import Maximum
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.windows import Windows
from exactnn.runtime.job import Job

WAYS = {
    "whole": {},
    "handed over": {"lowering.restrictor._LARGE": 0, "lowering.restrictor._ROWS": 48},
    "never whole": {"lowering.plan._MAX_WRITTEN": -1},
    "in parts": {"lowering.plan._MAX_WRITTEN": -1, "lowering.restrictor._MORE_ROWS": 64},
}


@pytest.fixture
def switch(monkeypatch):
    def to(way):
        monkeypatch.setattr("exactnn.engine.search.rewriting._FEW_UNITS", 0)
        for name, value in WAYS[way].items():
            monkeypatch.setattr(f"exactnn.engine.{name}", value)

    return to


def convolved(signal, channels, length, random):
    kernel = random.normal(size=(1, channels, len(signal) // length, 3)) / np.sqrt(len(signal) // length)
    windows = Windows((length,), (length,), (3,), (1,), (1,), (1,))
    return signal.affine(Convolution(windows, kernel), random.normal(size=channels).repeat(length) / 2)


def pooled(seed, channels, length, window, background=0):
    """Two inputs, a convolution, pooling, a residual block and pooling again."""
    random, x = np.random.default_rng(seed), Signal.input(2)
    image = x.affine(random.normal(size=(length - background, 2)), random.normal(size=length - background))
    image = Signal.concatenate([image, Signal.constant([0.25] * background)]) if background else image
    h = convolved(image, channels, length, random).apply(relu)
    h = h.apply(Maximum((window,) * (len(h) // window)))
    h = (h + convolved(h, channels, length // window, random)).apply(relu)
    h = h.apply(Maximum((2,) * (len(h) // 2)))
    return Network(x, h.affine(random.normal(size=(2, len(h)))))


def patterns(network):
    [plan] = plans(network, as_domain((-1, 1), 2), Job())
    return sorted(sides.tobytes() for batch in batches(plan, Job()) for sides in batch.sides)


@pytest.mark.parametrize("way", WAYS)
def test_pooled_networks_against_the_plain_enumerator(way, switch):
    switch(way)
    network, square = pooled(3, 2, 3, 3), [(1, 1, 0), (1, -1, 0), (1, 0, 1), (1, 0, -1)]
    expected = plain.regions(network, [tuple(map(Fraction, form)) for form in square])
    listed = list(exactnn.regions(network, (-1, 1), workers=1))
    maps = [[(bias, *weights) for weights, bias in zip(*region.map)] for region in listed]
    assert len(expected) > 8 and sorted(maps) == sorted(outputs for _, outputs in expected)
    assert exactnn.regions(network, (-1, 1), workers=1).linear_count == plain.linear_regions(expected)


def test_a_table_past_the_limit_is_never_made(switch, monkeypatch):
    network = pooled(2, 2, 6, 3)
    count = exactnn.regions(network, (-1, 1), workers=1).count
    switch("never whole")
    monkeypatch.setattr("exactnn.engine.lowering.restrictor._MAX_TABLE", 200)
    with mock.patch.object(Settling, "_settle", autospec=True, side_effect=Settling._settle) as settle:
        assert exactnn.regions(network, (-1, 1), workers=1).count == count
    assert 100 < max(call.args[0].table.terms.size for call in settle.call_args_list) <= 200


def test_both_counts_of_a_pooled_network_are_certified():
    found = exactnn.regions(pooled(2, 2, 6, 3, background=2), (-1, 1), workers=1).summary(linear=True)
    assert 8 < found.linear_regions[0] < found.activation_regions[0]
    assert exactnn.check(found, workers=1).valid


def test_a_walk_may_stop_while_it_makes_a_restriction(switch, monkeypatch):
    network = pooled(2, 2, 6, 3)
    count = exactnn.regions(network, (-1, 1), workers=1).count
    switch("never whole")
    [plan] = plans(network, as_domain((-1, 1), 2), Job())
    walk, found = Walk(plan), 0
    walk.start()
    with monkeypatch.context() as patch:
        patch.setattr("exactnn.engine.enumeration.driver._MOMENT", 1e-9)
        while not walk._handing_over:
            assert walk.advance() != DONE
    assert not walk.has_progressed
    for subtree in walk.unfinished():
        walk.start(subtree)
        while walk.advance() != DONE:
            pass
        found += walk.cells
    assert found == count


def test_the_next_domain_takes_over_only_weights_that_are_not_in_use():
    network = pooled(2, 2, 6, 3)

    def weights(*box):
        return plans(network, as_domain(box, 2), Job())[0].program.weights

    first, second = weights(-1, 1), weights(0, 2)
    expected, place = first.copy(), second.ctypes.data
    assert not np.array_equal(first, second)
    del second
    third = weights(-1, 1)
    assert third.ctypes.data == place and np.array_equal(third, expected)


@pytest.mark.parametrize("way", list(WAYS)[1:])
def test_sides_and_extrema_are_those_of_the_whole_walk(way, switch):
    network = pooled(1, 3, 8, 4)
    sides, ends = patterns(network), exactnn.output_range(network[0], (-1, 1), workers=1)
    switch(way)
    with mock.patch.object(Walk, "_decide_signs", side_effect=AssertionError("Ties need no exact signs.")):
        assert patterns(network) == sides and len(sides) > 200
        found = exactnn.output_range(network[0], (-1, 1), workers=1)
    assert found.outputs == ends.outputs
    top = found.outputs[0].max.exact
    verdicts = [exactnn.verify(network[0], f"y {r} {top}", (-1, 1), workers=1).verdict for r in ("<=", "<")]
    assert verdicts == ["proved", "refuted"]


def test_equal_constants_are_tied_without_changing_a_side(switch, monkeypatch):
    network = pooled(1, 2, 12, 2, background=9)
    monkeypatch.setattr("exactnn.engine.lowering.plan._FEW_MAXIMA", 10**9)
    sides = patterns(network)
    switch("never whole")
    with mock.patch.object(Walk, "_decide_signs", autospec=True, side_effect=Walk._decide_signs) as exact:
        assert patterns(network) == sides
        without = exact.call_count
        monkeypatch.setattr("exactnn.engine.lowering.plan._FEW_MAXIMA", 0)
        assert patterns(network) == sides and 2 * (exact.call_count - without) < without


@pytest.mark.parametrize("way", list(WAYS)[1:])
def test_subtrees_of_a_restriction_resume_anywhere(way, switch, monkeypatch):
    network = pooled(2, 2, 6, 3)
    count = exactnn.regions(network, (-1, 1), workers=1).count
    switch(way)
    monkeypatch.setattr("exactnn.engine.enumeration.driver._WORK", 400)
    [plan] = plans(network, as_domain((-1, 1), 2), Job())
    walk, pending, found, stops = Walk(plan), [()], 0, 0
    while pending:
        walk.start(pending.pop())
        while walk.advance() != DONE and not (stops < 6 and walk.cells > 3):
            pass
        found, stops = found + walk.cells, stops + bool(walk.unfinished())
        pending += walk.unfinished()
    assert found == count and stops > 1


@pytest.mark.parametrize(
    ("unit", "doubled", "most"), [(relu, False, 1e-4), (relu, True, 1e-14), (leaky_relu("1/3"), True, 1e-6)]
)
def test_errors_hold_the_exact_forms_and_stay_small(unit, doubled, most):
    random, x = np.random.default_rng(0), Signal.input(2)
    h = x.affine(random.normal(size=(8, 2)))
    for _ in range(12):
        h = (convolved(h, 8, 8, random) / 3 * 2).apply(unit)
    [plan] = plans(Network(x, h.sum()), as_domain(("-1/64", "1/64"), 2), Job())
    sides = next(batches(plan, Job())).sides[0]
    corners = np.array([[1, u, v, 2.0**-50] for u in (-1, 1) for v in (-1, 1)])
    unknown = np.where(plan.program.layer_of > 1, OPEN, sides).astype(np.int8)
    settling = Settling(plan.stages, plan.program, Cell(corners, sides[:0], unknown, 0 * sides, 0), doubled)
    exact, symbols = plan.forms.up_to(len(plan.stages) - 1, sides), np.identity(3, int).tolist()
    for remainder, (numerators, denominator) in zip(filter(None, settling.remainders(len(exact) - 1)), exact):
        table, forms = settling.table, numerators[:, 0] * Fraction(1, denominator)
        terms = sum(np.vectorize(Fraction)(t[:, :8]) for t in (table.terms, table.tails)[: 1 + doubled])
        assert (np.abs(terms.T @ np.array(symbols, object) - forms[:8]).sum(axis=1) <= table.errors[:8]).all()
        first, stage = plan.program.layers[remainder.stage, FIRST], plan.stages[remainder.stage]
        symbols += [stage.rules[0].lines[sides[first + k] + 1][0] * forms[k] for k in remainder.rows]
    is_settled = settling.sides != OPEN
    assert (settling.sides == sides)[is_settled].all() and 3 < len(symbols) < len(sides) // 4
    assert table.errors.max() < most


def test_minima_and_maxima_in_pairs_of_relus_are_certified(tmp_path):
    """The greatest of 8 minima of 8 affine functions each, where ±min(a, b) takes four units."""
    random, x = np.random.default_rng(0), Signal.input(2)
    h = x.affine(random.normal(size=(64, 2)), random.normal(size=64))
    for sign in (-1, -1, -1, 1, 1, 1):
        total, gap = h[::2] + h[1::2], h[::2] - h[1::2]
        units = Signal.concatenate([total, -total, gap, -gap]).apply(relu)
        h = units.affine(np.kron([[0.5, -0.5, sign / 2, sign / 2]], np.identity(len(gap))))
    network = Network(x, h)
    top = exactnn.output_range(network, (-1, 1), workers=1).outputs[0].max
    assert network(top.at) == (top.exact,)
    result = exactnn.verify(network, f"y < {top.exact + Fraction(1, 100)}", (-1, 1), workers=1)
    exactnn.save_evidence(result, path := tmp_path / "proof.json")
    [case] = json.loads(path.read_text())["proof"]["cases"]
    assert case["tree"]["merged"] == 2 and len(case["tree"]["cells"]) > 10
    assert exactnn.check(path, workers=1).valid
