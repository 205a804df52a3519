"""What stands around every analysis: its turn among threads, and a process of its own if it has a time limit."""

import functools
import importlib
import inspect
import math
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ParamSpec, TypeVar, cast

from exactnn.errors import OutOfTime
from exactnn.runtime import children
from exactnn.runtime.children import Message
from exactnn.runtime.docstrings import documented
from exactnn.runtime.job import Job, Options
from exactnn.runtime.pool import Pool, hand_in, warm_ups
from exactnn.runtime.progress import report, showing
from exactnn.runtime.turns import turn

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_SAME_DEADLINE = 0.1  # seconds, within which the deadline of this process serves for a call in it
_REPORT_EVERY = 0.02  # seconds

_is_watched: ContextVar[bool] = ContextVar("is_watched", default=False)  # the innermost analysis, by a parent


def checking_keywords(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For a public function that ends in `**options`. Without `progress=`, it shows its own."""
    known = [*list(inspect.signature(function).parameters)[:-1], *Options.__annotations__]
    plain: Callable[..., Value] = function

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        if unknown := [name for name in keywords if name not in known]:
            raise TypeError(
                f"{function.__name__}() has no keyword {unknown[0]!r}; it takes {', '.join(known)}."
            )
        with showing() as is_shown:
            if is_shown:
                keywords.setdefault("progress", report)
            return plain(*map(_built_in, arguments), **{k: _built_in(v) for k, v in keywords.items()})

    return documented(call)


def _built_in(value: object) -> object:
    """A result keeps its arguments, and JSON has no place for NumPy's integers and truth values."""
    np = sys.modules.get("numpy")  # which is slow to import
    return value.item() if np and isinstance(value, np.integer | np.bool_) else value


def analysis(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """The same, and each call is `supervised`."""
    plain: Callable[..., Value] = function

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        options = cast(
            Options, {name: keywords.pop(name) for name in Options.__annotations__ if name in keywords}
        )
        given = [*arguments, *keywords.values()]
        return supervised(lambda own: plain(*arguments, **(keywords | own)), options, given)

    return checking_keywords(call)


def supervised(work: Callable[[Options], Value], options: Options, given: Iterable[object] = ()) -> Value:
    """Call `work` so that it ends on time. Where its result refers to something `given`, that is not copied.

    A Dask client does not survive a fork, so with a scheduler the work only watches the clock itself.
    """
    with turn.taken():
        job = Job(**options)
        covered = children.parent.deadline - _SAME_DEADLINE if children.parent else math.inf
        if children.CAN_FORK and job.deadline < covered and not job.scheduler:
            return _in_a_child(work, options, job, given)
        token = _is_watched.set(False)
        try:
            return work(options)
        finally:
            _is_watched.reset(token)


def _in_a_child(
    work: Callable[[Options], Value], options: Options, job: Job, given: Iterable[object]
) -> Value:
    progress, relay = options.get("progress"), _Relay()

    def task() -> Value:
        _is_watched.set(True)
        modules = set(sys.modules)
        try:
            return work(options | {"timeout": max(0.0, job.remaining), "progress": progress and relay})
        finally:
            for name in sorted(set(sys.modules) - modules):
                if name.startswith("exactnn.") or name.count(".") < 2:
                    warm_up(_Import(name))

    _warm_this_process(job)
    shared = {id(value): value for value in given} | {id(relay): progress}
    [outcome] = Pool([task], job, shared=shared).outcomes()
    is_late = isinstance(outcome.error, OutOfTime)
    return outcome.value if is_late and outcome.value is not None else outcome.result()


def fall_back_on(result: Callable[[], object]) -> None:
    """What the present analysis is to return if it has to be stopped from outside."""
    if _is_watched.get():
        hand_in(result())


def move_deadline(deadline: float) -> None:
    """Of this process, if it is a child; on the clock of `time.perf_counter`."""
    if children.parent:
        children.parent.deadline = deadline
        children.parent.tell(Message.DEADLINE, deadline)


def has_deadline() -> bool:
    return children.parent is not None and children.parent.deadline < math.inf


def warm_up(step: Callable[[], object]) -> None:
    """What a child loads is lost with it, so the parent repeats the step before its next fork. It must pickle."""
    if children.parent and children.parent.shared:
        children.parent.tell(Message.WARM_UP, step)


def _warm_this_process(job: Job) -> None:
    while warm_ups and job.remaining > 0:
        del warm_ups[step := next(iter(warm_ups))]
        step()


@dataclass(frozen=True)
class _Import:
    name: str

    def __call__(self) -> None:
        with suppress(ImportError):  # some modules are only made by others
            importlib.import_module(self.name)


class _Relay:
    """Takes a child's progress to the caller's function."""

    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self, message: str) -> None:
        if children.parent and (now := time.perf_counter()) >= self._due:
            self._due = now + _REPORT_EVERY
            children.parent.tell(Message.PROGRESS, message)
