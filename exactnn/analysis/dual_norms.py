"""How steep an affine function is on a domain, in a norm of the inputs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np

from exactnn.analysis.float_balls import FloatBalls
from exactnn.engine.cells import cells
from exactnn.engine.chart import Chart
from exactnn.engine.planning import plans
from exactnn.errors import InputError
from exactnn.exact.formula import Inequality
from exactnn.exact.integers import IntegerMatrix, Integers
from exactnn.exact.matrix import Matrix
from exactnn.exact.polytope import Domain, Point, Polytope
from exactnn.exact.rational import to_fraction
from exactnn.job import Job
from exactnn.network.activations import absolute
from exactnn.network.algebra import dense


class DualNorm(ABC):
    """For a gradient a in the chart's coordinates, the largest a · u over the steps u of length 1."""

    power = 1  # `on_floats` and `exactly` give the norm to this power

    def __init__(self, matrix: Matrix) -> None:
        self.integers = IntegerMatrix(matrix)
        self.rows: dict[int, list[tuple[int, FloatBalls]]] = {}
        for row, column, value in matrix.entries():
            self.rows.setdefault(row, []).append((column, FloatBalls.of(value)))

    def _images(self, gradients: Sequence[FloatBalls]) -> list[FloatBalls]:
        return [reduce(add, (gradients[k] * value for k, value in row)) for row in self.rows.values()]

    @abstractmethod
    def on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        """From one array for each coordinate."""

    @abstractmethod
    def exactly(self, gradients: Integers) -> Integers:
        """From integers [coordinate, gradient]: numerators over the denominator of `integers`."""


class _Largest(DualNorm):
    """The rows of the matrix are the vertices of the unit ball, up to sign."""

    def on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        return reduce(FloatBalls.maximum, map(abs, self._images(gradients)))

    def exactly(self, gradients: Integers) -> Integers:
        return np.abs(self.integers.times(gradients)).max(axis=0)


class _Summed(DualNorm):
    """The unit ball is a parallelepiped, and the rows of the matrix are half its edges."""

    def on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        return reduce(add, map(abs, self._images(gradients)))

    def exactly(self, gradients: Integers) -> Integers:
        return np.abs(self.integers.times(gradients)).sum(axis=0)


class _Euclidean(DualNorm):
    """The matrix is the inverse of the Gram matrix of the chart's axes."""

    power = 2

    def on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        return reduce(add, (image * own for image, own in zip(self._images(gradients), gradients)))

    def exactly(self, gradients: Integers) -> Integers:
        return (self.integers.times(gradients) * gradients).sum(axis=0)


def dual_norm(chart: Chart, norm: str, job: Job) -> DualNorm:
    """For a chart of dimension 1 or more, and the norm inf, 1 or 2."""
    size = chart.dimension
    units = np.identity(size + 1, int)[1:].tolist()
    axes = Matrix.of([chart.polytope.to_inputs(chart.to_parameters(unit), direction=True) for unit in units])
    gram = (axes @ axes.T).to_flint()
    if not gram.det():
        raise InputError(
            "The corners of the domain are affinely dependent; give a segment or a point instead."
        )
    if norm == "2":
        return _Euclidean(Matrix.of([list(map(to_fraction, row)) for row in gram.inv().tolist()]))
    rows = [tuple(row) for row in axes.T.tolist() if any(row)]  # how each input moves
    if len(rows) == size:
        inverse = Matrix.of(rows).to_flint().inv().transpose()
        edges = Matrix.of([list(map(to_fraction, row)) for row in inverse.tolist()])
        return _Summed(edges) if norm == "inf" else _Largest(edges)
    corners = _cube_section(rows, job) if norm == "inf" else _diamond_section(rows, job)
    return _Largest(Matrix.of(sorted({max(corner, tuple(-x for x in corner)) for corner in corners})))


def _cube_section(rows: list[Point], job: Job) -> list[Point]:
    """The vertices of the set where every |row · u| is at most 1."""
    sides = {tuple(sign * x for x in row) for row in rows for sign in (1, -1)}
    ball = Polytope(
        len(rows[0]), tuple(Inequality.of(dict(enumerate(s)), Fraction(1)) for s in sorted(sides))
    )
    [plan] = plans(dense([([rows[0]], None)]), Domain((ball,)), job)
    return [vertex for region in cells(plan, job) for vertex in region.vertices]


def _diamond_section(rows: list[Point], job: Job) -> list[Point]:
    """The vertices of the set where Σ |row · u| is at most 1. They are on the rays where that sum bends."""
    length = dense([(rows, None), (np.ones((1, len(rows))), None)], absolute)
    [plan] = plans(length, Domain((Polytope(len(rows[0])),)), job)
    return [tuple(x / region.map(ray)[0] for x in ray) for region in cells(plan, job) for ray in region.rays]
