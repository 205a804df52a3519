"""The supremum of cell errors: exact for polynomials whose stationary points can be found, otherwise enclosed."""

import math
import random
from fractions import Fraction
from typing import NoReturn

from flint import arb, fmpq, fmpq_mpoly

from exactnn.analysis.approximation.cell_errors import Cell, CellError
from exactnn.enclosures.critical_points import Site, critical_points, quadratic_peak
from exactnn.enclosures.simplex_maximum import SimplexMaximum
from exactnn.engine import Face
from exactnn.errors import UnsupportedError
from exactnn.expressions.quantity import Quantity, near_text
from exactnn.geometry.simplex import Simplex, Vertex, affine, control_values, echelon_frame, mean, restricted
from exactnn.numbers.algebraic import Algebraic, Real
from exactnn.numbers.balls import ends
from exactnn.numbers.incumbent import BOTH, Incumbent
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

_BERNSTEIN_SPLITS = 24  # for each dimension past the first, before a face's equations are solved
_MAX_CONTROLLED = 1024  # vertices of a cell; there is a control value for each pair


class Maximisation:
    """The largest of sign · cell error, over the signs and the cell errors shown. Use it within `precision`."""

    def __init__(self, signs: tuple[int, ...], digits: int, job: Job) -> None:
        self.signs, self.digits, self.job = signs, digits, job
        self.search = SimplexMaximum[CellError](signs, digits, job)
        self.best = Incumbent[tuple[Cell, Site]]()  # of the values that are known exactly
        self._floor: fmpq | None = None  # a rational that is at most the value
        self._ray: Vertex | None = None
        # No curve of stationary points, which might attain the value, is higher than this.
        self._unseen: Real = -math.inf

    @property
    def is_unbounded(self) -> bool:
        return self._ray is not None

    def excludes(self, bound: fmpq) -> bool:
        """Whether values up to this rational change neither the supremum nor its being attained."""
        if self._floor is not None and (bound < self._floor or (self.best.attained and bound == self._floor)):
            return True
        return self.search.place is not None and bool(arb(bound) < self.search.lower)

    def scan(self, cell_error: CellError) -> None:
        cell = cell_error.cell
        if self.is_unbounded:
            return
        for direction in filter(cell_error.varies_along, cell.directions):
            return self._escape(cell_error, direction)
        if cell_error.polynomial is not None:
            return _PolynomialScan(self, cell_error, cell_error.polynomial).run()
        self.subdivide(cell_error, *cell.skeleton(cell_error.rank))

    def subdivide(self, cell_error: CellError, *faces: Face) -> None:
        triangulations = map(cell_error.cell.triangulation, faces)
        self.search.add(cell_error, (Simplex(corners) for own in triangulations for corners in own))

    def offer(self, cell: Cell, site: Site, value: Real) -> None:
        """The value or limit at a point of the cell's closure."""
        value = max(value if sign > 0 else -value for sign in self.signs)
        if not self.best.is_beaten_by(value):
            return
        attained = cell.includes(site)
        if not attained:  # the value is the same along the rays, which may lead inside
            rays = cell.directions[: len(cell.region.rays)]
            moved = Site(tuple(sum(steps, x) for x, *steps in zip(site.coordinates, *rays)), site.root)
            site, attained = (moved, True) if cell.includes(moved) else (site, False)
        if self.best.is_beaten_by(value, attained):
            self.best = Incumbent(value, attained, place=(cell, site))
            self._floor = to_fmpq(ends(value.ball())[0] if isinstance(value, Algebraic) else value)
            self.search.raise_floor(arb(self._floor).lower())

    def doubt(self, bound: Fraction) -> None:
        self._unseen = max(self._unseen, bound)

    @property
    def place(self) -> tuple[Cell, Site] | None:
        """Where the lower bound is reached."""
        if self.search.place is None or self.is_unbounded:
            return self.best.place
        cell_error, vertex = self.search.place
        return cell_error.cell, Site(vertex)

    def finish(self) -> Quantity:
        """After the last cell error."""
        if not self.is_unbounded:
            self.search.finish()
            if self.search.upper == arb.pos_inf():
                part = self.search.heaviest[0]
                cannot_bound(part.function.cell, mean(part.simplex.corners))
        return self.quantity()

    def quantity(self, is_complete: bool = True) -> Quantity:
        """What is known now. Unless all cell errors have been shown, there is no upper bound."""
        if self.place is None:
            return Quantity(None, -math.inf, math.inf)
        lower, upper = ends(self.search.lower)[0], ends(self.search.upper)[1] if is_complete else math.inf
        if self.best.place and (self.is_unbounded or upper <= self.best.value):
            return self._exactly(*self.best.place, upper)
        closed = all(cell_error.is_continuous and not cell_error.cell.open_walls for cell_error in self._open)
        attained = is_complete and closed and (self.best.attained or self.best.value < lower)
        at = self.place[0].place(self.place[1], self.digits)
        return Quantity.enclosed(lower, upper, self.digits, at=at, attained=attained or None)

    def _exactly(self, cell: Cell, site: Site, rival: Real) -> Quantity:
        at = cell.place(site, self.digits)
        if self._ray is not None:
            start, end = cell.inputs([[0 * x for x in self._ray], self._ray])
            return Quantity.of(math.inf, at=at, attained=False, ray=tuple(b - a for a, b in zip(start, end)))
        is_alone = self._unseen < self.best.value and (rival < self.best.value or not self._open)
        attained = self.best.attained if self.best.attained or is_alone else None
        return Quantity.of(self.best.value, self.digits, at=at, attained=attained)

    @property
    def _open(self) -> set[CellError]:
        return {part.function for part in self.search.rivals}

    def _escape(self, cell_error: CellError, direction: Vertex) -> None:
        """A polynomial that is not constant along a ray is unbounded there."""
        if cell_error.polynomial is None or self.signs != BOTH:
            raise UnsupportedError(
                "Such a function is enclosed only on a bounded domain; give one with `domain=`."
            )
        cell, choose = cell_error.cell, random.Random(0)
        start, spread = cell.free_part(cell.region.inner_point()), 2
        generators = (*cell.vertices, *cell.directions)
        # Few points have a ray on which it is constant.
        while restricted(cell_error.polynomial, start, [direction]).is_constant():
            spread += 1
            shares = [fmpq(choose.randint(1, spread)) for _ in generators]
            total = sum(shares[: len(cell.vertices)])
            start = tuple(affine(0, shares, column) / total for column in zip(*generators))
        self.best, self._ray = Incumbent(math.inf, place=(cell, Site(start))), direction


