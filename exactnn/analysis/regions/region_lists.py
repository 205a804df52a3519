"""Regions as exact JSON, a batch at a time. Each record holds what `Region.to_json` does."""

import json
from collections.abc import Iterable, Iterator
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpz

from exactnn.analysis.complexes.frames import Frame
from exactnn.analysis.regions.region_arrays import FORMAT, VERSION
from exactnn.engine import Batch, ExactCells, Forms, patterns, wall_text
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
    exact, frame = ExactCells(batch), Frame(batch.plan.chart)
    volumes = (f'"{own if is_bounded else "oo"}"' for own, is_bounded in zip(exact.volumes, batch.is_bounded))
    columns: dict[str, Iterable[object]] = {
        "part": repeat(part),
        "free": repeat(frame.free),
        **_generators(exact, frame),
        "walls": map(_strings, _walls(exact)),
        **_maps(frame.forms(exact.maps.numerators[: network.outputs], exact.maps.denominator)),
        "pattern": _patterns(network, batch),
        "volume": volumes,
        **({} if components is None else {"component": components.tolist()}),
    }
    return Records(len(batch), ",\n".join(_objects(columns)).encode())


def _objects(columns: dict[str, Iterable[object]]) -> Iterator[str]:
    """From the JSON of each field. Long numbers need no escapes, and an encoder would search them all for some."""
    template = ", ".join(f"{json.dumps(name).replace('%', '%%')}: %s" for name in columns)
    return map(f"{{{template}}}".__mod__, zip(*columns.values()))


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _strings(items: Iterable[object]) -> str:
    return _list([f'"{item}"' for item in items])


def _generators(exact: ExactCells, frame: Frame) -> dict[str, list[str]]:
    """A direction is a primitive vector of the chart."""
    batch, unit = exact.batch, frame.vectors(np.identity(exact.vectors.shape[1], object))[0, 0]
    vectors = frame.vectors(exact.vectors).tolist()
    texts = np.array([_strings([fmpq(x, weight or unit) for x in rest]) for weight, *rest in vectors], object)
    kinds = {
        "vertices": ~batch.at_infinity,
        "rays": batch.at_infinity & (batch.gauges == 0),
        "lines": batch.gauges > 0,
    }
    found = {}
    for name, chosen in kinds.items():
        own, ends = texts[exact.vector_of[chosen]].tolist(), np.append(0, np.cumsum(chosen))[batch.starts]
        found[name] = [_list(own[start:stop]) for start, stop in pairwise(ends.tolist())]
    return found


def _maps(forms: Forms) -> dict[str, Iterable[str]]:
    denominator = fmpz(forms.denominator)
    table = np.frompyfunc(lambda top: fmpq(top, denominator), 1, 1)(forms.numerators).swapaxes(0, 1)
    return {
        "weights": (_list(map(_strings, own[:, 1:])) for own in table),
        "bias": map(_strings, table[:, :, 0]),
    }


def _patterns(network: Network, batch: Batch) -> Iterable[str]:
    names, tables = {node.name for node in network.nodes}, patterns(batch.plan, batch.sides)
    columns: dict[str, Iterable[object]] = {
        name: map(np.ndarray.tolist, own) for name, own in tables.items() if name in names
    }
    return _objects(columns) if columns else repeat("{}")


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
    if not batch.plan.program.continuous or chart.is_open:
        is_open = np.full(len(batch), not batch.plan.program.continuous)
        rows, decisions = batch.walls_at(np.arange(len(batch.points)))
        is_open[batch.owners[rows[np.abs(decisions) <= batch.plan.constraint_units.stop]]] = True
        for cell in np.flatnonzero(is_open).tolist():
            found[cell] += [wall_text(chart, wall) for wall in batch.region(cell).open_walls]
    return found
