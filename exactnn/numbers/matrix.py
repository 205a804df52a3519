"""Sparse rational matrices that stay arrays of floats for as long as floats hold them exactly."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat
from numpy.typing import ArrayLike, NDArray

from exactnn.errors import InputError
from exactnn.numbers.floats import Array
from exactnn.numbers.limbs import BITS, MAX_LIMBS, MAX_TERMS, binary_parts, limb_count, limb_product, limbs_of
from exactnn.numbers.multipliers import Multiplier, Upward, multiplier_of, relative_error
from exactnn.numbers.rational import nearest_float, to_fmpq, to_fraction
from exactnn.runtime.caching import cached_property
from exactnn.typing import Number, Table

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Rationals = NDArray[Any]  # exact values: float64 where doubles hold them all, otherwise `fmpq` objects
Scaled = tuple[Array, int]  # Python ints, and their common denominator

LEAST = 2.0**-960  # a smaller weight counts as this large in bounds, which covers its underflow
_LONG = 64  # values, from which it pays to look for runs of equal ones
_MANY = 1000  # weights, from which exact products go over a common denominator
_FULL_ROWS = 12  # weights in a row, from which those go through BLAS
_SHORT_BITS = 4096  # of a common denominator that is worth having
_KEPT_LIMBS = 2**22  # the limbs of a larger matrix are made again for each product
_CACHES = ("_whole", "_limbs", "nearest", "absolute", "nearest_weights", "written", "exact_values", "T")


class Matrix:
    """An immutable matrix of rationals, with exact `@`, `+` and `-`. `Matrix.of` makes one.

    It is kept as its nonzero entries in row-major order; its subclasses keep a formula, such as a convolution,
    instead. `forward` and `backward` multiply batches of doubles, whose last axis is the vector. With
    γ = `rounding`, and wherever both sides are finite (docs/internals/maps.md):

        forward_abs(r) ≥ |M|·r for r ≥ 0,  and  |forward(x) − M·x| ≤ γ · forward_abs(|x|).

    The same holds for `backward`, `backward_abs` and `backward_rounding`.

    Attributes
    ----------
    shape, T, nonzeros, is_identity
        Its size, its transpose, how many entries are not 0, and whether it is I.
    rows, columns, values, exact_values, holds_floats
        The nonzero entries: their places, their values as they are kept and as `fmpq`, and whether they are
        kept as doubles.
    is_symbolic
        Whether an entry is a formula.
    nearest, nearest_weights, absolute
        What multiplies by M in doubles, its weights, and what multiplies by at least |M|.

    Examples
    --------
    >>> matrix = exactnn.Matrix.of([[1, "1/3"], [0, 2]])
    >>> (matrix @ matrix).tolist()[0]
    [Fraction(1, 1), Fraction(1, 1)]
    """

    is_symbolic = False

    def __init__(self, shape: tuple[int, int], rows: Indices, columns: Indices, values: Rationals) -> None:
        """Take entries that are already sorted, distinct and nonzero. Other callers use `of` or `sparse`."""
        self.shape = (int(shape[0]), int(shape[1]))
        self.rows, self.columns, self.values = rows, columns, values

    @classmethod
    def of(cls, entries: Table) -> Matrix:
        """From an array or nested lists of floats, integers, Fractions or strings."""
        if isinstance(entries, Matrix):
            return entries
        values = rationals(entries, copy=False)
        if values.ndim != 2:
            raise InputError(f"A matrix needs rows of one length, not the shape {values.shape}.")
        used = np.ascontiguousarray(values.astype(bool) if values.dtype == object else values != 0)
        rows, columns = np.divmod(np.flatnonzero(used), max(1, values.shape[1]))
        return cls((len(values), values.shape[1]), rows, columns, values[rows, columns])

    @classmethod
    def sparse(cls, shape: tuple[int, int], rows: ArrayLike, columns: ArrayLike, values: Table) -> Matrix:
        """From entries in any order; those at one place add up."""
        rows, columns = np.asarray(rows, np.int64), np.asarray(columns, np.int64)
        if ((rows < 0) | (rows >= shape[0]) | (columns < 0) | (columns >= shape[1])).any():
            raise InputError(f"An entry lies outside its {shape[0]} by {shape[1]} matrix.")
        return cls._gathered(shape, rows, columns, np.broadcast_to(rationals(values), rows.shape))

    @classmethod
    def _gathered(cls, shape: tuple[int, int], rows: Indices, columns: Indices, values: Rationals) -> Matrix:
        places = rows * shape[1] + columns
        if not (places[1:] > places[:-1]).all():
            order = np.argsort(places, kind="stable")
            firsts, values = np.flatnonzero(np.diff(places[order], prepend=-1)), values[order]
            if len(firsts) < len(places):
                values = _narrowed(np.add.reduceat(as_fmpq(values), firsts))
            rows, columns = rows[order[firsts]], columns[order[firsts]]
        kept = values.nonzero()[0]
        return cls(shape, rows[kept], columns[kept], values[kept])

    @classmethod
    def ordered(cls, shape: tuple[int, int], entries: Sequence[tuple[int, int, Fraction]]) -> Matrix:
        """From nonzero entries in row-major order."""
        rows, columns = (np.array([entry[axis] for entry in entries], np.int64) for axis in range(2))
        return cls(shape, rows, columns, _narrowed(np.array([entry[2] for entry in entries], object)))

    @classmethod
    def zeros(cls, rows: int, columns: int) -> Matrix:
        """The zero matrix of this shape."""
        return cls((rows, columns), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def selection(cls, chosen: ArrayLike, size: int) -> Matrix:
        """The matrix that picks these coordinates of a vector of this size."""
        columns = np.asarray(chosen, np.int64).ravel()
        return cls.sparse((len(columns), size), np.arange(len(columns)), columns, 1.0)

    @classmethod
    def identity(cls, size: int) -> Matrix:
        """The identity of this size."""
        matrix = cls((size, size), np.arange(size), np.arange(size), np.ones(size))
        matrix.is_identity = True
        return matrix

    @classmethod
    def diagonal(cls, values: Sequence[Number] | Rationals) -> Matrix:
        """The square matrix with this diagonal."""
        size = len(values)
        return cls.sparse((size, size), np.arange(size), np.arange(size), values)

    @classmethod
    def column(cls, values: Table) -> Matrix:
        """The matrix with this one column."""
        return cls.of(rationals(values).reshape(-1, 1))

    @classmethod
    def assemble(cls, shape: tuple[int, int], blocks: Iterable[tuple[int, int, Matrix]]) -> Matrix:
        """The sum of blocks, each placed with its first entry at the given row and column."""
        placed = [block for block in blocks if block[2].nonzeros]
        if not placed:
            return cls.zeros(*shape)
        if len(placed) == 1 and placed[0][2].shape == shape:
            return placed[0][2]
        values = [block.values for _, _, block in placed]
        if any(part.dtype == object for part in values):
            values = [as_fmpq(part) for part in values]
        rows = np.concatenate([block.rows + top for top, _, block in placed])
        columns = np.concatenate([block.columns + left for _, left, block in placed])
        return cls.sparse(shape, rows, columns, np.concatenate(values))

    @property
    def nonzeros(self) -> int:
        return len(self.values)

    @property
    def written(self) -> Matrix:
        """As a plain matrix, with all its entries."""
        return self

    @property
    def parts(self) -> list[Matrix]:
        """The plain matrices and convolutions that it is made of."""
        return [self]

    @property
    def stored(self) -> int:
        """How many weights it holds. If none, it is zero."""
        return self.nonzeros

    @property
    def cost(self) -> int:
        """The multiplications in a product with one vector."""
        return self.nonzeros

    def forward(self, x: Array) -> Array:
        """About M·x, for each vector of the batch."""
        return self.nearest.forward(x)

    def backward(self, y: Array) -> Array:
        """About Mᵀ·y, which is y·M."""
        return self.nearest.backward(y)

    def forward_abs(self, r: Floats) -> Floats:
        """At least |M|·r, for r ≥ 0."""
        return self.absolute.forward(r)

    def backward_abs(self, r: Floats) -> Floats:
        return self.absolute.backward(r)

    @property
    def rounding(self) -> float:
        return relative_error(self.roundings[0])

    @property
    def backward_rounding(self) -> float:
        return relative_error(self.roundings[1])

    @cached_property
    def roundings(self) -> tuple[int, int]:
        """The most that a term meets, forward and backward: its weight's, its product's, and its sums'."""
        forward, backward = (int(np.bincount(axis).max(initial=0)) + 2 for axis in (self.rows, self.columns))
        return forward, backward

    @cached_property
    def nearest(self) -> Multiplier:
        return self.multiplier_with(self.nearest_weights)

    @cached_property
    def absolute(self) -> Multiplier:
        return Upward(self.multiplier_with(self._magnitudes()), max(self.roundings))

    def multiplier(self, change: Callable[[Floats], Array]) -> Multiplier:
        """With the `nearest_weights` of each part changed, such as to their squares or to single precision."""
        return self.multiplier_with(change(self.nearest_weights))

    def multiplier_with(self, weights: Array) -> Multiplier:
        """For one part: with these in the place of its `nearest_weights`."""
        return multiplier_of(self.shape, self.rows, self.columns, weights)

    @property
    def nearest_weights(self) -> Floats:
        return self.nearest_values

    def _magnitudes(self) -> Floats:
        return np.maximum(np.abs(self.nearest_values), LEAST)

    def take_rows(self, chosen: ArrayLike) -> Matrix:
        """These rows, as a plain matrix. No others are written out."""
        rows = np.asarray(chosen, np.int64)
        counts = self.row_starts[rows + 1] - self.row_starts[rows]
        entries, numbers = ranges(self.row_starts[rows], counts), np.arange(len(rows)).repeat(counts)
        return Matrix((len(rows), self.shape[1]), numbers, self.columns[entries], self.values[entries])

    def take_columns(self, chosen: ArrayLike) -> Matrix:
        """These columns, as a plain matrix."""
        return self.T.take_rows(chosen).T

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHES}

    @cached_property
    def row_starts(self) -> Indices:
        """Row i holds the entries from row_starts[i] up to row_starts[i + 1]."""
        return np.searchsorted(self.rows, np.arange(self.shape[0] + 1))

    @cached_property
    def exact_values(self) -> NDArray[Any]:
        return as_fmpq(self.values)

    @cached_property
    def nearest_values(self) -> Floats:
        """Each entry's nearest double. It is the entry itself if `holds_floats`."""
        return nearest_floats(self.values)

    @property
    def holds_floats(self) -> bool:
        return self.values.dtype != object

    @cached_property
    def is_scaling(self) -> bool:
        """Whether it is diagonal, with no zero there."""
        return self.shape[0] == self.shape[1] == self.nonzeros and bool((self.rows == self.columns).all())

    @cached_property
    def is_identity(self) -> bool:
        return self.is_scaling and self.holds_floats and bool((self.values == 1).all())

    @cached_property
    def T(self) -> Matrix:
        order = np.argsort(self.columns, kind="stable")
        return Matrix(self.shape[::-1], self.columns[order], self.rows[order], self.values[order])

    def entries(self) -> Iterator[tuple[int, int, Fraction]]:
        """The nonzero entries as (row, column, value)."""
        return zip(self.rows.tolist(), self.columns.tolist(), map(to_fraction, self.values.tolist()))

    def tolist(self) -> list[list[Fraction]]:
        """Dense, as rows of Fractions."""
        table = [[Fraction(0)] * self.shape[1] for _ in range(self.shape[0])]
        for row, column, value in self.entries():
            table[row][column] = value
        return table

    def to_floats(self) -> Floats:
        """Dense, with each entry rounded to its nearest double."""
        table = np.zeros(self.shape)
        table[self.rows, self.columns] = self.nearest_values
        return table

    def to_exact(self) -> Rationals:
        """Dense, with each entry as it is."""
        table = np.full(self.shape, 0.0 if self.holds_floats else fmpq(0), self.values.dtype)
        table[self.rows, self.columns] = self.values
        return table

    def to_flint(self) -> fmpq_mat:
        """Dense, as FLINT's matrix."""
        table = np.zeros(self.shape, object)
        table[self.rows, self.columns] = self.exact_values
        return fmpq_mat(*self.shape, table.ravel().tolist())

    def apply(self, vector: Sequence[object] | NDArray[Any]) -> NDArray[Any]:
        """The product with a vector of `fmpq`, or of anything that they multiply: balls, polynomials."""
        entries = np.fromiter(vector, object, self.shape[1])
        is_large = self.cost >= max(_MANY, 2 * self.shape[0])
        if is_large and set(map(type, entries)) == {fmpq} and self.has_short_denominator:
            whole, common = over_common_denominator(entries)
            [numerators], denominator = self.exact_times(whole[None])
            return np.fromiter((fmpq(top, common * denominator) for top in numerators), object, self.shape[0])
        return self.written.summed(self.written.exact_values, entries, fmpq(0))

    def summed(self, weights: Array, batch: Array, zero: object = 0) -> Array:
        """The product with these in the place of its values, term by term in the batch's own arithmetic."""
        image = np.full((*batch.shape[:-1], self.shape[0]), zero, batch.dtype)
        filled, starts = self._filled_rows
        if len(filled):
            image[..., filled] = np.add.reduceat(weights * batch[..., self.columns], starts, -1)
        return image

    @cached_property
    def _filled_rows(self) -> tuple[Indices, Indices]:
        """And where their entries start."""
        filled = np.flatnonzero(np.diff(self.row_starts))
        return filled, self.row_starts[filled]

    def exact_times(self, batch: Array) -> Scaled:
        """The product with each vector of a batch of Python ints."""
        whole, denominator = self._whole
        count = limb_count(whole)
        is_full = self.cost >= max(_FULL_ROWS * self.shape[0], _MANY) or self.cost > self.stored > 0
        if not is_full or count > MAX_LIMBS or self.roundings[0] > MAX_TERMS:
            return self._times_by_terms(batch), denominator
        limbs = self._limbs if count * self.stored <= _KEPT_LIMBS else self._each_limb()
        return limb_product(limbs, count, batch, self.shape[0]), denominator

    def _times_by_terms(self, batch: Array) -> Array:
        return self.summed(as_ints(self._whole[0]), batch)

    @property
    def stored_values(self) -> Rationals:
        """Of one part: the exact weights that `multiplier_with` replaces."""
        return self.values

    @cached_property
    def has_short_denominator(self) -> bool:
        """Of one part. That of many unrelated fractions is as long as all of them together."""
        common = 1
        for bottom in _denominators(self.stored_values) if self.stored_values.dtype == object else ():
            if (common := math.lcm(common, bottom)).bit_length() > _SHORT_BITS:
                return False
        return True

    @cached_property
    def _whole(self) -> tuple[Array, int]:
        """The stored values over their common denominator: as whole doubles where those are in range."""
        values = self.stored_values
        if values.dtype != object:
            shift = max(0, _last_place(values))
            if shift + np.frexp(np.abs(values).max(initial=0))[1] < BITS * MAX_LIMBS:
                return np.ldexp(values, shift), 1 << shift
        return over_common_denominator(as_fmpq(values))

    def _each_limb(self) -> Iterator[Multiplier]:
        return map(self.multiplier_with, limbs_of(self._whole[0], limb_count(self._whole[0])))

    @cached_property
    def _limbs(self) -> list[Multiplier]:
        return list(self._each_limb())

    def __matmul__(self, other: Matrix) -> Matrix:
        if not isinstance(other, Matrix):
            return NotImplemented
        if self.shape[1] != other.shape[0]:
            raise InputError(f"A matrix of shape {self.shape} cannot take {other.shape[0]} values.")
        if self.is_identity or other.is_identity:
            return other if self.is_identity else self
        shape = (self.shape[0], other.shape[1])
        if not (self.nonzeros and other.nonzeros):
            return Matrix.zeros(*shape)
        partners = np.diff(other.row_starts)[self.columns]
        dense_entries = sum(rows * columns for rows, columns in (shape, self.shape, other.shape))
        if partners.sum() > 2 * dense_entries:
            product = (self.to_flint() * other.to_flint()).entries()
            return Matrix.of(np.array(product, object).reshape(shape))
        left = np.repeat(np.arange(self.nonzeros), partners)
        right = ranges(other.row_starts[self.columns], partners)
        terms = products(self.values[left], other.values[right])
        return Matrix._gathered(shape, self.rows[left], other.columns[right], rationals(terms))

    def __add__(self, other: Matrix) -> Matrix:
        if self.shape != other.shape:
            raise InputError(f"Matrices of shapes {self.shape} and {other.shape} cannot be added.")
        if self.shape[1] == 1 and self.nonzeros and other.nonzeros:
            return Matrix.of(_sums(self.to_exact(), other.to_exact()))
        return Matrix.assemble(self.shape, [(0, 0, self), (0, 0, other)])

    def __neg__(self) -> Matrix:
        values = -self.values if self.holds_floats else by_runs(np.negative, self.values)
        return Matrix(self.shape, self.rows, self.columns, values)

    def __sub__(self, other: Matrix) -> Matrix:
        return self + -other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Matrix):
            return NotImplemented
        if (self.shape, self.nonzeros) != (other.shape, other.nonzeros):
            return False
        pairs = (self.rows, other.rows), (self.columns, other.columns), (self.values, other.values)
        return all(equal(a, b) for a, b in pairs)

    def __hash__(self) -> int:
        return hash((self.shape, self.nonzeros, self.nearest_values[:16].tobytes()))

    def __repr__(self) -> str:
        return f"<Matrix {self.shape[0]} by {self.shape[1]}, {self.nonzeros} nonzero>"


