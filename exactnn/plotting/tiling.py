"""The cells of a plane as polygons of doubles, with their values, slopes and classes.

The engine's float balls serve wherever they are far finer than a picture; the rest is computed exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from exactnn.analysis.complexes.boundaries import dividing_segments
from exactnn.analysis.complexes.cell_complex import CellComplex
from exactnn.analysis.complexes.shapes import by_angle
from exactnn.engine import Batch, Chart, Plan, batches
from exactnn.network.graph import Network
from exactnn.network.operations import Maximum
from exactnn.network.signal import Signal
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import ranges
from exactnn.plotting.views import View, check_cells, free_vertices, outline
from exactnn.runtime.job import Job

_PLACE = 1e-4  # the error to allow, as a share of the picture's size: a tenth of a pixel
SHADE = 1e-3  # and of the range of values or slopes: a tenth of a band of colour


class Tiling(NamedTuple):
    """Polygon i is the next sizes[i] of the points, anticlockwise, in the coordinates of the view."""

    points: Array
    values: Array  # per point
    sizes: Array
    slopes: Array  # per polygon: the Euclidean length of the gradient
    classes: Array  # per polygon
    opens: Array  # per polygon: whether it is the first of an activation region
    boundary: Array  # [segment, end, coordinate]

    @property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def triangles(self) -> Array:
        """A fan in each polygon, as positions in `points`."""
        seconds = ranges(self.starts + 1, self.sizes - 2)
        return np.column_stack([np.repeat(self.starts, self.sizes - 2), seconds, seconds + 1])


def tile(network: Network, view: View, job: Job, output: int | None, classify: bool) -> Tiling:
    """The values are those of one output, or of the largest, which needs `classify`.

    To `classify` is to cut the regions by which output is the largest; the first wins a tie.
    """
    if classify:
        x = Signal.input(network.inputs)
        scores = network.of(x)
        network = Network(x, Signal.concatenate([scores, scores.apply(Maximum((len(scores),)))]))
    parts: list[Tiling] = []
    for chart in view.charts:
        tiler = _Tiler(view, chart, job, -1 if output is None else output, classify)
        for batch in batches(Plan.of(network, chart), job):
            parts.append(tiler.polygons(batch))
            check_cells(sum(len(part.sizes) for part in parts))
        parts[-1] = parts[-1]._replace(boundary=tiler.boundary())
    return Tiling(*map(np.concatenate, zip(*parts)))


class _Tiler:
    """Takes the batches of one chart, in order."""

    def __init__(self, view: View, chart: Chart, job: Job, output: int, classify: bool) -> None:
        self._job, self._disputed, self._winners = job, list[Batch](), list[Array]()
        self._view, self._chart, self._output, self._classify = view, chart, output, classify
        scales = np.array(chart.scales, float)
        self._size = (np.ptp(free_vertices(outline(chart, job)), axis=0) / scales).min()
        self._to_gradient = np.linalg.inv(scales[:, None] * view.shape).T
        self._low, self._high, self._steepest = math.inf, -math.inf, 0.0  # known to be reached
        self._last_sides: Array | None = None

    def polygons(self, batch: Batch) -> Tiling:
        values, errors = batch.values()
        points, heights, gradients = self._geometry(batch, values[:, self._output], errors[:, self._output])
        classes, opens = np.zeros(len(batch), int), np.ones(len(batch), bool)
        if self._classify:
            classes, opens = self._classes(batch, values[:, :-1], errors[:, :-1])
        sizes = np.diff(batch.starts)
        order = by_angle(batch, points)
        placed = self._view.placed(self._chart, points[order])
        slopes = np.hypot(*(gradients @ self._to_gradient).T)
        return Tiling(placed, heights[order], sizes, slopes, classes, opens, np.zeros((0, 2, 2)))

    def boundary(self) -> Array:
        """The parts of edges that have different classes on their two sides. A class may also only touch another."""
        if not self._disputed:
            return np.zeros((0, 2, 2))
        cells = CellComplex(self._disputed, self._job)
        return dividing_segments(cells, np.concatenate(self._winners)) @ self._view.shape

    def _geometry(self, batch: Batch, values: Array, errors: Array) -> tuple[Array, Array, Array]:
        """The vertices in the chart, the values there, and the gradient of each cell."""
        weights, gradients = batch.points[:, 0], batch.maps[:, self._output, 1:].copy()
        with np.errstate(all="ignore"):
            points, heights = batch.points[:, 1:] / weights[:, None], values / weights
            blur = batch.radii / weights * (1 + np.abs(points).max(axis=1))
            sharp = (weights > 0) & (blur <= _PLACE * self._size)
            doubt = np.where(sharp, (errors + np.abs(heights) * batch.radii) / weights, math.nan)
            self._low = np.fmin.reduce(heights + doubt, initial=self._low)
            self._high = np.fmax.reduce(heights - doubt, initial=self._high)
            sharp &= doubt <= SHADE * (self._high - self._low)
            slack = batch.map_errors[:, self._output]
            self._steepest = np.fmax.reduce(np.abs(gradients).max(axis=1) - slack, initial=self._steepest)
            sharp &= (slack <= SHADE * self._steepest)[batch.owners]
        if len(vertices := np.flatnonzero(~sharp)):
            vectors, (numerators, denominator) = batch.exact_points(vertices)
            maps = numerators[self._output]
            points[vertices] = vectors[:, 1:] / vectors[:, :1]
            heights[vertices] = (maps * vectors).sum(axis=1) / (vectors[:, 0] * denominator)
            gradients[batch.owners[vertices]] = maps[:, 1:] / denominator
        return points, heights, gradients

    def _classes(self, batch: Batch, scores: Array, errors: Array) -> tuple[Array, Array]:
        """Each cell's class, which the engine has decided exactly, and whether it opens a region."""
        [(row, count)] = batch.plan.stages[-2].groups
        first = sum(stage.width for stage in batch.plan.stages[:-2])
        classes = batch.sides[:, first + row : first + row + count].argmax(axis=1)
        # The cells of one activation region follow one another, and agree before the final maximum.
        sides = batch.sides[:, :first]
        is_new = self._last_sides is None or (sides[0] != self._last_sides).any()
        opens = np.append(is_new, (sides[1:] != sides[:-1]).any(axis=1))
        self._last_sides = sides[-1]
        with np.errstate(all="ignore"):
            least = np.take_along_axis(scores - 2 * errors, classes[batch.owners, None], axis=1)
            unrivalled = (scores + 2 * errors < least).sum(axis=1) == count - 1
        suspects = ~(unrivalled & bool(batch.plan.program.continuous))
        if len(cells := np.flatnonzero(np.add.reduceat(suspects.astype(int), batch.starts[:-1]) >= 2)):
            self._disputed.append(batch.take(cells))
            self._winners.append(classes[cells])
        return classes, opens
