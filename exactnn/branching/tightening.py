"""Tighter bounds on the units of one block, for a batch of nodes: each end gets multipliers of its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactnn.branching.alpha_beta_crown import Descent, Goal, Pace, Settings
from exactnn.branching.folded_network import Block, Folded, Ranges
from exactnn.branching.proof import Step, packed, packed_levels
from exactnn.branching.relaxations import RELU, Lines
from exactnn.numbers.matrix import Floats, Indices

_LEVELS = 15  # a lower slope is a multiple of its inverse
_FIRST_SHARE = 0.3  # of its scale, at which the μ of a cut starts


class Cuts(NamedTuple):
    """For each node, forms in the inputs that are not negative at any point that matters."""

    forms: Floats
    doubts: Floats


class Tightening:
    """A target is a unit of the block, for its upper bound, or the complement ~unit, for its lower one.

    `widths` are about the distances between their ends.
    """

    def __init__(
        self,
        folded: Folded,
        ranges: Ranges,
        sides: Floats,
        cuts: Cuts,
        block: Block,
        targets: Indices,
        widths: Floats,
    ) -> None:
        self.folded, self.ranges, self.cuts, self.targets = folded, ranges, cuts, targets
        units = np.maximum(targets, ~targets)
        self._weights = block.rows(units, folded.first + block.places.start)
        self._weights *= np.where(targets < 0, -1.0, 1.0)[..., None]
        self._doubts = block.doubts[units]
        spans = np.vecdot(np.abs(cuts.forms), ranges.high - ranges.low)[:, None]
        scales = np.nan_to_num(widths[..., None] / spans, posinf=0)
        self.descent = Descent(folded, ranges, sides, Goal(self._weights, cuts.forms, scales), False)

    def first_settings(self) -> Settings:
        return self.descent.first_settings(_FIRST_SHARE)

    def run(self, settings: Settings, pace: Pace, tick: Callable[[], None]) -> Floats:
        """Proven bounds on the targets, as float32. `weights` then has what each variable met on the way."""
        descent, folded = self.descent, self.folded
        self.settings = theta, mu = descent.run(settings, pace, 0.0, tick)
        self._levels = np.rint(theta * descent.is_open * _LEVELS)
        self._pulls = theta * descent.sides

        def choose(block: Block, own: Floats, lines: Lines) -> Floats | None:
            if block.relaxation is not RELU:
                return None
            places = block.places
            slopes = self._levels[..., places] / np.float64(_LEVELS)
            slopes += lines.lower_slope * (1 - descent.is_open[..., places])
            return (
                np.maximum(own, 0) * lines.upper_slope
                + np.minimum(own, 0) * slopes
                + self._pulls[..., places]
            )

        self.weights = weights = self._weights
        weights[..., 0] += self._doubts
        if mu.size:
            weights[..., : folded.first] += folded.combined(mu.astype(float), *self.cuts)
        found = folded.highest(folded.substitute(weights, self.ranges, choose), self.ranges)
        return np.nextafter(found.astype(np.float32), np.float32(np.inf))

    def step(
        self,
        node: int,
        columns: Indices,
        variables: Indices,
        found: Floats,
        planes: list[int],
        is_cut: NDArray[np.bool_] | slice = slice(None),
    ) -> Step:
        """For these of a node's targets. `variables` are those of the block's units; some cuts may be blank."""
        descent, targets = self.descent, self.targets[node, columns]
        named = variables[np.maximum(targets, ~targets)]
        free, split = np.flatnonzero(descent.is_open[node]), np.flatnonzero(descent.sides[node])
        mu = self.settings.mu[node, columns][:, is_cut]
        return [
            "tighten",
            np.where(targets < 0, ~named, named).tolist(),
            packed(found[node, columns]),
            [
                self.folded.units[free].tolist(),
                packed_levels(self._levels[node, columns][:, free].astype(np.uint8)),
            ],
            [self.folded.units[split].tolist(), packed(self._pulls[node, columns][:, split])],
            [planes, mu.shape[1] - len(planes), packed(mu)],
        ]
