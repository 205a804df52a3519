"""Runs an analysis for a command: its progress, its time limit, and the printing of its result."""

import json
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import click

from exactnn.errors import OutOfTime
from exactnn.job import Options

_QUIET_SECONDS = 2.0  # before any progress is shown
_GRACE_SECONDS = 0.7  # for an analysis to notice its time limit and say what it reached


class Status(IntEnum):
    DONE, REFUTED, BAD_INPUT, UNKNOWN, FAULT = 0, 1, 2, 3, 70
    INTERRUPTED, CLOSED_PIPE, TERMINATED = 130, 141, 143  # 128 + the signal, as shells have it


def complain(message: str, status: Status) -> Status:
    from exactnn.formats.files import printable

    click.echo(f"exactnn: {printable(message)}", err=True)
    return status


def status_of(result: Any) -> Status:
    verdict = getattr(result, "verdict", None)
    if verdict is not None:
        return {"proved": Status.DONE, "refuted": Status.REFUTED}.get(verdict, Status.UNKNOWN)
    return Status.UNKNOWN if getattr(result, "out_of_time", False) else Status.DONE


class Progress:
    """One line on standard error: rewritten on a terminal, and repeated now and then in a log."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due = self._started + _QUIET_SECONDS
        self._is_terminal, self._is_shown = sys.stderr.isatty(), False

    def __call__(self, message: str) -> None:
        now = time.monotonic()
        if now >= self._due:
            self._due, self._is_shown = now + (0.2 if self._is_terminal else 10), self._is_terminal
            line = f"[{now - self._started:.0f} s] {message}"
            if self._is_terminal:
                line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K"
            click.echo(line, err=True, nl=not self._is_terminal)

    def clear(self) -> None:
        if self._is_shown:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._is_shown = False


@dataclass
class Run:
    """What the options common to all commands ask for. The time limit counts from the command's start."""

    as_json: bool = False
    exact: bool = False
    timeout: float | None = None
    workers: int | None = None
    checkpoint: str | None = None
    scheduler: str | None = None
    progress: Progress = field(default_factory=Progress)
    started: float = field(default_factory=time.monotonic)

    @property
    def options(self) -> Options:
        """For the library, with the time that is left."""
        left = None if self.timeout is None else max(0.0, self.started + self.timeout - time.monotonic())
        return Options(
            timeout=left,
            workers=self.workers,
            progress=self.progress,
            checkpoint=self.checkpoint,
            scheduler=self.scheduler,
        )

    def show(self, result: Any) -> Status:
        from exactnn.formats.files import printable

        self._disarm()
        self.progress.clear()
        if self.as_json:
            click.echo(json.dumps(result.to_json()))
        else:
            click.echo("\n".join(map(printable, result.text(self.exact).splitlines())))
        return status_of(result)

    def carry_out(self, command: Callable[[], Status]) -> Status:
        try:
            with self._alarm():
                return command()
        except OutOfTime as late:
            self.progress.clear()
            if self.as_json:
                seconds = time.monotonic() - self.started
                click.echo(
                    json.dumps(
                        {"verdict": "unknown", "out_of_time": True, **late.partial, "seconds": seconds}
                    )
                )
            return complain(str(late), Status.UNKNOWN)
        finally:
            self.progress.clear()

    @contextmanager
    def _alarm(self) -> Iterator[None]:
        """Analyses watch the clock themselves. This ends one that is stuck in a long step of a library."""
        if not self._can_alarm:
            yield
            return

        def ring(*_: object) -> None:
            raise OutOfTime

        usual = signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, (self.timeout or 0) + _GRACE_SECONDS)
        try:
            yield
        finally:
            self._disarm()
            signal.signal(signal.SIGALRM, usual)

    def _disarm(self) -> None:
        if self._can_alarm:
            signal.setitimer(signal.ITIMER_REAL, 0)

    @property
    def _can_alarm(self) -> bool:
        is_main = threading.current_thread() is threading.main_thread()
        return self.timeout is not None and self.timeout < 1e9 and is_main and hasattr(signal, "SIGALRM")
