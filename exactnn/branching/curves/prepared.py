"""The same function from layers that each apply one function of one argument."""

from functools import lru_cache

import numpy as np

from exactnn.errors import UnsupportedError
from exactnn.network.activations import piecewise, smooth
from exactnn.network.algebra import restrict
from exactnn.network.graph import Network
from exactnn.network.operations import Activation, Maximum, Operation, Product, Softmax
from exactnn.network.rectifier import is_relu, rectified
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.piecewise.piecewise import Piecewise

_SQUARE = piecewise(Piecewise.identity() ** 2, "square")


@lru_cache(maxsize=2)
def prepared(network: Network) -> Network:
    """Whatever is continuous and piecewise linear becomes ReLUs. A network that needs no change is kept."""
    if network.is_piecewise_linear:
        return rectified(network)
    if all(node.operation is None or _is_ready(node.operation) for node in network.nodes):
        return network
    x = Signal.input(network.inputs)
    return Network(x, network.of(x, _applied), network.notes)


def on_parameters(network: Network, corners: Matrix) -> Network:
    """From the parameters of a segment or a triangle to its inputs, and then the outputs."""
    x = Signal.input(network.inputs)
    return restrict(Network(x, Signal.concatenate([x, network.of(x)])), *corners.T.tolist())


def _is_ready(operation: Operation) -> bool:
    if not isinstance(operation, Activation) or len(set(operation.functions)) > 1:
        return False
    return is_relu(operation) or not _is_rectifiable(operation)


def _is_rectifiable(activation: Activation) -> bool:
    return all(isinstance(f, Piecewise) and f.is_linear and f.is_continuous for f in activation.functions)


def _applied(signal: Signal, operation: Operation, name: str) -> Signal:
    match operation:
        case _ if _is_ready(operation):
            return signal.apply(operation, name)
        case Activation() if _is_rectifiable(operation):
            return _as_relus(operation, len(signal), name).of(signal)
        case Activation(functions=functions):
            groups = [[k for k, f in enumerate(functions) if f == own] for own in dict.fromkeys(functions)]
            parts = [_applied(signal[k], Activation(name, (functions[k[0]],)), name) for k in groups]
            return Signal.concatenate(parts)[np.argsort(np.concatenate(groups))]
        case Maximum():
            return _as_relus(operation, len(signal), name).of(signal)
        case Softmax(sizes=sizes, base=None):
            # log(exp a + exp b) = a + softplus(b − a), which stays small where the exponentials do not.
            knockout = _as_relus(Maximum(sizes), len(signal), name)
            logs = knockout.of(signal, lambda gap, *_: gap.apply(smooth("softplus"), name))
            return (signal - logs[np.repeat(np.arange(len(sizes)), sizes)]).apply(smooth("exp"), name)
        case Product():
            left, right = signal[: len(signal) // 2], signal[len(signal) // 2 :]
            squares = Signal.concatenate([left + right, left - right]).apply(_SQUARE, name)
            return (squares[: len(left)] - squares[len(left) :]) / 4
    raise UnsupportedError(f"Node {name!r} ({operation.kind}) has no linear bounds; {operation.advice}.")


def _as_relus(operation: Operation, arguments: int, name: str) -> Network:
    z = Signal.input(arguments)
    return rectified(Network(z, z.apply(operation, name)))
