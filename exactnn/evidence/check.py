"""`check`: replays evidence, bound to the models and the property that are given. See docs/reference/evidence.md."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Unpack

from exactnn.checker.counterexamples import check_counterexample
from exactnn.checker.domain import Part
from exactnn.checker.evidence import claim_of
from exactnn.checker.network import read_network
from exactnn.checker.points import wired_outputs
from exactnn.checker.reading import Invalid, Json, parsed
from exactnn.errors import Disagreement, InputError
from exactnn.evidence import records, vnncomp
from exactnn.evidence.binding import Subjects, names_of, quoted, sources_of
from exactnn.evidence.migration import migrated
from exactnn.evidence.records import translated
from exactnn.evidence.specifications import check_specification, checker_formula
from exactnn.formats.files import extension, naming, printable, read_text
from exactnn.formats.models.stored import as_stored
from exactnn.formats.outputs import VNNCOMP_ENDINGS
from exactnn.markup import html_table
from exactnn.network.digest import digest
from exactnn.network.graph import Network
from exactnn.network.wiring import consecutive
from exactnn.numbers.rational import to_fmpq
from exactnn.results import Result, Verdict
from exactnn.runtime.job import Job, Options
from exactnn.runtime.pool import results_of
from exactnn.runtime.supervision import analysis
from exactnn.typing import Model, PathLike

if TYPE_CHECKING:
    from exactnn.formats.properties.vnnlib import Specification
    from exactnn.verification.counterexamples import Counterexample


@dataclass(frozen=True, kw_only=True, repr=False)
class Checked:
    """What `check` found. It has no truth value.

    Attributes
    ----------
    valid, reason
        Whether the evidence holds, and if not, why.
    claim, short_claim : str | None
        What it is evidence on, in full and with long numbers rounded and long lists cut. None if it is not even
        about the given networks.
    verdict : Verdict | None
        Whether it proves or refutes the claim.
    kind : str
        "certificate", "counterexample", or "witness" to an error that is reached.
    setting : str
        Over the reals, or in floats.
    path, files
        What was checked, and for a folder the result of each file.
    digests, notes, seconds
        Those of the networks that it is about, remarks, and the time taken.

    Examples
    --------
    >>> checked = exactnn.check(exactnn.verify(exactnn.constructions.square(2), "y < 1", (0, 1)))
    >>> checked.valid, checked.kind, checked.verdict
    (True, 'counterexample', <Verdict.REFUTED: 'refuted'>)
    """

    claim: str | None = None
    short_claim: str | None = None
    verdict: Verdict | None = None
    kind: str = "certificate"
    setting: str = "over the reals"
    reason: str | None = None
    path: Path | None = None
    files: tuple[Checked, ...] = ()
    notes: tuple[str, ...] = ()
    digests: tuple[str, ...] = ()
    seconds: float = 0.0

    @property
    def valid(self) -> bool:
        return self.reason is None

    def __bool__(self) -> NoReturn:
        raise TypeError("This result has no truth value; use `.valid`.")

    def text(self, exact: bool = False) -> str:
        """As the command prints it. With `exact`, the claim is given in full."""
        if self.files:
            summary = f"Valid: all {len(self.files):,} files." if self.valid else f"Invalid: {self.reason}"
            each = (f"{quoted(str(file.path))}: {file.text(exact)}" for file in self.files)
            return "\n".join([summary, *self.notes, *each])
        claim = self.claim if exact else self.short_claim
        if not self.valid:
            return "\n".join(
                [f"Invalid: {self.reason}", *[f"Its claim: {claim}."] * bool(claim), *self.notes]
            )
        outcome = f"the {self.kind} {'proves' if self.verdict == 'proved' else 'refutes'}"
        return "\n".join([f"Valid: {outcome}, {self.setting}, that {claim}.", *self.notes])

    def to_json(self) -> dict[str, Any]:
        """As the command prints it for a program."""
        fields = {"valid": self.valid, "claim": self.claim, "verdict": self.verdict, "reason": self.reason}
        fields |= {"setting": self.setting}
        shared = {"path": self.path and str(self.path), "notes": list(self.notes), "seconds": self.seconds}
        return fields | shared | ({"files": [file.to_json() for file in self.files]} if self.files else {})

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        rows = ((file.path or "", file.valid, file.reason or file.verdict) for file in self.files or [self])
        caption = "\n".join([self.text().partition("\n")[0], *self.notes])
        return html_table(caption, rows, ("path", "valid", "verdict, or reason"))


@analysis
def check(
    evidence: PathLike | Result | Counterexample,
    *networks_or_specs: Model | Specification,
    **options: Unpack[Options],
) -> Checked:
    """Replay evidence with the checker, which shares no code with the search.

    A wrong proof is invalid, and a malformed file raises InputError.

    Parameters
    ----------
    evidence : PathLike | Result | Counterexample
        A file, a folder of such files, or a result.
    *networks_or_specs : Model | Specification
        Networks or a VNN-LIB file, as objects or paths, that the evidence must be about.

    Examples
    --------
    >>> net = exactnn.constructions.square(2)
    >>> exactnn.verify(net, "y <= 1", (0, 1)).save("proof.json")
    >>> exactnn.check("proof.json", net).valid, exactnn.check("proof.json", 2 * net).valid
    (True, False)
    """
    subjects, job = Subjects(networks_or_specs), Job(**options)
    if not isinstance(evidence, str | os.PathLike):
        return check_record(records.record_of(evidence, options), job, subjects)
    if os.path.isdir(evidence):
        return _check_folder(Path(evidence), subjects, job)
    return _check_file(Path(evidence), subjects, False, job)


def confirmed(result: object, **options: Unpack[Options]) -> records.Record:
    """The record of a result whose evidence is valid and has its verdict. A value counts as proved."""
    checked = check_record(record := records.record_of(result, options), Job(**options))
    verdict = Verdict.PROVED if (found := getattr(result, "verdict", None)) is None else found
    if checked.verdict != verdict:
        reason = checked.reason or f"Its evidence is {checked.verdict}, not {verdict}."
        raise Disagreement(f"The checker rejects the answer; please report this fault. {reason}")
    return record


def check_record(record: records.Record, job: Job, subjects: Subjects | None = None) -> Checked:
    subjects = subjects or Subjects([])
    subjects.networks = subjects.networks or list(record.networks)
    return _check_data(record.evidence(), Path(), subjects, False, job)


def _check_folder(folder: Path, subjects: Subjects, job: Job) -> Checked:
    endings = (".json", *(VNNCOMP_ENDINGS if subjects.specification else ()))
    paths = [path for path in sorted(folder.rglob("*")) if extension(path) in endings and path.is_file()]
    if not paths:
        raise InputError(f"There is no evidence in {str(folder)!r}; give a folder with .json files of it.")
    check_one = partial(
        _check_one_of_many, subjects, time.time() + job.remaining, 1 if paths[1:] else job.workers
    )
    files = []
    for file in results_of([partial(check_one, path) for path in paths], job, can_pickle=True):
        files.append(file)
        job.report(f"checked {len(files):,} of {len(paths):,} files")
    invalid = [file for file in files if not file.valid]
    reason = f"{len(invalid):,} of {len(files):,} files. The first: {invalid[0].reason}" if invalid else None
    unused = subjects.left_out({key for file in files for key in file.digests})
    notes = tuple(f"No file is about {name}." for name in unused)
    if notes and subjects.specification and not reason:
        reason, notes = notes[0], notes[1:]
    return Checked(reason=reason, path=folder, files=tuple(files), notes=notes, seconds=job.seconds)


def _check_one_of_many(subjects: Subjects, deadline: float, workers: int, path: Path) -> Checked:
    """The deadline is in seconds since the epoch, on which all processes agree."""
    return _check_file(path, subjects, True, Job(max(0, deadline - time.time()), workers))


def _check_file(path: Path, subjects: Subjects, is_one_of_many: bool, job: Job) -> Checked:
    if extension(path) in (".py", ".smt2"):
        runner = "Python" if extension(path) == ".py" else "an SMT solver"
        raise InputError(f"{path.name!r} is not checked here; run it with {runner}, or give .json evidence.")
    with Job.start_up():
        text = read_text(path)
    with naming(repr(path.name)):
        if extension(path) in VNNCOMP_ENDINGS:
            return replace(_check_witness(text, subjects, job), path=path)
        with translated():
            data = parsed(text)
        return replace(_check_data(data, path.parent, subjects, is_one_of_many, job), path=path)


def _check_data(data: Json, folder: Path, subjects: Subjects, is_one_of_many: bool, job: Job) -> Checked:
    checked = Checked()
    try:
        with translated():
            with Job.start_up():
                subjects = _as_executed(subjects, data)
                networks = subjects.matching(sources := sources_of(data), folder, is_one_of_many)
            digests = tuple(source.digest for source in sources)
            data = migrated(data, networks, job) if data["version"] == 1 else data
            claim = claim_of(data | {"networks": [{"embedded": records.neutral(f)} for f in networks]})
            names = names_of(networks, digests)
            long, short = claim.words(names, True), claim.words(names, False)
            checked = Checked(claim=long, short_claim=short, notes=_notes(networks), digests=digests)
            if subjects.specification:
                check_specification(claim, networks, subjects.specification)
                note = f"This is the property that {subjects.specification.path.name!r} describes."
                checked = replace(checked, notes=(note, *checked.notes))
            tasks = claim.all_obligations()
            for done, _ in enumerate(results_of(tasks, job), 1):
                job.report(f"checked {done:,} of {len(tasks):,} parts of the proof")
    except Invalid as invalid:
        return replace(checked, reason=str(invalid), seconds=job.seconds)
    verdict = Verdict.PROVED if claim.holds else Verdict.REFUTED
    return replace(checked, verdict=verdict, kind=claim.noun, setting=claim.setting, seconds=job.seconds)


def _as_executed(subjects: Subjects, data: Json) -> Subjects:
    """A claim on floats is about the operators of a model as they are stored, not about its merged layers."""
    match data:
        case {"claim": {"kind": "arithmetic", "type": "float32" | "float16" as arithmetic}}:
            subjects = copy(subjects)
            subjects.networks = [as_stored(network, arithmetic) for network in subjects.networks]
    return subjects


def _check_witness(text: str, subjects: Subjects, job: Job) -> Checked:
    """A VNN-COMP counterexample, of any tool."""
    specification, networks = subjects.declared()
    names = [*map(printable, specification.names)]
    *readings, point = vnncomp.read_witness(text, specification)
    digests = tuple(map(digest, networks))
    subject = " and ".join(names_of(networks, digests))
    claim = f"no input satisfies the assertions of {quoted(specification.path.name)}, for {subject}"
    checked = Checked(
        claim=claim, short_claim=claim, kind="counterexample", notes=_notes(networks), digests=digests
    )
    try:
        with translated():
            read = [read_network(records.neutral(network)) for network in networks]
            outputs, space = partial(wired_outputs, read, consecutive(networks)), [Part(len(point), ())]
            bad = checker_formula(specification.bad)
            confirm = partial(
                check_counterexample, domain=space, bad=bad, outputs=outputs, names=names.__getitem__
            )
            for reading in readings:
                with suppress(Invalid):
                    confirm([*map(to_fmpq, reading)])
                    break
            else:
                confirm([*map(to_fmpq, point)])
    except Invalid as invalid:
        return replace(checked, reason=str(invalid), seconds=job.seconds)
    return replace(checked, verdict=Verdict.REFUTED, seconds=job.seconds)


def _notes(networks: Sequence[Network]) -> tuple[str, ...]:
    """Whoever made a file chose its notes, and no digest covers them."""
    notes = dict.fromkeys(note for network in networks for note in network.notes)
    return tuple(f"Quoted from the network, and not checked: {note!r}" for note in notes)
