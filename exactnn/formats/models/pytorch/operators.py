"""PyTorch's operators in terms of the ONNX reader's. A reader takes every argument of the schema, in order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx.helper import np_dtype_to_tensor_dtype

import exactnn.formats.models.onnx.interpreter  # noqa: F401 (fills the table)
from exactnn.errors import UnsupportedError
from exactnn.formats.models.onnx.operators.arithmetic import per_unit
from exactnn.formats.models.onnx.operators.casts import staircase
from exactnn.formats.models.onnx.operators.reductions import along
from exactnn.formats.models.onnx.operators.resizing import interpolated, origins_of
from exactnn.formats.models.onnx.operators.units import TRUTH
from exactnn.formats.models.onnx.operators.windows import window_means, window_sums
from exactnn.formats.models.onnx.table import OPERATORS, Step
from exactnn.formats.models.onnx.tensor import Tensor, broadcast, scalar, tensor
from exactnn.formats.models.sliding import windows_of
from exactnn.network import activations
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piecewise

Sizes = Sequence[int]
Operand = Tensor | float
_SOFTPLUS_THRESHOLD = 20  # PyTorch's default


@dataclass(frozen=True)
class Call:
    """The result that is being read: its shape, its type, and its place among the operator's results."""

    step: Step
    shape: tuple[int, ...]
    dtype: np.dtype
    index: int

    def __call__(self, operator: str, *operands: object, **attributes: object) -> Tensor:
        """An ONNX operator."""
        tensors = [None if x is None else tensor(x) for x in operands]
        typed = [replace(x, dtype=np.dtype(float)) if x and x.dtype is None else x for x in tensors]
        return OPERATORS[operator].read(self.step, *typed, **attributes)


def numpy_type(dtype: torch.dtype) -> np.dtype:
    """Floats stand for real numbers, so one type serves for all."""
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize < 2):
        raise UnsupportedError(f"The module computes in {dtype}, which is not read; use ordinary floats.")
    return np.dtype(float) if dtype.is_floating_point else torch.empty(0, dtype=dtype).numpy().dtype


def cast(call: Call, x: Tensor) -> Tensor:
    return call("Cast", x, to=np_dtype_to_tensor_dtype(call.dtype))


def _truth(call: Call, x: Operand) -> Tensor:
    return call("Cast", x, to=np_dtype_to_tensor_dtype(TRUTH))


def _are_truths(*operands: Operand) -> bool:
    return all(isinstance(x, bool) or tensor(x).dtype == TRUTH for x in operands)


def _logic(operator: str, call: Call, *operands: Operand) -> Tensor:
    return replace(call(operator, *(_truth(call, x) for x in operands)), dtype=TRUTH)


def _bitwise(operator: str, call: Call, *operands: Operand) -> Tensor:
    if not _are_truths(*operands):
        raise UnsupportedError("It is read only on truth values; compare first.")
    return _logic(operator, call, *operands)


def _compare(operator: str, call: Call, a: Operand, b: Operand) -> Tensor:
    """Beside an infinite number, every real number compares like 0."""
    if isinstance(b, float) and math.isinf(b) and tensor(a).source is not None:
        a, b = tensor(np.zeros(call.shape)), math.copysign(1, b)
    return call(operator, a, b)


def _bucketize(call: Call, x: Tensor, boundaries: Tensor, narrow: bool, right: bool) -> Tensor:
    if (np.diff(boundaries.values) < 0).any():
        raise UnsupportedError("Its boundaries do not ascend; sort them.")
    passed = call("GreaterOrEqual" if right else "Greater", x.reshape(*x.shape, 1), boundaries)
    return _reduce("ReduceSum", call, passed, -1)


