"""Integrals across a change of sign, against closed forms and against cutting at the zeros exactly."""

import random

import pytest
from flint import arb, fmpq

import exactnn
from exactnn.enclosures.sign_changes import across_sign_change
from exactnn.geometry.simplex import Simplex, affine, ring
from exactnn.numbers.balls import ball, precision


@pytest.mark.parametrize(("dimension", "power"), [(2, 1), (2, 3), (3, 1), (3, 3)])
def test_a_product_with_an_affine_factor(dimension, power):
    """The factor says where to cut, which the method does not know."""
    draw, x, tried = random.Random(dimension + power), ring(dimension).gens(), 0

    def numbers(count):
        return tuple(fmpq(draw.randint(-6, 6), 3) for _ in range(count))

    for _ in range(40):
        simplex = Simplex.with_volume(tuple(numbers(dimension) for _ in range(dimension + 1)))
        wall = affine(x[0] * 0 + fmpq(1, 3), numbers(dimension), x)
        polynomial = wall * affine(x[0] * 0 + draw.choice([-40, 15]), numbers(dimension), x)
        with precision(200):
            if (found := across_sign_change(polynomial, power, simplex, 100)) is not None:
                parts = simplex.cut(tuple(wall(*corner) for corner in simplex.corners))
                assert found.contains(sum(abs(part.integral(polynomial**power)) for part, _ in parts))
                tried += 1
    assert tried >= 10


def test_a_circle_of_zeros_gets_all_digits():
    error = exactnn.error(exactnn.dense([([[0, 0]], 0)]), "x0^2 + x1^2 - 1", (-1, 1), norm="l1").error
    with precision(200):
        assert ball(error.lower) < arb.pi() - fmpq(4, 3) < ball(error.upper)
    assert error.upper - error.lower < 1e-11


def test_a_zero_set_that_folds_is_declined():
    x, y = ring(2).gens()
    simplex = Simplex.with_volume(tuple((fmpq(a), fmpq(b)) for a, b in ((0, 0), (1, 0), (0, 1))))
    assert (
        across_sign_change((x + y) ** 3 * 32 - (x + y) ** 2 * 48 + (x + y) * 22 - 3, 1, simplex, 100) is None
    )
