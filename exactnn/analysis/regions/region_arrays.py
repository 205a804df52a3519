"""All regions as arrays of doubles, with exact combinatorics. docs/reference/regions.md describes them."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from exactnn.analysis.complexes.boundaries import whole_neighbours
from exactnn.analysis.complexes.cell_complex import COARSE, CellComplex
from exactnn.analysis.complexes.frames import Frame, quotients
from exactnn.analysis.complexes.shapes import ordered_with_volumes
from exactnn.engine import Batch, ExactCells, Plan, jacobians, neighbouring_cells, small_parts
from exactnn.formats.files import PathLike
from exactnn.formats.outputs import ARRAYS
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import ranges
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.job import Job
from exactnn.runtime.pool import results_of

if TYPE_CHECKING:
    import networkx as nx

FORMAT, VERSION = "exactnn-regions", 1
_NEGLIGIBLE = 2.0**-800  # the error bound of a map that is plainly zero stays below it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegionArrays:
    """All regions in the parameters t of their domain, as `Regions.arrays` gives them.

    Which vertices are equal, their order in a polygon and which regions are neighbours is exact; coordinates, maps
    and volumes are doubles.

    Attributes
    ----------
    vertices, radii, offsets, members : Array
        Region i has the vertices `vertices[members[offsets[i] : offsets[i + 1]]]`, each within its entry of
        `radii` in every coordinate.
    rays, ray_offsets, ray_members : Array
        Those of unbounded regions, listed in the same way.
    weights, bias : Array
        Its map is `weights[i] @ t + bias[i]`.
    volumes, parts, components
        Its volume, its part of the domain, and in a preimage its component.
    neighbours : Array
        The pairs of regions that share part of a facet.
    wall_offsets, normals, limits : Array | None
        With `walls`: it is the set `normals[rows] @ t <= limits[rows]`, for the rows from `wall_offsets[i]` to
        `wall_offsets[i + 1]`.
    input_weights, input_bias : Array | None
        With `input_maps`: its map in the inputs is `input_weights[i] @ x + input_bias[i]`.

    Examples
    --------
    >>> arrays = exactnn.regions(exactnn.constructions.sawtooth(1), (0, 1)).arrays()
    >>> len(arrays), sorted(arrays.weights.ravel().tolist())
    (2, [-2.0, 2.0])
    """

    vertices: Array
    radii: Array
    offsets: Array
    members: Array
    weights: Array
    bias: Array
    volumes: Array
    neighbours: Array
    parts: Array
    rays: Array
    ray_offsets: Array
    ray_members: Array
    components: Array | None = None
    wall_offsets: Array | None = None
    normals: Array | None = None
    limits: Array | None = None
    input_weights: Array | None = None
    input_bias: Array | None = None

    def __len__(self) -> int:
        return len(self.volumes)

    def polygon(self, region: int) -> Array:
        """[vertex, parameter], anticlockwise in a plane."""
        region = range(len(self))[region]
        return self.vertices[self.members[self.offsets[region] : self.offsets[region + 1]]]

    def graph(self) -> nx.Graph:
        """A node for each region, with its `volume` and `part`, and an edge for each pair of neighbours."""
        import networkx as nx

        graph = nx.Graph()
        facts = ({"volume": v, "part": p} for v, p in zip(self.volumes.tolist(), self.parts.tolist()))
        graph.add_nodes_from(enumerate(facts))
        graph.add_edges_from(self.neighbours.tolist())
        return graph

    def save(self, path: PathLike) -> None:
        """Write an .npz file, with `format` and `version` before the arrays."""
        arrays = {f.name: array for f in fields(self) if (array := getattr(self, f.name)) is not None}
        np.savez(content := io.BytesIO(), format=FORMAT, version=VERSION, **arrays)
        ARRAYS.write(path, content.getvalue())

    def __repr__(self) -> str:
        return f"<RegionArrays of {len(self):,} regions with {len(self.vertices):,} vertices>"


def region_arrays(
    network: Network, domain: Domain, batches: Sequence[Batch], job: Job, walls: bool, input_maps: bool
) -> RegionArrays:
    """Of these cells, in order. The network's outputs are the first of theirs."""
    width = max(part.dimension for part in domain.parts)
    maps = [np.zeros((0, network.outputs, width + 1))]
    maps += [_widened(_maps(batch, network.outputs, job), width + 1) for batch in batches]
    table, sizes = np.concatenate(maps), [*map(len, batches)]
    arrays = RegionArrays(
        **_geometry(batches, width, job),
        weights=table[:, :, 1:].copy(),
        bias=table[:, :, 0].copy(),
        parts=np.repeat(np.array([part_number(domain, b.plan) for b in batches], np.int64), sizes),
    )
    if walls:
        tasks = [partial(_walls, part, width) for batch in batches for part in small_parts(batch)]
        counts, rows = zip((np.zeros(1, np.int64), np.zeros((0, width + 1))), *results_of(tasks, job))
        forms, offsets = np.concatenate(rows), np.cumsum(np.concatenate(counts))
        arrays = replace(arrays, wall_offsets=offsets, normals=0.0 - forms[:, 1:], limits=forms[:, 0].copy())
    if input_maps:
        empty = np.zeros((0, network.outputs, network.inputs)), np.zeros((0, network.outputs))
        weights, bias = zip(empty, *(own for batch in batches for own in _input_maps(batch, network, job)))
        arrays = replace(arrays, input_weights=np.concatenate(weights), input_bias=np.concatenate(bias))
    return arrays


