"""The line that says how far a long job is: on a terminal, in a log, or under a notebook's cell."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from exactnn.runtime import children

_QUIET_SECONDS = 2.0  # before any progress is shown


class Progress:
    """On standard error: rewritten on a terminal, and repeated now and then in a log."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due = self._started + _QUIET_SECONDS
        self._rewrites, self._is_shown = _is_terminal(), False

    def __call__(self, message: str) -> None:
        now = time.monotonic()
        if now >= self._due:
            self._due, self._is_shown = now + (0.2 if self._rewrites else 10), self._rewrites
            self._show(f"[{now - self._started:.0f} s] {message}")

    def clear(self) -> None:
        if self._is_shown:
            self._show("")
            self._is_shown = False

    def _show(self, line: str) -> None:
        text = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K" if self._rewrites else f"{line}\n"
        print(text, end="", file=sys.stderr, flush=True)


class _InNotebook(Progress):
    """One output of the cell, which is updated in place."""

    def __init__(self) -> None:
        super().__init__()
        self._rewrites, self._output = True, None

    def _show(self, line: str) -> None:
        from IPython.display import display

        if self._output is None:
            self._output = display({"text/plain": line}, raw=True, display_id=True)
        else:
            self._output.update({"text/plain": line}, raw=True)


_shown: ContextVar[Progress | None] = ContextVar("progress", default=None)


def report(message: str) -> None:
    """The default listener of a Python call. A result may keep it, since it holds no state of its own."""
    if progress := _shown.get():
        progress(message)


@contextmanager
def showing() -> Iterator[bool]:
    """Show what the block gives to `report`, if someone is watching. Says whether this block is the outermost."""
    in_notebook = _is_notebook()
    if _shown.get() or children.parent or not (in_notebook or _is_terminal()):
        yield False
        return
    token = _shown.set(progress := _InNotebook() if in_notebook else Progress())
    try:
        yield True
    finally:
        _shown.reset(token)
        progress.clear()


def _is_terminal() -> bool:
    with suppress(AttributeError, ValueError):  # it may be absent, closed, or a logger's stand-in
        return sys.stderr.isatty()
    return False


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
