"""A real number as an answer: exact where that is known, and always enclosed by rationals."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from exactnn.errors import InputError
from exactnn.expressions.evaluator import compile_expression
from exactnn.geometry.polytope import Point
from exactnn.numbers.algebraic import Algebraic, Real, to_sympy
from exactnn.numbers.balls import ball, bits_for, ends, precision
from exactnn.numbers.rational import is_infinite, is_symbolic, nearest_float, plain_number
from exactnn.numbers.text import exact_text, formula_latex, formula_text, show, to_decimal
from exactnn.runtime import pickling
from exactnn.runtime.job import Job
from exactnn.typing import Number

if TYPE_CHECKING:
    import mpmath
    from sympy import Expr

Extended = Fraction | float  # the float is only ever ±inf

DIGITS = 12  # significant digits of an enclosure, unless more are asked for
_COMPARED_BITS = 1024  # of the enclosure of a formula that a value is compared with
_GUARD_DIGITS = 4
_FLOAT_DIGITS = 6  # on which the ends of an enclosure must agree, for it to pass as a float
_SHORT_FORMULA = 72  # characters; a longer one is shown only on request


class Place(TypedDict, total=False):
    at: tuple[Fraction | Quantity, ...] | None
    attained: bool | None
    ray: Point | None


@dataclass(frozen=True, repr=False)
class Quantity:
    """A real number that is enclosed, and mostly also known exactly. It compares with numbers where that is certain.

    Attributes
    ----------
    exact : Fraction, float, Expr or None
        A Fraction, ±inf, a SymPy expression, or None if only the enclosure is known.
    lower, upper : Extended
        Fractions or ±inf, with lower ≤ value ≤ upper.
    at, attained, ray
        For an extremum: the input at which it is reached, or approached if it is not attained. One that is
        unbounded grows from there along the ray.

    Examples
    --------
    >>> peak = exactnn.error(exactnn.dense([([[1]], 0)]), "x^3", (0, 1)).error
    >>> peak.exact, peak < "0.4", f"{peak:.4f}"
    (2*sqrt(3)/9, True, '0.3849')
    """

    exact: Fraction | float | Expr | None
    lower: Extended
    upper: Extended
    at: tuple[Fraction | Quantity, ...] | None = None
    attained: bool | None = None
    ray: Point | None = None

    @classmethod
    def of(cls, value: Real, digits: int = DIGITS, **place: Unpack[Place]) -> Quantity:
        """A rational, an infinity or an algebraic number."""
        if not isinstance(value, Algebraic):
            return cls(value, value, value, **place)
        with Job.start_up():
            import sympy  # noqa: F401
        with precision(bits_for(digits)):
            return cls.enclosed(*ends(value.ball()), digits, to_sympy(value), **place)

    @classmethod
    def enclosed(
        cls,
        lower: Extended,
        upper: Extended,
        digits: int = DIGITS,
        exact: Expr | None = None,
        **place: Unpack[Place],
    ) -> Quantity:
        """A value between two bounds, which are rounded outwards to a few more than `digits` digits."""
        if lower == upper:
            return cls.of(lower, **place)
        lower, upper = (
            end if isinstance(end, float) else Fraction(to_decimal(end, digits + _GUARD_DIGITS, rounding))
            for end, rounding in ((lower, ROUND_FLOOR), (upper, ROUND_CEILING))
        )
        return cls(exact, lower, upper, **place)

    def compare(self, bound: Extended) -> int | None:
        """The sign of value − bound, or None if the enclosure leaves it open. A formula is refined."""
        if self.lower == self.upper or not self.lower <= bound <= self.upper:
            return (self.lower > bound) - (self.upper < bound)
        if self.exact is not None and not isinstance(bound, float):
            formula = compile_expression(self.exact, [])
            for factor in (1, 8, 64):
                with precision(factor * (256 + bound.denominator.bit_length())):
                    difference = formula([]) - ball(bound)
                if difference > 0 or difference < 0:
                    return 1 if difference > 0 else -1
        return None

    @property
    def middle(self) -> float:
        """Of the enclosure, however wide that is: for plots and estimates."""
        infinite = [end for end in (self.lower, self.upper) if isinstance(end, float)]
        return sum(infinite) if infinite else nearest_float((self.lower + self.upper) / 2)

    def __float__(self) -> float:
        if self.lower != self.upper and _agreeing_digits(self.lower, self.upper) < _FLOAT_DIGITS:
            raise InputError(
                f"A value {self.text()} is no single float; use `.lower`, `.upper` or `.middle`."
            )
        return self.middle

    def __format__(self, specification: str) -> str:
        return format(float(self), specification) if specification else repr(self)

    def __lt__(self, bound: Number) -> bool:
        return self._sign_against(bound) < 0

    def __le__(self, bound: Number) -> bool:
        return self._sign_against(bound) <= 0

    def __gt__(self, bound: Number) -> bool:
        return self._sign_against(bound) > 0

    def __ge__(self, bound: Number) -> bool:
        return self._sign_against(bound) >= 0

    def __eq__(self, other: object) -> bool:
        """A number is compared with the value. Another quantity must have the same enclosure and place too."""
        if isinstance(other, Quantity):
            return vars(self) == vars(other)
        try:
            bound = _as_bound(other)
        except InputError:
            return is_symbolic(other) and self._equals(cast("Expr", other))
        return self._sign_against(bound) == 0

    def _equals(self, formula: Expr) -> bool:
        """Formulas that differ may have one value, so only enclosures tell two numbers apart."""
        if self.exact == formula or not (formula.is_number and formula.is_real):
            return self.exact == formula
        if self.exact is not None and (formula - self.exact).expand() == 0:
            return True
        with precision(_COMPARED_BITS):
            lower, upper = ends(compile_expression(formula, [])([]))
        if self.compare(lower) == -1 or self.compare(upper) == 1:
            return False
        raise InputError(f"A value {self.text()} cannot be told from {formula}; compare `.exact` in SymPy.")

    def __hash__(self) -> int:
        return hash(self.lower if self.lower == self.upper else (self.lower, self.upper))

    def __reduce__(self) -> tuple[Any, ...]:
        """SymPy's own pickles and copies would simplify the formula, and factor its long numbers."""
        return _unpickled, (pickling.dumps(vars(self), {}),)

    def _sign_against(self, bound: Number) -> int:
        if (sign := self.compare(_as_bound(bound))) is None:
            raise InputError(f"A value {self.text()} cannot be told from {bound}; ask for more digits.")
        return sign

    def to_json(self) -> dict[str, Any]:
        """With exact numbers as text."""
        fields = {
            "exact": None if self.exact is None else _spelled(self.exact),
            "lower": _spelled(self.lower),
            "upper": _spelled(self.upper),
            "at": None if self.at is None else [number_json(value) for value in self.at],
            "attained": self.attained,
        }
        return fields if self.ray is None else fields | {"ray": [exact_text(value) for value in self.ray]}

    def text(self, exact: bool = False) -> str:
        """The value in words, without its place."""
        if self.lower == self.upper:
            return _shown(self.lower, exact)
        enclosure = _enclosure_text(self.lower, self.upper, exact)
        if self.exact is None:
            return enclosure
        formula = _spelled(self.exact)
        if len(formula) > _SHORT_FORMULA and not exact:
            return f"an exactly known number {enclosure}"
        lower, upper = (to_decimal(end, DIGITS) for end in (self.lower, self.upper))
        short = lower == upper and _agreeing_digits(self.lower, self.upper) <= DIGITS + _GUARD_DIGITS + 1
        return f"{formula} (about {lower:g})" if short else f"{formula} ({enclosure})"

    def to_latex(self, exact: bool = False) -> str:
        r"""For math mode: the value, a rounded one after `\approx`, or the interval that holds it.

        With `exact`, nothing is rounded, however long it is.

        Examples
        --------
        >>> print(exactnn.error(exactnn.constructions.square(3), "x^2", (0, 1)).error.to_latex())
        \frac{1}{256}
        """
        if self.lower == self.upper:
            return latex_number(_shown(self.lower, exact))
        if self.exact is not None:
            import sympy

            has_root = cast("Expr", self.exact).has(sympy.CRootOf)  # which is no notation for a paper
            if exact or not (has_root or len(_spelled(self.exact)) > _SHORT_FORMULA):
                return formula_latex(self.exact)
        low, high = map(latex_number, _enclosure_ends(self.lower, self.upper, exact))
        return rf"\left[{low},\ {high}\right]"

    def _repr_latex_(self) -> str | None:
        return None if self.at is not None else f"${self.to_latex()}$"

    def to_mpf(self) -> mpmath.mpf:
        """At mpmath's working precision. Of a mere enclosure it is the middle, refused where a float would be.

        Examples
        --------
        >>> exactnn.Piecewise.identity().integral(0, 1).to_mpf()
        mpf('0.5')
        """
        import mpmath

        lower, upper = self._ends_at(mpmath.mp.prec)
        float(Quantity(None, lower, upper))
        return mpmath.mp.make_mpf(_binary((lower + upper) / 2, mpmath.mp.prec, "n"))

    def to_interval(self) -> mpmath.iv.mpf:
        """An interval of `mpmath.iv` that holds the value, with ends of its working precision."""
        from mpmath import iv

        lower, upper = self._ends_at(iv.prec)
        return iv.make_mpf((_binary(lower, iv.prec, "f"), _binary(upper, iv.prec, "c")))

    def _ends_at(self, bits: int) -> tuple[Extended, Extended]:
        """As close as so many bits can tell, if there is a formula."""
        lower, upper = self.lower, self.upper
        if lower != upper and self.exact is not None:
            formula = compile_expression(self.exact, [])
            for factor in (1, 8, 64):  # its terms may cancel
                with precision(factor * (bits + 64)):
                    value = formula([])
                    lower, upper = max(lower, ends(value)[0]), min(upper, ends(value)[1])
                if value.rel_accuracy_bits() > bits + 8:
                    break
        return lower, upper

    def place_text(self, exact: bool = False) -> str:
        """Where an extremum is, to follow its value: " at x = 1/2"; nothing if there is no place."""
        if self.at is None:
            return ""
        lead = ", approached but not attained" if self.attained is False else ""
        if self.ray is not None:
            lead = "" if isinstance(self.exact, float) else lead
            start, direction = _place(self.at, exact), _place(self.ray, exact)
            return f"{lead} along the ray from {start} in direction {direction}"
        # Where only an enclosure is known, the place reaches its inner end, and may miss the extremum itself.
        return f"{lead} {'near' if self.exact is None else 'at'} x = {_place(self.at, exact)}"

    def __repr__(self) -> str:
        return self.text() + self.place_text()


