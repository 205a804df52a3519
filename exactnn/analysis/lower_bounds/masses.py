"""Lower bounds in L1, from the mass of an interval: an error that every affine function has on it.

docs/reference/functions.md has the arguments.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq
from numpy.typing import NDArray

from exactnn.analysis.lower_bounds.line_profiles import Curve, Polyline, lower_end, middle, power_of_two
from exactnn.runtime.job import Job

Integers = NDArray[np.int64]

MAX_CELLS = 2**14
_CELLS_A_PIECE = 56  # each breakpoint wastes one cell
_LEAST_CELLS = 2**11
_SAFETY = 1 - fmpq(1, 2**16)  # the checker's integrals round in their own way


class Grid(NamedTuple):
    """Any function has error + price · pieces ≥ total, as a dynamic programme on equal cells shows."""

    low: fmpq
    high: fmpq
    cells: int
    reach: int  # the most cells that the programme takes in one step
    price: fmpq
    total: fmpq

    def least_pieces(self, error: fmpq) -> int:
        return max(1, int(((self.total - error) / self.price).ceil()))

    def least_error(self, pieces: int) -> fmpq:
        return max(fmpq(0), self.total - self.price * pieces)


def grids(curve: Polyline | Curve, error: fmpq, job: Job, budget: int | None = None) -> Iterator[Grid]:
    """Ever finer ones: for the pieces that an error takes, or for the error, near this, of a budget of pieces."""
    # Where the error falls like 1/pieces², the best price is 2 · error / pieces.
    pieces, cells = budget or 1, 0
    price, powers = 2 * error / pieces, [*(range(-12, 13) if budget else range(-64, 17, 2))]
    while cells < (wanted := min(MAX_CELLS, max(_LEAST_CELLS, _CELLS_A_PIECE * pieces))) * 0.9:
        cells = wanted if 10 * cells >= wanted else max(256, 8 * cells)
        reach = min(cells, max(256, 6 * cells // pieces))
        primitive, doubt, unit = _primitive(curve, cells, job)
        near = min(2**80, int((price / unit).floor()))
        tried = sorted({min(2**58, 1 + int(near * 2 ** (k / 4))) for k in powers})
        totals = _least_totals(primitive, doubt, np.array(tried), reach, job)
        found = [
            Grid(curve.knots[0], curve.knots[-1], cells, reach, unit * p, unit * int(total) * _SAFETY)
            for p, total in zip(tried, totals)
        ]
        if budget:
            grid = max(found, key=lambda grid: grid.total - grid.price * pieces)
        else:
            grid = max(found, key=lambda grid: (grid.total - error) / grid.price)
            pieces = grid.least_pieces(error)
        is_rough = 16 * pieces > cells or cells < _LEAST_CELLS
        price, powers = grid.price, [*range(-3, 4), *(k for k in range(-24, 49, 4) if is_rough)]
        yield grid


def _primitive(curve: Polyline | Curve, cells: int, job: Job) -> tuple[Integers, Integers, fmpq]:
    """∫ f at the cells' quarter points and the running sum of its errors, as multiples of a unit.

    The chord of f is taken out, which changes no mass and keeps the numbers small.
    """
    low, high, count = curve.knots[0], curve.knots[-1], 4 * cells
    step, first, last = (high - low) / count, middle(curve.enclosure(low)), middle(curve.enclosure(high))
    height, rise, parts = arb(first * step), arb((last - first) * step / count), []
    for k, part in enumerate(curve.integrals(low, step, count)):
        job.check_time()
        parts.append(part - height - rise * (k + 0.5))
    size = sum((part.abs_upper() for part in parts if part.is_finite()), arb(0))
    unit = power_of_two(middle(size) or fmpq(1), 56)
    parts = [part / unit if part.is_finite() else arb(0, 2**58) for part in parts]
    values = [int(part.mid().floor().unique_fmpz()) for part in parts]
    doubts = [2 + int((2 * part.rad()).ceil().unique_fmpz()) for part in parts]
    if sum(doubts) > 2**61:  # too little is known of the function
        values, doubts = [0] * count, [0] * count
    return np.cumsum([0, *values]), np.cumsum([0, *doubts]), unit


def _least_totals(primitive: Integers, doubt: Integers, prices: Integers, reach: int, job: Job) -> Integers:
    """For each price, the least error + price · pieces, if a cell that holds a breakpoint costs nothing.

    `start[j]` is the least cost up to point j for a piece that starts or goes on there, its price paid.
    """

    def mass(i: Integers, j: int) -> Integers:
        signed = primitive[4 * j] - 2 * primitive[i + 3 * j] + 2 * primitive[3 * i + j] - primitive[4 * i]
        return np.maximum(0, np.abs(signed) - (doubt[4 * j] - doubt[4 * i]))

    cells = len(primitive) // 4
    start, costs = np.zeros((len(prices), cells + 1), np.int64), np.zeros(cells + 1, np.int64)
    ended = np.zeros_like(prices)
    recent = np.zeros((reach // 2 + 2,) * 2, np.int64)  # the last few `costs`, by their end and their length
    for j in range(cells + 1):
        job.check_time()
        first = max(0, j - reach)
        i, near = np.arange(first, j + 1), slice(first, j + 1)
        # The errors on two halves add up, where one mass would cancel: at an inflection, or over many waves.
        half, own = (i + j) // 2, np.maximum(costs[near], mass(i, j))
        own = np.maximum(own, recent[half % len(recent), half - i] + own[half - first])
        backwards = np.maximum.accumulate(own[::-1])
        costs[near], recent[j % len(recent), : len(own)] = backwards[::-1], backwards[: len(recent)]
        start[:, j] = ended + prices
        if j >= reach:
            start[:, j] = np.minimum(start[:, j], start[:, first] + costs[first])
        ended = (start[:, near] + costs[near]).min(axis=1)
    return ended


def intervals(
    curve: Polyline | Curve, error: fmpq, job: Job, most: int
) -> tuple[int, list[tuple[fmpq, fmpq]]]:
    """The least number of pieces for an L1 error, and the best of several partitions, which shows it."""
    low, high = curve.knots[0], curve.knots[-1]

    def tried(cuts: list[fmpq]) -> fmpq:
        masses = []
        for a, b in pairwise(cuts):
            job.check_time()
            masses.append(_mass(curve, a, b))
        sums = list(accumulate(sorted(masses)))
        results.append((len(masses) + 1 - bisect_right(sums, error), list(pairwise(cuts))))
        return sums[-1] if sums else fmpq(0)

    results: list[tuple[int, list[tuple[fmpq, fmpq]]]] = []
    tried(curve.knots[::2])
    for count in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 47, 61):
        total = tried([low + (high - low) * k / count for k in range(count + 1)])
    # For a smooth function the total falls like 1/count², and the bound is best where that is 3 · error.
    while error and (wanted := math.isqrt(int((count**2 * total / (3 * error)).floor()))) * 10 > count * 11:
        before, count = results[-1][0], min(wanted, 8 * count, most)
        total = tried([low + (high - low) * k / count for k in range(count + 1)])
        if results[-1][0] < 2 * before:
            break
    return max(results, key=lambda result: result[0])


def _mass(curve: Polyline | Curve, a: fmpq, b: fmpq) -> fmpq:
    """At most |∫ f · s|, where s is −1 on the middle half of [a, b] and 1 on the outer quarters."""
    cuts = [a, (3 * a + b) / 4, (a + 3 * b) / 4, b]
    first, second, third = (curve.integral(*part) for part in pairwise(cuts))
    return lower_end(first - second + third)
