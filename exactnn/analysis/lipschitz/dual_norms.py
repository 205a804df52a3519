"""How steep an affine map is on a domain: the norms that one norm of the inputs induces on Jacobians."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np
from flint import fmpq_mat

from exactnn.branching.exact_lp import Exact, flint_matrix
from exactnn.engine import Chart, FloatBalls, Forms, cells, plans
from exactnn.errors import InputError
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.activations import absolute
from exactnn.network.algebra import dense
from exactnn.numbers.algebraic import Real, enclose, real_roots
from exactnn.numbers.balls import ends, precision
from exactnn.numbers.integers import IntegerMatrix, Integers, to_flint
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import float_below, to_fraction
from exactnn.runtime.job import Job

_SQUARINGS = 3  # of a matrix, before its trace bounds its largest eigenvalue


class InducedNorm(ABC):
    """For a Jacobian J in the chart's coordinates, the greatest length of J · u over the steps u of length 1.

    Unless a class says otherwise, the length of J · u is that of its largest entry.
    """

    power = 1  # `steepest` gives the norm to this power
    float_power = 1  # and `bounds` are on that value to this power

    def __init__(self, matrix: Matrix) -> None:
        self.integers = IntegerMatrix(matrix)
        self.rows: dict[int, list[tuple[int, FloatBalls]]] = {}
        for row, column, value in matrix.entries():
            self.rows.setdefault(row, []).append((column, FloatBalls.of(value)))

    def _images(self, gradients: Sequence[FloatBalls]) -> list[FloatBalls]:
        return [reduce(add, (gradients[k] * value for k, value in row)) for row in self.rows.values()]

    def _exact_images(self, gradients: Integers) -> Integers:
        """From [output, cell, coordinate] to [output, cell, row], over the denominator of `integers`."""
        outputs, count, size = gradients.shape
        return self.integers.times(gradients.reshape(-1, size).T).T.reshape(outputs, count, -1)

    def bounds(self, gradients: Sequence[FloatBalls]) -> tuple[FloatBalls, FloatBalls]:
        """From one array [cell, output] per coordinate. A cell's value is between the largest of its balls in each."""
        balls = self._on_floats(gradients)
        return balls, balls

    def steepest(self, maps: Forms) -> tuple[Real, int, int]:
        """The greatest value among the maps of some cells, with an output and a cell that have it."""
        norms = self._exactly(maps.numerators[:, :, 1:])
        output, cell = divmod(int(np.argmax(norms)), norms.shape[1])
        return Fraction(norms.max(), self.integers.denominator * maps.denominator**self.power), output, cell

    @abstractmethod
    def _on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        """[cell, output]."""

    @abstractmethod
    def _exactly(self, gradients: Integers) -> Integers:
        """[output, cell], over the denominator of `integers`."""


class _Largest(InducedNorm):
    """The rows of the matrix are the vertices of the unit ball, up to sign."""

    def _on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        return reduce(FloatBalls.maximum, map(abs, self._images(gradients)))

    def _exactly(self, gradients: Integers) -> Integers:
        return np.abs(self._exact_images(gradients)).max(axis=2)


class _LargestSum(InducedNorm):
    """The same, with the outputs taken together in the 1-norm. That is convex, so it is greatest at a vertex."""

    def _on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        return reduce(FloatBalls.maximum, (abs(image).sum() for image in self._images(gradients)))[:, None]

    def _exactly(self, gradients: Integers) -> Integers:
        return np.abs(self._exact_images(gradients)).sum(axis=0, keepdims=True).max(axis=2)


class _Summed(InducedNorm):
    """The unit ball is a parallelepiped, and the rows of the matrix are half its edges."""

    def _on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        return reduce(add, map(abs, self._images(gradients)))

    def _exactly(self, gradients: Integers) -> Integers:
        return np.abs(self._exact_images(gradients)).sum(axis=2)


class _Euclidean(InducedNorm):
    """The matrix G is the inverse of the Gram matrix of the chart's axes."""

    power = 2

    def _on_floats(self, gradients: Sequence[FloatBalls]) -> FloatBalls:
        return reduce(add, (image * own for image, own in zip(self._images(gradients), gradients)))

    def _exactly(self, gradients: Integers) -> Integers:
        return (self._exact_images(gradients) * gradients).sum(axis=2)


