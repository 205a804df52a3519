"""Strictly layered ReLU networks. A value that must outlast a layer travels through units of its own."""

from itertools import accumulate, pairwise

from exactnn.constructions.opaque import Placeholder, Scaled
from exactnn.errors import InputError, UnsupportedError
from exactnn.network.activations import relu
from exactnn.network.graph import INPUT, Network, require_network
from exactnn.network.operations import Operation
from exactnn.network.rectifier import is_relu
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix

NOTHING = Signal({}, Matrix.zeros(0, 1))


def layer(*arguments: Signal) -> list[Signal]:
    """The ReLU of each argument, all in one layer.

    Parameters
    ----------
    *arguments : Signal
        Signals, which may be empty.

    Examples
    --------
    >>> x = exactnn.Signal.input(1)
    >>> up, down = exactnn.constructions.layer(x, -x)
    >>> exactnn.info(exactnn.Network(x, up + down)).size
    (2, 2, 2)
    """
    units = Signal.concatenate(arguments).apply(relu)
    return split(units, *map(len, arguments))


def split(signal: Signal, *sizes: int) -> list[Signal]:
    ends = pairwise(accumulate(sizes, initial=0))
    return [signal[start:stop] if stop > start else NOTHING for start, stop in ends]


def carrying(network: Network, signal: Signal, carried: Signal) -> tuple[Signal, Signal]:
    """The network applied to the signal, with values ≥ 0 that travel through each of its ReLU layers."""

    def apply(argument: Signal, operation: Operation, name: str) -> Signal:
        nonlocal carried
        if len(carried) and isinstance(operation, Placeholder) and not isinstance(operation, Scaled):
            raise UnsupportedError("Values cannot travel past an unknown number of layers; fix that number.")
        if operation != relu:
            return argument.apply(operation)
        units, carried = layer(argument, carried)
        return units

    return network.of(signal, apply), carried


def layered_pair(
    first: Network, second: Network, shared_input: bool = False, carry_outputs: bool = False
) -> Network:
    """Two layered ReLU networks side by side, as one.

    The shallower one's last hidden layer travels on. So for depths L1 ≥ L2 ≥ 2 the size is at most
    (L1, W1 + W2, N1 + N2 + (L1 − L2)·W2).

    Parameters
    ----------
    first : Network
        The network of the first outputs.
    second : Network
        The network of the other outputs.
    shared_input : bool, optional
        Both read the same inputs.
    carry_outputs : bool, optional
        Let the outputs y travel in its place, as σ(y) and σ(−y).

    Examples
    --------
    >>> from exactnn.constructions import layered_pair, sawtooth, square
    >>> layered_pair(square(3), sawtooth(1))(["1/2", "1/2"])
    (Fraction(1, 4), Fraction(1, 1))
    """
    x, outputs = _in_step(first, second, shared_input, carry_outputs)
    return Network(x, Signal.concatenate(outputs), first.notes + second.notes)


def layered_sum(
    first: Network, second: Network, shared_input: bool = False, carry_outputs: bool = False
) -> Network:
    """The sum of two layered ReLU networks, of the size of their pair.

    Parameters
    ----------
    first : Network
        A network.
    second : Network
        A network with as many outputs.
    shared_input : bool, optional
        Both read the same inputs.
    carry_outputs : bool, optional
        Let the shallower one's outputs travel, not its last hidden layer.

    Examples
    --------
    >>> from exactnn.constructions import layered_sum, sawtooth, square
    >>> layered_sum(square(3), sawtooth(1), shared_input=True)("1/2")
    (Fraction(5, 4),)
    """
    x, (left, right) = _in_step(first, second, shared_input, carry_outputs)
    if first.outputs != second.outputs:
        raise InputError(f"The networks have {first.outputs} and {second.outputs} outputs; make them equal.")
    return Network(x, left + right, first.notes + second.notes)


def _in_step(
    first: Network, second: Network, shared: bool, carry_outputs: bool
) -> tuple[Signal, list[Signal]]:
    require_network(first)
    require_network(second)
    if shared and first.inputs != second.inputs:
        raise InputError(f"The networks have {first.inputs} and {second.inputs} inputs; they cannot share.")
    x = Signal.input(first.inputs if shared else first.inputs + second.inputs)
    signals = [x, x] if shared else split(x, first.inputs, second.inputs)
    depth = max(len(first.nodes), len(second.nodes))
    chains = [_deepened(affine_maps(network), depth, carry_outputs) for network in (first, second)]
    for level, maps in enumerate(zip(*chains)):
        signals = layer(*signals) if level else signals
        signals = [
            signal.affine(weights) + Signal({}, bias) for signal, (weights, bias) in zip(signals, maps)
        ]
    return x, signals


def affine_maps(network: Network) -> list[tuple[Matrix, Matrix]]:
    """The weights and bias of each layer of a strictly layered ReLU network."""
    parents = [INPUT, *(node.name for node in network.nodes)]
    for parent, node in zip(parents, network.nodes):
        if list(node.weights) != [parent] or (node.operation and not is_relu(node.operation)):
            raise UnsupportedError(f"Node {node.name!r} is not the next ReLU layer; use `exactnn.pair`.")
    return [(node.weights[parent], node.bias) for parent, node in zip(parents, network.nodes)]


def _deepened(
    maps: list[tuple[Matrix, Matrix]], depth: int, carry_outputs: bool
) -> list[tuple[Matrix, Matrix]]:
    """The same function with more layers, by σ∘σ = σ and y = σ(y) − σ(−y)."""
    *hidden, (weights, bias) = maps
    if len(maps) < depth and (carry_outputs or not hidden):
        size = weights.shape[0]
        unit = Matrix.identity(size)
        signs = Matrix.assemble((2 * size, size), [(0, 0, unit), (size, 0, -unit)])
        hidden.append((signs @ weights, signs @ bias))
        weights, bias = signs.T, Matrix.zeros(size, 1)
    copy = Matrix.identity(weights.shape[1]), Matrix.zeros(weights.shape[1], 1)
    return [*hidden, *[copy] * (depth - 1 - len(hidden)), (weights, bias)]
