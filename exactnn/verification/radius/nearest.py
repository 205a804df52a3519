"""The point of one affine piece that is nearest to a centre, exactly, in the norm inf, 1 or 2."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from flint import fmpq

from exactnn.analysis.affine_piece import AffinePiece, widest
from exactnn.branching.exact_lp import Exact, zeros
from exactnn.geometry.ball import nearest_point
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Bounds, Point, Polytope
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.job import Job

_AT_ONCE = 24  # walls that join the program in one round


def distance_power(point: Point, centre: Point, norm: str) -> Fraction:
    """The distance, or in the 2-norm its square."""
    sizes = [abs(x - c) for x, c in zip(point, centre)]
    return max(sizes) if norm == "inf" else sum((size ** int(norm) for size in sizes), Fraction())


def nearest_in(
    piece: AffinePiece,
    part: Polytope,
    rows: Sequence[Inequality],
    centre: Point,
    start: Point,
    norm: str,
    job: Job,
) -> Point:
    """Within the closure of the piece, of the part, and of rows on inputs and outputs, as `start` is.

    Few walls matter, so each joins the program only once a solution has crossed it.
    """
    forms, point, walls = [*map(piece.row_form, rows)], centre, [*piece.walls()]
    while True:
        job.check_time()
        if norm == "2":
            point = nearest_point(centre, [[form[-1], *form[:-1]] for form in forms], start, job)
        else:
            point = _by_program(forms, centre, part.bounds, norm, job)
        if outside := [row for row in part.constraints if row.slack(point) < 0]:
            forms += map(piece.row_form, outside)
            continue
        arguments = piece.arguments(point)
        slacks = [(wall.sign * (arguments[wall.node][wall.unit] - wall.end), wall) for wall in walls]
        if not (crossed := sorted(pair for pair in slacks if pair[0] < 0)):
            return point
        forms += (piece.wall_form(wall) for _, wall in crossed[:_AT_ONCE])


def _by_program(
    forms: Sequence[Exact], centre: Point, bounds: Sequence[Bounds], norm: str, job: Job
) -> Point:
    """The point is centre + s / λ, for s in the unit ball and the greatest λ. So a cube costs no rows.

    In the 1-norm s is u − v, with Σ (u + v) ≤ 1. Where the centre lies on a bound, s cannot go beyond that.
    """
    size, table = len(centre), np.array(forms, object).reshape(-1, len(centre) + 1)
    weights = table[:, :-1]
    heights = table[:, -1] + weights @ np.array([*map(to_fmpq, centre)], object)
    if (heights >= 0).all():
        return centre
    cap = min(np.abs(own).sum() / -height for own, height in zip(weights, heights) if height < 0)
    room = [(Fraction(low != c), Fraction(high != c)) for (low, high), c in zip(bounds, centre)]
    box: list[Bounds] = [(-down, up) for down, up in room]
    if norm == "1":
        weights = np.hstack([weights, -weights])
        box = [(Fraction(), ends[side]) for side in (1, 0) for ends in room]
    own = zeros(2, len(box) + 2)
    own[0, :-2], own[0, -1], own[1, -2] = fmpq(-(norm == "1")), fmpq(1), fmpq(1)
    table = np.vstack([np.column_stack([weights, heights, zeros(len(heights))]), own])
    judged = [False] * (len(table) - 1) + [True]
    found, _ = widest(table, judged, [*box, (Fraction(), None)], to_fraction(cap), job)
    assert found is not None and found[-1] > 0, "the start meets all forms"
    steps = (found[:size] - found[size:-1] if norm == "1" else found[:size]) / found[-1]
    return tuple(c + to_fraction(step) for c, step in zip(centre, steps))
