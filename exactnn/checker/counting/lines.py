"""A continuous network along a line, from event to event. Only changes of slope pass through its maps.

So a convolution is never written out. See docs/internals/format/count.md.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np
from flint import fmpq

from ..maps import Forms
from ..network import Network, Node
from ..reading import Array
from ..rewriting import lines_of
from .regions import Chart, extent, jumps

_WIDE = 256  # arguments of a sparse layer, from which this beats dense matrices


def is_wide(network: Network) -> bool:
    """Whether a layer is large, and mostly zeros when it is written out."""
    layers = (node.arguments for node in network.nodes if isinstance(node.arguments, Forms))
    return any(
        len(forms) >= _WIDE and 4 * forms.cost < len(forms) * sum(len(read) for *_, read in forms.edges)
        for forms in layers
    )


def can_follow(network: Network, chart: Chart) -> bool:
    is_bounded = chart.dimension == 1 and float not in map(type, extent([0, 1], chart.cell))
    return is_bounded and not jumps(network)


class _Track:
    """A node just after some t. Its arguments are intercepts + slopes · t, until a unit's `ends`, if it has one."""

    def __init__(self, node: Node, values: Array, rates: Array, stop: fmpq) -> None:
        self.node, self.forms, self.stop = node, Forms.of(node.arguments), stop
        self.intercepts, self.slopes = self.forms.operator.at(values), self.forms.operator.at(rates)
        self.ends, self.end = dict[int, fmpq](), stop
        sizes = [group.stop - group.start for group in node.groups]
        self.unit_of = np.arange(node.size).repeat(sizes or 1)
        self.lines = {key: lines_of(f) for key, f in {id(f): f for f in node.functions}.items()}

    def renew(self, unit: int, t: fmpq) -> tuple[fmpq, fmpq]:
        """The unit's intercept and slope just after t."""
        if self.node.groups:
            group = self.node.groups[unit]
            rivals = [*zip(self.intercepts[group], self.slopes[group])]
            a, b = max(rivals, key=lambda line: (line[0] + line[1] * t, line[1]))
            self._end_at(unit, min([(a - c) / (d - b) for c, d in rivals if d > b], default=self.stop))
            return a, b
        a, b, function = self.intercepts[unit], self.slopes[unit], self.node.functions[unit]
        knots = function[0]
        piece = (bisect_right if b > 0 else bisect_left)(knots, a + b * t)
        ahead = knots[piece : piece + 1] if b > 0 else knots[:piece][-1:] if b else []
        self._end_at(unit, (ahead[0] - a) / b if ahead else self.stop)
        offset, factor = self.lines[id(function)][piece]
        return offset + factor * a, factor * b

    def _end_at(self, unit: int, end: fmpq) -> None:
        self.ends.pop(unit, None)
        if end < self.stop:
            self.ends[unit] = end

    def bend(self, changes: Array, is_changed: Array, t: fmpq) -> Array:
        """Take the variables' changes of slope at t. Returns the arguments that have one."""
        if not any(is_changed[read].any() for *_, read in self.forms.edges):
            return np.zeros(0, int)
        own = self.forms.operator.at(changes)
        bent = np.flatnonzero(own)
        self.slopes[bent] += own[bent]
        self.intercepts[bent] -= own[bent] * t
        return bent


def bends(network: Network, chart: Chart) -> Iterator[bool]:
    """For each point between two activation regions, from left to right: whether an output changes its slope."""
    t, stop = (fmpq(*end.as_integer_ratio()) for end in extent([0, 1], chart.cell))
    starts = np.cumsum([1 + network.inputs, *(node.size for node in network.nodes[:-1])])
    values, rates = np.full((2, starts[-1]), fmpq(), object)
    values[: starts[0]], rates[: starts[0]] = zip((fmpq(1), fmpq()), *chart.inputs.tolist())
    tracks = []
    for node, start in zip(network.nodes[:-1], starts):
        tracks.append(track := _Track(node, values, rates, stop))
        for unit in range(node.size):
            values[start + unit], rates[start + unit] = track.renew(unit, t)
        track.end = min(track.ends.values(), default=stop)
    output = _Track(network.nodes[-1], values, rates, stop)
    while (t := min((track.end for track in tracks), default=stop)) < stop:
        changes, is_changed = np.full(len(rates), fmpq(), object), np.zeros(len(rates), bool)
        for track, start in zip(tracks, starts):
            due = [unit for unit, end in track.ends.items() if end == t] if track.end == t else []
            units = {*track.unit_of[track.bend(changes, is_changed, t)].tolist(), *due}
            for unit in units:
                rate = track.renew(unit, t)[1]
                changes[start + unit], rates[start + unit] = rate - rates[start + unit], rate
                is_changed[start + unit] = bool(changes[start + unit])
            track.end = min(track.ends.values(), default=stop) if units else track.end
        yield bool(len(output.bend(changes, is_changed, t)))
