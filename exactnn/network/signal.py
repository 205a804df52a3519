"""Signals: the vectors from which a network is put together, by ordinary arithmetic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactnn.errors import InputError
from exactnn.network.activations import absolute, named
from exactnn.network.operations import Maximum, Operation, Product
from exactnn.numbers.algebraic import Algebraic
from exactnn.numbers.matrix import Matrix, as_fmpq, rationals
from exactnn.numbers.rational import is_symbolic
from exactnn.numbers.structured import placed
from exactnn.typing import Table


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """An operation applied to a signal; the input has neither."""

    size: int
    name: str | None = None
    operation: Operation | None = None
    argument: Signal | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Signal:
    """bias + Σ weights[layer] · layer. A layer stays in the network even if its weights are all zero."""

    weights: Mapping[Layer, Matrix]
    bias: Matrix  # one column

    __array_ufunc__ = None  # so that NumPy leaves `array @ signal` to this class

    @classmethod
    def input(cls, size: int) -> Signal:
        if size < 1:
            raise InputError("A network needs at least one input.")
        return cls._of(Layer(size))

    @classmethod
    def constant(cls, values: Any) -> Signal:
        return cls({}, matrix_of(_exact(values).reshape(-1, 1)))

    @classmethod
    def _of(cls, layer: Layer) -> Signal:
        return cls({layer: Matrix.identity(layer.size)}, Matrix.zeros(layer.size, 1))

    @classmethod
    def concatenate(cls, signals: Sequence[Signal | Table]) -> Signal:
        parts = [*map(_as_signal, signals)]
        *tops, size = accumulate(map(len, parts), initial=0)
        blocks: dict[Layer, list[tuple[int, int, Matrix]]] = {}
        for top, signal in zip(tops, parts):
            for layer, matrix in signal.weights.items():
                blocks.setdefault(layer, []).append((top, 0, matrix))
        weights = {layer: _assembled((size, layer.size), own) for layer, own in blocks.items()}
        return cls(weights, _assembled((size, 1), [(top, 0, s.bias) for top, s in zip(tops, parts)]))

    @classmethod
    def maximum(cls, *signals: Signal | Table, name: str | None = None) -> Signal:
        """The largest of the signals, coordinate by coordinate."""
        if not (parts := [*map(_as_signal, signals)]):
            raise InputError("Give at least one signal.")
        size = max(map(len, parts))
        stacked = cls.concatenate([part._spread(size) for part in parts])
        grouped = stacked[np.arange(len(stacked)).reshape(len(signals), size).T]
        return grouped.apply(Maximum((len(signals),) * size), name)

    @classmethod
    def minimum(cls, *signals: Signal | Table, name: str | None = None) -> Signal:
        return -cls.maximum(*(-_as_signal(signal) for signal in signals), name=name)

    def affine(self, weights: Any, bias: Any = None) -> Signal:
        matrix = matrix_of(weights)
        image = Signal({layer: matrix @ inner for layer, inner in self.weights.items()}, matrix @ self.bias)
        return image if bias is None else image + bias

    def apply(self, operation: Operation | str, name: str | None = None) -> Signal:
        """A new layer. Its name appears in the graph and in messages."""
        operation = named(operation) if isinstance(operation, str) else operation
        if not isinstance(operation, Operation):
            raise InputError(
                'The activation is unknown; give a name such as "tanh", or one of exactnn.activations.'
            )
        return Signal._of(Layer(operation.units(len(self)), name, operation, self))

    def sum(self) -> Signal:
        return self.affine(np.ones((1, len(self))))

    def __len__(self) -> int:
        return self.bias.shape[0]

    def __iter__(self) -> Iterator[Signal]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Signal:
        """The coordinates at an integer, a slice or an array of integers (in row-major order)."""
        return self.affine(Matrix.selection(np.arange(len(self))[index], len(self)))

    def __add__(self, other: Any) -> Signal:
        other = _as_signal(other)
        size = max(len(self), len(other))
        first, second = self._spread(size), other._spread(size)
        weights = dict(first.weights)
        for layer, matrix in second.weights.items():
            weights[layer] = weights[layer] + matrix if layer in weights else matrix
        return Signal(weights, first.bias + second.bias)

    def __mul__(self, other: Any) -> Signal:
        """By a number or a vector of numbers; by another signal it is a product layer."""
        if isinstance(other, Signal):
            size = max(len(self), len(other))
            return Signal.concatenate([self._spread(size), other._spread(size)]).apply(Product())
        factors = _exact(other).ravel()
        if len(factors) == 1:
            factors = np.repeat(factors, len(self))
        return self._spread(len(factors)).affine(_diagonal(factors))

    def __truediv__(self, other: Any) -> Signal:
        divisors = _exact(other).ravel()
        if (divisors == 0).any():
            raise InputError("A signal is divided by zero.")
        return self * (1 / (divisors if _holds_formulas(divisors) else as_fmpq(divisors)))

    def __abs__(self) -> Signal:
        return self.apply(absolute)

    def __repr__(self) -> str:
        return f"<Signal of size {len(self)}>"

    def __neg__(self) -> Signal:
        return Signal({layer: -matrix for layer, matrix in self.weights.items()}, -self.bias)

    def __sub__(self, other: Any) -> Signal:
        return self + -_as_signal(other)

    def __rsub__(self, other: Any) -> Signal:
        return -self + other

    def __rmatmul__(self, weights: Any) -> Signal:
        return self.affine(weights)

    __radd__ = __add__
    __rmul__ = __mul__

    def _spread(self, size: int) -> Signal:
        """Broadcast a single value."""
        if len(self) not in (1, size):
            raise InputError(f"Signals of {len(self)} and {size} values do not fit together.")
        return self if len(self) == size else self[np.zeros(size, np.int64)]


def _as_signal(value: Signal | Table) -> Signal:
    return value if isinstance(value, Signal) else Signal.constant(value)


def matrix_of(entries: Any) -> Matrix:
    """`Matrix.of`, where entries may also be formulas in parameters, or algebraic numbers."""
    if isinstance(entries, Matrix):
        return entries
    if not _holds_formulas(table := _exact(entries)):
        return Matrix.of(table)
    from exactnn.network.symbolic_matrix import from_table

    return from_table(table)


def _exact(entries: Any) -> NDArray[Any]:
    """The rationals, or else all as SymPy expressions."""
    first = entries[0] if isinstance(entries, list | tuple) and entries else entries
    if isinstance(first, Signal):
        raise InputError(
            "A constant is needed here, and no signal; `Signal.concatenate` joins a list of signals."
        )
    try:
        return rationals(entries)
    except InputError:
        table = np.array(entries, object)
        if not any(is_symbolic(value) or isinstance(value, Algebraic) for value in table.flat):
            raise
    from exactnn.network.symbolic_matrix import weight

    return np.fromiter(map(weight, table.flat), object).reshape(table.shape)


def _holds_formulas(exact: NDArray[Any]) -> bool:
    return exact.size > 0 and is_symbolic(exact.flat[0])


def _diagonal(exact: NDArray[Any]) -> Matrix:
    return matrix_of(np.diag(exact)) if _holds_formulas(exact) else Matrix.diagonal(exact)


def _assembled(shape: tuple[int, int], blocks: list[tuple[int, int, Matrix]]) -> Matrix:
    if not any(block.is_symbolic for _, _, block in blocks):
        return placed(shape, blocks)
    from exactnn.network.symbolic_matrix import assembled

    return assembled(shape, blocks)
