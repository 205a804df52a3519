"""The steepest region by branch and bound on the signs of the units, without listing regions.

A branch closes when its bound on the Jacobian is at most the level, or when no open set has its signs. The level
is the slope at a point that is inside a region and inside the domain. Slopes are squared in the 2-norm.
"""

import heapq
from collections.abc import Iterator
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np
from flint import fmpq

from exactnn.analysis.affine_piece import AffinePiece
from exactnn.analysis.lipschitz.dual_norms import float_under, slope_of
from exactnn.analysis.lipschitz.jacobian_bounds import ExactBounds, JacobianBounds, Signs
from exactnn.analysis.lipschitz.listing import Steepest
from exactnn.analysis.lipschitz.patterns import Conflict, Patterns
from exactnn.analysis.lipschitz.sampling import Guess, Sampler
from exactnn.branching import Proof
from exactnn.branching.back_substitution import layers_of
from exactnn.branching.opposite_units import without_opposite_units
from exactnn.branching.proof import FOLDED, Step
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.algebraic import Real
from exactnn.numbers.matrix import Indices
from exactnn.numbers.rational import to_fraction
from exactnn.runtime.job import Job

_ROUND_WORK, _REFINED_WORK = 1e8, 4e9  # multiplications in a round; the most that one refined bound may take
_LARGEST_BATCH = 64
_SMALL_PROGRAM = 100_000  # entries, up to which each round also examines its highest branch
_FRONT_BYTES = 1 << 28  # beyond which the search goes depth first, so that memory stays bounded
_FEW_OPEN = 8  # units, up to which splitting is cheaper than a refined bound in rationals
_SAMPLINGS = 6, 1  # rounds of guesses at first, and in every fourth round
_NEAR = 1e-6  # relative; this only chooses the next method


class Tree:
    """A leaf's step; or a split, with its two subtrees."""

    step: Step = ("leaf", "slope")
    subtrees: tuple["Tree", ...] = ()

    def in_preorder(self) -> Iterator[Step]:
        pending = [self]
        while pending:
            yield (tree := pending.pop()).step
            pending += reversed(tree.subtrees)


class Branch(NamedTuple):
    """The highest bound sorts first. Its part of the proof goes into `tree`."""

    key: float
    number: int
    goal: int
    pattern: bytes
    split: int  # the open unit that is to be next
    tree: Tree


