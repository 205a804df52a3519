"""Products with a matrix in doubled precision, on BLAS. docs/internals/doubled.md derives the bounds.

A number is the sum of two doubles, `high` and `low`, where `high` is that sum rounded.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from exactnn.numbers.convolution import Convolution
from exactnn.numbers.floats import SAFETY, Array
from exactnn.numbers.matrix import Matrix, Rationals, as_fmpq, by_runs, nearest_floats
from exactnn.numbers.structured import Composition, Sum

_LEAST, _MOST = 2.0**-300, 2.0**300  # magnitudes count as at least the one, and give no bound past the other


class Doubled(NamedTuple):
    """A batch, whose last axis is the vector. Each entry is within error[..., 0] of high + low."""

    high: Array
    low: Array
    error: Array

    @classmethod
    def of(cls, high: Array, low: Array | None = None) -> Doubled:
        """Without error."""
        return cls(high, np.zeros(high.shape) if low is None else low, np.zeros((*high.shape[:-1], 1)))

    @classmethod
    def nearest(cls, values: Rationals) -> Doubled:
        high, low = _split(values)
        return cls(high, low, 2.0**-104 * _ceiling(high))

    @np.errstate(all="ignore")
    def plus(self, other: Doubled) -> Doubled:
        high, low = two_sum(self.high, other.high)
        rounding = 2.0**-103 * (_ceiling(self.high) + _ceiling(other.high))
        return Doubled(
            *two_sum(high, low + (self.low + other.low)), (self.error + other.error + rounding) * SAFETY
        )


def two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what it lacks (Knuth)."""
    total = first + second
    share = total - first
    return total, (first - (total - share)) + (second - share)


class DoubledMatrix:
    """Any matrix, prepared once. A product costs six in doubles, and has about 40 bits more."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        is_compound = isinstance(matrix, Composition | Sum)
        self._operands = [DoubledMatrix(operand) for operand in matrix.operands] if is_compound else []  # type: ignore[attr-defined]
        self._part = None if is_compound or matrix.is_identity else _Part(matrix)

    def forward(self, x: Doubled) -> Doubled:
        """The result's error includes what becomes of that of x. If it is not finite, it bounds nothing."""
        if self._part:
            return self._part.forward(x)
        if isinstance(self._matrix, Sum):
            return reduce(Doubled.plus, (term.forward(x) for term in self._operands))
        for factor in reversed(self._operands):
            x = factor.forward(x)
        return x


class _Part:
    """Weights and vectors are cut into two slices so short that BLAS multiplies them exactly, and a rest."""

    @np.errstate(all="ignore")
    def __init__(self, matrix: Matrix) -> None:
        self._terms = matrix.roundings[0]
        self._bits = min(24, (53 - self._terms.bit_length()) // 2)
        high, low = _weights(matrix)
        self._ceiling = float(_ceiling(high.ravel())[0])
        self._slices = [matrix.multiplier_with(w) for w in _slices(high, low, self._ceiling, self._bits)]
        self._reach = matrix.forward_abs(np.ones(matrix.shape[1])).max(initial=0)

    @np.errstate(all="ignore")
    def forward(self, x: Doubled) -> Doubled:
        ceiling = _ceiling(x.high)
        first, second, rest = _slices(x.high, x.low, ceiling, self._bits)
        by_first = self._slices[0].forward(np.stack([first, second, rest]))
        by_second = self._slices[1].forward(np.stack([first, second + rest]))
        small = by_first[2] + by_second[1] + self._slices[2].forward(x.high)
        high, low = two_sum(by_first[0], by_first[1] + by_second[0])
        relative = 2 * (self._terms + 8) * 2.0 ** (-53 - 2 * self._bits) + 2.0**-100
        error = self._terms * self._ceiling * relative * ceiling + self._reach * x.error
        return Doubled(*two_sum(high, low + small), error * SAFETY)


def _ceiling(values: Array) -> Array:
    """For each vector, a power of two above all its magnitudes; NaN if they are too large."""
    largest = np.abs(values).max(axis=-1, keepdims=True, initial=_LEAST)
    return np.where(largest < _MOST, np.ldexp(1.0, np.frexp(largest)[1]), np.nan)


def _slices(high: Array, low: Array, ceiling: Array | float, bits: int) -> tuple[Array, Array, Array]:
    """The first two are multiples of ceiling / 2^bits and of ceiling / 4^bits."""
    coarse, fine = ceiling * 2.0**-bits, ceiling * 4.0**-bits
    first = np.rint(high / coarse) * coarse
    left = high - first
    second = np.rint(left / fine) * fine
    return first, second, (left - second) + low


def _weights(matrix: Matrix) -> tuple[Array, Array]:
    """In the shape of its `nearest_weights`."""
    if not isinstance(matrix, Convolution):
        return _split(matrix.values)
    high, low = _split(matrix.kernel)
    if matrix.scale is None:
        return high, low
    factor, factor_low = (part[:, :, None, None] for part in _split(matrix.scale))
    product, rounding = _two_product(high, factor)
    is_tame = np.isfinite(_ceiling(high.ravel()) + _ceiling(factor.ravel()))
    return two_sum(np.where(is_tame, product, np.nan), rounding + (high * factor_low + low * factor))


def _split(values: Rationals) -> tuple[Array, Array]:
    high = nearest_floats(values)
    if values.dtype != object:
        return high, np.zeros(high.shape)
    finite = np.where(np.isfinite(high), high, 0)
    return high, by_runs(lambda exact, near: nearest_floats(exact - as_fmpq(near)), values, finite)


def _two_product(first: Array, second: Array) -> tuple[Array, Array]:
    """The rounded product, and what it lacks: exactly, but for underflow (Dekker)."""
    (a, b), (c, d), product = _halves(first), _halves(second), first * second
    return product, ((a * c - product) + a * d + b * c) + b * d


def _halves(values: Array) -> tuple[Array, Array]:
    spread = values * (2.0**27 + 1)
    head = spread - (spread - values)
    return head, values - head
