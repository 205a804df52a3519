"""Irrational constants, such as sqrt(variance + epsilon) or softplus(W). Each is read as its nearest double."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial

import numpy as np
from flint import arb, ctx

from exactnn.errors import UnsupportedError
from exactnn.formats.limits import MAX_DEGREE
from exactnn.formats.models.onnx.table import Step
from exactnn.formats.models.onnx.tensor import Tensor
from exactnn.network.operations import Activation, Smooth, Softmax
from exactnn.numbers import balls
from exactnn.numbers.algebraic import radical
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import rationals
from exactnn.numbers.rational import nearest_float, power, to_fraction

_PRECISIONS = (128, 512, 4096)  # bits
_LARGEST = sys.float_info.max
_ROUNDED = "In node {!r}, an irrational constant is rounded to its nearest double."


def applied(step: Step, x: Tensor, activation: Activation) -> Tensor:
    """The activation, of one function for all units, on a signal or a constant."""
    [function] = activation.functions
    if x.source is not None or not isinstance(function, Smooth):
        return x.apply(activation, step.name)
    if function.name == "sqrt":
        return powers(step, x, np.array(Fraction(1, 2)))
    from exactnn.network.smooth import enclosure

    value = cache(lambda z: _nearest(step, lambda: enclosure(function)(balls.ball(z))))
    return _like(x, [value(to_fraction(z)) for z in x.array.flat])


def powers(step: Step, x: Tensor, exponents: Array) -> Tensor:
    """Powers of a constant. One that is rational stays exact."""
    pairs = zip(x.values.flat, np.broadcast_to(exponents, x.shape).flat)
    return _like(x, [_power(step, to_fraction(base), to_fraction(exponent)) for base, exponent in pairs])


def softmax(step: Step, x: Tensor) -> Tensor:
    """Along the last axis."""
    if x.source is not None:
        return x.apply(Softmax((x.shape[-1],) * math.prod(x.shape[:-1])), step.name)
    rows = ([to_fraction(score) for score in row] for row in x.array.reshape(-1, x.shape[-1]))
    return _like(x, [share for row in rows for share in _shares(step, row)])


def _shares(step: Step, scores: list[Fraction]) -> list[Fraction]:
    if len(set(scores)) == 1:
        return [Fraction(1, len(scores))] * len(scores)
    total = cache(lambda bits: sum(balls.ball(score).exp() for score in scores))
    return [_nearest(step, partial(lambda z: balls.ball(z).exp() / total(ctx.prec), z)) for z in scores]


def _power(step: Step, base: Fraction, exponent: Fraction) -> Fraction:
    degree = exponent.denominator
    if degree == 1:
        return power(base, exponent.numerator)
    if base >= 0 and degree <= MAX_DEGREE and isinstance(root := radical(base, degree), Fraction):
        return power(root, exponent.numerator)
    return _nearest(step, lambda: balls.ball(base) ** balls.ball(exponent))


def _like(x: Tensor, values: list[Fraction]) -> Tensor:
    return Tensor(rationals(values).reshape(x.shape))


def _nearest(step: Step, enclose: Callable[[], arb]) -> Fraction:
    """The double to which both ends of an enclosure round."""
    for bits in _PRECISIONS:
        with balls.precision(bits), suppress(balls.Undefined):
            low, high = balls.ends(enclose())
            if -_LARGEST < low <= high < _LARGEST and (nearest := nearest_float(low)) == nearest_float(high):
                if not low == nearest == high and (note := _ROUNDED.format(step.name)) not in step.notes:
                    step.notes.append(note)
                return Fraction(nearest)
    raise UnsupportedError(
        "A constant that it computes is undefined, or past the largest double; correct it."
    )
