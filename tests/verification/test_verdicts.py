"""Claims of the kinds that floating-point verifiers get wrong, on both searches."""

from fractions import Fraction

import numpy as np
import pytest
from samples import TENT

import exactnn
from exactnn import InputError, Network, Signal, verify
from exactnn.branching.tree.node_batch import NodeBatch
from exactnn.network.activations import absolute, relu, smooth, threshold
from exactnn.network.operations import Softmax
from exactnn.verification import decision
from exactnn.verification.properties import equivalent, monotone, robust


def network(inputs, formula):
    x = Signal.input(inputs)
    return Network(x, formula(x))


RELU = network(1, lambda x: x.apply(relu))
TIE = network(1, lambda x: Signal.concatenate([x, 1 - x]))
SPIKE = network(1, lambda x: (1 - 2**60 * (x - "1/3").apply(absolute)).apply(relu))
HALF = Fraction(1, 2)


@pytest.fixture(params=["cells", "branching"])
def route(request, monkeypatch):
    monkeypatch.setattr(decision, "suits_cells", lambda polytope: request.param == "cells")
    monkeypatch.setattr(decision, "_MAX_RACES", 0)


def spec(folder, assertions, inputs=1, outputs=1):
    names = [*(f"X_{i}" for i in range(inputs)), *(f"Y_{k}" for k in range(outputs))]
    path = folder / "property.vnnlib"
    path.write_bytes(("".join(f"(declare-const {name} Real)\r\n" for name in names) + assertions).encode())
    return path


def between(low, high):
    return f"(assert (>= X_0 {low}))(assert (<= X_0 {high}))"


@pytest.mark.parametrize(
    ("net", "claim", "domain", "witness"),
    [
        (RELU, "y < 1 + 10^-30", (0, 1), None),
        (RELU, "y < 1", (0, 1), 1),
        (RELU, "y < 1/1000 + 10^-7", "1/1000:1000001/1000000000", None),
        (network(1, lambda x: (x + 2**24).apply(relu) - 2**24), "y >= 1/4", (HALF, 1), None),
        (TENT, "y <= 1", (0, 1), None),
        (TENT, "y < 1", (0, 1), HALF),
        (TENT, "y < 1", exactnn.domain((0, 1), inputs=1, where="x < 1/2"), None),
        (TENT, "y < 1 or x >= 1/2", (0, 1), None),
        (TIE, "y1 >= y0", (0, HALF), None),
        (TIE, "y1 > y0", (0, HALF), HALF),
        (SPIKE, "y < 1", (0, 1), Fraction(1, 3)),
        (RELU, "y >= x and y >= 0", None, None),
        (RELU, "y != 10^30", None, 10**30),
        (RELU, "x <= 2", (0, 1), None),
        (RELU, "x < 1", (0, 1), 1),
        (RELU, "true", (0, 1), None),
        (RELU, "y > 1", "1/3:1/3", Fraction(1, 3)),
        (RELU, "false", "1/3:1/3", Fraction(1, 3)),
        (exactnn.compose(TENT, TENT), "y <= 1", (0, 1), None),
    ],
)
@pytest.mark.parametrize("certify", [False, True])
def test_no_tolerance_decides(route, net, claim, domain, witness, certify):
    result = verify(net, claim, domain, certify=certify, workers=1 + certify)
    assert result.verdict == ("proved" if witness is None else "refuted")
    assert "over the reals" in result.text()
    if witness is not None:
        assert (result.counterexample.input, result.counterexample.output) == ((witness,), net(witness))
    assert exactnn.check(result).valid


@pytest.mark.parametrize(
    ("net", "assertions", "witness"),
    [
        (
            network(1, lambda x: x.apply(absolute)),
            between(-1, 1) + "(assert (or (>= Y_0 2) (<= Y_0 -1)))",
            None,
        ),
        (network(1, lambda x: x.apply(absolute)), between(-1, 1) + "(assert (or (>= Y_0 2) (<= Y_0 0)))", 0),
        (RELU, between(0, 1) + "; a comment\r\n(assert(and(>= Y_0 1e-1)(<= Y_0 0.1)))", Fraction(1, 10)),
        (-RELU, between(0, 1) + "(assert (>= Y_0 0))", 0),
    ],
)
def test_a_file_describes_the_bad_set(route, tmp_path, net, assertions, witness):
    result = verify(net, spec(tmp_path, assertions))
    assert (result.counterexample and result.counterexample.input) == (
        None if witness is None else (witness,)
    )
    assert result.text().startswith("Proved" if witness is None else "Refuted")
    assert "no input meets the assertions of 'property.vnnlib'" in result.text()


