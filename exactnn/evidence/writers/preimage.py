"""The evidence of `preimage`."""

from exactnn.checker.reading import Json
from exactnn.evidence.records import Record, spelled
from exactnn.runtime.job import Options
from exactnn.verification.preimage.preimage import Preimage


class Writer(Record):
    def __init__(self, result: Preimage, options: Options) -> None:
        super().__init__(result, options)
        self.networks, self.domain = [result.network], result.domain
        ends = [end for end in (result.volume.lower, result.volume.upper) if not isinstance(end, float)]
        self.claim = {
            "kind": "preimage",
            "holds": self.formula(result.formula),
            "volume": spelled(ends) or "oo",
            "components": result.components,
        }
        if not result.network.is_piecewise_linear:
            self.claim["logits"] = True

    def proof(self) -> Json:
        return {}
