"""`error`: how far a network is from a target, exactly where that can be known, and where."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import TYPE_CHECKING, Unpack

from exactnn.analysis.approximation.result import MAX_POWER, NORMS, Approximation
from exactnn.analysis.evaluate import check_digits
from exactnn.analysis.extrema.interval_bounds import narrowed
from exactnn.errors import InputError
from exactnn.expressions.quantity import DIGITS, Extended, Quantity
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain
from exactnn.formats.properties.norm_names import function_norm
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.numbers.rational import plain_number
from exactnn.piecewise.piecewise import Piecewise
from exactnn.results import Method, Verdict, methods_text
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, fall_back_on
from exactnn.typing import DomainLike, Model, Number, Target

if TYPE_CHECKING:
    from sympy import Expr

    from exactnn.analysis.difference.search import DifferenceSearch


@analysis
def error(
    network: Model,
    target: Target,
    domain: DomainLike | None = None,
    *,
    norm: str = "sup",
    output: int | None = None,
    at_most: Number | None = None,
    at_least: Number | None = None,
    digits: int = DIGITS,
    **options: Unpack[Options],
) -> Approximation:
    """The distance ‖network − target‖ on a domain; with a bound, also whether that holds.

    Against a near copy with many inputs or with quantisers, the exact sup error is out of reach. It is enclosed
    by a fixed amount of work, or by as much as a `timeout` allows.

    Parameters
    ----------
    norm : str, optional
        "sup", "w1inf", or "l1", "l2", "l3", …
    output : int, optional
        Only this one. By default the largest norm of any output counts.
    at_most, at_least : Number, optional
        Bounds on the error, which the `verdict` proves or refutes.

    Examples
    --------
    >>> net = exactnn.constructions.square(3)
    >>> exactnn.error(net, "x^2", (0, 1)).exact
    Fraction(1, 256)
    >>> exactnn.error(net, "x^2", (0, 1), norm="l1", at_most="1/300").verdict
    <Verdict.PROVED: 'proved'>
    """
    network = load(network)
    job = Job(**options)
    with Job.start_up():
        from exactnn.analysis.approximation import exceeding_point  # noqa: F401
        from exactnn.analysis.approximation.methods import NOTHING_KNOWN
        from exactnn.analysis.extrema.error_ceilings import error_ceiling
        from exactnn.formats.properties.typed_targets import as_target
    check_digits(digits)
    if (norm := function_norm(norm)) not in NORMS:
        raise InputError(f"There is no norm {norm!r}; choose sup, w1inf, or l1, l2, … l{MAX_POWER}.")
    at_most, at_least = (None if bound is None else plain_number(bound) for bound in (at_most, at_least))
    region = as_domain(domain, network)
    target = _read_target(target, network.inputs, region)
    if isinstance(target, Network):
        left, right = difference(network, target, output), as_target(0, network.inputs)
        region = as_domain(domain, left)  # a VNN-LIB file needs the units of both
    else:
        left, right = network.output(output), target
    unknown = Approximation(
        method=methods_text([]),
        error=NOTHING_KNOWN,
        network=network,
        target=target,
        norm=norm,
        output=output,
        at_most=at_most,
        at_least=at_least,
        digits=digits,
        verdict=None if at_most is None and at_least is None else Verdict.UNKNOWN,
        counterexample_point=None,
        parameters=None,
        out_of_time=True,
        domain=region,
        seconds=job.seconds + job.remaining,
        notes=left.notes,
    )
    ceiling = cache(lambda: error_ceiling(left, right, region, norm))
    fall_back_on(lambda: unknown)
    fall_back_on(lambda: replace(unknown, error=narrowed(NOTHING_KNOWN, Fraction(0), ceiling())))
    if norm == "sup" and isinstance(target, Network) and not (job.checkpoint or job.scheduler):
        with Job.start_up():
            from exactnn.analysis.difference.search import DifferenceSearch
        if search := DifferenceSearch.between(network, target, region.parts, output):
            return _against_copy(unknown, search, partial(_measured, unknown, left, right, ceiling), job)
    return _measured(unknown, left, right, ceiling, job)


def _read_target(target: Target, inputs: int, domain: Domain) -> Network | Piecewise | Expr:
    from exactnn.formats.properties.typed_targets import as_target, is_model

    if isinstance(target, Network) or is_model(target):
        return load(target)
    if isinstance(target, Piecewise):
        require_one_input(inputs)
        return target
    return as_target(target, inputs, domain)


def require_one_input(inputs: int) -> None:
    if inputs != 1:
        raise InputError(f"A Piecewise has one input and the network {inputs}; give a formula instead.")


def _measured(
    unknown: Approximation, left: Network, right: Expr | Piecewise, ceiling: Callable[[], Extended], job: Job
) -> Approximation:
    """The answer by the exact methods, with `left` − `right` for the error."""
    from exactnn.analysis.approximation.exceeding_point import counterexample
    from exactnn.analysis.approximation.methods import Distance

    region, norm, at_most, at_least = unknown.domain, unknown.norm, unknown.at_most, unknown.at_least
    distance = Distance(left, right, norm, unknown.digits, job)
    value = distance.on(region)
    out_of_time = value.exact is None and job.remaining <= 0
    point = None
    if norm == "sup" and at_most is not None and value.compare(at_most) == 1:
        point = counterexample(left, right, region, value, at_most, job)
    return replace(
        unknown,
        method=methods_text(distance.methods),
        # No verdict rests on the ceiling: it assumes that the target is defined.
        error=narrowed(value, Fraction(0), ceiling()) if out_of_time else value,
        verdict=_verdict(value, at_most, at_least),
        counterexample_point=point,
        parameters=distance.parameters,
        out_of_time=out_of_time,
        seconds=job.seconds,
    )


def _against_copy(
    unknown: Approximation, search: DifferenceSearch, measured: Callable[[Job], Approximation], job: Job
) -> Approximation:
    """The exact methods and the difference bound take turns, and the enclosure is what both have shown."""
    from exactnn.analysis.difference.turns import take_turns
    from exactnn.branching import point_in

    goals, tries = [bound for bound in (unknown.at_most, unknown.at_least) if bound is not None], [unknown]

    def enclosed() -> Approximation:
        value = narrowed(search.quantity(), Fraction(0), min(own.error.upper for own in tries))
        exceeds = unknown.at_most is not None and search.lower > unknown.at_most
        return replace(
            unknown,
            method=Method.DIFFERENCE,
            error=value,
            verdict=_verdict(value, unknown.at_most, unknown.at_least),
            counterexample_point=search.at if exceeds else None,
            difference=search.proof() if search.upper < math.inf else None,
            out_of_time=job.remaining <= 0 and (not goals or bool(search.pending(goals))),
            seconds=job.seconds,
        )

    def exactly(turn: Job) -> bool:
        if search.upper < math.inf:
            fall_back_on(enclosed)
        tries.append(own := measured(turn))
        place = [x for x in own.error.at or () if isinstance(x, Fraction)]
        is_whole = len(place) == unknown.network.inputs and own.out_of_time
        if is_whole and any(part.corners is None and part.contains(place) for part in unknown.domain.parts):
            search.offer(tuple(place))
        return not own.out_of_time

    inside = (part.to_inputs(t) for part in unknown.domain.parts if (t := point_in(part, Job())) is not None)
    if (start := next(inside, None)) is None:
        return measured(job)  # which refuses an empty domain
    take_turns(search, exactly, goals, job)
    if tries[-1].out_of_time and not search.at:
        search.offer(start)
    return enclosed() if tries[-1].out_of_time else replace(tries[-1], seconds=job.seconds)


def difference(network: Network, other: Network, output: int | None) -> Network:
    if other.inputs != network.inputs:
        raise InputError(f"The networks have {network.inputs} and {other.inputs} inputs; make them agree.")
    if other.outputs == network.outputs:
        return (network - other).output(output)
    if other.outputs == 1 and output is not None:
        return network.output(output) - other
    raise InputError(f"The networks have {network.outputs} and {other.outputs} outputs; make them agree.")


def _verdict(value: Quantity, at_most: Fraction | None, at_least: Fraction | None) -> Verdict | None:
    holds = {
        _is_within(value, bound, side) for bound, side in ((at_most, 1), (at_least, -1)) if bound is not None
    }
    if not holds:
        return None
    return Verdict.REFUTED if False in holds else Verdict.UNKNOWN if None in holds else Verdict.PROVED


def _is_within(value: Quantity, bound: Fraction, side: int) -> bool | None:
    """Whether side · (value − bound) ≤ 0. An end of the enclosure may equal the bound."""
    if value.upper <= bound if side > 0 else value.lower >= bound:
        return True
    order = value.compare(bound)
    return None if order is None else side * order <= 0
