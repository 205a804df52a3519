"""The lines around curved units, of the search and of the checker, against mpmath and dense samples."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

import exactnn
from exactnn import Network, Signal, activations
from exactnn.branching.curves import enclosed_outputs, prepared, relaxation_of
from exactnn.checker.curves import Curve
from exactnn.checker.network import read_network
from exactnn.evidence.records import neutral
from exactnn.network.operations import Maximum, Softmax
from exactnn.piecewise.piecewise import Piecewise

Z = Piecewise.identity()
UNITS = {
    "sigmoid": (activations.smooth("sigmoid"), lambda z: 1 / (1 + mpmath.exp(-z))),
    "tanh": (activations.smooth("tanh"), mpmath.tanh),
    "gelu": (activations.smooth("gelu"), lambda z: z * mpmath.ncdf(z)),
    "elu": (activations.smooth("elu", 2), lambda z: z if z > 0 else 2 * mpmath.expm1(z)),
    "sin": (activations.smooth("sin"), mpmath.sin),
    "softsign": (activations.piecewise(Z / (1 + abs(Z))), lambda z: z / (1 + abs(z))),
    "threshold": (activations.threshold, lambda z: mpmath.mpf(z >= 0)),
}


def both(unit):
    x = Signal.input(1)
    [function] = read_network(neutral(Network(x, x.apply(unit)))).nodes[0].functions
    return relaxation_of(unit), Curve(function)


def intervals(count, reach):
    random = np.random.default_rng(0)
    centres, radii = random.uniform(-reach, reach, count) / 2, 10 ** random.uniform(-9, 0, count) * reach / 2
    centres[::5], radii[::7], radii[1::3] = 0, 0, reach * random.random(len(radii[1::3])) / 2
    return centres - radii, centres + radii


@pytest.mark.parametrize("name", UNITS)
def test_lines_hold_and_touch_and_the_checkers_are_closer(name):
    (unit, f), (low, high) = UNITS[name], intervals(40, 7.9)
    search, checker = (curve.lines(low, high) for curve in both(unit))
    with mpmath.workprec(120):
        for k, (a, b) in enumerate(zip(low, high)):
            points = [*map(mpmath.mpf, np.clip([*np.linspace(a, b, 21), -1e-300, 0], a, b))]
            values = [f(z) for z in points]
            for sign, slope in ((-1, 0), (1, 2)):
                theirs, ours = (
                    [
                        sign * (float(lines[slope][k]) * z + float(lines[slope + 1][k]) - y)
                        for z, y in zip(points, values)
                    ]
                    for lines in (search, checker)
                )
                assert all(0 <= near <= far for near, far in zip(ours, theirs))
                assert name == "threshold" or min(theirs) < (b - a) ** 2 / 1000 + 1e-5 * (b - a) + 1e-11


def test_any_slope_has_a_bound_however_wide_the_interval():
    random, (low, high) = np.random.default_rng(1), intervals(60, 1e5)
    g, lam = random.normal(size=(2, 3, 60))
    search, checker = both(activations.smooth("tanh"))
    lam = lam * 10 ** random.uniform(-6, 0, 60)
    (bounds, places), closer = search.support(g, lam, low, high), checker.support(g, lam, low, high)
    level = np.arctanh(np.sqrt(1 - np.clip(lam / g, 1e-15, 1)))
    truth = np.max(
        [g * np.tanh(z) - lam * z for z in np.clip([-level, level, 0 * g - 1e6, 0 * g + 1e6], low, high)], 0
    )
    assert (truth <= closer).all() and (closer <= bounds).all()
    assert (bounds - truth < 1e-11 * (1 + np.abs(truth) + np.abs(low)) + 1e-6 * (high - low)).all()
    assert np.allclose(g * np.tanh(places) - lam * places, truth, atol=1e-3)


def test_nothing_is_known_near_a_pole_or_without_an_end():
    low, high = np.array([0.25, 1.0, -np.inf, np.nan]), np.array([0.5, 2.0, 0.0, 1.0])
    for curve in both(activations.piecewise(1 / (3 * Z - 1))):
        assert np.allclose(curve.image(low, high)[1], [np.inf, 0.5, np.inf, np.inf])


@pytest.mark.parametrize("digits", [14, 20])
def test_the_checker_bounds_a_spike_whose_terms_cancel(digits):
    _, curve = both(activations.piecewise(1 / (1 + 10**digits * (3 * Z - 1) ** 2)))
    least, most = curve.image(np.array([0.0, 0.5]), np.array([1.0, 1.0]))
    assert 1 <= most[0] < 1.001 and 4 / (4 + 10**digits) <= most[1] < 0.001
    assert (least > -0.001).all() and (least <= 1 / (1 + 4 * 10**digits)).all()


def test_a_prepared_network_has_the_same_values():
    x, random = Signal.input(3), np.random.default_rng(2)
    mixed = activations.Activation("mixed", (Z**2, abs(Z), activations.Smooth("tanh"), Z**2, Z))
    hidden = x.affine(random.normal(size=(5, 3))).apply(mixed)
    parts = [hidden.apply(Softmax((3, 2))), hidden.apply(Maximum((5,))), hidden[:3] * x]
    network, point = Network(x, Signal.concatenate(parts)), (Fraction(1, 3), Fraction(-1), Fraction(1, 2))
    assert all(len({*node.operation.functions}) == 1 for node in prepared(network).nodes[:-1])
    for ours, theirs in zip(enclosed_outputs(prepared(network), point), enclosed_outputs(network, point)):
        assert abs(ours[0] - theirs[1]) < 1e-40


def test_doubles_enclose_the_outputs_of_a_large_network():
    random = np.random.default_rng(3)
    layers = [
        (random.normal(size=shape) / 8, random.normal(size=shape[0])) for shape in ((150, 140), (2, 150))
    ]
    network, point = exactnn.dense(layers, "sigmoid"), (Fraction(1, 3),) * 140
    for (low, high), y in zip(enclosed_outputs(network, point), exactnn.evaluate(network, point, 30).output):
        assert low < y.lower < y.upper < high < low + 1e-9


@pytest.mark.parametrize("name", ["exp", "softplus", "mish", "gelu_tanh"])
def test_far_arguments_leave_the_lines_near_0_as_close(name):
    """The table grows for them, and is kept for later questions."""
    far, low, high, one = np.array([2000.0]), np.array([2.0]), np.array([8.0]), np.ones(1)
    search, checker = both(activations.smooth(name))
    for curve in (search, checker):
        least, greatest = curve.image(far - 1, far)
        assert name in ("exp", "gelu_tanh") or 1999 - 1e-5 < least < 1999 < 2000 < greatest < 2000 + 1e-5
    x, place = Signal.input(1), 2 if name == "softplus" else 8
    [top] = exactnn.evaluate(Network(x, x.apply(activations.smooth(name)) - x), place).output
    ours, theirs = checker.support(one, one, low, high), search.support(one, one, low, high)[0]
    assert top.lower <= ours[0] <= theirs[0] < top.upper + 1e-7
