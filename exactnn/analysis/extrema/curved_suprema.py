"""The suprema of a network with curved units in many inputs: by branch and bound in doubles, and then in Arb."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np

from exactnn.analysis.evaluate import check_digits
from exactnn.analysis.extrema.interval_bounds import box_around, narrowed
from exactnn.analysis.extrema.long_loops import samples
from exactnn.branching import decide, maximise, point_in
from exactnn.branching.back_substitution import layers_of
from exactnn.branching.curves import TooClose
from exactnn.engine import charts, free_inputs, has_box, suits_cells
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.expressions.combining import largest_of
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.graph import INPUT, Network
from exactnn.network.operations import Activation, Smooth, Softmax
from exactnn.network.rectifier import has_jumps
from exactnn.runtime.job import Job

MANY_INPUTS = 3  # directions, from which Taylor models on simplices are slow for smooth units
MAX_DIGITS = 8  # that linear bounds in doubles reach
_HOPELESS = 10**6  # a tolerance
_MAX_LISTED, _MAX_REFINED = 12, 4  # free inputs for Taylor models; and directions, for the default digits
_NEAR = Fraction(1, 1024)  # of the domain's width, around the best point
_PATIENCE = 60  # seconds of branch and bound on one end, without a time limit, before Taylor models take over


class Suprema(NamedTuple):
    """Of each output, and then of its negative."""

    coarse: list[Quantity]  # by branch and bound alone, which can certify them
    fine: list[Quantity]
    is_late: bool


def suits_branching(network: Network, domain: Domain) -> bool:
    """Rational units keep their exact extrema for as long as cells can be listed."""
    if network.is_piecewise_linear or not all(
        part.corners is None and has_box(part) for part in domain.parts
    ):
        return False
    if has_jumps(network) and any(row.strict for part in domain.parts for row in part.constraints):
        return False  # values on the closure need not be approached from inside
    operations = [node.operation for node in network.nodes]
    if any(isinstance(own, Softmax) and own.base is not None for own in operations):
        return False
    is_smooth = any(
        isinstance(own, Softmax)
        or (isinstance(own, Activation) and any(isinstance(f, Smooth) for f in own.functions))
        for own in operations
    )
    return any(
        _directions(network, part) >= MANY_INPUTS if is_smooth else not suits_cells(part)
        for part in domain.parts
    )


def has_taylor_models(domain: Domain) -> bool:
    return all(free_inputs(part) <= _MAX_LISTED for part in domain.parts)


def _directions(network: Network, part: Polytope) -> int:
    """In which the simplices of Taylor models extend: no more than the values that read the inputs."""
    readers = sum(node.bias.shape[0] for node in network.nodes if INPUT in node.weights)
    free = free_inputs(part)
    return min(free, readers) if suits_cells(part) else free


def curved_suprema(network: Network, domain: Domain, digits: int, job: Job) -> Suprema:
    """Raises TooClose where a unit may be undefined, or is too large for doubles."""
    check_digits(digits)
    parts = [part for part in domain.parts if point_in(part, Job()) is not None] or domain.parts
    tolerances = _tolerances(network, parts, digits)
    ends = [(sign * network[k], own) for sign in (1, -1) for k, own in enumerate(tolerances)]
    searches = [(signed, part, own) for signed, own in ends for part in parts]
    can_refine = has_taylor_models(domain) and (
        digits > DIGITS or all(_directions(network, part) <= _MAX_REFINED for part in parts)
    )
    coarse, is_late = list[Quantity](), False
    for done, (signed, part, tolerance) in enumerate(searches):
        share = job.share(1 / (len(searches) - done + can_refine))
        share = _patient(share) if can_refine else share
        coarse.append(_enclosed(signed, part, share, tolerance))
        is_late |= share.remaining <= 0
    fine = [*coarse]
    for done, (signed, part, _) in enumerate(searches if can_refine else ()):
        if _is_short(coarse[done], digits):
            share = job.aside().share(1 / (len(searches) - done))
            fine[done] = _refined(signed, part, coarse[done], digits, share)
            is_late |= share.remaining <= 0

    def of_domain(found: list[Quantity]) -> list[Quantity]:
        return [largest_of(found[k : k + len(parts)]) for k in range(0, len(found), len(parts))]

    is_late = is_late and any(_is_short(end, digits) for end in of_domain(fine))
    return Suprema(of_domain(coarse), of_domain(fine), is_late)


def _tolerances(network: Network, parts: Sequence[Polytope], digits: int) -> list[Fraction]:
    """So many digits of each output's size. Lines around a unit are never closer than about 2^-42 of 1."""
    layers, random = layers_of(network, False), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        values = np.hstack([layers.values(samples(part, random))[layers.output.span] for part in parts])
    sizes = np.abs(np.nan_to_num(values, nan=0, posinf=0, neginf=0)).max(axis=1)
    return [Fraction(f"{max(size / 10 ** min(digits, MAX_DIGITS), 1e-10):.0e}") for size in sizes]


def _patient(job: Job) -> Job:
    """Where a whole surface is highest, branch and bound need not end. Taylor models do."""
    is_limited = job.remaining < math.inf or job.checkpoint
    return job if is_limited else Job(_PATIENCE, job.workers, job.report, None, job.scheduler)


def _is_short(value: Quantity, digits: int) -> bool:
    return value.upper == math.inf or (value.upper - value.lower) * 10 ** (digits - 1) > abs(value.lower)


def _refined(network: Network, part: Polytope, coarse: Quantity, digits: int, job: Job) -> Quantity:
    with Job.start_up():
        from exactnn.analysis.approximation.methods import solvers_for
        from exactnn.formats.properties.typed_targets import as_target
    with suppress(OutOfTime, UnsupportedError):
        [chart] = charts(Domain((_near_the_top(network, part, coarse, _patient(job.share(1 / 2))),)), job)
        [solver] = solvers_for(network, as_target(0, 1), chart, "sup", digits, job)
        fine = solver.supremum((1,), False)
        fine = fine if fine.lower >= coarse.lower else replace(fine, at=coarse.at, attained=None)
        return narrowed(fine, coarse.lower, coarse.upper)
    return coarse


def _near_the_top(network: Network, part: Polytope, coarse: Quantity, job: Job) -> Polytope:
    """A small box around the best point, if all else is proved to be lower; otherwise the whole part."""
    box = box_around(Domain((part,)))
    if coarse.upper == math.inf or coarse.at is None or box is None:
        return part
    reaches = zip(cast(Point, coarse.at), (Fraction(high - low) * _NEAR for low, high in box))
    walls = Polytope.box([(x - reach, x + reach) if reach else (None, None) for x, reach in reaches])
    is_high = Inequality(((network.inputs, Fraction(1)),), Fraction(coarse.upper - 2 * coarse.lower))
    beyond = (part.cut([replace(~wall, strict=False)]) for wall in walls.constraints)
    with suppress(OutOfTime, TooClose):
        if all(
            own.is_plainly_empty or decide(network, own, [(is_high,)], job).point is None for own in beyond
        ):
            return part.cut(walls.constraints)
    return part


def _enclosed(network: Network, part: Polytope, job: Job, tolerance: Fraction) -> Quantity:
    """With fewer digits, if large weights or a jump put those out of reach."""
    try:
        found = maximise(network, part, job, tolerance / 2)
    except OutOfTime:
        return Quantity(None, -math.inf, math.inf)
    except TooClose:
        if tolerance > _HOPELESS:
            raise
        return _enclosed(network, part, job, tolerance * 100)
    # The other half is room for the search for a certificate, which starts afresh.
    return replace(found, upper=found.upper + tolerance / 2)
