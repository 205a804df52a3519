"""Running scripts in worker processes, so that one that crashes or hangs fails only its own claims."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from exactnn.errors import InputError, OutOfTime
from exactnn.formats.files import PathLike
from exactnn.formats.outputs import output_folder
from exactnn.ledger.records import Entry, Ledger
from exactnn.ledger.scripts import Standing, run_script, stand_in
from exactnn.runtime.job import Job, Options
from exactnn.runtime.pool import Outcome, Pool
from exactnn.runtime.supervision import checking_keywords


@checking_keywords
def prove(*paths: PathLike, evidence: PathLike | None = None, **options: Unpack[Options]) -> Ledger:
    """Run proof scripts, which are Python programs. Claims that the time limit cuts off are unknown.

    Parameters
    ----------
    *paths : PathLike
        Scripts, or folders of them.
    evidence : PathLike, optional
        A folder to which every certificate and counterexample is written.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("lemma.py").write_text('''
    ... from exactnn import constructions, ledger
    ... @ledger.claim("Lemma1", "The tent peaks at 1.")
    ... def _(check):
    ...     check.always("at most 1", constructions.sawtooth(1), "y <= 1")
    ... ''')
    >>> [(claim.id, claim.verdict.value) for claim in exactnn.prove("lemma.py").claims]
    [('Lemma1', 'proved')]
    """
    job = Job(**options)
    scripts = _scripts(paths)
    folder = None if evidence is None else output_folder(evidence)
    entries: list[Entry] = []
    with closing(
        Pool([partial(run_script, script, folder) for script in scripts], job).outcomes()
    ) as outcomes:
        for done, (script, outcome) in enumerate(zip(scripts, outcomes), 1):
            entries += _entries(script, outcome)
            job.report(f"{done} of {len(scripts)} scripts")
    return Ledger(_distinct(entries), job.seconds)


def _entries(script: Path, outcome: Outcome[Standing]) -> list[Entry]:
    finished, left = outcome.value or Standing([], [stand_in(script)])
    is_late = isinstance(outcome.error, OutOfTime)
    problem = "Out of time; allow more with `timeout=`." if is_late else f"The process of {script.name} died."
    return finished + [replace(entry, problem=problem) for entry in left]


def _scripts(paths: tuple[PathLike, ...]) -> list[Path]:
    """In a folder, names that start with `_` or `.` are helpers, and conftest.py is pytest's."""
    if not paths:
        raise InputError("There is nothing to prove; give a script or a folder of scripts.")
    scripts: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = [path] if path.is_file() and path.suffix == ".py" else []
        found += [
            script
            for script in sorted(path.rglob("*.py"))
            if script.name != "conftest.py" and not any(p[0] in "_." for p in script.relative_to(path).parts)
        ]
        if not found:
            raise InputError(
                f"There is no proof script at {str(path)!r}; give a .py file or a folder of them."
            )
        scripts |= {script.resolve(): script for script in found}
    return list(scripts.values())


def _distinct(entries: list[Entry]) -> tuple[Entry, ...]:
    """Claims that share an id would share their files of evidence, so neither counts."""
    uses = Counter(entry.id for entry in entries)
    clash = "Another claim has the same id; rename one."
    return tuple(replace(e, problem=e.problem or clash) if uses[e.id] > 1 else e for e in entries)
