"""Matrices whose entries are rational functions of named reals, or algebraic numbers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from exactnn.errors import InputError, UnsupportedError
from exactnn.numbers.algebraic import Algebraic, to_sympy
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import plain_number, to_fraction

Entry = tuple[int, int, Expr]


class SymbolicMatrix(Matrix):
    """At least one entry is not rational. Whatever asks for its `values` is refused, so none can misread it."""

    is_symbolic = True

    def __init__(self, shape: tuple[int, int], formulas: list[Entry]) -> None:
        self.shape, self.formulas = shape, formulas
        self.rows, self.columns = (np.array([entry[axis] for entry in formulas], np.int64) for axis in (0, 1))
        self.is_identity = False

    @property
    def values(self) -> NoReturn:  # type: ignore[override]
        if names := sorted(symbol.name for symbol in self.symbols):
            raise UnsupportedError(
                f"The weights depend on {', '.join(names)}; put numbers in their place with `network.substitute`, "
                "or ask `verify`, `error`, `range` or `pieces` with `assume=`."
            )
        raise UnsupportedError(
            "Some weights are irrational; only `verify`, `error`, `range` and `pieces` take those."
        )

    @property
    def symbols(self) -> frozenset[sympy.Symbol]:
        return frozenset().union(*(value.free_symbols for _, _, value in self.formulas))

    @property
    def nonzeros(self) -> int:
        return len(self.formulas)

    def substitute(self, values: Mapping[str, Expr]) -> Matrix:
        return gathered(self.shape, ((i, j, substituted(value, values)) for i, j, value in self.formulas))

    def __matmul__(self, other: Matrix) -> Matrix:
        return _product(self, other) if isinstance(other, Matrix) else NotImplemented

    def __rmatmul__(self, other: Matrix) -> Matrix:
        return _product(other, self)

    def __add__(self, other: Matrix) -> Matrix:
        return assembled(self.shape, [(0, 0, self), (0, 0, other)])

    __radd__ = __add__

    def __neg__(self) -> Matrix:
        return SymbolicMatrix(self.shape, [(i, j, -value) for i, j, value in self.formulas])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SymbolicMatrix):
            return False
        return (self.shape, self.formulas) == (other.shape, other.formulas)

    def __hash__(self) -> int:
        return hash((self.shape, self.nonzeros))


def formulas_of(matrix: Matrix) -> list[Entry]:
    """The nonzero entries of any matrix, as (row, column, SymPy expression)."""
    if isinstance(matrix, SymbolicMatrix):
        return matrix.formulas
    return [(i, j, sympy.Rational(v.numerator, v.denominator)) for i, j, v in matrix.entries()]


def gathered(shape: tuple[int, int], entries: Iterable[Entry]) -> Matrix:
    """Entries at one place add up. If all are rational, the matrix is an ordinary one."""
    terms = defaultdict(list)
    for row, column, value in entries:
        terms[row, column].append(value)
    sums = ((*place, sympy.Add(*terms[place])) for place in sorted(terms))
    kept = [entry for entry in sums if entry[2] != 0]
    if all(value.is_Rational for _, _, value in kept):
        return Matrix.ordered(shape, [(i, j, to_fraction(value)) for i, j, value in kept])
    return SymbolicMatrix(shape, kept)


def from_table(table: NDArray[Any]) -> Matrix:
    if table.ndim != 2:
        raise InputError(f"A matrix needs rows of one length, not the shape {table.shape}.")
    return gathered((len(table), table.shape[1]), ((i, j, weight(v)) for (i, j), v in np.ndenumerate(table)))


def assembled(shape: tuple[int, int], blocks: Iterable[tuple[int, int, Matrix]]) -> Matrix:
    placed = ((top + i, left + j, v) for top, left, block in blocks for i, j, v in formulas_of(block))
    return gathered(shape, placed)


def weight(value: Any) -> Expr:
    """As an exact SymPy expression. A float is the binary number that it holds, as in any weight."""
    if not isinstance(value, sympy.Basic):
        return to_sympy(value if isinstance(value, Algebraic) else to_fraction(value))
    value = value.xreplace({number: sympy.Rational(number) for number in value.atoms(sympy.Float)})
    if not _is_weight(value):
        raise UnsupportedError(
            f"The weight {value!s:.60} is not a rational function of parameters and real algebraic numbers; "
            "make it a parameter of its own."
        )
    return value


def _is_weight(value: sympy.Basic) -> bool:
    if value.is_Pow and not value.exp.is_Integer:
        return bool(
            value.exp.is_Rational
            and value.is_number
            and _is_weight(value.base)
            and value.base.evalf().is_positive
        )
    if value.is_Add or value.is_Mul or value.is_Pow:
        return all(map(_is_weight, value.args))
    return bool(value.is_Symbol or value.is_Rational or (isinstance(value, sympy.CRootOf) and value.is_real))


def named_values(values: Mapping[Any, Any]) -> dict[str, Expr]:
    """By the parameters' names. A float means what it does in a domain: 0.1 is 1/10."""
    return {str(key): weight(plain_number(v) if isinstance(v, float) else v) for key, v in values.items()}


def substituted(formula: Expr, values: Mapping[str, Expr]) -> Expr:
    """From the leaves up, since SymPy would take 1/(1/0) for 0."""
    if formula.is_Symbol:
        return values.get(formula.name, formula)
    if not (formula.is_Add or formula.is_Mul or formula.is_Pow):
        return formula
    parts = [substituted(part, values) for part in formula.args]
    if formula.is_Pow and parts[1] < 0 and sympy.cancel(parts[0], extension=True) == 0:
        raise InputError(f"The denominator {formula.base} is 0 at these values; choose others.")
    return formula.func(*parts)


def _product(left: Matrix, right: Matrix) -> Matrix:
    if left.shape[1] != right.shape[0]:
        raise InputError(f"A matrix of shape {left.shape} cannot take {right.shape[0]} values.")
    if left.is_identity or right.is_identity:
        return right if left.is_identity else left
    rows = defaultdict(list)
    for row, column, value in formulas_of(right):
        rows[row].append((column, value))
    terms = ((i, k, a * b) for i, j, a in formulas_of(left) for k, b in rows[j])
    return gathered((left.shape[0], right.shape[1]), terms)
