"""The evidence of `verify` for a claim with products. See docs/internals/format/polynomial.md."""

from exactnn.checker.evidence import Evidence
from exactnn.checker.kinds import polynomial
from exactnn.checker.reading import Json
from exactnn.errors import UnsupportedError
from exactnn.evidence.cases import cases
from exactnn.evidence.records import Replay, spelled, translated
from exactnn.evidence.writers import verification
from exactnn.runtime.job import Options
from exactnn.verification.counterexamples import Counterexample
from exactnn.verification.polynomials import SimplexProof
from exactnn.verification.verify import Verification


class Writer(verification.Writer):
    def __init__(self, result: Verification | Counterexample, options: Options) -> None:
        super().__init__(result, options)
        self.claim = {
            "kind": "polynomial",
            "of": self.claim,
            "products": [*map(self.rows, self.question.products)],
        }

    def proof(self) -> Json:
        if not isinstance(self.result, Verification) or self.result.verdict != "proved":
            return super().proof()
        proved = self.result.certified()
        if splits := [[*map(spelled, p.splits)] for p in proved.proofs or () if isinstance(p, SimplexProof)]:
            return {"kind": "simplices", "splits": splits}
        with translated():
            extended = polynomial.Claim(Evidence(self.envelope(None))).networks
        return cases(self, proved, read=extended)

    def replay(self) -> Replay:
        if self.question.products:
            raise UnsupportedError("A polynomial claim has no script or SMT-LIB form; save it as .json.")
        return super().replay()
