"""The largest error on a convex domain: which cells to look at, and in which order."""

import math
from collections.abc import Iterable, Iterator
from itertools import repeat

from flint import arb

from exactnn.analysis.approximation.screen import ErrorBounds
from exactnn.analysis.approximation.sheets import Comparison, Sheet
from exactnn.analysis.approximation.summit import Summit, near
from exactnn.analysis.jumps import crossings, spanning_points
from exactnn.analysis.screening import Contenders, contenders
from exactnn.engine.cells import Batch, strata
from exactnn.engine.plan import Plan
from exactnn.engine.planning import plan_of
from exactnn.engine.region import Region
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.exact.balls import bits_for, precision
from exactnn.exact.polytope import Point, Polytope
from exactnn.exact.quantity import Quantity
from exactnn.exact.rational import to_fmpq
from exactnn.exact.simplex import Simplex, affine, restricted
from exactnn.exact.subdivision import box_of, taylor, value_near
from exactnn.job import Job
from exactnn.network.rectifier import has_jumps


def supremum(
    comparison: Comparison, plan: Plan, signs: tuple[int, ...], derivatives: bool, digits: int, job: Job
) -> Quantity:
    """The largest of sign · (network − target) over all outputs, and over its partial derivatives if asked.

    The plan is one of `comparison.inner`. Out of time, the result is the enclosure that was reached.
    """
    summit, is_complete = Summit(signs, digits, job), False
    with precision(bits_for(digits)):
        try:
            if derivatives and (jump := _first_jump(comparison, plan, job)):
                return Quantity.of(math.inf, at=jump, attained=False)
            for region in _regions(comparison, plan, summit, derivatives):
                is_full = region.dimension == plan.chart.dimension
                for sheet in comparison.sheets(region):
                    summit.scan(sheet)
                    for axis in range(region.dimension if derivatives and is_full else 0):
                        summit.scan(sheet.partial(axis))
                if summit.is_unbounded:
                    break
                job.check_time()
            is_complete = True
            return summit.finish()
        except OutOfTime:
            return summit.quantity(is_complete)


def _regions(comparison: Comparison, plan: Plan, summit: Summit, derivatives: bool) -> Iterator[Region]:
    """All that may matter. Each branch of a target that jumps is screened on a domain of its own."""
    job, features = summit.job, comparison.features
    if comparison.heads or has_jumps(comparison.trunk):
        yield from strata(plan, job)
        return
    for part, outputs in _branches(comparison, plan, job):
        is_full = part.chart.dimension == plan.chart.dimension
        bounds = ErrorBounds(
            features.difference(outputs), comparison.outputs, summit.signs, derivatives and is_full
        )
        for reached, held in contenders(part, bounds, job):
            yield from _best_first(held, reached, bounds, summit)


def _best_first(
    held: Iterable[Contenders], reached: float, bounds: ErrorBounds, summit: Summit
) -> Iterator[Region]:
    ranked: list[tuple[float, int, Batch]] = []
    for entry in sorted(held, key=lambda entry: -entry.uppers.max()):
        entry = entry.reaching(reached)
        if len(entry.cells) and summit.job.remaining > 0:
            reached, entry = bounds.sharpened(entry, reached, summit.job)
        batch, cells, uppers = bounds.distinct(entry.reaching(reached))
        ranked += zip(uppers.tolist(), cells.tolist(), repeat(batch))
    # Near ties stay in the order of the walk, in which neighbours share most of their exact maps.
    for upper, cell, batch in sorted(ranked, key=lambda entry: -float(f"{entry[0]:.2g}")):
        if upper == math.inf or (upper >= reached and not summit.excludes(to_fmpq(upper))):
            yield batch.region(cell)


def _branches(comparison: Comparison, plan: Plan, job: Job) -> Iterator[tuple[Plan, Point]]:
    network = comparison.features.network
    if not has_jumps(network):
        yield plan, network([0] * network.inputs)  # any switches are constant
        return
    own = plan_of(network, plan.chart.polytope, job)
    for region in strata(own, job) if own else ():
        constraints = (*region.domain.constraints, *region.walls, *region.open_walls)
        if part := plan_of(
            comparison.inner, Polytope(region.domain.dimension, constraints, region.domain.corners), job
        ):
            yield part, region.map.bias


def _first_jump(comparison: Comparison, plan: Plan, job: Job) -> Point | None:
    """A place where the error has two different limits, so that its weak derivative is no function."""
    for region, other, facet in crossings(comparison.inner, plan, job):
        points = spanning_points(other, facet)
        for sheets in zip(comparison.sheets(region), comparison.sheets(other)):
            if not _agree(sheets, points):
                return other.domain.to_inputs(points[0])
    return None


def _agree(sheets: tuple[Sheet, Sheet], points: list[Point]) -> bool:
    """Whether two sheets are equal on the affine hull of the points, of which the first is in both cells."""
    own = [[sheet.cell.free_part(point) for point in points] for sheet in sheets]
    if sheets[0].polynomial is not None and sheets[1].polynomial is not None:
        sides = ([Simplex((base, end)).side((0, 1)) for end in ends] for base, *ends in own)
        first, second = map(restricted, (sheet.polynomial for sheet in sheets), (p[0] for p in own), sides)
        return first == second
    arguments = [[affine(*row, p) for row in sheet.rows for p in ps] for sheet, ps in zip(sheets, own)]
    if sheets[0].formula.expression == sheets[1].formula.expression and arguments[0] == arguments[1]:
        return True
    if _differ(value_near(sheet, ps[0]) for sheet, ps in zip(sheets, own)):
        return False
    # The branches meet if each takes one exact value on the whole border, once the network is left out.
    if not sheets[0].head and arguments[0][: len(points)] == arguments[1][: len(points)]:
        targets = [Sheet(s.cell, s.formula, [(to_fmpq(0), ()), *s.rows[1:]]) for s in sheets]
        first, second = (
            taylor(t, box_of(Simplex(tuple(ps))), [0] * len(ps[0]), 1)[0] for t, ps in zip(targets, own)
        )
        if sheets[1].cell.region.is_bounded and (first - second).is_zero():
            return True
    raise UnsupportedError(
        f"The error may jump{near(sheets[1].cell, own[1][0])}, which cannot be decided; use max, min or abs."
    )


def _differ(values: Iterable[arb]) -> bool:
    first, second = values
    return bool(first < second or second < first)
