"""Polytopes around an open ball, which make "no bad point is so near" a linear claim.

In the norms inf and 1 the polytope is the ball. In the 2-norm it touches the sphere through each *contact*.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise, product
from typing import NamedTuple

from exactnn.engine import suits_cells
from exactnn.errors import LimitError
from exactnn.expressions.quantity import Extended
from exactnn.geometry.ball import Ball
from exactnn.geometry.inequalities import And, Formula, Inequality, Or
from exactnn.geometry.polytope import Bounds, Domain, Point, Polytope
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.verification.questions import Question

_MAX_FACETS = 1 << 12  # of a ball in the 1-norm


class Step(NamedTuple):
    """A variable between 0 and `width`. Each unit of it moves one input by `sign`, and costs `cost`."""

    input: int
    sign: int
    width: Fraction
    cost: Fraction


class Hull(NamedTuple):
    """The question is on the inputs, within the `cuts`; or on `steps` from the centre, of limited total cost.

    Then `kept` has the positions of the rows of each part of the domain that the steps could break.
    """

    question: Question
    cuts: Sequence[Inequality] = ()
    steps: Sequence[Step] = ()
    kept: Sequence[Sequence[int]] = ()


class Setting(NamedTuple):
    """A point of the domain is bad if one of the rows holds for the network's outputs."""

    network: Network
    rows: tuple[Inequality, ...]
    domain: Domain
    centre: Point
    norm: str

    @property
    def box(self) -> list[Bounds]:
        """Around the whole domain."""
        ends = (zip(*own) for own in zip(*(part.bounds for part in self.domain.parts)))
        return [(None if None in a else min(a), None if None in b else max(b)) for a, b in ends]

    def hull(self, power: Extended, contacts: Sequence[Point]) -> Hull:
        """For the ball of this radius, or in the 2-norm of this square. No contact lies inside it."""
        if isinstance(power, float):
            return self._within([])
        if self.norm == "inf":
            cube = Polytope.box([(c - power, c + power) for c in self.centre])
            return self._within([Inequality(row.terms, row.constant, True) for row in cube.constraints])
        cube_rows = Ball(self.centre, power ** (2 // int(self.norm)), True).box()
        # With some room, so that no step ends where the budget does: that would spoil a solver's basis.
        reach = cube_rows[0].slack(self.centre) * Fraction(257, 256)
        ways = [
            (k, sign, reach if end is None else min(reach, sign * (end - self.centre[k])))
            for k, ends in enumerate(self.box)
            for sign, end in zip((-1, 1), ends)
            if end != self.centre[k]
        ]
        is_narrow = all(suits_cells(part.cut(cube_rows)) for part in self.domain.parts)
        if ways and not (self.network.is_piecewise_linear and (is_narrow or has_jumps(self.network))):
            return self._lifted([s for way in ways for s in self._steps(*way, reach, contacts)], power)
        faces = self._facets(ways, power) if self.norm == "1" else map(self._tangent, contacts)
        return self._within([*cube_rows, *faces])

    def inputs(self, hull: Hull, found: Point) -> Point:
        """The point that a solution of the hull's question stands for."""
        point = list(self.centre if hull.steps else found)
        for step, length in zip(hull.steps, found):
            point[step.input] += step.sign * length
        return tuple(point)

    def _within(self, cuts: Sequence[Inequality]) -> Hull:
        return Hull(_question(self.network, And((Or(self.rows), *cuts)), self.domain), cuts)

    def _facets(self, ways: Sequence[tuple[int, int, Fraction]], radius: Fraction) -> Iterator[Inequality]:
        choices: dict[int, list[int]] = {}
        for k, sign, _ in ways:
            choices.setdefault(k, []).append(sign)
        if math.prod(map(len, choices.values())) > _MAX_FACETS:
            raise LimitError("The network jumps, so the 1-norm allows 12 free inputs at most; fix some.")
        for signs in product(*choices.values()):
            yield self._below(dict(zip(choices, map(Fraction, signs))), radius)

    def _tangent(self, contact: Point) -> Inequality:
        normal = {k: x - c for k, (x, c) in enumerate(zip(contact, self.centre))}
        return self._below(normal, sum((a * a for a in normal.values()), Fraction()))

    def _below(self, normal: dict[int, Fraction], height: Fraction) -> Inequality:
        """normal · (x − centre) < height."""
        constant = sum((a * self.centre[k] for k, a in normal.items()), height)
        return Inequality.of({k: -a for k, a in normal.items()}, constant, True)

    def _steps(
        self, k: int, sign: int, room: Fraction, reach: Fraction, contacts: Sequence[Point]
    ) -> list[Step]:
        """Taken in order up to a move d, they cost d; or in the 2-norm the highest of some tangents of d².

        A sum of such maxima stands for exponentially many cuts. The tangents at a and b meet halfway.
        """
        if self.norm == "1":
            return [Step(k, sign, room, Fraction(1))]
        halves = [reach / 2**n for n in range(1, 3 + len(self.centre).bit_length() // 2)]
        own = [move for contact in contacts if (move := sign * (contact[k] - self.centre[k])) > 0]
        touching = sorted({Fraction(), *halves, *own})
        knots = [Fraction(), *(min(room, (a + b) / 2) for a, b in pairwise(touching)), room]
        return [Step(k, sign, b - a, 2 * t) for t, (a, b) in zip(touching, pairwise(knots)) if a < b]

    def _lifted(self, steps: Sequence[Step], power: Fraction) -> Hull:
        size, count = len(self.centre), len(steps)
        moves = Matrix.sparse((size, count), [s.input for s in steps], range(count), [s.sign for s in steps])
        w = Signal.input(count)
        network = Network(w, self.network.of(w.affine(moves, self.centre)))
        budget = Inequality.of({n: -step.cost for n, step in enumerate(steps)}, power, True)
        box, own = Polytope.box([(Fraction(), step.width) for step in steps]), self.box

        def is_needed(row: Inequality) -> bool:
            if len(row.terms) != 1 or row.strict:
                return True
            [(k, factor)] = row.terms
            return own[k][factor < 0] != -row.constant / factor

        def in_steps(row: Inequality) -> Inequality:
            factors = dict(row.terms)
            terms = {n: step.sign * factors.get(step.input, Fraction()) for n, step in enumerate(steps)}
            return Inequality.of(terms, row.slack(self.centre), row.strict)

        kept = [[n for n, row in enumerate(p.constraints) if is_needed(row)] for p in self.domain.parts]
        parts = (box.cut(in_steps(p.constraints[n]) for n in ns) for p, ns in zip(self.domain.parts, kept))
        rows = (Inequality(tuple((y + count - size, c) for y, c in r.terms), r.constant) for r in self.rows)
        return Hull(_question(network, And((Or(tuple(rows)), budget)), Domain(tuple(parts))), (), steps, kept)


def _question(network: Network, bad: Formula, domain: Domain) -> Question:
    return Question.of([network], bad, domain, "no bad point is so near")
