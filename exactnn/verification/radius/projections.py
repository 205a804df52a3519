"""Guesses at the nearest point of another class, by projecting onto the boundary as it looks at each step."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from exactnn.branching.back_substitution import Layers
from exactnn.branching.constraint_rows import clamped
from exactnn.branching.enclosing_box import float_box
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Bounds, Point
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.job import Job

_RIVALS, _STEPS, _GUESSES = 12, 16, 4
_OVERSHOOTS = (1.0001, 1.01, 1.05, 1.25, 2, 8)


def guesses(
    layers: Layers, rows: Sequence[Inequality], centre: Point, box: Sequence[Bounds], norm: str, job: Job
) -> Iterator[Point]:
    """Points of the box at which some row on the outputs seems to hold, the nearest first."""
    origin = np.array([*map(nearest_float, centre)])[:, None]
    lower, upper = (ends[:, None] for ends in float_box(box))
    table, outputs = np.zeros((layers.size, len(rows))), layers.output.span
    constants = np.array([nearest_float(row.constant) for row in rows])
    for column, row in enumerate(rows):
        for index, factor in row.terms:
            table[outputs.start + index - layers.inputs, column] = factor
    found, sizes = [], []
    with np.errstate(all="ignore"):
        leading = np.argsort(-(layers.values(origin)[:, 0] @ table + constants))[:_RIVALS]
        table, constants, steps = table[:, leading], constants[leading], np.zeros((len(origin), len(leading)))
        for count in range(_STEPS):
            job.check_time()
            weights, rates = table.copy(), np.zeros_like(table)
            values = layers.values(origin + steps, rates)
            layers.along_active(weights, layers.output, rates)
            slopes = weights[: layers.inputs]
            needed = (slopes * steps).sum(axis=0) - (table * values).sum(axis=0) - constants
            room = np.where(slopes > 0, upper - origin, origin - lower)
            target = np.nan_to_num(np.sign(slopes) * _shortest(np.abs(slopes), needed, room, norm))
            steps += (target - steps) * 4 / (4 + count)
            points = np.clip(origin + np.hstack([scale * steps for scale in _OVERSHOOTS]), lower, upper)
            is_bad = (layers.values(points)[outputs].T @ table[outputs] + constants >= 0).any(axis=1)
            found.append(points[:, is_bad & np.isfinite(points).all(axis=0)])
            sizes.append(np.linalg.norm(found[-1] - origin, float(norm), axis=0))
    order = np.argsort(np.concatenate(sizes))
    for point in np.hstack(found).T[order[:: max(1, len(order) // _GUESSES)]].tolist():
        yield tuple(map(clamped, map(Fraction, point), box))


def _shortest(gains: Floats, needed: Floats, room: Floats, norm: str) -> Floats:
    """For each column, the least step within the room that gains what is needed, or as much as it can."""
    if norm == "1":  # the steepest inputs move first
        order = np.argsort(-gains, axis=0), np.arange(gains.shape[1])
        most, steps = np.nan_to_num(gains * room, posinf=np.inf)[order], np.zeros_like(gains)
        before = np.vstack([np.zeros_like(needed), most[:-1].cumsum(axis=0)])
        steps[order] = np.nan_to_num(np.clip(needed - before, 0, most) / gains[order])
        return steps
    shares, scale = gains if norm == "2" else np.ones_like(gains), np.zeros_like(needed)
    for _ in range(4):  # Newton's method: the gain is concave in the scale
        steps = np.minimum(scale * shares, room)
        rate = (gains * shares * (steps < room)).sum(axis=0)
        scale += np.where(rate > 0, np.maximum(needed - (gains * steps).sum(axis=0), 0) / rate, 0)
    return np.minimum(scale * shares, room)
