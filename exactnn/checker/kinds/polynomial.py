"""No point satisfies a formula in the inputs, the outputs and products of them.

See docs/internals/format/polynomial.md.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache, partial, reduce
from math import comb
from operator import and_
from typing import NamedTuple

from flint import fmpq, fmpq_mat, fmpq_mpoly, fmpq_mpoly_ctx

from .. import evidence as base
from ..cell import Cell
from ..counting.listing import side_by_side
from ..counting.regions import charts, jumps, regions
from ..domain import Part, Row
from ..formulas import Formula
from ..network import Network, Node
from ..reading import MAX_SIZE, Json, fields, items, numbers, require, well_formed, within
from ..targets.simplices import is_bounded, simplices_of, vertex
from ..words import shown, variable_names
from . import linear

MAX_DEGREE, MAX_CORNERS = 16, 9


class Corner(NamedTuple):
    values: list[fmpq]  # the inputs, then the outputs
    strict: int  # the strict walls of its cell that it lies on, as bits


class Claim(linear.Claim):
    """It is the linear claim about one network that has the products as further outputs."""

    def __init__(self, evidence: base.Evidence) -> None:
        inner = copy(evidence)
        _, inner.claim, products = fields(evidence.claim, "kind", "of", "products")
        self.products: list[tuple[Row, ...]] = []
        kind, bad, wiring = fields(inner.claim, "kind", "bad", wiring=None)
        inner.claim = {"kind": kind, "bad": ["or"], "wiring": wiring}
        given = linear.Claim(inner)
        self.plain = side_by_side(given.networks, given.wiring, evidence.inputs)
        self.degrees = [1] * (evidence.inputs + self.plain.outputs)
        for pair in items(products):
            self.products.append(evidence.rows(items(pair, 2), len(self.degrees)))
            self.degrees.append(
                sum(max((self.degrees[k] for k, _ in r.terms), default=0) for r in self.products[-1])
            )
            within(self.degrees[-1], MAX_DEGREE, "factors in a product")
        inner = copy(evidence)
        inner.claim, inner.networks = {"kind": kind, "bad": bad}, [_with_products(self.plain, self.products)]
        super().__init__(inner)
        self.names = cache(self._name)
        # The proof is about that one network, but the statement is about the given ones.
        self._extended, self.wiring = copy(self), given.wiring

    def _name(self, variable: int) -> str:
        if (number := variable - self.evidence.inputs - self.plain.outputs) < 0:
            return variable_names(self.evidence.inputs, self.plain.outputs)(variable)
        left, right = map(self._factor, self.products[number])
        within(len(left) + len(right), MAX_SIZE, "characters in a product")
        return f"{left}^2" if left == right and "^" not in left and "*" not in left else f"{left}*{right}"

    def _factor(self, row: Row) -> str:
        if [c for _, c in row.terms] == [1] and not row.constant:
            return self.names(row.terms[0][0])
        terms = [f"{shown(c)}*{self.names(k)}".removeprefix("1*") for k, c in row.terms]
        terms += [shown(row.constant)] if row.constant or not terms else []
        return f"({' + '.join(terms)})".replace("+ -", "- ")

    def obligations(self) -> Iterable[base.Obligation]:
        proof, domain = self.evidence.proof, self.evidence.domain
        if type(proof) is not dict or proof.get("kind") != "simplices":
            return linear.Claim.obligations(self._extended)
        require(any(part.contains(self.evidence.inside or ()) for part in self.as_told()[0]), base.EMPTY)
        require(not jumps(self.plain), "A network with jumps is not affine on closed regions.")
        splits = items(fields(proof, "kind", "splits")[1], len(domain))
        return [partial(self._check_part, part, items(own)) for part, own in zip(domain, splits)]

    def _check_part(self, part: Part, splits: list[Json]) -> None:
        pending = sorted(_simplices(self.plain, part), key=lambda s: [c.values for c in s], reverse=True)
        for weights in map(numbers, splits):
            require(pending, "There are more splits than simplices.")
            simplex = pending.pop()
            if not weights:
                require(
                    not self._may_be_bad(simplex), "The coefficients on a simplex leave a bad point open."
                )
                continue
            well_formed(
                len(weights) == len(simplex) and min(weights) >= 0 < max(weights), "A split is outside"
            )
            [values] = (fmpq_mat([weights]) * fmpq_mat([c.values for c in simplex]) / sum(weights)).tolist()
            used = [k for k, weight in enumerate(weights) if weight]
            new = Corner(values, reduce(and_, (simplex[k].strict for k in used)))
            pending += ([*simplex[:k], new, *simplex[k + 1 :]] for k in reversed(used))
        require(not pending, "The simplices do not cover the domain.")

    def _may_be_bad(self, simplex: list[Corner]) -> bool:
        """Each point is inside one face, where just the monomials in that face's weights are not 0."""
        within(len(simplex), MAX_CORNERS, "corners of a simplex")
        weights = fmpq_mpoly_ctx.get(("w", len(simplex)), "lex").gens()
        one, columns = sum(weights), [*zip(*(corner.values for corner in simplex))]

        @cache
        def variable(k: int) -> tuple[fmpq_mpoly, int]:
            if k < len(columns):
                return sum(value * weight for value, weight in zip(columns[k], weights)), 1
            within(comb(self.degrees[k] + len(simplex) - 1, len(simplex) - 1), MAX_SIZE, "monomials")
            left, right = map(homogeneous, self.products[k - len(columns)])
            return left * right, self.degrees[k]

        def homogeneous(row: Row) -> fmpq_mpoly:
            terms = [(c, *variable(k)) for k, c in row.terms] + [(row.constant, one**0, 0)]
            degree = max(own for *_, own in terms)
            return sum(c * value * one ** (degree - own) for c, value, own in terms)

        @cache
        def monomials(row: Row) -> set[tuple[int, bool]]:
            """The weights in each, as bits, and whether its coefficient is positive."""
            return {(sum(1 << k for k, p in enumerate(ps) if p), c > 0) for ps, c in homogeneous(row).terms()}

        def may_hold(formula: Formula, face: int) -> bool:
            if not isinstance(formula, Row):
                return (all if formula[0] == "and" else any)(may_hold(part, face) for part in formula[1:])
            signs = {is_positive for used, is_positive in monomials(formula) if not used & ~face}
            return True in signs or not (signs or formula.strict)

        return any(
            not reduce(and_, (c.strict for k, c in enumerate(simplex) if face >> k & 1))
            and may_hold(self.bad, face)
            for face in range(1, 1 << len(simplex))
        )


