"""Exact values whose numbers are too long for SymPy to factor, and for Python to print."""

import copy
import dataclasses
import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import fmpz

import exactnn
from exactnn.errors import InputError
from exactnn.numbers.text import formula_latex


def l2_error(domain=(-2, 2), **options):
    draw = np.random.default_rng(0)
    layers = [(draw.normal(size=(m, n)), draw.normal(size=m)) for n, m in ((2, 8), (8, 8), (8, 1))]
    return exactnn.error(exactnn.dense(layers), "x0*x1", domain, norm="l2", workers=1, **options).error


@pytest.fixture(scope="module")
def root():
    found = l2_error()
    assert isinstance(found.exact, sympy.CRootOf) and found.exact.poly.LC() > 10**4300
    return found


def test_it_comes_back_from_a_process_with_a_time_limit(root):
    assert l2_error(timeout=600) == root


def test_it_is_pickled_and_copied(root):
    for value in root, root.exact, l2_error(exactnn.domain((-2, 2), inputs=2, where="abs(x0) >= 1")):
        assert value == copy.deepcopy(value) == pickle.loads(pickle.dumps(value))
    assert dataclasses.asdict(root)["exact"] == root.exact


def test_it_is_compared_with_its_formula(root):
    assert root == root.exact
    with pytest.raises(InputError, match=r"CRootOf.* is not a finite rational"):
        assert root <= root.exact
    with pytest.raises(InputError, match="no formula"):
        l2_error(at_most=root.exact)


def test_it_is_written_in_full_as_latex(root):
    assert str(fmpz(int(root.exact.poly.LC()))) in root.to_latex(exact=True)
    line = exactnn.Piecewise.identity() * Fraction(10**5000, 3)
    assert line.to_latex() == rf"\frac{{1{'0' * 5000} x}}{{3}}"


@pytest.mark.parametrize("text", ["-1/3", "-7", "2*sqrt(3)/9 - 1/2", "-x**2/3 + 5/7", "2**(1/3)/(x - 1/2)"])
def test_short_formulas_look_as_in_sympy(text):
    assert formula_latex(sympy.sympify(text)) == sympy.latex(sympy.sympify(text))
