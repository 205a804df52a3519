"""An exact simplex method for: maximise the last variable, where table · v + constants ≥ 0 and v is in a box.

It starts from any feasible point, or from a floating-point solver's basis, which is mostly optimal already.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat
from numpy.typing import NDArray

Exact = NDArray[Any]  # of `fmpq`
Ends = tuple[fmpq | None, fmpq | None]


class Vertex(NamedTuple):
    """A point, with as many `basic` variables as `tight` rows, whose square of the table is invertible."""

    point: Exact
    basic: list[int]
    tight: list[int]


class Unbounded(ArithmeticError):
    """The last variable has no largest value."""


class Simplex:
    """Moves are numbered: first the variables, then the rows."""

    def __init__(self, table: Exact, constants: Exact, box: Sequence[Ends]) -> None:
        self.table, self.constants, self.box = table, constants, box
        self._matrix = flint_matrix(table)

    def slacks(self, point: Exact) -> Exact:
        return self._times(point) + self.constants

    def feasible_vertex(self, guess: Vertex) -> Vertex | None:
        """The guess with its basic variables solved for, if that is possible and feasible."""
        point = guess.point.copy()
        if len(guess.basic) != len(guess.tight):
            return None
        try:
            point[guess.basic] -= _solved(self._square(guess), self.slacks(point)[guess.tight])
        except ZeroDivisionError:
            return None
        inside = all(_room(x, ends, sign) >= 0 for x, ends in zip(point, self.box) for sign in (1, -1))
        return guess._replace(point=point) if inside and (self.slacks(point) >= 0).all() else None

    def optimum(self, start: Vertex, tick: Callable[[], None]) -> tuple[Exact, Exact]:
        """The best point, and the multipliers of the rows that prove it best."""
        vertex, stalled = Vertex(start.point, list(start.basic), list(start.tight)), False
        width, slacks = len(self.box), self.slacks(start.point)
        while True:
            tick()
            square = self._square(vertex)
            duals, gains = self._prices(vertex, square)
            if not gains:
                return vertex.point, duals
            # Bland's rule, for as long as the point does not move, rules out cycling.
            move = min(gains) if stalled else max(gains, key=lambda move: abs(gains[move]))
            direction = zeros(width)
            if move < width:
                direction[move] = fmpq(1 if gains[move] > 0 else -1)
                pull = -self.table[vertex.tight, move] * direction[move]
            else:
                pull = np.array([fmpq(int(row == move - width)) for row in vertex.tight], object)
            direction[vertex.basic] = _solved(square, pull)
            rates = self._times(direction)
            length, obstacle = self._first_obstacle(vertex.point, direction, slacks, rates)
            for changed, is_freed in ((move, True), (obstacle, False)):
                members, member = (
                    (vertex.basic, changed) if changed < width else (vertex.tight, changed - width)
                )
                (members.append if is_freed == (changed < width) else members.remove)(member)
            vertex = vertex._replace(point=vertex.point + direction * length)
            slacks, stalled = slacks + rates * length, length == 0

    def _prices(self, vertex: Vertex, square: fmpq_mat) -> tuple[Exact, dict[int, fmpq]]:
        """The multipliers of the rows, and the rate of each move that would gain."""
        objective, duals = zeros(len(self.box)), zeros(len(self.table))
        objective[-1] = fmpq(1)
        duals[vertex.tight] = _solved(square.transpose(), -objective[vertex.basic])
        costs = objective + entries(flint_matrix(duals[None, :]) * self._matrix)
        gains = {
            i: cost for i, cost in enumerate(costs) if cost and _room(vertex.point[i], self.box[i], cost) > 0
        }
        return duals, gains | {len(self.box) + row: duals[row] for row in vertex.tight if duals[row] < 0}

    def _first_obstacle(
        self, point: Exact, direction: Exact, slacks: Exact, rates: Exact
    ) -> tuple[fmpq, int]:
        obstacles = [(slacks[i] / -rates[i], len(point) + i) for i in np.flatnonzero(rates < 0).tolist()]
        for i in np.flatnonzero(direction).tolist():
            if (end := self.box[i][direction[i] > 0]) is not None:
                obstacles.append(((end - point[i]) / direction[i], i))
        if not obstacles:
            raise Unbounded
        return min(obstacles)

    def _square(self, vertex: Vertex) -> fmpq_mat:
        return flint_matrix(self.table[vertex.tight][:, vertex.basic])

    def _times(self, vector: Exact) -> Exact:
        return entries(self._matrix * flint_matrix(vector[:, None]))


def zeros(*shape: int) -> Exact:
    return np.full(shape, fmpq(0), object)


def flint_matrix(table: Exact) -> fmpq_mat:
    return fmpq_mat(*table.shape, table.ravel().tolist())


def entries(matrix: fmpq_mat) -> Exact:
    return np.fromiter(matrix.entries(), object)


def _solved(square: fmpq_mat, right: Exact) -> Exact:
    return entries(square.solve(flint_matrix(right[:, None]))) if len(right) else right


def _room(value: fmpq, ends: Ends, direction: fmpq | int) -> fmpq | int:
    """How far the value can go that way; 1 stands for no end."""
    low, high = ends
    if direction > 0:
        return 1 if high is None else high - value
    return 1 if low is None else value - low
