"""Runs an analysis for a command: its progress, its time limit, and the printing of its result."""

import json
import math
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TextIO

import click

from exactnn.errors import OutOfTime
from exactnn.runtime.job import Options
from exactnn.runtime.pool import hand_in
from exactnn.runtime.progress import Progress
from exactnn.runtime.supervision import move_deadline

_KEYWORD = re.compile(r"`([a-z_]+)=(True)?`")


class Status(IntEnum):
    DONE, REFUTED, BAD_INPUT, UNKNOWN, FAULT = 0, 1, 2, 3, 70
    INTERRUPTED, CLOSED_PIPE, TERMINATED = 130, 141, 143  # 128 + the signal, as shells have it


def in_flags(text: str) -> str:
    """The library names its options as keywords, such as `timeout=`."""
    return _KEYWORD.sub(lambda found: f"--{found[1].replace('_', '-')}", text)


def complain(message: str, status: Status) -> Status:
    from exactnn.formats.files import printable

    try:
        click.echo(f"exactnn: {printable(in_flags(message))}", err=True)
    except OSError:
        silence(sys.stderr)
    return status


def silence(stream: TextIO) -> None:
    """For one that cannot be written to, on which Python would fail again when it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def status_of(result: Any) -> Status:
    verdict = getattr(result, "verdict", None)
    if verdict is not None:
        return {"proved": Status.DONE, "refuted": Status.REFUTED}.get(verdict, Status.UNKNOWN)
    return Status.UNKNOWN if getattr(result, "out_of_time", False) else Status.DONE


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
    started: float = field(default_factory=time.perf_counter)

    @property
    def options(self) -> Options:
        """For the library, with the time that is left."""
        left = None if self.timeout is None else max(0.0, self.started + self.timeout - time.perf_counter())
        return Options(
            timeout=left,
            workers=self.workers,
            progress=self.progress,
            checkpoint=self.checkpoint,
            scheduler=self.scheduler,
        )

    def show(self, result: Any) -> Status:
        move_deadline(math.inf)  # an answer is put into words whole
        self.say(self.words(result))
        return status_of(result)

    def words(self, result: Any) -> str:
        from exactnn.formats.files import printable

        if self.as_json:
            return json.dumps(result.to_json())
        return "\n".join(map(printable, in_flags(result.text(self.exact)).splitlines()))

    def say(self, text: str) -> None:
        move_deadline(math.inf)
        self.progress.clear()
        click.echo(text)

    def carry_out(self, command: Callable[[], Status]) -> Status:
        hand_in(Late(self.as_json, self.started))
        self.allow(0)
        try:
            return command()
        except OutOfTime as late:
            self.progress.clear()
            return Late(self.as_json, self.started).show(late)
        finally:
            self.progress.clear()

    def allow(self, seconds: float) -> None:
        """Beyond the time limit, before this process is stopped: a batch needs some to stop its own workers."""
        if self.timeout is not None:
            move_deadline(self.started + self.timeout + seconds)


class Late(NamedTuple):
    """How a command says that its time ran out."""

    as_json: bool
    started: float
    word: str = ""  # for standard output

    def show(self, late: OutOfTime) -> Status:
        click.echo(self.word, nl=bool(self.word))
        if self.as_json:
            seconds = time.perf_counter() - self.started
            click.echo(
                json.dumps({"verdict": "unknown", "out_of_time": True, **late.partial, "seconds": seconds})
            )
        return complain(str(late), Status.UNKNOWN)
