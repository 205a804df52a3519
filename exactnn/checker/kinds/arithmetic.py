"""A linear claim about every execution in floats. See docs/internals/format/arithmetic.md."""

from collections.abc import Iterator
from copy import copy
from functools import partial

from flint import fmpq

from .. import evidence as base
from ..cases import case_obligations
from ..counterexamples import check_counterexample
from ..counting.listing import side_by_side
from ..difference.boxes import tree_obligations
from ..difference.floats import ORDERS, TYPES, executed
from ..difference.twins import Layers, Twins
from ..domain import Point, Row
from ..formulas import Formula, alternatives
from ..reading import fields, number, numbers, require, well_formed
from ..rewriting import rewritten
from . import linear


class Claim(linear.Claim):
    def __init__(self, evidence: base.Evidence) -> None:
        inner = copy(evidence)
        _, self.type, inner.claim = fields(evidence.claim, "kind", "type", "within")
        super().__init__(inner)
        well_formed(self.type in [*TYPES] and not self.logits, "The arithmetic is unknown")
        self.setting = (
            f"for all executions in {self.type}" if self.holds else f"by an execution in {self.type}"
        )

    def obligations(self) -> Iterator[base.Obligation]:
        return self._of_all_executions() if self.holds else self._of_one_execution()

    def _of_one_execution(self) -> Iterator[base.Obligation]:
        _, stored, order = fields(self.evidence.proof, "kind", "input", "order")
        well_formed(order in ORDERS, "The order of summation is unknown")

        def outputs(point: Point) -> list[fmpq]:
            own = ((f, [point[k] for k in wires]) for f, wires in zip(self.networks, self.wiring))
            return [y for f, x in own for y in executed(f, x, self.type, order)]

        point = numbers(stored, self.evidence.inputs)
        yield partial(check_counterexample, point, self.evidence.domain, self.bad, outputs, self.names)

    def _of_all_executions(self) -> Iterator[base.Obligation]:
        """The outputs are within `rounding` of the real ones, and those keep so far from the bad set."""
        evidence, inputs = self.evidence, self.evidence.inputs
        stored, symbols, trees, cases = fields(evidence.proof, "rounding", "symbols", "trees", "cases")
        require(any(part.contains(evidence.inside or ()) for part in self.as_told()[0]), base.EMPTY)
        require((rounding := number(stored)) >= 0, "The bound on the rounding is negative.")
        require(all(len({*wires}) == len(wires) for wires in self.wiring), "A network reads one input twice.")
        layers = Layers(network := side_by_side(self.networks, self.wiring, inputs))
        partners = [(k, 1.0, 1.0) for k in range(len(layers.units))]
        twins = Twins(layers, layers, partners, [(k, k) for k in range(network.outputs)], self.type)
        cuts = {
            tuple(row for row in rows if row.is_within(inputs)) for rows in alternatives(self.bad, evidence)
        }
        needed = (part.cut(rows) for part in evidence.domain for rows in cuts)
        yield from tree_obligations(evidence, needed, twins, rounding, symbols, trees)
        network_of = partial(rewritten, self.networks, self.wiring)
        yield from case_obligations(evidence, network_of, _widened(self.bad, rounding, inputs), cases)


def _widened(formula: Formula, rounding: fmpq, inputs: int) -> Formula:
    if not isinstance(formula, Row):
        return formula[0], *(_widened(part, rounding, inputs) for part in formula[1:])
    if formula.is_within(inputs):
        return formula
    return formula._replace(
        constant=formula.constant + rounding * sum(abs(c) for k, c in formula.terms if k >= inputs)
    )
