"""Very deep networks with few regions, such as a stable loop after many steps. Their regions are listed exactly.

A relaxation grows by a factor with each layer while the values shrink, so it prunes nothing there, and costs
the square of the depth.
"""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from exactnn.analysis.extrema.interval_bounds import box_around
from exactnn.analysis.regions.bottlenecks import links_of
from exactnn.branching.back_substitution import layers_of
from exactnn.engine import Region, cells, free_inputs, inhabited, maxima_among, plan_of
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.graph import OUTPUT, Network
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.job import Job

DEEP = 24  # layers
_FEW_INPUTS = 6
_SAMPLES, _REPEATS = 256, 16  # so many samples must share their region with an earlier one
_UNSEEN = 64  # regions that are listed for each one that a sample met, before a search takes over


class TooManyRegions(Exception):
    """Small regions abound where no sample fell."""


def listing_budget(network: Network, domain: Domain, job: Job) -> int:
    """How many regions are worth listing in each part; 0 if a search suits better. Only speed depends on it."""
    is_deep = network.levels[OUTPUT] >= DEEP and network.is_piecewise_linear and not has_jumps(network)
    if not is_deep or job.checkpoint or job.scheduler or links_of(network):
        return 0
    if any(free_inputs(part) > _FEW_INPUTS for part in domain.parts) or box_around(domain) is None:
        return 0
    random, layers = np.random.default_rng(0), layers_of(network, False)
    met = 0
    for part in domain.parts:
        with np.errstate(all="ignore"):
            is_active = layers.values(samples(part, random))[layers.inputs : layers.output.span.start] > 0
        met = max(met, len({pattern.tobytes() for pattern in is_active.T}))
    return _UNSEEN * met if met <= _SAMPLES - _REPEATS else 0


def samples(part: Polytope, random: np.random.Generator) -> Floats:
    """A column for each: inputs in a simplex, or in the box around any other bounded part."""
    if part.corners is not None:
        return part.corners.to_floats() @ random.dirichlet(np.ones(part.dimension + 1), _SAMPLES).T
    box = box_around(Domain((part,))) or [(Fraction(0), Fraction(0))] * part.inputs
    low, high = np.array([[nearest_float(Fraction(end)) for end in ends] for ends in box]).T[:, :, None]
    return low + (high - low) * random.random((part.inputs, _SAMPLES))


def listed(network: Network, part: Polytope, budget: float, job: Job) -> Iterator[Region]:
    """Nothing for an empty part."""
    plan = plan_of(network, part, job)
    for count, region in enumerate(cells(plan, job) if plan else ()):
        if count >= budget:
            raise TooManyRegions
        job.report(f"Listed {count:,} regions")
        yield region


def listed_suprema(network: Network, domain: Domain, job: Job) -> list[Quantity] | None:
    """Of each output; None if a search suits better. Out of time, enclosures."""
    if not (budget := listing_budget(network, domain, job)):
        return None
    regions = (
        region for part in inhabited(domain, job).parts for region in listed(network, part, budget, job)
    )
    try:
        return maxima_among(regions, network.outputs)
    except TooManyRegions:
        return None
