"""Arrays of doubles with rigorous radii. NaN or infinity anywhere in a ball means that nothing is known."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from exactnn.engine.kernel.state import ROUNDOFF, SAFETY, TINY
from exactnn.exact.rational import nearest_float


@dataclass(frozen=True, slots=True)
class FloatBalls:
    middle: Any
    radius: Any

    @classmethod
    def rounded(cls, middle: Any, radius: Any) -> FloatBalls:
        """For a middle that was rounded once, and a radius made by a few operations on positive numbers."""
        total = np.abs(middle) * ROUNDOFF
        total += radius
        total *= SAFETY
        total += TINY
        return cls(middle, total)

    @classmethod
    def between(cls, low: Any, high: Any) -> FloatBalls:
        """From two rationals, or infinities."""
        if isinstance(low, float) or isinstance(high, float):
            return cls(math.nan, math.nan)
        return cls.rounded(nearest_float((low + high) / 2), nearest_float((high - low) / 2))

    @classmethod
    def of(cls, value: Fraction) -> FloatBalls:
        return cls.between(value, value)

    @property
    def upper(self) -> Any:
        return self.middle + FloatBalls.rounded(self.middle, self.radius).radius

    @property
    def lower(self) -> Any:
        return self.middle - FloatBalls.rounded(self.middle, self.radius).radius

    @property
    def ends(self) -> tuple[Any, Any]:
        """`lower` and `upper`, for the cost of one."""
        reach = FloatBalls.rounded(self.middle, self.radius).radius
        return self.middle - reach, self.middle + reach

    def __getitem__(self, index: Any) -> FloatBalls:
        return FloatBalls(self.middle[index], self.radius[index])

    def __neg__(self) -> FloatBalls:
        return FloatBalls(-self.middle, self.radius)

    def __abs__(self) -> FloatBalls:
        return FloatBalls(np.abs(self.middle), self.radius)

    def __add__(self, other: FloatBalls) -> FloatBalls:
        return FloatBalls.rounded(self.middle + other.middle, self.radius + other.radius)

    def __mul__(self, other: FloatBalls) -> FloatBalls:
        spread = np.abs(self.middle) * other.radius + self.radius * (np.abs(other.middle) + other.radius)
        return FloatBalls.rounded(self.middle * other.middle, spread)

    def __pow__(self, exponent: int) -> FloatBalls:
        """For a positive integer."""
        result = self
        for bit in f"{exponent:b}"[1:]:
            result = result * result * self if bit == "1" else result * result
        return result

    def reciprocal(self) -> FloatBalls:
        size = np.abs(self.middle)
        gap = np.where(size > 2 * self.radius, size - self.radius, math.nan)
        return FloatBalls.rounded(1 / self.middle, self.radius / size / gap)

    def maximum(self, other: FloatBalls) -> FloatBalls:
        return FloatBalls(np.maximum(self.middle, other.middle), np.maximum(self.radius, other.radius))

    def best_lower(self, known: float) -> float:
        """The largest number that one of the balls surely reaches, or `known`."""
        lower = self.lower
        return float(np.max(lower, initial=known, where=np.isfinite(lower)))
