"""A network as a list of polyhedra with affine maps, in doubles."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exactnn.analysis.regions.region_arrays import RegionArrays
from exactnn.errors import InputError
from exactnn.numbers.floats import Array

_ENTRIES = 2**22  # points times walls that are compared at once


class AffinePiece(NamedTuple):
    """Where A @ t <= b, the function is weights @ t + bias."""

    A: Array
    b: Array
    weights: Array
    bias: Array


class PiecewiseAffine:
    """A network as polyhedra with affine maps. Calling it evaluates in doubles, so it decides nothing exactly.

    Attributes
    ----------
    pieces
        For each region (A, b, weights, bias): where A @ t <= b, the function is weights @ t + bias.

    Examples
    --------
    >>> tent = exactnn.regions(exactnn.constructions.sawtooth(1), (0, 1)).piecewise_affine()
    >>> tent([[0.25], [0.5]]).tolist()
    [[0.5], [1.0]]
    """

    def __init__(self, arrays: RegionArrays) -> None:
        if arrays.wall_offsets is None or arrays.normals is None or arrays.limits is None:
            raise InputError("These arrays have no walls; make them with `walls=True`.")
        self._arrays, self._offsets = arrays, arrays.wall_offsets
        self._normals, self._limits = arrays.normals, arrays.limits
        walls = (slice(*ends) for ends in pairwise(self._offsets.tolist()))
        self.pieces: Sequence[AffinePiece] = [
            AffinePiece(self._normals[own], self._limits[own], weights, bias)
            for own, weights, bias in zip(walls, arrays.weights, arrays.bias)
        ]

    def __len__(self) -> int:
        return len(self.pieces)

    def locate(self, points: ArrayLike) -> Array:
        """For points along the last axis: the piece that each is deepest in, or least outside."""
        table, size = np.asarray(points, float), self._normals.shape[1]
        if table.shape[-1:] != (size,) or not np.isfinite(table).all():
            raise InputError(
                f"Each point needs {size} finite parameters, along the last axis; give such an array."
            )
        rows, walled = table.reshape(-1, size), np.flatnonzero(np.diff(self._offsets))
        found = []
        for chunk in np.array_split(rows, 1 + len(rows) * len(self._limits) // _ENTRIES):
            violations = chunk @ self._normals.T - self._limits
            excess = np.full((len(chunk), len(self)), -np.inf)
            excess[:, walled] = np.maximum.reduceat(violations, self._offsets[walled], axis=1)
            found.append(excess.argmin(axis=1))
        return np.concatenate(found).reshape(table.shape[:-1])

    def __call__(self, points: ArrayLike) -> Array:
        """The outputs at points of the domain."""
        chosen = self.locate(points)
        slopes = np.einsum("...ok,...k->...o", self._arrays.weights[chosen], np.asarray(points, float))
        return slopes + self._arrays.bias[chosen]

    def __repr__(self) -> str:
        return f"<PiecewiseAffine function of {len(self):,} pieces>"
