"""The evidence of `verify` that two networks are equivalent, by the difference bound."""

from exactnn.checker.reading import Json
from exactnn.evidence.differences import spelled_difference
from exactnn.evidence.records import spelled_number
from exactnn.evidence.writers import verification
from exactnn.runtime.job import Options
from exactnn.verification.deployment.equivalence import Equivalence


class Writer(verification.Writer):
    def __init__(self, result: Equivalence, options: Options) -> None:
        super().__init__(result, options)
        self.claim = {"kind": "error", "bound": spelled_number(result.tolerance)}
        self._difference = result.difference

    def proof(self) -> Json:
        return spelled_difference(self, self._difference)
