"""Both halves of a best approximation on an interval: what a network achieves, and what nothing does."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from flint import fmpq, fmpq_mpoly, fmpq_poly

from .. import evidence
from ..bends import witnesses
from ..bends.profile import alone, ends_of
from ..cell import cell_of
from ..pieces import pieces
from ..points import Value, outputs_at
from ..reading import fields, flag, integer, number, numbers, require, well_formed
from ..rewriting import Layer, rewritten
from ..targets import expressions, need
from ..targets.critical_values import critical_values
from ..targets.difference import Difference, Piece
from ..targets.integrals import integral
from ..targets.polynomials import roots_within
from ..targets.suprema import BOTH, Effort, check_ceiling
from ..words import domain_text, shown


class _Ratio(Difference):
    """(g − f) / f, and then g and f."""

    def of(self, outputs: Sequence[Sequence[Value]], target: Value) -> list[Value]:
        g, f = outputs[0][0], outputs[1][0] if target is None else target
        return [g * expressions.Term("pow", f, -1) - 1, g, f]


class Claim(evidence.Claim):
    def __init__(self, given: evidence.Evidence) -> None:
        super().__init__(given)
        _, norm, relative, continuous, most, upper, fewest, lower, strict, self.target = fields(
            given.claim,
            "kind",
            "norm",
            "relative",
            "continuous",
            "pieces",
            "error",
            "min_pieces",
            "min_error",
            "strict",
            target=None,
        )
        self.part = given.domain[0]
        self.relative = flag(relative)
        self.most = integer(most, 1)
        self.upper = number(upper)
        is_interval = given.inputs == len(given.domain) == 1 and self.part.corners is None
        low, high = self.part.bounds()[0] if is_interval else (None, None)
        well_formed(low is not None and high is not None and low < high, "The domain is no bounded interval")
        well_formed(
            norm in ("sup", "l1") and {f.outputs for f in given.networks} == {1},
            "The claim is of no known form",
        )
        is_ratio = relative and norm == "sup"
        self.difference = (_Ratio if is_ratio else Difference)(given, self.target, None)
        self.function = alone(given, given.networks[1:], self.target, 0)
        self.bound = witnesses.Bound(
            integer(fewest, 1), number(lower), norm, flag(continuous), is_ratio, flag(strict)
        )

    def words(self, names: Sequence[str], exact: bool) -> str:
        bound, subject = self.bound, names[1] if self.target is None else expressions.text(self.target, 1)
        return (
            f"on {domain_text(self.evidence.domain, exact)}, {names[0]} {'is continuous and ' * bound.continuous}has "
            f"at most {self.most:,} piece{'s' * (self.most > 1)}, its {'relative ' * self.relative}{bound.norm} error "
            f"against {subject} is at most {shown(self.upper, exact)}, and every {'continuous ' * bound.continuous}"
            f"piecewise-linear function whose error is {'at most' if bound.strict else 'below'} "
            f"{shown(bound.error, exact)} has at least {bound.pieces:,} piece{'s' * (bound.pieces > 1)}"
        )

    def obligations(self) -> Iterator[evidence.Obligation]:
        upper, lower, size = fields(self.evidence.proof, "upper", "lower", size=[1, 1])
        effort, (least, most) = Effort.read(upper), numbers(size, 2)
        if self.relative and self.bound.norm == "l1":
            require(least > 0, "The target's norm is not shown to be positive.")
            yield lambda: self._check_norm(self.function, least, most, effort)
        else:
            require(least == most == 1, "Only a relative L1 error has a size.")
        yield self._check_pieces
        yield lambda: self._check_norm(self.difference, fmpq(-1), self.upper * least, effort)
        if self.bound.strict or self.bound.error > 0:  # no error is below 0
            bound = self.bound._replace(error=self.bound.error * most)
            yield from witnesses.obligations(self.evidence, self.function, bound, lower)

    def _check_norm(self, function: Difference, least: fmpq, most: fmpq, effort: Effort) -> None:
        with effort.applied():
            found = (own[0] for own in function.pieces(self.part) if not _is_ratio_within(own[1:], most))
            if self.bound.norm == "sup":
                return _check_at_most(found, most, effort)
            wide = ((piece, [0]) for piece in found if len(piece.cell.rays) > 1)
            need(
                least <= integral(wide, 1, least, most, effort) <= most,
                "An L1 norm is not shown to be as claimed.",
            )

    def _check_pieces(self) -> None:
        """A point whose value lies on neither neighbouring line is a piece of its own."""
        network, spans = rewritten(self.evidence.networks[:1]), []
        for piece in pieces(network, *cell_of(self.part)):
            spans.append((*ends_of(piece.cell.rays), piece.forms(Layer(network.outputs)).tolist()[0]))
        spans = sorted(span for span in spans if span[0] < span[1])
        lines, count = [None, *(line for *_, line in spans), None], 1
        for x, sides in zip([spans[0][0], *(span[1] for span in spans)], pairwise(lines)):
            limits = [line[0] + line[1] * x for line in sides if line]
            value = (
                limits[0] if not self.part.contains([x]) else outputs_at(self.evidence.networks[0], [x])[0]
            )
            require(not self.bound.continuous or {*limits} == {value}, "The network jumps.")
            count += len(limits) if value not in limits else len(limits) == 2 and sides[0] != sides[1]
        require(count <= self.most, "The network has more pieces.")


def _is_ratio_within(sides: Sequence[Piece], bound: fmpq) -> bool:
    """A quotient of two lines is monotone unless it has a pole, so its ends decide."""
    if not sides or not all(isinstance(term, fmpq_mpoly) and term.total_degree() <= 1 for _, term in sides):
        return False
    ends = [[expressions.value_at(term, [t]) for _, term in sides] for t in ends_of(sides[0].cell.rays)]
    return bool(ends[0][1] * ends[1][1] > 0) and all(abs(g - f) <= bound * abs(f) for g, f in ends)


def _check_at_most(found: Iterator[Piece], bound: fmpq, effort: Effort) -> None:
    """Balls show a little more. Where that leaves a doubt, no critical value lies in between."""
    more = bound * (1 + fmpq(1, 2**60)) or fmpq(1, 16)
    for values in map(critical_values, check_ceiling(found, BOTH, bound, more, effort)):
        for signed in (values(fmpq_poly([0, sign])) for sign in BOTH):
            simple = signed // signed.gcd(signed.derivative())
            others = simple // simple.gcd(fmpq_poly([-bound, 1]))
            need(not roots_within(others, bound, more), "The error may just pass its bound.")
