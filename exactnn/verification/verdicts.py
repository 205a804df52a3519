"""`verify`: from a claim to a verdict over the reals."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Unpack

from exactnn.engine.branching import decide
from exactnn.engine.choice import suits_cells
from exactnn.engine.search import Case, search
from exactnn.errors import OutOfTime
from exactnn.exact.polytope import Point
from exactnn.formats.files import PathLike
from exactnn.job import Job, Options
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.results import Result, Verdict
from exactnn.verification.attack import Attack
from exactnn.verification.cases import cases_of
from exactnn.verification.counterexamples import Counterexample, counterexample_near
from exactnn.verification.questions import Question, question_of

_FIRST_ROUNDS = 4  # of the attack, one for each case, before any search
_ATTACK_SHARE = 0.15  # of the search's time


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification(Result):
    """`proofs` has one entry for each of the `cases`, if the claim is proved and they were recorded."""

    verdict: Verdict
    question: Question
    cases: tuple[Case, ...] = ()
    proofs: tuple[Any, ...] | None = None
    counterexample: Counterexample | None = None
    options: Options = field(default_factory=Options)

    def __bool__(self) -> NoReturn:
        raise TypeError('A verdict may be unknown, so it has no truth value; test `.verdict == "proved"`.')

    def certified(self) -> Verification:
        """The result with its proofs, for which a proved claim may be searched again, with no time limit."""
        if self.verdict != Verdict.PROVED or self.proofs is not None:
            return self
        options: Options = {**self.options, "timeout": None, "checkpoint": None}
        return replace(answer(self.question, True, Job(**options)), options=self.options)

    def save(self, path: PathLike) -> None:
        """Write the certificate or the counterexample; the ending of the name chooses the format."""
        from exactnn.verification.evidence import save_evidence

        save_evidence(self, path)

    def lines(self, exact: bool) -> list[str]:
        words, is_file = self.question.brief(exact), self.question.specification is not None
        if self.verdict == Verdict.PROVED:
            return [f"Proved over the reals{' (unsat)' * is_file}: {words}."]
        if self.counterexample is None:
            return [f"Unknown: the time ran out on the claim that {words}; allow more with --timeout."]
        first = f"Refuted over the reals{' (sat)' * is_file}: it is false that {words}."
        return [first, *self.counterexample.lines(exact)]

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"verdict": str(self.verdict), "claim": self.question.words}
        return fields | ({"counterexample": self.counterexample.to_json()} if self.counterexample else {})

    def text(self, exact: bool = False) -> str:
        """A VNN-LIB file states its own domain, so the whole space around it is not worth a line."""
        if self.question.specification and not any(part.constraints for part in self.domain.parts):
            return "\n".join([*self.lines(exact), *self.notes])
        return super().text(exact)


def verify(
    networks: Network | Sequence[Network] | Any,
    claim: Any,
    domain: Any = None,
    *,
    certify: bool = False,
    **options: Unpack[Options],
) -> Verification:
    """Prove that a claim holds on the whole domain, or find an input where it does not.

    The claim is text such as "y0 < y1 or x0 > 1", a ready-made claim, or a VNN-LIB file, which describes the
    inputs that must not exist. With `certify` the proof is recorded, so that `save` need not search again.
    """
    question = question_of(networks, claim, domain)
    return replace(answer(question, certify, Job(**options)), options=options)


def answer(question: Question, certify: bool, job: Job) -> Verification:
    cases: tuple[Case, ...] = ()
    proofs = counterexample = None
    try:
        cases = cases_of(question, job)
        proofs = _proofs(question.network, cases, certify, job)
        verdict = Verdict.PROVED
    except OutOfTime:
        verdict = Verdict.UNKNOWN
    except _Found as found:
        counterexample = counterexample_near(found.point, question, [case.polytope for case in cases])
        verdict = Verdict.REFUTED
    return Verification(
        verdict=verdict,
        question=question,
        cases=cases,
        proofs=proofs if certify else None,
        counterexample=counterexample,
        domain=question.domain,
        seconds=job.seconds,
        notes=question.network.notes,
    )


class _Found(Exception):
    """Ends all searching."""

    def __init__(self, point: Point) -> None:
        self.point = point


def _stop_at(point: Point | None) -> None:
    if point is not None:
        raise _Found(point)


class _AttackedJob(Job):
    """A search reports between its slices. Each time, the attack catches up with its share of the time."""

    def __init__(self, job: Job, attack: Attack) -> None:
        self.__dict__.update(job.__dict__)
        self._attack, self._spent, self._since = attack, 0.0, job.seconds

    def report(self, message: str) -> None:
        super().report(message)
        while self._attack.cases and self._spent < _ATTACK_SHARE * (self.seconds - self._since - 0.05):
            started = time.perf_counter()
            try:
                _stop_at(self._attack.round())
            except OutOfTime:
                return  # the search may just have finished, and knows the time itself
            self._spent += time.perf_counter() - started


def _proofs(network: Network, cases: Sequence[Case], record: bool, job: Job) -> tuple[Any, ...]:
    """One for each case, if they are recorded. Raises _Found or OutOfTime unless all cases are impossible."""
    attack = Attack(network, cases, job)
    for _ in attack.cases[:_FIRST_ROUNDS]:
        _stop_at(attack.round())
    job, jumps = _AttackedJob(job, attack), has_jumps(network)
    few = [number for number, case in enumerate(cases) if jumps or suits_cells(case.polytope)]
    proofs: dict[int, Any] = {}
    if few:
        outcome = search(network, [cases[number] for number in few], job, record)
        _stop_at(outcome.point)
        proofs = dict(zip(few, outcome.trees, strict=True)) if record else dict.fromkeys(few)
    for number, case in enumerate(cases):
        if number not in proofs:
            point, proofs[number] = decide(
                network, case.polytope, case.alternatives, _for_case(job, number, few), record
            )
            _stop_at(point)
    return tuple(proofs[number] for number in range(len(cases)))


def _for_case(job: Job, number: int, few: Sequence[int]) -> Job:
    """A checkpoint holds one search, so each further one gets a file beside it."""
    if job.checkpoint is None or not (number or few):
        return job
    other = copy.copy(job)
    other.checkpoint = f"{job.checkpoint}.{number}"
    return other
