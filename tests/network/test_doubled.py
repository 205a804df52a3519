from fractions import Fraction

import numpy as np
import pytest

from exactnn.numbers.convolution import Convolution
from exactnn.numbers.doubled import Doubled, DoubledMatrix, two_sum
from exactnn.numbers.matrix import Matrix, as_fmpq, rationals
from exactnn.numbers.windows import Windows


def matrices(r):
    windows = Windows((4, 4), (4, 4), (3, 3), (1, 1), (1, 1), (1, 1))
    scale = rationals([[Fraction(1, 3), Fraction(-22, 7)]])
    scaled, bare = (Convolution(windows, r.normal(size=(1, 2, 2, 9)), s) for s in (scale, None))
    thirds = Matrix.of([[Fraction(int(n), 3) for n in row] for row in r.integers(-9, 9, (5, 32))])
    return [
        scaled,
        thirds,
        thirds @ (scaled @ bare + Matrix.identity(32)),
        Matrix.of(np.full((2, 32), 0.999)),
    ]


@pytest.mark.parametrize("size", [1.0, 2.0**200, 2.0**-200, 2.0**-1060])
def test_products_are_within_a_tight_bound(size):
    r = np.random.default_rng(0)
    high, low = two_sum(r.uniform(0.5, 1, (3, 32)) * size, r.normal(size=(3, 32)) * size * 2.0**-55)
    for matrix in matrices(r):
        y = DoubledMatrix(matrix).forward(Doubled.of(high, low))
        exact = np.array([matrix.written.apply(x) for x in as_fmpq(high) + as_fmpq(low)])
        assert (np.abs(exact - as_fmpq(y.high) - as_fmpq(y.low)) <= as_fmpq(y.error)).all()
        assert (y.error < 2.0**-70 * max(size, 2.0**-300)).all()


def test_overflow_bounds_nothing():
    y = DoubledMatrix(Matrix.of([[2.0**600, 1]])).forward(Doubled.of(np.array([2.0**600, 1])))
    assert not np.isfinite(y.error).any()
