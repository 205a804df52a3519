"""Any network at one point: exact where the value is rational, and else a ball of Arb's."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from flint import arb, ctx, fmpq

from .maps import Forms
from .network import Network, Node, Piecewise, Smooth
from .reading import Invalid, Unsupported, within

Value = Any  # an `fmpq`, or an `arb` that contains the value
MAX_BITS = 4_000_000  # of a rational value
_MANY = 2000  # weights, from which a layer's forms are not written out
_PRECISIONS = (128, 1024, 16384)
_SELU = fmpq(14036349, 2**23), fmpq(8813919, 2**23)  # ONNX's defaults, which are float32 numbers


class Undecided(Exception):
    """A ball is too wide to tell."""


def decided(check: Callable[[], None]) -> None:
    """Run a check with more and more bits, until all its comparisons are certain.

    It raises ZeroDivisionError where a value is undefined.
    """
    for bits in _PRECISIONS:
        try:
            with ctx.workprec(bits):
                return check()
        except Undecided:
            continue
        except ZeroDivisionError:
            break
    raise Invalid(f"A value is undefined at the witness, or {_PRECISIONS[-1]:,} bits do not decide it.")


def sign(value: Value) -> int:
    """An `arb` comparison is true only if it holds on the whole ball."""
    if not (value > 0 or value < 0 or value == 0):
        raise Undecided
    return (value > 0) - (value < 0)


def short(value: Value) -> Value:
    """The value, if one can go on with it. Arb's answer outside a function's domain is not finite."""
    if isinstance(value, fmpq):
        within(value.height_bits(), MAX_BITS, "bits in a number")
    elif not value.is_finite():
        raise Undecided
    return value


def larger(a: Value, b: Value) -> Value:
    return a if a >= b else b if b >= a else arb(a).max(arb(b))


def outputs_at(network: Network, point: Sequence[Value]) -> list[Value]:
    values = [fmpq(1), *point]
    for node in network.nodes:
        if isinstance(forms := node.arguments, Forms) and forms.cost > _MANY:
            arguments = forms.operator.at(np.fromiter(values, object)).tolist()
        else:
            arguments = [sum((weight * values[k] for k, weight in form.items()), fmpq()) for form in forms]
        values += map(short, _operated(node, arguments))
    return arguments


def wired_outputs(
    networks: Sequence[Network], wiring: Sequence[Sequence[int]], point: Sequence[Value]
) -> list[Value]:
    return [
        y for network, wires in zip(networks, wiring) for y in outputs_at(network, [point[k] for k in wires])
    ]


def _operated(node: Node, arguments: list[Value]) -> list[Value]:
    if node.operation == "product":
        return [a * b for a, b in zip(arguments, arguments[node.size :])]
    if node.operation == "softmax":
        groups = [[_power(node.base, z - arguments[g.start]) for z in arguments[g]] for g in node.groups]
        return [share / total for group in groups for total in [sum(group)] for share in group]
    return [*map(_unit, node.functions, arguments), *(reduce(larger, arguments[g]) for g in node.groups)]


def _power(base: fmpq | None, exponent: Value) -> Value:
    if exponent == 0:
        return fmpq(1)
    if base is not None and isinstance(exponent, fmpq) and exponent.q == 1:
        within(base.height_bits() * abs(int(exponent)), MAX_BITS, "bits in a number")
        return base ** int(exponent)
    return (arb(exponent) * (1 if base is None else arb(base).log())).exp()


def _unit(function: Piecewise | Smooth, z: Value) -> Value:
    if isinstance(function, Smooth):
        try:
            return _SMOOTH[function.name](z, *function.parameters)
        except (KeyError, TypeError):
            raise Unsupported(f"The checker does not know this {function.name!r:.30} unit.") from None
    signs = [sign(z - point) for point in function.breakpoints]
    if 0 in signs:
        if (value := function.values[signs.index(0)]) is None:
            raise ZeroDivisionError
        return value
    top, bottom = (reduce(lambda y, c: short(y * z + c), p[::-1]) for p in function.pieces[signs.count(1)])
    return top / bottom


def _sigmoid(z: Value) -> Value:
    return (1 + arb(z / 2).tanh()) / 2


def _selu(z: Value, alpha: Value = _SELU[0], gamma: Value = _SELU[1]) -> Value:
    return gamma * _elu(z, alpha)


def _swish(z: Value, alpha: Value = 1) -> Value:
    return z * _sigmoid(alpha * z)


def _elu(z: Value, alpha: Value = 1) -> Value:
    return z if z >= 0 else larger(z, fmpq()) + alpha * arb(-larger(-z, fmpq())).expm1()


_SMOOTH: dict[str, Callable[..., Value]] = {
    "sigmoid": _sigmoid,
    "softplus": lambda z: arb(z).exp().log1p(),
    "elu": _elu,
    "selu": _selu,
    "swish": _swish,
    "mish": lambda z: z * arb(z).exp().log1p().tanh(),
    "gelu": lambda z: z * (1 + (z / arb(2).sqrt()).erf()) / 2,
    "gelu_tanh": lambda z: z * (1 + ((2 / arb.pi()).sqrt() * (z + fmpq(44715, 10**6) * z**3)).tanh()) / 2,
} | {
    name: (lambda method: lambda z: method(arb(z)))(getattr(arb, name))
    for name in ("tanh", "cos", "sin", "exp", "log", "erf", "sqrt")
}
