"""A classifier without its final softmax, log-softmax or sigmoid."""

from itertools import accumulate, pairwise

from flint import fmpq

from ..maps import Forms
from ..network import Form, Network, Node, Piecewise, Smooth
from ..reading import require

_ZERO = Piecewise([], [([fmpq()], [fmpq(1)])], [])


def in_logits(network: Network) -> Network:
    """Each output that is such a value, unchanged, becomes its argument. Nothing else may read those values."""
    logits: dict[int, Form] = {}
    nodes, start = [], network.inputs + 1

    def logit(form: Form) -> Form | None:
        return logits.get(min(form)) if [*form.values()] == [1] else None

    for node, is_hidden in zip(network.nodes, _hidden(network)):
        names = set() if is_hidden else {f.name if isinstance(f, Smooth) else None for f in node.functions}
        is_softmax = node.operation == "softmax" and node.base is None and not is_hidden
        is_squashing = names == {"sigmoid"} or is_softmax
        found = node.arguments if is_squashing else [z for z in map(logit, node.arguments) if z is not None]
        if is_squashing or (names == {"log"} and len(found) == node.size):
            logits |= enumerate(found, start)
            node = Node([{}] * node.size, "activation", [_ZERO] * node.size, [], None)
        nodes.append(node)
        start += node.size
    outputs = [form if (z := logit(form)) is None else z for form in network.nodes[-1].arguments]
    nodes.append(network.nodes[-1]._replace(arguments=outputs))
    is_final = all(logits.keys().isdisjoint(form) for node in nodes for form in node.arguments)
    require(is_final, "A softmax or sigmoid is not final, so the network has no logits.")
    return Network(network.inputs, nodes)


def _hidden(network: Network) -> list[bool]:
    """For each node but the last, whether some node reads it that is neither the output nor a logarithm."""
    *nodes, _ = network.nodes
    starts = [*accumulate((node.size for node in nodes), initial=network.inputs + 1)]
    readers = [node for node in nodes if node.functions[:1] != [Smooth("log", [])]]
    read = {k for node in readers for *_, own in Forms.of(node.arguments).edges for k in own.tolist()}
    return [not read.isdisjoint(range(*span)) for span in pairwise(starts)]
