"""What convexity and injectivity share. Each is a linear claim on copies of a network, with a shortcut."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from exactnn.engine import Region, cells, plan_of, suits_cells
from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.properties.domains import as_domain
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.runtime.job import Job


def subject_of(networks: Sequence[Network], domain: Any, claim: str) -> tuple[Network, Polytope]:
    if len(networks) != 1:
        raise InputError(f"{claim} is a claim about 1 network; give that many.")
    networks[0].require_piecewise_linear()
    part, *others = as_domain(domain, networks[0]).parts
    if others:
        raise InputError(f"{claim} is decided on a convex domain, and this is a union; take one part.")
    if part.corners is not None:
        raise UnsupportedError(
            f"{claim} needs a box or inequalities as its domain; for a segment or a triangle, "
            "`exactnn.restrict` the network to it first."
        )
    return networks[0], part


def twice(part: Polytope) -> list[Inequality]:
    """Its constraints, on one point and on a second whose coordinates follow."""
    later = (
        Inequality(tuple((part.dimension + k, c) for k, c in row.terms), row.constant, row.strict)
        for row in part.constraints
    )
    return [*part.constraints, *later]


def regions_of(network: Network, part: Polytope, job: Job) -> Iterator[Region] | None:
    """None unless the network is continuous, and the polytope has cells that can be listed."""
    plan = plan_of(network, part, job) if suits_cells(part) and not has_jumps(network) else None
    return None if plan is None else cells(plan, job.aside())


def inner_point(region: Region) -> Point:
    """One that is not far out on the region's rays, however long their coordinates are."""
    centre = [sum(column) / Fraction(region.vertex_count) for column in zip(*region.vertices)]
    rays = [[x / max(map(abs, ray)) for x in ray] for ray in region.rays]
    return tuple(sum(steps, x) for x, *steps in zip(centre, *rays))
