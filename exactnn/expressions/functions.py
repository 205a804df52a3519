"""The table of the functions of one argument that a formula may hold, by their names in SymPy.

A row here is all that the readers, the enclosures and the proofs of definedness need of a new function.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from flint import arb, arb_series, fmpq

from exactnn.numbers import balls
from exactnn.numbers.balls import Ball, head


class Function(NamedTuple):
    """It is defined between `low` and `high`, and also at them if it `has_ends`; then it must be monotone."""

    on_balls: Callable[[Ball], Ball]
    low: int | None = None
    high: int | None = None
    has_ends: bool = False
    divisor: str | None = None  # the function at whose zeros it has poles
    limit: Callable[[], arb] | None = None  # at +∞, if it is odd and rises to one


def _monotone(function: Callable[[arb], arb], value: Ball, derivatives: Ball) -> Ball:
    """The value comes from Arb's own function at the ball's ends, since a formula in exp or log cancels."""
    return balls.with_head(derivatives, balls.monotone_on(function, value))


def _cosh(value: Ball) -> Ball:
    span = balls.monotone(arb.cosh, head(value).abs_lower(), head(value).abs_upper())
    return balls.with_head((value.exp() + (-value).exp()) / 2, span)


def log1p(value: Ball) -> Ball:
    return _monotone(arb.log1p, value, balls.log(1 + value))


def _primitive(function: Callable[[arb], arb], slope: Callable[[Ball], Ball], value: Ball) -> Ball:
    """Of a function whose derivative at u is slope(1 + u²)."""
    span = balls.monotone_on(function, value)
    if not isinstance(value, arb_series):
        return span
    square = 1 + balls.integer_power(value, 2)
    if value.prec < 2 or not head(square) > 0:  # a ball this wide has lost its lower end
        return balls.rough([span], value)
    return (value.derivative() * slope(square)).integral() + span


FUNCTIONS = {
    "exp": Function(lambda u: u.exp()),
    "log": Function(balls.log, low=0),
    "sin": Function(lambda u: u.sin()),
    "cos": Function(lambda u: u.cos()),
    "tan": Function(lambda u: u.tan(), divisor="cos"),
    "cot": Function(lambda u: u.cos() * balls.reciprocal(u.sin()), divisor="sin"),
    "asin": Function(lambda u: u.asin(), -1, 1, has_ends=True),
    "acos": Function(lambda u: u.acos(), -1, 1, has_ends=True),
    "atan": Function(partial(_primitive, arb.atan, balls.reciprocal), limit=lambda: arb.pi() / 2),
    "sinh": Function(lambda u: _monotone(arb.sinh, u, (u.exp() - (-u).exp()) / 2)),
    "cosh": Function(_cosh),
    "tanh": Function(balls.tanh, limit=lambda: arb(1)),
    "asinh": Function(partial(_primitive, arb.asinh, lambda u: balls.real_power(u, fmpq(-1, 2), True))),
    "acosh": Function(lambda u: (u + ((u - 1) * (u + 1)).sqrt()).log(), low=1, has_ends=True),
    "atanh": Function(lambda u: _monotone(arb.atanh, u, (balls.log(1 + u) - balls.log(1 - u)) / 2), -1, 1),
    "erf": Function(lambda u: _monotone(arb.erf, u, u.erf()), limit=lambda: arb(1)),
    "erfc": Function(lambda u: _monotone(arb.erfc, u, -u.erf())),
    "Abs": Function(balls.absolute),
}
