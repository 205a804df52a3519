"""The outputs of a network along a line, as points of doubles to join."""

import math
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from exactnn.analysis.evaluate import values_at
from exactnn.analysis.function_of import function_on, is_rational, linear_pieces
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.balls import Undefined, precision
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import ranges
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.line import Line
from exactnn.piecewise.piece import Piece
from exactnn.piecewise.piecewise import Piecewise
from exactnn.plotting.target_values import BITS, INSET
from exactnn.plotting.views import check_cells
from exactnn.runtime.job import Job

SAMPLES = 1000  # along the whole line, for what is curved

_GAP = (math.nan, math.nan)
_NONE = np.zeros((0, 2))


class Curve(NamedTuple):
    """Each array has rows (t, y). A row of NaN in `points` is a gap."""

    points: Array
    kinks: Array = _NONE  # breakpoints without a jump
    values: Array = _NONE  # at jumps
    limits: Array = _NONE  # at jumps and open ends, where they are not the value

    def refined(self) -> "Curve":
        """With more points on the lines between them: at least the middle of each."""
        steps = np.diff(self.points, axis=0)
        shares = np.nan_to_num(steps[:, 0]) / np.nansum(steps[:, 0])
        counts = np.where(shares > 0, 2 * np.ceil(shares * SAMPLES), 1).astype(int)
        along = ranges(np.zeros_like(counts), counts) / np.repeat(counts, counts)
        moves = along[:, None] * np.repeat(np.nan_to_num(steps), counts, axis=0)
        points = np.repeat(self.points[:-1], counts, axis=0) + moves
        return self._replace(points=np.concatenate([points, self.points[-1:]]))

    def off_jumps(self) -> "Curve":
        """With the ends at jumps moved into their pieces, where a target that jumps too is on their side."""
        before, after = np.roll(self.points, 1, axis=0), np.roll(self.points, -1, axis=0)
        inner = np.where(np.isnan(after[:, :1]), before, after)
        at_jump = np.isin(self.points[:, :1], self.limits[:, 0])
        return self._replace(
            points=np.where(at_jump, self.points + INSET * (inner - self.points), self.points)
        )


def curves(network: Network, line: Line, job: Job) -> list[Curve]:
    """One for each output, on a bounded line."""
    if network.is_piecewise_linear and not has_jumps(network):
        return _polylines(network, line, job)
    if is_rational(network):
        return [_curve_of(function_on(network[k], line, job), job) for k in range(network.outputs)]
    return _sampled(network, line, job)


def _polylines(network: Network, line: Line, job: Job) -> list[Curve]:
    """Every breakpoint is found exactly, and rounded once."""
    places, heights, bends, count, before = [], [], [], 0, None
    for tops, bottoms, slopes, intercepts, denominator in linear_pieces(network, line, job, merge=False):
        check_cells(count := count + len(tops) - 1)
        places.append((tops[:-1] / bottoms[:-1]).astype(float))
        totals = slopes * tops[:-1] + intercepts * bottoms[:-1]
        heights.append((totals / (bottoms[:-1] * denominator)).astype(float))
        last_slopes, last_denominator = before or (slopes[:, 0], denominator)
        first = slopes[:, 0] * last_denominator != last_slopes * denominator
        bends.append(np.column_stack([first, np.diff(slopes) != 0]))
        before = slopes[:, -1], denominator
    end = line.interval.high
    ts = np.append(np.concatenate(places), float(end))
    ys = np.column_stack([*heights, np.array(network(line.point(end)), float)])
    found = []
    for y, bent in zip(ys, np.concatenate(bends, axis=1)):
        points, kinks = np.column_stack([ts, y]), np.flatnonzero(bent)
        found.append(Curve(points[[0, *kinks, -1]], points[kinks]))
    return found


def _curve_of(function: Piecewise, job: Job) -> Curve:
    points: list[tuple[float, float]] = []
    kinks, values, limits = [], [], []
    length = float(function.breakpoints[-1]) - float(function.breakpoints[0])
    for low, high, piece in function.spans():
        job.check_time()
        inner = 0 if piece.line else 3 + int(SAMPLES * (float(high) - float(low)) / length)
        ts = np.linspace(float(low), float(high), inner + 2).tolist()
        ys = [piece.limit(low, 1), *(_at(piece, t) for t in ts[1:-1]), piece.limit(high, -1)]
        points += [*zip(ts, map(float, ys)), _GAP]
    for t, value, sides in zip(function.breakpoints, function.values, pairwise(function.pieces)):
        ends = [piece.limit(t, side) for piece, side in zip(sides, (-1, 1)) if piece.is_defined]
        missed = [(float(t), float(end)) for end in ends if end != value]
        limits += missed
        if value is not None and missed:
            values.append((float(t), float(value)))
        elif value is not None and len(ends) == 2:
            kinks.append((float(t), float(value)))
    arrays = (np.array(rows).reshape(-1, 2) for rows in (points, kinks, values, limits))
    return Curve(*(np.where(np.isinf(array), math.nan, array) for array in arrays))


def _at(piece: Piece, t: float) -> float:
    value = piece.at(Fraction(t))
    return math.nan if value is None else float(value)


def _sampled(network: Network, line: Line, job: Job) -> list[Curve]:
    ts = np.linspace(float(line.interval.low), float(line.interval.high), SAMPLES + 1)
    ys = np.full((len(ts), network.outputs), math.nan)
    with precision(BITS):
        for index, t in enumerate(ts.tolist()):
            job.check_time()
            with suppress(Undefined):
                ys[index] = [
                    float(value)
                    for value in values_at(network, tuple(map(to_fraction, line.point(Fraction(t)))))
                ]
    return [Curve(np.column_stack([ts, y])) for y in ys.T]
