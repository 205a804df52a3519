"""`convex`: a network is convex exactly when it lies above the affine map of each of its regions."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count, islice
from operator import mul
from typing import Any

import numpy as np

from exactnn.engine import Region
from exactnn.geometry.inequalities import Inequality, Or
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.geometry.simplest_points import short_witness
from exactnn.network.graph import INPUT, Network
from exactnn.network.rectifier import has_jumps, rectified
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import nearest_float
from exactnn.results import Method
from exactnn.runtime.job import Job
from exactnn.verification.questions import Question, ReadyMade, ShapeProof, Witness
from exactnn.verification.shapes.subjects import inner_point, regions_of, subject_of, twice

_FIRST_REGIONS = 16  # that are compared; then twice as many each time, so that a counterexample comes early
_BLOCK = 1 << 20  # pairs of a map and a generator
_TRIALS = 32  # pairs of points, where there are too many inputs for regions
_ONE, _HALF = Fraction(1), Fraction(1, 2)


def convex() -> ReadyMade:
    """The claim that every output is a convex function on the domain, which must be convex.

    A counterexample lists two points, and then their midpoint.

    Examples
    --------
    >>> exactnn.verify(exactnn.constructions.square(2), exactnn.convex(), (0, 1)).verdict
    <Verdict.PROVED: 'proved'>
    """
    return _Convex()


class _Convex(ReadyMade):
    def question(self, networks: tuple[Network, ...], domain: Any) -> Question:
        f, part = subject_of(networks, domain, "Convexity")

        def bulge(first: int, step: int, strict: bool) -> Inequality:
            terms = {first: -_HALF, first + step: -_HALF, first + 2 * step: _ONE}
            return Inequality.of(terms, Fraction(0), strict)

        midway = [row for k in range(f.inputs) for row in bulge(k, f.inputs, False).as_equality()]
        triples = Domain((Polytope(3 * f.inputs, (*twice(part), *midway)),))
        bad = Or(tuple(bulge(3 * f.inputs + k, f.outputs, True) for k in range(f.outputs)))
        words = "the network is convex: 2f(m) <= f(a) + f(b) for all x = (a, b, m) with m midway"
        question = Question.of([f] * 3, bad, triples, words)
        return replace(question, asked=Domain((part,)), shortcut=partial(_settled, f, part))


def _settled(f: Network, part: Polytope, job: Job) -> ShapeProof | Witness | None:
    if has_jumps(f):
        return None
    later = (w for node in rectified(f).nodes for parent, w in node.weights.items() if parent != INPUT)
    if all((weights.values >= 0).all() for weights in later):
        return ShapeProof(f, part, "convex", "signs")
    if (regions := regions_of(f, part, job)) is None:
        return _sampled(f, part, job)
    known: list[Region] = []
    while new := list(islice(regions, max(len(known), _FIRST_REGIONS))):
        known += new
        for output in range(f.outputs):
            if found := _overshoot(known, output, job):
                return Witness(_triple(f, part, *_bulging_pair(f, output, *found)), Method.ENUMERATION)
    return ShapeProof(f, part, "convex", "regions")


def _overshoot(regions: Sequence[Region], output: int, job: Job) -> tuple[Region, Region, Point] | None:
    """A region whose map exceeds that of another at a generator of the other, in homogeneous coordinates."""
    maps: dict[Point, Region] = {}
    values: dict[Point, Region] = {}  # each generator, followed by the value there
    for region in regions:
        job.check_time()
        maps[form := (region.map.bias[output], *region.map.weights[output])] = region
        directions = (*region.rays, *region.lines, *(tuple(-x for x in line) for line in region.lines))
        for generator in (*((_ONE, *v) for v in region.vertices), *((0 * _ONE, *d) for d in directions)):
            values[(*generator, sum(map(mul, form, generator)))] = region
    forms, points = [(*form, -_ONE) for form in maps], list(values)
    left, right, step = _floats(forms), _floats(points), 1 + _BLOCK // len(points)
    for start in range(0, len(forms), step):
        with np.errstate(all="ignore"):  # a number that doubles lose is NaN, and so is looked at exactly
            block = left[start : start + step]
            is_below = block @ right.T < -(2.0**-30) * (np.abs(block) @ np.abs(right).T)
        for row, column in np.argwhere(~is_below).tolist():
            job.check_time()
            if sum(map(mul, forms[start + row], points[column])) > 0:
                return maps[forms[start + row][:-1]], values[points[column]], points[column][:-1]
    return None


def _floats(rows: Sequence[Point]) -> Floats:
    """Each within a relative error of 2^-53, and so sized that no product leaves the range of doubles."""
    table = np.array([[nearest_float(value) for value in row] for row in rows])
    is_lost = np.array(rows, bool) & ~((np.abs(table) > 2.0**-400) & (np.abs(table) < 2.0**400))
    return np.where(is_lost, np.nan, table)


def _bulging_pair(f: Network, output: int, high: Region, low: Region, towards: Point) -> tuple[Point, Point]:
    """From a inside the one region to b in the other, f starts on the first one's map and ends below it.

    So it cannot be convex on all of the first half of the way, the first quarter, and so on.
    """
    a, inner = inner_point(high), inner_point(low)
    size = towards[0] or max(map(abs, towards))
    towards = tuple(t / size for t in towards)
    steps = (
        tuple((x + 2**k * t) / (1 + 2**k * towards[0]) for x, t in zip(inner, towards[1:])) for k in count()
    )
    b = next(b for b in steps if high.map(b)[output] > low.map(b)[output])
    while not _bulges(f, a + b):
        b = _middle(a + b)
    return a, b


def _sampled(f: Network, part: Polytope, job: Job) -> Witness | None:
    random = np.random.default_rng(0)
    for _ in range(_TRIALS):
        job.check_time()
        pair = []
        for low, high in part.bounds * 2:
            low = (high or 0 * _ONE) - 8 if low is None else low
            pair.append(
                low + (16 if high is None else high - low) * Fraction(int(random.integers(1, 64)), 64)
            )
        a, b = tuple(pair[: f.inputs]), tuple(pair[f.inputs :])
        if part.contains(a) and part.contains(b) and _bulges(f, a + b):
            return Witness(_triple(f, part, a, b), Method.ATTACK)
    return None


def _triple(f: Network, part: Polytope, a: Point, b: Point) -> Point:
    both = Polytope(2 * f.inputs, tuple(twice(part)))
    pair = short_witness(a + b, lambda pair: both.contains(pair) and _bulges(f, pair), both.bounds)
    return pair + _middle(pair)


def _middle(pair: Point) -> Point:
    return tuple((a + b) / 2 for a, b in zip(pair, pair[len(pair) // 2 :]))


def _bulges(f: Network, pair: Point) -> bool:
    return any(2 * m > a + b for a, b, m in zip(f(pair[: f.inputs]), f(pair[f.inputs :]), f(_middle(pair))))
