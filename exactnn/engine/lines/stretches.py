"""A segment through a wide network, stretch by stretch: proven in floats, or else computed in integers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from flint import fmpq

from exactnn.engine.enumeration.count import out_of_time
from exactnn.engine.enumeration.intervals import Intervals
from exactnn.engine.lines.doubts import Ends, Tally
from exactnn.engine.lines.exact_sweep import ExactSweep
from exactnn.engine.lines.layers import Layers
from exactnn.engine.lines.sweep import Crowded, Precision, Sweep
from exactnn.engine.lines.twins import without_ties
from exactnn.errors import OutOfTime
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

_SHORTEST = 2.0**-30  # share of the segment in a stretch
_MOST_EXACT = 48  # events in one exact sweep
_DOUBTED, _LISTED = 2**19, 2**23  # events times units, up to which a stretch is swept exactly


class Segment:
    """The inputs between the two columns of `corners`, as a parameter t runs over `span`."""

    def __init__(self, layers: Layers, corners: Matrix, span: tuple[Fraction, Fraction], job: Job) -> None:
        self.layers, self._corners, self._span, self._job = layers, corners, span, job
        self._has_ties = True  # as far as is known
        self._precision = Precision.DOUBLED_ENDS if layers.starts_doubled else Precision.DOUBLES

    def count(self, regions: bool) -> int | None:
        """The activation regions or the pieces. None if floats leave a doubt that the kernel settles sooner."""
        total = 1
        try:
            for changes in self._changes(regions):
                if changes is None:
                    return None
                total += changes
                self._job.report(f"{total:,} {'regions' if regions else 'pieces'}")
        except OutOfTime as late:
            raise (out_of_time(total, self._job) if regions else late) from None
        return total

    def _changes(self, regions: bool) -> Iterator[int | None]:
        """On stretches that cover the segment. A doubt costs a closer look, then more digits, then integers."""
        pending = [((0.0, 1.0), self._precision)]
        while pending:
            ends, precision = pending.pop()
            if not (sweep := self._sweep(ends, precision, regions)):
                pending += [(part, precision) for part in _parts(ends, 4)]
                continue
            tally = sweep.walls() if regions else sweep.bends()
            is_long = tally.windows and self._is_long(sweep, _DOUBTED)
            if not tally.windows or (is_long and _is_mostly_proven(tally, ends)):
                pending += [(window, Precision.DOUBLED_ENDS) for window in tally.windows]
                yield tally.proven
            elif not self.layers.is_heavy or (is_long and self._suits_kernel(ends)):
                yield None
            elif self._untie():
                pending.append((ends, precision))
            elif is_long:
                pending += [(part, Precision.DOUBLED_ENDS) for part in self._shorter(sweep, _DOUBTED)]
            elif precision < Precision.DOUBLED and len(sweep.events.times) <= _MOST_EXACT:
                pending.append((ends, Precision.DOUBLED))
            elif exact := self._exact(sweep, regions):
                yield len((exact.walls if regions else exact.bends()) - {to_fmpq(self._span[1])})
            else:
                pending += [(part, precision) for part in _parts(ends, 2)]

    def intervals(self) -> Iterator[Intervals]:
        """Exactly, and from left to right."""
        pending = [(0.0, 1.0)]
        while pending:
            sweep = self._sweep(ends := pending.pop(), self._precision, False)
            if sweep and sweep.bends().windows and self._untie():
                pending.append(ends)
            elif sweep and self._is_long(sweep, _LISTED):
                pending += self._shorter(sweep, _LISTED)
            elif sweep and (exact := self._exact(sweep, False)):
                yield exact.intervals()
            else:
                pending += _parts(ends, 4)

    def _suits_kernel(self, ends: Ends) -> bool:
        """It pays for a tie only where it is, so it wins if plain, shallow layers have ties all along."""
        return ends == (0, 1) and not (self.layers.is_structured or self.layers.starts_doubled)

    def _untie(self) -> bool:
        """Once, for the doubts that no precision would end. Returns whether it was now."""
        if had_ties := self._has_ties:
            self.layers, self._has_ties = without_ties(self.layers, self._corners), False
        return had_ties

    def _exact(self, sweep: Sweep, observes: bool) -> ExactSweep | None:
        """An event at the common end of two stretches belongs to the first."""
        span, may_refuse = (self._in_t(sweep.ends[0]), self._in_t(sweep.ends[1])), _can_part(sweep.ends)
        with suppress(Crowded):
            return ExactSweep(self.layers, self._line, span, sweep.states, observes, self._job, may_refuse)
        return None

    def _sweep(self, ends: Ends, precision: Precision, observes: bool) -> Sweep | None:
        try:
            return Sweep(self.layers, self._corners, ends, precision, observes, self._job, _can_part(ends))
        except Crowded:
            return None

    def _load(self, sweep: Sweep, budget: int) -> int:
        """How many exact sweeps its events would fill."""
        return -(-sweep.clusters // max(1, min(_MOST_EXACT, budget // self.layers.units)))

    def _is_long(self, sweep: Sweep, budget: int) -> bool:
        return _can_part(sweep.ends) and self._load(sweep, budget) > 1

    def _shorter(self, sweep: Sweep, budget: int) -> list[Ends]:
        return _parts(sweep.ends, 4 if self._load(sweep, budget) > 2 else 2)

    def _in_t(self, share: float) -> fmpq:
        low, high = self._span
        return to_fmpq(low + Fraction(share) * (high - low))

    @cached_property
    def _line(self) -> Matrix:
        """The inputs are its product with (1, t)."""
        low, high = self._span
        return self._corners @ Matrix.of([[n / (high - low) for n in row] for row in ((high, -1), (-low, 1))])


def _is_mostly_proven(tally: Tally, ends: Ends) -> bool:
    """Each window costs a sweep, and where there are many, events tend to coincide for good."""
    is_narrow = 2 * sum(stop - start for start, stop in tally.windows) <= ends[1] - ends[0]
    return is_narrow and len(tally.windows) <= 2 + tally.proven // 8


def _can_part(ends: Ends) -> bool:
    return ends[1] - ends[0] > _SHORTEST


def _parts(ends: Ends, count: int) -> list[Ends]:
    """From right to left, for a stack."""
    step = (ends[1] - ends[0]) / count
    return [(ends[0] + k * step, ends[0] + (k + 1) * step) for k in reversed(range(count))]
