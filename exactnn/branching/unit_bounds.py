"""`unit_bounds`: an enclosure of every unit on a box."""

import numpy as np

from exactnn.branching.back_substitution import layers_of
from exactnn.branching.root_bounds import Box, root_bounds
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Floats
from exactnn.runtime.job import Job


def unit_bounds(network: Network, box: Box, job: Job) -> dict[str, tuple[Floats, Floats]]:
    """Proven lower and upper bounds on the arguments of each node of `rectified(network)`, by its name.

    They are tight only for units that may change sign; the others, and the outputs, may get plain intervals.
    """
    layers = layers_of(network, False)
    with np.errstate(all="ignore"):
        bounds, _ = root_bounds(layers, box, job)
        bounds.settle(layers.output.span, *bounds.interval(layers.output))
    return {name: (bounds.lower[span], bounds.upper[span]) for name, span in layers.spans.items()}
