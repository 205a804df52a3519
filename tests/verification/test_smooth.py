"""`verify` and `range` with curved units, against closed forms and NumPy on samples."""

import math
from fractions import Fraction
from itertools import product

import mpmath
import numpy as np
import pytest

import exactnn
from exactnn import Network, Signal, activations
from exactnn.branching.enclosing_box import enclosing_box
from exactnn.checker.reading import Invalid
from exactnn.evidence.records import record_of, run_checker
from exactnn.network.operations import Maximum, Softmax
from exactnn.piecewise.piecewise import Piecewise

Z = Piecewise.identity()


def softmax(z):
    return np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)


# What a layer of four values does to a signal, and to rows of doubles.
LAYERS = {
    "sigmoid": (lambda s: s.apply(activations.smooth("sigmoid")), lambda z: 1 / (1 + np.exp(-z))),
    "tanh": (lambda s: s.apply(activations.smooth("tanh")), np.tanh),
    "elu": (lambda s: s.apply(activations.smooth("elu")), lambda z: np.where(z > 0, z, np.expm1(z))),
    "sin": (lambda s: s.apply(activations.smooth("sin")), np.sin),
    "softsign": (lambda s: s.apply(activations.piecewise(Z / (1 + abs(Z)))), lambda z: z / (1 + abs(z))),
    "product": (lambda s: s * s[::-1], lambda z: z * z[:, ::-1]),
    "softmax": (lambda s: s.apply(Softmax((4,))), softmax),
    "clip": (lambda s: s.apply(activations.clip(-1, 1)), lambda z: np.clip(z, -1, 1)),
    "relu": (lambda s: s.apply(activations.relu), lambda z: np.maximum(z, 0)),
    "max": (
        lambda s: s.apply(Maximum((2, 2)))[[0, 1, 0, 1]],
        lambda z: z.reshape(-1, 2, 2).max(axis=2)[:, [0, 1, 0, 1]],
    ),
}


def random_network(names, seed, inputs=3):
    """With a skip connection; and its values on a grid of the cube."""
    random, x = np.random.default_rng(seed), Signal.input(inputs)
    signal, points = x, np.array([*product(np.linspace(-1, 1, 21), repeat=inputs)])
    values = points
    for name in names:
        weights, bias = random.normal(size=(4, len(signal))).round(2) / 2, random.normal(size=4).round(2) / 2
        signal, values = (
            LAYERS[name][0](signal.affine(weights, bias)),
            LAYERS[name][1](values @ weights.T + bias),
        )
    weights = random.normal(size=(1, 4)).round(2)
    return Network(x, signal.affine(weights) + x[0] / 8), values @ weights[0] + points[:, 0] / 8


def verdict(network, claim, domain):
    result = exactnn.verify(network, claim, domain, workers=1, certify=True)
    assert result.verdict == "unknown" or exactnn.check(result, workers=1).verdict == result.verdict
    return result.verdict


@pytest.mark.parametrize(
    "names", ["sigmoid relu", "tanh elu", "sin clip", "softsign max", "product tanh", "tanh softmax"]
)
def test_claims_around_the_sampled_maximum(names):
    network, values = random_network(names.split(), 0)
    assert verdict(network, f"y <= {values.max() + np.ptp(values) / 8:.9f}", (-1, 1)) == "proved"
    assert verdict(network, f"y <= {values.max() - 1e-6:.9f}", (-1, 1)) == "refuted"


def test_a_range_encloses_the_closed_form():
    x = Signal.input(4)
    network = Network(x, (x - [0.25, 0, -0.5, 0]).apply(activations.smooth("cos")).sum())
    result = exactnn.output_range(network, (-1, 1), digits=3, workers=1)
    [(low, high)], least = result.outputs, math.cos(1.25) + math.cos(1.5) + 2 * math.cos(1)
    assert "branch and bound" in result.method and not result.out_of_time
    assert high.lower <= 4 <= high.upper < high.lower + 0.005
    assert low.lower <= least <= low.upper + 1e-14 < low.lower + 0.005
    evidence = record_of(result, {}).evidence()
    run_checker(evidence)
    evidence["claim"]["outputs"][0]["min"]["upper"] = str(low.lower)
    with pytest.raises(Invalid, match="not reached"):
        run_checker(evidence)


