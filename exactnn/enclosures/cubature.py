"""Rigorous integrals of |f|^p over simplices: cubature with enclosed remainders, by bisection."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol, TypeVar

from flint import arb, arb_mat, ctx, fmpq, fmpq_mpoly

from exactnn.enclosures.bisection import Integrator
from exactnn.enclosures.sign_changes import across_sign_change
from exactnn.enclosures.simplex_maximum import SimplexBounds, box_of, taylor, value_near
from exactnn.geometry.simplex import Simplex, lattice, mean
from exactnn.numbers.balls import Ball, Undefined, bits_for, ends, integer_power, precision
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.job import Job

_SPLITS = 4_000  # for each twelve digits; a kink or a curve of zeros may use them up
_SPLITS_PER_SIMPLEX = 8
_MAX_NODES = 1_001
_MAX_INDEX = 10


class Integrand(Protocol):
    def __call__(self, point: Sequence[Ball]) -> Ball: ...

    def at_points(self, points: arb_mat) -> Iterable[Ball]:
        """Each row is 1, and then a point."""

    @property
    def polynomial(self) -> fmpq_mpoly | None:
        """The same function, if it is one."""


Own = TypeVar("Own", bound=Integrand)


class Cubature(Integrator[tuple[Own, Simplex]]):
    """The sum of ∫ |f|^power over all that is included."""

    def __init__(self, power: int, digits: int, job: Job) -> None:
        super().__init__(4 * arb(10) ** -(digits + 1), job)
        self.power, self.digits = power, digits

    def include(self, function: Own, simplex: Simplex) -> None:
        self.add((function, simplex), self._estimate(function, simplex))

    def _estimate(self, function: Own, simplex: Simplex) -> arb:
        if self.power % 2 == 0:
            return _integral(function, self.power, simplex, self.digits)
        if (polynomial := function.polynomial) is not None:
            estimate = across_sign_change(polynomial, self.power, simplex, bits_for(self.digits))
            if estimate is not None:
                return estimate
        return _absolute_integral(function, self.power, simplex, self.digits)

    def finish(self, rest: arb) -> None:
        """Until the total plus this rest has its digits, or the effort is spent."""
        self.allowance = self.tolerance * rest.abs_lower()
        self.refine(_SPLITS * math.ceil(self.digits / 12) + _SPLITS_PER_SIMPLEX * len(self))

    def split(self, part: tuple[tuple[Own, Simplex], arb], weight: arb) -> bool:
        function, simplex = part[0]
        edge = max(simplex.edges, key=simplex.length, default=None)
        if edge is None or simplex.length(edge) < fmpq(1, 100 ** (2 * self.digits + 8)):
            return False
        for half in simplex.split(edge):
            self.include(function, half)
        return True

    def seems_zero(self) -> bool:
        return all(value_near(f, mean(simplex.corners)).contains(0) for ((f, simplex), _), _ in self)


def _absolute_integral(function: Integrand, power: int, simplex: Simplex, digits: int) -> arb:
    """Take the sign from an affine ℓ within δ of f. Where that is wrong, |f| is at most δ − |ℓ|."""
    values = tuple(value_near(function, corner) for corner in simplex.corners)
    bounds = SimplexBounds(function, simplex, values)
    if bounds.upper(1) <= 0 or bounds.upper(-1) <= 0:
        return abs(_integral(function, power, simplex, digits))
    near = [value + bounds.deviation for value in values]
    if not all(value.is_finite() for value in near):
        return arb.nan()
    # At each point, f lies in the mean of these balls with the point's barycentric weights.
    heights = tuple(to_fmpq(ends(value.mid())[0]) for value in near)
    gap = to_fmpq(ends(max(value.rad() for value in near))[1])
    ramps = [_ramp_integral(simplex, tuple(height + shift for height in heights)) for shift in (-gap, 0, gap)]
    excess = 2 * arb(ramps[0] - 2 * ramps[1] + ramps[2]) * gap ** (power - 1)
    allowed = excess / simplex.measure / 16
    parts = (abs(_integral(function, power, part, digits, allowed)) for part, _ in simplex.cut(heights))
    return sum(parts, excess.union(arb(0)))


def _ramp_integral(simplex: Simplex, heights: tuple[fmpq, ...]) -> fmpq:
    """Of the positive part of the affine function with these values at the corners."""
    return sum((part.integral_of(own) for part, own in simplex.cut(heights) if max(own) > 0), fmpq(0))


def _integral(function: Integrand, power: int, simplex: Simplex, digits: int, allowed: arb | int = 0) -> arb:
    """Of its power, by the cheapest rule whose error is a digit below the last or, per volume, within `allowed`.

    A rule of degree n is exact on the Taylor polynomial about the centre, so only term n + 1 counts.
    For few digits, smaller simplices cost less than longer series.
    """
    dimension, centre, box = len(simplex.corners) - 1, mean(simplex.corners), box_of(simplex)
    last = max(s for s in range(min(digits, _MAX_INDEX) + 1) if math.comb(s + dimension + 1, s) <= _MAX_NODES)
    offsets = [arb(0, (side - x).abs_upper()) for side, x in zip(box, centre)]
    terms = taylor(lambda x: integer_power(function(x), power), box, offsets, 2 * last + 3)
    errors = [(terms[2 * s + 2].abs_upper() * _error_factor(dimension, s)).upper() for s in range(last + 1)]
    errors[0] = errors[0] if errors[0].is_finite() else terms[1].abs_upper()
    usable = [s for s in range(last + 1) if errors[s].is_finite()]
    if not usable:
        return terms[0] * simplex.measure
    enough = terms[0].abs_upper() / 10 ** (digits + 1) + allowed
    index = next((s for s in usable if errors[s] <= enough), min(usable, key=errors.__getitem__))
    weights, nodes = _rule_in_balls(dimension, index, ctx.prec)
    try:
        values = function.at_points(nodes * arb_mat([[1, *corner] for corner in simplex.corners]))
        average = sum(weight * integer_power(value, power) for weight, value in zip(weights, values))
    except Undefined:
        return terms[0] * simplex.measure
    return (average + arb(0, errors[index])).intersection(terms[0]) * simplex.measure


def _rule(dimension: int, index: int) -> Iterator[tuple[fmpq, list[fmpq]]]:
    """Grundmann and Möller's rule of degree 2·index + 1: each weight with its barycentric node."""
    degree = 2 * index + 1
    for level in range(index + 1):
        size = degree + dimension - 2 * level
        bottom = 4**index * math.factorial(level) * math.factorial(degree + dimension - level)
        weight = fmpq((-1) ** level * size**degree * math.factorial(dimension), bottom)
        for powers in lattice(dimension + 1, index - level):
            yield weight, [fmpq(2 * k + 1, size) for k in powers]


@cache
def _rule_in_balls(dimension: int, index: int, bits: int) -> tuple[list[arb], arb_mat]:
    weights, nodes = zip(*_rule(dimension, index))
    with precision(bits):
        return [*map(arb, weights)], arb_mat([*nodes])


@cache
def _error_factor(dimension: int, index: int) -> fmpq:
    """The rule's error in the mean, over the bound on Taylor term n = 2·index + 2.

    The point λ is Σ (λ_j − m)·(corner_j − centre) from the centre, for any m. That is within τ = Σ |λ_j − m| times
    the largest offsets, so its remainder is within τ^n times the bound. At a node m is the median. With the
    least λ_j in its place, τ has the distribution function τ^d on the simplex, and τ^n the mean d/(d + n).
    """
    order, total = 2 * index + 2, fmpq(0)
    for weight, node in _rule(dimension, index):
        median = sorted(node)[len(node) // 2]
        total += abs(weight) * sum(abs(share - median) for share in node) ** order
    return total + fmpq(dimension, dimension + order)
