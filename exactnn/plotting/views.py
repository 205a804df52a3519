"""The bounded part of a domain that a picture shows, and the picture's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from exactnn.analysis.regions import bottlenecks
from exactnn.engine import MAX_BOUNDED, Chart, Plan, Region, batches, cells, charts, free_inputs
from exactnn.errors import InputError, LimitError
from exactnn.geometry.polytope import Bounds, Domain, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

MAX_CELLS = 2**21

_RESOLUTION = 1e-12  # the narrowest view, as a share of its distance from 0
_NOISE = 1e-10  # by which share of that distance the floats of one vertex may differ
_NEAR = 1e-6  # of the size of a view: within this a point is drawn as on its plane, or its rim
_BEND = 3.0  # curved units do their bending within about this of 0


@dataclass(frozen=True, eq=False)
class View:
    """Bounded parts of one line, plane or space. A picture's coordinates are their free parameters.

    A triangle keeps its true shape instead, with its first side along the first axis.
    """

    charts: Sequence[Chart]
    is_cut: bool  # from an unbounded domain

    @property
    def dimension(self) -> int:
        return self.charts[0].dimension

    @property
    def domain(self) -> Domain:
        return Domain(tuple(chart.polytope for chart in self.charts))

    @property
    def is_triangle(self) -> bool:
        return self.dimension == 2 and self.charts[0].polytope.corners is not None

    @cached_property
    def corners(self) -> Array:
        """[corner, input], of a segment or a triangle. Other domains have none."""
        corners = self.charts[0].polytope.corners
        return np.array([] if corners is None else corners.T.tolist(), float)

    @cached_property
    def box(self) -> Array:
        """[low or high, coordinate]."""
        points = np.concatenate([free_vertices(outline(chart, Job())) for chart in self.charts]) @ self.shape
        return np.array([points.min(axis=0), points.max(axis=0)])

    @cached_property
    def _span(self) -> tuple[Array, Array]:
        """The input is origin + parameters @ steps."""
        chart = self.charts[0]
        origin, *steps = np.identity(self.dimension + 1, int).tolist()
        directions = [
            [value / scale for value in chart.polytope.to_inputs(chart.to_parameters(step), direction=True)]
            for step, scale in zip(steps, chart.scales)
        ]
        centre = np.array(chart.polytope.to_inputs(chart.to_parameters(origin)))
        start = centre - np.array(chart.centres) @ np.array(directions)
        return start.astype(float), np.array(directions, float)

    @cached_property
    def shape(self) -> Array:
        """Coordinates are parameters @ shape."""
        if not self.is_triangle:
            return np.identity(self.dimension)
        sides = np.linalg.qr(self._span[1].T).R.T
        return sides * np.sign(np.diag(sides))

    def placed(self, chart: Chart, points: Array) -> Array:
        """The coordinates of points u of a chart."""
        return (np.array(chart.centres, float) + np.array(chart.scales, float) * points) @ self.shape

    def inputs(self, coordinates: Array, chosen: Sequence[int]) -> Array:
        """[point, chosen input]."""
        origin, steps = self._span
        return origin[list(chosen)] + coordinates @ np.linalg.solve(self.shape, steps[:, list(chosen)])

    def coordinates(self, inputs: Array) -> Array:
        """Of the points of the line or plane that are nearest to these [point, input]."""
        if not len(inputs):
            return np.zeros((0, self.dimension))
        origin, steps = self._span
        return np.linalg.lstsq(steps.T, (inputs - origin).T)[0].T @ self.shape

    def is_on_flat(self, inputs: Array) -> Array:
        """Whether each point is on the line or plane, as far as a picture or a float32 can tell."""
        if not len(inputs):
            return np.zeros(0, bool)
        nearest = self.inputs(self.coordinates(inputs), range(inputs.shape[1]))
        reach = np.abs(np.diff(self.inputs(self.box, range(inputs.shape[1])), axis=0)).max()
        return (np.abs(inputs - nearest) - _NEAR * np.abs(nearest)).max(axis=1) <= _NEAR * reach

    def holds(self, coordinates: Array) -> Array:
        return np.logical_or.reduce([own.min(axis=-1) >= -_NEAR for own in self._slacks(coordinates)])

    def is_on_rim(self, faces: Array) -> Array:
        """Whether each [face, corner, coordinate] has its centre on the rim of a part, and inside no other.

        A face within a convex part can have that only if it lies in a facet.
        """
        depths = [own.min(axis=-1) for own in self._slacks(faces.mean(axis=1))]
        return np.max(depths, axis=0) <= _NEAR

    def _slacks(self, coordinates: Array) -> list[Array]:
        """For each part: […, constraint], as shares of the view's size."""
        unshape, found = np.linalg.inv(self.shape), []
        for chart in self.charts:
            rows = [row for row in chart.constraints if row.terms]
            factors = np.array(
                [[dict(row.terms).get(index, 0) for row in rows] for index in chart.free], float
            )
            factors, constants = unshape @ factors, np.array([row.constant for row in rows], float)
            found.append((coordinates @ factors + constants) / (np.ptp(self.box, axis=0) @ np.abs(factors)))
        return found