def test_digits_beyond_doubles_in_three_inputs():
    x = Signal.input(3)
    network = Network(x, x.apply(activations.smooth("tanh")).sum() - x[0] / 2)
    result = exactnn.output_range(network, (0, 2), digits=20, workers=1)
    with mpmath.workdps(40):
        root = mpmath.sqrt(0.5)
        top = Fraction(str(root - mpmath.atanh(root) / 2 + 2 * mpmath.tanh(2)))
    high = result.outputs[0].max
    assert high.lower <= top <= high.upper < high.lower + Fraction(1, 10**19) and not result.out_of_time
    record = record_of(result, {})
    run_checker(record.evidence())
    assert "wider" in record.caveat


def test_a_range_that_doubles_cannot_hold():
    x = Signal.input(3)
    high = (
        exactnn.output_range(Network(x, x.apply(activations.smooth("exp")).sum()), (800, 801)).outputs[0].max
    )
    assert math.isclose(math.log(math.floor(high.upper)), 801 + math.log(3))


def test_a_certificate_does_not_prove_more():
    x = Signal.input(9)
    network = Network(x, x.apply(activations.smooth("tanh")).sum() - x.sum() / 2)
    top = 9 * (math.sqrt(1 / 2) - math.atanh(math.sqrt(1 / 2)) / 2)
    evidence = record_of(exactnn.verify(network, f"y <= {top + 1e-3:.6f}", (0, 2), workers=1), {}).evidence()
    run_checker(evidence)
    [row] = (row for row in evidence["rows"] if row[0] == [9])
    row[2] = f"{1e-3 - top:.6f}"
    with pytest.raises(Invalid):
        run_checker(evidence)


def test_a_classifier_with_hidden_sigmoids():
    x, sigmoid = Signal.input(2), activations.smooth("sigmoid")
    scores = x.apply(sigmoid).affine([[8, 0], [0, 8], [1, 1]])
    network, near = Network(x, scores.apply(Softmax((3,)))), "1:2,-2:-1"
    result = exactnn.verify(network, "y0 > y1", near, workers=1)
    assert result.verdict == "proved" and "logits" in exactnn.check(result, workers=1).claim
    assert verdict(network, "y0 > 0.96", near) == "proved"
    refuted = exactnn.verify(network, "y0 > 0.99", near, workers=1).counterexample
    shares = softmax(1 / (1 + np.exp(-np.array([refuted.input], float))) @ np.array([[8, 0, 1], [0, 8, 1]]))
    assert np.allclose([float(y) for y in refuted.output], shares) and "y is (" in repr(refuted)
    assert refuted.to_json()["output"][0]["exact"] is None
    assert verdict(network, exactnn.robust([1, -1], Fraction(1, 2)), None) == "proved"


def test_a_hidden_logarithm_of_a_sigmoid_has_a_certificate():
    x, sigmoid = Signal.input(1), activations.smooth("sigmoid")
    hidden = x.apply(sigmoid).apply(activations.smooth("log"))
    assert verdict(Network(x, (hidden + 2).apply(sigmoid)), "y > 1/2", (0, 1)) == "proved"


def test_polynomial_claims_by_branch_and_bound():
    x = Signal.input(2)
    step = Network(x, x.apply(activations.smooth("tanh")) / 2)
    assert verdict(step, "x0^2 + x1^2 < 0.1 or y0^2 + y1^2 < x0^2 + x1^2", (-1, 1)) == "proved"
    assert verdict(step, "x0^2 + x1^2 > 1 or y0*y1 < 0.09", (-1, 1)) == "refuted"
    wide = exactnn.dense([([[1] * 9], None), ([[1]], None)])
    assert verdict(wide, "y*x0 <= 9.5", (0, 1)) == "proved"


