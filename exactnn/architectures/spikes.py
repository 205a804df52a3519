"""Spiking networks in which each neuron fires once, and a value is a firing time less a known offset.

A synapse delays a spike, and then adds weight · max(t − arrival, 0) to its neuron's potential. Besides the
inputs there is one clock neuron, which fires at time 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from exactnn.architectures.arguments import enclosing_box, fitted, table
from exactnn.errors import InputError
from exactnn.geometry.polytope import Polytope
from exactnn.network.graph import INPUT, OUTPUT, Network, Node
from exactnn.network.operations import Firing
from exactnn.network.rectifier import rectified
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.typing import DomainLike, Table

_ZERO, _ONE = Fraction(0), Fraction(1)


class _Synapse(NamedTuple):
    source: int | None  # None is the clock
    weight: Fraction
    delay: Fraction = _ZERO


class _Neuron(NamedTuple):
    threshold: Fraction
    synapses: list[_Synapse]


class _Code(NamedTuple):
    """A spike that stands for its time minus the offset, and falls between two times."""

    offset: Fraction
    earliest: Fraction
    latest: Fraction


class _Spikes(NamedTuple):
    times: Signal
    codes: list[_Code]


def spiking(
    weights: Table,
    thresholds: Table,
    *,
    delays: Table = 0,
    clock_weights: Table = 0,
    clock_delays: Table = 0,
    previous: Network | None = None,
) -> Network:
    """A layer of spiking neurons, from the times at which its inputs fire to the times at which it does.

    Parameters
    ----------
    weights : Table
        One row for each neuron. A negative weight inhibits, and 0 is no synapse.
    thresholds : Table
        One for each neuron.
    delays : Table, optional
        Of the synapses.
    clock_weights : Table, optional
        For each neuron, of its synapse from a clock that fires at time 0.
    clock_delays : Table, optional
        Of those synapses.
    previous : Network, optional
        The layers that come before this one.

    Examples
    --------
    >>> exactnn.architectures.spiking([[1, 3]], 2)([0, 1])
    (Fraction(5, 4),)
    """
    matrix = table("weights", weights, 2)
    count, inputs = matrix.shape
    waits, clock_waits = fitted("delays", delays, count, inputs), fitted("clock_delays", clock_delays, count)
    if min(waits.min(), clock_waits.min()) < 0:
        raise InputError("A delay is negative; give 0 or more.")
    clocks = map(_Synapse, [None] * count, fitted("clock_weights", clock_weights, count), clock_waits)
    neurons = [
        _Neuron(threshold, [*map(_Synapse, range(inputs), row, wait), clock])
        for threshold, row, wait, clock in zip(fitted("thresholds", thresholds, count), matrix, waits, clocks)
    ]
    if previous and previous.outputs != inputs:
        raise InputError(
            f"The weights have {inputs} columns; give one for each of {previous.outputs} spikes."
        )
    x = Signal.input(previous.inputs if previous else inputs)
    return Network(x, _fired(previous.of(x) if previous else x, neurons), previous.notes if previous else ())


def spiking_from_relu(network: Network, domain: DomainLike, *, compact: bool = False) -> Network:
    """A spiking network that equals a ReLU network on a box. Each hidden layer becomes three.

    Parameters
    ----------
    network : Network
        The source; any continuous piecewise-linear network will do.
    domain : DomainLike
        The box, such as -1:1.
    compact : bool, optional
        Spend two layers on each hidden layer.

    Examples
    --------
    >>> exactnn.architectures.spiking_from_relu(exactnn.constructions.sawtooth(1), (0, 1))("1/4")
    (Fraction(1, 2),)
    """
    lows, highs = enclosing_box(domain, network)
    x = Signal.input(network.inputs)
    spikes = {INPUT: _Spikes(x - lows, [_Code(-low, _ZERO, high - low) for low, high in zip(lows, highs)])}
    for node in rectified(network).nodes:
        parents = [spikes[parent] for parent in node.weights]
        times = Signal.concatenate([parent.times for parent in parents])
        sources = _Spikes(times, [code for parent in parents for code in parent.codes])
        weights, bias = _side_by_side(node), node.bias
        if node.operation and not compact:
            sources = _affine(sources, weights, bias)
            weights, bias = Matrix.identity(node.size), Matrix.zeros(node.size, 1)
        if node.operation:
            spikes[node.name] = _relu_of_negative(_affine(sources, -weights, -bias))
        else:
            spikes[node.name] = _affine(sources, weights, bias)
    times, codes = spikes[OUTPUT]
    note = f"Its spikes reproduce its source where {Polytope.box(list(zip(lows, highs))).text()}."
    return Network(x, times - [code.offset for code in codes], (*network.notes, note))


def _side_by_side(node: Node) -> Matrix:
    blocks, left = [], 0
    for weights in node.weights.values():
        blocks.append((0, left, weights))
        left += weights.shape[1]
    return Matrix.assemble((node.size, left), blocks)


def _affine(sources: _Spikes, weights: Matrix, bias: Matrix) -> _Spikes:
    """With all spikes in time and weights that sum to 1, a neuron fires at threshold + Σ weight · arrival.

    The clock brings the sum to 1, and the threshold is out of reach until the last arrival.
    """
    rows: list[list[tuple[int, Fraction]]] = [[] for _ in range(weights.shape[0])]
    for row, column, weight in weights.entries():
        rows[row].append((column, weight))
    neurons, codes = [], []
    for terms, [constant] in zip(rows, bias.tolist()):
        coded = [(weight, sources.codes[column]) for column, weight in terms]
        start = min((code.earliest for _, code in coded), default=_ZERO)
        stop = max((code.latest for _, code in coded), default=_ZERO)
        clock = _Synapse(None, _ONE - sum(weight for _, weight in terms), start)
        synapses = [*(_Synapse(*term) for term in terms), clock]
        neurons.append(_Neuron(sum(abs(s.weight) for s in synapses) * (stop - start) + 1, synapses))
        base = neurons[-1].threshold + clock.weight * start
        offset = base - constant + sum(weight * code.offset for weight, code in coded)
        middle = base + sum(weight * (code.earliest + code.latest) / 2 for weight, code in coded)
        radius = sum((abs(weight) * (code.latest - code.earliest) / 2 for weight, code in coded), _ZERO)
        codes.append(_Code(offset, middle - radius, middle + radius))
    return _Spikes(_fired(sources.times, neurons), codes)


def _relu_of_negative(sources: _Spikes) -> _Spikes:
    """From the clock alone a neuron fires at time o. A spike of −z that comes before o holds it back by z."""
    neurons, codes = [], []
    for source, (offset, earliest, latest) in enumerate(sources.codes):
        o = max(offset, _ONE)  # so that no delay is negative
        synapses = [_Synapse(None, 2 * _ONE, o - 1), _Synapse(source, -_ONE, o - offset)]
        neurons.append(_Neuron(2 * _ONE, synapses))
        codes.append(_Code(o, o + max(offset - latest, _ZERO), o + max(offset - earliest, _ZERO)))
    return _Spikes(_fired(sources.times, neurons), codes)


def _fired(times: Signal, neurons: Sequence[_Neuron]) -> Signal:
    groups = [[synapse for synapse in neuron.synapses if synapse.weight] for neuron in neurons]
    if not all(any(synapse.weight > 0 for synapse in group) for group in groups):
        raise InputError("A neuron has no positive weight, and can never fire; give it one.")
    sources, weights, delays = zip(*(synapse for group in groups for synapse in group))
    rows = [row for row, source in enumerate(sources) if source is not None]
    wiring = Matrix.sparse((len(sources), len(times)), rows, [sources[row] for row in rows], 1)
    firing = Firing(tuple(map(len, groups)), weights, tuple(neuron.threshold for neuron in neurons))
    return times.affine(wiring, delays).apply(firing)