def as_number(value: Real, digits: int = DIGITS) -> Fraction | Quantity:
    """A coordinate or breakpoint as results hold it."""
    return Quantity.of(value, digits) if isinstance(value, Algebraic) else Fraction(value)


def number_json(value: Fraction | Quantity) -> str | dict[str, Any]:
    """A coordinate, breakpoint or output: `p/q` if it is rational, otherwise a quantity."""
    return value.to_json() if isinstance(value, Quantity) else exact_text(value)


def number_text(value: Fraction | Quantity, exact: bool = False) -> str:
    return value.text(exact) if isinstance(value, Quantity) else show(value, exact)


def near_text(point: Sequence[Real]) -> str:
    """For a message: " near x = 0.333333333"."""
    rationals = (ends(x.ball())[0] if isinstance(x, Algebraic) else x for x in point[:8])
    shown = ", ".join([f"{nearest_float(round(x, 15)):.9g}" for x in rationals] + ["…"] * (len(point) > 8))
    return f" near x = {shown if len(point) == 1 else f'({shown})'}"


def _unpickled(data: bytes) -> Quantity:
    return Quantity(**pickling.loads(data, {}))


def _as_bound(value: object) -> Extended:
    return float(cast(float, value)) if is_infinite(value) else plain_number(value)


def _place(point: tuple[Fraction | Quantity, ...], exact: bool) -> str:
    shown = [number_text(value, exact) for value in (point if exact else point[:8])]
    text = ", ".join(shown + ["…"] * (len(point) > len(shown)))
    return text if len(point) == 1 else f"({text})"


