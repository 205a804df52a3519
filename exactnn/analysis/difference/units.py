"""A layer's units as tables of doubles: continuous piecewise-linear functions, staircases and maxima."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar, cast

import numpy as np

from exactnn.analysis.difference.zonotopes import Ends, Zonotope, combination
from exactnn.network.graph import INPUT, Node
from exactnn.network.operations import Activation, Maximum, Operation
from exactnn.numbers.floats import ROUNDOFF, TINY, Array
from exactnn.numbers.matrix import Floats, Indices
from exactnn.numbers.rational import float_above, float_below, nearest_float
from exactnn.piecewise.piecewise import Piecewise

Key = TypeVar("Key", bound=Hashable)
CLEARLY = 0.9  # one relaxation replaces another only if it is so much narrower, so that no tie decides


class Outline(NamedTuple):
    """A function is within `noise` of this continuous one, which is affine between its knots.

    That of a staircase is a ramp of the slope `pitch`; a continuous function is its own.
    """

    knots: tuple[Fraction, ...]
    at: Callable[[Fraction], Fraction]
    noise: Fraction = Fraction(0)
    pitch: Fraction = Fraction(0)

    def less(self, other: Outline, scale: Fraction, gain: Fraction) -> Outline:
        """u ↦ self(u) − gain · other(scale · u)."""
        knots = tuple(sorted({*self.knots, *(knot / scale for knot in other.knots)}))
        return Outline(knots, lambda u: self.at(u) - gain * other.at(scale * u), self.noise)

    def rows(self) -> list[tuple[float, ...]]:
        """For each piece, its ends rounded outwards, its slope and its intercept."""
        knots = self.knots or (Fraction(0),)
        rows: list[tuple[float, ...]] = []
        for k, (a, b) in enumerate(pairwise([knots[0] - 1, *knots, knots[-1] + 1])):
            slope = (self.at(b) - self.at(a)) / (b - a)
            ends = float_below(a) if k else -math.inf, float_above(b) if k < len(knots) else math.inf
            rows.append((*ends, nearest_float(slope), nearest_float(self.at(a) - slope * a)))
        return rows


@lru_cache(256)
def outline_of(function: Piecewise) -> Outline | None:
    """None unless it is continuous, or a rising staircase of two jumps or more."""
    if function.is_continuous:
        return Outline(tuple(knot for knot, _ in function.knots), function)
    steps, levels = function.knots, _levels(function)
    is_rising = all(a <= y <= b and a < b for (_, y), (a, b) in zip(steps, pairwise(levels)))
    if len(steps) < 2 or not is_rising or any(piece.line and piece.line[0] for piece in function.pieces):
        return None
    first, last = (levels[0] + levels[1]) / 2, (levels[-2] + levels[-1]) / 2
    pitch = (last - first) / (steps[-1][0] - steps[0][0])
    offset = first - pitch * steps[0][0]

    def ramp(u: Fraction) -> Fraction:
        return min(max(pitch * u + offset, levels[0]), levels[-1])

    noise = max(abs(level - ramp(u)) for (u, _), pair in zip(steps, pairwise(levels)) for level in pair)
    return Outline(((levels[0] - offset) / pitch, (levels[-1] - offset) / pitch), ramp, noise, pitch)


def _levels(staircase: Piecewise) -> list[Fraction]:
    return [line[1] for piece in staircase.pieces if (line := piece.line)]


def distinct(keys: Iterable[Key]) -> tuple[list[Key], Indices]:
    numbers: dict[Key, int] = {}
    places = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return [*numbers], places


class Pieces:
    """The outlines of a layer, by (piece, 1, unit). A single unit stands for all."""

    def __init__(self, outlines: Sequence[Outline], places: Indices) -> None:
        rows = [outline.rows() for outline in outlines]
        table = np.array([own + own[-1:] * (max(map(len, rows)) - len(own)) for own in rows])[places]
        self.lows, self.highs, self.slopes, self.intercepts = table.T[:, :, None]
        self.noise = np.array([float_above(outline.noise) for outline in outlines])[places]

    def __call__(self, z: Floats) -> Floats:
        """In the type of z, with slopes and intercepts rounded to it."""
        values = self.slopes.astype(z.dtype) * z + self.intercepts.astype(z.dtype)
        return np.take_along_axis(values, (z <= self.highs).argmax(0)[None], 0)[0]

    def range(self, ends: Ends, less: Floats | float = 0.0) -> Ends:
        """Of function(z) − less · z between the ends, the noise included."""
        low, high = np.maximum(ends[0], self.lows), np.minimum(ends[1], self.highs)
        first, last = ((self.slopes - less) * z + self.intercepts for z in (low, high))
        reach = np.maximum(-ends[0], ends[1])
        sizes = (np.abs(self.slopes) + np.abs(less)) * reach + np.abs(self.intercepts) + self.noise
        slack = self.noise + 4 * ROUNDOFF * sizes + TINY * (1 + reach)
        return (
            np.where(low > high, np.inf, np.minimum(first, last) - slack).min(0),
            np.where(low > high, -np.inf, np.maximum(first, last) + slack).max(0),
        )

    def slope_range(self, ends: Ends) -> Ends:
        """Of the slopes as they were rounded."""
        is_apart = (ends[1] < self.lows) | (ends[0] > self.highs)
        return np.where(is_apart, np.inf, self.slopes).min(0), np.where(is_apart, -np.inf, self.slopes).max(0)


class Relaxed(NamedTuple):
    """Each value is slope · argument plus something between the ends of `offset`."""

    slope: Floats
    argument: Zonotope
    offset: Ends

    @property
    def width(self) -> Floats:
        return self.offset[1] - self.offset[0]

    def form(self) -> Zonotope:
        return combination([(self.slope, self.argument)], self.offset)


class Functions:
    """A layer of activations. Either all of them are staircases, or none."""

    def __init__(self, activation: Activation) -> None:
        self.functions, self.places = distinct(cast("tuple[Piecewise, ...]", activation.functions))
        self.outlines = [cast(Outline, outline_of(function)) for function in self.functions]
        self.pieces = Pieces(self.outlines, self.places)
        self.pitch = np.array([nearest_float(outline.pitch) for outline in self.outlines])[self.places]
        self.is_staircase = bool(self.outlines[0].pitch)
        self.is_identity = self.functions == [Piecewise.identity()]
        self._knots = [np.array([nearest_float(u) for u, _ in f.knots]) for f in self.functions]
        self._levels = [np.array([*map(nearest_float, _levels(f))]) for f in self.functions]

    def __call__(self, z: Floats) -> Floats:
        return self._level(z) if self.is_staircase else self.pieces(z)

    def image(self, z: Zonotope) -> Ends:
        return self.pieces.range(z.ends)

    def relaxed(self, z: Zonotope) -> Relaxed:
        """Along the chord; a staircase along its ramp, or flat if it takes one level."""
        low, high = z.ends
        if not self.is_staircase:
            slope = np.clip(
                (self.pieces(high) - self.pieces(low)) / (high - low), *self.pieces.slope_range(z.ends)
            )
            return Relaxed(slope, z, self.pieces.range(z.ends, slope))
        sloped = self.pieces.range(z.ends, self.pitch)
        margin = 2 * ROUNDOFF * z.size + TINY  # for the rounding of the jumps' places
        least, most = self._level(low - margin), self._level(high + margin)
        is_flat = most - least < CLEARLY * (sloped[1] - sloped[0])
        slack = 2 * ROUNDOFF * np.maximum(-least, most) + TINY
        offset = np.where(is_flat, least - slack, sloped[0]), np.where(is_flat, most + slack, sloped[1])
        return Relaxed(np.where(is_flat, 0, self.pitch), z, offset)

    def walls(self, ends: Ends) -> int:
        """About how many knots lie between the ends."""
        return sum(
            int((knots.searchsorted(ends[1][:, own]) - knots.searchsorted(ends[0][:, own])).sum())
            for knots, own in zip(self._knots, self._members(ends[0]))
        )

    def _level(self, z: Floats) -> Floats:
        found = np.empty_like(z)
        for knots, levels, own in zip(self._knots, self._levels, self._members(z)):
            found[:, own] = levels[knots.searchsorted(z[:, own])]
        return found

    def _members(self, z: Floats) -> Iterator[Array]:
        """For each function, the units that have it."""
        return (np.broadcast_to(self.places, z.shape[1]) == k for k in range(len(self.functions)))


class Maxima:
    def __init__(self, maximum: Maximum) -> None:
        self.sizes = np.array(maximum.sizes)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __call__(self, z: Floats) -> Floats:
        return np.maximum.reduceat(z, self.starts, 1)

    def image(self, z: Zonotope) -> Ends:
        return self(z.ends[0]), self(z.ends[1])

    def walls(self, ends: Ends) -> int:
        """The members that may be the largest, less one of each group."""
        return int((~(ends[1] < self(ends[0]).repeat(self.sizes, 1))).sum()) - len(self.sizes)

    def relaxed(self, z: Zonotope) -> Relaxed:
        """The member with the largest centre, plus the most by which any other can exceed it."""
        centres, members = z.terms[:, 0], np.arange(z.radius.shape[1])
        is_top = ~(centres < self(centres).repeat(self.sizes, 1))
        leaders = np.maximum.reduceat(np.where(is_top, members, 0), self.starts, 1)
        spread = leaders.repeat(self.sizes, 1)
        excess = combination([(1.0, z), (-1.0, z.chosen(spread))]).ends[1]
        most = self(np.where(spread == members, 0, excess))
        return Relaxed(np.ones_like(most), z.chosen(leaders), (np.zeros_like(most), most))


Units = Functions | Maxima


def is_covered(operation: Operation | None) -> bool:
    if operation is None or isinstance(operation, Maximum):
        return True
    if not (isinstance(operation, Activation) and operation.is_piecewise_linear):
        return False
    outlines = [outline_of(function) for function in set(operation.functions)]
    return len({own and bool(own.pitch) for own in outlines}) == 1 and outlines[0] is not None


class Layers:
    """A network with the tables of its hidden nodes, each of which `is_covered`."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        hidden = (node.operation for node in nodes[:-1])
        self.nodes = nodes
        self.units = [Maxima(f) if isinstance(f, Maximum) else Functions(cast(Activation, f)) for f in hidden]
        self._biases = [node.bias.to_floats()[:, 0] for node in nodes]

    def arguments(self, points: Floats) -> list[Floats]:
        """Of each node at these inputs, approximately. The last are the outputs."""
        values, found = {INPUT: points}, []
        for k, (node, bias) in enumerate(zip(self.nodes, self._biases)):
            found.append(sum((w.forward(values[name]) for name, w in node.weights.items()), bias))
            if k < len(self.units):
                values[node.name] = self.units[k](found[-1])
        return found
