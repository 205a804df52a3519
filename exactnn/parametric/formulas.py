"""`pieces`, `output_range` and `error`, with parameters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cmp_to_key, partial
from typing import Any, NamedTuple, Unpack

import sympy
from sympy import Expr

from exactnn.analysis.approximation.error import require_one_input
from exactnn.errors import InputError, OutOfTime, UnsupportedError
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.formats.models.loading import load
from exactnn.formats.properties.norm_names import function_norm
from exactnn.formats.properties.typed_parameters import as_term, for_sympy
from exactnn.formats.properties.typed_targets import is_model
from exactnn.network.graph import Network
from exactnn.numbers.text import formula_text
from exactnn.parametric.decide import decide
from exactnn.parametric.polynomials import ZERO, Polynomial, Sample, Value
from exactnn.parametric.setting import Setting
from exactnn.parametric.surds import Extended, compare, roots_between, value_at
from exactnn.parametric.sweep import METHOD, Cell, formulas
from exactnn.parametric.terms import NoFormula, applied, evaluator
from exactnn.parametric.verdicts import Counterexample, ParametricResult, settled
from exactnn.piecewise.piece import Piece
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, fall_back_on

_Peak = tuple[Extended, Extended]  # a value, and its x


class Formula(NamedTuple):
    """In the place of a quantity. It holds under the assumptions. An extremum is reached or approached `at` an x."""

    exact: Expr
    at: Expr | None = None

    def place(self, subject: str) -> list[str]:
        return [] if self.at is None else [f"{subject} is reached or approached at x = {self.at}."]

    def to_json(self) -> dict[str, Any]:
        """With an enclosure if it is a rational number, or an algebraic one."""
        fields = dict.fromkeys(("exact", "lower", "upper", "at", "attained"))
        if self.exact.is_number:
            value = float(self.exact) if self.exact.is_infinite else evaluator({})(self.exact)
            fields = Quantity.of(value).to_json()
        at = None if self.at is None else [for_sympy(self.at)]
        return fields | {"exact": fields["exact"] or for_sympy(self.exact), "at": at, "attained": None}


class Extremes(NamedTuple):
    min: Formula
    max: Formula


@dataclass(frozen=True, kw_only=True, repr=False)
class ParametricPieces(ParametricResult):
    """What `pieces` gives for a network with parameters.

    Attributes
    ----------
    count, breakpoints
        As SymPy formulas. Breakpoint k is nan for the values at which there are fewer.
    listed : bool
        As it was given.

    Examples
    --------
    >>> from sympy.abc import a
    >>> exactnn.pieces(exactnn.dense([([[1]], -a), ([[1]], 0)]), (0, 1), assume="0 < a < 1").breakpoints
    [a]
    """

    count: Expr
    breakpoints: list[Expr]
    listed: bool

    def lines(self, exact: bool) -> list[str]:
        listing = ["Breakpoints in x:", *(f"  {point}" for point in self.breakpoints)] * self.listed
        return [f"The number of pieces is {self.count}{self.scope}.", *listing]

    def fields(self) -> dict[str, Any]:
        count = int(self.count) if self.count.is_Integer else for_sympy(self.count)
        listed = {"breakpoints": [*map(for_sympy, self.breakpoints)]} if self.listed else {}
        return {"pieces": count, **listed, "variable": "x"} | super().fields()


@dataclass(frozen=True, kw_only=True, repr=False)
class ParametricRange(ParametricResult):
    """What `output_range` gives for a network with parameters.

    Attributes
    ----------
    outputs : tuple[Extremes, ...]
        For each output its `min` and its `max`, whose `exact` and `at` are SymPy formulas.
    output : int | None
        As it was given.

    Examples
    --------
    >>> from sympy.abc import a
    >>> exactnn.output_range(exactnn.dense([([[a]], 1)]), (0, 1), assume="a > 0").outputs[0].max.exact
    a + 1
    """

    outputs: tuple[Extremes, ...]
    output: int | None

    def lines(self, exact: bool) -> list[str]:
        lines = []
        for k, (low, high) in enumerate(self.outputs, self.output or 0):
            lines += [f"y{k} ranges from {low.exact} to {high.exact}{self.scope}."]
            lines += [*low.place("  The least"), *high.place("  The greatest")]
        return lines

    def fields(self) -> dict[str, Any]:
        outputs = [{"min": low.to_json(), "max": high.to_json()} for low, high in self.outputs]
        return {"outputs": outputs} | super().fields()


@dataclass(frozen=True, kw_only=True, repr=False)
class ParametricError(ParametricResult):
    """What `error` gives for a network with parameters. It is a result, and no exception.

    Attributes
    ----------
    error, exact
        The distance with its place, and its SymPy formula alone. None where a bound was decided without one.
    norm : str
        As it was given.

    Examples
    --------
    >>> from sympy.abc import a
    >>> exactnn.error(exactnn.dense([([[a]], 0)]), "x", (0, 1), assume="a > 1").exact
    a - 1
    """

    error: Formula | None
    norm: str

    @property
    def exact(self) -> Expr | None:
        return self.error and self.error.exact

    def lines(self, exact: bool) -> list[str]:
        value = f"The {_subject(self.norm)} is {self.exact}{self.scope}."
        return super().lines(exact) + ([value, *self.error.place("It")] if self.error else [])

    def fields(self) -> dict[str, Any]:
        return {"error": self.error and self.error.to_json(), "norm": self.norm} | super().fields()


@analysis
def pieces(
    network: Network,
    domain: Any = None,
    *,
    assume: Any = None,
    listed: bool = False,
    **options: Unpack[Options],
) -> ParametricPieces:
    network, job = load(network), Job(**options)
    setting = Setting.of([network], network.inputs, domain, assume)
    count, *points = formulas(setting.run(network), _count, setting, job)
    return ParametricPieces.of(setting, job, METHOD, count=count, breakpoints=points, listed=listed)


@analysis
def output_range(
    network: Network,
    domain: Any = None,
    *,
    assume: Any = None,
    output: int | None = None,
    digits: int = DIGITS,
    **options: Unpack[Options],
) -> ParametricRange:
    network, job = load(network), Job(**options)
    setting = Setting.of([network], network.inputs, domain, assume)
    found = formulas(setting.run(network.output(output)), _extremes, setting, job)
    ends = [*map(Formula, found[::2], found[1::2])]
    outputs = tuple(map(Extremes, ends[::2], ends[1::2]))
    return ParametricRange.of(setting, job, METHOD, outputs=outputs, output=output)


@analysis
def error(
    network: Network,
    target: Any,
    domain: Any = None,
    *,
    assume: Any = None,
    norm: str = "sup",
    output: int | None = None,
    at_most: Any = None,
    at_least: Any = None,
    digits: int = DIGITS,
    **options: Unpack[Options],
) -> ParametricError:
    """An upper bound on the sup error is a claim about every input. All else needs the formula."""
    network, job, norm = load(network), Job(**options), function_norm(norm)
    if not re.fullmatch("sup|l[1-9][0-9]?", norm):
        raise UnsupportedError(f"With parameters there is no norm {norm!r:.20}; choose sup, l1, l2, l3, ...")
    target = load(target) if is_model(target) else target
    networks = [network, target] if isinstance(target, Network) else [network]
    setting = Setting.of(networks, network.inputs, domain, assume)
    values = [setting.define(term) for term in setting.run(network.output(output))]
    gaps = [y - setting.define(t) for y, t in zip(values, _targets(target, network, output, setting))]
    given = (("at least", at_least), ("at most", at_most))
    bounds = {words: setting.constant(bound) for words, bound in given if bound is not None}
    claim = f"the {_subject(norm)} is " + " and ".join(
        f"{how} {formula_text(b)}" for how, b in bounds.items()
    )
    if norm == "sup" and list(bounds) == ["at most"]:
        bound = setting.define(bounds["at most"])
        within = sympy.And(*(side * gap <= bound for gap in gaps for side in (1, -1)))
        result = ParametricError(**vars(settled(within, claim, values, setting, job)), error=None, norm=norm)
        fall_back_on(lambda: result)
        with suppress(InputError, OutOfTime):  # as where the domain is empty for some values
            return replace(result, error=_norm(gaps, norm, setting, job), seconds=job.seconds)
        return result
    distance = _norm(gaps, norm, setting, job)
    result = ParametricError.of(setting, job, METHOD, error=distance, norm=norm)
    if not bounds:
        return result
    return _against_bounds(replace(result, claim=claim), distance.exact, bounds, setting, job)


def _subject(norm: str) -> str:
    return f"{norm if norm == 'sup' else norm.upper()} error"


def _targets(target: Any, network: Network, output: int | None, setting: Setting) -> list[Expr]:
    """One for each output that counts."""
    if isinstance(target, Network):
        if target.outputs != network.outputs and (target.outputs > 1 or output is None):
            raise InputError(
                f"The networks have {network.outputs} and {target.outputs} outputs; make them agree."
            )
        return setting.run(target.output(output) if target.outputs > 1 else target)
    if not isinstance(target, Piecewise):
        return [as_term(target, setting.reader())] * network.outputs
    require_one_input(network.inputs)
    return [applied(target, setting.inputs[0])] * network.outputs


def _norm(gaps: list[Expr], norm: str, setting: Setting, job: Job) -> Formula:
    if norm == "sup":
        return Formula(*formulas(gaps, _largest_size, setting, job))
    p = int(norm[1:])
    sizes = [sympy.Abs(gap, evaluate=False) if p % 2 else gap for gap in gaps]
    return Formula(formulas(sizes, partial(_integral, p), setting, job)[0] ** sympy.Rational(1, p))


def _against_bounds(
    result: ParametricError, distance: Expr, bounds: dict[str, Expr], setting: Setting, job: Job
) -> ParametricError:
    claims, definitions = [], dict[str, Expr]()
    for words, bound in bounds.items():
        limit, value = sympy.symbols([f"#{words[3:]}", f"#error_{words[3:]}"], real=True)
        finite = distance.xreplace({sympy.oo: sympy.Abs(limit) + 1})  # which compares as infinity does
        definitions |= {limit.name: bound, value.name: finite}
        claims.append(value <= limit if words == "at most" else value >= limit)
    decision = decide(sympy.And(*claims), setting.assumptions, job, definitions=definitions, engine=False)
    anywhere = dict.fromkeys(setting.parameters, Fraction(0))  # for one that the sentence does not mention
    return replace(
        result,
        method=f"{METHOD} + {decision.method}",
        seconds=job.seconds,
        verdict=decision.verdict,
        counterexample=None if decision.values is None else Counterexample(anywhere | decision.values),
        rests_on_solver=decision.rests_on_solver,
    )


def _count(cells: list[Cell], sample: Sample) -> list[Value]:
    """The pieces, and then the points between them. A point that continues neither neighbour is a piece."""
    if any(sample.trimmed(term).degree > 1 for cell in cells for term in cell.terms or ()):
        raise NoFormula("the network is not piecewise linear")

    def same(first: Iterable[Polynomial], second: Iterable[Polynomial]) -> bool:
        return not any(sample.trimmed(a + b * -1).coefficients for a, b in zip(first, second))

    count, points = int(cells[0].terms is not None), []
    for (_, _, left), (x, _, value), (_, _, right) in zip(cells[::2], cells[1::2], cells[2::2]):
        limits = ([Polynomial.of(sample.limit(p, x)) for p in side] for side in (left, right) if side)  # type: ignore[arg-type]
        joins = value is not None and any(same(value, limit) for limit in limits)
        starts = bool(right and not (left and joins and same(left, right)))
        count += starts + bool(value and not joins)
        points += [x] * bool(left and starts)
    return [Piece.constant(count), *points]


def _candidates(cells: list[Cell], index: int, sample: Sample) -> Iterator[_Peak]:
    """The values of a term at points, where it is stationary, and then at the ends of intervals."""
    points = [(terms[index], x) for x, _, terms in cells[1::2] if terms]
    spans = [(terms[index], low, high) for low, high, terms in cells[::2] if terms]
    inner = [(p, x) for p, low, high in spans for x in roots_between(p.derivative(), low, high, sample)]
    for p, x in (*points, *inner, *((p, end) for p, *ends in spans for end in ends)):
        yield value_at(p, x, sample), x


def _highest(peaks: Iterable[_Peak], sample: Sample) -> _Peak:
    """The first among equals."""
    places: dict[Extended, Extended] = {}
    for value, x in peaks:
        places.setdefault(value, x)
    return (best := max(places, key=cmp_to_key(partial(compare, sample)))), places[best]


def _extremes(cells: list[Cell], sample: Sample) -> list[Extended]:
    """The least and the greatest value of each term in turn, each followed by its place."""
    found: list[Extended] = []
    for index in range(_terms(cells)):
        peaks = list(_candidates(cells, index, sample))
        depth, place = _highest(((-value, x) for value, x in peaks), sample)
        found += [-depth, place, *_highest(peaks, sample)]
    return found


def _largest_size(cells: list[Cell], sample: Sample) -> _Peak:
    peaks = (peak for index in range(_terms(cells)) for peak in _candidates(cells, index, sample))
    return _highest(((size, x) for value, x in peaks for size in (value, -value)), sample)


def _integral(p: int, cells: list[Cell], sample: Sample) -> list[Value]:
    """The largest over the terms, whose powers are not negative."""
    totals: list[Value] = []
    for index in range(_terms(cells)):
        primitives = [
            (low, high, (terms[index] ** p).antiderivative()) for low, high, terms in cells[::2] if terms
        ]
        ends = [end for low, high, f in primitives for end in (sample.limit(f, high), -sample.limit(f, low))]
        finite = [end for end in ends if isinstance(end, Piece)]
        totals.append(sum(finite, ZERO) if len(finite) == len(ends) else math.inf)
    return [max(totals, key=cmp_to_key(sample.compare))]


def _terms(cells: list[Cell]) -> int:
    return max(len(cell.terms or ()) for cell in cells)
