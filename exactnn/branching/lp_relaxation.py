"""The linear program of one subproblem: first in HiGHS, for hints, and exactly where those do not settle it.

Its variables are those of the folded network, and last a margin t, which is maximised. Each unstable unit
has the rows h ≥ z and h ≤ chord(z); the claim's rows follow, and those that are `judged` must reach t.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat
from numpy.typing import NDArray

from exactnn.branching.constraint_rows import clamped
from exactnn.branching.enclosing_box import Box
from exactnn.branching.exact_lp import Exact, Simplex, Vertex, entries, flint_matrix, zeros
from exactnn.branching.folded_network import Folded
from exactnn.branching.root_bounds import Bounds
from exactnn.network.graph import Node
from exactnn.numbers.integers import IntegerMatrix, from_flint, to_flint
from exactnn.numbers.matrix import Floats, Matrix, as_fmpq
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.job import Job

if TYPE_CHECKING:
    from highspy import HighsBasis

Flags = NDArray[np.bool_]
Forms = NDArray[Any]  # a row for each affine form: its weights, then its constant

_SLICE = 0.5  # seconds between looks at the clock
_PRODUCTS = 2_000_000  # exact ones, between looks at the clock
_LARGEST = 1e14  # HiGHS refuses larger entries


class Hint(NamedTuple):
    point: Floats  # without the margin
    margin: float
    duals: Floats
    basic: list[int]
    tight: list[int]


class WarmStart:
    """The last optimal basis of programs that differ only in their numbers. Threads may share it."""

    def __init__(self) -> None:
        self.bases: dict[tuple[int, ...], HighsBasis] = {}  # by the shape of the table


class Program:
    """In doubles or in `fmpq`, as its forms are."""

    def __init__(
        self, arguments: Forms, rows: Forms, lower: Floats, upper: Floats, warm: WarmStart | None = None
    ) -> None:
        self.units, self.arguments, self._warm = len(arguments), arguments, warm or WarmStart()
        is_open = (lower < 0) & (upper > 0)
        slopes = np.where(is_open, upper / (upper - lower), upper > 0)
        intercepts = np.where(is_open, -slopes * lower, 0)
        has_chord = (
            np.isfinite(intercepts)
            & np.isfinite(slopes)
            & (np.isfinite(upper - lower) | (lower >= 0) | (upper <= 0))
        )
        self.slopes, intercepts = (np.where(has_chord, part, 0) for part in (slopes, intercepts))
        if arguments.dtype == object:
            is_open &= has_chord
            self.slopes, low, high = map(
                as_fmpq, (self.slopes, *(np.where(is_open, end, 0) for end in (lower, upper)))
            )
            intercepts = np.maximum(-self.slopes * low, (1 - self.slopes) * high)
        above, below = -arguments, self.slopes[:, None] * arguments
        own = np.arange(self.units), np.arange(-self.units - 1, -1)
        above[own] += 1
        below[own] -= has_chord.astype(int).astype(arguments.dtype)
        below[:, -1] += intercepts
        self.forms = np.vstack([above, below, rows])

    def multipliers(self, duals: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Those of the claim's rows, and of the units."""
        above, below, rows = np.split(duals, [self.units, 2 * self.units])
        return rows, below * self.slopes - above

    def excesses(self, point: NDArray[Any]) -> NDArray[Any]:
        """By how much each unit's value exceeds the ReLU of its argument."""
        arguments = self.arguments[:, :-1] @ point + self.arguments[:, -1]
        return point[len(point) - self.units :] - np.maximum(arguments, 0)

    def _flags(self, judged: Flags | None) -> Flags:
        return (
            np.r_[np.zeros(2 * self.units, bool), judged]
            if judged is not None
            else np.ones(len(self.forms), bool)
        )

    def hint(
        self, lower: Floats, upper: Floats, judged: Flags | None, cap: float, tick: Callable[[], None]
    ) -> Hint | None:
        """HiGHS's optimum for inputs in these bounds, if it finds one. Without `judged`, all rows are."""
        with Job.start_up():
            import highspy
        table = np.column_stack([self.forms[:, :-1], -1.0 * self._flags(judged)])
        if not (np.abs(self.forms) < _LARGEST).all():
            return None
        (count, width), (rows, columns) = table.shape, np.nonzero(table)
        solver = highspy.Highs()
        solver.silent()
        solver.setOptionValue("presolve", "off")
        solver.setOptionValue("time_limit", _SLICE)
        solver.addVars(
            width, np.r_[lower, np.zeros(self.units), -np.inf], np.r_[upper, [np.inf] * self.units, cap]
        )
        solver.changeColCost(width - 1, -1.0)
        starts = np.searchsorted(rows, np.arange(count))
        solver.addRows(
            count,
            -self.forms[:, -1],
            np.full(count, np.inf),
            len(rows),
            starts,
            columns,
            table[rows, columns],
        )
        if (last := self._warm.bases.get(table.shape)) is not None:
            solver.setBasis(last)
        while solver.run() is not None and solver.getModelStatus() == highspy.HighsModelStatus.kTimeLimit:
            tick()
            solver.setOptionValue("time_limit", solver.getRunTime() + _SLICE)
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution, basis, basic = solver.getSolution(), solver.getBasis(), highspy.HighsBasisStatus.kBasic
        self._warm.bases[table.shape] = basis
        *point, margin = solution.col_value
        return Hint(
            np.array(point),
            margin,
            np.maximum(solution.row_dual, 0),
            [i for i, status in enumerate(basis.col_status) if status == basic],
            [i for i, status in enumerate(basis.row_status) if status != basic],
        )

    def decide(
        self,
        box: Box,
        judged: Flags,
        strict: Flags,
        cap: Fraction,
        hint: Hint | None,
        tick: Callable[[], None],
    ) -> tuple[Exact, None] | tuple[None, Exact]:
        """Exactly: a point where all rows hold, with the largest margin if possible; or duals against any."""
        box = [*box, *[(Fraction(0), None)] * self.units]
        guess = hint.point if hint else np.zeros(len(box))
        point = as_fmpq(np.array([*map(_snapped, guess.tolist(), box), cap], object))
        simplex = self._simplex(box, judged, cap)
        start = simplex.feasible_vertex(Vertex(point, hint.basic, hint.tight)) if hint else None
        if start is None:
            relaxed = self._simplex(box, None, 0)
            vertex = relaxed.feasible_vertex(Vertex(point, hint.basic, hint.tight)) if hint else None
            point, duals = relaxed.optimum(vertex or _start(relaxed, point), tick)
            if point[-1] < 0:
                return None, duals
            start = _start(simplex, point)
        point, duals = simplex.optimum(start, tick)
        is_strict = self._flags(strict)
        if point[-1] == 0 and not duals[is_strict].any():
            _charge_strict_bound(simplex, point, duals, is_strict)
        if point[-1] < 0 or (point[-1] == 0 and duals[is_strict].any()):
            return None, duals
        if (self.forms[is_strict, :-1] @ point[:-1] + self.forms[is_strict, -1] > 0).all():
            return point[:-1], None
        simplex = self._simplex(box, strict, 1)
        point, duals = simplex.optimum(_start(simplex, point), tick)
        return (point[:-1], None) if point[-1] > 0 else (None, duals)

    def _simplex(self, box: Box, judged: Flags | None, cap: Fraction | int) -> Simplex:
        ends: list[Any] = [
            [None if end is None else to_fmpq(end) for end in pair] for pair in [*box, (None, cap)]
        ]
        table = np.column_stack([self.forms[:, :-1], as_fmpq(-1.0 * self._flags(judged))])
        return Simplex(table, self.forms[:, -1], ends)


