"""Numbers that can be calculated with, and not looked at.

A proof calls a builder with unknown ones. Since the builder can ask nothing about them, it does for every
value what it did in that one call.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from exactnn.errors import InputError
from exactnn.network.operations import Operation
from exactnn.network.signal import Signal
from exactnn.numbers.rational import power, to_fraction

if TYPE_CHECKING:
    from sympy import Expr


class Placeholder(Operation):
    """A layer of a network that is built from unknowns. Only a proof reads it."""

    advice = "give numbers for its unknowns"

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    def units(self, arguments: int) -> int:
        return arguments

    def __call__(self, arguments: Sequence[Fraction]) -> list[Fraction]:
        raise InputError(f"This network stands for many; {self.advice}.")


@dataclass(frozen=True, eq=False)
class Scaled(Placeholder):
    """Its arguments times a formula. That is a weight, and counts as no layer."""

    factor: Any


def _arithmetic(operate: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    def method(self: Opaque, other: Any) -> Signal:
        if isinstance(other, Signal) and not isinstance(other, Opaque):
            return self._with_signal(operate, other, is_reflected)
        if not isinstance(other, Opaque) and getattr(other, "free_symbols", None):
            raise InputError(f"A weight holds {other}, which no member sets; pass it as a parameter.")
        values = self.hidden, Opaque(other).hidden
        try:
            return Opaque(operate(*(values[::-1] if is_reflected else values)))
        except ZeroDivisionError:
            raise InputError("A weight is divided by zero; change the parameters.") from None

    return method


def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(base, Fraction) or not isinstance(exponent, Fraction):
        return _formula(base) ** _formula(exponent)
    if exponent.denominator > 1:
        raise InputError("An exponent in a weight is no whole number; change it.")
    return power(base, int(exponent))


def _formula(value: Any) -> Any:
    import sympy

    if isinstance(value, np.ndarray):
        raise InputError("Units side by side cannot take powers of their index; use a Family.")
    return sympy.Rational(value) if isinstance(value, Fraction) else value


class Opaque(Signal):
    """A constant signal. `hidden` is a Fraction, an array of them, or a SymPy formula in unknowns."""

    hidden: Any

    def __init__(self, value: Any) -> None:
        if isinstance(value, Opaque):
            value = value.hidden
        elif not isinstance(value, np.ndarray) and not getattr(value, "free_symbols", None):
            value = to_fraction(value)
        object.__setattr__(self, "hidden", value)

    @property
    def formula(self) -> Any:
        return _formula(self.hidden)

    def __getattr__(self, name: str) -> Any:
        if name not in ("weights", "bias"):
            raise AttributeError(name)
        vars(self).update(vars(self._times(Signal.constant(1))))
        return vars(self)[name]

    def _times(self, signal: Signal) -> Signal:
        return signal.apply(Scaled(self.hidden)) if is_unknown(self) else signal * self.hidden

    def _with_signal(self, operate: Callable[[Any, Any], Any], signal: Signal, is_reflected: bool) -> Signal:
        if operate is operator.mul:
            return self._times(signal)
        if operate is operator.truediv and is_reflected:
            return (1 / self)._times(signal)
        if operate not in (operator.add, operator.sub):
            raise InputError("A signal cannot be a divisor or part of a power; apply an activation to it.")
        constant = self._times(Signal.constant(1))
        return operate(signal, constant) if is_reflected else operate(constant, signal)

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, True)
    __pow__, __rpow__ = _arithmetic(_power), _arithmetic(_power, True)

    def __neg__(self) -> Opaque:
        return Opaque(-self.hidden)

    def _refuse(self, *_: Any) -> NoReturn:
        raise InputError(
            "The construction looks at the value of a parameter, so no proof covers all its values; "
            "only calculate with it, and repeat layers with a Family."
        )

    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _refuse
    __int__ = __index__ = __float__ = __mod__ = __floordiv__ = __iter__ = __getitem__ = __str__ = _refuse


@dataclass(frozen=True, eq=False)
class Each:
    """In a theorem, a list of unknown length with an entry for each input.

    Attributes
    ----------
    entry, length
        The SymPy symbol for any one of them, and the formula for their number.

    Examples
    --------
    >>> from sympy.abc import a, d
    >>> exactnn.constructions.Each(a, d)
    Each(entry=a, length=d)
    """

    entry: Expr
    length: Expr | int


def is_unknown(value: Any) -> bool:
    return isinstance(value, Each) or (
        isinstance(value, Opaque) and not isinstance(value.hidden, Fraction | np.ndarray)
    )


def refuse_below(value: Any, least: Any, error: Callable[[], Exception]) -> None:
    """A builder may refuse some values: a theorem speaks of the networks that it does return."""
    room = Opaque(value) - least
    if not is_unknown(room) and np.any(room.hidden < 0):
        raise error()
