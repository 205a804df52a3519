"""From the place of a supremum that exceeds a bound to a short rational input where the error does."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial

import sympy
from flint import arb, fmpq

from exactnn.analysis.approximation.cell_errors import Target
from exactnn.analysis.approximation.features import Features
from exactnn.analysis.approximation.linear_prefix import split_at_linear_prefix
from exactnn.analysis.evaluate import values_at
from exactnn.engine import MAX_BOUNDED, free_inputs, plan_of, strata
from exactnn.errors import LimitError, OutOfTime
from exactnn.expressions.evaluator import compile_expression
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.geometry.simplest_points import short_witness
from exactnn.network.algebra import pair
from exactnn.network.graph import Network
from exactnn.numbers.balls import Undefined, ball, ends, precision
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

_ROUNDS = 13  # each squares the nearness to the place, or the distance along its ray


def counterexample(
    network: Network, target: Target, domain: Domain, peak: Quantity, bound: Fraction, job: Job
) -> Point | None:
    """None if no point was confirmed in the time left."""
    finder = _Finder(network, target, bound, job)
    with suppress(OutOfTime, LimitError):
        for part, parameters in finder.candidates(domain, peak):
            if finder.confirms(part, parameters):
                return part.to_inputs(short_witness(parameters, partial(finder.confirms, part), part.bounds))
    return None


class _Finder:
    def __init__(self, network: Network, target: Target, bound: Fraction, job: Job) -> None:
        self.network, self.target, self.bound, self.job = network, target, bound, job
        self.features = Features(sympy.S.Zero if isinstance(target, Piecewise) else target, network.inputs)

    def candidates(self, domain: Domain, peak: Quantity) -> Iterator[tuple[Polytope, Point]]:
        """The place itself; then points of all cells in ever smaller boxes around it, or ever further out."""
        if peak.at is None:
            return
        for part in domain.parts:
            if len(place := tuple(x for x in peak.at if isinstance(x, Fraction))) == len(peak.at):
                yield from ((part, t) for t in _parameters(part, place))
        inner = pair(split_at_linear_prefix(self.network)[1], self.features.network)
        for step in range(_ROUNDS):
            bits = 1 << step if peak.ray else 16 << step
            centre = [_nearby(x, bits + 8) for x in peak.at]
            if peak.ray:
                centre = [x + way * 2**bits for x, way in zip(centre, peak.ray)]
            radius = Fraction(1, 1 << bits)
            box = Polytope.box([(x - radius, x + radius) for x in centre]).constraints
            for part in domain.parts:
                yield from ((part, t) for t in self._samples(inner, part, box))

    def _samples(self, inner: Network, part: Polytope, box: tuple[Inequality, ...]) -> Iterator[Point]:
        if free_inputs(part) > MAX_BOUNDED:  # too many for cells; by continuity, any near point will do
            from exactnn.branching import point_in

            yield from filter(None, [point_in(part.cut(box), self.job)])
            return
        plan = plan_of(inner, part.cut(box), self.job)
        for region in strata(plan, self.job) if plan else ():
            yield (middle := region.inner_point())
            yield from (tuple((x + y) / 2 for x, y in zip(middle, vertex)) for vertex in region.vertices[:16])

    def confirms(self, part: Polytope, parameters: Point) -> bool:
        """Whether the point is in the domain, and the error of some output there exceeds the bound."""
        if not part.contains(parameters):
            return False
        point = part.to_inputs(parameters)
        length = max(number.denominator.bit_length() for number in (*point, self.bound))
        for bits in (128 + 2 * length, 2048 + 8 * length):
            with precision(bits), suppress(Undefined):
                aim, limit = self._target_at(point), to_fmpq(self.bound)
                margins = [abs(output - aim) - limit for output in values_at(self.network, point)]
                if any(margin > 0 for margin in margins) or all(margin <= 0 for margin in margins):
                    return any(margin > 0 for margin in margins)
        return False

    def _target_at(self, point: Point) -> fmpq | arb:
        if isinstance(self.target, Piecewise):
            value = self.target(point[0])
            return to_fmpq(value) if isinstance(value, Fraction) else value.ball()
        outputs = self.features.network(point)
        formula = self.features.difference(outputs)
        return -formula.on_balls([arb(0), *map(ball, outputs)])


def _nearby(coordinate: Fraction | Quantity, bits: int) -> Fraction:
    if isinstance(coordinate, Fraction):
        return coordinate
    with precision(2 * bits + 64):
        return ends(compile_expression(coordinate.exact, [])([]))[0]


def _parameters(part: Polytope, inputs: Point) -> Iterator[Point]:
    """Parameters that stand for this input; on a segment or a triangle, for its projection."""
    if part.corners is None:
        yield inputs
        return
    origin, *others = part.corners.T.tolist()
    sides = Matrix.of([[x - start for x, start in zip(corner, origin)] for corner in others]).to_flint()
    offset = Matrix.column([x - start for x, start in zip(inputs, origin)]).to_flint()
    if (gram := sides * sides.transpose()).det():
        yield tuple(map(to_fraction, gram.solve(sides * offset).entries()))