def test_a_value_on_a_jump():
    steps = network(1, lambda x: x.apply(threshold) + (-x).apply(threshold))
    assert verify(steps, "y <= 1", (-1, 1)).counterexample.input == (0,)


def test_witnesses_are_short_floats_or_say_that_they_are_not():
    found = verify(TENT, "y < 0.99", ("1/10", "9/10")).counterexample
    assert (found.input, found.is_float32) == ((HALF,), True)
    result = verify(SPIKE, "y < 1/2", (0, 1))
    assert result.counterexample.input == (Fraction(1, 3),)
    assert "not a float" in result.text()


def test_a_witness_on_a_segment_stays_on_it():
    total = network(30, lambda x: x.apply(relu).sum())
    found = verify(total, "y < 2", exactnn.segment([0] * 30, ["1/10"] * 30)).counterexample
    assert len(set(found.input)) == 1
    assert Fraction(1, 15) <= found.input[0] <= Fraction(1, 10)


def test_float32_execution_is_reported(tmp_path):
    pytest.importorskip("onnxruntime")
    exactnn.save(network(1, lambda x: (x + 2**24).apply(relu) - 2**24), path := tmp_path / "net.onnx")
    assert verify(path, "y < 1/4", (HALF, "3/4")).counterexample.float32_violates is False
    assert "also violates" in verify(path, "y < 2", (4, 8)).text()


@pytest.mark.parametrize("inputs", [2, 30])
@pytest.mark.parametrize("where", ["x0 + x1 > 2", "x0 > x1 and x1 > x0"])
def test_an_empty_domain_is_an_error(inputs, where):
    with pytest.raises(InputError, match="empty"):
        verify(network(inputs, Signal.sum), "y < 0", exactnn.domain((0, 1), inputs=inputs, where=where))


def test_an_empty_file_domain_is_an_error(tmp_path):
    with pytest.raises(InputError, match="empty"):
        verify(RELU, spec(tmp_path, between(1, 0) + "(assert (>= Y_0 0))"))


def test_no_time_is_no_proof(route):
    result = verify(exactnn.compose(*[TENT] * 20), "y <= 1/2", (0, 1), timeout=0)
    assert result.verdict == "unknown"
    with pytest.raises(TypeError, match="verdict"):
        bool(result)


def test_a_failing_search_is_no_proof(monkeypatch):
    monkeypatch.setattr(decision, "suits_cells", lambda polytope: False)
    monkeypatch.setattr(decision, "_MAX_RACES", 0)
    monkeypatch.setattr(NodeBatch, "run", lambda self: bytearray(-1))
    with pytest.raises(ValueError, match="negative"):
        verify(exactnn.compose(*[TENT] * 4), "y <= 1", (0, 1))


def test_saving_searches_again_for_the_proof(route, tmp_path):
    result = verify(TENT, "y <= 1", (0, 1))
    assert result.proofs is None
    result.save(path := tmp_path / "proof.json")
    assert exactnn.check(path, TENT).valid


def test_fixed_inputs_are_no_dimensions():
    result = verify(
        network(100, lambda x: x.apply(relu).sum()), "y <= 99", [(-1, 1)] + [(1, 1)] * 98 + [(0, 0)]
    )
    assert result.verdict == "proved"
    assert decision.suits_cells(result.cases[0].polytope)


@pytest.mark.parametrize("extra", ["", "(and (>= Y_0 0.75) (<= Y_0 0.75))"])
def test_alternatives_share_their_polytope(route, tmp_path, extra):
    bands = "".join(f"(and (>= Y_0 {k}.25) (<= Y_0 {k}.5))" for k in range(1, 300))
    result = verify(TENT, spec(tmp_path, f"{between(0, 1)}(assert (or {bands}{extra}))"))
    assert (len(result.cases), result.verdict) == (1, "refuted" if extra else "proved")