def _charge_strict_bound(simplex: Simplex, point: Exact, duals: Exact, is_strict: Flags) -> None:
    """Where a variable presses on an end that a strict row repeats, that row takes the price of the end."""
    prices = entries(flint_matrix(duals[None, :]) * flint_matrix(simplex.table))
    for row in np.flatnonzero(is_strict & (simplex.slacks(point) == 0)).tolist():
        column, *others = np.flatnonzero(simplex.table[row]).tolist() or [-1]
        if not others and 0 <= column < len(point) - 1 and prices[column] * simplex.table[row, column] < 0:
            duals[row] = -prices[column] / simplex.table[row, column]
            return


def _start(simplex: Simplex, point: Exact) -> Vertex:
    """The point with the largest margin that it has."""
    point = np.append(point[:-1], fmpq(0))
    point[-1] = np.array([*simplex.slacks(point)[simplex.table[:, -1] != 0], simplex.box[-1][1]]).min()
    return Vertex(point, [], [])


def _snapped(value: float, ends: tuple[Fraction | None, Fraction | None]) -> Fraction:
    """The bound itself, for a double that stands for it."""
    near = (end for end in ends if end is not None and abs(Fraction(value) - end) <= abs(end) / 2**50)
    return next(near, clamped(Fraction(value), ends))


