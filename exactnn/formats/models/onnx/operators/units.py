"""Operators on single entries: activations, comparisons and logic."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from exactnn.errors import UnsupportedError
from exactnn.formats.models.onnx.operators.arithmetic import contract
from exactnn.formats.models.onnx.rounding import applied
from exactnn.formats.models.onnx.table import CONSTANTS, CURVED, JUMPS, LINEAR, SMOOTH, Step, operator
from exactnn.formats.models.onnx.tensor import DIVIDES, Tensor, broadcast, joined, scalar, tensor
from exactnn.network import activations
from exactnn.network.activations import piecewise, smooth
from exactnn.network.operations import Activation, Maximum
from exactnn.numbers.matrix import rationals
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piece, Piecewise

TRUTH = np.dtype(bool)
ROUNDS = (
    "It rounds a value that depends on the input to an integer, which takes infinitely many steps; "
    "QuantizeLinear, which has a bounded range, is read."
)
_SINGLE = np.float32  # the type of attributes, and so of their defaults
_SELU = _SINGLE(1.67326319217681884765625), _SINGLE(1.05070102214813232421875)


def _activation(name: str, kind: str, make: Callable[..., Activation], **defaults: Any) -> None:
    """Add an operator that is one activation, made from the values of its attributes."""

    def read(step: Step, x: Tensor, **attributes: Any) -> Tensor:
        return applied(step, x, make(**defaults | attributes))

    operator(name, kind=kind)(read)


def _curve(name: str, breakpoints: list[int], *pieces: tuple[list[Any], list[int]]) -> Activation:
    """A continuous function, from the numerators and denominators of its pieces."""
    parts = tuple(Piece(tuple(map(Fraction, top)), tuple(map(Fraction, bottom))) for top, bottom in pieces)
    points = tuple(map(Fraction, breakpoints))
    return piecewise(Piecewise(points, parts, tuple(part(x) for part, x in zip(parts, points))), name)


def _shrink(bias: float, lambd: float) -> Activation:
    lines = [(1, bias), (0, 0), (1, -bias)]
    if lambd == 0:
        return piecewise(Piecewise.linear([0], lines[::2], [0]), "shrink")
    return piecewise(Piecewise.linear([-lambd, lambd], lines, [0, 0]), "shrink")


def _thresholded(alpha: float) -> Activation:
    return piecewise(Piecewise.linear([alpha], [(0, 0), (1, 0)], [0]), "thresholded_relu")


def _hard_swish() -> Activation:
    return _curve("hard_swish", [-3, 3], ([0], [1]), ([0, "1/2", "1/6"], [1]), ([0, 1], [1]))


def _gelu(approximate: str) -> Activation:
    return smooth({"none": "gelu", "tanh": "gelu_tanh"}[approximate])


_activation("Relu", LINEAR, lambda: activations.relu)
_activation("Abs", LINEAR, lambda: activations.absolute)
_activation("LeakyRelu", LINEAR, lambda alpha: activations.leaky_relu(alpha), alpha=_SINGLE(0.01))
_activation("HardSigmoid", LINEAR, activations.hard_sigmoid, alpha=_SINGLE(0.2), beta=0.5)
_activation("Sign", JUMPS, lambda: activations.sign)
_activation("Shrink", JUMPS, _shrink, bias=0.0, lambd=0.5)
_activation("ThresholdedRelu", JUMPS, _thresholded, alpha=1.0)
_activation("HardSwish", CURVED, _hard_swish)
_activation("Softsign", CURVED, lambda: _curve("softsign", [0], ([0, 1], [1, -1]), ([0, 1], [1, 1])))
for _name in ("Sigmoid", "Tanh", "Softplus", "Mish", "Cos", "Sin", "Exp", "Log", "Erf", "Sqrt"):
    _activation(_name, SMOOTH, partial(smooth, _name.lower()))
_activation("Gelu", SMOOTH, _gelu, approximate="none")
_activation("Elu", SMOOTH, lambda alpha: smooth("elu", alpha), alpha=1.0)


@operator("Selu", kind=SMOOTH)
def selu(step: Step, x: Tensor, alpha: float | None = None, gamma: float | None = None) -> Tensor:
    defaults = _SELU if step.opset >= 6 else (_SINGLE(1.6732), _SINGLE(1.0507))
    parameters = [default if given is None else given for given, default in zip((alpha, gamma), defaults)]
    return applied(step, x, smooth("selu", *parameters))


@operator("Celu", kind=SMOOTH)
def celu(step: Step, x: Tensor, alpha: float = 1.0) -> Tensor:
    if alpha <= 0:
        raise UnsupportedError("Its alpha is not positive; use Elu.")
    return applied(step, x / alpha, smooth("elu", 1)) * alpha


@operator("Swish", kind=SMOOTH)
def swish(step: Step, x: Tensor, alpha: float = 1.0) -> Tensor:
    return applied(step, x * alpha, smooth("swish")) / alpha


@operator("PRelu")
def prelu(step: Step, x: Tensor, slope: Tensor) -> Tensor:
    if step.opset < 7 and slope.ndim == 1:  # one slope for each channel
        slope = slope.reshape(-1, *[1] * (x.ndim - 2))
    slopes = slope.values if slope.array.size == 1 else slope.spread(x.shape).values
    return x.apply(activations.leaky_relu(slopes), step.name)


@operator("Max")
def largest(step: Step, *parts: Tensor) -> Tensor:
    stacked = joined(lambda arrays: np.stack(arrays, -1), broadcast(*parts))
    shape = stacked.shape[:-1]
    return stacked.apply(Maximum((len(parts),) * math.prod(shape)), step.name, shape)


operator("Min")(lambda step, *parts: -largest(step, *(-part for part in parts)))


@operator("Clip")
def clip(step: Step, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if any(b is not None and (tensor(b).source is not None or tensor(b).array.size > 1) for b in (min, max)):
        x = x if min is None else largest(step, x, tensor(min))
        return x if max is None else -largest(step, -x, -tensor(max))

    def bound(value: Any, sign: int) -> Any:
        """The largest float is how exporters, and the specification's defaults, spell "no bound"."""
        largest = np.finfo(np.float64 if x.dtype == np.float64 and step.opset > 10 else np.float32).max
        return None if value is None or sign * scalar(value) in (float(largest), math.inf) else scalar(value)

    low, high = bound(min, -1), bound(max, 1)
    return x if low is None and high is None else x.apply(activations.clip(low, high), step.name)


