import json
import math
from fractions import Fraction as F
from itertools import pairwise, product

import numpy as np
import pytest
import sympy as sp
from flint import fmpq

import exactnn
from exactnn import InputError, OutOfTime, Piecewise, Signal, UnsupportedError, activations, bound, dense
from exactnn.analysis.function_of import function_of
from exactnn.analysis.lower_bounds import masses
from exactnn.analysis.lower_bounds.line_profiles import curve_of
from exactnn.analysis.regions import region_bounds
from exactnn.formats.properties.typed_targets import input_symbols
from exactnn.geometry.interval import Interval
from exactnn.numbers.balls import precision
from exactnn.piecewise.line import Line
from exactnn.runtime.job import Job

X = Piecewise.identity()
[T] = input_symbols(1)
TENT = dense([([[1], [1]], [0, "-1/2"]), ([[2, -4]], [0])])


def replay(result, f):
    """The plain check of docs/reference/functions.md."""
    assert result.min_pieces == len(result.witnesses) + 1
    assert all(first[2] <= second[0] for first, second in pairwise(result.witnesses))
    for a, b, c in result.witnesses:
        assert a < b < c and result.line.interval.holds(a) and result.line.interval.holds(c)
        fa, fb, fc = (f(*result.line.point(t)) for t in (a, b, c))
        assert abs(fb - fa - (fc - fa) * (b - a) / (c - a)) > 2 * result.error
    return result.min_pieces


@pytest.mark.parametrize(
    ("error", "pieces"), [("1e-6", 354), ("1/128", 4), ("1/129", 5), ("1/8", 1), ("1e-4", 36)]
)
def test_it_is_tight_for_the_square(error, pieces):
    assert replay(bound("x^2", (0, 1), error), lambda x: x**2) == pieces


def test_a_size_is_ruled_out_only_below_the_bound():
    few, enough = (bound("x^2", "0:1", "1e-4", width=width, depth=3) for width in (4, 5))
    assert (few.max_pieces, few.verdict, enough.max_pieces, enough.verdict) == (25, "proved", 36, "unknown")
    assert few.to_json()["target"] == "x**2"
    assert json.loads(json.dumps(few.to_json()))["min_pieces"] == 36 and "at least 36 pieces" in few.text()


@pytest.mark.parametrize(
    ("error", "least"), [(0, 64), ("1/100", 64), ("1/4", 63), ("49/100", 32), ("1/2", 1)]
)
def test_a_sawtooth_needs_its_teeth(error, least):
    network = exactnn.compose(*[TENT] * 6)
    assert least <= replay(bound(network, "0:1", error), lambda x: network(x)[0]) <= (64 if least > 1 else 1)


def test_transcendental_targets_jumps_and_kinks():
    # The best approximation has about ∫ sqrt(|f''| / 16E) pieces.
    assert replay(bound("exp(x)", "0:1", "1e-3"), sp.exp) == 11
    assert replay(bound("sin(x)", "0:7", "1e-2"), sp.sin) >= 12
    assert replay(bound("step(x) + step(-x)", "-1:1", "1/10"), lambda x: 1 + (x == 0)) == 3
    assert replay(bound("abs(x - 1/3)", "0:1", "1/100"), lambda x: abs(x - F(1, 3))) == 2
    assert bound("2*x + 1", "0:1", "1e-30").min_pieces == 1


@pytest.mark.parametrize("seed", range(2))
def test_a_network_is_no_further_from_itself_than_its_pieces_allow(seed):
    rng = np.random.default_rng(seed)
    unit = [activations.relu, activations.sign][seed % 2]
    network = dense([(rng.normal(size=(3, 1)), rng.normal(size=3)), (rng.normal(size=(2, 3)), [0, 0])], unit)
    result = bound(network, "-2:2", "1e-9")
    count = function_of(network, "-2:2", result.output).count
    assert count // 2 <= replay(result, lambda x: network(x)[result.output]) <= count
    assert bound(network, "-2:2", "1/50", norm="l1", output=result.output).min_pieces <= count


def test_several_inputs_use_a_segment():
    product = bound("x0*x1", "-1:1", "1e-3")
    assert replay(product, lambda a, b: a * b) == 23 and "segment" in product.text()
    cut = exactnn.domain("0:1", inputs=2, where="x0 + x1 <= 1")
    assert replay(bound("x0*x1", cut, "1e-3"), lambda a, b: a * b) == 12
    assert bound("x1^2", [(0, 0), (0, 1), (0, 1)], "1/128").min_pieces == 4
    with pytest.raises(UnsupportedError, match="no volume"):
        bound("x0*x1", "-1:1", "1e-3", norm="l1")


def test_l1_bounds_are_nearly_tight():
    assert 39 <= bound("x^2", "0:1", "4e-5", norm="l1").min_pieces <= 40  # k pieces reach 1/(16 k²)
    assert 25 <= bound(exactnn.compose(*[TENT] * 5), "0:1", "1/64", norm="l1").min_pieces <= 32


@pytest.mark.parametrize("target", [sp.exp(3 * T), sp.Max(sp.sin(3 * T), sp.Rational(1, 2))])
def test_integrals_by_taylor_polynomials(target):
    curve = curve_of(target, Line(Interval.closed(0, 1)), Job())
    with precision(128):
        found = [*curve.integrals(fmpq(0), fmpq(1, 700), 700)]
        assert all(v.overlaps(curve.integral(fmpq(k, 700), fmpq(k + 1, 700))) for k, v in enumerate(found))
    plain = np.mean(sp.lambdify(T, target)((np.arange(10**5) + 0.5) / 10**5))
    assert float(sum(found)) == pytest.approx(plain, abs=1e-5)


