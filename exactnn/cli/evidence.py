"""The options --evidence and --check, which most commands share."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from exactnn.cli import options
from exactnn.cli.running import Late, Run, Status, complain, status_of
from exactnn.errors import Disagreement, LimitError, OutOfTime, UnsupportedError
from exactnn.formats.outputs import EVIDENCE, is_standard_output
from exactnn.runtime.pool import hand_in


def evidence_option(command: Callable[..., Status]) -> Callable[..., Status]:
    """--evidence, which the command gets as an argument, and --check, which `show_with_evidence` carries out."""

    def note(context: click.Context, _: click.Parameter, value: bool) -> None:
        context.meta["exactnn.check"] = value

    check = click.option(
        "--check",
        is_flag=True,
        expose_value=False,
        callback=note,
        help="Replay the evidence before answering.",
    )
    forms = "Write the evidence as .json; a counterexample also as a .py script, a claim as .smt2 or .txt."
    return click.option("--evidence", metavar="FILE", help=forms)(check(command))


def is_checked() -> bool:
    return click.get_current_context().meta.get("exactnn.check", False)


def expect_evidence(path: str | None) -> str | None:
    """The ending of the evidence that will be needed. A bad name is refused before the search, not after it."""
    return options.spare(path, EVIDENCE) if path is not None else ".json" if is_checked() else None


def expect_certificate(path: str | None) -> bool:
    """Whether one will be needed, for an answer that has no other evidence."""
    if (ending := expect_evidence(path)) not in (None, ".json"):
        raise UnsupportedError("The certificate of this answer has only one form; save it as .json.")
    return ending is not None


class _Replayed(NamedTuple):
    """A result, and whether the checker confirmed it."""

    result: Any
    checked: bool
    caveat: str = ""

    def to_json(self) -> dict[str, Any]:
        confirmed = {"confirmed": self.caveat} if self.caveat else {}
        return self.result.to_json() | {"checked": self.checked} | confirmed

    def text(self, exact: bool) -> str:
        confirmed = f"\nThe checker has confirmed {self.caveat or 'this'}." * self.checked
        return self.result.text(exact) + confirmed


def show_with_evidence(result: Any, path: str | None, run: Run) -> Status:
    """The status is that of the answer only if the evidence that was asked for is checked and written."""
    status, record, failure = status_of(result), None, None
    if is_checked():
        if run.timeout is not None and not is_standard_output(path):  # in case it is stopped in the check
            hand_in(Late(False, run.started, run.words(_Replayed(result, False))))
        from exactnn.evidence.check import confirmed

        try:
            record = confirmed(result, **run.options | {"checkpoint": None})
        except Disagreement as error:
            run.progress.clear()
            return complain(str(error), Status.FAULT)
        except (UnsupportedError, LimitError, OutOfTime) as error:
            failure = error
    with options.beside(path):
        run.show(
            _Replayed(result, record is not None, record.caveat if record else "") if is_checked() else result
        )
    if path is not None and failure is None:
        from exactnn.evidence.save_evidence import save_evidence

        hand_in(Late(False, run.started))  # the verdict is out, so no second one may follow it
        run.allow(0)
        try:
            is_reused = record is not None and expect_evidence(path) == ".json"
            save_evidence(record if is_reused else result, path, **run.options | {"checkpoint": None})
        except (UnsupportedError, OutOfTime) as error:
            failure = error
    if failure is None:
        return status
    run.progress.clear()
    lost = "Nothing was checked." if path is None else "No evidence was written."
    stale = f" {path!r} is from an earlier run." * os.path.isfile(path or "")
    is_unknown = status == Status.UNKNOWN or isinstance(failure, OutOfTime)
    return complain(f"{lost} {failure}{stale}", Status.UNKNOWN if is_unknown else Status.BAD_INPUT)