def part_number(domain: Domain, plan: Plan) -> int:
    return domain.parts.index(plan.chart.polytope)


def _widened(table: Array, width: int) -> Array:
    """A union may have parts with fewer parameters than others."""
    return np.pad(table, [(0, 0)] * (table.ndim - 1) + [(0, width - table.shape[-1])])


def _geometry(batches: Sequence[Batch], width: int, job: Job) -> dict[str, Array]:
    none = np.zeros(0, np.int64)
    tables = [(np.zeros((0, width)), np.zeros(0), none.astype(bool))]
    columns = {-1: (none, none, np.zeros(0))}
    firsts, pairs = np.cumsum([0, *map(len, batches)]), dict[Plan, Array]()
    for corners in dict.fromkeys(batch.plan.chart.polytope.corners for batch in batches):
        own = [k for k, batch in enumerate(batches) if batch.plan.chart.polytope.corners == corners]
        cells, first = CellComplex([batches[k] for k in own], job), sum(len(radii) for _, radii, _ in tables)
        for number, k in enumerate(own):
            job.check_time()
            order, volumes = ordered_with_volumes(cells, number)
            columns[k] = first + cells.members[number][order], np.diff(batches[k].starts), volumes
        numbers = ranges(firsts[own], np.diff(firsts)[own])
        pairs |= {plan: numbers[whole_neighbours(cells, plan)] for plan in _face_to_face(cells.batches)}
        tables.append((_widened(cells.vertices, width), cells.radii, cells.is_direction))
    points, radii, is_ray = map(np.concatenate, zip(*tables))
    members, sizes, volumes = map(np.concatenate, zip(*(columns[k] for k in sorted(columns))))
    ends, rays = np.append(0, np.cumsum(sizes)), is_ray[members]
    ray_offsets = np.append(0, np.cumsum(rays))[ends]
    return {
        "vertices": points[~is_ray],
        "radii": radii[~is_ray],
        "offsets": ends - ray_offsets,
        "members": (np.cumsum(~is_ray) - 1)[members[~rays]],
        "volumes": volumes,
        "neighbours": neighbouring_cells(batches, pairs, job),
        "rays": points[is_ray],
        "ray_offsets": ray_offsets,
        "ray_members": (np.cumsum(is_ray) - 1)[members[rays]],
    }


def _face_to_face(batches: Sequence[Batch]) -> set[Plan]:
    """The parts of the domain in which two cells that share part of a facet share its vertices."""
    continuous = {batch.plan for batch in batches if batch.plan.program.continuous}
    return continuous - {batch.plan for batch in batches if batch.gauges.any()}


@np.errstate(all="ignore")
def _maps(batch: Batch, outputs: int, job: Job) -> Array:
    """[cell, output, constant and parameters]. The walk's doubles serve if they are close enough for their size."""
    frame, errors = Frame(batch.plan.chart), batch.map_errors[:, :outputs]
    allowed = COARSE * np.abs(batch.maps[:, :outputs]).sum(axis=2) + _NEGLIGIBLE
    maps = frame.maps(batch.maps[:, :outputs])
    cells = np.flatnonzero(~((errors <= allowed) & np.isfinite(maps).all(axis=2)).all(axis=1))
    if len(cells):
        tasks = [partial(_exact_maps, part, frame, outputs) for part in small_parts(batch.take(cells))]
        maps[cells] = np.concatenate([*results_of(tasks, job)])
    return maps


def _exact_maps(batch: Batch, frame: Frame, outputs: int) -> Array:
    numerators, denominator = batch.exact_maps()
    return quotients(*frame.forms(numerators[:outputs], denominator)).transpose(1, 0, 2)


def _walls(batch: Batch, width: int) -> tuple[Array, Array]:
    """How many facets each cell has, and their forms, whose largest factor is ±1."""
    exact = ExactCells(batch)
    forms = Frame(batch.plan.chart).forms(exact.walls).numerators
    rows = quotients(forms, np.abs(forms[:, 1:]).max(axis=1, keepdims=True))
    return np.bincount(exact.facet_cells, minlength=len(batch)), _widened(rows, width + 1)


def _input_maps(batch: Batch, network: Network, job: Job) -> Iterator[tuple[Array, Array]]:
    """The bias makes each map agree with the one in the parameters, at their origin."""
    chart = batch.plan.chart
    zero = (Fraction(0),) * chart.polytope.dimension
    origin = [chart.solved[k].constant if k in chart.solved else x for k, x in enumerate(zero)]
    start = np.array([*map(nearest_float, chart.polytope.to_inputs(origin))])
    for part in small_parts(batch):
        job.check_time()
        weights = jacobians(part.plan, part.sides, network.outputs)
        yield weights, _maps(part, network.outputs, job)[:, :, 0] - weights @ start
