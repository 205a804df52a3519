"""Operators along axes: sums, extrema, their places, and softmax."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from exactnn.errors import UnsupportedError
from exactnn.formats.limits import check_weights
from exactnn.formats.models.onnx.operators.arithmetic import contract, raise_to, whole_if_integer
from exactnn.formats.models.onnx.operators.shapes import INDEX, flatten
from exactnn.formats.models.onnx.rounding import applied, softmax
from exactnn.formats.models.onnx.table import CURVED, JUMPS, LINEAR, SMOOTH, Step, operator
from exactnn.formats.models.onnx.tensor import Tensor, integers, joined, scalar, tensor, weighted_sum
from exactnn.network.activations import absolute, relu, smooth, threshold
from exactnn.network.operations import Maximum
from exactnn.numbers.floats import Array

Reduction = Callable[[Step, Tensor], Tensor]  # over the last axis


def _sum(step: Step, x: Tensor) -> Tensor:
    return weighted_sum(x, np.ones(()), 1)


def _mean(step: Step, x: Tensor) -> Tensor:
    return whole_if_integer(weighted_sum(x, np.array(Fraction(1, x.shape[-1])), 1), x.dtype)


def _largest(step: Step, x: Tensor) -> Tensor:
    if not x.shape[-1]:
        raise UnsupportedError("The extremum of no values is infinite; correct the model.")
    return x.apply(Maximum((x.shape[-1],) * math.prod(x.shape[:-1])), step.name, x.shape[:-1])


def _smallest(step: Step, x: Tensor) -> Tensor:
    return -_largest(step, -x)


def _product(step: Step, x: Tensor) -> Tensor:
    while x.shape[-1] != 1:
        if x.shape[-1] % 2 or not x.shape[-1]:
            x = joined(lambda arrays: np.concatenate(arrays, -1), [x, tensor(np.ones((*x.shape[:-1], 1)))])
        else:
            x = contract(step, x.moved(lambda a: a[..., ::2]), x.moved(lambda a: a[..., 1::2]), 0)
    return x.reshape(*x.shape[:-1])


def _reduced(step: Step, x: Tensor, axes: Any, keepdims: int, reduction: Reduction) -> Tensor:
    chosen = normalize_axis_tuple(axes, x.ndim)
    others = [axis for axis in range(x.ndim) if axis not in chosen]
    grouped = x.moved(np.transpose, [*others, *chosen])
    kept, merged = grouped.shape[: len(others)], grouped.shape[len(others) :]
    y = reduction(step, grouped.reshape(*kept, math.prod(merged)))
    return y.moved(np.expand_dims, chosen) if keepdims else y


def _reduction(name: str, reduction: Reduction, kind: str = LINEAR) -> None:
    def read(
        step: Step, x: Tensor, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        chosen = [] if axes is None else integers(axes)
        return _reduced(step, x, chosen or range(0 if noop_with_empty_axes else x.ndim), keepdims, reduction)

    operator(name, kind=kind)(read)


_reduction("ReduceSum", _sum)
_reduction("ReduceMean", _mean)
_reduction("ReduceMax", _largest)
_reduction("ReduceMin", _smallest)
_reduction("ReduceL1", lambda step, x: _sum(step, x.apply(absolute, step.name)))
_reduction("ReduceSumSquare", lambda step, x: _sum(step, raise_to(step, x, 2)), CURVED)
_reduction(
    "ReduceL2", lambda step, x: applied(step, _sum(step, raise_to(step, x, 2)), smooth("sqrt")), SMOOTH
)
_reduction("ReduceProd", _product, CURVED)
operator("GlobalAveragePool")(lambda step, x: _reduced(step, x, range(2, x.ndim), 1, _mean))
operator("GlobalMaxPool")(lambda step, x: _reduced(step, x, range(2, x.ndim), 1, _largest))


def along(x: Tensor, axis: int, matrix: Array) -> Tensor:
    """The matrix times each line of x along the axis."""
    lines = x.moved(np.moveaxis, axis, -1).moved(np.expand_dims, -2)
    return weighted_sum(lines, matrix, 1).moved(np.moveaxis, -1, axis)


@operator("CumSum")
def cumulative_sum(step: Step, x: Tensor, axis: Any, exclusive: int = 0, reverse: int = 0) -> Tensor:
    size = x.shape[scalar(axis)]
    check_weights(size * size)
    earlier = np.tri(size, k=-bool(exclusive), dtype=bool)
    return along(x, scalar(axis), earlier.T if reverse else earlier)


def _winner(step: Step, x: Tensor, last: int = 0) -> Tensor:
    """1 at the first (or last) largest entry along the last axis, and 0 elsewhere."""
    ties = (x - _largest(step, x).moved(np.expand_dims, -1)).apply(threshold, step.name)
    return (ties - cumulative_sum(step, ties, -1, exclusive=1, reverse=last)).apply(relu, step.name)


@operator("ArgMax", kind=JUMPS)
def arg_max(step: Step, x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    def place(step: Step, lines: Tensor) -> Tensor:
        return weighted_sum(_winner(step, lines, select_last_index), np.arange(lines.shape[-1]), 1)

    return replace(_reduced(step, x, axis, keepdims, place), dtype=INDEX)


operator("ArgMin", kind=JUMPS)(lambda step, x, **attributes: arg_max(step, -x, **attributes))


def _normalisation(name: str, kind: str, normalise: Callable[[Step, Tensor], Tensor]) -> None:
    def read(step: Step, x: Tensor, axis: int | None = None) -> Tensor:
        if step.opset < 13:  # over all axes from this one on
            return normalise(step, flatten(step, x, 1 if axis is None else axis)).reshape(*x.shape)
        axis = -1 if axis is None else axis
        return normalise(step, x.moved(np.moveaxis, axis, -1)).moved(np.moveaxis, -1, axis)

    operator(name, kind=kind)(read)


_normalisation("Softmax", SMOOTH, softmax)
_normalisation("LogSoftmax", SMOOTH, lambda step, x: applied(step, softmax(step, x), smooth("log")))
_normalisation("Hardmax", JUMPS, _winner)


@operator("TopK")
def top_k(step: Step, x: Tensor, k: Any, axis: int = -1, largest: int = 1, sorted: int = 1) -> Tensor:
    """The values, by odd-even transposition sort. The smaller of a pair is its sum less the larger."""
    sign, size = 1 if largest else -1, x.shape[axis]
    if not 0 <= scalar(k) <= size or (not sorted and scalar(k) > 1):
        raise UnsupportedError(
            f"It needs a k from 0 to {size}, and sorted=1 for its order to be defined; set them."
        )
    check_weights(10 * size**2 * x.array.size)
    lines = x.moved(np.moveaxis, axis, -1) * sign
    for sweep in range(size):
        firsts = np.arange(sweep % 2, size - 1, 2)
        if len(firsts):
            pairs = lines.take(firsts[:, None] + (0, 1), -1)
            larger = _largest(step, pairs)
            order = np.arange(size)
            order[firsts], order[firsts + 1] = size + np.arange(2 * len(firsts)).reshape(2, -1)
            parts = [lines, larger, _sum(step, pairs) - larger]
            lines = joined(partial(np.concatenate, axis=-1), parts).take(order, -1)
    return lines.take(np.arange(size)[: scalar(k)], -1).moved(np.moveaxis, -1, axis) * sign
