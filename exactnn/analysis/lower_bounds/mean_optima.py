"""Best approximations in L1."""

import math
from fractions import Fraction

from flint import fmpq

from exactnn.analysis.lower_bounds import masses
from exactnn.analysis.lower_bounds.descent import MeanFit
from exactnn.analysis.lower_bounds.fitting import network_of, rounded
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
from exactnn.analysis.lower_bounds.search import Reached, Search
from exactnn.errors import InputError
from exactnn.expressions.quantity import Quantity
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property


class MeanProblem(Problem):
    """Local descent from above, and a dynamic programme from below."""

    norm = "l1"

    @cached_property
    def size(self) -> Quantity:
        """What a relative error is divided by."""
        size = self.distance(network_of(ZERO), self.subject) if self.relative else Quantity.of(Fraction(1))
        if not 0 < size.lower <= size.upper < math.inf:
            raise InputError("The L1 norm of the target is 0 or infinite, or may be; give an absolute error.")
        return size

    def measure(self, function: Piecewise, network: Network) -> Quantity:
        found = self.distance(network, self.subject)
        if not self.relative:
            return found
        return Quantity.enclosed(found.lower / self.size.upper, found.upper / self.size.lower, self.digits)

    def fewest_pieces(self, tolerance: fmpq) -> tuple[Fit, Floor]:
        self.check_bounded()
        if not tolerance:
            fit, _ = self.exactly()
            search = Search(tolerance, "l1", self.job)
        else:
            search = Search(tolerance * to_fmpq(self.size.upper), "l1", self.job)
        try:
            search.along(self.curve, Reached(self.line, 0, False))
        finally:
            if reached := search.best:
                self.floors.append(Floor(reached.pieces, tolerance, reached.points, reached.grid))
        return self._fewest(tolerance, search.pieces) if tolerance else fit, self.floors[-1]

    def _fewest(self, tolerance: fmpq, pieces: int) -> Fit:
        too_few, found, misses = pieces - 1, None, 0
        while found is None or too_few + 1 < found.pieces:
            if pieces > MAX_PIECES:
                raise too_many()
            fit = self._with(pieces, tolerance)
            if is_within(fit.error, tolerance):
                found = fit
            else:
                too_few, misses = pieces, misses + 1
            # The error goes like 1/pieces²; where it does not, the steps grow.
            wanted = math.ceil(pieces * math.sqrt(min(16, fit.error.upper / to_fraction(tolerance))) - 1e-6)
            pieces = max(wanted, too_few + 2 ** max(0, misses - 3))
            if found and not too_few < pieces < found.pieces:
                pieces = found.pieces - 1 if wanted == found.pieces else (too_few + found.pieces) // 2
        return found

    def least_error(self, pieces: int) -> tuple[Fit, Floor]:
        self.check_bounded()
        if self.job.remaining < math.inf:
            self.fit(ZERO)
        fit = self._with(pieces, None)
        if not fit.error.upper:
            return fit, Floor(pieces + 1, fmpq(0))
        reached = to_fmpq(fit.error.upper * self.size.upper)
        for grid in masses.grids(self.curve, reached, self.job, pieces):
            self.floors.append(
                Floor(pieces + 1, grid.least_error(pieces) / to_fmpq(self.size.upper), (), grid)
            )
        return self.best_so_far(pieces)

    def _with(self, pieces: int, enough: fmpq | None) -> Fit:
        if fit := self.itself(pieces):
            return fit
        search, fits = MeanFit(self.curve, pieces, self.job), list[Fit]()
        segments, estimate = search.descended(pieces, self.continuous)
        for lines, slack, decimal in (
            (search.interpolant(pieces, estimate), SNAP, False),
            (segments, fmpq(1, 2**8), True),
            (segments, fmpq(1, 2**40), True),
        ):
            if len(fits) < 2 and (function := rounded(lines, slack, self.curve, self.continuous, decimal)):
                fits.append(self.fit(function))
                if enough is not None and is_within(fits[-1].error, enough):
                    break
        return min(fits or [self.fit(ZERO)], key=lambda fit: fit.error.upper)
