"""`verify`: from a claim to a verdict over the reals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Unpack

from exactnn.analysis.extrema.interval_bounds import box_around, value_bounds
from exactnn.analysis.extrema.long_loops import TooManyRegions, listed, listing_budget
from exactnn.branching.curves import TooClose
from exactnn.engine import Case, suits_cells, suits_listing
from exactnn.errors import OutOfTime
from exactnn.formats.files import PathLike
from exactnn.geometry.inequalities import And, Formula, Inequality
from exactnn.network.rectifier import has_jumps
from exactnn.results import Method, Result, Verdict, methods_text
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, fall_back_on
from exactnn.typing import Claim, DomainLike, Model
from exactnn.verification.balls import within_ball
from exactnn.verification.counterexamples import Counterexample, counterexample_near
from exactnn.verification.decision import CaseProof, Decision, decision
from exactnn.verification.flats import curved_decision
from exactnn.verification.polynomials import SimplexProof, Undecidable, by_simplices
from exactnn.verification.properties import Equivalent
from exactnn.verification.questions import Question, ShapeProof, question_of

_TIGHT = "is tight, or nearly so, where splitting does not end; give it a margin"
_TOO_CLOSE = f"{_TIGHT}. Or else a unit is undefined or huge there; narrow the domain"


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification(Result):
    """The verdict of `verify`. It has no truth value.

    Attributes
    ----------
    verdict : Verdict
        "proved", "refuted" or "unknown".
    counterexample : Counterexample | None
        If it is refuted.
    obstacle : str
        What kept it from a verdict, other than the time limit.
    question, options
        What was asked, and how it was to run.
    cases, proofs
        The parts into which the claim was split, and a proof of each if these were recorded.

    Examples
    --------
    >>> result = exactnn.verify(exactnn.constructions.sawtooth(1), "y < 1", (0, 1))
    >>> result.verdict == "refuted", result.counterexample.input
    (True, (Fraction(1, 2),))
    """

    verdict: Verdict
    question: Question
    cases: tuple[Case, ...] = ()
    proofs: tuple[CaseProof | SimplexProof, ...] | None = None
    counterexample: Counterexample | None = None
    obstacle: str = ""
    options: Options = field(default_factory=Options)

    def __bool__(self) -> NoReturn:
        raise TypeError('A verdict may be unknown, so it has no truth value; test `.verdict == "proved"`.')

    @property
    def is_listed(self) -> bool:
        """Whether a linear claim was proved on all regions in turn, which the checker then lists too."""
        network = self.question.network
        if (
            self.verdict != Verdict.PROVED
            or not self.cases
            or not network.is_piecewise_linear
            or has_jumps(network)
        ):
            return False
        is_whole = all(suits_listing(network, part) for part in self.question.domain.parts)
        is_whole = is_whole and all(case.polytope in self.question.domain.parts for case in self.cases)
        return self.method == Method.ENUMERATION or (self.method == Method.CELL_SEARCH and is_whole)

    def certified(self) -> Verification:
        """The result with its proofs, for which a proved claim may be searched again, with no time limit."""
        if self.verdict != Verdict.PROVED or self.proofs is not None:
            return self
        options: Options = {**self.options, "timeout": None, "checkpoint": None}
        return replace(answer(self.question, True, Job(**options)), options=self.options)

    def save(self, path: PathLike) -> None:
        """Write the certificate or the counterexample; the ending of the name chooses the format."""
        from exactnn.evidence.save_evidence import save_evidence

        save_evidence(self, path)

    def lines(self, exact: bool) -> list[str]:
        words, is_file = self.question.brief(exact), self.question.specification is not None
        if self.verdict == Verdict.PROVED:
            return [f"Proved over the reals{' (unsat)' * is_file}: {words}."]
        if self.obstacle:
            return [f"Unknown: the claim that {words} {self.obstacle}."]
        if self.counterexample is None:
            return [f"Unknown: the time ran out on the claim that {words}; allow more with `timeout=`."]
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


class ShapeVerification(Verification):
    """Proved from one network alone, and so with evidence of a kind of its own."""


class BallVerification(Verification):
    """Of a claim within a Euclidean ball, which its evidence states."""


class PolynomialVerification(Verification):
    """Of a claim with products, which its evidence states."""


@analysis
def verify(
    networks: Model | Sequence[Model],
    claim: Claim,
    domain: DomainLike | None = None,
    *,
    certify: bool = False,
    arithmetic: str | None = None,
    **options: Unpack[Options],
) -> Verification:
    """Prove that a claim holds on the whole domain, or find an input where it does not.

    Parameters
    ----------
    networks : Model | Sequence[Model]
        A `Network` or whatever `load` reads, or a list of them.
    claim : Claim
        Text on the inputs x0, x1, … and outputs y0, y1, …, such as "y0 < y1 or x0 > 1", which may be
        polynomial; one of `robust`, `equivalent`, `monotone`, `convex` and `injective`; or a VNN-LIB file,
        which describes the inputs that must not exist.
    arithmetic : str, optional
        "float32" or "float16". The claim is then about every execution of the model in that type, and the
        result has a bound on their `rounding`. By default it is about the reals.

    Examples
    --------
    >>> tent = exactnn.constructions.sawtooth(1)
    >>> exactnn.verify(tent, "0 <= y <= 1").verdict
    <Verdict.PROVED: 'proved'>
    >>> exactnn.verify(tent, "y < 1").counterexample.input
    (Fraction(1, 2),)
    """
    job = Job(**options)
    if arithmetic is not None:
        with Job.start_up():
            from exactnn.verification.deployment.floats import in_floats
        return replace(in_floats(networks, claim, domain, arithmetic, certify, job), options=options)
    question = question_of(networks, claim, domain)
    fall_back_on(
        lambda: _verification(
            question, Decision(Verdict.UNKNOWN, (), methods_text([])), job.seconds + job.remaining
        )
    )
    result = _on_simplices(question, job)
    if result is None and isinstance(claim, Equivalent):
        with Job.start_up():
            from exactnn.verification.deployment.equivalence import equivalence
        result = equivalence(question, claim.tolerance, certify, job)
    return replace(answer(question, certify, job) if result is None else result, options=options)


def _on_simplices(question: Question, job: Job) -> Verification | None:
    """For a polynomial claim in few inputs, and for a long loop. None for any other question."""
    if question.ball or question.shortcut or not (budget := _regions_to_list(question, job)):
        return None
    cases, method = tuple(Case(part, ()) for part in question.domain.parts), Method.ENUMERATION
    try:
        found = by_simplices(question, (listed(question.plain, c.polytope, budget, job) for c in cases), job)
    except TooManyRegions:
        return None
    except (OutOfTime, Undecidable) as stop:
        unknown = _verification(question, Decision(Verdict.UNKNOWN, cases, method), job.seconds)
        return replace(unknown, obstacle=_TIGHT * isinstance(stop, Undecidable))
    if isinstance(found, list):
        proved = _verification(question, Decision(Verdict.PROVED, cases, method), job.seconds)
        return replace(proved, proofs=tuple(found))
    return _verification(question, Decision(Verdict.REFUTED, cases, method, point=found), job.seconds)


def _regions_to_list(question: Question, job: Job) -> float:
    network, domain = question.plain, question.domain
    if not question.products:
        budget = listing_budget(network, domain, job)
        return budget if budget and _is_in_reach(question) else 0
    is_few = all(map(suits_cells, domain.parts))
    return math.inf if is_few and network.is_piecewise_linear and not has_jumps(network) else 0


def _is_in_reach(question: Question) -> bool:
    """Whether the bad set may meet the intervals of the variables. If not, a search is far quicker than a listing."""
    box = [*(box_around(question.domain) or ()), *value_bounds(question.network, question.domain)]
    if any(isinstance(end, float) for ends in box for end in ends):
        return True

    def may_hold(formula: Formula) -> bool:
        if isinstance(formula, Inequality):
            return formula.constant + sum(c * box[k][c > 0] for k, c in formula.terms) >= 0
        return (all if isinstance(formula, And) else any)(map(may_hold, formula.parts))

    return may_hold(question.bad)


def answer(question: Question, certify: bool, job: Job) -> Verification:
    try:
        if question.ball:
            decided = within_ball(question, question.ball, certify, job)
        elif not question.network.is_piecewise_linear:
            decided = curved_decision(question, certify, job)
        else:
            decided = decision(question, certify, job)
    except TooClose:
        unknown = _verification(question, Decision(Verdict.UNKNOWN, (), Method.BRANCH_AND_BOUND), job.seconds)
        return replace(unknown, obstacle=_TOO_CLOSE)
    return _verification(question, decided, job.seconds)


def _verification(question: Question, decided: Decision, seconds: float) -> Verification:
    verdict, cases, method, proofs, point = decided
    polytopes = [case.polytope for case in cases]
    kind = ShapeVerification if proofs and isinstance(proofs[0], ShapeProof) else Verification
    kind = PolynomialVerification if question.products else kind
    return (BallVerification if question.ball else kind)(
        verdict=verdict,
        method=method,
        question=question,
        cases=cases,
        proofs=proofs,
        counterexample=None if point is None else counterexample_near(point, question, polytopes),
        domain=question.asked or question.domain,
        seconds=seconds,
        notes=question.network.notes,
    )
