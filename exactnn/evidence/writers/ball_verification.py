"""The evidence of `verify` within a Euclidean ball. See docs/internals/format/ball.md."""

from exactnn.checker.reading import Json
from exactnn.errors import UnsupportedError
from exactnn.evidence.cases import cases
from exactnn.evidence.records import Replay, spelled
from exactnn.evidence.writers import verification
from exactnn.runtime.job import Options
from exactnn.verification.counterexamples import Counterexample
from exactnn.verification.decision import BallProof
from exactnn.verification.verify import Verification


class Writer(verification.Writer):
    def __init__(self, result: Verification | Counterexample, options: Options) -> None:
        super().__init__(result, options)
        ball = self.question.ball
        assert ball is not None
        square, *centre = spelled([ball.square, *ball.centre])
        self.claim = {
            "kind": "ball",
            "centre": centre,
            "square": square,
            "strict": ball.strict,
            "within": self.claim,
        }

    def proof(self) -> Json:
        if not isinstance(self.result, Verification) or self.result.verdict != "proved":
            return super().proof()
        [(cuts, question, proved)] = (
            p for p in self.result.certified().proofs or () if isinstance(p, BallProof)
        )
        return {
            "cuts": self.rows(cuts),
            "cases": cases(self, proved, self.wiring, question.network, question.logits),
        }

    def replay(self) -> Replay:
        raise UnsupportedError("A claim with a Euclidean ball is not linear; save it as .json.")