def _simplices(network: Network, part: Part) -> Iterator[list[Corner]]:
    """Of all regions, with their corners in ascending order."""
    for chart in charts([part]):
        for cell, outputs in regions(network, chart):
            require(is_bounded(cell), "An unbounded region has no simplices.")
            forms = fmpq_mat(chart.inputs.tolist() + outputs.tolist()).transpose()
            values = (fmpq_mat([[1, *vertex(ray)] for ray in cell.rays]) * forms).tolist()
            values, rays, touches = map(list, zip(*sorted(zip(values, cell.rays, cell.touches))))
            for simplex in simplices_of(Cell(rays, touches, [], cell.walls, cell.strict)):
                yield [Corner(values[k], touches[k] & cell.strict) for k in simplex]


def _with_products(network: Network, products: Sequence[Sequence[Row]]) -> Network:
    *nodes, last = network.nodes
    variables = [*({1 + k: fmpq(1)} for k in range(network.inputs)), *last.arguments]
    for number, factors in enumerate(products, 1 + network.inputs + sum(node.size for node in nodes)):
        nodes.append(Node([row.form(variables) for row in factors], "product", [], [], None))
        variables.append({number: fmpq(1)})
    return Network(network.inputs, [*nodes, Node(variables[network.inputs :], "output", [], [], None)])
