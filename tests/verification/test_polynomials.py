"""Polynomial claims and long loops, against z3 and closed forms."""

import json
import random
from fractions import Fraction

import pytest
import z3

import exactnn
from exactnn import Network, Signal, activations
from exactnn.checker.reading import Invalid
from exactnn.evidence.records import record_of, run_checker


def loop():
    """A double integrator under a saturated linear controller."""
    x = Signal.input(2)
    u = x.affine([["-1/2", "-5/4"]]).apply(activations.clip(-1, 1))
    return Network(x, x.affine([[1, 1], [0, 1]]) + u.affine([["1/2"], [1]]))


def verdict(network, claim, domain):
    result = exactnn.verify(network, claim, domain, workers=1)
    assert result.verdict == "unknown" or exactnn.check(result, workers=1).verdict == result.verdict
    return result.verdict


@pytest.mark.parametrize("seed", range(6))
def test_random_claims_agree_with_z3(seed):
    r = random.Random(seed)
    first, second = ([[r.randint(-2, 2) for _ in range(3)] for _ in range(n)] for n in (2, 1))
    network = exactnn.dense([([w[:2] for w in rows], [w[2] for w in rows]) for rows in (first, second)])
    x0, x1 = z3.Reals("x0 x1")
    a, b = (z3.If((z := p * x0 + q * x1 + c) > 0, z, 0) for p, q, c in first)
    y, (k, m, n) = second[0][0] * a + second[0][1] * b + second[0][2], [r.randint(0, 4) for _ in range(3)]
    text, claim = [
        (f"y*x0 < {k} + {m}*x1^2", y * x0 < k + m * x1 * x1),
        (
            f"x == 0 or (y - x1)^2 + {k}*x0^2 > x0*x1",
            z3.Or(z3.And(x0 == 0, x1 == 0), (y - x1) ** 2 + k * x0 * x0 > x0 * x1),
        ),
        (f"x0^2 + 2*x1^2 > 1 or y^3 <= {n}", z3.Or(x0 * x0 + 2 * x1 * x1 > 1, y * y * y <= n)),
    ][seed % 3]
    solver = z3.Solver()
    solver.add(x0 >= -1, x0 <= 1, x1 >= -1, x1 < 1, z3.Not(claim))
    expected = {"sat": "refuted", "unsat": "proved"}[str(solver.check())]
    assert verdict(network, text, exactnn.domain((-1, 1), inputs=2, where="x1 < 1")) == expected


def test_a_lyapunov_function_falls_everywhere_but_at_0():
    falls = "y0^2 + y0*y1 + y1^2 < x0^2 + x0*x1 + x1^2"
    assert verdict(loop(), f"x == 0 or {falls}", (-1, 1)) == "proved"
    assert verdict(loop(), falls, exactnn.domain((-1, 1), inputs=2, where="x != 0")) == "proved"
    assert verdict(loop(), falls.replace("<", "<="), (-1, 1)) == "proved"
    assert exactnn.verify(loop(), falls, (-1, 1)).counterexample.input == (0, 0)
    assert verdict(loop(), f"x == 0 or {falls}", (-9, 9)) == "refuted"


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("(3*x0 - 1)^2 + (7*y - 2)^2 >= 0", "proved"),
        ("(3*x0 - 1)^2 + (7*x1 - 2)^2 > 0", "refuted"),
        ("x0^2 + 9*x1^2 >= 6*x0*x1", "proved"),
        ("x == 0 or x0^4 + x1^4 + y^2 > x0^2*x1^2", "proved"),
        ("x0*x1 != 1/3", "refuted"),
        ("x0^2 != 1/2 or x1 != 0", "unknown"),
    ],
)
def test_claims_that_are_tight(claim, expected):
    assert verdict(exactnn.dense([([[1, -1]], None), ([[1]], None)]), claim, (-1, 2)) == expected


def test_segments_several_networks_and_three_inputs():
    assert verdict(loop(), "x0*y0 <= 1", exactnn.segment("0,0", "1,-1")) == "proved"
    absolute = exactnn.dense([([[1]], None), ([[1]], None)], "abs")
    assert verdict([absolute, absolute], "y0*y1 >= x0*x1", (-1, 1)) == "proved"
    total = exactnn.dense([([[1, 1, 1]], None), ([[1]], None)])
    assert verdict(total, "x == 0 or y^2 < 3.5*(x0^2 + x1^2 + x2^2)", (-1, 2)) == "proved"
    assert verdict(total, "x == 0 or y^2 < 3*(x0^2 + x1^2 + x2^2)", (-1, 2)) == "refuted"


