"""A network on a stretch, exactly, as a small network of the units that are not settled there.

Each value is an integer combination of 1, the parameter, and the outputs of such units, over one denominator.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from fractions import Fraction
from itertools import accumulate, compress, pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from flint import fmpq

from exactnn.engine.lines.hinges import States
from exactnn.engine.lines.layers import Hinges, Layer, Layers, Pool
from exactnn.errors import LimitError
from exactnn.network.graph import INPUT, OUTPUT, Network, Node
from exactnn.network.operations import Activation, Maximum, Operation
from exactnn.numbers.integers import Integers
from exactnn.numbers.matrix import Indices, Matrix
from exactnn.numbers.rational import to_fmpq
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

_MAX_ENTRIES = 2**24  # integers in one table

Key = TypeVar("Key", bound=Hashable)
Form = tuple[int, ...]
Span = tuple[Fraction, Fraction]


class _Forms(NamedTuple):
    """numerators[variable, unit] / denominator. Later variables have no part in them."""

    numerators: Integers
    denominator: int

    def of(self, units: Indices) -> list[Form]:
        return list(map(tuple, self.numerators[:, units].T.tolist()))


def reduced(
    layers: Layers, line: Matrix, span: Span, states: Mapping[tuple[str, bool], States], job: Job
) -> Network:
    """A network of t, for the inputs line · (1, t). On the span of the states, it has the same outputs and regions."""
    return _Reduction(states, span).network(layers, line, job)


class _Reduction:
    """Floats cannot settle a unit that only touches its knot, as all do at a black image. Its exact form may."""

    def __init__(self, states: Mapping[tuple[str, bool], States], span: Span) -> None:
        self._states, self._span, self._sizes = states, [to_fmpq(t) for t in span], {INPUT: 1}
        self._nodes: list[Node] = []

    def network(self, layers: Layers, line: Matrix, job: Job) -> Network:
        known = {INPUT: _Forms(*line.exact_times(np.identity(2, int).astype(object)))}
        for layer in layers.all:
            job.check_time()
            forms = _argument(layer, known)
            known = {name: x for name, x in known.items() if layers.last_reader.get(name, layer) is not layer}
            if layer.hinges:
                forms = self._activated(layer.hinges, forms, self._of(layer, False, layer.size))
            if layer.pool:
                forms = self._pooled(layer.pool, forms, self._of(layer, True, layer.pool.sources.shape[1]))
            known[layer.name] = forms
        self._add(OUTPUT, forms.of(np.arange(layer.size)), forms.denominator, None)
        return Network.from_nodes(1, self._nodes)

    def _of(self, layer: Layer, is_pool: bool, size: int) -> States:
        return self._states.get((layer.name, is_pool)) or States(np.zeros(size, np.int64), np.arange(size))

    def _activated(self, hinges: Hinges, z: _Forms, states: States) -> _Forms:
        """Units with one function of one argument become one."""
        keys = list(zip(hinges.function_of[states.unsettled].tolist(), z.of(states.unsettled)))
        found = {key: self._piece(hinges.functions[key[0]], key[1], z.denominator) for key in set(keys)}
        pieces, is_open = states.chosen.copy(), [found[key] is None for key in keys]
        pieces[states.unsettled] = [found[key] or 0 for key in keys]
        distinct, copy_of = _numbered(list(compress(keys, is_open)))
        forms = self._with_units(_on_pieces(hinges, z, pieces), states.unsettled[is_open], copy_of)
        operation = Activation(hinges.name, tuple(hinges.functions[number] for number, _ in distinct))
        self._add(f"layer{len(self._nodes)}", [form for _, form in distinct], z.denominator, operation)
        return forms

    def _piece(self, function: Piecewise, form: Form, denominator: int) -> int | None:
        """The one on which an argument stays, if it is affine in t."""
        if any(form[2:]):
            return None
        low, high = sorted((form[0] + form[1] * t) / denominator for t in self._span)
        knots = [to_fmpq(knot) for knot, _ in function.knots]
        return None if any(low < knot < high for knot in knots) else sum(knot <= low for knot in knots)

    def _pooled(self, pool: Pool, z: _Forms, states: States) -> _Forms:
        """Behind ReLUs, the zero wins if all are dead, and then so does the first."""
        winners, contests = np.where(states.chosen < pool.size, states.chosen, pool.sources[0]), {}
        for group, sources in zip(states.unsettled.tolist(), pool.sources.T[states.unsettled]):
            own = sources[sources < pool.size]
            rivals = dict(zip(z.of(own), own))
            winners[group] = rivals[
                best := max(rivals, key=lambda form: form[0] + form[1] * sum(self._span) / 2)
            ]
            if not all(self._is_above(best, form) for form in rivals):
                contests[group] = tuple(sorted(rivals))
        distinct, copy_of = _numbered(list(contests.values()))
        contested = np.array(list(contests), np.int64)
        forms = self._with_units(_Forms(z.numerators[:, winners], z.denominator), contested, copy_of)
        arguments = [form for own in distinct for form in own]
        self._add(f"layer{len(self._nodes)}", arguments, z.denominator, Maximum(tuple(map(len, distinct))))
        return forms

    def _is_above(self, form: Form, other: Form) -> bool:
        """Whether their difference is affine in t, and not negative."""
        return form[2:] == other[2:] and all(
            form[0] - other[0] + (form[1] - other[1]) * t >= 0 for t in self._span
        )

    def _with_units(self, forms: _Forms, places: Indices, numbers: Indices) -> _Forms:
        """With the units of the next node at these places."""
        if not len(places):
            return forms
        first = 1 + sum(self._sizes.values())
        table = _zeros(first + numbers.max() + 1, forms.numerators.shape[1])
        table[: len(forms.numerators)] = forms.numerators
        table[:, places] = 0
        table[first + numbers, places] = forms.denominator
        return _Forms(table, forms.denominator)

    def _add(self, name: str, arguments: list[Form], denominator: int, operation: Operation | None) -> None:
        """A node that reads all earlier ones, so that none is dropped."""
        if not arguments:
            return
        starts = list(accumulate(self._sizes.values(), initial=1))
        table = np.full((len(arguments), starts[-1]), fmpq(0), object)
        table[:, : len(arguments[0])] = [[fmpq(top, denominator) for top in form] for form in arguments]
        weights = {parent: Matrix.of(table[:, a:b]) for parent, (a, b) in zip(self._sizes, pairwise(starts))}
        self._sizes[name] = operation.units(len(arguments)) if operation else len(arguments)
        self._nodes.append(Node(name, weights, Matrix.of(table[:, :1]), operation, self._sizes[name]))


def _on_pieces(hinges: Hinges, z: _Forms, pieces: Indices) -> _Forms:
    common = math.lcm(*(n.denominator for own in hinges.lines for line in own for n in line))
    lines = np.array([[[int(n * common) for n in line] for line in own] for own in hinges.lines], object)
    slopes, offsets = lines[hinges.function_of, pieces].T
    numerators = z.numerators * slopes
    numerators[0] += offsets * z.denominator
    return _Forms(numerators, z.denominator * common)


def _argument(layer: Layer, known: Mapping[str, _Forms]) -> _Forms:
    if layer.is_copy:
        return known[layer.edges[0].parent]
    parents = [known[edge.parent] for edge in layer.edges]
    total = _zeros(max((len(x.numerators) for x in parents), default=2), layer.size)
    terms = [_times(edge.matrix, x) for edge, x in zip(layer.edges, parents)]
    terms.append(_times(layer.bias, _Forms(np.ones((1, 1), object), 1)))
    common = math.lcm(*(term.denominator for term in terms))
    for index, (numerators, denominator) in enumerate(terms):
        scaled = numerators if denominator == common else numerators * (common // denominator)
        total[: len(scaled)] = total[: len(scaled)] + scaled if index else scaled
    return _Forms(total, common)


def _times(matrix: Matrix, x: _Forms) -> _Forms:
    numerators, denominator = (x.numerators, 1) if matrix.is_identity else matrix.exact_times(x.numerators)
    return _Forms(numerators, denominator * x.denominator)


def _zeros(variables: int, units: int) -> Integers:
    if variables * units > _MAX_ENTRIES:
        raise LimitError(
            f"Floats cannot tell {variables - 2:,} units apart from their breakpoints at one place, too many for "
            f"exact arithmetic in a layer of {units:,}; move the segment a little, or use a shallower network."
        )
    return np.zeros((variables, units), object)


def _numbered(keys: list[Key]) -> tuple[list[Key], Indices]:
    """The distinct keys, and which of them each is."""
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return list(numbers), np.array([numbers[key] for key in keys], np.int64)
