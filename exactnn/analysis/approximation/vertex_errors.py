"""Bounds on an error in many cells at once, from float balls at their vertices.

Write a point of a cell as Σ λ_i v_i in its vertices. The error e there is within (curvature · variance) of
Σ λ_i e(v_i). A quadratic is exactly Σ λ_i λ_j b_ij with b_ij = 2 e((v_i + v_j)/2) − (e(v_i) + e(v_j))/2, so
a function within R of a quadratic is within 4R of that sum. The second bound costs more and is far sharper.
"""

from __future__ import annotations

import math
from collections import deque
from functools import lru_cache, reduce
from itertools import combinations

import numpy as np
from flint import arb

from exactnn.analysis.approximation.formulas import Formula
from exactnn.analysis.float_balls import FloatBalls
from exactnn.engine.cells import Batch
from exactnn.engine.kernel.state import SAFETY, TINY, Array
from exactnn.exact.matrix import ranges
from exactnn.exact.subdivision import taylor
from exactnn.job import Job

_SMALL_GROUP = 24  # cells; for fewer, better bounds on the derivatives cost more than they save
_PATIENCE = 12  # groups that rule out nothing, as where cells tie
_MAX_PAIRS = 1 << 20
_MAX_SIMPLICES = 1 << 16  # of one cell
_AT_ONCE = 1 << 10  # simplices
_HALVINGS = 4  # for each feature
_HALF, _TWO = FloatBalls(0.5, 0.0), FloatBalls(2.0, 0.0)


def at_vertices(
    batch: Batch, cells: Array, counts: Array, outputs: int, coordinates: int = 0
) -> tuple[list[FloatBalls], list[FloatBalls]]:
    """The first outputs and coordinates at the `counts` vertices of these cells. NaN at a direction."""
    is_whole = len(cells) == len(batch)
    chosen, vertices = (slice(None),) * 2 if is_whole else (cells, ranges(batch.starts[cells], counts))
    points, radii = np.ascontiguousarray(batch.points[vertices].T), batch.radii[vertices]
    maps, errors = batch.maps[chosen], batch.map_errors[chosen]
    inverse = FloatBalls(points[0], radii).reciprocal()
    values = [_values(maps[:, k], errors[:, k], counts, points, radii) * inverse for k in range(outputs)]
    return values, [FloatBalls(row, radii) * inverse for row in points[1 : 1 + coordinates]]


def _values(maps: Array, errors: Array, counts: Array, points: Array, radii: Array) -> FloatBalls:
    """One output, as in `Batch.values`. An input has one map in all cells, which saves gathering it."""
    norms = (np.abs(maps) @ np.ones(len(points)) + errors) * SAFETY
    if (maps == maps[0]).all():
        return FloatBalls(maps[0] @ points, errors.max() + norms.max() * radii)
    middles = np.einsum("kv,kv->v", np.repeat(maps.T, counts, axis=1), points)
    return FloatBalls(middles, np.repeat(errors, counts) + np.repeat(norms, counts) * radii)


