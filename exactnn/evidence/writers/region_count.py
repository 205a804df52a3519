"""The evidence of a count of regions."""

from exactnn.analysis.regions.pieces import Pieces
from exactnn.analysis.regions.regions import RegionCount
from exactnn.checker.reading import Json
from exactnn.evidence.records import Record, spelled, spelled_number
from exactnn.runtime.job import Options


class Writer(Record):
    def __init__(self, result: RegionCount | Pieces, options: Options) -> None:
        super().__init__(result, options)
        self.result, self.networks, self.domain = result, [result.network], result.domain
        if isinstance(result, Pieces):
            self.claim = {"kind": "count", "pieces": spelled_number(result.count)}
        else:
            self.claim = {"kind": "count", "activation_regions": spelled(result.activation_regions)}
            if result.linear_regions is not None:
                self.claim["linear_regions"] = spelled(result.linear_regions)

    def proof(self) -> Json:
        return {}
