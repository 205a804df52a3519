"""The least and greatest values of a network. See docs/internals/format/range.md."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from flint import fmpq

from .. import evidence
from ..cases import case_obligations
from ..counting.chains import Near, chain, extremes
from ..counting.limits import limit
from ..counting.listing import check_regions
from ..counting.regions import charts, fraction, sole_network
from ..domain import Row
from ..points import decided, outputs_at, sign
from ..reading import Json, fields, flag, items, number, numbers, require, well_formed
from ..rewriting import rewritten
from ..words import domain_text, shown


class _Supremum(NamedTuple):
    """Of sign · output. It is between `inner` and `outer`, which are "-oo", numbers or "oo"."""

    output: int
    sign: int
    inner: Json
    outer: Json
    attained: bool | None


class Claim(evidence.Claim):
    def __init__(self, evidence: evidence.Evidence) -> None:
        super().__init__(evidence)
        _, outputs, output = fields(evidence.claim, "kind", "outputs", output=None)
        self.network, self.first, self.suprema = sole_network(evidence, output), output or 0, []
        for k, both in enumerate(items(outputs, self.network.outputs)):
            for side, end in zip((-1, 1), fields(both, "min", "max")):
                *ends, attained = fields(end, "lower", "upper", attained=None)
                inner, outer = (_signed(side, value) for value in ends[::side])
                is_exact = inner == outer and isinstance(inner, fmpq)
                well_formed(outer != "-oo" and (inner != "oo" or outer == "oo"), "An end is out of order")
                well_formed(attained is None or is_exact, "Only an exact end is attained, or is not")
                self.suprema.append(
                    _Supremum(k, side, inner, outer, None if attained is None else flag(attained))
                )

    def words(self, names: Sequence[str], exact: bool) -> str:
        def told(end: _Supremum) -> str:
            ends = [_signed(end.sign, value) for value in (end.inner, end.outer)[:: end.sign]]
            low, high = (shown(value, exact) if isinstance(value, fmpq) else value for value in ends)
            value = low if end.inner == end.outer else f"between {low} and {high}"
            how = {None: "", True: " (attained)", False: " (not attained)"}[end.attained]
            return f"{'sup' if end.sign > 0 else 'inf'} y{self.first + end.output} is {value}{how}"

        return f"{', '.join(map(told, self.suprema))}, for {names[0]} on {domain_text(self.evidence.domain, exact)}"

    def obligations(self) -> Iterator[evidence.Obligation]:
        places, cases = fields(self.evidence.proof, "places", bound=None)
        yield from (
            partial(decided, partial(self._reached, *pair))
            for pair in zip(self.suprema, items(places, len(self.suprema)))
        )
        finite = [end for end in self.suprema if end.outer != "oo"]
        if finite and cases is None:
            yield partial(self._bounded_in_chain, finite)
        elif finite:
            first = self.network.inputs + self.first
            beyond = (
                Row(((first + e.output, fmpq(e.sign)),), -e.outer, e.attained is not False) for e in finite
            )
            bad, evidence = ("or", *beyond), self.evidence
            if cases == {"kind": "regions"}:
                yield partial(check_regions, evidence, evidence.networks[0], bad)
            else:
                yield from case_obligations(
                    evidence, partial(rewritten, evidence.networks, None, curves=True), bad, cases
                )

    def _reached(self, end: _Supremum, place: Json) -> None:
        """At a point; or in the limit along a ray, towards its start, or far out if the end is infinite."""
        if end.inner == "-oo":
            return
        (at, way), parts, size = fields(place, "at", way=None), self.evidence.domain, self.network.inputs
        at, far = numbers(at, size), end.inner == "oo"
        if way is None or end.attained:
            require(
                not far and any(part.contains(at) for part in parts), "A given place is not in the domain."
            )
            value = outputs_at(self.network, at)[end.output]
        else:
            value = limit(self.network, parts, at, numbers(way, size), far)[end.output, int(far)]
        is_reached = end.sign * value > 0 if far else sign(end.sign * value - end.inner) >= 0
        require(is_reached, f"An end of y{self.first + end.output} is not reached at the given place.")

    def _bounded_in_chain(self, ends: list[_Supremum]) -> None:
        head, later = chain(self.network)
        require(later, "The network is no chain, and no bound on its outputs is proved.")
        for chart in charts(self.evidence.domain):
            outputs = extremes(head, later, chart)
            for end in ends:
                top: Near = max((end.sign * y, end.sign * off) for y, off in outputs[end.output])
                require(
                    top <= (fraction(end.outer), -(end.attained is False)), "An output goes beyond its range."
                )


def _signed(side: int, value: Json) -> Json:
    if isinstance(value, str) and value in ("-oo", "oo"):
        return "oo" if (value == "oo") == (side > 0) else "-oo"
    return side * (value if isinstance(value, fmpq) else number(value))
