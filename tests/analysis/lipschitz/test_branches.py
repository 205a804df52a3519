"""Lipschitz constants in many inputs, where no cells are listed."""

import math
import warnings
from fractions import Fraction as F
from itertools import product

import numpy as np
import pytest
import z3
from oracles import plain_regions as plain
from samples import random_network

import exactnn
from exactnn import Network, Signal, dense, lipschitz
from exactnn.analysis.lipschitz.branches import SlopeTree
from exactnn.analysis.lipschitz.jacobian_bounds import ExactBounds, JacobianBounds
from exactnn.branching.back_substitution import layers_of
from exactnn.checker.reading import Invalid
from exactnn.evidence.records import record_of, run_checker
from exactnn.network.activations import absolute, relu, threshold

x = Signal.input(20)


def checked(*arguments, **options):
    result = lipschitz(*arguments, workers=1, **options)
    assert result.method == "branch and bound"
    run_checker(record_of(result, {}).evidence())
    return result


@pytest.mark.parametrize(("kind", "biased"), [("small-integer", False), ("gaussian", True), ("tied", True)])
def test_against_the_plain_enumerator(kind, biased):
    narrow = random_network(0, kind, 2, (4, 3), 2, biased=biased)
    square = [(1, 1, 0), (1, -1, 0), (1, 0, 1), (1, 0, -1)]
    jacobians = [np.array(outputs, object)[:, 1:] for _, outputs in plain.regions(narrow, square)]
    wide = Network(x, narrow.of(x[:2]))
    for norm, axis in (("inf", 1), ("1", 0)):
        assert checked(wide, (-1, 1), norm=norm).exact == max(abs(j).sum(axis).max() for j in jacobians)
    largest = max(np.linalg.norm(j.astype(float), 2) for j in jacobians)
    assert float(checked(wide, (-1, 1), norm=2).lipschitz) == pytest.approx(largest)


def test_z3_finds_the_slope_on_an_open_region_and_none_above():
    network = random_network(2, "thirds", 9, (3, 2))
    values = inputs = z3.Reals([f"x{k}" for k in range(9)])
    rates = steps = z3.Reals([f"d{k}" for k in range(9)])
    solver = z3.Solver()
    solver.add([z3.And(v > 0, v < 1, d >= -1, d <= 1) for v, d in zip(inputs, steps)])
    for node in network.nodes:
        [rows] = (weights.tolist() for weights in node.weights.values())
        values, rates = (
            [z3.Sum([z3.RealVal(w) * v for w, v in zip(row, own)]) for row in rows] for own in (values, rates)
        )
        if node.operation:
            values = [v + z3.RealVal(b) for v, [b] in zip(values, node.bias.tolist())]
            solver.add([v != 0 for v in values])
            values, rates = ([z3.If(z > 0, v, 0) for z, v in zip(values, own)] for own in (values, rates))
    constant = z3.RealVal(checked(network, (0, 1)).exact)
    assert (solver.check(rates[0] == constant), solver.check(rates[0] > constant)) == (z3.sat, z3.unsat)


def test_signs_that_meet_only_on_a_wall_or_a_face_do_not_count():
    """Both units are inactive just where x0 = 0, and there the slope would be 101."""
    network = Network(x, 101 * x[0] - 100 * x[0].apply(relu) + 50 * (-2 * x[0]).apply(relu))
    result = checked(network, (-1, 1))
    assert result.exact == 1 and "flat" in str(record_of(result, {}).evidence()["proof"])
    half = exactnn.domain((-1, 1), inputs=20, where="x0 + x1 <= 0")
    assert checked(Network(x, x[2] + 9 * (x[0] + x[1]).apply(relu)), half).exact == 1


def test_ties_close_without_splits():
    assert checked(Network(x, Signal.maximum(*(x[k] for k in range(20)))), (-1, 1)).exact == 1
    assert checked(Network(x, x.apply(absolute).sum()), norm=1).exact == 1
    assert checked(Network(x, x.apply(relu)), norm=2).exact == 1
    assert checked(Network(x, 0 * x[0] + 1), (0, 1)).exact == 0


def test_fixed_inputs_unions_and_the_region():
    network = Network(x, x.sum() + 3 * x[1].apply(relu))
    assert checked(network, [(2, 2), *[(-1, 0)] * 19]).exact == 19
    assert (
        checked(
            network, exactnn.domain((-2, 2), inputs=20, where="x1 <= -1 or x1 >= 1 or x0 + x1 > 9 or x0 > 3")
        ).exact
        == 23
    )
    assert checked(network, (-1, 1)).region is None


