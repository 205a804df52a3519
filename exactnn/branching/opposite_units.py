"""The same function without pairs of opposite ReLUs, by relu(−z) = relu(z) − z.

A layered network carries a value as relu(z) − relu(−z). No linear relaxation sees that this is z, so branch and
bound would have to split every such pair.
"""

from collections import defaultdict
from itertools import groupby

from flint import fmpq

from exactnn.network.activations import relu
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.rectifier import rectified
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fraction

_MAX_WEIGHTS = 10_000  # such pairs are a mark of constructions, which are small or sparse

Form = dict[int, fmpq]  # variable 0 is the constant 1; then come the inputs and the units
Key = frozenset[tuple[int, int, int]]  # a form's variables, with numerators and denominators


def without_opposite_units(network: Network, most: float = _MAX_WEIGHTS) -> Network | None:
    """Of units with equal or opposite arguments the first stays, if it is still read.

    None if none are opposite, or if a product with all the layers takes more than `most` multiplications.
    """
    if sum(weights.cost for node in network.nodes for weights in node.weights.values()) > most:
        return None
    values = {INPUT: [{1 + k: fmpq(1)} for k in range(network.inputs)]}
    units, known, has_pair = dict[int, Form](), dict[Key, int](), False
    *hidden, output = rectified(network).nodes
    for node in hidden:
        values[node.name] = []
        for z in _arguments(node, values):
            key, opposite = _keys(z)
            if key not in known and opposite in known:
                values[node.name].append(z | {known[opposite]: fmpq(1)})
                has_pair = True
            else:
                units[unit := known.setdefault(key, 1 + network.inputs + len(known))] = z
                values[node.name].append({unit: fmpq(1)})
    return _network(network.inputs, units, _arguments(output, values)) if has_pair else None


def _keys(z: Form) -> tuple[Key, Key]:
    """Of z and of −z. Integers hash far faster than an fmpq, which goes through a Fraction."""
    key = frozenset((variable, int(factor.p), int(factor.q)) for variable, factor in z.items())
    return key, frozenset((variable, -p, q) for variable, p, q in key)


def _arguments(node: Node, values: dict[str, list[Form]]) -> list[Form]:
    forms = [defaultdict[int, fmpq](fmpq) for _ in range(node.size)]
    for matrix, parents in [(node.bias, [{0: fmpq(1)}]), *((w, values[p]) for p, w in node.weights.items())]:
        for row, column, weight in zip(matrix.rows.tolist(), matrix.columns.tolist(), matrix.exact_values):
            for variable, factor in parents[column].items():
                forms[row][variable] += weight * factor
    return [{variable: factor for variable, factor in form.items() if factor} for form in forms]


def _network(inputs: int, units: dict[int, Form], outputs: list[Form]) -> Network:
    levels, read = defaultdict[int, int](int), set[int]().union(*outputs)
    for unit, z in units.items():
        levels[unit] = 1 + max((levels[variable] for variable in z), default=0)
    for unit, z in reversed(units.items()):
        read.update(z if unit in read else ())
    layers = [x := Signal.input(inputs)]
    places = {1 + k: (0, k) for k in range(inputs)}

    def signal(forms: list[Form]) -> Signal:
        entries = defaultdict(list)
        for row, form in enumerate(forms):
            for variable in form.keys() - {0}:
                entries[places[variable][0]].append((row, places[variable][1], to_fraction(form[variable])))
        terms = (
            layers[n].affine(Matrix.sparse((len(forms), len(layers[n])), *zip(*e)))
            for n, e in entries.items()
        )
        return sum(terms, Signal.constant([to_fraction(form.get(0, 0)) for form in forms]))

    for _, (*level,) in groupby(sorted(read & units.keys(), key=lambda u: (levels[u], u)), levels.get):
        places |= {unit: (len(layers), k) for k, unit in enumerate(level)}
        layers.append(signal([units[unit] for unit in level]).apply(relu))
    return Network(x, signal(outputs))
