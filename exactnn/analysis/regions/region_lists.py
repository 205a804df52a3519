"""Regions as exact JSON, a batch at a time. Each record holds what `Region.to_json` does."""

import json
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpq

from exactnn.analysis.complexes.frames import Frame
from exactnn.analysis.regions.region_arrays import FORMAT, VERSION
from exactnn.engine import Batch, ExactCells, patterns, wall_text
from exactnn.errors import InputError
from exactnn.formats.files import PathLike
from exactnn.formats.outputs import REGIONS
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array

_TURNED = str.maketrans("<>", "><")


class Records(NamedTuple):
    regions: int
    lines: bytes


def require_list(input_maps: bool) -> None:
    if input_maps:
        raise InputError("Only an .npz file holds the maps of `input_maps=`; write one, or leave that out.")


def write_list(
    path: PathLike, network: Network, domain: Domain, records: Iterable[Records], **more: str
) -> None:
    head = {"format": FORMAT, "version": VERSION, "domain": domain.text(exact=True), "notes": network.notes}
    with REGIONS.writing(path) as file:
        file.write(json.dumps(head | more)[:-1].encode() + b', "regions": [')
        for index, (_, lines) in enumerate(records):
            file.write((b",\n" if index else b"\n") + lines)
        file.write(b"\n]}\n")


def records_of(network: Network, part: int, batch: Batch, components: Array | None = None) -> Records:
    """The batch may have further nodes and outputs than the network, which are left out."""
    exact, frame, chart = ExactCells(batch), Frame(batch.plan.chart), batch.plan.chart
    numerators, denominator = frame.forms(exact.maps.numerators[: network.outputs], exact.maps.denominator)
    maps = [
        [[str(fmpq(top, denominator)) for top in row] for row in rows]
        for rows in numerators.swapaxes(0, 1).tolist()
    ]
    names = {node.name for node in network.nodes}
    pieces = {
        name: table.tolist() for name, table in patterns(batch.plan, batch.sides).items() if name in names
    }
    records = [
        {"part": part, "free": chart.free, "vertices": vertices, "rays": rays, "lines": lines, "walls": walls}
        | {"weights": [row[1:] for row in maps[cell]], "bias": [row[0] for row in maps[cell]]}
        | {"pattern": {name: table[cell] for name, table in pieces.items()}}
        | {"volume": "oo" if rays or lines else str(exact.volumes[cell])}
        | ({} if components is None else {"component": int(components[cell])})
        for cell, ((vertices, rays, lines), walls) in enumerate(zip(_generators(exact, frame), _walls(exact)))
    ]
    return Records(len(batch), ",\n".join(map(json.dumps, records)).encode())


def _generators(exact: ExactCells, frame: Frame) -> Iterator[list[list[list[str]]]]:
    """The vertices, rays and lines of each cell. A direction is a primitive vector of the chart."""
    batch, vectors = exact.batch, exact.vectors.copy()
    far = vectors[:, 0] == 0
    vectors[far] //= np.abs(np.gcd.reduce(vectors[far], axis=1, keepdims=True))
    unit = frame.vectors(np.identity(vectors.shape[1], int).astype(object))[0, 0]
    texts = [
        [str(fmpq(x, weight or unit)) for x in rest] for weight, *rest in frame.vectors(vectors).tolist()
    ]
    kinds = np.where(batch.gauges == 0, batch.at_infinity, np.where(batch.gauges > 0, 2, 3)).tolist()
    numbers = exact.vector_of.tolist()
    for start, stop in pairwise(batch.starts.tolist()):
        found: list[list[list[str]]] = [[], [], [], []]
        for corner in range(start, stop):
            found[kinds[corner]].append(texts[numbers[corner]])
        yield found[:3]


def _walls(exact: ExactCells) -> list[list[str]]:
    """A wall serves many cells, on both of its sides."""
    batch, chart = exact.batch, exact.batch.plan.chart
    found: list[list[str]] = [[] for _ in range(len(batch))]
    known: dict[tuple[int, ...], str] = {}
    for cell, form in zip(exact.facet_cells[::-1].tolist(), map(tuple, exact.walls[::-1].tolist())):
        if form not in known:
            known[form] = text = wall_text(chart, chart.to_wall(form))
            known[tuple(-x for x in form)] = text.translate(_TURNED)
        found[cell].append(known[form])
    if not batch.plan.program.continuous or any(constraint.strict for constraint in chart.constraints):
        is_open = np.full(len(batch), not batch.plan.program.continuous)
        rows, decisions = batch.walls_at(np.arange(len(batch.points)))
        is_open[batch.owners[rows[np.abs(decisions) <= batch.plan.constraint_units.stop]]] = True
        for cell in np.flatnonzero(is_open).tolist():
            found[cell] += [wall_text(chart, wall) for wall in batch.region(cell).open_walls]
    return found
