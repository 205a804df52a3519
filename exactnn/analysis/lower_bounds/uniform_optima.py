"""Best approximations in the sup norm."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from fractions import Fraction
from itertools import islice

import sympy
from flint import fmpq

from exactnn.analysis.function_of import function_on, is_rational
from exactnn.analysis.lower_bounds.fitting import network_of, rounded, segments_of, simplest
from exactnn.analysis.lower_bounds.line_profiles import Curve, middle, sag_of
from exactnn.analysis.lower_bounds.links import Link, Triple, Tube, confirmed, links, widened
from exactnn.analysis.lower_bounds.optima import (
    MAX_PIECES,
    SNAP,
    ZERO,
    Fit,
    Floor,
    Problem,
    is_within,
    too_many,
)
from exactnn.errors import InputError, UnsupportedError
from exactnn.expressions.combining import largest_of
from exactnn.expressions.quantity import Quantity
from exactnn.formats.properties.typed_targets import input_symbols
from exactnn.geometry.interval import Interval
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.numbers.text import show
from exactnn.piecewise.piece import Piece
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

_BITS = 44  # to which a link follows its tube
_EXCHANGES = 40  # places that the samples missed, and that a network's error brings to light


class UniformProblem(Problem):
    """Greedy links are optimal here."""

    norm = "sup"

    def fewest_pieces(self, tolerance: fmpq) -> tuple[Fit, Floor]:
        self._check_target()
        if not tolerance:
            return self.exactly()
        tube = Tube(self.curve, tolerance, self.relative)
        if not self.curve.is_linear and self._is_hopeless(tube):
            raise too_many()
        for _ in range(_EXCHANGES):
            chain = self._forcing(tube)
            if chain[-1].triple:
                raise too_many()
            for fit in map(self.fit, filter(None, self._candidates(tube, chain))):
                if is_within(fit.error, tolerance):
                    return fit, max(self.floors, key=lambda floor: floor.pieces)
                if fit.error.lower > to_fraction(tolerance) * (1 + Fraction(1, 2**20)) and self._learn(fit):
                    break
            else:
                break
        remedy = "no continuous one exists; allow `jumps=`" if self.continuous else "try another domain"
        raise UnsupportedError(
            f"No function within that error was found. If the target jumps or is unbounded, {remedy}, "
            "or a larger error."
        )

    def _forcing(self, tube: Tube) -> list[Link]:
        """The links. Their triples are kept as a floor, also if the time runs out."""
        chain: list[Link] = []
        points: list[tuple[fmpq, ...]] = []

        def found() -> Iterator[Triple]:
            for link in islice(links(widened(tube), self.continuous, _BITS, self.job), MAX_PIECES):
                chain.append(link)
                yield from filter(None, [link.triple])

        try:
            for triple in confirmed(tube, found(), self.continuous):
                points.append(triple)
        finally:
            self.floors.append(Floor(len(points) + 1, tube.error, points))
        return chain

    def _is_hopeless(self, tube: Tube) -> bool:
        """For a quick refusal: whether triples force several times the most pieces, going by a sample of them."""
        low, step = self.curve.knots[0], (self.curve.knots[-1] - self.curve.knots[0]) / (8 * MAX_PIECES)
        starts = (low + step * k for k in range(0, 8 * MAX_PIECES, MAX_PIECES // 8))
        return sum(tube.forced((x, x + step / 2, x + step)) > tube.error for x in starts) > 32

    def _candidates(self, tube: Tube, chain: list[Link]) -> Iterator[Piecewise | None]:
        """As many links in a narrower tube, which leaves room to round; or an exact tie; or one link more."""
        room = max(1 - (_length(chain) / len(chain)) ** 2, 2.0**-30)
        for shrink in (2, 8, 2**7, 2**14) if room > 2.0**-30 else ():
            slack = fmpq(1, math.ceil(shrink / room))
            narrow = Tube(self.curve, tube.error * (1 - slack), self.relative)
            if not (others := self._links(narrow, len(chain), slack))[-1].triple:
                yield self._rounded(others, narrow, slack / 2, decimal=True)
        yield self._rounded(chain, tube, SNAP, decimal=False)
        yield (fit := self.itself(len(chain))) and fit.function
        for slack in (fmpq(1, 4 * len(chain)), fmpq(1, 16)):
            narrow = Tube(self.curve, tube.error * (1 - slack), self.relative)
            yield self._rounded(self._links(narrow, 2 * MAX_PIECES, slack), narrow, slack / 2, decimal=True)

    def least_error(self, pieces: int) -> tuple[Fit, Floor]:
        self._check_target()
        if fit := self.itself(pieces):
            return fit, Floor(pieces + 1, fmpq(0))
        goal, fit = Fraction(1, 10**self.digits), None
        if self.job.remaining < math.inf:
            self.fit(ZERO)
        for _ in range(_EXCHANGES):
            too_narrow, (tube, chain) = self._critical(pieces)
            self.floors += self._floors(tube, too_narrow, pieces)
            floor = max([Floor(pieces + 1, fmpq(0)), *self.floors], key=lambda floor: floor.error)
            for slack, decimal in ((SNAP, False), (to_fmpq(goal) / 8, True), (to_fmpq(goal) / 2**20, True)):
                if function := self._rounded(chain, tube, slack, decimal):
                    fit = self.fit(function)
                    if fit.pieces <= pieces and fit.error.upper * (1 - goal / 2) <= to_fraction(floor.error):
                        return fit, floor
            if not (fit and self._learn(fit)):
                break
        # Where the target jumps, the links are too steep to follow, and one line may do better.
        self.fit(ZERO)
        if pieces > 1:
            line = copy(self)
            line.floors = []  # those for one piece say nothing of more
            line.least_error(1)
        return self.best_so_far(pieces)

    def _critical(self, pieces: int) -> tuple[list[Link], tuple[Tube, list[Link]]]:
        """The links of a tube that is just too narrow for so many, and of one that is just wide enough."""
        with Job.start_up():
            from scipy.optimize import brentq
        size = abs(middle(self.curve.enclosure(self.curve.knots[0]))) if self.relative else 1
        guess = min(sag_of(self.curve) / size, fmpq(1, 2)) if self.relative else sag_of(self.curve)
        guess /= 3 * pieces**2
        found: dict[float, tuple[Tube, list[Link]]] = {}

        def surplus(power: float) -> float:
            if power not in found:
                tube = Tube(self.curve, guess * to_fmpq(math.exp(power)), self.relative)
                found[power] = tube, self._links(tube, 2 * pieces + 2)
                words = show(to_fraction(tube.error), False)
                self.job.report(f"{len(found[power][1]):,} pieces for the error {words}")
            chain = found[power][1]
            size = math.log(max(_length(chain), 0.1) / pieces)
            return max(size, 1e-300) if len(chain) > pieces else min(size, -1e-300)

        # The pieces go like 1/sqrt(error), which gives the step; it grows until the sign changes.
        power, before, haste = 0.0, 0.0, 1.0
        while (surplus(power) > 0) == (surplus(before) > 0) and abs(power) < 80:
            step = math.copysign(2 * abs(surplus(power)) + 2.0**-10, surplus(power))
            before, power, haste = power, max(-80, min(80, power + haste * step)), 2 * haste
        precision = 10.0**-self.digits / 16
        if (surplus(power) > 0) != (surplus(before) > 0):
            if self.job.remaining < math.inf:  # something to show, should the time run out
                (_, too_narrow), (tube, chain) = found[min(before, power)], found[max(before, power)]
                self.floors += self._floors(tube, too_narrow, pieces)
                if len(chain) <= pieces and (function := self._rounded(chain, tube, fmpq(1, 2**10), True)):
                    self.fit(function)
            brentq(surplus, before, power, xtol=precision, maxiter=200, disp=False)
        if not (enough := [power for power in found if surplus(power) < 0]):
            raise UnsupportedError("The target seems unbounded; give a domain on which it is not.")
        narrow = [power for power in found if power < min(enough)]
        return found[max(narrow)][1] if narrow else [], found[min(enough)]

    def _floors(self, tube: Tube, chain: list[Link], pieces: int) -> Iterator[Floor]:
        """From the triples as they are, and from the simple fractions that they may stand for."""
        found = [link.triple for link in chain[:pieces] if link.triple]
        if len(found) < pieces:
            return
        room = min(min(b - a, c - b) for a, b, c in found) / 2**16
        near = [(simplest(a, room), simplest(b, room), simplest(c, room)) for a, b, c in found]
        for points in (near, found):
            if all(self.line.interval.holds(to_fraction(x)) for triple in points for x in triple):
                kept = [*confirmed(Tube(self.curve, fmpq(0)), points, self.continuous)]
                yield Floor(pieces + 1, min(map(tube.forced, kept)) if kept == points else fmpq(0), kept)

    def _links(self, tube: Tube, most: int, slack: fmpq | None = None) -> list[Link]:
        bits = _BITS if slack is None else min(_BITS, 8 + slack.q.bit_length())
        return [*islice(links(tube, self.continuous, bits, self.job), most)]

    def _rounded(self, chain: list[Link], tube: Tube, slack: fmpq, decimal: bool) -> Piecewise | None:
        return rounded(segments_of(chain, tube, self.continuous), slack, self.curve, self.continuous, decimal)

    def _learn(self, fit: Fit) -> bool:
        """Sample where the error is largest; False if that was done already."""
        if not (isinstance(self.curve, Curve) and fit.error.at):
            return False
        [x] = fit.error.at
        return self.curve.look_at(to_fmpq(x.lower if isinstance(x, Quantity) else x))

    def _check_target(self) -> None:
        self.check_bounded()
        if not self.relative:
            return
        if isinstance(self.subject, Network):
            if not is_rational(self.subject):
                raise UnsupportedError("A relative error needs a piecewise rational network, or a formula.")
            self.subject = function_on(self.subject, self.line, self.job)
        with suppress(InputError):
            if self.distance(network_of(ZERO), 1 / self.subject).upper < math.inf:
                return
        raise InputError(
            "The target is 0 somewhere, or may be; a relative error needs a domain where it is not."
        )

    def measure(self, function: Piecewise, network: Network) -> Quantity:
        if not self.relative:
            return self.distance(network, self.subject)
        one = network_of(Piecewise.of(1))
        if isinstance(self.subject, Piecewise):
            return self.distance(one, function / self.subject)
        assert isinstance(self.subject, sympy.Expr), "`_check_target` has made a network a Piecewise."
        [x], ends = input_symbols(1), self.line.interval
        found = []
        for part, piece in function.restrict(ends).parts():
            line = Piecewise((), (piece,), ()) if isinstance(piece, Piece) else Piecewise.of(piece)
            ratio = sympy.Mul(line.to_sympy(x), 1 / self.subject, evaluate=False)
            found.append(self.distance(one, ratio, Domain((_polytope(part),))))
        return largest_of(found)


def _polytope(part: Interval) -> Polytope:
    rows = Polytope.box([(to_fraction(part.low), to_fraction(part.high))]).constraints
    is_open = {True: not part.has_low, False: not part.has_high}  # by whether the row bounds from below
    return Polytope(1, tuple(replace(row, strict=is_open[row.terms[0][1] > 0]) for row in rows))


def _length(chain: list[Link]) -> float:
    """How many links, as a number that moves smoothly with the error."""
    return len(chain) - 1 + chain[-1].fullness
