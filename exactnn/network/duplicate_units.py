"""The same function with each repeated ReLU unit once, as in the difference of two related networks."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from exactnn.errors import LimitError
from exactnn.network.graph import INPUT, Network
from exactnn.network.operations import Operation
from exactnn.network.rectifier import is_relu
from exactnn.network.signal import Layer, Signal
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix, Rationals, rationals, scaled_sum
from exactnn.numbers.structured import same_form

_LARGE = 20_000  # multiplications, from which a look in floats comes first
_PRIME = 2**89 - 1


def without_duplicate_units(network: Network) -> Network:
    """Of ReLU units with the same argument, the first stays. A network without twins is returned as it is.

    The function stays the same. The regions need not: a layer that is read only with weights of 0 may be lost.
    """
    return _merged(network)[0]


def without_repeated_walls(network: Network) -> Network:
    """With the same activation regions: without twins, if that keeps a unit for each distinct argument."""
    merged, distinct = _merged(network)
    return merged if _units(merged) == distinct else network


def _units(network: Network) -> int:
    return sum(node.size for node in network.nodes[:-1])


def _merged(network: Network) -> tuple[Network, int]:
    """The network without twins, and the number of distinct arguments."""
    if network.cost >= _LARGE and not _may_have_twins(network):
        return network, _units(network)
    x, keys = Signal.input(network.inputs), _keys_for(network)
    numbers = dict.fromkeys(x.weights, 0)
    values, first = [x], dict[Hashable, tuple[int, int]]()  # by argument: a layer's number, and a unit in it

    def apply(signal: Signal, relu: Operation, name: str) -> Signal:
        new: list[int] = []
        places = []
        for unit, argument in enumerate(keys(signal, numbers)):
            if argument not in first:
                first[argument] = len(values), len(new)
                new.append(unit)
            places.append(first[argument])
        if new:
            values.append((signal if len(new) == len(signal) else signal[new]).apply(relu, name))
            numbers.update(dict.fromkeys(values[-1].weights, len(values) - 1))
        if len(new) == len(signal):
            return values[-1]
        layers, units = np.array(places).T
        weights = {}
        for number in sorted(set(layers.tolist())):
            [layer], rows = values[number].weights, np.flatnonzero(layers == number)
            weights[layer] = Matrix.sparse((len(signal), layer.size), rows, units[rows], 1.0)
        return Signal(weights, Matrix.zeros(len(signal), 1))

    result = network.of(x, apply)
    return network if len(first) == _units(network) else Network(x, result, network.notes), len(first)


def without_duplicate_layers(network: Network) -> Network:
    """Of layers of any kind with the same operation and arguments, the first stays."""
    x, keys = Signal.input(network.inputs), _keys_for(network)
    numbers, first = dict.fromkeys(x.weights, 0), dict[Hashable, Signal]()

    def apply(signal: Signal, operation: Operation, name: str) -> Signal:
        key = operation, *keys(signal, numbers)
        if key not in first:
            first[key] = signal.apply(operation, name)
            numbers.update(dict.fromkeys(first[key].weights, len(first)))
        return first[key]

    return Network(x, network.of(x, apply), network.notes)


@np.errstate(all="ignore")
def _may_have_twins(network: Network) -> bool:
    """False only if no two arguments are the same: at one of two places, each is enclosed apart from the rest."""
    random = np.random.default_rng(0)
    sizes = {INPUT: network.inputs} | {n.name: n.size for n in network.nodes}
    places = {name: random.normal(size=(2, size)) for name, size in sizes.items()}
    ends = [np.zeros((2, 2, 0))]
    for node in network.nodes[:-1]:
        terms = [(node.bias, np.ones((2, 1))), *((w, places[parent]) for parent, w in node.weights.items())]
        mark = np.sum([weights.forward(x) for weights, x in terms], 0)
        radius = np.sum([(w.rounding + len(terms) * 2.0**-52) * w.forward_abs(abs(x)) for w, x in terms], 0)
        ends.append(np.stack([mark - 2 * radius, mark + 2 * radius], 1))
    first, second = both = np.concatenate(ends, 2)
    return not np.isfinite(both).all() or len(_overlapping(*second[:, _overlapping(*first)])) > 0


def _overlapping(lows: Array, highs: Array) -> Array:
    """The numbers of the intervals that meet another."""
    order = np.argsort(lows)
    meets_earlier = np.flatnonzero(lows[order[1:]] <= np.maximum.accumulate(highs[order[:-1]]))
    return order[np.union1d(meets_earlier, meets_earlier + 1)]


def _keys_for(network: Network) -> Callable[[Signal, dict[Layer, int]], Iterable[Hashable]]:
    return _Fingerprints().keys if network.is_structured else _arguments


class _Fingerprints:
    """Keys without writing convolutions out: values at a random place, of which only equal ones are compared."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.places: dict[Layer, Array] = {}
        self.first: dict[int, tuple[Signal, int]] = {}

    def keys(self, signal: Signal, numbers: dict[Layer, int]) -> list[Hashable]:
        for layer in signal.weights.keys() - self.places.keys():
            self.places[layer] = self.random.integers(2**46, size=(1, layer.size)).astype(object)
        terms = [matrix.exact_times(self.places[layer]) for layer, matrix in signal.weights.items()]
        [tops], bottom = scaled_sum([signal.bias.exact_times(np.ones((1, 1), object)), *terms])
        marks = (tops * (pow(bottom, -1, _PRIME) if bottom % _PRIME else 1) % _PRIME).tolist()
        repeats: dict[Signal, list[tuple[int, int]]] = {}
        for row, mark in enumerate(marks):
            other, its_row = self.first.setdefault(mark, (signal, row))
            if other is not signal or its_row != row:
                repeats.setdefault(other, []).append((row, its_row))
        for other, pairs in repeats.items():
            if not _are_alike(signal, other, *np.array(pairs).T):
                for row, _ in pairs:
                    marks[row] = object()
        return marks


