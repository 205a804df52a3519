"""The value of a norm of network − target: exactly, or between two bounds."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from flint import arb, fmpq, fmpq_mpoly, fmpq_poly

from .. import evidence
from ..cell import cell_of, dot
from ..domain import Part, Row
from ..points import Undecided
from ..reading import fields, number, numbers, require, well_formed
from ..targets import Inconclusive, need
from ..targets.axes import axes_text, frame, free_parameters
from ..targets.critical_values import critical_values
from ..targets.difference import Difference, Piece
from ..targets.expressions import Term, value_at
from ..targets.formulas import derivative
from ..targets.integrals import integral
from ..targets.polynomials import along, roots_within
from ..targets.simplices import is_bounded, series, vertex
from ..targets.suprema import BOTH, Effort, check_ceiling, rational
from ..words import domain_text, point_text, shown

_NAMES = {"sup": "sup error", "w1inf": "W^{1,inf} error", "max": "supremum", "-min": "negated infimum"}


class Claim(evidence.Claim):
    def __init__(self, given: evidence.Evidence) -> None:
        super().__init__(given)
        optional = dict.fromkeys(("target", "output", "root", "at_least", "at_most"))
        _, self.norm, lower, upper, target, output, root, *asked = fields(
            given.claim, "kind", "norm", "lower", "upper", **optional
        )
        is_known = type(self.norm) is str and re.fullmatch("sup|w1inf|max|-min|l[1-9][0-9]?|l100", self.norm)
        well_formed(is_known, "The norm is unknown")
        self.power = 0 if self.norm in _NAMES else int(self.norm[1:])
        self.signs = {"max": (1,), "-min": (-1,)}.get(self.norm, BOTH)
        self.difference, self.is_infinite = Difference(given, target, output), lower == upper == "oo"
        self.lower, self.upper = numbers([0, 0] if self.is_infinite else [lower, upper])
        self.root = None if root is None or self.is_infinite else fmpq_poly(numbers(root))
        well_formed(self.root is None or self.root.degree() > 0, "The polynomial is constant")
        self.exact = self.lower if self.lower == self.upper else None
        if self.root and self.root.degree() == 1:
            self.exact = -self.root[0] / self.root[1]
        at = given.proof.get("at") if type(given.proof) is dict else None
        self.at = None if at is None else numbers(at, given.inputs)
        self.least, self.most = (None if bound is None else number(bound) for bound in asked)
        answers = {self._is_on_side(self.least, -1), self._is_on_side(self.most, 1)}
        self.holds, self._is_settled = False not in answers, False in answers or None not in answers

    def _is_on_side(self, bound: fmpq | None, side: int) -> bool | None:
        """Whether side · (value − bound) ≤ 0, if the bounds on the value tell."""
        if bound is None or self.is_infinite:
            return bound is None or side < 0
        ends = (self.lower, self.upper) if self.exact is None else (self.exact,)
        answers = {side * (end - bound) <= 0 for end in ends}
        return answers.pop() if len(answers) == 1 else None

    def words(self, names: Sequence[str], exact: bool) -> str:
        value = f"between {shown(self.lower)} and {shown(self.upper)}"
        if self.is_infinite or self.exact is not None:
            value = "infinite" if self.is_infinite else f"exactly {shown(self.exact, exact)}"
        else:
            value = (
                f"exactly the root of {self.root} {value}" if self.root else f"{value} (only this enclosure)"
            )
        if self.at and not (self.power or self.is_infinite):
            role = "reached or approached at" if self.lower == self.upper else "the lower bound coming from"
            value += f", {role} x = {point_text(self.at, exact)}"
        subject = self._subject(names, exact)
        bounds = (("least", self.least), ("most", self.most))
        asked = " and ".join(
            f"at {word} {shown(bound, exact)}" for word, bound in bounds if bound is not None
        )
        return f"{subject} is {asked} [its value is {value}]" if asked else f"{subject} is {value}"

    def _subject(self, names: Sequence[str], exact: bool) -> str:
        errors = self.difference.text(names, "against" if self.signs == BOTH else "less")
        errors = "the worst output of " * (self.power > 0 and len(self.difference.pairs) > 1) + errors
        subject = f"the {_NAMES.get(self.norm, f'L{self.power} error')} of {errors.removesuffix(' less 0')}"
        subject += f" on {domain_text(self.evidence.domain, exact)}"
        if self.power or self.norm == "w1inf":
            use = "volume measured" if self.power else "derivatives taken"
            subject += f", with {use} in {axes_text(self.evidence.domain)},"
        return subject

    def obligations(self) -> list[evidence.Obligation]:
        need(self._is_settled, "The enclosure does not settle the bounds that were asked.")
        require(self.lower <= self.upper, "The enclosure is empty.")
        is_isolated = not self.root or roots_within(self.root, self.lower, self.upper) == 1
        need(is_isolated, "The polynomial has not just one root between the bounds.")
        return [self._check]

    def _check(self) -> None:
        with (effort := Effort.read(self.evidence.proof)).applied():
            if self.is_infinite:
                need(self.signs == BOTH and any(self._growths()), "The error is not shown to be unbounded.")
            elif self.power:
                self._check_integrals(effort)
            else:
                self._check_supremum(effort)

    def _pieces(self) -> Iterator[tuple[Part, Piece]]:
        """Of the error, and for w1inf of its partial derivatives."""
        has_slopes = self.norm == "w1inf" and not self.is_infinite
        need(not (has_slopes and self.difference.may_jump), "The error is not shown to be continuous.")
        for part in self.evidence.domain:
            directions = frame(cell_of(part)[0]) if has_slopes else {}
            for piece in (piece for outputs in self.difference.pieces(part) for piece in outputs):
                yield part, piece
                if directions and len(frame(piece.cell)) == len(directions):
                    yield from (
                        (part, Piece(piece.cell, derivative(piece.term, d))) for d in directions.values()
                    )

    def _check_supremum(self, effort: Effort) -> None:
        places = {id(part): _parameters(part, self.at) for part in self.evidence.domain}
        values: list[fmpq | arb] = []

        def watched() -> Iterator[Piece]:
            for part, piece in self._pieces():
                values.extend(_limit(piece, places[id(part)]))
                yield piece

        rivals = check_ceiling(watched(), self.signs, self.lower, self.upper, effort)
        signed = [sign * value for value in values for sign in self.signs]
        is_reached = any(value > self.lower or (value >= self.lower and not self.root) for value in signed)
        need(is_reached, "The error does not reach the lower bound at the place that is given.")
        # The supremum is now an extremum on one of the rivals, above the lower bound.
        for candidates in map(critical_values, rivals if self.root else ()):
            for signed_candidates in (candidates(fmpq_poly([0, sign])) for sign in self.signs):
                others = signed_candidates // signed_candidates.gcd(signed_candidates.derivative())
                is_alone = not roots_within(others // others.gcd(self.root), self.lower, self.upper)
                need(is_alone, "Another value between the bounds may be the supremum.")

    def _measured(self) -> Iterator[tuple[list[Piece], list[int]]]:
        """Pieces of the largest dimension that cover the domain once, with the axes that measure them."""
        for part in self._disjoint():
            axes = [*frame(cell_of(part)[0])]
            yield from ((p, axes) for p in self.difference.pieces(part) if len(frame(p[0].cell)) == len(axes))

    def _disjoint(self) -> Iterator[Part]:
        parts = [
            (part, len(frame(cell)))
            for part in self.evidence.domain
            if not (cell := cell_of(part)[0]).is_empty
        ]
        dimension = max(size for _, size in parts)
        wholes = [part for part, size in parts if size == dimension]
        need(len({part.corners for part in wholes}) == 1, "The parts of the domain have no common volume.")
        for index, whole in enumerate(wholes):
            rests = [whole]
            for other in wholes[:index]:
                rests = [rest for part in rests for rest in _without(part, other.rows, dimension)]
            yield from rests

    def _check_integrals(self, effort: Effort) -> None:
        """With several outputs the largest counts."""
        low = self.lower**self.power if self.lower > 0 else fmpq(-1)  # a ball around 0 may reach below it
        high = self.upper**self.power
        cells, outputs = [*self._measured()], range(len(self.difference.pairs))
        totals = [
            integral(((p[k], axes) for p, axes in cells), self.power, low, high, effort) for k in outputs
        ]
        is_false = self.upper < 0 or any(t > high for t in totals) or all(t < low for t in totals)
        require(not is_false, "The integral is not between the bounds.")
        if not (all(total <= high for total in totals) and any(total >= low for total in totals)):
            need(all(arb(total).is_finite() for total in totals), "The integral is not shown to be finite.")
            ends = (max(end(arb(total)) for total in totals).max(arb(0)) for end in (arb.lower, arb.upper))
            found = (rational((end.root(self.power) if end > 0 else arb(0)).mid()) for end in ends)
            raise Inconclusive("The integral is not shown to be between the bounds.", *found)
        if self.root:
            need(all(isinstance(total, fmpq) for total in totals), "The integral is only enclosed.")
            equation = fmpq_poly([0, 1]) ** self.power - max(totals)
            require(self.lower >= 0 and not equation % self.root, "The integral has another value.")

    def _growths(self) -> Iterator[bool]:
        """A polynomial is unbounded on a ray where it is not constant, and not integrable on one unless 0."""
        measured = (piece for outputs, _ in self._measured() for piece in outputs)
        for cell, term in measured if self.power else (piece for _, piece in self._pieces()):
            if isinstance(term, fmpq_mpoly) and not is_bounded(cell):
                for shares in ([base**k for k in range(len(cell.generators))] for base in (1, 2, 3)):
                    start = vertex([dot(shares, column) for column in zip(*cell.generators)])
                    for ray in (ray for ray in cell.generators if not ray[0]):
                        degree = along(term, start, tuple(map(fmpq.__add__, start, ray[1:]))).degree()
                        yield degree >= (0 if self.power else 1)


def _parameters(part: Part, point: Sequence[fmpq] | None) -> list[fmpq] | None:
    """Those of the part's cell, if the point is in the closure of the part."""
    own = point and part.parameters(point)
    if own is None or any(row.slack(own) < 0 for row in part.rows):
        return None
    return [own[k] for k in free_parameters(part)]


