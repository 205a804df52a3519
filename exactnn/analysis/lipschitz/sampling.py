"""Guesses at steep points, by random steps from the steepest so far. Nothing here is trusted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exactnn.branching.back_substitution import Layers
from exactnn.branching.enclosing_box import float_box
from exactnn.geometry.polytope import Bounds, Point, Polytope
from exactnn.numbers.matrix import Floats, Indices
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.job import Job

_POINTS, _WORK = 128, 2e8  # in a round at most; multiplications
_INSIDE = 1 - 2.0**-20  # of the way from the inner point to a face


class Guess(NamedTuple):
    point: Floats
    goal: int
    power: float


class Sampler:
    def __init__(
        self, layers: Layers, goals: Indices, norm: str, part: Polytope, box: Sequence[Bounds], inner: Point
    ) -> None:
        self.layers, self.goals, self.norm = layers, goals, norm
        self.inner, (lower, upper) = np.array([*map(nearest_float, inner)]), float_box(box)
        self.is_free = np.array([k not in part.fixed for k in range(len(inner))])
        with np.errstate(all="ignore"):
            self.lower, self.upper = (self.inner + (end - self.inner) * _INSIDE for end in (lower, upper))
            self.scale = np.where(np.isfinite(upper - lower), upper - lower, 8 * (1 + abs(self.inner)))
        cuts = [row for row in part.constraints if len(row.terms) > 1]
        self.normals, self.slacks = np.zeros((len(inner), len(cuts))), np.zeros(len(cuts))
        for column, row in enumerate(cuts):
            self.slacks[column] = nearest_float(row.slack(inner))
            for index, factor in row.terms:
                self.normals[index, column] = nearest_float(factor)
        work = goals.size * sum(w.cost for node in layers.network.nodes for w in node.weights.values())
        self.count = max(2, min(_POINTS, int(_WORK / max(work, 1))))
        self.random, self.best = np.random.default_rng(0), Guess(self.inner, 0, -1.0)

    def search(self, rounds: int, job: Job) -> Guess:
        """Each step moves a random share of the inputs, on a random scale."""
        for _ in range(rounds):
            job.check_time()
            shape = self.count, len(self.inner)
            sizes, shares = 2.0 ** self.random.uniform(-4, 1, (2, self.count, 1))
            steps = self.random.normal(size=shape) * sizes * (self.random.random(shape) < shares)
            self.offer(self.best.point + (steps + self.random.normal(size=shape) * 1e-3) * self.scale)
        return self.best

    @np.errstate(all="ignore")
    def offer(self, points: Floats) -> Guess:
        """The steepest so far, once these have been drawn into the domain."""
        moves = (np.clip(np.atleast_2d(points), self.lower, self.upper) - self.inner) * self.is_free
        moves *= 1 - 2.0**-30 * self.random.random(moves.shape)  # corners tend to lie on walls
        overshoot = (-moves @ self.normals / (self.slacks * _INSIDE)).max(axis=1, initial=1)
        points = self.inner + moves / overshoot[:, None]
        is_active = np.repeat(self.layers.values(points.T) > 0, self.goals.size, axis=1)
        weights = np.zeros(is_active.shape)
        weights[self.layers.output.span] = np.tile(np.eye(self.goals.size), len(points))
        self.layers.along_active(weights, self.layers.output, is_active)
        jacobians = weights[: len(self.inner)][self.is_free].T.reshape(len(points), *self.goals.shape, -1)
        powers = np.linalg.norm(np.nan_to_num(jacobians), float(self.norm), axis=(2, 3))
        powers = np.where(np.isfinite(points).all(axis=1)[:, None], powers ** (1 + (self.norm == "2")), -1)
        place, goal = np.unravel_index(powers.argmax(), powers.shape)
        if powers[place, goal] > self.best.power:
            self.best = Guess(points[place], int(goal), float(powers[place, goal]))
        return self.best