def test_several_networks_in_one_file(tmp_path):
    (path := tmp_path / "pair.vnnlib").write_text("""(vnnlib-version <2.0>)
        (declare-network f (declare-input X float32 [1]) (declare-output Y float32 [1]))
        (declare-network g (equal-to f) (declare-input U float32 [1]) (declare-output V float32 [1]))
        (assert (<= X[0] U[0])) (assert (> Y[0] V[0]))""")
    assert verify(RELU, path).verdict == verify([RELU, RELU], path).verdict == "proved"
    assert verify(TENT, path).verdict == "refuted"
    with pytest.raises(InputError, match="declared equal"):
        verify([RELU, TENT], path)
    with pytest.raises(InputError, match="inputs"):
        verify(TIE, path)


@pytest.mark.parametrize("squash", [None, Softmax((2,)), smooth("sigmoid")])
def test_robustness_ends_at_the_tie(route, squash):
    net = network(1, lambda x: TIE.of(x).apply(squash)) if squash else TIE
    assert verify(net, robust([0.25], 0.2499)).verdict == "proved"
    assert verify(net, robust([0.25], 0.25)).counterexample.input == (HALF,)
    assert verify(net, robust([0.25], 10), (-1, 0.4)).verdict == "proved"
    assert verify(net, robust([0.25], 0, label=0)).verdict == "refuted"


def test_a_sigmoid_never_changes_the_meaning():
    net = network(1, lambda x: x.apply(smooth("sigmoid")))
    assert verify(net, "y > 1/2", (0.1, 0.2)).verdict == "proved"
    assert verify(net, robust([-1], 1)).counterexample.input == (0,)
    assert verify(net, monotone()).verdict == "proved"
    for claim in ("y < 1", "y > 0", "y < x"):
        assert verify(net, claim, (2, 3)).verdict == "proved"


@pytest.mark.parametrize("claim", ["y0 < y2", "y0 < y1 + 1", "y0 < 2*y1", "y0 < 1/2"])
def test_a_softmax_orders_only_its_own_group(claim):
    result = verify(network(4, lambda x: x.apply(Softmax((2, 2)))), claim, (0, 1))
    assert not result.question.logits and result.verdict == ("proved" if "+" in claim else "refuted")


def test_equivalence(route):
    f = network(2, lambda x: x[0] + (x[1] - x[0]).apply(relu))
    g = network(2, lambda x: (x.sum() + (x[0] - x[1]).apply(absolute)) / 2)
    assert verify([f, g], equivalent()).verdict == "proved"
    assert verify([f, g + Fraction(1, 10**40)], equivalent("1e-40"), (-1, 1)).verdict == "proved"
    assert verify([f, g + Fraction(1, 10**40)], equivalent("9e-41"), (-1, 1)).verdict == "refuted"


def test_a_wide_network_equals_its_shuffled_copy():
    random = np.random.default_rng(0)
    first, second, order = random.normal(size=(60, 40)), random.normal(size=(3, 60)), random.permutation(60)
    f, g = (exactnn.dense([(first[units], 0), (second[:, units], 0)]) for units in (slice(None), order))
    result = verify([f, g], equivalent(), (-1, 1), timeout=20)
    assert result.verdict == "proved"
    assert exactnn.check(result).valid


def test_monotonicity(route):
    f = network(2, lambda x: TENT.of(x[1]) - x[0].apply(relu))
    assert verify(f, monotone(0, decreasing=True), (0, 1)).verdict == "proved"
    assert verify(f, monotone(1), (0, HALF)).verdict == "proved"
    other, before, after = verify(f, monotone(1), (0, 1)).counterexample.input
    assert before < after
    assert f([other, before]) > f([other, after])


@pytest.mark.parametrize(
    "claim",
    [
        lambda: robust([0], -1),
        lambda: robust([HALF], 1),
        lambda: robust([0], 1, 2),
        lambda: monotone(1),
        equivalent,
        lambda: 3,
    ],
)
def test_claims_that_do_not_fit_are_refused(claim):
    with pytest.raises(InputError):
        verify(TIE, claim(), (0, 1))
