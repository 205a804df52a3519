"""A part of a domain in doubles."""

from fractions import Fraction

import numpy as np

from exactnn.analysis.difference.zonotopes import Zonotope, argument_of
from exactnn.branching.enclosing_box import enclosing_box, float_box, sums_of_rows
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import INPUT, Node
from exactnn.numbers.floats import ROUNDOFF, TINY, Array
from exactnn.numbers.matrix import Floats, Matrix
from exactnn.numbers.rational import nearest_float

_INSIDE = 2.0**-20  # points keep so far from a side that may be open


class FloatPolytope:
    """`low` and `high` are around its parameters, and `rows` are its constraints on several of them."""

    def __init__(self, part: Polytope) -> None:
        self.box, steps = enclosing_box(part)
        self.part, self.sums = part, sums_of_rows(steps)
        self.low, self.high = float_box(self.box)
        rows = [row for row in part.constraints if len(row.terms) > 1]
        self.rows, self.constants = np.zeros((len(rows), part.dimension)), np.zeros(len(rows))
        for k, row in enumerate(rows):
            self.rows[k, [index for index, _ in row.terms]] = [nearest_float(a) for _, a in row.terms]
            self.constants[k] = nearest_float(row.constant)
        self.chart = None
        if part.corners is not None:
            table = part.corners.tolist()
            sides = Matrix.of([[x - first for x in others] for first, *others in table])
            self.chart = Node(
                INPUT, {INPUT: sides}, Matrix.column([own[0] for own in table]), None, len(table)
            )

    def inputs(self, t: Zonotope) -> Zonotope:
        return argument_of(self.chart, {INPUT: t}) if self.chart else t

    def points(self, t: Floats) -> Floats:
        return self.inputs(Zonotope(t[:, None], np.zeros_like(t))).terms[:, 0]

    def samples(self) -> Floats:
        """A few inputs from its box, always the same."""
        shares = np.random.default_rng(0).random((16, len(self.low)))
        return self.points(self.low + shares * (self.high - self.low))

    def misses(self, low: Floats, high: Floats) -> Array:
        """Whether a row fails on the whole of each box."""
        most = high @ np.maximum(self.rows, 0).T + low @ np.minimum(self.rows, 0).T + self.constants
        size = np.maximum(-low, high) @ (np.abs(self.rows).T + TINY) + np.abs(self.constants)
        return np.asarray((most < -(8 * (low.shape[1] + 4) * ROUNDOFF * size + TINY)).any(1))

    @np.errstate(all="ignore")
    def may_hold(self, t: Floats) -> Array:
        """Approximately, whether each of these points of its box lies in it."""
        margins = _INSIDE * (np.abs(t) @ np.abs(self.rows).T)
        return np.asarray((t @ self.rows.T + self.constants > margins).all(1))

    def exact(self, t: Floats) -> Point | None:
        """The input for these parameters, once they are within the exact bounds; None if it lies outside."""
        own = [min(max(Fraction(x), a or Fraction()), b or Fraction()) for x, (a, b) in zip(t, self.box)]
        if not self.part.contains(own):
            middles = self.low / 2 + self.high / 2
            own = [
                x if a == b else x + (Fraction(m) - x) * Fraction(_INSIDE) / 4
                for x, m, (a, b) in zip(own, middles, self.box)
            ]
        return self.part.to_inputs(own) if self.part.contains(own) else None
