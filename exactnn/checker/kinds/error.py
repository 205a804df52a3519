"""Bounds on the sup error: `bound` from above, and `at_least` from below."""

from collections.abc import Iterator, Sequence
from functools import partial

from flint import fmpq

from .. import evidence
from ..cases import case_obligations
from ..counterexamples import check_counterexample
from ..domain import Row
from ..formulas import Formula
from ..reading import Json, fields, flag, number, numbers, require
from ..rewriting import ONE, Rewritten, combined, rewritten
from ..targets.difference import Difference
from ..targets.suprema import BOTH, Effort, check_ceiling
from ..words import domain_text, point_text, shown, variable_names

_WRONG_KIND = "A proof of this kind cannot settle a claim of that kind."


class Claim(evidence.Claim):
    def __init__(self, given: evidence.Evidence) -> None:
        super().__init__(given)
        _, bound, target, output, strict, least, reached = fields(
            given.claim,
            "kind",
            "bound",
            target=None,
            output=None,
            strict=False,
            at_least=None,
            reached_at=None,
        )
        self.difference = Difference(given, target, output)
        self.bound = number(bound)
        self.strict = flag(strict)
        self.least = None if least is None else number(least)
        self.reached = None if reached is None else numbers(reached, given.inputs)
        self.method = given.proof.get("kind") if type(given.proof) is dict else None
        is_point = self.method == "counterexample"
        self.holds = is_point == (least is not None) or reached is not None
        if is_point:
            self.noun = "witness" if self.holds else "counterexample"

    def words(self, names: Sequence[str], exact: bool) -> str:
        subject = (
            f"the sup error of {self.difference.text(names)} on {domain_text(self.evidence.domain, exact)}"
        )
        most = f"{'everywhere below' if self.strict else 'at most'} {shown(self.bound, exact)}"
        if self.least is None or self.reached is None:
            return f"{subject} is {most if self.least is None else 'at least ' + shown(self.least, exact)}"
        if self.least == self.bound:
            return f"{subject} is exactly {shown(self.bound, exact)}, reached at x = {point_text(self.reached, exact)}"
        return f"{subject} is at least {shown(self.least, exact)} and {most}"

    def obligations(self) -> Iterator[evidence.Obligation]:
        is_point, proof = self.method == "counterexample", self.evidence.proof
        if self.reached is not None:
            require(self.least is not None and not is_point, _WRONG_KIND)
            yield self._reaching(self.reached, self._exceeding(self.least, True))
        elif self.least is not None:
            require(is_point == (self.least <= self.bound), "The bound does not settle the claim.")
        bad = self._exceeding(self.bound, self.strict)
        if is_point:
            yield self._reaching(numbers(fields(proof, "kind", "input")[1], self.evidence.inputs), bad)
        elif self.method == "cases":
            yield from case_obligations(self.evidence, self._network, bad, proof)
        elif self.method == "difference":
            from ..difference.boxes import difference_obligations

            require(self.difference.target is None and not self.strict, _WRONG_KIND)
            yield from difference_obligations(self.evidence, self.difference.pairs, self.bound, proof)
        else:
            require(not self.strict, _WRONG_KIND)
            yield partial(self._check_pieces, proof)

    def _exceeding(self, bound: fmpq, or_equal: bool) -> Formula:
        errors = range(self.evidence.inputs, self.evidence.inputs + len(self.difference.pairs))
        return ("or", *(Row(((y, fmpq(s)),), -bound, not or_equal) for y in errors for s in BOTH))

    def _reaching(self, point: list[fmpq], bad: Formula) -> evidence.Obligation:
        names = variable_names(self.evidence.inputs, len(self.difference.pairs))
        about = self.evidence.domain, bad, self.difference.at, lambda k: names(k).replace("y", "error")
        return partial(check_counterexample, point, *about)

    def _network(self, merged: int) -> Rewritten:
        """Whose outputs are the errors."""
        target, networks = self.difference.target, self.evidence.networks
        require(target is None or isinstance(target, fmpq), _WRONG_KIND)
        both = rewritten(networks, merged=merged)
        others = both.outputs[networks[0].outputs :]
        aims = ((-1, others[k]) if target is None else (-1 * target, ONE) for _, k in self.difference.pairs)
        errors = [combined([(1, both.outputs[i]), aim]) for (i, _), aim in zip(self.difference.pairs, aims)]
        return both._replace(outputs=errors)

    def _check_pieces(self, proof: Json) -> None:
        with (effort := Effort.read(proof)).applied():
            cells = (outputs for part in self.evidence.domain for outputs in self.difference.pieces(part))
            check_ceiling(
                (piece for outputs in cells for piece in outputs), BOTH, self.bound, self.bound, effort
            )
