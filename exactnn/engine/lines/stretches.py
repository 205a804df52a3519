"""A segment through a wide network, stretch by stretch: proven in floats, or else reduced for the kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property

from exactnn.engine.enumeration.count import out_of_time
from exactnn.engine.enumeration.planning import plan_of
from exactnn.engine.lines.doubts import Ends, Tally
from exactnn.engine.lines.layers import Layers
from exactnn.engine.lines.reduction import Span, reduced
from exactnn.engine.lines.sweep import Crowded, Precision, Sweep
from exactnn.engine.lowering.plan import Plan
from exactnn.errors import OutOfTime
from exactnn.geometry.polytope import Polytope
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.structured import Structured
from exactnn.runtime.job import Job

_HEAVY = 2**17  # weights, from which the kernel is quicker on a reduced network than on the whole
_DOUBLES_UP_TO = 2.0**-25  # an estimate of the error, beyond which the ends start in doubled precision
_SHORTEST = 2.0**-30  # share of the segment in a stretch
_MOST_REDUCED = 48  # events in one reduced network
_DOUBTED, _LISTED = 2**19, 2**23  # events times units, up to which a stretch is reduced rather than halved


Count = Callable[[Network, Plan], int]


class Segment:
    """The inputs between the two columns of `corners`, as a parameter t runs over `span`."""

    def __init__(self, layers: Layers, corners: Matrix, span: Span, job: Job) -> None:
        self._layers, self._corners, self._span, self._job = layers, corners, span, job
        self._precision = Precision.DOUBLES if layers.growth < _DOUBLES_UP_TO else Precision.DOUBLED_ENDS

    @property
    def is_worth_reducing(self) -> bool:
        matrices = [edge.matrix for layer in self._layers.all for edge in layer.edges]
        return any(isinstance(m, Structured) for m in matrices) or sum(m.stored for m in matrices) >= _HEAVY

    def count(self, regions: bool, exactly: Count) -> int | None:
        """The activation regions or the pieces, as `exactly` counts them for a small network.

        None if floats leave a doubt, and the network is small itself.
        """
        total = 1
        try:
            for changes in self._changes(regions, exactly):
                if changes is None:
                    return None
                total += changes
                self._job.report(f"{total:,} {'regions' if regions else 'pieces'}")
        except OutOfTime as late:
            raise (out_of_time(total, self._job) if regions else late) from None
        return total

    def _changes(self, regions: bool, exactly: Count) -> Iterator[int | None]:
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
            elif not self.is_worth_reducing:
                yield None
            elif is_long:
                pending += [(part, Precision.DOUBLED_ENDS) for part in _parts(ends, 2)]
            elif precision < Precision.DOUBLED and len(sweep.events.times) <= _MOST_REDUCED:
                pending.append((ends, Precision.DOUBLED))
            else:
                yield self._exact_changes(ends, exactly)

    def plans(self) -> Iterator[tuple[Network, Plan]]:
        """From left to right: small networks of t, each on an interval where it equals the large one."""
        pending = [(0.0, 1.0)]
        while pending:
            ends = pending.pop()
            sweep = self._sweep(ends, self._precision, True)
            if sweep is None or self._is_long(sweep, _LISTED):
                pending += _parts(ends, 2)
            else:
                network = self._reduced(sweep)
                yield network, self._plan(network, *ends)

    def _exact_changes(self, ends: Ends, exactly: Count) -> int:
        """Those after the start and up to the stop, which is included unless the segment ends there."""
        start, stop = ends
        beyond = min(1.0, stop + (stop - start) / 256)
        sweep = Sweep(
            self._layers, self._corners, (start, beyond), Precision.DOUBLED_ENDS, True, self._job, False
        )
        network = self._reduced(sweep)
        after = exactly(network, self._plan(network, stop, beyond)) if stop < 1 else 1
        return exactly(network, self._plan(network, start, beyond)) - after

    def _sweep(self, ends: Ends, precision: Precision, observes: bool) -> Sweep | None:
        try:
            return Sweep(self._layers, self._corners, ends, precision, observes, self._job, _can_part(ends))
        except Crowded:
            return None

    def _is_long(self, sweep: Sweep, budget: int) -> bool:
        """For a reduction. Units that touch a knot settle there only where nothing else happens."""
        most = max(1, min(_MOST_REDUCED, budget // self._layers.units))
        is_touched = sweep.touching > 4 * _MOST_REDUCED and sweep.clusters > 1
        return _can_part(sweep.ends) and (sweep.clusters > most or is_touched)

    def _reduced(self, sweep: Sweep) -> Network:
        return reduced(self._layers, self._line, self._in_t(*sweep.ends), sweep.states, self._job)

    def _in_t(self, start: float, stop: float) -> Span:
        low, high = self._span
        return low + Fraction(start) * (high - low), low + Fraction(stop) * (high - low)

    @cached_property
    def _line(self) -> Matrix:
        """The inputs are its product with (1, t)."""
        low, high = self._span
        return self._corners @ Matrix.of([[n / (high - low) for n in row] for row in ((high, -1), (-low, 1))])

    def _plan(self, network: Network, start: float, stop: float) -> Plan:
        plan = plan_of(network, Polytope.box([self._in_t(start, stop)]), self._job)
        assert plan, "A stretch is not empty."
        return plan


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
