"""The evidence of `verify` that two networks are equivalent, by the difference bound."""

from exactnn.checker.reading import Json
from exactnn.evidence.differences import spelled_difference
from exactnn.evidence.records import Record, Replay, spelled
from exactnn.runtime.job import Options
from exactnn.verification.deployment.equivalence import Equivalence


class Writer(Record):
    def __init__(self, result: Equivalence, options: Options) -> None:
        super().__init__(result, options)
        self.result, self.networks, self.domain = result, result.question.networks, result.question.domain
        self.claim = {"kind": "error", "bound": spelled([result.tolerance])[0]}

    def proof(self) -> Json:
        return spelled_difference(self, self.result.difference)

    def replay(self) -> Replay:
        return Replay(self.result.question.network, self.domain, self.result.question.bad)