class VertexErrors:
    """own + formula(0, arguments) for each of `owns`, at the vertices of cells with `counts` of them.

    Only the first `moving` arguments vary within a cell.
    """

    def __init__(
        self,
        formula: Formula,
        arguments: list[FloatBalls],
        moving: int,
        owns: list[FloatBalls],
        signs: tuple[int, ...],
        counts: Array,
    ) -> None:
        self.formula, self.arguments, self.owns, self.signs = formula, arguments, owns, signs
        self.counts, self.starts = counts, np.cumsum(counts) - counts
        self.rest = self._rest(arguments, counts.sum())
        self.largest = self._signed([own + self.rest for own in owns])
        self.tops = self._per_cell(self.largest.upper)
        self.pair_tops: Array | None = None
        self.own_tops: list[Array] | None = None
        self.lows, self.highs = np.zeros((2, len(arguments), len(counts)))
        for k, argument in enumerate(arguments):
            lower, upper = argument.ends
            self.lows[k], self.highs[k] = np.minimum.reduceat(lower, self.starts), self._per_cell(upper)
        self.is_bounded = np.isfinite(self.highs - self.lows).all(axis=0)
        widths = (self.highs - self.lows)[:moving]
        self.units = np.max(widths, axis=1, initial=TINY, where=self.is_bounded)
        # How far a cell reaches from the middle of its box, in those units.
        self.reaches = widths / self.units[:, None] * (SAFETY / 2) + 2.0**-200
        self.direction = [0, *(arb(0, unit) for unit in self.units), *[0] * (len(arguments) - moving)]

    def add_midpoints(self, reached: float) -> float:
        """Prepare the sharper bounds, and return a better value that is reached."""
        self.own_tops = [
            reduce(np.maximum, (self._per_cell((own if sign > 0 else -own).upper) for own in self.owns))
            for sign in self.signs
        ]
        vertices, pairs = np.arange(self.counts.sum()), self.counts * (self.counts + 1) // 2
        if pairs.sum() > _MAX_PAIRS:
            return reached
        later = np.repeat(self.starts + self.counts, self.counts) - vertices
        first, second = np.repeat(vertices, later), ranges(vertices, later)

        def between(ball: FloatBalls) -> FloatBalls:
            return (ball[first] + ball[second]) * _HALF

        rest = self._rest(list(map(between, self.arguments)), len(first))
        owns = list(map(between, self.owns))
        control = rest * _TWO + -between(self.rest)
        self.pair_tops = np.maximum.reduceat(
            self._signed([own + control for own in owns]).upper, np.cumsum(pairs) - pairs
        )
        return self._signed([own + rest for own in owns]).best_lower(reached)

    def uppers(self, reached: float) -> Array:
        """Bound the derivatives on a group of cells, and again on each half of those that are left."""
        uppers = np.full(len(self.counts), math.inf)
        pending, patience = deque([np.flatnonzero(self.is_bounded)] * bool(self.is_bounded.any())), _PATIENCE
        while pending and patience:
            group = pending.popleft()
            uppers[group] = np.fmin(uppers[group], self._uppers_on(group))
            left = group[uppers[group] >= reached]
            patience += 2 if len(left) < len(group) else -1
            if len(left) > _SMALL_GROUP and len(self.units) and reached < math.inf:
                places = self.lows[: len(self.units), left] / self.units[:, None]
                pending += np.array_split(left[np.argsort(places[np.ptp(places, axis=1).argmax()])], 2)
        return uppers

    def refined(self, reached: float, dimension: int, job: Job) -> tuple[float, Array]:
        """A better value that is reached, and bounds for which the most promising cells are subdivided.

        Where m features are fixed the error is affine, so it peaks in the hull of some m + 1 vertices.
        """
        reached = self.add_midpoints(self.largest.best_lower(reached))
        uppers, size = self.uppers(reached), min(len(self.units), dimension) + 1
        kinds, kind_of = np.unique(self.counts, return_inverse=True)
        numbers = np.array([min(math.comb(count, size), _MAX_SIMPLICES) for count in kinds.tolist()])[kind_of]
        waiting = np.flatnonzero(self.is_bounded & (numbers < _MAX_SIMPLICES) & (size > 1))
        waiting = waiting[np.argsort(-uppers[waiting])]
        while len(waiting := waiting[uppers[waiting] >= reached]) and job.remaining > 0:
            cells, waiting = np.split(waiting, [1 + np.searchsorted(np.cumsum(numbers[waiting]), _AT_ONCE)])
            reached, finer = _subdivided(self, cells, size, reached)
            uppers[cells] = np.minimum(uppers[cells], finer)
            if len(cells) > _SMALL_GROUP and (finer >= reached).all():  # they tie, and so will the rest
                break
        return reached, uppers

    def on_simplices(self, balls: list[FloatBalls]) -> VertexErrors:
        """The same errors at other points: the arguments and then the owns, each as [simplex, corner]."""
        flat, split = [FloatBalls(b.middle.ravel(), b.radius.ravel()) for b in balls], len(self.arguments)
        counts = np.full(*balls[0].middle.shape)
        return VertexErrors(self.formula, flat[:split], len(self.units), flat[split:], self.signs, counts)

    def _uppers_on(self, group: Array) -> Array:
        ends = zip(self.lows[:, group].min(axis=1), self.highs[:, group].max(axis=1))
        box = [arb(0), *(arb(low).union(arb(high)) for low, high in ends)]
        span, _, second, third = taylor(self.formula.on_balls, box, self.direction, 4)
        reaches = self.reaches[:, group]
        # The variance of a feature, under any weights on the vertices, is at most its reach squared.
        found = FloatBalls(self.tops[group], _above(abs(second)) * (reaches**2).sum(axis=0)).upper
        if self.pair_tops is not None:
            remainders = 4 * _above(abs(third)) * reaches.max(axis=0, initial=0) ** 3
            found = np.fmin(found, FloatBalls(self.pair_tops[group], remainders).upper)
        if self.own_tops is not None:
            sums = [
                (FloatBalls(tops[group], 0.0) + FloatBalls(_above(sign * span), 0.0)).upper
                for sign, tops in zip(self.signs, self.own_tops)
            ]
            found = np.fmin(found, np.max(sums, axis=0))
        return found

    def _rest(self, arguments: list[FloatBalls], size: int) -> FloatBalls:
        return self.formula.on_floats([FloatBalls(*np.zeros((2, size))), *arguments])

    def _signed(self, errors: list[FloatBalls]) -> FloatBalls:
        signed = (abs(e) if len(self.signs) > 1 else e if self.signs[0] > 0 else -e for e in errors)
        return reduce(FloatBalls.maximum, signed)

    def _per_cell(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts)


