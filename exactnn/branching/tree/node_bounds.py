"""Bounds for a batch of nodes: first on their units, where that pays, and then on their alternatives."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactnn.branching.alpha_beta_crown import Descent, Goal, Pace, Settings
from exactnn.branching.folded_network import Block, Ranges, single
from exactnn.branching.proof import Step, packed
from exactnn.branching.tightening import Cuts, Tightening
from exactnn.branching.tree.nodes import Node, Problem, Slopes, Start
from exactnn.numbers.matrix import Floats, Indices

_COLD, _WARM = Pace(40, 0.25, 0.5, 0.1, 0.93), Pace(12, 0.25, 0.5, 0.1, 0.9)
_BRIEF = Pace(6, 0.25, 0.5, 0.1, 0.8)
_TIGHTENING, _FIRST_TIGHTENING = Pace(4, 0.5, 0.5, 0.25, 0.7), Pace(8, 0.5, 0.5, 0.25, 0.8)
_AT_ROOT = _TIGHTENING._replace(steps=2)  # whose bounds are tight already; this only weighs the splits
_AT_LOOSE_ROOT = Pace(5, 0.5, 0.5, 0.25, 0.7)
_ONE_PASS = 2e10  # work, beyond which the first slopes must do
_WORTH_KEEPING = 0.003  # share of its width, by which a bound must improve
_WINDOW = 16  # splits that serve as cuts
_NUDGE = 0.03  # share of a first μ that is added to an inherited one
_FALLING = 1e-3  # what a negative weight counts for, since the descent leaves such a ReLU little to gain


class Influence(NamedTuple):
    """For each node and target of a block: how much its bound depends on each earlier unit and input."""

    block: Block
    targets: Indices
    is_real: NDArray[np.bool_]
    of_units: Floats
    of_inputs: Floats | None


class NodeBounds:
    """Arrays have the axes (node, alternative, variable); a node with fewer alternatives repeats its first.

    `steps` has, for each node, those that prove its new bounds.
    """

    def __init__(
        self, search: Problem, nodes: Sequence[Node], level: Fraction, tick: Callable[[], None]
    ) -> None:
        self.search, self.nodes, self.tick = search, nodes, tick
        self.case, self.folded = search.case, search.case.folded
        is_shared = all(node.box is nodes[0].box for node in nodes)
        boxes = np.stack([node.box for node in (nodes[:1] if is_shared else nodes)], axis=1)
        self.bounds = np.stack([node.bounds for node in nodes], axis=1)
        self.ranges = Ranges(self.folded.shifted(boxes)[:, :, None], self.bounds[:, :, None])
        self.sides = np.stack([node.sides for node in nodes])[:, None]
        self.steps, self.influences = [list[Step]() for _ in nodes], list[Influence]()
        self.slopes = [dict[int, Slopes]() for _ in nodes]
        self.cuts = [node.cuts for node in nodes]
        most = max(len(node.alternatives) for node in nodes)
        padded = [
            node.alternatives + node.alternatives[:1] * (most - len(node.alternatives)) for node in nodes
        ]
        alternatives, copies = np.unique(padded, return_inverse=True)
        self.rows, mask = self.case.rows.used(alternatives.tolist(), False)
        self.mask, self.forms = mask.T[copies.reshape(len(nodes), most)], self.case.forms(self.rows, level)

    def gaps(self) -> Floats:
        """The distance between the lines around each unit: for a ReLU at its kink, and otherwise in the middle."""
        gaps = np.zeros(self.sides.shape)
        for block in self.folded.blocks:
            lines = self.ranges.lines(block)
            gaps[..., block.places] = lines.upper_offset - lines.lower_offset
            if not self.search.is_relu[block.places.start]:
                middles = sum(self.ranges.ends(block)) / 2
                gaps[..., block.places] += (lines.upper_slope - lines.lower_slope) * middles
        return np.nan_to_num(gaps, posinf=0)

    def tighten(self) -> None:
        cuts = self._cuts()
        for block in self.folded.blocks:
            lower, upper = (ends[:, 0] for ends in self.ranges.ends(block))
            is_open = (lower < 0) & (upper > 0) | ~self.search.is_relu[block.places]
            sides = self.sides[:, 0, block.places]
            # The far end of a split unit may show that no point is left.
            if block is self.folded.blocks[-1] and not any(node.is_joint for node in self.nodes):
                is_open &= self._is_rising(block) | ~self.search.is_relu[block.places]
            wanted = np.hstack([is_open | (sides > 0), is_open | (sides < 0)])
            if count := wanted.sum(axis=1).max():
                order = np.argsort(~wanted, axis=1, kind="stable")[:, :count]
                self._tighten(block, cuts, order, np.take_along_axis(wanted, order, 1))

    def _is_rising(self, block: Block) -> NDArray[np.bool_]:
        """Whether a row has a positive weight on a unit of the last block. If not, its chord is never used."""
        return self.mask[:, 0] @ (self.forms[0][:, self.folded.span(block)] > 0)

    def _cuts(self) -> Cuts:
        """The domain's; the latest splits; and for a single alternative, the bound that its parent had on it."""
        count, units, own = len(self.nodes), self.folded.units, self.case.bounds.cuts
        mu, multipliers = np.zeros((count, 2, len(self.rows))), np.full((count, 2, len(units)), np.nan)
        is_new = np.zeros((count, 2), bool)
        for k, node in enumerate(self.nodes):
            if node.split:
                is_new[k, 0], multipliers[k, 0, node.split[0]] = True, node.split[1]
            if node.starts and not node.is_joint:
                is_new[k, 1], mu[k, 1, self.mask[k, 0]], multipliers[k, 1] = True, *node.starts[0][1:]
        for k, node in enumerate(self.nodes if self.search.record else ()):
            if node.split:
                self.steps[k].append(["lasting cut", [[], [], [int(units[node.split[0]])], [node.split[1]]]])
            if is_new[k, 1]:
                self.steps[k].append(["cut", self.reason(node.alternatives[0], mu[k, 1], multipliers[k, 1])])
        new = self.case.substituted(mu, self.forms, multipliers, self.ranges)[0]
        self.cuts = [
            (*node.cuts, form.copy())[-_WINDOW:] if node.split else node.cuts
            for node, form in zip(self.nodes, new[:, 0])
        ]
        planes, most = own.forms.shape[1], max(map(len, self.cuts))
        forms = np.zeros((count, planes + most + 1, self.folded.first))
        self._is_cut = np.zeros(forms.shape[:2], bool)
        forms[:, :planes], self._is_cut[:, :planes] = own.forms, True
        forms[:, -1], self._is_cut[:, -1] = np.where(is_new[:, 1:], new[:, 1], 0), is_new[:, 1]
        for k, cuts in enumerate(self.cuts):
            if cuts:
                forms[k, -1 - len(cuts) : -1], self._is_cut[k, -1 - len(cuts) : -1] = cuts, True
        return Cuts(forms, np.hstack([own.doubts.repeat(count, axis=0), np.zeros((count, most + 1))]))

    def _tighten(self, block: Block, cuts: Cuts, order: Indices, is_real: NDArray[np.bool_]) -> None:
        """Targets count through the upper ends, and then the lower ones."""
        size, start, folded = len(block.doubts), block.places.start, self.folded
        lower, upper = self.bounds[:, :, block.places]
        ends, units = np.take_along_axis(np.hstack([upper, -lower]), order, 1), order % size
        targets, widths = np.where(order < size, units, ~units), np.take_along_axis(upper - lower, units, 1)
        work = Tightening(folded, self.ranges, self.sides, cuts, block, targets, widths)
        settings = self._inherited(work.first_settings(), start, order)
        found = work.run(settings, self._tightening_pace(), self.tick)
        is_gain = is_real & ((found < ends - _WORTH_KEEPING * widths) | ((found <= 0) & (ends > 0)))
        nodes, columns = np.nonzero(is_gain)
        is_upper = order[nodes, columns] < size
        self.bounds[1 * is_upper, nodes, start + units[nodes, columns]] = (2 * is_upper - 1) * found[is_gain]
        self.ranges.forget(block)
        for k, real in enumerate(is_real.sum(axis=1).tolist()):
            if real:
                theta, mu = (part[k, :real] for part in work.settings)
                self.slopes[k][start] = Slopes(order[k, :real], theta.astype(np.float16), mu.copy())
            if self.search.record and len(gains := np.flatnonzero(is_gain[k])):
                variables, planes = folded.units[block.places], self.case.bounds.planes
                self.steps[k].append(work.step(k, gains, variables, found, planes, self._is_cut[k]))
        of_inputs = single(np.abs(work.weights[..., 1 : folded.first])) if self.search.splits_inputs else None
        of_units = worth(single(work.weights[..., folded.first :]))
        self.influences.append(Influence(block, targets, is_real, of_units, of_inputs))

    def _inherited(self, settings: Settings, start: int, order: Indices) -> Settings:
        """Each target goes on from where it was in the parent. A new split is the last cut but one."""
        (theta, mu), planes = settings, len(self.case.bounds.planes)
        mu[..., planes:-2] = 0
        for k, node in enumerate(self.nodes):
            if node.slopes and (last := node.slopes.get(start)):
                rows = np.searchsorted(last.targets, order[k]).clip(max=len(last.targets) - 1)
                theta[k], earlier, stop = last.theta[rows], last.mu[rows], -1 - bool(node.split)
                if kept := min(len(self.cuts[k]) - bool(node.split), earlier.shape[1] - 1 - planes):
                    mu[k, :, stop - kept : stop] = earlier[:, -1 - kept : -1]
                mu[k, :, -1] = earlier[:, -1] + _NUDGE * mu[k, :, -1]
                if node.split and node.split[0] < start:
                    theta[k, :, node.split[0]] = 0
        return settings

    def _tightening_pace(self) -> Pace:
        is_cold = any(node.slopes is None for node in self.nodes)
        if is_cold and not self.nodes[0].starts:
            return _AT_LOOSE_ROOT if self.case.can_improve else _AT_ROOT
        if self.search.work > _ONE_PASS:
            return _TIGHTENING._replace(steps=1)
        return _FIRST_TIGHTENING if is_cold or self.search.is_small else _TIGHTENING

    def bound(self, pace: Pace | None = None) -> None:
        """Sets the proven `ceilings`, the `weights` met on the way, and the descent's `settings` and last pass."""
        folded, (forms, _) = self.folded, self.forms
        judged = self.mask & (self.rows >= len(self.case.rows.cuts))
        sizes = np.abs(forms[:, 1:]) @ np.nan_to_num(folded.reach[1:], posinf=1)
        # Rows that share their multipliers must be of one size.
        factors = single(
            np.where((sizes > 1e-20) & (sizes < 1e20) & self.case.rows.is_conjunctive, 1 / sizes, 1)
        )
        forms, sizes = forms * factors[:, None], sizes * factors
        ratios = np.nan_to_num((judged * sizes).max(axis=-1, keepdims=True, initial=0) / sizes, posinf=0)
        scales = np.where(judged, 1, self.mask * ratios)
        goal = Goal(np.zeros((*judged.shape[:2], folded.width), np.float32), forms, scales, judged)
        self.descent = descent = Descent(folded, self.ranges, self.sides, goal, True)
        theta, mu = settings = descent.first_settings()
        for k, node in enumerate(self.nodes):
            for column, start in enumerate(node.starts or ()):
                theta[k, column], mu[k, column, self.mask[k, column]] = start[:2]
            theta[k, len(node.alternatives) :], mu[k, len(node.alternatives) :] = theta[k, 0], mu[k, 0]
        mu[[bool(node.starts) for node in self.nodes]] /= factors
        self.settings = descent.run(settings, pace or self._pace(), 0.0, self.tick)
        if self.search.rising:  # with μ = 1 for its one row, a ceiling is one on the output itself
            self.settings.mu[judged] = 1
        self.reached = descent.backward(Settings(*self.settings))
        self.settings = Settings(self.settings.theta, self.settings.mu * factors)
        self.multipliers = np.nan_to_num(self.reached.multipliers, posinf=0, neginf=0)
        lowered, self.weights = self.case.substituted(
            self.settings.mu, self.forms, self.multipliers, self.ranges
        )
        self.ceilings = folded.highest(lowered, self.ranges)

    def _pace(self) -> Pace:
        """In a large network, steps are most of a node's cost, unless it has been tightened."""
        if not all(node.starts for node in self.nodes):
            return _COLD
        return _WARM if self.search.is_small or self.influences else _BRIEF

    def start(self, k: int, column: int) -> Start:
        theta, mu = (part[k, column] for part in self.settings)
        return Start(theta.copy(), mu[self.mask[k, column]], self.multipliers[k, column].copy())

    def reason(self, alternative: int, mu: Floats, multipliers: Floats) -> Step:
        rows = self.case.numbered(self.rows, mu, alternative)
        return [[*rows], packed(np.array([*rows.values()])), None, packed(multipliers)]


def worth(weights: Floats) -> Floats:
    return np.maximum(weights, -_FALLING * weights)
