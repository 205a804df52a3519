"""One sample of a fixed batch, where the weights show that every sample goes alone through the same layers."""

import math
from dataclasses import replace

import numpy as np

from exactnn.network.graph import INPUT, OUTPUT, Network, Node, Tensors
from exactnn.network.operations import Activation, Grouped, Maximum, Operation, Product
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.matrix import Indices, Matrix
from exactnn.numbers.structured import Composition, Sum

_ANY = -1  # the sample of a constant unit, which all may use
Owners = dict[str, tuple[Indices, Indices]]  # for each node, the sample of each argument and of each unit


def one_sample(whole: Network) -> Network | None:
    """None unless all inputs and outputs share a first axis, along which they do not interact."""
    tensors = (*whole.input_tensors, *whole.output_tensors)
    [size, *others] = {shape[0] if shape else 1 for _, shape in tensors}
    if others or size < 2 or any(len(shape) < 2 for _, shape in whole.input_tensors):
        return None
    first = _repeated_layers(whole, size) if whole.is_structured and len(tensors) == 2 else None
    if first is None:
        owners = _owners(whole, size)
        first = _part(whole, owners, 0)
        if first is None or any(_part(whole, owners, sample) != first for sample in range(1, size)):
            return None
    note = f"The model has a fixed batch of {size}, whose samples do not interact; one sample is read."
    single = Network.from_nodes(whole.inputs // size, first).annotated(*whole.notes, note)
    return single.shaped(_single(whole.input_tensors), _single(whole.output_tensors), whole)


def _single(tensors: Tensors) -> Tensors:
    return tuple((name, (1, *shape[1:])) for name, shape in tensors)


def _owners(whole: Network, size: int) -> Owners:
    """A sample for each unit: the last that it depends on. This is a proposal, which `_part` checks."""
    inputs, outputs = (
        np.concatenate([np.arange(size).repeat(math.prod(shape[1:])) for _, shape in tensors])
        for tensors in (whole.input_tensors, whole.output_tensors)
    )
    owners = {INPUT: (inputs, inputs), OUTPUT: (outputs, outputs)}
    for node in whole.nodes[:-1]:
        of_arguments, of_units = _groups(node)
        samples = np.full(of_units[-1] + 1, _ANY)
        for parent, matrix in node.weights.items():
            np.maximum.at(samples, of_arguments[matrix.rows], owners[parent][1][matrix.columns])
        # Dead units depend on no sample. Where the others come in order, so do they.
        in_order = np.arange(len(samples)) * size // len(samples)
        if len(samples) % size == 0 and ((samples == _ANY) | (samples == in_order)).all():
            samples = in_order
        owners[node.name] = samples[of_arguments], samples[of_units]
    return owners


def _groups(node: Node) -> tuple[Indices, Indices]:
    """A group for each argument and each unit, such that a unit depends only on the arguments of its group."""
    units = np.arange(node.size)
    if isinstance(node.operation, Grouped):
        arguments = np.arange(len(node.operation.sizes)).repeat(node.operation.sizes)
        return arguments, units if isinstance(node.operation, Maximum) else arguments
    return np.tile(units, 2 if isinstance(node.operation, Product) else 1), units


def _part(whole: Network, owners: Owners, sample: int) -> list[Node] | None:
    """The layers of one sample, or None if they use a value of another."""
    kept = {name: [(side == sample) | (side == _ANY) for side in sides] for name, sides in owners.items()}
    nodes = []
    for node in whole.nodes:
        rows = np.flatnonzero(kept[node.name][0])
        if not len(rows):
            return None
        weights = {}
        for parent, matrix in node.weights.items():
            block, columns = matrix.take_rows(rows), kept[parent][1]
            if not columns[block.columns].all():
                return None
            places = np.cumsum(columns)[block.columns] - 1
            weights[parent] = Matrix((len(rows), columns.sum()), block.rows, places, block.values)
        operation = node.operation and _restricted(node.operation, rows)
        nodes.append(Node(node.name, weights, node.bias.take_rows(rows), operation, kept[node.name][1].sum()))
    return nodes


def _repeated_layers(whole: Network, size: int) -> list[Node] | None:
    """The layers of one sample, if each layer is that one repeated. Convolutions are not written out."""
    nodes = []
    for node in whole.nodes:
        weights = {parent: block for parent, m in node.weights.items() if (block := _block(m, size))}
        if len(weights) < len(node.weights) or node.size % size or isinstance(node.operation, Product):
            return None
        samples = np.arange(node.bias.shape[0]).reshape(size, -1)
        bias, *biases = map(node.bias.take_rows, samples)
        operation, *operations = (node.operation and _restricted(node.operation, rows) for rows in samples)
        is_whole = not isinstance(operation, Grouped) or sum(operation.sizes) == samples.shape[1]
        if not is_whole or any(b != bias for b in biases) or any(o != operation for o in operations):
            return None
        nodes.append(Node(node.name, weights, bias, operation, node.size // size))
    return nodes


def _block(matrix: Matrix, size: int) -> Matrix | None:
    """The matrix that this one has so many times along its diagonal, if there is one."""
    if isinstance(matrix, Convolution):
        samples, rest = divmod(matrix.samples, size)
        return None if rest else Convolution(matrix.windows, matrix.kernel, matrix.scale, samples)
    if isinstance(matrix, Composition | Sum):
        blocks = [block for operand in matrix.operands if (block := _block(operand, size))]
        return type(matrix)(blocks) if len(blocks) == len(matrix.operands) else None
    rows, columns = (length // size for length in matrix.shape)
    first = matrix.take_rows(np.arange(rows))
    if matrix.shape != (size * rows, size * columns) or first.columns.max(initial=0) >= columns:
        return None
    block = Matrix((rows, columns), first.rows, first.columns, first.values)
    repeated = Matrix.assemble(matrix.shape, [(k * rows, k * columns, block) for k in range(size)])
    return block if repeated == matrix else None


def _restricted(operation: Operation, rows: Indices) -> Operation:
    """The operation on these arguments, which make up whole groups."""
    if isinstance(operation, Grouped):
        sizes = np.array(operation.sizes)
        return replace(operation, sizes=tuple(sizes[np.isin(np.cumsum(sizes) - 1, rows)].tolist()))
    if isinstance(operation, Activation) and len(operation.functions) > 1:
        return replace(operation, functions=tuple(operation.functions[row] for row in rows))
    return operation
