"""Runs tasks in child processes, and stops those that overrun. Time limits and signals all end here.

A task watches its own deadline, so that it can say what it has reached. One that is still busy shortly after
gets SIGTERM, on which it unwinds; and one that is stuck in a library is then killed.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Generic, TypeVar, cast

from threadpoolctl import threadpool_limits

from exactnn.errors import OutOfTime
from exactnn.runtime import children
from exactnn.runtime.children import Child, Message
from exactnn.runtime.job import Job
from exactnn.runtime.pickling import Shared
from exactnn.runtime.turns import turn

Value = TypeVar("Value")

GRACE = 0.55  # seconds after the deadline, for a task to hand in what it has
_UNWINDING_LATE, _UNWINDING = 0.15, 0.6  # seconds from SIGTERM to the kill: out of time, and interrupted
_ALONE = 0.3  # seconds of work in this process, before others are worth starting
_MOST_CHILDREN = 61  # that Windows can wait for

# What children had to do first, and later forks could inherit.
warm_ups: dict[Callable[[], object], None] = {}


@dataclass
class Outcome(Generic[Value]):
    """After an `error`, the `value` is the task's last fallback, if it gave one."""

    value: Value | None = None
    error: BaseException | None = None
    seconds: float = 0.0

    def result(self) -> Value:
        if self.error is not None:
            raise self.error
        return cast(Value, self.value)


@dataclass
class _Assignment(Generic[Value]):
    number: int
    deadline: float
    fallback: Value | None = None
    started: float = field(default_factory=time.perf_counter)


class Pool(Generic[Value]):
    """The `outcomes` come in order. Task k has `limits[k]` seconds from its start, within the job's."""

    def __init__(
        self,
        tasks: Sequence[Callable[[], Value]],
        job: Job,
        limits: Sequence[float] = (),
        shared: Shared | None = None,
    ) -> None:
        self._tasks, self._job, self._limits, self._shared = tasks, job, limits, shared or {}
        self._waiting = deque(range(len(tasks)))
        self._idle: list[Child[Value]] = []
        self._busy: dict[Child[Value], _Assignment[Value]] = {}
        self._done: dict[int, Outcome[Value]] = {}

    def outcomes(self) -> Generator[Outcome[Value], None, None]:
        if not children.can_have_children():
            yield from map(_here, self._tasks)
            return
        try:
            for number in range(len(self._tasks)):
                self._deal()
                while number not in self._done:
                    self._listen()
                    self._deal()
                if not (self._waiting or self._busy):
                    self._close()
                yield self._done.pop(number)
        finally:
            self._close()

    def _deal(self) -> None:
        """The first task starts even without any time, so that it can say so in its own terms."""
        while self._waiting and len(self._busy) < min(self._job.workers, _MOST_CHILDREN):
            number = self._waiting.popleft()
            if number and self._job.remaining <= 0:
                self._done[number] = Outcome(error=OutOfTime())
                continue
            with turn.taken():  # so that no other thread is in the middle of a step when this one forks
                child = self._idle.pop() if self._idle else Child(self._tasks, self._shared)
            limit = self._limits[number] if self._limits else math.inf
            self._busy[child] = _Assignment(number, min(self._job.deadline, time.perf_counter() + limit))
            child.start(number, self._busy[child].deadline)

    def _listen(self) -> None:
        patience = min(work.deadline for work in self._busy.values()) + GRACE - time.perf_counter()
        with turn.passed_on():
            ready = wait([child.connection for child in self._busy], min(max(patience, 0), 60))
        for child in [child for child in self._busy if child.connection in ready]:
            self._take_in(child, *child.receive())
        now = time.perf_counter()
        overdue = [child for child, work in self._busy.items() if now >= work.deadline + GRACE]
        late = [child for child in overdue if not child.connection.poll()]  # the caller may have been slow
        _stop(late, _UNWINDING_LATE)
        for child in late:
            self._take_in(child, Message.RAISED, OutOfTime())

    def _take_in(self, child: Child[Value], kind: Message, content: object) -> None:
        work = self._busy[child]
        if kind is Message.FALLBACK:
            work.fallback = cast(Value, content)
        elif kind is Message.DEADLINE:
            work.deadline = cast(float, content)
        elif kind is Message.PROGRESS:
            self._job.report(str(content))
        elif kind is Message.WARM_UP:
            warm_ups[cast(Callable[[], object], content)] = None
        elif isinstance(content, children.Died) and not child.maker.is_alive():
            self._waiting.appendleft(self._busy.pop(child).number)
        else:
            self._done[work.number] = (
                Outcome(cast(Value, content))
                if kind is Message.RETURNED
                else Outcome(work.fallback, cast(BaseException, content), time.perf_counter() - work.started)
            )
            self._idle += [child] * child.is_alive
            del self._busy[child]

    def _close(self) -> None:
        _stop(self._idle, 0)
        _stop(list(self._busy), _UNWINDING)


def _stop(doomed: Sequence[Child[Value]], patience: float) -> None:
    """A child that has unwound says so."""
    try:
        end, unwinding = time.perf_counter() + patience, [child for child in doomed if child.is_alive]
        for child in unwinding if patience else ():
            child.ask_to_stop()
        while unwinding and (left := end - time.perf_counter()) > 0:
            ready = wait([child.connection for child in unwinding], left)
            unwinding = [child for child in unwinding if child.connection not in ready or _goes_on(child)]
    finally:
        for child in doomed:
            child.kill()


def _goes_on(child: Child[Value]) -> bool:
    with suppress(Exception):  # the signal may have cut a message short
        return child.receive()[0] not in (Message.RETURNED, Message.RAISED)
    return True


def _here(task: Callable[[], Value]) -> Outcome[Value]:
    try:
        return Outcome(task())
    except Exception as error:
        return Outcome(error=error)


def hand_in(fallback: object) -> None:
    """From a task: what is to stand for its value if it does not get to the end."""
    if children.parent:
        children.parent.tell(Message.FALLBACK, fallback)


def results_of(tasks: Sequence[Callable[[], Value]], job: Job, can_pickle: bool = False) -> Iterator[Value]:
    """In order; at first in this process. A task's exception is raised here, and so is the death of a process."""
    may_share = job.workers > 1 and (children.CAN_FORK or can_pickle)
    for done, task in enumerate(tasks):
        if may_share and job.seconds > _ALONE and done + 1 < len(tasks):
            # Forks inherit the limit. With a team of BLAS threads each, they would fight for the cores.
            with threadpool_limits(1), closing(Pool(tasks[done:], job).outcomes()) as outcomes:
                yield from (outcome.result() for outcome in outcomes)
            return
        job.check_time()
        yield task()
