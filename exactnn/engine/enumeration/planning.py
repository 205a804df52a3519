"""From a network and a polytope to a plan. This finds out whether the polytope is flat or empty."""

from collections.abc import Callable

from exactnn.engine.enumeration.driver import Walk
from exactnn.engine.kernel.state import CULPRIT, DONE
from exactnn.engine.lowering.chart import Chart, Form, substituted
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.stages import lower
from exactnn.errors import InputError, LimitError
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.graph import Network
from exactnn.runtime.job import Job

MAX_BOUNDED = 16  # free inputs with two bounds: the domain then has 2^16 vertices
MAX_FREE = 1024


def plans(network: Network, domain: Domain, job: Job) -> list[Plan]:
    stages = lower(network)
    return [Plan(chart, stages) for chart in charts(domain, job)]


def charts(domain: Domain, job: Job) -> list[Chart]:
    """One for each part that has a point. A domain without any is an error."""
    found = [chart for part in domain.parts if (chart := chart_of(part, job))]
    if not found:
        raise empty_domain(domain)
    return found


def empty_domain(domain: Domain) -> InputError:
    return InputError(f"The domain is empty: no point has {domain.text()}. Check its bounds.")


def plan_of(network: Network, polytope: Polytope, job: Job) -> Plan | None:
    """None if the polytope is empty."""
    stages = lower(network)
    chart = chart_of(polytope, job)
    return None if chart is None else Plan(chart, stages)


def chart_of(polytope: Polytope, job: Job) -> Chart | None:
    """Solve for one parameter after another until the rest has an interior. None if the polytope is empty."""
    if polytope.is_plainly_empty:
        return None
    if _is_too_wide(polytope):
        if not has_point(polytope, job):
            return None
        raise LimitError(
            f"The domain has {free_inputs(polytope):,} free inputs, and cells are listed for a box of at most "
            f"{MAX_BOUNDED}; fix some inputs, or take a segment or a triangle."
        )
    is_plain = has_plain_interior(polytope)
    return _eliminated(polytope, lambda chart: None if is_plain else _hidden_equality(chart, job))


def stated_chart(polytope: Polytope) -> Chart | None:
    """Solves only the equations that are written as such, and so lists no vertices. The rest may be flat or empty."""

    def equation(chart: Chart) -> Inequality | None:
        closed = dict.fromkeys(row for row in chart.constraints if not row.strict)
        return next((row for row in closed if row.as_equality()[1] in closed), None)

    return _eliminated(polytope, equation)


def _eliminated(polytope: Polytope, equality_in: Callable[[Chart], Inequality | None]) -> Chart | None:
    solved = {index: Form((), value) for index, value in polytope.fixed.items()}
    while True:
        constraints = [substituted(constraint, solved) for constraint in polytope.constraints]
        if not all(constraint.holds(()) for constraint in constraints if not constraint.terms):
            return None
        chart = Chart(polytope, solved, tuple(dict.fromkeys(c for c in constraints if c.terms)))
        if (equality := equality_in(chart)) is None:
            return chart
        *others, (index, coefficient) = equality.terms
        terms = tuple((other, -factor / coefficient) for other, factor in others)
        value = Form(terms, -equality.constant / coefficient)
        solved = {known: substituted(form, {index: value}) for known, form in solved.items()} | {index: value}


def free_inputs(polytope: Polytope) -> int:
    """The parameters that the bounds do not fix; an upper bound on the dimension."""
    return sum(low is None or low != high for low, high in polytope.bounds)


def has_point(polytope: Polytope, job: Job) -> bool:
    """Decided without vertices, and so in any dimension."""
    if has_plain_interior(polytope):
        return not polytope.is_plainly_empty
    with Job.start_up():
        from exactnn.branching import point_in
    return point_in(polytope, job) is not None


def _is_too_wide(polytope: Polytope) -> bool:
    bounded = sum(low is not None and high is not None for low, high in polytope.bounds) - len(polytope.fixed)
    return bounded > MAX_BOUNDED or free_inputs(polytope) > MAX_FREE


def has_plain_interior(polytope: Polytope) -> bool:
    """A box, or a whole simplex: it hides no equality."""
    if polytope.corners is not None:
        return polytope == Polytope.simplex(polytope.corners)
    return all(len(constraint.terms) <= 1 for constraint in polytope.constraints)


def _hidden_equality(chart: Chart, job: Job) -> Inequality | None:
    """A constraint that is nowhere positive where some others hold, so that it can only hold with equality."""
    plan = Plan(chart, ())
    walk = Walk(plan)
    walk.start()
    while walk.advance() != DONE:
        job.check_time()
    if walk.cells:
        return None
    return chart.constraints[walk.stack.registers[CULPRIT] - plan.stages[1].width]
