"""The `exactnn` command, and what each way of ending means for its exit status."""

import io
import os
import signal
import sys
import traceback
from typing import NoReturn

import click

from exactnn.cli import approximation, build, geometry, networks, options, plot, verdicts
from exactnn.cli.running import Status, complain
from exactnn.errors import InputError


@click.group(
    cls=options.Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="exactnn")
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
    *verdicts.COMMANDS,
    build.build,
    plot.plot,
):
    exactnn.add_command(command)


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does: workers end, drafts go, and a checkpoint is saved."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def run(arguments: list[str]) -> int:
    """Carry out one command line. Nothing but a result gives the status 0 or 1."""
    try:
        with exactnn.make_context("exactnn", list(arguments)) as context:
            status = exactnn.invoke(context) or Status.DONE
        sys.stdout.flush()
        return int(status)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        return Status.BAD_INPUT
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "exactnn"
        return complain(f"{error.format_message()} See `{path} --help`.", Status.BAD_INPUT)
    except InputError as error:
        return complain(str(error), Status.BAD_INPUT)
    except _Terminated:
        return complain("Terminated.", Status.TERMINATED)
    except KeyboardInterrupt:
        return complain("Interrupted.", Status.INTERRUPTED)
    except MemoryError:
        return complain("Out of memory, so the answer is unknown; try a smaller domain.", Status.UNKNOWN)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
        return Status.CLOSED_PIPE
    except Exception:
        traceback.print_exc()
        return complain("This is a fault of exactnn; please report it with the lines above.", Status.FAULT)


def main() -> NoReturn:
    sys.set_int_max_str_digits(0)  # a count may have more digits than Python prints by default
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _terminate)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    sys.exit(run(sys.argv[1:]))
