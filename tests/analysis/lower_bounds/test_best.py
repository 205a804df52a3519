import json
from fractions import Fraction as F
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import linprog

import exactnn
from exactnn import InputError, OutOfTime, Piecewise, activations, best, dense
from exactnn.runtime.job import Job

X = Piecewise.identity()
OPEN = exactnn.domain((0, 1), inputs=1, where="x > 0")


@pytest.mark.parametrize(
    ("target", "domain", "error", "pieces"),
    [
        ("x^2", "-3.5:3.5", "0.005", 35),  # which holds with equality
        ("log(x)", "1:32", "0.01", 9),
        ("tanh(x)", "-5:5", "0.05", 5),
        ("sin(x)/x", "1:12", "0.01", 9),
        ("exp(-x)*sin(x)", "-4:4", "0.05", 19),
        ("exp(-10^8*(x - 0.3137)^2)", "0:1", "0.1", 4),  # which the first samples miss
    ],
)
def test_the_fewest_pieces(target, domain, error, pieces):
    result = best(target, domain, error=error)
    assert (result.pieces, result.min_pieces, result.meets) == (pieces, pieces, True)
    assert exactnn.pieces(result.network, domain).count == pieces == exactnn.info(result.network).neurons + 1
    assert exactnn.error(result.network, target, domain, at_most=error).verdict == "proved"
    assert json.loads(json.dumps(result.to_json()))["min_pieces"] == pieces


def test_weights_are_short():
    lines = [piece.line for piece in best("log(x)", "1:32", error="0.01").function.pieces]
    assert all((10**6 * number).denominator == 1 for line in lines for number in line)


def test_jumps_save_pieces():
    assert best("sin(x)/x", "1:12", error="0.01", jumps=True).pieces == 8
    assert best("step(x) + x^2", "-1:1", error="0.01", jumps=True).meets
    isolated = Piecewise.linear([F(5, 12), F(2, 3)], [(-3, 0), (1, -2), (-4, -2)], [F(2), F(0)])
    assert best(isolated + X**2, "0:1", error="1/2", jumps=True).pieces == 5
    with pytest.raises(InputError, match="jumps"):
        best("step(x)", "-1:1", error="0.1")


@pytest.mark.parametrize("k", [1, 10])
def test_the_least_error_for_the_square_root(k):
    result = best("sqrt(x)", "0:1", pieces=k)
    low, high = result.optimum.lower, result.optimum.upper
    assert result.meets and low <= F(1, 4 * k * (k + 1)) <= high <= low * (1 + F(1, 10**10))


def test_exact_optima():
    assert best("x^2", "0:1", pieces=3).optimum.exact == F(1, 72)
    assert best(abs(X - F(1, 3)), "0:1", pieces=5).optimum.exact == 0
    assert best("abs(x) + abs(x - 1/3)", "-1:1", error=0).pieces == 3


@pytest.mark.parametrize("norm", ["sup", "l1"])
def test_a_kink_next_to_an_open_end(norm):
    result = best(abs(X - F(1, 2**60)), OPEN, error=0, norm=norm)
    assert (result.pieces, result.min_pieces, result.error.exact) == (2, 2, 0)


@pytest.mark.parametrize(("scale", "start"), [(10**400, 0), (F(1, 10**400), 0), (1, 10**30)], ids=range(3))
def test_scales(scale, start):
    result = best(X**2 * scale, (start, start + 1), pieces=3)
    assert result.meets and result.optimum.lower <= F(scale, 72) <= result.optimum.upper


def test_a_huge_scale_in_l1():
    assert best(X**2 * 10**400, "0:1", error=F(10**400, 130), norm="l1").pieces == 3


def test_out_of_time_it_gives_what_it_reached(monkeypatch):
    def late_after(count):
        def report(job, message):
            if "pieces" in message and next(calls) >= count:
                raise OutOfTime

        calls = iter(range(10**6))
        monkeypatch.setattr(Job, "report", report)

    late_after(4)
    result = best("sqrt(x)", "0:1", pieces=4, timeout=600)
    assert result.out_of_time and not result.meets and "time ran out" in result.text()
    assert F(1, 400) < result.optimum.lower < F(1, 80) < result.optimum.upper < F(1, 40)
    assert exactnn.check(result, workers=1).valid
    late_after(2)
    with pytest.raises(OutOfTime) as late:
        best("x^2", "0:1", error="1e-4", norm="l1")
    assert 1 < late.value.partial["min_pieces"] <= 25


def test_relative_errors():
    # x · g(x) − 1 equioscillates on [1, 2] for g = 24/17 − 8x/17.
    optimum = best("1/x", "1:2", pieces=1, relative=True).optimum
    assert optimum.lower <= F(1, 17) <= optimum.upper < F(1, 17) + F(1, 10**11)
    result = best("exp(x)", "0:3", error="0.01", relative=True)
    ratios = [float(result.function(F(k, 100))) / np.exp(k / 100) for k in range(301)]
    assert result.meets and np.abs(np.array(ratios) - 1).max() <= result.error.upper <= F(1, 100)


