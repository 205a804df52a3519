"""Affine forms in doubles, on a batch of boxes. docs/internals/difference.md accounts for their rounding."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import inf

import numpy as np
from flint import fmpq

from ..maps import Form
from ..reading import Array, exact

E = 2.0**-53
UP = 1 + 2.0**-29  # covers the rounding in a radius
TINY = 2.0**-920  # covers underflow
_NORMAL = 2.0**-1022  # a smaller weight is rounded by at most E times this
_DENSE = 1 << 24  # entries of a block, up to which it is a table


def nearest(value: fmpq) -> float:
    try:
        return int(value.p) / int(value.q)
    except OverflowError:
        return inf if value > 0 else -inf


def outward(value: fmpq, side: float) -> float:
    """The nearest double that is not on the wrong side."""
    near = nearest(value)
    is_wrong = near != side if abs(near) == inf else (exact(near) - value) * (1 if side > 0 else -1) < 0
    return float(np.nextafter(near, side)) if is_wrong else near


class Forms:
    """Value i on box b is within radius[b, i] of Σ_k rows[b, k, i] · ε_k, where ε_0 = 1 and all |ε_k| ≤ 1.

    It is also within any `limits`.
    """

    def __init__(self, rows: Array, radius: Array, limits: tuple[Array, Array] | None = None) -> None:
        self.rows, self.radius, self.centre, self.limits = rows, radius, rows[:, 0], limits

    @cached_property
    def size(self) -> Array:
        return (np.abs(self.centre) + self._reach) * UP

    @cached_property
    def _reach(self) -> Array:
        return (np.abs(self.rows[:, 1:]).sum(1) + self.radius) * UP

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        reach = self._reach + 2 * E * self.size
        low, high = self.limits or (-inf, inf)
        return np.maximum(self.centre - reach, low), np.minimum(self.centre + reach, high)

    def limited(self, limits: tuple[Array, Array]) -> "Forms":
        return Forms(self.rows, self.radius, limits)

    def plus_minus(self, amount: Array) -> "Forms":
        limits = self.limits and interval(*self.limits).plus_minus(amount).ends
        return Forms(self.rows, (self.radius + amount) * UP, limits)

    def at(self, places: Array) -> "Forms":
        return Forms(
            np.take_along_axis(self.rows, places[:, None], 2), np.take_along_axis(self.radius, places, 1)
        )


def interval(low: Array, high: Array) -> Forms:
    radius = high / 2 - low / 2 + 4 * E * np.maximum(np.abs(low), np.abs(high)) + TINY
    return Forms((low / 2 + high / 2)[:, None], radius)


def total(*terms: tuple[Array | float, Forms]) -> Forms:
    """Σ factor · forms, of at most four terms."""
    boxes, _, count = terms[0][1].rows.shape
    rows, radius = np.zeros((boxes, max(f.rows.shape[1] for _, f in terms), count)), np.zeros((boxes, count))
    for factor, forms in terms:
        rows[:, : forms.rows.shape[1]] += np.broadcast_to(factor, radius.shape)[:, None] * forms.rows
        radius += np.abs(factor) * (forms.radius + 6 * E * forms.size)
    return Forms(rows, radius * UP + TINY)


class Namer:
    """Moves radii into symbols of their own: the largest first, and at most `allowed` for each box."""

    def __init__(self, allowed: int, boxes: int) -> None:
        self.left, self.taken = np.full(boxes, allowed), 1

    def __call__(self, forms: Forms) -> Forms:
        counts = np.minimum(self.left, (forms.radius > 2.0**-36 * forms.size + 2.0**-800).sum(1))
        ranks = np.argsort(np.argsort(-forms.radius.astype(np.float32), 1, kind="stable"), 1)
        boxes, units = np.nonzero(is_named := ranks < counts[:, None])
        rows = np.zeros((len(counts), self.taken + counts.max(), ranks.shape[1]))
        rows[:, : forms.rows.shape[1]] = forms.rows
        rows[boxes, self.taken + ranks[is_named], units] = forms.radius[is_named]
        self.left, self.taken = self.left - counts, rows.shape[1]
        return Forms(rows, np.where(is_named, 0, forms.radius), forms.limits)


class Block:
    """The weights from one parent."""

    def __init__(self, shape: tuple[int, int], rows: Array, columns: Array, weights: Array) -> None:
        self.shape, self.rows, self.columns, self.weights = shape, rows, columns, weights
        self.times = self.changed(lambda w: w)
        self.magnitude_times = self.changed(lambda w: np.maximum(np.abs(w), _NORMAL))

    def changed(self, change: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """The product along the last axis, with each weight changed."""
        count, width = self.shape
        if count * width <= _DENSE:
            table = np.zeros((width, count))
            table[self.columns, self.rows] = change(self.weights)
            return lambda x: (x.reshape(-1, width) @ table).reshape(*x.shape[:-1], count)
        ranks = np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)
        slices = [np.flatnonzero(ranks == k) for k in range(ranks.max() + 1)]

        def product(x: Array) -> Array:
            image = np.zeros((*x.shape[:-1], count))
            for own in slices:
                image[..., self.rows[own]] += x[..., self.columns[own]] * change(self.weights[own])
            return image

        return product


class Affine:
    """Forms over the variables 1, …, of which parent p has those from starts[p] up to starts[p + 1]."""

    def __init__(self, forms: Sequence[Form], starts: Sequence[int]) -> None:
        self.bias = np.array([nearest(form.get(0, fmpq())) for form in forms])
        entries = [(row, k) for row, form in enumerate(forms) for k in form if k]
        rows, variables = np.array(entries, np.int64).reshape(-1, 2).T
        weights = np.array([nearest(w) for form in forms for k, w in form.items() if k])
        parents = np.searchsorted(starts, variables, "right") - 1
        self.blocks = {
            p: Block(
                (len(forms), starts[p + 1] - starts[p]), rows[own], variables[own] - starts[p], weights[own]
            )
            for p in np.unique(parents).tolist()
            for own in [parents == p]
        }
        self.terms = 1 + int(np.bincount(rows).max(initial=0))  # the bias is one

    def __call__(self, values: Sequence[Forms]) -> Forms:
        """Limited by interval arithmetic."""
        boxes, parents = len(values[0].rows), {p: values[p] for p in self.blocks}
        intervals = {p: interval(*forms.ends) for p, forms in parents.items()}
        return self._of(parents, boxes).limited(self._of(intervals, boxes).ends)

    def _of(self, values: Mapping[int, Forms], boxes: int) -> Forms:
        symbols = max((values[p].rows.shape[1] for p in self.blocks), default=1)
        rows = np.zeros((boxes, symbols, len(self.bias)))
        rows[:, 0] = self.bias
        rounding = (self.terms + len(self.blocks) + 2) * E * UP
        radius = np.zeros_like(rows[:, 0]) + rounding * np.abs(self.bias)
        for p, block in self.blocks.items():
            rows[:, : values[p].rows.shape[1]] += block.times(values[p].rows)
            radius += block.magnitude_times(values[p].radius + rounding * values[p].size + TINY)
        return Forms(rows, radius * UP + TINY)