def rationals(entries: Any, copy: bool = True) -> Rationals:
    """An array of the exact values: doubles if they hold them all, otherwise `fmpq` objects."""
    array = np.asarray(entries) if hasattr(entries, "__array__") else np.array(entries, object)
    small_integers = array.dtype.kind in "iub" and (array.size == 0 or np.abs(array * 1.0).max() < 2**53)
    if small_integers or (array.dtype.kind == "f" and array.dtype.itemsize <= 8):
        if not np.isfinite(array).all():
            raise InputError("A weight is NaN or infinite; only finite weights define a function.")
        return array.astype(np.float64, copy=copy)
    return _narrowed(as_fmpq(array))


def by_runs(function: Callable[..., Array], *arrays: Array) -> Array:
    """An entrywise function of arrays of one shape, computed once for each run of repeated entries.

    A bias or a scale of a convolution repeats one exact number over a whole channel.
    """
    flat = [array.ravel() for array in arrays]
    starts = run_starts(*flat) if flat[0].size >= _LONG else None
    if starts is None or 2 * len(starts) > flat[0].size:
        return function(*flat).reshape(arrays[0].shape)
    lengths = np.diff(starts, append=flat[0].size)
    return function(*(part[starts] for part in flat)).repeat(lengths).reshape(arrays[0].shape)


