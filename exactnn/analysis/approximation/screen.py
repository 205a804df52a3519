"""Bounds on the error in many cells at once, from float balls.

Write a point of a cell as Σ λ_i v_i in its vertices. The error e there is within (curvature · variance) of
Σ λ_i e(v_i). A quadratic is exactly Σ λ_i λ_j b_ij with b_ij = 2 e((v_i + v_j)/2) − (e(v_i) + e(v_j))/2, so
a function within R of a quadratic is within 4R of that sum. The second bound costs more and is far sharper.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import reduce

import numpy as np
from flint import arb

from exactnn.analysis.approximation.formulas import Formula
from exactnn.analysis.float_balls import FloatBalls
from exactnn.analysis.screening import Contenders
from exactnn.engine.cells import Batch
from exactnn.engine.kernel.state import SAFETY, TINY, Array
from exactnn.exact.matrix import ranges
from exactnn.exact.subdivision import taylor

_SMALL_GROUP = 4  # cells; for fewer, better bounds on the derivatives cost more than they save
_MAX_PAIRS = 1 << 20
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

    def sharpened(self, entry: Contenders, reached: float) -> tuple[float, Contenders]:
        """A closer look at the cells that are left once all have been seen."""
        batch, cells, uppers = entry.batch, entry.cells, []
        counts = np.diff(batch.starts)[cells]
        with np.errstate(all="ignore"):
            for errors in self._errors(batch, cells, counts, ranges(batch.starts[cells], counts)):
                reached = errors.add_midpoints(errors.largest.best_lower(reached))
                uppers.append(errors.uppers(reached))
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
        self.pair_tops = self.own_tops = None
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


def _above(value: arb) -> float:
    return float(FloatBalls(float(value.upper()), 0.0).upper) if value.is_finite() else math.inf
