"""The Jacobian of a ReLU network where some units have a known sign: exactly, and between bounds.

A sign is 1 for an active unit, −1 for an inactive one and 0 for an open one. See docs/internals/format/lipschitz.md.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from flint import fmpq, fmpq_mat, fmpq_poly

from ..network import Form
from ..reading import Array, require
from ..rewriting import Layer, Rewritten

_TINY = 2.0**-450


def affine(network: Rewritten, form: Form, signs: Sequence[int]) -> Form:
    """The form in 1 and the inputs alone. It may not depend on an open unit."""
    total = dict(form)
    for layer in reversed(network.layers):
        for variable in range(layer.units.start, layer.units.stop):
            if (factor := total.pop(variable, 0)) and signs[variable] >= 0:
                require(signs[variable], "An argument is not affine where the proof needs that.")
                for k, weight in layer.forms[variable - layer.units.start].items():
                    total[k] = total.get(k, 0) + factor * weight
    return total


def slope(rows: Sequence[Sequence[fmpq]], norm: str) -> fmpq_poly:
    """A polynomial whose largest root is the norm of this matrix, or in the 2-norm its square."""
    if norm == "2":
        matrix = fmpq_mat([*map(list, rows if len(rows) <= len(rows[0]) else zip(*rows))])
        return (matrix * matrix.transpose()).charpoly()
    return fmpq_poly([-max(sum(map(abs, line)) for line in (rows if norm == "inf" else zip(*rows))), 1])


class Adjoints:
    """Bounds on the derivatives of some outputs by each variable. Arrays are [leaf, output, …, variable]."""

    def __init__(
        self, network: Rewritten, outputs: list[Form], free: list[int], norm: str, exact: bool
    ) -> None:
        self.network, self.free, self.norm, self.exact = network, free, norm, exact
        self.last, self.one = Layer(outputs), fmpq(1) if exact else 1.0
        self.seeds = self._zeros(len(outputs), network.variables)
        self.seeds[:, self.last.columns] = self._table(self.last)
        self.tables = [*map(self._table, network.layers)]
        self.rounding = (len(network.layers) + 2) * (network.variables + 16) * 2.0**-50

    def _table(self, layer: Layer) -> Array:
        return np.array(layer.matrix.tolist(), object) if self.exact else layer.floats

    def _zeros(self, *shape: int) -> Array:
        return np.full(shape, 0 * self.one)

    @cached_property
    def reach(self) -> Array:
        """At least the magnitude of each derivative."""
        reach = abs(self.seeds).sum(axis=0)
        for layer in reversed(self.network.layers):
            reach[layer.columns] += reach[layer.units] @ layer.magnitudes + _TINY
        return reach * (1 + self.rounding) + _TINY

    def _raised(self, values: Array, weights: Array | None, variables: slice | list[int]) -> Array:
        """Past the rounding of bounds on single derivatives, or on these sums of them."""
        if self.exact:
            return values
        size = self.reach[variables] if weights is None else abs(weights) @ self.reach[variables]
        raised = values + self.rounding * size + _TINY * (1 + self.reach.sum())
        return np.where(np.isfinite(raised), raised, np.inf)

    def bounds(self, signs: Array, refined: bool) -> tuple[Array, Array, Array]:
        """The ends of the Jacobian's entries, and a bound on each row's dual norm, or its square in the 2-norm."""
        high = np.tile(self.seeds, (len(signs), 1, 1))
        ends, chords = [high.copy(), high], list[tuple[Layer, Array, Array, Array, Array]]()
        for layer, table in zip(self.network.layers[::-1], self.tables[::-1]):
            own = signs[:, None, layer.units]
            low, high = self._settled(ends, layer.units, (own == 0) & refined & bool(chords), chords)
            least, most = np.minimum(low, 0 * self.one), np.maximum(high, 0 * self.one)
            up = most / np.where(most > least, most - least, self.one)
            fixed = (own > 0).astype(int) * self.one
            lines = (up, fixed), (1 - up, fixed), (np.maximum(-up * least, (1 - up) * most), 0)
            above, below, offset = (np.where(own == 0, a, b)[:, :, None] for a, b in lines)
            chords.insert(0, (layer, table, above, below, offset))
            low, high = (np.where(own == 0, a, b * fixed) for a, b in ((least, low), (most, high)))
            centre, radius = (low + high) / 2 @ table, (high - low) / 2 @ abs(table)
            ends[0][..., layer.columns] += centre - radius
            ends[1][..., layer.columns] += centre + radius
        low, high = self._settled(ends, self.free, np.full((1, 1, len(self.free)), refined), chords)
        if self.norm == "1":
            return low, high, np.maximum(-low, high).max(axis=-1)
        left, right = (end * end if self.norm == "2" else abs(end) for end in (low, high))
        plain = np.maximum(left, right).sum(axis=-1)
        slopes = (right - left) / np.where(high > low, high - low, self.one)
        rows = self._ceilings(slopes[:, :, None], self.free, chords)[..., 0]
        rows = rows + np.maximum(left - slopes * low, right - slopes * high).sum(axis=-1)
        rows = rows if self.exact else rows + self.rounding * plain
        return low, high, np.where(rows < plain, rows, plain)

    def _settled(
        self, ends: list[Array], variables: slice | list[int], chosen: Array, chords: list
    ) -> list[Array]:
        """The intervals of these variables. Where they are `chosen`, the chords may narrow them."""
        found, places = [], np.flatnonzero(chosen.any(axis=(0, 1)))
        for sign, end in zip((-1, 1), ends):
            most = self._raised(sign * end[..., variables], None, variables)
            most = most if self.exact else np.minimum(most, self.reach[variables])
            if len(places):
                weights = (np.arange(most.shape[-1]) == places[:, None]).astype(int) * (sign * self.one)
                other, own = self._ceilings(weights[None, None], variables, chords), most[..., places]
                most[..., places] = np.where(chosen[..., places] & (other < own), other, own)
            found.append(sign * most)
        return found

    def _ceilings(self, weights: Array, variables: slice | list[int], chords: list) -> Array:
        """Of sums of the derivatives by these variables, which no layer among the chords comes before."""
        shape = *(chords[0][2].shape[:2] if chords else (1, len(self.seeds))), weights.shape[2]
        carried, total = self._zeros(*shape, self.network.variables), 0
        carried[..., variables] = weights
        for layer, table, above, below, offset in chords:
            own = (carried[..., layer.columns].reshape(-1, len(layer.columns)) @ table.T).reshape(*shape, -1)
            total = total + (abs(own) * offset).sum(axis=-1)
            carried[..., layer.units] = own * np.where(own > 0, above, below)
        total = total + (carried[..., self.last.columns] * self.seeds[:, None, self.last.columns]).sum(
            axis=-1
        )
        return self._raised(total, weights, variables)

    @np.errstate(all="ignore")
    def ceilings(self, signs: Array, refined: bool) -> Array:
        """In doubles, for each leaf: at least the slope, or its square; or NaN."""
        low, high, rows = self.bounds(signs, refined)
        found = np.maximum(-low, high).sum(axis=1).max(axis=1) if self.norm == "1" else rows.sum(axis=1)
        if self.norm == "2" and len(self.seeds) > 1:
            middle = (low + high) / 2
            found = np.fmin(
                found, (_spectral(middle) + _spectral(np.maximum(high - middle, middle - low))) ** 2
            )
        return np.where(np.isfinite(self.reach.sum()), found * (1 + self.rounding) + _TINY, np.nan)


def _spectral(matrices: Array, squarings: int = 6) -> Array:
    """At least the largest singular value of each, as ‖A‖² = ‖A Aᵀ‖, and that is at most some sum of a line."""
    error = (matrices[0].size + 16) * 2.0**-51
    if not squarings:
        return np.maximum(*(abs(matrices).sum(axis=axis).max(axis=1) for axis in (1, 2))) * (1 + error)
    size = np.sqrt((matrices * matrices).sum(axis=(1, 2))) * (1 + error) + _TINY
    unit = (matrices if matrices.shape[1] <= matrices.shape[2] else matrices.swapaxes(1, 2)) / size[
        :, None, None
    ]
    return size * (np.sqrt(_spectral(unit @ unit.swapaxes(1, 2), squarings - 1) + error) + error)
