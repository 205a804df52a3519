"""Tensors of exact values, and the few operations of which all ONNX operators are made."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from exactnn.errors import UnsupportedError
from exactnn.formats.limits import MAX_VALUES, MAX_WEIGHTS, check_shape, check_weights
from exactnn.network.operations import Maximum, Operation
from exactnn.network.signal import Signal
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix, as_fmpq, rationals
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.structured import Composition, Structured, product, product_size

Shape = Sequence[int]

# Among the coordinates of a signal, these stand for constants. Only a maximum can drop them again.
_MINUS_INFINITY, _PLUS_INFINITY = -1, -2
_MERGED = 2**21  # numbers, past which a product of two layers stays a product unless it is sparse
_MANY = 2**16  # weights
DIVIDES = "It divides by a value that depends on the input; only division by constants is read."
_PARAMETER = "A shape, index, kernel or other parameter must be constant, but this one depends on the input"


@dataclass(frozen=True, eq=False)
class Tensor:
    """A constant, whose `array` holds its values; or coordinates of `source`, whose numbers it holds.

    Either way, an operator that only moves entries is NumPy's function of that name on `array`.
    `dtype` is the ONNX element type, where an operator has set one. Truth values are 0 and 1.
    """

    array: Array
    source: Signal | None = None
    dtype: Any = None

    @classmethod
    def of(cls, signal: Signal, shape: Shape) -> Tensor:
        if signal.weights:
            return cls(np.arange(len(signal)).reshape(shape), signal)
        return cls(signal.bias.to_exact().reshape(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def values(self) -> Array:
        return self.constant(f"{_PARAMETER}; store it in the model.")

    def constant(self, refusal: str) -> Array:
        """Its values, or this message if it depends on the input."""
        if self.source is not None:
            raise UnsupportedError(refusal)
        return self.array

    @property
    def coordinates(self) -> Array:
        if self.array.min(initial=0) < 0:
            raise UnsupportedError(
                "An infinite constant is read only as a bound, or where a maximum or minimum ignores it; "
                "use a finite one."
            )
        return self.array

    @property
    def signal(self) -> Signal:
        """The entries in row-major order."""
        if self.source is None:
            return Signal.constant(self.array)
        if np.array_equal(self.coordinates.ravel(), np.arange(len(self.source))):
            return self.source
        return image(self.source, Matrix.selection(self.coordinates, len(self.source)))

    def moved(self, move: Callable[..., Any], *arguments: Any, **keywords: Any) -> Tensor:
        return replace(self, array=np.asarray(move(self.array, *arguments, **keywords)))

    def reshape(self, *shape: int) -> Tensor:
        return self.moved(np.reshape, shape)

    def spread(self, shape: Shape) -> Tensor:
        check_growth(shape, self.array)
        return self.moved(np.broadcast_to, shape)

    def take(self, indices: Array, axis: int) -> Tensor:
        check_shape([*np.delete(self.shape, axis), *indices.shape], MAX_WEIGHTS)
        return self.moved(np.take, indices, axis)

    def summed_into(self, places: Array, shape: Shape) -> Tensor:
        """The tensor of this shape in which each entry is added at its place, counted in row-major order."""
        check_shape(shape)
        gathering = Matrix.selection(places.reshape(self.shape), math.prod(shape)).T
        return Tensor.of(image(self.signal, gathering), shape)

    def apply(self, operation: Operation, name: str, shape: Shape | None = None) -> Tensor:
        """A new layer, or its exact values if this is a constant."""
        shape = self.shape if shape is None else shape
        if isinstance(operation, Maximum) and (lowest := self._is_minus_infinity().ravel()).any():
            sizes = np.add.reduceat(~lowest, operation.starts, dtype=int)
            if sizes.all():
                rest = self.moved(lambda array: array.ravel()[~lowest])
                if sizes.max() == 1:
                    return rest.reshape(*shape)
                return rest.apply(Maximum(tuple(sizes.tolist())), name, shape)
        if self.source is not None and self.array.size:
            return Tensor.of(self.signal.apply(operation, name), shape)
        return Tensor(rationals(operation([to_fraction(v) for v in self.array.flat])).reshape(shape))

    def _is_minus_infinity(self) -> Array:
        if self.source is not None:
            return np.asarray(self.array == _MINUS_INFINITY)
        return _infinite(self) & (self.array < 0)

    def __add__(self, other: Any) -> Tensor:
        first, second = broadcast(self, tensor(other))
        return Tensor.of(first.signal + second.signal, first.shape)

    def __neg__(self) -> Tensor:
        if self.source is None and _infinite(self).any():
            return Tensor(np.asarray(-self.array))
        if self.source is not None and (infinite := self.array < 0).any():
            swapped = np.where(infinite, _MINUS_INFINITY + _PLUS_INFINITY - self.array, self.array)
            return Tensor(swapped, -self.source)
        return Tensor.of(-self.signal, self.shape)

    def __sub__(self, other: Any) -> Tensor:
        return self + -tensor(other)

    def __mul__(self, factors: Any) -> Tensor:
        """By constants."""
        return weighted_sum(self, tensor(factors).values, 0)

    def __truediv__(self, divisors: Any) -> Tensor:
        values = rationals(tensor(divisors).constant(DIVIDES))
        if np.count_nonzero(values) < values.size:
            raise UnsupportedError("It divides by zero; correct the model.")
        return self * rationals(np.asarray(1 / as_fmpq(values)))


def tensor(value: Any) -> Tensor:
    """An attribute or a number as a constant."""
    return value if isinstance(value, Tensor) else Tensor(np.asarray(value))


def integers(value: Any) -> list[int]:
    """A list that one opset gives as an attribute and another as an input."""
    return [int(entry) for entry in tensor(value).values.flat]


def is_integer(dtype: Any) -> bool:
    """By name, since NumPy has no kind for ONNX's integers of 4 bits."""
    return "int" in dtype.name


