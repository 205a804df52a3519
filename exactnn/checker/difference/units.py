"""Lines around the units of a node, between the ends of their arguments."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np
from flint import fmpq

from .. import rewriting
from ..network import Node, Piecewise, Smooth
from ..reading import Array, require
from .forms import TINY, E, Forms, nearest, outward, total

CLEARLY = 0.9
_NOT_COVERED = "A unit is neither continuous and piecewise linear, nor a rising staircase."


class Shape(NamedTuple):
    """A unit is within `noise` of `at`, which is continuous, and affine between the `knots`."""

    knots: list[fmpq]
    at: Callable[[fmpq], fmpq]
    noise: fmpq = fmpq()
    pitch: fmpq = fmpq()  # of a staircase


def lines_of(function: Piecewise | Smooth) -> list[tuple[fmpq, fmpq]]:
    """The slope and the intercept of each piece."""
    require(rewriting.is_linear(function), _NOT_COVERED)
    return [(slope, intercept) for intercept, slope in rewriting.lines_of(function)]


def shape_of(function: Piecewise) -> Shape:
    lines, knots = lines_of(function), function.breakpoints
    limits = [(a * x + b, c * x + d) for x, ((a, b), (c, d)) in zip(knots, pairwise(lines))]
    if all(left == value == right for (left, right), value in zip(limits, function.values)):
        return Shape(knots, lambda z: (line := lines[sum(x < z for x in knots)])[0] * z + line[1])
    is_rising = all(a <= y <= b for (a, b), y in zip(limits, function.values))
    lowest, highest = limits[0][0], limits[-1][1]
    require(is_rising and len(knots) > 1 and not any(slope for slope, _ in lines), _NOT_COVERED)
    first, last = (sum(limits[k]) / 2 for k in (0, -1))
    pitch = (last - first) / (knots[-1] - knots[0])
    require(pitch > 0, _NOT_COVERED)

    def ramp(z: fmpq) -> fmpq:
        return min(max(first + pitch * (z - knots[0]), lowest), highest)

    noise = max(abs(level - ramp(x)) for x, pair in zip(knots, limits) for level in pair)
    return Shape([knots[0] + (level - first) / pitch for level in (lowest, highest)], ramp, noise, pitch)


def residual(own: Shape, other: Shape, scale: fmpq, gain: fmpq) -> Shape:
    knots = sorted({*own.knots, *(x / scale for x in other.knots)})
    return Shape(knots, lambda z: own.at(z) - gain * other.at(scale * z), own.noise)


class Table:
    """The pieces of shapes[which[unit]], with their ends rounded outwards."""

    def __init__(self, shapes: Sequence[Shape], which: Array) -> None:
        found = [[*self._pieces(shape)] for shape in shapes]
        count = max(map(len, found))
        table = np.array([own + own[:1] * (count - len(own)) for own in found])[which]
        self.pieces = [table[:, k].T for k in range(count)]
        self.noise = np.array([outward(shape.noise, inf) for shape in shapes])[which]

    @staticmethod
    def _pieces(shape: Shape) -> list[tuple[float, float, float, float]]:
        knots = shape.knots or [fmpq()]
        points = [knots[0] - 1, *knots, knots[-1] + 1]
        slopes = [(shape.at(b) - shape.at(a)) / (b - a) for a, b in pairwise(points)]
        lows, highs = [-inf, *(outward(x, -inf) for x in knots)], [*(outward(x, inf) for x in knots), inf]
        intercepts = [nearest(shape.at(a) - slope * a) for a, slope in zip(points, slopes)]
        return [*zip(lows, highs, map(nearest, slopes), intercepts)]

    def about(self, z: Array) -> Array:
        return np.select([z <= b for _, b, _, _ in self.pieces], [s * z + c for _, _, s, c in self.pieces])

    def offsets(self, low: Array, high: Array, slope: Array | float) -> tuple[Array, Array]:
        """Around unit(z) − slope · z."""
        least, most = np.full_like(low, inf), np.full_like(low, -inf)
        for start, stop, own, intercept in self.pieces:
            a, b = np.maximum(low, start), np.minimum(high, stop)
            for z in a, b:
                value = (own - slope) * z + intercept
                size = (np.abs(own) + np.abs(slope)) * np.abs(z) + np.abs(intercept) + self.noise
                doubt = self.noise + 8 * E * size + TINY * (1 + np.abs(z))
                least = np.minimum(least, np.where(a > b, inf, value - doubt))
                most = np.maximum(most, np.where(a > b, -inf, value + doubt))
        return least, most

    def slopes(self, low: Array, high: Array) -> tuple[Array, Array]:
        met = [(~((high < a) | (low > b)), slope) for a, b, slope, _ in self.pieces]
        return (
            np.min([np.where(is_met, slope, inf) for is_met, slope in met], 0),
            np.max([np.where(is_met, slope, -inf) for is_met, slope in met], 0),
        )


class Band(NamedTuple):
    """The values are slope · base, plus something from `low` to `high`."""

    slope: Array
    base: Forms
    low: Array
    high: Array


class Activations:
    def __init__(self, node: Node) -> None:
        distinct = {id(function): function for function in node.functions}
        self.functions = [f for f in distinct.values() if lines_of(f) and isinstance(f, Piecewise)]
        numbers = {key: k for k, key in enumerate(distinct)}
        self.which = np.array([numbers[id(function)] for function in node.functions])
        self.shapes = [*map(shape_of, self.functions)]
        self.table = Table(self.shapes, self.which)
        self.lines = {line for function in self.functions for line in lines_of(function)}
        self.is_continuous = not any(shape.pitch for shape in self.shapes)
        require(self.is_continuous or all(shape.pitch for shape in self.shapes), _NOT_COVERED)
        self.is_identity = self.lines == {(1, 0)}

    def image(self, z: Forms) -> tuple[Array, Array]:
        return self.table.offsets(*z.ends, 0.0)

    def band(self, z: Forms) -> Band:
        low, high = z.ends
        if self.is_continuous:
            chord = (self.table.about(high) - self.table.about(low)) / (high - low)
            slope = np.clip(chord, *self.table.slopes(low, high))
            return Band(slope, z, *self.table.offsets(low, high, slope))
        pitch = np.array([nearest(shape.pitch) for shape in self.shapes])[self.which]
        below, above = self.table.offsets(low, high, pitch)
        least, most = self._levels(low, high)
        is_flat = most - least < CLEARLY * (above - below)
        return Band(~is_flat * pitch, z, np.where(is_flat, least, below), np.where(is_flat, most, above))

    def _levels(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The level before the first jump that may not be below `low`, and the like above."""
        least, most = np.empty_like(low), np.empty_like(low)
        for k, (lasts, floors, firsts, ceilings) in enumerate(self._stairs):
            own = self.which == k
            least[:, own] = floors[np.searchsorted(lasts, low[:, own], "left")]
            most[:, own] = ceilings[np.searchsorted(firsts, high[:, own], "right")]
        return least, most

    @cached_property
    def _stairs(self) -> list[list[Array]]:
        def rounded(values: Sequence[fmpq], side: float) -> Array:
            return np.array([outward(value, side) for value in values])

        steps = [(f.breakpoints, [level for _, level in lines_of(f)]) for f in self.functions]
        return [[rounded(x, inf), rounded(y, -inf), rounded(x, -inf), rounded(y, inf)] for x, y in steps]


class Maxima:
    is_identity = False

    def __init__(self, node: Node) -> None:
        self.starts = np.array([group.start for group in node.groups])
        self.group_of = np.arange(len(self.starts)).repeat([g.stop - g.start for g in node.groups])

    def largest(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts, 1)

    def image(self, z: Forms) -> tuple[Array, Array]:
        return self.largest(z.ends[0]), self.largest(z.ends[1])

    def band(self, z: Forms) -> Band:
        """One member of each group, plus what the others may exceed it by."""
        members = np.arange(len(self.group_of))
        is_top = ~(z.centre < self.largest(z.centre)[:, self.group_of])
        leaders = self.largest(np.where(is_top, members, self.starts[self.group_of]))
        excess = total((1.0, z), (-1.0, z.at(leaders[:, self.group_of]))).ends[1]
        high = self.largest(np.where(leaders[:, self.group_of] == members, 0, excess))
        return Band(np.ones_like(high), z.at(leaders), np.zeros_like(high), high)


def units_of(node: Node) -> Activations | Maxima:
    require(node.operation in ("activation", "max"), _NOT_COVERED)
    return Maxima(node) if node.operation == "max" else Activations(node)
