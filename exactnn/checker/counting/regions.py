"""The activation regions of a network, from the network as it is in the file. Everything is in integers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from operator import sub
from typing import NamedTuple, cast

from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from ..cell import Cell, Vector, cell_of, dot, whole
from ..domain import Part, Row
from ..evidence import Evidence
from ..network import Form, Network, Node, Piecewise, Smooth
from ..reading import Json, integer, items, require, well_formed
from ..rewriting import NOT_LINEAR, Layer, lines_of

End = Fraction | float  # the float is only ever infinite
_ZERO = fmpz()


class Chart(NamedTuple):
    """A part of the domain as a cell of full dimension, and the inputs as forms on it."""

    cell: Cell
    inputs: fmpq_mat

    @property
    def dimension(self) -> int:
        return self.inputs.ncols() - 1


def charts(parts: Sequence[Part]) -> Iterator[Chart]:
    """Of the parts that have a point. The coordinates are the first parameters that are free on each."""
    for cell, inputs in map(cell_of, parts):
        if not cell.is_empty:
            echelon, rank = fmpq_mat(cell.generators).rref()
            basis, flat = fmpq_mat(echelon.tolist()[:rank]).transpose(), Cell.space(rank - 1)
            for k, wall in enumerate((fmpq_mat(cell.walls) * basis).tolist()):
                flat = flat.cut(whole(wall), bool(cell.strict >> k & 1)) if any(wall[1:]) else flat
            yield Chart(flat, fmpq_mat(inputs) * basis)


def lines_and_values(function: Piecewise | Smooth) -> list[tuple[fmpq, fmpq]]:
    """Intercepts and slopes from left to right: of a piece, of the value on a breakpoint, of the next piece."""
    first, *later = lines_of(function)
    assert isinstance(function, Piecewise)
    return [first, *(line for y, piece in zip(function.values, later) for line in ((y, fmpq()), piece))]


def jumps(network: Network) -> bool:
    """Raises Invalid unless the network is piecewise linear."""
    require(all(node.operation in ("activation", "max", "output") for node in network.nodes), NOT_LINEAR)
    functions = {id(f): f for node in network.nodes for f in node.functions}.values()
    return any(
        len({intercept + slope * point for intercept, slope in lines[2 * k : 2 * k + 3]}) > 1
        for points, lines in [(f[0], lines_and_values(f)) for f in functions]
        for k, point in enumerate(points)
    )


def sole_network(evidence: Evidence, output: Json = None) -> Network:
    """With only that output; with None, all of it."""
    [network] = items(evidence.networks, 1)
    well_formed(network.inputs == evidence.inputs, "The domain does not fit the network")
    *hidden, last = network.nodes
    forms = last.arguments if output is None else [last.arguments[integer(output, 0, network.outputs)]]
    return Network(network.inputs, [*hidden, last._replace(arguments=forms)])


class _Step:
    """A node in integers. A variable is its row over its scale, which is the same on all cells."""

    def __init__(self, node: Node, scales: list[fmpz]) -> None:
        require(node.operation in ("activation", "max", "output"), NOT_LINEAR)
        layer = Layer([{k: weight / scales[k] for k, weight in form.items()} for form in node.arguments])
        self.matrix, self.scale = layer.matrix.numer_denom()
        self.columns, self.groups = layer.columns, node.groups
        lines = [lines_and_values(function) for function in node.functions]
        common = math.lcm(*(int(x.q) for own in lines for line in own for x in line))
        self.lines = [[((b * common).p * self.scale, (a * common).p) for b, a in own] for own in lines]
        self.knots = [(k, point * self.scale) for k, f in enumerate(node.functions) for point in f[0]]
        scales += [self.scale * common] * node.size

    def arguments(self, values: list[Vector]) -> fmpz_mat:
        return self.matrix * fmpz_mat([values[k] for k in self.columns])

    def parts(
        self, cell: Cell, values: list[Vector], near: Vector | None
    ) -> Iterator[tuple[Cell, list[Vector]]]:
        """Those on which each unit stays on one piece, with the variables up to this node's."""
        z = self.arguments(values).tolist()
        split = self._by_winners if self.groups else self._by_pieces
        return ((part, values + own) for part, own in split(cell, z, near))

    def _by_pieces(
        self, cell: Cell, z: list[Vector], near: Vector | None
    ) -> Iterator[tuple[Cell, list[Vector]]]:
        """A unit's place among its lines moves on by 2 for a wall that the cell is above, and 1 if it is on it."""
        walls = [[b.q * z[k][0] - b.p, *(b.q * x for x in z[k][1:])] if b else z[k] for k, b in self.knots]
        pending, zero = [(cell, list(range(len(walls))), [0] * len(z))], [fmpz()] * len(z[0])
        while pending:
            cell, undecided, places = pending.pop()
            cutting = []
            for wall, values in zip(undecided, _values([walls[wall] for wall in undecided], cell)):
                if (top := max(values)) >= _ZERO:
                    if min(values) >= _ZERO:
                        places[self.knots[wall][0]] += 2 if top else 1
                    elif top:
                        cutting.append(wall)
            for side, half in enumerate(cell.halves(walls[cutting[0]]) if cutting else ()):
                if near is None or dot(half.walls[-1], near) >= 0:
                    pending.append((half, cutting[1:], [*places]))
                    pending[-1][2][self.knots[cutting[0]][0]] += 2 * side
            if not cutting:
                lines = map(list.__getitem__, self.lines, places)
                yield cell, [_along(b, a, row) if a or b else zero for (b, a), row in zip(lines, z)]

    def _by_winners(
        self, cell: Cell, z: list[Vector], near: Vector | None
    ) -> Iterator[tuple[Cell, list[Vector]]]:
        """Arguments that are equal on the whole cell count as one."""
        numbers = {form: k for k, form in enumerate(dict.fromkeys(map(tuple, z)))}
        forms = [*map(list, numbers)]
        rivals = [[*dict.fromkeys(numbers[tuple(form)] for form in z[group])] for group in self.groups]
        pending = [(cell, [*range(len(rivals))], [0] * len(rivals))]
        while pending:
            cell, undecided, winners = pending.pop()
            needed = [*{k for group in undecided for k in rivals[group]}]
            values, contested = dict(zip(needed, _values([forms[k] for k in needed], cell))), []
            for group in undecided:
                top = [*map(max, zip(*(own := [values[k] for k in rivals[group]])))]
                if top in own:
                    winners[group] = rivals[group][own.index(top)]
                else:
                    contested.append(group)
            for k in rivals[contested[0]] if contested else ():
                part = above(cell, ([*map(sub, forms[k], forms[i])] for i in rivals[contested[0]] if i != k))
                if part and (near is None or all(dot(wall, near) >= 0 for wall in part.walls)):
                    pending.append((part, contested[1:], [*winners]))
                    pending[-1][2][contested[0]] = k
            if not contested:
                yield cell, [forms[k] for k in winners]


