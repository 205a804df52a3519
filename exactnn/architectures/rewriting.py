"""Architectures that are piecewise linear in disguise, in layers that the engine decides exactly."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from fractions import Fraction
from itertools import combinations, cycle
from typing import NamedTuple

import numpy as np

from exactnn.architectures.arguments import Fractions, enclosing_box
from exactnn.errors import LimitError, UnsupportedError
from exactnn.formats.files import naming
from exactnn.geometry.polytope import Polytope
from exactnn.network.activations import threshold as step
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation, Firing, Irrational, Maximum, Operation, Product
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.typing import DomainLike

MAX_RACING = 8  # spikes of one neuron that may come before or after it fires; each doubles its candidates


class _Box(NamedTuple):
    lows: Sequence[Fraction]
    highs: Sequence[Fraction]


class _Form(NamedTuple):
    """constant + Σ factor · (entry k of a signal), over the terms (k, factor)."""

    terms: list[tuple[int, Fraction]]
    constant: Fraction

    def minus(self, other: _Form) -> _Form:
        return _Form(self.terms + [(k, -factor) for k, factor in other.terms], self.constant - other.constant)


def as_piecewise_linear(network: Network, domain: DomainLike | None = None) -> Network:
    """The same function in piecewise-linear layers, which every analysis takes.

    Spiking neurons become maxima, minima and steps. Layers of constants, such as the softmax of attention
    by position alone, are worked out, and so are products with them.

    Parameters
    ----------
    network : Network
        The source.
    domain : DomainLike, optional
        A bounded one, which only spiking neurons need. The result holds on the box around it.

    Examples
    --------
    >>> neuron = exactnn.architectures.spiking([[1, 3]], 2)
    >>> exactnn.architectures.as_piecewise_linear(neuron, (0, 1)).is_piecewise_linear
    True
    """
    boxes, notes = {}, network.notes
    if any(isinstance(node.operation, Firing) for node in network.nodes):
        box = _Box(*enclosing_box(domain, network))
        boxes = _argument_boxes(network, box)
        notes += (f"It stands for a spiking network only where {Polytope.box(list(zip(*box))).text()}.",)

    def apply(signal: Signal, operation: Operation, name: str) -> Signal:
        if isinstance(operation, Firing):
            with naming(f"In node {name!r}"):
                return _firing(signal, operation, boxes[name])
        varies, constants = _varying(signal), _column(signal.bias)
        try:
            if not varies.any():
                return Signal.constant(operation(list(constants)))
        except Irrational:
            raise UnsupportedError(
                f"Node {name!r} has irrational values; `error` can enclose them."
            ) from None
        half = len(signal) // 2
        if isinstance(operation, Product) and not (varies[:half] & varies[half:]).any():
            # With one of x and y constant, (x + a)(y + b) = (x + a)b + ya.
            return signal[:half] * constants[half:] + (signal[half:] - constants[half:]) * constants[:half]
        _require_piecewise_linear(operation, name)
        return signal.apply(operation, name)

    x = Signal.input(network.inputs)
    return Network(x, network.of(x, apply), notes)


def _require_piecewise_linear(operation: Operation, name: str) -> None:
    if not operation.is_piecewise_linear:
        raise UnsupportedError(
            f"Node {name!r} ({operation.kind}) is not piecewise linear; analyse the network as it is."
        )


def _varying(signal: Signal) -> Fractions:
    varies = np.zeros(len(signal), bool)
    for weights in signal.weights.values():
        varies[weights.rows] = True
    return varies


def _column(matrix: Matrix) -> Fractions:
    return np.array(matrix.T.tolist()[0], object)


def _argument_boxes(network: Network, box: _Box) -> dict[str, _Box]:
    """Bounds on the arguments of each node, by interval arithmetic."""
    values, arguments = {INPUT: box}, {}
    for node in network.nodes[:-1]:
        assert node.operation
        lows, highs = arguments[node.name] = _image(node, values)
        if isinstance(node.operation, Firing):
            with naming(f"In node {node.name!r}"):
                values[node.name] = _Box(*node.operation.bounds(lows, highs))
            continue
        _require_piecewise_linear(node.operation, node.name)
        if isinstance(node.operation, Activation):
            spans: list = list(zip(cycle(node.operation.functions), lows, highs))
            ends = [(f.infimum(low, high).lower, f.supremum(low, high).upper) for f, low, high in spans]
            values[node.name] = _Box(*zip(*ends))
        else:  # a maximum increases with each argument
            values[node.name] = _Box(node.operation(lows), node.operation(highs))
    return arguments


def _image(node: Node, values: dict[str, _Box]) -> _Box:
    centre, radius = node.bias.apply([to_fmpq(1)]), 0
    for parent, weights in node.weights.items():
        lows, highs = (np.array([to_fmpq(end) for end in ends], object) for ends in values[parent])
        sizes = Matrix(weights.shape, weights.rows, weights.columns, abs(weights.values))
        centre, radius = centre + weights.apply((lows + highs) / 2), radius + sizes.apply((highs - lows) / 2)
    return _Box(*([to_fraction(end) for end in ends] for ends in (centre - radius, centre + radius)))


def _firing(arrivals: Signal, firing: Firing, box: _Box) -> Signal:
    """Each firing time is the least of some candidates, and each candidate the largest of some forms."""
    tests: list[list[_Form]] = []  # test k is 1 if none of its forms is positive, and follows the arrivals
    neurons = []
    for group, threshold, *span in zip(firing.groups, firing.thresholds, *firing.bounds(*box)):
        spikes = range(group.start, group.stop)
        sure = [k for k in spikes if box.highs[k] < span[0]]
        racing = [k for k in spikes if box.highs[k] >= span[0] and box.lows[k] < span[1]]
        if len(racing) > MAX_RACING:
            raise LimitError(
                f"Over {MAX_RACING} spikes may or may not reach a neuron in time; shrink the domain."
            )
        neurons.append(_Race(firing.weights, threshold, sure, racing, *span).candidates(tests))
    if tests:
        arrivals = Signal.concatenate([arrivals, (-_maxima(arrivals, tests)).apply(step, "firing")])
    candidates = _maxima(arrivals, [candidate for neuron in neurons for candidate in neuron])
    return -_largest(-candidates, neurons)


class _Race(NamedTuple):
    """One neuron. The sure spikes arrive before it fires, the racing ones may, and no other does."""

    weights: Sequence[Fraction]
    threshold: Fraction
    sure: list[int]
    racing: list[int]
    earliest: Fraction
    latest: Fraction

    def candidates(self, tests: list[list[_Form]]) -> list[list[_Form]]:
        exciting = [k for k in self.racing if self.weights[k] > 0]
        inhibiting = [k for k in self.racing if self.weights[k] < 0]
        if self._slope(inhibiting) > 0 or not (self.sure or inhibiting):
            # The potential is the maximum over E, of the minimum over I, of the line of the spikes E and I.
            # All those lines rise, so their crossings of the threshold combine the other way round.
            rising = [early for early in _subsets(exciting) if early or self.sure]
            return [[self._crossing(e + i) for i in _subsets(inhibiting)] for e in rising]
        # The time may jump. A crossing is put off until `latest` unless the spikes fall as it supposes.
        candidates = []
        for early in _subsets(self.racing):
            if self._slope(early) > 0:
                time, passed = self._crossing(early), len(self.weights) + len(tests)
                arrivals = {k: _Form([(k, Fraction(1))], Fraction(0)) for k in self.racing}
                wrong = [t.minus(time) if k in early else time.minus(t) for k, t in arrivals.items()]
                tests.append([_Form([], self.earliest).minus(time), *wrong])
                candidates.append([time, _Form([(passed, self.earliest - self.latest)], self.latest)])
        return candidates

    def _slope(self, early: list[int]) -> Fraction:
        return sum((self.weights[k] for k in self.sure + early), Fraction(0))

    def _crossing(self, early: list[int]) -> _Form:
        """When the neuron fires if, of the racing spikes, just these come in time."""
        slope = self._slope(early)
        return _Form([(k, self.weights[k] / slope) for k in self.sure + early], self.threshold / slope)


def _subsets(items: list[int]) -> list[list[int]]:
    return [list(subset) for size in range(len(items) + 1) for subset in combinations(items, size)]


def _maxima(signal: Signal, groups: list[list[_Form]]) -> Signal:
    forms = [form for group in groups for form in group]
    rows, columns, values = zip(*((row, *term) for row, form in enumerate(forms) for term in form.terms))
    weights = Matrix.sparse((len(forms), len(signal)), rows, columns, values)
    return _largest(signal.affine(weights, [form.constant for form in forms]), groups)


def _largest(signal: Signal, groups: Sequence[Sized]) -> Signal:
    """Of each consecutive group."""
    return signal if len(signal) == len(groups) else signal.apply(Maximum(tuple(map(len, groups))), "firing")
