"""The named activations. Parameters are weights: a float is the binary number that it holds."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from exactnn.errors import InputError
from exactnn.network.operations import Activation, Smooth
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.typing import Function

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
    return Activation(name, (Piecewise.of(function),))


relu = piecewise(Piecewise.linear([0], [(0, 0), (1, 0)]), "relu")
absolute = piecewise(Piecewise.linear([0], [(-1, 0), (1, 0)]), "abs")
threshold = piecewise(Piecewise.linear([0], [(0, 0), (0, 1)]), "threshold")  # 1 from 0 on
sign = piecewise(Piecewise.linear([0], [(0, -1), (0, 1)], [0]), "sign")


def leaky_relu(slope: Any) -> Activation:
    """With a sequence of slopes, one for each unit, this is PReLU."""
    slopes = [to_fraction(value) for value in np.array(slope, object).ravel()]
    functions = {value: Piecewise.linear([0], [(value, 0), (1, 0)]) for value in set(slopes)}
    return Activation("leaky_relu", tuple(functions[value] for value in slopes))


def through(points: Sequence[tuple[Any, Any]], left_slope: Any = 0, right_slope: Any = 0) -> Activation:
    """The continuous function that joins these (x, y) by lines, and has the given slopes outside them."""
    knots = [(to_fraction(x), to_fraction(y)) for x, y in points]
    if not knots or any(first[0] >= second[0] for first, second in pairwise(knots)):
        raise InputError("Give at least one point, in ascending order of x.")
    inner = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(knots)]
    slopes = [to_fraction(left_slope), *inner, to_fraction(right_slope)]
    lines = [(slope, y - slope * x) for slope, (x, y) in zip(slopes, [knots[0], *knots])]
    return piecewise(Piecewise.linear([x for x, _ in knots], lines))


def clip(low: Any = None, high: Any = None) -> Activation:
    """min(max(z, low), high), where None is no bound."""
    ends = sorted({to_fraction(end) for end in (low, high) if end is not None})
    if low is not None and high is not None and to_fraction(low) > to_fraction(high):
        ends = [to_fraction(high)]
    joined = through([(end, end) for end in ends or [Fraction(0)]], int(low is None), int(high is None))
    return Activation("clip", joined.functions)


def hard_sigmoid(alpha: Any = Fraction(1, 6), beta: Any = Fraction(1, 2)) -> Activation:
    """clip(alpha·z + beta, 0, 1)."""
    slope, intercept = to_fraction(alpha), to_fraction(beta)
    constant = [(Fraction(0), min(max(intercept, 0), 1))]
    points = sorted(((level - intercept) / slope, level) for level in (0, 1)) if slope else constant
    return Activation("hard_sigmoid", through(points).functions)


def named(name: str) -> Activation:
    """A unit that needs no parameter, such as "relu" or "tanh"."""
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


def smooth(name: str, *parameters: Any) -> Activation:
    """sigmoid, tanh, softplus, elu (alpha), selu (alpha, gamma), swish, mish, gelu, gelu_tanh, cos, exp."""
    return Activation(name, (Smooth(name, tuple(map(to_fraction, parameters))),))
