"""Our own JSON format, which loses nothing. docs/formats.md specifies it."""

from __future__ import annotations

from fractions import Fraction
from functools import reduce
from itertools import pairwise
from operator import or_
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from msgspec import Meta

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.exact.matrix import Matrix, rationals
from exactnn.exact.piecewise import Piece, Piecewise
from exactnn.exact.rational import exact_text, to_fraction
from exactnn.formats.files import naming, printable, read_text
from exactnn.formats.limits import MAX_VALUES, check_weights, file_number
from exactnn.formats.nnet import settled_notes
from exactnn.network import operations
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.signal import Signal

FORMAT, VERSION = "exactnn-network", 1
_READABLE = 256  # a matrix with at most this many entries is written as text

Size = Annotated[int, Meta(ge=1, le=MAX_VALUES)]
Place = Annotated[int, Meta(ge=0, le=MAX_VALUES**2)]
Number = Any  # an integer, or text; the decoder leaves a JSON decimal as the text that spells it


class _Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


def _fractions(numbers: list[Number]) -> tuple[Fraction, ...]:
    if any(type(number) not in (int, str) for number in numbers):
        raise InputError('A value is not a number; write it like 2, 0.1 or "1/3".')
    return tuple(Fraction(n) if isinstance(n, int) else file_number(n) for n in numbers)


def _numbers(values: Any) -> list[Number]:
    if not all(isinstance(value, Fraction | int) for value in values):
        raise UnsupportedError("An activation has an irrational breakpoint or value, which no file holds.")
    return [int(v) if v.denominator == 1 and abs(v) < 2**53 else exact_text(v) for v in values]


class _Entries(_Strict):
    """A matrix in row-major order: all its entries, or those at `places`."""

    places: list[Place] | None = None
    values: list[Number] | None = None
    float32: bytes | None = None
    float64: bytes | None = None

    @classmethod
    def of(cls, matrix: Matrix) -> _Entries:
        size, values = matrix.shape[0] * matrix.shape[1], matrix.values
        places = matrix.rows * matrix.shape[1] + matrix.columns
        sparse = 3 * matrix.nonzeros < size
        if not sparse:
            values = np.zeros(size, values.dtype)
            values[places] = matrix.values
        listed = places.tolist() if sparse else None
        if len(values) <= _READABLE or not matrix.holds_floats:
            return cls(listed, _numbers([to_fraction(value) for value in values.tolist()]))
        with np.errstate(over="ignore"):
            single = values.astype("<f4")
        if (single == values).all():
            return cls(listed, float32=single.tobytes())
        return cls(listed, float64=values.astype("<f8").tobytes())

    def matrix(self, rows: int, columns: int) -> Matrix:
        match self.values, self.float32, self.float64:
            case list(numbers), None, None:
                values = rationals(_fractions(numbers))
            case None, bytes(data), None if len(data) % 4 == 0:
                values = np.frombuffer(data, "<f4")
            case None, None, bytes(data) if len(data) % 8 == 0:
                values = np.frombuffer(data, "<f8")
            case _:
                raise InputError(
                    "A matrix needs just one of values, float32 and float64, with whole numbers of bytes."
                )
        expected = rows * columns if self.places is None else len(self.places)
        if len(values) != expected:
            raise InputError(
                f"A {rows} by {columns} matrix has {len(values)} values, not {expected}; correct it."
            )
        places = np.arange(expected) if self.places is None else np.array(self.places, np.int64)
        if (np.diff(places) <= 0).any():
            raise InputError("The places of a matrix are not ascending; sort them.")
        return Matrix.sparse((rows, columns), *np.divmod(places, columns), values)


class _Piece(_Strict):
    numerator: list[Number]
    denominator: list[Number] | None = None


class _Piecewise(_Strict, tag="piecewise"):
    breakpoints: list[Number]
    pieces: list[_Piece]
    values: list[Number]

    @classmethod
    def of(cls, function: Piecewise) -> _Piecewise:
        pieces = [
            _Piece(
                _numbers(piece.numerator), None if piece.denominator == (1,) else _numbers(piece.denominator)
            )
            for piece in function.pieces
        ]
        return cls(_numbers(function.breakpoints), pieces, _numbers(function.values))

    def function(self) -> Piecewise:
        points, values = _fractions(self.breakpoints), _fractions(self.values)
        parts = [
            (_fractions(p.numerator), _fractions([1] if p.denominator is None else p.denominator))
            for p in self.pieces
        ]
        if not len(points) == len(values) == len(parts) - 1 or any(a >= b for a, b in pairwise(points)):
            raise InputError("Give ascending breakpoints, a value at each, and one more piece.")
        if not all(any(denominator) for _, denominator in parts):
            raise InputError("A piece has the denominator 0; correct it.")
        return Piecewise(points, tuple(Piece(*part) for part in parts), values)


class _Smooth(_Strict, tag="smooth"):
    name: str
    parameters: list[Number] = []

    def function(self) -> operations.Smooth:
        from exactnn.network.smooth import formula

        function = operations.Smooth(self.name, _fractions(self.parameters))
        formula(function, 1)  # refuses an unknown name or too many parameters
        return function


