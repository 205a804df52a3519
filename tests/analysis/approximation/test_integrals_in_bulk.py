"""Integrals over many simplices, against SymPy and against the cell-by-cell method."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import samples
import sympy
from flint import fmpq

import exactnn
from exactnn.analysis.approximation import integral_norms
from exactnn.geometry.moments import has_one_sign
from exactnn.geometry.simplex import Simplex, affine, ring
from exactnn.numbers.algebraic import radical


def test_a_kink_over_a_box_that_is_not_the_unit_square():
    x, y = sympy.symbols("x y")
    network = exactnn.dense([([[1, -1]], 0), ([[3]], "1/7")])
    errors = (value + sympy.Rational(1, 7) - x**2 * y for value in (3 * (x - y), 0))
    total = sum(sympy.integrate(e**4, (y, *ends), (x, 1, 4)) for e, ends in zip(errors, [(0, x), (x, 5)]))
    found = exactnn.error(network, "x0^2*x1", [(1, 4), (0, 5)], norm="l4").error.exact
    assert sympy.simplify(found**4) == total


@pytest.mark.parametrize("kind", samples.WEIGHTS)
@pytest.mark.parametrize(
    ("norm", "targets"),
    [("l2", ["x0*x1 - abs(x1)/3", "0", "max(x0, x1)^2"]), ("l1", ["abs(x1)/3", "0", "x0*x1 - 10^12"])],
)
def test_bulk_and_cell_by_cell_agree(kind, norm, targets, monkeypatch):
    for seed, target in enumerate(targets):
        network = samples.random_network(seed, kind, 2 + seed % 2, (2, 2), 2, samples.ALL_UNITS)
        found = []
        for limit in 300, -1:
            monkeypatch.setattr(integral_norms, "_MAX_MOMENTS", limit)
            found.append(exactnn.error(network, target, (Fraction(-1, 3), 2), norm=norm, workers=1).error)
        assert found[0].exact == found[1].exact is not None


@pytest.mark.parametrize("norm", ["l1", "l3"])
def test_a_sign_that_changes_inside_a_cell_with_one_sign_at_its_corners(norm):
    """x² − 1/4 is negative only between the corners."""
    x, power, half = sympy.Symbol("x"), int(norm[1]), sympy.S.Half
    inner, outer = (sympy.integrate((x**2 - half**2) ** power, (x, a, a + half)) for a in (0, half))
    found = exactnn.error(exactnn.dense([([[0, 0]], "1/4")]), "x0^2", (-1, 1), norm=norm).error.exact
    assert sympy.simplify(found**power) == 4 * (outer - inner)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_signs_in_bulk_are_those_of_the_bernstein_coefficients(dimension):
    draw, (a, b), x = np.random.default_rng(dimension), ring(2).gens(), ring(dimension).gens()
    corners, forms = (
        draw.integers(-4, 5, (60, dimension + 1, dimension + 1)),
        draw.integers(-2, 3, (2, 60, 4)),
    )
    corners[:, :, 0], forms, units = (
        draw.integers(3, 9, corners.shape[:2]),
        forms[..., : dimension + 1],
        [2, 3],
    )
    polynomial, expected = a * b**2 / 3 - a**2 + b + fmpq(1, 5), []
    found = has_one_sign(polynomial, corners.astype(object), forms.astype(object), units)
    for own, rows in zip(corners.tolist(), forms.transpose(1, 0, 2).tolist()):
        inner = [affine(x[0] * 0 + constant, rest, x) / unit for (constant, *rest), unit in zip(rows, units)]
        simplex = Simplex(tuple(tuple(fmpq(c, weight) for c in rest) for weight, *rest in own))
        net = simplex.bernstein(composed := polynomial.compose(*inner))
        expected.append(not min(net) < 0 < max(net) if composed.total_degree() == 3 else None)
    assert {True, False} <= set(expected)
    assert all(answer in (None, own) for answer, own in zip(expected, found))


def test_a_high_degree_in_many_inputs_is_not_expanded(monkeypatch):
    """That would take gigabytes. The network's mean is 5 + 7/60, by Irwin and Hall's law, and the target's nearly 0."""
    monkeypatch.delattr(integral_norms, "has_one_sign")
    network = exactnn.dense([([[1, 1, 1, 1]], [-1]), ([[1]], [5])])
    found = exactnn.error(network, "x0^60", (0, "1/2"), norm="l1", digits=3, workers=1).error
    assert float(found) == pytest.approx((5 + 7 / 60) / 16, rel=1e-4)


def test_an_unbounded_cell_counts_only_if_it_has_an_error():
    network = exactnn.dense([([[1, 1]], 0), ([[1]], 0)])
    assert exactnn.error(network, "max(x0 + x1, 0)", norm="l2").error.exact == 0
    assert exactnn.error(network, "0", norm="l2").error.exact == math.inf


def test_radicals_have_the_minimal_polynomials_that_sympy_finds():
    x = sympy.Symbol("x")
    for value, degree in product(
        map(Fraction, ["0", "1", "64", "4/9", "8/9", "729/64", "5"]), [1, 2, 3, 4, 6]
    ):
        root, expected = radical(value, degree), sympy.root(sympy.Rational(value), degree)
        if expected.is_Rational:
            assert root == Fraction(str(expected))
        else:
            assert [*root.coefficients[::-1]] == sympy.Poly(sympy.minpoly(expected, x)).all_coeffs()
            assert float(root) == pytest.approx(float(expected), rel=1e-14)
