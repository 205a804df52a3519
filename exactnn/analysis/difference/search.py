"""The largest difference on a domain: boxes are halved, the worst first, while points give a lower end."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from exactnn.analysis.difference.arithmetic import Arithmetic
from exactnn.analysis.difference.execution import ORDERS, Execution
from exactnn.analysis.difference.float_polytope import FloatPolytope
from exactnn.analysis.difference.partners import Partner, partners_of
from exactnn.analysis.difference.twins import Twins
from exactnn.analysis.difference.units import Functions, Layers, Relaxed, is_covered
from exactnn.analysis.difference.zonotopes import Symbols, Zonotope
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import float_below, nearest_float
from exactnn.runtime.job import Job

_BATCH_ENTRIES = 1 << 20  # symbols times units, for all boxes of a batch
_LARGEST_BATCH = 256
_MAX_ENDS = 1 << 25  # of all boxes that are kept
_NARROWEST = 2.0**-30  # of the domain, along one parameter
_CLOSE = 2.0**-13  # ends that agree so far are not refined, unless a goal lies between them
_SLACK = 1 + 2.0**-16  # room for the checker's other rounding
_CLIMB = 24, 256, 4e7  # rounds, the most points in one, and the most products
_WORK_PER_SECOND = 2e9  # roughly; effort is counted in work, so that answers repeat


class DifferenceProof(NamedTuple):
    """As docs/internals/format/difference.md describes. If `is_swapped`, the first network is the copy."""

    bound: float
    trees: list[tuple[FloatPolytope, list[int]]]  # in preorder, the axis on which each box is halved, or −1
    partners: Sequence[Partner | None]
    symbols: int
    is_swapped: bool


class _Box(NamedTuple):
    rank: float  # minus the least bound of this box and those around it
    number: int
    region: int
    low: Floats
    high: Floats
    axis: int


class DifferenceSearch:
    """Encloses sup |network − copy| over the parts; with an `arithmetic`, over all executions of the copy too."""

    def __init__(
        self, networks: Sequence[Network], twins: Twins, regions: list[FloatPolytope], is_swapped: bool
    ) -> None:
        self.networks, self.twins, self.regions, self.is_swapped = networks, twins, regions, is_swapped
        self.execution = twins.arithmetic and Execution(twins.copy, twins.arithmetic.name)
        self.lower, self._seen = Fraction(0), -1.0  # the most that is confirmed, and that doubles have shown
        self.at: Point | None = None
        self._best: tuple[FloatPolytope, Floats] | None = None
        self._open: list[_Box] = []
        self._final = 0.0  # the largest bound of a box that cannot be halved
        self._bounds: list[float] = []
        self._halves: dict[int, tuple[int, int]] = {}  # of a box: the axis, and the number of its lower half
        self._symbols, self._work = twins.allowance, 0.0
        self.walls = 0  # the most knots of units that a whole region may cross, once it is bounded

    @classmethod
    @np.errstate(all="ignore")
    def between(
        cls, first: Network, second: Network, parts: Sequence[Polytope], output: int | None = None
    ) -> DifferenceSearch | None:
        """None unless the parts are bounded, and the networks have one shape but for quantisers."""
        if any(f.is_symbolic or not all(is_covered(n.operation) for n in f.nodes) for f in (first, second)):
            return None
        if not _are_bounded(regions := [*map(FloatPolytope, parts)]):
            return None
        layers = [Layers(first.nodes), Layers(second.nodes)]
        stairs = [sum(isinstance(u, Functions) and u.is_staircase for u in own.units) for own in layers]
        way = -1 if stairs[0] > stairs[1] else 1
        network, copy = layers[::way]
        partners = partners_of(network, copy, regions[0].samples())
        if len(network.units) - min(stairs) > len([*filter(None, partners)]) or not copy.units:
            return None
        pairs = [(k, min(k, second.outputs - 1))[::way] for k in range(first.outputs) if output in (None, k)]
        return cls((first, second)[::way], Twins(network, copy, partners, pairs), regions, way < 0)

    @classmethod
    def of_rounding(
        cls, stored: Network, parts: Sequence[Polytope], arithmetic: Arithmetic
    ) -> DifferenceSearch | None:
        """None unless the parts are bounded."""
        if not _are_bounded(regions := [*map(FloatPolytope, parts)]):
            return None
        layers, pairs = Layers(stored.nodes), [(k, k) for k in range(stored.outputs)]
        partners = [Partner(k) for k in range(len(layers.units))]
        return cls((stored, stored), Twins(layers, layers, partners, pairs, arithmetic), regions, False)

    @property
    def upper(self) -> float:
        if len(self._bounds) < len(self.regions):
            return math.inf
        return max(self._final, -self._open[0].rank if self._open else 0.0)

    def quantity(self) -> Quantity:
        upper = Fraction(self.upper) if self.upper < math.inf else math.inf
        return Quantity.enclosed(self.lower, upper, at=self.at)

    @np.errstate(all="ignore")
    def refine(self, seconds: float, job: Job, goals: Sequence[Fraction] = ()) -> bool:
        """For about so long, or until no goal lies between the ends. False if more time would not help."""
        stop = self._work + seconds * _WORK_PER_SECOND
        while (k := len(self._bounds)) < len(self.regions) and (not k or job.remaining > 0):
            self._add(k, self.regions[k].low[None], self.regions[k].high[None], [math.inf])
            self._climb(self.regions[k], job)
        while self._work < stop and job.remaining > 0 and (boxes := self._worst(goals)):
            for k in sorted({box.region for box in boxes}):
                self._halve(k, [box for box in boxes if box.region == k])
            if any(self.lower <= goal < self._seen for goal in goals):
                self._confirm()
            hint = "; a timeout would limit this run" * (job.remaining == math.inf)
            job.report(
                f"the difference is at most about {self.upper:.6g}, on {len(self._bounds):,} boxes{hint}"
            )
        self._confirm()
        return self._work >= stop and bool(self._open)

    def pending(self, goals: Sequence[Fraction]) -> list[Fraction]:
        return [goal for goal in goals if self.lower <= goal < self.upper]

    def _worst(self, goals: Sequence[Fraction]) -> list[_Box]:
        pending = [*map(float_below, self.pending(goals))]
        floor = max(
            self._final, max(pending) if pending else math.inf if goals else self._seen * (1 + _CLOSE)
        )
        count = _BATCH_ENTRIES // (2 * self._symbols * self.twins.size)
        count = max(1, min(count, _LARGEST_BATCH, 1 + len(self._open) // 2))
        if len(self._bounds) * (len(self.regions[0].low) + 16) > _MAX_ENDS:
            return []
        boxes: list[_Box] = []
        while self._open and len(boxes) < count and -self._open[0].rank > floor:
            boxes.append(heapq.heappop(self._open))
        return boxes

    def _halve(self, region: int, boxes: list[_Box]) -> None:
        low, high = (np.repeat([getattr(box, end) for box in boxes], 2, 0) for end in ("low", "high"))
        for k, box in enumerate(boxes):
            middle = box.low[box.axis] / 2 + box.high[box.axis] / 2
            high[2 * k, box.axis] = low[2 * k + 1, box.axis] = middle
            self._halves[box.number] = box.axis, len(self._bounds) + 2 * k
        self._add(region, low, high, [-box.rank for box in boxes for _ in range(2)])

    def _add(self, number: int, low: Floats, high: Floats, inherited: list[float]) -> None:
        region, symbols = self.regions[number], Symbols(self.twins.allowance, len(low))
        t = symbols.named(Zonotope.between(low, high))
        errors, used, arguments = self.twins.difference(region.inputs(t), symbols)
        if len(self._bounds) < len(self.regions):
            units = [*self.twins.network.units, *self.twins.copy.units]
            self.walls = max(self.walls, sum(own.walls(z.ends) for own, z in zip(units, arguments)))
        self._try(region, _likely_points(t, errors))
        bounds = errors.size.max(1) * _SLACK
        bounds = np.where(region.misses(low, high), 0, np.where(bounds < np.inf, bounds, np.inf))
        is_wide = high - low > np.maximum(_NARROWEST * (region.high - region.low), 2.0**-33 * np.abs(low))
        axes = np.where(is_wide, _influence(t, errors, used), -1).argmax(1)
        for k, (bound, axis) in enumerate(zip(bounds.tolist(), axes.tolist())):
            least = min(bound, inherited[k])
            if is_wide[k, axis]:
                heapq.heappush(self._open, _Box(-least, len(self._bounds), number, low[k], high[k], axis))
            else:
                self._final = max(self._final, least)
            self._bounds.append(bound)
        self._symbols = errors.terms.shape[1]
        each = self._symbols * (self.twins.products / 8 + 12 * self.twins.size) + 400 * self.twins.size
        self._work += len(low) * (each + 2e4) + 1e6 * len(self.twins.copy.nodes)

    def _climb(self, region: FloatPolytope, job: Job) -> None:
        """From the best point so far, some parameters at a time are drawn again, often at their ends."""
        (rounds, most, products), random = _CLIMB, np.random.default_rng(0)
        shape = min(most, int(products / (self.twins.products + 8 * self.twins.size))), len(region.low)
        for _ in range(0 if self.execution else rounds):
            if shape[0] and self._best and self._best[0] is region and job.remaining > 0:
                drawn = region.low + random.uniform(-0.5, 1.5, shape) * (region.high - region.low)
                is_drawn = random.random(shape) < shape[1] ** -random.random((shape[0], 1))
                self._try(region, np.where(is_drawn, drawn, self._best[1]))

    def _try(self, region: FloatPolytope, tried: Floats) -> None:
        points = region.points(tried := np.clip(tried, region.low, region.high))
        own, other = self.twins.outputs(points)
        sizes = np.abs(own - (self.execution(points, ORDERS[0]) if self.execution else other)).max(1)
        sizes[~(np.isfinite(sizes) & region.may_hold(tried))] = -1
        if sizes.max() > self._seen:
            self._seen, self._best = float(sizes.max()), (region, tried[sizes.argmax()])

    def _confirm(self) -> None:
        """The best point so far, exactly."""
        best, self._best = self._best, None
        if best and (point := best[0].exact(best[1])):
            self.offer(point)
        self._seen = nearest_float(self.lower) if self.at else -1.0

    def offer(self, point: Point) -> None:
        """An input of the domain."""
        if (size := self._error_at(point)) > self.lower or self.at is None:
            self.lower, self.at = size, point

    def _error_at(self, point: Point) -> Fraction:
        own = self.networks[0](point)
        if self.execution:
            [computed] = self.execution(np.array([[*map(nearest_float, point)]]), ORDERS[0])
            other = tuple(map(Fraction, computed)) if np.isfinite(computed).all() else own
        else:
            other = self.networks[1](point)
        return max(abs(own[i] - other[k]) for i, k in self.twins.pairs.T.tolist())

    def proof(self) -> DifferenceProof:
        """Of `upper`. A box that meets it by itself is a leaf."""
        level, trees = self.upper, []
        for number, region in enumerate(self.regions):
            axes, pending = [], [number]
            while pending:
                box = pending.pop()
                axis, half = self._halves[box] if self._bounds[box] > level else (-1, 0)
                axes.append(axis)
                pending += [half + 1, half] * (axis >= 0)
            trees.append((region, axes))
        return DifferenceProof(level, trees, self.twins.partners, self.twins.allowance, self.is_swapped)


def _are_bounded(regions: list[FloatPolytope]) -> bool:
    return bool(regions) and all(r.low.size and np.isfinite(r.high - r.low).all() for r in regions)


def _likely_points(t: Zonotope, errors: Zonotope) -> Floats:
    """Each box's centre, and the corners to which its worst error leans."""
    worst = np.nan_to_num(errors.size).argmax(1)
    leaning = np.sign(np.nan_to_num(errors.terms[np.arange(len(worst)), 1 : t.terms.shape[1], worst]))
    step = np.einsum("bk,bki->bi", leaning, t.terms[:, 1:])
    return np.concatenate([t.terms[:, 0] + k * step for k in (0, 1, -1)])


def _influence(t: Zonotope, errors: Zonotope, used: list[Relaxed]) -> Floats:
    """For each parameter, its share in the arguments of the units that were relaxed, and in the errors."""
    own = slice(1, t.terms.shape[1])
    shares = np.abs(errors.terms[:, own]).sum(2) / errors.extent.sum(1, keepdims=True) / 4 + 1e-9
    for relaxed in used:
        extent = relaxed.argument.extent
        weights = np.minimum(relaxed.width / extent, 1) / extent.sum(1, keepdims=True)
        shares += np.einsum("bki,bi->bk", np.abs(relaxed.argument.terms[:, own]), weights)
    shares = np.nan_to_num(shares, nan=1, posinf=1)
    return np.asarray(np.einsum("bk,bki->bi", shares, t.terms[:, 1:] > 0))
