"""One affine piece of a network, exactly and in any dimension: its walls, and the linear programs on them."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import cycle
from typing import NamedTuple, cast

import numpy as np
from flint import fmpq

from exactnn.branching.exact_lp import Exact, zeros
from exactnn.branching.lp_relaxation import Program
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Bounds, Point
from exactnn.network.graph import INPUT, OUTPUT, Network, Node
from exactnn.network.operations import Activation
from exactnn.numbers.rational import nearest_float, to_fmpq
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job


class Stretch(NamedTuple):
    """A unit is slope · z + intercept while its argument z is between the ends. None is no end."""

    slope: fmpq
    intercept: fmpq
    low: fmpq | None
    high: fmpq | None


class Wall(NamedTuple):
    """sign · (argument of the unit − end) ≥ 0."""

    node: str
    unit: int
    sign: int
    end: fmpq


class AffinePiece:
    """A network without maxima, with each unit held to one stretch. A form is its weights, then its constant."""

    def __init__(self, network: Network, stretches: Mapping[str, Sequence[Stretch]]) -> None:
        self.network, self.stretches = network, stretches
        self._lines = {name: np.array([s[:2] for s in own], object).T for name, own in stretches.items()}

    @classmethod
    def at(cls, network: Network, point: Point, leaving: "AffinePiece | None" = None) -> "AffinePiece":
        """One that holds the point. On a continuous wall of `leaving`, it is the piece on the other side."""
        values, stretches = {INPUT: [*map(to_fmpq, point)]}, {}
        for node in network.nodes[:-1]:
            arguments = _arguments(node, values)
            tables = [_table(cast(Piecewise, f)) for f in cast(Activation, node.operation).functions]
            avoided = leaving.stretches[node.name] if leaving else cycle([None])
            stretches[node.name] = own = [*map(_stretch, cycle(tables), arguments, avoided)]
            values[node.name] = [s.slope * z + s.intercept for s, z in zip(own, arguments)]
        return cls(network, stretches)

    def arguments(self, point: Point) -> dict[str, Exact]:
        """Of each node, by the piece's maps, also where the point is outside it."""
        values, arguments = {INPUT: [*map(to_fmpq, point)]}, {}
        for node in self.network.nodes:
            arguments[node.name] = own = _arguments(node, values)
            if node.operation:
                slopes, intercepts = self._lines[node.name]
                values[node.name] = [*(slopes * own + intercepts)]
        return arguments

    def walls(self) -> Iterator[Wall]:
        for name, stretches in self.stretches.items():
            for unit, (_, _, low, high) in enumerate(stretches):
                yield from (Wall(name, unit, s, end) for s, end in ((1, low), (-1, high)) if end is not None)

    def form(self, name: str, factors: Mapping[int, fmpq]) -> Exact:
        """Σ factor · (argument of that unit of the node), by one pass backwards."""
        adjoints, constant = {INPUT: zeros(self.network.inputs)}, fmpq()
        for node in reversed(self.network.nodes):
            if node.name == name:
                passed = zeros(node.size)
                passed[[*factors]] = [*factors.values()]
            elif node.name in adjoints:
                passed, offsets = self._lines[node.name] * adjoints[node.name]
                constant += offsets.sum()
            else:
                continue
            constant += node.bias.T.apply([*passed])[0]
            for parent, weights in node.weights.items():
                adjoints[parent] = adjoints.get(parent, 0) + weights.T.apply([*passed])
        return np.append(adjoints[INPUT], constant)

    def wall_form(self, wall: Wall) -> Exact:
        form = self.form(wall.node, {wall.unit: fmpq(wall.sign)})
        form[-1] -= wall.sign * wall.end
        return form

    def row_form(self, row: Inequality) -> Exact:
        """The left side of an inequality on the inputs and outputs."""
        inputs = self.network.inputs
        outputs = {index - inputs: to_fmpq(factor) for index, factor in row.terms if index >= inputs}
        form = self.form(OUTPUT, outputs) if outputs else zeros(inputs + 1)
        for index, factor in (*(term for term in row.terms if term[0] < inputs), (-1, row.constant)):
            form[index] += to_fmpq(factor)
        return form


def widest(
    forms: Exact, judged: Sequence[bool], box: Sequence[Bounds], cap: Fraction, job: Job, strict: bool = False
) -> tuple[Exact, None] | tuple[None, Exact]:
    """A point of the box where no form is negative, and the least judged one is greatest, up to the cap.

    With `strict` the judged ones must be positive. If there is no such point, multipliers that show it.
    """
    flags, no_ends = np.array(judged, bool), np.zeros(0)
    rounded = np.array([*map(nearest_float, forms.flat)]).reshape(forms.shape)
    lower, upper = (
        np.array([far if ends[side] is None else nearest_float(ends[side] or Fraction()) for ends in box])
        for side, far in enumerate((-np.inf, np.inf))
    )
    with np.errstate(all="ignore"):
        approximate = Program(rounded[:0], rounded, no_ends, no_ends)
        hint = approximate.hint(lower, upper, flags, nearest_float(cap), job.check_time)
        return Program(forms[:0], forms, no_ends, no_ends).decide(
            box, flags, flags & strict, cap, hint, job.check_time
        )


def _arguments(node: Node, values: Mapping[str, list[fmpq]]) -> Exact:
    return sum((w.apply(values[parent]) for parent, w in node.weights.items()), node.bias.apply([fmpq(1)]))


class _Table(NamedTuple):
    knots: list[fmpq]
    values: list[fmpq]
    stretches: list[Stretch]


@lru_cache(maxsize=256)
def _table(function: Piecewise) -> _Table:
    knots, values = ([to_fmpq(knot[side]) for knot in function.knots] for side in (0, 1))
    lines = [line for piece in function.pieces if (line := piece.line)]
    ends = zip([None, *knots], [*knots, None])
    return _Table(knots, values, [Stretch(to_fmpq(a), to_fmpq(b), *own) for (a, b), own in zip(lines, ends)])


def _stretch(table: _Table, z: fmpq, avoided: Stretch | None) -> Stretch:
    """At a knot it is a side that has the unit's value there, or else the knot alone."""
    place = bisect_left(table.knots, z)
    if place == len(table.knots) or table.knots[place] != z:
        return table.stretches[place]
    value = table.values[place]
    sides = [s for s in table.stretches[place : place + 2] if s.slope * z + s.intercept == value]
    return min(sides, key=lambda side: side == avoided, default=Stretch(fmpq(), value, z, z))
