"""`verify`, for all values of the parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import Any, NoReturn, Self, Unpack

from sympy import Expr
from sympy.logic.boolalg import Boolean

from exactnn.errors import InputError, UnsupportedError
from exactnn.evidence.restated import Restated
from exactnn.formats.files import PathLike, extension
from exactnn.formats.models.loading import load
from exactnn.formats.outputs import EVIDENCE
from exactnn.formats.properties.domains import SymbolicDomain
from exactnn.formats.properties.typed_parameters import as_condition, compared_sides, for_sympy
from exactnn.numbers.algebraic import Finite, to_sympy
from exactnn.parametric.decide import Decision, decide, values_text
from exactnn.parametric.real_ends import algebraic_sides
from exactnn.parametric.setting import Setting, sentence
from exactnn.parametric.terms import evaluator
from exactnn.results import Result, Verdict, methods_text
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, fall_back_on
from exactnn.verification.questions import question_of
from exactnn.verification.verify import Verification


@dataclass(frozen=True)
class Counterexample:
    """Fractions or algebraic numbers. Against a bound on an integral, there is no one input."""

    parameters: dict[str, Finite]
    input: tuple[Finite, ...] = ()
    output: tuple[Finite, ...] = ()

    def line(self) -> str:
        points = (
            (name, ", ".join(map(_spelled, p)), len(p)) for name, p in (("x", self.input), ("y", self.output))
        )
        texts = [f"{name} = {text if size == 1 else f'({text})'}" for name, text, size in points if size]
        return f"Counterexample: {', '.join(filter(None, [values_text(self.parameters), *texts]))}"

    def to_json(self) -> dict[str, Any]:
        points = {
            name: [*map(_spelled, p)] for name, p in (("input", self.input), ("output", self.output)) if p
        }
        return points | {"parameters": {name: _spelled(value) for name, value in self.parameters.items()}}


@dataclass(frozen=True, kw_only=True, repr=False)
class ParametricResult(Result, Restated):
    """An answer for all values of some parameters, as `verify` gives it with `assume`.

    Attributes
    ----------
    scope, claim : str
        For which values it holds, and what the verdict is on, in words.
    verdict, counterexample
        The latter has `parameters`, and mostly an `input` and an `output`.
    rests_on_solver : bool
        Whether the verdict is z3's, which the checker cannot replay.
    decision : Decision | None
        The solver's or the engine's, if that alone settled the claim.

    Examples
    --------
    >>> from sympy.abc import a
    >>> exactnn.verify(exactnn.dense([([[a]], 0)]), "y <= 1", (0, 1), assume="0 < a <= 1").verdict
    <Verdict.PROVED: 'proved'>
    """

    scope: str
    claim: str = ""
    verdict: Verdict | None = None
    counterexample: Counterexample | None = None
    rests_on_solver: bool = False
    decision: Decision | None = None

    @classmethod
    def of(cls, setting: Setting, job: Job, method: str, **fields: object) -> Self:
        """With the domain, the scope and the notes of a setting."""
        shared: dict[str, Any] = {"scope": setting.scope, "domain": setting.domain, "notes": setting.notes}
        shared |= fields
        return cls(method=method, seconds=job.seconds, **shared)

    def __bool__(self) -> NoReturn:
        raise TypeError('This result has no truth value; test `.verdict == "proved"`.')

    def lines(self, exact: bool) -> list[str]:
        if self.verdict == Verdict.PROVED:
            trust = ["This rests on the solver z3, and has no certificate."] * self.rests_on_solver
            return [f"Proved over the reals: {self.claim}{self.scope}.", *trust]
        if found := self.counterexample:
            denial = (
                f"Refuted over the reals: it is not true{self.scope.removeprefix(',')} that {self.claim}."
            )
            return [denial, found.line()] if found.parameters or found.input else [denial]
        unknown = f"Unknown: it is not decided whether {self.claim}{self.scope}; allow more with `timeout=`."
        return [unknown] if self.verdict is not None else []

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"scope": self.scope.removeprefix(", ")}
        if self.verdict is not None:
            fields |= {
                "verdict": str(self.verdict),
                "claim": self.claim,
                "rests_on_solver": self.rests_on_solver,
            }
        return fields | ({"counterexample": self.counterexample.to_json()} if self.counterexample else {})

    def save(self, path: PathLike) -> None:
        """As SMT-LIB (.smt2); where the engine decided, also as its evidence, with the parameters as inputs."""
        if EVIDENCE.require(path) == ".smt2":
            EVIDENCE.write(path, self.smtlib())
        else:
            self.verification().save(path)

    def smtlib(self) -> str:
        """The negated claim as SMT-LIB."""
        return f"; unsat proves, and sat refutes: {_statement(self)}\n{self._decided().smtlib}"

    def verification(self) -> Verification:
        """The engine's result, with the parameters as inputs."""
        if (verification := self._decided().verification) is None:
            raise UnsupportedError(
                "The claim is not linear, so its only evidence is SMT-LIB, in a .smt2 file."
            )
        return verification

    def _decided(self) -> Decision:
        if self.decision is None:
            raise UnsupportedError(
                "Only a decided claim of `verify`, or an upper bound on the sup error, has evidence."
            )
        return self.decision


