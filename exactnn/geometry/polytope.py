"""Domains: convex polytopes given by inequalities, and finite unions of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from exactnn.geometry.inequalities import Inequality, variable_names
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import nearest_float, to_fmpq, to_fraction
from exactnn.numbers.text import show
from exactnn.runtime.caching import cached_property

Point = tuple[Fraction, ...]
Bounds = tuple[Fraction | None, Fraction | None]  # None where there is no bound

_SHOWN = 8  # constraints, coordinates or parts in a description that is not asked to be exact


@dataclass(frozen=True)
class Polytope:
    """The points that satisfy all constraints. It may be unbounded, flat, partly open or empty.

    The constraints are on `dimension` parameters. These are the network's inputs, unless there are
    `corners`: then its columns are points P0 … Pk, and t stands for P0 + Σ t_i (P_i − P0).
    """

    dimension: int
    constraints: tuple[Inequality, ...] = ()
    corners: Matrix | None = None

    @classmethod
    def box(cls, bounds: Sequence[Bounds]) -> Polytope:
        constraints = []
        for index, (low, high) in enumerate(bounds):
            if low is not None:
                constraints.append(Inequality(((index, Fraction(1)),), -low))
            if high is not None:
                constraints.append(Inequality(((index, Fraction(-1)),), high))
        return cls(len(bounds), tuple(constraints))

    @classmethod
    def simplex(cls, corners: Matrix) -> Polytope:
        """The segment, triangle, … whose corners are the columns."""
        dimension = corners.shape[1] - 1
        last = Inequality(tuple((index, Fraction(-1)) for index in range(dimension)), Fraction(1))
        return cls(dimension, (*cls.box([(Fraction(0), None)] * dimension).constraints, last), corners)

    @property
    def inputs(self) -> int:
        return self.dimension if self.corners is None else self.corners.shape[0]

    @cached_property
    def bounds(self) -> tuple[Bounds, ...]:
        """For each parameter, the tightest bounds among the constraints on it alone, taken as closed."""
        lows: list[list[Fraction]] = [[] for _ in range(self.dimension)]
        highs: list[list[Fraction]] = [[] for _ in range(self.dimension)]
        for constraint in self.constraints:
            if len(constraint.terms) == 1:
                [(index, coefficient)] = constraint.terms
                (lows if coefficient > 0 else highs)[index].append(-constraint.constant / coefficient)
        return tuple((max(low, default=None), min(high, default=None)) for low, high in zip(lows, highs))

    @cached_property
    def fixed(self) -> dict[int, Fraction]:
        """The parameters whose bounds are equal, with their values."""
        return {k: low for k, (low, high) in enumerate(self.bounds) if low is not None and low == high}

    @property
    def is_plainly_empty(self) -> bool:
        """Its bounds cross, or a constraint on fixed parameters fails. Other polytopes may be empty too."""
        cross = any(low is not None and high is not None and low > high for low, high in self.bounds)
        fixed: Any = self.fixed
        settled = (c for c in self.constraints if all(index in fixed for index, _ in c.terms))
        return cross or not all(c.holds(fixed) for c in settled)

    def input_bounds(self, index: int) -> Bounds:
        """Bounds on one input, which need not be reached."""
        if self.corners is None:
            return self.bounds[index]
        values = self.corners.tolist()[index]
        return min(values), max(values)

    def contains(self, parameters: Sequence[Fraction]) -> bool:
        return all(constraint.holds(parameters) for constraint in self.constraints)

    def to_inputs(self, parameters: Sequence[Fraction], direction: bool = False) -> Point:
        """The input that these parameters stand for, or the direction among inputs."""
        if self.corners is None:
            return tuple(parameters)
        weights = [(0 if direction else 1) - sum(parameters), *parameters]
        return tuple(map(to_fraction, self.corners.apply([to_fmpq(weight) for weight in weights])))

    def cut(self, constraints: Iterable[Inequality]) -> Polytope:
        """The part where these constraints on the inputs hold too."""
        if self.corners is not None:
            points = self.corners.T.tolist()
            constraints = [_on_simplex(constraint, points) for constraint in constraints]
        return Polytope(self.dimension, (*self.constraints, *constraints), self.corners)

    def text(self, exact: bool = False) -> str:
        if self.corners is None:
            return _conditions(self.constraints, self.dimension, exact) or "the whole space"
        if exact or self.inputs <= _SHOWN:
            points = "corners " + ", ".join(point_text(point, exact) for point in self.corners.T.tolist())
        else:
            points = f"the given corners, of {self.inputs:,} coordinates each"
        cuts = _conditions(self.constraints[self.dimension + 1 :], self.dimension, exact).replace("x", "t")
        shape = {1: "segment", 2: "triangle"}.get(self.dimension, "simplex")
        return f"the {shape} with {points}" + (f", where {cuts}" if cuts else "")


@dataclass(frozen=True)
class Domain:
    """A set of inputs: a union of convex polytopes. `domain`, `segment` and `triangle` make one.

    Attributes
    ----------
    parts : tuple[Polytope, ...]
        The polytopes, each with its `constraints`. Most domains have one.

    Examples
    --------
    >>> exactnn.domain((0, 1), inputs=1, where="x <= 1/3 or x >= 2/3")
    0 <= x <= 1/3; or 2/3 <= x <= 1
    """

    parts: tuple[Polytope, ...]

    def text(self, exact: bool = False) -> str:
        """In words. With `exact`, nothing is rounded or left out."""
        shown = self.parts if exact else self.parts[:_SHOWN]
        return _listed([part.text(exact) for part in shown], len(self.parts), "; or ")

    def fixed_text(self, exact: bool = False) -> str:
        """A sentence on the inputs that bounds fix at one value throughout; empty if there are none."""
        shared = [set(part.fixed.items() if part.corners is None else ()) for part in self.parts]
        if not (fixed := sorted(set.intersection(*shared)) if shared else []):
            return ""
        names = variable_names(self.parts[0].inputs)
        texts = [f"{names(index)} is fixed at {show(value, exact)}" for index, value in fixed[:_SHOWN]]
        return f"Here {_listed(texts, len(fixed), ', ')}."

    def __repr__(self) -> str:
        return self.text()


def box_of(vertices: Iterable[Point], rays: Iterable[Point], lines: Iterable[Point]) -> Array:
    """[low or high, axis], in the nearest doubles. Rounding keeps order, so disjoint boxes mean disjoint sets."""
    points = np.array([[*map(nearest_float, vertex)] for vertex in vertices])
    box = np.array([points.min(axis=0), points.max(axis=0)])
    for direction in (*rays, *(tuple(sign * x for x in line) for line in lines for sign in (1, -1))):
        box[0, [x < 0 for x in direction]], box[1, [x > 0 for x in direction]] = -np.inf, np.inf
    return box


def point_text(point: Sequence[Fraction], exact: bool = False) -> str:
    shown = point if exact else point[:_SHOWN]
    text = _listed([show(value, exact) for value in shown], len(point), ", ")
    return text if len(point) == 1 else f"({text})"


def _on_simplex(constraint: Inequality, corners: list[list[Fraction]]) -> Inequality:
    first, *others = (constraint.slack(corner) for corner in corners)
    return Inequality.of(dict(enumerate(slack - first for slack in others)), first, constraint.strict)


def _conditions(constraints: Sequence[Inequality], dimension: int, exact: bool) -> str:
    """Closed bounds as intervals, then the other constraints."""
    names = variable_names(dimension)
    simple = Polytope(dimension, tuple(c for c in constraints if len(c.terms) == 1 and not c.strict))
    intervals = [(index, bounds) for index, bounds in enumerate(simple.bounds) if bounds != (None, None)]
    others = [c for c in constraints if len(c.terms) != 1 or c.strict]
    limit = None if exact else _SHOWN
    texts = [_interval(names(index), *bounds, exact) for index, bounds in intervals[:limit]]
    texts += [constraint.text(names, exact) for constraint in others[:limit]]
    return _listed(texts[:limit], len(intervals) + len(others), " and ")


def _interval(name: str, low: Fraction | None, high: Fraction | None, exact: bool) -> str:
    if low is not None and low == high:
        return f"{name} = {show(low, exact)}"
    above = "" if low is None else f"{show(low, exact)} <= "
    return above + name + ("" if high is None else f" <= {show(high, exact)}")


def _listed(texts: list[str], total: int, separator: str) -> str:
    rest = [f"… ({total - len(texts):,} more)"] if total > len(texts) else []
    return separator.join(texts + rest)
