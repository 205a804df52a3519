"""Where a piecewise-linear network may be discontinuous."""

from collections.abc import Iterator

from exactnn.engine.cells import cells, strata
from exactnn.engine.plan import Plan
from exactnn.engine.planning import plan_of
from exactnn.engine.region import Region
from exactnn.exact.polytope import Point, Polytope
from exactnn.job import Job
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps


def borders(network: Network, plan: Plan, job: Job) -> Iterator[tuple[Region, Region]]:
    """Pairs of a region and a region on its boundary, where a unit jumps.

    The network is continuous on the domain if and only if the two maps of each pair agree on the second.
    """
    for region in strata(network, plan, job) if has_jumps(network) else ():
        for jump in region.jumps:
            face = region.domain.dimension, (*region.domain.constraints, *region.walls, *jump.as_equality())
            if on_face := plan_of(network, Polytope(*face, region.domain.corners), job):
                yield from ((region, border) for border in cells(on_face, job))


def spanning_points(region: Region) -> list[Point]:
    """Points whose affine hull is the region's. The first is inside it."""
    inner = region.inner_point()
    moved = (tuple(x + step for x, step in zip(inner, way)) for way in (*region.rays, *region.lines))
    return [inner, *moved, *region.vertices]
