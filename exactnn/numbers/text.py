"""Numbers and formulas as text, in time that is nearly linear in their length."""

import math
from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from typing import Any

from flint import fmpz

_SHORT_TEXT = 24  # longer fractions are shown rounded
_LONG_BITS = 4_000


def exact_text(value: Fraction | int) -> str:
    """`p/q` or `p` in lowest terms, of any length."""
    top = str(fmpz(value.numerator))
    return top if value.denominator == 1 else f"{top}/{fmpz(value.denominator)!s}"


def formula_text(formula: Any) -> str:
    """SymPy prints numbers through Python, which takes quadratic time and stops at 4,300 digits."""
    from sympy.printing.str import StrPrinter

    printer = StrPrinter(_order_of(formula))
    printer._print_Integer = printer._print_Rational = exact_text
    return printer.doprint(formula)


def formula_latex(formula: Any) -> str:
    """With numbers of any length too."""
    from sympy.printing.latex import LatexPrinter

    def number(value: Fraction) -> str:
        top, _, bottom = exact_text(abs(value)).partition("/")
        return "- " * bool(value < 0) + rf"\frac{{{top}}}{{{bottom}}}" if bottom else exact_text(value)

    printer = LatexPrinter(_order_of(formula))
    printer._print_Rational = number
    return printer.doprint(formula)


def _order_of(formula: Any) -> dict[str, str | None]:
    """To put a sum in order, SymPy would isolate each root in it again, which takes minutes."""
    from sympy import CRootOf

    return {"order": "none" if formula.has(CRootOf) else None}


def show(value: Fraction | int, exact: bool = False) -> str:
    """The shorter of the fraction and the exact decimal; if both are long, a decimal marked as rounded."""
    spellings = [exact_text(value)]
    if len(spellings[0]) > 8 and _is_decimal(value.denominator):
        rounded = to_decimal(Fraction(value), _SHORT_TEXT)
        spellings += [f"{rounded:g}"] * (Fraction(rounded) == value)
    shortest = min(spellings, key=len)
    if exact or len(shortest) <= _SHORT_TEXT:
        return shortest
    return f"{to_decimal(Fraction(value), 12):g} (rounded)"


def count_text(count: int, exact: bool = False) -> str:
    """With separators of thousands, unless it is too long to read."""
    return f"{count:,}" if count < 10**_SHORT_TEXT else show(count, exact)


def counted(count: int, thing: str, exact: bool = False) -> str:
    return f"{count_text(count, exact)} {thing}{'' if count == 1 else 's'}"


def _is_decimal(denominator: int) -> bool:
    odd = denominator // (denominator & -denominator)
    return odd == 1 or (odd % 5 == 0 and pow(fmpz(5), odd.bit_length(), odd) == 0)


def to_decimal(value: Fraction | float, digits: int, rounding: str = ROUND_HALF_EVEN) -> Decimal:
    """With so many significant digits."""
    numerator, denominator = value.as_integer_ratio()
    context, size = Context(digits, rounding, MIN_EMIN, MAX_EMAX), numerator.bit_length()
    if max(size, denominator.bit_length()) <= _LONG_BITS + 4 * digits:
        return context.divide(Decimal(numerator), Decimal(denominator))
    # Decimal reads an integer in quadratic time. A few more digits, and one for any remainder, round alike.
    shift = digits + 3 - math.floor((size - denominator.bit_length()) * math.log10(2))
    top, bottom = (int(fmpz(10) ** max(0, side * shift)) for side in (1, -1))
    whole, rest = divmod(numerator * top, denominator * bottom)
    rounded = context.scaleb(Decimal(10 * whole + bool(rest)), -shift - 1)
    return rounded if rest else context.normalize(rounded)
