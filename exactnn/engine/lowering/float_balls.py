"""Arrays of doubles with rigorous radii. NaN or infinity anywhere in a ball means that nothing is known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from exactnn.engine.kernel.bounds.ball_arithmetic import plus, rounded, times, upper_end
from exactnn.numbers.rational import nearest_float


@dataclass(frozen=True, slots=True)
class FloatBalls:
    middle: Any
    radius: Any

    @classmethod
    def between(cls, low: Fraction | float, high: Fraction | float) -> FloatBalls:
        """From two rationals, or infinities."""
        if isinstance(low, float) or isinstance(high, float):
            return cls(math.nan, math.nan)
        return cls(*rounded(nearest_float((low + high) / 2), nearest_float((high - low) / 2)))

    @classmethod
    def of(cls, value: Fraction) -> FloatBalls:
        return cls.between(value, value)

    @classmethod
    def stacked(cls, balls: Sequence[FloatBalls]) -> FloatBalls:
        """Arrays of one shape, along a new last axis."""
        return cls(np.stack([b.middle for b in balls], -1), np.stack([b.radius for b in balls], -1))

    def __getitem__(self, index: Any) -> FloatBalls:
        return FloatBalls(self.middle[index], self.radius[index])

    @property
    def T(self) -> FloatBalls:
        """With the last two axes swapped."""
        return FloatBalls(self.middle.mT, self.radius.mT)

    def sum(self) -> FloatBalls:
        """Over the last axis."""
        return reduce(add, (self[..., k] for k in range(self.middle.shape[-1])))

    def __matmul__(self, other: FloatBalls) -> FloatBalls:
        inner = range(self.middle.shape[-1])
        return reduce(add, (self[..., :, k, None] * other[..., None, k, :] for k in inner))

    @property
    def upper(self) -> Any:
        return upper_end((self.middle, self.radius))

    def __neg__(self) -> FloatBalls:
        return FloatBalls(-self.middle, self.radius)

    def __abs__(self) -> FloatBalls:
        return FloatBalls(np.abs(self.middle), self.radius)

    def __add__(self, other: FloatBalls) -> FloatBalls:
        return FloatBalls(*plus((self.middle, self.radius), (other.middle, other.radius)))

    def __mul__(self, other: FloatBalls) -> FloatBalls:
        return FloatBalls(*times((self.middle, self.radius), (other.middle, other.radius)))

    def maximum(self, other: FloatBalls) -> FloatBalls:
        return FloatBalls(np.maximum(self.middle, other.middle), np.maximum(self.radius, other.radius))

    def best_lower(self, known: float) -> float:
        """The largest number that one of the balls surely reaches, or `known`."""
        lower = -(-self).upper
        return float(np.max(lower, initial=known, where=np.isfinite(lower)))
