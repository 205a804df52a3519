"""The largest error on a convex domain: which cells to look at, and in which order."""

import math
from collections.abc import Callable, Iterator

from flint import arb, fmpq, fmpq_mpoly

from exactnn.analysis.approximation.cell_errors import CellError, Comparison
from exactnn.analysis.approximation.maximisation import Maximisation, near
from exactnn.analysis.discontinuities import crossings, spanning_points
from exactnn.enclosures.simplex_maximum import box_of, taylor, value_near
from exactnn.engine import Chart, Plan, Region, cells_near_the_top, chart_of, strata
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.polytope import Point, Polytope
from exactnn.geometry.simplex import Simplex, Vertex, affine, restricted
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.balls import bits_for, precision
from exactnn.numbers.incumbent import Signs
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.job import Job


def supremum(
    comparison: Comparison, chart: Chart, signs: Signs, derivatives: bool, digits: int, job: Job
) -> Quantity:
    """The largest of sign · (network − target) over all outputs, and over its partial derivatives if asked.

    Out of time, the result is the enclosure that was reached.
    """
    maximisation, is_complete = Maximisation(signs, digits, job), False
    with precision(bits_for(digits)):
        try:
            if derivatives and (jump := _first_jump(comparison, Plan.of(comparison.inner, chart), job)):
                return Quantity.of(math.inf, at=jump, attained=False)
            regions = candidate_regions(comparison, chart, signs, derivatives, job, maximisation.excludes)
            for region in regions:
                is_full = region.dimension == chart.dimension
                for cell_error in comparison.cell_errors(region):
                    maximisation.scan(cell_error)
                    for axis in range(region.dimension if derivatives and is_full else 0):
                        maximisation.scan(cell_error.partial(axis))
                if maximisation.is_unbounded:
                    break
                job.check_time()
            is_complete = True
            return maximisation.finish()
        except OutOfTime:
            return maximisation.quantity(is_complete)


def candidate_regions(
    comparison: Comparison,
    chart: Chart,
    signs: Signs,
    derivatives: bool,
    job: Job,
    excludes: Callable[[fmpq], bool] = lambda _: False,
) -> Iterator[Region]:
    """The regions of `comparison.inner` that may hold the supremum, in any dimension.

    Each branch of a target that jumps is filtered on a domain of its own.
    """
    if comparison.heads or has_jumps(comparison.prefix):
        yield from strata(Plan.of(comparison.inner, chart), job)
        return
    for part, outputs in _branches(comparison, chart, job):
        about = comparison.inner, comparison.features.network, comparison.features.difference(outputs), part
        has_slopes = derivatives and part.dimension == chart.dimension
        for upper, batch, cell in cells_near_the_top(*about, signs, has_slopes, job):
            if upper == math.inf or not excludes(to_fmpq(upper)):
                yield batch.region(cell)


def _branches(comparison: Comparison, chart: Chart, job: Job) -> Iterator[tuple[Chart, Point]]:
    network = comparison.features.network
    if not has_jumps(network):
        yield chart, network([0] * network.inputs)  # any switches are constant
        return
    for region in strata(Plan.of(network, chart), job):
        constraints = (*region.domain.constraints, *region.walls, *region.open_walls)
        if part := chart_of(Polytope(region.domain.dimension, constraints, region.domain.corners), job):
            yield part, region.map.bias


def _first_jump(comparison: Comparison, plan: Plan, job: Job) -> Point | None:
    """A place where the error has two different limits, so that its weak derivative is no function."""
    for region, other, facet in crossings(comparison.inner, plan, job):
        points = spanning_points(other, facet)
        for near_side, far_side in zip(comparison.cell_errors(region), comparison.cell_errors(other)):
            if not _agree(near_side, far_side, points):
                return other.domain.to_inputs(points[0])
    return None


def _agree(first: CellError, second: CellError, points: list[Point]) -> bool:
    """Whether two cell errors are equal on the affine hull of the points, of which the first is in both cells."""
    both = [(own, [*map(own.cell.free_part, points)]) for own in (first, second)]
    (_, here), (_, there) = both
    if first.polynomial is not None and second.polynomial is not None:
        return _on_hull(first.polynomial, here) == _on_hull(second.polynomial, there)
    left, right = ([affine(*row, point) for row in own.rows for point in hull] for own, hull in both)
    if first.formula.expression == second.formula.expression and left == right:
        return True
    before, after = value_near(first, here[0]), value_near(second, there[0])
    if before < after or after < before:
        return False
    # The branches meet if each takes one exact value on the whole border, once the network is left out.
    is_shared = (
        not first.head and left[: len(points)] == right[: len(points)] and second.cell.region.is_bounded
    )
    if is_shared and (_target_on(first, here) - _target_on(second, there)).is_zero():
        return True
    raise UnsupportedError(
        f"The error may jump{near(second.cell, there[0])}, which cannot be decided; use max, min or abs."
    )


def _on_hull(polynomial: fmpq_mpoly, points: list[Vertex]) -> fmpq_mpoly:
    base, *ends = points
    return restricted(polynomial, base, [Simplex((base, end)).side((0, 1)) for end in ends])


def _target_on(cell_error: CellError, points: list[Vertex]) -> arb:
    """The cell error with 0 for the network, on the box around the points."""
    target = CellError(cell_error.cell, cell_error.formula, [(fmpq(0), ()), *cell_error.rows[1:]])
    return taylor(target, box_of(Simplex(tuple(points))), [0] * len(points[0]), 1)[0]
