"""Resize and Upsample. All their modes are linear maps with rational weights."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.limits import check_shape, check_weights
from exactnn.formats.models.onnx.table import Step, operator
from exactnn.formats.models.onnx.tensor import Tensor, integers, is_integer, tensor, weighted_sum
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import to_fraction

_HALF = Fraction(1, 2)
_ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "round_prefer_floor": lambda x: math.ceil(x - _HALF),
    "round_prefer_ceil": lambda x: math.floor(x + _HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def origins_of(transformation: str, old: int, new: int, scale: Fraction) -> list[Fraction]:
    """Where each new position lies among the old ones."""
    if scale <= 0:
        raise InputError("A scale is not positive; correct the model.")
    centred = (1 / scale - 1) / 2
    lines: dict[str, tuple[Fraction, Fraction | int]] = {
        "asymmetric": (1 / scale, 0),
        "half_pixel": (1 / scale, centred),
        "half_pixel_symmetric": (1 / scale, centred + (old - new / scale) / 2),
        "pytorch_half_pixel": (1 / scale, centred if new > 1 else 0),
        "tf_half_pixel_for_nn": (1 / scale, 1 / scale / 2),
        "align_corners": (Fraction(old - 1, max(new - 1, 1)), 0),
    }
    slope, intercept = lines[transformation]
    return [slope * position + intercept for position in range(new)]


def _kernel(mode: str, a: Fraction, distance: Fraction) -> Fraction:
    if mode == "linear" or distance >= 2:
        return max(Fraction(0), 1 - distance)
    if distance <= 1:
        return ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return a * (((distance - 5) * distance + 8) * distance - 4)


def _targets(old: list[int], scales: Any, sizes: Any, policy: str) -> list[tuple[int, Fraction]]:
    """For each axis, its new size and its scale."""
    if sizes is None or not sizes.array.size:
        factors = [to_fraction(value) for value in tensor(scales).values.flat]
        # A scale is a float32, and runtimes multiply in floats: 0.7 times 10 is 7 there, not 6.99999988.
        return [(int(np.float32(f) * np.float32(size)), f) for size, f in zip(old, factors, strict=True)]
    factors = [Fraction(new, size) for size, new in zip(old, integers(sizes), strict=True)]
    if policy != "stretch":
        factors = [{"not_larger": min, "not_smaller": max}[policy](factors)] * len(old)
    return [(math.floor(size * factor + _HALF), factor) for size, factor in zip(old, factors)]


@operator("Resize")
def resize(
    step: Step,
    x: Tensor,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
    extrapolation_value: float = 0.0,
) -> Tensor:
    if step.opset < 11:  # the second input is the scales
        scales, coordinate_transformation_mode, nearest_mode = roi, "asymmetric", "floor"
    if coordinate_transformation_mode == "tf_crop_and_resize":
        raise UnsupportedError("tf_crop_and_resize is not read; crop with Slice first.")
    chosen = list(range(x.ndim)) if axes is None else axes
    targets = _targets([x.shape[axis] for axis in chosen], scales, sizes, keep_aspect_ratio_policy)
    check_shape(new for new, _ in targets)
    if mode != "nearest" and is_integer(x.dtype):
        raise UnsupportedError(
            "Runtimes round interpolated integers in their own ways; dequantise them first."
        )
    for axis, (new, scale) in zip(chosen, targets):
        old = x.shape[axis]
        if scale == 1:
            continue
        origins_for = partial(origins_of, coordinate_transformation_mode, old, new)
        origins = origins_for(scale)
        if keep_aspect_ratio_policy == "stretch" and new == old > 1 and origins != list(range(old)):
            raise UnsupportedError(
                "Its scale is not 1 but keeps the size, where some runtimes copy and others resample; give sizes."
            )
        if mode == "nearest":
            rounding = _ROUNDINGS["ceil" if step.opset < 11 and scale < 1 else nearest_mode]
            x = x.take(_nearest(origins_for, scale, rounding).clip(0, old - 1), axis)
        else:
            stretch = min(scale, Fraction(1)) if antialias else Fraction(1)
            x = interpolated(x, axis, origins, mode, to_fraction(cubic_coeff_a), stretch, exclude_outside)
    return x


def _nearest(
    origins_for: Callable[[Fraction], list[Fraction]], scale: Fraction, rounding: Callable[[Fraction], int]
) -> Array:
    """The entry that each new position copies.

    That is discontinuous in the scale: 1/0.33333334 lies below 3, yet in floats it is 3, as it is for the
    1/3 that was meant. Runtimes differ in their floats, so these two readings must agree.
    """
    short = scale.limit_denominator(1000)
    meant = [
        rounding(origin) for origin in origins_for(short if float(np.float32(short)) == scale else scale)
    ]
    if meant != [rounding(to_fraction(np.float32(origin))) for origin in origins_for(scale)]:
        raise UnsupportedError(
            "Which entries it picks depends on how a runtime rounds its scale; give sizes."
        )
    return np.array(meant, int)


def interpolated(
    x: Tensor, axis: int, origins: list[Fraction], mode: str, a: Fraction, stretch: Fraction, exclude: int
) -> Tensor:
    size, reach = x.shape[axis], math.ceil({"linear": 1, "cubic": 2}[mode] / stretch)
    check_weights(200 * reach * len(origins))  # each of these weights is worked out as a Fraction
    taps = np.array([math.floor(origin) for origin in origins])[:, None] + np.arange(1 - reach, reach + 1)
    rows = zip(origins, taps.tolist())
    weights = np.array(
        [[_kernel(mode, a, abs(tap - origin) * stretch) for tap in row] for origin, row in rows]
    )
    if exclude:
        weights[(taps < 0) | (taps >= size)] = 0
    lines = x.moved(np.moveaxis, axis, -1).take(taps.clip(0, size - 1), -1)
    return weighted_sum(lines, weights / weights.sum(1, keepdims=True), 1).moved(np.moveaxis, -1, axis)


@operator("Upsample")
def upsample(step: Step, x: Tensor, scales: Any, mode: str = "nearest") -> Tensor:
    return resize(step, x, scales, mode=mode)
