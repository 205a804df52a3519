"""Chooses between the plain and the compiled kernel, so that no small job waits for the compiler.

A job starts uncompiled unless it looks large. Once compiled code would pay, it is loaded from the cache;
if the cache is empty, a second process fills it while the job goes on.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from exactnn.engine.kernel.walk import walk
from exactnn.errors import InputError
from exactnn.job import Job

_LOAD_AFTER = 0.3  # seconds of uncompiled work, spent or expected, that repay loading from the cache
_COMPILE_AFTER = 1.0  # seconds spent that repay compiling
_SLOWDOWN = 400  # about how much less work the plain kernel does in the same time
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}

_lock = threading.Lock()
_loaded: list[Callable[..., int]] = []
_compilers: list[subprocess.Popen[bytes]] = []
_plain_seconds = 0.0


def mode() -> str:
    chosen = os.environ.get("EXACTNN_COMPILE") or "auto"
    if chosen not in ("always", "never", "auto"):
        raise InputError(f"EXACTNN_COMPILE is {chosen!r}; set it to always or never, or unset it.")
    return chosen


def is_compiled(expected_seconds: float = 0.0) -> bool:
    """Whether to run compiled code now, for a job that would take about this long without."""
    if mode() != "auto" or _loaded:
        return mode() != "never"
    if max(expected_seconds, _plain_seconds) < _LOAD_AFTER:
        return False
    if _ready_mark().exists() or (_compilers and _compilers[0].poll() is not None):
        return True
    if _plain_seconds >= _COMPILE_AFTER:
        _start_compiler()
    return False


def news() -> str | None:
    waiting = _compilers and not _loaded
    return "Compiling the engine, once; the analysis goes on slowly meanwhile" if waiting else None


def run(compiled: bool, *arrays: Any, work: int) -> int:
    """Let the kernel do about this much work."""
    global _plain_seconds
    if compiled:
        return (_loaded[0] if _loaded else _load((*arrays, 0)))((*arrays, work))
    started = time.perf_counter()
    with np.errstate(all="ignore"):
        status = walk(*arrays, work // _SLOWDOWN + 1)  # type: ignore[call-arg]
    _plain_seconds += time.perf_counter() - started
    return status


def _load(example: tuple[Any, ...]) -> Any:
    with _lock, Job.start_up():
        if not _loaded:
            import numba
            from filelock import FileLock

            usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_ready_mark().parent)
            try:
                dispatcher = numba.njit(_registered_entry(), cache=True, nogil=True, **_OPTIONS)
            finally:
                numba.config.CACHE_DIR = usual
            with FileLock(_ready_mark().with_name("lock")):  # one process compiles, and the others wait
                dispatcher.compile((numba.typeof(example),))
            _ready_mark().touch()
            # The types never change, so the call can skip Numba's slow inspection of named tuples.
            _loaded.append(dispatcher.overloads[dispatcher.signatures[0]].entry_point)
    return _loaded[0]


@cache
def _registered_entry() -> Callable[..., int]:
    from exactnn.engine import intrinsics, linking

    intrinsics.register(_OPTIONS | {"forceinline": True})
    linking.register(_OPTIONS)
    return linking.entry


@cache
def _ready_mark() -> Path:
    """A file in a cache folder named for all that the machine code depends on; Numba watches one file only."""
    import platformdirs

    here, numba = Path(__file__).parent, find_spec("numba")
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    digest = hashlib.sha256(f"{sys.version} {here} {_OPTIONS} {settings}".encode())
    digest.update(str(numba and numba.origin and os.stat(numba.origin).st_mtime).encode())
    for source in [*sorted(here.glob("kernel/*.py")), here / "intrinsics.py", here / "linking.py"]:
        digest.update(source.read_bytes())
    folder = (
        Path(os.environ.get("EXACTNN_CACHE") or platformdirs.user_cache_path("exactnn"))
        / digest.hexdigest()[:16]
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="exactnn-"))
    return folder / "ready"


def _start_compiler() -> None:
    """The process outlives a job that ends first, so that the next job finds the cache filled."""
    with _lock:
        if not _compilers:
            settings = {"EXACTNN_COMPILE": "always", "EXACTNN_CACHE": str(_ready_mark().parents[1])}
            settings["PYTHONPATH"] = os.pathsep.join(path for path in sys.path if path)
            script = "import exactnn; exactnn.regions(exactnn.dense([([[1]], 0)])).count"
            quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            _compilers.append(
                subprocess.Popen([sys.executable, "-P", "-c", script], env=os.environ | settings, **quiet)
            )