def float_forms(folded: Folded, forms: Floats) -> Forms:
    """The forms of a folded network in the variables of a program, whose inputs are not centred."""
    constants = forms[:, 0] - forms[:, 1 : folded.first] @ folded.centre[folded.free]
    return np.column_stack([forms[:, 1:], constants])


def float_arguments(folded: Folded) -> Forms:
    rows = [block.rows(np.arange(len(block.doubts)), folded.width) for block in folded.blocks]
    return float_forms(folded, np.vstack([np.zeros((0, folded.width)), *rows]))


def exact_forms(bounds: Bounds, tick: Callable[[], None]) -> tuple[Forms, Forms]:
    """The arguments of the unstable units, and the inputs and outputs, in the folded network's variables."""
    folded, layers = bounds.folded, bounds.layers
    forms, fixed = zeros(layers.size, folded.width), np.setdiff1d(np.arange(layers.inputs), folded.free)
    forms[folded.free, np.arange(len(folded.free))] = fmpq(1)
    forms[fixed, -1] = [to_fmpq(bounds.box[index][0]) for index in fixed.tolist()]
    arguments = zeros(len(folded.units), forms.shape[1])
    for node in layers.network.nodes:
        span = layers.spans[node.name]
        needed = np.flatnonzero((bounds.upper[span] > 0) | (node.operation is None))
        parents = [forms[layers.spans[parent]] for parent in node.weights]
        forms[span.start + needed] = _image(node, needed, parents, tick)
        places = np.flatnonzero((folded.units >= span.start) & (folded.units < span.stop))
        units = folded.units[places]
        arguments[places], forms[units] = forms[units], fmpq(0)
        forms[units, len(folded.free) + places] = fmpq(1)
    return arguments, forms[layers.ends]


def _image(node: Node, units: NDArray[np.int64], parents: Sequence[Forms], tick: Callable[[], None]) -> Forms:
    chosen = Matrix.selection(units, node.size)
    image = zeros(len(units), parents[0].shape[1])
    image[:, -1] = (chosen @ node.bias).apply([fmpq(1)])
    for weights, forms in zip(node.weights.values(), parents):
        integers = IntegerMatrix(chosen @ weights)
        step = max(32, _PRODUCTS // max(1, len(integers.values)))
        for start in range(0, image.shape[1] if len(units) else 0, step):
            tick()
            columns = slice(start, start + step)
            numerators, denominator = flint_matrix(forms[:, columns]).numer_denom()
            product = fmpq_mat(to_flint(integers.times(from_flint(numerators))))
            image[:, columns] += entries(product / (denominator * integers.denominator)).reshape(
                len(units), -1
            )
    return image


def fractions(values: Exact) -> list[Fraction]:
    return [to_fraction(value) for value in values]
