"""Products with a batch, which is by (value, sample), in doubles; and exact ones with a vector.

`times` multiplies by the weights or by their magnitudes. The first is within `terms` · 2^-52 times the second,
taken of the batch's magnitudes; docs/internals/format/rounding.md shows why.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Literal

import numpy as np
from flint import fmpq, fmpq_mat

from ..maps import Entries, Form, Forms, Map, rounded
from ..reading import MAX_TERMS, Array

Weights = Literal["floats", "magnitudes", "pattern"]  # the pattern has 1 for each weight other than 0
TINY = 2.0**-900
BLOCK = 2**18  # values that are laid out at a time


class Operator(Map):
    terms: int  # at least the roundings that one term meets, in `times` and in `transposed_times`

    @property
    def operator(self) -> "Operator":
        return self

    @abstractmethod
    def times(self, batch: Array, weights: Weights = "floats") -> Array: ...

    @abstractmethod
    def transposed_times(self, batch: Array) -> Array:
        """NaN if a product might underflow."""

    @abstractmethod
    def at(self, vector: Array) -> Array:
        """The product with an array of rationals, or of balls."""


class Part(Operator):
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
        return in_doubles(self.values)

    def _laid_out(self, weights: Array) -> Array:
        return weights

    @abstractmethod
    def _product(self, weights: Array, batch: Array) -> Array: ...

    @abstractmethod
    def _transposed_product(self, weights: Array, batch: Array) -> Array: ...


class Sparse(Part):
    def __init__(self, entries: Entries) -> None:
        self.entries, self.shape, self.values, self.cost = (
            entries,
            entries.shape,
            entries.values,
            entries.cost,
        )
        self.terms = (
            max(int(np.bincount(axis).max(initial=0)) for axis in (entries.rows, entries.columns)) + 2
        )
        self._is_dense = self.shape[0] * self.shape[1] <= min(64 * self.cost, 4 * MAX_TERMS)

    def row(self, index: int) -> Form:
        return self.entries.row(index)

    def _laid_out(self, weights: Array) -> Array:
        return self.entries.table(weights) if self._is_dense else weights

    def _product(self, weights: Array, batch: Array) -> Array:
        if weights.ndim == 2:
            return weights @ batch
        product, lengths = np.zeros((self.shape[0], batch.shape[1])), np.diff(self.entries.starts)
        for length in np.unique(lengths[lengths > 0]):  # rows of one length together
            alike = np.flatnonzero(lengths == length)
            for rows in np.array_split(
                alike, min(len(alike), 1 + len(alike) * length * batch.shape[1] // BLOCK)
            ):
                entries = self.entries.starts[rows, None] + np.arange(length)
                product[rows] = np.einsum(
                    "re,reb->rb", weights[entries], batch[self.entries.columns[entries]]
                )
        return product

    def _transposed_product(self, weights: Array, batch: Array) -> Array:
        return weights.T @ batch if weights.ndim == 2 else self._transpose.times(batch)

    @cached_property
    def _transpose(self) -> Operator:
        places = self.entries.columns * self.shape[0] + self.entries.rows
        return Entries((self.shape[1], self.shape[0]), places, self.values).operator

    @cached_property
    def _exact_table(self) -> Array:
        return self.entries.table(self.entries.rationals)

    def at(self, vector: Array) -> Array:
        if self._is_dense and 2 * self.cost > self.shape[0] * self.shape[1] > 1000:
            return exact_product(self._exact_table, vector[:, None])[:, 0]
        image, filled = np.full(self.shape[0], fmpq(), object), np.flatnonzero(np.diff(self.entries.starts))
        if len(filled):
            image[filled] = np.add.reduceat(
                self.entries.rationals * vector[self.entries.columns], self.entries.starts[filled]
            )
        return image


class Edges:
    """The products with all the forms of a layer."""

    def __init__(self, forms: Forms) -> None:
        self.size, self.edges = forms.size, [(rows, m.operator, read) for rows, m, read in forms.edges]

    @cached_property
    def terms(self) -> int:
        copies = sum(int(np.unique(variables, return_counts=True)[1].max()) for *_, variables in self.edges)
        return max((matrix.terms for _, matrix, _ in self.edges), default=0) + copies

    def times(self, batch: Array, weights: Weights = "floats") -> Array:
        """The batch may end before variables that only have weights of 0."""
        total = np.zeros((self.size, batch.shape[1]))
        for rows, matrix, variables in self.edges:
            total[_span(rows)] += matrix.times(batch[_span(variables.clip(max=len(batch) - 1))], weights)
        return total

    def add_transposed(self, total: Array, batch: Array) -> None:
        """A term meets at most `terms` roundings, of which none underflows: where one might, the sum is NaN."""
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


def in_doubles(values: Array) -> Array:
    if values.dtype != object:
        return np.where(
            (values == 0) | ((abs(values) >= 2.0**-1000) & (abs(values) < 2.0**1000)), values, np.nan
        )
    flat = values.ravel().tolist()
    distinct = {key: rounded(fmpq(value)) for key, value in dict(zip(map(id, flat), flat)).items()}
    return np.array([*map(distinct.__getitem__, map(id, flat))], float).reshape(values.shape)


def exact_product(weights: Array, values: Array) -> Array:
    if not {*map(type, values.ravel().tolist())} <= {fmpq, int}:
        return weights.dot(values)
    is_filled, product = values.astype(bool), np.full((len(weights), values.shape[1]), fmpq(), object)
    rows, columns = is_filled.any(1), is_filled.any(0)
    left, right = (
        fmpq_mat(*a.shape, a.ravel().tolist()) for a in (weights[:, rows], values[rows][:, columns])
    )
    product[:, columns] = np.fromiter((left * right).entries(), object).reshape(len(weights), -1)
    return product
