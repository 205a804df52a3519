"""How far a sum in floats can be from its value over the reals, in any order of evaluation."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from exactnn.analysis.difference.units import Functions, Layers
from exactnn.analysis.difference.zonotopes import Zonotope
from exactnn.errors import InputError, UnsupportedError
from exactnn.network.graph import Network, Node
from exactnn.network.operations import Activation, Maximum
from exactnn.numbers.matrix import Floats
from exactnn.piecewise.piecewise import Piecewise

_UP = 1 + 2.0**-20  # covers the rounding of these bounds themselves


class Arithmetic(NamedTuple):
    """An operation that does not overflow gives x · (1 + δ) + η, with |δ| ≤ `roundoff` and |η| ≤ `smallest`."""

    name: str
    roundoff: float  # a little above the unit roundoff, for results that pass through a wider type
    smallest: float  # normal number
    largest: float

    @classmethod
    def named(cls, name: str) -> Arithmetic:
        if name not in ("float32", "float16"):
            raise InputError(f"There is no arithmetic {name!r:.40}; choose float32 or float16.")
        limits = np.finfo(name)
        return cls(name, float(limits.eps) / 2 * (1 + 2.0**-10), float(limits.tiny), float(limits.max))

    def growth(self, roundings: int) -> float:
        """At least (1 + roundoff)^roundings − 1."""
        if roundings * self.roundoff > 200:
            return math.inf
        excess, square = 0.0, self.roundoff
        while roundings:
            excess = excess + square + excess * square if roundings % 2 else excess
            square, roundings = 2 * square + square * square, roundings // 2
        return excess * _UP

    def unless_overflowing(self, error: Floats, size: Floats) -> Floats:
        return np.where(size * _UP < self.largest, error * _UP, np.inf)

    def entered(self, x: Zonotope) -> Zonotope:
        """The inputs, rounded to the type."""
        return x.widened(self.unless_overflowing(self.roundoff * x.size + self.smallest, x.size))

    def activated(self, units: Functions, z: Zonotope, value: Zonotope) -> Zonotope:
        """A slope or a bound is rounded, and so is the product. ReLU and the absolute value have neither."""
        slopes = np.abs(units.pieces.slopes)
        if all(line in ((0, 0), (1, 0), (-1, 0)) for f in units.functions for line in _lines(f)):
            return value
        error = self.growth(3) * value.size + 2 * self.smallest * (1 + z.size)
        size = np.maximum(slopes.max(0) * np.maximum(z.size, 1), value.size) * (1 + self.growth(3))
        return value.widened(self.unless_overflowing(error, size))


def _lines(function: Piecewise) -> list[tuple[object, object]]:
    return [line for piece in function.pieces if (line := piece.line)]


def require_covered(network: Network) -> None:
    """A unit may select, negate, scale or saturate. Libraries compute all others each in their own way."""
    for node in network.nodes[:-1]:
        if isinstance(node.operation, Maximum):
            continue
        functions = set(node.operation.functions) if isinstance(node.operation, Activation) else {None}
        if not all(
            isinstance(f, Piecewise) and f.is_linear and f.is_continuous and _is_plain(f) for f in functions
        ):
            raise UnsupportedError(
                f"Node {node.name!r} ({node.operation and node.operation.kind}) has no bound in floats, since "
                "runtimes differ in how they compute it; `arithmetic=` covers ReLU, leaky ReLU, abs, clip and "
                "maxima, and `logits=True` leaves out a final softmax or sigmoid."
            )


def _is_plain(function: Piecewise) -> bool:
    """Two lines through 0, or a clipping."""
    lines = _lines(function)
    is_clip = all(slope == 0 or (slope, intercept) == (1, 0) for slope, intercept in lines)
    return is_clip or not any(intercept for _, intercept in lines)


class Paths(NamedTuple):
    """For each value, sums over its paths from the last nonlinear units, of the products along them."""

    size: Floats  # of the factors' magnitudes
    ceiling: Floats  # of those or 1, whichever is more: no part of any product is larger

    @classmethod
    def starting(cls, value: Zonotope) -> Paths:
        return cls(value.size, np.maximum(value.size, 1))


class Sum:
    """A node's argument, together with the linear nodes before it, which a runtime may fuse or fold into it."""

    def __init__(self, node: Node, linear: Mapping[str, Sum], arithmetic: Arithmetic) -> None:
        self._node, self._arithmetic = node, arithmetic
        self._ceilings = {
            n: w.multiplier(lambda v: np.maximum(np.abs(v), 1)) for n, w in node.weights.items()
        }
        counts = (w.multiplier(np.ones_like).forward(np.ones(w.shape[1])) for w in node.weights.values())
        terms, before = 1 + int(np.max(sum(counts))), [linear[n] for n in node.weights if n in linear]
        self.roundings: int = terms * (2 if before else 1) + 2 + sum(own.roundings for own in before)
        self.depth: int = 1 + max((own.depth for own in before), default=0)
        self._bias = np.abs(node.bias.to_floats()[:, 0])

    def paths(self, of_parents: Mapping[str, Paths]) -> Paths:
        size, ceiling = self._bias, np.maximum(self._bias, 1)
        for name, weights in self._node.weights.items():
            size = size + weights.forward_abs(of_parents[name].size)
            ceiling = ceiling + self._ceilings[name].forward(of_parents[name].ceiling)
        return Paths(size * _UP, ceiling * _UP)

    def error(self, paths: Paths) -> Floats:
        """Infinite where an overflow is not excluded."""
        growth = self._arithmetic.growth(self.roundings)
        lost = (3 * self.depth + 2) * self._arithmetic.smallest
        error = growth * paths.size + (1 + growth) * lost * paths.ceiling
        return self._arithmetic.unless_overflowing(error, (1 + growth) * (1 + lost) * paths.ceiling)


def sums_of(layers: Layers, arithmetic: Arithmetic) -> list[Sum]:
    sums, linear = [], dict[str, Sum]()
    for node, units in zip(layers.nodes, [*layers.units, None]):
        sums.append(Sum(node, linear, arithmetic))
        if isinstance(units, Functions) and units.is_identity:
            linear[node.name] = sums[-1]
    return sums
