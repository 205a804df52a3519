"""Coordinates in which a domain has full dimension and is about as large as the cube [−1, 1]^d."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from exactnn.engine.lowering.stages import CARRIED, COMPARISON, Stage
from exactnn.geometry.inequalities import Inequality, variable_names
from exactnn.geometry.polytope import Bounds, Point, Polytope
from exactnn.numbers.integers import Integers
from exactnn.numbers.matrix import Floats, Matrix
from exactnn.runtime.caching import cached_property

Form = Inequality  # where only its left side is meant


def substituted(form: Form, solved: Mapping[int, Form]) -> Form:
    """The form with each solved variable replaced by the form that it equals."""
    if not any(index in solved for index, _ in form.terms):
        return form
    terms: dict[int, Fraction] = defaultdict(Fraction)
    constant = form.constant
    for index, coefficient in form.terms:
        value = solved.get(index) or Form(((index, Fraction(1)),), Fraction(0))
        constant += coefficient * value.constant
        for other, factor in value.terms:
            terms[other] += coefficient * factor
    return Form.of(terms, constant, form.strict)


@dataclass(frozen=True, eq=False)
class Chart:
    """Coordinate k of u stands for the parameter free[k] = centres[k] + scales[k] · u[k].

    The other parameters are `solved` in terms of the free ones, in which `constraints` are written too.
    Scales are powers of two. A homogeneous vector is (1, u) for a point and (0, u) for a direction.
    """

    polytope: Polytope
    solved: dict[int, Form]
    constraints: tuple[Inequality, ...]

    @cached_property
    def free(self) -> tuple[int, ...]:
        return tuple(index for index in range(self.polytope.dimension) if index not in self.solved)

    @property
    def dimension(self) -> int:
        return len(self.free)

    @property
    def names(self) -> list[str]:
        """Of the free parameters, as results show them."""
        if self.polytope.corners is None:
            return [*map(variable_names(self.polytope.dimension), self.free)]
        return ["t" if self.polytope.dimension == 1 else f"t{index}" for index in self.free]

    @cached_property
    def is_open(self) -> bool:
        """Whether the domain may lack some of its boundary."""
        return any(constraint.strict for constraint in self.constraints)

    @cached_property
    def _frame(self) -> dict[int, tuple[int, Fraction, Fraction]]:
        bounds = self.polytope.bounds
        return {index: (k + 1, *_centre_and_scale(bounds[index])) for k, index in enumerate(self.free)}

    @property
    def centres(self) -> list[Fraction]:
        return [centre for _, centre, _ in self._frame.values()]

    @property
    def scales(self) -> list[Fraction]:
        return [scale for _, _, scale in self._frame.values()]

    @cached_property
    def tie_breaks(self) -> Floats:
        """Per homogeneous coordinate: the linear function that breaks ties. No ordinary wall is parallel to it."""
        return np.append(0.0, -1 / (np.arange(self.dimension) + math.e))

    @cached_property
    def integer_frame(self) -> tuple[list[int], list[int], int]:
        """Centres and scales over their common denominator, so that a conversion needs one gcd per number."""
        common = math.lcm(*(number.denominator for number in (*self.centres, *self.scales)))
        return [int(c * common) for c in self.centres], [int(s * common) for s in self.scales], common

    def to_parameters(self, vector: Sequence[int] | Integers) -> Point:
        """The point or direction that a homogeneous vector of integers stands for."""
        centres, scales, common = self.integer_frame
        values = {
            index: Fraction(centre * vector[0] + scale * coordinate, common * (vector[0] or 1))
            for index, centre, scale, coordinate in zip(self.free, centres, scales, vector[1:])
        }
        for index, form in self.solved.items():
            start = form.constant if vector[0] else Fraction(0)
            values[index] = sum((factor * values[other] for other, factor in form.terms), start)
        return tuple(values[index] for index in range(self.polytope.dimension))

    def to_form(self, coefficients: Sequence[int], denominator: int = 1) -> Form:
        """A linear form in homogeneous coordinates as an affine one in the free parameters."""
        constant, factors, common = self._in_parameters(coefficients)
        return self._form(constant, factors, common * denominator, False)

    def to_wall(self, coefficients: Sequence[int], strict: bool = False) -> Inequality:
        """Scaled so that its largest coefficient is ±1, which makes equal walls compare equal."""
        constant, factors, _ = self._in_parameters(coefficients)
        return self._form(constant, factors, max(map(abs, factors)), strict)

    def _in_parameters(self, coefficients: Sequence[int]) -> tuple[int, list[int], int]:
        """The numerators of the constant and of the factors, and their denominator."""
        centres, scales, common = self.integer_frame
        largest = max(scales, default=1)
        per_unit = [value * (largest // scale) for value, scale in zip(coefficients[1:], scales)]
        constant = coefficients[0] * largest - sum(value * centre for value, centre in zip(per_unit, centres))
        return constant, [value * common for value in per_unit], largest

    def _form(self, constant: int, factors: list[int], denominator: int, strict: bool) -> Form:
        terms = tuple(
            (index, Fraction(factor, denominator)) for index, factor in zip(self.free, factors) if factor
        )
        return Form(terms, Fraction(constant, denominator), strict)

    def matrix(self, forms: Sequence[Form]) -> Matrix:
        """Affine forms in the parameters as rows over the homogeneous coordinates."""
        entries = []
        for row, given in enumerate(forms):
            form = substituted(given, self.solved)
            placed = [(*self._frame[index], coefficient) for index, coefficient in form.terms]
            if constant := sum((factor * centre for _, centre, _, factor in placed if centre), form.constant):
                entries.append((row, 0, constant))
            entries += [(row, k, factor if scale == 1 else factor * scale) for k, _, scale, factor in placed]
        return Matrix.ordered((len(forms), self.dimension + 1), entries)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """What comes before the network: the coordinates, then its inputs with the constraints after them."""
        size, corners, one = self.dimension + 1, self.polytope.corners, Fraction(1)
        forms = [Form(((index, one),), Fraction(0)) for index in range(self.polytope.dimension)]
        if corners is not None:
            forms.insert(0, Form(tuple((index, -one) for index in range(len(forms))), one))
        weights = self.matrix([*forms, *self.constraints])
        rule_of = (np.arange(weights.shape[0]) >= len(forms)).astype(np.int64)
        stages = (
            Stage.carrying(Matrix.zeros(size, 0), Matrix.zeros(size, 1)),
            Stage(weights, Matrix.zeros(len(rule_of), 1), (CARRIED, COMPARISON), rule_of),
        )
        if corners is None:
            return stages
        return *stages, Stage.carrying(corners, Matrix.zeros(corners.shape[0], 1))


def _centre_and_scale(bounds: Bounds) -> tuple[Fraction, Fraction]:
    """Short numbers, since their length adds to that of every exact value."""
    low, high = bounds
    if low is None or high is None or low >= high:
        return Fraction(0), Fraction(1)
    reach = max(high, -low) if low <= 0 <= high else high - low
    scale = Fraction(2) ** (reach.numerator.bit_length() - reach.denominator.bit_length())
    scale *= 2 if scale < reach else 1
    return Fraction(0) if low <= 0 <= high else round((low + high) / 2 / scale) * scale, scale
