"""A formula as a union of polytopes, where its normal form would be vast and nearly all of that empty."""

from collections.abc import Iterable
from typing import NamedTuple

from exactnn.geometry.inequalities import And, Formula, Inequality, alternatives, normal_form_size

FEW_ALTERNATIVES = 1_000  # up to which the normal form is simply expanded
_MAX_PARTS, _MAX_STEPS = 20_000, 3_000_000


class _Part(NamedTuple):
    bounds: dict[tuple[int, bool], Inequality]  # ±x + constant ≥ 0, by x and whether it is a lower bound
    others: tuple[Inequality, ...]


class _TooMany(Exception):
    pass


def convex_parts(formula: Formula) -> list[tuple[Inequality, ...]]:
    """Like `alternatives`, but bounds on single variables are merged, and a part is dropped once they cross.

    So a square without the strips of a grid has one part for each tile.
    """
    if normal_form_size(formula)[0] <= FEW_ALTERNATIVES:
        return alternatives(formula)
    try:
        parts = _Cutter().cut([_Part({}, ())], _scaled(formula))
    except _TooMany:
        return alternatives(formula)
    return list(dict.fromkeys((*part.bounds.values(), *part.others) for part in parts))


def _scaled(formula: Formula) -> Formula:
    """With the coefficient ±1 in each bound."""
    if not isinstance(formula, Inequality):
        return type(formula)(tuple(map(_scaled, formula.parts)))
    size = abs(formula.terms[0][1]) if len(formula.terms) == 1 else 1
    return Inequality(tuple((k, c / size) for k, c in formula.terms), formula.constant / size, formula.strict)


class _Cutter:
    def __init__(self) -> None:
        self.steps = 0

    def cut(self, parts: list[_Part], formula: Formula) -> list[_Part]:
        """A part on which the formula plainly holds comes back as the same object."""
        self.steps += len(parts)
        if len(parts) > _MAX_PARTS or self.steps > _MAX_STEPS:
            raise _TooMany
        if isinstance(formula, Inequality):
            return [new for part in parts if (new := _within(part, formula))]
        if isinstance(formula, And):
            for conjunct in formula.parts:
                parts = self.cut(parts, conjunct)
            return parts
        return [new for part in parts for new in self._either(part, formula.parts)]

    def _either(self, part: _Part, formulas: Iterable[Formula]) -> list[_Part]:
        pieces = [piece for formula in formulas for piece in self.cut([part], formula)]
        return [part] if any(piece is part for piece in pieces) else pieces


def _within(part: _Part, row: Inequality) -> _Part | None:
    if not row.terms:
        return part if row.holds(()) else None
    if len(row.terms) > 1:
        return part if row in part.others else part._replace(others=(*part.others, row))
    [(variable, sign)] = row.terms
    same, opposite = (part.bounds.get((variable, is_lower)) for is_lower in (sign > 0, sign < 0))
    if same and (same.constant, not same.strict) <= (row.constant, not row.strict):
        return part
    if opposite and (-opposite.constant, opposite.strict or row.strict) > (row.constant, False):
        return None
    return part._replace(bounds=part.bounds | {(variable, sign > 0): row})
