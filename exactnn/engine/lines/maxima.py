"""Maxima along a stretch: where their winners change, and the kinks that they pass on."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exactnn.engine.lines.curves import Curves, Unbounded
from exactnn.engine.lines.doubts import Events
from exactnn.engine.lines.hinges import States
from exactnn.engine.lines.kinks import Births, Kinks
from exactnn.engine.lines.layers import FAR, Pool
from exactnn.numbers.floats import SAFETY, Array
from exactnn.numbers.matrix import Indices


class _Duels(NamedTuple):
    """In a cell, from one share of it to another, the lead of a traced group passes from `first` to `last`."""

    cells: Indices
    groups: Indices
    first: Indices
    last: Indices
    start: Array
    stop: Array

    def chosen(self, which: Array) -> _Duels:
        return _Duels(*(column[which] for column in self))


class Switches:
    """The grid settles most groups, and the others are traced. An event is one argument overtaking another."""

    def __init__(self, pool: Pool, curves: Curves) -> None:
        self._pool, self._curves = pool, curves
        values, slack = curves.on_grid()
        winners, gaps = _leaders(_extended(values), pool.sources)
        is_clear = gaps.min(axis=0) > 2 * _greatest(slack, pool.sources)
        self._winners = winners[0]
        self._traced = np.flatnonzero(~(is_clear & (winners == winners[0]).all(axis=0)))
        self._trace(pool.sources[:, self._traced])
        self._leaders, gaps = _leaders(self._values, self._sources)
        self._margins = (2 * curves.error + 16 * self._rounding) * SAFETY
        is_clear = gaps > self._margins
        curves.doubt(is_clear)
        duels, times, radii, self._sizes = self._switches()
        self._owners = duels.groups
        is_unsettled = ~is_clear.all(axis=0)
        is_unsettled[duels.groups] = True
        self.states = States(self._winners, self._traced[is_unsettled])
        # Groups that overlap see the same two arguments meet.
        distinct = self._rows = np.arange(len(times))
        if pool.overlap > 1:
            keys = np.column_stack([times, duels.first, duels.last])
            _, distinct, self._rows = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            np.maximum.at(widest := np.zeros(len(distinct)), self._rows, radii)
            radii = widest[self._rows]
        self.events = Events(times[distinct], radii[distinct])
        # Where the zero comes or goes, a ReLU has an event of its own.
        self.is_own = (np.maximum(duels.first, duels.last) < len(self._used) - 2)[distinct]

    def _trace(self, sources: Indices) -> None:
        """From here on, arguments are numbered among those that are `_used`. The zero and the void come last."""
        curves, size = self._curves, self._pool.size
        is_used = np.zeros(size + 2, bool)
        is_used[sources] = is_used[size:] = True
        self._used, self._sources = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[sources]
        values, self._slopes = curves.traces(curves.z.table.take(self._used, 1, mode="clip"))
        values[:, -2:], self._slopes[:, -2:] = (0, -FAR), 0
        self._values = values
        self._rounding, self._lipschitz, self._ends = (
            _greatest(bounds, sources) for bounds in (curves.rounding, curves.lipschitz, curves.end_rounding)
        )

    def _switches(self) -> tuple[_Duels, Array, Array, Array]:
        """With their times, radii and changes of slope. If a third argument leads where two meet, it meets each."""
        leaders, found = self._leaders, []
        cells, groups = np.divmod(np.flatnonzero(leaders[1:] != leaders[:-1]), max(1, len(self._traced)))
        ends = np.zeros(len(cells)), np.ones(len(cells))
        duels = _Duels(cells, groups, leaders[cells, groups], leaders[cells + 1, groups], *ends)
        for _ in range(len(self._sources) + 2):
            shares, third, lead = self._meetings(duels)
            is_met = ~(lead < -4 * self._rounding[duels.groups])
            found.append([column[is_met] for column in (*duels, shares, lead)])
            if is_met.all():
                *columns, shares, lead = (np.concatenate(column) for column in zip(*found))
                return self._located(_Duels(*columns), shares, lead)
            halves = zip(duels._replace(last=third, stop=shares), duels._replace(first=third, start=shares))
            duels = _Duels(*(np.concatenate([left[~is_met], right[~is_met]]) for left, right in halves))
        raise Unbounded

    def _meetings(self, duels: _Duels) -> tuple[Array, Indices, Array]:
        """Where the two meet, the best of the others there, and by how much the two lead it."""
        cells, values, sources = duels.cells, self._values, self._sources[:, duels.groups]
        before, after = (values[node, duels.first] - values[node, duels.last] for node in (cells, cells + 1))
        shares = np.fmin(np.fmax(before / (before - after), duels.start), duels.stop)
        left = values[cells, sources]
        heights = left + shares * (values[cells + 1, sources] - left)
        is_rival = (sources == duels.first) | (sources == duels.last)
        others = np.where(is_rival, -np.inf, heights)
        lead = np.where(is_rival, heights, -np.inf).max(axis=0) - others.max(axis=0)
        return shares, sources[others.argmax(axis=0), np.arange(len(cells))], lead

    def _located(self, duels: _Duels, shares: Array, lead: Array) -> tuple[_Duels, Array, Array, Array]:
        sizes = self._slopes[duels.cells, duels.last] - self._slopes[duels.cells, duels.first]
        margins = self._margins[duels.groups]
        radii = margins / np.maximum(sizes - 2 * self._rounding[duels.groups], 0)
        is_sure = lead > (margins + 2 * self._lipschitz[duels.groups] * radii) * SAFETY
        return duels, *self._curves.events_at(duels.cells, shares, radii, is_sure), sizes

    def passed(self, first_event: int) -> Kinks:
        """The maxima. A kink that is exact, and that no winner has, is dropped."""
        curves, z, traced = self._curves, self._curves.z, self._traced
        winners = np.tile(self._winners, (len(z.table), 1))
        winners[:, traced] = self._used.take(self._leaders.take(curves.node_of, 0))
        table, low = (self._picked(part, winners[: len(part)]) for part in (z.table, z.low))
        rounding = 2 * self._rounding * (1 + np.bincount(self._owners, minlength=len(traced)))
        errors, deviation = curves.errors_after(self._ends, rounding, math.sqrt(self._pool.overlap), 2)
        events = z.events
        if not errors.all():
            kept = (errors != 0) | table.any(axis=1)
            table, low, errors, events = table[kept], low[kept[: len(low)]], errors[kept], events[kept[2:]]
        born = first_event + np.arange(len(self.events.times))
        order = np.argsort(self._rows)
        births = Births(born, self._rows[order], traced[self._owners[order]], self._sizes[order])
        return Kinks(table, low, events, errors * SAFETY, deviation * SAFETY, births)

    def _picked(self, table: Array, winners: Indices) -> Array:
        places = winners + np.arange(len(table))[:, None] * self._pool.size
        return table.reshape(-1).take(places, mode="clip") * (winners < self._pool.size)


def _extended(values: Array) -> Array:
    return np.hstack([values, np.broadcast_to((0, -FAR), (len(values), 2))])


def _greatest(bounds: Array, sources: Indices) -> Array:
    return np.append(bounds, (0, 0))[sources].max(axis=0)


def _leaders(values: Array, sources: Indices) -> tuple[Indices, Array]:
    """By (row of values, group): the greatest argument, and its lead."""
    best = values.take(sources[0], 1)
    second, leaders = np.full(best.shape, -FAR), np.tile(sources[0], (len(values), 1))
    for own in sources[1:]:
        rival = values.take(own, 1)
        leaders = np.where(rival > best, own, leaders)
        np.maximum(second, np.minimum(best, rival), out=second)
        np.maximum(best, rival, out=best)
    return leaders, best - second
