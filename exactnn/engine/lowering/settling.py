"""Settles in bulk the units of all layers that are stable on a cell.

The output of each unit that may be unstable, or of a maximum whose winner may change, becomes a *symbol*. Every
row is then linear in the coordinates and the symbols, and a zonotope around the symbols bounds it on the cell.
docs/internals/restrictions.md derives the bounds.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from exactnn.engine.kernel.state import FIRST, ZERO, Program
from exactnn.engine.lowering.form_tables import FormTable
from exactnn.engine.lowering.stages import Stage
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array
from exactnn.numbers.matrix import Floats, Indices

OPEN = 2  # in place of a side: not settled
_FAR = 2.0**40  # a cell that reaches beyond counts as unbounded


class DeadEnd(Exception):
    """No point of the cell has the required sides."""


class Cell(NamedTuple):
    points: Floats  # the balls of its vertices
    walls: Indices  # the unit of each slot
    sides: Array  # per unit, or OPEN
    required: Array  # per unit: the side that it must have, or 0
    open_rows: int  # in the layer that the walk has reached


class Remainder(NamedTuple):
    """The rows of a stage that stay open. Where `symbols` is not −1, the row's output adds to that symbol."""

    stage: int
    rows: Indices
    terms: Floats  # [symbol, row]
    errors: Floats
    symbols: Indices


class _Ranges(NamedTuple):
    """On the cell a row is within its slack of Σ terms[k, row] · t[k]; t is (1, u), then noise in [−1, 1]."""

    terms: Floats
    slack: Floats
    size: Floats  # at least the sum of the magnitudes of those terms, and the slack
    low: Floats
    high: Floats


