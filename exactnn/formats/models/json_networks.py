"""Our own JSON format, which loses nothing. docs/formats.md specifies it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from exactnn.errors import InputError
from exactnn.formats.files import naming, printable, read_text
from exactnn.formats.limits import check_weights
from exactnn.formats.models.json_values import (
    STORED,
    AnyOperation,
    Number,
    Place,
    Size,
    Strict,
    decoded_as,
    fractions,
    spelled,
)
from exactnn.formats.models.nnet import settled_notes
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix, rationals
from exactnn.numbers.rational import to_fraction

FORMAT, VERSION = "exactnn-network", 2  # a network with rational weights is written as version 1
_READABLE = 256  # a matrix with at most this many entries is written as text
Parameters = tuple[str, ...] | None  # None in version 1, which has no formulas


class _Entries(Strict):
    """A matrix in row-major order: all its entries, or those at `places`."""

    places: list[Place] | None = None
    values: list[Number] | None = None
    float32: bytes | None = None
    float64: bytes | None = None

    @classmethod
    def of(cls, matrix: Matrix) -> _Entries:
        places = matrix.rows * matrix.shape[1] + matrix.columns
        if matrix.is_symbolic:
            from exactnn.formats.properties.typed_parameters import spelled_weights

            return cls(places.tolist(), spelled_weights(matrix))
        size, values = matrix.shape[0] * matrix.shape[1], matrix.values
        sparse = 3 * matrix.nonzeros < size
        if not sparse:
            values = np.zeros(size, values.dtype)
            values[places] = matrix.values
        listed = places.tolist() if sparse else None
        if len(values) <= _READABLE or not matrix.holds_floats:
            return cls(listed, spelled([to_fraction(value) for value in values.tolist()]))
        with np.errstate(over="ignore"):
            single = values.astype("<f4")
        if (single == values).all():
            return cls(listed, float32=single.tobytes())
        return cls(listed, float64=values.astype("<f8").tobytes())

    def matrix(self, rows: int, columns: int, parameters: Parameters) -> Matrix:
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
        if len(values) != expected:
            raise InputError(
                f"A {rows} by {columns} matrix has {len(values)} values, not {expected}; correct it."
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


class _Node(Strict):
    name: str
    arguments: Size
    weights: dict[str, _Entries]
    bias: _Entries | None = None
    operation: AnyOperation | None = None


class _File(Strict):
    format: str
    version: int
    inputs: Size
    nodes: Annotated[list[_Node], Meta(min_length=1)]
    notes: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()


def to_json(network: Network) -> bytes:
    """With one node on each line."""
    notes = settled_notes(network)
    parameters = list(dict.fromkeys(map(str, network.parameters)))
    head = msgspec.json.encode(
        {"format": FORMAT, "version": VERSION if network.is_symbolic else 1}
        | ({"parameters": parameters} if parameters else {})
        | {"inputs": network.inputs, "notes": notes}
        | ({"classes": network.classes} if network.classes else {})
    )
    nodes = b",\n".join(msgspec.json.encode(_stored(node)) for node in network.nodes)
    return head.removesuffix(b"}") + b',"nodes":[\n' + nodes + b"\n]}\n"


def _stored(node: Node) -> _Node:
    weights = {parent: _Entries.of(matrix) for parent, matrix in node.weights.items()}
    operation = node.operation and STORED[type(node.operation)].of(node.operation)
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
        return from_json(text)


def from_json(text: str | bytes) -> Network:
    file = decoded_as(_File, text, FORMAT, VERSION, "a network")
    check_weights(4 * sum(node.arguments for node in file.nodes))
    if file.parameters and file.version < 2:
        raise InputError('A network with parameters has "version": 2; correct the file.')
    signals = {INPUT: Signal.input(file.inputs)}
    for node in file.nodes:
        with naming(f"Node {node.name!r}"):
            if node.name in signals or (node.operation is None) != (node is file.nodes[-1]):
                raise InputError("Give each node its own name, and all but the last an operation.")
            signals[node.name] = _signal(node, signals, file.parameters if file.version > 1 else None)
    network = Network(signals[INPUT], signals[node.name])
    return network.annotated(*map(printable, file.notes), classes=[*map(printable, file.classes)])


def _signal(node: _Node, signals: dict[str, Signal], parameters: Parameters) -> Signal:
    weights = {}
    for parent, entries in node.weights.items():
        if parent not in signals:
            raise InputError(f"{parent!r} is no earlier node; list parents first, and without cycles.")
        [layer] = signals[parent].weights
        weights[layer] = entries.matrix(node.arguments, layer.size, parameters)
    total = Signal(
        weights,
        node.bias.matrix(node.arguments, 1, parameters) if node.bias else Matrix.zeros(node.arguments, 1),
    )
    return total.apply(node.operation.operation(), node.name) if node.operation else total
