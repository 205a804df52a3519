"""Piecewise-linear networks in two kinds of unit: the ReLU max(z, 0), and the step, which is 1 where z > 0."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat

from .network import Form, Network, Piecewise, Smooth
from .reading import MAX_TERMS, Array, Invalid, require, within

if TYPE_CHECKING:
    from .domain import Row

ONE: Form = {0: fmpq(1)}
_NOT_LINEAR = "The network is not piecewise linear, as this proof needs."


def combined(terms: Iterable[tuple[fmpq | int, Form]]) -> Form:
    """Σ factor · form."""
    total: Form = {}
    for factor, form in terms:
        for variable, value in form.items():
            total[variable] = total[variable] + factor * value if variable in total else factor * value
    return {variable: value for variable, value in total.items() if value}


class Layer:
    """Forms in earlier variables. They are the arguments of the `units`, of which some may be `steps`."""

    def __init__(self, forms: list[Form], start: int = 0, steps: Sequence[bool] = ()) -> None:
        self.forms, self.steps, self.units = forms, steps, slice(start, start + len(forms))
        self.columns = sorted({0}.union(*forms))  # the variables that it reads

    @cached_property
    def matrix(self) -> fmpq_mat:
        within(len(self.forms) * len(self.columns), MAX_TERMS, "weights in a layer")
        entries = [form.get(variable, 0) for form in self.forms for variable in self.columns]
        return fmpq_mat(len(self.forms), len(self.columns), entries)

    @cached_property
    def floats(self) -> Array:
        within(len(self.forms) * len(self.columns), 4 * MAX_TERMS, "weights in a layer")
        table, columns = np.zeros((len(self.forms), len(self.columns))), np.array(self.columns)
        for row, form in zip(table, self.forms):
            row[columns.searchsorted([*form])] = [*map(rounded, form.values())]
        return table

    @cached_property
    def magnitudes(self) -> Array:
        return np.abs(self.floats)

    @property
    def size(self) -> int:
        return len(self.forms)

    @property
    def terms(self) -> int:
        return len(self.columns) + 2

    def form(self, row: int) -> Form:
        return self.forms[row]

    def times(self, values: Array) -> Array:
        return self.floats @ values[self.columns]

    def magnitude_times(self, values: Array) -> Array:
        return self.magnitudes @ values[self.columns]


def rounded(value: fmpq) -> float:
    """The nearest double. Past 2^±1000 it is NaN, which fails every test and so leaves it to exact arithmetic."""
    top, bottom = int(value.p), int(value.q)
    return top / bottom if abs(top.bit_length() - bottom.bit_length()) < 1000 else np.nan


class Rewritten(NamedTuple):
    """The variables are 1, the inputs, and then the values of the units, layer by layer."""

    inputs: int
    layers: list[Layer]
    outputs: list[Form]

    @property
    def variables(self) -> int:
        return self.layers[-1].units.stop if self.layers else self.inputs + 1

    def slacks(self, rows: Iterable["Row"]) -> list[Form]:
        """The left sides of rows on the inputs and outputs."""
        n = self.inputs
        sums = (
            [(c, {k + 1: 1} if k < n else self.outputs[k - n]) for k, c in row.terms] + [(row.constant, ONE)]
            for row in rows
        )
        return [*map(combined, sums)]

    @property
    def jumps(self) -> bool:
        return any(any(layer.steps) for layer in self.layers)


def rewritten(
    networks: Sequence[Network], wiring: Sequence[Sequence[int]] | None = None, merged: int = False
) -> Rewritten:
    """The outputs of all networks in turn. Each reads the inputs that its wiring lists, or else all of them.

    If `merged`, units with the same argument count once; if it is 2, so do ReLUs with opposite ones.
    """
    wiring = wiring or [range(network.inputs) for network in networks]
    units, outputs = _Units(1 + max(map(max, wiring)), merged), []
    for network, wires in zip(networks, wiring, strict=True):
        values = [ONE, *({1 + wire: fmpq(1)} for wire in wires)]
        for node in network.nodes:
            arguments = [
                combined((weight, values[k]) for k, weight in form.items()) for form in node.arguments
            ]
            require(node.operation in ("activation", "max", "output"), _NOT_LINEAR)
            values += map(units.activation, node.functions, arguments)
            values += (units.maximum(arguments[group]) for group in node.groups)
        outputs += arguments
    return units.in_layers(outputs)


class _Units:
    def __init__(self, inputs: int, merged: int) -> None:
        self.inputs, self.merged, self.terms = inputs, merged, 0
        self.levels = [0] * (inputs + 1)
        self.definitions: dict[int, tuple[Form, bool]] = {}
        self.known: dict[object, int] = {}

    def unit(self, z: Form, is_step: bool = False) -> Form:
        folds = self.merged == 2 and not is_step and z
        if folds and (opposite := self.known.get((frozenset((k, -c) for k, c in z.items()), False))):
            return combined([(1, z), (1, {opposite: fmpq(1)})])  # relu(z) = z + relu(−z)
        new = len(self.levels)
        variable = self.known.setdefault((frozenset(z.items()), is_step), new) if self.merged else new
        if variable == new:
            self.terms += len(z) + 16
            within(self.terms, MAX_TERMS, "terms")
            self.levels.append(1 + max(map(self.levels.__getitem__, z), default=0))
            self.definitions[variable] = z, is_step
        return {variable: fmpq(1)}

    def maximum(self, forms: list[Form]) -> Form:
        """A knockout tournament of max(a, b) = a + relu(b − a)."""
        while (kept := (len(forms) + 1) // 2) < len(forms):
            gains = [self.unit(combined([(1, b), (-1, a)])) for a, b in zip(forms, forms[kept:])]
            forms = [combined([(1, a), (1, gain)]) for a, gain in zip(forms[:kept], [*gains, {}])]
        return forms[0]

    def activation(self, function: Piecewise | Smooth, z: Form) -> Form:
        """The leftmost line; and at each breakpoint the change of slope, and the jumps onto it and off it."""
        if isinstance(function, Smooth) or any(any(p[2:] + q[1:]) for p, q in function.pieces):
            raise Invalid(_NOT_LINEAR)
        lines = [(p[0] / q[0], sum(p[1:]) / q[0]) for p, q in function.pieces]
        terms = [(lines[0][0], ONE), (lines[0][1], z if lines[0][1] else {})]
        for point, value, (left, right) in zip(function.breakpoints, function.values, pairwise(lines)):
            require(value is not None, _NOT_LINEAR)
            past = combined([(1, z), (-point, ONE)]) if point else z
            if bend := right[1] - left[1]:
                terms.append((bend, self.unit(past)))
            if onto := value - left[0] - left[1] * point:
                terms += [(onto, ONE), (-onto, self.unit(combined([(-1, past)]), True))]
            if off := right[0] + right[1] * point - value:
                terms.append((off, self.unit(past, True)))
        return combined(terms)

    def in_layers(self, outputs: list[Form]) -> Rewritten:
        order = sorted(range(len(self.levels)), key=self.levels.__getitem__)
        places, layers = {variable: place for place, variable in enumerate(order)}, []

        def renamed(forms: Iterable[Form]) -> list[Form]:
            return [dict(zip(map(places.__getitem__, form), form.values())) for form in forms]

        for _, (first, *others) in groupby(order[self.inputs + 1 :], self.levels.__getitem__):
            forms, steps = zip(*(self.definitions[variable] for variable in (first, *others)))
            layers.append(Layer(renamed(forms), places[first], steps))
        return Rewritten(self.inputs, layers, renamed(outputs))
