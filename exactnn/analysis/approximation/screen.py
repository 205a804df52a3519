"""Which cells of a batch may hold the largest error, or the largest error of a partial derivative."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from flint import fmpq

from exactnn.analysis.approximation.formulas import Formula
from exactnn.analysis.approximation.vertex_errors import VertexErrors, at_vertices
from exactnn.analysis.float_balls import FloatBalls
from exactnn.analysis.screening import Contenders
from exactnn.engine.cells import Batch
from exactnn.engine.kernel.state import Array
from exactnn.exact.matrix import ranges
from exactnn.job import Job

_FEW = 16  # cells; fewer are solved one by one


class ErrorBounds:
    """For a network whose first `outputs` are each the y of `formula`, followed by its features."""

    def __init__(self, formula: Formula, outputs: int, signs: tuple[int, ...], derivatives: bool) -> None:
        self.formula, self.outputs, self.signs = formula, outputs, signs
        self.derivative = formula.derivative if derivatives else None
        self._used = outputs + len(formula.symbols) - 1

    def __call__(self, batch: Batch, reached: float) -> tuple[float, Array]:
        """A first look at all cells."""
        uppers = []
        for errors in self._errors(batch, np.arange(len(batch))):
            reached = errors.largest.best_lower(reached)
            uppers.append(errors.uppers(math.inf))
        return reached, np.max(uppers, axis=0)

    def sharpened(self, entry: Contenders, reached: float, job: Job) -> tuple[float, Contenders]:
        """A closer look at the cells that are left once all have been seen."""
        batch, cells, uppers = entry.batch, entry.cells, []
        with np.errstate(all="ignore"):
            for errors in self._errors(batch, cells):
                reached, own = errors.refined(reached, batch.plan.chart.dimension, job)
                uppers.append(own)
        return reached, Contenders(batch, cells, np.fmin(entry.uppers, np.max(uppers, axis=0)))

    def distinct(self, entry: Contenders) -> Contenders:
        """Without the cells on which the error is a shifted copy of that on an earlier one.

        Against a quadratic, the error at Σ λ_i v_i depends only on λ, the errors at the vertices v_i, and
        the differences of the features between them. Constructed networks have few such shapes.
        """
        batch, cells, uppers = entry
        is_open = any(constraint.strict for constraint in batch.plan.chart.constraints)
        if len(cells) < _FEW or is_open or self.derivative or not self.formula.quadratic:
            return entry
        counts = np.diff(batch.starts)[cells]
        vertices, starts = ranges(batch.starts[cells], counts), np.cumsum(counts) - counts
        if batch.at_infinity[vertices].any():
            return entry
        points, (maps, denominator) = batch.exact_points(vertices)
        tops, bottoms = (maps[: self._used] * points).sum(axis=2), points[:, 0] * denominator
        values = np.frompyfunc(fmpq, 2, 1)(tops, bottoms)
        owns, features = values[: self.outputs], values[self.outputs :]
        errors = owns + [self.formula.quadratic(fmpq(0), *column) for column in features.T.tolist()]
        shapes = np.vstack([errors, features - np.repeat(features[:, starts], counts, axis=1)]).astype(str)
        keys = [shape.tobytes() for shape in np.split(shapes.T, starts[1:])]
        kept = sorted(dict(zip(keys[::-1], reversed(range(len(cells))))).values())
        return Contenders(batch, cells[kept], uppers[kept])

    def _errors(self, batch: Batch, cells: Array) -> Iterator[VertexErrors]:
        """Those of the values, then those of each partial derivative."""
        counts, outputs = np.diff(batch.starts)[cells], self.outputs
        values, _ = at_vertices(batch, cells, counts, self._used)
        features = values[outputs:]
        yield VertexErrors(self.formula, features, len(features), values[:outputs], self.signs, counts)
        if self.derivative:
            owners, zero = np.repeat(cells, counts), FloatBalls(*np.zeros((2, counts.sum())))
            for axis, scale in enumerate(batch.plan.chart.scales):
                rates = FloatBalls(batch.maps[:, :, axis + 1], batch.map_errors)
                slopes = [rates[owners, k] * FloatBalls.of(Fraction(1) / scale) for k in range(self._used)]
                arguments = [*features, zero, *slopes[outputs:]]
                yield VertexErrors(
                    self.derivative, arguments, len(features), slopes[:outputs], self.signs, counts
                )