class Settling:
    """One pass through the stages. It writes into its `sides`, and bars losing candidates in its `required`."""

    def __init__(self, stages: Sequence[Stage], program: Program, cell: Cell, doubled: bool) -> None:
        self._stages, self._program, self._size = stages, program, cell.points.shape[1] - 1
        self.sides, self.required = cell.sides.copy(), cell.required.copy()
        self.table = FormTable.of_coordinates(self._size, doubled)
        self._vertices, self._radius, self._reach = _affine_vertices(cell.points)
        self._zonotope = np.identity(self._size)  # [symbol, k]: its coefficients on t, without any slack
        self.is_silent = np.zeros(len(self.sides), bool)  # per unit: whether its output is 0 on the cell

    def remainders(self, last: int) -> Iterator[Remainder | None]:
        """Of the stages up to this one, with None for a pause. At each, `table` holds its rows."""
        for number, stage in enumerate(self._stages[: last + 1]):
            units = slice(*self._program.layers[number : number + 2, FIRST])
            sides, ranges = self.sides[units], self._settle(stage, units)
            rows = np.flatnonzero(sides == OPEN)
            leaders, symbols = _leaders(stage, rows)
            symbols[symbols >= 0] += len(self.table.terms)
            yield Remainder(number, rows, self.table.terms[:, rows], self.table.rounded_errors(rows), symbols)
            lines = stage.float_lines.reshape(-1, 3).take(
                3 * stage.rule_of + np.minimum(sides, 1) + 1, axis=0
            )
            self.is_silent[units] = (lines[:, 0] == 0) & (lines[:, 1] == 0) & (sides != OPEN)
            if number < last:
                lines[rows] = 0
                norms = self._norms(stage, rows, symbols - len(self.table.terms), len(leaders))
                if ranges and len(leaders):
                    self._relax(stage, ranges, sides, leaders)
                self.table = yield from self.table.next(self._stages[number + 1], lines, leaders, norms)

    def _settle(self, stage: Stage, units: slice) -> _Ranges | None:
        sides, required, (tested, grouped) = self.sides[units], self.required[units], stage.marks[3:]
        sides[~tested & ~grouped] = 0
        if len(ties := self._program.ties):
            sides[~grouped & (ties[units, 0] == ZERO)] = 0
        if not (was_open := sides == OPEN).any():
            return None
        ranges = self._ranges()
        sides[was_open & ~grouped & (ranges.low > 0)] = 1
        sides[was_open & ~grouped & (ranges.high < 0)] = -1
        if stage.groups:
            self._settle_maxima(stage, units, ranges)
        if ((sides * required < 0) & (sides != OPEN)).any():
            raise DeadEnd
        return ranges

    def _settle_maxima(self, stage: Stage, units: slice, ranges: _Ranges) -> None:
        """A candidate that loses to another on the whole cell leaves its group. The last one left has won."""
        sides, required = self.sides[units], self.required[units]
        rows, earlier, later = stage.comparisons.compress(sides[stage.comparisons[0]] == OPEN, axis=1)
        values = self._program.ties[units][rows]
        values[(values > ZERO) & self.is_silent[np.maximum(values, 0)]] = ZERO
        survives = np.zeros(stage.width, bool)
        survives[earlier] = survives[later] = True
        required[survives & (sides < 0)] = -1  # closed by a choice of the walk, perhaps
        sides[survives] = -1
        survives[later[(ranges.low[rows] > 0) | (values[:, 0] == values[:, 1])]] = False
        survives[earlier[ranges.high[rows] < 0]] = False
        sides[survives], sides[rows] = 1, 0
        kept = survives[earlier] & survives[later]
        sides[rows[kept]] = sides[earlier[kept]] = sides[later[kept]] = OPEN

    def _ranges(self) -> _Ranges:
        table, size, zonotope = self.table, self._size, self._zonotope
        terms = zonotope.T @ table.terms if len(zonotope) > size else table.terms
        spans = np.abs(zonotope[:, :size]).sum(axis=1) * self._reach + np.abs(zonotope[:, size:]).sum(axis=1)
        magnitude = (spans + TINY) @ table.magnitudes
        relative = self._radius + (2 * len(zonotope) + 16) * ROUNDOFF
        slack = (table.errors * self._reach + magnitude * relative) * SAFETY + TINY
        values, width = self._vertices @ terms[:size], np.abs(terms[size:]).sum(axis=0) + slack
        return _Ranges(
            terms, slack, magnitude + slack, values.min(axis=0) - width, values.max(axis=0) + width
        )

    def _norms(self, stage: Stage, rows: Indices, symbols: Indices, count: int) -> Floats:
        """Of the new symbols."""
        steepest, offset = np.abs(stage.float_rules).max(axis=1)[stage.rule_of[rows]].T
        own = steepest * (self.table.sizes[rows] + self.table.errors[rows]) + offset
        norms = np.zeros(count)
        np.maximum.at(norms, symbols[symbols >= 0], own[symbols >= 0])
        return norms * SAFETY + TINY

    def _relax(self, stage: Stage, ranges: _Ranges, sides: Array, leaders: Indices) -> None:
        """Each new symbol is a multiple of its leading row, plus something in an interval, which gets new noise."""
        lines = stage.float_rules[stage.rule_of[leaders]]
        slopes, least, most = _chords(lines, ranges.low[leaders], ranges.high[leaders])
        if stage.groups:
            rows, earlier, _ = stage.comparisons.compress(sides[stage.comparisons[0]] == OPEN, axis=1)
            gaps, is_maximum = np.zeros(stage.width), stage.marks[4, leaders]
            np.maximum.at(gaps, earlier, -ranges.low[rows])
            slopes[is_maximum], least[is_maximum], most[is_maximum] = 1, 0, gaps[leaders[is_maximum]]
        steepest, offset = np.abs(lines).max(axis=1).T
        terms = (steepest + np.abs(slopes)) * ranges.size[leaders] + offset + np.abs(least) + np.abs(most)
        noise = (most - least) / 2 + np.abs(slopes) * ranges.slack[leaders] + 8 * ROUNDOFF * terms
        known, total = len(self._zonotope), len(self._zonotope) + len(leaders)
        zonotope = np.zeros((total, total))
        zonotope[:known, :known] = self._zonotope
        zonotope[known:, :known] = (ranges.terms[:, leaders] * slopes).T
        zonotope[known:, 0] += (least + most) / 2
        np.fill_diagonal(zonotope[known:, known:], noise * SAFETY + TINY)
        self._zonotope = zonotope


def _affine_vertices(points: Floats) -> tuple[Floats, float, float]:
    """Scaled to (1, u); with a radius for all, and a bound on their coordinates. NaN if the cell is unbounded."""
    weights, radii = points[:, 0], points[:, -1]
    if not ((weights > 2 * radii) & (weights * _FAR > 1)).all():
        return points[:, :-1], np.nan, np.nan
    reach = max(1.0, 1 / weights.min())
    radius = 2 * (radii / weights).max() * (1 + reach) * SAFETY
    return points[:, :-1] / weights[:, None], radius, (reach + radius) * SAFETY


def _leaders(stage: Stage, rows: Indices) -> tuple[Indices, Indices]:
    """The first row of each new symbol; and for each of these open rows the number of its symbol, or −1."""
    tested, grouped = stage.marks[3:, rows]
    is_candidate = grouped & ~tested
    leads = ~grouped | (is_candidate & ~np.append(False, is_candidate[:-1]))
    return rows[leads], np.where(tested & grouped, -1, np.cumsum(leads) - 1)


def _chords(lines: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """For units with these rules and low ≤ 0 ≤ high: a slope, and the range of the output less that slope's line."""
    (left, _, right), offsets = lines.T
    slopes = (right * high - left * low) / (high - low)
    values = np.array([*offsets, (left - slopes) * low + offsets[0], (right - slopes) * high + offsets[2]])
    return slopes, values.min(axis=0), values.max(axis=0)