def run_starts(*vectors: Array) -> Indices:
    """Where any of them changes. Objects are compared by their addresses, which are the array's bytes."""
    marks = (np.frombuffer(v.tobytes(), np.intp) if v.dtype == object else v for v in vectors)
    changes = np.logical_or.reduce([mark[1:] != mark[:-1] for mark in marks])
    return np.flatnonzero(np.r_[len(vectors[0]) > 0, changes])


def equal(first: Rationals, second: Rationals) -> bool:
    if first is second or first.shape != second.shape:
        return first is second
    if object not in (first.dtype, second.dtype):
        return bool((first == second).all())
    return bool(by_runs(lambda a, b: as_fmpq(a) == as_fmpq(b), first, second).all())


def nearest_floats(values: Rationals) -> Floats:
    if values.dtype != object:
        return values
    return by_runs(lambda flat: np.fromiter(map(nearest_float, flat), float, len(flat)), values)


def over_common_denominator(values: Array) -> Scaled:
    """Of `fmpq` objects."""
    common = math.lcm(*_denominators(values))
    return by_runs(lambda flat: np.array([int((v * common).p) for v in flat], object), values), common


def scaled_sum(terms: Sequence[Scaled]) -> Scaled:
    common = math.lcm(*(denominator for _, denominator in terms))
    first, *others = (top if bottom == common else top * (common // bottom) for top, bottom in terms)
    return sum(others, first), common


def as_ints(whole: Array) -> Array:
    if whole.dtype == object:
        return whole
    return by_runs(lambda flat: np.fromiter(map(int, flat.tolist()), object, len(flat)), whole)


def _denominators(values: Array) -> set[int]:
    flat = values.ravel()
    return {int(value.q) for value in flat[run_starts(flat)]}


def _last_place(values: Floats) -> int:
    """The most binary places that one of them has."""
    blocks = np.array_split(values.ravel(), 1 + values.size // 2**15)  # which stay in the cache
    return -min(int(binary_parts(block[block != 0])[1].min(initial=0)) for block in blocks)


def _sums(left: Rationals, right: Rationals) -> Rationals:
    if left.dtype != object and right.dtype != object:
        with np.errstate(all="ignore"):
            total = left + right
            if ((total - left == right) & (total - right == left)).all():  # one difference is always exact
                return total
    return by_runs(lambda a, b: as_fmpq(a) + as_fmpq(b), left, right)


def as_fmpq(values: NDArray[Any]) -> NDArray[Any]:
    return by_runs(_each_as_fmpq, values)


def _each_as_fmpq(values: NDArray[Any]) -> NDArray[Any]:
    flat = values.tolist()
    if values.dtype == np.float64:
        exact = (fmpq(*value.as_integer_ratio()) for value in flat)
    elif set(map(type, flat)) <= {fmpq}:
        return values.astype(object, copy=False)
    else:
        exact = (to_fmpq(value) for value in flat)
    return np.fromiter(exact, object, len(flat))


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """The ranges with these starts and lengths, one after another."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def _narrowed(values: NDArray[Any]) -> Rationals:
    """From an array of `fmpq` or Fractions."""
    return by_runs(_each_narrowed, values)


def _each_narrowed(values: NDArray[Any]) -> Rationals:
    floats = []
    for value in values:
        nearest = nearest_float(value)
        if abs(nearest) == np.inf or nearest.as_integer_ratio() != (value.numerator, value.denominator):
            return as_fmpq(values)
        floats.append(nearest)
    return np.array(floats)


def products(left: Rationals, right: Rationals) -> Rationals:
    """Entry by entry, for arrays of one shape."""
    if left.dtype != object and right.dtype != object:
        (left_mantissa, left_exponent), (right_mantissa, right_exponent) = np.frexp(left), np.frexp(right)
        # Doubles hold the product if one factor is a power of two, or both have at most 26 bits.
        shifts = (np.abs(left_mantissa) == 0.5) | (np.abs(right_mantissa) == 0.5)
        short = (left_mantissa * 2**26 % 1 == 0) & (right_mantissa * 2**26 % 1 == 0)
        if ((shifts | short) & (np.abs(left_exponent + right_exponent) < 1000)).all():
            return left * right
        # A convolution repeats few products many times.
        pairs, copy_of = np.unique(left + 1j * right, return_inverse=True)
        return (as_fmpq(pairs.real) * as_fmpq(pairs.imag))[copy_of].reshape(left.shape)
    return by_runs(lambda a, b: as_fmpq(a) * as_fmpq(b), left, right)
