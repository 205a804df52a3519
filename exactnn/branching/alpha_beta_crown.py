"""Finds good multipliers for a batch of problems by gradient descent on their bounds (α,β-CROWN).

Each unit has one parameter θ. For an unstable ReLU it is the lower slope α in [0, 1]; for one that has been split
it is the β ≥ 0 that enforces its side; for a curved unit it tilts the line. All this runs in float32, and proves
nothing. Arrays have the axes (node, problem, variable), and may be broadcast along the first two.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactnn.branching.folded_network import Block, Folded, Ranges, single
from exactnn.branching.relaxations import RELU
from exactnn.numbers.matrix import Floats


class Pace(NamedTuple):
    """The first steps of α, of β as a share of the weights, and of μ as a share of its scale."""

    steps: int
    alpha: float
    beta: float
    mu: float
    decay: float


class Goal(NamedTuple):
    """Bound `weights` · variables + Σ μ · `forms`. A μ is of about the size in `scales`, and stays 0 where that is.

    Those of the `judged` rows add up to 1.
    """

    weights: Floats
    forms: Floats
    scales: Floats
    judged: NDArray[np.bool_] | None = None


class Settings(NamedTuple):
    theta: Floats
    mu: Floats


class Pass(NamedTuple):
    value: Floats
    weights: Floats  # g, of the inputs too
    multipliers: Floats  # λ
    slopes: Floats
    lifts: Floats  # a unit's relaxed value is slope · z + lift
    anchors: dict[int, Floats]  # where each tilted line touches, by the start of its block


class Descent:
    """`sides` is 1 or -1 where a node has split a ReLU, else 0. Curved units keep their lines, unless it `tilts`."""

    def __init__(self, folded: Folded, ranges: Ranges, sides: Floats, goal: Goal, tilts: bool) -> None:
        self.folded, self.ranges, self.tilts = folded, ranges, tilts
        self._weights, self._forms, self._scales = map(single, goal[:3])
        self._judged, self.blocks = goal.judged, folded.blocks_before(goal.weights.shape[-1])
        units = goal.weights.shape[-1] - folded.first
        self.sides = single(sides[..., :units])
        lines = np.zeros((5, *ranges.lower.shape[:2], units), np.float32)
        self._floors, self._drops, self._chords, self._gaps, self._spreads = lines
        self._is_tilted = np.zeros(units, np.float32)
        for block in self.blocks:
            places, is_relu = block.places, block.relaxation is RELU
            for line, own in zip(lines, ranges.lines(block)):
                line[..., places] = own
            if is_relu or tilts:
                self._spreads[..., places] = block.relaxation.spread(*ranges.ends(block))
                self._is_tilted[places] = not is_relu
        self.is_open = self._spreads * (1 - self._is_tilted)
        self._floors *= 1 - self.is_open
        self._most = np.where(self.sides != 0, np.float32(np.inf), single(self._spreads > 0))
        self._centre, self._radius = (
            single(ranges.low + ranges.high) / 2,
            single(ranges.high - ranges.low) / 2,
        )
        self._has_choice = self._judged is not None and self._judged.sum(axis=-1).max() > 1
        self._has_choice |= bool(
            (self._scales if self._judged is None else self._scales * ~self._judged).any()
        )

    def first_settings(self, share: float = 0.0) -> Settings:
        """With this share of its scale as each μ that is not judged."""
        theta = np.zeros((*self._weights.shape[:2], self.sides.shape[-1]), np.float32)
        theta += np.clip(2 * self._chords - 0.5, 0, 1) * self.is_open
        mu = share * self._scales
        return Settings(theta, mu if self._judged is None else np.where(self._judged, np.float32(1), mu))

    def run(
        self, settings: Settings, pace: Pace, enough: Floats | float, tick: Callable[[], None]
    ) -> Settings:
        """The best settings met in some steps of Adam. It stops once all values are below `enough`."""
        theta, mu = self._projected(*settings)
        best, lowest = Settings(theta.copy(), mu.copy()), np.full(theta.shape[:2], np.inf, np.float32)
        adams = _Adam(pace.decay), _Adam(pace.decay)
        for step in range(pace.steps):
            tick()
            current = self.backward(Settings(theta, mu))
            better = current.value < lowest
            lowest[better], best.theta[better], best.mu[better] = (
                current.value[better],
                theta[better],
                mu[better],
            )
            if step + 1 == pace.steps or (lowest < enough).all() or not (theta.size or self._has_choice):
                break
            values, arguments = self.forward(current)
            own = current.weights[..., self.folded.first :]
            if step == 0:
                sizes = np.abs(own) + np.abs(own).sum(axis=-1, keepdims=True) / max(1, own.shape[-1])
                rates = pace.alpha * (1 - np.abs(self.sides)) + pace.beta * np.abs(self.sides) * sizes
            theta -= rates * adams[0].step(self._gradient(current, own, arguments))
            if self._has_choice:
                slacks = values[..., : self._forms.shape[-1]] @ self._forms.swapaxes(-1, -2)
                if self._judged is not None:
                    slacks -= (slacks * mu * self._judged).sum(axis=-1, keepdims=True) * self._judged
                mu -= pace.mu * self._scales * adams[1].step(slacks)
            theta, mu = self._projected(theta, mu)
        return Settings(*(np.nan_to_num(part, posinf=0) for part in best))

    def _gradient(self, current: Pass, own: Floats, arguments: Floats) -> Floats:
        gradient = (np.minimum(own, 0) * self.is_open + self.sides) * arguments
        for block in self.blocks:
            if (anchors := current.anchors.get(block.places.start)) is not None:
                gradient[..., block.places] = own[..., block.places] * (
                    arguments[..., block.places] - anchors
                )
        return gradient

    def _projected(self, theta: Floats, mu: Floats) -> Settings:
        theta, mu = np.minimum(np.maximum(theta, -self._is_tilted), self._most), np.maximum(mu, 0)
        if self._judged is not None:
            shares = (mu + np.float32(1e-20)) * self._judged
            mu = np.where(self._judged, shares / shares.sum(axis=-1, keepdims=True), mu)
        return Settings(theta, mu)

    def backward(self, settings: Settings) -> Pass:
        theta, mu = settings
        weights, first = self._weights.copy(), self.folded.first
        if mu.size:
            weights[..., : self._forms.shape[-1]] += _product(mu, self._forms)
        multipliers, slopes = self.sides * theta, self._floors + theta * self.is_open
        lifts, anchors = np.empty_like(theta), dict[int, Floats]()
        for block in reversed(self.blocks):
            places, own = block.places, weights[..., self.folded.span(block)]
            is_rising, slope, lift = single(own > 0), slopes[..., places], lifts[..., places]
            slope += is_rising * (self._chords[..., places] - slope)
            np.multiply(is_rising, self._gaps[..., places], out=lift)
            if block.relaxation is not RELU:
                lift += (1 - is_rising) * self._drops[..., places]
                if self.tilts:
                    slope += theta[..., places] * self._spreads[..., places]
                    anchors[places.start] = self._touch(block, own, slope, lift)
            multipliers[..., places] = passed = multipliers[..., places] + own * slope
            block.push(passed, weights)
        value = np.vecdot(weights[..., first:], lifts) + np.vecdot(weights[..., :first], self._centre)
        value += np.vecdot(np.abs(weights[..., :first]), self._radius)
        return Pass(value, weights, multipliers, slopes, lifts, anchors)

    def _touch(self, block: Block, own: Floats, slope: Floats, lift: Floats) -> Floats:
        """Move the lines of these slopes onto the curve; returns where they touch it."""
        signs = np.where(own > 0, 1.0, -1.0)
        heights, anchors = block.relaxation.support(signs, signs * slope, *self.ranges.ends(block))
        lift[...] = signs * heights
        return anchors

    def forward(self, bound: Pass) -> tuple[Floats, Floats]:
        """The variables and the units' arguments where the relaxed network reaches the bound."""
        values, arguments, first = (
            np.empty_like(bound.weights),
            np.empty_like(bound.slopes),
            self.folded.first,
        )
        corner = np.copysign(self._radius, bound.weights[..., :first], out=values[..., :first])
        corner += self._centre
        for block in self.blocks:
            places, (own, *others) = block.places, [m.forward(values[..., s]) for s, m in block.singles]
            arguments[..., places] = own = sum(others, own)
            values[..., self.folded.span(block)] = bound.slopes[..., places] * own + bound.lifts[..., places]
        return values, arguments


class _Adam:
    def __init__(self, decay: float) -> None:
        self._decay, self._count = decay, 0

    def step(self, gradient: Floats) -> Floats:
        """Of size 1 at first. The gradient is overwritten."""
        self._count += 1
        if self._count == 1:
            self._mean, self._square = gradient.copy(), gradient * gradient + np.float32(1e-30)
        else:
            self._mean *= 0.6
            self._mean += gradient
            self._square *= 0.9
            self._square += np.square(gradient, out=gradient)
        count = self._count
        scale = self._decay ** (count - 1) * 0.4 / (1 - 0.6**count) * ((1 - 0.9**count) / 0.1) ** 0.5
        return np.divide(scale * self._mean, np.sqrt(self._square, out=gradient), out=gradient)


def _product(mu: Floats, forms: Floats) -> Floats:
    """In one call to BLAS where the nodes share their forms."""
    if forms.shape[-2] == 1:
        return mu * forms
    if forms.ndim == 2:
        return (mu.reshape(-1, len(forms)) @ forms).reshape(*mu.shape[:2], -1)
    return mu @ forms
