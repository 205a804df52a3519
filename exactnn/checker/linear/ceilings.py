"""Upper bounds on forms in the values of a network, from bounds on its inputs and on its units' arguments.

For any λ, g · f(z) = (g · f(z) − λz) + λz. The bracket is bounded between the bounds on z, and λz is passed back
to the earlier variables. Here that is exact, for ReLUs; `folding` has it in doubles.
"""

from __future__ import annotations

from bisect import bisect
from enum import Enum, auto
from math import inf, isnan, nextafter
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from ..maps import Form, rounded
from ..reading import Array, exact
from ..rewriting import Rewritten

Number: TypeAlias = float | fmpq


def as_float(value: Number) -> float:
    return value if isinstance(value, float) else rounded(value)


def as_exact(value: Number) -> fmpq:
    return exact(value) if isinstance(value, float) else value


def above(value: Number) -> float:
    """A double that is at least the value."""
    near = as_float(value)
    return inf if isnan(near) else near if near is value or exact(near) >= value else nextafter(near, inf)


class Box(NamedTuple):
    ends: Array  # upper bounds on −variable, and on +variable
    rationals: dict[tuple[int, int], fmpq]  # those that are only rounded up there

    def end(self, side: int, variable: int) -> fmpq | None:
        """None is no bound."""
        value = self.rationals.get((side, variable), self.ends[side, variable])
        return None if isinstance(value, float) and value == np.inf else as_exact(value)

    def changed(self, side: int, variable: int, value: Number) -> Box:
        ends = self.ends.copy()
        ends[side, variable] = above(value)
        if isinstance(value, float) and (side, variable) not in self.rationals:
            return Box(ends, self.rationals)
        return Box(ends, self.rationals | {(side, variable): as_exact(value)})

    def narrowed(self, side: int, variable: int, value: Number) -> Box:
        """Changed, if that is tighter."""
        if isinstance(value, float) and (side, variable) not in self.rationals:
            is_tighter = value < self.ends[side, variable]
        else:
            is_tighter = (end := self.end(side, variable)) is None or as_exact(value) < end
        return self.changed(side, variable, value) if is_tighter else self

    def assigned(self, sides: Array, variables: Array, values: Array) -> Box:
        ends = self.ends.copy()
        ends[sides, variables] = values
        stale = self.rationals.keys() & {*zip(sides.tolist(), variables.tolist())}
        kept = {k: v for k, v in self.rationals.items() if k not in stale} if stale else self.rationals
        return Box(ends, kept)


class Rule(Enum):
    """What a unit passes on where no multiplier is given."""

    NOTHING = auto()
    STABLE = auto()  # its coefficient if it is active, and else nothing
    DEFAULT = auto()


@np.errstate(all="ignore")
def default_slopes(low: Array, high: Array) -> tuple[Array, Array]:
    """Of a ReLU, as a share of its coefficient: where that is negative, and where it is positive."""
    is_open, is_active = (low < 0) & (high > 0), high > 0
    chords = np.fmax(high / (high - low), 0)  # 0 for NaN
    return np.where(is_open, high > -low, is_active), np.where(is_open, chords, is_active)


def argument(network: Rewritten, variable: int) -> Form:
    """For an input, itself."""
    if variable <= network.inputs:
        return {variable: fmpq(1)}
    layer = network.layers[bisect(network.layers, variable, key=lambda layer: layer.units.start) - 1]
    return layer.forms[variable - layer.units.start]


def exact_ceiling(
    network: Rewritten, box: Box, form: Form, given: dict[int, Number], rule: Rule
) -> fmpq | None:
    """None if it is infinite, or meets a curved unit."""
    g, total = dict(form), fmpq()
    falling, rising = default_slopes(-box.ends[0], box.ends[1])
    if rule != Rule.DEFAULT:
        falling = rising = (rule == Rule.STABLE) & (box.ends[0] <= 0) & (box.ends[1] > 0)
    curved = [layer.units for layer in network.layers if layer.curve]
    for variable in range(max([0, *form, *given]), -1, -1):
        left = right = own = g.get(variable, fmpq())
        if variable > network.inputs and (own or variable in given):
            if any(span.start <= variable < span.stop for span in curved):
                return None
            slope = float((rising if own > 0 else falling)[variable])
            chosen = as_exact(given[variable]) if variable in given else own * exact(slope)
            left, right = -chosen, own - chosen
            for k, weight in argument(network, variable).items() if chosen else ():
                g[k] = g.get(k, 0) + chosen * weight
        if left or right:  # the slopes below 0 and above it
            below, high = box.end(0, variable), box.end(1, variable)
            if (below is None and left < 0) or (high is None and right > 0):
                return None
            middle = max(0 if below is None else -below, 0)
            middle = middle if high is None else min(middle, high)
            points = [middle, middle if below is None else -below, middle if high is None else high]
            total += max((left if z < 0 else right) * z for z in points)
    return total
