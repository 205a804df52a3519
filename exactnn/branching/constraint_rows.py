"""The inequalities of a case as one table of doubles, and exact tests of points against them."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from exactnn.branching.back_substitution import TAME, is_tame, table_of
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Bounds, Point, Polytope
from exactnn.numbers.matrix import Floats, Indices, Matrix
from exactnn.numbers.rational import float_above, nearest_float

Alternative = Sequence[Inequality]

MAX_JOINT = 32  # alternatives that are bounded together in one node


class Rows:
    """The distinct inequalities over inputs and outputs. The first are the `cuts`, which no box expresses.

    Where there are many alternatives, their rows on single inputs are `bounds`, which give each a box.
    """

    def __init__(self, polytope: Polytope, alternatives: Sequence[Alternative], outputs: int) -> None:
        self.polytope, self.alternatives = polytope, alternatives
        self.cuts = [i for i, row in enumerate(polytope.constraints) if len(row.terms) != 1]
        self.planes = len(self.cuts)  # the other cuts are strict bounds, which only exact arithmetic sees
        self.cuts += [i for i, row in enumerate(polytope.constraints) if len(row.terms) == 1 and row.strict]
        numbers: dict[Inequality, int] = {}
        self.members = [
            [len(self.cuts) + numbers.setdefault(row, len(numbers)) for row in alternative]
            for alternative in alternatives
        ]
        self.inequalities = [*(polytope.constraints[i] for i in self.cuts), *numbers]
        self.bounds = {
            k for row, k in numbers.items() if len(row.terms) == 1 and row.terms[0][0] < polytope.dimension
        }
        self.bounds = {len(self.cuts) + k for k in self.bounds if len(alternatives) > MAX_JOINT}
        self.is_conjunctive = any(len({*own} - self.bounds) > 1 for own in self.members)
        matrix = _matrix_of(self.inequalities, polytope.dimension + outputs)
        self.table = table_of(matrix)
        self.constants = np.array([nearest_float(row.constant) for row in self.inequalities])
        constants = (abs(c) for c, row in zip(self.constants, self.inequalities) if row.constant)
        self.is_tame = is_tame(matrix) and all(1 / TAME < size < TAME for size in constants)
        self.sizes = np.zeros(len(self.inequalities))
        np.maximum.at(self.sizes, matrix.rows, np.abs(matrix.nearest_values))
        self.sizes[self.sizes == 0] = 1

    def of(self, alternative: int) -> list[int]:
        """The rows that hold in an alternative, cuts first."""
        return [*range(len(self.cuts)), *dict.fromkeys(self.members[alternative])]

    def used(self, alternatives: Sequence[int], with_boxes: bool = True) -> tuple[Indices, NDArray[np.bool_]]:
        """The rows that any of these alternatives has, and for each row which ones have it.

        The polytope's strict bounds are left out; so are the alternatives' own bounds, unless `with_boxes`.
        """
        lists = [[*range(self.planes), *self.members[alternative]] for alternative in alternatives]
        if self.bounds and not with_boxes:
            lists = [[row for row in own if row not in self.bounds] for own in lists]
        rows, places = np.unique(np.array([row for own in lists for row in own], int), return_inverse=True)
        mask = np.zeros((len(rows), len(lists)), bool)
        mask[places, np.repeat(np.arange(len(lists)), list(map(len, lists)))] = True
        return rows, mask

    def boxes(self) -> Floats:
        """The ends that each alternative's own bounds give each input, rounded outwards."""
        boxes = np.full((2, len(self.members), self.polytope.dimension), np.inf)
        ends = {}
        for row in self.bounds:
            [(index, factor)], constant = self.inequalities[row].terms, self.inequalities[row].constant
            ends[row] = int(factor < 0), index, float_above(constant / abs(factor))
        for number, own in enumerate(self.members):
            for side, index, end in (ends[row] for row in own if row in ends):
                boxes[side, number, index] = min(boxes[side, number, index], end)
        return boxes * [[[-1]], [[1]]]

    def number_in_proof(self, row: int, alternative: int) -> int:
        if row < len(self.cuts):
            return self.cuts[row]
        return len(self.polytope.constraints) + self.members[alternative].index(row)

    def nearest_point(self, point: Floats) -> Point:
        """The exact point within the polytope's bounds that is nearest to an approximate one."""
        return tuple(map(clamped, map(Fraction, np.nan_to_num(point).tolist()), self.polytope.bounds))

    def is_met(
        self, point: Point, outputs: tuple[Point, Point] | None, level: Fraction = Fraction(0)
    ) -> bool:
        """Whether an alternative holds for all outputs between these ends, less the level."""
        if outputs is None:
            return False
        ends = [point + tuple(output - level for output in end) for end in outputs]

        @cache
        def holds(number: int) -> bool:
            row = self.inequalities[number]
            least = sum((factor * ends[factor < 0][index] for index, factor in row.terms), row.constant)
            return least > 0 if row.strict else least >= 0

        return self.polytope.contains(point) and any(all(map(holds, own)) for own in self.members)


def _matrix_of(inequalities: Sequence[Inequality], width: int) -> Matrix:
    entries = [(number, *term) for number, row in enumerate(inequalities) for term in row.terms]
    if not entries:
        return Matrix.zeros(len(inequalities), width)
    return Matrix.sparse((len(inequalities), width), *zip(*entries))


def clamped(value: Fraction, bounds: Bounds) -> Fraction:
    low, high = bounds
    return low if low is not None and value < low else high if high is not None and value > high else value
