"""Trees of halved boxes that cover a domain, on each leaf of which the difference is small enough."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import inf

import numpy as np
from flint import fmpq

from ..domain import Part, Row
from ..evidence import Evidence, Obligation
from ..maps import combined
from ..reading import (
    MAX_TERMS,
    Array,
    Json,
    exact,
    fields,
    flag,
    floats,
    indices,
    integer,
    items,
    numbers,
    require,
    well_formed,
    within,
)
from ..words import domain_text
from .forms import TINY, Affine, E, Namer, interval, nearest, outward
from .twins import Layers, Partner, Twins

_MAX_ENTRIES = 1 << 26  # symbols times units, for one box
_BATCH_ENTRIES = 1 << 19
_LEAVES = 4096  # in one obligation


def difference_obligations(
    evidence: Evidence, pairs: Sequence[tuple[int, int]], bound: fmpq, proof: Json
) -> Iterator[Obligation]:
    _, swapped, partners, symbols, trees = fields(proof, "kind", "swapped", "partners", "symbols", "trees")
    way = -1 if flag(swapped) else 1
    network, copy = map(Layers, evidence.networks[::way])
    read = [None if p is None else _partner(p, len(network.units)) for p in items(partners, len(copy.units))]
    twins = Twins(network, copy, read, [pair[::way] for pair in pairs])
    return tree_obligations(evidence, evidence.domain, twins, bound, symbols, trees)


def _partner(data: Json, count: int) -> Partner:
    number, *factors = items(data, 3)
    scale, gain = map(nearest, numbers(factors))
    well_formed(all(2.0**-400 < factor < 2.0**400 for factor in (scale, gain)), "A scale is out of range")
    return integer(number, 0, count), scale, gain


def tree_obligations(
    evidence: Evidence, needed: Iterable[Part], twins: Twins, bound: fmpq, symbols: Json, trees: Json
) -> Iterator[Obligation]:
    size = twins.network.size + twins.copy.size + 2 * evidence.inputs
    within(min(integer(symbols, 1), size) * size, max(_MAX_ENTRIES, size), "symbols times units")
    covered, batch = set(), max(1, _BATCH_ENTRIES // (min(symbols, size) * size))
    for tree in items(trees):
        number, rows, sums, stored, axes = fields(tree, "part", "rows", "sums", "box", "axes")
        dimension, _, corners = evidence.domain[integer(number, 0, len(evidence.domain))]
        part, ends = Part(dimension, evidence.rows(rows, dimension), corners), floats(stored, 8)
        well_formed(len(ends) == 2 * dimension > 0 and np.isfinite(ends).all(), "A box does not fit")
        covered.add((corners, frozenset(part.rows)))
        well_formed(len(items(sums)) <= 2 * dimension, "A box has too many sums")
        implied = [_sum(part, own) for own in sums]
        if (box := _box_around(part._replace(rows=(*part.rows, *implied)))) is None:
            continue
        for (a, b), low, high in zip(box, *ends.reshape(2, -1).tolist()):
            require(
                a is not None and b is not None and exact(low) <= a and b <= exact(high),
                "A box is too small.",
            )
        within(len(items(axes)) * dimension, MAX_TERMS, "terms")
        lows, highs = _leaves(ends[:dimension], ends[dimension:], axes)
        check = partial(_check_leaves, part, twins, bound, symbols, batch)
        yield from (
            partial(check, lows[k : k + _LEAVES], highs[k : k + _LEAVES])
            for k in range(0, len(lows), _LEAVES)
        )
    for part in needed:
        if (part.corners, frozenset(part.rows)) not in covered:
            require(_box_around(part) is None, f"No tree covers {domain_text([part], False)}.")


def _sum(part: Part, data: Json) -> Row:
    """Of multiples of its rows."""
    places, multipliers = items(data, 2)
    rows = [part.rows[k] for k in indices(places, len(part.rows))]
    shares = numbers(multipliers, len(rows))
    require(all(share >= 0 for share in shares), "A multiplier is negative.")
    within(sum(len(row.terms) for row in rows) * part.dimension, MAX_TERMS, "terms")
    parameters = part._replace(corners=None).inputs()
    return Row.of(combined((share, row.form(parameters)) for share, row in zip(shares, rows)), False)


def _box_around(part: Part) -> list[list[fmpq | None]] | None:
    """Its bounds, and missing ones from the rows whose other terms are bounded. None if it is plainly empty."""
    box, has_grown = [[*ends] for ends in part.bounds()], True
    while has_grown:
        has_grown = False
        for row in part.rows:
            tops = {k: c * top for k, c in row.terms if (top := box[k][c > 0]) is not None}
            most = sum(tops.values(), row.constant)
            if len(tops) == len(row.terms) and (most < 0 or (most == 0 and row.strict)):
                return None
            for k, c in row.terms:
                if box[k][c < 0] is None and len(tops) + (k not in tops) == len(row.terms):
                    box[k][c < 0], has_grown = (tops.get(k, 0) - most) / c, True
    return box


def _leaves(low: Array, high: Array, axes: Json) -> tuple[Array, Array]:
    pending, leaves = [(low, high)], []
    for axis in axes:
        require(pending, "A tree goes on after its last leaf.")
        low, high = pending.pop()
        if integer(axis, -1, len(low)) < 0:
            leaves.append((low, high))
            continue
        above, below = low.copy(), high.copy()
        above[axis] = below[axis] = min(max(low[axis] / 2 + high[axis] / 2, low[axis]), high[axis])
        pending += [(above, high), (low, below)]
    require(not pending, "A tree leaves a box out.")
    return np.array([low for low, _ in leaves]), np.array([high for _, high in leaves])


@np.errstate(all="ignore")
def _check_leaves(
    part: Part, twins: Twins, bound: fmpq, symbols: int, batch: int, lows: Array, highs: Array
) -> None:
    for row in (row for row in part.rows if len(row.terms) > 1):
        places, weights = [k for k, _ in row.terms], np.array([nearest(c) for _, c in row.terms])
        tops = np.where([c > 0 for _, c in row.terms], highs[:, places], lows[:, places])
        size = np.abs(tops) @ (np.abs(weights) + TINY) + abs(constant := nearest(row.constant))
        is_outside = tops @ weights + constant < -(2 * (len(places) + 4) * E * size + TINY)
        lows, highs = lows[~is_outside], highs[~is_outside]
    chart = part.corners and Affine(part.inputs(), [1, 1 + part.dimension])
    for start in range(0, len(lows), batch):
        low, high = lows[start : start + batch], highs[start : start + batch]
        named = Namer(symbols, len(low))
        t = named(interval(low, high))
        found = twins.bounds(chart([t]) if chart else t, named)
        worst = found.max()
        require(worst <= outward(bound, -inf), f"On one box the difference is only bounded by {worst:.6g}.")
