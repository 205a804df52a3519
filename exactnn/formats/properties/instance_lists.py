"""The list of instances of a competition: rows of a network, a specification and a time limit."""

import ast
import csv
import io
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from exactnn.errors import InputError
from exactnn.formats.files import PathLike, extension, read_text

_DELIMITERS = (",", ";", "\t")
_HEADINGS = (r"onnx|net|model", r"vnn.?lib|spec|prop")


class Row(NamedTuple):
    network: str
    spec: str
    limit: float = math.inf
    error: str | None = None


def read_instances(path: PathLike) -> list[Row]:
    """A row that is not understood has an `error`, and costs no other."""
    name, text = Path(path).name, read_text(path)
    try:
        tables = [_table(text, delimiter) for delimiter in _DELIMITERS]
    except csv.Error as error:
        raise InputError(f"{name!r} is no CSV file ({error}); correct it.") from None
    # The delimiter is the one that leaves the most second cells naming a specification.
    rows = max(tables, key=lambda table: sum(extension(cells[1]) == ".vnnlib" for _, cells in table))
    limits = 2
    if rows and _is_header(rows[0][1]):
        names = rows.pop(0)[1]
        limits = next((i for i, name in enumerate(names) if re.search("time|limit|sec", name, re.I)), -1)
    if not rows:
        raise InputError(f"{name!r} lists no instance; write rows like net.onnx,property.vnnlib,60.")
    return [_row(line, cells[0], cells[1], "".join(cells[limits:][:1])) for line, cells in rows]


def named_files(cell: str) -> list[tuple[str | None, str]]:
    """A row's networks: one file, or a list like [('f', 'a.onnx'), ('g', 'b.onnx')] with their declared names."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return [(None, cell)]
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pairs = [(name, file) for name, file in ast.literal_eval(cell)]
        if pairs and all(isinstance(text, str) for pair in pairs for text in pair):
            return pairs
    raise InputError(f"{cell!r:.60} is no list like [('f', 'a.onnx'), ('g', 'b.onnx')]; correct it.")


def _table(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The lines that are not empty, with their numbers, and with at least three cells."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, [*cells, "", ""]) for line, cells in rows if any(cells)]


def _is_header(cells: list[str]) -> bool:
    """Words that name the columns. With a number beside them, they are files without their endings."""
    are_names = all(
        re.search(words, cell, re.I) and not extension(cell) for words, cell in zip(_HEADINGS, cells)
    )
    return are_names and not re.search(r"\d", "".join(cells[:3]))


def _row(line: int, network: str, spec: str, limit: str) -> Row:
    with suppress(ValueError, InputError):
        seconds = float(re.sub(r",(?=\d{1,2}$)", ".", limit) or "inf")  # some spreadsheets write 0,5
        if all(extension(file) for _, file in named_files(network)) and extension(spec) and seconds >= 0:
            return Row(network, spec, seconds)
    error = f"Line {line} is not like net.onnx,property.vnnlib,60: two files with their endings, and seconds."
    return Row(network, spec, error=error)
