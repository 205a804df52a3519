import random
from fractions import Fraction as F

import networkx as nx
import numpy as np
import pytest
import samples

import exactnn
from exactnn import Matrix, Network, Signal, activations
from exactnn.network.rectifier import is_relu, rectified
from exactnn.numbers.rational import parse_number, plain_number
from exactnn.numbers.text import show


def table(r, kind, rows, columns):
    return [[samples.WEIGHTS[kind](r) for _ in range(columns)] for _ in range(rows)]


@pytest.mark.parametrize("kind", samples.WEIGHTS)
@pytest.mark.parametrize("inner", [1, 3, 12])
def test_matrix_arithmetic_is_that_of_fractions(kind, inner):
    r = random.Random(inner)
    a, b, c = table(r, kind, 9, inner), table(r, kind, inner, 8), table(r, kind, 9, 8)
    exact = [[sum(F(x) * F(y) for x, y in zip(row, column)) for column in zip(*b)] for row in a]
    expected = [[x - F(y) for x, y in zip(*rows)] for rows in zip(exact, c)]
    assert (Matrix.of(a) @ Matrix.of(b) - Matrix.of(c)).tolist() == expected


def test_a_large_layer_of_doubles_is_evaluated_exactly():
    r = np.random.default_rng(0)
    weights = r.normal(size=(40, 50)) * 2.0 ** r.integers(-300, 300, (40, 50)) * (r.random((40, 1)) < 0.8)
    point = [F(k - 9, 1 + k % 7) for k in range(50)]
    expected = tuple(sum(F(w) * x for w, x in zip(row, point)) + 1 for row in weights)
    assert exactnn.dense([(weights, [1] * 40)])(point) == expected


def test_weights_are_binary_and_large_integers_stay_whole():
    assert Matrix.of(np.float32([[0.1]])).tolist() == [[F(13421773, 2**27)]]
    assert Matrix.of(np.array([[2**62 + 1]])).tolist() == [[2**62 + 1]]
    with pytest.raises(exactnn.InputError, match="NaN"):
        Matrix.of(np.array([[np.nan]]))


@pytest.mark.parametrize(
    ("text", "value"), [("0.1", F(1, 10)), ("1e-3", F(1, 1000)), ("−1/3", F(-1, 3)), ("2^-20", F(1, 2**20))]
)
def test_text_is_what_it_spells(text, value):
    assert parse_number(text) == value


def test_a_bare_float_is_short_or_a_small_fraction_or_binary():
    assert [plain_number(value) for value in (0.1, 4**-13, 1e23)] == [F(1, 10), F(1, 4**13), 10**23]
    assert [plain_number(value) for value in (1 / 3, -8 / 255, 1 / 65535)] == [
        F(1, 3),
        F(-8, 255),
        F(1, 65535),
    ]
    assert all(plain_number(value) == F(value) for value in (np.pi, 0.1 + 0.2, 1 / 65537, np.float64(1 / 3)))


def test_rounding_is_marked():
    assert [show(value) for value in (F(1, 3), F(1, 3**60))] == ["1/3", "2.35898248759e-29 (rounded)"]
    assert len(show(F(7**9000), exact=True)) == 7606


@pytest.mark.parametrize("seed", range(8))
def test_algebra_agrees_with_evaluation(seed):
    f, g = (
        samples.random_network(seed + k, "thirds", 2, outputs=2, units=samples.ALL_UNITS, skips=True)
        for k in (0, 50)
    )
    x, other = (F(seed - 3, 5), F(2, 7)), (F(1), F(-1, 3))
    assert exactnn.compose(f, g)(x) == f(g(x))
    assert exactnn.pair(f, g)(x) == f(x) + g(x)
    assert exactnn.pair(f, g, shared_input=False)(x + other) == f(x) + g(other)
    assert (f - g / 3)(x) == tuple(a - b / 3 for a, b in zip(f(x), g(x)))
    assert exactnn.restrict(f, x, other)(F(1, 2)) == f([(a + b) / 2 for a, b in zip(x, other)])


