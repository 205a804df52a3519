"""A box around a polytope, with the steps that prove its ends."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache

import numpy as np

from exactnn.branching.contradictions import MAX_ROWS, entangled, tabulated, widest_margin
from exactnn.branching.exact_lp import Simplex, Unbounded, Vertex
from exactnn.branching.proof import Number, Step
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Bounds, Polytope
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import float_above, float_below, to_fraction

Box = Sequence[Bounds]
Ends = list[list[Fraction | None]]
End = tuple[int, int, Fraction, dict[int, Number]]  # sign · input ≤ value, by these multipliers of the rows


def enclosing_box(polytope: Polytope) -> tuple[Box, list[Step]]:
    """The polytope's bounds, with missing ones taken from its other constraints."""
    box, steps = [list(ends) for ends in polytope.bounds], list[Step]()
    while _is_open(box) and (more := _taken(_ends_by_one_row(polytope.constraints, box), box)):
        steps += more
    if _is_open(box) and (least := _ends_by_all_rows(polytope.constraints, polytope.bounds)):
        box = [list(ends) for ends in polytope.bounds]
        steps = _taken(least, box)
    return [(low, high) for low, high in box], steps


def sums_of_rows(steps: Iterable[Step]) -> list[dict[int, Fraction]]:
    """The multipliers behind the ends that no single row gives."""
    return [multipliers for *_, (multipliers, _) in steps if len(multipliers) > 1]


def _is_open(box: Ends) -> bool:
    return any(None in ends for ends in box)


def _taken(found: Iterable[End], box: Ends) -> list[Step]:
    """Puts the ends into the box. Those of an empty polytope are kept from crossing."""
    steps = list[Step]()
    for index, sign, value, multipliers in found:
        other = box[index][sign < 0]
        value = value if other is None else max(value, sign * other)
        box[index][sign > 0] = sign * value
        steps.append(("bound", index, sign, value, (multipliers, {})))
    return steps


def _ends_by_one_row(rows: Sequence[Inequality], box: Ends) -> Iterator[End]:
    """A row bounds an input if its other inputs are bounded."""
    for number, row in enumerate(rows):
        tops = {index: box[index][factor > 0] for index, factor in row.terms}
        missing = {index for index, top in tops.items() if top is None}
        shares = {index: factor * (tops[index] or 0) for index, factor in row.terms}
        total = sum(shares.values(), row.constant)
        for index, factor in row.terms:
            if box[index][factor < 0] is None and missing <= {index}:
                size = abs(factor)
                yield index, 1 if factor < 0 else -1, (total - shares[index]) / size, {number: 1 / size}


@lru_cache(maxsize=32)
def _ends_by_all_rows(rows: tuple[Inequality, ...], bounds: tuple[Bounds, ...]) -> tuple[End, ...]:
    """The missing ends of the least box, each by a linear program. None at all if one of them is infinite."""
    kept = entangled(rows)
    variables = sorted({index for k in kept for index, _ in rows[k].terms})
    missing = [(k, sign) for k, ends in enumerate(bounds) for sign in (-1, 1) if ends[sign > 0] is None]
    if not len(variables) < len(kept) <= MAX_ROWS or any(k not in variables for k, _ in missing):
        return ()
    table, constants = tabulated([rows[k] for k in kept], variables)
    start, _ = widest_margin(table, constants, [True] * len(kept), lambda: None)
    # An empty polytope is widened until it has a point. The multipliers of a larger one bound it too.
    widened, found = constants - min(start[-1], 0), list[End]()
    for index, sign in missing:
        order = np.argsort([k == index for k in variables], kind="stable")  # the objective comes last
        program = Simplex(table[:, order] * sign, widened, [(None, None)] * len(variables))
        try:
            _, duals = program.optimum(Vertex(start[order] * sign, [], []), lambda: None)
        except Unbounded:
            return ()
        shares: dict[int, Number] = {k: to_fraction(dual) for k, dual in zip(kept, duals) if dual}
        found.append((index, sign, to_fraction(duals @ constants), shares))
    return tuple(found)


def float_box(box: Box) -> tuple[Floats, Floats]:
    """Rounded outwards."""
    return (
        np.array([-math.inf if low is None else float_below(low) for low, _ in box]),
        np.array([math.inf if high is None else float_above(high) for _, high in box]),
    )
