"""Networks from weights and from other networks. Sums and multiples are `f + g` and `3 * f`."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from itertools import accumulate, pairwise

from exactnn.errors import InputError
from exactnn.network.activations import named, relu
from exactnn.network.graph import Network, require_network
from exactnn.network.operations import Operation
from exactnn.network.signal import Signal, matrix_of
from exactnn.numbers.matrix import Matrix
from exactnn.typing import Numbers, Table


def dense(layers: Sequence[tuple[Table, Table | None]], activation: Operation | str = relu) -> Network:
    """The network of affine layers with an activation after each but the last.

    Parameters
    ----------
    layers : Sequence[tuple[Table, Table | None]]
        Pairs (weights, bias), with one row of weights for each unit. One number is the bias of all units, and
        None is 0. A float is the binary number that it holds, so write "1/3" for a third.
    activation : Operation | str, optional
        One of `exactnn.activations`, or a name such as "tanh". By default ReLU.

    Examples
    --------
    >>> tent = exactnn.dense([([[1], [1]], [0, "-1/2"]), ([[2, -4]], 0)])
    >>> tent("1/3")
    (Fraction(2, 3),)
    """
    if not layers or any(not isinstance(layer, Sized) or len(layer) != 2 for layer in layers):
        raise InputError("Give at least one (weights, bias) pair, and one such pair for each layer.")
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
    """The composition: compose(f, g) is x ↦ f(g(x)). Adjacent affine maps merge.

    Parameters
    ----------
    *networks : Network
        Each has as many inputs as the next has outputs.

    Examples
    --------
    >>> tent = exactnn.constructions.sawtooth(1)
    >>> exactnn.pieces(exactnn.compose(tent, tent, tent), (0, 1)).count
    8
    """
    _require_networks(networks)
    signal = x = Signal.input(networks[-1].inputs)
    for network in reversed(networks):
        signal = network.of(signal)
    return Network(x, signal, _notes(networks))


def pair(*networks: Network, shared_input: bool = True) -> Network:
    """The networks side by side: x ↦ (f(x), g(x)).

    Parameters
    ----------
    *networks : Network
        Two or more, in the order of their outputs.
    shared_input : bool, optional
        If false, each has inputs of its own: (x, x') ↦ (f(x), g(x')).

    Examples
    --------
    >>> tent = exactnn.constructions.sawtooth(1)
    >>> exactnn.pair(tent, -tent)("1/4")
    (Fraction(1, 2), Fraction(-1, 2))
    """
    _require_networks(networks)
    sizes = [network.inputs for network in networks]
    x = Signal.input(sizes[0] if shared_input else sum(sizes))
    parts = [x if shared_input else x[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
    outputs = [network.of(part) for network, part in zip(networks, parts)]
    return Network(x, Signal.concatenate(outputs), _notes(networks))


def restrict(network: Network, origin: Numbers, *points: Numbers) -> Network:
    """The network on the line or plane through some points: t ↦ f(origin + Σ t_i (point_i − origin)).

    Parameters
    ----------
    network : Network
        f.
    origin, *points : Numbers
        Each has a number for each input.

    Examples
    --------
    >>> exactnn.restrict(exactnn.dense([([[1, 2]], 0)]), [0, 0], [1, 1])("1/2")
    (Fraction(3, 2),)
    """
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
