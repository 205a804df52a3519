"""Matrices that are kept as a formula: products and sums of convolutions and plain matrices."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from flint import fmpq
from numpy.typing import ArrayLike, NDArray

from exactnn.errors import InputError, LimitError
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import (
    Indices,
    Matrix,
    Rationals,
    Scaled,
    as_fmpq,
    over_common_denominator,
    scaled_sum,
)
from exactnn.numbers.multipliers import Added, Chained, Multiplier, Upward
from exactnn.runtime.caching import cached_property

MAX_WRITTEN = 20_000_000  # entries, in a structured matrix that is written out
MAX_PARTS = 64  # convolutions and plain matrices in one formula; a longer one is written out


class Structured(Matrix, ABC):
    """Whatever asks for its entries has it written out, once and under a limit. Arithmetic keeps the formula."""

    is_identity = is_scaling = False

    @cached_property
    def written(self) -> Matrix:
        return self.take_rows(np.arange(self.shape[0]))

    @property
    def rows(self) -> Indices:  # type: ignore[override]
        return self.written.rows

    @property
    def columns(self) -> Indices:  # type: ignore[override]
        return self.written.columns

    @property
    def values(self) -> Rationals:  # type: ignore[override]
        return self.written.values

    @abstractmethod
    def __neg__(self) -> Matrix: ...

    @abstractmethod
    def has_form_of(self, other: Matrix) -> bool:
        """Whether the other is the same formula, with the same numbers."""

    def __matmul__(self, other: Matrix) -> Matrix:
        return product(self, other) if isinstance(other, Matrix) and not other.is_symbolic else NotImplemented

    def __rmatmul__(self, other: Matrix) -> Matrix:
        return product(other, self) if isinstance(other, Matrix) else NotImplemented

    def __add__(self, other: Matrix) -> Matrix:
        return NotImplemented if other.is_symbolic else total([self, other])

    def __radd__(self, other: Matrix) -> Matrix:
        return total([other, self])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Matrix) or other.is_symbolic:
            return NotImplemented
        return self.shape == other.shape and (self.has_form_of(other) or self.written == other.written)

    def __hash__(self) -> int:
        return hash(self.written)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape[0]} by {self.shape[1]}, {self.stored} stored>"

    def scaled_rows(self, factors: Rationals) -> Matrix | None:
        """diag(factors) times it, if that takes no further part."""
        return None


class _Compound(Structured):
    def __init__(self, shape: tuple[int, int], operands: Sequence[Matrix]) -> None:
        self.shape, self.operands = shape, tuple(operands)

    @property
    def parts(self) -> list[Matrix]:
        return [part for operand in self.operands for part in operand.parts]

    @property
    def stored(self) -> int:
        return sum(operand.stored for operand in self.operands)

    @property
    def cost(self) -> int:
        return sum(operand.cost for operand in self.operands)

    def has_form_of(self, other: Matrix) -> bool:
        if type(other) is not type(self) or len(other.operands) != len(self.operands):
            return False
        return all(map(same_form, self.operands, other.operands))


class Composition(_Compound):
    """The product of its `operands`, of which the last acts first."""

    def __init__(self, factors: Sequence[Matrix]) -> None:
        super().__init__((factors[0].shape[0], factors[-1].shape[1]), factors)

    @cached_property
    def written(self) -> Matrix:
        *others, first = self.operands
        return reduce(lambda right, left: _image(left, right), reversed(others), first.written)

    def take_rows(self, chosen: ArrayLike) -> Matrix:
        return reduce(_written_product, self.operands[1:], self.operands[0].take_rows(chosen))

    @cached_property
    def T(self) -> Matrix:
        return Composition([factor.T for factor in reversed(self.operands)])

    def __neg__(self) -> Matrix:
        return Composition([-self.operands[0], *self.operands[1:]])

    def apply(self, vector: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
        return reduce(lambda x, factor: factor.apply(x), self.operands[::-1], vector)  # type: ignore[arg-type]

    def exact_times(self, batch: Array) -> Scaled:
        denominator = 1
        for factor in reversed(self.operands):
            batch, bottom = factor.exact_times(batch)
            denominator *= bottom
        return batch, denominator

    def multiplier(self, change: Callable[[Array], Array]) -> Multiplier:
        return Chained([factor.multiplier(change) for factor in self.operands])

    @cached_property
    def nearest(self) -> Multiplier:
        return Chained([factor.nearest for factor in self.operands])

    @cached_property
    def absolute(self) -> Multiplier:
        return Chained([factor.absolute for factor in self.operands])

    @cached_property
    def roundings(self) -> tuple[int, int]:
        forward, backward = zip(*(factor.roundings for factor in self.operands))
        return sum(forward), sum(backward)


class Sum(_Compound):
    """The sum of its `operands`."""

    def __init__(self, terms: Sequence[Matrix]) -> None:
        super().__init__(terms[0].shape, terms)

    @cached_property
    def written(self) -> Matrix:
        return _written_sum([term.written for term in self.operands])

    def take_rows(self, chosen: ArrayLike) -> Matrix:
        return _written_sum([term.take_rows(chosen) for term in self.operands])

    @cached_property
    def T(self) -> Matrix:
        return Sum([term.T for term in self.operands])

    def __neg__(self) -> Matrix:
        return Sum([-term for term in self.operands])

    def apply(self, vector: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
        return reduce(np.add, (term.apply(vector) for term in self.operands))

    def exact_times(self, batch: Array) -> Scaled:
        return scaled_sum([term.exact_times(batch) for term in self.operands])

    def multiplier(self, change: Callable[[Array], Array]) -> Multiplier:
        return Added([term.multiplier(change) for term in self.operands])

    @cached_property
    def nearest(self) -> Multiplier:
        return Added([term.nearest for term in self.operands])

    @cached_property
    def absolute(self) -> Multiplier:
        return Upward(Added([term.absolute for term in self.operands]), len(self.operands))

    @cached_property
    def roundings(self) -> tuple[int, int]:
        forward, backward = zip(*(term.roundings for term in self.operands))
        return max(forward) + len(forward), max(backward) + len(backward)


def check_written(entries: int) -> None:
    if entries > MAX_WRITTEN:
        raise LimitError(
            f"This needs a layer written out as a matrix, past the limit of {MAX_WRITTEN:,} weights; "
            "use a smaller network."
        )


def same_form(first: Matrix, second: Matrix) -> bool:
    """Whether they are one formula. Nothing is written out."""
    if isinstance(first, Structured):
        return first is second or first.has_form_of(second)
    return first is second or (not isinstance(second, Structured) and first == second)


def product(left: Matrix, right: Matrix) -> Matrix:
    """Neighbouring plain factors merge unless that makes them grow, and a scaling joins its convolution."""
    if left.shape[1] != right.shape[0]:
        raise InputError(f"A matrix of shape {left.shape} cannot take {right.shape[0]} values.")
    if left.is_identity or right.is_identity:
        return right if left.is_identity else left
    if not (left.stored and right.stored):
        return Matrix.zeros(left.shape[0], right.shape[1])
    if right.shape[1] == 1:
        return Matrix.column(left.apply(as_fmpq(right.to_exact()[:, 0])))
    outer, inner = _factors(left), _factors(right)
    if (merged := _merged(outer[-1], inner[0])) is not None:
        return reduce(product, [*map(_chain, filter(None, [outer[:-1], [merged], inner[1:]]))])
    return _bounded(Composition([*outer, *inner]))


def total(matrices: Sequence[Matrix]) -> Matrix:
    """Terms merge where they differ only in a plain first factor: A·C + B·C is (A + B)·C."""
    [shape, *others] = {matrix.shape for matrix in matrices}
    if others:
        raise InputError(f"Matrices of shapes {shape} and {others[0]} cannot be added.")
    groups: list[tuple[list[Matrix], list[Matrix]]] = []  # the first factors that share the other factors
    for term in (t for m in matrices for t in (m.operands if isinstance(m, Sum) else [m])):
        factors = _factors(term)
        head = Matrix.identity(shape[0]) if isinstance(factors[0], Structured) else factors.pop(0)
        for heads, tail in groups:
            if len(tail) == len(factors) and all(map(same_form, tail, factors)):
                heads.append(head)
                break
        else:
            groups.append(([head], factors))
    sums = ((_written_sum(heads), tail) for heads, tail in groups)
    terms = [product(head, _chain(tail)) if tail else head for head, tail in sums if head.nonzeros]
    return _bounded(Sum(terms)) if len(terms) > 1 else terms[0] if terms else Matrix.zeros(*shape)


def placed(shape: tuple[int, int], blocks: Iterable[tuple[int, int, Matrix]]) -> Matrix:
    """As `Matrix.assemble`, but structured blocks stay so."""
    plain, terms = [], []
    for top, left, block in blocks:
        if isinstance(block, Structured):
            rows = Matrix.selection(top + np.arange(block.shape[0]), shape[0]).T
            terms.append(rows @ block @ Matrix.selection(left + np.arange(block.shape[1]), shape[1]))
        else:
            plain.append((top, left, block))
    return total([*terms, Matrix.assemble(shape, plain)]) if terms else Matrix.assemble(shape, plain)


def product_size(left: Matrix, right: Matrix) -> int:
    """For plain matrices: about how many numbers it takes to multiply them."""
    terms = int(np.diff(right.row_starts)[left.columns].sum())
    return min(terms, left.shape[1] * (left.shape[0] + right.shape[1]) + left.shape[0] * right.shape[1])


def _factors(matrix: Matrix) -> list[Matrix]:
    return list(matrix.operands) if isinstance(matrix, Composition) else [matrix]


def _chain(factors: Sequence[Matrix]) -> Matrix:
    return Composition(factors) if len(factors) > 1 else factors[0]


def _bounded(matrix: Structured) -> Matrix:
    return matrix if len(matrix.parts) <= MAX_PARTS else matrix.written


def _merged(left: Matrix, right: Matrix) -> Matrix | None:
    if isinstance(left, Structured):
        return None
    if isinstance(right, Structured):
        return right.scaled_rows(left.values) if left.is_scaling else None
    is_small = product_size(left, right) <= 4 * (left.nonzeros + right.nonzeros) + 2**12
    return left @ right if is_small else None


def _image(left: Matrix, right: Matrix) -> Matrix:
    """For a plain right factor. If that is dense, a convolution is applied to its columns."""
    is_dense = 2 * right.nonzeros > right.shape[0] * right.shape[1]
    parts = (*left.parts, right)
    if not (isinstance(left, Structured) and is_dense and all(p.has_short_denominator for p in parts)):
        return _written_product(left.written, right)
    check_written(left.shape[0] * right.shape[1])
    whole, common = over_common_denominator(as_fmpq(right.to_exact().T))
    tops, bottom = left.exact_times(whole)
    return Matrix.of(tops.T * fmpq(1, common * bottom))


def _written_product(left: Matrix, right: Matrix) -> Matrix:
    """For a plain left factor. Only the rows of the right one that it reads are written out."""
    if isinstance(right, Structured):
        used, columns = np.unique(left.columns, return_inverse=True)
        left = Matrix((left.shape[0], len(used)), left.rows, columns, left.values)
        right = right.take_rows(used)
    check_written(product_size(left, right))
    return left @ right


def _written_sum(terms: Sequence[Matrix]) -> Matrix:
    check_written(sum(term.nonzeros for term in terms))
    return Matrix.assemble(terms[0].shape, [(0, 0, term) for term in terms])
