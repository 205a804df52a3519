"""A claim of the kind `norm` on a chain and a constant, without listing. See docs/internals/format/chain_norm.md."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction

from flint import fmpq, fmpq_poly

from ..counting.chains import LINE, Arc, arcs_of, chain, extremes, summaries
from ..counting.regions import Chart, End, charts, fraction, sole_network
from ..network import Network
from ..reading import fields, number, require
from ..targets import need
from . import norm

Masses = dict[tuple[Fraction, Fraction], Fraction]  # each spread evenly over an interval, or on a point


class Claim(norm.Claim):
    def _check(self) -> None:
        fields(self.evidence.proof)
        self.target = fraction(number(self.evidence.claim.get("target")))
        head, later = chain(sole_network(self.evidence, self.difference.output))
        require(later and len(self.signs) == 2 and not self.is_infinite, "This is no chain's norm.")
        if self.power:
            integrals = (self._integrals(_line(head, part), later) for part in charts([*self._disjoint()]))
            size = max(sum(own, Fraction()) for own in zip(*integrals))
        else:
            size = max(self._supremum(head, later, part) for part in charts(self.evidence.domain))
        total, power = fmpq(*size.as_integer_ratio()), self.power or 1
        is_within = self.lower >= 0 and self.lower**power <= total <= self.upper**power
        is_root = self.root is None or not (fmpq_poly([0, 1]) ** power - total) % self.root
        require(is_within and is_root, "The error has another value.")

    def _supremum(self, head: Network, later: list[list[Arc]], part: Chart) -> Fraction:
        values = [y for output in extremes(head, later, part) for y, _ in output]
        sizes = [abs(y - self.target) for y in _bounded(min(values), max(values))]
        if self.norm == "w1inf" and part.dimension:
            [rest] = summaries([_line(head, part), *later], [LINE], lambda s: max(map(abs, s))).values()
            sizes.append(rest.steepest)
        return max(sizes)

    def _integrals(self, first: list[Arc], later: list[list[Arc]]) -> Iterator[Fraction]:
        """Of each output. An antiderivative of |y|^p is y · |y|^p / (p + 1)."""
        low, high = _bounded(first[0].low, first[-1].high)
        masses, p = {(low, high): high - low}, self.power
        for link in (first, *later[:-1]):
            masses = _moved(masses, link, 0)
        for output in range(len(later[-1][0].slopes)):
            total = Fraction()
            for span, mass in _moved(masses, later[-1], output).items():
                a, b = (y - self.target for y in span)
                total += mass * (
                    (b * abs(b) ** p - a * abs(a) ** p) / ((p + 1) * (b - a)) if a < b else abs(a) ** p
                )
            yield total


def _line(head: Network, part: Chart) -> list[Arc]:
    need(part.dimension == 1, "A chain is integrated and differentiated only along lines.")
    return arcs_of(head, part)


def _bounded(low: End, high: End) -> tuple[Fraction, Fraction]:
    need(isinstance(low, Fraction) and isinstance(high, Fraction), "The values of a chain are unbounded.")
    return Fraction(low), Fraction(high)


def _moved(masses: Masses, link: list[Arc], output: int) -> Masses:
    """Each arc takes its share of an interval's mass to the image of that share. A point needs only one arc."""
    moved: Masses = defaultdict(Fraction)
    for (low, high), mass in masses.items():
        for arc in link:
            start, stop = max(arc.low, low), min(arc.high, high)
            if start < stop or arc.low < low == high <= arc.high:
                image = _bounded(*sorted((arc.at(start, output), arc.at(stop, output))))
                moved[image] += mass * Fraction(stop - start) / (high - low) if low < high else mass
    return moved
