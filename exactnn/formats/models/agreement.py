"""A network beside the model that it was read from, at several points, near and far.

This is the second guard against misreading: it can refuse a network, and it proves nothing. The source runs
in floats, so each value here carries a generous estimate of the source's rounding, in which independent
errors add as squares. Where the source may overflow or be undefined, nothing is compared.
"""

import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, FrameType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactnn.errors import UnsupportedError
from exactnn.network.graph import INPUT, OUTPUT, Network
from exactnn.network.operations import Activation, Maximum, Operation, Product, Smooth, Softmax
from exactnn.numbers.matrix import Floats, Matrix
from exactnn.piecewise.piecewise import Piecewise

Noisy = tuple[Floats, Floats]  # values and their errors, by (unit, point)

# The unit roundoff, the least normal number and the largest number of each arithmetic.
_FLOATS = {
    "bfloat16": (2.0**-8, 2.0**-126, 3e38),
    "float16": (2.0**-11, 2.0**-14, 6e4),
    "float32": (2.0**-24, 2.0**-126, 3e38),
    "float64": (2.0**-53, 2.0**-1022, 1e150),  # errors are squared
}
_ROUNDINGS = 16  # allowed to each sum and each unit
_MARGIN = 8  # for errors that are not independent after all
_SCALES = (1, 1, 1, 2.0**-5, 8, 8, 2.0**7, 2.0**12, 2.0**20)
_COMMON: dict[Smooth, Callable[[Floats], Floats]] = {  # SymPy takes longer to import than a model to load
    Smooth("tanh"): np.tanh,
    Smooth("sigmoid"): lambda z: 1 / (1 + np.exp(-z)),
}
_LIBRARIES = {"exactnn", "mpmath", "numpy", "pandas", "scipy", "sklearn", "sympy", *sys.stdlib_module_names}


def traced(function: Callable[[Any], Any], argument: object) -> tuple[Any, list[tuple[CodeType, int]]]:
    """The result, and the instructions of the user's own code that ran, which show the branches taken."""
    path, earlier = [], sys.gettrace()

    def trace(frame: FrameType, event: str, value: object) -> Any:
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
            return None
        frame.f_trace, frame.f_trace_opcodes = trace, True
        if event == "opcode":
            path.append((frame.f_code, frame.f_lasti))
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 reports instructions only if asked beforehand
    sys.settrace(trace)
    try:
        return function(argument), path
    finally:
        sys.settrace(earlier)


def require_agreement(
    network: Network, source: Callable[[Floats], ArrayLike], what: str, arithmetic: str = "float32"
) -> None:
    """Refuse the network if it differs from the source, which maps one flat input to its flat outputs.

    `what` names the source in the message, and `arithmetic` is the coarsest type that it computes in.
    """
    points = _points(network.inputs, _FLOATS[arithmetic][2])
    with np.errstate(all="ignore"):
        values, errors = _evaluated(network, points.T, arithmetic)
        for point, ours, error in zip(points, values.T, errors.T):
            theirs = np.asarray(source(point.copy()), np.float64).ravel()
            if len(theirs) != len(ours):
                raise UnsupportedError(
                    f"It was read with {len(ours)} outputs, but {what} gives {len(theirs)}; "
                    "write the model with plainer operations."
                )
            for k in np.flatnonzero(np.isfinite(theirs) & (abs(ours - theirs) > _MARGIN * error)):
                shown = ", ".join([*(f"{value:.9g}" for value in point[:6]), *["..."] * (len(point) > 6)])
                raise UnsupportedError(
                    f"At x = ({shown}), {what} gives y{k} = {theirs[k]:.9g}, but it was read as a function "
                    f"that gives {ours[k]:.9g}; write the model with plainer operations."
                )


def _points(size: int, largest: float) -> Floats:
    """With eight significant bits, so that every arithmetic holds them. Some lie in one orthant."""
    random = np.random.default_rng(0)
    spread = [random.integers(-255, 256, size) / 128 * scale for scale in _SCALES if 2 * scale < largest]
    return np.array([*spread, abs(spread[0]) / 2, abs(spread[-1]), -abs(spread[-2]), np.zeros(size)])


