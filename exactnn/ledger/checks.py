"""The checks of which a claim consists. Each records a line, and none raises because it is false."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

import exactnn
from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.expressions.quantity import Quantity
from exactnn.ledger.comparisons import (
    every,
    expression,
    is_defined_from,
    is_nonnegative,
    is_nowhere_defined,
    is_zero,
    possible_signs,
    quantity,
    require_counting_from,
    require_distinct_names,
    same_function,
    without_branches,
)
from exactnn.ledger.records import Line
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import show
from exactnn.piecewise.piecewise import Piecewise
from exactnn.results import Result
from exactnn.typing import DomainLike, Number, RealLike, Values

if TYPE_CHECKING:
    from sympy import Expr

    from exactnn.ledger.induction import Theorem
    from exactnn.ledger.obligations import Obligation
    from exactnn.ledger.theorems import Members

_RELATIONS = {"=": {0}, "≤": {-1, 0}, "<": {-1}, "≥": {0, 1}, ">": {1}}
_HOLDS = {"proved": True, "refuted": False, "unknown": None}
_SHOWN = 12  # entries of a long list


class Checks:
    """What a claim's function receives. The claim is proved if every check holds, and refuted if one fails.

    Each check takes a label, under which it is listed. Values are ints, Fractions, strings such as "1/3",
    quantities or SymPy constants, or equally shaped lists of them, which are compared entry by entry.

    Examples
    --------
    >>> check = exactnn.ledger.Checks()
    >>> check.at_most("error", exactnn.error(exactnn.constructions.square(3), "x^2", (0, 1)).error, "1/256")
    >>> [line.holds for line in check.lines]
    [True]
    """

    def __init__(self, parent: Checks | None = None) -> None:
        self._given = parent is not None
        self.lines: list[Line] = parent.lines if parent else []
        self.results: list[Any] = parent.results if parent else []  # those that may hold evidence
        self.solved: list[str] = parent.solved if parent else []  # SMT-LIB that z3 found unsatisfiable
        self._theorems: list[Theorem] = parent._theorems if parent else []

    @property
    def given(self) -> Checks:
        """For hypotheses and facts about a witness. If one fails, the claim is unknown, and not refuted."""
        return Checks(self)

    def for_all(self, builder: Callable[..., Network], /, *arguments: object, **named: object) -> Members:
        """The networks that a builder or a Family returns, for all values of the symbols in these arguments.

        State theorems about them with `satisfy`, `size` and `pieces`.
        """
        from exactnn.ledger.theorems import Members

        return Members(self, builder, arguments, named)

    def equal(self, label: str, value: Values, expected: Values) -> None:
        """That value = expected."""
        self._compare(label, value, "=", expected)

    def at_most(self, label: str, value: Values, bound: Values) -> None:
        """That value ≤ bound."""
        self._compare(label, value, "≤", bound)

    def below(self, label: str, value: Values, bound: Values) -> None:
        """That value < bound."""
        self._compare(label, value, "<", bound)

    def at_least(self, label: str, value: Values, bound: Values) -> None:
        """That value ≥ bound."""
        self._compare(label, value, "≥", bound)

    def above(self, label: str, value: Values, bound: Values) -> None:
        """That value > bound."""
        self._compare(label, value, ">", bound)

    def true(self, label: str, fact: bool) -> None:
        """A fact that exact code has computed, such as `error.attained`."""
        if not isinstance(fact, bool | np.bool_):
            raise InputError(f"{label!r} is {fact!r:.40}; give True or False.")
        self._record(label, bool(fact))

    def identity(
        self,
        label: str,
        left: Values | Piecewise,
        right: Values | Piecewise,
        on: tuple[RealLike | None, RealLike | None] | None = None,
    ) -> None:
        """Two SymPy formulas agree for all values of their symbols, or two `Piecewise` functions do."""
        if on is not None or isinstance(left, Piecewise) or isinstance(right, Piecewise):
            self._record(label, same_function(left, right, on), general=True)
        else:
            differences = [expression(a) - expression(b) for a, b in _paired(label, left, right)]
            sides = [expression(side) for pair in _paired(label, left, right) for side in pair]
            holds = None if any(map(is_nowhere_defined, sides)) else every([*map(self._is_zero, differences)])
            self._record(label, holds, general=any(side.free_symbols for side in sides))

    def nonnegative(self, label: str, formula: Expr) -> None:
        """For all real values of its symbols, of the signs that they are declared to have."""
        formula = expression(formula)
        require_distinct_names(formula)
        holds = self._decided(formula, ">=")
        self._record(
            label, is_nonnegative(formula) if holds is None else holds, general=bool(formula.free_symbols)
        )

    def _is_zero(self, formula: Any) -> bool | None:
        """Most identities fall to expansion, which needs no solver."""
        holds = is_zero(formula)
        return self._decided(formula, "==") if holds is None else holds

    def _decided(self, formula: Any, relation: str) -> bool | None:
        import sympy

        from exactnn.ledger.obligations import settle

        with suppress(InputError, LimitError, UnsupportedError, TypeError):  # poles, or no real arithmetic
            obligation = settle(sympy.Rel(formula, 0, relation, evaluate=False))
            self._rest_on([obligation] if obligation.holds is not None else [])
            return obligation.holds
        return None

    def _rest_on(self, obligations: Sequence[Obligation]) -> None:
        for decision, _ in obligations:
            self.results += [decision.verification] if decision.verification is not None else []
            self.solved += [decision.smtlib] if decision.rests_on_solver else []

    def _record_theorem(
        self, words: str, holds: bool | None, detail: str, obligations: Sequence[Obligation], is_general: bool
    ) -> None:
        self._rest_on(obligations)
        self._record(words, holds, detail, detail, formal=is_general, searched=True)

    def induction(
        self, label: str, n: Expr, formula: Expr, *, base: tuple[int, Number], step: Callable[[Expr], Expr]
    ) -> None:
        """`formula` is the sequence that is base[1] at n = base[0], and goes from n to n + 1 by `step`."""
        require_counting_from(n, base[0])
        formula = expression(formula)
        require_distinct_names(n, formula)
        start = formula.subs(n, base[0]) - expression(base[1])
        following = expression(without_branches(step, formula))
        defined = all(is_defined_from(n, base[0], f) for f in (formula, following)) or None
        holds = every([is_zero(start), is_zero(formula.subs(n, n + 1) - following), defined])
        self._record(label, holds, general=True)

    def always(self, label: str, network: Network, statement: str, domain: DomainLike | None = None) -> None:
        """The statement about inputs and outputs holds on the whole domain, as `exactnn.verify` decides."""
        self._result(label, exactnn.verify(network, statement, domain, certify=True), general=True)

    def verdict(self, label: str, result: Result) -> None:
        """The verdict of `verify`, `error` with a bound or `bound` with a size. Its evidence is kept."""
        self._result(label, result, general=False)

    def _result(self, label: str, result: Any, general: bool) -> None:
        if getattr(result, "verdict", None) is None:
            raise InputError(f"{label!r} has no verdict; give the analysis a bound or a size to decide.")
        self.results.append(result)
        short, exact = (" ".join(result.lines(exact)) for exact in (False, True))
        self._record(label, _HOLDS[result.verdict], short, exact, general=general, searched=True)

    def _compare(self, label: str, value: Any, relation: str, bound: Any) -> None:
        pairs = [(quantity(a), quantity(b)) for a, b in _paired(label, value, bound)]
        wanted = _RELATIONS[relation]
        signs = [possible_signs(*pair) for pair in pairs]
        holds = every([True if found <= wanted else None if found & wanted else False for found in signs])
        short, exact = (_comparison_text(pairs, relation, holds, exact) for exact in (False, True))
        enclosed = any(side.exact is None for pair in pairs for side in pair)
        self._record(label, holds, short, exact, enclosed=enclosed)

    def _record(
        self, label: str, holds: bool | None, short: str = "", exact: str = "", **flags: bool
    ) -> None:
        self.lines.append(Line(label, holds, short, exact, given=self._given, **flags))


def _paired(label: str, left: Any, right: Any) -> list[tuple[Any, Any]]:
    """Corresponding entries. A single value on the right stands for all."""
    first, second = (np.array(s.tolist() if hasattr(s, "tolist") else s, object) for s in (left, right))
    if second.ndim and first.shape != second.shape:
        raise InputError(f"{label!r} compares shapes {first.shape} and {second.shape}; make them equal.")
    return list(zip(first.flat, np.broadcast_to(second, first.shape).flat))


def _comparison_text(
    pairs: list[tuple[Quantity, Quantity]], relation: str, holds: bool | None, exact: bool
) -> str:
    """The true value beside the bound, with their ratio where it shows slack."""
    value, bound = (_listed([pair[side] for pair in pairs], exact) for side in (0, 1))
    if holds and relation == "=":
        return value
    text = f"{value} {relation} {bound}"
    if holds and len(pairs) == 1 and all(isinstance(q.exact, Fraction) and q.exact > 0 for q in pairs[0]):
        low, high = sorted(to_fraction(q.exact) for q in pairs[0])
        ratio = show(high / low)
        return f"{text} (tight)" if low == high else f"{text} (a factor {ratio})" if len(ratio) < 8 else text
    return text


def _listed(values: list[Quantity], exact: bool) -> str:
    texts = [value.text(exact) for value in (values if exact else values[:_SHOWN])]
    texts += ["…"] * (len(texts) < len(values))
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"
