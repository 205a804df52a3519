"""Comparisons of a quantity with numbers are true, false or refused, and never wrong."""

import math
from fractions import Fraction as F

import pytest
import sympy

from exactnn import InputError, Quantity
from exactnn.numbers.algebraic import square_root


def test_equality_with_a_number_is_that_of_the_value():
    tenth = Quantity.of(F(1, 10), at=(F(1, 2),))
    for same in (F(1, 10), 0.1, "1/10"):
        assert tenth == same and same == tenth
    for other in (0, F(1, 9), math.inf, math.nan, None, "text", Quantity.of(F(1, 10))):
        assert tenth != other
    assert tenth in {F(1, 10)} and tenth == Quantity.of(F(1, 10), at=(F(1, 2),))
    root = Quantity.of(square_root(F(2)))
    assert root == sympy.sqrt(2) and root != (root.lower + root.upper) / 2


def test_an_infinity_is_a_bound_like_any_other():
    assert -math.inf < Quantity.enclosed(F(0), F(1)) < math.inf == Quantity.of(math.inf)


@pytest.mark.parametrize("bound", [F(1, 2), 0, math.inf])
def test_equality_that_the_enclosure_leaves_open_is_refused(bound):
    with pytest.raises(InputError, match="cannot be told"):
        assert Quantity.enclosed(F(0), math.inf) != bound


def test_equality_with_a_formula_is_that_of_the_value():
    root, two = Quantity.of(square_root(F(2))), sympy.sqrt(2)
    assert root == (1 + two) ** 2 / 2 - sympy.Rational(3, 2)
    assert root not in (two + sympy.Rational(1, 10**80), sympy.pi, sympy.I, sympy.Symbol("x"))
    with pytest.raises(InputError, match="cannot be told"):
        assert Quantity.enclosed(F(3), F(4)) != sympy.pi