class _Spectral(_Euclidean):
    """With the outputs in the 2-norm too, the square of the norm is the largest eigenvalue of J G Jᵀ.

    G Jᵀ J has the same nonzero eigenvalues, so the smaller of the two is taken. None of them is negative.
    """

    float_power = 2**_SQUARINGS

    def bounds(self, gradients: Sequence[FloatBalls]) -> tuple[FloatBalls, FloatBalls]:
        """The largest eigenvalue of a power is between the mean of them all and their sum, which is the trace."""
        left, right = FloatBalls.stacked(self._images(gradients)), FloatBalls.stacked(gradients)
        _, outputs, size = left.middle.shape
        matrix = left @ right.T if outputs <= size else left.T @ right
        for _ in range(_SQUARINGS - 1):
            matrix = matrix @ matrix
        trace = (matrix * matrix.T).sum().sum()[:, None]
        return trace * FloatBalls.of(Fraction(1, min(outputs, size))), trace

    def steepest(self, maps: Forms) -> tuple[Real, int, int]:
        gradients = maps.numerators[:, :, 1:]
        images, (outputs, count, size) = self._exact_images(gradients), gradients.shape
        denominator = self.integers.denominator * maps.denominator**2
        best: tuple[Real, int, int] = (Fraction(-1), 0, 0)
        seen = set()
        for cell in range(count):
            left, right = to_flint(images[:, cell]), to_flint(gradients[:, cell])
            matrix = left * right.transpose() if outputs <= size else left.transpose() * right
            polynomial = (fmpq_mat(matrix) / denominator).charpoly()
            if (key := tuple(polynomial.coeffs())) not in seen:
                seen.add(key)
                best = max(best, (real_roots(polynomial)[-1], 0, cell), key=lambda found: found[0])
        return best


def induced_norm(chart: Chart, norm: str, jointly: bool, job: Job) -> InducedNorm:
    """For a chart of dimension 1 or more, and the norm inf, 1 or 2. `jointly`, the outputs have that norm too."""
    size = chart.dimension
    units = np.identity(size + 1, int)[1:].tolist()
    axes = Matrix.of([chart.polytope.to_inputs(chart.to_parameters(unit), direction=True) for unit in units])
    gram = (axes @ axes.T).to_flint()
    if not gram.det():
        raise InputError(
            "The corners of the domain are affinely dependent; give a segment or a point instead."
        )
    if norm == "2":
        inverse = Matrix.of([list(map(to_fraction, row)) for row in gram.inv().tolist()])
        return _Spectral(inverse) if jointly else _Euclidean(inverse)
    at_vertices = _LargestSum if jointly and norm == "1" else _Largest
    rows = [tuple(row) for row in axes.T.tolist() if any(row)]  # how each input moves
    if len(rows) == size:
        transposed = Matrix.of(rows).to_flint().inv().transpose()
        edges = Matrix.of([list(map(to_fraction, row)) for row in transposed.tolist()])
        return _Summed(edges) if norm == "inf" else at_vertices(edges)
    corners = _cube_section(rows, job) if norm == "inf" else _diamond_section(rows, job)
    return at_vertices(Matrix.of(sorted({max(corner, tuple(-x for x in corner)) for corner in corners})))


def slope_of(jacobian: Exact, norm: str) -> Real:
    """The norm of an exact Jacobian by free inputs, or in the 2-norm its square. Its rows count together."""
    if norm != "2":
        return to_fraction(abs(jacobian).sum(axis=int(norm == "inf")).max())
    if len(jacobian) == 1:
        return to_fraction((jacobian * jacobian).sum())
    matrix = flint_matrix(jacobian if len(jacobian) <= jacobian.shape[1] else jacobian.T)
    return real_roots((matrix * matrix.transpose()).charpoly())[-1]


def float_under(value: Real, exponent: int) -> float:
    """A float that this power of a nonnegative value surely reaches."""
    with precision(64):
        return float_below(max(Fraction(0), Fraction(ends(enclose(value))[0])) ** exponent)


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
