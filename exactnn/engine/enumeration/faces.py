"""Faces of many cells at once, from the walls that each vertex lies on. Nothing here looks at a coordinate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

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

    def facets(self, opposite: bool = False) -> tuple[Faces, Array, Array]:
        """The facets of all faces, or those `opposite` to the first vertex; for each its face and its first slot.

        Each further wall touches a face in a smaller one, and the facets are the maximal ones among those.
        """
        sizes, width = self.sizes, 64 * self.tight.shape[1]
        further = self.tight.take(self.members, axis=0)
        further &= ~np.bitwise_and.reduceat(further, self.starts[:-1]).repeat(sizes, axis=0)
        barred = further[self.starts[:-1]] * opposite
        rows, slots = _scattered_elements(further & ~barred.repeat(sizes, axis=0))
        shift = len(self.members).bit_length()
        if len(sizes) * width << shift >= 2**63:
            raise MemoryError
        keys = np.arange(0, len(sizes) * width, width).repeat(sizes)[rows] + slots
        keys = np.sort(keys << shift | rows)  # far quicker than a stable argsort
        keys, rows = keys >> shift, keys & (1 << shift) - 1
        starts = np.append(np.flatnonzero(np.diff(keys, prepend=-1) > 0), len(keys))
        touched = Faces(starts, self.members[rows], self.tight)
        keys, sizes = keys[starts[:-1]], touched.sizes
        parents, slots = _divided(keys, width)
        # A face that lies on another's wall is within that one.
        walls = np.bitwise_and.reduceat(further.take(rows, axis=0), starts[:-1])
        if np.bitwise_count(walls.view(np.uint64)).sum() == len(keys):
            return touched, parents, slots
        kept = ~(walls & barred[parents]).any(axis=1)
        inner, wall = _scattered_elements(walls * kept[:, None])
        outer = np.searchsorted(keys, parents[inner] * width + wall)
        kept[inner[(sizes[outer] > sizes[inner]) | (outer < inner)]] = False
        return touched.take(kept), parents[kept], slots[kept]

    def distinct(self) -> tuple[Faces, Array]:
        """Without (nearly all) repetitions, and where each face is then. A hash proposes, and a comparison decides."""
        names, every = np.column_stack([self.firsts, self.walls]), np.arange(len(self.sizes))
        found = first_alike(names @ np.random.default_rng(0).integers(-(2**63), 2**63, names.shape[1]))
        found = np.where((names == names[found]).all(axis=1), found, every)
        return self.take(found == every), (np.cumsum(found == every) - 1)[found]


def elements(sets: Array) -> tuple[Array, Array]:
    """Of sets in words: each set's position, with each of its members, ascending."""
    rows, members = _scattered_elements(sets)
    shift = (64 * sets.shape[1]).bit_length()
    keys = np.sort(rows << shift | members)
    return keys >> shift, keys & (1 << shift) - 1


def _scattered_elements(sets: Array) -> tuple[Array, Array]:
    """In no order. The sets are small, so each round takes the lowest bit of every word that has one."""
    words, places = sets.ravel().view(np.uint64), np.arange(0, 64 * sets.size, 64)
    found = [places[:0]]
    while len(words):
        if not words.all():
            left = np.flatnonzero(words != 0)
            words, places = words[left], places[left]
        below = words - np.uint64(1)
        found.append(places + np.bitwise_count(below & ~words))
        words = words & below
    return _divided(np.concatenate(found), 64 * sets.shape[1])


def _divided(keys: Array, width: int) -> tuple[Array, Array]:
    """`np.divmod`, which is several times slower."""
    return (quotients := keys // width), keys - quotients * width


def first_alike(keys: Array) -> Array:
    """For each key, the position of the first one that equals it."""
    order, found = np.argsort(keys), np.empty(len(keys), np.int64)
    starts = np.flatnonzero(np.append(True, keys[order[1:]] != keys[order[:-1]])[: len(keys)])
    found[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(keys)))
    return found


class Pyramids(NamedTuple):
    """A bounded face is the union of the pyramids from its first vertex over the facets that do not have it."""

    apexes: Array  # per face
    faces: Array  # per pyramid, ascending
    bases: Array  # per pyramid: a face of the next level


def pyramids(faces: Faces, dimension: int) -> tuple[list[Pyramids], Array]:
    """A level for each dimension down to 1, and the vertices at the bottom. Pyramids share their bases."""
    levels = []
    for own in range(dimension, 1, -1):
        facets, parents, _ = faces.facets(opposite=True)
        # Of a cell's own facets none is reached twice, and few of its edges are worth looking for.
        facets, bases = facets.distinct() if 2 < own < dimension else (facets, np.arange(len(parents)))
        levels.append(Pyramids(faces.firsts, parents, bases))
        faces = facets
    if dimension:
        levels.append(Pyramids(faces.firsts, *[np.arange(len(faces.sizes))] * 2))
    return levels, faces.members[faces.starts[1:] - 1]


def triangulation(faces: Faces, dimension: int) -> tuple[Array, Array]:
    """Of bounded faces: [simplex, corner], and the face of each simplex, ascending."""
    levels, bottom = pyramids(faces, dimension)
    simplices, owners = bottom[:, None], np.arange(len(bottom))
    for apexes, parents, bases in reversed(levels):
        first, counts = np.searchsorted(owners, bases), np.bincount(owners)[bases]
        owners = np.repeat(parents, counts)
        simplices = np.column_stack([apexes[owners], simplices[ranges(first, counts)]])
    return simplices, owners