def view_of(network: Network, domain: Domain, job: Job, dimensions: int = 2) -> View:
    """Of at most so many dimensions."""
    advice = "fix all inputs but one or two, give a segment or a triangle, or draw a `claim=` in three."
    if (most := max(map(free_inputs, domain.parts))) > MAX_BOUNDED:
        raise InputError(f"The domain has {most:,} free inputs, too many to draw; {advice}")
    first, *others = parts = charts(domain, job)
    if (dimension := max(chart.dimension for chart in parts)) > dimensions:
        raise InputError(f"The domain has {dimension} dimensions, too many to draw; {advice}")
    if not dimension:
        raise InputError("The domain is a single point; give a range for one or two inputs, or use `eval`.")
    if any((c.solved, c.polytope.corners) != (first.solved, first.polytope.corners) for c in others):
        raise InputError("The parts of the domain are not on one line or plane; draw them one by one.")
    if network.is_piecewise_linear and bottlenecks.links_of(network):  # these can be counted at once
        check_cells(sum(bottlenecks.count_regions(network, chart, job) for chart in parts))
    bounded = [
        chart.polytope if outline(chart, job).is_bounded else _window(network, chart, job) for chart in parts
    ]
    is_cut = bounded != [chart.polytope for chart in parts]
    view = View(charts(Domain(tuple(bounded)), job) if is_cut else parts, is_cut)
    for chart in view.charts:
        corners = free_vertices(outline(chart, job))
        if not (np.ptp(corners, axis=0) > _RESOLUTION * np.abs(corners).max(axis=0)).all():
            raise InputError("The domain is too narrow for a picture's floating-point axes; widen it.")
    return view


def outline(chart: Chart, job: Job) -> Region:
    """The domain itself, as a region. Finding it is no progress to report."""
    return next(cells(Plan(chart, ()), Job(timeout=max(0.0, job.remaining))))


def free_vertices(region: Region) -> Array:
    return np.array(region.vertices, float)[:, list(region.free)]


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise LimitError(f"There are more than {MAX_CELLS:,} regions to draw; choose a smaller domain.")


def _window(network: Network, chart: Chart, job: Job) -> Polytope:
    """An unbounded polytope, cut to a box around the places where the network bends."""
    whole = outline(chart, job)
    corners = free_vertices(whole)
    if network.is_piecewise_linear:
        low, high = _core(_vertices(network, chart, job))
    else:
        low, high = corners.min(axis=0) - _BEND, corners.max(axis=0) + _BEND
    if not whole.lines:  # the domain has corners of its own, to keep in sight
        low, high = np.minimum(low, corners.min(axis=0)), np.maximum(high, corners.max(axis=0))
    extent = np.where(high - low > _NOISE * np.abs([low, high]).max(), high - low, 0)
    margin = np.where(extent > 0, extent / 4, extent.max() / 4 or max(1, np.abs(low).max() / 4))
    bounds: list[Bounds] = [(None, None)] * chart.polytope.dimension
    for index, start, stop, pad in zip(chart.free, low, high, margin):
        step = Fraction(10) ** int(np.floor(np.log10(pad)))
        own_low, own_high = chart.polytope.bounds[index]
        bounds[index] = (
            Fraction(start - pad) // step * step if own_low is None else None,
            -(-Fraction(stop + pad) // step) * step if own_high is None else None,
        )
    return chart.polytope.cut(Polytope.box(bounds).constraints)


def _vertices(network: Network, chart: Chart, job: Job) -> Array:
    """The finite vertices of the cells, in the free parameters."""
    found, count = [], 0
    for batch in batches(Plan.of(network, chart), job):
        check_cells(count := count + len(batch))
        points = batch.points[~batch.at_infinity]
        with np.errstate(all="ignore"):
            found.append(points[:, 1:] / points[:, :1])
    points = np.array(chart.centres, float) + np.array(chart.scales, float) * np.concatenate(found)
    points = points[np.isfinite(points).all(axis=1)]
    return points if len(points) else np.zeros((1, chart.dimension))


def _core(points: Array) -> tuple[Array, Array]:
    """The box of the points, without the few far ones where nearly parallel walls meet."""
    low, high = np.quantile(points, [0.1, 0.9], axis=0, method="nearest")
    reach = (high - low).max()
    near = points[((points >= low - reach / 2) & (points <= high + reach / 2)).all(axis=1)]
    kept = near if reach and len(near) and len(points) > 40 else points
    return kept.min(axis=0), kept.max(axis=0)
