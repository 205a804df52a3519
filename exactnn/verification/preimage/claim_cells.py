"""The cells of a network, cut by the comparisons of a claim, so that each comparison has one sign inside each.

The parts of a union are also cut by one another's constraints. Cells of different parts then coincide or have
disjoint interiors, and meet as the cells of one part do.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import fmpq_mat

from exactnn.analysis.complexes.cell_complex import exact_corners
from exactnn.engine import Batch, Plan, plans, require_one_flat
from exactnn.geometry.inequalities import And, Formula, Inequality, Or, alternatives
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.job import Job


class Conjunction(NamedTuple):
    """Each of these forms, times its factor ±1, is positive where `strict`, and elsewhere not negative."""

    forms: Array
    factors: Array
    strict: Array

    def holds(self, signs: Array) -> Array:
        """For signs[…, form]."""
        return np.logical_and.reduce(signs[..., self.forms] * self.factors >= self.strict, axis=-1)

    def closure(self) -> "Conjunction":
        return self._replace(strict=np.zeros_like(self.strict))

    def can_hold(self, signs: Array, starts: Array, is_finite: Array) -> tuple[Array, Array]:
        """For faces with these signs at their corners: whether it holds somewhere on each, and the corners of that set.

        No form has both signs on a face. So the closed comparisons hold on a face of it, and the strict ones
        inside that unless they vanish at all its corners.
        """
        kept = self.closure().holds(signs)
        needs = np.column_stack([is_finite, signs[:, self.forms[self.strict]] != 0]) & kept[:, None]
        return np.logical_and.reduce(np.logical_or.reduceat(needs, starts), axis=1), kept


class ClaimCells:
    """The outputs of `plans` are the network's and then the forms. The set is the union of the `alternatives`."""

    def __init__(self, network: Network, claim: Formula, domain: Domain, job: Job) -> None:
        self.outputs, self._numbers = network.outputs, dict[Inequality, int]()
        is_union = len(domain.parts) > 1
        rows = [
            _on_inputs(part, [c for c in part.constraints if is_union or c.strict]) for part in domain.parts
        ]
        whole = And((claim, Or(tuple(map(And, rows)))))
        self.alternatives = [*map(self._conjunction, dict.fromkeys(alternatives(whole)))]
        closures = [self._conjunction(own).closure() for own in rows]
        names = {node.name for node in network.nodes}
        self.node = next(name for k in range(len(names) + 1) if (name := "claim" + "'" * k) not in names)
        self.plans = plans(self._extended(network), domain, job)
        require_one_flat(self.plans, "add up to one volume")
        self._closures = [closures[domain.parts.index(plan.chart.polytope)] for plan in self.plans]

    def holds(self, signs: Array) -> Array:
        found = np.zeros(signs.shape[:-1], bool)
        for alternative in self.alternatives:
            found |= alternative.holds(signs)
        return found

    def signs_inside(self, batch: Batch) -> Array:
        """[cell, form]."""
        return batch.sides[:, self._units(batch.plan)]

    def is_repeated(self, batch: Batch) -> Array:
        """Per cell: whether an earlier part of the domain has it too."""
        signs, found = self.signs_inside(batch), np.zeros(len(batch), bool)
        for closure in self._closures[: self.plans.index(batch.plan)]:
            found |= closure.holds(signs)
        return found

    def signs_at_corners(self, batch: Batch) -> Array:
        """[corner, form]: that of the cell, or 0."""
        signs, units = self.signs_inside(batch)[batch.owners], self._units(batch.plan)
        rows, decisions = batch.walls_at(np.arange(len(signs)))
        is_form = np.isin(tight := np.abs(decisions) - 1, units)
        signs[rows[is_form], np.searchsorted(units, tight[is_form])] = 0
        values, errors = (own[:, self.outputs :] for own in batch.values())
        unsure = np.flatnonzero(((signs != 0) & ~(np.abs(values) > errors)).any(axis=1))
        if len(unsure):
            zeros = [
                (maps[self.outputs :] * own).sum(axis=2).T == 0 for own, maps in exact_corners(batch, unsure)
            ]
            signs[unsure] *= ~np.concatenate(zeros)
        return signs

    def _units(self, plan: Plan) -> Array:
        first, stage = next((first, stage) for first, stage in _placed(plan) if self.node in stage)
        return first + stage[self.node].columns

    def _conjunction(self, rows: Sequence[Inequality]) -> Conjunction:
        """Comparisons that differ by a factor have one form."""
        leads = [row.terms[0][1] if row.terms else Fraction(1) for row in rows]
        scaled = (
            Inequality(tuple((k, c / a) for k, c in r.terms), r.constant / a) for r, a in zip(rows, leads)
        )
        forms = np.array([self._numbers.setdefault(form, len(self._numbers)) for form in scaled], np.int64)
        factors = np.array([1 if lead > 0 else -1 for lead in leads], np.int8)
        return Conjunction(forms, factors, np.array([row.strict for row in rows], bool))

    def _extended(self, network: Network) -> Network:
        """A unit cuts even if nothing reads it."""
        forms, x = list(self._numbers) or [Inequality((), Fraction(1))], Signal.input(network.inputs)
        y, values = network.of(x), Signal.constant([form.constant for form in forms])
        for signal, first in ((x, 0), (y, len(x))):
            span = range(first, first + len(signal))
            entries = [
                (row, k - first, c) for row, form in enumerate(forms) for k, c in form.terms if k in span
            ]
            if entries or signal is y:
                values += signal.affine(Matrix.ordered((len(forms), len(signal)), entries))
        silent = values.apply(relu, self.node).affine(Matrix.zeros(len(forms), len(forms)))
        return Network(x, Signal.concatenate([y, values + silent]))


def _placed(plan: Plan) -> Iterator[tuple[int, dict[str, Matrix]]]:
    """Each stage's first unit, and its nodes."""
    return zip(np.cumsum([0, *(stage.width for stage in plan.stages)]), (s.readout for s in plan.stages))


def _on_inputs(part: Polytope, rows: Sequence[Inequality]) -> tuple[Inequality, ...]:
    """Constraints on a simplex, written in some inputs that determine its parameters."""
    if part.corners is None or not rows:
        return tuple(rows)
    corners = fmpq_mat([[1, *map(to_fmpq, point)] for point in part.corners.T.tolist()])
    pivots = [next(k for k, x in enumerate(row) if x) for row in corners.rref()[0].tolist()]
    inverse, found = fmpq_mat([[row[k] for k in pivots] for row in corners.tolist()]).inv(), []
    for row in rows:
        slacks = [row.constant + dict(row.terms).get(k, 0) for k in range(-1, part.dimension)]
        constant, *factors = map(to_fraction, (inverse * fmpq_mat([[to_fmpq(s)] for s in slacks])).entries())
        found.append(Inequality.of({k - 1: c for k, c in zip(pivots[1:], factors)}, constant, row.strict))
    return tuple(found)
