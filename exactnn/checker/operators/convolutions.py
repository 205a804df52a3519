"""Convolutions, as a kernel and the places that each of its taps reads."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ..maps import Form, MapReader, in_rationals
from ..reading import MAX_SIZE, Array, Json, fields, flag, integer, items, well_formed, within
from .products import BLOCK, Part, exact_product, in_doubles

_MAX_PATCHES, _MAX_PRODUCTS = 2**27, 2**32


class Convolution(Part):
    """The kernel is by (group, output channel, input channel and tap), and the scale by (group, output channel).

    `reading` has, by (tap, output place), the input place; for padding, the number of places.
    """

    def __init__(self, samples: int, kernel: Array, scale: Array, reading: Array, places: int) -> None:
        self.values, self.scale, self.reading, self.places = kernel, in_rationals(scale), reading, places
        self.sides = samples, len(kernel), kernel.shape[2] // len(reading)
        self.shape = samples * scale.size * reading.shape[1], math.prod(self.sides) * places
        self.terms, self.cost = (
            max(kernel.shape[2], kernel.shape[1] * len(reading)) + 4,
            self.shape[0] * kernel.shape[2],
        )

    @cached_property
    def rationals(self) -> Array:
        return in_rationals(self.values)

    def row(self, index: int) -> Form:
        sample, group, channel, place = np.unravel_index(
            index, (self.sides[0], *self.scale.shape, self.reading.shape[1])
        )
        first = (sample * self.sides[1] + group) * self.sides[2] + np.arange(self.sides[2])[:, None]
        read = np.broadcast_to(self.reading[:, place], (len(first), len(self.reading)))
        inside, weights = (read < self.places).ravel(), self.rationals[group, channel]
        pairs = zip(
            (first * self.places + read).ravel()[inside].tolist(),
            weights[inside] * self.scale[group, channel],
        )
        return {column: weight for column, weight in pairs if weight}

    def _floats(self) -> Array:
        is_zero = ~(self.values.astype(bool) & self.scale.astype(bool)[..., None])
        with np.errstate(all="ignore"):
            weights = in_doubles(self.values) * in_doubles(self.scale)[..., None]
        return np.where(is_zero, 0, np.where(abs(weights) >= 2.0**-1000, weights, np.nan))

    def _laid_out(self, weights: Array) -> Array:
        return weights * self.scale.astype(bool)[..., None]

    def _padded(self, batch: Array) -> Array:
        images = batch.reshape(*self.sides, self.places, batch.shape[1])
        return np.concatenate([images, np.zeros_like(images[..., :1, :])], 3)

    def _product(self, weights: Array, batch: Array) -> Array:
        images, count, width = self._padded(batch), self.reading.shape[1], batch.shape[1]
        product = np.empty((self.sides[0], *self.scale.shape, count * width))
        step = max(1, BLOCK // max(1, math.prod(self.sides) * len(self.reading) * width))
        for start in range(0, count if width else 0, step):
            patches = images.take(self.reading[:, start : start + step], 3)
            part = product[..., start * width : (start + step) * width]
            np.matmul(weights, patches.reshape(*self.sides[:2], weights.shape[2], -1), out=part)
        return product.reshape(self.shape[0], width)

    def _transposed_product(self, weights: Array, batch: Array) -> Array:
        """A tap reads no place twice, but for the padding."""
        (taps, count), width = self.reading.shape, batch.shape[1]
        images = np.zeros((*self.sides, self.places + 1, width))
        factors = batch.reshape(self.sides[0], *self.scale.shape, count * width)
        for tap, read in enumerate(self.reading):
            shares = np.ascontiguousarray(weights[..., tap::taps].swapaxes(1, 2)) @ factors
            images[..., read, :] += shares.reshape(*self.sides, count, width)
        return images[..., :-1, :].reshape(self.shape[1], width)

    def at(self, vector: Array) -> Array:
        images = self._padded(vector[:, None])[..., 0]
        sums = [
            exact_product(kernel, image.take(self.reading, 1).reshape(kernel.shape[1], -1)) * scale[:, None]
            for sample in images
            for image, kernel, scale in zip(sample, self.rationals, self.scale)
        ]
        return np.ravel(sums)


def read_convolution(reader: MapReader, data: Json) -> Convolution:
    names = "inputs", "outputs", "kernel", "strides", "dilations"
    groups, channels, weights, before, *sizes, samples, transposed, scale = fields(
        data, "groups", "channels", "weights", "before", *names, samples=1, transposed=False, scale=None
    )
    well_formed(1 <= len(items(before)) <= 30, "A convolution has no axes, or too many")
    before = [integer(offset, -(2**31), 2**31) for offset in before]
    sizes = [[integer(size, 1, 2**31) for size in items(each, len(before))] for each in sizes]
    samples, groups, outputs, inputs = (integer(n, 1) for n in (samples, groups, *items(channels, 2)))
    places, count, taps = map(math.prod, sizes[:3])
    within(samples * groups * max(inputs * places, outputs * count), MAX_SIZE, "values in a layer")
    within(groups * inputs * taps * count, _MAX_PATCHES, "values in the patches of a convolution")
    within(samples * groups * outputs * inputs * taps * min(places, count), _MAX_PRODUCTS, "products")
    reader.hold(taps * count)
    reading = _reading(zip(*sizes, before), flag(transposed))
    kernel = _table(reader, weights, groups, outputs, inputs * taps)
    factors = np.ones((groups, outputs)) if scale is None else _table(reader, scale, groups, outputs)
    return Convolution(samples, kernel, factors, np.where(reading < 0, places, reading), places)


def _table(reader: MapReader, data: Json, *shape: int) -> Array:
    reader.hold(math.prod(shape))
    entries = reader.entries(data, 1, math.prod(shape))
    return entries.table(entries.values).reshape(shape)


def _reading(axes: Iterable[tuple[int, ...]], transposed: bool) -> Array:
    """By (tap, output place), the input place or −1; each counted in row-major order."""
    table = np.zeros((1, 1), np.int64)
    for size, count, kernel, stride, dilation, before in axes:
        offsets, outputs = np.arange(kernel)[:, None] * dilation - before, np.arange(count)
        read, rest = np.divmod(outputs - offsets, stride) if transposed else (outputs * stride + offsets, 0)
        read = np.where((rest == 0) & (read >= 0) & (read < size), read, -1)[None, :, None, :]
        earlier = table[:, None, :, None]
        table = np.where((earlier < 0) | (read < 0), -1, earlier * size + read).reshape(
            len(table) * kernel, -1
        )
    return table
