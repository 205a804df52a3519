"""Networks in the neutral form: exactly what the file says, with nothing rewritten."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpq

from .maps import Form, Forms, MapReader
from .reading import (
    MAX_SIZE,
    MAX_TERMS,
    Json,
    Unsupported,
    fields,
    indices,
    integer,
    items,
    numbers,
    well_formed,
    within,
)


class Piecewise(NamedTuple):
    """Between breakpoints, numerator / denominator, with coefficients from the constant upwards."""

    breakpoints: list[fmpq]
    pieces: list[tuple[list[fmpq], list[fmpq]]]
    values: list[fmpq | None]  # on the breakpoints; None where it is undefined


class Smooth(NamedTuple):
    name: str
    parameters: list[fmpq]


class Node(NamedTuple):
    """The variables are 1, the inputs, and then the values of each node in turn."""

    arguments: Sequence[Form]
    operation: str  # "activation", "max", "softmax" or "product"; "output" for the last node
    functions: list[Piecewise | Smooth]  # of an activation: one for each argument
    groups: list[slice]  # of a maximum or a softmax
    base: fmpq | None  # of a softmax; None is e

    @property
    def size(self) -> int:
        return {"max": len(self.groups), "product": len(self.arguments) // 2}.get(
            self.operation, len(self.arguments)
        )


class Network(NamedTuple):
    inputs: int
    nodes: list[Node]

    @property
    def outputs(self) -> int:
        return self.nodes[-1].size


def read_network(data: Json) -> Network:
    name, version, inputs, stored, *_ = fields(
        data, "format", "version", "inputs", "nodes", notes=0, classes=0
    )
    well_formed(
        name == "exactnn-network" and version in (1, 3) and items(stored), "A network is of no known form"
    )
    reader = MapReader(version)
    spans, nodes, stop = {"input": range(1, 1 + integer(inputs, 1, MAX_SIZE + 1))}, [], 1 + inputs
    for each in stored:
        name, size, weights, bias, operation = fields(
            each, "name", "arguments", "weights", bias=None, operation=None
        )
        well_formed(type(name) is str and name not in spans and type(weights) is dict, "A node is misnamed")
        well_formed(weights.keys() <= spans.keys(), "A node comes before its parent")
        well_formed((operation is None) == (each is stored[-1]), "All nodes but the last need an operation")
        within(16 * (stop + integer(size, 1, MAX_SIZE + 1)), MAX_TERMS, "terms")
        matrices = [(spans[parent], matrix) for parent, matrix in weights.items()]
        matrices += [] if bias is None else [(range(1), bias)]
        rows = np.arange(size)
        forms = Forms(
            size, [(rows, reader.edge(m, size, len(s)), np.arange(s.start, s.stop)) for s, m in matrices]
        )
        nodes.append(
            _node(forms, operation) if operation is not None else Node(forms, "output", [], [], None)
        )
        spans[name] = range(stop, stop := stop + nodes[-1].size)
    return Network(inputs, nodes)


def _node(forms: Forms, operation: Json) -> Node:
    match operation:
        case {"type": "activation"}:
            _, _, stored, units = fields(operation, "type", "name", "functions", units=None)
            functions = [*map(_function, items(stored))]
            functions = functions if units is None else [functions[k] for k in indices(units, len(functions))]
            well_formed(len(functions) in (1, len(forms)), "The functions do not fit the units")
            return Node(forms, "activation", functions * (len(forms) // len(functions)), [], None)
        case {"type": "max" | "softmax"}:
            kind, sizes, base = fields(operation, "type", "sizes", base=None)
            ends = [0, *accumulate(integer(size, 1) for size in items(sizes))]
            base = None if base is None else numbers([base])[0]
            well_formed(ends[-1] == len(forms) and (base is None or base > 0), "The groups do not fit")
            return Node(forms, kind, [], [slice(*pair) for pair in pairwise(ends)], base)
    if operation != {"type": "product"} or len(forms) % 2:
        raise Unsupported(f"The checker does not know the layer {operation!r:.30}, so there is no evidence.")
    return Node(forms, "product", [], [], None)


def _function(data: Json) -> Piecewise | Smooth:
    if type(data) is dict and data.get("type") == "smooth":
        _, name, parameters = fields(data, "type", "name", parameters=[])
        return Smooth(str(name), numbers(parameters))
    kind, points, stored, values = fields(data, "type", "breakpoints", "pieces", "values")
    if dict in map(type, items(points) + items(values, len(points))):
        raise Unsupported("An activation has an irrational breakpoint, which the checker cannot take.")
    pairs = [fields(piece, "numerator", denominator=[1]) for piece in items(stored, len(points) + 1)]
    pieces, points = [(numbers(top), numbers(bottom)) for top, bottom in pairs], numbers(points)
    is_sound = all(a < b for a, b in pairwise(points)) and all(top and any(bottom) for top, bottom in pieces)
    well_formed(kind == "piecewise" and is_sound, "An activation is not a function")
    return Piecewise(points, pieces, [None if value is None else numbers([value])[0] for value in values])