def _subdivided(errors: VertexErrors, cells: Array, size: int, reached: float) -> tuple[float, Array]:
    """Halve, in floats, the simplices of so many of a cell's vertices, and drop those that are too low."""
    subsets = [errors.starts[cell] + _subsets(errors.counts[cell], size) for cell in cells]
    corners, owners = np.concatenate(subsets), np.repeat(np.arange(len(cells)), list(map(len, subsets)))
    balls = [ball[corners] for ball in (*errors.arguments, *errors.owns)]
    uppers = np.full(len(cells), -math.inf)
    for left in reversed(range(_HALVINGS * (size - 1))):
        parts = errors.on_simplices(balls)
        reached = parts.add_midpoints(reached)
        tops = parts.uppers(math.inf)
        kept = tops >= reached
        if not left or kept.sum() > 8 * len(corners) + 256:  # cells that tie never drop out
            kept[:] = False
        np.maximum.at(uppers, owners[~kept], tops[~kept])
        if not kept.any():
            break
        balls, owners = _halved([ball[kept] for ball in balls], errors.units), np.tile(owners[kept], 2)
    return reached, uppers


def _halved(balls: list[FloatBalls], units: Array) -> list[FloatBalls]:
    """Each simplex at the edge where the features differ most: all first halves, then the second ones."""
    edges, rows = _subsets(balls[0].middle.shape[1], 2), np.arange(len(balls[0].middle))
    sides = [(b.middle[:, edges[:, 0]] - b.middle[:, edges[:, 1]]) / unit for b, unit in zip(balls, units)]
    first, second = edges[np.square(sides).sum(axis=0).argmax(axis=1)].T
    replaced, halves = (np.arange(2 * len(rows)), np.concatenate([first, second])), []
    for ball in balls:
        point = (ball[rows, first] + ball[rows, second]) * _HALF
        halves.append(FloatBalls(np.tile(ball.middle, (2, 1)), np.tile(ball.radius, (2, 1))))
        halves[-1].middle[replaced], halves[-1].radius[replaced] = np.tile([point.middle, point.radius], 2)
    return halves


@lru_cache(maxsize=64)
def _subsets(count: int, size: int) -> Array:
    return np.array(list(combinations(range(count), size)))


def _above(value: arb) -> float:
    return float(FloatBalls(float(value.upper()), 0.0).upper) if value.is_finite() else math.inf
