"""Rows joined by "and" and "or"."""

from typing import Any

from .domain import Row
from .evidence import Evidence
from .reading import Json, within
from .words import Names, row_text

Formula = Row | tuple[Any, ...]  # or ("and" | "or", *formulas)


def read_formula(data: Json, evidence: Evidence, variables: int, depth: int = 0) -> Formula:
    within(depth, 200, "levels in a formula")
    match data:
        case ["and" | "or" as word, *parts]:
            return word, *(read_formula(part, evidence, variables, depth + 1) for part in parts)
    return evidence.rows([data], variables)[0]


def alternatives(formula: Formula, evidence: Evidence) -> list[tuple[Row, ...]]:
    """The formula holds just where all rows of some alternative do."""
    if isinstance(formula, Row):
        return [(formula,)]
    parts = [alternatives(part, evidence) for part in formula[1:]]
    if formula[0] == "or":
        return [alternative for part in parts for alternative in part]
    found = [tuple(row for part in parts if len(part) == 1 for row in part[0])]
    for part in (part for part in parts if len(part) != 1):
        evidence.spend(len(part) * sum(len(rows) + 8 for rows in found) + len(found) * sum(map(len, part)))
        found = [first + second for first in found for second in part]
    return found


def negation_text(formula: Formula, names: Names, exact: bool) -> str:
    if isinstance(formula, Row):
        return row_text(formula.negated(), names, exact)
    texts = [
        ("{}" if isinstance(f, Row) else "({})").format(negation_text(f, names, exact)) for f in formula[1:]
    ]
    return " or ".join(texts) or "0 < 0" if formula[0] == "and" else " and ".join(texts) or "0 <= 0"
