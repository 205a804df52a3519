"""`output_range`: the least and greatest values of a network, and where they are."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, Unpack

from exactnn.analysis.evaluate import check_digits
from exactnn.analysis.extrema.curved_suprema import (
    Suprema,
    curved_suprema,
    has_taylor_models,
    suits_branching,
)
from exactnn.analysis.extrema.interval_bounds import narrowed, value_bounds
from exactnn.analysis.extrema.long_loops import listed_suprema
from exactnn.analysis.suprema import suprema, with_negatives
from exactnn.branching.curves import TooClose
from exactnn.engine import charts
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.expressions.combining import largest_of, negated
from exactnn.expressions.quantity import Extended, Quantity
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain
from exactnn.geometry.inequalities import variable_names
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.results import Method, Result, methods_text
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, fall_back_on
from exactnn.typing import DomainLike, Model

_UNKNOWN = Quantity(None, -math.inf, math.inf)


class Extremes(NamedTuple):
    min: Quantity
    max: Quantity


@dataclass(frozen=True, kw_only=True, repr=False)
class Range(Result):
    """The extremes of the outputs, as `output_range` gives them.

    Attributes
    ----------
    outputs : tuple[Extremes, ...]
        For each output its `min` and its `max`, each a `Quantity` with its place.
    out_of_time : bool
        Whether the time ran out, so that some are only enclosed.
    coarse
        What branch and bound found, if Taylor models narrowed that.
    network, output, digits
        As they were given.

    Examples
    --------
    >>> [extremes] = exactnn.output_range(exactnn.constructions.sawtooth(1), (0, 1)).outputs
    >>> extremes.max.exact, extremes.max.at
    (Fraction(1, 1), (Fraction(1, 2),))
    """

    outputs: tuple[Extremes, ...]
    output: int | None
    out_of_time: bool
    digits: int
    network: Network = field(compare=False)
    coarse: tuple[Extremes, ...] | None = None

    def lines(self, exact: bool) -> list[str]:
        names, lines = variable_names(0, len(self.outputs)), []
        for index, (low, high) in enumerate(self.outputs):
            name = names(index) if self.output is None else f"y{self.output}"
            if low.lower == low.upper and high.lower == high.upper:
                lines.append(f"{name} ranges from {low.text(exact)} to {high.text(exact)}.")
            else:
                lines.append(
                    f"The least {name} is {low.text(exact)}, and the greatest is {high.text(exact)}."
                )
            ends = (("least", low), ("greatest", high))
            lines += [f"  {word}{end.place_text(exact)}" for word, end in ends if end.at]
        if self.out_of_time:
            lines.append("The time ran out, so these are enclosures; allow more with `timeout=`.")
        return lines

    def fields(self) -> dict[str, Any]:
        outputs = [{"min": low.to_json(), "max": high.to_json()} for low, high in self.outputs]
        return {"outputs": outputs, "out_of_time": self.out_of_time}


@analysis
def output_range(
    network: Model,
    domain: DomainLike | None = None,
    *,
    output: int | None = None,
    digits: int = 12,
    **options: Unpack[Options],
) -> Range:
    """The infimum and supremum of each output on a domain: exact, or enclosed where units are smooth.

    Parameters
    ----------
    output : int, optional
        Only this one, counted from 0.
    digits : int, optional
        The significant digits of an enclosure. With smooth units in three or more inputs, up to 8 are much
        quicker than more.

    Examples
    --------
    >>> exactnn.output_range(exactnn.constructions.sawtooth(1), ("1/4", "2/3"))
    y ranges from 1/2 to 1.
      least at x = 1/4
      greatest at x = 1/2
    Domain: 1/4 <= x <= 2/3
    """
    network = load(network)
    job, domain = Job(**options), as_domain(domain, network)
    chosen = network.output(output)
    result = partial(Range, network=network, digits=digits, output=output, domain=domain, notes=network.notes)
    unknown = (Extremes(_UNKNOWN, _UNKNOWN),) * chosen.outputs
    stopped = partial(result, method=methods_text([]), out_of_time=True, seconds=job.seconds + job.remaining)
    bounds = cache(lambda: value_bounds(chosen, domain))
    fall_back_on(lambda: stopped(outputs=unknown))
    fall_back_on(lambda: stopped(outputs=tuple(map(_within, unknown, bounds()))))
    if found := _by_branching(chosen, domain, digits, job):
        peaks, late, methods = found.fine, found.is_late, {Method.BRANCH_AND_BOUND}
        if found.fine != found.coarse:
            result, methods = partial(result, coarse=_extremes(found.coarse)), methods | {Method.CELL_ERRORS}
    else:
        (peaks, methods), late = _peaks(chosen, domain, digits, job), False
    outputs = _extremes(peaks)
    is_enclosed = any(end.exact is None for ends in outputs for end in ends)
    late = is_enclosed and (late or job.remaining <= 0 or network.is_piecewise_linear)
    outputs = tuple(map(_within, outputs, bounds())) if late else outputs
    return result(outputs=outputs, method=methods_text(methods), out_of_time=late, seconds=job.seconds)


def _by_branching(network: Network, domain: Domain, digits: int, job: Job) -> Suprema | None:
    """None where Taylor models suit better. Their numbers have no limit, and they tell where a pole is."""
    try:
        return curved_suprema(network, domain, digits, job) if suits_branching(network, domain) else None
    except TooClose:
        if has_taylor_models(domain):
            return None
        raise UnsupportedError(
            "A unit may be undefined, or too large for doubles; narrow the domain."
        ) from None


def _extremes(peaks: list[Quantity]) -> tuple[Extremes, ...]:
    return tuple(Extremes(negated(low), high) for high, low in zip(peaks, peaks[len(peaks) // 2 :]))


def _within(ends: Extremes, bounds: tuple[Extended, Extended]) -> Extremes:
    return Extremes(narrowed(ends.min, *bounds), narrowed(ends.max, *bounds))


def _peaks(network: Network, domain: Domain, digits: int, job: Job) -> tuple[list[Quantity], set[Method]]:
    """The suprema of the outputs, and then those of their negatives."""
    if network.is_piecewise_linear:
        both = with_negatives(network)
        try:
            if listed := listed_suprema(both, domain, job):
                return listed, {Method.ENUMERATION}
            return suprema(both, domain, job)
        except OutOfTime:
            return [_UNKNOWN] * (2 * network.outputs), set()
    check_digits(digits)
    with Job.start_up():
        from exactnn.analysis.approximation.methods import solvers_for
        from exactnn.formats.properties.typed_targets import as_target
    peaks, methods = [_UNKNOWN] * (2 * network.outputs), set()
    with suppress(OutOfTime):
        parts, zero = charts(domain, job), as_target(0, 1)
        for k in range(network.outputs):
            solvers = [s for part in parts for s in solvers_for(network[k], zero, part, "sup", digits, job)]
            methods |= {solver.method for solver in solvers}
            for index, sign in ((network.outputs + k, -1), (k, 1)):
                peaks[index] = largest_of([solver.supremum((sign,), False) for solver in solvers])
    return peaks, methods