def _spelled(value: Any) -> str:
    if isinstance(value, float):
        return "oo" if value == math.inf else "-oo"
    return exact_text(value) if isinstance(value, Fraction) else formula_text(value)


def _shown(value: Extended, exact: bool) -> str:
    return _spelled(value) if isinstance(value, float) else show(value, exact)


def _enclosure_text(lower: Extended, upper: Extended, exact: bool) -> str:
    return "between {} and {}".format(*_enclosure_ends(lower, upper, exact))


def _enclosure_ends(lower: Extended, upper: Extended, exact: bool) -> tuple[str, str]:
    """Each end is rounded away from the other, two digits after they part, so the statement stays true."""
    digits = max(6, _agreeing_digits(lower, upper) + 2)
    low, high = (
        _shown(end, True) if exact or isinstance(end, float) else f"{to_decimal(end, digits, rounding):g}"
        for end, rounding in ((lower, ROUND_FLOOR), (upper, ROUND_CEILING))
    )
    return low, high


def latex_number(shown: str) -> str:
    """From the way in which a number is printed."""
    if shown.endswith(" (rounded)"):
        return rf"\approx {latex_number(shown.removesuffix(' (rounded)'))}"
    shown = re.sub(r"(\d+)/(\d+)", r"\\frac{\1}{\2}", shown) if "/" in shown else shown
    return re.sub(r"e\+?(-?\d+)", r" \\cdot 10^{\1}", shown).replace("oo", r"\infty")


def _binary(value: Extended, bits: int, rounding: str) -> tuple[int, ...]:
    """The parts of an mpmath number."""
    from mpmath import libmp

    if isinstance(value, float):
        return libmp.from_float(value)
    return libmp.from_rational(value.numerator, value.denominator, bits, rounding)


def _agreeing_digits(lower: Extended, upper: Extended) -> int:
    if isinstance(lower, float) or isinstance(upper, float):
        return 0
    return int(max(abs(lower), abs(upper)) / (upper - lower)).bit_length() * 3 // 10