def test_the_region_is_also_in_the_json():
    w = Signal.input(8)
    simplex = exactnn.domain((0, 1), inputs=8, where="x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7 <= 1")
    result = checked(Network(w, w.sum() + (2 * w[0] - 1).apply(relu)), simplex)
    assert result.region.map.weights == ((3, *[1] * 7),)
    assert result.to_json()["region"]["volume"] == str(F(1, 2**8 * math.factorial(8)))
    assert lipschitz(Network(x, x.sum() + x[0].apply(relu))).to_json()["region"]["volume"] == "oo"
    assert lipschitz(dense([([[1] * 16], None)]), (0, 1)).to_json()["region"] is None


@pytest.mark.parametrize("kind", ["gaussian", "tiny", "spread", "cancelling"])
def test_bounds_in_doubles_hold_for_every_pattern(kind):
    layers = layers_of(random_network(1, kind, 3, (2, 2), 2, skips=True), False)
    units, outputs = slice(3, layers.output.span.start), np.array([[0, 1]])
    signs = np.ones((1 + 2 ** (units.stop - 3), layers.size), np.int8)
    signs[:, units] = [[0] * (units.stop - 3), *product((-1, 1), repeat=units.stop - 3)]
    exact = ExactBounds(layers, np.arange(3), "inf").enclosure(
        signs[1:], outputs.repeat(len(signs) - 1, 0), False
    )
    for refined in (False, True):
        with np.errstate(all="ignore"):
            found = JacobianBounds(layers, np.arange(3), "inf").enclosure(signs[:1], outputs, refined)
        for bounds, values in ((found.high, exact.low), (-found.low, -exact.low), (found.rows, exact.rows)):
            for bound, value in zip(bounds.flat, values.max(axis=0).flat):
                assert not math.isfinite(bound) or F(bound) >= F(int(value.p), int(value.q))


@pytest.mark.parametrize(("norm", "certify"), [("inf", True), ("1", False), ("2", True)])
def test_a_time_out_leaves_finite_ends_with_a_certificate(norm, certify, monkeypatch):
    network, step = random_network(0, "gaussian", 20, (12, 12), 2), SlopeTree.step

    def few_rounds(tree, job):
        if tree.rounds == 4 and tree.record == certify:
            job.give_up("enough")
        step(tree, job)

    monkeypatch.setattr(SlopeTree, "step", few_rounds)
    with warnings.catch_warnings(action="ignore"):
        late = checked(network, (-1, 1), norm=norm, certify=certify)
    assert late.out_of_time and 0 < late.lipschitz.lower < late.lipschitz.upper < 8 * late.lipschitz.lower
    assert lipschitz(network, (-1, 1), norm=norm, timeout=0).lipschitz.upper < math.inf


def test_the_checker_rejects_forgeries():
    result = lipschitz(random_network(2, "gaussian", 9, (4, 3)), (0, 1))
    data = record_of(result, {}).evidence()
    claim, proof = data["claim"], data["proof"]
    [part] = proof["parts"]
    other = [str(result.exact * F(k, 1000)) for k in (999, 1001)]
    forged = [data | {"claim": claim | {"lower": end, "upper": end}} for end in other]
    leaves = [["leaf", "slope"], ["leaf", "flat", [[0], [1], [], []]], ["leaf", "flat", [[], [], [9], [1]]]]
    parts = [part | {"tree": part["tree"] | {"trees": [[leaf]]}} for leaf in leaves]
    parts += [
        {"empty": {"kind": "cases", "cases": []}},
        part | {"inner": [0] * 9},
        part | {"tree": part["tree"] | {"trees": []}},
    ]
    for each in forged + [data | {"proof": proof | {"parts": [own]}} for own in parts]:
        with pytest.raises((Invalid, exactnn.InputError)):
            run_checker(each)


@pytest.mark.parametrize(
    ("network", "upper"),
    [
        (Network(x, x[0].apply(threshold)), 5),
        (dense([([[10**200] * 20], None)]), 10**160),
        (dense([([[F(1, 10**200)] * 20], None)]), F(1, 10**210)),
    ],
)
def test_no_leaf_passes_by_a_jump_an_overflow_or_an_underflow(network, upper):
    data = record_of(lipschitz(network, norm=2, timeout=0), {}).evidence()
    part = {"inner": [0] * 20, "tree": {"shared": [], "trees": [[["leaf", "slope"]]]}}
    with pytest.raises(Invalid, match=r"jumps|steeper"):
        run_checker(data | {"claim": data["claim"] | {"upper": str(upper)}, "proof": {"parts": [part]}})


def test_a_place_on_a_wall_shows_no_slope():
    network = dense(
        [([[1] * 8, [-2] * 8], None), ([[1, F(-1, 2)]], None)]
    )  # the sum, with two kinks that cancel
    data = record_of(lipschitz(network, (-1, 1)), {}).evidence()
    with pytest.raises(Invalid, match="not so steep"):
        run_checker(data | {"claim": data["claim"] | {"lower": 16, "upper": 16}, "proof": {"at": [0] * 8}})
