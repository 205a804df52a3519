"""Restricts a network to cells, and learns how small a cell must be for few of its units to stay open.

Nothing that is learnt here changes a result. Threads share it without a lock.
"""

from collections.abc import Sequence

import numpy as np

from exactnn.engine.kernel.state import FIRST, Program
from exactnn.engine.lowering.form_tables import FormTable, Pausing
from exactnn.engine.lowering.restriction import Restriction, packed
from exactnn.engine.lowering.settling import Cell, Remainder, Settling
from exactnn.engine.lowering.stages import Stage

_LARGE = 2**17  # the cost of a whole program, in dense weights, from which restrictions repay their making
_SPARSE_COST, _LARGER_TO_SEARCH = 8, 8  # a search prunes most small cells before a restriction has paid
_LEAST_OPEN = 4  # rows that cut a cell; with fewer, a whole program finishes it sooner
_ROWS, _MORE_ROWS = 512, 1024  # at most in a restriction; the second if the network is not packed whole
_MAX_TABLE = 2**24  # symbols times the rows of a stage
_CREDIT, _ROWS_PER_SIGN = 32, 16  # exact signs that restrictions may need; so many open rows earn one more
_COARSE = 2.0**-30  # errors, as a share of the slopes, from which precision is doubled


class Restrictor:
    def __init__(self, stages: Sequence[Stage], program: Program, is_whole: bool) -> None:
        self._stages, self._program, self._is_whole = stages, program, is_whole
        self._rows, self._doubled, self._credit = _ROWS if is_whole else _MORE_ROWS, False, _CREDIT
        self.few_open = np.zeros((len(stages), 2), np.int64)  # as in the kernel's stack
        cost = len(program.weights) + _SPARSE_COST * len(program.targets)
        self.suits_searches = cost >= _LARGER_TO_SEARCH * _LARGE
        if not is_whole or (cost >= _LARGE and stages[0].width > 2):
            self.few_open[2:] = _LEAST_OPEN if is_whole else 1, self._rows // 4

    def restriction(self, cell: Cell, last: int, counts: bool) -> Pausing[Restriction | None]:
        """The network up to the last stage; or, if too much stays open, only the next stage that may cut the cell.

        None if the walk can do that without. Raises DeadEnd.
        """
        settling, remainders, is_complete = yield from self._settled(cell, last)
        if remainders:
            self._learn(remainders, is_complete)
        if not is_complete:
            return None if cell.open_rows else self._partial(cell, last)
        self._credit += sum(len(remainder.rows) for remainder in remainders) // _ROWS_PER_SIGN
        if counts:  # the walk stops at the last layer that cuts
            found = packed(self._stages, self._program, cell, settling, remainders, None)
            return found._replace(program=found.program._replace(last=max(len(remainders), 1)))
        table, rows = settling.table, np.arange(self._stages[last].width)
        outputs = Remainder(last, rows, table.terms, table.rounded_errors(), np.full(len(rows), -1))
        return packed(self._stages, self._program, cell, settling, remainders, outputs)

    def gives_up(self) -> bool:
        """After a sign that only exact arithmetic decides. Where those are common, residues do better."""
        self._credit -= 1
        if self._is_whole and self._credit < 0:
            self.few_open[:] = 0
        return self._is_whole and self._credit < 0

    def _settled(self, cell: Cell, last: int) -> Pausing[tuple[Settling, list[Remainder], bool]]:
        """As far as it is worth going, and whether that is to the end."""
        settling, remainders = Settling(self._stages, self._program, cell, self._doubled), []
        for remainder in settling.remainders(last):
            yield
            if remainder is None:
                continue
            if settling.table.tails is None and self._is_coarse(settling.table):
                self._doubled = True
                return (yield from self._settled(cell, last))
            if len(remainder.rows):
                remainders.append(remainder)
            if remainders and self._is_too_much(cell, remainders, remainder.stage, last):
                return settling, remainders, False
        return settling, remainders, True

    def _is_coarse(self, table: FormTable) -> bool:
        return bool(table.errors.sum() > _COARSE * table.magnitudes[1 : table.coordinates].sum() > 0)

    def _is_too_much(self, cell: Cell, remainders: list[Remainder], stage: int, last: int) -> bool:
        """Judged before the table of the next stage is made."""
        first = remainders[0]
        if not cell.open_rows and stage == first.stage:
            grouped = self._stages[stage].marks[4, first.rows]
            is_required = cell.required[self._program.layers[stage, FIRST] + first.rows] != 0
            if len(first.rows) > self.few_open[stage, 1] or (is_required & ~grouped).any():
                return True
        rows = sum(len(remainder.rows) for remainder in remainders)
        symbols = max(len(remainders[-1].terms), remainders[-1].symbols.max() + 1)
        width = max(own.width for own in self._stages[stage : min(stage + 1, last) + 1])
        return bool(rows > self._rows or symbols * width > _MAX_TABLE)

    def _learn(self, remainders: list[Remainder], is_complete: bool) -> None:
        stage, own = remainders[0].stage, len(remainders[0].rows)
        most, rows = self.few_open[stage, 1], sum(len(remainder.rows) for remainder in remainders)
        if not is_complete and len(remainders) > 1 and own <= most + most // 2:
            self.few_open[stage, 1] = max((most + own) * 2 // 5, not self._is_whole)
        elif is_complete and most and rows * most < 0.6 * self._rows * own:
            self.few_open[stage, 1] = most + most // 8 + 1

    def _partial(self, cell: Cell, last: int) -> Restriction:
        settling = Settling(self._stages, self._program, cell, self._doubled)
        first = next(part for part in settling.remainders(last) if part and len(part.rows))
        restriction = packed(self._stages, self._program, cell, settling, [first], None)
        return restriction._replace(program=restriction.program._replace(is_partial=True))