def _limit(piece: Piece, point: list[fmpq] | None) -> Iterator[fmpq | arb]:
    """The value at a point of the cell; or, if the term cannot jump there, at a point of its closure."""
    cell, term = piece
    if point is not None and min(slacks := [dot(wall, [1, *point]) for wall in cell.walls]) >= 0:
        is_inside = all(slack for k, slack in enumerate(slacks) if cell.strict >> k & 1)
        with suppress(Undecided, ZeroDivisionError):
            if is_inside or not (isinstance(term, Term) and term.may_jump) or _has_slopes(term, point):
                yield value_at(term, point)


def _has_slopes(term: Term, point: list[fmpq]) -> bool:
    """Whether they are bounded on a small box around the point, so that it is continuous there."""
    return series(term, [x + arb(0, 2**-64) for x in point], [arb(0, 1)] * len(point), 2)[1].is_finite()


def _without(part: Part, rows: Sequence[Row], dimension: int) -> Iterator[Part]:
    """Where the first row fails, where that holds and the second fails, and so on; if of this dimension."""
    for k, row in enumerate(rows):
        cell = cell_of(rest := part._replace(rows=(*part.rows, *rows[:k], row.negated())))[0]
        if not cell.is_empty and len(frame(cell)) == dimension:
            yield rest
