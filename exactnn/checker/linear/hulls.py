"""Batches of cells, each inside the convex hull of some points in doubles. docs/internals/format/rounding.md proves it.

A point is (1, u) with all |u_i| ≤ 1. It lists d walls of its cell, and lies strictly outside each of them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..reading import Array


class Hulls(NamedTuple):
    points: Array
    walls: Array  # for each point, 1 for the walls that it lists and 0 for the others
    starts: Array  # cell k has so many points from there on
    counts: Array

    @classmethod
    def simplex(cls, dimension: int) -> Hulls:
        """For one cell that lies well inside u ≥ 0, Σ u ≤ 1."""
        points = np.eye(dimension + 1)
        points[:, 0] = 1
        return cls(
            points, 1 - np.eye(dimension + 1, dtype=np.float32), np.array([0]), np.array([len(points)])
        )

    def of(self, cells: Array | slice) -> Hulls:
        return self._replace(starts=self.starts[cells], counts=self.counts[cells])

    def members(self) -> Array:
        """A row for each cell, filled up with its last point."""
        return self.starts[:, None] + np.minimum(np.arange(self.counts.max()), self.counts[:, None] - 1)

    def cut(self, forms: Array, margin: float) -> Hulls:
        """Where each cell's form is ≥ 0. A cell that is left without points is empty."""
        members, dimension = self.members(), self.points.shape[1] - 1
        forms = forms / (np.abs(forms).sum(axis=1, keepdims=True) + 1e-300)
        values = (self.points[members] @ forms[:, :, None])[:, :, 0] + margin
        is_real, walls = np.arange(members.shape[1]) < self.counts[:, None], self.walls[members]
        kept, dropped = is_real & ~(values < 0), is_real & (values < 0)
        shared = (walls * kept[:, :, None]) @ (walls * dropped[:, :, None]).transpose(0, 2, 1)
        cell, i, j = np.unravel_index(np.flatnonzero(shared >= dimension - 1), shared.shape)
        cell, i, j = (index[kept[cell, i] & dropped[cell, j]] for index in (cell, i, j))
        if len(twins := cell[shared[cell, i, j] == dimension]):  # such a cell stays uncut
            forms[twins] = 0
            return self.cut(forms, margin)
        inner, outer = self.points[members[cell, i]], self.points[members[cell, j]]
        share = values[cell, i] / (values[cell, i] - values[cell, j])
        points = np.vstack([self.points[members[kept]], inner + share[:, None] * (outer - inner)])
        walls = np.vstack([walls[kept], walls[cell, i] * walls[cell, j]])
        walls = np.column_stack([walls[:, walls.any(axis=0)], np.arange(len(walls)) >= kept.sum()])
        owners = np.hstack([np.nonzero(kept)[0], cell])
        order, counts = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(members))
        return Hulls(points[order], walls[order], np.cumsum(counts) - counts, counts)
