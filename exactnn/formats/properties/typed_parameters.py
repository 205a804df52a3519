"""Formulas and conditions in parameters: from text or SymPy, and back to text."""

import builtins
import keyword
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sympy
from sympy import Basic, Expr
from sympy.logic.boolalg import Boolean
from sympy.printing.str import StrPrinter

from exactnn.errors import InputError
from exactnn.formats.limits import file_number
from exactnn.formats.properties.domains import is_bound
from exactnn.formats.properties.syntax import Tree, parse, read
from exactnn.formats.properties.typed_targets import FUNCTIONS, Reader
from exactnn.network.symbolic_matrix import formulas_of, substituted, weight
from exactnn.numbers.algebraic import Algebraic, to_sympy
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import plain_number, to_fraction
from exactnn.numbers.text import exact_text
from exactnn.piecewise.symbolic import float_value


def by_name(symbols: Iterable[sympy.Symbol]) -> dict[str, sympy.Symbol]:
    """Of each name, which must be one that text can spell, the first of which SymPy knows most."""
    named: dict[str, sympy.Symbol] = {}
    for symbol in symbols:
        if not _is_free(name := symbol.name):
            raise InputError(
                f"{name[:40]!r} cannot be a parameter: x, y, e, pi, inf and the functions are taken; "
                "use a name like delta."
            )
        named[name] = max(named.get(name, symbol), symbol, key=lambda s: len(s.assumptions0))
    return named


def _is_free(name: str) -> bool:
    try:
        is_word = name.isidentifier() and parse(name).data == "unknown"
        return is_word and name.lower() not in FUNCTIONS and is_bound(name, 1)
    except InputError:
        return False


def symbols_in(condition: object) -> list[sympy.Symbol]:
    if isinstance(condition, str):
        words = (str(node.children[0]) for node in parse(condition).find_data("unknown"))
        return [sympy.Symbol(word) for word in words]
    return sorted(condition.free_symbols, key=str) if isinstance(condition, Basic) else []


def as_term(given: Any, reader: Reader) -> Expr:
    """From text, a number or a SymPy expression."""
    if isinstance(given, str):
        return read(given, reader.value)
    if isinstance(given, Expr | sympy.Poly):
        return _adopted(given.as_expr(), reader)
    if callable(given):
        raise InputError('A function has no formula to read; give text such as "x^2", or a SymPy expression.')
    return to_sympy(given if isinstance(given, Algebraic) else plain_number(given))


def as_condition(given: object, reader: Reader) -> Boolean:
    if isinstance(given, str):
        return read(given, reader.condition)
    if isinstance(given, bool):
        raise InputError(
            f"The condition is just {given}, as Python makes of == and != between SymPy expressions; "
            "write it as text, or with sympy.Eq or sympy.Ne."
        )
    if not isinstance(given, Boolean) or given.is_Symbol:
        raise InputError(
            f'{given!r:.40} is no condition; give text such as "delta > 0", or a SymPy comparison.'
        )
    return _adopted(given, reader)


def compared_sides(text: str, reader: Reader) -> Iterator[Expr]:
    """Of a condition that has been read. SymPy drops comparisons that decide nothing, and their poles with them."""

    def sides(tree: Tree) -> Iterator[Tree]:
        if tree.data == "comparison":
            yield from tree.children[::2]
        elif tree.data != "constant":
            yield from (side for part in tree.children for side in sides(part))

    return map(reader.value, sides(parse(text)))


def _adopted(expression: Basic, reader: Reader) -> Basic:
    """In our variables and with exact numbers. Nothing is simplified, so no pole cancels."""
    changes = {number: to_sympy(float_value(number)) for number in expression.atoms(sympy.Float)}
    for symbol in expression.free_symbols:
        if symbol.name in reader.parameters:
            known = sympy.Dummy(**reader.parameters[symbol.name].assumptions0 | {"real": True})
            if sympy.failing_assumptions(known, **symbol.assumptions0):
                raise InputError(
                    f"SymPy may have simplified by an assumption on {symbol} that is not made elsewhere; "
                    "use one symbol for it in the network, in `assume=` and here."
                )
        else:
            changes[symbol] = reader.variable(symbol.name)
            if sympy.failing_assumptions(changes[symbol], **symbol.assumptions0):
                raise InputError(
                    f"SymPy may have simplified by an assumption on {symbol}; declare it as real only."
                )
    with sympy.evaluate(False):
        return expression.xreplace(changes)


def read_weights(entries: Sequence[object], names: Sequence[str]) -> Iterator[Expr]:
    """Of a JSON network."""
    reader = Reader(0, 0, by_name(map(sympy.Symbol, names)))
    for entry in entries:
        if isinstance(entry, bool) or not isinstance(entry, int | str):
            raise InputError(
                'A value is neither a number nor a formula; write it like 2, "1/3" or "-1/delta".'
            )
        if isinstance(entry, int) or not any(mark.isalpha() and mark not in "eE" for mark in entry):
            try:
                yield to_sympy(to_fraction(entry) if isinstance(entry, int) else file_number(entry))
                continue
            except InputError as error:
                if type(error) is not InputError:
                    raise
        if unknown := [symbol for symbol in symbols_in(entry) if symbol.name not in names]:
            raise InputError(f'{unknown[0].name[:40]!r} is not among the "parameters"; list it there.')
        formula = weight(as_term(entry, reader))
        yield formula if formula.free_symbols else substituted(formula, {})


def spelled_weights(matrix: Matrix) -> list[str]:
    return [_Printer().doprint(formula) for _, _, formula in formulas_of(matrix)]


def for_sympy(formula: Basic) -> str:
    """As `sympify` reads it, which would take a bare gamma or N for one of its functions."""
    return _GuardedPrinter().doprint(formula)


class _Printer(StrPrinter):
    def _print_Rational(self, number: sympy.Rational) -> str:
        return exact_text(to_fraction(number))

    _print_Integer = _print_Rational

    def _print_Mul(self, product: sympy.Mul) -> str:
        """SymPy would print 2/(1/δ) as 2*δ, without its pole."""
        if any(part.is_Pow and (part.base.is_Pow or part.base.is_Mul) for part in product.args):
            return "*".join(f"({self._print(part)})" for part in product.args)
        return super()._print_Mul(product)

    def _print_ComplexRootOf(self, root: sympy.CRootOf) -> str:
        return f"CRootOf({self._print(root.poly.as_expr(sympy.Symbol('x')))}, {root.index})"


class _GuardedPrinter(_Printer):
    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        is_taken = symbol.name in (*sympy.__all__, *vars(builtins)) or keyword.iskeyword(symbol.name)
        return f"Symbol({symbol.name!r})" if is_taken else symbol.name
