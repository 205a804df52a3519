"""The file from which a long job resumes: its total so far, and the tasks that are left."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from exactnn.errors import InputError, LimitError
from exactnn.formats.files import read_bytes
from exactnn.formats.outputs import CHECKPOINT
from exactnn.network.digest import matrix_bytes
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import exact_text

Task = tuple[int, ...]

FORMAT, VERSION = "exactnn-checkpoint", 2
_INTERVAL = 2.0  # seconds between saves
_ENTRIES = 2**16  # of a matrix, spelled at once


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], identity: Iterable[object]) -> None:
        self._path, self._identity = Path(path), list(identity)
        self._job = _digest(self._identity, lambda matrix: [matrix_bytes(matrix)])
        self._saved_at = -_INTERVAL

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= _INTERVAL

    def load(self) -> tuple[Any, list[Task]] | None:
        """None if there is no file yet. Any other file is refused, and left as it is."""
        if (saved := read_checkpoint(self._path)) and not self._is_own(saved):
            raise InputError(f"{self._path} is the checkpoint of another job; name a new file.")
        CHECKPOINT.require(self._path)
        return (saved["total"], [tuple(task) for task in saved["tasks"]]) if saved else None

    def save(self, total: Any, tasks: list[Task]) -> None:
        import msgspec

        CHECKPOINT.write(self._path, msgspec.json.encode(_document(VERSION, self._job, total, tasks)))
        self._saved_at = time.monotonic()

    def _is_own(self, saved: dict[str, Any]) -> bool:
        if saved["version"] == 1:
            with suppress(LimitError):  # no network had layers too large to write out
                return saved.get("job") == _digest(self._identity, _entries)
        return saved.get("job") == self._job


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    """Of whatever job; None if there is no file yet."""
    import msgspec

    if not path.is_file() or not path.stat().st_size:
        return None
    try:
        saved = msgspec.json.decode(read_bytes(path), type=dict[str, Any])
    except msgspec.DecodeError:
        saved = {}
    if saved.get("format") != FORMAT:
        raise InputError(f"{path} is not a checkpoint; name a new file.")
    if saved.get("version") not in (1, VERSION):
        raise InputError(f"{path} is a checkpoint of a later release; upgrade exactnn.")
    if saved != _document(saved["version"], saved.get("job"), saved.get("total"), saved.get("tasks")):
        raise InputError(f"{path} is damaged; delete it to start again.")
    return saved


def _document(version: int, job: object, total: Any, tasks: Any) -> dict[str, Any]:
    import msgspec

    seal = hashlib.sha256(msgspec.json.encode([job, total, tasks])).hexdigest()
    return {"format": FORMAT, "version": version, "job": job, "total": total, "tasks": tasks, "seal": seal}


def _digest(identity: Iterable[object], spelling: Callable[[Matrix], Iterable[bytes]]) -> str:
    digest = hashlib.sha256()
    for value in identity:
        for part in spelling(value) if isinstance(value, Matrix) else [f"{value}".encode()]:
            digest.update(part)
        digest.update(b";")
    return digest.hexdigest()


def _entries(matrix: Matrix) -> Iterator[bytes]:
    """Version 1 knows a matrix by all its entries, also where it is a convolution."""
    text = lru_cache(_ENTRIES)(lambda value: exact_text(to_fraction(value)))
    for start in range(0, len(matrix.rows) or 1, _ENTRIES):
        block = slice(start, start + _ENTRIES)
        own = (part[block].tolist() for part in (matrix.rows, matrix.columns, matrix.values))
        words = " ".join(f"{row},{column},{text(value)}" for row, column, value in zip(*own))
        yield f"{'' if start else matrix.shape} {words}".encode()
