"""A proof of convexity or injectivity that needs no search. See docs/internals/format/shape.md."""

from exactnn.checker.reading import Json
from exactnn.evidence.records import Record, spelled
from exactnn.geometry.polytope import Domain
from exactnn.runtime.job import Options
from exactnn.verification.questions import ShapeProof
from exactnn.verification.verify import Verification


class Writer(Record):
    def __init__(self, result: Verification, options: Options) -> None:
        super().__init__(result, options)
        [self._shape] = (proof for proof in result.proofs or () if isinstance(proof, ShapeProof))
        self.networks, self.domain = [self._shape.network], Domain((self._shape.polytope,))
        self.claim = {"kind": "shape", "shape": self._shape.shape}

    def proof(self) -> Json:
        by, matrix = self._shape.by, self._shape.matrix
        return {"by": by} if matrix is None else {"by": by, "matrix": [*map(spelled, matrix.tolist())]}