def _gathered(network: Network) -> list[Node]:
    """Neighbouring maxima that do not read each other become one node. The variables keep their numbers."""
    nodes, start, stop = list[Node](), 0, 1 + network.inputs
    for node in network.nodes:
        is_maximum = node.operation == "max"
        if is_maximum and start and all(k < start for form in node.arguments for k in form):
            forms, groups = cast(list[Form], nodes[-1].arguments), nodes[-1].groups
            groups += [slice(len(forms) + group.start, len(forms) + group.stop) for group in node.groups]
            forms += node.arguments
        else:
            nodes.append(
                node._replace(arguments=[*node.arguments], groups=[*node.groups]) if is_maximum else node
            )
            start = stop if is_maximum else 0
        stop += node.size
    return nodes


def _along(intercept: fmpz, slope: fmpz, row: Vector) -> Vector:
    return [slope * row[0] + intercept, *(slope * x for x in row[1:])] if intercept or slope != 1 else row


def _values(forms: list[Vector], cell: Cell) -> list[Vector]:
    return (fmpz_mat(forms) * fmpz_mat(cell.generators).transpose()).tolist() if forms else []


def above(cell: Cell, forms: Iterable[Vector]) -> Cell | None:
    """The part where all forms are ≥ 0, unless that has a lower dimension than the cell."""
    for form in forms:
        if min(values := _values([form], cell)[0]) < 0:
            if max(values) <= 0:
                return None
            cell = cell.cut(form)
    return cell


def regions(
    network: Network, chart: Chart, near: Vector | None = None, maps: bool = True
) -> Iterator[tuple[Cell, fmpq_mat]]:
    """Each activation region, closed within the domain, and the outputs as forms inside it if `maps` are wanted.

    With `near`, a point or a direction in the chart's closure, only regions whose closure has it.
    """
    inputs, scale = chart.inputs.numer_denom()
    scales = [fmpz(1), *[scale] * network.inputs]
    *steps, last = [_Step(node, scales) for node in _gathered(network)]
    path = [iter([(chart.cell, [chart.cell.walls[0], *inputs.tolist()])])]
    while path:
        if (found := next(path[-1], None)) is None:
            path.pop()
        elif len(path) <= len(steps):
            path.append(steps[len(path) - 1].parts(*found, near))
        else:
            yield found[0], fmpq_mat(last.arguments(found[1])) / last.scale if maps else None


def slack_form(row: Row, variables: list[list[fmpq]]) -> Vector:
    """A positive multiple of a row's left side, where each variable is a form on a cell."""
    forms = [[1] + [0] * (len(variables[0]) - 1), *(variables[k] for k, _ in row.terms)]
    return whole((fmpq_mat([[row.constant, *(c for _, c in row.terms)]]) * fmpq_mat(forms)).entries())


def components(count: int, edges: Iterable[tuple[int, int]]) -> list[int]:
    """For each vertex of a graph, the one that stands for its connected component."""
    parents = list(range(count))

    def root(vertex: int) -> int:
        while parents[vertex] != vertex:
            parents[vertex] = vertex = parents[parents[vertex]]
        return vertex

    for first, second in edges:
        parents[root(first)] = root(second)
    return [*map(root, range(count))]


def fraction(value: fmpq | fmpz) -> Fraction:
    return Fraction(int(value.numerator), int(value.denominator))


def extent(form: Sequence[fmpq | int], cell: Cell) -> tuple[End, End]:
    """The infimum and the supremum of a form."""
    pairs = [(fmpq(dot(form, ray)), ray[0]) for ray in cell.generators]
    values = [fraction(y / w) if w else math.inf if y > 0 else -math.inf for y, w in pairs if w or y]
    return min(values), max(values)
