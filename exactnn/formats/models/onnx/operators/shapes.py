"""Operators that make constants or move entries."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.limits import check_shape
from exactnn.formats.models.onnx.table import CONSTANTS, Step, operator
from exactnn.formats.models.onnx.tensor import Tensor, integers, joined, scalar, tensor
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import rationals
from exactnn.numbers.rational import to_fraction

INDEX = np.dtype(np.int64)


@operator("Constant", kind=CONSTANTS)
def constant(step: Step, **attributes: Any) -> Tensor:
    [(name, value)] = attributes.items()
    if isinstance(value, Tensor):
        return value
    types = {"value_float": np.dtype(np.float32), "value_int": INDEX}
    return replace(tensor(value), dtype=types[name.removesuffix("s")])


@operator("ConstantOfShape", kind=CONSTANTS)
def constant_of_shape(step: Step, shape: Tensor, value: Tensor | None = None) -> Tensor:
    return (value or Tensor(np.zeros(1), dtype=np.dtype(np.float32))).reshape().spread(integers(shape))


@operator("Range", kind=CONSTANTS)
def arange(step: Step, start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    first, last, stride = (to_fraction(scalar(part)) for part in (start, limit, delta))
    count = max(0, math.ceil((last - first) / stride))
    check_shape([count])
    return Tensor(rationals([first + index * stride for index in range(count)]))


@operator("Shape")
def shape_of(step: Step, x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return Tensor(np.array(x.shape[start:end], INDEX), dtype=INDEX)


operator("Size")(lambda step, x: Tensor(np.array(x.array.size), dtype=INDEX))
operator("Identity")(lambda step, x: x)
operator("Transpose")(lambda step, x, perm=None: x.moved(np.transpose, perm))
operator("Unsqueeze")(lambda step, x, axes: x.moved(np.expand_dims, integers(axes)))
operator("Expand")(lambda step, x, shape: x.spread(np.broadcast_shapes(x.shape, integers(shape))))
operator("Concat")(lambda step, *parts, axis=1: joined(lambda arrays: np.concatenate(arrays, axis), parts))


@operator("Squeeze")
def squeeze(step: Step, x: Tensor, axes: Any = None) -> Tensor:
    chosen = None if axes is None else tuple(integers(axes))
    if chosen == () and 1 in x.shape:
        raise UnsupportedError("Its list of axes is empty, which runtimes read as none or as all; name them.")
    return x.moved(np.squeeze, chosen)


@operator("Dropout")
def dropout(
    step: Step, x: Tensor, ratio: Any = None, training: Tensor | None = None, seed: int = 0, is_test: int = 0
) -> list[Tensor]:
    is_training = scalar(training) if training else step.opset < 7 and not is_test
    if is_training and (ratio is None or scalar(ratio)):
        raise UnsupportedError("It is in training mode, so random; export the model in evaluation mode.")
    return [x, Tensor(np.ones(x.shape, bool), dtype=np.dtype(bool))]


@operator("Flatten")
def flatten(step: Step, x: Tensor, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Reshape")
def reshape(step: Step, x: Tensor, shape: Any, allowzero: int = 0) -> Tensor:
    return x.reshape(*(size if size or allowzero else x.shape[i] for i, size in enumerate(integers(shape))))


@operator("Tile")
def tile(step: Step, x: Tensor, repeats: Tensor) -> Tensor:
    check_shape(size * count for size, count in zip(x.shape, integers(repeats), strict=True))
    return x.moved(np.tile, integers(repeats))


@operator("Slice")
def sliced(step: Step, x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    firsts = integers(starts)
    chosen = range(len(firsts)) if axes is None else integers(axes)
    strides = [1] * len(firsts) if steps is None else integers(steps)
    slices = [slice(None)] * x.ndim
    for axis, start, end, stride in zip(chosen, firsts, integers(ends), strides, strict=True):
        if slices[axis] != slice(None) or (stride < 0 and end in (2**31 - 1, 2**63 - 1)):
            raise UnsupportedError(
                "It names an axis twice, or steps backward to the largest integer; runtimes differ on these."
            )
        slices[axis] = slice(max(start, -x.shape[axis]), end, stride)
    return x.moved(lambda array: array[tuple(slices)])


@operator("Split")
def split_up(step: Step, x: Tensor, split: Any = None, axis: int = 0, num_outputs: int = 0) -> list[Tensor]:
    if num_outputs not in (0, step.outputs) or (split is not None and len(integers(split)) != step.outputs):
        raise InputError(
            f"It does not have {step.outputs} parts, one for each output; export the model again."
        )
    sizes = [-(-x.shape[axis] // step.outputs)] * step.outputs if split is None else integers(split)
    if split is not None and (sum(sizes) != x.shape[axis] or min(sizes) < 0):
        raise InputError(f"Its parts do not add up to {x.shape[axis]}; export the model again.")
    return [replace(x, array=part) for part in np.split(x.array, np.cumsum(sizes[:-1], dtype=int), axis)]


@operator("Trilu")
def triangular(step: Step, x: Tensor, k: Any = None, upper: int = 1) -> Tensor:
    kept = (np.triu if upper else np.tril)(np.ones(x.shape[-2:], bool), 0 if k is None else scalar(k))
    return joined(lambda arrays: np.where(kept, *arrays), [x, tensor(0)])


@operator("DepthToSpace")
def depth_to_space(step: Step, x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, _, h, w), b = x.shape, blocksize
    depth, order = {"DCR": ((b, b, -1), (0, 3, 4, 1, 5, 2)), "CRD": ((-1, b, b), (0, 1, 4, 2, 5, 3))}[mode]
    return x.reshape(n, *depth, h, w).moved(np.transpose, order).reshape(n, -1, h * b, w * b)


@operator("SpaceToDepth")
def space_to_depth(step: Step, x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    order = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}[mode]
    return x.reshape(n, c, h // b, b, w // b, b).moved(np.transpose, order).reshape(n, -1, h // b, w // b)


@operator("Pad")
def pad(
    step: Step, x: Tensor, pads: Any, value: Any = None, axes: Any = None, mode: Any = "constant"
) -> Tensor:
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else integers(axes)] = np.reshape(integers(pads), (2, -1)).T
    check_shape(size + max(lo, 0) + max(hi, 0) for size, (lo, hi) in zip(x.shape, widths.tolist()))

    def cropped(a: Array) -> Array:
        return a[tuple(slice(max(-lo, 0), max(0, n + min(hi, 0))) for n, (lo, hi) in zip(a.shape, widths))]

    if mode in ("reflect", "edge", "wrap"):
        return x.moved(cropped).moved(np.pad, widths.clip(0), mode)
    if mode != "constant":
        raise UnsupportedError(f"The mode {mode!r} is not read; use constant, reflect, edge or wrap.")
    filler = tensor(0 if value is None else value).reshape()
    return joined(lambda pair: cropped(np.pad(pair[0], widths.clip(0), constant_values=pair[1])), [x, filler])


@operator("CenterCropPad")
def center_crop_pad(step: Step, x: Tensor, shape: Tensor, axes: Any = None) -> Tensor:
    chosen = range(x.ndim) if axes is None else axes
    growth = [size - x.shape[axis] for axis, size in zip(chosen, integers(shape), strict=True)]
    before = [int(total / 2) for total in growth]
    return pad(step, x, [*before, *np.subtract(growth, before)], axes=list(chosen))


@operator("Compress")
def compress(step: Step, x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    return x.moved(lambda array: np.compress(condition.values, array, axis))


@operator("ReverseSequence")
def reverse_sequence(
    step: Step, x: Tensor, lengths: Tensor, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    places = list(np.indices(x.shape, sparse=True))
    time, length = places[time_axis], lengths.values[places[batch_axis]]
    places[time_axis] = np.where(time < length, length - 1 - time, time)
    return x.moved(lambda array: array[tuple(places)])


@operator("NonZero", kind=CONSTANTS)
def nonzero(step: Step, x: Tensor) -> Tensor:
    return Tensor(np.argwhere(x.values).T, dtype=INDEX)


@operator("EyeLike")
def eye_like(step: Step, x: Tensor, k: int = 0, dtype: int = 0) -> Tensor:
    rows, columns = x.shape
    return Tensor(np.eye(rows, columns, k), dtype=tensor_dtype_to_np_dtype(dtype) if dtype else None)


@operator("OneHot", kind=CONSTANTS)
def one_hot(step: Step, indices: Tensor, depth: Tensor, values: Tensor, axis: int = -1) -> Tensor:
    [size] = integers(depth)
    check_shape([*indices.shape, size])
    offsets = np.reshape(integers(indices), (*indices.shape, 1)) - np.arange(size)
    return values.take(np.moveaxis(np.isin(offsets, (0, -size)), -1, axis).astype(int), 0)
