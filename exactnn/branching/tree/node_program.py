"""The linear program of one node and one alternative: in doubles if they are clear, and otherwise exactly."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from exactnn.branching.folded_network import Ranges
from exactnn.branching.lp_relaxation import Hint, Program, float_forms, fractions
from exactnn.branching.proof import Reason
from exactnn.branching.tree.nodes import Node, Problem
from exactnn.geometry.polytope import Bounds, Point
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import float_below

NEGLIGIBLE = 1e-7  # relative; this only chooses the next method


class Outcome(NamedTuple):
    """The node closes for a reason, or is to be split at a unit; if neither, a point has been found."""

    reason: Reason | None = None
    place: int | None = None


class NodeProgram:
    """`cap` bounds the margin. `attempt` tests approximate points, and `confirm` an exact one."""

    def __init__(
        self, search: Problem, node: Node, level: Fraction, cap: Fraction, tick: Callable[[], None]
    ) -> None:
        self.search, self.case, self.node = search, search.case, node
        self.level, self.cap, self.tick = level, cap, tick
        self.rows = np.array(self.case.rows.of(node.alternatives[0]), int)
        self.judged = self.rows >= len(self.case.rows.cuts)

    def solve(self, attempt: Callable[[Floats], bool], confirm: Callable[[Point], bool]) -> Outcome:
        self.tick()
        folded, (lower, upper), (low, high) = self.case.folded, self.node.bounds, self.node.box
        forms = self.case.forms(self.rows, self.level)
        program = Program(
            self.search.arguments, rows := float_forms(folded, forms[0]), lower, upper, self.search.warm
        )
        hint = program.hint(low, high, self.judged, float_below(self.cap), self.tick)
        hint = hint or program.hint(low, high, None, 0.0, self.tick)
        if hint is not None and hint.margin < 0:
            mu, multipliers = program.multipliers(hint.duals)
            ranges = Ranges(folded.shifted(self.node.box)[:, None, None], self.node.bounds[:, None, None])
            lowered, _ = self.case.substituted(mu[None, None], forms, multipliers[None, None], ranges)
            if folded.highest(lowered, ranges) < 0:
                return self._closed(mu, multipliers)
        elif hint is not None and hint.margin > NEGLIGIBLE * np.abs(rows[:, -1]).max(initial=0):
            point = folded.centre.copy()
            point[folded.free] = hint.point[: len(low)]
            if (is_found := attempt(point[:, None])) and not self.search.rising:
                return Outcome()
            excesses = program.excesses(hint.point) * ((lower < 0) & (upper > 0))
            if excesses.max(initial=0) > NEGLIGIBLE * np.abs(hint.point).max(initial=0):
                weighted = excesses * (hint.duals[len(lower) : 2 * len(lower)] + NEGLIGIBLE)
                return Outcome(place=int(weighted.argmax()))
            if is_found:  # the level has risen past this program's
                return Outcome()
        return self._solve_exactly(hint, confirm)

    def _closed(self, mu: Floats, multipliers: Floats) -> Outcome:
        rows = self.case.numbered(self.rows, mu, self.node.alternatives[0])
        return Outcome((rows, dict(zip(self.case.folded.units.tolist(), multipliers.tolist()))))

    def _solve_exactly(self, hint: Hint | None, confirm: Callable[[Point], bool]) -> Outcome:
        case, free = self.case, self.case.folded.free.tolist()
        program = Program(*case.exact_forms(self.rows.tolist(), self.level, self.tick), *self.node.bounds)
        strict = np.array([case.rows.inequalities[row].strict for row in self.rows], bool)
        box = [_within(case.box[index], *ends) for index, ends in zip(free, self.node.box.T.tolist())]
        point, duals = program.decide(box, self.judged, strict, self.cap, hint, self.tick)
        if point is None:
            assert duals is not None
            return self._closed(*(np.array(fractions(part), object) for part in program.multipliers(duals)))
        values = dict(zip(free, fractions(point)))
        found = confirm(
            tuple(values.get(index, low or Fraction(0)) for index, (low, _) in enumerate(case.box))
        )
        if (excesses := program.excesses(point)).any():
            return Outcome(place=int(excesses.argmax()))
        assert found, "a point at which the relaxation is exact must meet the alternative"
        return Outcome()


def _within(ends: Bounds, low: float, high: float) -> Bounds:
    """A node's doubles are the exact ends rounded outwards, unless they come from a split."""
    first, last = ends
    return (
        first if first is None or low <= first else Fraction(low),
        last if last is None or high >= last else Fraction(high),
    )
