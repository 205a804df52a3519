"""The evidence of a radius. See docs/internals/format/radius.md."""

from copy import copy

from exactnn.checker.reading import Json
from exactnn.evidence.cases import cases
from exactnn.evidence.records import Record, spelled, spelled_number
from exactnn.geometry.inequalities import Or
from exactnn.geometry.polytope import Point
from exactnn.runtime.job import Job, Options
from exactnn.verification.decision import decision
from exactnn.verification.radius.radius import Radius


class Writer(Record):
    def __init__(self, result: Radius, options: Options) -> None:
        super().__init__(result, options)
        self.result, self.networks, self.domain = result, [result.network], result.domain
        setting, bracket = result.setting, result.bracket
        self.logits = setting.network is not result.network
        self.claim = {"kind": "radius", "centre": spelled(result.point), "norm": result.norm}
        self.claim |= {"lower": spelled_number(bracket.lower), "upper": spelled_number(bracket.upper)}
        self.claim["within"] = {
            "kind": "linear",
            "bad": self.formula(Or(setting.rows)),
            "logits": self.logits,
        }

    def inside(self) -> Point:
        return self.result.point

    def proof(self) -> Json:
        bracket, proof = self.result.bracket, self._lower_end() if self.result.bracket.lower else {}
        if nearest := bracket.nearest:
            proof["at"] = spelled(nearest.at)
            if bracket.is_limit:
                proof["way"] = spelled(x - start for x, start in zip(nearest.inner, nearest.at))
        return proof

    def _lower_end(self) -> Json:
        hull = self.result.setting.hull(self.result.bracket.lower, self.result.bracket.contacts)
        proved = self.result.bracket.proved or decision(hull.question, True, Job(**self.options))
        searched = hull.question.network
        if not hull.steps:
            return {"cuts": self.rows(hull.cuts), "cases": cases(self, proved, None, searched, self.logits)}
        lifted = copy(self)  # it shares our table of rows
        lifted.networks, lifted.domain = [searched], hull.question.domain
        steps = [[step.input, *spelled([step.sign * step.width, step.cost])] for step in hull.steps]
        return {"steps": steps, "kept": [*map(list, hull.kept)], "cases": cases(lifted, proved)}