def scalar(value: Any) -> Any:
    return tensor(value).values.item()


def check_growth(shape: Shape, *operands: Array) -> None:
    """A tensor may be past MAX_VALUES only if an operand is, as stored weights can be."""
    check_shape(shape, max([MAX_VALUES, *(operand.size for operand in operands)]))


def broadcast(*tensors: Tensor) -> list[Tensor]:
    shape = np.broadcast_shapes(*(part.shape for part in tensors))
    check_growth(shape, *(part.array for part in tensors))
    return [part.moved(np.broadcast_to, shape) for part in tensors]


def joined(join: Callable[[list[Array]], Array], tensors: Sequence[Tensor]) -> Tensor:
    """Entries of several tensors, moved into one by a function of their arrays."""
    check_weights(sum(part.array.size for part in tensors))
    if all(part.source is None for part in tensors):
        exact = any(part.array.dtype == object for part in tensors)
        return Tensor(join([as_fmpq(part.array) if exact else part.array for part in tensors]))
    numbers, signals, start = [], [], 0
    for part in tensors:
        infinite = _infinite(part)
        places = start + np.arange(part.array.size).reshape(part.shape)
        if infinite.any():
            codes = np.where(part._is_minus_infinity(), _MINUS_INFINITY, _PLUS_INFINITY)
            places = np.where(infinite, codes, places)
            part = replace(part, array=np.where(infinite, 0, part.array))
        numbers.append(places)
        signals.append(part.signal)
        start += part.array.size
    return Tensor(np.asarray(join(numbers)), Signal.concatenate(signals))


def _infinite(x: Tensor) -> Array:
    if x.source is not None:
        return np.asarray(x.array < 0)
    return np.asarray(np.isinf(x.array)) if x.array.dtype.kind == "f" else np.zeros(x.shape, bool)


def weighted_sum(x: Tensor, weights: Array, axes: int) -> Tensor:
    """x times the weights, broadcast together and summed over this many last axes."""
    shape = np.broadcast_shapes(x.shape, weights.shape)
    check_shape(shape, MAX_WEIGHTS)
    kept = shape[: len(shape) - axes]
    check_growth(kept, x.array, weights)
    source = x.source if x.source is not None else x.signal
    columns = x.coordinates if x.source is not None else np.arange(len(source)).reshape(x.shape)
    rows = np.arange(math.prod(kept)).reshape(kept + (1,) * axes)
    weights = rationals(weights)
    used = np.broadcast_to(weights.astype(bool), shape)
    entries = [np.broadcast_to(part, shape)[used] for part in (rows, columns, weights)]
    return Tensor.of(image(source, Matrix.sparse((rows.size, len(source)), *entries)), kept)


def image(signal: Signal, matrix: Matrix) -> Signal:
    """matrix · signal, within the limits."""
    return Signal({layer: _merged(matrix, m) for layer, m in signal.weights.items()}, matrix @ signal.bias)


def _merged(outer: Matrix, inner: Matrix) -> Matrix:
    """The two stay apart as factors if their product would be very large, or turn many doubles into fractions."""
    if any(m.is_identity or isinstance(m, Structured) for m in (outer, inner)):
        merged = outer @ inner
    elif any(
        m.nonzeros > _MANY and m.holds_floats and s.is_scaling and not s.holds_floats
        for m, s in permutations((outer, inner))
    ):
        merged = Composition([outer, inner])
    else:
        merged = product(outer, inner) if product_size(outer, inner) > _MERGED else outer @ inner
    check_weights(merged.stored)
    return merged
