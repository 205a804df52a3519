"""Theorems about all the networks that a builder returns. Their words are printed from what was decided."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import sympy
from sympy import And, Basic, Eq, Expr, Symbol
from sympy.printing.str import StrPrinter

from exactnn.constructions.family import Family, Parallel, Repeat
from exactnn.constructions.opaque import Each, Opaque, Placeholder
from exactnn.errors import InputError, UnsupportedError
from exactnn.ledger.closed_forms import pieces_of, size_of
from exactnn.ledger.comparisons import expression, require_distinct_names
from exactnn.ledger.induction import Folds, Invariant, Proof, Stuck, Theorem
from exactnn.ledger.obligations import declared, sentence
from exactnn.ledger.specimens import require_same_specimen, witness
from exactnn.network.graph import INPUT, Network, require_network
from exactnn.network.operations import Operation
from exactnn.typing import Number

if TYPE_CHECKING:
    from exactnn.ledger.checks import Checks

_STATEMENT = "the statement"


@dataclass
class _Outcome:
    words: str
    holds: bool | None = True


class Members:
    """What `check.for_all(builder, …)` returns: the networks for all values of the symbols in its arguments."""

    def __init__(
        self, checks: Checks, build: Callable[..., Network], args: Sequence[Any], named: dict[str, Any]
    ):
        self._checks, self._build, self._args, self._named = checks, build, args, named
        self.network = self._built(_hidden)
        given = [value for argument in (*args, *named.values()) for value in _leaves(argument)]
        self._lists = {value.entry for value in given if isinstance(value, Each)}
        if not all(isinstance(entry, Symbol) for entry in self._lists):
            raise InputError("`Each` takes one symbol, which stands for any entry; give that.")
        shared = [value.length if isinstance(value, Each) else value for value in given]
        self._passed = _symbols(value for value in shared if isinstance(value, Basic))
        self._shared = self._passed | set(self.network.parameters)
        self._whole = _only_layer(self.network)

    def _built(self, convert: Callable[[Any], Any]) -> Network:
        def each(value: Any) -> Any:
            return [*map(each, value)] if isinstance(value, list | tuple) else convert(value)

        network = self._build(*map(each, self._args), **{k: each(v) for k, v in self._named.items()})
        require_network(network)
        return network

    def satisfy(
        self,
        statement: Basic | Sequence[Basic],
        where: Basic | Sequence[Basic] = (),
        *,
        invariant: Invariant | None = None,
        folds: Folds | None = None,
        using: Sequence[Theorem] = (),
    ) -> Theorem:
        """The statement holds wherever the hypotheses do. Symbols x, x0, … are inputs, and y, y0, … outputs.

        The invariant takes each value of the state, and the number of blocks so far. `using` has theorems
        that stand in for families. A fold, {p: (x, p*x)}, runs along any number of inputs or outputs.
        """
        if not all(any(lemma is own for own in self._checks._theorems) for lemma in using):
            raise InputError("A theorem in `using=` is not of this claim; prove it here, with `satisfy`.")
        goal, where = sentence(statement), sentence(where)
        folds = {symbol: (expression(a), expression(b)) for symbol, (a, b) in (folds or {}).items()}
        symbols = _symbols([goal, where, *folds, *chain(*folds.values())]) | self._shared | self._lists
        require_distinct_names(*symbols)
        x, y = _named("x", self.network.inputs, symbols), _named("y", self.network.outputs, symbols)
        k = next((symbol for symbol in symbols if symbol.name == "k"), Symbol("k"))
        varying = self._varying(x, y, k, folds, where)
        _require_sense(goal, where, {*y, *folds}, varying, self._shared | (set(x) - varying))
        free = (symbols | set(x)) - {*y, *folds} - (varying & {k} - self._lists)
        hypotheses = And(where, *declared(free))
        constants = symbols - {*x, *y, *folds, k} - self._passed - self._lists
        proof = Proof({*symbols, *x, *y, *varying}, invariant, folds, using, varying, constants)
        with self._recording(self._words(goal, varying, folds), free, hypotheses, proof) as outcome:
            facts = [hypotheses]
            values = self._outputs(proof, x, y, k, facts)
            proof.conclude(_STATEMENT, goal, dict(zip(y, values)), facts)
        repeat = self._whole if isinstance(self._whole, Repeat) and not varying else None
        self._checks._theorems.append(Theorem(outcome.holds, hypotheses, goal, x, y, repeat))
        return self._checks._theorems[-1]

    def _varying(
        self, x: list[Symbol], y: list[Symbol], k: Symbol, folds: Folds, where: Basic
    ) -> set[Symbol]:
        """The symbols that have a value for each of many inputs or outputs, which only a fold can speak of."""
        whole, varying = self._whole, set()
        if isinstance(whole, Repeat) and whole.family.carry:
            varying = {*x, *self._lists}
        elif isinstance(whole, Parallel):
            if k in self._shared or (folds and where.has(k)):
                raise InputError("Here k numbers the outputs; give other things other names.")
            varying = set(y) if folds else varying
        firsts, nexts = (_symbols(pair[part] for pair in folds.values()) for part in (0, 1))
        barred = {k} if isinstance(whole, Parallel) else set(y)
        if folds and (not varying or firsts & set(folds) or (firsts | nexts) & barred):
            raise InputError(
                "A fold runs along any number of inputs x or outputs y; name those and parameters."
            )
        return varying | {k} if folds and isinstance(whole, Parallel) else varying

    def _outputs(
        self, proof: Proof, x: list[Symbol], y: list[Symbol], k: Symbol, facts: list[Basic]
    ) -> list[Expr]:
        if not isinstance(whole := self._whole, Parallel):
            return proof.run(self.network, x, facts)
        proof.require_count(whole.last, facts)
        if proof.folds:
            proof.fold_outputs(whole, x, y[0], facts)
            return y
        proof.symbols.add(k)
        facts += [k >= 0, k <= whole.last]
        return [proof.unit(whole, k, x, facts)]

    def _words(self, goal: Basic, varying: set[Symbol], folds: Folds) -> str:
        whole, subject = self._whole, f"y = {self._call()}(x)"
        if isinstance(whole, Parallel):
            which = "the list of outputs" if folds else "each output"
            subject = f"{which} y of {self._call()}(x), k = 0, …, {_text(whole.last)},"
        elif isinstance(whole, Repeat) and varying:
            subject += f", with {_text(whole.count + 1)} inputs, each with its own such {_names(varying)},"
        definitions = (
            f"{symbol} starts as {_text(first)} and with each further one becomes {_text(following)}"
            for symbol, (first, following) in folds.items()
        )
        return "; ".join([f"{subject} has {_text(goal)}", *definitions])

    def size(
        self, expected: Sequence[Number] | None = None, where: Basic | Sequence[Basic] = ()
    ) -> tuple[Expr, ...]:
        """(depth, width, neurons) as formulas. They are compared with what is expected, if that is given."""
        layers, width, neurons = size_of(self.network)
        self._formulas("size", (layers + 1, width, neurons), expected, sentence(where), sympy.true)
        return layers + 1, width, neurons

    def pieces(self, expected: Number | None = None, where: Basic | Sequence[Basic] = ()) -> Expr:
        """The number of linear pieces on the real line, as a formula."""
        if not isinstance(self._whole, Repeat) or self.network.inputs > 1:
            raise UnsupportedError("Pieces have a formula only for the members of one family from R to R.")
        count, least = pieces_of(self._whole)
        condition, wanted = self._whole.count >= least, None if expected is None else [expected]
        hypotheses = And(sentence(where), condition if expected is None else True)
        self._formulas("number of pieces", [count], wanted, hypotheses, condition)
        return count

    def _formulas(
        self, noun: str, found: Sequence[Expr], expected: Sequence[Any] | None, where: Basic, condition: Basic
    ) -> None:
        wanted = [*map(expression, found if expected is None else expected)]
        symbols = _symbols([where, *wanted]) | self._shared
        require_distinct_names(*symbols)
        hypotheses, proof = And(where, *declared(symbols)), Proof(symbols, None, {}, (), set())
        shown = _text(sympy.Tuple(*wanted) if wanted[1:] else wanted[0])
        with self._recording(f"the {noun} of {self._call()} is {shown}", symbols, hypotheses, proof):
            for node in self.network.nodes:
                if isinstance(node.operation, Repeat):
                    proof.require_count(node.operation.count, [hypotheses])
            differing = [Eq(a, b, evaluate=False) for a, b in zip(found, wanted, strict=True) if a != b]
            if (goal := And(condition, *differing)) != sympy.true:
                proof.show(f"it is {', '.join(map(_text, found))}, and the comparison", goal, [hypotheses])

    @contextmanager
    def _recording(
        self, words: str, symbols: set[Symbol], hypotheses: Basic, proof: Proof
    ) -> Iterator[_Outcome]:
        integers = {symbol for symbol in symbols if symbol.is_integer}
        kinds = [
            f"{kind} {_names(s)}" for kind, s in (("integer", integers), ("real", symbols - integers)) if s
        ]
        condition = "" if hypotheses == sympy.true else f" with {_text(hypotheses)}"
        outcome = _Outcome(f"For all {' and '.join(kinds)}{condition}: {words}" if kinds else words)
        detail = ""
        try:
            yield outcome
            if (values := witness(hypotheses, symbols)) is None:
                raise Stuck("no values are seen to meet the hypotheses")
            if self._passed:
                require_same_specimen(self.network, self._built, values)
        except Stuck as stuck:
            outcome.holds, detail = (False if self._is_refuted(stuck) else None), str(stuck)
        self._checks._record_theorem(outcome.words, outcome.holds, detail, proof.obligations, bool(kinds))

    def _is_refuted(self, stuck: Stuck) -> bool:
        """Not by a state that breaks a step, which may never be reached, nor by values that the builder refuses."""
        if stuck.obligation is None or stuck.obligation.holds is None or self._lists:
            return False
        if not str(stuck).startswith(_STATEMENT) or any(s.is_integer for s in self._shared):
            return False
        found = stuck.obligation.decision.values or {}
        try:
            values = {symbol: expression(found[symbol.name]) for symbol in self._shared}
            self._built(lambda value: value.xreplace(values) if isinstance(value, Basic) else value)
        except (InputError, KeyError):
            return False
        return True

    def _call(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, list | tuple):
                return f"[{', '.join(map(shown, value))}]"
            return f"[{value.entry}, …]" if isinstance(value, Each) else _text(value)

        arguments = [*map(shown, self._args), *(f"{k}={shown(v)}" for k, v in self._named.items())]
        return f"{_name(self._build)}({', '.join(arguments)})"


def _name(build: Callable[..., Network]) -> str:
    """Only the library's own object gets its name, and no copy or wrapper of it."""
    home = getattr(build.block if isinstance(build, Family) else build, "__module__", None) or ""
    if home.startswith("exactnn."):
        for name, value in vars(sys.modules[home]).items():
            if value is build:
                return name
    return f"script.{build.name if isinstance(build, Family) else getattr(build, '__name__', 'network')}"


