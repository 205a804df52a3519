"""The evidence of a Lipschitz constant."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import cast

from exactnn.analysis.lipschitz.branches import SlopeTree
from exactnn.analysis.lipschitz.lipschitz import Lipschitz, rough_ceiling
from exactnn.analysis.lipschitz.patterns import inner_point
from exactnn.branching import Proof, decide
from exactnn.checker.reading import Json
from exactnn.engine import Case
from exactnn.evidence.cases import cases
from exactnn.evidence.records import Record, spelled, spelled_number
from exactnn.geometry.polytope import Point, Polytope
from exactnn.numbers.algebraic import Algebraic
from exactnn.results import Method, Verdict
from exactnn.runtime.job import Job, Options
from exactnn.verification.decision import Decision


class Writer(Record):
    def __init__(self, result: Lipschitz, options: Options) -> None:
        super().__init__(result, options)
        self.result, self.networks, self.domain = result, [result.network], result.domain
        self.searched = result.network.output(result.chosen)
        self.jointly = result.output_norm != "inf" and self.searched.outputs > 1
        value, power = result.lipschitz, result.power
        lower, upper = spelled_number(value.lower), spelled_number(value.upper)
        self.claim = {"kind": "lipschitz", "norm": result.norm, "jointly": result.output_norm == result.norm}
        self.claim |= {"output": result.chosen, "lower": lower, "upper": upper}
        if value.exact is not None and value.lower != value.upper:
            square: Iterable[Fraction | int] = (
                power.coefficients if isinstance(power, Algebraic) else (-cast(Fraction, power), 1)
            )
            self.claim["square"] = spelled(square)

    def proof(self) -> Json:
        result = self.result
        proof: Json = {}
        if at := cast(Point | None, result.lipschitz.at):
            proof["at"] = spelled(at)
            if result.exact == math.inf and result.listed:
                inner = result.listed.domain.to_inputs(result.listed.inner_point())
                proof["way"] = spelled(x - start for x, start in zip(inner, at))
        if result.method == Method.BRANCH_AND_BOUND and (
            "square" in self.claim or result.lipschitz.upper < rough_ceiling(self.searched, self.jointly)
        ):
            job = Job(**self.options)
            proof["parts"] = [self._part_proof(part, job) for part in self.domain.parts]
        return proof

    def _part_proof(self, part: Polytope, job: Job) -> Json:
        if (inner := inner_point(part, job)) is None:  # the part is empty
            if part.is_plainly_empty:
                return {"empty": {"kind": "cases", "cases": []}}
            return {"empty": self._cases(part, 1, decide(self.searched, part, [()], job, True).proof)}
        proof = self.result.proofs.get(part) or self._searched_again(part, inner, job)
        [case] = self._cases(part, len(proof.trees), proof)["cases"]
        return {"tree": case["tree"], "inner": spelled(inner)}

    def _searched_again(self, part: Polytope, inner: Point, job: Job) -> Proof:
        """Now the level is known."""
        result = self.result
        tree = SlopeTree(self.searched, part, inner, result.norm, self.jointly, job, True)
        upper = result.lipschitz.upper ** (2 if result.norm == "2" else 1)
        tree.raise_level(upper if result.out_of_time else result.power or Fraction())
        while tree.upper >= 0:
            tree.step(job)
        return tree.proof()

    def _cases(self, part: Polytope, trees: int, proof: Proof | None) -> Json:
        proved = Decision(Verdict.PROVED, (Case(part, ((),) * trees),), "", (proof,))
        stored = cases(self, proved, None, self.searched)
        alone = [case | {"part": 0} for case in stored["cases"]]  # as the checker takes the part
        return stored | {"cases": alone}
