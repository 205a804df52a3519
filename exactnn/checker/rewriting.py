"""Piecewise-linear networks in two kinds of unit: the ReLU max(z, 0), and the step, which is 1 where z > 0."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat

from .maps import ONE, Form, Forms, combined, rounded
from .network import Network, Node, Piecewise, Smooth
from .reading import MAX_TERMS, Array, Invalid, require, within

if TYPE_CHECKING:
    from .curves import Curve
    from .domain import Part, Row
    from .operators.products import Edges

_LARGE = 20_000  # multiplications, from which units are rewritten a layer at a time
RELU = Piecewise([fmpq()], [([fmpq()] * 2, [fmpq(1)]), ([fmpq(), fmpq(1)], [fmpq(1)])], [fmpq()])
SQUARE = Piecewise([], [([fmpq(), fmpq(), fmpq(1)], [fmpq(1)])], [])
NOT_LINEAR = "The network is not piecewise linear, as this proof needs."


class Layer:
    """Forms in earlier variables. They are the arguments of the `units`, of which some may be `steps`.

    With a `curve`, all units are that function, and none is a ReLU.
    """

    curve: "Curve | None" = None

    def __init__(self, forms: Sequence[Form], start: int = 0, steps: Sequence[bool] = ()) -> None:
        self.forms, self.steps, self.units = forms, steps, slice(start, start + len(forms))
        self.size = len(forms)

    @cached_property
    def columns(self) -> list[int]:
        """The variables that it reads."""
        return sorted({0}.union(*self.forms))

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

    @cached_property
    def operator(self) -> "Edges":
        return Forms.of(self.forms).operator


class Rewritten(NamedTuple):
    """The variables are 1, the inputs, and then the values of the units, layer by layer."""

    inputs: int
    layers: list[Layer]
    outputs: Sequence[Form]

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

    @property
    def is_curved(self) -> bool:
        return any(layer.curve for layer in self.layers)


def rewritten(
    networks: Sequence[Network],
    wiring: Sequence[Sequence[int]] | None = None,
    merged: int = False,
    curves: bool = False,
) -> Rewritten:
    """The outputs of all networks in turn. Each reads the inputs that its wiring lists, or else all of them.

    If `merged`, units with the same argument count once; if it is 2, so do ReLUs with opposite ones.
    Only a caller that heeds `Layer.curve` may allow `curves`. Beside curved units, those with jumps are curves too.
    """
    wiring = wiring or [range(network.inputs) for network in networks]
    curves = curves and not all(map(is_piecewise_linear, networks))
    if _is_large(networks):
        from .operators.blocks import by_blocks

        if whole := by_blocks(networks, wiring, merged, curves):
            return whole
    units, outputs = _Units(1 + max(map(max, wiring)), merged), []
    for network, wires in zip(networks, wiring, strict=True):
        values = [ONE, *({1 + wire: fmpq(1)} for wire in wires)]
        for node in network.nodes:
            arguments = [
                combined((weight, values[k]) for k, weight in form.items()) for form in node.arguments
            ]
            if curves and node.operation not in ("max", "output"):
                values += units.curved(node, arguments)
                continue
            require(node.operation in ("activation", "max", "output"), NOT_LINEAR)
            values += map(units.activation, node.functions, arguments)
            values += (units.maximum(arguments[group]) for group in node.groups)
        outputs += arguments
    return units.in_layers(outputs)


def on_parameters(network: Rewritten, part: "Part", merged: int) -> Rewritten:
    """From the parameters of a segment or a triangle to its inputs, and then the outputs."""
    units, inputs = _Units(part.dimension, merged), part.inputs()
    require(len(inputs) == network.inputs, "The corners do not fit the network.")
    values = [ONE, *inputs]

    def restated(form: Form) -> Form:
        return combined((weight, values[k]) for k, weight in form.items())

    for layer in network.layers:
        for z, is_step in zip([*map(restated, layer.forms)], layer.steps, strict=True):
            values.append(units.bent(layer.curve.function, z) if layer.curve else units.unit(z, is_step))
    return units.in_layers([*inputs, *map(restated, network.outputs)])


def is_piecewise_linear(network: Network) -> bool:
    functions = {id(f): f for node in network.nodes for f in node.functions}.values()
    is_plain = all(node.operation in ("activation", "max", "output") for node in network.nodes)
    return is_plain and all(map(is_linear, functions))


def is_linear(function: Piecewise | Smooth) -> bool:
    """Piecewise, and defined everywhere."""
    if isinstance(function, Smooth) or None in function.values:
        return False
    return not any(any(p[2:] + q[1:]) for p, q in function.pieces)


def lines_of(function: Piecewise | Smooth) -> list[tuple[fmpq, fmpq]]:
    """The intercept and the slope of each piece."""
    if isinstance(function, Smooth) or not is_linear(function):
        raise Invalid(NOT_LINEAR)
    return [(p[0] / q[0], sum(p[1:]) / q[0]) for p, q in function.pieces]


def is_rectifiable(function: Piecewise | Smooth) -> bool:
    """Piecewise linear and continuous."""
    if isinstance(function, Smooth) or not is_linear(function):
        return False
    joints = zip(function.breakpoints, function.values, pairwise(lines_of(function)))
    return all(a + b * z == y for z, y, sides in joints for a, b in sides)


def curve_or_none(function: Piecewise | Smooth | None) -> "Curve | None":
    if function is None:
        return None
    from .curves import curve_of

    return curve_of(function)


class _Units:
    def __init__(self, inputs: int, merged: int) -> None:
        self.inputs, self.merged, self.terms = inputs, merged, 0
        self.levels = [0] * (inputs + 1)
        self.definitions: dict[int, tuple[Form, bool]] = {}
        self.known: dict[object, int] = {}
        self.curves: dict[int, Piecewise | Smooth] = {}

    def curved(self, node: Node, arguments: list[Form]) -> list[Form]:
        """ab = ((a + b)² − (a − b)²)/4; and a softmax is exp(z − m), where m is the maximum with softplus for ReLU."""
        if node.operation == "product":
            pairs = [*zip(arguments, arguments[node.size :])]
            squares = [[self.bent(SQUARE, combined([(1, a), (s, b)])) for a, b in pairs] for s in (1, -1)]
            return [combined([(fmpq(1, 4), plus), (fmpq(-1, 4), minus)]) for plus, minus in zip(*squares)]
        if node.operation == "softmax":
            require(node.base is None, NOT_LINEAR)
            logs = [self.maximum(arguments[group], Smooth("softplus", [])) for group in node.groups]
            gaps = (
                combined([(1, z), (-1, m)]) for group, m in zip(node.groups, logs) for z in arguments[group]
            )
            return [self.bent(Smooth("exp", []), gap) for gap in gaps]
        distinct = {id(f): f for f in node.functions}
        ways = {key: self.activation if is_rectifiable(f) else self.bent for key, f in distinct.items()}
        return [ways[id(f)](f, z) for f, z in zip(node.functions, arguments)]

    def bent(self, function: Piecewise | Smooth, z: Form) -> Form:
        value = self.unit(z, curve=repr(function))
        self.curves[min(value)] = function
        return value

    def unit(self, z: Form, is_step: bool = False, curve: str = "") -> Form:
        folds = self.merged == 2 and not is_step and not curve and z
        if folds and (opposite := self.known.get((frozenset((k, -c) for k, c in z.items()), False))):
            return combined([(1, z), (1, {opposite: fmpq(1)})])  # relu(z) = z + relu(−z)
        new = len(self.levels)
        variable = (
            self.known.setdefault((frozenset(z.items()), curve or is_step), new) if self.merged else new
        )
        if variable == new:
            self.terms += len(z) + 16
            within(self.terms, MAX_TERMS, "terms")
            self.levels.append(1 + max(map(self.levels.__getitem__, z), default=0))
            self.definitions[variable] = z, is_step
        return {variable: fmpq(1)}

    def maximum(self, forms: list[Form], curve: Smooth | None = None) -> Form:
        """A knockout tournament of max(a, b) = a + relu(b − a)."""
        while (kept := (len(forms) + 1) // 2) < len(forms):
            gaps = [combined([(1, b), (-1, a)]) for a, b in zip(forms, forms[kept:])]
            gains = [self.bent(curve, gap) if curve else self.unit(gap) for gap in gaps]
            forms = [combined([(1, a), (1, gain)]) for a, gain in zip(forms[:kept], [*gains, {}])]
        return forms[0]

    def activation(self, function: Piecewise | Smooth, z: Form) -> Form:
        """The leftmost line; and at each breakpoint the change of slope, and the jumps onto it and off it."""
        lines = lines_of(function)
        assert isinstance(function, Piecewise)
        terms = [(lines[0][0], ONE), (lines[0][1], z if lines[0][1] else {})]
        for point, value, (left, right) in zip(function.breakpoints, function.values, pairwise(lines)):
            past = combined([(1, z), (-point, ONE)]) if point else z
            if bend := right[1] - left[1]:
                terms.append((bend, self.unit(past)))
            if onto := value - left[0] - left[1] * point:
                terms += [(onto, ONE), (-onto, self.unit(combined([(-1, past)]), True))]
            if off := right[0] + right[1] * point - value:
                terms.append((off, self.unit(past, True)))
        return combined(terms)

    def in_layers(self, outputs: list[Form]) -> Rewritten:
        """By level; within one, the ReLUs and steps, and then each curve by its text."""
        keys = [
            (level, repr(self.curves[k]) if k in self.curves else "") for k, level in enumerate(self.levels)
        ]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        places, layers = {variable: place for place, variable in enumerate(order)}, []

        def renamed(forms: Iterable[Form]) -> list[Form]:
            return [dict(zip(map(places.__getitem__, form), form.values())) for form in forms]

        for _, (first, *others) in groupby(order[self.inputs + 1 :], keys.__getitem__):
            forms, steps = zip(*(self.definitions[variable] for variable in (first, *others)))
            layers.append(Layer(renamed(forms), places[first], steps))
            layers[-1].curve = curve_or_none(self.curves.get(first))
        return Rewritten(self.inputs, layers, renamed(outputs))


def _is_large(networks: Sequence[Network]) -> bool:
    """And as they were read."""
    layers = [node.arguments for network in networks for node in network.nodes]
    costs = [forms.cost for forms in layers if isinstance(forms, Forms)]
    return len(costs) == len(layers) and sum(costs) >= _LARGE
