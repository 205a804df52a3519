"""Intervals of the real line, with ends that may be open, algebraic or infinite."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from exactnn.errors import InputError
from exactnn.exact.algebraic import Algebraic, Real
from exactnn.exact.rational import plain_number


class Interval(NamedTuple):
    low: Real = -math.inf
    high: Real = math.inf
    has_low: bool = False
    has_high: bool = False

    @classmethod
    def closed(cls, low: Any = None, high: Any = None) -> Interval:
        """With its finite ends. None is no bound."""
        low, high = (
            as_real(default if end is None else end) for end, default in ((low, -math.inf), (high, math.inf))
        )
        interval = cls(low, high, is_finite(low), is_finite(high))
        if interval.is_empty:
            raise InputError(f"The interval from {low} to {high} is empty; give the lower end first.")
        return interval

    @property
    def is_empty(self) -> bool:
        return self.low > self.high or (self.low == self.high and not (self.has_low and self.has_high))

    @property
    def is_bounded(self) -> bool:
        return is_finite(self.low) and is_finite(self.high)

    def holds(self, x: Real) -> bool:
        return (
            self.low < x < self.high or (self.has_low and x == self.low) or (self.has_high and x == self.high)
        )


def is_finite(x: Real) -> bool:
    return not isinstance(x, float)


def as_real(value: Any) -> Real:
    """A place as a user gives it: an algebraic number, an infinity, or a plain number."""
    infinite = isinstance(value, float) and math.isinf(value)
    return value if infinite or isinstance(value, Algebraic) else plain_number(value)
