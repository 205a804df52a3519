"""Finds the cells on which an error is a shifted copy of that on another.

Against a quadratic, the error at Σ λ_i v_i depends only on λ, the errors at the vertices v_i, and the differences
of the features between them. Constructed networks have few such shapes.
"""

import math
from itertools import pairwise

import numpy as np
from flint import fmpq_mpoly

from exactnn.engine.enumeration.cells import Batch
from exactnn.engine.search.float_filter import Candidates
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import ranges

_FEW = 16  # cells; fewer are solved one by one


def distinct(entry: Candidates, quadratic: fmpq_mpoly, outputs: int) -> Candidates:
    """Of each shape, the cell that starts furthest down the first coordinate; and all that are open or unbounded.

    The quadratic is in y, each of the first outputs, and the features after them.
    """
    batch, cells, uppers = entry
    if len(cells) < _FEW:
        return entry
    is_special = np.logical_or.reduceat(batch.at_infinity | _may_be_left_out(batch), batch.starts[:-1])[cells]
    with np.errstate(all="ignore"):
        lefts = np.minimum.reduceat(batch.points[:, 1] / batch.points[:, 0], batch.starts[:-1])[cells]
    usual = np.flatnonzero(~is_special)
    order = np.argsort(-lefts[usual], kind="stable")
    shapes = _shapes(batch, cells[usual], quadratic, outputs) if len(usual) else []
    firsts = {shapes[index]: usual[index] for index in order.tolist()}
    kept = sorted([*firsts.values(), *np.flatnonzero(is_special)])
    return Candidates(batch, cells[kept], uppers[kept])


def _may_be_left_out(batch: Batch) -> Array:
    """Per vertex: whether it is on the boundary of a domain that lacks some of that."""
    found = np.zeros(len(batch.points), bool)
    if batch.plan.chart.is_open:
        rows, decisions = batch.walls_at(np.arange(len(found)))
        found[rows[np.isin(np.abs(decisions) - 1, batch.plan.constraint_units)]] = True
    return found


def _shapes(batch: Batch, cells: Array, quadratic: fmpq_mpoly, outputs: int) -> list[tuple[int, ...]]:
    """Integers that are equal for two cells only if their errors and the steps of their features are."""
    counts = np.diff(batch.starts)[cells]
    vertices, starts = ranges(batch.starts[cells], counts), np.cumsum(counts) - counts
    points, (maps, denominator) = batch.exact_points(vertices)
    tops = (maps[: outputs + quadratic.context().nvars() - 1] * points).sum(axis=2)
    # The vertices of a cell get one denominator, and so a shape is a vector up to its scale.
    common = np.repeat(np.lcm.reduceat(points[:, 0], starts), counts)
    tops, bottoms = tops * (common // points[:, 0]), common * denominator
    scale, features = math.lcm(*(int(factor.q) for factor in quadratic.coeffs())), tops[outputs:]
    errors = tops[:outputs] * (bottoms * scale)
    for (of_output, *powers), factor in quadratic.terms():
        if not of_output:
            varying = [row for row, power in zip(features, powers) for _ in range(power)]
            errors = errors + math.prod([*varying, bottoms, bottoms][:2]) * int(factor * scale)
    steps = (features - np.repeat(features[:, starts], counts, axis=1)) * bottoms
    table = np.vstack([errors, steps, bottoms * bottoms])
    divisors = np.gcd.reduceat(np.gcd.reduce(table), starts)
    numbers, width = (table // np.repeat(divisors, counts)).T.ravel().tolist(), len(table)
    return [tuple(numbers[a * width : b * width]) for a, b in pairwise([*starts.tolist(), len(vertices)])]