def test_damaged_certificates_are_rejected():
    result = exactnn.verify(loop(), "x == 0 or y0^2 + y0*y1 + y1^2 < x0^2 + x0*x1 + x1^2", (-1, 1))
    evidence = record_of(result, {}).evidence()
    [splits] = evidence["proof"]["splits"]
    for damaged in (splits[:-1], [[]] * len(splits), [*splits, []]):
        with pytest.raises(Invalid):
            run_checker(evidence | {"proof": {"kind": "simplices", "splits": [damaged]}})
    # Without its exception, the claim is false at one point only.
    *_, curved = evidence["claim"]["of"]["bad"][1]
    with pytest.raises(Invalid, match="bad point"):
        run_checker(evidence | {"claim": evidence["claim"] | {"of": {"kind": "linear", "bad": curved}}})


def test_a_long_loop_keeps_its_precision():
    network, start = exactnn.iterate(loop(), 30), "5/2:3,-1/4:1/4"
    result = exactnn.output_range(network, start, workers=1)
    assert result.method == "cell enumeration" and exactnn.check(result, workers=1).valid
    low, high = result.outputs[0]
    for end in (low, high):
        state = end.at
        for _ in range(30):
            state = loop()(state)
        assert state[0] == end.exact
    grid = [network((Fraction(20 + i, 8), Fraction(j, 8)))[0] for i in range(5) for j in range(-2, 3)]
    assert low.exact <= min(grid) < max(grid) <= high.exact < 1e-6
    assert verdict(network, f"y0 <= {high.exact}", start) == "proved"
    assert verdict(network, f"y0 < {high.exact}", start) == "refuted"
    evidence = record_of(result, {}).evidence()
    end = evidence["claim"]["outputs"][0]["max"]
    end["lower"] = end["upper"] = str(high.exact - Fraction(1, 10**30))
    with pytest.raises(Invalid, match="breaks"):
        run_checker(evidence)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: exactnn.iterate(loop()[0], 2), "cannot be iterated"),
        (lambda: exactnn.iterate(loop(), 0), "1 or more"),
        (lambda: exactnn.iterate(loop(), 10**9), "limit"),
        (lambda: exactnn.verify(loop(), "(x0^4)^5 > 0", (0, 1)), "degree"),
        (lambda: exactnn.verify(loop(), "abs(x0)*y0 > 0", (0, 1)), "can only be added"),
        (
            lambda: exactnn.verify(
                loop(), "x0*y0 > 0", exactnn.domain((0, 1), inputs=2, where="x0 + x1 > 3")
            ),
            "empty",
        ),
    ],
)
def test_refusals(call, words):
    with pytest.raises(exactnn.InputError, match=words):
        call()


def test_evidence_about_other_inputs_says_so(tmp_path):
    """relu(x1) <= 1 holds on this box, and relu(x0) <= 1 does not."""
    x, box = Signal.input(2), [(0, 2), (0, 1)]
    first, second = (Network(x, x[k].apply(activations.relu)) for k in (0, 1))
    evidence = record_of(exactnn.verify(second, "y*y <= 1", box, workers=1), {}).evidence()
    evidence["networks"] = record_of(exactnn.verify(first, "y*y <= 4", box), {}).evidence()["networks"]
    evidence["claim"]["of"]["wiring"] = [[1, 0]]
    (path := tmp_path / "swapped.json").write_text(json.dumps(evidence))
    assert "(x1, x0)" in exactnn.check(path, first, workers=1).claim


def test_a_loop_whose_state_bypasses_the_units_grows_with_its_steps():
    x = exactnn.Signal.input(2)
    step = exactnn.Network(x, x + exactnn.dense([([[1, 2], [3, -1]], 1), ([[-1, 0], [1, -1]], 0)]).of(x) / 8)
    state = (1, -2)
    for _ in range(40):
        state = step(state)
    assert exactnn.iterate(step, 40)((1, -2)) == state
    assert exactnn.info(exactnn.iterate(step, 40)).connectivity < 40 * 12


def test_a_deep_network_is_listed_only_if_intervals_leave_the_claim_open():
    deep = exactnn.iterate(exactnn.dense([([[1, 1], [1, -1]], 1), ([["1/2", 0], [0, "1/4"]], 0)]), 30)
    results = [exactnn.verify(deep, claim, (0, 1)) for claim in ("y0 <= 100", "y0 - y1 <= 1.0001")]
    assert [(r.verdict, r.method) for r in results] == [
        ("proved", "cell search"),
        ("proved", "cell enumeration"),
    ]
