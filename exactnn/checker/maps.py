"""Linear maps as a file states them: entries, convolutions, products and sums. A batch is by (value, sample).

`times` multiplies in doubles, by the weights or by their magnitudes. The first is within
`terms` · 2^-52 times the second, taken of the batch's magnitudes; docs/internals/format/rounding.md shows why.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Literal

import numpy as np
from flint import fmpq, fmpq_mat

from .reading import (
    MAX_SIZE,
    MAX_TERMS,
    Array,
    Json,
    exact,
    fields,
    flag,
    floats,
    indices,
    integer,
    items,
    numbers,
    well_formed,
    within,
)

Form = dict[int, fmpq]  # coefficients other than 0, by variable; variable 0 is the constant 1
Weights = Literal["floats", "magnitudes", "pattern"]  # the pattern has 1 for each weight other than 0
TINY = 2.0**-900
_BLOCK = 2**18  # values that are laid out at a time
_MAX_PARTS, _MAX_PATCHES, _MAX_PRODUCTS = 64, 2**27, 2**32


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


class Map(ABC):
    shape: tuple[int, int]
    terms: int  # at least the roundings that one term meets, in `times` and in `transposed_times`
    cost: int  # multiplications for one sample

    @abstractmethod
    def row(self, index: int) -> Form:
        """By column."""

    @abstractmethod
    def times(self, batch: Array, weights: Weights = "floats") -> Array: ...

    @abstractmethod
    def transposed_times(self, batch: Array) -> Array:
        """NaN if a product might underflow."""

    @abstractmethod
    def at(self, vector: Array) -> Array:
        """The product with an array of rationals, or of balls."""


class _Part(Map):
    """`values` holds its weights exactly, as doubles or as rationals."""

    values: Array

    def times(self, batch: Array, weights: Weights = "floats") -> Array:
        product = self._product(self._table(weights), batch)
        return np.add(product, TINY, out=product) if weights == "magnitudes" else product

    def transposed_times(self, batch: Array) -> Array:
        product = self._transposed_product(self._table("floats"), batch)
        is_small = (batch != 0) & (abs(batch) * self._least < 2.0**-1000)
        product[:, is_small.any(0)] = np.nan
        return product

    @cached_property
    def _least(self) -> float:
        sizes = abs(self._table("floats"))
        return float(sizes.min(initial=1, where=sizes > 0))

    def _table(self, weights: Weights) -> Array:
        if weights not in self._tables:
            table = 1.0 * self.values.astype(bool) if weights == "pattern" else self._floats()
            self._tables[weights] = self._laid_out(abs(table) if weights == "magnitudes" else table)
        return self._tables[weights]

    @cached_property
    def _tables(self) -> dict[Weights, Array]:
        return {}

    def _floats(self) -> Array:
        return _in_doubles(self.values)

    def _laid_out(self, weights: Array) -> Array:
        return weights

    @abstractmethod
    def _product(self, weights: Array, batch: Array) -> Array: ...

    @abstractmethod
    def _transposed_product(self, weights: Array, batch: Array) -> Array: ...

    @cached_property
    def rationals(self) -> Array:
        return _in_rationals(self.values)


class Entries(_Part):
    def __init__(self, shape: tuple[int, int], places: Array, values: Array) -> None:
        """`places` are distinct, and count in row-major order."""
        kept = np.flatnonzero(values)
        kept = kept[np.argsort(places[kept], kind="stable")]
        self.shape, self.values, self.cost = shape, values[kept], len(kept)
        self.rows, self.columns = np.divmod(places[kept], shape[1])
        self.starts = np.searchsorted(self.rows, np.arange(shape[0] + 1))
        self.terms = max(int(np.bincount(axis).max(initial=0)) for axis in (self.rows, self.columns)) + 2
        self._is_dense = shape[0] * shape[1] <= min(64 * self.cost, 4 * MAX_TERMS)

    def row(self, index: int) -> Form:
        span = slice(*self.starts[index : index + 2])
        values = self.rationals[span] if self.cost < _BLOCK // 16 else _in_rationals(self.values[span])
        return dict(zip(self.columns[span].tolist(), values))

    def table(self, values: Array) -> Array:
        table = np.zeros(self.shape, values.dtype)
        table[self.rows, self.columns] = values
        return table

    def _laid_out(self, weights: Array) -> Array:
        return self.table(weights) if self._is_dense else weights

    def _product(self, weights: Array, batch: Array) -> Array:
        if weights.ndim == 2:
            return weights @ batch
        product, lengths = np.zeros((self.shape[0], batch.shape[1])), np.diff(self.starts)
        for length in np.unique(lengths[lengths > 0]):  # rows of one length together
            alike = np.flatnonzero(lengths == length)
            for rows in np.array_split(
                alike, min(len(alike), 1 + len(alike) * length * batch.shape[1] // _BLOCK)
            ):
                entries = self.starts[rows, None] + np.arange(length)
                product[rows] = np.einsum("re,reb->rb", weights[entries], batch[self.columns[entries]])
        return product

    def _transposed_product(self, weights: Array, batch: Array) -> Array:
        return weights.T @ batch if weights.ndim == 2 else self._transpose.times(batch)

    @cached_property
    def _transpose(self) -> "Entries":
        return Entries((self.shape[1], self.shape[0]), self.columns * self.shape[0] + self.rows, self.values)

    @cached_property
    def _exact_table(self) -> Array:
        return self.table(self.rationals)

    def at(self, vector: Array) -> Array:
        if self._is_dense and 2 * self.cost > self.shape[0] * self.shape[1] > 1000:
            return _exact_product(self._exact_table, vector[:, None])[:, 0]
        image, filled = np.full(self.shape[0], fmpq(), object), np.flatnonzero(np.diff(self.starts))
        if len(filled):
            image[filled] = np.add.reduceat(self.rationals * vector[self.columns], self.starts[filled])
        return image


class Convolution(_Part):
    """The kernel is by (group, output channel, input channel and tap), and the scale by (group, output channel).

    `reading` has, by (tap, output place), the input place; for padding, the number of places.
    """

    def __init__(self, samples: int, kernel: Array, scale: Array, reading: Array, places: int) -> None:
        self.values, self.scale, self.reading, self.places = kernel, _in_rationals(scale), reading, places
        self.sides = samples, len(kernel), kernel.shape[2] // len(reading)
        self.shape = samples * scale.size * reading.shape[1], math.prod(self.sides) * places
        self.terms, self.cost = (
            max(kernel.shape[2], kernel.shape[1] * len(reading)) + 4,
            self.shape[0] * kernel.shape[2],
        )

    def row(self, index: int) -> Form:
        sample, group, channel, place = np.unravel_index(
            index, (self.sides[0], *self.scale.shape, self.reading.shape[1])
        )
        first = (sample * self.sides[1] + group) * self.sides[2] + np.arange(self.sides[2])[:, None]
        read = np.broadcast_to(self.reading[:, place], (len(first), len(self.reading)))
        inside, weights = (read < self.places).ravel(), self.rationals[group, channel]
        pairs = zip(
            (first * self.places + read).ravel()[inside].tolist(),
            weights[inside] * self.scale[group, channel],
        )
        return {column: weight for column, weight in pairs if weight}

    def _floats(self) -> Array:
        is_zero = ~(self.values.astype(bool) & self.scale.astype(bool)[..., None])
        with np.errstate(all="ignore"):
            weights = _in_doubles(self.values) * _in_doubles(self.scale)[..., None]
        return np.where(is_zero, 0, np.where(abs(weights) >= 2.0**-1000, weights, np.nan))

    def _laid_out(self, weights: Array) -> Array:
        return weights * self.scale.astype(bool)[..., None]

    def _padded(self, batch: Array) -> Array:
        images = batch.reshape(*self.sides, self.places, batch.shape[1])
        return np.concatenate([images, np.zeros_like(images[..., :1, :])], 3)

    def _product(self, weights: Array, batch: Array) -> Array:
        images, count, width = self._padded(batch), self.reading.shape[1], batch.shape[1]
        product = np.empty((self.sides[0], *self.scale.shape, count * width))
        step = max(1, _BLOCK // max(1, math.prod(self.sides) * len(self.reading) * width))
        for start in range(0, count if width else 0, step):
            patches = images.take(self.reading[:, start : start + step], 3)
            part = product[..., start * width : (start + step) * width]
            np.matmul(weights, patches.reshape(*self.sides[:2], weights.shape[2], -1), out=part)
        return product.reshape(self.shape[0], width)

    def _transposed_product(self, weights: Array, batch: Array) -> Array:
        """A tap reads no place twice, but for the padding."""
        (taps, count), width = self.reading.shape, batch.shape[1]
        images = np.zeros((*self.sides, self.places + 1, width))
        factors = batch.reshape(self.sides[0], *self.scale.shape, count * width)
        for tap, read in enumerate(self.reading):
            shares = np.ascontiguousarray(weights[..., tap::taps].swapaxes(1, 2)) @ factors
            images[..., read, :] += shares.reshape(*self.sides, count, width)
        return images[..., :-1, :].reshape(self.shape[1], width)

    def at(self, vector: Array) -> Array:
        images = self._padded(vector[:, None])[..., 0]
        sums = [
            _exact_product(kernel, image.take(self.reading, 1).reshape(kernel.shape[1], -1)) * scale[:, None]
            for sample in images
            for image, kernel, scale in zip(sample, self.rationals, self.scale)
        ]
        return np.ravel(sums)


class Product(Map):
    def __init__(self, outer: Map, inner: Map) -> None:
        self.outer, self.inner, self.shape = outer, inner, (outer.shape[0], inner.shape[1])
        self.terms, self.cost = outer.terms + inner.terms, outer.cost + inner.cost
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


class Sum(Map):
    def __init__(self, maps: Sequence[Map]) -> None:
        self.maps, self.shape = maps, maps[0].shape
        self.terms, self.cost = max(m.terms for m in maps) + len(maps), sum(m.cost for m in maps)

    def row(self, index: int) -> Form:
        return combined((1, term.row(index)) for term in self.maps)

    def times(self, batch: Array, weights: Weights = "floats") -> Array:
        return reduce(np.add, (term.times(batch, weights) for term in self.maps))

    def transposed_times(self, batch: Array) -> Array:
        return reduce(np.add, (term.transposed_times(batch) for term in self.maps))

    def at(self, vector: Array) -> Array:
        return reduce(np.add, (term.at(vector) for term in self.maps))


class MapReader:
    """For the matrices of one network, whose sizes it keeps within the limits."""

    def __init__(self, version: int) -> None:
        self.has_formulas, self.held, self.parts = version == 3, 0, 0

    def edge(self, data: Json, rows: int, columns: int) -> Map:
        self.parts = 0
        return self._map(data, rows, columns, 0)

    def _map(self, data: Json, rows: int, columns: int, depth: int) -> Map:
        within(max(self.parts + 1, depth), _MAX_PARTS, "parts in a matrix")
        kinds = (
            data.keys() & {"sum", "product", "convolution"}
            if type(data) is dict and self.has_formulas
            else ()
        )
        if "sum" in kinds:
            well_formed(items(terms := fields(data, "sum")[0]), "A sum has no terms")
            return Sum([self._map(term, rows, columns, depth + 1) for term in terms])
        if "product" in kinds:
            factors, inner = fields(data, "product", "sizes")
            sizes = [
                rows,
                *(integer(size, 1, MAX_SIZE + 1) for size in items(inner, len(items(factors)) - 1)),
                columns,
            ]
            maps = [self._map(factor, sizes[k], sizes[k + 1], depth + 1) for k, factor in enumerate(factors)]
            return reduce(lambda right, left: Product(left, right), reversed(maps))
        self.parts += 1
        part = (
            self._convolution(*fields(data, "convolution")) if kinds else self._entries(data, rows, columns)
        )
        well_formed(part.shape == (rows, columns), "A convolution does not fit its layer")
        return part

    def _hold(self, values: int) -> None:
        self.held += values
        within(self.held, 2 * MAX_TERMS, "terms")

    def _entries(self, data: Json, rows: int, columns: int) -> Entries:
        places, values, single, double, repeat = fields(
            data, places=None, values=None, float32=None, float64=None, repeat=1
        )
        well_formed([values, single, double].count(None) == 2, "A matrix needs one list of values")
        well_formed(self.has_formulas or "repeat" not in data, "The field 'repeat' is missing or unknown")
        if values is None:
            values = floats(double, 8) if single is None else floats(single, 4)
            well_formed(np.isfinite(values).all(), "A weight is infinite")
        else:
            values = np.array(numbers(values), object)
        count = rows * columns if places is None else len(indices(places, rows * columns))
        well_formed(len(values) * integer(repeat, 1, MAX_TERMS) == count, "A matrix does not fit its places")
        well_formed(places is None or len({*places}) == count, "A matrix does not fit its places")
        self._hold(count + rows)
        return Entries(
            (rows, columns),
            np.arange(count) if places is None else np.array(places, int),
            values.repeat(repeat),
        )

    def _table(self, data: Json, *shape: int) -> Array:
        self._hold(math.prod(shape))
        entries = self._entries(data, 1, math.prod(shape))
        return entries.table(entries.values).reshape(shape)

    def _convolution(self, data: Json) -> Convolution:
        names = "inputs", "outputs", "kernel", "strides", "dilations"
        groups, channels, weights, before, *sizes, samples, transposed, scale = fields(
            data, "groups", "channels", "weights", "before", *names, samples=1, transposed=False, scale=None
        )
        well_formed(1 <= len(items(before)) <= 30, "A convolution has no axes, or too many")
        before = [integer(offset, -(2**31), 2**31) for offset in before]
        sizes = [[integer(size, 1, 2**31) for size in items(each, len(before))] for each in sizes]
        samples, groups, outputs, inputs = (integer(n, 1) for n in (samples, groups, *items(channels, 2)))
        places, count, taps = map(math.prod, sizes[:3])
        within(samples * groups * max(inputs * places, outputs * count), MAX_SIZE, "values in a layer")
        within(groups * inputs * taps * count, _MAX_PATCHES, "values in the patches of a convolution")
        within(samples * groups * outputs * inputs * taps * min(places, count), _MAX_PRODUCTS, "products")
        self._hold(taps * count)
        reading = _reading(zip(*sizes, before), flag(transposed))
        kernel = self._table(weights, groups, outputs, inputs * taps)
        factors = np.ones((groups, outputs)) if scale is None else self._table(scale, groups, outputs)
        return Convolution(samples, kernel, factors, np.where(reading < 0, places, reading), places)


def _reading(axes: Iterable[tuple[int, ...]], transposed: bool) -> Array:
    """By (tap, output place), the input place or −1; each counted in row-major order."""
    table = np.zeros((1, 1), np.int64)
    for size, count, kernel, stride, dilation, before in axes:
        offsets, outputs = np.arange(kernel)[:, None] * dilation - before, np.arange(count)
        read, rest = np.divmod(outputs - offsets, stride) if transposed else (outputs * stride + offsets, 0)
        read = np.where((rest == 0) & (read >= 0) & (read < size), read, -1)[None, :, None, :]
        earlier = table[:, None, :, None]
        table = np.where((earlier < 0) | (read < 0), -1, earlier * size + read).reshape(
            len(table) * kernel, -1
        )
    return table


def _in_doubles(values: Array) -> Array:
    if values.dtype != object:
        return np.where(
            (values == 0) | ((abs(values) >= 2.0**-1000) & (abs(values) < 2.0**1000)), values, np.nan
        )
    flat = values.ravel().tolist()
    distinct = {key: rounded(fmpq(value)) for key, value in dict(zip(map(id, flat), flat)).items()}
    return np.array([*map(distinct.__getitem__, map(id, flat))], float).reshape(values.shape)


def _in_rationals(values: Array) -> Array:
    if values.dtype == object:
        return values
    return np.fromiter(map(exact, values.ravel().tolist()), object, values.size).reshape(values.shape)


def _exact_product(weights: Array, values: Array) -> Array:
    if not {*map(type, values.ravel().tolist())} <= {fmpq, int}:
        return weights.dot(values)
    is_filled, product = values.astype(bool), np.full((len(weights), values.shape[1]), fmpq(), object)
    rows, columns = is_filled.any(1), is_filled.any(0)
    left, right = (
        fmpq_mat(*a.shape, a.ravel().tolist()) for a in (weights[:, rows], values[rows][:, columns])
    )
    product[:, columns] = np.fromiter((left * right).entries(), object).reshape(len(weights), -1)
    return product


class Forms(Sequence[Form]):
    """Forms that are only written out when they are asked for. Each edge adds a map of some variables to some."""

    def __init__(self, size: int, edges: Sequence[tuple[Array, Map, Array]]) -> None:
        """An edge is: the forms that it adds to, in ascending order; the map; and the variable of each column."""
        self.size, self.edges = size, edges
        self.cost = sum(m.cost for _, m, _ in edges)

    @cached_property
    def terms(self) -> int:
        copies = sum(int(np.unique(variables, return_counts=True)[1].max()) for *_, variables in self.edges)
        return max((matrix.terms for _, matrix, _ in self.edges), default=0) + copies

    @classmethod
    def of(cls, forms: Sequence[Form]) -> "Forms":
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

    def __iter__(self):  # type: ignore[no-untyped-def]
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

    def times(self, batch: Array, weights: Weights = "floats") -> Array:
        """The batch may end before variables that only have weights of 0."""
        total = np.zeros((self.size, batch.shape[1]))
        for rows, matrix, variables in self.edges:
            total[_span(rows)] += matrix.times(batch[_span(variables.clip(max=len(batch) - 1))], weights)
        return total

    def add_transposed(self, total: Array, batch: Array) -> None:
        for rows, matrix, variables in self.edges:
            shares, kept = matrix.transposed_times(batch[_span(rows)]), variables < len(total)
            if isinstance(span := _span(variables[kept]), slice):
                total[span] += shares if kept.all() else shares[kept]
            else:
                np.add.at(total, span, shares[kept])

    def at(self, values: Array) -> Array:
        total = np.full(self.size, fmpq(), object)
        for rows, matrix, variables in self.edges:
            total[rows] += matrix.at(values[variables])
        return total


def _span(places: Array) -> Array | slice:
    return slice(places[0], places[-1] + 1) if len(places) and (np.diff(places) == 1).all() else places
