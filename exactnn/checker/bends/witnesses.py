"""The three proofs that g has many pieces: triples, intervals, and a grid. docs/internals/format/pieces.md has them."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq

from ..domain import Part
from ..evidence import Evidence, Obligation
from ..points import Value, decided, sign
from ..reading import Json, fields, integer, items, number, numbers, require, well_formed, within
from ..targets.axes import axes_of
from ..targets.difference import Difference
from ..targets.suprema import rational
from .profile import Profile

_BATCH = 256  # triples in one obligation
_MAX_CELLS, _MAX_REACH = 2**16, 2**12
_TOO_SMALL = "The masses force too small an error."


class Bound(NamedTuple):
    """A function g with fewer pieces has more than this error, or at least it if not `strict`."""

    pieces: int
    error: fmpq
    norm: str
    continuous: bool
    relative: bool = False  # in the sup norm only
    strict: bool = True

    def passed_by(self, value: Value, weight: Value = 1) -> bool:
        return sign(value - self.error * weight) >= self.strict


def obligations(evidence: Evidence, function: Difference, bound: Bound, proof: Json) -> Iterator[Obligation]:
    kind, origin, direction, points, grid = fields(proof, "kind", "origin", "direction", points=[], grid=None)
    require(kind == "witnesses", "A proof of this kind cannot settle a claim of that kind.")
    f = Profile(function, numbers(origin, evidence.inputs), numbers(direction, evidence.inputs))
    witnesses = [numbers(witness, 3 if bound.norm == "sup" else 2) for witness in items(points)]
    require(all(a < b for witness in witnesses for a, b in pairwise(witness)), "A witness does not ascend.")
    if bound.pieces == 1:
        return
    require(bound.error >= 0, "The error is negative.")
    if grid is None:
        require(len(witnesses) >= bound.pieces - 1, "There are too few witnesses for so many pieces.")
        low, high = min(witness[0] for witness in witnesses), max(witness[-1] for witness in witnesses)
    else:
        ends, cells, reach, price = fields(grid, "ends", "cells", "reach", "price")
        (low, high), price = numbers(ends, 2), number(price)
        well_formed(bound.norm == "l1" and low < high and price > 0, "The grid does not suit the claim")
        within(integer(cells, 1), _MAX_CELLS, "cells")
        within(integer(reach, 1), _MAX_REACH, "cells in one step")
    inside = (_lies_in(f, part, low, high, bound.norm) for part in evidence.domain)
    require(any(inside), "The witnesses do not lie in the domain.")
    if bound.norm == "sup":
        for first in range(0, len(witnesses), _BATCH):
            yield partial(decided, partial(_check_triples, f, witnesses, first, bound))
        return
    # Beside a part of more dimensions, a segment has no volume.
    require(all(len(axes_of(part)) <= 1 for part in evidence.domain), "An L1 bound holds on segments only.")
    if grid is None:
        yield partial(decided, partial(_check_intervals, f, witnesses, bound))
    else:
        yield partial(decided, partial(_check_grid, f, low, high, cells, reach, price, bound))


def _lies_in(f: Profile, part: Part, low: fmpq, high: fmpq, norm: str) -> bool:
    """For an integral, the ends do not matter; but length is measured in the first parameter that varies."""
    first, last = part.parameters(f.point(low)), part.parameters(f.point(high))
    if norm == "sup" or first is None or last is None:
        return part.contains(f.point(low)) and part.contains(f.point(high))
    length = next((abs(b - a) for a, b in zip(first, last) if a != b), 0)
    in_closure = all(row.slack(end) >= 0 for row in part.rows for end in (first, last))
    return length == high - low and in_closure and part.contains(f.point((low + high) / 2))


def _check_triples(f: Profile, triples: list[list[fmpq]], first: int, bound: Bound) -> None:
    """If f(b) is off the chord by more than the errors allow, then g(b) is off its own, on the same side.

    So g breaks between a and c, and if it is continuous it has a kink of that sense there.
    """
    senses = {}
    for k in range(max(0, first - 1), min(len(triples), first + _BATCH)):
        (a, b, c), (fa, fb, fc) = triples[k], map(f, triples[k])
        share = (b - a) / (c - a)
        gap = fb - fa - (fc - fa) * share
        weight = abs(fb) + abs(fa) * (1 - share) + abs(fc) * share if bound.relative else 2
        require(
            bound.passed_by(abs(gap), weight) and sign(gap), f"A line comes within the error at witness {k}."
        )
        senses[k] = sign(gap)
        if k >= max(1, first):
            may_overlap = bound.continuous and senses[k] != senses[k - 1]
            before = triples[k - 1][2] <= c if may_overlap else triples[k - 1][2] <= a
            require(before and (k < 2 or triples[k - 2][2] <= a), "Two witnesses overlap.")


def _check_intervals(f: Profile, intervals: list[list[fmpq]], bound: Bound) -> None:
    """Let s be −1 on the middle half of an interval, and 1 on the rest. Then ∫ g·s = 0 if g is affine there.

    So ∫ |f − g| ≥ |∫ f·s| on each interval, except on those that hold one of the breakpoints of g.
    """
    require(all(left[1] <= right[0] for left, right in pairwise(intervals)), "Two witnesses overlap.")
    cuts = [t for a, b in intervals for t in (a, (3 * a + b) / 4, (a + 3 * b) / 4, b)]
    parts = f.integrals(cuts, _tolerance(bound, len(cuts)))
    masses = (abs(first - middle + last) for first, middle, last in zip(parts[::4], parts[1::4], parts[2::4]))
    least = sorted(mass if isinstance(mass, fmpq) else rational(mass.lower()) for mass in masses)
    require(bound.passed_by(sum(least[: len(least) - (bound.pieces - 2)])), _TOO_SMALL)


def _check_grid(f: Profile, low: fmpq, high: fmpq, cells: int, reach: int, price: fmpq, bound: Bound) -> None:
    """error + price · pieces is at least the cheapest way to cover the grid's points by pieces, in whole units."""
    count = 4 * cells
    parts = f.integrals([low + (high - low) * k / count for k in range(count + 1)], _tolerance(bound, count))
    first, last = (rational(arb(part).mid()) for part in (parts[0], parts[-1]))
    parts = [arb(part - first - (last - first) * k / count) for k, part in enumerate(parts)]  # masses stay
    unit = (rational(sum(map(arb.abs_upper, parts), arb()).upper()) + price) / 2**57
    parts, paid = [part / unit for part in parts], int((price / unit).floor())
    primitive = np.cumsum([0, *(int(rational(part.mid()).floor()) for part in parts)], dtype=np.int64)
    doubt = np.cumsum([0, *(2 + int(rational(part.rad()).floor()) for part in parts)], dtype=np.int64)

    # In step j, costs[i] bounds an affine function's error from point i to j, and start[i] all that is before.
    start, costs, ended = np.zeros(cells + 1, np.int64), np.zeros(cells + 1, np.int64), 0
    size = reach // 2 + 2
    recent = np.zeros((size, size), np.int64)  # recent[m % size, n] is the cost from m − n to m
    for j in range(cells + 1):
        i = np.arange(max(0, j - reach), j + 1)
        signed = primitive[4 * j] - 2 * primitive[i + 3 * j] + 2 * primitive[3 * i + j] - primitive[4 * i]
        costs[i], half = np.maximum(costs[i], abs(signed) - (doubt[4 * j] - doubt[4 * i])), (i + j) // 2
        backwards = np.maximum.accumulate(
            np.maximum(costs[i], recent[half % size, half - i] + costs[half])[::-1]
        )
        costs[i], recent[j % size, : len(i)] = backwards[::-1], backwards[:size]
        start[j] = ended + paid if j < reach else min(ended + paid, start[i[0]] + costs[i[0]])
        ended = int((start[i] + costs[i]).min())
    require(bound.passed_by((ended - paid * (bound.pieces - 1)) * unit), _TOO_SMALL)


def _tolerance(bound: Bound, count: int) -> fmpq:
    return (bound.error or fmpq(1, 2**30)) / (count << 22)
