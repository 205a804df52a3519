"""The suprema of a network with curved units in many inputs, by branch and bound in doubles."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from exactnn.analysis.evaluate import check_digits
from exactnn.analysis.extrema.long_loops import samples
from exactnn.branching import maximise, point_in
from exactnn.branching.back_substitution import layers_of
from exactnn.branching.curves import TooClose
from exactnn.engine import free_inputs, has_box, suits_cells
from exactnn.errors import OutOfTime
from exactnn.expressions.combining import largest_of
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.graph import Network
from exactnn.network.operations import Activation, Smooth, Softmax
from exactnn.network.rectifier import has_jumps
from exactnn.runtime.job import Job

MANY_INPUTS = 3  # free ones, from which Taylor models on simplices are too slow for smooth units
MAX_DIGITS = 8  # that linear bounds in doubles reach
_HOPELESS = 10**6  # a tolerance


def suits_branching(network: Network, domain: Domain) -> bool:
    """Rational units keep their exact extrema for as long as cells can be listed."""
    if network.is_piecewise_linear or not all(
        part.corners is None and has_box(part) for part in domain.parts
    ):
        return False
    if has_jumps(network) and any(row.strict for part in domain.parts for row in part.constraints):
        return False  # values on the closure need not be approached from inside
    operations = [node.operation for node in network.nodes]
    is_smooth = any(
        (isinstance(own, Softmax) and own.base is None)
        or (isinstance(own, Activation) and any(isinstance(f, Smooth) for f in own.functions))
        for own in operations
    )
    return any(
        free_inputs(part) >= MANY_INPUTS if is_smooth else not suits_cells(part) for part in domain.parts
    )


def curved_suprema(network: Network, domain: Domain, digits: int, job: Job) -> tuple[list[Quantity], bool]:
    """Of each output and then of its negative, to so many digits of its size; and whether any ran out of time."""
    check_digits(digits)
    parts = [part for part in domain.parts if point_in(part, Job()) is not None] or domain.parts
    layers, random = layers_of(network, False), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        values = np.hstack([layers.values(samples(part, random))[layers.output.span] for part in parts])
    sizes = np.abs(np.nan_to_num(values, nan=0, posinf=0, neginf=0)).max(axis=1)
    # The lines around a unit are never closer than about 2^-42 of 1, however small the output.
    tolerances = [Fraction(f"{max(size / 10 ** min(digits, MAX_DIGITS), 1e-10):.0e}") for size in sizes]
    ends = [(sign * network[k], own) for sign in (1, -1) for k, own in enumerate(tolerances)]
    searches = [(signed, part, own) for signed, own in ends for part in parts]
    found, is_late = list[Quantity](), False
    for done, (signed, part, tolerance) in enumerate(searches):
        found.append(_enclosed(signed, part, share := job.share(1 / (len(searches) - done)), tolerance))
        is_late |= share.remaining <= 0
    return [largest_of(found[k : k + len(parts)]) for k in range(0, len(found), len(parts))], is_late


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
