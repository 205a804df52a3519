"""Each rule and its remainder, against integrals that are known in closed form."""

import math
import random

import pytest
from flint import arb, fmpq

from exactnn.enclosures import cubature
from exactnn.geometry.simplex import Simplex, affine
from exactnn.numbers.balls import precision


class OfSlope:
    """function(slope · x)."""

    def __init__(self, function, slope):
        self.function, self.slope = function, slope

    def __call__(self, point):
        return self.function(affine(arb(0), self.slope, point))

    def at_points(self, points):
        return [self(point) for _, *point in points.tolist()]


def mean_by_divided_differences(primitive, heights):
    """Hermite and Genocchi's formula, given a primitive of the order of the dimension."""
    terms = (primitive(arb(h)) / math.prod(h - other for other in heights if other != h) for h in heights)
    return sum(terms) * math.factorial(len(heights) - 1)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
@pytest.mark.parametrize("index", [0, 1, 2, 4, 7])
def test_the_remainder_covers_the_error(dimension, index, monkeypatch):
    """A power of the first degree that the rule misses leaves the remainder no slack in the derivative."""
    monkeypatch.setattr(cubature, "_MAX_INDEX", index)
    draw, order, tried = random.Random(dimension), 2 * index + 2, 0
    factor = fmpq(math.factorial(order), math.factorial(order + dimension))
    cases = [
        (lambda u: u.exp(), arb.exp),
        (lambda u: math.prod([u] * order), lambda u: u ** (order + dimension) * factor),
    ]
    for _ in range(12):
        slope, *corners = (
            tuple(fmpq(draw.randint(-99, 99), 70) for _ in range(dimension)) for _ in range(dimension + 2)
        )
        if len(heights := {affine(fmpq(0), slope, corner) for corner in corners}) > dimension:
            for function, primitive in cases:
                with precision(256):
                    found = cubature._integral(OfSlope(function, slope), 1, Simplex((*corners,)), 50)
                    assert found.overlaps(mean_by_divided_differences(primitive, heights))
                    tried += found.is_finite()
    assert tried >= 20
