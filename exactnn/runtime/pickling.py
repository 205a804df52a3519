"""Pickles in which a fork's results come back as they would have in its parent."""

import io
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any

# By the `id` of an object from before the fork: what it stands for in the parent.
Shared = Mapping[int, object]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: Shared) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._shared = shared

    def persistent_id(self, value: object) -> int | None:
        return id(value) if id(value) in self._shared else None

    def reducer_override(self, value: Any) -> Any:
        """SymPy's own pickles simplify, so that x/x would come back as 1, which has no hole at 0."""
        if sympy := sys.modules.get("sympy"):
            kinds = (sympy.Add, sympy.Mul, sympy.Pow, sympy.Rel, sympy.core.function.Application)
            if isinstance(value, kinds):
                return _unevaluated, (type(value), value.args)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: Shared) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, key: int) -> object:
        return self._shared[key]


def _unevaluated(kind: Callable[..., object], arguments: tuple[object, ...]) -> object:
    return kind(*arguments, evaluate=False)


def dumps(value: object, shared: Shared) -> bytes:
    _Pickler(file := io.BytesIO(), shared).dump(value)
    return file.getvalue()


def loads(data: bytes, shared: Shared) -> Any:
    return _Unpickler(io.BytesIO(data), shared).load()
