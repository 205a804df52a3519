"""Judges what the steps of a dual proof claim: in doubles and in batches, and exactly what that leaves open."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ..domain import Row
from ..maps import combined
from ..reading import Array, require
from ..rewriting import Rewritten
from .ceilings import Box, Rule, above, argument, as_exact, exact_ceiling
from .folding import Block, Folded, intervals
from .steps import FAILURE, LEVELS, Goal, Tightening, nearest

BATCH_ENTRIES = 1 << 19


def judge_exactly(network: Rewritten, goal: Goal) -> None:
    terms, given, reason = [(goal.sign, argument(network, goal.variable))], {}, goal.reason
    if reason:
        terms += zip(map(as_exact, reason.mu.tolist()), network.slacks(reason.rows))
        given = dict(zip(reason.units.tolist(), reason.given.tolist()))
    assert goal.limit is not None
    form, limit = combined(terms), as_exact(goal.limit)
    ceilings = (
        exact_ceiling(network, goal.box, form, given, rule) for rule in ([Rule.DEFAULT] if reason else Rule)
    )
    require(any(c is not None and (c < limit if goal.strict else c <= limit) for c in ceilings), goal.failure)


class Judge:
    """The box `claimed` must follow from the `known` one, layer by layer, perhaps with the help of `hints`.

    Each of these bounds rests only on those of earlier layers, so they cannot hold by supporting each other.
    Whether it `folds` is a matter of speed and of rounding; unless told, it goes by the `work` to come.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        network: Rewritten,
        known: Box,
        claimed: Box,
        hints: Sequence[Tightening],
        work: int,
        folds: bool | None,
    ) -> None:
        self.network, ends = network, claimed.ends.copy()
        plain = np.minimum(known.ends, intervals(network, ends))
        is_open = ends < plain
        is_worth = is_open.sum() + work > 1 + network.inputs // 8 if folds is None else folds
        self.folded = folded = Folded(network, ends, bool(is_worth) or network.is_curved)
        self._row = cache(folded.row)
        for layer in network.layers:
            block, *rest = folded.arguments(layer)
            own = is_open[:, layer.units] & (ends[:, layer.units] < folded.stable_ceilings(block))
            for hint in hints:
                self._use_hint(hint, block, own)
            for side, variable in self._unmet(block, own):
                judge_exactly(network, Goal.of_bound(claimed, side, variable, float(ends[side, variable])))
            folded.add(block, *rest)
        folded.finish()

    def _use_hint(self, hint: Tightening, block: Block, is_open: Array) -> None:
        folded, span = self.folded, block.layer.units
        columns = np.flatnonzero((hint.variables >= span.start) & (hint.variables < span.stop))
        for some in _batches(columns, block.span.start):
            sides, variables = hint.sides[some], hint.variables[some]
            weights = block.forms(variables - span.start, 2.0 * sides - 1)
            found = self._tightened(hint, some, weights, folded.low, folded.high)
            is_met = found <= folded.ends[sides, variables]
            is_open[sides[is_met], variables[is_met] - span.start] = False

    def _unmet(self, block: Block, is_open: Array) -> Iterator[tuple[int, int]]:
        folded = self.folded
        for some in _batches(np.argwhere(is_open), block.span.start):
            (sides, units), box = some.T, (folded.low, folded.high)
            variables = block.layer.units.start + units
            found = folded.highest(folded.substitute(block.forms(units, 2.0 * sides - 1), *box), *box)
            is_unmet = ~(found <= folded.ends[sides, variables])
            yield from zip(sides[is_unmet].tolist(), variables[is_unmet].tolist())

    def _tightened(self, step: Tightening, some: Array, weights: Array, low: Array, high: Array) -> Array:
        """Ceilings of these of its targets, whose forms are given. A slope applies to a negative weight of a ReLU."""
        folded, mu = self.folded, step.mu[some]
        if mu.size:
            rows = [*map(self._row, step.rows), *((cut.form, 0.0) for cut in step.cuts)]
            weights[:, : folded.first] += folded.combined(mu, rows, folded.first)

        def choose(block: Block, own: Array, chosen: Array) -> Array | None:
            if block.layer.curve:
                return None
            columns, units = self._within(step.free, block)
            tilted = own[:, units] * (step.slopes[some][:, columns] / LEVELS)
            chosen[:, units] = np.where(own[:, units] < 0, tilted, chosen[:, units])
            columns, units = self._within(step.pulled, block)
            chosen[:, units] += step.pulls[some][:, columns]
            return chosen

        return folded.highest(folded.substitute(weights, low, high, choose), low, high)

    def _within(self, variables: Array, block: Block) -> tuple[Array, Array]:
        """Which of them are units of the block, and which units."""
        places = self.folded.places[variables]
        columns = np.flatnonzero((places >= block.span.start) & (places < block.span.stop))
        return columns, places[columns] - block.span.start

    @np.errstate(all="ignore")
    def tightening(self, step: Tightening, box: Box) -> None:
        if (box.ends[1] < -box.ends[0]).any():
            return  # the box has no point, so any bound holds on it
        folded = self.folded
        places = folded.places[step.variables]
        require(places.min() >= 0, "A tightening names a stable unit.")
        pulled = folded.places[step.pulled].max(initial=0)
        starts = [block.span.start for block in folded.blocks if block.span.start <= places.max()]
        width = max(starts + [block.span.stop for block in folded.blocks if block.span.start <= pulled])
        low, high = folded.bounds(box.ends, width)
        for some in _batches(np.arange(len(places)), width):
            weights = self._targets(places[some], 2.0 * step.sides[some] - 1, width)
            is_met = self._tightened(step, some, weights, low, high) <= step.limits[some]
            require(is_met.all(), FAILURE(step.variables[some][is_met.argmin()] - 1))

    def _targets(self, places: Array, signs: Array, width: int) -> Array:
        """Forms that are at least sign · argument, for those places that are a unit's; and otherwise 0."""
        weights = np.zeros((len(places), width))
        for block in self.folded.blocks:
            if (own := (places >= block.span.start) & (places < block.span.stop)).any():
                weights[own, : block.span.start] = block.forms(places[own] - block.span.start, signs[own])
        return weights

    @np.errstate(all="ignore")
    def goals(self, goals: Sequence[Goal]) -> None:
        folded, width = self.folded, len(self.folded.kept)
        numbers: dict[int, tuple[int, Row]] = {}
        for row in (row for goal in goals if goal.reason for row in goal.reason.rows):
            numbers.setdefault(id(row), (len(numbers), row))
        mu, given = np.zeros((len(goals), len(numbers))), np.full((len(goals), width + 1), np.nan)
        for k, reason in ((k, goal.reason) for k, goal in enumerate(goals) if goal.reason):
            for row, share in zip(reason.rows, nearest(reason.mu).tolist()):
                mu[k, numbers[id(row)][0]] += share
            given[k, folded.places[reason.units]] = nearest(reason.given)  # a stable unit has the last column
        places = folded.places[[goal.variable for goal in goals]]
        signs = np.array([goal.sign for goal in goals], float)
        weights = folded.combined(mu, [self._row(row) for _, row in numbers.values()], width)
        if signs.any():
            weights += self._targets(places, signs, width)
        low, high = folded.bounds(np.stack([goal.box.ends for goal in goals]))

        def choose(block: Block, _: Array, default: Array) -> Array:
            return np.where(np.isnan(given[:, block.span]), default, given[:, block.span])

        forms = folded.substitute(weights, low, high, choose)
        found = np.where((signs != 0) & (places < folded.first), np.inf, folded.highest(forms, low, high))
        for goal, form, ceiling in zip(goals, forms, found.tolist()):
            if goal.limit is None:
                goal.form = form.copy()
            elif not ceiling < -above(-goal.limit):
                judge_exactly(self.network, goal)


def _batches(items: Array, width: int) -> list[Array]:
    size = max(1, BATCH_ENTRIES // width)
    return [items[start : start + size] for start in range(0, len(items), size)]
