"""One stretch of a segment through all layers, in floats with proven bounds."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import IntEnum
from functools import partial

import numpy as np

from exactnn.engine.lines.curves import Curves, Unbounded
from exactnn.engine.lines.doubts import NO_EVENTS, Ends, Events, Tally, tally
from exactnn.engine.lines.hinges import Crossings, States
from exactnn.engine.lines.kinks import NONE, Kinks, argument
from exactnn.engine.lines.layers import Layer, Layers
from exactnn.engine.lines.maxima import Switches
from exactnn.network.graph import INPUT
from exactnn.numbers.doubled import Doubled, DoubledMatrix
from exactnn.numbers.floats import ROUNDOFF, SAFETY
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.spectral import SMALL, lengths
from exactnn.runtime.job import Job

_MAX_ENTRIES = 2**23  # of one table
_MAX_KINKS = 2**18
_OVERLOAD = 4  # times those limits, where events cannot be parted; the error bounds assume it
_TOGETHER = 2.0**-30  # events so close are not worth parting


class Precision(IntEnum):
    """How many rows of each table are in doubled precision."""

    DOUBLES, DOUBLED_ENDS, DOUBLED = 0, 2, 2**30


class Crowded(Exception):
    """The stretch has too many events for one table."""


class Sweep:
    """Between two shares of the way from one corner to the other. Both `ends` are multiples of 2^-50.

    The `states` hold in any case, by a layer's name and whether they are those of its pool. A layer without any has
    no settled unit. If it `observes`, it ends before the output. Otherwise ReLUs that only feed maxima have neither
    states nor events.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        layers: Layers,
        corners: Matrix,
        ends: Ends,
        precision: Precision,
        observes: bool,
        job: Job,
        may_refuse: bool,
    ) -> None:
        self.states: dict[tuple[str, bool], States] = {}
        self.events, self._walls, self._observes = NO_EVENTS, [NO_EVENTS], observes
        self.ends, self._doubts = ends, [NO_EVENTS]
        self._output: Kinks | None = None
        self._is_complete = False
        known = {INPUT: _inputs(corners, ends, precision)}
        swept = layers.all[:-1] if observes else layers.all
        for layer in swept:
            job.check_time()
            load = self._load(layer, known)
            if load > 1 and may_refuse and self.clusters > 1:
                raise Crowded
            if load > _OVERLOAD:
                return
            z = argument(layer, known, self.events.times, precision)
            known = layers.needed_after(layer, known)
            if layer is layers.all[-1]:
                self._output = z
                break
            try:
                curves = Curves(z, self.events.times)
                passed = self._operate(layer, curves, layer.name in layers.compact)
            except Unbounded:
                return
            self._doubts.append(curves.doubts)
            if layer is not swept[-1]:
                known[layer.name] = passed()
        self._is_complete = True

    def _load(self, layer: Layer, known: dict[str, Kinks]) -> float:
        """The share of the limits that the layer's table takes."""
        kinks = max((len(known[edge.parent].all_events) for edge in layer.edges), default=0)
        return max(kinks * layer.size / _MAX_ENTRIES, len(self.events.times) / _MAX_KINKS)

    def _operate(self, layer: Layer, curves: Curves, compact: bool) -> Callable[[], Kinks]:
        """Notes the layer's states and events. Returns what makes its output."""
        first = len(self.events.times)
        if layer.hinges and (self._observes or not layer.pool):
            crossings = Crossings(layer.hinges, curves)
            self.states[layer.name, False] = crossings.states
            self._walls.append(crossings.events)
        if not layer.pool:
            self.events = Events.joined(self.events, crossings.events)
            return partial(crossings.passed, first, compact)
        switches = Switches(layer.pool, curves)
        self.states[layer.name, True] = switches.states
        self._walls.append(switches.events.chosen(switches.is_own))
        self.events = Events.joined(self.events, switches.events)
        return partial(switches.passed, first)

    @property
    def clusters(self) -> int:
        """About how many events there are, where those that seem to coincide count as one."""
        times = np.sort(np.concatenate([self.events.times, *(walls.times for walls in self._walls)]))
        return int((np.diff(times, prepend=-1) > _TOGETHER).sum())

    def walls(self) -> Tally:
        """Of the places where the activation region changes. The sweep must observe."""
        walls = Events.joined(*self._walls)
        return self._tally(walls, walls.crowded())

    def bends(self) -> Tally:
        """Of the places where the slope of the outputs changes. The sweep must not observe."""
        if self._output is None:
            return Tally(0, [self.ends])
        kinks, sizes = self.events.chosen(self._output.events), np.abs(self._output.table[2:]).max(axis=1)
        is_proven = np.isfinite(sizes) & (sizes > self._output.errors[2:] * SAFETY)
        return self._tally(kinks, kinks.chosen(~is_proven))

    def _tally(self, counted: Events, doubted: Events) -> Tally:
        if not self._is_complete:
            return Tally(0, [self.ends])
        doubts = Events.joined(doubted, self.events.crowded(), *self._doubts)
        return tally(counted, self.events, doubts, self.ends)


def _inputs(corners: Matrix, ends: Ends, precision: Precision) -> Kinks:
    shares = np.array([[1 - end, end] for end in ends])
    if precision:
        high, low, error = DoubledMatrix(corners).forward(Doubled.of(shares))
        return Kinks(high, low, NONE, error[:, 0] * math.sqrt(corners.shape[0]) * SAFETY, 0.0)
    points = corners.to_floats().T
    table, error = shares @ points, 2 * ROUNDOFF * lengths(points).sum() + SMALL
    return Kinks(table, table[:0], NONE, np.full(2, error), 0.0)
