"""network − target: at a point, and as one term on each piece of a domain."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from flint import fmpq, fmpq_mat, fmpq_mpoly, fmpq_mpoly_ctx

from ..cell import Cell, Vector, cell_of, dot, whole
from ..domain import Part, Point
from ..evidence import Evidence
from ..pieces import pieces
from ..points import Value, outputs_at
from ..reading import Json, integer, well_formed
from ..rewriting import Layer, Rewritten, is_piecewise_linear, rewritten
from . import expressions
from .expressions import Expression, Term, value_at
from .formulas import terms_of
from .polynomials import form_of, is_nonnegative

_MAX_TERMS, _MAX_BITS = 10_001, 200_000  # a larger polynomial stays a term


class Piece(NamedTuple):
    """On a cell that is not empty, the error is a term in polynomials of the cell's parameters."""

    cell: Cell
    term: Expression


class Difference:
    """Each output of the first network, or one, less a formula or the same output of the second network."""

    def __init__(self, evidence: Evidence, target: Json, output: Json) -> None:
        self.networks, self.inputs, self._target = evidence.networks, evidence.inputs, target
        well_formed(len(self.networks) == 1 + (target is None), "The claim needs other networks")
        well_formed({f.inputs for f in self.networks} == {self.inputs}, "The domain does not fit the network")
        self.target = None if target is None else expressions.read(target, self.inputs)
        own, other = self.networks[0].outputs, self.networks[-1].outputs
        self.output = None if output is None else integer(output, 0, own)
        well_formed(other == own or (other == 1 and output is not None), "The outputs do not match")
        self.pairs = [(k, min(k, other - 1)) for k in range(own) if output in (None, k)]

    def text(self, names: Sequence[str], word: str = "against") -> str:
        subject = names[0] if self.output is None else f"output {self.output} of {names[0]}"
        other = names[1] if self.target is None else expressions.text(self._target, self.inputs)
        is_sum = word == "less" and type(self._target) is list and " " in other
        return f"{subject} {word} {f'({other})' if is_sum else other}"

    def of(self, outputs: Sequence[Sequence[Value]], target: Value) -> list[Value]:
        """The errors, from the outputs of each network."""
        return [outputs[0][i] - (outputs[1][k] if target is None else target) for i, k in self.pairs]

    def at(self, point: Point) -> list[Value]:
        target = None if self.target is None else value_at(self.target, point)
        return self.of([outputs_at(network, point) for network in self.networks], target)

    @cached_property
    def _linear(self) -> Rewritten:
        networks = [*filter(is_piecewise_linear, self.networks)]
        return rewritten(networks, merged=True) if networks else Rewritten(self.inputs, [], [])

    @cached_property
    def _terms(self) -> list[Term]:
        """In the inputs, and then the outputs of the piecewise-linear networks."""
        later = (Term("x", self.inputs + k) for k in range(len(self._linear.outputs)))
        outputs = [
            [next(later) for _ in range(f.outputs)] if is_piecewise_linear(f) else terms_of(f)
            for f in self.networks
        ]
        return self.of(outputs, self.target)

    @property
    def may_jump(self) -> bool:
        return self._linear.jumps or any(term.may_jump for term in self._terms)

    def pieces(self, part: Part) -> Iterator[list[Piece]]:
        """Cells that cover the part, and overlap only on their borders; for each, a piece for each output."""
        cell, inputs = cell_of(part)
        ring = fmpq_mpoly_ctx.get(("t", len(inputs[0]) - 1))
        monomials = [tuple(int(i == k) for i in range(ring.nvars())) for k in range(-1, ring.nvars())]
        for region, outputs in _maps(self._linear, cell, inputs):
            variables, pending = [ring.from_dict(dict(zip(monomials, f))) for f in inputs + outputs], [region]
            while pending:
                try:
                    yield _resolved(self._terms, variables, pending.pop())
                except _Cut as cut:
                    pending += cut.args


