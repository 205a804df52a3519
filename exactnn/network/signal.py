"""Signals: the vectors from which a network is put together, by ordinary arithmetic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exactnn.errors import InputError
from exactnn.network.activations import absolute, named
from exactnn.network.operations import Maximum, Operation, Product
from exactnn.numbers.algebraic import Algebraic
from exactnn.numbers.matrix import Indices, Matrix, as_fmpq, rationals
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
    """A vector inside a network, from which further ones are computed. Start from `Signal.input`.

    `+`, `-`, `*`, `/`, `abs`, `matrix @ signal` and indexing work as on a NumPy vector, and a single value is
    broadcast. A constant is a number or a list of them: a float is the binary number that it holds, text is what
    it spells, and a SymPy formula has parameters. Affine steps merge, and the others each add a layer.

    Attributes
    ----------
    weights, bias
        It is bias + Σ weights[layer] · layer. A layer stays even if its weights are all zero.

    Examples
    --------
    >>> x = exactnn.Signal.input(2)
    >>> hidden = x.affine([[1, 1], [1, -1]], [0, "1/3"]).apply("relu")
    >>> exactnn.Network(x, hidden[0] - 2 * hidden[1] + x[0])([1, 1])
    (Fraction(7, 3),)
    """

    weights: Mapping[Layer, Matrix]
    bias: Matrix  # one column

    __array_ufunc__ = None  # so that NumPy leaves `array @ signal` to this class

    @classmethod
    def input(cls, size: int) -> Signal:
        """The input of a network.

        Parameters
        ----------
        size : int
            How many values it has.

        Examples
        --------
        >>> exactnn.Signal.input(3)[1:]
        <Signal of size 2>
        """
        if not isinstance(size, Integral):
            raise InputError(
                f"A signal is a flat vector, so its size cannot be {size!r:.40}; give a whole number."
            )
        if size < 1:
            raise InputError("A network needs at least one input.")
        return cls._of(Layer(size))

    @classmethod
    def constant(cls, values: Table) -> Signal:
        """A signal that depends on nothing.

        Parameters
        ----------
        values : Table
            A number, or a list of them.

        Examples
        --------
        >>> exactnn.Signal.constant([1, "1/3"])
        <Signal of size 2>
        """
        return cls({}, matrix_of(_exact(values).reshape(-1, 1)))

    @classmethod
    def _of(cls, layer: Layer) -> Signal:
        return cls({layer: Matrix.identity(layer.size)}, Matrix.zeros(layer.size, 1))

    @classmethod
    def concatenate(cls, signals: Sequence[Signal | Table]) -> Signal:
        """The values of several signals, one after another.

        Parameters
        ----------
        signals : Sequence[Signal | Table]
            Signals and constants.

        Examples
        --------
        >>> x = exactnn.Signal.input(1)
        >>> exactnn.Network(x, exactnn.Signal.concatenate([x, -x, 1]))(2)
        (Fraction(2, 1), Fraction(-2, 1), Fraction(1, 1))
        """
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
        """The largest of several signals, coordinate by coordinate, as a new layer.

        Parameters
        ----------
        *signals : Signal | Table
            Signals and constants, of one size or single. `maximum(*x)` is the largest value of x.
        name : str, optional
            Of the layer.

        Examples
        --------
        >>> x = exactnn.Signal.input(2)
        >>> exactnn.Network(x, exactnn.Signal.maximum(x, 0))([-1, 2])
        (Fraction(0, 1), Fraction(2, 1))
        """
        if not (parts := [*map(_as_signal, signals)]):
            raise InputError("Give at least one signal.")
        size = max(map(len, parts))
        stacked = cls.concatenate([part._spread(size) for part in parts])
        grouped = stacked[np.arange(len(stacked)).reshape(len(signals), size).T]
        return grouped.apply(Maximum((len(signals),) * size), name)

    @classmethod
    def minimum(cls, *signals: Signal | Table, name: str | None = None) -> Signal:
        """The least of several signals, coordinate by coordinate, as a new layer.

        Parameters
        ----------
        *signals, name
            As for `maximum`.

        Examples
        --------
        >>> x = exactnn.Signal.input(2)
        >>> exactnn.Network(x, exactnn.Signal.minimum(*x))([-1, 2])
        (Fraction(-1, 1),)
        """
        return -cls.maximum(*(-_as_signal(signal) for signal in signals), name=name)

    def affine(self, weights: Table, bias: Table | None = None) -> Signal:
        """The signal weights · self + bias.

        Parameters
        ----------
        weights : Table
            One row for each new value, and one column for each present one.
        bias : Table, optional
            One for each row, or one for all.

        Examples
        --------
        >>> x = exactnn.Signal.input(2)
        >>> exactnn.Network(x, x.affine([[1, 2]], "1/2"))([1, 1])
        (Fraction(7, 2),)
        """
        matrix = matrix_of(weights)
        image = Signal({layer: matrix @ inner for layer, inner in self.weights.items()}, matrix @ self.bias)
        return image if bias is None else image + bias

    def apply(self, operation: Operation | str, name: str | None = None) -> Signal:
        """The values of a new layer that takes this signal.

        Parameters
        ----------
        operation : Operation | str
            One of `exactnn.activations`, or a name such as "relu" or "tanh".
        name : str, optional
            Of the layer, in the graph and in messages.

        Examples
        --------
        >>> x = exactnn.Signal.input(1)
        >>> list(exactnn.Network(x, x.apply(exactnn.activations.clip(0, 1), "hidden")).graph)
        ['input', 'hidden', 'output']
        """
        operation = named(operation) if isinstance(operation, str) else operation
        if not isinstance(operation, Operation):
            raise InputError(
                'The activation is unknown; give a name such as "tanh", or one of exactnn.activations.'
            )
        return Signal._of(Layer(operation.units(len(self)), name, operation, self))

    def sum(self) -> Signal:
        """The sum of its values.

        Examples
        --------
        >>> exactnn.Signal.input(3).sum()
        <Signal of size 1>
        """
        return self.affine(np.ones((1, len(self))))

    def __len__(self) -> int:
        return self.bias.shape[0]

    def __iter__(self) -> Iterator[Signal]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice | ArrayLike) -> Signal:
        """The coordinates at an integer, a slice or an array of integers (in row-major order)."""
        return self.affine(Matrix.selection(np.arange(len(self))[cast(Indices, index)], len(self)))

    def __add__(self, other: Signal | Table) -> Signal:
        other = _as_signal(other)
        size = max(len(self), len(other))
        first, second = self._spread(size), other._spread(size)
        weights = dict(first.weights)
        for layer, matrix in second.weights.items():
            weights[layer] = weights[layer] + matrix if layer in weights else matrix
        return Signal(weights, first.bias + second.bias)

    def __mul__(self, other: Signal | Table) -> Signal:
        """By a number or a vector of numbers; by another signal it is a product layer."""
        if isinstance(other, Signal):
            size = max(len(self), len(other))
            return Signal.concatenate([self._spread(size), other._spread(size)]).apply(Product())
        factors = _exact(other).ravel()
        if len(factors) == 1:
            factors = np.repeat(factors, len(self))
        return self._spread(len(factors)).affine(_diagonal(factors))

    def __truediv__(self, other: Table) -> Signal:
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

    def __sub__(self, other: Signal | Table) -> Signal:
        return self + -_as_signal(other)

    def __rsub__(self, other: Table) -> Signal:
        return -self + other

    def __rmatmul__(self, weights: Table) -> Signal:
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
            "A constant is needed here. No signal can divide, and `Signal.concatenate` joins a list of them."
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
