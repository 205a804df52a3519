"""The least distance to a bad point, narrowed from both sides.

A bad point gives the upper end, after a descent through affine pieces. `verify`'s search then proves that the open
ball of that radius has none, or finds a nearer one. There are finitely many pieces, so this ends.

With smooth units there are no pieces. Bisection then goes on until the ends nearly meet.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from exactnn.analysis.affine_piece import AffinePiece
from exactnn.branching.back_substitution import layers_of
from exactnn.branching.curves import TooClose, enclosed_outputs, holds_at
from exactnn.errors import OutOfTime
from exactnn.expressions.quantity import Extended
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.rectifier import has_jumps, without_maxima
from exactnn.numbers.text import show
from exactnn.results import Method, Verdict, methods_text
from exactnn.runtime.job import Job
from exactnn.verification.decision import Decision, decision
from exactnn.verification.radius.hulls import Setting
from exactnn.verification.radius.nearest import distance_power, nearest_in
from exactnn.verification.radius.projections import guesses

# Shares of the time that is left. They only decide how tight the ends are when it runs out.
_DESCENT, _FIRST_TRY, _BISECTION, _PROBE = 0.2, 0.2, 0.3, 0.3
_CLOSE = Fraction(31, 32)  # a ratio at which bisection pauses
_SMOOTH_CLOSE = Fraction(999, 1000)  # and at which it ends, with smooth units
_MAX_PROBES, _HALVINGS = 64, 20  # with smooth units, as 0 and ∞ are never near; of the way to a bad point


class Nearest(NamedTuple):
    """The segment from `at` to `inner` is bad for the row, and in the domain, except perhaps at `at`."""

    power: Fraction
    at: Point
    inner: Point
    row: Inequality


class Bracket(NamedTuple):
    """Distances as in `distance_power`. No bad point lies in the hull for `lower` and these contacts."""

    lower: Extended = Fraction()
    contacts: tuple[Point, ...] = ()
    nearest: Nearest | None = None
    method: str = methods_text([])
    proved: Decision | None = None  # of that hull, if it was recorded

    @property
    def upper(self) -> Extended:
        return self.nearest.power if self.nearest else math.inf

    @property
    def is_limit(self) -> bool:
        """Whether the nearest point is only a limit of bad ones, at a jump or an open end of the domain."""
        return self.nearest is not None and self.nearest.at != self.nearest.inner


class Narrowing:
    """`notify` hears of each better bracket."""

    def __init__(self, setting: Setting, record: bool, notify: Callable[[Bracket], None]) -> None:
        self.setting, self._record, self._notify = setting, record, notify
        self._network, self._is_smooth = (
            without_maxima(setting.network),
            not setting.network.is_piecewise_linear,
        )
        self._contacts: list[Point] = []
        self._too_hard: Extended = math.inf  # the least radius that a probe has not settled
        self._reach(Bracket())

    @property
    def lower(self) -> Extended:
        return self.bracket.lower

    @property
    def upper(self) -> Extended:
        return self.bracket.upper

    def _reach(self, bracket: Bracket) -> None:
        self.bracket = bracket
        self._notify(bracket)

    def run(self, job: Job) -> None:
        """Raises OutOfTime. With a time limit, an attempt at the exact value gives way to bisection."""
        if self._take(self.setting.centre):
            return self._reach(self.bracket._replace(method=Method.EVALUATION))
        if self._is_smooth:
            return self._enclose(job)
        with suppress(OutOfTime):
            self._attack(job)
            self._exclude(math.inf, job.share(_FIRST_TRY))
        while self.lower < self.upper and job.remaining < math.inf:
            job.check_time()
            self._bisect(job)
            with suppress(OutOfTime):
                if self.upper == math.inf:
                    self._exclude(math.inf, job.share(_PROBE))
                elif min(self._too_hard, self.lower * Fraction(5, 4)) >= self.upper * _CLOSE:
                    self._exclude(math.inf, job)
                elif self.lower >= self._too_hard * _CLOSE:
                    self._exclude(self._too_hard, job)
                    self._too_hard = math.inf

    def _enclose(self, job: Job) -> None:
        """The ends stay apart if bounds in doubles cannot settle the balls between them."""
        self._attack(job)
        if self.upper == math.inf and all(None not in ends for ends in self.setting.box):
            with suppress(OutOfTime, TooClose):
                self._exclude(math.inf, job.share(_FIRST_TRY))
        if job.remaining < math.inf and self.upper < math.inf:
            with suppress(TooClose):
                self._bisect(job)
        self._too_hard = math.inf
        for _ in range(_MAX_PROBES):
            if self.lower >= (top := min(self.upper, self._too_hard)) * _SMOOTH_CLOSE:
                return
            goal = self._probe(top)
            try:
                self._exclude(goal, job)
            except TooClose:
                self._too_hard = goal

    def _attack(self, job: Job) -> None:
        network, rows, _, centre, norm = self.setting
        if self._is_smooth or not has_jumps(network):
            for point in guesses(layers_of(network, True), rows, centre, self.setting.box, norm, job):
                if place := self._take(point):
                    self._reach(self.bracket._replace(method=Method.ATTACK))
                    return self._descend(point, *place, job.share(_DESCENT))

    def _bisect(self, job: Job) -> None:
        phase = job.share(_BISECTION)
        while phase.remaining > 0 or not self.lower:
            if self.lower >= (top := min(self.upper, self._too_hard)) * _CLOSE:
                return
            goal = self._probe(top)
            try:
                self._exclude(goal, job.share(_PROBE))
            except OutOfTime:
                job.check_time()
                self._too_hard = goal

    def _probe(self, top: Extended) -> Fraction:
        """A short number between the lower end and the top. Until one has been proved, they fall fast."""
        if isinstance(top, float):
            return Fraction(4 * self.lower or 1)
        fall = (2 if self._too_hard == math.inf else 4) ** (2 if self.setting.norm == "2" else 1)
        goal = Fraction(self.lower + top) / 2 if self.lower else top / fall
        unit = Fraction(2) ** (goal.numerator.bit_length() - goal.denominator.bit_length() - 18)
        return goal // unit * unit

    def _exclude(self, goal: Extended, job: Job) -> None:
        """Raise the lower end to the goal, or to the upper end if that is or becomes less.

        With smooth units, it stops at a bad point within the goal.
        """
        while self.lower < (power := min(goal, self.upper)):
            job.report(f"The {'squared ' * (self.setting.norm == '2')}radius is from {self._ends()}")
            hull = self.setting.hull(power, self._contacts)
            decided = decision(hull.question, self._record, job)
            if decided.verdict == Verdict.PROVED:
                proved, nearest = decided if self._record else None, self.bracket.nearest
                return self._reach(Bracket(power, tuple(self._contacts), nearest, decided.method, proved))
            if decided.point is None:
                raise OutOfTime
            place = self._take(point := self.setting.inputs(hull, decided.point))
            assert place, "the search reported a point that is not bad"
            self._descend(point, *place, job)
            if self._is_smooth and self.upper <= goal:
                return

    def _ends(self) -> str:
        return " to ".join("oo" if isinstance(e, float) else show(e) for e in (self.lower, self.upper))

    def _take(self, point: Point) -> tuple[Polytope, Inequality] | None:
        """Where the point is bad, if it is; it then counts for the upper end."""
        part = next((part for part in self.setting.domain.parts if part.contains(point)), None)
        if part is None or (row := self._row_at(point)) is None:
            return None
        self._note(point, point, row)
        return part, row

    def _row_at(self, point: Point) -> Inequality | None:
        """One that surely holds there."""
        network, rows, *_ = self.setting
        if self._is_smooth:
            outputs = enclosed_outputs(network, point)
            return next((row for row in rows if holds_at(row, point, outputs)), None)
        values = point + network(point)
        row = max(rows, key=lambda row: row.slack(values))
        return row if row.holds(values) else None

    def _note(self, at: Point, inner: Point, row: Inequality) -> None:
        power = distance_power(at, self.setting.centre, self.setting.norm)
        if power < self.upper or (power == self.upper and at == inner):
            self._reach(self.bracket._replace(nearest=Nearest(power, at, inner, row)))

    def _descend(self, point: Point, part: Polytope, row: Inequality, job: Job) -> None:
        """To the nearest bad point of the piece, and on across the walls there, for as long as that gains."""
        if self._is_smooth:
            return self._draw_in(point, job)
        centre, norm, piece = self.setting.centre, self.setting.norm, None
        reached: Extended = math.inf
        while True:
            piece, last = AffinePiece.at(self._network, point, piece), piece
            if last and piece.stretches == last.stretches:
                return
            at = nearest_in(piece, part, [row], centre, point, norm, job)
            if (power := distance_power(at, centre, norm)) >= reached:
                return
            if last is None or power < self.upper:
                self._contacts.append(at)
            if not (place := self._take(at)):
                return self._note(at, point, row)
            point, (part, row), reached = at, place, power

    def _draw_in(self, point: Point, job: Job) -> None:
        """By bisection on the segment from the centre. In the 2-norm, the next hull leaves out what it finds."""
        centre, near, far, nearest = self.setting.centre, Fraction(), Fraction(1), point
        for _ in range(_HALVINGS):
            job.check_time()
            share = (near + far) / 2
            if self._take(middle := tuple(c + share * (x - c) for c, x in zip(centre, point))):
                far, nearest = share, middle
            else:
                near = share
        self._contacts += dict.fromkeys((point, nearest))
