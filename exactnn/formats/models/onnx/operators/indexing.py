"""Operators that gather and scatter entries at constant indices."""

import numpy as np

from exactnn.errors import UnsupportedError
from exactnn.formats.limits import check_shape
from exactnn.formats.models.onnx.table import Step, operator
from exactnn.formats.models.onnx.tensor import Tensor, joined
from exactnn.network.operations import Maximum
from exactnn.numbers.floats import Array

operator("Gather")(lambda step, x, indices, axis=0: x.take(indices.values, axis))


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


def _scattered(step: Step, x: Tensor, places: tuple[Array, ...], updates: Tensor, reduction: str) -> Tensor:
    own = np.arange(x.array.size)
    targets = own.reshape(x.shape)[places].reshape(updates.shape).ravel()
    both = joined(np.concatenate, [x.reshape(-1), updates.reshape(-1)])
    destinations = np.concatenate([own, targets])
    counts = np.bincount(destinations)
    if reduction == "add" or (reduction == "mean" and x.dtype.kind == "f"):
        total = both.summed_into(destinations, x.shape)
        return total if reduction == "add" else total / counts.reshape(x.shape)
    grouped = both.take(np.argsort(destinations, kind="stable"), 0)
    if reduction == "none":
        return grouped.take(np.cumsum(counts).reshape(x.shape) - 1, 0)
    if reduction not in ("max", "min"):
        raise UnsupportedError(f"The reduction {reduction!r} is not read; rewrite it with Gather.")
    sign = 1 if reduction == "max" else -1
    return (grouped * sign).apply(Maximum(tuple(counts.tolist())), step.name, x.shape) * sign


@operator("ScatterElements", "Scatter")
def scatter_elements(
    step: Step, x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(step, x, _along(indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(step: Step, x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    return _scattered(step, x, tuple(np.moveaxis(indices.values, -1, 0)), updates, reduction)
