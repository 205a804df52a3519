"""`integrated_gradients`: the share of each input in the change of an output, exactly."""

from __future__ import annotations

from fractions import Fraction
from typing import Unpack

from flint import fmpq_mat, fmpz_mat

from exactnn.engine import Batch, ExactCells, exact_jacobians, map_batches, plans
from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import read_point, segment
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.rational import to_fraction
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis
from exactnn.typing import Model, PointLike


@analysis
def integrated_gradients(
    network: Model,
    at: PointLike,
    baseline: PointLike | None = None,
    *,
    output: int | None = None,
    **options: Unpack[Options],
) -> tuple[Fraction, ...]:
    """For each input i, (at − baseline)[i] times the mean of ∂y/∂x_i along the segment between the two points.

    The network must be piecewise linear and continuous. The integral is then a finite sum, and the values add up
    to y(at) − y(baseline) exactly. Where the segment runs along a wall, a unit counts with the slope to the left
    of its breakpoint (0 for a ReLU), and the first of equal arguments wins a maximum.

    Parameters
    ----------
    baseline : PointLike, optional
        Another point; by default 0.
    output : int, optional
        Which one is y, if there are several.

    Examples
    --------
    >>> network = exactnn.dense([([[1, 2]], [-1]), ([[1]], [0])])
    >>> exactnn.integrated_gradients(network, [1, 1])
    (Fraction(2, 3), Fraction(4, 3))
    """
    job, network = Job(**options), load(network)
    network.require_piecewise_linear()
    if has_jumps(network):
        raise UnsupportedError(
            "The network has units that jump, which no gradient accounts for; use a continuous one."
        )
    if output is None and network.outputs > 1:
        raise InputError(f"The network has {network.outputs} outputs; choose one with `output=`.")
    network, end = network.output(output), network.point(read_point(at))
    start = (Fraction(0),) * len(end) if baseline is None else network.point(read_point(baseline))
    if start == end:
        return (Fraction(0),) * len(end)
    [plan] = plans(network, segment(start, end), job)
    integrals = (own for _, own in map_batches(_integral, plan, job))
    means = [sum(column, Fraction(0)) for column in zip(*integrals)]
    return tuple(mean * (b - a) for mean, a, b in zip(means, start, end))


def _integral(batch: Batch) -> list[Fraction]:
    """Of the gradient over these cells."""
    gradients, denominator = exact_jacobians(batch.plan, batch.sides)
    total = fmpq_mat([ExactCells(batch).volumes]) * fmpz_mat(gradients[:, 0].tolist()) / denominator
    return [*map(to_fraction, total.entries())]