def _add(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    if _are_truths(a, b) and alpha:
        return _logic("Or", call, a, b)
    return tensor(a) + (b if alpha == 1 else tensor(b) * alpha)


def _divide(call: Call, a: Operand, b: Operand, rounding: str | None = None) -> Tensor:
    if rounding:
        raise UnsupportedError("A rounded quotient has infinitely many jumps; divide without rounding.")
    return call("Div", replace(tensor(a), dtype=call.dtype), b)


def _product_added(call: Call, c: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    product = call("MatMul", a, b)
    return _add(call, product * alpha if alpha != 1 else product, c, beta) if beta else product * alpha


def _clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    bounds = [None if bound is None else tensor(bound) for bound in (low, high)]
    if all(bound is None or (bound.source is None and not bound.ndim) for bound in bounds):
        return call("Clip", x, *bounds)
    x = x if low is None else call("Max", x, low)
    return x if high is None else call("Min", x, high)


def _threshold(call: Call, x: Tensor, threshold: float, value: float) -> Tensor:
    unit = Piecewise.linear([threshold], [(0, value), (1, 0)], [to_fraction(value)])
    return x.apply(activations.piecewise(unit, "threshold"), call.step.name)


def _elu(call: Call, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if input_scale != 1:
        raise UnsupportedError("Its input is scaled; use elu or celu.")
    return call("Elu", x, alpha=alpha) if scale == 1 else call("Selu", x, alpha=alpha, gamma=scale)


def _softplus(call: Call, x: Tensor, beta: float, threshold: float) -> Tensor:
    z = x * beta
    y = call("Softplus", z)
    if threshold < _SOFTPLUS_THRESHOLD:
        above = call("Greater", z, threshold)  # as two products, so that the value stays rational there
        return (call("Mul", above, z) + call("Mul", -above + 1, y)) / beta
    if x.source is not None:
        call.step.notes.append(
            "Softplus is read as log(1 + exp(z)) throughout; past its threshold PyTorch takes z, which is "
            "less by under 2.1e-9."
        )
    return y / beta


def _rrelu(call: Call, x: Tensor, noise: Tensor, low: float, high: float, training: bool, _: None) -> Tensor:
    if training:
        raise UnsupportedError("It is in training mode, so random; give training=self.training.")
    return call("LeakyRelu", x, alpha=(low + high) / 2)


def _logarithm(base: int, call: Call, x: Tensor) -> Tensor:
    call.step.notes.append(f"In node {call.step.name!r}, log({base}) is rounded to its nearest double.")
    return call("Log", x) / math.log(base)


def _reduce(
    operator: str, call: Call, x: Tensor, axes: Sizes | int | None = None, keep: bool = False
) -> Tensor:
    chosen = np.ravel(axes if axes is not None and x.ndim else [])
    return call(operator, x, chosen.astype(int), keepdims=keep)


def _place(operator: str, call: Call, x: Tensor, axis: int | None, keep: bool) -> Tensor:
    return call(operator, x.reshape(-1) if axis is None or not x.ndim else x, axis=axis or 0, keepdims=keep)


def _extremum(
    kind: str, call: Call, x: Tensor, other: Tensor | int | None = None, keep: bool = False
) -> Tensor:
    if isinstance(other, Tensor):
        return call(kind, x, other)
    if call.index:
        return _place(f"Arg{kind}", call, x, other, keep)
    return _reduce(f"Reduce{kind}", call, x, other, keep)


def _norm(call: Call, x: Tensor, order: float, axes: Sizes | None, keep: bool) -> Tensor:
    if order == 2:
        return call("Sqrt", _reduce("ReduceSumSquare", call, x, axes, keep))
    operator = {1: "ReduceSum", math.inf: "ReduceMax", -math.inf: "ReduceMin"}[order]
    return _reduce(operator, call, call("Abs", x), axes, keep)


def _variance(call: Call, x: Tensor, axes: Sizes | None, correction: float | None, keep: bool) -> Tensor:
    squares = _reduce("ReduceSumSquare", call, x - _reduce("ReduceMean", call, x, axes, True), axes, keep)
    return squares / max(0, x.array.size // squares.array.size - (1 if correction is None else correction))


def _top(call: Call, x: Tensor, count: int, axis: int, largest: bool, is_sorted: bool = True) -> Tensor:
    if not is_sorted and count > 1:
        raise UnsupportedError("The order of its results is not defined; give sorted=True.")
    return call("TopK", x, count, axis=axis, largest=largest)


def _sort(call: Call, x: Tensor, *options: Any) -> Tensor:
    *_, axis, descending = options  # whether it is stable does not change the values
    return _top(call, x, x.shape[axis], axis, descending)


def _batch_norm(call: Call, x: Tensor, *arguments: Any) -> Tensor:
    scale, shift, mean, variance, *training, _, epsilon = arguments
    if any(training):
        raise UnsupportedError("It uses the statistics of its input; normalise by running statistics.")
    scale, shift = scale or np.ones(x.shape[1]), shift or np.zeros(x.shape[1])
    return call("BatchNormalization", x, scale, shift, mean, variance, epsilon=epsilon)


def _each(sizes: Sizes | int, rank: int) -> list[int]:
    return np.broadcast_to(sizes, rank).tolist()


def _sliding(rank: int, strides: Sizes, padding: Sizes, dilations: Sizes | int) -> dict[str, list[int]]:
    pads = _each(padding, rank) * 2
    return {"strides": _each(strides, rank), "pads": pads, "dilations": _each(dilations, rank)}


def _convolution(call: Call, x: Tensor, w: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    strides, padding, dilations, is_transposed, extra, groups = options
    sliding = _sliding(w.ndim - 2, strides, padding, dilations)
    if is_transposed:
        sliding["output_padding"] = _each(extra, w.ndim - 2)
    return call("ConvTranspose" if is_transposed else "Conv", x, w, bias, group=groups, **sliding)


def _max_pool(rank: int, call: Call, x: Tensor, kernel: Sizes, *options: Any) -> Tensor:
    strides, padding, dilations, ceil = options
    sliding = _sliding(rank, strides or kernel, padding, dilations)
    images = x.reshape(1, -1, *x.shape[-rank:])
    y = call("MaxPool", images, kernel_shape=_each(kernel, rank), ceil_mode=ceil, **sliding)
    return y.reshape(*x.shape[:-rank], *y.shape[2:])


def _adaptive_max_pool(rank: int, call: Call, x: Tensor, sizes: Sizes) -> Tensor:
    kernel, rest = np.divmod(x.shape[-rank:], sizes)
    if rest.any():
        raise UnsupportedError("Its windows differ in size; choose an output size that divides the input's.")
    return _max_pool(rank, call, x, kernel.tolist(), [], 0, 1, False)


def _window_sums(x: Tensor, axis: int, starts: Array, stops: Array, divisors: Array) -> Tensor:
    entries = np.arange(x.shape[axis])
    inside = (starts[:, None] <= entries) & (entries < stops[:, None])
    return along(x, axis, np.where(inside, np.array([[Fraction(1, int(d))] for d in divisors]), 0))


def _average_pool(rank: int, call: Call, x: Tensor, kernel: Sizes, *options: Any) -> Tensor:
    """A window ends with the padding, and the result's shape tells how many there are."""
    strides, padding, _, counts_padding, divisor = options
    sizes, steps = x.shape[-rank:], (_each(s, rank) for s in (kernel, strides or kernel, 1, padding))
    windows = windows_of(list(zip(sizes, call.shape[-rank:], *steps)))
    images = x.reshape(-1, x.shape[-rank - 1], *sizes)
    if divisor:
        return window_sums(images, windows).reshape(*call.shape) / divisor
    ends = np.add(sizes, windows.before).tolist() if counts_padding else None
    return window_means(images, windows, ends).reshape(*call.shape)


def _adaptive_average_pool(call: Call, x: Tensor, sizes: Sizes) -> Tensor:
    for axis, count in enumerate(sizes, -len(sizes)):
        ends = np.arange(count + 1) * x.shape[axis]
        starts, stops = ends[:-1] // count, -(-ends[1:] // count)
        x = _window_sums(x, axis, starts, stops, stops - starts)
    return x


def _fold(call: Call, x: Tensor, sizes: Sizes, kernel: Sizes, *options: Sizes) -> Tensor:
    dilations, padding, strides = options
    columns, sliding = x.reshape(-1, *x.shape[-2:]), _sliding(2, strides, padding, dilations)
    return call("Col2Im", columns, sizes, kernel, **sliding).reshape(*call.shape)


def _upsample(mode: str, call: Call, x: Tensor, sizes: Sizes, aligned: bool, *scales: float | None) -> Tensor:
    for axis, (new, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        old = x.shape[axis]
        if new == old and scale not in (None, 1) and not aligned:
            raise UnsupportedError("Its scale is not 1 but keeps the size, where kernels differ; give sizes.")
        factor = to_fraction(scale) if scale else Fraction(new, old)
        origins = origins_of("align_corners" if aligned else "half_pixel", old, new, factor)
        x = interpolated(x, axis, origins, mode, Fraction(-3, 4), Fraction(1), False)
    return x


def _numbers(x: Tensor) -> torch.Tensor:
    return torch.arange(x.array.size).reshape(x.shape)


def _index(indices: Tensor) -> torch.Tensor:
    return torch.tensor(indices.values, dtype=torch.bool if indices.dtype.itemsize == 1 else torch.int64)


def _accumulated(
    call: Call, x: Tensor, places: torch.Tensor, updates: Tensor, reduction: str = "add"
) -> Tensor:
    flat = updates.spread(places.shape).reshape(-1)
    y = call("ScatterND", x.reshape(-1), places.numpy().reshape(-1, 1), flat, reduction=reduction)
    return replace(y.reshape(*x.shape), dtype=None)


def _index_put(
    call: Call, x: Tensor, indices: list[Tensor | None], values: Tensor, adds: bool, *_: bool
) -> Tensor:
    *whole, mask = indices
    if mask and mask.dtype == TRUTH and not any(whole) and values.array.size == 1 and not adds:
        mask = mask.reshape(*mask.shape, *[1] * (x.ndim - len(whole) - mask.ndim))
        return call("Where", mask, values.reshape(), x)
    places = torch.ops.aten.index(_numbers(x), [index and _index(index) for index in indices])
    return _accumulated(call, x, places, values, "add" if adds else "none")


def _index_add(call: Call, x: Tensor, axis: int, indices: Tensor, source: Tensor, alpha: float) -> Tensor:
    return _accumulated(call, x, _numbers(x).index_select(axis, _index(indices)), source * alpha)


def _scatter(
    call: Call,
    x: Tensor,
    axis: int,
    indices: Tensor,
    source: Operand,
    reduction: str = "sum",
    own: bool = True,
) -> Tensor:
    if not own:
        raise UnsupportedError("It is read only with include_self=True.")
    used = tensor(source).moved(lambda array: array[tuple(map(slice, indices.shape[: array.ndim]))])
    kind = {"sum": "add", "add": "add", "mean": "mean", "amax": "max", "amin": "min"}[reduction]
    return _accumulated(call, x, _numbers(x).gather(axis, _index(indices)), used, kind)


def _fake_quantize(
    call: Call, x: Tensor, scale: Operand, zero: Operand, axis: int, low: int, high: int
) -> Tensor:
    if high - low > 255:
        raise UnsupportedError("It has too many levels; use integers of at most 8 bits.")
    scales, zeros = (
        tensor(p).reshape(*[-1] * bool(x.ndim), *[1] * (x.ndim - 1 - axis)) for p in (scale, zero)
    )
    offsets = broadcast(zeros, x)[0].values.ravel().tolist()
    stairs = {z: staircase(low - z, high - z, 0) for z in set(offsets)}
    return (x / scales).apply(per_unit("quantize", [stairs[z] for z in offsets]), call.step.name) * scales


def _same(operator: str) -> Callable[..., Tensor]:
    return lambda call, *operands: call(operator, *operands)


_SAME = {
    **{name.lower(): name for name in ("Relu", "Abs", "Neg", "Sign", "Sigmoid", "Tanh", "Mish", "HardSwish")},
    **{name.lower(): name for name in ("Cos", "Sin", "Exp", "Log", "Erf", "Sqrt", "Pow", "IsNaN", "IsInf")},
    **dict.fromkeys(["maximum", "fmax"], "Max"),
    **dict.fromkeys(["minimum", "fmin"], "Min"),
    "sgn": "Sign",
    "silu": "Swish",
    **dict.fromkeys(["mm", "bmm", "mv", "dot", "vdot"], "MatMul"),
    "where": "Where",
    "_prelu_kernel": "PRelu",
    "reciprocal": "Reciprocal",
}
_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater"}
_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "prod": "Prod", "amax": "Max", "amin": "Min"}

READERS: dict[str, Callable[..., Tensor]] = {
    **{name: _same(operator) for name, operator in _SAME.items()},
    "_to_copy": lambda call, x, *placement: cast(call, x),
    "copy": lambda call, _, x, non_blocking: (
        cast(call, x).spread((1,) * x.ndim + call.shape).reshape(*call.shape)
    ),
    "fill": lambda call, _, x: cast(call, x).spread(call.shape),
    "nan_to_num": lambda call, x, *replacements: call("Where", call("IsNaN", x), x, x),
    # Arithmetic
    "add": _add,
    "sub": lambda call, a, b, alpha: _add(call, a, -tensor(b), alpha),
    "rsub": lambda call, a, b, alpha: _add(call, b, -a, alpha),
    "mul": lambda call, a, b: _logic("And", call, a, b) if _are_truths(a, b) else call("Mul", a, b),
    "div": _divide,
    "rsqrt": lambda call, x: call("Reciprocal", call("Sqrt", x)),
    **dict.fromkeys(["addmm", "addmv", "baddbmm"], _product_added),
    **dict.fromkeys(["native_batch_norm", "_native_batch_norm_legit_no_training"], _batch_norm),
    # Units
    **dict.fromkeys(["clamp", "hardtanh"], _clamp),
    "clamp_min": lambda call, x, low: _clamp(call, x, low, None),
    "clamp_max": lambda call, x, high: _clamp(call, x, None, high),
    "leaky_relu": lambda call, x, slope: call("LeakyRelu", x, alpha=slope),
    "rrelu_with_noise": _rrelu,
    "threshold": _threshold,
    "hardsigmoid": lambda call, x: x.apply(activations.hard_sigmoid(), call.step.name),
    "hardshrink": lambda call, x, level: call("Shrink", x, lambd=max(level, 0)),
    "softshrink": lambda call, x, level: call("Shrink", x, lambd=level, bias=level),
    "elu": _elu,
    "celu": lambda call, x, alpha: call("Celu", x, alpha=alpha),
    "gelu": lambda call, x, approximate: call("Gelu", x, approximate=approximate),
    "softplus": _softplus,
    "log_sigmoid_forward": lambda call, x: call("Log", call("Sigmoid", x)),
    "log1p": lambda call, x: call("Log", x + 1),
    "expm1": lambda call, x: call("Exp", x) - 1,
    "log2": partial(_logarithm, 2),
    "log10": partial(_logarithm, 10),
    "fake_quantize_per_channel_affine_cachemask": _fake_quantize,
    "fake_quantize_per_tensor_affine_cachemask": lambda call, x, scale, zero, low, high: _fake_quantize(
        call, x, scale, zero, 0, low, high
    ),
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams": lambda call, x, scale, zero, on, low, high: (
        _fake_quantize(call, x, scale, zero, 0, low, high) if scalar(on) else x
    ),
    # Truth values
    **{name: partial(_compare, operator) for name, operator in _COMPARISONS.items()},
    "ne": lambda call, a, b: _logic("Not", call, _compare("Equal", call, a, b)),
    "bucketize": _bucketize,
    **{f"logical_{name.lower()}": partial(_logic, name) for name in ("And", "Or", "Xor", "Not")},
    **{f"bitwise_{name.lower()}": partial(_bitwise, name) for name in ("And", "Or", "Xor", "Not")},
    "any": lambda call, x, *axes: replace(_reduce("ReduceMax", call, _truth(call, x), *axes), dtype=TRUTH),
    "all": lambda call, x, *axes: replace(_reduce("ReduceMin", call, _truth(call, x), *axes), dtype=TRUTH),
    "masked_fill": lambda call, x, mask, value: call("Where", mask, cast(call, tensor(value)), x),
    # Along axes
    **{name: partial(_reduce, f"Reduce{kind}") for name, kind in _REDUCTIONS.items()},
    **{kind.lower(): partial(_extremum, kind) for kind in ("Max", "Min")},
    **{kind.lower(): partial(_place, kind) for kind in ("ArgMax", "ArgMin")},
    "aminmax": lambda call, x, *axes: _reduce(("ReduceMin", "ReduceMax")[call.index], call, x, *axes),
    "linalg_vector_norm": _norm,
    "var": _variance,
    "std": lambda call, *arguments: call("Sqrt", _variance(call, *arguments)),
    "cumsum": lambda call, x, axis: call("CumSum", x, axis),
    "topk": _top,
    "sort": _sort,
    "_softmax": lambda call, x, axis, widens: call("Softmax", x, axis=axis),
    "_safe_softmax": lambda call, x, axis: call("Softmax", x, axis=axis),
    "_log_softmax": lambda call, x, axis, widens: call("LogSoftmax", x, axis=axis),
    # Windows
    "convolution": _convolution,
    "_convolution": lambda call, *arguments: _convolution(call, *arguments[:9]),  # the rest choose a kernel
    **{f"max_pool{rank}d_with_indices": partial(_max_pool, rank) for rank in (2, 3)},
    **{f"adaptive_max_pool{rank}d": partial(_adaptive_max_pool, rank) for rank in (2, 3)},
    **{f"avg_pool{rank}d": partial(_average_pool, rank) for rank in (2, 3)},
    **{f"_adaptive_avg_pool{rank}d": _adaptive_average_pool for rank in (2, 3)},
    **{
        f"upsample_{name}": partial(_upsample, "linear") for name in ("linear1d", "bilinear2d", "trilinear3d")
    },
    "upsample_bicubic2d": partial(_upsample, "cubic"),
    "col2im": _fold,
    # Sums at given places
    **dict.fromkeys(["index_put", "_index_put_impl"], _index_put),
    "index_add": _index_add,
    # Without a reduction it is no sum, so that argument must not get its default.
    "scatter": lambda call, x, axis, indices, source, kind: _scatter(call, x, axis, indices, source, kind),
    **dict.fromkeys(["scatter_add", "scatter_reduce"], _scatter),
}
