"""Claims about the winning class, restated for the logits before a final softmax or sigmoid."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from exactnn.geometry.inequalities import Formula, Inequality
from exactnn.network.graph import Network, Node
from exactnn.network.logits import without_final_squashing
from exactnn.network.operations import Activation, Smooth, Softmax

Scale = tuple[object, ...]  # outputs on one scale are one increasing function of their logits

SIGMOID: Scale = ("sigmoid",)


def in_logits(
    networks: Sequence[Network], formula: Formula, inputs: int
) -> tuple[list[Network], Formula] | None:
    """Networks and a formula that mean exactly the same; None if the claim needs the squashed values."""
    if all(network.is_piecewise_linear for network in networks) or not all(map(has_logits, networks)):
        return None
    found = [scale for number, network in enumerate(networks) for scale in scales(network, number)]
    restated = _restated(formula, [None] * inputs + found)
    return None if restated is None else ([*map(without_final_squashing, networks)], restated)


def has_logits(network: Network) -> bool:
    """Whether each curved unit that an output reads is a final squashing, which nothing else reads.

    The checker takes each logarithm of a squashing for a final one, so a hidden one rules logits out.
    """
    bare = without_final_squashing(network)
    left = {node.name for node in bare.nodes}
    squashings = {
        node.name for node in bare.nodes if isinstance(node.operation, Softmax) or _is(node, "sigmoid")
    }
    if any(_is(node, "log") and not squashings.isdisjoint(node.weights) for node in bare.nodes):
        return False
    return bare.is_piecewise_linear or (bare is not network and left.isdisjoint(network.nodes[-1].weights))


def _is(node: Node, name: str) -> bool:
    return isinstance(node.operation, Activation) and node.operation.functions[0] == Smooth(name)


def scales(network: Network, number: int = 0) -> list[Scale | None]:
    """For each output, None unless it is squashed. The network `has_logits`."""
    nodes = {node.name: node for node in network.nodes}

    def of_arguments(node: Node) -> list[Scale | None]:
        found: list[Scale | None] = [None] * node.bias.shape[0]
        for name, weights in node.weights.items():
            if name in nodes and (own := of_values(nodes[name])):
                for row, column in zip(weights.rows.tolist(), weights.columns.tolist()):
                    found[row] = own[column]
        return found

    def of_values(node: Node) -> list[Scale]:
        match node.operation:
            case Softmax(sizes=sizes):
                return [(number, node.name, group) for group in np.repeat(range(len(sizes)), sizes).tolist()]
            case Activation(is_piecewise_linear=False, functions=[function]):
                if getattr(function, "name", None) == "sigmoid":
                    return [SIGMOID] * node.size
                return [(number, node.name, scale) for scale in of_arguments(node)]  # a logarithm
        return []

    return of_arguments(network.nodes[-1])


def _restated(formula: Formula, of_variables: list[Scale | None]) -> Formula | None:
    if not isinstance(formula, Inequality):
        parts = [own for part in formula.parts if (own := _restated(part, of_variables)) is not None]
        return type(formula)(tuple(parts)) if len(parts) == len(formula.parts) else None
    used = [of_variables[index] for index, _ in formula.terms]
    total = sum(factor for _, factor in formula.terms)
    if not any(used) or (len(used) == 2 and used[0] == used[1] and total == formula.constant == 0):
        return formula
    if used == [SIGMOID] and formula.constant == -total / 2:
        return Inequality(formula.terms, Fraction(0), formula.strict)
    return None