class SlopeTree:
    """The search on one part. A goal is one output, or all of them `jointly`."""

    def __init__(
        self, network: Network, part: Polytope, inner: Point, norm: str, jointly: bool, job: Job, record: bool
    ) -> None:
        folded = without_opposite_units(network)
        self.layers = layers = layers_of(folded or network, True)
        self._merged = FOLDED if folded else layers.is_merged
        self.patterns, self.norm, self.record = Patterns(layers, part, inner, job), norm, record
        self.goals: Indices = np.arange(network.outputs).reshape((1, -1) if jointly else (-1, 1))
        self.bounds, self.exact = (
            kind(layers, self.patterns.free, norm) for kind in (JacobianBounds, ExactBounds)
        )
        self.best: Steepest | None = None
        self.level: Real = Fraction()
        self._floor, self._tried, self._numbers, self.rounds = 0.0, -0.5, count(), 0
        self._heap, self._stack = list[Branch](), list[Branch]()
        work = self.goals.shape[1] * sum(
            w.cost for node in layers.network.nodes for w in node.weights.values()
        )
        functions = 2 * (len(self.patterns.units) + len(self.patterns.free))
        work = max(work, 128 * self.goals.shape[1] * layers.size)  # which also limits the memory
        self._is_refined = work * functions <= _REFINED_WORK
        work *= functions if self._is_refined else 8
        self._batch = max(1, min(_LARGEST_BATCH, int(_ROUND_WORK / work)))
        self._trees = [Tree() for _ in self.goals]
        self._sampler = Sampler(layers, self.goals, norm, part, self.patterns.box, inner)
        for goal, tree in enumerate(self._trees):
            job.check_time()
            self._heap += self._bounded([goal], np.zeros((1, len(self.patterns.units)), np.int8), [tree])
        heapq.heapify(self._heap)

    @property
    def upper(self) -> float:
        """On the branches that are open; −1 if there is none."""
        return max((-branch.key for branch in (*self._heap[:1], *self._stack)), default=-1.0)

    def raise_level(self, level: Real) -> None:
        if level > self.level:
            self.level, self._floor = level, float_under(level, 1)

    def step(self, job: Job) -> None:
        """One round. If the time runs out in it, its branches stay open."""
        if self.rounds % 4 == 0:
            self._try(self._sampler.search(_SAMPLINGS[self.rounds > 0], job))
        self.rounds += 1
        taken, self._stack = self._stack[-self._batch :], self._stack[: -self._batch]
        taken = taken or [heapq.heappop(self._heap) for _ in self._heap[: self._batch]]
        try:
            taken = self._children(taken, job)
        finally:
            if len(self._heap) * (len(self.patterns.units) + 300) > _FRONT_BYTES:
                self._stack += taken
            else:
                for branch in taken:
                    heapq.heappush(self._heap, branch)

    def proof(self) -> Proof:
        """That no slope is above both the level and `upper`, since each open branch is a leaf."""
        return Proof(self.patterns.steps, [[*tree.in_preorder()] for tree in self._trees], self._merged)

    def _children(self, taken: list[Branch], job: Job) -> list[Branch]:
        patterns = np.array([np.frombuffer(branch.pattern, np.int8) for branch in taken])
        known, splits = self.patterns.refutations(patterns), list[tuple[Branch, Signs]]()
        units, is_first = len(self.patterns.units), True
        for branch, pattern, refutation in zip(taken, patterns, known):
            job.check_time()
            if -branch.key <= self._floor or (not refutation and self._is_tied(branch, pattern)):
                continue
            is_complete, is_small = pattern.all(), units * (units + self.layers.inputs) <= _SMALL_PROGRAM
            if not refutation and (is_complete or (is_first and is_small and pattern.any())):
                refutation, is_first = self._examined(branch, pattern, job), False
            if refutation:
                branch.tree.step = refutation
            elif not is_complete:
                splits.append((branch, pattern))
        return self._split(splits) if splits else []

    def _split(self, splits: list[tuple[Branch, Signs]]) -> list[Branch]:
        patterns, trees = np.repeat([pattern for _, pattern in splits], 2, axis=0), list[Tree]()
        for number, (branch, _) in enumerate(splits):
            patterns[2 * number : 2 * number + 2, branch.split] = -1, 1
            trees += Tree(), Tree()
            if self.record:
                branch.tree.step = "split", int(self.patterns.units[branch.split]), 0.0
                branch.tree.subtrees = tuple(trees[-2:])
        return self._bounded([branch.goal for branch, _ in splits for _ in range(2)], patterns, trees)

    def _bounded(self, goals: list[int], patterns: Signs, trees: list[Tree]) -> list[Branch]:
        """Those that their bound leaves open."""
        bounds, scores = self.bounds.slopes(
            self.patterns.filled(patterns), self.goals[goals], self._is_refined
        )
        scores = np.where(patterns == 0, scores[:, self.patterns.units], -1)
        splits = scores.argmax(axis=1).tolist() if scores.size else [0] * len(goals)
        return [
            Branch(-bound, -next(self._numbers), goal, pattern.tobytes(), split, tree)
            for bound, goal, pattern, split, tree in zip(bounds.tolist(), goals, patterns, splits, trees)
            if bound > self._floor
        ]

    def _is_tied(self, branch: Branch, pattern: Signs) -> bool:
        """Whether the bound is at most the level in rationals, if doubles say that it may be."""
        near = self._floor * (1 + _NEAR) + 1e-100
        if -branch.key > near:
            return False
        signs, outputs = self.patterns.filled(pattern[None]), self.goals[[branch.goal]]
        refined = bool(self.bounds.slopes(signs, outputs, False)[0][0] > near)
        if refined and (pattern == 0).sum() <= _FEW_OPEN:
            return False
        return self._exactly(signs, outputs, refined) <= self.level

    def _exactly(self, signs: Signs, outputs: Indices, refined: bool = False) -> Real:
        """A bound, which is the slope itself if no unit is open. A norm grows with the entries' magnitudes."""
        [low], [high], [rows], _ = self.exact.enclosure(signs, outputs, refined)
        if len(rows) == 1:
            return to_fraction(rows[0])
        return slope_of(low if (low == high).all() else np.maximum(-low, high), self.norm)

    def _examined(self, branch: Branch, pattern: Signs, job: Job) -> Step | None:
        """A step that closes the branch as empty or flat. Otherwise, the level is at least a complete one's slope."""
        if refutation := self.patterns.refutations(pattern[None])[0]:
            return refutation
        found = self.patterns.examine(pattern, job)
        if isinstance(found, np.ndarray):
            self._try(self._sampler.offer(found))
            if not pattern.all():
                return None
        if not isinstance(found, Conflict):
            signs, outputs = self.patterns.filled(pattern[None]), self.goals[[branch.goal]]
            if pattern.all() and self._exactly(signs, outputs) <= self.level:
                return None
            decided = self.patterns.decide(pattern, job)
            if not isinstance(decided, Conflict):
                is_inside = pattern.all() and self._confirm(decided, branch.goal)
                assert not pattern.all() or (is_inside and self._exactly(signs, outputs) <= self.level)
                return None
            found = decided
        self.patterns.learn(found)
        return found.step

    def _try(self, guess: Guess) -> None:
        if guess.power > self._tried * (1 + 1e-12):
            self._tried = guess.power
            point, fixed = map(Fraction, guess.point.tolist()), self.patterns.part.fixed
            self._confirm(tuple(fixed.get(k, x) for k, x in enumerate(point)), guess.goal)

    def _confirm(self, point: Point, goal: int) -> bool:
        """Take the slope at the point, if that is interior and on no wall."""
        if not self.patterns.interior.contains(point):
            return False
        piece, signs = AffinePiece.at(self.layers.network, point), np.ones((1, self.layers.size), np.int8)
        for name, arguments in [*piece.arguments(point).items()][:-1]:
            zero = np.flatnonzero(arguments == 0).tolist()
            if any(piece.form(name, {unit: fmpq(1)})[self.patterns.free].any() for unit in zero):
                return False
            signs[0, self.layers.spans[name]] = np.where(arguments > 0, 1, -1)
        power = self._exactly(signs, self.goals[[goal]])
        if self.best is None or power > self.best.power:
            self.best = Steepest(power, goal if self.goals.shape[1] == 1 else None, point)
            self.raise_level(power)
        return True
