"""Bounds on the error in many cells at once, from float balls.

Write a point of a cell as Σ λ_i v_i in its vertices. The error e there is within (curvature · variance) of
Σ λ_i e(v_i). A quadratic is exactly Σ λ_i λ_j b_ij with b_ij = 2 e((v_i + v_j)/2) − (e(v_i) + e(v_j))/2, so
a function within R of a quadratic is within 4R of that sum. The second bound costs more and is far sharper.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import combinations

import numpy as np
from flint import arb

from exactnn.analysis.approximation.formulas import Formula
from exactnn.analysis.float_balls import FloatBalls
from exactnn.analysis.screening import Contenders
from exactnn.engine.cells import Batch
from exactnn.engine.kernel.state import SAFETY, TINY, Array
from exactnn.exact.matrix import ranges
from exactnn.exact.subdivision import taylor
from exactnn.job import Job

_SMALL_GROUP = 24  # cells; for fewer, better bounds on the derivatives cost more than they save
_MAX_PAIRS = 1 << 20
_MAX_SIMPLICES = 1 << 16  # of one cell
_AT_ONCE = 1 << 12  # simplices
_HALVINGS = 4  # for each feature
_HALF, _TWO = FloatBalls(0.5, 0.0), FloatBalls(2.0, 0.0)


class ErrorBounds:
    """For a network whose first `outputs` are each the y of `formula`, followed by its features."""

    def __init__(self, formula: Formula, outputs: int, signs: tuple[int, ...], derivatives: bool) -> None:
        self.formula, self.outputs, self.signs = formula, outputs, signs
        self.derivative = formula.derivative if derivatives else None

    def __call__(self, batch: Batch, reached: float) -> tuple[float, Array]:
        """A first look at all cells."""
        uppers = []
        for errors in self._errors(batch, slice(None), np.diff(batch.starts), slice(None)):
            reached = errors.largest.best_lower(reached)
            uppers.append(errors.uppers(math.inf))
        return reached, np.max(uppers, axis=0)

    def sharpened(self, entry: Contenders, reached: float, job: Job) -> tuple[float, Contenders]:
        """A closer look at the cells that are left once all have been seen."""
        batch, cells, uppers = entry.batch, entry.cells, []
        counts = np.diff(batch.starts)[cells]
        with np.errstate(all="ignore"):
            for errors in self._errors(batch, cells, counts, ranges(batch.starts[cells], counts)):
                reached = errors.add_midpoints(errors.largest.best_lower(reached))
                reached, own = _refined(errors, reached, batch.plan.chart.dimension, job)
                uppers.append(own)
        return reached, Contenders(batch, cells, np.fmin(entry.uppers, np.max(uppers, axis=0)))

    def _errors(
        self, batch: Batch, cells: Array | slice, counts: Array, vertices: Array | slice
    ) -> Iterator["_Errors"]:
        """Those of the values, then those of each partial derivative."""
        used, outputs = range(self.outputs + len(self.formula.symbols) - 1), self.outputs
        points, radii = np.ascontiguousarray(batch.points[vertices].T), batch.radii[vertices]
        maps, errors = batch.maps[cells], batch.map_errors[cells]
        inverse = FloatBalls(points[0], radii).reciprocal()  # NaN at a direction
        values = [_values(maps[:, k], errors[:, k], counts, points, radii) * inverse for k in used]
        zero = FloatBalls(*np.zeros((2, len(radii))))
        point = [zero, *values[outputs:]]
        yield _Errors(self.formula, point, len(point), values[:outputs], self.signs, counts)
        if self.derivative:
            owners = np.repeat(np.arange(len(counts)), counts)
            for axis, scale in enumerate(batch.plan.chart.scales):
                rates = FloatBalls(maps[:, :, axis + 1], errors) * FloatBalls.of(Fraction(1) / scale)
                slopes = [rates[:, k][owners] for k in used]
                arguments = [*point, zero, *slopes[outputs:]]
                yield _Errors(self.derivative, arguments, len(point), slopes[:outputs], self.signs, counts)


def _values(maps: Array, errors: Array, counts: Array, points: Array, radii: Array) -> FloatBalls:
    """One output, as in `Batch.values`. An input has one map in all cells, which saves gathering it."""
    norms = (np.abs(maps) @ np.ones(len(points)) + errors) * SAFETY
    if (maps == maps[0]).all():
        return FloatBalls(maps[0] @ points, errors.max() + norms.max() * radii)
    middles = np.einsum("kv,kv->v", np.repeat(maps.T, counts, axis=1), points)
    return FloatBalls(middles, np.repeat(errors, counts) + np.repeat(norms, counts) * radii)


class _Errors:
    """own + formula(arguments) for each of `owns`, at the vertices of cells with `counts` of them.

    The first argument is 0. Only the first `moving` vary within a cell.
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
        self.rest = formula.on_floats(arguments)
        self.largest = self._signed([own + self.rest for own in owns])
        self.tops = self._per_cell(self.largest.upper)
        self.pair_tops: Array | None = None
        self.own_tops: list[Array] | None = None
        self.lows, self.highs = np.zeros((2, len(arguments), len(counts)))
        for k, argument in enumerate(arguments[1:], 1):
            self.lows[k] = np.minimum.reduceat(argument.lower, self.starts)
            self.highs[k] = self._per_cell(argument.upper)
        self.is_bounded = np.isfinite(self.highs - self.lows).all(axis=0)
        widths = (self.highs - self.lows)[1:moving]
        self.units = np.max(widths, axis=1, initial=TINY, where=self.is_bounded)
        self.reaches = (
            widths / self.units[:, None] * (SAFETY / 2) + 2.0**-200
        )  # from the middle of a cell's box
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

        rest, owns = self.formula.on_floats(list(map(between, self.arguments))), list(map(between, self.owns))
        control = rest * _TWO + -between(self.rest)
        self.pair_tops = np.maximum.reduceat(
            self._signed([own + control for own in owns]).upper, np.cumsum(pairs) - pairs
        )
        return self._signed([own + rest for own in owns]).best_lower(reached)

    def uppers(self, reached: float) -> Array:
        """Bound the derivatives on a group of cells, and again on each half of those that are left."""
        uppers = np.full(len(self.counts), math.inf)
        pending = [np.flatnonzero(self.is_bounded)] if self.is_bounded.any() else []
        while pending:
            group = pending.pop()
            uppers[group] = np.fmin(uppers[group], self._uppers_on(group))
            left = group[uppers[group] >= reached]
            if len(left) > _SMALL_GROUP and len(self.units) and reached < math.inf:
                places = self.lows[1 : 1 + len(self.units), left] / self.units[:, None]
                pending += np.array_split(left[np.argsort(places[np.ptp(places, axis=1).argmax()])], 2)
        return uppers

    def on_simplices(self, balls: list[FloatBalls]) -> "_Errors":
        """The same errors at other points: the arguments and then the owns, each as [simplex, corner]."""
        flat, split = [FloatBalls(b.middle.ravel(), b.radius.ravel()) for b in balls], len(self.arguments)
        counts = np.full(*balls[0].middle.shape)
        return _Errors(self.formula, flat[:split], len(self.units) + 1, flat[split:], self.signs, counts)

    def _uppers_on(self, group: Array) -> Array:
        ends = zip(self.lows[:, group].min(axis=1), self.highs[:, group].max(axis=1))
        box = [arb(low).union(arb(high)) for low, high in ends]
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

    def _signed(self, errors: list[FloatBalls]) -> FloatBalls:
        signed = (abs(e) if len(self.signs) > 1 else e if self.signs[0] > 0 else -e for e in errors)
        return reduce(FloatBalls.maximum, signed)

    def _per_cell(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts)


