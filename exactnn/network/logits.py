"""A classifier without its final softmax or sigmoid, and the names of its classes."""

import math
from numbers import Real

import numpy as np

from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation, Smooth, Softmax
from exactnn.network.signal import Signal


def without_final_squashing(network: Network) -> Network:
    """The network with logits in place of outputs that come straight from a softmax, log-softmax or sigmoid.

    Parameters
    ----------
    network : Network
        One without such outputs is returned as it is. Any other result has no `path`.

    Examples
    --------
    >>> net = exactnn.dense([([[2]], 1), ([[1]], 0)], "sigmoid")
    >>> exactnn.without_final_squashing(net)(1)
    (Fraction(3, 1),)
    """
    *hidden, output = network.nodes
    squashing = {node.name for node in hidden if _is(node, "sigmoid") or _is_softmax(node)}
    logs = {
        node.name
        for node in hidden
        if _is(node, "log")
        and not node.bias.nonzeros
        and all(name in squashing and _is_passed_on(name, node) for name in node.weights)
    }
    final = [name for name in output.weights if name in squashing | logs and _is_passed_on(name, output)]
    if not final:
        return network
    x = Signal.input(network.inputs)
    signals, logits = {INPUT: x}, dict[str, Signal]()
    for node in hidden:
        argument = node.argument(signals)
        signals[node.name] = argument.apply(node.operation, node.name) if node.operation else argument
        logits[node.name] = node.argument(logits) if node.name in logs else argument
    result = output.argument(signals | {name: logits[name] for name in final})
    notes = [f"The outputs are logits: the final node {name!r} is left out." for name in final]
    return Network(x, result, [*network.notes, *notes]).annotated(classes=network.classes)


def class_name(label: object) -> str:
    """One text for labels that are equal, such as 2, 2.0 and NumPy's 2, or True and 1."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, Real) and label % 1 == 0:
        return str(math.floor(label))
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(label))


def _is(node: Node, name: str) -> bool:
    return isinstance(node.operation, Activation) and node.operation.functions == (Smooth(name),)


def _is_softmax(node: Node) -> bool:
    return isinstance(node.operation, Softmax) and node.operation.base is None


def _is_passed_on(name: str, child: Node) -> bool:
    """Whether each of the child's arguments that depends on this node is one of its values, unchanged."""
    weights = child.weights[name]
    others = [child.bias, *(matrix for parent, matrix in child.weights.items() if parent != name)]
    rows = set(weights.rows.tolist())
    alone = all(rows.isdisjoint(matrix.rows.tolist()) for matrix in others)
    return alone and len(rows) == weights.nonzeros and all(value == 1 for value in weights.values)