def _maps(
    network: Rewritten, cell: Cell, inputs: list[list[fmpq]]
) -> Iterator[tuple[Cell, list[list[fmpq]]]]:
    """The pieces, with the outputs as forms. A unit of the last layer adds its share once its side is known."""
    last = network.layers[-1] if network.layers else Layer([], network.variables)
    units = range(last.units.start, last.units.stop)
    weights = [fmpq_mat([[form.get(unit, 0)] for form in network.outputs]) for unit in units]
    rest = Layer([{k: c for k, c in form.items() if k not in units} for form in network.outputs])
    for piece in pieces(network._replace(layers=network.layers[:-1]), cell, inputs):
        own = zip(piece.forms(last).tolist(), last.steps, weights)
        shares = [(whole(z), step, w * fmpq_mat([piece.values[0] if step else z])) for z, step, w in own]
        pending = [(piece.cell, shares, piece.forms(rest))]
        while pending:
            (region, shares, total), left = pending.pop(), []
            for wall, step, share in shares:
                if (side := _side(wall, region, step)) is None:
                    left.append((wall, step, share))
                elif side:
                    total = total + share
            if left:
                wall, step, share = left.pop(len(left) // 2)
                parts = zip(_sides(wall, region, step), (total, total + share))
                pending += [(part, left, sum_) for part, sum_ in parts if not part.is_empty]
            else:
                yield region, total.tolist()


def _side(wall: Vector, cell: Cell, strict: bool) -> bool | None:
    """False if the form is plainly ≤ 0 on the cell, and True if it is ≥ 0, or > 0 if `strict`."""
    values = [dot(wall, ray) for ray in cell.generators]
    return max(values) > 0 if max(values) <= 0 or min(values) >= strict else None


def _sides(wall: Vector, cell: Cell, strict: bool) -> tuple[Cell, Cell]:
    below, above = cell.halves(wall)
    return below, above._replace(strict=above.strict | strict << len(cell.walls))


class _Cut(Exception):
    """The two parts of a cell, on which a term takes different branches."""


def _resolved(terms: list[Term], variables: list[fmpq_mpoly], cell: Cell) -> list[Piece]:
    """Arithmetic is carried out, and every choice that rests on an affine function is made."""
    ring = variables[0].context()

    @cache
    def of_term(term: Term) -> Expression:
        if term.name == "x":
            return variables[int(term.parts[0])]
        if term.name == "if" and isinstance(holds := of(term.parts[0]), fmpq_mpoly) and holds.is_constant():
            return of(term.parts[1 if form_of(holds)[0] > 0 else 2])
        parts = [*map(of, term.parts)]
        if (found := _polynomial(term.name, parts, cell)) is not None:
            return found
        is_constant = (isinstance(part, fmpq_mpoly) and part.is_constant() for part in parts)
        plain = [form_of(part)[0] if is_number else part for part, is_number in zip(parts, is_constant)]
        is_root = term.name == "pow" and isinstance(e := plain[1], fmpq) and e > 0 and e.q > 1
        return Term("root" if is_root and _is_radicand(parts[0], cell) else term.name, *plain)

    def of(part: Expression) -> Expression:
        return of_term(part) if isinstance(part, Term) else ring.constant(part)

    return [Piece(cell, of(term)) for term in terms]


def _is_radicand(base: Expression, cell: Cell) -> bool:
    """Whether it is plainly ≥ 0 on the cell. A maximum is at least each of its two parts, and their mean."""
    if isinstance(base, Term) and base.name == "max":
        return any(_is_radicand(part, cell) for part in (*base.parts, sum(base.parts)))
    if isinstance(base, fmpq_mpoly):
        return bool(is_nonnegative(base, cell))
    return isinstance(base, fmpq) and base >= 0


def _polynomial(name: str, parts: list[Value], cell: Cell) -> fmpq_mpoly | None:
    if not parts or not all(isinstance(part, fmpq_mpoly) for part in parts):
        return None
    first, last = parts[0], parts[-1]
    if name == "add":
        return sum(parts)
    if name == "mul":
        return math.prod(parts) if _is_small(parts, 1) else None
    if name == "pow" and last.is_constant() and (power := form_of(last)[0]).q == 1:
        if power < 0 and first.is_constant() and first:
            first, power = first.context().constant(1 / form_of(first)[0]), -power
        return first ** int(power) if power >= 0 and _is_small([first], int(power)) else None
    if name in ("max", "step") and (z := first - last if name == "max" else first).total_degree() <= 1:
        is_positive = _is_positive(z, cell, name == "step")
        return (first if is_positive else last) if name == "max" else z.context().constant(int(is_positive))
    return None


def _is_positive(affine: fmpq_mpoly, cell: Cell, strict: bool) -> bool:
    """True if it is ≥ 0 on the cell, or > 0 if `strict`; False if it is ≤ 0; and otherwise the cell is cut."""
    if (side := _side(wall := whole(form_of(affine)), cell, strict)) is not None:
        return side
    below, above = _sides(wall, cell, strict)
    if below.is_empty or above.is_empty:
        return below.is_empty
    raise _Cut(below, above)


def _is_small(factors: list[fmpq_mpoly], power: int) -> bool:
    degree = power * sum(max(0, int(factor.total_degree())) for factor in factors)
    bits = power * sum(max((c.height_bits() for c in factor.coeffs()), default=1) for factor in factors)
    return bits <= _MAX_BITS and math.comb(degree + factors[0].context().nvars(), degree) <= _MAX_TERMS