@analysis
def verify(
    networks: Any,
    claim: Any,
    domain: Any = None,
    *,
    assume: Any = None,
    certify: bool = False,
    **options: Unpack[Options],
) -> ParametricResult:
    """A proof by the engine is always recorded."""
    job = Job(**options)
    subjects = [*map(load, networks if isinstance(networks, list | tuple) else [networks])]
    if not subjects:
        raise InputError("There is no network to verify; give one or more.")
    is_typed = isinstance(claim, str) and extension(claim) != ".vnnlib"
    if is_typed or isinstance(claim, Boolean | bool):
        *starts, inputs = accumulate((network.inputs for network in subjects), initial=0)
        wiring: Sequence[Sequence[int]] = [range(k, k + f.inputs) for k, f in zip(starts, subjects)]
        question = None
    else:
        plain = replace(domain, assume=()) if isinstance(domain, SymbolicDomain) else domain
        is_given = not isinstance(plain, SymbolicDomain) or plain.spec is not None or plain.where
        question = question_of(subjects, claim, plain if is_given else None)
        subjects, wiring, domain = list(question.networks), question.wiring, question.domain
        inputs = domain.parts[0].inputs
    setting = Setting.of(subjects, inputs, domain, assume)
    terms = [term for network, wires in zip(subjects, wiring) for term in setting.run(network, wires)]
    values = [setting.define(term, f"y{k}") for k, term in enumerate(terms)]
    if question is not None:
        holds = sentence(~question.stated, [*setting.inputs, *values])
        return settled(holds, question.words, values, setting, job)
    condition = as_condition(claim, reader := setting.reader(len(values)))
    for side in compared_sides(claim, reader) if isinstance(claim, str) else ():
        setting.define(side)
    return settled(condition, " ".join(str(claim).split()), values, setting, job)


def settled(
    claim: Boolean, words: str, outputs: Sequence[Expr], setting: Setting, job: Job
) -> ParametricResult:
    job.refuse_checkpoint()
    unknown = ParametricResult.of(setting, job, methods_text([]), claim=words, verdict=Verdict.UNKNOWN)
    fall_back_on(lambda: replace(unknown, seconds=job.seconds + job.remaining))
    outer, inner = (algebraic_sides(setting.inside, way) for way in (1, -1))
    decided = partial(decide, claim, job=job, definitions=setting.definitions, words=_statement(unknown))
    decision = decided([*setting.assumptions, *outer])
    if decision.verdict == Verdict.REFUTED and inner != outer:
        decision = decided([*setting.assumptions, *inner])
        if decision.verdict != Verdict.REFUTED:
            return replace(unknown, seconds=job.seconds)
    found = None if decision.values is None else _counterexample(decision.values, outputs, setting)
    return replace(
        unknown,
        method=decision.method,
        seconds=job.seconds,
        verdict=decision.verdict,
        counterexample=found,
        rests_on_solver=decision.rests_on_solver,
        decision=decision,
    )


def _statement(result: ParametricResult) -> str:
    return " ".join(f"{result.claim}{result.scope}, on {result.domain.text()}".split())


def _counterexample(found: dict[str, Finite], outputs: Sequence[Expr], setting: Setting) -> Counterexample:
    """What the sentence does not mention may be anything."""
    point = dict.fromkeys([*setting.parameters, *map(str, setting.inputs)], Fraction(0)) | found
    value = evaluator(point, setting.definitions)
    parameters = {name: point[name] for name in setting.parameters}
    return Counterexample(parameters, tuple(map(value, setting.inputs)), tuple(map(value, outputs)))


def _spelled(value: Finite) -> str:
    return for_sympy(to_sympy(value))
