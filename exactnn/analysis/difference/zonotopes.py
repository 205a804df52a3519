"""Affine forms in shared symbols, for a batch of boxes. Each operation pays for its own rounding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from exactnn.network.graph import Node
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY
from exactnn.numbers.matrix import Floats, Indices
from exactnn.runtime.caching import cached_property

Ends = tuple[Floats, Floats]
_NEGLIGIBLE = 2.0**-36  # of a value's size; a smaller radius is not worth a symbol


@dataclass(frozen=True, eq=False)
class Zonotope:
    """Each value is within `radius` of terms[0] + Σ terms[k] · ε_k, for one ε in [−1, 1] that all forms share.

    `terms` is by (box, symbol, value) and `radius` by (box, value). Symbols past the last have no share.
    The values also lie within any `limits`.
    """

    terms: Floats
    radius: Floats
    limits: Ends | None = None

    @classmethod
    def between(cls, low: Floats, high: Floats) -> Zonotope:
        size = np.maximum(np.abs(low), np.abs(high))
        return cls((low / 2 + high / 2)[:, None], (high / 2 - low / 2) + 2 * ROUNDOFF * size + TINY)

    @cached_property
    def extent(self) -> Floats:
        return (np.abs(self.terms[:, 1:]).sum(1) + self.radius) * SAFETY

    @cached_property
    def size(self) -> Floats:
        return (np.abs(self.terms[:, 0]) + self.extent) * SAFETY

    @cached_property
    def ends(self) -> Ends:
        reach = self.extent + ROUNDOFF * self.size
        low, high = self.terms[:, 0] - reach, self.terms[:, 0] + reach
        least, most = self.limits or (-np.inf, np.inf)
        return np.maximum(low, least), np.minimum(high, most)

    def within(self, limits: Ends) -> Zonotope:
        return Zonotope(self.terms, self.radius, limits)

    def widened(self, amount: Floats) -> Zonotope:
        limits = self.limits and Zonotope.between(*self.limits).widened(amount).ends
        return Zonotope(self.terms, (self.radius + amount) * SAFETY, limits)

    def chosen(self, places: Indices) -> Zonotope:
        """The values at these places, which are by (box, value); one row serves all boxes."""
        terms = np.take_along_axis(self.terms, places[:, None], 2)
        return Zonotope(terms, np.take_along_axis(self.radius, places, 1))


def combination(parts: Sequence[tuple[Floats | float, Zonotope]], offset: Ends | None = None) -> Zonotope:
    """Σ factor · form, value by value, plus any number between the ends of `offset`. Up to six parts."""
    if offset is not None:
        parts = [*parts, (1.0, Zonotope.between(*offset))]
    (factor, form), *rest = sorted(parts, key=lambda part: -part[1].terms.shape[1])
    terms = _for_all_symbols(factor) * form.terms
    for factor, form in rest:
        terms[:, : form.terms.shape[1]] += _for_all_symbols(factor) * form.terms
    radius = sum(np.abs(factor) * (form.radius + 8 * ROUNDOFF * form.size) for factor, form in parts)
    return Zonotope(terms, np.asarray(radius) * SAFETY + TINY)


def _for_all_symbols(factor: Floats | float) -> Floats | float:
    return factor[..., None, :] if isinstance(factor, np.ndarray) else factor


def argument_of(node: Node, values: Mapping[str, Zonotope]) -> Zonotope:
    """bias + Σ weights · parent. Intervals limit it: they know, unlike a form, that a ReLU is not negative."""
    intervals = {name: Zonotope.between(*values[name].ends) for name in node.weights}
    return _affine(node, values).within(_affine(node, intervals).ends)


def _affine(node: Node, values: Mapping[str, Zonotope]) -> Zonotope:
    (name, matrix), *rest = sorted(node.weights.items(), key=lambda edge: -values[edge[0]].terms.shape[1])
    terms, bias = matrix.forward(values[name].terms), node.bias.to_floats()[:, 0]
    for name, matrix in rest:
        terms[:, : values[name].terms.shape[1]] += matrix.forward(values[name].terms)
    terms[:, 0] += bias
    sums = (len(node.weights) + 2) * ROUNDOFF
    radius = 2 * sums * np.abs(bias) + TINY * terms.shape[1]
    for name, matrix in node.weights.items():
        own = values[name]
        radius = radius + matrix.forward_abs(own.radius + 2 * (matrix.rounding + sums) * own.size)
    return Zonotope(terms, radius * SAFETY)


class Symbols:
    """Turns radii into new symbols, so that they cancel later on. Each box has the same allowance."""

    def __init__(self, allowance: int, boxes: int) -> None:
        self._left, self._width = np.full(boxes, allowance), 1

    def named(self, form: Zonotope) -> Zonotope:
        """The largest radii first, for as long as the allowance lasts."""
        counts = np.minimum((form.radius > _NEGLIGIBLE * form.size + 2.0**-800).sum(1), self._left)
        if not (most := int(counts.max())):
            return form
        boxes, ranks = np.nonzero(np.arange(most) < counts[:, None])
        # In single precision, radii that differ only by rounding tie, and so rank as they do in the checker.
        units = np.argsort(-form.radius.astype(np.float32), 1, kind="stable")[boxes, ranks]
        terms = np.zeros((len(counts), self._width + most, form.radius.shape[1]))
        terms[:, : form.terms.shape[1]] = form.terms
        terms[boxes, self._width + ranks, units] = form.radius[boxes, units]
        radius = form.radius.copy()
        radius[boxes, units] = 0
        self._left, self._width = self._left - counts, self._width + most
        named = Zonotope(terms, radius, form.limits)
        vars(named).update(extent=form.extent, size=form.size)
        return named
