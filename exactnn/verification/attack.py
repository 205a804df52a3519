"""Looks for a counterexample by sampling and gradient ascent in doubles. Each find is confirmed exactly."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count

import numpy as np

from exactnn.branching.back_substitution import Layers, dense, layers_of
from exactnn.branching.constraint_rows import Rows
from exactnn.branching.enclosing_box import enclosing_box, float_box
from exactnn.branching.root_bounds import BATCH_ENTRIES
from exactnn.engine import Case
from exactnn.geometry.polytope import Point
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.matrix import Floats, Indices
from exactnn.parallel.reduction import SideTask
from exactnn.runtime.job import Job

_SAMPLES, _WALKERS, _STEPS = 256, 16, 12  # in the first round on a case; later ones have more
_LATER = 4
_LARGE = 5000  # variables, from which even a first round is long
_PATIENCE = 4  # rounds on each case, after which it takes less of the time


class Attack(SideTask):
    """Each step takes the next case, with new samples. The same calls give the same results."""

    def __init__(self, network: Network, cases: Sequence[Case], job: Job) -> None:
        super().__init__(job)
        self._network = network
        self.point: Point | None = None  # that breaks the claim
        is_stepped = network.is_piecewise_linear and has_jumps(network)
        self.cases = [] if is_stepped else [case for case in cases if case.polytope.corners is None]
        self._random, self._rounds = np.random.default_rng(0), count()
        self._target = lru_cache(16)(lambda number: _Target(layers_of(network, False), self.cases[number]))

    def step(self) -> bool:
        if not self.cases:
            return False
        repeats, number = divmod(next(self._rounds), len(self.cases))
        if repeats == _PATIENCE:
            self.share /= 3
        with np.errstate(all="ignore"):
            target = self._target(number)
            is_later = repeats > (0 if target.layers.size < _LARGE else _PATIENCE)
            found = target.search(self._random, _LATER if is_later else 1, self.job)
        if found is not None and target.rows.is_met(
            point := target.rows.nearest_point(found), target.layers.outputs(point)
        ):
            self.point, self.is_done = point, True
        return True


class _Target:
    """An alternative's margin at a point is the least scaled slack of its rows."""

    def __init__(self, layers: Layers, case: Case) -> None:
        self.layers, self.rows = layers, Rows(case.polytope, case.alternatives, layers.network.outputs)
        self.low, self.high = (ends[:, None] for ends in float_box(enclosing_box(case.polytope)[0]))
        self._members = [self.rows.of(number) for number in range(len(case.alternatives))]

    def search(self, random: np.random.Generator, effort: int, job: Job) -> Floats | None:
        if not all(self._members):
            return None  # any point of the polytope will do, as the search sees at once
        flat = np.concatenate(self._members)
        size = max(1, min(effort * _SAMPLES, BATCH_ENTRIES // max(self.layers.size * 4 // effort, len(flat))))
        points, widths = self._samples(random, size)
        starts = np.cumsum([0, *map(len, self._members[:-1])])
        margins = np.minimum.reduceat(self._slacks(self.layers.values(points))[flat], starts)
        if margins.max() > 0:
            reached = margins.max(axis=0)  # without a box, the nearest find is the most telling
            return points[:, np.lexsort((-reached, widths.max(axis=0), ~(reached > 0)))[0]]
        # The most promising alternatives share the walkers, which start at their best samples.
        chosen = np.argsort(-margins.max(axis=1))[: effort * _WALKERS]
        best = np.argsort(-margins[chosen], axis=1)[:, : effort * _WALKERS // len(chosen)]
        aims = np.repeat(chosen, best.shape[1])
        return self._climb(
            points[:, best.ravel()], widths[:, best.ravel()], aims, _STEPS * (1 + (effort > 1)), job
        )

    def _samples(self, random: np.random.Generator, size: int) -> tuple[Floats, Floats]:
        """Uniform, but with many coordinates on a face, or near the centre or 0, where networks bend most."""
        origin, reach = np.clip(0, self.low, self.high), 10 ** (random.exponential(3, size) - 1)
        low = np.where(np.isfinite(self.low), self.low, origin - reach)
        high = np.where(np.isfinite(self.high), self.high, origin + reach)
        shares, kinds = random.random((2, len(low), size))
        shares = np.where(kinds < 0.6 * random.random(size), np.round(shares), shares)
        points = low + shares * (high - low)
        anchors = np.where(random.random(size) < 0.5, origin, (low + high) / 2)
        near = anchors + (points - anchors) * 10 ** (-2 * random.random(points.shape))
        return np.where(kinds > 1 - 0.4 * random.random(size), near, points), high - low

    def _slacks(self, values: Floats, chosen: Indices | slice = slice(None)) -> Floats:
        rows = self.rows
        slacks = rows.table[chosen] @ values[self.layers.ends] + rows.constants[chosen, None]
        return slacks / rows.sizes[chosen, None]

    def _climb(self, points: Floats, widths: Floats, aims: Indices, steps: int, job: Job) -> Floats | None:
        """Signed gradient steps on the worst row. One that loses is taken back, and the next is shorter."""
        rows, mask = self.rows.used(aims.tolist())
        table, layers = dense(self.rows.table[rows]), self.layers
        margins, directions = np.full(len(aims), -np.inf), np.zeros_like(points)
        lengths = np.full(len(aims), 0.25)
        for _ in range(steps):
            job.check_time()
            trials = np.clip(points + lengths * widths * directions, self.low, self.high)
            values = layers.values(trials, slopes := np.zeros((len(aims), layers.size)).T)
            slacks = np.where(mask, self._slacks(values, rows), np.inf)
            reached = slacks.min(axis=0, initial=np.inf)  # an alternative may be all bounds
            if reached.max() > 0:
                return trials[:, reached.argmax()]
            signs, gains = np.sign(self._gradients(slopes, table[slacks.argmin(axis=0)].T)), reached > margins
            # Across a ridge, the mean of the two directions follows it.
            directions = np.where(gains, signs, (directions + signs) / 2)
            points, margins = np.where(gains, trials, points), np.maximum(reached, margins)
            lengths = np.where(gains, np.minimum(lengths * 1.25, 0.5), lengths * 0.4)
        return points[:, margins.argmax()] if margins.max() == 0 else None

    def _gradients(self, slopes: Floats, rows: Floats) -> Floats:
        weights = np.zeros_like(slopes)
        weights[self.layers.ends] = rows
        self.layers.along_active(weights, self.layers.output, slopes)
        return weights[: self.layers.inputs]
