"""The form in which a large network is searched. Checkpoints name the units of the plain rewriting in ReLUs.

No zonotope sees that relu(z) − relu(−z) is z, so the wall of such a pair would cut every cell in vain. And pooling,
written in ReLUs, has exact zeros at most vertices, which a maximum recognises as ties.
"""

import numpy as np

from exactnn.network.graph import Network, Node
from exactnn.network.operations import Maximum
from exactnn.network.rectifier import is_relu
from exactnn.runtime.job import Job

_FEW_UNITS = 200  # up to which the walk is quick either way
_MAX_WEIGHTS = 500_000  # each takes a step in Python
_MAX_CANDIDATES = 9  # their comparisons grow with the square


def folded(network: Network, job: Job) -> Network | None:
    """The same continuous function without opposite and duplicate units; None if that is not worth its time."""
    if not _is_free(network, job) or not any(map(_seems_to_have_opposites, network.nodes[:-1])):
        return None
    with Job.start_up():
        from exactnn.branching.opposite_units import without_opposite_units
    return without_opposite_units(network, _MAX_WEIGHTS)


def keeps_maxima(network: Network, job: Job) -> bool:
    """Whether it has small maxima, and otherwise only ReLUs, and is best searched as it is."""
    others = [node.operation for node in network.nodes if node.operation and not is_relu(node.operation)]
    is_pooled = all(isinstance(each, Maximum) and max(each.sizes) <= _MAX_CANDIDATES for each in others)
    return bool(others) and is_pooled and _is_free(network, job)


def _is_free(network: Network, job: Job) -> bool:
    return not job.checkpoint and sum(node.size for node in network.nodes[:-1]) > _FEW_UNITS


@np.errstate(all="ignore")
def _seems_to_have_opposites(node: Node) -> bool:
    """Whether, for one arbitrary value of its parents, a quarter of the arguments agree with another's negative."""
    random = np.random.default_rng(0).random
    arguments = node.bias.to_floats()[:, 0] + sum(
        w.forward(random(w.shape[1])) for w in node.weights.values()
    )
    short = arguments.astype(np.float32)
    return bool(4 * np.isin(short[short != 0], -short).sum() >= node.size)
