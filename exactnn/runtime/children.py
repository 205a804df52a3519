"""A child process that runs tasks, can be stopped in any step, and never outlives its parent.

Nothing short of ending its process stops a long call into FLINT, HiGHS or NumPy. On Linux a child is a fork,
and inherits its tasks. Elsewhere it is a new interpreter, to which they are pickled.
"""

from __future__ import annotations

import ctypes
import math
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Generic, NoReturn, TypeVar

from exactnn.errors import ExactnnError
from exactnn.runtime.pickling import Shared, dumps, loads

Value = TypeVar("Value")

CAN_FORK = sys.platform == "linux"
_PR_SET_PDEATHSIG = 1


class Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does: workers end, drafts go, and a checkpoint is saved."""


class Died(ExactnnError):
    """A process ended in the middle of its task. One that was `killed` has usually run out of memory."""

    def __init__(self, killed: bool) -> None:
        super().__init__(killed)
        self.killed = killed

    def __str__(self) -> str:
        fate = "was killed; it may have run out of memory" if self.killed else "died"
        return f"The process {fate}."


class Message(Enum):
    """From a child. The first two end its task."""

    RETURNED, RAISED, FALLBACK, DEADLINE, PROGRESS, WARM_UP = range(6)


@dataclass
class Parent:
    """As a child sees it. It stops the child soon after the `deadline`."""

    connection: Connection
    shared: Shared
    deadline: float = math.inf

    def tell(self, kind: Message, content: object) -> None:
        self.connection.send_bytes(dumps((kind, content), self.shared))


parent: Parent | None = None  # of this process, if it is a child


class Child(Generic[Value]):
    def __init__(self, tasks: Sequence[Callable[[], Value]], shared: Shared) -> None:
        self.connection, far_end = multiprocessing.Pipe()
        self.maker = threading.current_thread()  # on Linux it ends with this thread
        self._shared = shared if CAN_FORK else {}
        with far_end:
            self._process = _Fork(tasks, far_end, shared) if CAN_FORK else _spawned(tasks, far_end)

    def start(self, number: int, deadline: float) -> None:
        with suppress(OSError):  # its death shows in `receive`
            self.connection.send((number, deadline))

    def receive(self) -> tuple[Message, object]:
        try:
            message = self.connection.recv_bytes()
        except (EOFError, OSError):
            self.kill()
            return Message.RAISED, Died(killed=self._process.exitcode == -9)
        return loads(message, self._shared)

    @property
    def is_alive(self) -> bool:
        return not self.connection.closed

    def ask_to_stop(self) -> None:
        if self.is_alive:
            self._process.terminate()

    def kill(self) -> None:
        if self.is_alive:
            self._process.kill()
            self._process.join()
            self.connection.close()


class _Fork:
    """Unlike a process of `multiprocessing`, it may be made by a daemon, and nothing waits for it on exit."""

    def __init__(self, tasks: Sequence[Callable[[], object]], connection: Connection, shared: Shared) -> None:
        _flush()
        self.exitcode: int | None = None
        maker, self._pid = os.getpid(), os.fork()
        if not self._pid:
            try:
                die_with_parent(maker)
                if "torch" in sys.modules:  # its threads did not come along
                    sys.modules["torch"].set_num_threads(1)
                _serve(tasks, connection, shared)
            finally:
                os._exit(1)

    def terminate(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGTERM)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGKILL)

    def join(self) -> None:
        with suppress(ChildProcessError):  # in a program that ignores SIGCHLD
            self.exitcode = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


def _spawned(
    tasks: Sequence[Callable[[], object]], connection: Connection
) -> multiprocessing.process.BaseProcess:
    """The user's script is hidden, or the new interpreter would run it again."""
    process = multiprocessing.get_context("spawn").Process(target=_serve_spawned, args=(tasks, connection))
    process.daemon = True
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        process.start()
    finally:
        sys.modules["__main__"] = script
    return process


def _serve_spawned(tasks: Sequence[Callable[[], object]], connection: Connection) -> None:
    def watch() -> None:
        wait([process.sentinel for process in [multiprocessing.parent_process()] if process])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    _serve(tasks, connection, {})


def can_have_children() -> bool:
    return CAN_FORK or not multiprocessing.current_process().daemon


def die_with_parent(expected: int) -> None:
    """Linux then kills this process when the thread that made it ends, however that happens."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != expected:
            os._exit(1)


def unwind_on_sigterm() -> None:
    def terminate(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *_: None)  # a second one must not cut the unwinding short
        raise Terminated

    signal.signal(signal.SIGTERM, terminate)


def _serve(tasks: Sequence[Callable[[], object]], connection: Connection, shared: Shared) -> None:
    """Ctrl-C reaches all processes of a terminal, and only the first one acts on it."""
    global parent
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.set_wakeup_fd(-1)  # or an event loop in the parent would take our signals for its own
    unwind_on_sigterm()
    parent = Parent(connection, shared)
    with suppress(EOFError, OSError, Terminated):
        while True:
            number, parent.deadline = connection.recv()
            try:
                value = tasks[number]()
                _flush()
                parent.tell(Message.RETURNED, value)
            except BaseException as error:
                _flush()
                parent.tell(Message.RAISED, _portable(error))


def _portable(error: BaseException) -> BaseException:
    """A traceback cannot be pickled, and neither can every exception."""
    if isinstance(error, ExactnnError | KeyboardInterrupt | MemoryError):
        return error
    text = "".join(traceback.format_exception(error))
    try:
        loads(dumps(error, {}), {})
    except Exception:
        return RuntimeError(text)
    error.add_note(text)
    return error


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
