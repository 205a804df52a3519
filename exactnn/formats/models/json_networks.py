"""Our own JSON format, which loses nothing. docs/internals/files.md specifies it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from exactnn.errors import InputError
from exactnn.formats.files import naming, printable, read_text
from exactnn.formats.limits import check_maps, check_weights
from exactnn.formats.models.json_matrices import Formula, Parameters
from exactnn.formats.models.json_values import STORED, AnyOperation, Size, Strict, decoded_as
from exactnn.formats.models.nnet import settled_notes
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.structured import Structured

FORMAT, VERSION = "exactnn-network", 3  # a network is written in the lowest version that holds it
_SYMBOLIC = 2  # the version whose entries may be formulas in parameters


class _Node(Strict):
    name: str
    arguments: Size
    weights: dict[str, Formula]
    bias: Formula | None = None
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
    network = network.written if network.is_symbolic else network
    version = _SYMBOLIC if network.is_symbolic else VERSION if network.is_structured else 1
    notes = settled_notes(network)
    parameters = list(dict.fromkeys(map(str, network.parameters)))
    head = msgspec.json.encode(
        {"format": FORMAT, "version": version}
        | ({"parameters": parameters} if parameters else {})
        | {"inputs": network.inputs, "notes": notes}
        | ({"classes": network.classes} if network.classes else {})
    )
    nodes = b",\n".join(msgspec.json.encode(_stored(node, version == VERSION)) for node in network.nodes)
    return head.removesuffix(b"}") + b',"nodes":[\n' + nodes + b"\n]}\n"


def _stored(node: Node, may_repeat: bool) -> _Node:
    weights = {parent: Formula.of(matrix, may_repeat) for parent, matrix in node.weights.items()}
    operation = node.operation and STORED[type(node.operation)].of(node.operation)
    bias = Formula.of(node.bias, may_repeat) if node.bias.nonzeros else None
    return _Node(node.name, node.bias.shape[0], weights, bias, operation)


def read_json(path: Path) -> Network:
    text = read_text(path)
    with naming(repr(path.name)):
        return from_json(text)


def from_json(text: str | bytes) -> Network:
    file = decoded_as(_File, text, FORMAT, VERSION, "a network")
    check_weights(4 * sum(node.arguments for node in file.nodes))
    matrices = [m for node in file.nodes for m in (node.bias, *node.weights.values()) if m is not None]
    if file.version < VERSION and not all(matrix.is_plain for matrix in matrices):
        raise InputError(
            'A network with convolutions, products, sums or repeats has "version": 3; correct the file.'
        )
    check_weights(sum(part.implied for matrix in matrices for part in matrix.parts()) // 3)
    if file.parameters and file.version != _SYMBOLIC:
        raise InputError('A network with parameters has "version": 2; correct the file.')
    parameters = file.parameters if file.version == _SYMBOLIC else None
    signals = {INPUT: Signal.input(file.inputs)}
    for node in file.nodes:
        with naming(f"Node {node.name!r}"):
            if node.name in signals or (node.operation is None) != (node is file.nodes[-1]):
                raise InputError("Give each node its own name, and all but the last an operation.")
            signals[node.name] = _signal(node, signals, parameters)
    network = Network(signals[INPUT], signals[node.name])
    if file.version == VERSION:
        check_maps(network)
    return network.annotated(*map(printable, file.notes), classes=[*map(printable, file.classes)])


def _signal(node: _Node, signals: dict[str, Signal], parameters: Parameters) -> Signal:
    weights = {}
    for parent, entries in node.weights.items():
        if parent not in signals:
            raise InputError(f"{parent!r} is no earlier node; list parents first, and without cycles.")
        [layer] = signals[parent].weights
        weights[layer] = entries.matrix(node.arguments, layer.size, parameters)
    bias = node.bias.matrix(node.arguments, 1, parameters) if node.bias else Matrix.zeros(node.arguments, 1)
    if isinstance(bias, Structured):
        raise InputError("A bias is no convolution, product or sum; list its entries.")
    total = Signal(weights, bias)
    return total.apply(node.operation.operation(), node.name) if node.operation else total
