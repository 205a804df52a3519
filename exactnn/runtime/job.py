"""How one analysis runs: its clock, time limit, workers and progress reports."""

from __future__ import annotations

import copy
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import TYPE_CHECKING, ClassVar, TypedDict

from exactnn.errors import InputError, OutOfTime, UnsupportedError
from exactnn.runtime import children
from exactnn.runtime.turns import turn
from exactnn.typing import PathLike

if TYPE_CHECKING:
    from distributed import Client


class Options(TypedDict, total=False):
    """The keywords that every analysis takes."""

    timeout: float | None
    workers: int | None
    progress: Callable[[str], None] | None
    checkpoint: PathLike | None
    scheduler: str | Client | None


class Job:
    """One running analysis. Long loops call `check_time` and `report` as they go."""

    _start_up_seconds: ClassVar[float] = 0.0

    def __init__(
        self,
        timeout: float | None = None,
        workers: int | None = None,
        progress: Callable[[str], None] | None = None,
        checkpoint: PathLike | None = None,
        scheduler: str | Client | None = None,
    ) -> None:
        if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
            raise InputError(f"The timeout is {timeout!r}; give a number of seconds, 0 or more.")
        if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
            raise InputError(f"The number of workers is {workers!r}; give 1 or more.")
        if progress and not callable(progress):
            raise InputError(f"`progress` is {progress!r:.40}; give a function such as `print`, or None.")
        if checkpoint and not isinstance(checkpoint, str | os.PathLike):
            raise InputError(f"The checkpoint is {checkpoint!r:.40}; give the name of a file.")
        self.workers = workers or _cores()
        self.checkpoint = checkpoint
        self.scheduler = scheduler
        self._progress = progress
        self._started = time.perf_counter()
        self._earlier_start_up = Job._start_up_seconds
        self._deadline = math.inf if timeout is None else self._started + float(timeout)
        if timeout is not None and children.parent:  # the limit began before the models were read
            self._deadline = min(self._deadline, children.parent.deadline)
        self._losses: list[str] = []  # shared with the job's copies

    @property
    def seconds(self) -> float:
        """Wall time so far, without imports and compilation."""
        start_up = Job._start_up_seconds - self._earlier_start_up
        return max(0.0, time.perf_counter() - self._started - start_up)

    @property
    def deadline(self) -> float:
        """On the clock of `time.perf_counter`, which all processes of a machine share."""
        return -math.inf if self._losses else self._deadline

    @property
    def remaining(self) -> float:
        """Wall time until the limit, which counts everything; infinite without a limit."""
        return self.deadline - time.perf_counter()

    def check_time(self) -> None:
        turn.offer()
        if self.remaining <= 0:
            raise OutOfTime

    def give_up(self, reason: str) -> None:
        """End as if out of time, with what has been reached."""
        self._losses.append(reason)
        warnings.warn(reason, RuntimeWarning, stacklevel=2)

    def aside(self) -> Job:
        """For a step on the side, which leaves the checkpoint and the scheduler to the main one."""
        other = copy.copy(self)
        other.checkpoint = other.scheduler = None
        return other

    def share(self, fraction: float) -> Job:
        """For a step that may take only this much of the time that is left."""
        other = copy.copy(self)
        other._deadline = time.perf_counter() + fraction * self.remaining
        return other

    def beside(self, suffix: object) -> Job:
        """A checkpoint holds one search, so each further one has a file beside it."""
        other = copy.copy(self)
        other.checkpoint = self.checkpoint and f"{self.checkpoint}{suffix}"
        return other

    def refuse_checkpoint(self) -> None:
        if self.checkpoint:
            raise UnsupportedError("This analysis cannot resume; run it without `checkpoint=`.")

    def report(self, message: str) -> None:
        """Say how far the analysis is. Cheap: the listener decides how often to show it."""
        if self._progress:
            self._progress(message)

    @staticmethod
    @contextmanager
    def start_up() -> Iterator[None]:
        """Keep a late import or a compilation out of `seconds`."""
        before, started = Job._start_up_seconds, time.perf_counter()
        try:
            yield
        finally:
            Job._start_up_seconds = before + time.perf_counter() - started


class Clock:
    """Times one slice of a job. A slice that has achieved nothing yet goes on, up to the job's time limit."""

    def __init__(self, seconds: float, limit: float) -> None:
        self._seconds, self._limit = seconds, limit
        self._started = time.perf_counter()

    def is_over(self, progressed: bool) -> bool:
        elapsed = time.perf_counter() - self._started
        return elapsed >= self._limit or (progressed and elapsed >= self._seconds)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
