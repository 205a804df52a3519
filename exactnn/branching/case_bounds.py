"""One case, made ready for branching: bounds on all units, and its rows as forms in the folded network."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
from flint import fmpq

from exactnn.branching.back_substitution import TAME_BITS, Layers, dense
from exactnn.branching.constraint_rows import Rows
from exactnn.branching.enclosing_box import enclosing_box
from exactnn.branching.exact_lp import zeros
from exactnn.branching.folded_network import Block, Ranges
from exactnn.branching.lp_relaxation import Forms, exact_forms
from exactnn.branching.proof import Number, Reason
from exactnn.branching.relaxations import RELU, Lines
from exactnn.branching.root_bounds import Effort, bounds_of, exact_interval, exact_weights
from exactnn.numbers.matrix import Floats, Indices
from exactnn.numbers.rational import float_below, to_fmpq
from exactnn.runtime.job import Job


class CaseBounds:
    """`steps` prove the bounds. Only where it `is_tame` can the checker's doubles follow every tightening."""

    def __init__(
        self, layers: Layers, rows: Rows, job: Job, effort: Effort, focus: Sequence[int] = ()
    ) -> None:
        self.layers, self.rows = layers, rows
        self.box, self.steps = enclosing_box(rows.polytope)
        is_moderate = all(end is not None and _is_moderate(end) for ends in self.box for end in ends)
        self.is_tame = is_moderate and rows.is_tame and layers.is_tame
        self.bounds = bounds_of(
            layers, self.box, job, effort if self.is_tame else min(effort, Effort.LINES), rows, focus
        )
        self.steps += self.bounds.steps
        self._effort = effort
        self.folded = self.bounds.folded
        self._exact: tuple[Forms, Forms] | None = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"steps": [], "_exact": None}  # workers do not need them

    @property
    def can_improve(self) -> bool:
        """Whether a descent could tighten the bounds on the units."""
        has_slopes = any(block.relaxation is RELU for block in self.folded.blocks[:-1])
        return (
            self._effort < Effort.DESCENT
            and self.is_tame
            and self.folded.folds
            and bool(has_slopes or (self.rows.planes and self.folded.blocks))
        )

    def forms(self, rows: Indices, level: Fraction) -> tuple[Floats, Floats]:
        """And their doubts. The alternatives' own rows must exceed the level."""
        levels = np.where(rows >= len(self.rows.cuts), float_below(level), 0)
        forms, doubts = self.folded.forms(dense(self.rows.table[rows]), self.rows.constants[rows])
        forms[:, 0] -= levels
        return forms, doubts + self.folded.rounding * np.abs(levels)

    def substituted(
        self, mu: Floats, forms: tuple[Floats, Floats], multipliers: Floats, ranges: Ranges
    ) -> tuple[Floats, Floats]:
        """Forms in the inputs that are at least Σ μ · row; and the weights met. NaN is a default multiplier."""
        weights, has_defaults = self.folded.combined(mu.astype(float), *forms), np.isnan(multipliers).any()

        def choose(block: Block, own: Floats, lines: Lines) -> Floats:
            given = multipliers[..., block.places].astype(float)
            if not has_defaults:
                return given
            return np.where(
                np.isnan(given), own * np.where(own > 0, lines.upper_slope, lines.lower_slope), given
            )

        return self.folded.substitute(weights, ranges, choose), weights

    def numbered(self, rows: Indices, mu: Floats, alternative: int) -> dict[int, Number]:
        """The multipliers that are not 0, under the numbers that their rows have in a proof."""
        pairs = zip(rows.tolist(), mu.tolist())
        return {self.rows.number_in_proof(row, alternative): share for row, share in pairs if share}

    def plain_reason(self, alternative: int, level: Fraction) -> Reason | None:
        """If exact intervals of the last layer rule a row out, as where outputs cancel or end in a ReLU."""
        inputs, output = self.layers.inputs, self.layers.network.nodes[-1]
        for row in self.rows.members[alternative]:
            inequality = self.rows.inequalities[row]
            terms = inequality.terms
            weights = exact_weights(self.layers, output, [(i - inputs, c) for i, c in terms if i >= inputs])
            for index, factor in terms:
                if index < inputs:
                    weights[index] += to_fmpq(factor)
            most, needed = exact_interval(self.bounds, weights), level - inequality.constant
            if most < needed or (most == needed and inequality.strict):
                units = (unit for unit, weight in weights.items() if unit >= inputs and weight)
                return {self.rows.number_in_proof(row, alternative): 1.0}, dict.fromkeys(units, 0.0)
        return None

    def exact_forms(
        self, rows: Sequence[int], level: Fraction, tick: Callable[[], None]
    ) -> tuple[Forms, Forms]:
        """The unstable units' arguments and these rows, in the variables of the folded network."""
        self._exact = arguments, ends = self._exact or exact_forms(self.bounds, tick)
        forms = zeros(len(rows), ends.shape[1])
        for form, row in zip(forms, rows):
            inequality = self.rows.inequalities[row]
            form[-1] = to_fmpq(inequality.constant - level * (row >= len(self.rows.cuts)))
            form += sum((ends[index] * to_fmpq(factor) for index, factor in inequality.terms), fmpq(0))
        return arguments, forms


def _is_moderate(value: Fraction) -> bool:
    return not value or abs(value.numerator.bit_length() - value.denominator.bit_length()) < TAME_BITS
