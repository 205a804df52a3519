"""Linearisations and kernels against SymPy's derivatives, NumPy's eigenvalues and wide random networks."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

from exactnn import InputError, Piecewise, UnsupportedError, error, evaluate
from exactnn.architectures import (
    KernelInterpolant,
    empirical_kernel,
    inertia,
    limit_kernel,
    limit_kernel_series,
    linearisation_bound,
    linearised,
    wide_network,
)

UNITS = {
    "sigmoid": lambda z: 1 / (1 + mpmath.exp(-z)),
    "tanh": mpmath.tanh,
    "softplus": lambda z: mpmath.log(1 + mpmath.exp(z)),
    "sin": mpmath.sin,
    "cos": mpmath.cos,
    "x/(1 + x^2)": lambda z: z / (1 + z**2),
}


@pytest.mark.parametrize("name", UNITS)
def test_the_linearisation_is_the_tangent_and_beta_is_tight(name):
    rng, unit = np.random.default_rng(0), UNITS[name]
    w, v, x, signs = rng.normal(size=(4, 2)), rng.normal(size=(4, 2)), rng.normal(size=2), [1, -1, -1, 1]

    def along(s):
        return sum(a * unit(z + s * step) for a, z, step in zip(signs, v @ x, (w - v) @ x)) / 2

    [value] = evaluate(linearised(w, v, signs=signs, activation=name), x).output
    assert float(value) == pytest.approx(float(along(0) + mpmath.diff(along, 0)))
    curvature = max(abs(float(mpmath.diff(unit, z, 2))) for z in np.arange(0, 2, 1 / 64))
    assert curvature - 1e-12 <= 2 * linearisation_bound(1, 0, activation=name) <= curvature * 1.002


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_holds_on_random_weights(seed):
    w, v = np.random.default_rng(seed).integers(-8, 9, (2, 9, 1)) / 4
    options = {"activation": Piecewise.identity().maximum(0) ** 2, "signs": "1,-1,2,1,1,-1,1,1,1"}
    gap = error(wide_network(w, **options), linearised(w, v, **options), (-1, 1)).error
    assert gap.lower > 0 and gap.upper <= linearisation_bound(w, v, **options)


@pytest.mark.parametrize("seed", range(10))
def test_inertia_agrees_with_eigenvalues(seed):
    rng = np.random.default_rng(seed)
    basis = rng.integers(-3, 4, (5, 6))
    matrix = basis.T @ np.diag(rng.integers(-1, 2, 5)) @ basis
    signs = np.sign(np.linalg.eigvalsh(matrix).round(8))
    assert inertia(matrix) == tuple((signs == sign).sum() for sign in (1, 0, -1))


def test_inertia_sees_what_floats_cannot():
    assert inertia([[1, 1], [1, 1 - Fraction(1, 10**40)]]) == (1, 0, 1)


def test_wide_empirical_kernels_approach_the_limit():
    points = [(1, 0), (1, 2), (-3, 1), (-2, 0), (0, 0)]
    gram = empirical_kernel(np.random.default_rng(0).normal(size=(4000, 2)), points)
    limit = [[float(limit_kernel(x, y)) for y in points] for x in points]
    assert gram.to_floats() == pytest.approx(np.array(limit), rel=0.1)
    assert inertia(gram).negative == 0


def test_the_series_sums_to_the_kernel():
    total = sum(float(c) * 0.1**n for n, c in enumerate(limit_kernel_series(20)))
    assert total == pytest.approx(float(limit_kernel((1, 0), ("3/5", "4/5"))), abs=1e-12)


def test_interpolation_between_nearly_equal_points():
    points, values = [(1, 0), (1, "1e-60"), (sympy.sqrt(2), 1)], [1, 2, 3]
    fit = KernelInterpolant(points, values)
    assert 0 < fit.determinant.lower < Fraction(1, 10**50)
    for point, value in zip(points, values):
        assert value - Fraction(1, 10**11) < fit(point).lower <= value <= fit(point).upper


@pytest.mark.parametrize(
    ("build", "kind", "words"),
    [
        (lambda: wide_network("1;2;3"), InputError, "give 1 or 4 rows"),
        (lambda: wide_network("1", activation="1/x"), UnsupportedError, "pole"),
        (lambda: linearisation_bound(1, 0, activation="relu"), UnsupportedError, "kink"),
        (lambda: linearisation_bound(1, 0, activation="x^3"), UnsupportedError, "curvature"),
        (lambda: inertia("1,2;3,4"), InputError, "not symmetric"),
        (lambda: KernelInterpolant([(1, 2), (2, 4)], [0, 1]), UnsupportedError, "singular"),
    ],
)
def test_bad_input_is_refused(build, kind, words):
    with pytest.raises(kind, match=words):
        build()


def test_a_point_as_text_is_split_at_commas_and_not_into_digits():
    assert limit_kernel("12", "34").exact == limit_kernel(12, 34).exact == 12 * 34 // 2
    assert limit_kernel("1,2", "2,4").exact == 5