def test_what_doubles_cannot_decide_is_unknown():
    x = Signal.input(1)
    result = exactnn.verify(
        Network(x, (x - 1).apply(activations.smooth("tanh"))), "y >= 0", (1, 2), workers=1
    )
    assert result.verdict == "unknown" and "margin" in result.text()


def test_a_domain_without_a_box_is_refused():
    with pytest.raises(exactnn.UnsupportedError, match="bounds on every input"):
        exactnn.verify(random_network(["tanh"], 0)[0], "y < 9")


@pytest.mark.parametrize(
    ("where", "top"),
    [
        ("x0 + x1 <= 1 and x0 - x1 <= 1 and x1 - x0 <= 1 and x0 + x1 >= -1", 2),
        ("x0 - x1 <= 1 and 2*x0 + x1 >= 0 and x0 + 3*x1 <= 1", 1),
        ("x0 == x1 and x0 + x1 < 1 and x0 + 2*x1 > -1", 1.5),
        ("x0 == x1 and -2 <= x0 <= 2 and -2 < x1 < 2", 6),
    ],
)
def test_a_domain_that_only_slanted_or_open_walls_bound(where, top):
    x = Signal.input(2)
    network = Network(x, ((x[0] + 2 * x[1] - top) / 8).apply(activations.smooth("tanh")))
    domain = exactnn.domain(inputs=2, where=where)
    assert verdict(network, "y <= 0.001", domain) == "proved"
    assert verdict(network, "y <= -0.001", domain) == "refuted"


@pytest.mark.parametrize(
    ("claim", "expected"),
    [("x0 < 1 or x1 < 0", "proved"), ("x0 + x1 < 1 or y > 5", "proved"), ("x0 < 1 or x1 < -1/2", "refuted")],
)
def test_a_claim_that_the_domain_settles(claim, expected):
    network = exactnn.dense([([[1, 2]], [0]), ([[1]], [0])], "tanh")
    assert verdict(network, claim, exactnn.domain((-1, 1), inputs=2, where="x0 + x1 < 1")) == expected


@pytest.mark.parametrize(
    ("claim", "domain", "expected"),
    [
        ("x0 + x1 <= 3 and (x0 != x1 or y < 5)", (-1, 1), "proved"),
        ("x0 + x1 <= 3 and (x0 != x1 or y > 5)", (-1, 1), "refuted"),
        (
            "x0 + x1 < 1",
            exactnn.domain(exactnn.triangle([0, 0], [2, 0], [1, 2]), inputs=2, where="x0 + x1 < 1"),
            "proved",
        ),
        (
            "y < 5",
            exactnn.domain(inputs=2, where="(x0 == x1 and -1 <= x0 <= 1) or 1 < x0 + x1 < 0"),
            "proved",
        ),
    ],
)
def test_empty_cases_beside_flat_ones(claim, domain, expected):
    assert verdict(exactnn.dense([([[1, 2]], [0]), ([[1]], [0])], "tanh"), claim, domain) == expected


def test_few_slanted_walls_among_many_bounds():
    network = exactnn.dense([([[1] * 40], [0]), ([[1]], [0])], "tanh")
    cut = exactnn.domain((-1, 1), inputs=40, where="x0 + x1 < 1")
    assert verdict(network, "x0 + x1 < 1 or y > 5", cut) == "proved"
    walls = ["-1 <= x38 + x39 <= 1", "-1 <= x38 - x39 <= 1", *(f"0 <= x{k} <= 1" for k in range(38))]
    assert verdict(network, "y > -0.77", exactnn.domain(inputs=40, where=" and ".join(walls))) == "proved"


def test_the_box_around_slanted_walls_is_the_least():
    [part] = exactnn.domain(inputs=2, where="-1 <= x0 + x1 <= 1 and -1 <= x0 - x1 <= 3").parts
    assert enclosing_box(part)[0] == [(-1, 2), (-2, 1)]


def test_a_slanted_strip_is_refused():
    x = Signal.input(2)
    strip = exactnn.domain(inputs=2, where="-1 <= x0 + x1 <= 1 and x0 - x1 >= 0")
    with pytest.raises(exactnn.UnsupportedError, match="bounds on every input"):
        exactnn.verify(Network(x, x[0].apply(activations.smooth("tanh"))), "y < 9", strip)