def _hidden(value: Any) -> Any:
    return Opaque(expression(value)) if isinstance(value, Basic) and value.free_symbols else value


def _leaves(value: Any) -> list[Any]:
    return [leaf for part in value for leaf in _leaves(part)] if isinstance(value, list | tuple) else [value]


def _symbols(formulas: Iterable[Basic]) -> set[Symbol]:
    return {symbol for formula in formulas for symbol in formula.free_symbols}


def _only_layer(network: Network) -> Operation | None:
    """Its operation, if the network is one placeholder between its inputs and its outputs."""
    parents = [INPUT, *(node.name for node in network.nodes)]
    is_plain = all(
        list(node.weights) == [parent] and node.weights[parent].is_identity and not node.bias.nonzeros
        for parent, node in zip(parents, network.nodes)
    )
    operation = network.nodes[0].operation
    return operation if is_plain and len(network.nodes) == 2 and isinstance(operation, Placeholder) else None


def _named(stem: str, size: int, symbols: set[Symbol]) -> list[Symbol]:
    known = {symbol.name: symbol for symbol in symbols}
    names = [stem] if size == 1 and f"{stem}0" not in known else [f"{stem}{i}" for i in range(size)]
    return [known.get(name, Symbol(name)) for name in names]


def _require_sense(
    goal: Basic, where: Basic, results: set[Symbol], varying: set[Symbol], own: set[Symbol]
) -> None:
    if not goal.free_symbols & results:
        raise InputError(f"The statement says nothing of the network; name {_names(results)} in it.")
    if results & (where.free_symbols | own) or any(s.is_integer or declared([s]) for s in results):
        raise InputError(f"Nothing can be assumed of {_names(results)}; use plain symbols, and Implies.")
    if moving := varying & (goal.free_symbols | own):
        raise InputError(f"There is one {_names(moving)} for each of many inputs or outputs; use a fold.")


def _names(symbols: Iterable[Symbol]) -> str:
    return ", ".join(sorted(map(str, symbols)))


class _Printer(StrPrinter):
    def _part(self, part: Basic) -> str:
        return self._print(part) if part.is_Relational else f"({self._print(part)})"

    def _print_Relational(self, node: Basic) -> str:
        sign = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥"}.get(node.rel_op, node.rel_op)
        return f"{self._print(node.lhs)} {sign} {self._print(node.rhs)}"

    def _print_And(self, node: Basic) -> str:
        return f" {node.func.__name__.lower()} ".join(sorted(map(self._part, node.args)))

    _print_Or = _print_And

    def _print_Implies(self, node: Basic) -> str:
        return f"if {self._part(node.args[0])} then {self._part(node.args[1])}"


def _text(value: Any) -> str:
    return _Printer().doprint(value).replace("**", "^")
