"""Claims about the winning class, restated for the logits before a final softmax or sigmoid."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from exactnn.errors import UnsupportedError
from exactnn.geometry.inequalities import Formula, Inequality, variable_names
from exactnn.network.graph import Network, Node
from exactnn.network.logits import without_final_squashing
from exactnn.network.operations import Activation, Softmax

Scale = tuple[object, ...]  # outputs on one scale are one increasing function of their logits

SIGMOID: Scale = ("sigmoid",)


def in_logits(
    networks: Sequence[Network], formula: Formula, inputs: int
) -> tuple[list[Network], Formula] | None:
    """Networks and a formula that mean exactly the same; if there are none, an error."""
    if all(network.is_piecewise_linear for network in networks):
        return None
    bare = [without_final_squashing(network) for network in networks]
    for network in bare:
        network.require_piecewise_linear()
    found = [scale for number, network in enumerate(networks) for scale in scales(network, number)]
    return bare, _restated(formula, [None] * inputs + found, inputs)


def scales(network: Network, number: int = 0) -> list[Scale | None]:
    """For each output, None unless it is squashed. The network is piecewise linear up to its logits."""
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


def _restated(formula: Formula, of_variables: list[Scale | None], inputs: int) -> Formula:
    if not isinstance(formula, Inequality):
        return type(formula)(tuple(_restated(part, of_variables, inputs) for part in formula.parts))
    used = [of_variables[index] for index, _ in formula.terms]
    total = sum(factor for _, factor in formula.terms)
    if not any(used) or (len(used) == 2 and used[0] == used[1] and total == formula.constant == 0):
        return formula
    if used == [SIGMOID] and formula.constant == -total / 2:
        return Inequality(formula.terms, Fraction(0), formula.strict)
    text = (~formula).text(variable_names(inputs, len(of_variables) - inputs), exact=False)
    raise UnsupportedError(
        f"{text[:80]!r} needs the values of a final softmax or sigmoid, which is not piecewise linear; "
        "compare two of its outputs, or a sigmoid with 1/2, or state the claim for the logits (`logits=True`)."
    )
