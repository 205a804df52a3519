"""The order of a polygon's vertices, and the volumes of cells, in doubles where those suffice."""

import math
from functools import cmp_to_key

import numpy as np
from flint import fmpz_mat

from exactnn.analysis.complexes.cell_complex import CellComplex
from exactnn.engine import Batch, Faces, pyramids, signed_volumes, triangulation
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.rational import nearest_float

# A cell is measured exactly if it is no wider than so many radii, or this share of its coordinates.
_THIN_RADII, _THIN_SHARE = 2**8, 2.0**-30
_CORNERS = 2**13  # that are measured at once, so that their faces stay in the cache


@np.errstate(all="ignore")
def by_angle(batch: Batch, points: Array) -> Array:
    """The corners of polygons, each anticlockwise around its mean as far as doubles can tell."""
    offsets = (
        points - (np.add.reduceat(points, batch.starts[:-1]) / np.diff(batch.starts)[:, None])[batch.owners]
    )
    angles = np.nan_to_num(np.arctan2(offsets[:, 1], offsets[:, 0]))
    return np.argsort(8.0 * batch.owners + angles, kind="stable")


@np.errstate(all="ignore")
def ordered_with_volumes(cells: CellComplex, number: int) -> tuple[Array, Array]:
    """For one batch: its corners, anticlockwise in a plane and ascending on a line, and the volumes of its cells."""
    batch, members = cells.batches[number], cells.members[number]
    free, bounded = list(batch.plan.chart.free), batch.is_bounded
    points = cells.vertices.take(members, axis=0)[:, free]
    largest = np.abs(np.ascontiguousarray(points.T)).max(axis=0, initial=0)
    radii = np.maximum.reduceat(_THIN_RADII * cells.radii[members] + _THIN_SHARE * largest, batch.starts[:-1])
    order, volumes, is_sure = np.arange(len(members)), np.full(len(batch), np.inf), ~bounded
    if len(free) == 2:
        order = by_angle(batch, points)
        areas, is_proven = _areas(batch, order, points[order], radii)
        volumes[bounded], is_sure[bounded] = areas[bounded], is_proven[bounded]
        _order_exactly(cells, number, np.flatnonzero(~(is_proven & bounded)), order)
    elif bounded.any():
        chosen = np.flatnonzero(bounded)
        for own in np.array_split(chosen, min(len(chosen), 1 + len(points) // _CORNERS)):
            volumes[own], rates = _volumes(batch.faces.take(own), points)
            is_sure[own] = (volumes[own] > radii[own] * rates) & np.isfinite(volumes[own])
    if len(free) == 1:
        _order_exactly(
            cells, number, np.flatnonzero(~is_sure), order := np.lexsort((points[:, 0], batch.owners))
        )
    if len(thin := np.flatnonzero(~is_sure)):
        volumes[thin] = _exact_volumes(cells, number, thin)
    return order, volumes


@np.errstate(all="ignore")
def _areas(batch: Batch, order: Array, points: Array, radii: Array) -> tuple[Array, Array]:
    """And whether the order is proven: each corner shares a wall with the next, and the area is surely positive."""
    firsts, sizes, following = batch.starts[:-1], np.diff(batch.starts), np.arange(1, len(points) + 1)
    following[batch.starts[1:] - 1] = firsts
    (x, y), tight = (points - points[firsts][batch.owners]).T, batch.faces.tight[order]
    doubled = np.add.reduceat(x * y[following] - y * x[following], firsts)
    extent = np.maximum.reduceat(np.maximum(np.abs(x), np.abs(y)), firsts)
    error = radii + ROUNDOFF * extent
    bound = (
        sizes * (4 * extent * error + 2 * error**2 + 2 * (sizes + 2) * ROUNDOFF * extent**2) * SAFETY + TINY
    )
    is_cycle = np.logical_and.reduceat((tight & tight[following]).any(axis=1), firsts)
    return doubled / 2, is_cycle & (doubled > bound) & np.isfinite(doubled)


def _free_vectors(cells: CellComplex, number: int, corners: Array) -> Integers:
    free = cells.batches[number].plan.chart.free
    return cells.exact(cells.members[number][corners])[:, [0, *(1 + index for index in free)]]


def _order_exactly(cells: CellComplex, number: int, chosen: Array, order: Array) -> None:
    """In place. An unbounded polygon starts where its boundary comes in from infinity."""
    batch = cells.batches[number]
    faces = batch.faces.take(chosen)
    vectors = _free_vectors(cells, number, faces.members).tolist()
    for start, stop in zip(faces.starts[:-1].tolist(), faces.starts[1:].tolist()):
        own = faces.members[start:stop]
        if not batch.gauges[own].any():  # a strip has no order
            order[own] = own[_turning(vectors[start:stop])]


def _turning(vectors: list[list[int]]) -> list[int]:
    if len(vectors[0]) == 2:
        return [0, 1] if fmpz_mat(vectors).det() > 0 else [1, 0]

    def compared(first: int, second: int) -> int:
        return -1 if fmpz_mat([vectors[0], vectors[first], vectors[second]]).det() > 0 else 1

    cycle = [0, *sorted(range(1, len(vectors)), key=cmp_to_key(compared))]
    start = next((k for k, own in enumerate(cycle) if vectors[own][0] and not vectors[cycle[k - 1]][0]), 0)
    return cycle[start:] + cycle[:start]


@np.errstate(all="ignore")
def _volumes(faces: Faces, points: Array) -> tuple[Array, Array]:
    """And how fast each changes if all heights do. A pyramid of dimension k has height · base / k.

    Going up, each face keeps an orthonormal basis of its directions: that of its largest base, and the height there.
    """
    levels, corners = pyramids(faces, points.shape[1])
    volumes, rates = np.ones(len(corners)), np.zeros(len(corners))
    axes = np.zeros((len(corners), 0, points.shape[1]))
    for dimension, (apexes, parents, bases) in enumerate(reversed(levels), 1):
        rise = points.take(apexes[parents], axis=0) - points.take(corners[bases], axis=0)
        axes = axes.take(bases, axis=0)
        for _ in range(2 * (dimension > 1)):  # once more restores what cancellation has lost
            rise -= np.einsum("pak,pa->pk", axes, np.einsum("pak,pk->pa", axes, rise))
        heights = _lengths(rise)
        shares, firsts = heights * volumes[bases] / dimension, np.flatnonzero(np.diff(parents, prepend=-1))
        rates = np.add.reduceat(volumes[bases] + heights * rates[bases], firsts) / dimension
        volumes = np.add.reduceat(shares, firsts)
        is_largest = ~(shares < np.maximum.reduceat(shares, firsts)[parents])
        largest = np.maximum.reduceat(np.arange(len(shares)) * is_largest, firsts)
        upward = rise.take(largest, axis=0) / np.maximum(heights[largest, None], math.ulp(0))
        axes, corners = np.concatenate([axes.take(largest, axis=0), upward[:, None]], axis=1), apexes
    return volumes, rates


def _lengths(vectors: Array) -> Array:
    """`hypot` is slow, and needed only where squares underflow or overflow."""
    lengths = np.sqrt(np.einsum("vk,vk->v", vectors, vectors))
    extreme = np.flatnonzero((lengths < 2.0**-400) | (lengths == np.inf))
    lengths[extreme] = np.hypot.reduce(vectors[extreme], axis=1, initial=0)
    return lengths


def _exact_volumes(cells: CellComplex, number: int, chosen: Array) -> Array:
    """Each simplex is rounded on its own, and nothing cancels."""
    dimension = cells.batches[number].plan.chart.dimension
    simplices, owners = triangulation(cells.batches[number].faces.take(chosen), dimension)
    corners, positions = np.unique(simplices, return_inverse=True)
    sizes = signed_volumes(_free_vectors(cells, number, corners), positions.reshape(simplices.shape))
    return np.bincount(owners, [nearest_float(abs(size) / math.factorial(dimension)) for size in sizes])
