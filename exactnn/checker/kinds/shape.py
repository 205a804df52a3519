"""A network is convex, or injective, on a convex domain. See docs/internals/format/shape.md."""

from collections.abc import Iterator, Sequence

from flint import fmpq, fmpq_mat

from .. import evidence
from ..cell import cell_of, dot, whole
from ..domain import Part
from ..pieces import Piece, pieces
from ..reading import fields, items, numbers, require, well_formed
from ..rewriting import Layer, Rewritten, rewritten
from ..words import domain_text

_BLOCK = 1 << 16  # pairs of a map and a generator


class Claim(evidence.Claim):
    def __init__(self, source: evidence.Evidence) -> None:
        super().__init__(source)
        _, self.shape = fields(source.claim, "kind", "shape")
        well_formed(self.shape in ("convex", "injective"), "The shape is unknown")
        well_formed(len(source.networks) == len(source.domain) == 1, "A shape needs one network and one part")
        well_formed(source.networks[0].inputs == source.inputs, "The domain does not fit the network")

    def words(self, names: Sequence[str], exact: bool) -> str:
        return f"{names[0]} is {self.shape} on {domain_text(self.evidence.domain, exact)}"

    def obligations(self) -> Iterator[evidence.Obligation]:
        yield self._check

    def _check(self) -> None:
        by, matrix = fields(self.evidence.proof, "by", matrix=None)
        network = rewritten(self.evidence.networks)
        require(not network.jumps, "The network jumps, so this proof does not apply.")
        if (self.shape, by) == ("convex", "signs"):
            return _check_signs(network)
        if (self.shape, by) == ("injective", "degree"):
            require(len(network.outputs) == network.inputs, "The network is not square, as this proof needs.")
            everywhere = pieces(network, *cell_of(Part(network.inputs, ())))
            return _check_degree(
                everywhere, Layer(network.outputs), numbers(items(matrix, 1)[0], network.inputs)
            )
        require(by == "regions", "A proof of this kind cannot settle a claim of that kind.")
        cell, inputs = cell_of(self.evidence.domain[0])
        if self.shape == "convex":
            return _check_convex(pieces(network, cell, inputs), Layer(network.outputs))
        rows = [numbers(row, len(network.outputs)) for row in items(matrix, len(inputs[0]) - 1)]
        return _check_monotone(pieces(network, cell, inputs), Layer(network.outputs), rows)


def _check_signs(network: Rewritten) -> None:
    """Sums of convex functions with weights ≥ 0 are convex, and so are their ReLUs."""
    forms = [*(form for layer in network.layers for form in layer.forms), *network.outputs]
    weights = (weight for form in forms for variable, weight in form.items() if variable > network.inputs)
    require(all(weight >= 0 for weight in weights), "A unit has a negative weight.")


def _check_convex(all_pieces: Iterator[Piece], outputs: Layer) -> None:
    """Each output is the largest of its pieces' maps, if none exceeds it at a generator of any piece."""
    maps: list[set[tuple[fmpq, ...]]] = [set() for _ in outputs.forms]
    graphs: list[set[tuple[fmpq, ...]]] = [set() for _ in outputs.forms]
    for piece in all_pieces:
        for form, own, graph in zip(piece.forms(outputs).tolist(), maps, graphs):
            own.add((*form, fmpq(-1)))
            graph.update((*map(fmpq, ray), dot(form, ray)) for ray in piece.cell.generators)
    for own, graph in zip(maps, graphs):
        forms, points = [*map(whole, own)], fmpq_mat([*map(whole, graph)]).numer_denom()[0].transpose()
        for start in range(0, len(forms), step := 1 + _BLOCK // len(graph)):
            excesses = fmpq_mat(forms[start : start + step]).numer_denom()[0] * points
            require(max(excesses.entries()) <= 0, "The map of a piece exceeds the network somewhere.")


def _check_monotone(all_pieces: Iterator[Piece], outputs: Layer, matrix: list[list[fmpq]]) -> None:
    """With P·J positive definite on all pieces, (a − b)·P(f(a) − f(b)) is the integral of a positive function."""
    require(matrix, "The domain is a single point.")
    for piece in all_pieces:
        product = fmpq_mat(matrix) * fmpq_mat([form[1:] for form in piece.forms(outputs).tolist()])
        # The roots of det(t + S) are real. They are negative if and only if all its coefficients are positive.
        coefficients = (-product - product.transpose()).charpoly().coeffs()
        require(all(c > 0 for c in coefficients), "The matrix does not make the network monotone.")


def _check_degree(all_pieces: Iterator[Piece], outputs: Layer, value: list[fmpq]) -> None:
    """With determinants of one sign, the map is open and proper, and takes almost all values equally often.

    So it is injective if that is once, as it is near a value that only the interior of one piece takes.
    """
    signs, margins = set(), []
    for piece in all_pieces:
        forms = piece.forms(outputs).tolist()
        jacobian = fmpq_mat([form[1:] for form in forms])
        signs.add(jacobian.det() > 0)
        require(jacobian.det() != 0 and len(signs) == 1, "The determinants do not have one sign.")
        ray = [1, *jacobian.solve(fmpq_mat([[y - form[0]] for y, form in zip(value, forms)])).entries()]
        margins.append(min(dot(wall, ray) for wall in piece.cell.walls))
    require([margin > 0 for margin in margins if margin >= 0] == [True], "The value is not taken just once.")
