"""Many cases that differ only in their boxes, as one case whose alternatives have these bounds as rows."""

from collections.abc import Sequence

from exactnn.engine import Case
from exactnn.geometry.polytope import Polytope

MANY_CASES = 64
_FEW_INPUTS = 32  # with more, splits of the inputs tighten little
_MODERATE = 200  # bits, beyond which the checker's doubles cannot place a box


def joined(cases: Sequence[Case]) -> Case | None:
    """On the smallest box around them all. None if they are few, or differ in more than that."""
    polytopes = [case.polytope for case in cases]
    if len(cases) < MANY_CASES or polytopes[0].dimension > _FEW_INPUTS:
        return None
    if any(polytope.corners is not None for polytope in polytopes):
        return None
    ends = [end for polytope in polytopes for pair in polytope.bounds for end in pair]
    if not all(
        end is not None and abs(end.numerator.bit_length() - end.denominator.bit_length()) < _MODERATE
        for end in ends
    ):
        return None
    cuts = [row for row in polytopes[0].constraints if len(row.terms) != 1]
    if any({row for row in polytope.constraints if len(row.terms) != 1} != {*cuts} for polytope in polytopes):
        return None
    spans = ([*zip(*own)] for own in zip(*(polytope.bounds for polytope in polytopes)))
    strict = (row for row in polytopes[0].constraints if row.strict and len(row.terms) == 1)
    cuts += [row for row in strict if all(row in polytope.constraints for polytope in polytopes)]
    hull = Polytope.box([(min(lows), max(highs)) for lows, highs in spans]).cut(cuts)
    shared, alternatives = {*hull.constraints}, []
    for polytope, own in cases:
        bounds = tuple(row for row in polytope.constraints if row not in shared)
        alternatives += [(*bounds, *rows) for rows in own]
    return Case(hull, tuple(alternatives))
