"""Convolutions, their products and their sums, against a matrix written out by the definition."""

import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

from exactnn.errors import LimitError
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.matrix import Matrix, rationals
from exactnn.numbers.structured import Composition, placed
from exactnn.numbers.windows import Windows

exact = np.vectorize(Fraction, otypes=[object])


def random_convolution(random):
    """With its table of Fractions."""
    rank = random.integers(1, 4)
    sizes = [tuple(random.integers(1, top, rank).tolist()) for top in (7 - rank, 6 - rank, 5 - rank, 3, 3)]
    windows = Windows(*sizes, tuple(random.integers(-1, 3, rank).tolist()), bool(random.integers(2)))
    samples, groups, outputs, inputs = random.integers(1, 3, 4).tolist()
    kernel = random.normal(size=(groups, outputs, inputs, math.prod(windows.kernel)))
    kernel *= random.random(kernel.shape) < 0.8
    scale = exact(random.integers(-3, 9, (groups, outputs)).tolist()) / 7 if random.integers(2) else None
    table = np.zeros(
        (samples, groups, outputs, *windows.outputs, samples, groups, inputs, *windows.inputs), object
    )
    near, far = (windows.inputs, windows.outputs) if windows.transposed else (windows.outputs, windows.inputs)
    for place, (tap, offset) in itertools.product(np.ndindex(near), enumerate(np.ndindex(windows.kernel))):
        other = np.multiply(place, windows.strides) + np.multiply(offset, windows.dilations) - windows.before
        if (other >= 0).all() and (other < far).all():
            row, column = (other, place) if windows.transposed else (place, other)
            for n, g, o, i in np.ndindex(samples, groups, outputs, inputs):
                factor = 1 if scale is None else scale[g, o]
                table[(n, g, o, *row, n, g, i, *column)] = Fraction(kernel[g, o, i, tap]) * factor
    matrix = Convolution(windows, kernel, None if scale is None else rationals(scale), samples)
    return matrix, table.reshape(matrix.shape)


def random_plain(random, rows, columns):
    table = random.integers(-4, 5, (rows, columns)) * (random.random((rows, columns)) < 2 / columns)
    table = exact(table.tolist()) / int(random.choice([1, 3]))
    return Matrix.of(table), table


def random_formula(seed):
    random = np.random.default_rng(seed)
    matrix, table = random_convolution(random)
    for step in random.integers(0, 7, seed % 4):
        rows, columns = matrix.shape
        if step == 0:
            other, entries = random_plain(random, 5, rows)
            matrix, table = other @ matrix, entries @ table
        elif step == 1:
            other, entries = random_plain(random, columns, random.integers(1, 4))
            matrix, table = matrix @ other, table @ entries
        elif step == 2:
            other, entries = random_plain(random, rows, columns)
            matrix, table = other - matrix, entries - table
        elif step == 3:
            matrix, table = matrix.T, table.T
        elif step == 4:
            matrix = placed((2 * rows, columns), [(0, 0, matrix), (rows, 0, -matrix)])
            table = np.vstack([table, -table])
        elif step == 5:
            matrix, table = Matrix.diagonal([Fraction(2, 3)] * rows) @ matrix, table * Fraction(2, 3)
        else:
            matrix, table = matrix + matrix, 2 * table
    return matrix, table, random


def assert_bounded(matrix, table, random, size=1.0):
    sides = (
        (table, matrix.forward, matrix.forward_abs, matrix.rounding),
        (table.T, matrix.backward, matrix.backward_abs, matrix.backward_rounding),
    )
    for entries, times, times_abs, rounding in sides:
        x = size * random.normal(size=(2, entries.shape[1]))
        bound, rows = times_abs(abs(x)), random.permutation(len(entries))[:6]
        assert (exact(bound[:, rows]) >= abs(exact(x)) @ abs(entries[rows]).T).all()
        assert (
            abs(exact(times(x)[:, rows]) - exact(x) @ entries[rows].T) <= exact(rounding * bound[:, rows])
        ).all()
        assert (
            rounding < 1e-13
            and times(x[0]).shape == (len(entries),)
            and times(x[:0]).shape == (0, len(entries))
        )


@pytest.mark.parametrize("seed", range(48))
def test_a_formula_is_its_table(seed):
    matrix, table, random = random_formula(seed)
    matrix = pickle.loads(pickle.dumps(matrix))
    rows, columns = (random.integers(0, size, 3) for size in matrix.shape)
    assert matrix.take_rows(rows) == Matrix.of(table[rows])
    assert matrix.take_columns(columns) == Matrix.of(table[:, columns])
    assert_bounded(matrix, table, random)
    if isinstance(matrix, Convolution):
        assert np.allclose(matrix.forward_abs(np.ones(matrix.shape[1])), abs(table).sum(1).astype(float))
    assert "written" not in vars(matrix)
    assert matrix.nonzeros == np.count_nonzero(table) and matrix == Matrix.of(table) == matrix


@pytest.mark.parametrize("shape", [(3, 4), (300, 290), (100, 100)])
def test_plain_matrices_take_batches(shape):
    random = np.random.default_rng(1)
    chosen = random.permutation(shape[1])[: shape[0] // 2]
    picking = Matrix.selection(chosen, shape[1])
    scaling = Matrix.diagonal(random.normal(size=shape[0]))
    sparse = Matrix.sparse(shape, *(random.integers(0, size, 500) for size in shape), Fraction(1, 3))
    for matrix in picking, picking.T, scaling, sparse:
        assert_bounded(matrix, np.array(matrix.tolist()), random)


@pytest.mark.parametrize(("weight", "size"), [(Fraction(1, 3**700), 1e300), (Fraction(1, 3), 1e-320)])
def test_bounds_cover_underflow(weight, size):
    windows, random = Windows((3,), (3,), (1,), (1,), (1,), (0,)), np.random.default_rng(0)
    scaled = Convolution(windows, np.full((1, 1, 1, 1), 2.0**40), rationals([[weight]]))
    for matrix in (
        Matrix.of([[weight, -weight]]),
        scaled,
        Composition([scaled, Matrix.diagonal([weight] * 3)]),
    ):
        assert_bounded(matrix, np.array(matrix.tolist()), random, size)


def test_a_large_convolution_is_used_but_not_written_out():
    windows = Windows((32, 32), (32, 32), (3, 3), (1, 1), (1, 1), (1, 1))
    matrix = Convolution(windows, np.ones((1, 64, 64, 9)))
    assert matrix.forward(np.ones((3, 65536))).sum() == 3 * matrix.nonzeros == 3 * 64 * 64 * 94 * 94
    assert matrix.take_columns([0]).nonzeros == 4 * 64
    with pytest.raises(LimitError, match="written out"):
        matrix.entries()


@pytest.mark.parametrize("seed", range(8))
def test_exact_products_with_long_numbers(seed):
    matrix, table, random = random_formula(seed)
    batch = random.integers(-9, 9, (2, matrix.shape[1])).astype(object) * 3**90 + 1
    numerators, denominator = matrix.exact_times(batch)
    assert (numerators == batch @ table.T * denominator).all()
    assert (matrix @ Matrix.of(batch.T * Fraction(1, 7))).written == Matrix.of(table @ batch.T / Fraction(7))