@pytest.mark.parametrize("names", ["sigmoid relu", "product max", "tanh softmax"])
def test_claims_on_a_segment_and_a_triangle(names):
    network, values = random_network(names.split(), 1)
    i, j, k = np.indices((21, 21, 21)).reshape(3, -1)
    for domain, own in (
        (exactnn.segment("-1,-1,1", "1,1,-1"), values[(i == j) & (i + k == 20)]),
        (exactnn.triangle("1,-1,-1", "-1,1,-1", "-1,-1,1"), values[i + j + k == 20]),
    ):
        assert verdict(network, f"y <= {own.max() + np.ptp(own) / 16:.9f}", domain) == "proved"
        assert verdict(network, f"y <= {own.max() - 1e-6:.9f}", domain) == "refuted"


def test_a_proof_on_a_segment_holds_for_no_other():
    x = Signal.input(2)
    network, diagonal = Network(x, x.apply(activations.smooth("tanh"))), exactnn.segment("-1,-1", "1,1")
    assert verdict(network, "x0 < 1/2 or (y0 + y1 > 0.92 and y1 < x0)", diagonal) == "proved"
    assert verdict(network, "x0 < 1/2 or y0 + y1 > 0.93", diagonal) == "refuted"
    assert verdict(network, "y0*y1 > -0.001", diagonal) == "proved"
    evidence = record_of(exactnn.verify(network, "y0 - y1 <= 0.01", diagonal, workers=1), {}).evidence()
    run_checker(evidence)
    evidence["domain"][0]["corners"][1][1] = "0.9"
    evidence["inside"] = ["-1", "-1"]
    with pytest.raises(Invalid, match="does not"):
        run_checker(evidence)


@pytest.mark.parametrize(
    "where",
    [
        "x0 + 3*x1 + 7*x2 == 1",
        "x0 + 3*x1 + 7*x2 == 1 and x0 - 3*x1 == 1/7",
        "x0 + 3*x1 + 7*x2 == 1 and x0 - 3*x1 == 1/7 and x1 == x2",
        "x0 + 3*x1 + 7*x2 == 1 and x0 > x1 or 11*x0 + 7*x1 <= 1/10 and x2 >= 9/10",
    ],
)
def test_a_domain_with_equations_has_its_counterexamples(where):
    network = exactnn.dense([([[1, 2, 0], [0, 1, -1]], [0, 1]), ([[1, -1]], None)], "tanh")
    domain = exactnn.domain((0, 1), inputs=3, where=where)
    top = exactnn.output_range(network, domain, digits=3).outputs[0].max
    for level, verdict in ((float(top.lower) - 0.01, "refuted"), (float(top.upper) + 0.01, "proved")):
        result = exactnn.verify(network, f"y <= {level:.4f}", domain)
        assert result.verdict == verdict and exactnn.check(result).verdict == verdict


@pytest.mark.parametrize("where", ["x0 + x1 + x2 <= 1", "x0 + 3*x1 + 7*x2 == 1"])
def test_a_constraint_among_many_inputs_needs_no_vertices(where):
    network = exactnn.dense([([[1, 1, 1, *["1/1000"] * 37]], None), ([[1]], None)], "tanh")
    domain = exactnn.domain((0, 1), inputs=40, where=where)
    for claim, verdict in (("y <= 0.5", "refuted"), ("y <= 1.5", "proved")):
        result = exactnn.verify(network, claim, domain)
        assert result.verdict == verdict and exactnn.check(result).verdict == verdict


def test_a_tautology_holds_on_a_domain_with_equations():
    network = exactnn.dense([([[1, 2]], None), ([[1]], None)], "tanh")
    result = exactnn.verify(
        network, "y <= 0.5 or y >= 0.5", exactnn.domain((0, 1), inputs=2, where="x0 == x1")
    )
    assert result.verdict == "proved" and exactnn.check(result).verdict == "proved"