def on_a_grid(xs, ys, pieces, norm):
    """The least error at the points, by a linear programme for each choice of breakpoints among them."""
    errors, count = [], len(xs)
    slack = -np.ones((count, 1)) if norm == "sup" else -np.eye(count)
    for knots in combinations(xs[4:-1:4], pieces - 1):
        basis = np.column_stack([np.ones(count), xs, *(np.maximum(xs - knot, 0) for knot in knots)])
        cost = np.concatenate([np.zeros(pieces + 1), np.full(slack.shape[1], 1 / slack.shape[1])])
        rows = np.block([[basis, slack], [-basis, slack]])
        errors.append(linprog(cost, rows, np.concatenate([ys, -ys]), bounds=(None, None)).fun)
    return min(errors)


@pytest.mark.parametrize("seed", range(4))
def test_no_linear_programme_does_better(seed):
    """The target's kinks are on the grid, so there the sup error of such a function is the true one."""
    xs, heights = np.linspace(0, 1, 41), np.random.default_rng(seed).integers(-9, 10, 6).tolist()
    zigzag = activations.through([(F(k, 5), y) for k, y in enumerate(heights)])
    result = best(dense([([[1]], None), ([[1]], None)], zigzag), "0:1", pieces=3)
    plain = on_a_grid(xs, np.interp(xs, np.linspace(0, 1, 6), heights), 3, "sup")
    assert result.meets and result.optimum.lower <= plain + 1e-9 <= result.optimum.upper + 1


def test_l1():
    assert best("x^2", "0:1", error="1/400", norm="l1").to_json()["min_pieces"] == 5
    xs = (np.arange(49) + 0.5) / 49
    result = best("sin(6*x)", "0:1", pieces=3, norm="l1")
    plain = on_a_grid(xs, np.sin(6 * xs), 3, "l1")
    assert 0.75 * plain < result.optimum.lower < result.optimum.upper < 1.02 * plain and not result.meets


@pytest.mark.parametrize(
    ("target", "domain", "options", "words"),
    [
        ("x", "0:1", {}, "either"),
        ("x", "0:1", {"pieces": 1, "error": 1}, "either"),
        ("x", "0:1", {"pieces": 0}, "number of pieces"),
        ("x", "0:inf", {"pieces": 1}, "unbounded"),
        ("x0*x1", "0:1", {"pieces": 1}, "one input"),
        ("x^2", "0:1", {"error": 0}, "error of 0"),
        ("x^2", "0:1", {"error": "1e-30"}, "20,000 pieces"),
        ("sin(x)", "1:4", {"pieces": 2, "relative": True}, "is 0 somewhere"),
        ("log(x)", "0:1", {"pieces": 2}, "undefined"),
        ("1/x", OPEN, {"error": 1, "norm": "l1"}, "not integrable"),
        (X.has_sign({1}).choose(1 / X, X), "0:1", {"pieces": 2}, "unbounded"),
    ],
)
def test_bad_input(target, domain, options, words):
    with pytest.raises(InputError, match=words):
        best(target, domain, **options)


@pytest.mark.parametrize("gap", [F(1, 10**12), F(1, 10**40)])
def test_both_ends_of_a_very_short_piece_count(gap):
    network = dense([([[1], [1]], [F(-1, 3), F(-1, 3) - gap]), ([[1, 1]], [0])])
    result = best(network, (0, 1), error=0, workers=1)
    assert (result.pieces, result.meets) == (3, True) and exactnn.check(result, workers=1).valid


@pytest.mark.parametrize("jumps", [False, True])
@pytest.mark.parametrize("gap", [F(1, 10**6), F(1, 10**30)])
def test_a_tube_far_thinner_than_a_piece_is_long(gap, jumps):
    target = exactnn.dense([([[1], [1]], [-gap, -2 * gap]), ([[1, 1]], [0])])
    assert best(target, (0, 1), error=gap, jumps=jumps).pieces == 2


def test_a_jump_is_not_rounded_into_a_steep_piece():
    gap = F(1, 10**7)
    target = dense([([[1], [1], [1]], [0, -1, -1 - gap]), ([[-1, 1 - 1 / gap, 2 + 1 / gap]], [0])])
    assert best(target, (0, 2), error="1/2", jumps=True).pieces == 2


def test_a_slope_beyond_doubles():
    assert best("min(10^330*x, 1)", (0, 1), error="1/10").pieces == 2


def test_a_tiny_relative_error_on_a_polyline_has_evidence():
    found = best("1 + abs(x)", (-1, 1), error="1e-12", relative=True)
    assert found.pieces == 2 and exactnn.check(found).valid


def test_a_relative_error_on_a_polyline_cannot_be_understated(tmp_path):
    found, path = best("2 + abs(x)", (-1, 1), pieces=1, relative=True), tmp_path / "best.json"
    exactnn.save_evidence(found, path)
    assert found.optimum.lower <= F(1, 5) <= found.optimum.upper and exactnn.check(path).valid
    data = json.loads(path.read_text())
    data["claim"]["error"] = str(F(1, 5) - F(1, 10**30))
    path.write_text(json.dumps(data))
    assert not exactnn.check(path).valid
