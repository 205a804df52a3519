"""Running scripts in worker processes, so that one that crashes or hangs fails only its own claims."""

import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Unpack

from exactnn.errors import InputError
from exactnn.formats.files import PathLike
from exactnn.job import Job, Options
from exactnn.ledger.records import Entry, Ledger
from exactnn.ledger.worker import stand_in

_SERVE = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; import exactnn.ledger.worker as w; w.serve()"
)


def prove(*paths: PathLike, evidence: PathLike | None = None, **options: Unpack[Options]) -> Ledger:
    """Runs proof scripts, which are Python programs, and all such scripts in folders.

    With `evidence`, every certificate and counterexample is written to that folder.
    Claims that the time limit cuts off are unknown.
    """
    job = Job(**options)
    scripts = _scripts(paths)
    folder = None if evidence is None else _folder(evidence)
    workers = [_Worker() for _ in range(min(job.workers, len(scripts)))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(script: Path) -> list[Entry]:
        worker = idle.get()
        try:
            return worker.run(script, folder)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(len(workers)) as threads:
        runs = [threads.submit(run, script) for script in scripts]
        try:
            while job.remaining > 0 and (left := wait(runs, timeout=min(0.2, job.remaining)).not_done):
                job.report(f"{len(runs) - len(left)} of {len(runs)} scripts")
        finally:
            for worker in workers:
                worker.dismiss()
    for worker in workers:
        worker.close()
    return Ledger(_distinct([entry for done in runs for entry in done.result()]), job.seconds)


class _Worker:
    """One process, which serves script after script and is replaced if it dies."""

    def __init__(self) -> None:
        self._process: Any = None
        self._dismissed = False

    def run(self, script: Path, evidence: Path | None) -> list[Entry]:
        claims, outcomes = [stand_in(script)], []
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            if self._process is None and not self._dismissed:
                command = [sys.executable, "-c", _SERVE, *sys.path]
                self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            if not self._dismissed:
                pickle.dump((script, evidence), self._process.stdin)
                self._process.stdin.flush()
                claims = pickle.load(self._process.stdout)
                for _ in claims:
                    outcomes.append(pickle.load(self._process.stdout))
                return outcomes
        self.close()
        problem = "Out of time; allow more." if self._dismissed else f"The process of {script.name} died."
        return outcomes + [replace(entry, problem=problem) for entry in claims[len(outcomes) :]]

    def dismiss(self) -> None:
        """From another thread: end what it is doing, and take no more."""
        self._dismissed = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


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


def _folder(path: PathLike) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {str(path)!r}: {error.strerror}; choose another.") from None
    return Path(path).resolve()


def _distinct(entries: list[Entry]) -> tuple[Entry, ...]:
    """Claims that share an id would share their files of evidence, so neither counts."""
    uses = Counter(entry.id for entry in entries)
    clash = "Another claim has the same id; rename one."
    return tuple(replace(e, problem=e.problem or clash) if uses[e.id] > 1 else e for e in entries)
