"""Certificates for the value of an error, in each norm."""

import copy
import json
import random
from dataclasses import replace
from fractions import Fraction as F

import mpmath
import pytest
from flint import arb, arb_series, fmpq
from samples import TENT, random_network

import exactnn
from exactnn import UnsupportedError, activations, dense, error
from exactnn.analysis.approximation import integral_norms, line_errors
from exactnn.checker.evidence import claim_of
from exactnn.checker.reading import Invalid, Malformed
from exactnn.checker.targets.expressions import read, value_at
from exactnn.evidence.records import record_of
from exactnn.expressions.quantity import Quantity

LINE, PLANE, SQUARE = dense([([[1]], None)]), dense([([[1, 1]], None)]), exactnn.constructions.square(2)
STEPS = random_network(4, "small-integer", 1, units=[activations.sign])
TANH = dense([([[1], [2]], [0, -1]), ([[1, -1]], None)], activations.smooth("tanh"))
GELU = dense([([[1, -1], [1, 2]], None), ([[1, 1]], None)], activations.smooth("gelu"))
ROOT = dense([([[1], [1]], [0, "-1/9"]), ([[3, "-9/4"]], ["1/24"])])
UNION = exactnn.domain((0, 1), inputs=2, where="x0 <= 3/4 or x1 <= 1/2")
OPEN = exactnn.domain((0, 1), inputs=1, where="x < 1/2")


def evidence_of(result):
    return json.loads(json.dumps(record_of(result, {}).evidence()))


def words(evidence, **changes):
    """None if it is not valid."""
    try:
        claim = claim_of(evidence | {"claim": evidence["claim"] | changes})
        for obligation in claim.all_obligations():
            obligation()
    except Invalid:
        return None
    return claim.words(["f", "g"], True)


EXACT = [
    (SQUARE, "x^2", (0, 1), "sup", "exactly 1/64"),
    (SQUARE, "x^3", (0, 1), "sup", "exactly the root of"),
    (SQUARE, "1/(1 + x^2)", (0, 2), "sup", "exactly"),
    (LINE, "x + 8*x^4 - 8*x^2 + 1", ("1/10", "9/10"), "sup", "exactly 1,"),
    (ROOT, "sqrt(x)", (0, 1), "sup", "exactly 1/24"),
    (TENT, 0, OPEN, "sup", "exactly 1, reached or approached at x = 1/2"),
    (TENT, "0 if x^2 < 1/2 else 1", OPEN, "sup", "exactly 1,"),
    (STEPS, "x^2 if x < 1/3 else abs(x - 1/2)", (-1, 1), "sup", "exactly"),
    (PLANE, "abs(x0)*x1", (-1, 1), "sup", "exactly 1,"),
    (PLANE, "x0^3*x1", exactnn.segment("0,1", "2,-1"), "sup", "exactly"),
    (SQUARE, "x^2", (0, 1), "w1inf", "exactly 1/4"),
    (PLANE, "3*x0*x1", exactnn.domain((0, 1), inputs=2, where="x1 == x0"), "w1inf", "in (x0), is exactly 4"),
    (SQUARE, "x^2", (0, 1), "l1", "exactly 1/96"),
    (SQUARE, TENT, (0, 1), "l3", "exactly the root of"),
    (10**150 * SQUARE, "x", (0, 1), "l2", "exactly the root of"),
    (PLANE, "1", UNION, "l1", "exactly"),
    (PLANE, "x0*x1", "0:1,1/2", "l2", "in (x0), is exactly"),
    (random_network(1, "thirds", 2, outputs=2), "x0*x1", (-1, 1), "l2", "exactly the root of"),
]
ENCLOSED = [
    (SQUARE, "exp(x)", (0, 1), "sup"),
    (SQUARE, "sin(9*x)", (0, 1), "w1inf"),
    (SQUARE, "sin(9*x)", (0, 1), "l1"),
    (SQUARE, "log(1 + x)", (0, 1), "l2"),
    (SQUARE, "cos(x)", (0, 1), "l3"),
    (TANH, "max(x/2, sin(x))", (-2, 2), "sup"),
    (TANH, "x", (-1, 1), "l2"),
    (TANH, "log(3 + abs(sin(x)))", (-40, 40), "sup"),
    (SQUARE, "acos(x)", (0, 1), "sup"),
    (PLANE, "4*sin(x0)*sin(x1)", (0, 2), "sup"),
    (PLANE, "1/(2 + x0*x1)", (0, 1), "w1inf"),
    (PLANE, "exp(x0*x1)", (0, 1), "l2"),
    (GELU, "x0", (0, 1), "sup"),
]


@pytest.mark.parametrize(("network", "target", "domain", "norm", "said"), EXACT)
def test_an_exact_value_is_certified_and_no_other(network, target, domain, norm, said):
    evidence = evidence_of(error(network, target, domain, norm=norm))
    assert said in words(evidence) and "enclosure" not in words(evidence)
    claim = evidence["claim"]
    for factor in (1 - F(1, 10**20), 1 + F(1, 10**20)):
        if "root" in claim:
            assert not words(evidence, root=[str(F(claim["root"][0]) * factor), *claim["root"][1:]])
        else:
            assert not words(evidence, **dict.fromkeys(("lower", "upper"), str(F(claim["lower"]) * factor)))