class _Operation(_Strict):
    """To store a new operation, add a subclass of this one."""

    stores: ClassVar[type[operations.Operation]]

    @classmethod
    def of(cls, operation: Any) -> _Operation:
        return cls(**{field: getattr(operation, field) for field in cls.__struct_fields__})

    def operation(self) -> operations.Operation:
        return self.stores(**msgspec.structs.asdict(self))


class _Maximum(_Operation, tag="max"):
    stores = operations.Maximum
    sizes: tuple[Size, ...]


class _Product(_Operation, tag="product"):
    stores = operations.Product


class _Softmax(_Operation, tag="softmax"):
    stores = operations.Softmax
    sizes: tuple[Size, ...]
    base: Number = None

    @classmethod
    def of(cls, operation: operations.Softmax) -> _Softmax:
        return cls(operation.sizes, None if operation.base is None else _numbers([operation.base])[0])

    def operation(self) -> operations.Softmax:
        return operations.Softmax(self.sizes, None if self.base is None else _fractions([self.base])[0])


class _Activation(_Operation, tag="activation"):
    stores = operations.Activation
    name: str
    functions: list[_Piecewise | _Smooth]
    units: list[Place] | None = None  # for each unit, which function it has

    @classmethod
    def of(cls, operation: operations.Activation) -> _Activation:
        distinct = {id(function): function for function in operation.functions}
        numbers = {key: number for number, key in enumerate(distinct)}
        functions = [
            _Piecewise.of(f) if isinstance(f, Piecewise) else _Smooth(f.name, _numbers(f.parameters))
            for f in distinct.values()
        ]
        repeats = len(distinct) < len(operation.functions)
        return cls(
            operation.name, functions, [numbers[id(f)] for f in operation.functions] if repeats else None
        )

    def operation(self) -> operations.Activation:
        functions = [stored.function() for stored in self.functions]
        units = range(len(functions)) if self.units is None else self.units
        if max(units, default=0) >= len(functions):
            raise InputError("A unit has no function; list one for each number in units.")
        return operations.Activation(printable(self.name), tuple(functions[unit] for unit in units))


_STORED = {kind.stores: kind for kind in _Operation.__subclasses__()}
AnyOperation: Any = reduce(or_, _STORED.values())


class _Node(_Strict):
    name: str
    arguments: Size
    weights: dict[str, _Entries]
    bias: _Entries | None = None
    operation: AnyOperation | None = None


class _Header(msgspec.Struct):
    format: Any = None
    version: Any = None


class _File(_Strict):
    format: str
    version: int
    inputs: Size
    nodes: Annotated[list[_Node], Meta(min_length=1)]
    notes: list[str] = []


def to_json(network: Network) -> bytes:
    """With one node on each line."""
    notes = settled_notes(network)
    head = msgspec.json.encode(
        {"format": FORMAT, "version": VERSION, "inputs": network.inputs, "notes": notes}
    )
    nodes = b",\n".join(msgspec.json.encode(_stored(node)) for node in network.nodes)
    return head.removesuffix(b"}") + b',"nodes":[\n' + nodes + b"\n]}\n"


def _stored(node: Node) -> _Node:
    weights = {parent: _Entries.of(matrix) for parent, matrix in node.weights.items()}
    operation = node.operation and _STORED[type(node.operation)].of(node.operation)
    return _Node(
        node.name,
        node.bias.shape[0],
        weights,
        _Entries.of(node.bias) if node.bias.nonzeros else None,
        operation,
    )


def read_json(path: Path) -> Network:
    text = read_text(path)
    with naming(repr(path.name)):
        file = _decoded(text)
        check_weights(4 * sum(node.arguments for node in file.nodes))
        signals = {INPUT: Signal.input(file.inputs)}
        for node in file.nodes:
            with naming(f"Node {node.name!r}"):
                if node.name in signals or (node.operation is None) != (node is file.nodes[-1]):
                    raise InputError("Give each node its own name, and all but the last an operation.")
                signals[node.name] = _signal(node, signals)
        return Network(signals[INPUT], signals[node.name], [printable(note) for note in file.notes])


def _decoded(text: str) -> _File:
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format != FORMAT:
            raise InputError(f'This JSON has no "format": "{FORMAT}"; give a network that exactnn saved.')
        if header.version != VERSION:
            raise UnsupportedError(f"Its version is {header.version!r:.20}, not {VERSION}; upgrade exactnn.")
        return msgspec.json.Decoder(_File, float_hook=str).decode(text)
    except msgspec.DecodeError as error:
        raise InputError(f"{printable(str(error))[:200]}; correct the file or save it again.") from None
    except RecursionError:
        raise LimitError("The JSON is nested too deep; give a network that exactnn saved.") from None


def _signal(node: _Node, signals: dict[str, Signal]) -> Signal:
    weights = {}
    for parent, entries in node.weights.items():
        if parent not in signals:
            raise InputError(f"{parent!r} is no earlier node; list parents first, and without cycles.")
        [layer] = signals[parent].weights
        weights[layer] = entries.matrix(node.arguments, layer.size)
    total = Signal(
        weights, node.bias.matrix(node.arguments, 1) if node.bias else Matrix.zeros(node.arguments, 1)
    )
    return total.apply(node.operation.operation(), node.name) if node.operation else total
