"""Rationals: from text, and to and from floats and FLINT.

`Fraction` is the type of every interface. FLINT's `fmpq` is for inner loops, and the two never mix:
`fmpq(1, 3) == Fraction(1, 3)` is false.
"""

import math
import re
import sys
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpz

from exactnn.errors import InputError, LimitError
from exactnn.numbers.text import formula_text

MAX_DIGITS = 100_000  # of a number in text, once its exponent is written out
_SHORT_BITS = 40  # a bare float is short if 12 decimal digits, or as many bits, spell it
_MAX_DENOMINATOR = 65_536  # of the fraction that a longer one stands for

_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_POWER = rf"({_DECIMAL})(?:\s*(?:\^|\*\*)\s*([+-]?\d+|\([+-]?\d+\)))?"
_NUMBER = re.compile(rf"([+-]?)\s*{_POWER}(?:\s*/\s*{_POWER})?", re.ASCII)


def parse_number(text: str) -> Fraction:
    """Exactly what the text spells: `0.1`, `1e-3`, `1/3`, `2^-20`."""
    spelled = _NUMBER.fullmatch(text.replace("−", "-").strip())
    if not spelled:
        raise InputError(f"{text[:40]!r} is not a number; write it like 0.1, 1e-3, 1/3 or 2^-20.")
    sign, top, top_exponent, bottom, bottom_exponent = spelled.groups()
    try:
        value = _spelled_power(top, top_exponent)
        if bottom:
            value /= _spelled_power(bottom, bottom_exponent)
    except ZeroDivisionError:
        raise InputError(f"{text[:40]!r} divides by zero; correct the number.") from None
    return -value if sign == "-" else value


def _spelled_power(decimal: str, exponent: str | None) -> Fraction:
    mantissa, _, tens = decimal.lower().partition("e")
    whole, _, places = mantissa.partition(".")
    shift = _integer(tens or "0") - len(places)
    check_digits(max(len(whole + places), abs(shift)))
    digits = _integer(whole + places)
    value = Fraction(digits * 10**shift) if shift >= 0 else Fraction(digits, 10**-shift)
    return value if exponent is None else power(value, _integer(exponent.strip("()")))


def _integer(digits: str) -> int:
    # Python's own conversion stops at 4,300 digits.
    return int(digits) if len(digits) < 600 else int(fmpz(digits.lstrip("+")))


def power(base: Fraction, exponent: int) -> Fraction:
    """base^exponent, refused before it is computed if it would be too long."""
    bits = max(base.numerator.bit_length(), base.denominator.bit_length()) - 1
    check_digits(bits * abs(exponent) * 3 // 10)
    return base**exponent


def check_digits(digits: int) -> None:
    if digits > MAX_DIGITS:
        raise LimitError(f"A number has more than {MAX_DIGITS:,} digits when written out; use a shorter one.")


@Rational.register
class _LowestTerms(NamedTuple):
    """A Fraction copies another Rational without its gcd, whose time grows with the square of the length."""

    numerator: int
    denominator: int


def to_fraction(value: Any) -> Fraction:
    """The value of a weight: a float or an `mpf` is the binary number that it holds, text is what it spells."""
    if isinstance(value, Fraction):
        return value
    if isinstance(value, fmpq):
        return Fraction(_LowestTerms(int(value.p), int(value.q)))  # type: ignore[call-overload]
    if isinstance(value, Integral | fmpz | np.bool_):
        return Fraction(int(value))
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, str | Decimal):
        return parse_number(str(value))
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return Fraction(*value.as_integer_ratio())
    if is_mpf(value) and value.context.isfinite(value):
        return (-1 if value < 0 else 1) * int(value.man) * power(Fraction(2), int(value.exp))
    shown = formula_text(value) if is_symbolic(value) else repr(value)
    raise InputError(f"{shown:.40} is not a finite rational number; give an int, a Fraction or a string.")


def plain_number(value: Any) -> Fraction:
    """The value of a number in a domain, a claim or a point.

    A bare float is its short decimal or dyadic, whichever is shorter: 0.1 is 1/10 and 4**-13 is itself.
    Failing that it is a small fraction that rounds to it, as 8/255 does, and otherwise its binary value.
    NumPy's floats come out of arrays, and are binary values. So are mpmath's.
    """
    binary = to_fraction(value)
    if type(value) is not float or not binary:
        return binary
    decimal = Decimal(repr(value))
    decimal_bits = len(decimal.normalize().as_tuple().digits) * math.log2(10)
    dyadic_bits = (binary.numerator // (binary.numerator & -binary.numerator)).bit_length()
    if min(decimal_bits, dyadic_bits) <= _SHORT_BITS:
        return binary if dyadic_bits <= decimal_bits else Fraction(decimal)
    fraction = binary.limit_denominator(_MAX_DENOMINATOR)
    return fraction if float(fraction) == value else binary


def to_fmpq(value: Any) -> fmpq:
    if isinstance(value, fmpq):
        return value
    fraction = to_fraction(value)
    return fmpq(fraction.numerator, fraction.denominator)


def nearest_float(value: Fraction | fmpq) -> float:
    """The correctly rounded double, infinite past the largest."""
    try:
        return int(value.numerator) / int(value.denominator)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def float_below(value: Fraction) -> float:
    """The largest double that is at most the value."""
    nearest = nearest_float(value)
    return nearest if nearest <= value else math.nextafter(nearest, -math.inf)


def float_above(value: Fraction) -> float:
    return -float_below(-value)


def is_symbolic(value: object) -> bool:
    """Whether it is SymPy's. That is slow to import, and without it nothing is."""
    return "sympy" in sys.modules and isinstance(value, sys.modules["sympy"].Basic)


def is_mpf(value: object) -> bool:
    """A float of mpmath's. Its constants, such as `pi`, are none: they would be rounded unawares."""
    return "mpmath" in sys.modules and isinstance(value, sys.modules["mpmath"].mpf)


def is_infinite(value: Any) -> bool:
    return (isinstance(value, float | np.floating) or is_mpf(value)) and abs(value) == math.inf