@pytest.mark.parametrize(("network", "target", "domain", "norm"), ENCLOSED)
def test_the_enclosure_is_certified_and_none_beside_it(network, target, domain, norm):
    result = error(network, target, domain, norm=norm, digits=6)
    evidence, low, high = evidence_of(result), result.error.lower, result.error.upper
    assert "only this enclosure" in words(evidence)
    assert (F(evidence["claim"]["lower"]), F(evidence["claim"]["upper"])) == (low, high)
    assert not words(evidence, lower=str(high * F(1001, 1000)), upper=str(2 * high))
    assert not words(evidence, lower=0, upper=str(low * F(999, 1000)))


def test_an_exact_value_that_is_only_enclosed_says_so():
    result = error(
        PLANE,
        "x0 + x1 + x0*x1*(1 - x0 - x1)",
        exactnn.domain((0, 1), inputs=2, where="x0 + x1 <= 1"),
        digits=4,
    )
    assert result.exact == F(1, 27) and "only this enclosure" in words(evidence_of(result))


def test_an_integral_that_is_zero_is_enclosed():
    evidence, sine = evidence_of(error(0 * LINE, "x", (0, 1), norm="l1")), ["sin", ["x", 0]]
    evidence["proof"]["splits"] = 100
    assert words(evidence, target=["add", sine, ["mul", -1, sine]], lower=0, upper="1/100")


@pytest.mark.parametrize("power", [1, 2, 5])
def test_integrals_across_roots_agree_with_mpmath(power):
    """The error has simple roots, two that almost touch, and a near miss."""
    x, evidence = ["x", 0], evidence_of(error(0 * LINE, "sin(x)", (-7, 5), norm=f"l{power}"))
    with mpmath.workdps(30):
        for level in (F(1, 3), 1 - F(1, 10**6), 1 + F(1, 10**6)):
            height = mpmath.mpf(level.numerator) / level.denominator
            root = mpmath.acos(min(height, 1))
            cuts = sorted({-7, -2 * mpmath.pi - root, root - 2 * mpmath.pi, -root, root, 5})
            total = mpmath.quad(lambda t, h=height: abs(mpmath.cos(t) - h) ** power, cuts[cuts.index(-7) :])
            value, target = F(str(mpmath.root(total, power))), ["add", ["cos", x], str(-level)]
            for start in (-3, -1, 1):
                low, high = (str(value * (1 + F(k, 10**22))) for k in (start, start + 2))
                assert bool(words(evidence, target=target, lower=low, upper=high)) == (start == -1)


def test_a_root_of_a_maximum_is_defined_if_that_is_not_negative():
    evidence = evidence_of(error(0 * LINE, "sqrt(abs(2*x^2 - 1))", (0, 2)))
    assert "exactly the root of" in words(evidence)
    evidence["proof"]["splits"] = 200
    curve, wide = ["add", ["pow", ["x", 0], 2], -2], {"lower": 0, "upper": 9, "root": None}
    assert words(evidence, target=["pow", ["max", curve, 0], "1/2"], **wide)
    for other in ("-1/1000", ["add", ["mul", -1, curve], "-1/1000"]):
        assert not words(evidence, target=["pow", ["max", curve, other], "1/2"], **wide)


def test_long_radicals_stay_exact_on_a_union():
    gapped = exactnn.domain((0, 1), inputs=1, where="x < 1/3 or x > 1/2")
    result = error(10**200 * LINE, "x^2", gapped, norm="l2")
    ends = (1, F(1, 3)), (-1, F(1, 2)), (1, F(1))
    total = sum(sign * (10**400 * x**3 / 3 - 10**200 * x**4 / 2 + x**5 / 5) for sign, x in ends)
    assert result.exact.poly.all_coeffs() == [total.denominator, 0, -total.numerator]
    assert "exactly the root of" in words(evidence_of(result))
    chained = error(10**200 * exactnn.constructions.sawtooth(30), "1/3", gapped, norm="l2")
    assert "exactly the root of" in words(evidence_of(chained))


def test_a_root_of_high_degree_can_be_printed():
    result = error(LINE, "sqrt(x)", (0, 1), norm="l100")
    assert "exactly known" in str(result)
    assert float(result.error) == pytest.approx(float(2 * mpmath.beta(102, 101)) ** 0.01)


def test_only_the_methods_that_measured_are_named():
    overlapping = exactnn.domain((0, 1), inputs=1, where="x <= 2/3 or x >= 1/2")
    assert error(LINE, "sqrt(x)", overlapping, norm="l1").method == "roots on a line"


