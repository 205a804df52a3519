"""The two halves of a best approximation. Floats search; `error` and exact witnesses decide."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from flint import fmpq

from exactnn.analysis.approximation.error import error
from exactnn.analysis.lower_bounds.fitting import network_of
from exactnn.analysis.lower_bounds.line_profiles import Curve, Subject, curve_of
from exactnn.analysis.lower_bounds.masses import Grid
from exactnn.analysis.lower_bounds.search import Reached, Search
from exactnn.errors import InputError, LimitError, OutOfTime
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.interval import Interval
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import counted
from exactnn.piecewise.line import Line
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

MAX_PIECES = 20_000
SNAP = fmpq(1, 2**28)  # of the error: how far a line may be from the fraction that it stands for
ZERO = Piecewise.of(0)


class Fit(NamedTuple):
    """The upper half."""

    function: Piecewise
    network: Network
    pieces: int
    error: Quantity


class Floor(NamedTuple):
    """The lower half: fewer pieces have more error than this, or, where the error was sought, no less."""

    pieces: int
    error: fmpq
    points: Sequence[tuple[fmpq, ...]] = ()
    grid: Grid | None = None


class Problem:
    norm: str

    def __init__(
        self,
        subject: Subject,
        domain: Domain,
        line: Line,
        relative: bool,
        continuous: bool,
        digits: int,
        job: Job,
    ) -> None:
        self.subject, self.domain, self.line, self.job = subject, domain, line, job
        self.relative, self.continuous, self.digits = relative, continuous, digits
        self.curve = curve_of(subject, line, job)
        self.fits: list[Fit] = []  # these two hold all that is certified so far
        self.floors: list[Floor] = []

    def reached(self, pieces: int, tolerance: fmpq | None) -> tuple[Fit, Floor]:
        """The best of both halves, when the time has run out."""
        if tolerance is not None:
            floor = max([Floor(1, tolerance), *self.floors], key=lambda floor: floor.pieces)
            if fits := [fit for fit in self.fits if is_within(fit.error, tolerance)]:
                return min(fits, key=lambda fit: fit.pieces), floor
            raise OutOfTime(
                f"Out of time; it takes at least {counted(floor.pieces, 'piece', True)}. Allow more with `timeout=`.",
                min_pieces=floor.pieces,
            ) from None
        if not any(fit.pieces <= pieces for fit in self.fits):
            raise OutOfTime from None
        return self.best_so_far(pieces)

    def best_so_far(self, pieces: int) -> tuple[Fit, Floor]:
        fit = min((fit for fit in self.fits if fit.pieces <= pieces), key=lambda fit: fit.error.upper)
        return fit, max([Floor(pieces + 1, fmpq(0)), *self.floors], key=lambda floor: floor.error)

    def check_bounded(self) -> None:
        """A function that is continuous on a closed interval is."""
        within = self.line.interval
        if not isinstance(self.curve, Curve) or (
            within.has_low and within.has_high and len(self.curve.spans.parts) == 1
        ):
            return
        if self.distance(network_of(ZERO), self.subject).lower == math.inf:
            flaw = "unbounded" if self.norm == "sup" else "not integrable"
            raise InputError(f"The target is {flaw} on the domain; give another domain.")

    def distance(self, network: Network, target: Subject, domain: Domain | None = None) -> Quantity:
        domain, digits = self.domain if domain is None else domain, self.digits + 2
        timeout = None if self.job.remaining == math.inf else max(0.0, self.job.remaining)
        result = error(network, target, domain, norm=self.norm, digits=digits, timeout=timeout, workers=1)
        if result.out_of_time:
            raise OutOfTime
        return result.error

    def measure(self, function: Piecewise, network: Network) -> Quantity:
        return self.distance(network, self.subject)

    def fit(self, function: Piecewise) -> Fit:
        """Without the breakpoints that lie outside the interval."""
        within = self.line.interval
        if not all(within.low < x < within.high for x in function.breakpoints) and function.is_continuous:
            inner = [x for x in function.breakpoints if within.low < x < within.high]
            lines = [function.beside(x, 1).line or (0, 0) for x in (within.low, *inner)]
            function = Piecewise.linear(inner, lines)
        network = network_of(function)
        self.fits.append(Fit(function, network, function.count, self.measure(function, network)))
        return self.fits[-1]

    def itself(self, pieces: int) -> Fit | None:
        """The target, if it is such a function with no more than so many pieces."""
        if isinstance(self.curve, Curve):
            function = None if self.continuous else _extended(self.curve.exact, self.line.interval)
            return self.fit(function) if function and function.count <= pieces else None
        if len(self.curve.knots) > pieces + 1:
            return None
        points = [*zip(self.curve.knots, self.curve.heights)]
        lines = [((z - y) / (b - a), (y * b - z * a) / (b - a)) for (a, y), (b, z) in pairwise(points)]
        return self.fit(Piecewise.linear(self.curve.knots[1:-1], lines))

    def exactly(self) -> tuple[Fit, Floor]:
        """For an error of 0."""
        search = Search(fmpq(0), "sup", self.job)
        search.along(self.curve, Reached(self.line, 0, self.continuous))
        if not (search.best and (fit := self.itself(MAX_PIECES))):
            raise too_many()
        return fit, Floor(search.pieces, fmpq(0), search.best.points)


def _extended(function: Piecewise | None, within: Interval) -> Piecewise | None:
    """To the whole line, if it is affine between rational breakpoints."""
    if function is None or not all(isinstance(x, Fraction) for x in function.breakpoints):
        return None
    inner = [x for x in function.breakpoints if within.holds(x)]
    beside = [function.beside(x, 1 if x < within.high else -1).line for x in (within.low, *inner)]
    lines = [line for line in beside if line]
    return Piecewise.linear(inner, lines, [*map(function.at, inner)]) if lines == beside else None


def is_within(found: Quantity, tolerance: fmpq) -> bool:
    return found.upper <= to_fraction(tolerance) or found.compare(to_fraction(tolerance)) in (-1, 0)


def too_many() -> LimitError:
    return LimitError(f"That error takes more than {MAX_PIECES:,} pieces; give a larger one, or use `bound`.")
