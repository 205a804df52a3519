"""Puts the logs of a search's slices together into the tree that a certificate holds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from exactnn.engine.enumeration.driver import Subtree
from exactnn.engine.kernel.bounds.pruning import CLOSED, LISTED, RULED_OUT, SPLIT
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.stages import first_units
from exactnn.network.graph import Network


class FoldedTree(list[int]):
    """A tree that numbers the units of the network without its opposite ones."""


class Fragment(NamedTuple):
    """The start of a subtree's log, and the subtrees whose logs continue it, in order."""

    part: int
    subtree: Subtree
    log: list[int]
    rest: list[Subtree]


def tree(
    fragments: Mapping[tuple[int, Subtree], Fragment],
    part: int,
    network: Network,
    plan: Plan,
    goals: Sequence[Sequence[int]],
) -> list[int]:
    """In preorder, with units numbered through the network's hidden nodes.

    A long search that pruned no cell has nothing to tell, and the checker lists the pieces faster by itself.
    """
    log: list[int] = []
    pending: list[Subtree] = [()]
    while pending:
        fragment = fragments[part, pending.pop()]
        log += fragment.log
        pending += reversed(fragment.rest)
    decisions, position = _decisions(network, plan) if SPLIT in log else {}, 0
    has_pruned = False
    while position < len(log):
        has_pruned |= log[position] == CLOSED
        if log[position] == SPLIT:
            log[position + 1] = decisions[log[position + 1]]
            position += 1
        elif log[position] == RULED_OUT:
            position += 1 + len(goals[log[position + 1]])
        position += 1
    return log if has_pruned or len(log) < 1000 else [LISTED]


def _decisions(network: Network, plan: Plan) -> dict[int, int]:
    """From the kernel's decisions to the certificate's."""
    decisions, number = {}, 0
    firsts = first_units(plan.stages).tolist()
    for node in network.nodes[:-1]:
        layer = len(plan.chart.stages) + network.levels[node.name] - 1
        for row in plan.stages[layer].readout[node.name].columns.tolist():
            unit, number = firsts[layer] + row + 1, number + 1
            decisions[unit], decisions[-unit] = number, -number
    return decisions
