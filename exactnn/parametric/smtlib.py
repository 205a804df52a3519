"""Sentences of real arithmetic in SMT-LIB. The solver is given the very text that is exported.

A solver may take x/0 for anything. So nothing here divides: a reciprocal is a variable r with b = 0 or r·b = 1, and
each term comes with the condition under which it is defined.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import sympy
from sympy import Basic

from exactnn.errors import LimitError
from exactnn.numbers.algebraic import Algebraic, from_root_of
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import exact_text
from exactnn.parametric.terms import (
    NO_VALUE,
    BySign,
    Definitions,
    Quotient,
    Relu,
    isolating,
    not_arithmetic,
    plain,
)

MAX_POWER = 200
_WORDS = {sympy.Add: "+", sympy.Mul: "*", sympy.And: "and", sympy.Or: "or", sympy.Not: "not"}


class Term(NamedTuple):
    text: str
    defined: str = "true"


class Script:
    """The declarations that some terms need. `variables` has each symbol's name in the script."""

    def __init__(self, names: Sequence[str], definitions: Definitions) -> None:
        self._definitions = definitions
        self.variables = {
            name: f"{name}_" if name.isascii() and name.isidentifier() else f"v.{k}"
            for k, name in enumerate(names)
        }
        self._lines = [f"(declare-const {word} Real)" for word in self.variables.values()]
        self._terms: dict[Basic, Term] = {}
        self._reciprocals: dict[str, str] = {}

    def text(self, *assertions: str) -> str:
        asserted = (f"(assert {assertion})" for assertion in assertions)
        return "\n".join(["(set-logic QF_NRA)", *self._lines, *asserted, "(check-sat)", ""])

    def term(self, node: Basic) -> Term:
        if node not in self._terms:
            text, defined = self._written(plain(node, self._definitions))
            sort = "Real" if isinstance(node, sympy.Expr) else "Bool"
            self._terms[node] = Term(self._named(text, sort), self._named(defined, "Bool"))
        return self._terms[node]

    def _named(self, text: str, sort: str) -> str:
        if len(text) < 60:
            return text
        self._lines.append(f"(define-fun t.{len(self._lines)} () {sort} {text})")
        return f"t.{len(self._lines) - 1}"

    def _fresh(self) -> str:
        self._lines.append(f"(declare-const r.{len(self._lines)} Real)")
        return f"r.{len(self._lines) - 1}"

    def _written(self, node: Basic) -> Term:
        if node.is_Symbol or node.is_Rational:
            return Term(self.variables[node.name] if node.is_Symbol else _number(to_fraction(node)))
        if node in (sympy.true, sympy.false):
            return Term(str(node).lower())
        if isinstance(node, sympy.CRootOf) and node.is_real:
            root = from_root_of(node)
            return Term(self._algebraic(root) if isinstance(root, Algebraic) else _number(root))
        if isinstance(node, sympy.Piecewise):
            cases = self.term(NO_VALUE) if node.args[-1][1] != sympy.true else None
            for value, condition in reversed(node.args):
                cases = _chosen(self.term(condition), self.term(value), cases) if cases else self.term(value)
            return cases or self.term(NO_VALUE)
        if node.is_Pow and node.exp.is_Rational:
            return self._power(self.term(node.base), to_fraction(node.exp))
        return self._operation(node, [self.term(part) for part in node.args])

    def _operation(self, node: Basic, parts: list[Term]) -> Term:
        if isinstance(node, BySign):
            (z, defined), below, at, above = parts
            return _chosen(Term(f"(< {z} 0)", defined), below, _chosen(Term(f"(= {z} 0)"), at, above))
        if isinstance(node, Relu):
            return _chosen(Term(f"(< {parts[0].text} 0)", parts[0].defined), Term("0"), parts[0])
        if isinstance(node, Quotient):
            return _call("*", [parts[0], self._power(parts[1], Fraction(-1))])
        if node.is_Relational:
            return _call({"==": "=", "!=": "distinct"}.get(node.rel_op, node.rel_op), parts)
        if node.func in _WORDS:
            return _call(_WORDS[node.func], parts)
        raise not_arithmetic(node)

    def _power(self, base: Term, exponent: Fraction) -> Term:
        text, defined = base
        if exponent.denominator > 1:
            root = self._fresh()
            equation = f"(= {_repeated(root, exponent.denominator)} {text})"
            self._lines.append(f"(assert (or (< {text} 0) (and (>= {root} 0) {equation})))")
            text, defined = root, conjunction([defined, f"(>= {text} 0)"])
        if exponent < 0:
            if text not in self._reciprocals:
                self._reciprocals[text] = inverse = self._fresh()
                self._lines.append(f"(assert (or (= {text} 0) (= (* {inverse} {text}) 1)))")
            text, defined = self._reciprocals[text], conjunction([defined, f"(distinct {text} 0)"])
        return Term(_repeated(text, abs(exponent.numerator)), defined)

    def _algebraic(self, number: Algebraic) -> str:
        """By its equation, and an interval that holds no other root."""
        name, (low, high) = self._fresh(), isolating(number)
        terms = (
            f"(* {_number(Fraction(c))} {_repeated(name, k)})" for k, c in enumerate(number.coefficients)
        )
        self._lines.append(
            f"(assert (and (= (+ {' '.join(terms)}) 0) (< {_number(low)} {name} {_number(high)})))"
        )
        return name


def conjunction(conditions: Iterable[str]) -> str:
    kept = [condition for condition in dict.fromkeys(conditions) if condition != "true"]
    return f"(and {' '.join(kept)})" if len(kept) > 1 else kept[0] if kept else "true"


def _call(word: str, parts: Sequence[Term]) -> Term:
    return Term(f"({word} {' '.join(p.text for p in parts)})", conjunction(p.defined for p in parts))


def _chosen(condition: Term, yes: Term, no: Term) -> Term:
    defined = (
        yes.defined if yes.defined == no.defined else f"(ite {condition.text} {yes.defined} {no.defined})"
    )
    return Term(f"(ite {condition.text} {yes.text} {no.text})", conjunction([condition.defined, defined]))


def _repeated(text: str, times: int) -> str:
    if times > MAX_POWER:
        raise LimitError(f"A power is above {MAX_POWER}, which is too much for the solver; use a lower one.")
    return f"(* {' '.join([text] * times)})" if times > 1 else text if times else "1"


def _number(value: Fraction) -> str:
    top, _, bottom = exact_text(abs(value)).partition("/")
    size = f"(/ {top} {bottom})" if bottom else top
    return f"(- {size})" if value < 0 else size