@pytest.mark.parametrize("norm", ["sup", "l2"])
def test_infinite_errors(norm):
    evidence = evidence_of(error(TENT, "x^2", norm=norm))
    assert "is infinite" in words(evidence) and not words(evidence, lower=0, upper=9)
    assert not words(evidence_of(error(TENT, "x^2", (0, 1), norm=norm)), lower="oo", upper="oo")


@pytest.mark.parametrize(
    ("target", "options", "verdict"),
    [
        ("sqrt(x)", {"at_most": "1/24", "at_least": "1/24"}, "proved"),
        ("exp(x)", {"at_most": 2}, "proved"),
        ("exp(x)", {"at_least": 2}, "refuted"),
        ("exp(x)", {"norm": "l1", "at_most": "1/2"}, "refuted"),
        ("x", {"norm": "w1inf", "at_most": 2}, "proved"),
    ],
)
def test_the_verdict_is_on_the_bounds(target, options, verdict):
    assert exactnn.check(error(ROOT, target, (0, 1), **options)).verdict == verdict


def test_what_is_not_checked_is_not_claimed():
    evidence = evidence_of(error(LINE, "exp(x)", (0, 1), norm="w1inf"))
    wide = {"lower": 0, "upper": 10**9}
    evidence["proof"]["splits"] = 200
    assert words(evidence, **wide)
    x = ["x", 0]
    for target in (["mul", 0, ["log", ["add", x, "-1/3"]]], ["pow", ["add", x, "-1/3"], -2], ["pow", 0, -1]):
        assert not any(words(evidence, target=target, norm=norm, **wide) for norm in ("sup", "l1", "l2"))
    assert not words(evidence, target=[">", x, "1/2"], **wide)  # a jump has no finite slope
    assert not words(evidence, at_most="17/10", **wide)
    # At x = 0 the target is 9, but that is neither in the domain nor a limit.
    spike = {"target": ["mul", 9, ["<=", ["sin", x], 0]], "norm": "sup", "lower": 8, "upper": 10}
    evidence = evidence_of(error(LINE, "x^2", exactnn.domain((0, 1), inputs=1, where="x > 0")))
    evidence["proof"] |= {"at": [0], "splits": 200}
    assert not words(evidence, **spike)
    with pytest.raises(UnsupportedError, match="unbounded"):
        evidence_of(error(0 * LINE, "exp(-x^2)"))


def test_damaged_fields_are_refused_or_change_the_words():
    evidence, choose = evidence_of(error(SQUARE, "x^3", (0, 1))), random.Random(0)
    junk = [None, -1, 0, "oo", "1/0", [], ["x"], ["x", 7], ["pow", 1], [[]], {}, True, 0.5, "l0", [0, 0]]
    said = words(evidence)
    for _ in range(150):
        damaged = copy.deepcopy(evidence)
        part = choose.choice(["claim", "proof"])
        damaged[part][choose.choice([*damaged[part]])] = choose.choice(junk)
        try:
            found = words(damaged)
        except (Malformed, exactnn.checker.reading.Unsupported):
            continue
        assert found is None or found.startswith(said[:20])
        assert found is None or part == "proof" or found != said


@pytest.mark.parametrize("fault", ["dropped piece", "dropped cell", "too low", "too high"])
def test_a_fault_in_the_search_gives_no_certificate(monkeypatch, fault):
    if fault == "dropped piece":
        monkeypatch.setattr(
            line_errors._LineSolver, "candidate_parts", lambda self, _: [*self.all_parts()][:1]
        )
        result = error(SQUARE, "exp(x)", (0, 1))
    elif fault == "dropped cell":
        cells = integral_norms.cells
        monkeypatch.setattr(integral_norms, "_MAX_MOMENTS", -1)
        monkeypatch.setattr(integral_norms, "cells", lambda *about: [*cells(*about)][1:])
        result = error(random_network(1, "thirds", 2), "x0*x1", (-1, 1), norm="l2")
    else:
        result = error(ROOT, "sqrt(x)", (0, 1))
        wrong = result.exact * (F(999, 1000) if fault == "too low" else F(1001, 1000))
        result = replace(result, error=Quantity.of(wrong, at=result.error.at, attained=True))
    with pytest.raises((AssertionError, UnsupportedError)):
        evidence_of(result)


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "log",
        "sin",
        "cos",
        "tan",
        "cot",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
        "erf",
        "erfc",
    ],
)
def test_series_agree_with_mpmath(name):
    x = F(3, 2) if name == "acosh" else F(1, 4)
    series = value_at(read([name, ["x", 0]], 1), [arb_series([arb(fmpq(*x.as_integer_ratio())), 1], prec=4)])
    expected = mpmath.taylor(getattr(mpmath, name), float(x), 3)
    assert [float(series[k]) for k in range(4)] == pytest.approx([*map(float, expected)])


@pytest.mark.parametrize("name", ["sigmoid", "softplus", "elu", "selu", "swish", "mish", "gelu_tanh"])
def test_each_smooth_unit(name):
    network = dense([([[1]], None), ([[1]], None)], activations.smooth(name))
    assert words(evidence_of(error(network, 1, (-1, 2), digits=8)))
