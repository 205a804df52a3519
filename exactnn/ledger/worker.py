"""The process that runs scripts. It reads pickled requests, and answers with pickled entries."""

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from exactnn.errors import InputError
from exactnn.formats.files import read_bytes
from exactnn.ledger.claims import Claim, declared, failure_text
from exactnn.ledger.records import Entry, Grade
from exactnn.results import Verdict

_MODULE = "__proof__"


@contextmanager
def claims_of(script: Path) -> Iterator[list[Claim]]:
    """Runs the top level of a script, which may import its neighbours as it could if it ran alone."""
    claims: list[Claim] = []
    folder, before, directory = script.resolve().parent, set(sys.modules), os.getcwd()
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(script)
    token = declared.set(claims)
    sys.path.insert(0, str(folder))
    try:
        # Compiled without optimisation, so that a stray `assert` counts under `python -O` too.
        exec(compile(read_bytes(script), str(script), "exec", optimize=0), vars(module))
        if not claims:
            raise InputError("It declares no claim; use `exactnn.ledger.claim`.")
    except (Exception, SystemExit) as error:
        problem = failure_text(error, str(script))
        entries = [claim.entry for claim in claims] or [stand_in(script)]
        claims = [Claim(replace(entry, problem=problem), None) for entry in entries]
    try:
        yield claims
    finally:
        declared.reset(token)
        sys.path.remove(str(folder))
        os.chdir(directory)
        for name in set(sys.modules) - before:  # another folder may have a neighbour of the same name
            if Path(vars(sys.modules[name]).get("__file__") or "/").parent == folder:
                del sys.modules[name]


def stand_in(script: Path) -> Entry:
    """For a script that did not get as far as a claim."""
    return Entry(script.name, "The script runs.", Grade.INSTANCE, Verdict.PROVED, str(script))


def serve() -> None:
    """For each script: the list of its claims, then the outcome of each."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a script prints is no part of the ledger
    sys.stdout = sys.stderr

    def answer(message: object) -> None:
        pickle.dump(message, answers)
        answers.flush()

    with suppress(EOFError, KeyboardInterrupt, BrokenPipeError):
        while True:
            script, evidence = pickle.load(requests)
            with claims_of(script) as claims:
                answer([claim.entry for claim in claims])
                for claim in claims:
                    answer(claim.run(evidence))
