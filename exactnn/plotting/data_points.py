"""Data on a picture: reading points and their labels, placing them, and drawing them."""

import csv
import io
import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from operator import not_
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from exactnn.errors import InputError
from exactnn.formats.files import PathLike, extension, naming, read_text
from exactnn.formats.properties.domains import read_array
from exactnn.network.logits import class_name
from exactnn.network.points import flattened
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import plain_number
from exactnn.numbers.text import counted
from exactnn.plotting.canvas import INK, VECTOR_LIMIT, Entry
from exactnn.plotting.views import View


class Table(NamedTuple):
    """Data as it was given."""

    points: Array  # [point, input]
    labels: list[str] | None = None
    header: list[str] | None = None  # the names of the inputs


class Data(NamedTuple):
    """The points within a view."""

    places: Array  # [point, coordinate]
    is_projected: Array
    classes: Array  # per point, or empty
    values: Array  # per point, or empty
    notes: tuple[str, ...]


def read_table(
    points: ArrayLike | PathLike | None, labels: ArrayLike | PathLike | None, inputs: list[str]
) -> Table:
    """A row for each point, with its label in one more column or in `labels`."""
    if points is None:
        if labels is not None:
            raise InputError("There are labels but no points; give `points=` too.")
        return Table(np.zeros((0, len(inputs))))
    if isinstance(points, str | os.PathLike) and extension(points) != ".npy":
        text = read_text(points)
        with naming(repr(str(points))):
            table = _from_rows(_rows(text), inputs)
    else:
        table = _from_array(
            read_array(points) if isinstance(points, str | os.PathLike) else points, len(inputs)
        )
    if labels is None:
        return table
    if isinstance(labels, str | os.PathLike):
        labels = read_array(labels)
    given = [*map(class_name, flattened(labels))]
    if table.labels is not None or len(given) != len(table.points):
        raise InputError(
            f"Give one label for each of the {len(table.points):,} points, and in one place only."
        )
    return table._replace(labels=given)


def _from_array(points: ArrayLike, inputs: int) -> Table:
    with suppress(TypeError, ValueError):
        rows = flattened(points).astype(float).reshape(np.shape(points)[0] if np.ndim(points) else 1, -1)
        if rows.shape[1] in (inputs, inputs + 1) and np.isfinite(rows).all():
            return Table(rows[:, :inputs], [*map(class_name, rows[:, inputs:].ravel())] or None)
    raise InputError(
        f"The points are not understood; give a row of {counted(inputs, 'finite number')} for each."
    )


def _rows(text: str) -> dict[int, list[str]]:
    """By line, without empty rows and empty cells at their ends."""
    separator = next((mark for mark in ";\t" if mark in text.strip().partition("\n")[0].strip()), ",")
    try:
        rows = [*csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"This is no CSV file: {error}.") from None
    trimmed = ([*dropwhile(not_, map(str.strip, reversed(row)))][::-1] for row in rows)
    return {line: row for line, row in enumerate(trimmed, 1) if row}


def _from_rows(rows: dict[int, list[str]], inputs: list[str]) -> Table:
    """A first row without numbers is a header. If it names all inputs, their columns may be in any order."""
    (start, first), count = next(iter(rows.items()), (0, [])), len(inputs)
    for line, row in rows.items():
        if len(row) != len(first) or len(row) - count not in (0, 1):
            raise InputError(
                f"Line {line} has {counted(len(row), 'column')}; give {counted(count, 'input')} on each line, "
                "and then a label on all or on none."
            )
    header = rows.pop(start) if first and not any(re.match(r"[-+−.\d]", cell) for cell in first) else []
    if not rows:
        raise InputError("There are no points in it; give one on each line.")
    if "" in header:
        raise InputError(f"Line {start} has a column with no name; name or remove it.")
    known, wanted = ([name.casefold() for name in names] for names in (header, inputs))
    columns = [*map(known.index, wanted)] if len({*wanted} & {*known}) == count else [*range(count)]
    points = np.array([[_number(row[column]) for column in columns] for row in rows.values()])
    for index, place in np.argwhere(~np.isfinite(points))[:1]:
        line = [*rows][index]
        raise InputError(f"Line {line} has {rows[line][columns[place]]!r:.40}; write a number like -0.25.")
    labels = [row[column] for column in {*range(len(first))} - {*columns} for row in rows.values()]
    return Table(points, labels or None, [header[column] for column in columns] if header else None)


