"""Casts, rounding and quantisation. A quantised signal is a staircase, so it is read exactly."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from exactnn.errors import UnsupportedError
from exactnn.formats.models.onnx.operators.arithmetic import matmul, per_unit
from exactnn.formats.models.onnx.operators.units import ROUNDS, TRUTH
from exactnn.formats.models.onnx.operators.windows import conv
from exactnn.formats.models.onnx.table import CONSTANTS, JUMPS, Step, operator
from exactnn.formats.models.onnx.tensor import Tensor, broadcast, is_integer, tensor
from exactnn.network.activations import piecewise
from exactnn.numbers.matrix import rationals
from exactnn.numbers.rational import nearest_float, to_fraction
from exactnn.piecewise.piecewise import Piecewise


@operator("Cast")
def cast(step: Step, x: Tensor, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _converted(step, x, tensor_dtype_to_np_dtype(to))


@operator("CastLike")
def cast_like(step: Step, x: Tensor, like: Tensor, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _converted(step, x, like.dtype)


def _converted(step: Step, x: Tensor, dtype: np.dtype) -> Tensor:
    """A cast among the usual floats rounds a stored weight; a computed value stays a real number."""
    if dtype == x.dtype:
        return x
    if dtype == TRUTH:
        nonzero = piecewise(Piecewise.linear([0], [(0, 1), (0, 1)], [0]), "comparison")
        return replace(x.apply(nonzero, step.name), dtype=dtype)
    if dtype.kind in "iu" and (x.dtype == TRUTH or is_integer(x.dtype)):
        if x.source is None or np.can_cast(x.dtype, dtype):
            return replace(x, dtype=dtype)
    elif dtype.kind in "iu":
        return replace(_whole(x, math.trunc), dtype=dtype)
    if dtype.name not in ("float16", "bfloat16", "float32", "float64"):
        raise UnsupportedError(f"A cast of {x.dtype} to {dtype} is not read; export the model without it.")
    if x.source is None and (is_integer(x.dtype) or dtype.itemsize <= x.dtype.itemsize):
        x = _in_floats(x, dtype)
    return replace(x, dtype=dtype)


def _in_floats(x: Tensor, dtype: np.dtype) -> Tensor:
    floats = np.vectorize(nearest_float)(x.values) if x.values.dtype == object else x.values
    return Tensor(floats.astype(dtype).astype(np.float64))


def _whole(x: Tensor, rounding: Callable[[Fraction], int]) -> Tensor:
    """Sizes are computed so. In float32, 10 times 0.7 is 7, but the exact product lies just below."""
    x.constant(ROUNDS)
    exact, in_floats = (
        [rounding(to_fraction(value)) for value in y.values.flat] for y in (x, _in_floats(x, x.dtype))
    )
    if exact != in_floats:
        raise UnsupportedError(
            "It rounds a computed constant to one integer exactly and to another in floats; "
            "export the model with fixed shapes and folded constants."
        )
    return Tensor(rationals(exact).reshape(x.shape))


operator("Floor", kind=CONSTANTS)(lambda step, x: _whole(x, math.floor))
operator("Ceil", kind=CONSTANTS)(lambda step, x: _whole(x, math.ceil))


def _per_axis(parameter: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or zero point, shaped so that it broadcasts to x."""
    if parameter.array.size == 1:
        return parameter.reshape()
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    if zero is None or (x.source is None and x.array.dtype.kind == "i"):
        return x if zero is None else Tensor(np.asarray(x.array - zero.values))
    return x - zero


@operator("DequantizeLinear")
def dequantize(
    step: Step,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    y = _centred(x, zero and _per_axis(zero, x, axis, block_size)) * _per_axis(scale, x, axis, block_size)
    return replace(y, dtype=tensor_dtype_to_np_dtype(output_dtype) if output_dtype else scale.dtype)


@operator("QuantizeLinear", kind=JUMPS)
def quantize(
    step: Step,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Tensor:
    dtype = zero.dtype if zero else tensor_dtype_to_np_dtype(output_dtype) if output_dtype else np.dtype("u1")
    bits = int(dtype.name.partition("int")[2] or 0)
    if not 0 < bits <= (8 if x.source is not None else 32):
        raise UnsupportedError(f"Quantising to {dtype} is not read; use integers of at most 8 bits.")
    low = 0 if dtype.name.startswith("u") else -(2 ** (bits - 1))
    high = low + 2**bits - 1
    scaled = x / _per_axis(scale, x, axis, block_size)
    zeros = broadcast(_per_axis(zero or tensor(0), x, axis, block_size), x)[0].values.ravel().tolist()
    if x.source is None:
        # A stored weight has the level that a runtime gives it, by a division in floats.
        scaled = _in_floats(scaled, scale.dtype) if scale.dtype == np.float32 else scaled
        levels = [min(max(round(to_fraction(v)) + z, low), high) for v, z in zip(scaled.array.flat, zeros)]
        return Tensor(np.reshape(levels, x.shape), dtype=dtype)
    stairs = {z: staircase(low - z, high - z, z) for z in set(zeros)}
    step.notes.append(
        "Quantisers are read as exact staircases; a runtime's integer kernels may round or saturate otherwise."
    )
    return replace(scaled.apply(per_unit("quantize", [stairs[z] for z in zeros]), step.name), dtype=dtype)


def staircase(low: int, high: int, offset: int) -> Piecewise:
    """offset + the nearest integer from low to high, with ties to even."""
    ties = [level + Fraction(1, 2) for level in range(low, high)]
    levels = [(0, level + offset) for level in range(low, high + 1)]
    return Piecewise.linear(ties, levels, [round(tie) + offset for tie in ties])


@operator("MatMulInteger")
def matmul_integer(
    step: Step, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a_zero = a_zero.reshape(-1, 1) if a_zero and a_zero.ndim == 1 < a.ndim else a_zero
    return replace(matmul(step, _centred(a, a_zero), _centred(b, b_zero)), dtype=np.dtype(np.int32))


@operator("ConvInteger")
def conv_integer(
    step: Step,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    kernels = _centred(w, w_zero and _per_axis(w_zero, w, 0, 0))
    return replace(conv(step, _centred(x, x_zero), kernels, **attributes), dtype=np.dtype(np.int32))


@operator("QLinearMatMul", kind=JUMPS)
def quantized_matmul(step: Step, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    product = matmul_integer(step, a, b, a_zero, b_zero) * a_scale.reshape() * b_scale
    return quantize(step, product, scale.reshape(), zero)


@operator("QLinearConv", kind=JUMPS)
def quantized_conv(step: Step, *inputs: Tensor, **attributes: Any) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *biases = inputs
    y = conv_integer(step, x, w, x_zero, w_zero, **attributes)
    y = sum((_per_axis(bias, y, 1, 0) for bias in biases), y)
    return quantize(step, y * x_scale * _per_axis(w_scale, y, 1, 0), scale, zero)
