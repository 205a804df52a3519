"""The search for the best lower bound on the pieces, over lines and outputs."""

from dataclasses import dataclass, field, replace

from flint import fmpq

from exactnn.analysis.lower_bounds import masses
from exactnn.analysis.lower_bounds.line_profiles import Curve, Polyline, Subject, bits_to_resolve, curve_of
from exactnn.analysis.lower_bounds.links import MAX_WITNESSES, Tube, triples
from exactnn.analysis.lower_bounds.masses import Grid
from exactnn.analysis.lower_bounds.segments import segments
from exactnn.errors import InputError
from exactnn.geometry.polytope import Domain
from exactnn.numbers.balls import precision
from exactnn.piecewise.line import Line
from exactnn.runtime.job import Job


@dataclass
class Reached:
    """A bound, with where and how it was shown."""

    line: Line
    output: int
    continuous: bool
    pieces: int = 1
    points: list[tuple[fmpq, ...]] = field(default_factory=list)
    grid: Grid | None = None


class Search:
    """The best bound so far over the lines and outputs that it is shown, whenever the time runs out."""

    def __init__(self, error: fmpq, norm: str, job: Job) -> None:
        self.error, self.norm, self.job = error, norm, job
        self.best: Reached | None = None

    @property
    def pieces(self) -> int:
        return self.best.pieces if self.best else 0

    def over(
        self, subject: Subject, domain: Domain, output: int, continuous: bool, allowed: int | None
    ) -> None:
        """Along some segments of the domain. A size that is to be ruled out has so many pieces `allowed`."""
        lines = segments(domain, subject, self.norm, self.job)
        for line in [*lines] if self.norm == "l1" else lines:  # a wide part voids an L1 bound on the others
            curve, place = curve_of(subject, line, self.job), Reached(line, output, continuous)
            with precision(bits_to_resolve(curve, self.error)):
                self.along(curve, place)
                # Networks are continuous, which may rule out a size that jumps would not.
                if self.norm == "sup" and not continuous and self.pieces <= (allowed or 0):
                    self.along(curve, replace(place, continuous=True))

    def along(self, curve: Polyline | Curve, place: Reached) -> None:
        if not (self.error or curve.is_linear):
            raise InputError("An error of 0 suits only a continuous piecewise-linear function; give more.")
        self._offer(place)
        if self.norm == "sup":
            found = replace(place, points=[])
            for triple in triples(Tube(curve, self.error), place.continuous, self.job):
                found.points.append(triple)
                found.pieces += 1
                self._offer(found)
            return
        pieces, points = masses.intervals(curve, self.error, self.job, masses.MAX_CELLS // 8)
        self._offer(replace(place, pieces=pieces, points=[*points]))
        for grid in masses.grids(curve, self.error, self.job) if self.error else ():
            self._offer(replace(place, pieces=grid.least_pieces(self.error), grid=grid))
        if self.pieces > masses.MAX_CELLS // 8:  # the grid is too coarse for so many
            pieces, points = masses.intervals(curve, self.error, self.job, MAX_WITNESSES)
            self._offer(replace(place, pieces=pieces, points=[*points]))

    def _offer(self, found: Reached) -> None:
        if found.pieces > self.pieces:
            self.best = found
        self.job.report(f"at least {self.pieces:,} pieces")
