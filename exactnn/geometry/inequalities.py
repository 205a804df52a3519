"""Linear inequalities over numbered variables, and their and/or/not combinations.

In a claim about a network with n inputs, variable i < n is input i and variable n + k is output k.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from exactnn.errors import LimitError
from exactnn.numbers.text import show

MAX_ALTERNATIVES = 200_000  # in a disjunctive normal form
MAX_NORMAL_FORM = 20_000_000  # inequalities in all its alternatives together

Names = Callable[[int], str]


@dataclass(frozen=True, repr=False)
class Inequality:
    """constant + Σ coefficient · variable ≥ 0, or > 0 if strict. Terms are nonzero and ascending."""

    terms: tuple[tuple[int, Fraction], ...]
    constant: Fraction
    strict: bool = False

    @classmethod
    def of(cls, coefficients: Mapping[int, Fraction], constant: Fraction, strict: bool = False) -> Inequality:
        terms = tuple(sorted((index, value) for index, value in coefficients.items() if value))
        return cls(terms, constant, strict)

    def slack(self, point: Sequence[Fraction]) -> Fraction:
        return sum((value * point[index] for index, value in self.terms), self.constant)

    def holds(self, point: Sequence[Fraction]) -> bool:
        slack = self.slack(point)
        return slack > 0 if self.strict else slack >= 0

    def __invert__(self) -> Inequality:
        return Inequality(tuple((i, -value) for i, value in self.terms), -self.constant, not self.strict)

    def __repr__(self) -> str:
        return f"<Inequality {self.text(lambda index: f'x{index}', exact=False)}>"

    def as_equality(self) -> tuple[Inequality, Inequality]:
        """The two closed inequalities that together say that the left side is 0."""
        return Inequality(self.terms, self.constant), ~Inequality(self.terms, self.constant, strict=True)

    def text(self, names: Names, exact: bool = True) -> str:
        is_turned = bool(self.terms) and self.terms[0][1].numerator < 0
        left = "".join(_term(value, is_turned, names(index), exact) for index, value in self.terms)
        relation = ("<" if is_turned else ">") + ("" if self.strict else "=")
        right = self.constant if is_turned else -self.constant
        return f"{left.removeprefix(' + ') or 0} {relation} {show(right, exact)}"


@dataclass(frozen=True)
class And:
    """True if it has no parts."""

    parts: tuple[Formula, ...]

    def holds(self, point: Sequence[Fraction]) -> bool:
        return all(part.holds(point) for part in self.parts)

    def __invert__(self) -> Or:
        return Or(tuple(~part for part in self.parts))

    def text(self, names: Names, exact: bool = True) -> str:
        return _joined(" and ", self.parts, names, exact) or "0 <= 0"


@dataclass(frozen=True)
class Or:
    """False if it has no parts."""

    parts: tuple[Formula, ...]

    def holds(self, point: Sequence[Fraction]) -> bool:
        return any(part.holds(point) for part in self.parts)

    def __invert__(self) -> And:
        return And(tuple(~part for part in self.parts))

    def text(self, names: Names, exact: bool = True) -> str:
        return _joined(" or ", self.parts, names, exact) or "0 < 0"


Formula = Inequality | And | Or


def inequalities(formula: Formula) -> Iterator[Inequality]:
    if isinstance(formula, Inequality):
        yield formula
    else:
        for part in formula.parts:
            yield from inequalities(part)


def conjuncts(formula: Formula) -> Iterator[Formula]:
    """The parts that must all hold."""
    if isinstance(formula, And) or (not isinstance(formula, Inequality) and len(formula.parts) == 1):
        for part in formula.parts:
            yield from conjuncts(part)
    else:
        yield formula


def alternatives(formula: Formula) -> list[tuple[Inequality, ...]]:
    """The disjunctive normal form: the formula holds where all inequalities of some alternative do."""
    count, size = normal_form_size(formula)
    if count > MAX_ALTERNATIVES or size > MAX_NORMAL_FORM:
        raise LimitError(
            f"The formula expands to more than {MAX_ALTERNATIVES:,} alternatives or "
            f"{MAX_NORMAL_FORM:,} comparisons; split it into several claims."
        )
    return _expanded(formula)


def variable_names(inputs: int, outputs: int = 0) -> Names:
    """x0, x1, …, y0, y1, …, without the number where there is only one."""

    def name(index: int) -> str:
        if index < inputs:
            return "x" if inputs == 1 else f"x{index}"
        return "y" if outputs == 1 else f"y{index - inputs}"

    return name


def normal_form_size(formula: Formula) -> tuple[int, int]:
    """Its alternatives, up to just past the limit, and its inequalities."""
    if isinstance(formula, Inequality):
        return 1, 1
    sizes = [normal_form_size(part) for part in formula.parts]
    if isinstance(formula, Or):
        return sum(count for count, _ in sizes), sum(size for _, size in sizes)
    count, size = 1, 0
    for part_count, part_size in sizes:
        count, size = count * part_count, size * part_count + part_size * count
        if count > MAX_ALTERNATIVES or part_count > MAX_ALTERNATIVES:
            return MAX_ALTERNATIVES + 1, size
    return count, size


def _expanded(formula: Formula) -> list[tuple[Inequality, ...]]:
    if isinstance(formula, Inequality):
        return [(formula,)]
    parts = [_expanded(part) for part in formula.parts]
    if isinstance(formula, Or):
        return [alternative for part in parts for alternative in part]
    expanded = [tuple(inequality for part in parts if len(part) == 1 for inequality in part[0])]
    for part in parts:
        if len(part) != 1:
            expanded = [first + second for first in expanded for second in part]
    return expanded


def _term(coefficient: Fraction, is_turned: bool, name: str, exact: bool) -> str:
    factor = "" if coefficient in (1, -1) else f"{show(abs(coefficient), exact)}*"
    return f" {'-' if (coefficient.numerator > 0) == is_turned else '+'} {factor}{name}"


def _joined(word: str, parts: Iterable[Formula], names: Names, exact: bool) -> str:
    texts = ((part.text(names, exact), isinstance(part, Inequality)) for part in parts)
    return word.join(text if bare else f"({text})" for text, bare in texts)
