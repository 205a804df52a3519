"""One stretch of a segment through all layers, in integers. Only the units that floats left unsettled are followed.

A value is a sum of *ramps*, each with an integer factor, over a denominator. A ramp is 0 up to its time, and
intercept + slope · t from then on. The first two are 1 and t, and each other one belongs to the events of one layer
at one time. So hundreds of units that switch together cost no more than one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np
from flint import fmpq

from exactnn.engine.enumeration.intervals import Intervals
from exactnn.engine.lines.courses import Course, Ramp, Rule, follow, piece_after, winner_after
from exactnn.engine.lines.hinges import States
from exactnn.engine.lines.layers import Hinges, Layer, Layers, Pool
from exactnn.engine.lines.sweep import Crowded
from exactnn.network.graph import INPUT
from exactnn.numbers.integers import Integers
from exactnn.numbers.matrix import Indices, Matrix
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.job import Job

_MAX_ENTRIES = 2**24  # integers in one table

Key = TypeVar("Key", bound=Hashable)


class _Block(NamedTuple):
    """numerators[k, unit] / denominator is the factor of ramps[k]. These ascend."""

    ramps: Indices
    numerators: Integers
    denominator: int


# By the first ramp of the layer that they were born in, since younger ones have shorter factors. Block 0 has 1 and t,
# and its denominator is a multiple of all others.
Blocks = dict[int, _Block]


class ExactSweep:
    """For the inputs line · (1, t), after the start of the span and up to its stop, on which the `states` hold.

    `walls` are the times at which a unit changes its piece or a maximum its winner. Unless it `observes`, they lack
    those of ReLUs that only feed maxima.
    """

    def __init__(
        self,
        layers: Layers,
        line: Matrix,
        span: tuple[fmpq, fmpq],
        states: Mapping[tuple[str, bool], States],
        observes: bool,
        job: Job,
        may_refuse: bool,
    ) -> None:
        self._span, self._job, self.walls = span, job, set[fmpq]()
        self._ramps = [Ramp(span[0], 1, 0), Ramp(span[0], 0, 1)]
        known = {INPUT: {0: _Block(np.arange(2), *line.exact_times(np.identity(2, int).astype(object)))}}
        for layer in layers.all:
            job.check_time()
            if may_refuse and len(self.walls) > 1 and len(self._ramps) * layer.size > _MAX_ENTRIES:
                raise Crowded
            z = x = _argument(layer, known)
            known = layers.needed_after(layer, known)
            if layer.hinges and (observes or not layer.pool):
                own = states.get((layer.name, False)) or _unknown(layer.size)
                x = self._activated(layer.hinges, z, own, is_read=not layer.pool)
            if layer.pool:
                own = states.get((layer.name, True)) or _unknown(layer.pool.sources.shape[1])
                x = self._pooled(layer.pool, z, own)
            known[layer.name] = x
        self._output = x

    def intervals(self) -> Intervals:
        """The outputs between their kinks. Neighbours may have the same map."""
        times, intercepts, slopes = self._maps()
        count = len(times) - (times[-1] == self._span[1])
        ends = np.array([(int(t.p), int(t.q)) for t in (*times[:count], self._span[1])], object)
        maps = (np.cumsum(changes[:count], axis=0).T for changes in (slopes, intercepts))
        return Intervals(ends[:, 0], ends[:, 1], next(maps), next(maps), self._output[0].denominator)

    def bends(self) -> set[fmpq]:
        """The times at which the slope of an output changes."""
        times, _, slopes = self._maps()
        return {t for t, changes in zip(times[1:], slopes[1:]) if changes.any()}

    def _maps(self) -> tuple[list[fmpq], Integers, Integers]:
        """The distinct times of the output's ramps, and what its intercepts and slopes gain at each."""
        _, ramps, table = self._in_order(self._output, slice(None))
        firsts = [k for k, ramp in enumerate(ramps) if not k or ramp.time != ramps[k - 1].time]
        _, intercepts, slopes = np.array(ramps, object).T[:, :, None]
        gains = np.add.reduceat(table * intercepts, firsts), np.add.reduceat(table * slopes, firsts)
        return [ramps[k].time for k in firsts], *gains

    def _in_order(self, z: Blocks, units: Indices | slice) -> tuple[Indices, list[Ramp], Integers]:
        """The place in time of each row of the blocks. In that order, the ramps over one denominator, and the rows."""
        ramps = [
            self._ramps[k].times(z[0].denominator // block.denominator)
            for block in z.values()
            for k in block.ramps.tolist()
        ]
        order = sorted(range(len(ramps)), key=lambda row: ramps[row].time)
        table = np.vstack([block.numerators[:, units] for block in z.values()])
        return np.argsort(order), [ramps[row] for row in order], table[order]

    def _activated(self, hinges: Hinges, z: Blocks, states: States, is_read: bool) -> Blocks:
        common = math.lcm(*(n.denominator for own in hinges.lines for line in own for n in line))
        scale = z[0].denominator
        lines = [[(int(a * common), int(b * common) * scale) for a, b in own] for own in hinges.lines]
        rules = [
            partial(piece_after, [to_fmpq(knot) * scale for knot, _ in function.knots], own)
            for function, own in zip(hinges.functions, lines)
        ]
        rule_of = [rules[number] for number in hinges.function_of[states.unsettled].tolist()]
        courses = self._followed(z, states.unsettled[:, None], rule_of)
        if not is_read:
            return z
        slopes, offsets = np.array(lines, object)[hinges.function_of, states.chosen].T
        x = {
            key: _Block(
                block.ramps,
                np.where(states.chosen, block.numerators, 0) if hinges.is_relu else block.numerators * slopes,
                block.denominator * common,
            )
            for key, block in z.items()
        }
        x[0].numerators[0] += offsets
        return self._with_courses(x, states.unsettled, *courses)

    def _pooled(self, pool: Pool, z: Blocks, states: States) -> Blocks:
        z = {
            key: b._replace(numerators=np.hstack([b.numerators, 0 * b.numerators[:, :1]]))
            for key, b in z.items()
        }
        sources = pool.sources.T[states.unsettled]
        sources = np.where(sources > pool.size, sources[:, :1], sources)
        courses = self._followed(z, sources, [winner_after] * len(sources))
        winners = np.minimum(states.chosen, pool.size)
        x = {key: block._replace(numerators=block.numerators[:, winners]) for key, block in z.items()}
        return self._with_courses(x, states.unsettled, *courses)

    def _followed(
        self, z: Blocks, arguments: Indices, rules: Sequence[Rule]
    ) -> tuple[Indices, list[Course], Indices]:
        """The place in time of each row, the distinct courses of the units with these arguments, and each one's."""
        used, place_of = np.unique(arguments, return_inverse=True)
        places, ramps, table = self._in_order(z, used)
        columns, column_of = _numbered(map(tuple, table.T.tolist()))
        read = (frozenset(own.tolist()) for own in column_of[place_of].reshape(arguments.shape))
        distinct, copy_of = _numbered(zip(rules, read))
        courses = []
        for rule, own in distinct:
            self._job.check_time()
            courses.append(follow(rule, [columns[k] for k in own], ramps, self._span[1]))
            self.walls.update(courses[-1].births)
        return places, courses, copy_of

    def _with_courses(
        self, x: Blocks, units: Indices, places: Indices, courses: list[Course], copy_of: Indices
    ) -> Blocks:
        """With these units rewritten, their births added, and without the ramps that no unit has."""
        passed = np.array([course.factors for course in courses], object).reshape(-1, len(places)).T
        kept, row = {}, 0
        for key, (ramps, numerators, denominator) in x.items():
            numerators[:, units] = passed[places[row : row + len(ramps)]][:, copy_of]
            row += len(ramps)
            if (is_kept := numerators.astype(bool).any(axis=1) | (ramps < 2)).any():
                kept[key] = _Block(ramps[is_kept], numerators[is_kept], denominator)
        first, sizes = len(self._ramps), self._born(courses)
        if len(sizes):
            table = np.zeros((len(sizes), x[0].numerators.shape[1]), object)
            table[:, units] = sizes[:, copy_of]
            kept[first] = _Block(first + np.arange(len(table)), table, x[0].denominator)
        return kept

    def _born(self, courses: list[Course]) -> Integers:
        """Adds a ramp for each time of birth, and returns its factors by course.

        The changes of intercept, −size · time, are integers too. So is then that for the sizes' common divisor.
        """
        born = defaultdict[fmpq, dict[int, int]](dict)
        for number, course in enumerate(courses):
            for time, size in course.births.items():
                born[time][number] = size
        factors = np.zeros((len(born), len(courses)), object)
        for row, (time, sizes) in enumerate(born.items()):
            slope = math.gcd(*sizes.values())
            self._ramps.append(Ramp(time, -int(slope * time), slope))
            factors[row, list(sizes)] = np.array([size // slope for size in sizes.values()], object)
        return factors


def _unknown(size: int) -> States:
    return States(np.zeros(size, np.int64), np.arange(size))


def _argument(layer: Layer, known: Mapping[str, Blocks]) -> Blocks:
    if layer.is_copy:
        return known[layer.edges[0].parent]
    terms = defaultdict[int, list[_Block]](list)
    terms[0].append(_times(layer.bias, _Block(np.arange(2), np.array([[1], [0]], object), 1)))
    for edge in layer.edges:
        for key, block in known[edge.parent].items():
            terms[key].append(_times(edge.matrix, block))
    return {key: _sum(own) for key, own in terms.items()}


def _times(matrix: Matrix, x: _Block) -> _Block:
    numerators, denominator = (x.numerators, 1) if matrix.is_identity else matrix.exact_times(x.numerators)
    return _Block(x.ramps, numerators, denominator * x.denominator)


def _sum(terms: list[_Block]) -> _Block:
    if len(terms) == 1:
        return terms[0]
    common = math.lcm(*(term.denominator for term in terms))
    ramps = reduce(np.union1d, (term.ramps for term in terms))
    total = np.zeros((len(ramps), terms[0].numerators.shape[1]), object)
    for own, numerators, denominator in terms:
        rows, units = np.nonzero(numerators)
        total[np.searchsorted(ramps, own)[rows], units] += numerators[rows, units] * (common // denominator)
    return _Block(ramps, total, common)


def _numbered(keys: Iterable[Key]) -> tuple[list[Key], Indices]:
    """The distinct keys, and which of them each is."""
    numbers: dict[Key, int] = {}
    copy_of = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    return list(numbers), copy_of
