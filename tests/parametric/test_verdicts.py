"""Claims for all parameters, and the files of networks that have them."""

import json
import pydoc
from fractions import Fraction

import pytest
import sympy
from oracles.second_solver import second_opinion
from sympy import CRootOf, sqrt

import exactnn
from exactnn import InputError, Network, Signal, UnsupportedError
from exactnn.network.activations import relu

a, b, d, x, y = sympy.symbols("a b delta x y")
RAMP = exactnn.dense([([[1], [1]], [0, -d]), ([[1 / d, -1 / d]], [0])])
SHIFT = exactnn.dense([([[1], [1]], [-a, -b]), ([[1, -1]], [0])])


def trapezoid():
    z = Signal.input(1)
    return Network(z, (z - [a, a + d, b - d, b]).apply(relu).affine([[1, -1, -1, 1]]) / d)


@pytest.mark.parametrize(
    ("assume", "verdict"), [("0 < 2delta <= b - a", "proved"), ("0 < delta <= b - a", "refuted")]
)
def test_the_trapezoid(assume, verdict, tmp_path):
    claim = "0 <= y <= 1 and (y == 0 or a < x < b) and (y == min(x - a, b - x, delta)/delta or y == 0)"
    result = exactnn.verify(trapezoid(), claim, assume=assume, timeout=60)
    assert result.verdict == verdict and result.rests_on_solver == (verdict == "proved")
    result.save(tmp_path / "claim.smt2")
    assert (
        second_opinion((tmp_path / "claim.smt2").read_text())
        == {"proved": "unsat", "refuted": "sat"}[verdict]
    )
    if found := result.counterexample:
        assert trapezoid().substitute(found.parameters)(found.input) == found.output
        assert set(result.to_json()["counterexample"]["parameters"]) == {"a", "b", "delta"}
    with pytest.raises(UnsupportedError, match="smt2"):
        result.save(tmp_path / "claim.json")


def test_linear_parameters_are_certified(tmp_path):
    result = exactnn.verify(SHIFT, (y >= 0) & (y <= b - a), assume=a <= b)
    assert result.verdict == "proved" and not result.rests_on_solver
    result.save(tmp_path / "proof.json")
    assert exactnn.check(tmp_path / "proof.json").valid
    found = exactnn.verify(SHIFT, "y >= 0").counterexample
    assert SHIFT.substitute(found.parameters)(found.input)[0] < 0


def test_ready_made_claims():
    assert exactnn.verify(RAMP, exactnn.monotone(), assume="delta != 0").verdict == "proved"
    assert exactnn.verify(SHIFT, exactnn.monotone()).verdict == "refuted"
    assert (
        exactnn.verify([RAMP, 1 - RAMP.substitute(delta=d)], exactnn.equivalent(1), assume=d > 0).verdict
        == "proved"
    )


def test_bounds_on_the_sup_error():
    z = Signal.input(2)
    product = Network(z, (z[0] + z[1]) * d / 2 - d**2 / 4)
    for bound, verdict in (("delta^2/4", "proved"), ("delta^2/5", "refuted")):
        assert (
            exactnn.error(product, "x0*x1", "0:delta", at_most=bound, assume="delta > 0").verdict == verdict
        )
    root = exactnn.dense([([[sqrt(2)]], [0])])
    assert [exactnn.error(root, "x", (0, 1), at_most=t).verdict for t in ("sqrt(2) - 1", 0.414)] == [
        "proved",
        "refuted",
    ]


def test_a_deep_network_is_not_unfolded():
    z = signal = Signal.input(1)
    for _ in range(40):
        signal = signal.affine([[1], [-1]]).apply(relu).sum()
    assert exactnn.verify(Network(z, signal + a), "y >= a").verdict == "proved"


def test_files_keep_formulas(tmp_path):
    net = exactnn.dense(
        [([[1 / d], [sqrt(2)], [0]], [d**2 / 3, CRootOf(a**3 - a - 1, 0), 1]), ([[1, -d, 2]], [0])]
    )
    exactnn.save(net, path := tmp_path / "net.json")
    assert [json.loads(path.read_text())[key] for key in ("version", "parameters")] == [2, ["delta"]]
    assert exactnn.load(path).substitute(delta=3).nodes == net.substitute(delta=3).nodes
    assert exactnn.verify(path, "y <= 3", "0:0", assume="delta == 1").verdict == "proved"
    exactnn.save(RAMP.substitute(delta=0.1), path)
    assert json.loads(path.read_text())["version"] == 1 and exactnn.load(path)("1/20") == (Fraction(1, 2),)


def written(folder, value, version=2, parameters=("delta",)):
    node = {"name": "output", "arguments": 1, "weights": {"input": {"values": [value]}}}
    head = {"format": "exactnn-network", "version": version, "parameters": parameters, "inputs": 1}
    (folder / "net.json").write_text(json.dumps(head | {"nodes": [node]}))
    return folder / "net.json"


