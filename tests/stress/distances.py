"""Radii against the plain enumerator, and Lipschitz constants by branch and bound alone."""

import math
from fractions import Fraction
from itertools import product
from unittest import mock

from oracles import plain_regions as plain
from oracles.plain_analyses import composed, stationary
from stress import analyses
from stress.cases import value_of

import exactnn


def least_distance(patch, rows, centre, norm):
    """To a point where one of these forms in 1, the inputs and the outputs is not negative. Squared in the 2-norm."""
    offsets = [plain.combine((1, form), (-c, patch.one)) for form, c in zip(patch.inputs, centre)]
    bad = (
        (strict, [*closed, composed(row, patch.one, patch.inputs + outputs)])
        for strict, closed, outputs in patch.pieces
        for row in rows
    )
    distance = _squared_distance if norm == "2" else _polyhedral_distance
    return min((distance(offsets, *walls, norm) for walls in bad if plain.feasible(*walls)), default=math.inf)


def _squared_distance(offsets, strict, closed, _):
    slopes = [plain.combine(*((form[k], form) for form in offsets)) for k in range(1, len(offsets[0]))]
    points = stationary(slopes, strict + closed) if slopes else [()]
    return min(sum(value_of(form, point) ** 2 for form in offsets) for point in points)


def _polyhedral_distance(offsets, strict, closed, norm):
    """The least t that is above all signed sums."""
    sums = [plain.combine((sign, form)) for form in offsets for sign in (1, -1)]
    if norm == "1":
        sums = [plain.combine(*zip(signs, offsets)) for signs in product((1, -1), repeat=len(offsets))]
    closed = [(*form, 0) for form in closed] + [(*form, 1) for form in sums]
    return -plain.supremum((*[0] * len(offsets[0]), -1), [(*form, 0) for form in strict], closed)[0]


def defeats(network, centre):
    """Those forms for the first class with the highest score."""
    size, values = network.inputs + network.outputs, network(centre)
    outputs = plain.axes(size)[1 + network.inputs :]
    if network.outputs == 1:
        outputs, values = [(0,) * (size + 1), *outputs], (0, *values)
    own = outputs[values.index(max(values))]
    return [plain.combine((1, other), (-1, own)) for other in outputs if other != own]


class Radius(analyses.Analysis):
    def __init__(self, r, known):
        super().__init__(r, known)
        self.norm, parts = r.choice(["inf", "1", "2"]), known.case.domain.parts
        self.name = f"radius, norm {self.norm}"
        points = ([Fraction(r.randint(-4, 4), 4) for _ in range(parts[0].inputs)] for _ in range(20))
        is_plain = all(part.corners is None for part in parts)
        self.centre = next((x for x in points if is_plain and any(part.contains(x) for part in parts)), None)

    def applies(self):
        """A single hard sigmoid has another threshold."""
        network = self.known.case.network
        names = {getattr(node.operation, "name", None) for node in network.nodes}
        is_small = network.inputs <= 2 + (self.norm != "1") and (
            network.outputs > 1 or "hard_sigmoid" not in names
        )
        return self.centre is not None and is_small

    def ask(self, case):
        result = exactnn.radius(
            case.network, self.centre, case.domain, norm=self.norm, certify=True, **analyses.SERIAL
        )
        found, power = self.certified(result).radius, 2 if self.norm == "2" else 1
        assert found.exact is not None and found.lower**power <= result.bracket.lower <= found.upper**power
        return result.bracket.lower

    def expected(self):
        rows = defeats(self.known.case.network, self.centre)
        return min(least_distance(patch, rows, self.centre, self.norm) for patch in self.patches)


class Slopes(analyses.Lipschitz):
    """As if there were too many inputs to list cells."""

    def __init__(self, r, known):
        super().__init__(r, known)
        self.name, self.is_certified = f"{self.name}, by branching", True

    def ask(self, case):
        with mock.patch("exactnn.analysis.lipschitz.lipschitz._prefers_cells", return_value=False):
            return super().ask(case)