def cannot_bound(cell: Cell, point: Vertex) -> NoReturn:
    raise UnsupportedError(
        f"The function may be undefined or unbounded{near(cell, point)}; keep the domain clear of it."
    )


def near(cell: Cell, point: Vertex) -> str:
    return near_text(*cell.inputs([point]))


class _PolynomialScan:
    """An extremum is at a vertex, or at a stationary point inside some face."""

    def __init__(self, maximisation: Maximisation, cell_error: CellError, polynomial: fmpq_mpoly) -> None:
        self.maximisation, self.cell_error, self.cell = maximisation, cell_error, cell_error.cell
        self.polynomial, self.degree = polynomial, polynomial.total_degree()
        self.seen: set[Face] = set()
        self.found: list[tuple[Face, Site, Real]] = []

    def run(self) -> None:
        for index, vertex in enumerate(self.cell.vertices):
            self._offer(frozenset([index]), Site(vertex))
        if self.degree > 1 or self.cell.open_walls:
            for face in self.cell.bounded_faces:
                self._visit(face)

    def _visit(self, face: Face) -> None:
        if len(face) == 1 or face in self.seen:
            return
        self.seen.add(face)
        self.maximisation.job.check_time()
        if self._is_excluded(face, 0) if self.degree > 2 else self._is_below_corners(face):
            return
        origin, *others = next(self.cell.triangulation(face))
        sides = [tuple(x - start for x, start in zip(corner, origin)) for corner in others]
        origin, sides = echelon_frame(origin, sides) if self.degree > 2 else (origin, sides)
        local = restricted(self.polynomial, origin, sides)
        if local.total_degree() > 2:
            self._visit_children(face)
            return self._solve(face, local, origin, sides)
        peak, kind = quadratic_peak(local)
        if peak:
            # A definite form has one extremum at its peak or below it, and the other at a vertex.
            height = kind * local(*peak.coordinates)
            if kind and (kind not in self.maximisation.signs or self.maximisation.excludes(height)):
                return
            if kind and self._offer_inside(face, peak, origin, sides):
                return
        self._visit_children(face)
        if not peak:
            self._offer_middle(face)

    def _is_below_corners(self, face: Face) -> bool:
        """A quadratic is a mean of its values at the vertices and of its control values between them."""
        if len(self.cell.vertices) > _MAX_CONTROLLED:
            return False
        return all(self.maximisation.excludes(bound) for pair, bound in self._controls if pair <= face)

    @cached_property
    def _controls(self) -> list[tuple[Face, fmpq]]:
        """The pairs of vertices whose control values may matter, with upper bounds."""
        values, controls = control_values(self.polynomial, self.cell.vertices), []
        for i in range(values.nrows()):
            self.maximisation.job.check_time()
            for j in range(i):
                bound = max((sign * values[i, j]).upper() for sign in self.maximisation.signs).fmpq()
                if not self.maximisation.excludes(bound):
                    controls.append((frozenset((i, j)), bound))
        return controls

    def _visit_children(self, face: Face) -> None:
        for child in self.cell.region.facets_of(face) if len(face) > 2 else ():
            self._visit(child)

    def _solve(self, face: Face, local: fmpq_mpoly, origin: Vertex, sides: list[Vertex]) -> None:
        if len(sides) > 1 and self._is_excluded(face, _BERNSTEIN_SPLITS * (len(sides) - 1)):
            return
        if (critical := critical_points(local)) is None:
            return self.maximisation.subdivide(self.cell_error, face)
        for site in critical.sites:
            self.maximisation.job.check_time()
            self._offer_inside(face, site, origin, sides)
        if not (critical.has_zeros or self.maximisation.excludes(fmpq(0))):
            self.maximisation.subdivide(self.cell_error, face)
        if not critical.is_complete and self.cell.open_walls:
            self._offer_middle(face)
            bounds = (self._bound(Simplex(corners)) for corners in self.cell.triangulation(face))
            self.maximisation.doubt(ends(arb(max(bounds)))[1])

    def _is_excluded(self, face: Face, splits: int) -> bool:
        pending = list(map(Simplex, self.cell.triangulation(face)))
        while pending:
            self.maximisation.job.check_time()
            if not self.maximisation.excludes(self._bound(simplex := pending.pop())):
                if (splits := splits - 1) < 0:
                    return False
                pending += simplex.split(max(simplex.edges, key=simplex.length))
        return True

    def _bound(self, simplex: Simplex) -> fmpq:
        bernstein = simplex.bernstein(self.polynomial)
        return max(max(bernstein) if sign > 0 else -min(bernstein) for sign in self.maximisation.signs)

    def _offer_inside(self, face: Face, local: Site, origin: Vertex, sides: list[Vertex]) -> bool:
        site = local.placed(origin, sides)
        if is_inside := all(site.sign(wall) >= 0 for wall in self.cell.walls):
            self._offer(face, site)
        return is_inside

    def _offer_middle(self, face: Face) -> None:
        """Where a flat ridge crosses a face, its ends may be on open walls while its middle is not."""
        known = [(site, value) for part, site, value in self.found if part < face and site.root is None]
        for sign in self.maximisation.signs if self.cell.open_walls else ():
            top = max(sign * value for _, value in known)
            self._offer(face, Site(mean([site.coordinates for site, value in known if sign * value == top])))

    def _offer(self, face: Face, site: Site) -> None:
        if site.root is not None:  # an enclosure spares most values their minimal polynomial
            height = max(ends(sign * site.ball(self.polynomial))[1] for sign in self.maximisation.signs)
            if height < math.inf and self.maximisation.excludes(to_fmpq(height)):
                return
        value = site.value(self.polynomial)
        self.found.append((face, site, value))
        self.maximisation.offer(self.cell, site, value)
