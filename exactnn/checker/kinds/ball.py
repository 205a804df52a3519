"""A linear claim within a Euclidean ball. See docs/internals/format/ball.md."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial

from flint import fmpq

from .. import evidence as base
from ..cases import case_obligations
from ..domain import Point, Row
from ..formulas import Formula
from ..points import wired_outputs
from ..reading import fields, flag, number, numbers, require, well_formed
from ..rewriting import rewritten
from ..words import point_text, shown
from . import linear


class Claim(base.Claim):
    def __init__(self, evidence: base.Evidence) -> None:
        super().__init__(evidence)
        inner = copy(evidence)
        _, centre, square, strict, inner.claim = fields(
            evidence.claim, "kind", "centre", "square", "strict", "within"
        )
        self.centre, self.square, self.strict = numbers(centre, evidence.inputs), number(square), flag(strict)
        well_formed(self.square > 0, "The ball has no interior")
        self.linear = linear.Claim(inner)
        self.holds, self.noun = self.linear.holds, self.linear.noun

    def words(self, names: Sequence[str], exact: bool) -> str:
        bound = f"{'below' if self.strict else 'at most'} {shown(self.square, exact)}"
        place = f"wherever the squared distance from {point_text(self.centre, exact)} is {bound}"
        return f"{self.linear.words(names, exact)}, {place}"

    def obligations(self) -> Iterator[base.Obligation]:
        evidence, claim = self.evidence, self.linear
        if not self.holds:
            yield from claim.obligations()
            point = numbers(evidence.proof["input"])
            excess = sum((x - c) ** 2 for x, c in zip(point, self.centre)) - self.square
            return require(
                excess < 0 or (excess == 0 and not self.strict), "The witness lies outside the ball."
            )
        stored, cases = fields(evidence.proof, "cuts", "cases")
        cuts = evidence.rows(stored, evidence.inputs)
        yield from (partial(self._check_cut, cut) for cut in cuts)
        network_of = partial(rewritten, claim.networks, claim.wiring)
        yield from case_obligations(evidence, network_of, ("and", claim.bad, *cuts), cases)

    def _check_cut(self, cut: Row) -> None:
        """It holds in the ball, except perhaps at one point of contact, which then must not be bad."""
        slack, length = cut.slack(self.centre), sum((a * a for _, a in cut.terms), fmpq())
        require(slack > 0 and slack**2 >= self.square * length, "A cut passes through the ball.")
        if slack**2 == self.square * length and cut.strict and not self.strict:
            claim, normal = self.linear, dict(cut.terms)
            point = [c - normal.get(k, 0) * slack / length for k, c in enumerate(self.centre)]
            values = [*point, *wired_outputs(claim.networks, claim.wiring, point)]
            require(all(type(value) is fmpq for value in values), "The network is not piecewise linear.")
            is_inside = any(part.contains(point) for part in self.evidence.domain)
            require(not (is_inside and _holds(claim.bad, values)), "A cut takes a bad point from the ball.")


def _holds(formula: Formula, values: Point) -> bool:
    if isinstance(formula, Row):
        return formula.holds(values)
    return (all if formula[0] == "and" else any)(_holds(part, values) for part in formula[1:])
