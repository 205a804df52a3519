"""A convolution as a matrix that stores only its kernel."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import (
    LEAST,
    Floats,
    Matrix,
    Rationals,
    Scaled,
    as_fmpq,
    equal,
    nearest_floats,
    over_common_denominator,
    products,
    rationals,
)
from exactnn.numbers.structured import Structured, check_written
from exactnn.numbers.windows import Convolver, Windows
from exactnn.runtime.caching import cached_property


class Convolution(Structured):
    """y[sample, group, o, place] = scale[group, o] · Σ kernel[group, o, i, tap] · x[sample, group, i, read].

    `windows` says which place each tap reads. Rows and columns are in row-major order. The scale, as from a
    batch normalisation, is kept apart so that the kernel stays an array of doubles; None is 1.
    """

    def __init__(
        self, windows: Windows, kernel: Rationals, scale: Rationals | None = None, samples: int = 1
    ) -> None:
        self.windows, self.kernel, self.scale, self.samples = windows, kernel, scale, samples
        groups, outputs, inputs, _ = kernel.shape
        self.input_shape = (samples, groups * inputs, *windows.inputs)
        self.output_shape = (samples, groups * outputs, *windows.outputs)
        self.shape = math.prod(self.output_shape), math.prod(self.input_shape)

    @property
    def stored(self) -> int:
        return self.kernel.size

    @property
    def cost(self) -> int:
        places = self.windows.inputs if self.windows.transposed else self.windows.outputs
        return self.samples * self.kernel.size * math.prod(places)

    @cached_property
    def nonzeros(self) -> int:
        used, places = self._used.sum((0, 1, 2)).tolist(), np.broadcast_to(0, self.windows.outputs)
        return self.samples * sum(used[tap] * places[outputs].size for tap, outputs, _ in self.windows.taps)

    @cached_property
    def _used(self) -> Array:
        used = self.kernel.astype(bool)
        return used if self.scale is None else used & self.scale.astype(bool)[:, :, None, None]

    def take_rows(self, chosen: ArrayLike) -> Matrix:
        groups, outputs, inputs, taps = self.kernel.shape
        reading, size = self.windows.reading, math.prod(self.windows.inputs)
        sample, channel, place = np.unravel_index(
            np.asarray(chosen, np.int64), (self.samples, groups * outputs, len(reading))
        )
        check_written(inputs * max(int((reading >= 0).sum(1)[place].sum()), len(place) * taps // 16))
        order = slice(None, None, -1 if self.windows.transposed else 1)  # in which the columns ascend
        read = reading[place][:, order]
        used = self._used.reshape(-1, inputs, taps)[channel][:, :, order] & (read >= 0)[:, None]
        rows = np.arange(len(place)).repeat(used.sum((1, 2)))
        first = ((sample * groups + channel // outputs) * inputs)[:, None] + np.arange(inputs)
        columns = (first[:, :, None] * size + read[:, None])[used]
        channels, copy_of = np.unique(channel, return_inverse=True)
        weights = self.kernel.reshape(-1, inputs, taps)[channels][:, :, order]
        if self.scale is not None:
            weights = products(*np.broadcast_arrays(weights, self.scale.reshape(-1, 1, 1)[channels]))
        return Matrix((len(place), self.shape[1]), rows, columns, rationals(weights[copy_of][used]))

    @cached_property
    def T(self) -> Matrix:
        bare = Convolution(self.windows.T, self.kernel.swapaxes(1, 2), None, self.samples)
        return bare if self.scale is None else bare @ Matrix.diagonal(self.by_row(self.scale))

    def by_row(self, by_channel: Array) -> Array:
        """A value for each row, from one for each output channel."""
        return np.tile(by_channel.ravel().repeat(math.prod(self.windows.outputs)), self.samples)

    def __neg__(self) -> Matrix:
        return self._scaled(np.full(self.kernel.shape[:2], -1.0))

    def scaled_rows(self, factors: Rationals) -> Matrix | None:
        by_channel = factors.reshape(*self.output_shape[:2], -1)[0, :, 0]
        if not equal(factors, self.by_row(by_channel)):
            return None
        return self._scaled(by_channel.reshape(self.kernel.shape[:2]))

    def _scaled(self, factors: Rationals) -> Convolution:
        scale = rationals(factors if self.scale is None else products(factors, self.scale))
        is_one = scale.dtype != object and (scale == 1).all()
        return Convolution(self.windows, self.kernel, None if is_one else scale, self.samples)

    def has_form_of(self, other: Matrix) -> bool:
        if not isinstance(other, Convolution) or self.windows != other.windows or self.shape != other.shape:
            return False
        if self.scale is None or other.scale is None:
            return self.scale is other.scale and equal(self.kernel, other.kernel)
        return equal(self.scale, other.scale) and equal(self.kernel, other.kernel)

    @property
    def stored_values(self) -> Rationals:
        return self.kernel

    def exact_times(self, batch: Array) -> Scaled:
        numerators, denominator = super().exact_times(batch)
        if self.scale is None:
            return numerators, denominator
        factors, common = over_common_denominator(as_fmpq(self.scale))
        return numerators * self.by_row(factors), denominator * common

    def _times_by_terms(self, batch: Array) -> Array:
        whole = Convolution(self.windows, rationals(self._whole[0]), None, self.samples).written
        return whole.exact_times(batch)[0]

    def multiplier_with(self, weights: Array) -> Convolver:
        return Convolver(self.windows, weights)

    @cached_property
    @np.errstate(all="ignore")
    def nearest_weights(self) -> Floats:
        """The kernel with its scale, in doubles: three roundings at most."""
        kernel = nearest_floats(self.kernel)
        return kernel if self.scale is None else kernel * nearest_floats(self.scale)[:, :, None, None]

    @np.errstate(all="ignore")
    def _magnitudes(self) -> Floats:
        sizes = np.maximum(np.abs(nearest_floats(self.kernel)), LEAST)
        if self.scale is not None:
            sizes *= np.maximum(np.abs(nearest_floats(self.scale)), LEAST)[:, :, None, None]
        return np.where(self._used, np.maximum(sizes, LEAST), 0)

    @cached_property
    def roundings(self) -> tuple[int, int]:
        _, outputs, inputs, taps = self.kernel.shape
        return inputs * taps + 4, outputs * taps + 4
