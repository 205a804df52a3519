"""The named activations. Parameters are weights: a float is the binary number that it holds.

Four need none: `relu`, `absolute`, `sign` and `threshold`.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from exactnn.errors import InputError
from exactnn.network.operations import RELU, Activation, Smooth
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.typing import Function, Number, Numbers

__all__ = [
    "absolute",
    "clip",
    "hard_sigmoid",
    "leaky_relu",
    "named",
    "piecewise",
    "relu",
    "sign",
    "smooth",
    "threshold",
    "through",
]


def piecewise(function: Function, name: str = "piecewise") -> Activation:
    """Any piecewise rational function as an activation.

    Parameters
    ----------
    function : Function
        A `Piecewise`, or a SymPy formula in x.
    name : str, optional
        What its layers are called.

    Examples
    --------
    >>> cube = exactnn.activations.piecewise(exactnn.Piecewise.identity() ** 3)
    >>> exactnn.dense([([[1]], 0), ([[1]], 0)], cube)(2)
    (Fraction(8, 1),)
    """
    return Activation(name, (Piecewise.of(function),))


relu = piecewise(RELU, "relu")
absolute = piecewise(Piecewise.linear([0], [(-1, 0), (1, 0)]), "abs")
threshold = piecewise(Piecewise.linear([0], [(0, 0), (0, 1)]), "threshold")  # 1 from 0 on
sign = piecewise(Piecewise.linear([0], [(0, -1), (0, 1)], [0]), "sign")


def leaky_relu(slope: Numbers) -> Activation:
    """The activation that is z above 0, and slope·z below.

    Parameters
    ----------
    slope : Numbers
        One for all units, or one for each, which is PReLU.

    Examples
    --------
    >>> exactnn.activations.leaky_relu("1/10")([-1, 1])
    [Fraction(-1, 10), Fraction(1, 1)]
    """
    slopes = [to_fraction(value) for value in np.array(slope, object).ravel()]
    functions = {value: Piecewise.linear([0], [(value, 0), (1, 0)]) for value in set(slopes)}
    return Activation("leaky_relu", tuple(functions[value] for value in slopes))


def through(
    points: Sequence[tuple[Number, Number]], left_slope: Number = 0, right_slope: Number = 0
) -> Activation:
    """The continuous activation that joins some points by lines.

    Parameters
    ----------
    points : Sequence[tuple[Number, Number]]
        Pairs (x, y), in ascending order of x.
    left_slope, right_slope : Number, optional
        Before the first point, and after the last.

    Examples
    --------
    >>> exactnn.activations.through([(0, 0), (1, 1), (2, 0)])([1, 3])
    [Fraction(1, 1), Fraction(0, 1)]
    """
    knots = [(to_fraction(x), to_fraction(y)) for x, y in points]
    if not knots or any(first[0] >= second[0] for first, second in pairwise(knots)):
        raise InputError("Give at least one point, in ascending order of x.")
    inner = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(knots)]
    slopes = [to_fraction(left_slope), *inner, to_fraction(right_slope)]
    lines = [(slope, y - slope * x) for slope, (x, y) in zip(slopes, [knots[0], *knots])]
    return piecewise(Piecewise.linear([x for x, _ in knots], lines))


def clip(low: Number | None = None, high: Number | None = None) -> Activation:
    """The activation min(max(z, low), high).

    Parameters
    ----------
    low, high : Number, optional
        None is no bound.

    Examples
    --------
    >>> exactnn.activations.clip(0, 6)([-1, 7])
    [Fraction(0, 1), Fraction(6, 1)]
    """
    ends = sorted({to_fraction(end) for end in (low, high) if end is not None})
    if low is not None and high is not None and to_fraction(low) > to_fraction(high):
        ends = [to_fraction(high)]
    joined = through([(end, end) for end in ends or [Fraction(0)]], int(low is None), int(high is None))
    return Activation("clip", joined.functions)


def hard_sigmoid(alpha: Number = Fraction(1, 6), beta: Number = Fraction(1, 2)) -> Activation:
    """The activation min(max(alpha·z + beta, 0), 1).

    Parameters
    ----------
    alpha, beta : Number, optional
        The slope and the intercept.

    Examples
    --------
    >>> exactnn.activations.hard_sigmoid()([1, 4])
    [Fraction(2, 3), Fraction(1, 1)]
    """
    slope, intercept = to_fraction(alpha), to_fraction(beta)
    constant = [(Fraction(0), min(max(intercept, 0), 1))]
    points = sorted(((level - intercept) / slope, level) for level in (0, 1)) if slope else constant
    return Activation("hard_sigmoid", through(points).functions)


def named(name: str) -> Activation:
    """The activation of a name.

    Parameters
    ----------
    name : str
        Of one that needs no parameter, such as "relu" or "tanh".

    Examples
    --------
    >>> exactnn.activations.named("abs")([-2])
    [Fraction(2, 1)]
    """
    linear = {unit.kind: unit for unit in (relu, absolute, threshold, sign)}
    if name.lower() in linear:
        return linear[name.lower()]
    from exactnn.network.smooth import FORMULAS

    if name.lower() not in FORMULAS:
        raise InputError(
            f"There is no activation {name[:40]!r}; choose from {', '.join([*linear, *FORMULAS])}, "
            "or give one with its parameters, such as activations.leaky_relu(slope)."
        )
    return smooth(name.lower())


def smooth(name: str, *parameters: Number) -> Activation:
    """A smooth activation, whose values analyses enclose.

    Parameters
    ----------
    name : str
        sigmoid, tanh, softplus, elu, selu, swish, mish, gelu, gelu_tanh, cos or exp.
    *parameters : Number
        Alpha for elu; alpha and gamma for selu.

    Examples
    --------
    >>> net = exactnn.dense([([[1]], 0), ([[1]], 0)], exactnn.activations.smooth("elu", 2))
    >>> round(float(exactnn.evaluate(net, -1).output[0]), 6)
    -1.264241
    """
    return Activation(name, (Smooth(name, tuple(map(to_fraction, parameters))),))
