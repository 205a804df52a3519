"""The evidence of `verify`."""

from collections.abc import Iterable

from exactnn.checker.reading import Json
from exactnn.errors import UnsupportedError
from exactnn.evidence.cases import cases
from exactnn.evidence.records import Record, Replay, spelled
from exactnn.geometry.inequalities import And, Or
from exactnn.geometry.polytope import Polytope
from exactnn.runtime.job import Options
from exactnn.verification.counterexamples import Counterexample
from exactnn.verification.verify import Verification


class Writer(Record):
    def __init__(self, result: Verification | Counterexample, options: Options) -> None:
        super().__init__(result, options)
        self.result, self.question = result, (question := result.question)
        self.networks, self.domain = question.networks, question.domain
        self.wiring = [[*map(int, wires)] for wires in question.wiring]
        # As one alternative, a typed claim's conditions on the inputs are not told as its domain.
        is_typed = question.specification is None and isinstance(question.bad, And)
        self.claim = {
            "kind": "linear",
            "bad": self.formula(Or((question.bad,)) if is_typed else question.bad),
        }
        if self.wiring != [[*range(question.network.inputs)]]:
            self.claim["wiring"] = self.wiring
        if question.logits:
            self.claim["logits"] = True
        witness = result.counterexample if isinstance(result, Verification) else result
        self.point = None if witness is None else witness.input

    def proof(self) -> Json:
        if self.point is not None:
            return {"kind": "counterexample", "input": spelled(self.point)}
        if not isinstance(self.result, Verification) or self.result.verdict != "proved":
            raise UnsupportedError("The verdict is unknown, so there is no evidence; allow more time.")
        if self.result.is_listed:
            return {"kind": "regions"}
        return cases(self, self.result.certified(), self.wiring, logits=self.question.logits)

    def inhabited(self) -> Iterable[Polytope]:
        """On the whole space a file states the domain. Elsewhere a case may be a box around many parts."""
        is_stated = self.question.specification and not any(part.constraints for part in self.domain.parts)
        own = self.result.cases if isinstance(self.result, Verification) and is_stated else ()
        return [*(case.polytope for case in own), *self.domain.parts]

    def replay(self) -> Replay:
        return Replay(self.question.network, self.domain, self.question.bad)
