"""The evidence of `verify` in floats. See docs/internals/format/arithmetic.md."""

from collections.abc import Iterable

from exactnn.checker.reading import Json
from exactnn.errors import UnsupportedError
from exactnn.evidence.cases import cases
from exactnn.evidence.differences import spelled_trees
from exactnn.evidence.records import Record, Replay, spelled, spelled_number
from exactnn.evidence.writers import verification
from exactnn.geometry.polytope import Polytope
from exactnn.runtime.job import Options
from exactnn.verification.deployment.floats import FloatVerification
from exactnn.verification.deployment.violations import FloatCounterexample


class Writer(Record):
    """It is no `verification.Writer`, since a VNN-COMP result would be read as one over the reals."""

    def __init__(self, result: FloatVerification | FloatCounterexample, options: Options) -> None:
        super().__init__(result, options)
        self.result, self._linear = result, (linear := verification.Writer(result, options))
        self.networks = result.executed if isinstance(result, FloatCounterexample) else linear.networks
        self.domain, self.point = linear.domain, linear.point
        self.claim = {"kind": "arithmetic", "type": result.arithmetic, "within": linear.claim}
        self._numbers = linear._numbers

    def proof(self) -> Json:
        if isinstance(self.result, FloatCounterexample):
            return _execution(self.result)
        result = self.result.certified()
        if isinstance(result.counterexample, FloatCounterexample):
            return _execution(result.counterexample)
        if result.with_margin is None or result.difference is None:
            raise UnsupportedError("The verdict is unknown, so there is no evidence.")
        rounding = spelled_number(result.rounding.upper)
        over_the_reals = cases(self, result.with_margin, self._linear.wiring)
        return {"rounding": rounding, **spelled_trees(self, result.difference), "cases": over_the_reals}

    def inhabited(self) -> Iterable[Polytope]:
        reals = self.result.with_margin if isinstance(self.result, FloatVerification) else None
        return self.domain.parts if reals is None else verification.Writer(reals, self.options).inhabited()

    def replay(self) -> Replay:
        raise UnsupportedError("Scripts and SMT-LIB speak of the reals; save a claim on floats as .json.")


def _execution(witness: FloatCounterexample) -> Json:
    return {"kind": "counterexample", "input": spelled(witness.input), "order": witness.order}
