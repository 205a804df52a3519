"""The evidence of `error`: for bounds on the sup error as they were asked, and otherwise for the value."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from exactnn.analysis.approximation.error import difference, error
from exactnn.analysis.approximation.result import Approximation
from exactnn.analysis.difference.search import DifferenceProof
from exactnn.analysis.regions.regions import regions
from exactnn.checker.reading import Json
from exactnn.checker.targets import Inconclusive
from exactnn.errors import UnsupportedError
from exactnn.evidence.cases import cases
from exactnn.evidence.chains import chain_norm
from exactnn.evidence.differences import spelled_difference
from exactnn.evidence.norms import certified_value, confirm, exhaustive, shortfall
from exactnn.evidence.records import NO_SCRIPT, NO_SMTLIB, NO_VNNCOMP, Record, Replay, spelled, spelled_number
from exactnn.evidence.targets import stored
from exactnn.formats.outputs import VNNCOMP_ENDINGS
from exactnn.geometry.inequalities import Formula, Inequality, Or
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import show
from exactnn.results import Method
from exactnn.runtime.job import Job, Options
from exactnn.verification.decision import decision
from exactnn.verification.questions import question_of

_MAX_PIECES = 1_000_000  # of a network that was measured without listing them


def foresee_error(ending: str, network: Network, target: Network | str, norm: str, bounds: int) -> None:
    """Refuse, before the search, a form in which no verdict on so many `bounds` would have evidence."""
    if ending in VNNCOMP_ENDINGS:
        raise UnsupportedError(NO_VNNCOMP)
    if ending == ".py" and (norm != "sup" or not bounds):
        raise UnsupportedError(NO_SCRIPT)
    if ending == ".smt2":
        if not isinstance(target, Network) or bounds > 1 or norm != "sup":
            raise UnsupportedError(NO_SMTLIB)
        network.require_piecewise_linear()
        target.require_piecewise_linear()


def exceeding(network: Network, bound: Fraction, or_equal: bool) -> Formula:
    """The points where some |output| is above the bound."""
    outputs = range(network.inputs, network.inputs + network.outputs)
    return Or(tuple(Inequality(((y, Fraction(s)),), -bound, not or_equal) for y in outputs for s in (1, -1)))


def searched(networks: Sequence[Network], target: Json, output: int | None) -> Network:
    """The errors, if the target is a second network or a number."""
    if target is None:
        return difference(networks[0], networks[1], output)
    return networks[0].output(output) - to_fraction(target)


class Writer(Record):
    def __init__(self, result: Approximation, options: Options) -> None:
        super().__init__(result, options)
        against = isinstance(result.target, Network)
        self.result = result
        self.networks = [f for f in (result.network, result.target) if isinstance(f, Network)]
        self.domain = result.domain
        self.target = None if against else stored(result.target)
        self.is_linear = type(self.target) is not list and all(f.is_piecewise_linear for f in self.networks)
        self.claim, self.bound, self.strict = {}, result.error.upper, False
        if result.norm == "sup":
            self._state_bounds()
        if self.point is not None and not self._is_witness(self.claim, spelled(self.point)):
            self.point = None

    def _state_bounds(self) -> None:
        """As the one bound that a point breaks, or that holds everywhere."""
        result, value, reached = self.result, self.result.error, None
        least, most, self.point = result.at_least, result.at_most, result.counterexample_point
        self.bound, self.is_two_sided = value.upper if most is None else most, None not in (least, most)
        if least is not None and most is not None and result.verdict == "proved":
            reached = self._reaching(least)
        elif least is not None and most is None and result.verdict != "refuted":
            self.bound, self.strict = least, True
            self.point = self._reaching(least) if result.verdict == "proved" else None
        elif least is not None and (most is None or (not self.point and value.upper < least)):
            self.bound = value.upper
        else:
            least = None  # the upper bound is refuted, if there is a verdict
        if self.bound != math.inf:
            self.claim = self._about("error", bound=self.bound, at_least=least)
            self.claim |= {"strict": True} if self.strict else {}
            self.claim |= {} if reached is None else {"reached_at": spelled(reached)}

    def _about(self, kind: str, **bounds: Fraction | float | None) -> Json:
        known = {name: spelled_number(bound) for name, bound in bounds.items() if isinstance(bound, Fraction)}
        output = None if self.result.output is None else int(self.result.output)
        named = {"kind": kind, "target": self.target, "output": output}
        return {name: value for name, value in named.items() if value is not None} | known

    def _reaching(self, level: Fraction) -> Sequence[Fraction]:
        """A rational point at which the sup error should reach the level."""
        result, peak = self.result, self.result.error
        is_plain = (peak.attained or result.difference) and all(
            isinstance(x, Fraction) for x in peak.at or ()
        )
        if not is_plain and peak.compare(level) == 1:
            about = result.network, result.target, result.domain
            if point := error(
                *about, output=result.output, at_most=level, **self.options
            ).counterexample_point:
                return point
        return self._rounded_place()

    def _rounded_place(self) -> Sequence[Fraction]:
        if not (at := self.result.error.at):
            raise UnsupportedError("No place is known to reach that error, so there is no evidence.")
        return [x if isinstance(x, Fraction) else to_fraction(x.lower) for x in at]

    def _place(self) -> Sequence[Fraction]:
        """With several inputs, rounding each apart may leave the domain."""
        value, rounded = self.result.error, self._rounded_place()
        if len(rounded) == 1 or tuple(rounded) == value.at or self.result.norm != "sup":
            return rounded
        return self._reaching(to_fraction(value.lower) * (1 - Fraction(value.lower == value.upper, 2**60)))

    def _is_witness(self, claim: Json, point: Json) -> bool:
        """One that was rounded may fall short."""
        try:
            confirm(self.envelope({"kind": "counterexample", "input": point}) | {"claim": claim})
        except AssertionError:
            return False
        return True

    def replay(self) -> Replay | None:
        if self.result.norm != "sup" or self.bound == math.inf:
            return None
        network = self.networks[0].output(self.result.output)
        network = searched(self.networks, None, self.result.output) if self.target is None else network
        bad, least = exceeding(network, to_fraction(self.bound), self.strict), self.claim.get("at_least")
        at_least = None if least is None or self.result.verdict is None else to_fraction(least)
        return Replay(network, self.domain, bad, _nested(self.target), at_least)

    def proof(self) -> Json:
        result, value = self.result, self.result.error
        if self.point is not None:
            return {"kind": "counterexample", "input": spelled(self.point)}
        if result.difference and result.verdict != "unknown":
            return self._of_difference(result.difference)
        if result.verdict == "unknown" or result.out_of_time:
            raise UnsupportedError(
                "The answer is unknown, so there is no evidence; allow more time or digits."
            )
        claim = self._about("norm", at_least=result.at_least, at_most=result.at_most) | {"norm": result.norm}
        is_constant = self.target is not None and type(self.target) is not list
        if Method.BOTTLENECKS in result.method and is_constant and value.exact not in (None, math.inf):
            with suppress(Inconclusive):
                return self._of_chain(chain_norm(claim, value))
        self._require_few_pieces()
        is_plain = result.norm == "sup" and self.is_linear and value.attained and value.lower == value.upper
        if result.verdict is None and is_plain:  # a proof by cases serves in any dimension
            self.claim |= {"at_least": self.claim["bound"], "reached_at": spelled(self._rounded_place())}
        envelope = self.envelope(None, self.inside())
        with suppress(Inconclusive):
            if self._bounds_say_all():
                return self._of_bounds(envelope)
        if value.attained is False and result.at_least is not None and result.at_least == value.exact:
            raise UnsupportedError("No point reaches that error; for evidence of the value, give no bound.")
        about = value, result.digits, Method.ROOTS in result.method, self._place
        self.claim, proof = certified_value(envelope, claim, *about)
        self.caveat = shortfall(self.claim, value)
        return proof

    def _of_difference(self, proof: DifferenceProof) -> Json:
        """Without a verdict, the claim is the enclosure. Its upper end may be one that another method beat."""
        value, proved = self.result.error, Fraction(proof.bound)
        if self.result.verdict is None:
            self.claim = self._about("error", bound=max(proved, value.upper))
            if value.at:
                self.claim |= {"at_least": spelled_number(value.lower)}
                self.claim |= {"reached_at": spelled(self._rounded_place())}
            self.caveat = f"only that the value is at most {show(proved)}" * (proved > value.upper)
        elif proved > self.bound or self.strict:
            raise UnsupportedError("The time ran out before there was evidence; allow more.")
        return spelled_difference(self, proof)

    def _of_chain(self, claim: Json) -> Json:
        confirm(self.envelope({}, self.inside()) | {"claim": claim})
        self.claim = claim
        return {}

    def _bounds_say_all(self) -> bool:
        """Otherwise it takes the value to settle what was asked."""
        result, claim = self.result, self.claim
        if not claim or self.strict or result.error.compare(to_fraction(self.bound)) == 1:
            return False
        if "reached_at" in claim:
            lower = claim | {"bound": claim["at_least"], "strict": True, "reached_at": None}
            return self._is_witness(lower, claim["reached_at"])
        return result.verdict == "proved" or self.bound < (result.at_least or 0)

    def _of_bounds(self, envelope: Json) -> Json:
        if self.is_linear:
            network = searched(self.networks, self.target, self.result.output)
            question = question_of(network, ~exceeding(network, to_fraction(self.bound), False), self.domain)
            return cases(self, decision(question, True, Job(**self.options)), searched=network)
        proof = exhaustive(self.result.digits) | ({"splits": 0} if self.result.exact == self.bound else {})
        confirm(envelope | {"proof": proof})
        return proof

    def _require_few_pieces(self) -> None:
        counts = (regions(network, self.domain, **self.options).count for network in self.networks)
        if Method.BOTTLENECKS in self.result.method and max(counts) > _MAX_PIECES:
            raise UnsupportedError(f"A certificate would list over {_MAX_PIECES:,} pieces, so there is none.")


def _nested(target: Json) -> Json:
    if type(target) is list:
        return tuple(target) if target[0] == "x" else (target[0], *map(_nested, target[1:]))
    return None if target is None else to_fraction(target)
