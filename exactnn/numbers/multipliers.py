"""Products of one pattern of weights with batches of floats, on BLAS. The last axis of a batch is the vector."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from exactnn.numbers.floats import SAFETY, TINY, Array
from exactnn.runtime.caching import cached_property

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SMALL = 2**16  # entries, up to which any matrix is multiplied as a dense one
_FILL = 16  # a larger one is, if one entry in so many is not zero


class Multiplier(ABC):
    @abstractmethod
    def forward(self, x: Array) -> Array:
        """The matrix times each vector, in a new array."""

    @abstractmethod
    def backward(self, y: Array) -> Array:
        """Its transpose times each vector, in a new array."""


def multiplier_of(
    shape: tuple[int, int], rows: NDArray[np.int64], columns: NDArray[np.int64], weights: Array
) -> Multiplier:
    """For entries in row-major order."""
    size = shape[0] * shape[1]
    if len(weights) == size:
        return Dense(weights.reshape(shape))
    if size > _FILL * len(weights) and (size > _SMALL or len(weights) <= shape[0] > 4 * _FILL):
        return Sparse(shape, rows, columns, weights)
    table = np.zeros(shape, weights.dtype)
    table[rows, columns] = weights
    return Dense(table)


@dataclass(frozen=True, eq=False)
class Dense(Multiplier):
    table: Array

    def forward(self, x: Array) -> Array:
        return (_flat(x) @ self.table.T).reshape(*x.shape[:-1], len(self.table))

    def backward(self, y: Array) -> Array:
        return (_flat(y) @ self.table).reshape(*y.shape[:-1], self.table.shape[1])


@dataclass(frozen=True, eq=False)
class Sparse(Multiplier):
    """Selections and scalings are done by indexing, which spares them SciPy and its import."""

    shape: tuple[int, int]
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    weights: Array

    def forward(self, x: Array) -> Array:
        if self._one_a_row:
            return self._moved(x, self.columns, self.rows, self.shape[0])
        return (self._compressed @ _flat(x).T).T.reshape(*x.shape[:-1], self.shape[0])

    def backward(self, y: Array) -> Array:
        if self._is_diagonal:
            return y * self.weights
        if self._one_a_column:
            return self._moved(y, self.rows, self.columns, self.shape[1])
        return (self._compressed.T @ _flat(y).T).T.reshape(*y.shape[:-1], self.shape[1])

    def _moved(self, x: Array, sources: Array, targets: Array, size: int) -> Array:
        terms = (x if self._is_diagonal else x.take(sources, -1)) * self.weights
        if targets is self.rows and len(targets) == size:
            return terms
        image = np.zeros((*x.shape[:-1], size), terms.dtype)
        image[..., targets] = terms
        return image

    @cached_property
    def _one_a_row(self) -> bool:
        return bool((np.diff(self.rows) > 0).all())

    @cached_property
    def _one_a_column(self) -> bool:
        return bool(np.bincount(self.columns).max(initial=0) <= 1)

    @cached_property
    def _is_diagonal(self) -> bool:
        return self.shape == (len(self.rows),) * 2 and bool((self.rows == self.columns).all())

    @cached_property
    def _compressed(self) -> csr_array:
        from scipy.sparse import csr_array

        starts = np.searchsorted(self.rows, np.arange(self.shape[0] + 1))
        return csr_array((self.weights, self.columns, starts), self.shape)


@dataclass(frozen=True, eq=False)
class Chained(Multiplier):
    factors: Sequence[Multiplier]

    def forward(self, x: Array) -> Array:
        for factor in reversed(self.factors):
            x = factor.forward(x)
        return x

    def backward(self, y: Array) -> Array:
        for factor in self.factors:
            y = factor.backward(y)
        return y


@dataclass(frozen=True, eq=False)
class Added(Multiplier):
    terms: Sequence[Multiplier]

    def forward(self, x: Array) -> Array:
        return sum((term.forward(x) for term in self.terms[1:]), self.terms[0].forward(x))

    def backward(self, y: Array) -> Array:
        return sum((term.backward(y) for term in self.terms[1:]), self.terms[0].backward(y))


@dataclass(frozen=True, eq=False)
class Upward(Multiplier):
    """For weights and vectors that are not negative: at least the exact product, plus TINY / 2."""

    rounded: Multiplier
    terms: int  # the most in one sum

    def forward(self, x: Array) -> Array:
        return self._raised(self.rounded.forward(x))

    def backward(self, y: Array) -> Array:
        return self._raised(self.rounded.backward(y))

    def _raised(self, image: Array) -> Array:
        image *= 1 + (self.terms + 8) * 2.0**-52
        image += TINY
        return image


def relative_error(roundings: int) -> float:
    """At least (1 + 2^-53)^n − 1, for n up to 2^32, with room for two more roundings in using it."""
    return roundings * 2.0**-53 * (SAFETY + roundings * 2.0**-52)


def _flat(batch: Array) -> Array:
    return batch.reshape(math.prod(batch.shape[:-1]), batch.shape[-1])
