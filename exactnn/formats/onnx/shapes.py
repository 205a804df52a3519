"""Operators that make constants or move entries."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from exactnn.errors import InputError, UnsupportedError
from exactnn.exact.matrix import rationals
from exactnn.exact.rational import to_fraction
from exactnn.formats.limits import check_shape
from exactnn.formats.onnx.table import CONSTANTS, Step, operator
from exactnn.formats.onnx.tensor import Array, Tensor, integers, joined, scalar, tensor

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
operator("Squeeze")(lambda step, x, axes=None: x.moved(np.squeeze, axes and tuple(integers(axes))))
operator("Expand")(lambda step, x, shape: x.spread(np.broadcast_shapes(x.shape, integers(shape))))
operator("Concat")(lambda step, *parts, axis=1: joined(lambda arrays: np.concatenate(arrays, axis), parts))
operator("Gather")(lambda step, x, indices, axis=0: x.take(indices.values, axis))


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
        slices[axis] = slice(max(start, -x.shape[axis]), end, stride)
    return x.moved(lambda array: array[tuple(slices)])


@operator("Split")
def split_up(step: Step, x: Tensor, split: Any = None, axis: int = 0, num_outputs: int = 0) -> list[Tensor]:
    sizes = [-(-x.shape[axis] // step.outputs)] * step.outputs if split is None else integers(split)
    if split is not None and (sum(sizes) != x.shape[axis] or min(sizes) < 0):
        raise InputError(f"Its parts do not add up to {x.shape[axis]}; export the model again.")
    return [replace(x, array=part) for part in np.split(x.array, np.cumsum(sizes[:-1], dtype=int), axis)]


def _along(indices: Tensor, axis: int) -> tuple[Array, ...]:
    """Each entry's own place, but along the axis the place that it names."""
    places = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices.values
    return tuple(places)


@operator("GatherElements")
def gather_elements(step: Step, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x.moved(lambda array: array[_along(indices, axis)])


@operator("GatherND")
def gather_nd(step: Step, x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    check_shape([*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]])
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x.moved(lambda array: array[(*batches, *np.moveaxis(indices.values, -1, 0))])


def _scattered(x: Tensor, places: tuple[Array, ...], updates: Tensor, reduction: str) -> Tensor:
    if reduction == "add":
        return x + updates.summed_into(np.arange(x.array.size).reshape(x.shape)[places], x.shape)
    if reduction != "none":
        raise UnsupportedError(f"The reduction {reduction!r} is not read; rewrite it with Gather.")

    def overwrite(arrays: list[Array]) -> Array:
        result = arrays[0].astype(np.result_type(*arrays))
        result[places] = arrays[1]
        return result

    return joined(overwrite, [x, updates])


@operator("ScatterElements", "Scatter")
def scatter_elements(
    step: Step, x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(x, _along(indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(step: Step, x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    return _scattered(x, tuple(np.moveaxis(indices.values, -1, 0)), updates, reduction)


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
    check_shape(x.shape + widths.sum(1))
    x = x.moved(
        lambda a: a[tuple(slice(max(-lo, 0), n + min(hi, 0)) for n, (lo, hi) in zip(a.shape, widths))]
    )
    widths = widths.clip(0)
    if mode in ("reflect", "edge", "wrap"):
        return x.moved(np.pad, widths, mode)
    if mode != "constant":
        raise UnsupportedError(f"The mode {mode!r} is not read; use constant, reflect, edge or wrap.")
    filler = tensor(0 if value is None else value).reshape()
    return joined(lambda arrays: np.pad(arrays[0], widths, constant_values=arrays[1]), [x, filler])
