"""Operators over sliding windows: convolution and pooling. A convolution stays one, and so does an average."""

import math
from functools import reduce
from typing import Any

import numpy as np

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.limits import check_convolution, check_shape
from exactnn.formats.models.onnx.table import Step, operator
from exactnn.formats.models.onnx.tensor import Shape, Tensor, image, integers
from exactnn.formats.models.sliding import Sliding, windows_of
from exactnn.network.activations import absolute
from exactnn.network.operations import Maximum
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix, as_fmpq, by_runs, rationals
from exactnn.numbers.windows import Windows


def _windows(x: Tensor, windows: Windows) -> tuple[Tensor, Array]:
    """The entries by (batch, channel, window, kernel entry), and which of them are not padding."""
    return x.reshape(*x.shape[:2], -1).take(windows.reading.clip(0), 2), windows.reading >= 0


def _convolved(x: Tensor, windows: Windows, kernels: Array, bias: Tensor | None = None) -> Tensor:
    """The kernels are by (group, output channel, input channel, entry)."""
    groups, outputs, inputs, _ = kernels.shape
    if groups * inputs != x.shape[1]:
        raise InputError(f"Its kernels take {groups * inputs} channels, not {x.shape[1]}; correct the model.")
    convolution = Convolution(windows, rationals(np.ascontiguousarray(kernels)), samples=x.shape[0])
    check_convolution(convolution)
    is_zero = 0 in convolution.shape or not convolution.kernel.any()
    matrix = Matrix.zeros(*convolution.shape) if is_zero else convolution
    y = Tensor.of(image(x.signal, matrix), convolution.output_shape)
    return y if bias is None else y + bias.reshape(groups * outputs, *[1] * len(windows.outputs))


def window_sums(x: Tensor, windows: Windows) -> Tensor:
    """For each channel apart."""
    check_shape([x.shape[1], *windows.kernel])
    return _convolved(x, windows, np.ones((x.shape[1], 1, 1, math.prod(windows.kernel))))


def window_means(x: Tensor, windows: Windows, ends: Shape | None) -> Tensor:
    """The padding counts, as far as these ends, if they are given."""
    counts = []
    for axis, (size, count, kernel, stride, dilation, before) in enumerate(windows.axes):
        places = np.arange(count)[:, None] * stride + np.arange(kernel) * dilation - before
        counts.append(((places >= 0) & (places < size) if ends is None else places < ends[axis]).sum(1))
    shares = by_runs(lambda count: 1 / as_fmpq(count), reduce(np.multiply.outer, counts))
    return window_sums(x, windows) * shares


def _sliding(w: Tensor, attributes: dict[str, Any]) -> Sliding:
    if tuple(attributes.pop("kernel_shape", w.shape[2:])) != w.shape[2:]:
        raise InputError("Its kernel_shape is not that of its weights; correct the model.")
    return Sliding(w.shape[2:], **attributes)


@operator("Conv")
def conv(
    step: Step, x: Tensor, w: Tensor, bias: Tensor | None = None, group: int = 1, **sliding: Any
) -> Tensor:
    windows, _ = _sliding(w, sliding).windows(x.shape[2:])
    return _convolved(x, windows, w.values.reshape(group, w.shape[0] // group, w.shape[1], -1), bias)


@operator("ConvTranspose")
def conv_transpose(
    step: Step,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    output_padding: Shape = (),
    output_shape: Shape = (),
    **attributes: Any,
) -> Tensor:
    sliding, axes = _sliding(w, attributes), []
    for axis, (size, kernel, stride, dilation, before, after) in enumerate(sliding.axes(x.shape[2:])):
        extra = output_padding[axis] if output_padding else 0
        full = (size - 1) * stride + (kernel - 1) * dilation + 1 + extra
        count = full - before - after
        if output_shape or sliding.auto_pad.startswith("SAME"):
            count = output_shape[axis + 2 - x.ndim] if output_shape else size * stride
            before = sliding.before(max(0, full - count))
        axes.append((size, count, kernel, stride, dilation, before))
    kernels = w.values.reshape(group, w.shape[0] // group, w.shape[1], -1).swapaxes(1, 2)
    return _convolved(x, windows_of(axes, transposed=True), kernels, bias)


@operator("MaxPool")
def max_pool(step: Step, x: Tensor, storage_order: int = 0, **sliding: Any) -> Tensor:
    windows, _ = Sliding(**sliding).windows(x.shape[2:])
    entries, inside = _windows(x, windows)
    groups = Maximum(tuple(inside.sum(1).tolist()) * math.prod(x.shape[:2]))
    return entries.moved(lambda a: a[:, :, inside]).apply(groups, step.name, (*x.shape[:2], *windows.outputs))


@operator("AveragePool")
def average_pool(step: Step, x: Tensor, count_include_pad: int = 0, **sliding: Any) -> Tensor:
    windows, ends = Sliding(**sliding).windows(x.shape[2:])
    return window_means(x, windows, ends if count_include_pad else None)


@operator("LpPool")
def norm_pool(step: Step, x: Tensor, p: float = 2, **sliding: Any) -> Tensor:
    if p != 1:
        raise UnsupportedError(
            "It is read only with p = 1, where it is piecewise linear; pool in another way."
        )
    return window_sums(x.apply(absolute, step.name), Sliding(**sliding).windows(x.shape[2:])[0])


operator("GlobalLpPool")(lambda step, x, p=2: norm_pool(step, x, p, kernel_shape=x.shape[2:]))


@operator("Col2Im")
def fold(step: Step, x: Tensor, image_shape: Tensor, block_shape: Tensor, **sliding: Any) -> Tensor:
    sizes, kernel = tuple(integers(image_shape)), tuple(integers(block_shape))
    shape = (x.shape[0], x.shape[1] // math.prod(kernel), *sizes)
    check_shape(shape)
    numbers = Tensor(np.arange(math.prod(shape)).reshape(shape))
    places, inside = _windows(numbers, Sliding(kernel, **sliding).windows(sizes)[0])
    columns = x.reshape(*shape[:2], *inside.T.shape).moved(np.swapaxes, 2, 3)
    return columns.moved(lambda a: a[:, :, inside]).summed_into(places.array[:, :, inside], shape)
