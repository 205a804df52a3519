"""Which signs of the unstable units hold together on some open part of a polytope.

The linear program of `branching` gives hints. A pattern is ruled out only by a conflict that is confirmed exactly,
and that then also rules out all others that share the signs which it needs.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import fmpq

from exactnn.analysis.affine_piece import AffinePiece, Stretch, widest
from exactnn.analysis.lipschitz.jacobian_bounds import Signs
from exactnn.branching import point_in
from exactnn.branching.back_substitution import Layers
from exactnn.branching.enclosing_box import enclosing_box, float_box
from exactnn.branching.exact_lp import Exact, zeros
from exactnn.branching.lp_relaxation import Program
from exactnn.branching.proof import Step
from exactnn.branching.root_bounds import root_bounds
from exactnn.geometry.polytope import Point, Polytope
from exactnn.numbers.matrix import Floats, Indices, as_fmpq
from exactnn.numbers.rational import nearest_float, to_fmpq, to_fraction
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job

_NEGLIGIBLE = 1e-9  # a margin; this only chooses the next method
_STRETCHES = [Stretch(fmpq(slope), fmpq(), None, None) for slope in (0, 1)]


class Conflict(NamedTuple):
    """Nothing open has these signs; the others are 0. The step shows it to the checker."""

    signs: Signs
    step: Step


def interior(part: Polytope) -> Polytope:
    """Relative to the free inputs."""
    rows = part.constraints
    is_loose = (any(index not in part.fixed for index, _ in row.terms) for row in rows)
    return replace(part, constraints=tuple(replace(r, strict=r.strict or s) for r, s in zip(rows, is_loose)))


def inner_point(part: Polytope, job: Job) -> Point | None:
    """None if the part has corners, is empty or one point, or is flat other than by fixed inputs."""
    if part.corners is not None or len(part.fixed) == part.dimension or part.is_plainly_empty:
        return None
    middle = (a + 1 if b is None else (a + b) / 2 for a, b in map(_with_a_lower_end, part.bounds))
    return point if interior(part).contains(point := tuple(middle)) else point_in(interior(part), job)


def _with_a_lower_end(ends: tuple[Fraction | None, Fraction | None]) -> tuple[Fraction, Fraction | None]:
    low, high = ends
    return (Fraction(-1) if high is None else high - 2) if low is None else low, high


class Patterns:
    """A pattern has a sign, or 0, for each of the `units`. `signs` has those of all variables at the root."""

    def __init__(self, layers: Layers, part: Polytope, inner: Point, job: Job) -> None:
        self.layers, self.part, self.inner, self.interior = layers, part, inner, interior(part)
        self.free = np.array([k for k in range(layers.inputs) if k not in part.fixed])
        self.box, self.steps = enclosing_box(part)
        with np.errstate(all="ignore"):
            bounds, steps = root_bounds(layers, self.box, job)
        self.steps += steps
        self.signs = np.where(bounds.upper <= 0, -1, bounds.lower >= 0).astype(np.int8)
        self.signs[layers.ends] = 1
        self.units = np.flatnonzero(self.signs == 0)
        self._lower, self._upper = bounds.lower[self.units], bounds.upper[self.units]
        self._float_box = float_box(self.box)
        self._cuts = {k: row for k, row in enumerate(part.constraints) if len(row.terms) > 1}
        self._conflicts, self._table = list[Conflict](), np.zeros((0, len(self.units)), np.float32)

    def filled(self, patterns: Signs) -> Signs:
        signs = np.tile(self.signs, (len(patterns), 1))
        signs[:, self.units] = patterns
        return signs

    def refutations(self, patterns: Signs) -> list[Step | None]:
        """By the conflicts that are known."""
        is_shared = patterns.astype(np.float32) @ self._table.T == abs(self._table).sum(axis=1)
        return [self._conflicts[row.argmax()].step if row.any() else None for row in is_shared]

    def learn(self, conflict: Conflict) -> None:
        self._conflicts.append(conflict)
        self._table = np.vstack([self._table, conflict.signs.astype(np.float32)])

    def examine(self, pattern: Signs, job: Job) -> Conflict | Floats | None:
        """A conflict; or inputs that seem to have room for the pattern; or None if doubles show neither."""
        lower, upper = np.where(pattern > 0, 0, self._lower), np.where(pattern < 0, 0, self._upper)
        (arguments, cuts), box = self._forms, self._float_box
        with np.errstate(all="ignore"):
            program = Program(arguments, cuts, lower, upper)
            if (hint := program.hint(*box, None, 0.0, job.check_time)) is None:
                return None
            if hint.margin < -_NEGLIGIBLE:
                return self._contradiction(pattern, *program.multipliers(hint.duals))
            rows = np.vstack([cuts, (arguments * pattern[:, None])[pattern != 0]])
            program = Program(arguments, rows, lower, upper)
            hint = program.hint(*box, np.ones(len(rows), bool), 1.0, job.check_time)
        return hint.point[: self.layers.inputs] if hint and hint.margin > _NEGLIGIBLE else None

    def decide(self, pattern: Signs, job: Job) -> Conflict | Point:
        """Exactly, for the units up to the first layer with an open one. Their arguments are affine.

        The point is interior, and there each of these units has its sign, unless its argument is constantly 0.
        """
        signs, spans, hidden = (
            self.filled(pattern[None])[0],
            self.layers.spans,
            self.layers.network.nodes[:-1],
        )
        stretches = {n.name: [_STRETCHES[s > 0] for s in signs[spans[n.name]].tolist()] for n in hidden}
        piece, units = AffinePiece(self.layers.network, stretches), list[int]()
        forms = [*map(piece.row_form, self._cuts.values())]
        for name, span in ((node.name, spans[node.name]) for node in hidden):
            for unit in self.units[
                (span.start <= self.units) & (self.units < span.stop) & (pattern != 0)
            ].tolist():
                job.check_time()
                units.append(unit)
                forms.append(piece.form(name, {unit - span.start: fmpq(int(signs[unit]))}))
            if not signs[span].all():
                break
        if not forms:
            return self.inner
        table = np.array(forms, object)
        judged = [bool(form[self.free].any()) for form in table]
        found, duals = widest(table, judged, self.part.bounds, Fraction(1), job, True)
        if found is None:
            assert duals is not None
            return self._flatness(pattern, units, duals)
        return self._inwards(np.append(found, fmpq(1)), table[judged])

    def _inwards(self, point: Exact, forms: Exact) -> Point:
        """Towards the inner point, while all forms stay positive."""
        inner = np.array([*map(to_fmpq, self.inner), fmpq(1)], object)
        shares = (here / (here - there) for here, there in zip(forms @ point, forms @ inner) if there < 0)
        share = fmpq(1, 2 ** (1 + int((1 / min(shares, default=fmpq(1))).floor()).bit_length()))
        return tuple(map(to_fraction, (point + (inner - point) * share)[:-1]))

    def _flatness(self, pattern: Signs, units: list[int], duals: Exact) -> Conflict:
        """It needs the signs with a multiplier, and all of the layers before the last such one."""
        shares = [*map(to_fraction, duals)]
        rows = {k: share for k, share in zip(self._cuts, shares) if share}
        used = {unit: share for unit, share in zip(units, shares[len(self._cuts) :]) if share}
        last = max(used, default=0)
        start = next(span.start for span in self.layers.spans.values() if last < span.stop)
        is_needed = (self.units < start) | np.isin(self.units, [*used])
        return Conflict(pattern * is_needed, ("leaf", "flat", (rows, used)))

    def _contradiction(self, pattern: Signs, mu: Floats, multipliers: Floats) -> Conflict | None:
        """The ceiling of 0, as in a dual proof, is negative. The signs that add least to that are dropped."""
        if not np.isfinite([*mu, *multipliers]).all():
            return None
        given = as_fmpq(multipliers)
        adjoints, total = self._substituted(as_fmpq(mu), given)
        if any(g and ends[g > 0] is None for g, ends in zip(adjoints, self.box)):
            return None
        total += sum(g * to_fmpq(ends[g > 0]) for g, ends in zip(adjoints, self.box) if g)
        below, above = (
            [_most(slope, end) for slope, end in zip(slopes, ends.tolist())]
            for slopes, ends in ((given, -self._lower), (adjoints[self.units] - given, self._upper))
        )
        narrow = [a if s > 0 else b if s < 0 else max(a, b) for s, b, a in zip(pattern, below, above)]
        left, needed = -to_fraction(total) - sum(narrow) if math.inf not in narrow else 0, pattern.copy()
        if left <= 0:
            return None
        losses = (end if end == math.inf else end - own for end, own in zip(map(max, below, above), narrow))
        for loss, place in sorted((loss, place) for place, loss in enumerate(losses)):
            if loss < left:
                left, needed[place] = left - loss, 0
        reason = dict(zip(self._cuts, mu.tolist())), dict(zip(self.units.tolist(), multipliers.tolist()))
        return Conflict(needed, ("close", reason))

    def _substituted(self, mu: Exact, given: Exact) -> tuple[Exact, fmpq]:
        """The coefficient of each value, and the constant, once each unit has passed back its multiplier."""
        spans, adjoints, total = self.layers.spans, zeros(self.layers.size), fmpq()
        for share, row in zip(mu, self._cuts.values()):
            total += share * to_fmpq(row.constant)
            for index, factor in row.terms:
                adjoints[index] += share * to_fmpq(factor)
        chosen = zeros(self.layers.size)
        chosen[self.units] = given
        for node in reversed(self.layers.network.nodes[:-1]):
            span = spans[node.name]
            if (passed := np.where(self.signs[span] > 0, adjoints[span], chosen[span])).any():
                total += node.bias.T.apply([*passed])[0]
                for parent, weights in node.weights.items():
                    adjoints[spans[parent]] += weights.T.apply([*passed])
        return adjoints, total

    @cached_property
    def _forms(self) -> tuple[Floats, Floats]:
        """In doubles, the arguments of the units and the cuts, in the inputs and the values of the units."""
        layers, spans = self.layers, self.layers.spans
        variables: Indices = np.r_[: layers.inputs, self.units]
        values, arguments = np.zeros((2, len(variables) + 1, layers.size))
        values[np.arange(len(variables)), variables] = 1
        for node in layers.network.nodes[:-1]:
            span = spans[node.name]
            with np.errstate(all="ignore"):
                own = sum(w.forward(values[:, spans[parent]]) for parent, w in node.weights.items())
                arguments[:, span] = own
                arguments[-1, span] += node.bias.to_floats()[:, 0]
                values[:, span] += np.where(self.signs[span] > 0, arguments[:, span], 0)
        cuts = np.zeros((len(self._cuts), len(variables) + 1))
        for form, row in zip(cuts, self._cuts.values()):
            for index, factor in (*row.terms, (-1, row.constant)):
                form[index] = nearest_float(factor)
        return arguments[:, self.units].T, cuts


def _most(slope: fmpq, end: float) -> Fraction | float:
    """Of slope · z, for z from 0 to the end."""
    return Fraction() if slope <= 0 else end if end == math.inf else to_fraction(slope) * Fraction(end)
