"""Faces of many cells at once, from the walls that each vertex lies on. Nothing here looks at a coordinate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactnn.engine.lowering.exact_maps import as_keys
from exactnn.engine.lowering.packing import from_words
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import ranges


class Faces(NamedTuple):
    """Face i has the vertices members[starts[i] : starts[i + 1]], ascending, as positions in `tight`."""

    starts: Array
    members: Array
    tight: Array  # per vertex: the set of slots whose walls it lies on, in words

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @property
    def firsts(self) -> Array:
        return self.members[self.starts[:-1]]

    @property
    def walls(self) -> Array:
        """Per face: the set of slots that all its vertices lie on. Within a cell that names it."""
        return np.bitwise_and.reduceat(self.tight[self.members], self.starts[:-1])

    def take(self, chosen: Array) -> Faces:
        sizes = self.sizes[chosen]
        members = self.members[ranges(self.starts[:-1][chosen], sizes)]
        return Faces(np.append(0, np.cumsum(sizes)), members, self.tight)

    def facets(self) -> tuple[Faces, Array, Array]:
        """The facets of all faces, and for each its face and the first slot that makes it.

        Each further wall touches a face in a smaller one, and the facets are the maximal ones among those.
        """
        owners, width = np.repeat(np.arange(len(self.sizes)), self.sizes), 64 * self.tight.shape[1]
        further = self.tight[self.members] & ~self.walls[owners]
        rows, slots = elements(further)
        order = np.argsort(keys := owners[rows] * width + slots, kind="stable")
        rows, keys = rows[order], keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1, append=-2))[: len(keys) + 1]
        starts = starts if len(keys) else np.zeros(1, np.int64)
        touched = Faces(starts, self.members[rows], self.tight)
        keys, sizes = keys[starts[:-1]], touched.sizes
        parents, slots = np.divmod(keys, width)
        # A face that lies on another's wall is within that one.
        inner, wall = elements(np.bitwise_and.reduceat(further[rows], starts[:-1]))
        if len(inner) == len(keys):
            return touched, parents, slots
        outer, kept = np.searchsorted(keys, parents[inner] * width + wall), np.ones(len(keys), bool)
        kept[inner[(sizes[outer] > sizes[inner]) | (outer < inner)]] = False
        return touched.take(kept), parents[kept], slots[kept]


def elements(sets: Array) -> tuple[Array, Array]:
    """Of sets in words: each set's position, with each of its members."""
    return np.divmod(np.flatnonzero(from_words(sets)), 64 * sets.shape[1])


class Pyramids(NamedTuple):
    """A bounded face is the union of the pyramids from its first vertex over the facets that do not have it."""

    apexes: Array  # per face
    faces: Array  # per pyramid, ascending
    bases: Array  # per pyramid: a face of the next level


def pyramids(faces: Faces, dimension: int) -> tuple[list[Pyramids], Array]:
    """A level for each dimension down to 1, and the vertices at the bottom. A face comes once in its level."""
    levels = []
    for _ in range(dimension):
        facets, parents, _ = faces.facets()
        opposite = np.flatnonzero(facets.firsts != faces.firsts[parents])
        facets, bases = facets.take(opposite), np.arange(len(opposite))
        if dimension > 3:  # below, few faces are reached twice
            names = np.column_stack([facets.firsts, facets.walls]).view(np.uint8)
            _, distinct, bases = np.unique(as_keys(names), return_index=True, return_inverse=True)
            facets = facets.take(distinct)
        levels.append(Pyramids(faces.firsts, parents[opposite], bases))
        faces = facets
    return levels, faces.firsts


def triangulation(faces: Faces, dimension: int) -> tuple[Array, Array]:
    """Of bounded faces: [simplex, corner], and the face of each simplex, ascending."""
    levels, bottom = pyramids(faces, dimension)
    simplices, owners = bottom[:, None], np.arange(len(bottom))
    for apexes, parents, bases in reversed(levels):
        first, counts = np.searchsorted(owners, bases), np.bincount(owners)[bases]
        owners = np.repeat(parents, counts)
        simplices = np.column_stack([apexes[owners], simplices[ranges(first, counts)]])
    return simplices, owners
