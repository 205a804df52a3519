"""Linear maps as a file states them, with their exact rows. `operators/` multiplies by them as a whole."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from flint import fmpq

from . import reading
from .reading import MAX_TERMS, Array, Json, exact, fields, indices, integer, numbers, well_formed, within

if TYPE_CHECKING:
    from .operators.products import Edges, Operator

Form = dict[int, fmpq]  # coefficients other than 0, by variable; variable 0 is the constant 1
ONE: Form = {0: fmpq(1)}
_FEW = 2**14  # entries, whose rationals are kept
_MAX_PARTS = 64


def combined(terms: Iterable[tuple[fmpq | int, Form]]) -> Form:
    """Σ factor · form."""
    total: Form = {}
    for factor, form in terms:
        for variable, value in form.items():
            total[variable] = total[variable] + factor * value if variable in total else factor * value
    return {variable: value for variable, value in total.items() if value}


def rounded(value: fmpq) -> float:
    """The nearest double. Past 2^±1000 it is NaN, which fails every test and so leaves it to exact arithmetic."""
    top, bottom = int(value.p), int(value.q)
    return top / bottom if abs(top.bit_length() - bottom.bit_length()) < 1000 else np.nan


def in_rationals(values: Array) -> Array:
    if values.dtype == object:
        return values
    return np.fromiter(map(exact, values.ravel().tolist()), object, values.size).reshape(values.shape)


class Map(ABC):
    shape: tuple[int, int]
    cost: int  # multiplications for one sample

    @abstractmethod
    def row(self, index: int) -> Form:
        """By column."""

    @property
    @abstractmethod
    def operator(self) -> Operator: ...


class Entries(Map):
    def __init__(self, shape: tuple[int, int], places: Array, values: Array) -> None:
        """`places` are distinct, and count in row-major order. `values` are exact, as doubles or as rationals."""
        kept = np.flatnonzero(values)
        kept = kept[np.argsort(places[kept], kind="stable")]
        self.shape, self.values, self.cost = shape, values[kept], len(kept)
        self.rows, self.columns = np.divmod(places[kept], shape[1])
        self.starts = np.searchsorted(self.rows, np.arange(shape[0] + 1))

    @cached_property
    def operator(self) -> Operator:
        from .operators.products import Sparse

        return Sparse(self)

    @cached_property
    def rationals(self) -> Array:
        return in_rationals(self.values)

    def row(self, index: int) -> Form:
        span = slice(*self.starts[index : index + 2])
        values = self.rationals[span] if self.cost < _FEW else in_rationals(self.values[span])
        return dict(zip(self.columns[span].tolist(), values))

    def table(self, values: Array) -> Array:
        table = np.zeros(self.shape, values.dtype)
        table[self.rows, self.columns] = values
        return table


class MapReader:
    """For the matrices of one network, whose sizes it keeps within the limits."""

    def __init__(self, version: int) -> None:
        self.has_formulas, self.held, self.parts = version == 3, 0, 0

    def edge(self, data: Json, rows: int, columns: int) -> Map:
        self.parts = 0
        return self.map(data, rows, columns, 0)

    def map(self, data: Json, rows: int, columns: int, depth: int) -> Map:
        within(max(self.parts + 1, depth), _MAX_PARTS, "parts in a matrix")
        keys = data if type(data) is dict and self.has_formulas else ()
        if "sum" in keys or "product" in keys:
            from .operators.compositions import read_composition

            return read_composition(self, data, rows, columns, depth)
        self.parts += 1
        if "convolution" not in keys:
            return self.entries(data, rows, columns)
        from .operators.convolutions import read_convolution

        convolution = read_convolution(self, *fields(data, "convolution"))
        well_formed(convolution.shape == (rows, columns), "A convolution does not fit its layer")
        return convolution

    def hold(self, values: int) -> None:
        self.held += values
        within(self.held, 2 * MAX_TERMS, "terms")

    def entries(self, data: Json, rows: int, columns: int) -> Entries:
        places, values, single, double, repeat = fields(
            data, places=None, values=None, float32=None, float64=None, repeat=1
        )
        well_formed([values, single, double].count(None) == 2, "A matrix needs one list of values")
        well_formed(self.has_formulas or "repeat" not in data, "The field 'repeat' is missing or unknown")
        if values is None:
            values = reading.floats(double, 8) if single is None else reading.floats(single, 4)
            well_formed(np.isfinite(values).all(), "A weight is infinite")
        else:
            values = np.array(numbers(values), object)
        count = rows * columns if places is None else len(indices(places, rows * columns))
        well_formed(len(values) * integer(repeat, 1, MAX_TERMS) == count, "A matrix does not fit its places")
        well_formed(places is None or len({*places}) == count, "A matrix does not fit its places")
        self.hold(count + rows)
        places = np.arange(count) if places is None else np.array(places, int)
        return Entries((rows, columns), places, values.repeat(repeat))


class Forms(Sequence[Form]):
    """Forms that are only written out when they are asked for. Each edge adds a map of some variables to some."""

    def __init__(self, size: int, edges: Sequence[tuple[Array, Map, Array]]) -> None:
        """An edge is: the forms that it adds to, in ascending order; the map; and the variable of each column."""
        self.size, self.edges = size, edges
        self.cost = sum(m.cost for _, m, _ in edges)

    @cached_property
    def operator(self) -> Edges:
        from .operators.products import Edges

        return Edges(self)

    @classmethod
    def of(cls, forms: Sequence[Form]) -> Forms:
        if isinstance(forms, Forms):
            return forms
        variables, columns = np.unique([0, *(k for form in forms for k in form)], return_inverse=True)
        rows = np.arange(len(forms)).repeat([*map(len, forms)])
        values = np.array([value for form in forms for value in form.values()], object)
        entries = Entries((len(forms), len(variables)), rows * len(variables) + columns[1:], values)
        return cls(len(forms), [(np.arange(len(forms)), entries, variables)])

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        if isinstance(index, slice) or "_written" in vars(self):
            return self._written[index]
        return self._form(range(self.size)[index])

    def __iter__(self) -> Iterator[Form]:
        return iter(self._written)

    @cached_property
    def _written(self) -> list[Form]:
        within(self.cost, MAX_TERMS // 4, "weights in a layer that is written out")
        return [*map(self._form, range(self.size))]

    def _form(self, index: int) -> Form:
        form: Form = {}
        for rows, matrix, variables in self.edges:
            if (place := int(rows.searchsorted(index))) < len(rows) and rows[place] == index:
                row = matrix.row(place)
                keys = variables[[*row]].tolist()
                if len({*keys}) == len(keys) and form.keys().isdisjoint(keys):
                    form.update(zip(keys, row.values()))
                else:
                    form = combined([(1, form), *((1, {k: c}) for k, c in zip(keys, row.values()))])
        return form
