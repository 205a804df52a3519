"""The `exactnn` command, and what each way of ending means for its exit status."""

import errno
import gc
import io
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn, cast

import click

from exactnn import __version__
from exactnn.cli import (
    approximation,
    build,
    geometry,
    networks,
    optima,
    options,
    pictures,
    robustness,
    solver,
    verdicts,
)
from exactnn.cli.running import Late, Status, complain, silence
from exactnn.errors import InputError, OutOfTime
from exactnn.runtime import children
from exactnn.runtime.job import Job
from exactnn.runtime.pool import Pool


@click.group(
    cls=options.Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="%(version)s")
@click.version_option(__version__, "--name", message="exactnn", help="Show the name and exit.")
def exactnn() -> None:
    """Exact regions, ranges, approximation errors and verdicts for neural networks.

    \b
    Example:
      exactnn regions examples/spirals.onnx --domain -1:1

    Exit status: 0 done, proved or valid; 1 refuted or invalid; 2 bad input; 3 unknown or out of time;
    70 a fault of exactnn.
    """


for command in (
    *networks.COMMANDS,
    *geometry.COMMANDS,
    *approximation.COMMANDS,
    *optima.COMMANDS,
    *verdicts.COMMANDS,
    *robustness.COMMANDS,
    build.build,
    pictures.plot,
    solver.supports,
):
    exactnn.add_command(command)


_WRITE_ERRORS = (errno.EBADF, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOSPC)


def run(arguments: list[str]) -> int:
    """Carry out one command line in this process."""
    return _status(partial(_invoke, arguments))


def _invoke(arguments: list[str]) -> int:
    try:
        with exactnn.make_context("exactnn", list(arguments)) as context:
            return int(exactnn.invoke(context) or Status.DONE)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        return Status.BAD_INPUT
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "exactnn"
        return complain(f"{error.format_message()} See `{path} --help`.", Status.BAD_INPUT)


def _status(action: Callable[[], int]) -> int:
    """Nothing but a result that was written gives the status 0 or 1."""
    try:
        status = action()
        sys.stdout.flush()
        return status
    except InputError as error:
        return complain(str(error), Status.BAD_INPUT)
    except KeyboardInterrupt as interrupt:
        if children.parent:  # which knows the cause
            raise
        is_term = isinstance(interrupt, children.Terminated)
        return complain(
            *(("Terminated.", Status.TERMINATED) if is_term else ("Interrupted.", Status.INTERRUPTED))
        )
    except BrokenPipeError:
        silence(sys.stdout)
        return Status.CLOSED_PIPE
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> Status:
    if isinstance(error, MemoryError) or (isinstance(error, children.Died) and error.killed):
        cause = "Out of memory" if isinstance(error, MemoryError) else "Killed, perhaps for lack of memory"
        return complain(f"{cause}, so the answer is unknown; try a smaller domain.", Status.UNKNOWN)
    if isinstance(error, OSError) and error.errno in _WRITE_ERRORS:
        silence(sys.stdout)
        return complain(f"Cannot write the output: {error.strerror}.", Status.BAD_INPUT)
    with suppress(OSError):
        traceback.print_exception(error)
    return complain("This is a fault of exactnn; please report it with the lines above.", Status.FAULT)


def _watch(arguments: list[str]) -> int:
    """The command runs in a child, so that this process is always free to stop it."""
    tasks: list[Callable[[], int | Late]] = [partial(run, arguments)]
    [outcome] = Pool(tasks, Job()).outcomes()
    if isinstance(outcome.error, OutOfTime) and isinstance(outcome.value, Late):
        return outcome.value.show(outcome.error)
    return cast(int, outcome.result())


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    complain(str(message), Status.DONE)


def main() -> NoReturn:
    gc.set_threshold(50_000)  # imports make many objects that live on, and collecting among them is wasted
    sys.set_int_max_str_digits(0)  # a count may have more digits than Python prints by default
    if sys.stdout is None or sys.stderr is None:
        sys.exit(
            complain("Standard output or error is closed; send it to /dev/null instead.", Status.BAD_INPUT)
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    children.unwind_on_sigterm()
    sys.exit(_status(partial(_watch if children.CAN_FORK else _invoke, sys.argv[1:])))
