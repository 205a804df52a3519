"""A claim about every execution in floats: it holds if it does over the reals, with the rounding to spare."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from typing import Any

from exactnn.analysis.difference.arithmetic import Arithmetic, require_covered
from exactnn.analysis.difference.search import DifferenceProof, DifferenceSearch
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.expressions.quantity import Quantity
from exactnn.formats.models.loading import load
from exactnn.formats.models.stored import as_stored
from exactnn.geometry.inequalities import Formula, Inequality
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fraction
from exactnn.results import Method, Verdict
from exactnn.runtime.job import Job
from exactnn.runtime.supervision import fall_back_on
from exactnn.verification.cases import cases_of
from exactnn.verification.deployment.violations import Violations
from exactnn.verification.questions import Question, question_of
from exactnn.verification.verify import Verification, answer

FIRST_TURN, _GROWTH = 0.1, 4  # seconds for the bound on the rounding, and the factor from turn to turn
SURE_TURNS, _PACE = 2, 0.8  # after so many more, each turn must cut the bound to this share
_SHARES = Fraction(1, 256), Fraction(1, 16)  # of the rounding, within which points are tried
_WHY = {
    "time": "The time ran out; allow more with `timeout=`.",
    "overflow": "An overflow cannot be excluded.",
    "margin": "It holds over the reals, but by less than the rounding, and no execution was found to break it.",
    "reals": "It is false over the reals, but no execution was found to break it.",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class FloatVerification(Verification):
    """Of all executions in `arithmetic`. `rounding` encloses the most by which one is off in any output.

    A proof is the `difference` that bounds that, and the verification over the reals `with_margin`.
    """

    arithmetic: str
    rounding: Quantity
    reason: str = "time"  # why it is unknown: time, overflow, margin or reals
    difference: DifferenceProof | None = None
    with_margin: Verification | None = None

    def certified(self) -> FloatVerification:
        return self if self.with_margin is None else replace(self, with_margin=self.with_margin.certified())

    def lines(self, exact: bool) -> list[str]:
        words = self.question.brief(exact)
        rounding = f"The largest error of such an execution is {self.rounding.text(exact)}."
        if self.verdict == Verdict.PROVED:
            return [f"Proved for every execution in {self.arithmetic}: {words}.", rounding]
        if self.counterexample is None:
            return [f"Unknown in {self.arithmetic}: the claim that {words}. {_WHY[self.reason]}", rounding]
        first = f"Refuted by an execution in {self.arithmetic}: it is false that {words}."
        return [first, rounding, *self.counterexample.lines(exact)]

    def fields(self) -> dict[str, Any]:
        own = {"arithmetic": self.arithmetic, "rounding": self.rounding.to_json()}
        return super().fields() | own | ({"reason": self.reason} if self.verdict == Verdict.UNKNOWN else {})


def in_floats(
    subjects: Any, claim: Any, domain: Any, name: str, certify: bool, job: Job
) -> FloatVerification:
    arithmetic, given = Arithmetic.named(name), subjects if isinstance(subjects, list | tuple) else [subjects]
    job.refuse_checkpoint()
    given = [load(subject) if isinstance(subject, str | os.PathLike) else subject for subject in given]
    stored = [as_stored(subject, name) for subject in given]
    question = _question(stored, claim, domain)
    result = FloatVerification(
        verdict=Verdict.UNKNOWN,
        method=Method.DIFFERENCE,
        question=question,
        domain=question.asked or question.domain,
        seconds=job.seconds + job.remaining,
        notes=question.network.notes,
        arithmetic=name,
        rounding=Quantity(None, Fraction(0), math.inf),
    )
    fall_back_on(lambda: result)
    models = {id(own): subject for own, subject in zip(stored, given)}
    attempt = None
    with suppress(OutOfTime):
        attempt = _Attempt(result, [load(models[id(own)]) for own in question.networks], arithmetic, job)
        attempt.decide(certify)
    return replace(attempt.result if attempt else result, seconds=job.seconds)


def _question(stored: Sequence[Network], claim: Any, domain: Any) -> Question:
    for network in stored:
        require_covered(network)
    question = question_of(stored, claim, domain)
    is_given = all(any(own is network for network in stored) for own in question.networks)
    if question.ball or question.shortcut or question.products or not is_given:
        raise UnsupportedError(
            "`arithmetic=` takes linear claims, robustness, equivalence and monotonicity, and no others."
        )
    return question


class _Attempt:
    """`result` is at all times what has been established."""

    def __init__(
        self, result: FloatVerification, models: Sequence[Network], arithmetic: Arithmetic, job: Job
    ) -> None:
        self.result, self.question, self.job = result, result.question, job
        cases = cases_of(self.question, job)
        parts = [case.polytope for case in cases] or self.question.domain.parts
        if not (search := DifferenceSearch.of_rounding(self.question.network, parts, arithmetic)):
            raise UnsupportedError("Floats overflow on an unbounded domain; give bounds on every input.")
        self.search, self.violations = search, Violations(self.question, cases, models, arithmetic.name)

    def decide(self, certify: bool) -> None:
        """The bound is refined in growing turns, for as long as that is needed and still helps."""
        before, holds = math.inf, False
        for turn in count():
            self.search.refine(FIRST_TURN * _GROWTH**turn, self.job)
            self._note(rounding=self.search.quantity())
            if self.search.upper < before and self._is_settled_with_margin(certify):
                return None
            if not turn:
                if self._is_broken_near(reals := self._with_margin(Fraction(0))):
                    return None
                holds = reals.verdict == Verdict.PROVED
            is_falling = self.search.upper < _PACE * before or turn < SURE_TURNS
            if not (holds and is_falling):
                return self._seek_violation(holds)
            before = self.search.upper

    def _is_settled_with_margin(self, certify: bool) -> bool:
        reals = self._with_margin(to_fraction(self.result.rounding.upper), certify)
        if reals.verdict != Verdict.PROVED:
            return self._is_broken_near(reals)
        method, proof = f"{reals.method} + {Method.DIFFERENCE}", self.search.proof()
        self._note(verdict=Verdict.PROVED, method=method, difference=proof, with_margin=reals)
        return True

    def _seek_violation(self, holds_over_the_reals: bool) -> None:
        """Close to the bad set; or, if the claim is false over the reals, deep within it."""
        if self.search.upper == math.inf:
            return self._note(reason="overflow")
        self._note(reason="margin" if holds_over_the_reals else "reals")
        for share in _SHARES if holds_over_the_reals else (-_SHARES[0], -_SHARES[1], Fraction(-1)):
            if self._is_broken_near(self._with_margin(share * to_fraction(self.result.rounding.upper))):
                break
        return None

    def _with_margin(self, margin: Fraction, certify: bool = False) -> Verification:
        bad = widened(self.question.bad, margin, self.question.network.inputs)
        reals = answer(replace(self.question, bad=bad, stated=bad), certify, self.job)
        if reals.verdict == Verdict.UNKNOWN:
            raise OutOfTime
        return reals

    def _is_broken_near(self, reals: Verification) -> bool:
        if found := reals.counterexample and self.violations.near(reals.counterexample.input, self.job):
            self._note(verdict=Verdict.REFUTED, method=Method.ATTACK, counterexample=found)
        return found is not None

    def _note(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)
        fall_back_on(lambda: self.result)


def widened(bad: Formula, margin: Fraction, inputs: int) -> Formula:
    """It holds wherever outputs within the margin are bad: each row is met as easily as those allow."""
    if not isinstance(bad, Inequality):
        return type(bad)(tuple(widened(part, margin, inputs) for part in bad.parts))
    room = margin * sum(abs(factor) for k, factor in bad.terms if k >= inputs)
    return Inequality(bad.terms, bad.constant + room, bad.strict) if room else bad
