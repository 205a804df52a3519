"""A network along a line: its affine pieces from left to right, as arrays of integers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactnn.engine.enumeration.cells import Batch, batches
from exactnn.engine.lowering.plan import Plan
from exactnn.network.graph import Network
from exactnn.network.rectifier import without_maxima
from exactnn.numbers.integers import Integers
from exactnn.runtime.job import Job


class Intervals(NamedTuple):
    """Consecutive cells, in the free parameter t of the domain. Neighbours may have the same map.

    Cell i runs from end i to end i + 1, where end k is tops[k] / bottoms[k]. Bottoms are positive, or 0 for
    an infinite end; the fractions need not be in lowest terms. Inside cell i, output k is
    (slopes[k, i] · t + intercepts[k, i]) / denominator. At an end of a cell a network with jumps may have any value.
    """

    tops: Integers
    bottoms: Integers
    slopes: Integers
    intercepts: Integers
    denominator: int


def ordered_plan(network: Network, plan: Plan) -> Plan:
    """For a line: a plan whose cells come from left to right, each with its left vertex first."""
    return Plan.of(without_maxima(network), plan.chart) if len(plan.program.groups) else plan


def walked_intervals(network: Network, plan: Plan, job: Job) -> Iterator[Intervals]:
    """All cells of a one-dimensional plan, exactly."""
    return map(exact_intervals, batches(ordered_plan(network, plan), job))


def exact_intervals(batch: Batch) -> Intervals:
    """A batch of an `ordered_plan`, exactly."""
    ends, maps = batch.exact_points(np.append(batch.starts[:-1], batch.starts[-2] + 1))
    weights, coordinates = ends.T
    # t = (shift + stretch · u)/common.
    [shift], [stretch], common = batch.plan.chart.integer_frame
    tops, bottoms = shift * weights + stretch * coordinates, common * weights
    for end, sign in ((0, -1), (-1, 1)):
        tops[end] = tops[end] if bottoms[end] else sign
    constants, factors = maps.numerators[:, :-1].transpose(2, 0, 1)
    intercepts = stretch * constants - shift * factors
    return Intervals(tops, bottoms, common * factors, intercepts, maps.denominator * stretch)
