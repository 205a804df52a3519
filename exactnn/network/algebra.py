"""Networks from weights and from other networks. Sums and multiples are `f + g` and `3 * f`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from exactnn.errors import InputError
from exactnn.network.activations import named, relu
from exactnn.network.graph import Network, require_network
from exactnn.network.operations import Operation
from exactnn.network.signal import Signal, matrix_of
from exactnn.numbers.matrix import Matrix


def dense(layers: Sequence[tuple[Any, Any]], activation: Operation | str = relu) -> Network:
    """From (weights, bias) pairs, one row of weights per unit. The activation follows all but the last."""
    if not layers:
        raise InputError("Give at least one (weights, bias) pair.")
    activation = named(activation) if isinstance(activation, str) else activation
    matrices = [matrix_of(weights) for weights, _ in layers]
    signal = x = Signal.input(matrices[0].shape[1])
    for number, (matrix, (_, bias)) in enumerate(zip(matrices, layers)):
        signal = (signal.apply(activation) if number else signal).affine(matrix, bias)
        if len(signal) != matrix.shape[0]:  # a single row was broadcast
            raise InputError(
                f"Layer {number} has {len(signal)} biases but one row of weights; transpose them."
            )
    return Network(x, signal)


def compose(*networks: Network) -> Network:
    """compose(f, g) is x ↦ f(g(x)). Adjacent affine maps merge."""
    _require_networks(networks)
    signal = x = Signal.input(networks[-1].inputs)
    for network in reversed(networks):
        signal = network.of(signal)
    return Network(x, signal, _notes(networks))


def pair(*networks: Network, shared_input: bool = True) -> Network:
    """The networks side by side: x ↦ (f(x), g(x)), or (x, x') ↦ (f(x), g(x')) without a shared input."""
    _require_networks(networks)
    sizes = [network.inputs for network in networks]
    x = Signal.input(sizes[0] if shared_input else sum(sizes))
    parts = [x if shared_input else x[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
    outputs = [network.of(part) for network, part in zip(networks, parts)]
    return Network(x, Signal.concatenate(outputs), _notes(networks))


def restrict(network: Network, origin: Any, *points: Any) -> Network:
    """On the line or plane through the points: t ↦ f(origin + Σ t_i (point_i − origin))."""
    require_network(network)
    start = network.point(origin)
    directions = [[end - begin for begin, end in zip(start, network.point(point))] for point in points]
    t = Signal.input(len(points))
    return Network(t, network.of(t.affine(Matrix.of(directions).T, start)), network.notes)


def _require_networks(networks: Sequence[Network]) -> None:
    if not networks:
        raise InputError("Give at least one network.")
    for network in networks:
        require_network(network)


def _notes(networks: Sequence[Network]) -> list[str]:
    return [note for network in networks for note in network.notes]
