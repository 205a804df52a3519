"""Bounds on the error in all cells of a batch at once, from float balls."""

import math
from fractions import Fraction
from functools import reduce

import numpy as np
from flint import arb

from exactnn.analysis.approximation.formulas import Formula
from exactnn.analysis.float_balls import FloatBalls
from exactnn.engine.cells import Batch
from exactnn.engine.kernel.state import SAFETY, TINY, Array
from exactnn.exact.subdivision import taylor

_SMALL_GROUP = 8  # cells; for fewer, a better bound on the curvature costs more than it saves


class ErrorBounds:
    """For a network whose first `outputs` are each the y of `formula`, and whose next ones are its features.

    In a cell the error is within a bound on curvature · width² of a mean of its values at the vertices.
    """

    def __init__(self, formula: Formula, outputs: int, signs: tuple[int, ...], derivatives: bool) -> None:
        self.formula, self.outputs, self.signs = formula, outputs, signs
        self.derivative = formula.derivative if derivatives else None

    def __call__(self, batch: Batch, reached: float) -> tuple[float, Array]:
        used = range(self.outputs + len(self.formula.symbols) - 1)
        inverse = FloatBalls(batch.points[:, 0], batch.radii).reciprocal()  # NaN at a direction
        homogeneous = FloatBalls(*batch.values())
        values = [homogeneous[:, k] * inverse for k in used]
        zero = FloatBalls(*np.zeros((2, len(batch.radii))))
        point = [zero, *values[self.outputs :]]
        problems = [(self.formula, point, values[: self.outputs])]
        for axis, scale in enumerate(batch.plan.chart.scales if self.derivative else ()):
            rates = FloatBalls(batch.maps[:, :, axis + 1], batch.map_errors) * FloatBalls.of(
                Fraction(1) / scale
            )
            slopes = [rates[batch.owners, k] for k in used]
            assert self.derivative
            problems.append(
                (self.derivative, [*point, zero, *slopes[self.outputs :]], slopes[: self.outputs])
            )
        uppers = np.full(len(batch), -math.inf)
        for formula, arguments, owns in problems:
            rest = formula.on_floats(arguments)
            errors = (own + rest for own in owns)
            signed = (abs(e) if len(self.signs) > 1 else e if self.signs[0] > 0 else -e for e in errors)
            largest = reduce(FloatBalls.maximum, signed)
            reached = largest.best_lower(reached)
            tops = np.maximum.reduceat(largest.upper, batch.starts[:-1])
            cells = _Cells(formula, arguments, len(point), batch.starts[:-1])
            uppers = np.maximum(uppers, cells.uppers(tops, reached))
        return reached, uppers


class _Cells:
    """Each cell as a box of the formula's arguments, of which only the features vary within a cell."""

    def __init__(self, formula: Formula, arguments: list[FloatBalls], moving: int, starts: Array) -> None:
        self.formula = formula
        self.lows, self.highs = np.zeros((2, len(arguments), len(starts)))
        for k in range(1, len(arguments)):
            self.lows[k] = np.minimum.reduceat(arguments[k].lower, starts)
            self.highs[k] = np.maximum.reduceat(arguments[k].upper, starts)
        widths = (self.highs - self.lows)[1:moving]
        self.is_bounded = np.isfinite(self.highs - self.lows).all(axis=0)
        self.units = np.max(widths, axis=1, initial=TINY, where=self.is_bounded)
        # The variance of a feature, under any weights on the vertices, is at most a quarter of its width².
        self.variances = ((widths / self.units[:, None]) ** 2).sum(axis=0) * (SAFETY / 4) + TINY
        self.direction = [0, *(arb(0, unit) for unit in self.units), *[0] * (len(arguments) - moving)]

    def uppers(self, tops: Array, reached: float) -> Array:
        """Bound the curvature over a group of cells, and halve those that are left while that helps."""
        uppers = np.full(len(tops), math.inf)
        pending = [(np.flatnonzero(self.is_bounded), math.inf)]
        while pending:
            group, before = pending.pop()
            if not len(group):
                continue
            lows, highs = self.lows[:, group], self.highs[:, group]
            box = [arb(low).union(arb(high)) for low, high in zip(lows.min(axis=1), highs.max(axis=1))]
            bend = taylor(self.formula.on_balls, box, self.direction, 3)[2].abs_upper()
            curvature = float(bend) * SAFETY + TINY if bend.is_finite() else math.inf
            uppers[group] = FloatBalls(tops[group], curvature * self.variances[group]).upper
            left = ~(uppers[group] < reached)
            if left.sum() > _SMALL_GROUP and len(self.units) and not curvature > 0.9 * before:
                places = lows[1 : 1 + len(self.units), left] / self.units[:, None]
                order = group[left][np.argsort(places[np.ptp(places, axis=1).argmax()])]
                pending += [(half, curvature) for half in np.array_split(order, 2)]
        return uppers
