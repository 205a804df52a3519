"""Certificates written by hand for false claims, at the edges of what doubles hold."""

import base64
from fractions import Fraction

import numpy as np
import pytest

import exactnn
from exactnn.checker.evidence import claim_of
from exactnn.checker.linear import goals
from exactnn.checker.reading import Invalid, Malformed, Unsupported, floats
from exactnn.evidence.records import record_of

RELU = {
    "type": "activation",
    "name": "relu",
    "functions": [
        {
            "type": "piecewise",
            "breakpoints": [0],
            "pieces": [{"numerator": [0]}, {"numerator": [0, 1]}],
            "values": [0],
        }
    ],
}
HUGE = Fraction(10**200)


def doubles(*values):
    return {"float64": base64.b64encode(np.array(values, "<f8").tobytes()).decode()}


def forged(weights, bias, box, bad, tree):
    """That y = relu(weights · x + bias) never has bad[0] · y + bad[1] > 0 in the box."""
    unit = {"weights": {"input": {"values": [*map(str, weights)]}}, "bias": {"values": [str(bias)]}}
    nodes = [
        {"name": "unit", "arguments": 1, "operation": RELU} | unit,
        {"name": "output", "arguments": 1, "weights": {"unit": {"values": [1]}}},
    ]
    network = {"format": "exactnn-network", "version": 1, "inputs": len(box), "nodes": nodes}
    rows = [[[k], [s], str(-s * end)] for k, ends in enumerate(box) for s, end in zip((1, -1), ends)]
    sides = [*range(len(rows))]
    case = {"part": 0, "rows": sides, "alternatives": [[len(rows)]], "tree": tree}
    return {
        "format": "exactnn-evidence",
        "version": 2,
        "networks": [{"embedded": network}],
        "rows": [*rows, [[len(box)], [str(bad[0])], str(bad[1]), True]],
        "domain": [{"dimension": len(box), "rows": sides}],
        "inside": [str(low) for low, _ in box],
        "claim": {"kind": "linear", "bad": len(rows)},
        "proof": {"kind": "cases", "cases": [case]},
    }


def replay(data):
    claim = claim_of(data)
    for obligation in claim.all_obligations():
        obligation()
    return claim.words(["f"], True)


def dual(shared, reason):
    return {"shared": shared, "trees": [[["close", reason]]]}


def test_a_bound_given_twice_does_not_round_the_domain():
    def with_limit(limit):
        step = ["bounds", [0, 0], doubles(0, 0), doubles(np.inf, limit)]
        tree = dual([step, ["bounds", [1], doubles(0), doubles(1)]], [[2], [1], [1], [1]])
        return forged([1], 0, [(0, Fraction(1, 3))], (1, -Fraction(limit)), tree)

    assert replay(with_limit(0.5)).startswith("y <= 1/2")
    with pytest.raises(Invalid, match="does not follow"):
        replay(with_limit(1 / 3))


