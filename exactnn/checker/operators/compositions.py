"""Products and sums of maps."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..maps import Form, Map, MapReader, combined
from ..reading import MAX_SIZE, MAX_TERMS, Array, Json, fields, integer, items, well_formed, within
from .products import Operator, Weights


class Product(Operator):
    def __init__(self, outer: Map, inner: Map) -> None:
        self.outer, self.inner, self.shape = outer.operator, inner.operator, (outer.shape[0], inner.shape[1])
        self.terms, self.cost = self.outer.terms + self.inner.terms, outer.cost + inner.cost
        self._rows: dict[int, Form] = {}
        self._spent = 0

    def row(self, index: int) -> Form:
        form = self.outer.row(index)
        for column in form:
            if column not in self._rows:
                self._rows[column] = self.inner.row(column)
            self._spent += len(self._rows[column])
            within(self._spent, 4 * MAX_TERMS, "terms")
        return combined((weight, self._rows[column]) for column, weight in form.items())

    def times(self, batch: Array, weights: Weights = "floats") -> Array:
        inner = self.inner.times(batch, weights)
        return self.outer.times(np.sign(inner) if weights == "pattern" else inner, weights)

    def transposed_times(self, batch: Array) -> Array:
        return self.inner.transposed_times(self.outer.transposed_times(batch))

    def at(self, vector: Array) -> Array:
        return self.outer.at(self.inner.at(vector))


class Sum(Operator):
    def __init__(self, maps: Sequence[Map]) -> None:
        self.maps, self.shape = [m.operator for m in maps], maps[0].shape
        self.terms, self.cost = max(m.terms for m in self.maps) + len(maps), sum(m.cost for m in maps)

    def row(self, index: int) -> Form:
        return combined((1, term.row(index)) for term in self.maps)

    def times(self, batch: Array, weights: Weights = "floats") -> Array:
        return reduce(np.add, (term.times(batch, weights) for term in self.maps))

    def transposed_times(self, batch: Array) -> Array:
        return reduce(np.add, (term.transposed_times(batch) for term in self.maps))

    def at(self, vector: Array) -> Array:
        return reduce(np.add, (term.at(vector) for term in self.maps))


def read_composition(reader: MapReader, data: Json, rows: int, columns: int, depth: int) -> Map:
    if "sum" in data:
        well_formed(items(terms := fields(data, "sum")[0]), "A sum has no terms")
        return Sum([reader.map(term, rows, columns, depth + 1) for term in terms])
    factors, inner = fields(data, "product", "sizes")
    between = (integer(size, 1, MAX_SIZE + 1) for size in items(inner, len(items(factors)) - 1))
    sizes = [rows, *between, columns]
    maps = [reader.map(factor, sizes[k], sizes[k + 1], depth + 1) for k, factor in enumerate(factors)]
    return reduce(lambda right, left: Product(left, right), reversed(maps))
