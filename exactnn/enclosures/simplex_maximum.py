"""The enclosed supremum of functions on simplices, by branch and bound."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from typing import Generic, NamedTuple, TypeVar

from flint import arb, arb_series, ctx, fmpq

from exactnn.enclosures.bisection import SHARE_FOR_ZERO, Maximum
from exactnn.geometry.simplex import Edge, Simplex, Vertex, replaced
from exactnn.numbers.balls import Ball, Undefined, coefficients
from exactnn.numbers.incumbent import Signs
from exactnn.runtime.job import Job

Function = Callable[[Sequence[Ball]], Ball]
Own = TypeVar("Own", bound=Function)

# A supremum of 0, or one that is taken along a whole curve, may never close. These bound the effort.
_SPLITS = 6_000  # for each twelve digits and each dimension
_SPLITS_PER_SIMPLEX = 8


def box_of(simplex: Simplex) -> list[arb]:
    return [arb(min(column)).union(arb(max(column))) for column in zip(*simplex.corners)]


def taylor(
    function: Function, box: Sequence[arb | fmpq], direction: Sequence[arb | fmpq | int], terms: int
) -> list[arb]:
    """The coefficients of t ↦ function(x + t · direction), for every x in the box. NaN where unknown."""
    try:
        return coefficients(function([arb_series([x, v], prec=terms) for x, v in zip(box, direction)]), terms)
    except Undefined:
        return [arb.nan()] * terms


def value_near(function: Function, point: Vertex) -> arb:
    """Encloses the value and, since a series speaks of a neighbourhood, all limits there too."""
    return taylor(function, point, [1] * len(point), 2)[0]


class SimplexBounds:
    """What the values at the corners, and the derivatives along the edges, say of a function on a simplex.

    Let λ be barycentric, and b_ij ≥ 0 at least −f''/2 along edge ij. Then f − Σ b_ij λ_i λ_j is convex
    in the direction of every edge, so it lies below the affine function with its values at the corners.
    """

    def __init__(self, function: Function, simplex: Simplex, values: tuple[arb, ...]) -> None:
        self.simplex, self.values = simplex, values
        box = box_of(simplex)
        self.series = {edge: taylor(function, box, simplex.side(edge), 3) for edge in simplex.edges}
        self.range = next(iter(self.series.values()), values)[0]
        self.is_smooth, self.has_slopes = (
            all(ball.is_finite() for ball in (*values, *(series[k] for series in self.series.values())))
            for k in (2, 1)
        )

    def upper(self, sign: int) -> arb:
        """An upper bound on sign · f."""
        values = [sign * value for value in self.values]
        bounds = [(sign * self.range).upper() if self.range.is_finite() else arb.pos_inf()]
        if self.is_smooth:  # the Bernstein coefficients of that quadratic bound
            middles = ((values[i] + values[j] - sign * s[2]) / 2 for (i, j), s in self.series.items())
            bounds.append(max(ball.upper() for ball in (*values, *middles)))
        if self.has_slopes:  # the mean value theorem, from the highest corner
            top = max(range(len(values)), key=lambda corner: values[corner].mid())
            rises = (
                (sign if i == top else -sign) * s[1] for (i, j), s in self.series.items() if top in (i, j)
            )
            bounds.append(max((values[top] + rise).upper() for rise in (0, *rises)))
        return min(bounds)

    @property
    def deviation(self) -> arb:
        """Encloses f minus the affine function with its values at the corners. It may be NaN."""
        if self.is_smooth:  # Σ λ_i λ_j is largest at the centre
            bends = reduce(arb.union, (series[2] for series in self.series.values()), arb(0))
            return -bends * (len(self.values) - 1) / (2 * len(self.values))
        if self.has_slopes:
            return arb(0, 2 * max(series[1].rad() for series in self.series.values()))
        return self.range - self.range

    def worst_edge(self) -> Edge | None:
        """The one to halve; None if the simplex is too small for the working precision."""
        longest = max(self.series, key=self.simplex.length, default=None)
        if longest is None or self.simplex.length(longest) < fmpq(1, 1 << (2 * ctx.prec - 32)):
            return None
        # The most curved edge gains most, but that choice alone can cycle among slivers of one diameter.
        halvings = self.simplex.measure.q.bit_length()
        if not self.is_smooth or halvings % 3 == 0:
            return longest
        return max(self.series, key=lambda edge: self.series[edge][2].abs_upper())


class Part(NamedTuple, Generic[Own]):
    function: Own
    simplex: Simplex
    values: tuple[arb, ...]
    edge: Edge | None


class SimplexMaximum(Maximum[Part[Own], tuple[Own, Vertex]]):
    def __init__(self, signs: Signs, digits: int, job: Job) -> None:
        super().__init__(signs, digits, job)
        self._digits, self._added, self._seems_zero = digits, 0, True

    def raise_floor(self, floor: arb) -> None:
        """A value that is known to be reached elsewhere."""
        if floor >= self.lower:
            self.lower, self.place = floor, None

    def add(self, function: Own, simplices: Iterable[Simplex]) -> None:
        value_at = cache(partial(self._value_at, function))
        for simplex in simplices:
            self._added += 1
            self._examine(function, simplex, tuple(map(value_at, simplex.corners)))
            self.job.check_time()

    def finish(self) -> None:
        dimension = max((len(part.values) - 1 for part, _ in self), default=0)
        self.refine(_SPLITS * math.ceil(self._digits / 12) * dimension + _SPLITS_PER_SIMPLEX * self._added)

    def is_enough(self, weight: arb) -> bool:
        return super().is_enough(weight) or (self._seems_zero and self.done * SHARE_FOR_ZERO > self.splits)

    def split(self, part: Part[Own], weight: arb) -> bool:
        function, simplex, values, edge = part
        if edge is None:
            return False
        halves = simplex.split(edge)
        middle = self._value_at(function, halves[0].corners[edge[1]])
        for half, lost in zip(halves, edge[::-1]):
            self._examine(function, half, replaced(values, lost, middle))
        return True

    def _value_at(self, function: Own, point: Vertex) -> arb:
        value = value_near(function, point)
        self._seems_zero &= value.is_finite() and value.contains(0)
        self.visit(value, (function, point))
        return value

    def _examine(self, function: Own, simplex: Simplex, values: tuple[arb, ...]) -> None:
        bounds = SimplexBounds(function, simplex, values)
        if (bound := max(map(bounds.upper, self.signs))) >= self.lower:
            self.keep(Part(function, simplex, values, bounds.worst_edge()), bound)