def test_saving_keeps_a_pole(tmp_path):
    exactnn.save(exactnn.load(written(tmp_path, "-2/(1/delta)")), path := tmp_path / "again.json")
    assert exactnn.load(path).substitute(delta=3)(1) == (-6,)
    with pytest.raises(InputError, match="denominator"):
        exactnn.load(path).substitute(delta=0)


@pytest.mark.parametrize(
    ("value", "changes", "words"),
    [
        ("eps", {}, "not among"),
        ("delta", {"version": 1}, '"version": 2'),
        ("pi", {}, "not a rational function"),
        ("sqrt(-1)", {}, "not a rational function"),
        ("1/(sqrt(2)^2 - 2)", {}, "denominator"),
        ("print(delta)", {}, "unknown"),
        ("1", {"parameters": ["x"]}, "cannot be a parameter"),
        ("delta/delta", {}, "denominator vanishes"),
    ],
)
def test_bad_files(tmp_path, value, changes, words):
    with pytest.raises(InputError, match=words):
        exactnn.verify(written(tmp_path, value, **changes), "y <= 1", "0:1")


@pytest.mark.parametrize(
    "ask",
    [
        exactnn.lipschitz,
        lambda net: exactnn.regions(net).count,
        lambda net: exactnn.evaluate(net, 0),
        lambda net: exactnn.function_of(net),
    ],
)
def test_other_analyses_refuse(ask):
    with pytest.raises(UnsupportedError, match="depend on delta"):
        ask(RAMP)


def test_real_constants_beside_parameters():
    verdicts = [
        exactnn.verify(RAMP, f"y*delta <= {top}", "0:pi", assume="delta > 0") for top in ("22/7", "3.1415")
    ]
    assert [result.verdict for result in verdicts] == ["proved", "refuted"]
    assert sympy.Rational(verdicts[1].counterexample.input[0]) < sympy.pi
    assert exactnn.verify(RAMP.substitute(delta=1), "y < sqrt(2)").verdict == "proved"


def test_a_declared_sign_is_never_assumed_in_silence():
    positive, shift = sympy.Symbol("a", positive=True), SHIFT.substitute(b=0)
    for ask in (
        lambda: exactnn.verify(shift, y**2 <= positive**2 + positive),
        lambda: exactnn.error(shift, abs(positive), at_most=1),
        lambda: exactnn.error(shift, 0, at_most=abs(positive)),
        lambda: exactnn.output_range(shift, (0, positive)),
    ):
        with pytest.raises(InputError, match="assumption on a"):
            ask()
    result = exactnn.verify(shift, y**2 <= positive**2, assume=positive < 1)
    assert (result.verdict, result.scope) == ("proved", ", for all a with a < 1 and a > 0")


def test_pythons_own_comparison_is_no_condition():
    for claim, assume in ((y != 0, None), (y == 0, None), ("y <= 1", a != 0)):
        with pytest.raises(InputError, match="Python makes"):
            exactnn.verify(SHIFT, claim, assume=assume)


@pytest.mark.parametrize("claim", ["1/a > 0 or 1/a <= 0", "not (y/a > 0 and 1 < 0)", "true or sqrt(a) > 1"])
def test_a_comparison_that_decides_nothing_keeps_its_poles(claim):
    with pytest.raises(InputError, match="undefined"):
        exactnn.verify(SHIFT, claim)


def test_a_linear_unit_keeps_its_hole():
    t, z = exactnn.Piecewise.identity(), Signal.input(1)
    network = Network(z, (z - a).apply(exactnn.activations.piecewise(t / t)))
    with pytest.raises(InputError, match="undefined"):
        exactnn.verify(network, "y == 1")
    assert exactnn.verify(network, "y == 1", (0, 1), assume="a > 1").verdict == "proved"


@pytest.mark.parametrize("name", ["inf", "oo", "not", "E", "x0"])
def test_taken_names(name):
    with pytest.raises(InputError, match="cannot be a parameter"):
        exactnn.verify(exactnn.dense([([[sympy.Symbol(name)]], [0])]), "y <= 1", "0:inf")


def test_a_verdict_stands_where_the_domain_is_sometimes_empty():
    assert exactnn.error(SHIFT.substitute(b=0), 0, "1:a", at_most="a").verdict == "proved"


@pytest.mark.parametrize("name", ["verify", "error", "output_range", "pieces"])
def test_help_shows_the_arguments(name):
    page = pydoc.render_doc(getattr(exactnn, name), renderer=pydoc.plaintext)
    assert "domain: " in page and "assume: " in page and "Conditions on parameters" in page