def _are_alike(first: Signal, second: Signal, rows: Array, others: Array) -> bool:
    """Whether these rows of the one are those of the other. False if they are too many to write out."""
    pairs = [(first.bias, second.bias)] + [
        (
            first.weights.get(layer, Matrix.zeros(len(first), layer.size)),
            second.weights.get(layer, Matrix.zeros(len(second), layer.size)),
        )
        for layer in first.weights.keys() | second.weights.keys()
    ]
    is_aligned = (rows == others).all()
    with suppress(LimitError):
        return all(
            (is_aligned and same_form(a, b)) or a.take_rows(rows) == b.take_rows(others) for a, b in pairs
        )
    return False


def _arguments(signal: Signal, numbers: dict[Layer, int]) -> Iterator[Hashable]:
    """For each coordinate a key, which is the same only for the same bias and weights."""
    parts = [(-1, signal.bias), *((numbers[layer], matrix) for layer, matrix in signal.weights.items())]
    rows = [(number, matrix, matrix.row_starts.tolist()) for number, matrix in parts]
    for row in range(len(signal)):
        spans = ((number, matrix, slice(*starts[row : row + 2])) for number, matrix, starts in rows)
        yield frozenset(
            (number, matrix.columns[span].tobytes(), _spelled(matrix.values[span]))
            for number, matrix, span in spans
            if span.start < span.stop
        )


def _spelled(values: Rationals) -> Hashable:
    values = rationals(values) if values.dtype == object else values
    return " ".join(map(str, values)) if values.dtype == object else values.tobytes()


def seems_to_have_duplicates(network: Network) -> bool:
    """A quick look: whether all units are ReLUs, and two of one layer agree in their bias and first weight."""
    only_relus = all(hidden.operation and is_relu(hidden.operation) for hidden in network.nodes[:-1])
    if network.is_structured:
        return only_relus and _may_have_twins(network)
    for node in network.nodes[:-1]:
        if len(set(node.bias.values.tolist())) == node.size:
            continue
        weights = next(iter(node.weights.values()))
        firsts = np.searchsorted(weights.rows, np.arange(node.size)).clip(max=weights.nonzeros - 1)
        marks = (
            node.bias.to_floats()[:, 0].tolist(),
            weights.values[firsts].tolist() if weights.nonzeros else [],
        )
        if len(set(zip(*marks))) < node.size:
            return only_relus
    return False
