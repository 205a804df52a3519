"""Points: their numbers, however they are held; and a network's exact values at many at once, in integers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from exactnn.network.operations import Activation, Maximum, Operation
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Scaled, scaled_sum
from exactnn.piecewise.piecewise import Piecewise

if TYPE_CHECKING:
    from exactnn.network.graph import Node

_AT_ONCE = 2**17  # values of one layer


def flattened(values: Any) -> Array:
    """In row-major order. Floats of arrays stay NumPy's, which are binary values; Python's own stay bare."""
    if hasattr(values, "detach"):  # a PyTorch tensor, perhaps of a float type that NumPy lacks
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    if hasattr(values, "__array__"):
        return np.asarray(values).ravel()
    entries = [values]
    if _holds_several(values):
        entries = [
            entry for part in values for entry in (flattened(part) if _holds_several(part) else [part])
        ]
    return np.fromiter(entries, object, len(entries))


def _holds_several(value: Any) -> bool:
    return hasattr(value, "__array__") or (isinstance(value, Sequence) and not isinstance(value, str | bytes))


def takes_integers(nodes: Sequence[Node]) -> bool:
    """Whether all units are rational lines between rational breakpoints, and common denominators stay short."""
    matrices = (part for node in nodes for m in (node.bias, *node.weights.values()) for part in m.parts)
    return all(_is_rational(node.operation) for node in nodes[:-1]) and all(
        not part.is_symbolic and part.has_short_denominator for part in matrices
    )


def _is_rational(operation: Operation | None) -> bool:
    if not isinstance(operation, Activation):
        return isinstance(operation, Maximum)
    return all(
        isinstance(f, Piecewise)
        and f.is_linear
        and all(isinstance(number, Fraction) for number in (*f.breakpoints, *f.values))
        for f, _ in operation.sharing
    )


def exact_outputs(
    nodes: Sequence[Node], source: str, points: Sequence[Sequence[Fraction]], pause: Callable[[], object]
) -> Iterator[tuple[Fraction, ...]]:
    """For nodes that `takes_integers` accepts, after an input named `source`. `pause` is called at each layer."""
    step = max(1, _AT_ONCE // max(len(points[0]), *(node.bias.shape[0] for node in nodes)))
    last_use = {parent: node.name for node in nodes for parent in node.weights}
    for start in range(0, len(points), step):
        part = points[start : start + step]
        # Each point is multiplied by its own denominator, which then stands for the constant 1.
        ones = np.array([[math.lcm(*{x.denominator for x in point})] for point in part], object)
        whole = [
            [int(x.numerator) * (one // int(x.denominator)) for x in point]
            for point, [one] in zip(part, ones)
        ]
        values: dict[str, Scaled] = {source: (np.array(whole, object), 1)}
        for node in nodes:
            pause()
            values[node.name] = _layer(node, values, ones)
            for parent in node.weights:
                if last_use[parent] == node.name:
                    del values[parent]
        numerators, denominator = values[nodes[-1].name]
        for row, [one] in zip(numerators, ones):
            yield tuple(Fraction(top, one * denominator) for top in row)


def _layer(node: Node, values: dict[str, Scaled], ones: Array) -> Scaled:
    terms = [node.bias.exact_times(ones)] if node.bias.stored else []
    for parent, weights in node.weights.items():
        numerators, denominator = weights.exact_times(values[parent][0])
        terms.append((numerators, denominator * values[parent][1]))
    z, denominator = scaled_sum(terms)
    if isinstance(node.operation, Maximum):
        z = np.maximum.reduceat(z, node.operation.starts, axis=1)
    elif isinstance(node.operation, Activation):
        z, denominator = _activated(node.operation, z, denominator, ones)
    common = math.gcd(denominator, *z[:, :64].flat)
    if common > 1 and (common := math.gcd(common, *z.flat)) > 1:
        z, denominator = z // common, denominator // common
    return z, denominator


def _activated(activation: Activation, z: Array, denominator: int, ones: Array) -> Scaled:
    if activation.is_relu:
        return np.maximum(z, 0), denominator
    functions = [(f, units) for f, units in activation.sharing if isinstance(f, Piecewise)]
    numbers = (n for f, _ in functions for line in _lines(f) for n in line)
    scale, image = math.lcm(*{number.denominator for number in numbers}), np.empty_like(z)
    for function, units in functions:
        part, one = z[:, units], ones * denominator
        slopes, intercepts = np.array([[int(n * scale) for n in line] for line in _lines(function)], object).T
        place = np.zeros(part.shape, np.int64)  # 2k on piece k, and 2k + 1 on the breakpoint after it
        for point in function.breakpoints:
            past = part * point.denominator - one * point.numerator  # type: ignore[union-attr]
            place += (past >= 0).astype(np.int64) + (past > 0)
        image[:, units] = slopes[place] * part + intercepts[place] * one
    return image, denominator * scale


def _lines(function: Piecewise) -> list[tuple[Fraction, Fraction]]:
    """The slope and intercept of each piece, and between them those of each breakpoint."""
    lines = [line for piece in function.pieces if (line := piece.line)]
    knots = [(Fraction(0), value) for value in function.values if isinstance(value, Fraction)]
    return [lines[0], *(line for pair in zip(knots, lines[1:], strict=True) for line in pair)]