def _number(text: str) -> float:
    with suppress(InputError, OverflowError):
        return float(plain_number(text))
    return math.nan


def placed(table: Table, view: View, namings: Sequence[Sequence[str]]) -> Data:
    """The labels are classes, by the first of `namings` that has them all. Without any they are values."""
    places = view.coordinates(table.points)
    kept = view.holds(places)
    is_projected = ~view.is_on_flat(table.points)[kept]
    classes, values = np.zeros(0, int), np.zeros(0)
    if table.labels is not None and namings:
        classes = _classes(table.labels, namings)[kept]
    elif table.labels is not None:
        values = np.array([*map(_number, table.labels)])
        for index in np.flatnonzero(~np.isfinite(values))[:1]:
            raise InputError(
                f"The label {table.labels[index]!r:.40} is no number; name the classes, if it is one."
            )
        values = values[kept]
    counts = {
        "left out, being outside the picture": (~kept).sum(),
        "projected onto the picture": is_projected.sum(),
    }
    notes = [f"Data points {fate}: {count:,} of {len(kept):,}." for fate, count in counts.items() if count]
    return Data(places[kept], is_projected, classes, values, tuple(notes))


def _classes(labels: list[str], namings: Sequence[Sequence[str]]) -> Array:
    def plain(label: str) -> str:  # 2.0 is the class 2
        return class_name(number) if math.isfinite(number := _number(label)) else label

    labels = [*map(cache(plain), labels)]
    for names in namings:
        positions = {plain(name): index for index, name in enumerate(names)}
        if positions.keys() >= {*labels}:
            return np.array([positions[label] for label in labels])
    fewest = min(({*labels} - {*map(plain, names)} for names in namings), key=len)
    stray = min(fewest)
    raise InputError(
        f"The label {stray!r:.40} is no class; number the classes from 0 to {len(namings[0]) - 1}, or name them."
    )


def draw_data(
    ax: Axes, data: Data, colors: Mapping[int, ColorType], scale: ScalarMappable | None = None
) -> list[Entry]:
    """In the colour of their class, or of their value on a scale. Projected points are hollow.

    Along a line a value is a height, and points without one are at the foot of the axes.
    """
    if not (count := len(data.places)):
        return []
    faces = np.tile(to_rgba(INK), (count, 1))
    if len(data.classes):
        faces = np.array([to_rgba(colors[k]) for k in data.classes])
    elif len(data.values) and scale is not None:
        faces = scale.to_rgba(data.values)
    places, transform = data.places, ax.transData
    if places.shape[1] == 1:
        places = np.column_stack([places, data.values if len(data.values) else np.full(count, 0.02)])
        transform = transform if len(data.values) else ax.get_xaxis_transform()
    hollow, rim = data.is_projected[:, None], to_rgba(INK if len(data.values) and scale else "white")
    style: dict[str, Any] = {"s": np.clip(500 / math.sqrt(count), 3, 30), "zorder": 4, "transform": transform}
    dots = ax.scatter(*places.T, **style)
    dots.set(facecolor=np.where(hollow, 0, faces), edgecolor=np.where(hollow, faces, rim))
    dots.set(linewidth=np.where(data.is_projected, 0.9, 0.5), rasterized=count > VECTOR_LIMIT, clip_on=False)
    name = "data, drawn in front" if places.shape[1] == 3 else "data"
    kinds = [(INK, name, not hollow.all()), ("none", "data, projected", hollow.any())]
    return [(key(INK, face), words) for face, words, is_used in kinds if is_used]


def key(color: ColorType, face: ColorType) -> Line2D:
    """A point in a legend."""
    return Line2D([], [], ls="", marker="o", ms=4.5, color=color, mfc=face)
