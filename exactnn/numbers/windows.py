"""The geometry of a convolution, and its products with batches of floats."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exactnn.numbers.floats import Array
from exactnn.numbers.multipliers import Multiplier
from exactnn.runtime.caching import cached_property

Shape = tuple[int, ...]
Slices = tuple[Any, ...]  # NumPy's stubs take no unpacked tuple of slices

_CACHED = 2**16  # values of the patches that are laid out for one matrix product
_WIDE = 256  # columns, from which a matrix product runs at full speed


@dataclass(frozen=True)
class Windows:
    """Along each axis, tap k joins output o to input o · stride + k · dilation − before, if there is one.

    If `transposed`, it joins input o to that output instead.
    """

    inputs: Shape
    outputs: Shape
    kernel: Shape
    strides: Shape
    dilations: Shape
    before: Shape
    transposed: bool = False

    @cached_property
    def T(self) -> Windows:
        return replace(self, inputs=self.outputs, outputs=self.inputs, transposed=not self.transposed)

    @property
    def axes(self) -> Iterator[tuple[int, int, int, int, int, int]]:
        return zip(self.inputs, self.outputs, self.kernel, self.strides, self.dilations, self.before)

    @cached_property
    def taps(self) -> list[tuple[int, Slices, Slices]]:
        """Each tap that joins anything: its row-major number, its outputs and their inputs."""
        if self.transposed:
            return [(tap, inputs, outputs) for tap, outputs, inputs in self.T.taps]
        return [
            (tap, tuple(span[0] for span in spans), tuple(span[1] for span in spans))
            for tap, spans in enumerate(itertools.product(*(_spans(*axis) for axis in self.axes)))
            if all(span[0].start < span[0].stop for span in spans)
        ]

    @cached_property
    def reading(self) -> Array:
        """By (output, tap), the input that is read, or −1. All are counted in row-major order."""
        table = np.full((*self.outputs, math.prod(self.kernel)), -1)
        places = np.arange(math.prod(self.inputs)).reshape(self.inputs)
        for tap, outputs, inputs in self.taps:
            table[(*outputs, tap)] = places[inputs]
        return table.reshape(-1, table.shape[-1])


def _spans(
    size: int, count: int, kernel: int, stride: int, dilation: int, before: int
) -> list[tuple[slice, slice]]:
    spans = []
    for offset in range(-before, kernel * dilation - before, dilation):
        first, last = max(0, -(offset // stride)), min(count - 1, (size - 1 - offset) // stride)
        read = slice(first * stride + offset, last * stride + offset + 1, stride)
        spans.append((slice(first, last + 1), read))
    return spans


@dataclass(frozen=True, eq=False)
class Convolver(Multiplier):
    """`kernel` is by (group, output channel, input channel, tap), and a vector by (sample, channel, place)."""

    windows: Windows
    kernel: Array

    def forward(self, x: Array) -> Array:
        groups, outputs, inputs, taps = self.kernel.shape
        windows = self.windows
        images = x.reshape(-1, groups * inputs, *windows.inputs)
        result = np.empty((len(images), groups * outputs, *windows.outputs), np.result_type(x, self.kernel))
        # Patches of an image that is spread out by strides would hold mostly zeros.
        spreads = windows.transposed and (max(windows.strides) > 1 or outputs < inputs)
        places = math.prod(windows.inputs if spreads else windows.outputs)
        patches = groups * (outputs if spreads else inputs) * taps * places
        step = max(_CACHED // patches, -(-_WIDE // places))
        (self._scatter if spreads else self._gather)(images, result, step)
        samples = x.shape[-1] // math.prod(images.shape[1:])
        return result.reshape(*x.shape[:-1], samples * math.prod(result.shape[1:]))

    def backward(self, y: Array) -> Array:
        return self._transpose.forward(y)

    @cached_property
    def _transpose(self) -> Convolver:
        return Convolver(self.windows.T, self.kernel.swapaxes(1, 2))

    @cached_property
    def _by_output(self) -> Array:
        return self.kernel.reshape(*self.kernel.shape[:2], -1)

    @cached_property
    def _by_input(self) -> Array:
        return self.kernel.swapaxes(1, 2).reshape(len(self.kernel), self.kernel.shape[2], -1).swapaxes(1, 2)

    def _gather(self, images: Array, result: Array, step: int) -> None:
        """Lay out what each tap reads (im2col), and multiply once. The padding stays zero throughout."""
        groups, _, inputs, taps = self.kernel.shape
        patches = np.zeros(0)
        for start in range(0, len(images), step):
            part = images[start : start + step].swapaxes(0, 1)
            if not start or part.shape[1] < step:
                patches = np.zeros((len(part), taps, part.shape[1], *self.windows.outputs), result.dtype)
            for tap, written, read in self.windows.taps:
                patches[:, tap][:, :, *written] = part[:, :, *read]
            columns, target = patches.reshape(groups, inputs * taps, -1), result[start : start + step]
            if len(target) == 1:
                np.matmul(self._by_output, columns, out=target.reshape(groups, -1, columns.shape[2]))
            else:
                target.swapaxes(0, 1)[...] = (self._by_output @ columns).reshape(-1, *patches.shape[2:])

    def _scatter(self, images: Array, result: Array, step: int) -> None:
        """Multiply once, and add each tap's share where it belongs (col2im)."""
        groups, _, inputs, taps = self.kernel.shape
        result[...] = 0
        for start in range(0, len(images), step):
            part, target = (batch[start : start + step].swapaxes(0, 1) for batch in (images, result))
            shares = (self._by_input @ part.reshape(groups, inputs, -1)).reshape(-1, taps, *part.shape[1:])
            for tap, written, read in self.windows.taps:
                target[:, :, *written] += shares[:, tap][:, :, *read]
