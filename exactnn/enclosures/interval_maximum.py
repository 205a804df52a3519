"""The enclosed supremum of transcendental spans, by branch and bound."""

import math
from collections.abc import Iterable
from itertools import tee

from flint import arb

from exactnn.enclosures.bisection import Maximum
from exactnn.enclosures.taylor_model import TaylorModel, can_split, halfway
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.expressions.quantity import Quantity
from exactnn.numbers.algebraic import Real
from exactnn.numbers.balls import Undefined, bits_for, ends, precision
from exactnn.numbers.incumbent import Signs
from exactnn.piecewise.line import Line
from exactnn.runtime.job import Job

# A supremum of exactly 0 has no significant digits, and may never close. These bound the effort.
_DOUBLINGS = 3  # of the precision
_SPLITS = 4_000  # for each precision, per twelve digits, beyond those for each span
_SPLITS_PER_SPAN = 60
_NEAR = 64

_Part = tuple[TaylorModel, Real, Real]


def enclosed_supremum(
    spans: Iterable[TaylorModel], signs: Signs, line: Line, digits: int, job: Job
) -> Quantity:
    """The largest of sign · f. Its place reaches the inner bound.

    Out of time, here or in making the spans, it is the enclosure that was reached.
    """
    for doubling, again in enumerate(tee(spans, _DOUBLINGS + 1)):
        bits = bits_for(digits) << doubling
        with precision(bits):
            attempt = _IntervalMaximum(signs, digits, bits, job)
            attempt.run(again, _SPLITS * (1 + digits // 12))
            if doubling and attempt.is_late:
                break
            search = attempt
            lower, upper, attained = ends(search.lower)[0], ends(search.upper)[1], search.attained
            if search.is_unbounded:
                lower = upper = math.inf
            has_no_bound = search.upper == arb.pos_inf()
            if search.is_enough(search.upper) or search.done >= search.splits or search.is_late:
                break
    if has_no_bound and not (search.is_unbounded or attempt.is_late):
        place = line.part_text(*search.heaviest[0][1:])
        raise UnsupportedError(
            f"The error cannot be bounded{place}; give a bounded domain without that place."
        )
    return Quantity.enclosed(lower, upper, digits, attained=attained, **line.place(search.place, digits))


class _IntervalMaximum(Maximum[_Part, Real]):
    def __init__(self, signs: Signs, digits: int, bits: int, job: Job) -> None:
        super().__init__(signs, digits, job)
        self.bits, self.is_unbounded, self.is_late = bits, False, False
        # The highest bound on a value that is attained (True) and on one that is only a limit (False).
        self.settled = {True: arb.neg_inf(), False: arb.neg_inf()}

    @property
    def upper(self) -> arb:
        return max(super().upper, *self.settled.values())

    @property
    def attained(self) -> bool | None:
        """Known if everything that could still hold the supremum agrees."""
        if self.is_unbounded:
            return False
        kinds: set[bool | None] = {kind for kind, bound in self.settled.items() if bound >= self.lower}
        for span, low, high in self.rivals:
            is_compact = span.interval.holds(low) and span.interval.holds(high) and not span.formula.may_jump
            kinds.add(True if is_compact else None)
        return kinds.pop() if len(kinds) == 1 else None

    def run(self, spans: Iterable[TaylorModel], splits: int) -> None:
        try:
            for span in spans:
                splits += _SPLITS_PER_SPAN
                low, high, has_low, has_high = span.interval
                self._offer(span.at(low), low, has_low)
                if low != high:
                    self._offer(span.at(high), high, has_high)
                    self._examine(span, low, high)
                self.job.check_time()
        except OutOfTime:  # the other spans may hold any value, or any limit
            self.is_late, self.settled = True, dict.fromkeys(self.settled, arb.pos_inf())
            return
        try:
            self.refine(splits)
        except OutOfTime:
            self.is_late = True

    def is_enough(self, weight: arb) -> bool:
        return self.is_unbounded or super().is_enough(weight)

    def split(self, part: _Part, weight: arb) -> bool:
        """A periodic function never lets go of a tail, so the last splits are kept for parts near 0."""
        span, low, high = part
        if weight.is_finite() and _is_far(*part) and self.splits - self.done < _SPLITS // 8:
            return False
        middle = halfway(low, high)
        self._offer(value := span.at(middle), middle, True)
        is_tight = value is not None and weight - self.lower <= 16 * value.rad()
        if is_tight or not can_split(low, high, self.bits):
            return False
        for half in ((low, middle), (middle, high))[:: -1 if middle > 0 else 1]:
            self._examine(span, *half)
        return True

    def _offer(self, value: arb | None, place: Real, attained: bool) -> None:
        if value is not None and not self.is_unbounded:
            self.settled[attained] = max(self.settled[attained], *((s * value).upper() for s in self.signs))
            self.visit(value, place)

    def _examine(self, span: TaylorModel, low: Real, high: Real) -> None:
        """Keep a part if its inside could exceed what is known. Its ends have been offered."""
        try:
            bounds = span.range(low, high)
            if bounds.trend:
                return
            bound = max(bounds.upper if sign > 0 else -bounds.lower for sign in self.signs)
            if bound <= self.lower and self.settled[True] < self.lower:  # it may attain what is only a limit
                self._offer(span.at(middle := halfway(low, high)), middle, True)
        except Undefined:
            bound = self._tail_bound(span, low, high)
        if bound >= self.lower:
            # Equal bounds are followed down to one peak, near 0; infinite ones take turns.
            is_finite = bound.is_finite()
            self.keep((span, low, high), bound, is_finite and _is_far(span, low, high), not is_finite)

    def _tail_bound(self, span: TaylorModel, low: Real, high: Real) -> arb:
        try:
            end, growth = span.tail(low, high)
            if growth.is_unbounded and any(sign * growth.factor > 0 for sign in self.signs):
                self.is_unbounded, self.place = True, end
            return max(growth.upper(sign).upper() for sign in self.signs)
        except Undefined:
            return arb.pos_inf()


def _is_far(span: TaylorModel, low: Real, high: Real) -> bool:
    return not span.interval.is_bounded and (low < -_NEAR or high > _NEAR)
