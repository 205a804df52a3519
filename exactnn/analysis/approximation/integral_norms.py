"""The L^p errors on domains of any dimension."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import compress, repeat

import numpy as np
import sympy
from flint import arb, fmpq, fmpq_mpoly

from exactnn.analysis.approximation.cell_errors import CellError, Comparison
from exactnn.analysis.approximation.maximisation import Maximisation, cannot_bound
from exactnn.enclosures.cubature import Cubature
from exactnn.engine import Batch, Chart, ExactCells, Plan, Region, cells, chart_of, map_batches
from exactnn.errors import LimitError, OutOfTime, UnsupportedError
from exactnn.expressions.formula import NotPolynomial
from exactnn.expressions.formula import power as raised
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.moments import coefficients_for_signs, divisors_of_terms, has_one_sign, integrals
from exactnn.geometry.polytope import Polytope
from exactnn.geometry.simplex import Simplex, mean, ring
from exactnn.numbers.balls import bits_for, ends, precision
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import to_fmpq
from exactnn.piecewise.integral import Integral, balanced_sum, root_of
from exactnn.runtime.job import Job

_MAX_MOMENTS = 300  # past this, composing the polynomial cell by cell is less work


def disjoint_parts(charts: Sequence[Chart], job: Job) -> list[Chart]:
    """A union as parts that do not overlap, without those of lower dimension, which have no volume."""
    dimension = max(chart.dimension for chart in charts)
    wholes = [chart for chart in charts if chart.dimension == dimension]
    if any(chart.polytope.corners != wholes[0].polytope.corners for chart in wholes):
        raise UnsupportedError(
            "These segments or triangles have no common volume; integrate over each apart."
        )
    found = []
    for index, whole in enumerate(wholes):
        parts = [whole]
        for earlier in wholes[:index]:
            parts = [rest for part in parts for rest in _without(part, earlier.polytope, job)]
        found += parts
    return found


def _without(part: Chart, other: Polytope, job: Job) -> Iterator[Chart]:
    def cut(*constraints: Inequality) -> Chart | None:
        own = part.polytope
        chart = chart_of(Polytope(own.dimension, (*own.constraints, *constraints), own.corners), job)
        return chart if chart and chart.dimension == part.dimension else None

    if not cut(*other.constraints):
        yield part
        return
    for index, constraint in enumerate(other.constraints):
        yield from filter(None, [cut(*other.constraints[:index], ~constraint)])


def norms(comparison: Comparison, plan: Plan, power: int, digits: int, job: Job) -> list[Quantity]:
    """For each output, on a plan of `comparison.inner`. Out of time, they are the enclosures reached."""
    totals, is_complete = [_Total(power, digits, job) for _ in range(comparison.outputs)], False
    with precision(bits_for(digits)):
        try:
            for region, is_left in _left_by_bulk(totals, comparison, plan, power, job):
                for total, cell_error in compress(zip(totals, comparison.cell_errors(region)), is_left):
                    total.add(cell_error)
            is_complete = True
            for total in totals:
                total.finish()
        except OutOfTime:
            pass
        return [total.quantity(is_complete) for total in totals]


def _left_by_bulk(
    totals: Sequence["_Total"], comparison: Comparison, plan: Plan, power: int, job: Job
) -> Iterator[tuple[Region, Iterable[bool]]]:
    """Add what can be integrated on many cells at once. Yields the other cells, and which outputs they still owe."""
    error = _one_polynomial(comparison, power, plan.chart.dimension)
    if error is None:
        yield from ((region, repeat(True)) for region in cells(plan, job))
        return
    for batch, (sums, is_left) in map_batches(partial(_in_bulk, len(totals), error, power), plan, job):
        for total, own in zip(totals, sums):
            total.terms.append(own)
        for cell in np.flatnonzero(is_left.any(axis=1)).tolist():
            job.check_time()
            yield batch.region(cell), is_left[cell]


def _one_polynomial(comparison: Comparison, power: int, dimension: int) -> fmpq_mpoly | None:
    """The error in an output and the features, if it is the same on all cells and its tables are short."""
    features = comparison.features
    has_switches = features.network.outputs > len(features.symbols) + 1
    if comparison.heads or has_switches or not dimension:
        return None
    with suppress(NotPolynomial):
        error = features.difference(()).on_polynomials(ring(1 + len(features.symbols)).gens())
        is_short = len(integrand := raised(error, power)) <= _MAX_MOMENTS >= len(divisors_of_terms(integrand))
        if is_short and (power % 2 == 0 or coefficients_for_signs(error, dimension) <= _MAX_MOMENTS):
            return error
    return None


def _in_bulk(outputs: int, error: fmpq_mpoly, power: int, batch: Batch) -> tuple[list[fmpq], Array]:
    """Each output's ∫ |error|^power, and is_left[cell, output] where a cell is unbounded or a sign may change."""
    is_left, bounded = np.ones((len(batch), outputs), bool), np.flatnonzero(batch.is_bounded)
    if not len(bounded):
        return [], is_left
    exact, scale = ExactCells(batch.take(bounded)), to_fmpq(math.prod(batch.plan.chart.scales))
    (simplices, owners), (forms, denominator) = exact.simplices, exact.maps
    shared = np.array([math.gcd(denominator, *row.flat) for row in forms], object)
    forms, units = (forms // shared[:, None, None])[:, owners], denominator // shared
    corners, owners, sums = exact.vectors[simplices], bounded[owners], []
    integrand, features = error**power, range(outputs, outputs + error.context().nvars() - 1)
    is_left[bounded] = False
    for output in range(outputs):
        own_forms, own_units = forms[[output, *features]], units[[output, *features]]
        if power % 2:
            is_left[owners[~has_one_sign(error, corners, own_forms, own_units)], output] = True
        kept = ~is_left[owners, output]
        terms = integrals(integrand, corners[kept], own_forms[:, kept], own_units)
        sums.append(scale * balanced_sum([*map(abs, terms)]))
    return sums, is_left


def norm_of(norms: Sequence[Quantity], power: int, digits: int) -> Quantity:
    """The L^power norm on a union, from those on its disjoint parts."""
    if len(norms) == 1:
        return norms[0]
    if any(norm.exact == math.inf for norm in norms):
        return Quantity.of(math.inf)
    exact = None
    if all(norm.exact is not None for norm in norms):
        exact = sympy.Add(*(_raised(sympy.sympify(norm.exact), power) for norm in norms))
    lower = sum(max(norm.lower, Fraction(0)) ** power for norm in norms)
    upper = math.inf if any(n.upper == math.inf for n in norms) else sum(n.upper**power for n in norms)
    return root_of(lower, upper, power, digits, exact)


def _raised(norm: sympy.Expr, power: int) -> sympy.Expr:
    """A long radical is held as the root of a binomial, whose powers SymPy leaves as they are."""
    if isinstance(norm, sympy.CRootOf) and norm.poly.length() == 2 and power % norm.poly.degree() == 0:
        return (-norm.poly.TC() / norm.poly.LC()) ** (power // norm.poly.degree())
    return norm**power


class _Total:
    """Σ ∫ |cell error|^power: rational terms, and parts that are only enclosed."""

    def __init__(self, power: int, digits: int, job: Job) -> None:
        self.power, self.digits, self.job = power, digits, job
        self.terms: list[fmpq] = []
        self.rest = Cubature[CellError](power, digits, job)
        self.is_infinite = False

    def add(self, cell_error: CellError) -> None:
        polynomial = cell_error.polynomial
        if self.is_infinite or (polynomial is not None and polynomial.is_zero()):
            return
        if not cell_error.cell.region.is_bounded:
            if polynomial is None:
                raise UnsupportedError(
                    "Such an integral is enclosed only on a bounded domain; give a `domain=`."
                )
            self.is_infinite = True
        elif polynomial is None:
            self._enclose(cell_error, cell_error.cell.simplices)
        elif self.power % 2:
            self._add_absolute(cell_error, polynomial)
        else:
            self._add_exactly(polynomial, cell_error.cell.simplices)

    def finish(self) -> None:
        if len(self.rest) and not self.is_infinite:
            self.rest.finish(sum(map(arb, self.terms), arb(0)))
            if not self.rest.total().is_finite():
                cell_error, simplex = self.rest.heaviest[0][0]
                cannot_bound(cell_error.cell, mean(simplex.corners))

    def quantity(self, is_complete: bool) -> Quantity:
        if self.is_infinite:
            return Quantity.of(math.inf)
        if is_complete and not len(self.rest):
            total = Integral()
            total.add_rational(balanced_sum(self.terms))
            return total.quantity(self.digits, self.power)
        known = sum(map(arb, self.terms), arb(0))
        lower, upper = ends(known + self.rest.total())
        lower, upper = max(lower, ends(known)[0]), upper if is_complete else math.inf
        return root_of(lower, upper, self.power, self.digits)

    def _add_absolute(self, cell_error: CellError, polynomial: fmpq_mpoly) -> None:
        """The sign changes only at factors of odd multiplicity. Simplices are cut at the affine ones."""
        simplices, curved = cell_error.cell.simplices, cell_error.cell.ring.constant(1)
        factors = polynomial.factor()[1] if polynomial.total_degree() > 1 else [(polynomial, 1)]
        for factor, multiplicity in factors:
            if multiplicity % 2 and factor.total_degree() > 1:
                curved *= factor
            elif multiplicity % 2:
                simplices = [part for s in simplices for part, _ in s.cut(tuple(s.bernstein(factor)))]
        doubtful = [] if curved.is_constant() else simplices
        mixed = [s for s in self._timed(doubtful) if min(signs := s.bernstein(curved)) < 0 < max(signs)]
        if mixed and not self._keeps_its_sign(cell_error, curved):
            self._enclose(cell_error, mixed)
            simplices = [simplex for simplex in simplices if simplex not in mixed]
        self._add_exactly(polynomial, simplices)

    def _add_exactly(self, polynomial: fmpq_mpoly, simplices: list[Simplex]) -> None:
        """The polynomial's power has one sign on each simplex."""
        try:
            integrand = polynomial**self.power if self.power <= 2 else raised(polynomial, self.power)
        except NotPolynomial:
            raise LimitError("That power of the error has too many terms; choose a lower `norm=`.") from None
        self.terms.append(sum((abs(s.integral(integrand)) for s in self._timed(simplices)), fmpq(0)))

    def _keeps_its_sign(self, cell_error: CellError, polynomial: fmpq_mpoly) -> bool:
        values = [polynomial(*vertex) for vertex in cell_error.cell.vertices]
        for sign in (1, -1):
            if all(sign * value <= 0 for value in values):
                maximisation = Maximisation((sign,), 1, self.job)
                maximisation.scan(cell_error.of_polynomial(polynomial))
                if maximisation.best.value <= 0 and maximisation.search.upper <= 0:
                    return True
        return False

    def _enclose(self, cell_error: CellError, simplices: list[Simplex]) -> None:
        for simplex in self._timed(simplices):
            self.rest.include(cell_error, simplex)

    def _timed(self, simplices: list[Simplex]) -> Iterator[Simplex]:
        for simplex in simplices:
            self.job.check_time()
            yield simplex
