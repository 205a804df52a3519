"""Operators over sliding windows: convolution and pooling. Their matrices are sparse from the start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exactnn.errors import InputError
from exactnn.exact.matrix import as_fmpq
from exactnn.formats.limits import MAX_WEIGHTS, check_shape
from exactnn.formats.onnx.table import Step, operator
from exactnn.formats.onnx.tensor import Array, Shape, Tensor, integers, weighted_sum
from exactnn.network.operations import Maximum


@dataclass(frozen=True)
class Sliding:
    """The attributes that place the windows."""

    kernel_shape: Shape
    strides: Shape = ()
    dilations: Shape = ()
    pads: Shape = ()
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0

    def axes(self, sizes: Shape) -> list[tuple[int, ...]]:
        """For each axis: its size, the kernel, stride and dilation, and the padding before and after."""
        rank = len(sizes)
        pads = self.pads if self.pads and self.auto_pad == "NOTSET" else [0] * 2 * rank
        steps = [self.kernel_shape, self.strides or [1] * rank, self.dilations or [1] * rank]
        known = self.auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        if not known or min(map(min, steps)) < 1:
            raise InputError("Its kernel, strides, dilations or auto_pad are invalid; correct the model.")
        return list(zip(sizes, *steps, pads[:rank], pads[rank:], strict=True))

    def before(self, padding: int) -> int:
        """The part of an automatic padding that comes first."""
        return padding // 2 if self.auto_pad == "SAME_UPPER" else padding - padding // 2

    def positions(self, sizes: Shape) -> tuple[list[Array], list[int]]:
        """For each axis, the position that each (window, kernel entry) reads, and where the padding ends."""
        tables, ends = [], []
        for size, kernel, stride, dilation, before, after in self.axes(sizes):
            span = (kernel - 1) * dilation + 1
            if self.auto_pad.startswith("SAME"):
                padding = max(0, (size - 1) // stride * stride + span - size)
                before, after = self.before(padding), padding - self.before(padding)
            count, rest = divmod(size + before + after - span, stride)
            # A last, partial window counts only if it starts before the padding at the end.
            partial = self.ceil_mode and self.auto_pad == "NOTSET" and rest > 0
            count += 1 + bool(partial)
            if self.ceil_mode and (count - 1) * stride >= size + before:
                count -= 1
            check_shape([count, kernel], MAX_WEIGHTS)
            tables.append(np.arange(count)[:, None] * stride + np.arange(kernel) * dilation - before)
            ends.append(size + after)
        return tables, ends


def _grid(tables: Sequence[Array]) -> list[Array]:
    """Tables of (window, kernel entry) for each axis, broadcast to one shape (all windows, all entries)."""
    rank = len(tables)
    shape = [table.shape[side] for side in (0, 1) for table in tables]
    check_shape(shape, MAX_WEIGHTS)
    spread = (
        np.expand_dims(t, [i for i in range(2 * rank) if i % rank != axis]) for axis, t in enumerate(tables)
    )
    flat = (math.prod(shape[:rank]), math.prod(shape[rank:]))
    return [np.broadcast_to(table, shape).reshape(flat) for table in spread]


def _windows(x: Tensor, tables: Sequence[Array]) -> tuple[Tensor, Array]:
    """The entries by (batch, channel, window, kernel entry), and which of them are not padding."""
    sizes, grid = x.shape[2:], _grid(tables)
    inside = np.all([(places >= 0) & (places < size) for places, size in zip(grid, sizes)], axis=0)
    return x.reshape(*x.shape[:2], -1).take(np.ravel_multi_index(grid, sizes, mode="clip"), 2), inside


def _convolved(x: Tensor, tables: Sequence[Array], kernels: Array, bias: Tensor | None) -> Tensor:
    """The kernels are by (group, output channel, input channel, entry)."""
    groups, outputs, inputs, entries = kernels.shape
    if groups * inputs != x.shape[1]:
        raise InputError(f"Its kernels take {groups * inputs} channels, not {x.shape[1]}; correct the model.")
    windows, inside = _windows(x, tables)
    check_shape([x.shape[0], len(inside), *kernels.shape], MAX_WEIGHTS)
    windows = windows.reshape(x.shape[0], groups, 1, inputs, len(inside), entries).moved(np.swapaxes, 3, 4)
    y = weighted_sum(windows, np.where(inside[:, None], kernels[:, :, None], 0), 2)
    y = y.reshape(x.shape[0], groups * outputs, *map(len, tables))
    return y if bias is None else y + bias.reshape(groups * outputs, *[1] * len(tables))


def _sliding(w: Tensor, attributes: dict[str, Any]) -> Sliding:
    if tuple(attributes.pop("kernel_shape", w.shape[2:])) != w.shape[2:]:
        raise InputError("Its kernel_shape is not that of its weights; correct the model.")
    return Sliding(w.shape[2:], **attributes)


@operator("Conv")
def conv(
    step: Step, x: Tensor, w: Tensor, bias: Tensor | None = None, group: int = 1, **sliding: Any
) -> Tensor:
    tables, _ = _sliding(w, sliding).positions(x.shape[2:])
    return _convolved(x, tables, w.values.reshape(group, w.shape[0] // group, w.shape[1], -1), bias)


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
    sliding, tables = _sliding(w, attributes), []
    for axis, (size, kernel, stride, dilation, before, after) in enumerate(sliding.axes(x.shape[2:])):
        full = (
            (size - 1) * stride
            + (kernel - 1) * dilation
            + 1
            + (output_padding[axis] if output_padding else 0)
        )
        count = full - before - after
        if output_shape or sliding.auto_pad.startswith("SAME"):
            count = output_shape[axis + 2 - x.ndim] if output_shape else size * stride
            before = sliding.before(max(0, full - count))
        check_shape([count, kernel], MAX_WEIGHTS)
        source, rest = np.divmod(np.arange(count)[:, None] + before - np.arange(kernel) * dilation, stride)
        tables.append(np.where(rest == 0, source, -1))
    kernels = w.values.reshape(group, w.shape[0] // group, w.shape[1], -1).swapaxes(1, 2)
    return _convolved(x, tables, kernels, bias)


@operator("MaxPool")
def max_pool(step: Step, x: Tensor, storage_order: int = 0, **sliding: Any) -> Tensor:
    tables, _ = Sliding(**sliding).positions(x.shape[2:])
    windows, inside = _windows(x, tables)
    groups = Maximum(tuple(inside.sum(1).tolist()) * math.prod(x.shape[:2]))
    return windows.moved(lambda a: a[:, :, inside]).apply(
        groups, step.name, (*x.shape[:2], *map(len, tables))
    )


@operator("AveragePool")
def average_pool(step: Step, x: Tensor, count_include_pad: int = 0, **sliding: Any) -> Tensor:
    tables, ends = Sliding(**sliding).positions(x.shape[2:])
    windows, inside = _windows(x, tables)
    padded = np.all([places < end for places, end in zip(_grid(tables), ends)], axis=0)
    shares = 1 / as_fmpq((padded if count_include_pad else inside).sum(1, keepdims=True))
    return weighted_sum(windows, np.where(inside, shares, 0), 1).reshape(*x.shape[:2], *map(len, tables))


@operator("Col2Im")
def fold(step: Step, x: Tensor, image_shape: Tensor, block_shape: Tensor, **sliding: Any) -> Tensor:
    sizes, kernel = integers(image_shape), integers(block_shape)
    shape = (x.shape[0], x.shape[1] // math.prod(kernel), *sizes)
    check_shape(shape)
    image = Tensor(np.arange(math.prod(shape)).reshape(shape))
    places, inside = _windows(image, Sliding(kernel, **sliding).positions(sizes)[0])
    columns = x.reshape(*shape[:2], *inside.T.shape).moved(np.swapaxes, 2, 3)
    return columns.moved(lambda a: a[:, :, inside]).summed_into(places.array[:, :, inside], shape)
