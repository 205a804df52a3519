"""Intervals of the real line, with ends that may be open, algebraic or infinite."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from exactnn.errors import InputError
from exactnn.numbers.algebraic import Algebraic, Real
from exactnn.numbers.rational import is_infinite, plain_number

Item = TypeVar("Item")


class Interval(NamedTuple):
    low: Real = -math.inf
    high: Real = math.inf
    has_low: bool = False
    has_high: bool = False

    @classmethod
    def closed(cls, low: Any = None, high: Any = None) -> Interval:
        """With its finite ends. None is no bound."""
        low, high = as_real(-math.inf if low is None else low), as_real(math.inf if high is None else high)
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

    def __and__(self, other: Interval) -> Interval:
        low, lacks_low = max((self.low, not self.has_low), (other.low, not other.has_low))
        high, has_high = min((self.high, self.has_high), (other.high, other.has_high))
        return Interval(low, high, not lacks_low, has_high)

    def holds(self, x: Real) -> bool:
        is_an_end = (self.has_low and x == self.low) or (self.has_high and x == self.high)
        return is_an_end or self.low < x < self.high


class Partition(Generic[Item]):
    """Intervals in ascending order, each with an item. Neighbours may share an end where they agree."""

    def __init__(self, parts: Iterable[tuple[Interval, Item]]) -> None:
        self.parts = list(parts)
        self._highs = [interval.high for interval, _ in self.parts]

    def meeting(self, other: Interval) -> Iterator[tuple[Interval, Item]]:
        """The parts cut down to another interval."""
        for index in range(bisect_left(self._highs, other.low), len(self.parts)):
            interval, item = self.parts[index]
            if interval.low > other.high:
                return
            if not (common := interval & other).is_empty:
                yield common, item


def is_finite(x: Real) -> bool:
    return not isinstance(x, float)


def as_real(value: Any) -> Real:
    """A place as a user gives it: an algebraic number, an infinity, or a plain number."""
    if isinstance(value, Algebraic):
        return value
    return float(value) if is_infinite(value) else plain_number(value)
