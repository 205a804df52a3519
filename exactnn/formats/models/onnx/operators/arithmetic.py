"""Sums and products: of entries, of matrices, and in normalisation."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.limits import MAX_DEGREE
from exactnn.formats.models.onnx.operators.gates import as_activation
from exactnn.formats.models.onnx.rounding import powers
from exactnn.formats.models.onnx.table import CURVED, Step, operator
from exactnn.formats.models.onnx.tensor import Tensor, broadcast, image, joined, scalar, tensor, weighted_sum
from exactnn.network.activations import piecewise
from exactnn.network.operations import Activation, Product
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import nearest_float, to_fraction
from exactnn.piecewise.piecewise import Piece, Piecewise

_EPSILON = float(np.float32(1e-5))
_DIVIDES_INTEGERS = "It divides integers that depend on the input, which rounds; cast them to floats."


def _aligned(a: Tensor, b: Tensor, axis: int | None) -> Tensor:
    """Before opset 7, `axis` says where the second operand's shape starts within the first one's."""
    return b if axis is None else b.reshape(*b.shape, *[1] * (a.ndim - b.ndim - axis % a.ndim))


@operator("Add")
def add(step: Step, a: Tensor, b: Tensor, axis: int | None = None, broadcast: int = 0) -> Tensor:
    return a + _aligned(a, b, axis)


@operator("Sub")
def subtract(step: Step, a: Tensor, b: Tensor, axis: int | None = None, broadcast: int = 0) -> Tensor:
    return a - _aligned(a, b, axis)


@operator("Mul")
def multiply(step: Step, a: Tensor, b: Tensor, axis: int | None = None, broadcast: int = 0) -> Tensor:
    return contract(step, a, _aligned(a, b, axis), 0)


@operator("Div")
def divide(step: Step, a: Tensor, b: Tensor, axis: int | None = None, broadcast: int = 0) -> Tensor:
    return whole_if_integer(a / _aligned(a, b, axis), a.dtype)


def whole_if_integer(quotient: Tensor, dtype: np.dtype) -> Tensor:
    """Integers divide toward zero."""
    if dtype.kind not in "iu":
        return quotient
    values = quotient.constant(_DIVIDES_INTEGERS)
    return Tensor(np.array([int(to_fraction(v)) for v in values.flat]).reshape(quotient.shape))


@operator("Neg")
def negate(step: Step, x: Tensor) -> Tensor:
    return -x


@operator("Sum")
def total(step: Step, *terms: Tensor) -> Tensor:
    return reduce(Tensor.__add__, terms)


@operator("Mean")
def mean(step: Step, *terms: Tensor) -> Tensor:
    return total(step, *terms) / len(terms)


@operator("Pow", kind=CURVED)
def raise_to(step: Step, x: Tensor, exponent: Any) -> Tensor:
    x, exponents = broadcast(x, tensor(exponent))
    values = exponents.constant("Its exponent depends on the input; write the power with Exp.")
    if x.source is None:
        return whole_if_integer(powers(step, x, values), x.dtype)
    degrees = [to_fraction(value) for value in values.flat]
    if any(degree.denominator > 1 or not 0 <= degree <= MAX_DEGREE for degree in degrees):
        raise UnsupportedError(f"Only whole exponents from 0 to {MAX_DEGREE} are read; rewrite the power.")
    monomials = {d: Piecewise((), (Piece((*[Fraction(0)] * int(d), Fraction(1))),), ()) for d in set(degrees)}
    return x.apply(per_unit("power", [monomials[degree] for degree in degrees]), step.name)


def per_unit(name: str, functions: Sequence[Piecewise]) -> Activation:
    """With one function for all units, if they share it."""
    shared = functions and all(function is functions[0] for function in functions)
    return piecewise(functions[0], name) if shared else Activation(name, tuple(functions))


def contract(step: Step, a: Tensor, b: Tensor, axes: int) -> Tensor:
    """The product of two tensors, summed over this many last axes."""
    if a.source is None or b.source is None:
        return weighted_sum(a, b.array, axes) if b.source is None else weighted_sum(b, a.array, axes)
    a, b = broadcast(a, b)
    if gated := as_activation(a.signal, b.signal) or as_activation(b.signal, a.signal):
        z, functions = gated
        product = Tensor.of(z, a.shape).apply(per_unit("gate", functions), step.name)
    else:
        product = joined(np.stack, [a, b]).apply(Product(), step.name, a.shape)
    return weighted_sum(product, np.ones(()), axes)


@operator("MatMul")
def matmul(step: Step, a: Tensor, b: Tensor) -> Tensor:
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise InputError(f"Shapes {a.shape} and {b.shape} cannot be multiplied; export the model again.")
    if a.source is not None and b.source is None and b.ndim == 2 and a.array.size == len(b.array):  # one row
        return Tensor.of(image(a.signal, Matrix.of(b.array.T)), (*a.shape[:-1], b.shape[1]))
    if b.ndim > 1:
        b = b.moved(np.swapaxes, -1, -2)
        if a.ndim > 1:
            a, b = a.moved(np.expand_dims, -2), b.moved(np.expand_dims, -3)
    return contract(step, a, b, 1)


@operator("Gemm")
def gemm(
    step: Step,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Tensor:
    if b.ndim != 2:
        raise InputError(f"Its second input has the shape {b.shape}, not a matrix's; correct the model.")
    a = a.moved(np.swapaxes, -1, -2) if transA and a.ndim > 1 else a
    y = matmul(step, a, b.moved(np.transpose) if transB else b)
    y = y if alpha == 1 else y * alpha
    return y if c is None or not beta else y + c.spread(y.shape) * beta


@operator("Einsum")
def einsum(step: Step, *operands: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    # The axes of an ellipsis get digits for names, counted from its right end.
    terms = [
        term.replace("...", "9876543210"[10 - (x.ndim - len(term) + 3) :])
        for term, x in zip(left.split(","), operands, strict=True)
    ]
    letters = "".join(terms)
    batch = "".join(sorted(set(re.findall(r"\d", letters)), reverse=True))
    once = "".join(sorted(c for c in letters if letters.count(c) == 1 and c.isalpha()))
    kept = right.replace("...", batch) if arrow else batch + once
    order = kept + "".join(sorted(set(letters) - set(kept)))
    aligned = []
    for term, x in zip(terms, operands):
        numbers = [order.index(letter) for letter in term]
        x = x.moved(np.einsum, numbers, sorted(set(numbers)))
        aligned.append(x.moved(np.expand_dims, [i for i in range(len(order)) if i not in numbers]))
    *first, last = aligned if len(aligned) > 1 else [*aligned, tensor(1)]
    return contract(step, reduce(lambda a, b: contract(step, a, b, 0), first), last, len(order) - len(kept))


@operator("ai.onnx.ml.Scaler")
def scaler(step: Step, x: Tensor, offset: list[float], scale: list[float]) -> Tensor:
    if x.ndim > 2 and max(len(offset), len(scale)) > 1:
        raise UnsupportedError("Runtimes differ on which of three axes has the features; flatten its input.")
    y = (x - tensor(offset).spread(x.shape)) * tensor(scale).spread(x.shape)
    return replace(y, dtype=np.dtype(np.float32))


@operator("BatchNormalization")
def batch_normalization(
    step: Step,
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    centre: Tensor,
    variance: Tensor,
    epsilon: float = _EPSILON,
    momentum: float = 0.0,
    spatial: int = 1,
    is_test: int = 0,
    training_mode: int = 0,
) -> Tensor:
    if training_mode or step.outputs > 1 or (step.opset < 7 and not is_test):
        raise UnsupportedError("It is in training mode; export the model in evaluation mode.")
    squares = [to_fraction(value) + to_fraction(scalar(epsilon)) for value in variance.values.flat]
    if min(squares) <= 0:
        raise InputError("Variance plus epsilon is not positive; correct the model.")
    factors = [_inverse_root(square) for square in squares]
    if any(Fraction(factor) ** 2 * square != 1 for factor, square in zip(factors, squares)):
        step.notes.append(
            f"In node {step.name!r}, 1/sqrt(variance + epsilon) is rounded to its nearest double."
        )
    inverse = replace(variance, array=np.reshape(factors, variance.shape))
    scale, shift, centre, inverse = (
        part.reshape(*part.shape, *[1] * (x.ndim - 1 - part.ndim)) for part in (scale, shift, centre, inverse)
    )
    factor = scale * inverse
    return contract(step, x, factor, 0) + (shift - contract(step, centre, factor, 0))


def _inverse_root(square: Fraction) -> float:
    """The double nearest to 1/sqrt(square): over 100 bits of the root, and a last one for any remainder."""
    bits = 128 + square.numerator.bit_length()
    scaled = 4**bits / square
    root = math.isqrt(math.floor(scaled))
    return nearest_float(Fraction(2 * root + (root * root != scaled), 2 ** (bits + 1)))
