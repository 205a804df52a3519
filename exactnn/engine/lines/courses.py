"""One unit or maximum along a stretch, exactly, from event to event."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flint import fmpq

Line = tuple[int, int]  # an intercept and a slope


class Ramp(NamedTuple):
    """It is 0 before its time, and intercept + slope · t from then on."""

    time: fmpq
    intercept: int
    slope: int

    def times(self, factor: int) -> Ramp:
        return Ramp(self.time, self.intercept * factor, self.slope * factor)


class Choice(NamedTuple):
    """The output is factor · argument + offset; while the arguments stay affine, until the first of `ends`."""

    argument: int
    factor: int
    offset: int
    ends: list[fmpq]


Rule = Callable[[Sequence[Line], fmpq], Choice]  # for just after a time


class Course(NamedTuple):
    """The output's `factors` of the ramps that its arguments have, and its further changes of slope by their times."""

    factors: list[int]
    births: dict[fmpq, int]


def piece_after(knots: list[fmpq], pieces: list[tuple[int, int]], lines: Sequence[Line], t: fmpq) -> Choice:
    """Each piece is a factor and an offset."""
    [(intercept, slope)] = lines
    piece = (bisect_right if slope > 0 else bisect_left)(knots, intercept + slope * t)
    ahead = knots[piece : piece + 1] if slope > 0 else knots[:piece][-1:] if slope else []
    return Choice(0, *pieces[piece], [(knot - intercept) / slope for knot in ahead])


def winner_after(lines: Sequence[Line], t: fmpq) -> Choice:
    top, bottom = int(t.p), int(t.q)
    *_, winner = max((a * bottom + b * top, b, k) for k, (a, b) in enumerate(lines))
    intercept, slope = lines[winner]
    return Choice(winner, 1, 0, [fmpq(intercept - a, b - slope) for a, b in lines if b > slope])


def follow(rule: Rule, arguments: Sequence[Sequence[int]], ramps: Sequence[Ramp], stop: fmpq) -> Course:
    """Each argument has a factor for each ramp. The ramps are 1 and t from the start, and then later ones in order.

    A ramp passes by the choice just before its time. What that leaves of the change of slope is a birth.
    """
    lines = [(own[0], own[1]) for own in arguments]
    choice, factors, births = rule(lines, ramps[0].time), [0] * len(ramps), {}
    factors[:2] = (choice.factor * number for number in lines[choice.argument])
    factors[0] += choice.offset
    pending = deque(row for row, own in enumerate(zip(*arguments)) if row > 1 and any(own))
    while (t := min([*choice.ends, ramps[pending[0]].time if pending else stop + 1])) <= stop:
        while pending and ramps[pending[0]].time == t:
            _, intercept, slope = ramps[row := pending.popleft()]
            factors[row] = choice.factor * arguments[choice.argument][row]
            lines = [
                (a + own[row] * intercept, b + own[row] * slope) for (a, b), own in zip(lines, arguments)
            ]
        before, choice = choice, rule(lines, t)
        if size := choice.factor * lines[choice.argument][1] - before.factor * lines[before.argument][1]:
            births[t] = size
    return Course(factors, births)