@pytest.mark.parametrize("seed", range(12))
def test_rectifying_keeps_the_function(seed):
    network = samples.random_network(seed, "thirds", 2, units=samples.CONTINUOUS, skips=True)
    simple = rectified(network)
    assert all(is_relu(node.operation) for node in simple.nodes[:-1])
    assert all(
        simple((F(a, 3), F(b, 2))) == network((F(a, 3), F(b, 2))) for a in range(-4, 5) for b in (-3, 1)
    )


def test_activations():
    x = Signal.input(4)
    values = {
        activations.leaky_relu(["1/2", 2, 0, 1]): (-2, -2, F(1, 2), 4),
        activations.clip(0, 1): (0, 0, F(1, 2), 1),
        activations.clip(2, 1): (1, 1, 1, 1),
        activations.hard_sigmoid(): (0, F(1, 3), F(7, 12), 1),
        activations.through([(0, 1), (1, 3)], left_slope=-1): (5, 2, 2, 3),
    }
    assert {unit: Network(x, x.apply(unit))([-4, -1, 0.5, 4]) for unit in values} == values


def test_size_and_graph():
    x = Signal.input(2)
    first = x.affine([[1, 0], [1, 1], [0, 1]]).affine(np.identity(3) * 2).apply(activations.relu, "first")
    network = Network(x, first.sum().apply(activations.relu, "second") + x[0])
    size = exactnn.info(network)
    assert (size.size, size.connectivity) == ((3, 3, 4), 4 + 3 + 2)
    assert list(nx.dag_longest_path(network.graph)) == ["input", "first", "second", "output"]
    assert nx.is_frozen(network.graph) and network.graph.has_edge("input", "output")


def test_mismatches_are_refused():
    with pytest.raises(exactnn.InputError, match="cannot take"):
        exactnn.dense([([[1, 2]], 0), ([[1, 2]], 0)])
    with pytest.raises(exactnn.InputError, match="second"):
        Network(x := Signal.input(1), x + Signal.input(1))
    with pytest.raises(exactnn.InputError, match="inputs"):
        samples.TENT([1, 2])


def test_floats_of_arrays_are_binary_values_also_inside_a_list():
    assert exactnn.dense([([[1, 0], [0, 1]], 0)])([np.array([0.1]), 0.1]) == (F(0.1), F(1, 10))


def test_biases_do_not_multiply_a_single_row_of_weights():
    with pytest.raises(exactnn.InputError, match="transpose"):
        exactnn.dense([([[1, 2, 3]], [0, 0, 0])])


@pytest.mark.parametrize("networks", [(), (samples.TENT, "tent.onnx")])
def test_only_networks_are_combined(networks):
    layered = [exactnn.constructions.layered_pair, exactnn.constructions.layered_sum]
    for combine in [exactnn.compose, exactnn.pair, *(layered if networks else [])]:
        with pytest.raises(exactnn.InputError, match=r"[nN]etwork"):
            combine(*networks)


def test_signals_take_constants_and_names_of_activations():
    x = Signal.input(2)
    parts = [Signal.maximum(x, 0), Signal.minimum("1/2", x, [1, -3]), 7, x.apply("abs")]
    assert Network(x, Signal.concatenate(parts))([-1, 2]) == (0, 2, -1, -3, 7, 1, 2)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda x: Signal.input((2, 3)), "flat vector"),
        (lambda x: Signal.maximum(), "at least one signal"),
        (lambda x: Signal.maximum([x, x]), "joins a list"),
        (lambda x: x / x, "No signal can divide"),
        (lambda x: x.apply(activations.clip), "activation is unknown"),
        (lambda x: Network(x, [x[0], x[1]]), "not a Signal"),
        (lambda x: Network(x, x).of(1), "not a Signal"),
        (lambda x: exactnn.dense([[[1]], [0]]), "pair for each layer"),
    ],
)
def test_slips_in_building_are_explained(call, words):
    with pytest.raises(exactnn.InputError, match=words):
        call(Signal.input(2))


@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_a_refusal_names_logits_only_where_they_may_help(name):
    with pytest.raises(exactnn.UnsupportedError) as refusal:
        exactnn.regions(exactnn.dense([([[1]], 0), ([[1]], 0)], name))
    assert ("logits=True" in str(refusal.value)) == (name == "sigmoid")