@pytest.mark.parametrize("bits", [0, 990, 1000, 2000])
@pytest.mark.parametrize("scale", [1, 7 * 10**6, 10**7, 10**10])
def test_a_ruling_does_not_hold_by_overflow(bits, scale):
    tree = [1, 0, 2**bits, 3]
    assert replay(forged([1], 1, [(0, 1)], (-scale, scale // 2), tree))
    with pytest.raises(Invalid):
        replay(forged([1], 1, [(0, 1)], (-scale, Fraction(3 * scale, 2)), tree))


def test_a_true_ruling_holds_where_the_zonotope_is_too_loose():
    assert replay(forged([1], 0, [(-1, 1)], (-1, Fraction(-1, 100)), [1, 0, 1, 3]))
    with pytest.raises(Invalid, match="A ruling at node 0 fails"):
        replay(forged([1], 0, [(-1, 1)], (-1, Fraction(1, 100)), [1, 0, 1, 3]))


def test_a_leaf_does_not_close_by_overflow():
    tree = dual([["bounds", [1], doubles(0.5), doubles(3)]], [[2], doubles(1e200), [], []])
    box = [(-2 / HUGE, -1 / HUGE)]
    assert replay(forged([HUGE], 3, box, (1, -2), tree))
    with pytest.raises(Invalid, match="does not close"):
        replay(forged([HUGE], 3, box, (1, -1), tree))


@pytest.mark.parametrize("multiplier", [1e300, -1e300])
@pytest.mark.parametrize("k", [3, 7, 11])
def test_a_leaf_does_not_close_by_underflow(k, multiplier):
    """The unit is 0, but its terms of 10^−400 do not cancel once they are scaled and rounded."""
    tree = dual([["bounds", [2], doubles(0), doubles(0)]], [[], [], [2], doubles(multiplier)])
    box = [(k / HUGE, k / HUGE), (1 / HUGE, 1 / HUGE)]
    with pytest.raises(Invalid, match="does not close"):
        replay(forged([1 / (k * HUGE), -1 / HUGE], 0, box, (1, 1), tree))


def test_deep_layers_share_a_batch_and_each_is_still_checked(monkeypatch):
    r = np.random.default_rng(0)
    layers = [(r.normal(size=(4, 20)), r.normal(size=4))]
    layers += [(0.9 * np.eye(4) + r.normal(size=(4, 4)) / 40, r.normal(size=4) / 10) for _ in range(20)]
    network = exactnn.dense([*layers, (np.ones((1, 4)), None)])
    data = record_of(exactnn.verify(network, "y <= 100", (0, 1), certify=True), {}).evidence()
    with monkeypatch.context() as patch:
        patch.setattr(goals, "exact_ceiling", lambda *_: None)
        assert replay(data)
    for step in data["proof"]["cases"][0]["tree"]["shared"][7::4]:
        honest, step[3] = step[3], doubles(*floats(step[2]["float64"], 8) - 1)
        with pytest.raises(Invalid, match=f"variable {step[1][0]} does not follow"):
            replay(data)
        step[3] = honest


def test_a_case_that_fails_does_not_say_that_the_claim_does():
    data = forged([1], 0, [(0, 1)], (1, -1), [2])
    data["proof"]["cases"].append(data["proof"]["cases"][0] | {"rows": []})
    with pytest.raises(Invalid, match="A case of the proof fails at"):
        replay(data)


def test_a_flat_triangle_does_not_hide_a_bad_point():
    """y is 2 at the third corner, where a cut touches the ball. Other parameters for it are outside the sides."""
    data = forged([1, 0], 0, [(0, 2), (0, 2)], (1, -2), [2])
    data["rows"] = [[[0], [1], 0], [[1], [1], 0], [[0, 1], [-1, -1], 1], [[2], [1], -2]]
    data["rows"] += [[[0], [-1], 2, True], [[0, 1], [-1, -2], 2, True]]
    data["domain"] = [{"dimension": 2, "rows": [0, 1, 2], "corners": [[0, 0], [1, 0], [2, 0]]}]
    ball = {"kind": "ball", "centre": [1, 0], "square": 1, "strict": False}
    data["claim"] = ball | {"within": {"kind": "linear", "bad": 3}}
    data["proof"]["cases"][0] |= {"rows": [0, 1, 2, 5], "alternatives": [[3]]}
    data["proof"] = {"cuts": [4], "cases": data["proof"]}
    with pytest.raises(Malformed, match="affinely dependent"):
        replay(data)


def test_a_network_that_is_only_named_is_refused():
    data = forged([1], 0, [(0, 1)], (1, -1), [2]) | {"networks": [{"digest": "sha256:0", "file": "f.onnx"}]}
    with pytest.raises(Unsupported, match="only names a network; check it with exactnn"):
        replay(data)


def test_a_number_of_a_million_digits_is_put_in_words():
    data = forged([1], 0, [(0, 1)], (1, "-1" + "0" * 1_000_001), [2])
    assert replay(data).startswith("y <= 1.00000000000000000000000e+1000001,")
