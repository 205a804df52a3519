"""The evidence of a range: a place for each end, and a proof that nothing lies beyond."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import cast

from exactnn.analysis.extrema.interval_bounds import box_around
from exactnn.analysis.extrema.output_range import Range
from exactnn.checker.domain import Part
from exactnn.checker.reading import Json
from exactnn.engine import plans, strata
from exactnn.errors import UnsupportedError
from exactnn.evidence.cases import cases
from exactnn.evidence.records import Record, points_in, spelled
from exactnn.expressions.combining import negated
from exactnn.expressions.quantity import Extended, Quantity
from exactnn.geometry.inequalities import Inequality, Or
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.results import Method
from exactnn.runtime.job import Job, Options
from exactnn.verification.questions import Question
from exactnn.verification.verify import answer

_WIDER = "only wider enclosures, which `check` states"


class Writer(Record):
    def __init__(self, result: Range, options: Options) -> None:
        super().__init__(result, options)
        if result.coarse:
            result = replace(result, outputs=result.coarse, method=Method.BRANCH_AND_BOUND)
            self.caveat = _WIDER
        self.result, self.networks, self.domain = result, [result.network], result.domain
        outputs = [{"min": _end(low), "max": _end(high)} for low, high in result.outputs]
        self.claim = {"kind": "range", "output": result.output, "outputs": outputs}

    def proof(self) -> Json:
        result, network, job = self.result, self.result.network, Job(**self.options)
        numbered = enumerate(result.outputs, result.output or 0)
        ends = [(k, sign, end) for k, both in numbered for sign, end in zip((-1, 1), both)]
        if not network.is_piecewise_linear and result.method != Method.BRANCH_AND_BOUND:
            return self._of_curved_units(ends, job)
        proof: Json = {"places": [self._place(*end, job) for end in ends]}
        if result.method == Method.BOTTLENECKS:
            return proof
        if result.method == Method.ENUMERATION and not result.out_of_time:
            return proof | {"bound": {"kind": "regions"}}
        beyond = [
            Inequality(
                ((network.inputs + k, Fraction(sign)),),
                -sign * outer,
                end.attained is not False or end.exact is None,
            )
            for k, sign, end in ends
            if isinstance(outer := end.upper if sign > 0 else end.lower, Fraction)
        ]
        if beyond:
            question = Question.of(
                [network], Or(tuple(beyond)), self.domain, "the outputs are in their range"
            )
            if (proved := answer(question, True, job)).obstacle:
                raise UnsupportedError(
                    "The ends are too close to be certified in doubles; ask for fewer `digits=`."
                )
            proof["bound"] = cases(self, proved)
        return proof

    def _of_curved_units(self, ends: list[tuple[int, int, Quantity]], job: Job) -> Json:
        """Each end is a supremum of its own, as for an error against 0."""
        from exactnn.evidence.norms import certified_value, shortfall

        if self.result.out_of_time or box_around(self.domain) is None:
            raise UnsupportedError(
                "With curved units, a range has a certificate only on a bounded domain, and once it is found."
            )
        envelope, claims, proofs = self.envelope(None, next(points_in(self.domain.parts, job))), [], []
        for output, sign, end in ends:
            stated = {"kind": "norm", "norm": "max" if sign > 0 else "-min", "target": 0, "output": output}
            value = end if sign > 0 else negated(end)
            at = [x if isinstance(x, Fraction) else Fraction(x.lower) for x in end.at or ()]
            about = value, self.result.digits, Method.ROOTS in self.result.method, at.copy
            claim, proof = certified_value(envelope, stated, *about)
            claims.append(claim)
            proofs.append(proof)
            if shortfall(claim, value):
                self.caveat = _WIDER
        self.claim = {"kind": "norms", "claims": claims}
        return proofs

    def _place(self, output: int, sign: int, end: Quantity, job: Job) -> Json:
        at, inner = cast(Point | None, end.at), end.lower if sign > 0 else end.upper
        if at and end.ray:
            return {"at": spelled(at), "way": spelled(end.ray)}
        if at and end.attained:
            return {"at": spelled(at)}
        if at and not self.result.network.is_piecewise_linear:
            if not any(part.contains(at) for part in self.domain.parts):
                raise UnsupportedError(
                    "With curved units, an end on an open wall has no evidence; close the domain."
                )
            return {"at": spelled(at)}
        if not at:  # only the outer bound is known, which every point reaches
            return {"at": spelled(next(points_in(self.domain.parts, job)))}
        for point in self._beside(at, output, inner, job):
            return {"at": spelled(at), "way": spelled(x - start for x, start in zip(point, at))}
        raise AssertionError("No point of the domain is beside an end of the range.")

    def _beside(self, at: Point, output: int, value: Extended, job: Job) -> Iterator[Point]:
        """Points whose segment to `at` is in the domain, and along which the output tends to the value."""
        network = self.result.network[output]
        parts = [part for part in self.domain.parts if _touches(part, at)]
        if not has_jumps(network):
            yield from points_in(parts, job)
            return
        for region in (r for plan in plans(network, Domain(tuple(parts)), job) for r in strata(plan, job)):
            t = _parameters(region.domain, at)
            if (
                t is not None
                and all(wall.slack(t) >= 0 for wall in region.closure)
                and region.map(t)[0] == value
            ):
                yield region.domain.to_inputs(region.inner_point())


def _touches(part: Polytope, at: Point) -> bool:
    t = _parameters(part, at)
    return t is not None and all(row.slack(t) >= 0 for row in part.constraints)


def _parameters(part: Polytope, at: Point) -> Point | None:
    corners = None if part.corners is None else tuple(tuple(map(to_fmpq, c)) for c in part.corners.T.tolist())
    t = Part(part.dimension, (), corners).parameters([*map(to_fmpq, at)])
    return None if t is None else tuple(map(to_fraction, t))


def _end(end: Quantity) -> Json:
    stored = end.to_json()
    is_finite = isinstance(end.exact, Fraction)
    return {
        "lower": stored["lower"],
        "upper": stored["upper"],
        "attained": end.attained if is_finite else None,
    }
