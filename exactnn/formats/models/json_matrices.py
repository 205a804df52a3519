"""Matrices as our JSON format stores them: by their entries, or as convolutions, products and sums."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta

from exactnn.errors import InputError, LimitError
from exactnn.formats.limits import MAX_WEIGHTS, check_convolution, check_weights
from exactnn.formats.models.json_values import Number, Place, Size, Strict, fractions, spelled
from exactnn.formats.models.sliding import windows_of
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.matrix import Indices, Matrix, Rationals, rationals, run_starts
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.structured import MAX_PARTS, Composition, Sum

_READABLE = 256  # a matrix with at most this many entries is written as text
Parameters = tuple[str, ...] | None  # None where entries are no formulas
Steps = tuple[Annotated[int, Meta(ge=1, lt=2**31)], ...]


class Entries(Strict):
    """A matrix in row-major order: all its entries, or those at `places`."""

    places: list[Place] | None = None
    values: list[Number] | None = None
    float32: bytes | None = None
    float64: bytes | None = None
    repeat: Annotated[int, Meta(ge=1, le=MAX_WEIGHTS)] = 1  # each value stands for so many in turn

    @classmethod
    def of(cls, matrix: Matrix, may_repeat: bool = False) -> Self:
        places = matrix.rows * matrix.shape[1] + matrix.columns
        if matrix.is_symbolic:
            from exactnn.formats.properties.typed_parameters import spelled_weights

            return cls(places.tolist(), spelled_weights(matrix))
        size, values = matrix.shape[0] * matrix.shape[1], matrix.values
        sparse = 3 * matrix.nonzeros < size
        if not sparse:
            values = matrix.to_exact().ravel()
        listed = places.tolist() if sparse else None
        repeat = max(1, math.gcd(len(values), *_changes(values).tolist())) if may_repeat else 1
        values = values[::repeat]
        if len(values) <= _READABLE or not matrix.holds_floats:
            return cls(listed, spelled([to_fraction(value) for value in values.tolist()]), repeat=repeat)
        with np.errstate(over="ignore"):
            single = values.astype("<f4")
        if (single == values).all():
            return cls(listed, float32=single.tobytes(), repeat=repeat)
        return cls(listed, float64=values.astype("<f8").tobytes(), repeat=repeat)

    def matrix(self, rows: int, columns: int, parameters: Parameters = None) -> Matrix:
        match self.values, self.float32, self.float64:
            case list(numbers), None, None if parameters is not None:
                from exactnn.formats.properties.typed_parameters import read_weights

                values = np.fromiter(read_weights(numbers, parameters), object)
            case list(numbers), None, None:
                values = rationals(fractions(numbers))
            case None, bytes(data), None if len(data) % 4 == 0:
                values = np.frombuffer(data, "<f4")
            case None, None, bytes(data) if len(data) % 8 == 0:
                values = np.frombuffer(data, "<f8")
            case _:
                raise InputError(
                    "A matrix needs just one of values, float32 and float64, with whole numbers of bytes."
                )
        expected = rows * columns if self.places is None else len(self.places)
        if self.repeat > 1 and len(values) * self.repeat == expected:
            check_weights(expected)
            values = values.repeat(self.repeat)
        elif self.repeat > 1 or len(values) != expected:
            raise InputError(
                f"A {rows} by {columns} matrix has {len(values) * self.repeat} values, not {expected}; correct it."
            )
        places = np.arange(expected) if self.places is None else np.array(self.places, np.int64)
        if (np.diff(places) <= 0).any():
            raise InputError("The places of a matrix are not ascending; sort them.")
        if parameters is None or self.values is None:
            return Matrix.sparse((rows, columns), *np.divmod(places, columns), values)
        from exactnn.network.symbolic_matrix import gathered

        if len(places) and places[-1] >= rows * columns:
            raise InputError(f"An entry lies outside its {rows} by {columns} matrix.")
        return gathered((rows, columns), ((*divmod(k, columns), v) for k, v in zip(places.tolist(), values)))


def _changes(values: Rationals) -> Indices:
    starts = run_starts(values)
    return starts[1:][values[starts[1:]] != values[starts[:-1]]]


class _Convolution(Strict):
    groups: Size
    channels: tuple[Size, Size]  # out and in, of one group
    inputs: Steps
    outputs: Steps
    kernel: Steps
    strides: Steps
    dilations: Steps
    before: tuple[Annotated[int, Meta(ge=-(2**31), lt=2**31)], ...]
    weights: Entries
    scale: Entries | None = None
    transposed: bool = False
    samples: Size = 1

    @classmethod
    def of(cls, matrix: Convolution) -> Self:
        groups, outputs, inputs, _ = matrix.kernel.shape
        weights, scale = (
            None if part is None else Entries.of(Matrix.of(part.reshape(1, -1)), may_repeat=True)
            for part in (matrix.kernel, matrix.scale)
        )
        geometry: dict[str, Any] = asdict(matrix.windows) | {"weights": weights, "scale": scale}
        return cls(groups, (outputs, inputs), samples=matrix.samples, **geometry)

    @property
    def kernel_shape(self) -> tuple[int, int, int, int]:
        return self.groups, *self.channels, math.prod(self.kernel)

    def matrix(self) -> Convolution:
        sizes = self.inputs, self.outputs, self.kernel, self.strides, self.dilations, self.before
        if {*map(len, sizes)} != {max(1, len(self.inputs))}:
            raise InputError("A convolution needs each of its sizes for each axis; correct it.")
        kernel = self.weights.matrix(1, math.prod(self.kernel_shape)).to_exact().reshape(self.kernel_shape)
        scale = None if self.scale is None else self.scale.matrix(self.groups, self.channels[0]).to_exact()
        convolution = Convolution(windows_of(list(zip(*sizes)), self.transposed), kernel, scale, self.samples)
        check_convolution(convolution)
        return convolution


class Formula(Entries):
    """Entries, or else one of these. `sizes` are those between the factors of a product."""

    convolution: _Convolution | None = None
    product: Annotated[list[Formula], Meta(min_length=1)] | None = None
    sizes: list[Size] | None = None
    sum: Annotated[list[Formula], Meta(min_length=1)] | None = None

    @classmethod
    def of(cls, matrix: Matrix, may_repeat: bool = False) -> Self:
        if isinstance(matrix, Convolution):
            return cls(convolution=_Convolution.of(matrix))
        if not isinstance(matrix, Composition | Sum):
            return super().of(matrix, may_repeat)
        operands: list[Formula] = [cls.of(operand, may_repeat) for operand in matrix.operands]
        if isinstance(matrix, Sum):
            return cls(sum=operands)
        return cls(product=operands, sizes=[factor.shape[0] for factor in matrix.operands[1:]])

    def parts(self, depth: int = 0) -> Iterator[Formula]:
        if depth > MAX_PARTS:
            raise LimitError(f"A matrix is nested more than {MAX_PARTS} deep; flatten it.")
        if not (operands := self.product or self.sum):
            yield self
        for operand in operands or ():
            yield from operand.parts(depth + 1)

    @property
    def is_plain(self) -> bool:
        """Whether version 1 has it."""
        return self.repeat == 1 and (self.convolution, self.product, self.sizes, self.sum) == (None,) * 4

    @property
    def implied(self) -> int:
        """The weights that it stands for without listing them."""
        if self.convolution:
            return math.prod(self.convolution.kernel_shape)
        listed = len(self.values or ()) + len(self.float32 or b"") // 4 + len(self.float64 or b"") // 8
        return listed * (self.repeat - 1)

    def matrix(self, rows: int, columns: int, parameters: Parameters = None) -> Matrix:
        kinds = self.convolution, self.product, self.sum
        if kinds == (None, None, None) and self.sizes is None:
            return super().matrix(rows, columns, parameters)
        others = self.places, self.values, self.float32, self.float64
        is_sized = (
            len(self.sizes) + 1 == len(self.product or ()) if self.sizes is not None else not self.product
        )
        if (*kinds, *others).count(None) != 6 or not is_sized or self.repeat > 1:
            raise InputError(
                "A matrix is just one of: entries, a convolution, a sum, or a product with its sizes."
            )
        if sum(1 for _ in self.parts()) > MAX_PARTS:
            raise LimitError(f"A matrix has more than {MAX_PARTS} parts; multiply some out.")
        if self.convolution:
            if (matrix := self.convolution.matrix()).shape != (rows, columns):
                raise InputError(
                    f"A convolution has the shape {matrix.shape}, not {(rows, columns)}; correct it."
                )
            return matrix
        if self.product:
            shapes = pairwise([rows, *(self.sizes or ()), columns])
            return Composition([factor.matrix(*shape) for factor, shape in zip(self.product, shapes)])
        return Sum([term.matrix(rows, columns) for term in self.sum or ()])
