"""`decide`: does a sentence of real arithmetic hold for all values that meet some assumptions?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import sympy
from flint import fmpq_poly
from sympy import Basic
from sympy.logic.boolalg import Boolean

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.numbers.algebraic import Finite, real_roots, to_sympy
from exactnn.numbers.rational import parse_number, to_fmpq
from exactnn.parametric.linear import Lifting, NotLinear
from exactnn.parametric.smtlib import Script, conjunction
from exactnn.parametric.terms import Definitions, Undefined, evaluator, symbols_of
from exactnn.results import Verdict
from exactnn.runtime.job import Job
from exactnn.verification.questions import question_of
from exactnn.verification.verify import Verification, answer

SOLVER = "z3"
_FIRST_TRY = 1.0  # seconds
_SIGNS = {
    "positive": sympy.Gt,
    "negative": sympy.Lt,
    "nonnegative": sympy.Ge,
    "nonpositive": sympy.Le,
    "nonzero": sympy.Ne,
}
Values = dict[str, Finite]


@dataclass(frozen=True)
class Decision:
    """`values` break the claim, as exact evaluation confirmed. `smtlib` is unsatisfiable if and only if it holds.

    Where the engine decided, `verification` is its result, whose inputs are the `variables`.
    """

    verdict: Verdict
    variables: tuple[str, ...]
    smtlib: str
    values: Values | None = None
    verification: Verification | None = None

    @property
    def rests_on_solver(self) -> bool:
        """Whether it is a proof without a certificate."""
        return self.verdict == Verdict.PROVED and self.verification is None

    @property
    def method(self) -> str:
        return SOLVER if self.verification is None else self.verification.method

    def __bool__(self) -> NoReturn:
        raise TypeError('A verdict may be unknown, so it has no truth value; test `.verdict == "proved"`.')


def decide(
    claim: Boolean | bool,
    assume: Boolean | Iterable[Boolean] = (),
    job: Job | None = None,
    *,
    definitions: Definitions | None = None,
    engine: bool = True,
    words: str = "",
) -> Decision:
    """All symbols are real, and the sign that one is declared to have is a further assumption.

    A piecewise-linear sentence goes to the engine, unless `engine` is false, and any other to z3. It is an error if
    no values meet the assumptions, or if a term is undefined at some that do. The `definitions` give
    names to large terms, which SymPy's own And and Or would be slow to sort; those must be defined too.
    The `words` say what the sentence is for, in a note on the network of a certificate.
    """
    job, claim = job or Job(), _sentence(claim)
    given = [_sentence(part) for part in (assume if isinstance(assume, Iterable) else [assume])]
    named = dict(definitions or {})
    symbols = [s for s in symbols_of(claim, *given, *named.values()) if s.name not in named]
    given += declared(symbols)
    names = tuple(dict.fromkeys(symbol.name for symbol in symbols))
    try:
        script = Script(names, named)
        goal, premises = script.term(claim), [script.term(part) for part in given]
        defined = conjunction(term.defined for term in (goal, *premises, *map(script.term, named.values())))
    except RecursionError:
        raise LimitError("The terms are nested too deep for the solver; use a shallower network.") from None
    assumed = conjunction(premise.text for premise in premises)
    text = script.text(assumed, f"(not {conjunction([defined, goal.text])})")
    if not _is_well_posed(script, assumed, defined, job):
        return Decision(Verdict.UNKNOWN, names, text)
    verification = _by_engine(claim, given, Lifting(names, named), words, job) if engine else None
    if verification is None:
        status, values = _solved(script, text, job)
    elif verification.counterexample:
        status, values = "sat", dict(zip(names, verification.counterexample.input))
    else:
        status = "unsat" if verification.verdict == Verdict.PROVED else "unknown"
    if status == "sat" and _breaks(evaluator(values, named), claim, given):
        return Decision(Verdict.REFUTED, names, text, values, verification)
    return Decision(Verdict.PROVED if status == "unsat" else Verdict.UNKNOWN, names, text, None, verification)


def _is_well_posed(script: Script, assumed: str, defined: str, job: Job) -> bool:
    """Whether some values meet the assumptions, and all terms are defined there. False if the solver cannot tell."""
    status = "sat" if assumed == "true" else _solved(script, script.text(assumed), job)[0]
    if status == "unsat":
        raise InputError("No values meet the assumptions and lie in the domain; correct them.")
    if status == "unknown" or defined == "true":
        return status == "sat"
    status, values = _solved(script, script.text(conjunction([assumed, f"(not {defined})"])), job)
    if status == "sat":
        raise InputError(
            f"A denominator vanishes, or a term is otherwise undefined, at {values_text(values) or 'all values'}; "
            "exclude that with `assume=`."
        )
    return status == "unsat"


def values_text(values: Mapping[str, Finite]) -> str:
    return ", ".join(f"{name} = {to_sympy(value)}" for name, value in values.items())


def declared(symbols: Iterable[sympy.Symbol]) -> list[Boolean]:
    """SymPy simplifies by what a symbol is declared to be, so that is assumed."""
    facts = []
    for symbol in symbols:
        signs = {word: True for word in _SIGNS if symbol.assumptions0.get(word)}
        if sympy.failing_assumptions(sympy.Dummy(real=True, **signs), **symbol.assumptions0):
            raise UnsupportedError(f"Parameters range over the reals; declare {symbol} with a sign at most.")
        strict = [word for word in ("positive", "negative") if word in signs]
        facts += [_SIGNS[word](sympy.Symbol(symbol.name), 0) for word in strict or signs]
    return facts


def _sentence(given: object) -> Basic:
    if isinstance(given, bool):
        return sympy.true if given else sympy.false
    if not isinstance(given, Boolean) or given.is_Symbol:
        raise InputError(f"{given!r:.40} is no condition; give a SymPy comparison, such as delta > 0.")
    return given


def _breaks(holds: Callable[[Basic], bool], claim: Basic, given: Sequence[Basic]) -> bool:
    try:
        return all(map(holds, given)) and not holds(claim)
    except Undefined:
        return False


def _by_engine(
    claim: Basic, given: Sequence[Basic], lifting: Lifting, words: str, job: Job
) -> Verification | None:
    try:
        formula = lifting.formula(sympy.Or(claim, *(sympy.Not(part, evaluate=False) for part in given)))
    except (NotLinear, RecursionError):
        return None
    note = f"Made to restate `{words}`. Its inputs are {', '.join(lifting.names) or 'unused'}."
    network = lifting.network().annotated(note) if words else lifting.network()
    return answer(question_of(network, formula, None), True, job)


def _solved(script: Script, text: str, job: Job) -> tuple[str, Values]:
    """z3's two procedures take turns, for ever longer: each is quick on sentences where the other stalls."""
    with Job.start_up():
        import z3
    context, seconds = z3.Context(), _FIRST_TRY
    tactics = ["qfnra-nlsat", "smt"]
    while tactics and job.remaining > 0:
        solver = z3.Tactic(tactic := tactics.pop(0), context).solver()
        solver.set("timeout", int(1000 * min(seconds, job.remaining, 1e6)) + 1)
        solver.from_string(text)
        if (status := str(solver.check())) == "unsat":
            return status, {}
        if status == "sat":
            found = (solver.model().eval(z3.Real(word, context), True) for word in script.variables.values())
            numbers = (_number(value, z3.is_algebraic_value(value)) for value in found)
            return status, dict(zip(script.variables, numbers))
        if solver.reason_unknown() in ("timeout", "canceled"):
            tactics.append(tactic)
        seconds *= 2
    return "unknown", {}


def _number(value: Any, is_algebraic: bool) -> Finite:
    """A wrong root would fail the exact evaluation that follows."""
    if not is_algebraic:
        return parse_number(value.as_string())
    roots = real_roots(fmpq_poly([to_fmpq(c.as_string()) for c in value.poly()]))
    near = parse_number(value.approx(60).as_string())
    return min(roots, key=lambda root: max(root - near, near - root))
