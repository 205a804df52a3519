"""Executions in floats that break a claim, sought around points that come close to breaking it over the reals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, islice
from typing import Any

import numpy as np

from exactnn.analysis.difference.execution import ORDERS, Execution
from exactnn.analysis.difference.float_polytope import FloatPolytope
from exactnn.analysis.difference.units import Layers
from exactnn.engine import Case
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, point_text
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import nearest_float
from exactnn.runtime.job import Job
from exactnn.verification.cases import located
from exactnn.verification.counterexamples import Counterexample
from exactnn.verification.questions import Question

_ROUNDS, _POINTS = 48, 256
_PRODUCTS = 2e8  # in all rounds
_REPLAYS = 24  # of candidates, in search of one that onnxruntime confirms too


@dataclass(frozen=True, repr=False)
class FloatCounterexample(Counterexample):
    """The outputs are those of the execution in `arithmetic` that adds each sum's terms in this `order`."""

    arithmetic: str
    order: str
    executed: Sequence[Network]  # the question's networks, with their operators apart

    def lines(self, exact: bool = False) -> list[str]:
        x, y = point_text(self.input, exact), self._output_text(exact)
        lines = [f"Counterexample: at x = {x}, {self.arithmetic} summed from {self.order} gives y = {y}."]
        if self.arithmetic == "float32" and self.float32_violates is not None:
            outcome = "also violates" if self.float32_violates else "rounds otherwise, and does not violate"
            lines.append(f"Onnxruntime {outcome} the claim there.")
        return lines

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"arithmetic": self.arithmetic, "order": self.order}


class Violations:
    """`question` is about the stored networks, and `models` are those that onnxruntime may be able to run."""

    def __init__(
        self, question: Question, cases: Sequence[Case], models: Sequence[Network], arithmetic: str
    ) -> None:
        self.question, self.cases, self.arithmetic = question, cases, arithmetic
        self._told = replace(question, networks=tuple(models))
        self._executions = [Execution(Layers(f.nodes), arithmetic) for f in question.networks]
        cost = sum(w.cost for f in question.networks for node in f.nodes for w in node.weights.values())
        self._points = int(np.clip(_PRODUCTS / (_ROUNDS * (cost + 1)), 4, _POINTS))
        self._rounds = int(np.clip(_PRODUCTS / (self._points * (cost + 1)), 2, _ROUNDS))
        self._random = np.random.default_rng(0)

    def near(self, point: Point, job: Job) -> FloatCounterexample | None:
        """Each is confirmed exactly. One that onnxruntime confirms too is preferred."""
        first = None
        for found in islice(self._confirmed(point, job), _REPLAYS):
            if self.arithmetic != "float32" or found.float32_violates is not False:
                return found
            first = first or found
        return first

    def _confirmed(self, point: Point, job: Job) -> Iterator[FloatCounterexample]:
        polytope, parameters = located(point, [case.polytope for case in self.cases])
        region, start = FloatPolytope(polytope), np.array([*map(nearest_float, parameters)])
        for x in chain([point], filter(None, map(region.exact, self._climb(region, start, job)))):
            for order in ORDERS:
                [computed] = self._outputs(np.array([[*map(nearest_float, x)]]), order)
                y = tuple(map(Fraction, computed)) if np.isfinite(computed).all() else None
                if y and self.question.bad.holds(x + y):
                    yield FloatCounterexample(
                        x, y, self._told, self.arithmetic, order, self.question.networks
                    )
                    break

    def _outputs(self, points: Floats, order: str) -> Floats:
        own = zip(self._executions, self.question.wiring)
        return np.concatenate([execute(points[:, wires], order) for execute, wires in own], 1)

    def _climb(self, region: FloatPolytope, best: Floats, job: Job) -> Iterator[Floats]:
        """Random steps of all lengths from the worst point so far; from each round, its worst if that is bad."""
        rows = [own for case in self.cases if case.polytope is region.part for own in case.alternatives]
        highest, shortest = -np.inf, -np.finfo(self.arithmetic).nmant - 2
        for count in range(self._rounds):
            job.check_time()
            with np.errstate(all="ignore"):
                lengths = 2 ** self._random.uniform(shortest, -1, (self._points, 1))
                steps = self._random.normal(size=(self._points, len(best))) * (region.high - region.low)
                tried = np.clip((best + lengths * steps).astype(self.arithmetic), region.low, region.high)
                points = region.points(tried)
                values = np.concatenate([points, self._outputs(points, ORDERS[count % 2])], 1)
                slacks = np.max([_least_slack(own, values) for own in rows], 0)
            slacks[np.isnan(slacks) | ~region.may_hold(tried)] = -np.inf
            if slacks.max() >= 0:
                yield tried[slacks.argmax()]
            if slacks.max() >= highest:
                highest, best = slacks.max(), tried[slacks.argmax()]


def _least_slack(rows: Sequence[Inequality], values: Floats) -> Floats:
    slacks = (
        values[:, [k for k, _ in row.terms]] @ [nearest_float(a) for _, a in row.terms]
        + nearest_float(row.constant)
        for row in rows
    )
    return np.asarray(np.min([np.full(len(values), np.inf), *slacks], 0))
