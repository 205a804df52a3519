"""The same function from simpler units: maxima, or all continuous piecewise-linear units, as ReLUs."""

from collections.abc import Callable
from fractions import Fraction
from itertools import cycle, pairwise

import numpy as np

from exactnn.errors import UnsupportedError
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.operations import Activation, Maximum, Operation
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix, ranges
from exactnn.piecewise.piecewise import Piecewise


def without_maxima(network: Network) -> Network:
    """Each maximum becomes a knockout tournament of max(a, b) = a + relu(b − a)."""
    return _rewritten(network, _maximum_as_relus, lambda operation: isinstance(operation, Maximum))


def rectified(network: Network) -> Network:
    """With ReLU units and skip connections only. A network that has only those is returned as it is."""
    network.require_piecewise_linear()
    return _rewritten(without_maxima(network), _activation_as_relus, lambda operation: not is_relu(operation))


def is_relu(operation: Operation) -> bool:
    return isinstance(operation, Activation) and operation.is_relu


def has_jumps(network: Network) -> bool:
    activations = (node.operation for node in network.nodes if isinstance(node.operation, Activation))
    return any(
        isinstance(f, Piecewise) and not f.is_continuous for a in activations for f in set(a.functions)
    )


def _rewritten(
    network: Network, rewrite: Callable[..., Signal], wanted: Callable[[Operation], bool]
) -> Network:
    if not any(node.operation and wanted(node.operation) for node in network.nodes):
        return network

    def apply(signal: Signal, operation: Operation, name: str) -> Signal:
        return rewrite(signal, operation, name) if wanted(operation) else signal.apply(operation, name)

    x = Signal.input(network.inputs)
    return Network(x, network.of(x, apply), network.notes)


def _maximum_as_relus(signal: Signal, maximum: Maximum, name: str) -> Signal:
    sizes = np.array(maximum.sizes)
    while sizes.max() > 1:
        starts, kept, pairs = np.cumsum(sizes) - sizes, (sizes + 1) // 2, sizes // 2
        # In each group, argument i meets argument i + kept.
        gains = (signal[ranges(starts + kept, pairs)] - signal[ranges(starts, pairs)]).apply(relu, name)
        places = Matrix.selection(ranges(np.cumsum(kept) - kept, pairs), kept.sum()).T
        signal, sizes = signal[ranges(starts, kept)] + gains.affine(places), kept
    return signal


def _activation_as_relus(signal: Signal, activation: Activation, name: str) -> Signal:
    """f(z) = (its leftmost line) + Σ (change of slope at b) · relu(z − b)."""
    leftmost: list[tuple[Fraction, Fraction]] = []
    kinks: list[tuple[int, Fraction, Fraction]] = []
    for unit, function in zip(range(len(signal)), cycle(activation.functions)):
        if not isinstance(function, Piecewise) or not function.is_continuous:
            raise UnsupportedError(
                f"Node {name!r} ({activation.kind}) jumps, so ReLU units cannot express it."
            )
        lines = [line for piece in function.pieces if (line := piece.line)]
        leftmost.append(lines[0])
        kinks += [
            (unit, b, right[0] - left[0]) for (b, _), (left, right) in zip(function.knots, pairwise(lines))
        ]
    slopes, intercepts = zip(*leftmost)
    result = signal * slopes + intercepts if any(slopes) else Signal.constant(intercepts)
    if not kinks:
        return result
    units, points, changes = zip(*kinks)
    weights = Matrix.sparse((len(signal), len(kinks)), units, range(len(kinks)), changes)
    return result + (signal[list(units)] - points).apply(relu, name).affine(weights)
