"""Long numbers are rounded as Decimal's own division rounds them."""

import random
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from fractions import Fraction

import pytest

from exactnn.numbers.text import show, to_decimal


@pytest.mark.parametrize("rounding", [ROUND_FLOOR, ROUND_CEILING, ROUND_HALF_EVEN])
def test_long_fractions_and_near_ties(rounding):
    draw, tie = random.Random(0), Fraction(12345, 10**3000)
    values = [Fraction(draw.getrandbits(9000), draw.getrandbits(draw.randint(64, 20000))) for _ in range(20)]
    for value in [*values, tie, tie + Fraction(1, 7**9000), tie - Fraction(1, 7**9000)]:
        for signed in value, -value:
            expected = Context(4, rounding).divide(signed.numerator, signed.denominator)
            assert to_decimal(signed, 4, rounding) == expected


def test_only_what_is_rounded_says_so():
    assert show(Fraction(25, 10**5000)) == "2.5e-4999"
    assert show(10**5000) == "1e+5000"
    assert show(Fraction(1, 3 * 10**5000)) == "3.33333333333e-5001 (rounded)"
    assert show(10**5000 + 1) == "1.00000000000e+5000 (rounded)"
