"""The formulas of the smooth units, and their enclosures."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any

import sympy
from flint import arb
from sympy import Max, Min, Rational, cos, erf, exp, log, pi, sin, sqrt, tanh

from exactnn.errors import InputError
from exactnn.expressions.evaluator import compile_expression
from exactnn.network.operations import Smooth
from exactnn.numbers import balls
from exactnn.numbers.balls import Ball, Undefined

# ONNX's defaults for SELU, which are float32 numbers.
_SELU_ALPHA = Rational("1.67326319217681884765625")
_SELU_GAMMA = Rational("1.05070102214813232421875")


def _sigmoid(z: sympy.Expr) -> sympy.Expr:
    return (1 + tanh(z / 2)) / 2  # unlike 1/(1 + exp(−z)), it divides by nothing, however wide the ball


def _elu(z: sympy.Expr, alpha: sympy.Expr = 1) -> sympy.Expr:
    return Max(z, 0) + alpha * (exp(Min(z, 0)) - 1)  # visibly continuous, unlike two cases


def _selu(z: sympy.Expr, alpha: sympy.Expr = _SELU_ALPHA, gamma: sympy.Expr = _SELU_GAMMA) -> sympy.Expr:
    return gamma * _elu(z, alpha)


def _swish(z: sympy.Expr, alpha: sympy.Expr = 1) -> sympy.Expr:
    return z * _sigmoid(alpha * z)


FORMULAS: dict[str, Callable[..., Any]] = {
    "sigmoid": _sigmoid,
    "tanh": lambda z: tanh(z),
    "softplus": lambda z: log(1 + exp(z)),
    "elu": _elu,
    "selu": _selu,
    "swish": _swish,
    "mish": lambda z: z * tanh(log(1 + exp(z))),
    "gelu": lambda z: z * (1 + erf(z / sqrt(2))) / 2,
    "gelu_tanh": lambda z: z * (1 + tanh(sqrt(2 / pi) * (z + Rational("0.044715") * z**3))) / 2,
    "cos": lambda z: cos(z),
    "sin": lambda z: sin(z),
    "exp": lambda z: exp(z),
    "log": lambda z: log(z),
    "erf": lambda z: erf(z),
    "sqrt": lambda z: sqrt(z),
}
_MONOTONE = {"softplus", "exp", "elu", "selu"}  # with positive parameters


def formula(unit: Smooth, argument: sympy.Expr) -> Any:
    """The unit applied to a SymPy expression."""
    if unit.name not in FORMULAS:
        raise InputError(f"There is no smooth unit {unit.name!r}; choose from {', '.join(FORMULAS)}.")
    names = list(signature(FORMULAS[unit.name]).parameters)[1:]
    if len(unit.parameters) > len(names):
        raise InputError(f"A {unit.name} unit has too many parameters; give {' and '.join(names) or 'none'}.")
    return FORMULAS[unit.name](argument, *map(sympy.sympify, unit.parameters))


@cache
def enclosure(unit: Smooth) -> Callable[[Ball], Ball]:
    """The unit on a ball or a series. It raises `Undefined` where that may be so (see `numbers.balls`)."""
    z = sympy.Symbol("z", real=True)
    compiled = compile_expression(formula(unit, z), [z])

    def at_ends(value: Ball) -> Ball:
        first = balls.head(value)
        try:
            direct = compiled([value])
        except Undefined:  # if it is defined at both ends, only the ball was too wide for the derivatives
            direct = balls.rough([arb.nan()], value)
        if balls.is_thin(balls.head(direct)):
            return direct
        span = balls.monotone(lambda end: compiled([end]), first.lower(), first.upper())
        return balls.with_head(direct, span)

    if unit.name in _MONOTONE and all(parameter > 0 for parameter in unit.parameters):
        return at_ends
    return lambda value: compiled([value])
