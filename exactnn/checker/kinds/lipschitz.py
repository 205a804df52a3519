"""The Lipschitz constant of a piecewise-linear network. See docs/internals/format/lipschitz.md."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from fractions import Fraction
from functools import cache, partial

from flint import fmpq, fmpq_mat, fmpq_poly

from .. import evidence
from ..cases import case_obligations
from ..cell import Cell, dot, whole
from ..counting.chains import Arc, chain, summaries
from ..counting.limits import limit
from ..counting.regions import Chart, charts, extent, jumps, regions, sole_network
from ..domain import Part
from ..network import Form, Network
from ..pieces import pieces
from ..points import outputs_at
from ..reading import Json, fields, flag, items, number, numbers, require, well_formed
from ..rewriting import Layer, Rewritten, lines_of, rewritten
from ..slopes.trees import Trees, slopes_at
from ..words import domain_text, shown


class Claim(evidence.Claim):
    """A slope, or in the 2-norm its square, is held as a polynomial with real roots of which it is the largest."""

    lower: fmpq  # None if infinite
    upper: fmpq
    square: fmpq_poly  # None unless the constant is exact and irrational

    def __init__(self, evidence: evidence.Evidence) -> None:
        super().__init__(evidence)
        _, self.norm, jointly, *ends, self.output, square = fields(
            evidence.claim, "kind", "norm", "jointly", "lower", "upper", output=None, square=None
        )
        self.lower, self.upper = (None if end == "oo" else number(end) for end in ends)
        self.network, self.jointly = sole_network(evidence, self.output), flag(jointly)
        self.square = None if square is None else fmpq_poly(numbers(square))
        self.power = 2 if self.norm == "2" else 1
        finite = [end for end in (self.lower, self.upper) if end is not None]
        is_ordered = self.upper is None or (self.lower is not None and self.lower <= self.upper)
        fits = square is None or self.power == len(finite) == 2
        well_formed(self.norm in ("inf", "1", "2") and is_ordered and fits, "The claim does not fit together")
        well_formed(min(finite, default=0) >= 0, "A Lipschitz constant is negative")

    def words(self, names: Sequence[str], exact: bool) -> str:
        lower, upper = ("infinite" if end is None else shown(end, exact) for end in (self.lower, self.upper))
        value = lower if self.lower == self.upper else f"between {lower} and {upper}"
        if self.square is not None:
            value += ", and its square is the largest root of " + (
                str(self.square) if exact else "a given polynomial"
            )
        outputs = (
            f"y{self.output} of " if self.output is not None else "single outputs of " * (not self.jointly)
        )
        where = "each part of " * (len(self.evidence.domain) > 1) + domain_text(self.evidence.domain, exact)
        return f"the Lipschitz constant of {outputs}{names[0]} within {where}, in the {self.norm}-norm, is {value}"

    def obligations(self) -> Iterable[evidence.Obligation]:
        self.at, self.way, stored = fields(self.evidence.proof, at=None, way=None, parts=None)
        self.layered, parts = cache(partial(rewritten, [self.network], None)), self.evidence.domain
        if self.lower is None:
            return [self._jump]
        if stored is None or self.upper is None:
            return [self._reached, self._bounded]
        return [
            self._reached,
            *(o for pair in zip(parts, items(stored, len(parts))) for o in self._by_trees(*pair)),
        ]

    def _by_trees(self, part: Part, stored: Json) -> Iterator[evidence.Obligation]:
        if type(stored) is dict and "empty" in stored:
            alone = copy(self.evidence)
            alone.domain = [part]
            return case_obligations(alone, self.layered, ("and",), stored["empty"])
        proof, inner = fields(stored, "tree", "inner")
        merged = fields(proof, "shared", "trees", merged=False)[2]
        network = self.layered(2 if merged == 2 else flag(merged))
        limit = (self.upper if self.square is None else self.lower) ** self.power
        return Trees(network, part, self._goals(network), self.norm, limit, self._allows).obligations(
            proof, inner
        )

    def _goals(self, network: Rewritten) -> list[list[Form]]:
        """The groups of outputs that count together."""
        return [[*network.outputs]] if self.jointly and self.norm != "inf" else [[y] for y in network.outputs]

    def _jump(self) -> None:
        at, way = numbers(self.at, self.evidence.inputs), numbers(self.way, self.evidence.inputs)
        parts = [part for part in self.evidence.domain if part.contains(at)]
        limits = limit(self.network, parts, at, way).transpose().tolist()[0]
        require(limits != outputs_at(self.network, at), "The network does not jump at the given place.")

    def _reached(self) -> None:
        """On a region that touches the place. Every region's slope is a lower bound."""
        if self.lower or self.square is not None:
            at, floor = numbers(self.at, self.evidence.inputs), self.lower**self.power
            parts = (part for part in self.evidence.domain if part.corners or _touches(part, at))
            slopes = (slope for part in parts for slope in self._slopes_at(part, at))
            is_reached = (
                (s(floor) == 0 or not _below(s, floor)) if self.square is None else self._is_square(s)
                for s in slopes
            )
            require(any(is_reached), "The network is not so steep at the given place.")

    def _is_square(self, slope: fmpq_poly) -> bool:
        """Then `square` is irreducible, its roots are real, and the largest is within the ends and is reached."""
        square, low, high = self.square, self.lower**2, self.upper**2
        is_prime = square.degree() > 0 and [power for _, power in square.factor()[1]] == [1]
        return is_prime and slope % square == 0 and _below(square, high) and not _below(square, low)

    def _slopes_at(self, part: Part, at: list[fmpq]) -> Iterable[fmpq_poly]:
        """Inside a region, no cell is needed."""
        network = self.layered(False)
        found = slopes_at(network, part, at, self._goals(network), self.norm)
        return found or (slope for chart in charts([part]) for slope in self._slopes_near(chart, at))

    def _slopes_near(self, chart: Chart, at: list[fmpq]) -> Iterator[fmpq_poly]:
        rows = [[*form[1:], x - form[0]] for form, x in zip(chart.inputs.tolist(), at)]
        echelon, rank = fmpq_mat(rows).rref()
        if chart.dimension and rank == chart.dimension:
            near = whole([1, *(echelon[k, rank] for k in range(rank))])
            if all(dot(wall, near) >= 0 for wall in chart.cell.walls):
                ball = self._ball(chart)
                yield self._slope(next(regions(self.network, chart, near))[1], ball)

    def _bounded(self) -> None:
        has_jumps = jumps(self.network)
        if self.upper is None or (not has_jumps and self.square is None and self._product() <= self.upper):
            return
        head, later = chain(self.network)
        for chart in (chart for chart in charts(self.evidence.domain) if chart.dimension):
            if has_jumps:
                _require_continuous(head, chart)
            require(
                all(map(self._allows, self._slopes(head, later, chart))), "The network is steeper somewhere."
            )

    def _slopes(self, head: Network, later: list[list[Arc]], chart: Chart) -> Iterable[fmpq_poly]:
        """In a chain the Jacobian is a column of slopes times the first link's gradient, so the norms multiply."""
        ball, found = self._ball(chart), regions(head, chart)
        if not later:
            return (self._slope(forms, ball) for _, forms in found)
        heads = [(extent(forms.entries(), cell), self._slope(forms, ball)[0]) for cell, forms in found]
        rest = summaries(later, [span for span, _ in heads], self._length)
        return (fmpq_poly([own * fmpq(*rest[span].steepest.as_integer_ratio()), 1]) for span, own in heads)

    def _product(self) -> fmpq:
        """A rough bound. No input moves further than the whole step, in any of the norms."""
        rates = [fmpq(), *[fmpq(1)] * self.network.inputs]
        for node in self.network.nodes:
            z = [
                sum((abs(weight) * rates[k] for k, weight in form.items()), fmpq()) for form in node.arguments
            ]
            rates += (rate * max(abs(a) for _, a in lines_of(f)) for f, rate in zip(node.functions, z))
            rates += (max(z[group]) for group in node.groups)
        return sum(z) if self.jointly and self.norm != "inf" else max(z)

    def _allows(self, slope: fmpq_poly) -> bool:
        if self.square is None:
            return _below(slope, self.upper**self.power)
        while slope % self.square == 0:
            slope //= self.square
        low, high = self.lower**2, self.upper**2
        while _below(slope, high) and not _below(slope, low):  # the two largest roots differ, so this ends
            middle = (low + high) / 2
            low, high = (low, middle) if _below(self.square, middle) else (middle, high)
        return _below(slope, low)

    def _length(self, values: Sequence[Fraction]) -> Fraction:
        """Of the outputs, to the power."""
        powers = [abs(value) ** self.power for value in values]
        return sum(powers[1:], powers[0]) if self.jointly and self.norm != "inf" else max(powers)

    def _slope(self, forms: fmpq_mat, ball: fmpq_mat) -> fmpq_poly:
        jacobian = fmpq_mat([form[1:] for form in forms.tolist()])
        if self.norm != "2":
            return fmpq_poly([-max(map(self._length, (jacobian * ball).transpose().tolist())), 1])
        if self.jointly and jacobian.nrows() > jacobian.ncols():
            return (ball * jacobian.transpose() * jacobian).charpoly()
        gram = jacobian * ball * jacobian.transpose()
        return (
            gram.charpoly() if self.jointly else fmpq_poly([-max(gram[k, k] for k in range(gram.nrows())), 1])
        )

    def _ball(self, chart: Chart) -> fmpq_mat:
        """The steps of length 1 in the chart: their vertices as columns, or for the 2-norm the inverse Gram matrix."""
        axes = fmpq_mat([form[1:] for form in chart.inputs.tolist()])
        if self.norm == "2":
            return (axes.transpose() * axes).inv()
        if self.norm == "1" and len(moving := [*filter(any, axes.tolist())]) == chart.dimension:
            return fmpq_mat(moving).inv()
        ball, count = Cell.space(chart.dimension), 0
        while count < len(ball.walls):  # cut by faces of the inputs' unit ball, until none is crossed
            count = len(ball.walls)
            for weight, *step in ball.generators:
                sizes = [*map(abs, moves := (axes * fmpq_mat([step]).transpose()).entries())]
                top = sizes.index(max(sizes))
                signs = [((x < 0) - (x > 0)) * (self.norm == "1" or k == top) for k, x in enumerate(moves)]
                wall = whole([1, *(fmpq_mat([signs]) * axes).entries()])
                ball = ball.cut(wall) if dot(wall, [weight, *step]) < 0 and wall not in ball.walls else ball
        return fmpq_mat([[fmpq(x, weight) for x in step] for weight, *step in ball.rays]).transpose()


def _touches(part: Part, at: list[fmpq]) -> bool:
    return all(row.slack(at) >= 0 for row in part.rows)


def _require_continuous(network: Network, chart: Chart) -> None:
    """The closed regions cover the domain, and the map of each holds on all of it."""
    layered = rewritten([network])
    outputs = Layer(layered.outputs)
    for cell, forms in regions(network, chart):
        for piece in pieces(layered, cell, chart.inputs.tolist()):
            gaps = (piece.forms(outputs) - forms) * fmpq_mat(piece.cell.generators).transpose()
            require(not any(gaps.entries()), "The network jumps, so it has no Lipschitz constant.")


def _below(polynomial: fmpq_poly, bound: fmpq) -> bool:
    """Whether no root is above the bound, if all are real: then p(x + bound) has coefficients of one sign."""
    return all(c * polynomial.leading_coefficient() >= 0 for c in polynomial(fmpq_poly([bound, 1])).coeffs())
