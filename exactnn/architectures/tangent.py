"""A shallow network near its initial weights: its linearisation, and the kernel of its gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from exactnn.architectures.arguments import Fractions, fitted, table
from exactnn.errors import InputError, UnsupportedError
from exactnn.network.activations import piecewise, relu, smooth
from exactnn.network.graph import Network
from exactnn.network.operations import Activation
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.piecewise.piecewise import Piecewise
from exactnn.typing import Formula, Table

# For each smooth unit: σ' from z and σ(z), and a rational bound on |σ''|.
_SMOOTH: dict[str, tuple[Callable[[Signal, Signal], Signal], Fraction]] = {
    "sigmoid": (lambda z, s: s * (1 - s), Fraction(963, 10_000)),  # 1/(6√3)
    "tanh": (lambda z, s: 1 - s * s, Fraction(77, 100)),  # 4/(3√3)
    "softplus": (lambda z, s: z.apply(smooth("sigmoid")), Fraction(1, 4)),
    "sin": (lambda z, s: z.apply(smooth("cos")), Fraction(1)),
    "cos": (lambda z, s: -z.apply(smooth("sin")), Fraction(1)),
}


class Inertia(NamedTuple):
    """How many eigenvalues of a matrix are `positive`, `zero` and `negative`.

    Examples
    --------
    >>> exactnn.architectures.inertia([[1, 1], [1, 1]]).negative
    0
    """

    positive: int
    zero: int
    negative: int


def wide_network(weights: Table, *, signs: Table = 1, activation: Formula = "relu") -> Network:
    """f(x; W) = Σ a_j σ(w_j·x)/√m, the scaling of the neural tangent kernel.

    Parameters
    ----------
    weights : Table
        W, with one row for each unit. Their number m must be a square.
    signs : Table, optional
        The output weights a.
    activation : Formula, optional
        relu, sigmoid, tanh, softplus, sin, cos, or a piecewise rational function of x.

    Examples
    --------
    >>> exactnn.architectures.wide_network([[1], [2], [3], [-4]])(1)
    (Fraction(3, 1),)
    """
    matrix = table("weights", weights, 2)
    x = Signal.input(matrix.shape[1])
    return Network(x, x.affine(matrix).apply(_activation(activation)).affine([_readout(signs, len(matrix))]))


def linearised(weights: Table, initial: Table, *, signs: Table = 1, activation: Formula = "relu") -> Network:
    """The first-order expansion of f(x; W) in W around V: Σ a_j (σ(v_j·x) + σ'(v_j·x)(w_j − v_j)·x)/√m.

    Parameters
    ----------
    weights : Table
        W, with one row for each unit. Their number m must be a square.
    initial : Table
        V.
    signs : Table, optional
        The output weights a.
    activation : Formula, optional
        As for wide-network. At a kink, σ' is the slope on the right.

    Examples
    --------
    >>> exactnn.architectures.linearised([[-1]], initial=[[1]])(2)
    (Fraction(-2, 1),)
    """
    matrix, operation = table("weights", weights, 2), _activation(activation)
    start, [unit] = fitted("initial", initial, *matrix.shape), operation.functions
    x = Signal.input(matrix.shape[1])
    z = x.affine(start)
    values = z.apply(operation)
    if isinstance(unit, Piecewise):
        slopes = z.apply(piecewise(_slope(unit), "slope"))
    else:
        slopes = _SMOOTH[unit.name][0](z, values)
    return Network(x, (values + slopes * x.affine(matrix - start)).affine([_readout(signs, len(matrix))]))


def linearisation_bound(weights: Table, initial: Table, *, activation: Formula, signs: Table = 1) -> Fraction:
    """β max|a| ‖W − V‖²/(2√m), where σ' is β-Lipschitz: a bound on |f − its linearisation| for ‖x‖₂ ≤ 1.

    Parameters
    ----------
    weights, initial, activation, signs
        As for `linearised`.

    Examples
    --------
    >>> exactnn.architectures.linearisation_bound([[2]], [[1]], activation="sin")
    Fraction(1, 2)
    """
    matrix, [unit] = table("weights", weights, 2), _activation(activation).functions
    beta = _curvature(unit) if isinstance(unit, Piecewise) else _SMOOTH[unit.name][1]
    moved = ((matrix - fitted("initial", initial, *matrix.shape)) ** 2).sum()
    return beta * moved * max(abs(_readout(signs, len(matrix)))) / 2


def empirical_kernel(initial: Table, points: Table, *, activation: Formula = "relu") -> Matrix:
    """The Gram matrix of k(x, y) = (x·y/m) Σ σ'(v_j·x) σ'(v_j·y), for rows v_j and rows x, y.

    Parameters
    ----------
    initial, points : Table
        The rows v_j, and the rows x.
    activation : Formula, optional
        As for `wide_network`.

    Examples
    --------
    >>> exactnn.architectures.empirical_kernel([[1], [-1]], [[1], [2]]).to_floats().tolist()
    [[0.5, 1.0], [1.0, 2.0]]
    """
    matrix, rows = table("initial", initial, 2), table("points", points, 2)
    [unit] = _activation(activation).functions
    if not isinstance(unit, Piecewise):
        raise UnsupportedError(f"The kernel of {unit.name} is not rational; give a piecewise rational unit.")
    if rows.shape[1] != matrix.shape[1]:
        raise InputError(f"The points have {rows.shape[1]} coordinates; give {matrix.shape[1]}.")
    x, slope = Matrix.of(rows), _slope(unit)
    slopes = Matrix.of([[*map(slope, row)] for row in (x @ Matrix.of(matrix).T).tolist()])
    inner, shared = (np.array((part @ part.T).tolist(), object) for part in (x, slopes))
    return Matrix.of(inner * shared / len(matrix))


def inertia(symmetric: Matrix | Table) -> Inertia:
    """The signs of a matrix's eigenvalues, by Descartes's rule, which is exact where all roots are real.

    Parameters
    ----------
    symmetric : Matrix | Table
        The matrix.

    Examples
    --------
    >>> exactnn.architectures.inertia([[1, 2], [2, 1]])
    Inertia(positive=1, zero=0, negative=1)
    """
    matrix = symmetric if isinstance(symmetric, Matrix) else Matrix.of(table("the matrix", symmetric, 2))
    if matrix != matrix.T:
        raise InputError("The matrix is not symmetric; give one that is, such as a Gram matrix.")
    coefficients = matrix.to_flint().charpoly().coeffs()
    zero = next(power for power, value in enumerate(coefficients) if value)
    positive = sum(a != b for a, b in pairwise(value > 0 for value in coefficients if value))
    return Inertia(positive, zero, matrix.shape[0] - positive - zero)


def _activation(spelled: Formula) -> Activation:
    from exactnn.formats.properties.typed_targets import as_target

    if isinstance(spelled, str) and spelled in ("relu", *_SMOOTH):
        return relu if spelled == "relu" else smooth(spelled)
    function = spelled if isinstance(spelled, Piecewise) else Piecewise.of(as_target(spelled, 1))
    if not function.is_continuous or None in function.values:
        raise UnsupportedError("The activation has a jump or a pole; give a continuous one.")
    return piecewise(function)


def _slope(unit: Piecewise) -> Piecewise:
    """The derivative from the right."""
    pieces = tuple(piece.derivative() for piece in unit.pieces)
    return Piecewise(unit.breakpoints, pieces, tuple(p.at(x) for p, x in zip(pieces[1:], unit.breakpoints)))


def _curvature(unit: Piecewise) -> Fraction:
    slope = _slope(unit)
    beta = abs(_slope(slope)).supremum().upper
    if not slope.is_continuous or not isinstance(beta, Fraction):
        raise UnsupportedError("The activation has a kink or unbounded curvature; give a smoother one.")
    return beta


def _readout(signs: Table, units: int) -> Fractions:
    root = math.isqrt(units)
    if root**2 != units:
        raise InputError(f"With {units} units, 1/√m is irrational; give {root**2} or {(root + 1) ** 2} rows.")
    return fitted("signs", signs, units) / root
