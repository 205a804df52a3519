"""Integrals over many simplices, against SymPy and against the cell-by-cell method."""

import math
from fractions import Fraction
from itertools import product

import pytest
import samples
import sympy

import exactnn
from exactnn.analysis.approximation import integral_norms
from exactnn.numbers.algebraic import radical


def test_a_kink_over_a_box_that_is_not_the_unit_square():
    x, y = sympy.symbols("x y")
    network = exactnn.dense([([[1, -1]], 0), ([[3]], "1/7")])
    errors = (value + sympy.Rational(1, 7) - x**2 * y for value in (3 * (x - y), 0))
    total = sum(sympy.integrate(e**4, (y, *ends), (x, 1, 4)) for e, ends in zip(errors, [(0, x), (x, 5)]))
    found = exactnn.error(network, "x0^2*x1", [(1, 4), (0, 5)], norm="l4").error.exact
    assert sympy.simplify(found**4) == total


@pytest.mark.parametrize("kind", samples.WEIGHTS)
def test_bulk_and_cell_by_cell_agree(kind, monkeypatch):
    for seed, target in enumerate(["x0*x1 - abs(x1)/3", "0", "max(x0, x1)^2"]):
        network = samples.random_network(seed, kind, 2 + seed % 2, (2, 2), 2, samples.ALL_UNITS)
        found = []
        for limit in 300, -1:
            monkeypatch.setattr(integral_norms, "_MAX_MOMENTS", limit)
            found.append(exactnn.error(network, target, (Fraction(-1, 3), 2), norm="l2", workers=1).error)
        assert found[0].exact == found[1].exact is not None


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
