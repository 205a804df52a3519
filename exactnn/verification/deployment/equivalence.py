"""That two networks of one shape differ little: the difference bound and the exact methods, in turns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

from exactnn.analysis.difference.search import DifferenceProof, DifferenceSearch
from exactnn.analysis.difference.turns import take_turns
from exactnn.results import Method, Verdict
from exactnn.runtime.job import Job
from exactnn.verification.cases import cases_of
from exactnn.verification.counterexamples import counterexample_near
from exactnn.verification.questions import Question
from exactnn.verification.verify import Verification, answer


@dataclass(frozen=True, kw_only=True, repr=False)
class Equivalence(Verification):
    """Proved by the difference bound."""

    tolerance: Fraction
    difference: DifferenceProof

    def certified(self) -> Equivalence:
        return self


def equivalence(question: Question, tolerance: Fraction, certify: bool, job: Job) -> Verification:
    first, second = question.networks
    is_plain = tolerance > 0 and not (job.checkpoint or job.scheduler)
    search = DifferenceSearch.between(first, second, question.domain.parts) if is_plain else None
    if search is None:
        return answer(question, certify, job)
    tries: list[Verification] = []

    def exactly(turn: Job) -> bool:
        tries.append(answer(question, certify, turn))
        return tries[-1].verdict != Verdict.UNKNOWN

    cases = cases_of(question, job)
    take_turns(search, exactly, [tolerance], job, wants_value=False)
    found = Verification(
        verdict=Verdict.UNKNOWN,
        method=Method.DIFFERENCE,
        question=question,
        domain=question.domain,
        seconds=job.seconds,
        notes=question.network.notes,
    )
    if tries and tries[-1].verdict != Verdict.UNKNOWN:
        return replace(tries[-1], seconds=job.seconds)
    if search.upper <= tolerance:
        proved = vars(replace(found, verdict=Verdict.PROVED))
        return Equivalence(**proved, tolerance=tolerance, difference=search.proof())
    if search.at and search.lower > tolerance:
        witness = counterexample_near(search.at, question, [case.polytope for case in cases])
        return replace(found, verdict=Verdict.REFUTED, counterexample=witness)
    obstacle = f"is left open: the largest difference is {search.quantity().text()}"
    advice = "; allow more with `timeout=`" if job.remaining <= 0 else ", and splitting tells no more"
    return replace(found, obstacle=obstacle + advice)
