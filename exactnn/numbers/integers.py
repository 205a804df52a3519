"""Matrices over a common denominator, for exact products that need no gcd per entry."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpq, fmpz_mat
from numpy.typing import NDArray

from exactnn.numbers.limbs import binary_parts
from exactnn.numbers.matrix import Floats, Matrix
from exactnn.runtime.caching import cached_property

Integers = NDArray[Any]  # of Python ints

_DENSE_FROM = 12  # entries per row, and vectors multiplied, from which a dense product repays the conversion


class IntegerMatrix:
    """A matrix as `values` / `denominator`, with the same nonzero places."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self._multiplied = matrix, 0
        if matrix.holds_floats:
            odd, exponents = binary_parts(matrix.values)
            shift = -int(exponents.min(initial=0))
            self.denominator = 1 << shift
            self.values = odd.astype(object) << (exponents + shift).astype(object)
        else:
            self.denominator = math.lcm(*{int(value.q) for value in matrix.values})
            self.values = np.array([int(value * self.denominator) for value in matrix.values], object)

    def __reduce__(self) -> tuple[Any, ...]:
        return IntegerMatrix, (self.matrix,)  # FLINT's matrices do not pickle

    @cached_property
    def table(self) -> Integers:
        table = np.zeros(self.matrix.shape, object)
        table[self.matrix.rows, self.matrix.columns] = self.values
        return table

    @cached_property
    def reach(self) -> int:
        """At least 1, and at least the sum of the magnitudes in any row."""
        return np.abs(self.values).max(initial=1) * int(np.diff(self.matrix.row_starts).max(initial=1))

    @cached_property
    def _flint(self) -> fmpz_mat:
        return to_flint(self.table)

    @cached_property
    def _floats(self) -> Floats:
        return self.table.astype(float)

    def times(self, other: Integers) -> Integers:
        """The numerators of the product with a dense matrix of Python ints, or of int64 if they surely fit."""
        matrix, (rows, columns) = self.matrix, self.matrix.shape
        self._multiplied += other.shape[1]
        if matrix.nonzeros < max(_DENSE_FROM * rows, rows * columns // 4) or self._multiplied < _DENSE_FROM:
            return self._summed(other)
        if other.dtype == object:
            return from_flint(self._flint * to_flint(other))
        if self.reach * max(1, int(np.abs(other).max())) < 2**53:  # doubles hold every partial sum
            return (self._floats @ other.astype(float)).astype(np.int64)
        return self._summed(other)

    def apply(self, vector: Sequence[fmpq]) -> NDArray[Any]:
        """As `Matrix.apply`, with one gcd for each row in place of two for each entry."""
        common = math.lcm(*{int(value.q) for value in vector})
        column = np.array([int(value * common) for value in vector], object)[:, None]
        return np.array([fmpq(top, common * self.denominator) for top in self._summed(column)[:, 0]], object)

    def _summed(self, other: Integers) -> Integers:
        return self.matrix.summed(self.values.astype(other.dtype, copy=False), other.T).T


def to_flint(table: Integers) -> fmpz_mat:
    return fmpz_mat(*table.shape, table.ravel().tolist())


def from_flint(matrix: fmpz_mat) -> Integers:
    return np.fromiter(map(int, matrix.entries()), object).reshape(matrix.nrows(), matrix.ncols())


def argmax(numerators: Integers, denominators: Integers) -> int:
    """Of fractions with positive denominators: keep those above a random one, until none is."""
    best, higher, choose = 0, np.arange(len(numerators)), random.Random(0).choice
    while True:
        higher = higher[numerators[higher] * denominators[best] > numerators[best] * denominators[higher]]
        if not len(higher):
            return best
        best = int(choose(higher))
