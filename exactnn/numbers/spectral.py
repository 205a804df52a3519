"""Upper bounds on Euclidean norms: of vectors, and of matrices as operators."""

import math
from functools import reduce

import numpy as np
from flint import acb, ctx, fmpq

from exactnn.numbers.convolution import Convolution
from exactnn.numbers.floats import SAFETY, Array
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.structured import Composition, Sum

SMALL = 2.0**-450  # covers the underflow in a sum of squares

_MAX_ENTRIES, _MAX_TAPS = 2**26, 2**9  # of one symbol; the allowance for rounding assumes them
_MAX_WORK = 2**35  # multiplications in one round of Gram iteration
_AT_ONCE = 2**18  # entries


def lengths(vectors: Array) -> Array:
    """Along the last axis."""
    return np.sqrt(np.vecdot(vectors, vectors)) * SAFETY + SMALL


def majorant_norm(matrix: Matrix) -> float:
    """Of the matrix in absolute values, by Schur's test. So it bounds the matrix too."""
    rows, columns = matrix.shape
    sums = matrix.forward_abs(np.ones(columns)), matrix.backward_abs(np.ones(rows))
    return math.prod(math.sqrt(each.max()) for each in sums) * SAFETY + SMALL


@np.errstate(all="ignore")
def spectral_norm(matrix: Matrix, squarings: int = 3) -> float:
    """Of a random matrix it is about 5% too large after three squarings, and 50% after one."""
    if matrix.is_identity:
        return 1.0
    if isinstance(matrix, Composition | Sum):
        norms = [spectral_norm(operand, squarings) for operand in matrix.operands]
        if isinstance(matrix, Sum):
            return sum(norms) * SAFETY
        return reduce(lambda first, second: first * second * SAFETY + SMALL, norms)
    crude = majorant_norm(matrix)
    if isinstance(matrix, Convolution):
        return _sharpened(crude, matrix.nearest_weights, _phases(matrix), squarings)
    is_dense = 4 * matrix.stored >= math.prod(matrix.shape)
    return dense_norm(matrix.to_floats(), crude, squarings) if is_dense else crude


def dense_norm(weights: Array, crude: float, squarings: int) -> float:
    """Of a matrix with these nearest doubles, whose norm in absolute values is at most `crude`."""
    return _sharpened(crude, weights[None, :, :, None], np.ones((1, 1)), squarings)


def _sharpened(crude: float, kernel: Array, phases: Array | None, squarings: int) -> float:
    sharp = math.inf if phases is None else _largest_symbol(kernel, phases, squarings)
    return min(crude, 1.001 * sharp + 2.0**-50 * crude + SMALL)


def _phases(convolution: Convolution) -> Array | None:
    """[frequency, tap], for a periodic convolution of which this one is a submatrix. None if they are too many."""
    windows = convolution.windows.T if convolution.windows.transposed else convolution.windows
    phases, is_halved = np.ones((1, 1), complex), False
    for size, count, taps, stride, dilation, before in windows.axes:
        if taps == 1:
            continue
        reach = (count - 1) * stride + 1
        extent = (taps - 1) * dilation
        period = int(max(size + max(before, 0), reach + max(extent - before, 0), extent + 1))
        if phases.size * period * taps > _MAX_ENTRIES // 16:
            return None
        with ctx.workprec(64):
            roots = np.array([complex(acb(fmpq(2 * k, period)).exp_pi_i()) for k in range(period)])
        # Opposite frequencies have conjugate symbols, so half of one axis suffices.
        frequencies, is_halved = np.arange(period if is_halved else period // 2 + 1), True
        phases = np.kron(phases, roots[np.outer(frequencies, dilation * np.arange(taps)) % period])
    return phases


def _largest_symbol(kernel: Array, phases: Array, squarings: int) -> float:
    """By Gram iteration: ‖A‖^(2^k) is the norm of (A·A*)^(2^(k − 1)), which its Frobenius norm bounds."""
    groups, rows, columns, taps = kernel.shape
    largest = float(np.abs(kernel).max())
    is_large = rows * columns > _MAX_ENTRIES or taps > _MAX_TAPS
    is_slow = len(phases) * groups * rows * columns * min(rows, columns) > _MAX_WORK
    if is_large or is_slow or not SMALL < largest < 1 / SMALL:
        return math.inf
    by_tap = (kernel if rows <= columns else kernel.swapaxes(1, 2)) / largest
    shape, by_tap = by_tap.shape[1:3], by_tap.reshape(-1, taps).T.astype(phases.dtype)
    top, step = 0.0, max(1, _AT_ONCE // by_tap.shape[1])
    for start in range(0, len(phases), step):
        power = (phases[start : start + step] @ by_tap).reshape(-1, *shape)
        for _ in range(squarings + 1):
            power = power @ (power.conj() if np.iscomplexobj(power) else power).mT
        top = max(top, float(lengths(power.view(float).reshape(len(power), -1)).max()))
    for _ in range(squarings + 1):
        top = math.sqrt(top)
    return top * largest
