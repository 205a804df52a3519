"""A network along a line: its affine pieces from left to right, as arrays of integers."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactnn.engine.cells import Batch, batches
from exactnn.engine.exact_maps import stage_forms
from exactnn.engine.kernel.state import FIRST
from exactnn.engine.lowering import lower
from exactnn.engine.plan import Plan
from exactnn.exact.integers import Integers
from exactnn.job import Job
from exactnn.network.graph import Network
from exactnn.network.rectifier import without_maxima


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


def ordered_batches(network: Network, plan: Plan, job: Job) -> Iterator[Batch]:
    """The cells of a one-dimensional plan from left to right, each with its left vertex first."""
    if len(plan.program.groups):
        plan = Plan(plan.chart, lower(without_maxima(network)))
    return batches(plan, job)


def intervals(network: Network, plan: Plan, job: Job) -> Iterator[Intervals]:
    """All cells of a one-dimensional plan, exactly."""
    return map(exact_intervals, ordered_batches(network, plan, job))


def exact_intervals(batch: Batch) -> Intervals:
    """One of `ordered_batches`, exactly."""
    # Each end is the root of the wall that it lies on: the left ends, and the last cell's right one.
    cells = np.append(np.arange(len(batch)), len(batch) - 1)
    vertices = np.append(batch.starts[:-1], batch.starts[-2] + 1)
    units, firsts = batch.first_walls(vertices), batch.plan.program.layers[:, FIRST]
    walls = np.zeros((len(cells), 2), object)
    for first, stop, (forms, owner) in zip(firsts, firsts[1:], stage_forms(batch.plan.stages, batch.sides)):
        here = np.flatnonzero((first <= units) & (units < stop))
        walls[here] = forms.numerators[units[here] - first, owner[cells[here]]]
    walls[walls[:, 1] < 0] *= -1
    [centre], [scale] = batch.plan.chart.centres, batch.plan.chart.scales
    # t = centre + scale · u is (shift + stretch · u)/common in integers.
    common = math.lcm(centre.denominator, scale.denominator)
    shift, stretch = int(centre * common), int(scale * common)
    tops, bottoms = shift * walls[:, 1] - stretch * walls[:, 0], common * walls[:, 1]
    for end, sign in ((0, -1), (-1, 1)):
        tops[end] = tops[end] if bottoms[end] else sign
    constants, factors = forms.numerators[:, owner].transpose(2, 0, 1)
    intercepts = stretch * constants - shift * factors
    return Intervals(tops, bottoms, common * factors, intercepts, forms.denominator * stretch)