def _evaluated(network: Network, points: Floats, arithmetic: str) -> Noisy:
    roundoff, least, largest = _FLOATS[arithmetic]
    noise = min(_ROUNDINGS * roundoff, 2.0**-7)
    computed = {INPUT: (points, np.zeros_like(points))}
    for node in network.nodes:
        value = np.tile(node.bias.to_floats().T, (points.shape[1], 1)).T
        size, variance = abs(value), np.zeros_like(value)
        for parent, matrix in node.weights.items():
            x, error = computed[parent]
            value += _times(matrix, np.asarray, x)
            size += _times(matrix, np.abs, abs(x))
            variance += _times(matrix, np.square, error**2)
        error = np.where(size < largest, np.sqrt(variance) + noise * (size + least), np.nan)
        if node.operation:
            value, error = _operated(node.operation, value, error, noise)
        computed[node.name] = value, error
    return computed[OUTPUT]


def _times(matrix: Matrix, change: Callable[[Floats], Floats], columns: Floats) -> Floats:
    """The product with changed weights. A value that is not finite spoils only the sums that it is in."""
    if np.isfinite(columns.sum()):
        return matrix.multiplier(change).forward(columns.T).T
    is_lost = ~np.isfinite(columns.T)
    spoiled = matrix.multiplier(lambda weights: 1.0 * (weights != 0)).forward(1.0 * is_lost) > 0
    return np.where(spoiled, np.nan, matrix.multiplier(change).forward(np.where(is_lost, 0, columns.T))).T


def _operated(operation: Operation, z: Floats, error: Floats, noise: float) -> Noisy:
    match operation:
        case Activation():
            return _activated(operation, z, error, noise)
        case Maximum():
            value, high = (np.maximum.reduceat(part, operation.starts) for part in (z, z + error))
            return value, high - value
        case Product():
            (a, b), (da, db) = np.split(z, 2), np.split(error, 2)
            return a * b, abs(a) * db + abs(b) * da + da * db
        case Softmax(base=None):

            def over(function: np.ufunc, x: Floats) -> Floats:
                return np.repeat(function.reduceat(x, operation.starts), operation.sizes, 0)

            powers = np.exp(z - over(np.maximum, z))
            shares = powers / over(np.add, powers)
            return shares, shares * (np.expm1(2 * over(np.maximum, error)) + noise) + noise**2
    unknown = np.full((operation.units(len(z)), z.shape[1]), np.nan)
    return unknown, unknown


def _activated(operation: Activation, z: Floats, error: Floats, noise: float) -> Noisy:
    """A unit's error is how far it moves within the error of its argument, which covers a jump nearby."""
    if operation.is_relu:
        values = np.maximum(z, 0)
        return values, np.maximum(z + error, 0) - values
    values, errors = np.empty_like(z), np.empty_like(z)
    for function, rows in operation.sharing:
        around = z[rows] + np.multiply.outer([0, -1, -0.4, 0.7, 1], error[rows])
        if isinstance(function, Smooth):
            images = _smooth(function)(around)
            floor = noise * (1 + abs(images[0]))  # runtimes approximate these, to an absolute error
        else:
            images, floor = _piecewise(function, around), np.zeros(())
        values[rows], errors[rows] = images[0], abs(images - images[0]).max(0) + floor
    return values, errors + 0 * error


def _piecewise(function: Piecewise, around: Floats) -> Floats:
    """Its values at these arguments, and at a breakpoint among them, where it may have a value of its own."""
    breakpoints = np.array([*map(float, function.breakpoints), np.inf])
    values = np.array([np.nan if v is None else float(v) for v in (*function.values, None)])
    places = np.searchsorted(breakpoints[:-1], around)
    images = np.empty_like(around)
    for place in np.flatnonzero(np.bincount(places.ravel())):
        piece, inside = function.pieces[place], places == place
        top, bottom = (
            np.polyval([*map(float, reversed(part))], around[inside])
            for part in (piece.numerator, piece.denominator)
        )
        images[inside] = top / bottom
    images = np.where(around == breakpoints[places], values[places], images)
    met = np.where(breakpoints[places[1]] <= around[-1], values[places[1]], images[0])
    return np.concatenate([images, [met]])


@cache
def _smooth(unit: Smooth) -> Callable[[Floats], Floats]:
    if unit in _COMMON:
        return _COMMON[unit]
    import sympy
    from scipy.special import erf

    from exactnn.network.smooth import formula

    z = sympy.Symbol("z", real=True)
    return sympy.lambdify(z, formula(unit, z), [{"erf": erf}, "numpy"])
