"""Which search suits a polytope: cells with their vertices, or branch and bound on inequalities."""

from exactnn.engine.enumeration.planning import MAX_BOUNDED, chart_of, empty_domain, free_inputs, has_point
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.graph import Network
from exactnn.network.operations import Maximum
from exactnn.runtime.job import Job

FEW_INPUTS = 7  # up to which listing cells beats branch and bound
FEW_UNBOUNDED = 12  # the same where there is no box, and so no relaxation


def suits_cells(polytope: Polytope) -> bool:
    free = free_inputs(polytope)
    if polytope.corners is not None or free <= FEW_INPUTS:
        return True
    closed = {row for row in polytope.constraints if len(row.terms) > 1 and not row.strict}
    dimension = free - sum(row.as_equality()[1] in closed for row in closed) // 2
    return free <= MAX_BOUNDED and dimension <= (FEW_INPUTS if has_box(polytope) else FEW_UNBOUNDED)


def suits_listing(network: Network, polytope: Polytope) -> bool:
    """A search needs maxima as ReLUs, whose knockouts make more cells, and it prunes no unbounded cell."""
    maxima = (node.operation for node in network.nodes if isinstance(node.operation, Maximum))
    return any(max(each.sizes) > 2 for each in maxima) and polytope.corners is None and not has_box(polytope)


def inhabited(domain: Domain, job: Job) -> Domain:
    """Without the parts that have no point. A domain without any is an error."""
    parts = [p for p in domain.parts if (chart_of(p, job) if suits_cells(p) else has_point(p, job))]
    if not parts:
        raise empty_domain(domain)
    return Domain(tuple(parts))


def has_box(polytope: Polytope) -> bool:
    """Whether its constraints are shown to bound every input."""
    with Job.start_up():
        from exactnn.branching.enclosing_box import enclosing_box
    return all(None not in ends for ends in enclosing_box(polytope)[0])