def _comparison(name: str, below: int, at: int, above: int) -> None:
    """Add the operator that has these truth values where a − b is below, at and above 0."""
    test = piecewise(Piecewise.linear([0], [(0, below), (0, above)], [at]), "comparison")

    def read(step: Step, a: Tensor, b: Tensor) -> Tensor:
        return replace((a - b).apply(test, step.name), dtype=TRUTH)

    operator(name, kind=JUMPS)(read)


_comparison("Less", 1, 0, 0)
_comparison("LessOrEqual", 1, 1, 0)
_comparison("Equal", 0, 1, 0)
_comparison("GreaterOrEqual", 0, 1, 1)
_comparison("Greater", 0, 0, 1)
operator("Not")(lambda step, x: -x + 1)
operator("And")(lambda step, a, b: (a + b - 1).apply(activations.relu, step.name))
operator("Or")(lambda step, a, b: (a + b).apply(activations.clip(None, 1), step.name))
operator("Xor")(lambda step, a, b: (a - b).apply(activations.absolute, step.name))
operator("IsNaN")(lambda step, x: _never(x))
operator("IsInf")(lambda step, x, detect_negative=1, detect_positive=1: _never(x))


def _never(x: Tensor) -> Tensor:
    if x.source is None:
        rationals(x.array)  # refuses what is not a real number
    return Tensor(np.zeros(x.shape, bool), dtype=TRUTH)


@operator("Where", kind=JUMPS)
def where(step: Step, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if condition.source is None:
        _, *sides = broadcast(condition, a, b)
        chosen = joined(lambda pair: np.where(condition.array.astype(bool), *pair), sides)
    else:
        chosen = contract(step, condition, a - b, 0) + b
    return replace(chosen, dtype=a.dtype)


def _on_constants(name: str, function: Callable[..., Any], refusal: str) -> None:
    """Add an operator that is a function of Fractions, as shape arithmetic uses it."""

    def read(step: Step, *operands: Tensor, **attributes: Any) -> Tensor:
        parts = broadcast(*operands)
        columns = [map(to_fraction, part.constant(refusal).flat) for part in parts]
        results = [function(*entries, **attributes) for entries in zip(*columns)]
        return Tensor(rationals(results).reshape(parts[0].shape))

    operator(name, kind=CONSTANTS)(read)


_on_constants("Round", round, ROUNDS)
_on_constants("Reciprocal", lambda x: 1 / x, DIVIDES)
_on_constants("Mod", lambda a, b, fmod=0: a - b * int(a / b) if fmod else a % b, ROUNDS)
