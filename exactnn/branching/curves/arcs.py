"""The stretches on which a tabulated function bends one way, and its support function on each."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from exactnn.branching.curves.taylor_table import TaylorTable
from exactnn.numbers.matrix import Floats, Indices

_STEPS = 32  # in a cell, at which slopes are listed
_NEGLIGIBLE = 2.0**-42  # change of slope
_HALVINGS = 20  # of a step with an inflection


class Arc(NamedTuple):
    """Between the first and the last node, sign · f′ never falls by more than `slack`."""

    table: TaylorTable
    cells: tuple[int, int]  # the first and the last
    sign: int  # 0 on a rough cell, whose polynomial is a constant
    slack: float
    nodes: Floats
    slopes: Floats  # about sign · f′ at the nodes, ascending

    def above_ends(self, g: Floats, lam: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Where g·f − λ·z is convex, it is largest at an end. Returns a bound, and the place."""
        left, right = (self._height(g, lam, end, self._cells_of(end)) for end in (low, high))
        bounds = np.maximum(left, right) + np.abs(g) * self.slack * (high - low)
        return bounds, np.where(left > right, low, high)

    def above_tangent(self, g: Floats, lam: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Where it is concave, it lies below any tangent; that at its top is level."""
        places = np.clip(np.interp(self.sign * lam / g, self.slopes, self.nodes), low, high)
        cells = self._cells_of(places)
        rate = g * self.table.derivative(1, places, cells)
        doubt = np.abs(g) * (self.table.errors[1][cells] + self.slack) + 2.0**-49 * (
            np.abs(rate) + np.abs(lam)
        )
        rise = np.maximum((rate - lam + doubt) * (high - places), (lam - rate + doubt) * (places - low))
        return self._height(g, lam, places, cells) + rise * (1 + 2.0**-48), places

    def _cells_of(self, points: Floats) -> Indices:
        return np.clip(self.table.cells_of(points), *self.cells)

    def _height(self, g: Floats, lam: Floats, points: Floats, cells: Indices) -> Floats:
        """At least g·f − λ·z, with room for one more addition."""
        curve, line = g * self.table.derivative(0, points, cells), lam * points
        doubt = np.abs(g) * self.table.errors[0][cells] + 2.0**-49 * (np.abs(curve) + np.abs(line))
        return curve - line + doubt


def arcs_of(table: TaylorTable) -> Iterator[Arc]:
    """From left to right. A rough cell is an arc of its own, since the function may kink or jump there."""
    changes = np.flatnonzero(table.is_rough[1:] | table.is_rough[:-1]) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(table.is_rough)]):
        edges = table.edges[start : stop + 1]
        if table.is_rough[start]:
            yield Arc(table, (start, start), 0, 0.0, edges, np.zeros(2))
        else:
            steps = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(_STEPS) / _STEPS)
            yield from _smooth_arcs(table, np.append(steps, edges[-1]))


def _smooth_arcs(table: TaylorTable, nodes: Floats) -> Iterator[Arc]:
    nodes, falls, rises = _refined(table, nodes)
    # A step that is nearly straight goes with the last one that is not.
    bent = np.flatnonzero(np.maximum(falls, rises) > 2 * np.minimum(falls, rises) + _NEGLIGIBLE)
    is_convex = rises[bent] > falls[bent]
    turns = bent[1:][is_convex[1:] != is_convex[:-1]].tolist()
    sign = 1 if is_convex[:1].all() else -1
    for start, stop in pairwise([0, *turns, len(falls)]):
        own = nodes[start : stop + 1]
        first, last = table.cells_of(own[[0, -2]]).tolist()
        slopes = sign * table.derivative(1, own, np.clip(table.cells_of(own), first, last))
        slack = float((falls if sign > 0 else rises)[start:stop].sum()) * (1 + 2.0**-20)
        yield Arc(table, (first, last), sign, slack, own, np.maximum.accumulate(slopes))
        sign = -sign


def _refined(table: TaylorTable, nodes: Floats) -> tuple[Floats, Floats, Floats]:
    """With more nodes around inflections; and for each step, the most that f′ falls and rises within it."""
    done: list[Floats] = []
    lows, highs = nodes[:-1], nodes[1:]
    for left in range(_HALVINGS, -1, -1):
        cells, middles, widths = table.cells_of(lows), (lows + highs) / 2, highs - lows
        bend, error = table.derivative(2, middles, cells), table.errors[2][cells]
        drift = table.third_derivatives[cells] * np.maximum(highs - middles, middles - lows)
        falls, rises = (np.maximum((error + drift) * (1 + 2.0**-40) + b, 0) * widths for b in (-bend, bend))
        is_open = (np.minimum(falls, rises) > _NEGLIGIBLE) & (drift > error) & (lows < middles) & (left > 0)
        is_open &= middles < highs
        done.append(np.stack([lows, falls, rises])[:, ~is_open])
        lows, highs = np.append(lows[is_open], middles[is_open]), np.append(middles[is_open], highs[is_open])
    steps = np.hstack(done)
    lows, falls, rises = steps[:, steps[0].argsort()]
    return np.append(lows, nodes[-1]), falls, rises
