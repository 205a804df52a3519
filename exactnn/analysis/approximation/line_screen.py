"""Rule out, by the engine's float balls, the cells on a line that cannot hold the largest error."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import sympy

from exactnn.analysis.approximation.formulas import OUTPUT, Formula
from exactnn.analysis.approximation.vertex_errors import VertexErrors, at_vertices
from exactnn.analysis.float_balls import FloatBalls
from exactnn.analysis.function import plan_along
from exactnn.analysis.screening import Contenders
from exactnn.engine.cells import Batch
from exactnn.engine.kernel.state import Array
from exactnn.engine.line import Intervals, exact_intervals, ordered_batches
from exactnn.engine.region import Region
from exactnn.exact.algebraic import Real, enclose
from exactnn.exact.balls import ends
from exactnn.exact.interval import Partition
from exactnn.exact.line import Line
from exactnn.exact.matrix import ranges
from exactnn.exact.piece import Piece
from exactnn.exact.span import X
from exactnn.exact.symbolic import piece_to_sympy
from exactnn.job import Job
from exactnn.network.graph import Network

_FEW = 8  # cells; for fewer on one branch of the target, a screen costs more than it saves
_CELLS_PER_REGION = 16  # a whole batch is made exact this much more cheaply, per cell, than a single cell
_MAX_WAITING = 6  # batches


def contending_cells(
    network: Network, target: Partition[Any], signs: tuple[int, ...], line: Line, job: Job
) -> Iterator[Intervals]:
    """Cells of a continuous network, among which are all that reach the largest sign · (network − target).

    The target has a `Piece` or a `span.Formula` on each part that is more than a point.
    """
    screen = _Screen(target, signs)
    waiting: list[Contenders] = []  # later batches may still rule these out
    for batch in ordered_batches(network, plan_along(network, line, job), job):
        waiting.append(screen.look(Contenders(batch, np.arange(len(batch)), np.full(len(batch), math.inf))))
        waiting = [kept for entry in waiting if len((kept := entry.reaching(screen.reached)).cells)]
        if len(waiting) > _MAX_WAITING:
            yield from _exactly(waiting.pop(0), job)
    waiting = [screen.look(entry, job) for entry in waiting]
    for entry in waiting:
        yield from _exactly(entry.reaching(screen.reached), job)


def _exactly(entry: Contenders, job: Job) -> Iterator[Intervals]:
    job.check_time()
    batch, cells, _ = entry
    if len(cells) * _CELLS_PER_REGION > len(batch):
        whole, first, stop = exact_intervals(batch), cells[0], cells[-1] + 1
        maps = whole.slopes[:, first:stop], whole.intercepts[:, first:stop]
        yield Intervals(
            whole.tops[first : stop + 1], whole.bottoms[first : stop + 1], *maps, whole.denominator
        )
        return
    for cell in cells.tolist():
        job.check_time()
        yield _as_intervals(batch.region(cell))


class _Screen:
    def __init__(self, target: Partition[Any], signs: tuple[int, ...]) -> None:
        self.signs, self.reached = signs, -math.inf  # a lower bound on the supremum
        self.is_tied = False  # a close look has left many cells, so another would be wasted
        # Floats on both sides of each change of formula. No cell goes beyond the outermost parts.
        changes = [_float_bounds(interval.low) for interval, _ in target.parts[1:]]
        self.belows = np.minimum.accumulate([math.inf, *(below for below, _ in changes[::-1])])[::-1]
        self.aboves = np.maximum.accumulate([-math.inf, *(above for _, above in changes)])
        self.formula = cache(lambda index: _difference(target.parts[index][1]))

    def look(self, entry: Contenders, job: Job | None = None) -> Contenders:
        """Better bounds for the cells that lie within one part of the target. With a job, it looks closely."""
        batch, cells, uppers = entry.reaching(self.reached)
        if len(cells) < _FEW or (job and self.is_tied):
            return Contenders(batch, cells, uppers)
        counts = np.diff(batch.starts)[cells]
        starts = np.cumsum(counts) - counts
        with np.errstate(all="ignore"):
            values, places = _values_and_places(batch, cells, counts)
            lows, highs = (
                side.reduceat(end, starts) for side, end in zip((np.minimum, np.maximum), places.ends)
            )
            parts = np.searchsorted(self.aboves[1:], lows)
            parts[~(highs < self.belows[parts])] = -1
            for part, size in zip(*np.unique(parts[parts >= 0], return_counts=True)):
                if size >= _FEW:
                    own = np.flatnonzero(parts == part)
                    vertices = ranges(starts[own], counts[own])
                    found = self._uppers(int(part), values[vertices], places[vertices], counts[own], job)
                    uppers[own] = np.fmin(uppers[own], found)
        return Contenders(batch, cells, uppers)

    def _uppers(
        self, part: int, values: FloatBalls, places: FloatBalls, counts: Array, job: Job | None
    ) -> Array:
        errors = VertexErrors(self.formula(part), [places], 1, [values], self.signs, counts)
        self.reached = errors.largest.best_lower(self.reached)
        if job is None:
            return errors.uppers(math.inf)
        self.reached, uppers = errors.refined(self.reached, 1, job)
        self.is_tied = int(np.count_nonzero(uppers >= self.reached)) > _CELLS_PER_REGION * _FEW
        return uppers


def _difference(branch: Any) -> Formula:
    expression = piece_to_sympy(branch, X) if isinstance(branch, Piece) else branch.expression
    return Formula(sympy.Add(OUTPUT, -expression, evaluate=False), (OUTPUT, X))


def _float_bounds(x: Real) -> tuple[float, float]:
    near = FloatBalls.between(*ends(enclose(x)))
    with np.errstate(all="ignore"):
        return np.fmax(near.lower, -math.inf), np.fmin(near.upper, math.inf)


def _values_and_places(batch: Batch, cells: Array, counts: Array) -> tuple[FloatBalls, FloatBalls]:
    """The output and the line's parameter at each vertex of these cells."""
    [values], [u] = at_vertices(batch, cells, counts, outputs=1, coordinates=1)
    [centre], [scale] = batch.plan.chart.centres, batch.plan.chart.scales
    return values, u * FloatBalls.of(scale) + FloatBalls.of(centre)


def _as_intervals(region: Region) -> Intervals:
    ends = [t.as_integer_ratio() for (t,) in sorted(region.vertices)] if not region.lines else []
    directions = [t for (t,) in region.rays] + [sign for _ in region.lines for sign in (-1, 1)]
    ends = [(-1, 0) for t in directions if t < 0] + ends + [(1, 0) for t in directions if t > 0]
    [[slope]], [intercept] = region.map
    common = math.lcm(slope.denominator, intercept.denominator)
    slopes, intercepts = (np.array([[int(value * common)]], object) for value in (slope, intercept))
    tops, bottoms = np.array(ends, object).T
    return Intervals(tops, bottoms, slopes, intercepts, common)