def _refined(errors: _Errors, reached: float, dimension: int, job: Job) -> tuple[float, Array]:
    """Bounds for all cells, with the most promising ones subdivided first, a few at a time.

    Where m features are fixed the error is affine, so it peaks in the hull of some m + 1 vertices.
    """
    uppers, size = errors.uppers(reached), min(len(errors.units), dimension) + 1
    numbers = np.array([min(math.comb(count, size), _MAX_SIMPLICES) for count in errors.counts.tolist()])
    waiting = np.flatnonzero(errors.is_bounded & (numbers < _MAX_SIMPLICES) & (size > 1))
    waiting = waiting[np.argsort(-uppers[waiting])]
    while len(waiting := waiting[uppers[waiting] >= reached]) and job.remaining > 0:
        cells, waiting = np.split(waiting, [1 + np.searchsorted(np.cumsum(numbers[waiting]), _AT_ONCE)])
        reached, finer = _subdivided(errors, cells, size, reached)
        uppers[cells] = np.minimum(uppers[cells], finer)
    return reached, uppers


def _subdivided(errors: _Errors, cells: Array, size: int, reached: float) -> tuple[float, Array]:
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
    sides = [
        (b.middle[:, edges[:, 0]] - b.middle[:, edges[:, 1]]) / unit for b, unit in zip(balls[1:], units)
    ]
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