def test_l1_intervals_replay():
    curve = curve_of(X**2, Line(Interval.closed(0, 1)), Job())
    pieces, intervals = masses.intervals(curve, fmpq(1, 10**5), Job(), 1000)
    found = sorted((b - a) ** 3 / 16 for a, b in intervals)
    assert pieces >= 30 and sum(found[: len(found) - pieces + 2]) > fmpq(1, 10**5)


def test_continuity_costs_pieces_and_serves_a_size():
    free, joined = (bound("sin(x)/x", "1:12", "0.05", continuous=flag) for flag in (False, True))
    assert (free.min_pieces, joined.min_pieces) == (4, 5) and "Any continuous" in joined.text()
    sized = bound("sin(x)/x", "1:12", "0.05", neurons=2)
    assert (sized.max_pieces, sized.verdict, sized.continuous) == (4, "proved", True)


@pytest.mark.parametrize(("neurons", "depth"), [(1, 1), (5, 2), (7, 3), (7, 4), (3, 9), (6, None)])
def test_neurons_are_shared_out_for_the_most_pieces(neurons, depth):
    layers = min(neurons, (depth or 99) - 1)
    shares = (widths for widths in product(range(neurons + 1), repeat=layers) if sum(widths) <= neurons)
    most = max(math.prod(n + 1 for n in widths) for widths in shares)
    assert bound("x", "0:1", 1, neurons=neurons, depth=depth).to_json()["max_pieces"] == most


def test_a_piecewise_and_a_smooth_network():
    assert replay(bound(X**2, "0:1", "1e-4"), lambda x: x**2) == 36
    soft = dense([([[1]], None), ([[1]], None)], activations.smooth("tanh"))
    assert replay(bound(soft, "-5:5", "0.01"), sp.tanh) == bound("tanh(x)", "-5:5", "0.01").min_pieces


@pytest.mark.parametrize("where", [None, "x0 + x1 <= 1"])
def test_it_finds_a_small_bump(where):
    def bump(a, b):
        return max(0, 1 - 400 * (a - F(1, 8)) ** 2 - 400 * (b - F(5, 16)) ** 2)

    region = exactnn.domain("0:1", inputs=2, where=where)
    assert replay(bound("relu(1-400*(x0-1/8)^2-400*(x1-5/16)^2)", region, "1e-3"), bump) >= 20


def test_out_of_time_it_gives_the_bound_reached(monkeypatch):
    calls = iter(range(10**6))

    def check_time(job):
        if next(calls) > 60:
            raise OutOfTime

    monkeypatch.setattr(Job, "check_time", check_time)
    result = bound("x^2", "0:1", "1e-12", neurons=3)
    assert result.out_of_time and result.verdict == "proved" and 8 < replay(result, lambda x: x**2) <= 62


def test_it_refuses_a_checkpoint_that_it_would_never_write(tmp_path):
    with pytest.raises(UnsupportedError, match="cannot resume"):
        bound("x^2", (0, 1), "1e-3", checkpoint=tmp_path / "state")


def test_a_norm_is_spelled_as_for_error_and_best():
    assert bound("x^2", (0, 1), "1e-2", norm="L1").norm == "l1"


def test_bad_input_and_timeouts():
    for arguments, options, words in [
        (("x^2", "0:inf", 1), {}, "unbounded"),
        (("x^2", "0:1", -1), {}, "negative"),
        (("x^2", "0:1", 0), {}, "error of 0"),
        (("1/x", "0:1", 1), {}, "undefined at x = 0"),
        (("x^2", "0:1", 1), {"width": 3}, "width and a depth"),
        (("x^2", "0:1", 1), {"width": 3, "depth": 2, "neurons": 3}, "width and a depth"),
    ]:
        with pytest.raises(InputError, match=words):
            bound(*arguments, **options)
    with pytest.raises(OutOfTime):
        bound("x^2", "0:1", "1e-12", timeout=0)


def test_the_bounds_of_the_three_neuron_tent():
    tent = dense([([[1]] * 3, [0, "-1/2", -1]), ([[2, -4, 2]], [0])])
    assert region_bounds.bounds(tent, 1).items() >= {"lemma5": 6, "lemma6": 36, "product": 4}.items()
    assert (
        region_bounds.bounds(dense([(np.ones((8, 2)), np.zeros(8)), (np.ones((1, 8)), [0])]), 2)["zaslavsky"]
        == 37
    )


@pytest.mark.parametrize("seed", range(12))
def test_capacity_holds_with_skips_maxima_and_jumps(seed):
    rng = np.random.default_rng(seed)
    x = signal = Signal.input(1)
    zigzag = activations.through([(-1, 0), (0, 2), (1, -1), (2, 3)], 1, -1)
    for _ in range(2):
        mixed = Signal.concatenate([signal, x])
        first, second = (
            mixed.affine(rng.integers(-3, 4, (2, len(mixed))), rng.integers(-1, 2, 2)) for _ in "ab"
        )
        unit = [activations.relu, activations.sign, activations.threshold, zigzag, None][rng.integers(5)]
        signal = first.apply(unit) if unit else Signal.maximum(first, second, -first)
    network = exactnn.Network(x, signal.sum() + x)
    assert function_of(network).count <= min(region_bounds.bounds(network, 1).values())
