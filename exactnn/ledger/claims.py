"""Declaring claims. One script serves three ways of running it: alone, under pytest and under `prove`."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import exactnn
from exactnn.errors import ExactnnError, InputError, UnsupportedError
from exactnn.formats.outputs import EVIDENCE, WriteError
from exactnn.ledger.checks import Checks
from exactnn.ledger.records import Entry, Erratum, Grade, Line, Trust
from exactnn.results import Verdict

Body = Callable[[Checks], object]

_running = ContextVar("running", default=False)
_ID = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")


class Claim(NamedTuple):
    entry: Entry  # before it has run
    body: Body | None
    asked: Grade = Grade.INSTANCE

    def run(self, evidence: Path | None = None) -> Entry:
        """Whatever goes wrong is recorded, and keeps the claim from passing."""
        if self.body is None:
            return self.entry
        checks, token, trust = Checks(), _running.set(True), Trust()
        try:
            if evidence:
                _require_room(evidence, self.entry.id)
            if (returned := self.body(checks)) is not None and not returned:
                raise InputError(f"The claim returns {returned!r:.40}; state each fact with `check.true`.")
            files = _save(checks, evidence, self.entry.id) if evidence else ()
            trust, problem = _replayed(checks)
            if all(line.given for line in checks.lines):
                problem = "The claim checks nothing; call the methods of its argument."
        except WriteError as error:
            return replace(self.entry, lines=tuple(checks.lines), problem=str(error), is_unsaved=True)
        except (Exception, SystemExit) as error:
            files, problem = (), failure_text(error, self.entry.script)
        finally:
            _running.reset(token)
        lines = tuple(checks.lines)
        grade = _earned(lines, self.asked)
        return replace(self.entry, grade=grade, lines=lines, problem=problem, evidence=files, trust=trust)


# Where claims go while `prove` reads a script.
declared: ContextVar[list[Claim] | None] = ContextVar("declared", default=None)


def claim(
    id: str,
    statement: str,
    grade: str = "instance",
    *,
    expect: str = "proved",
    erratum: str | None = None,
    kind: str | None = None,
) -> Callable[[Body], Callable[[], None]]:
    """Declares a claim of a proof script. It decorates a function that takes `Checks`.

    `prove` runs it, and so do pytest and running the script itself.

    Parameters
    ----------
    id, statement : str
        A name such as "Thm5", and the claim in words.
    grade : str, optional
        That is derived from the checks. The one given here can only ask for "argued" or "enclosure".
    expect : str, optional
        "proved" or "refuted".
    erratum, kind : str, optional
        The name of a fault in the source, and "false statement", "gap", "typo", "slack" or "remark".

    Examples
    --------
    >>> @exactnn.ledger.claim("Lemma1", "Three tents have 8 pieces.")
    ... def _(check):
    ...     check.equal("pieces", exactnn.pieces(exactnn.constructions.sawtooth(3), (0, 1)).count, 8)
    """
    asked = _one_of(grade, [word for word in Grade if word != Grade.NOT_CHECKABLE])
    expected = _one_of(expect, [Verdict.PROVED, Verdict.REFUTED])
    fault = None if kind is None else _one_of(kind, list(Erratum))

    def declare(body: Body) -> Callable[[], None]:
        return _declare(Entry(id, statement, Grade.INSTANCE, expected, "", erratum, fault), body, asked)

    return declare


def not_checkable(id: str, statement: str, *, erratum: str | None = None, kind: str | None = None) -> None:
    """Lists a theorem of pure existence. Its finite core is a claim of its own, by custom `id/core`.

    Parameters
    ----------
    id, statement, erratum, kind
        As for `claim`.

    Examples
    --------
    >>> exactnn.ledger.not_checkable("Thm2", "Shallow networks are dense in C[0, 1].")
    """
    fault = None if kind is None else _one_of(kind, list(Erratum))
    _declare(Entry(id, statement, Grade.NOT_CHECKABLE, None, "", erratum, fault), None)


def _declare(entry: Entry, body: Body | None, asked: Grade = Grade.INSTANCE) -> Callable[[], None]:
    if not isinstance(entry.id, str) or not _ID.fullmatch(entry.id):
        raise InputError(f"{entry.id!r} is no id for a claim; write it like Thm5 or Thm5/as-printed.")
    if _running.get():
        raise InputError(f"The claim {entry.id} is declared inside another; move it to the top level.")
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:  # a helper may declare claims for a script
        frame = frame.f_back
    script, title = frame.f_globals, " ".join(entry.title.split())
    new = Claim(replace(entry, title=title, script=script.get("__file__", "")), body, asked)

    def test() -> None:
        outcome = new.run()
        print(outcome.text(), end="\n\n")
        if not outcome.as_expected:
            raise SystemExit(f"The claim {outcome.id} did not end as expected.")

    if (collected := declared.get()) is not None:
        collected.append(new)
    elif script["__name__"] == "__main__":
        test()
    elif script.setdefault(f"test_{entry.id}", test) is not test:  # where pytest looks
        raise InputError(f"Two claims have the id {entry.id}; rename one.")
    return test


def _one_of(word: str, choices: list[Any]) -> Any:
    if word not in choices:
        raise InputError(f"A claim cannot be {word!r}; give one of: {', '.join(choices)}.")
    return choices[choices.index(word)]


def _earned(lines: tuple[Line, ...], asked: Grade) -> Grade:
    """Theorems give the highest grade, unless identities beside them show that prose has a part to play."""
    own = [line for line in lines if not line.given]
    false = [line for line in own if line.holds is False]  # a refutation has the grade of what is refuted
    has_theorem = any(x.formal for x in false or own)
    has_identity = any(x.general and not x.searched for x in own)
    if has_theorem and not has_identity and asked != Grade.ARGUED:
        return Grade.ALL_PARAMETERS
    if has_theorem or (any(x.general for x in own) and asked in (Grade.ALL_PARAMETERS, Grade.ARGUED)):
        return Grade.ARGUED
    return Grade.ENCLOSURE if asked == Grade.ENCLOSURE or any(x.enclosed for x in lines) else Grade.INSTANCE


def _replayed(checks: Checks) -> tuple[Trust, str | None]:
    """What the claim rests on, and why it does not count if the checker disagrees."""
    confirmed, decided = 0, [result for result in checks.results if result.verdict != Verdict.UNKNOWN]
    for result in decided:
        with suppress(UnsupportedError):  # not every kind of verdict has evidence
            replay = exactnn.check(result)
            if not replay.valid or replay.verdict != result.verdict:
                return Trust(), f"The checker rejects the evidence. {replay.reason or 'Its verdict differs.'}"
            confirmed += 1
    return Trust(confirmed, len(checks.solved), len(decided) - confirmed), None


def _file_name(id: str, number: int | str, ending: str = ".json") -> str:
    return f"{id.replace('/', '@')}@{number}{ending}"


def _require_room(folder: Path, id: str) -> None:
    """Before the work, refuse the files in the way."""
    for ending in ".json", ".smt2":
        for path in folder.glob(_file_name(id, "[0-9]*", ending)):
            EVIDENCE.require(path)


def _save(checks: Checks, folder: Path, id: str) -> tuple[str, ...]:
    from exactnn.evidence.save_evidence import save_evidence

    names = []
    for number, result in enumerate(checks.results, 1):
        name = _file_name(id, number)
        with suppress(UnsupportedError):  # not every kind of verdict has evidence; the entry lists what has
            save_evidence(result, folder / name)
            names.append(name)
    for number, text in enumerate(checks.solved, len(checks.results) + 1):
        names.append(_file_name(id, number, ".smt2"))
        EVIDENCE.write(folder / names[-1], f"; unsat proves, and sat refutes: a step of {id!a}\n{text}")
    return tuple(names)


def failure_text(error: BaseException, script: str) -> str:
    """The exception, and the line of the script that led to it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
    cause = str(error) if isinstance(error, ExactnnError) else f"{type(error).__name__}: {error}"
    return f"Stopped{f' at line {lines[-1]}' if lines else ''} of {Path(script).name}. {cause}"
