"""Chooses between the plain and the compiled kernel, so that no small job waits for the compiler.

A job starts uncompiled unless it looks large. Once compiled code would pay, it is loaded from the cache;
if the cache is empty, a second process fills it while the job goes on. Each mode is compiled apart.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from exactnn.engine.jit.code_cache import CodeCache
from exactnn.engine.kernel.walk import walk
from exactnn.errors import InputError
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job
from exactnn.runtime.supervision import has_deadline, warm_up

_LOAD_AFTER = 0.3  # seconds of uncompiled work, spent or expected, that repay loading from the cache
_COMPILE_AFTER = 0.7  # seconds spent that repay compiling
_WAIT_AFTER = 5.0  # seconds spent that repay waiting for it, where there is no cache
_MOST_ATTEMPTS = 3  # after so many runs have ended before their compiler, the next one waits for it
_SLOWDOWN = 400  # about how much less work the plain kernel does in the same time
_NO_CACHE = "The cache {!r} cannot be written, so each run compiles the engine anew; set EXACTNN_CACHE."
_FILL_CACHE = """
import pickle, sys
from exactnn.runtime.children import die_with_parent
die_with_parent(int(sys.argv[1]))
pickle.load(sys.stdin.buffer)()
"""

Value = TypeVar("Value")
Arguments = tuple[object, ...]  # of the kernel's `walk`

_lock = threading.RLock()


class Mode(StrEnum):
    """A walk counts or lists all cells, searches them for goals, or bounds their errors against a target."""

    CELLS, SEARCH, ERROR = "cells", "search", "error"


class Kernel:
    """The walk in one mode."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._loaded: Callable[[Arguments], int] | None = None
        self._compiler: threading.Thread | None = None
        self._plain_seconds, self._may_wait = 0.0, False

    def __reduce__(self) -> tuple[Callable[[Mode], "Kernel"], tuple[Mode]]:
        return _kernel_of, (self._mode,)

    @property
    def is_compiling(self) -> bool:
        return not self._loaded and self._compiler is not None and self._compiler.is_alive()

    def is_compiled(self, expected_seconds: float = 0.0) -> bool:
        """Whether to run compiled code now, for a job that would take about this long without."""
        if _setting() != "auto" or self._loaded:
            return _setting() != "never"
        if max(expected_seconds, self._plain_seconds) < _LOAD_AFTER:
            return False
        if not self._cache.is_writable:
            return self._plain_seconds >= _WAIT_AFTER
        return self._may_wait or self._cache.is_sealed()

    def run(self, compiled: bool, arguments: Arguments, work: int) -> int:
        """Let the kernel do about this much work."""
        if compiled:
            return (self._loaded or self._load((*arguments, 0)))((*arguments, work))
        started = time.perf_counter()
        with np.errstate(all="ignore"):
            status = walk(*arguments, work // _SLOWDOWN + 1)  # type: ignore[arg-type, call-arg]
        self._spend(time.perf_counter() - started)
        if self._plain_seconds >= _COMPILE_AFTER and self._compiler is None and _setting() == "auto":
            self._get_compiled(_emptied((*arguments, 0)))
        return status

    @cached_property
    def _cache(self) -> CodeCache:
        engine = Path(__file__).parents[1]
        sources = [
            *engine.glob("kernel/**/*.py"),
            *engine.glob("jit/*.py"),
            engine.parent / "numbers" / "floats.py",
        ]
        return CodeCache(sorted(sources), self._mode)

    def _spend(self, seconds: float) -> None:
        self._plain_seconds += seconds
        warm_up(partial(self._spend, seconds))

    def _load(self, example: Arguments) -> Callable[[Arguments], int]:
        with _lock, Job.start_up():
            if not self._loaded:
                warm_up(partial(self._load_if_cached, _emptied(example)))
                if not self._cache.is_writable:
                    warnings.warn(_NO_CACHE.format(str(self._cache.root)), RuntimeWarning, stacklevel=1)
                from exactnn.engine.jit.machine_code import machine_code

                self._loaded = machine_code(example, self._cache if self._cache.is_writable else None)
        return self._loaded

    def _load_if_cached(self, example: Arguments) -> None:
        if self._cache.is_writable and self._cache.is_sealed():
            self._load(example)

    def _get_compiled(self, example: Arguments) -> None:
        with _lock:
            if self._compiler or not self._cache.is_writable or self._cache.is_sealed():
                return
            self._compiler = threading.Thread(target=self._fill_cache, args=(example,), daemon=True)
            self._may_wait = self._cache.note_attempt() > _MOST_ATTEMPTS and not has_deadline()
            self._compiler.start()
            warm_up(partial(self._get_compiled, example))

    def _fill_cache(self, example: Arguments) -> None:
        """On a thread that lasts as long as its process does: Linux ends that one when this thread ends."""
        paths = os.pathsep.join(path for path in sys.path if path)
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _FILL_CACHE, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | {"EXACTNN_CACHE": str(self._cache.root), "PYTHONPATH": paths},
            start_new_session=True,  # Ctrl-C in a notebook or a shell is meant for the job
        )
        atexit.register(process.kill)
        errors = process.communicate(pickle.dumps(partial(self._load, example)))[1].decode(errors="replace")
        if process.returncode and process.returncode != -9:
            warnings.warn(
                f"The engine stays slow, since it failed to compile: {errors}", RuntimeWarning, stacklevel=1
            )


KERNELS = {mode: Kernel(mode) for mode in Mode}


def news() -> str | None:
    is_compiling = any(kernel.is_compiling for kernel in KERNELS.values())
    return "Compiling the engine, once; the analysis goes on slowly meanwhile" if is_compiling else None


def _kernel_of(mode: Mode) -> Kernel:
    return KERNELS[mode]


def _setting() -> str:
    chosen = os.environ.get("EXACTNN_COMPILE") or "auto"
    if chosen not in ("always", "never", "auto"):
        raise InputError(f"EXACTNN_COMPILE is {chosen!r}; set it to always or never, or unset it.")
    return chosen


def _emptied(value: Value) -> Value:
    """Of the same type to Numba, but small."""
    if isinstance(value, tuple):
        return cast(Value, getattr(type(value), "_make", tuple)(map(_emptied, value)))
    return cast(Value, np.zeros((0,) * value.ndim, value.dtype)) if isinstance(value, np.ndarray) else value


if os.name == "posix":  # a fork must not catch another thread in the middle of loading
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
