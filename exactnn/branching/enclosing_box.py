"""A box around a polytope, with the steps that prove its ends."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from exactnn.branching.contradictions import contradiction
from exactnn.branching.proof import Number, Step
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Bounds, Polytope
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import float_above, float_below
from exactnn.runtime.job import Job

Box = Sequence[Bounds]
Ends = list[list[Fraction | None]]
End = tuple[int, int, Fraction, dict[int, Number]]  # sign · input ≤ value, by these multipliers of the rows


def enclosing_box(polytope: Polytope) -> tuple[Box, list[Step]]:
    """The polytope's bounds, with missing ones taken from its other constraints."""
    box, steps = [list(ends) for ends in polytope.bounds], list[Step]()
    known = -1
    while known < len(steps) and any(None in ends for ends in box):
        known = len(steps)
        for ends in (_ends_by_one_row, _end_by_several_rows):
            for index, sign, value, multipliers in ends(polytope.constraints, box):
                other = box[index][sign < 0]
                value = value if other is None else max(value, sign * other)
                box[index][sign > 0] = sign * value
                steps.append(("bound", index, sign, value, (multipliers, {})))
            if known < len(steps):
                break
    return [(low, high) for low, high in box], steps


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


def _end_by_several_rows(rows: Sequence[Inequality], box: Ends) -> Iterator[End]:
    """The first missing end, unless a ray of the polytope goes that way. By Farkas's lemma, rows then add up to it."""
    if all(len(row.terms) <= 1 for row in rows):
        return
    index = next(k for k, ends in enumerate(box) if None in ends)
    sign, zero = -1 if box[index][0] is None else 1, Fraction(0)
    ray = [*(Inequality(row.terms, zero) for row in rows), Inequality(((index, Fraction(sign)),), zero, True)]
    if (found := contradiction(ray, Job(workers=1))) and (scale := found.pop(len(rows), 0)):
        shares = {number: Fraction(value) / Fraction(scale) for number, value in found.items()}
        yield index, sign, sum((share * rows[k].constant for k, share in shares.items()), zero), {**shares}


def float_box(box: Box) -> tuple[Floats, Floats]:
    """Rounded outwards."""
    return (
        np.array([-math.inf if low is None else float_below(low) for low, _ in box]),
        np.array([math.inf if high is None else float_above(high) for _, high in box]),
    )
