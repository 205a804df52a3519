"""Which events are proven, and the windows that hold all the rest."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from exactnn.numbers.floats import Array

MARGIN = 2.0**-48  # for the rounding of a time, and of the ends of its interval
_BINS = 512  # a stretch has at least so many, and fewer than twice as many

Ends = tuple[float, float]


class Events(NamedTuple):
    """Intervals of a stretch, by middle and radius."""

    times: Array
    radii: Array

    @classmethod
    def joined(cls, *parts: Events) -> Events:
        return cls(*map(np.concatenate, zip(*parts)))

    def chosen(self, which: Array) -> Events:
        return Events(self.times[which], self.radii[which])

    def crowded(self) -> Events:
        """Those that may meet another, or an end."""
        ordered = self.chosen(np.argsort(self.times))
        lows, highs = ordered.times - ordered.radii - MARGIN, ordered.times + ordered.radii + MARGIN
        is_apart = np.append(0, highs) < np.append(lows, 1)
        return ordered.chosen(~(is_apart[:-1] & is_apart[1:]))


NO_EVENTS = Events(np.zeros(0), np.zeros(0))


class Tally(NamedTuple):
    """So many events are proven outside the windows. There are no others there, nor at the ends of a window."""

    proven: int
    windows: list[Ends]


def tally(counted: Events, others: Events, doubts: Events, ends: Ends) -> Tally:
    """Windows are runs of bins. They hold the doubts, and each event lies in one or clear of all."""
    if not len(doubts.times):
        return Tally(len(counted.times), [])
    start, stop = ends
    width = 2.0 ** (math.frexp((stop - start) / _BINS)[1] - 1)
    bins = round((stop - start) / width)
    is_doubted = np.zeros(bins, bool)
    firsts, stops = _bins_of(Events.joined(counted, others), bins)
    added = _bins_of(doubts, bins)
    while len(added[0]):
        is_doubted |= np.cumsum(np.subtract(*(np.bincount(a, minlength=bins + 1) for a in added)))[:-1] > 0
        before = np.append(0, np.cumsum(is_doubted))
        met = before[stops] - before[firsts]
        straddles = (met > 0) & (met < stops - firsts)
        added = firsts[straddles], stops[straddles]
    edges = start + width * np.flatnonzero(np.diff(is_doubted, prepend=False, append=False))
    windows = [(first, last) for first, last in edges.reshape(-1, 2).tolist()]
    return Tally(int((met[: len(counted.times)] == 0).sum()), windows)


def _bins_of(events: Events, bins: int) -> tuple[Array, Array]:
    """For each, the first bin that it meets, and one past the last."""
    first, last = (
        np.clip(np.floor((events.times + sign * (events.radii + MARGIN)) * bins), 0, bins - 1)
        for sign in (-1, 1)
    )
    return first.astype(np.int64), last.astype(np.int64) + 1
