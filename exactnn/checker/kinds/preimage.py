"""The volume and the connected components of the set where a formula holds. See docs/internals/format/preimage.md."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from operator import and_

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat

from .. import evidence
from ..cell import Cell, Vector, dot
from ..counting.regions import Chart, charts, components, jumps, regions, slack_form, sole_network
from ..domain import Row
from ..formulas import Formula, alternatives, negation_text, read_formula
from ..linear.logits import in_logits
from ..network import Network
from ..reading import Array, fields, flag, integer, numbers, require
from ..targets.axes import axes_text
from ..targets.simplices import is_bounded, simplices_of
from ..words import domain_text, shown, variable_names


class Claim(evidence.Claim):
    def __init__(self, evidence: evidence.Evidence) -> None:
        super().__init__(evidence)
        _, holds, volume, count, logits = fields(
            evidence.claim, "kind", "holds", "volume", "components", logits=False
        )
        self.logits, self.count, network = flag(logits), integer(count), sole_network(evidence)
        self.network = in_logits(network) if self.logits else network
        self.volume = None if volume == "oo" else numbers(volume, 2)
        self.formula = read_formula(holds, evidence, network.inputs + network.outputs)

    def words(self, names: Sequence[str], exact: bool) -> str:
        variables = variable_names(self.network.inputs, self.network.outputs)
        formula, domain = negation_text(_negated(self.formula), variables, exact), self.evidence.domain
        ends = [shown(end, exact) for end in dict.fromkeys(self.volume or ())]
        volume = f"a volume from {ends[0]} to {ends[1]}" if ends[1:] else f"the volume {(ends or ['oo'])[0]}"
        return (
            f"the set where {formula}, for the {'logits' if self.logits else 'outputs'} of {names[0]}, has {volume} "
            f"and exactly {self.count} connected component{'s' * (self.count != 1)}, on {domain_text(domain, exact)}, "
            f"with volume measured in {axes_text(domain)}"
        )

    def obligations(self) -> Iterable[evidence.Obligation]:
        fields(self.evidence.proof)
        self.charts = [*charts(self.evidence.domain)]
        self.alternatives = alternatives(self.formula, self.evidence)
        require(
            all(chart.inputs == self.charts[0].inputs for chart in self.charts),
            "The parts are not in one flat.",
        )
        return [self._measure, self._count]

    def _comparisons(self, chart: Chart, outputs: fmpq_mat) -> list[list[tuple[Vector, bool]]]:
        """For each alternative: its rows as forms on a region, and whether they are strict."""
        variables = [*chart.inputs.tolist(), *outputs.tolist()]
        return [[(slack_form(row, variables), row.strict) for row in rows] for rows in self.alternatives]

    def _measure(self) -> None:
        terms = []
        for number, chart in enumerate(self.charts):
            earlier = [[(wall, False) for wall in other.cell.walls] for other in self.charts[:number]]
            for region, outputs in regions(self.network, chart):
                inside = self._comparisons(chart, outputs)
                for cell in _split(region, [form for rows in inside + earlier for form, _ in rows]):
                    if _holds(inside, cell.inner_point()) and not _holds(earlier, cell.inner_point()):
                        if not is_bounded(cell):
                            return require(self.volume is None, "The volume is infinite.")
                        terms += _simplex_volumes(cell)
        require(self.volume and _is_between(terms, *self.volume), "The volume is not as claimed.")

    def _count(self) -> None:
        pieces = [
            piece
            for chart in self.charts
            for region, outputs in (_strata if jumps(self.network) else regions)(self.network, chart)
            for rows in self._comparisons(chart, outputs)
            if not (piece := reduce(lambda cell, row: cell.cut(*row), rows, region)).is_empty
        ]
        found = _components(pieces)
        require(found == self.count, f"The number of components is {found}.")


def _negated(formula: Formula) -> Formula:
    if isinstance(formula, Row):
        return formula.negated()
    return "or" if formula[0] == "and" else "and", *map(_negated, formula[1:])


def _holds(choices: list[list[tuple[Vector, bool]]], point: Vector) -> bool:
    return any(all(dot(form, point) >= int(strict) for form, strict in rows) for rows in choices)


def _split(region: Cell, forms: list[Vector]) -> list[Cell]:
    """Into cells inside which each form has one sign."""
    cells = [region]
    for form in forms:
        values = ([dot(form, ray) for ray in cell.generators] for cell in cells)
        cells = [p for c, v in zip(cells, values) for p in (c.halves(form) if min(v) < 0 < max(v) else [c])]
    return cells


def _simplex_volumes(cell: Cell) -> list[fmpq]:
    scale = math.factorial(len(cell.rays[0]) - 1)
    found = ([cell.rays[k] for k in simplex] for simplex in simplices_of(cell))
    return [fmpq(abs(fmpz_mat(rays).det()), scale * math.prod(ray[0] for ray in rays)) for rays in found]


def _is_between(terms: list[fmpq], low: fmpq, high: fmpq) -> bool:
    """Of their sum. Rounded down to multiples of a small unit they usually show it; otherwise they are added."""
    if low < high:
        unit = (high - low) / (len(terms) + 1) / 2**64
        floor = sum((term / unit).floor() for term in terms)
        if low <= floor * unit and (floor + len(terms)) * unit <= high:
            return True
    while len(terms) > 1:
        terms = [sum(terms[k : k + 2]) for k in range(0, len(terms), 2)]
    return low <= sum(terms) <= high


def _strata(network: Network, chart: Chart) -> Iterator[tuple[Cell, fmpq_mat]]:
    """Relatively open cells that cover the part, each with the outputs on it. Each face is a part in its turn."""
    pending, seen = [chart.cell], set()
    while pending:
        for cell, outputs in regions(network, chart._replace(cell=pending.pop())):
            flat = reduce(and_, cell.touches)
            proper = [k for k in range(len(cell.walls)) if not flat >> k & 1]
            yield cell._replace(strict=sum(1 << k for k in proper)), outputs
            for face in (cell.cut([-x for x in cell.walls[k]]) for k in proper):
                key = frozenset(map(tuple, face.rays)), tuple(map(tuple, face.lines))
                if not face.is_empty and key not in seen:
                    seen.add(key)
                    pending.append(face)


def _components(pieces: list[Cell]) -> int:
    """Of the union of convex sets, two of which hang together if one meets the closure of the other."""
    corners = [
        (k, tuple(ray), own & p.strict) for k, p in enumerate(pieces) for ray, own in zip(p.rays, p.touches)
    ]
    holders = {ray: k for k, ray, is_left_out in corners if not is_left_out}
    groups = np.array(components(len(pieces), ((k, holders.get(ray, k)) for k, ray, _ in corners)))
    if len(set(groups)) <= 1:
        return len(set(groups))
    lows, highs = np.stack([*map(_box, pieces)], axis=1)
    for k, piece in enumerate(pieces):
        apart = np.flatnonzero(groups[:k] != groups[k])
        for other in apart[((lows[apart] <= highs[k]) & (lows[k] <= highs[apart])).all(axis=1)]:
            if groups[other] != groups[k] and (_meets(piece, pieces[other]) or _meets(pieces[other], piece)):
                groups[groups == groups[k]] = groups[other]
    return len(set(groups))


def _box(piece: Cell) -> Array:
    """[low or high, coordinate]. Rounding keeps the order of numbers, so boxes that meet still do."""
    ends = [[_quotient(int(x), int(weight)) for x in rest] for weight, *rest in piece.generators]
    return np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)])


def _quotient(top: int, bottom: int) -> float:
    """The nearest double, or NaN for 0/0."""
    try:
        return top / bottom
    except (OverflowError, ZeroDivisionError):
        return math.inf if top > 0 else -math.inf if top else math.nan


def _meets(piece: Cell, other: Cell) -> bool:
    """The closure of the other."""
    return not any(part.is_empty for part in accumulate(other.walls, Cell.cut, initial=piece))
