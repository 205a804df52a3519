"""Inequalities, and the convex parts of a domain."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flint import fmpq, fmpq_mat

from .maps import ONE, Form, combined
from .reading import Json, flag, indices, items, number, numbers, well_formed

Point = Sequence[fmpq]


class Row(NamedTuple):
    """constant + Σ coefficient · variable ≥ 0, or > 0. Its variables count from 0, in ascending order."""

    terms: tuple[tuple[int, fmpq], ...]
    constant: fmpq
    strict: bool = False

    @classmethod
    def of(cls, form: Form, strict: bool) -> "Row":
        """With this left side."""
        return cls(tuple((k - 1, form[k]) for k in sorted(form) if k), form.get(0, fmpq()), strict)

    def negated(self) -> "Row":
        return Row(tuple((k, -c) for k, c in self.terms), -self.constant, not self.strict)

    def slack(self, values: Point) -> fmpq:
        return sum((c * values[k] for k, c in self.terms), self.constant)

    def holds(self, values: Point) -> bool:
        return self.slack(values) > 0 if self.strict else self.slack(values) >= 0

    def is_within(self, variables: int) -> bool:
        return not self.terms or self.terms[-1][0] < variables

    def shifted(self, count: int) -> "Row":
        """With so many new variables in front."""
        return self._replace(terms=tuple((count + k, c) for k, c in self.terms))

    def form(self, variables: Sequence[Form]) -> Form:
        """Its left side, where each variable is a form."""
        return combined([(self.constant, ONE), *((c, variables[k]) for k, c in self.terms)])


def read_row(data: Json) -> Row:
    variables, coefficients, constant, strict = items([*data, False] if len(items(data)) == 3 else data, 4)
    terms = dict(zip(indices(variables, 2**40), numbers(coefficients, len(variables))))
    well_formed(len(terms) == len(variables), "A row has a variable twice")
    return Row(tuple(sorted(term for term in terms.items() if term[1])), number(constant), flag(strict))


class Part(NamedTuple):
    """The parameters t that satisfy the rows. They are the inputs, or stand for P0 + Σ t_i (P_i − P0)."""

    dimension: int
    rows: tuple[Row, ...]
    corners: tuple[tuple[fmpq, ...], ...] | None = None  # P0 … Pk

    def inputs(self) -> list[Form]:
        """As forms in 1 and the parameters."""
        if self.corners is None:
            return [{1 + k: fmpq(1)} for k in range(self.dimension)]
        columns = ([first, *(x - first for x in others)] for first, *others in zip(*self.corners))
        return [{k: value for k, value in enumerate(column) if value} for column in columns]

    def cut(self, rows: Iterable[Row]) -> "Part":
        """By rows on the inputs."""
        if self.corners is not None:
            inputs = self.inputs()
            rows = [Row.of(row.form(inputs), row.strict) for row in rows]
        return self._replace(rows=(*self.rows, *rows))

    def bounds(self) -> list[tuple[fmpq | None, fmpq | None]]:
        """For each parameter, the tightest among the rows on it alone, taken as closed."""
        ends: list[tuple[list[fmpq], list[fmpq]]] = [([], []) for _ in range(self.dimension)]
        for row in self.rows:
            for k, c in row.terms if len(row.terms) == 1 else ():
                ends[k][c < 0].append(-row.constant / c)
        return [(max(lows, default=None), min(highs, default=None)) for lows, highs in ends]

    def parameters(self, point: Point) -> Point | None:
        """Those that stand for this input, if any do."""
        if self.corners is None:
            return point
        rows = [[x - first for x in others] for first, *others in zip(*self.corners, point)]
        echelon, _ = fmpq_mat(rows).rref()
        found = [echelon[k, self.dimension] for k in range(self.dimension)]
        return found if all(sum(a * t for a, t in zip(row, found)) == row[-1] for row in rows) else None

    def contains(self, point: Point) -> bool:
        return (t := self.parameters(point)) is not None and all(row.holds(t) for row in self.rows)
