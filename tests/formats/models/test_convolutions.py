"""Convolutional models keep their structure in every form, and agree with PyTorch and with their matrices."""

import json
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

import exactnn
from exactnn import Network, Signal
from exactnn.checker import rewriting
from exactnn.checker.network import read_network
from exactnn.checker.points import outputs_at
from exactnn.checker.reading import Malformed, TooLarge, exact
from exactnn.cli.main import run
from exactnn.errors import InputError
from exactnn.evidence.records import neutral
from exactnn.formats.models.json_networks import from_json, to_json
from exactnn.formats.models.onnx import writer
from exactnn.formats.models.onnx.reader import from_model
from exactnn.formats.models.onnx.writer import to_model
from exactnn.network import activations
from exactnn.network import digest as digests
from exactnn.network.digest import _digest
from exactnn.network.duplicate_units import without_duplicate_units
from exactnn.network.rectifier import rectified
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq
from exactnn.numbers.windows import Windows

torch = pytest.importorskip("torch")
nn = torch.nn


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def random_module(seed):
    """A module in doubles, and the shape of a sample."""
    random, _ = np.random.default_rng(seed), torch.manual_seed(seed)
    rank, groups = 1 + seed % 3, int(random.integers(1, 3))

    def layer(name, *arguments, **options):
        return getattr(nn, f"{name}{rank}d")(*arguments, **options)

    def sizes(low, high):
        return tuple(random.integers(low, high + 1, rank).tolist())

    kind = "ConvTranspose" if seed % 2 else "Conv"
    first = layer(kind, 2, 2, sizes(1, 2), sizes(1, 2), sizes(0, 1), groups=groups, dilation=sizes(1, 2))
    pool = layer(
        random.choice(["MaxPool", "AvgPool"]), 2, 2, int(random.integers(2)), ceil_mode=seed % 5 == 0
    )
    block = Residual(layer("BatchNorm", 2), layer("Conv", 2, 2, 3, padding=1), nn.ReLU())
    norm = [layer("BatchNorm", 2)] * (seed % 4 < 2)
    module = nn.Sequential(first, *norm, *[nn.ReLU()] * (seed % 4 != 1), pool, block, nn.Flatten())
    shape = (2, *[(9, 6, 5)[rank - 1]] * rank)
    module.append(nn.Linear(module(torch.rand(3, *shape)).shape[1], 2))
    return module.double().eval(), shape


def in_onnxruntime(model, x):
    session = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    dtype = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    return session.run(None, {"input": np.asarray(x).astype(dtype).reshape(1, -1)})[0][0]


def plainly(network, point):
    """Term by term, in Fractions."""
    values = {"input": point}
    for node in network.nodes:
        total = [bias for [bias] in node.bias.tolist()]
        for parent, weights in node.weights.items():
            for row, column, weight in weights.entries():
                total[row] += weight * values[parent][column]
        values[node.name] = node.operation(total) if node.operation else total
    return tuple(total)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 6, 7, 10])
def test_every_form_is_the_module(seed, monkeypatch):
    module, shape = random_module(seed)
    network = exactnn.load(module, input_shape=shape)
    x = torch.randn(1, *shape, dtype=torch.float64)
    point, y = network.point(x), network(x)
    assert np.allclose(np.array(y, float), module(x).detach().numpy()[0], atol=1e-12)
    reread, relus = from_json(to_json(network)), without_duplicate_units(rectified(network - network / 2))
    assert _digest(reread) == _digest(network) and reread(x) == y and (2 * relus)(x) == y
    assert (
        exactnn.info(relus).neurons
        == exactnn.info(without_duplicate_units(rectified(network).written)).neurons
    )
    model = to_model(network, round=True)
    assert np.allclose(in_onnxruntime(model, x), np.array(y, float), atol=1e-5)
    assert np.allclose(np.array(from_model(model)(x), float), np.array(y, float), atol=1e-12)
    assert network.is_structured
    assert plainly(network, point) == y

    read = read_network(neutral(network))
    assert outputs_at(read, [*map(to_fmpq, point)]) == [*map(to_fmpq, y)]
    if seed < 3:
        return
    by_units = rewriting.rewritten([read_network(neutral(network.written))])
    merged = rewriting.rewritten([read], merged=2).variables
    monkeypatch.setattr(rewriting, "_LARGE", 0)
    assert rewriting.rewritten([read], merged=2).variables == merged
    by_layers = rewriting.rewritten([read])
    assert isinstance(by_layers.outputs, rewriting.Forms) and list(by_layers.outputs) == list(
        by_units.outputs
    )
    for ours, theirs in zip(by_layers.layers, by_units.layers, strict=True):
        assert (list(ours.forms), ours.units) == (list(theirs.forms), theirs.units)
        values = np.random.default_rng(0).normal(size=(ours.units.start, 1))
        for layer in ours, theirs:
            total, factors = np.zeros((1, len(values))), np.arange(layer.size)[None] % 3 - 1.0
            layer.operator.add_transposed(total.T, factors.T)
            assert np.isclose(total @ values, factors @ layer.operator.times(values))
            bounds = layer.operator.terms * 2.0**-52 * layer.operator.times(abs(values), "magnitudes")
            for form, [value], [bound] in zip(theirs.forms[:20], layer.operator.times(values), bounds):
                true = sum((c * exact(values[k, 0]) for k, c in form.items()), fmpq())
                assert abs(true - exact(value)) <= exact(bound) < fmpq(1, 10**10)


@pytest.mark.parametrize("seed", range(12))
def test_any_geometry_is_written_as_onnx(seed):
    """In float32 as a convolution, and in float64 by its patches."""
    random = np.random.default_rng(seed)
    sizes = [tuple(random.integers(1, top, 2).tolist()) for top in (7, 5, 4, 4, 3)]
    windows = Windows(*sizes, tuple(random.integers(-1, 2, 2).tolist()), seed % 2 == 1)
    kernel = random.integers(-3, 4, (2, 2, 1, np.prod(windows.kernel))) / 4
    matrix = Convolution(windows, kernel, np.array([[1.0, 3], [-2, 0]]), samples=1 + seed % 3 // 2)
    x = Signal.input(matrix.shape[1])
    network = Network(x, x.affine(matrix))
    point = random.integers(-9, 9, matrix.shape[1])
    for form in network, Network(x, x.affine(matrix, 0.1)):
        model = to_model(form)
        assert any("Conv" in node.op_type for node in model.graph.node) == (form is network)
        assert (in_onnxruntime(model, point) == np.array(form(point), float)).all()
        assert from_model(model).nodes[0].weights["input"] == matrix
    forms = read_network(neutral(network)).nodes[0].arguments
    assert {(i, j - 1): c for i, form in enumerate(forms) for j, c in form.items()} == {
        (i, j): to_fmpq(c) for i, j, c in matrix.entries()
    }


def test_a_sparse_layer_and_a_mean_are_written_as_they_are():
    random, x = np.random.default_rng(0), Signal.input(900)
    sparse = Matrix.sparse((900, 900), *random.integers(0, 900, (2, 1500)), random.integers(1, 9, 1500))
    windows = Windows((30, 30), (10, 10), (3, 3), (3, 3), (1, 1), (0, 0))
    mean = Convolution(windows, np.ones((1, 1, 1, 9)), np.array([[fmpq(1, 9)]]))
    network = Network(x, x.affine(sparse, 1).apply(activations.relu).affine(mean))
    model = to_model(network)
    assert model.ByteSize() < 60_000 and _digest(from_model(model)) == _digest(network)
    point = np.arange(900) % 7
    model = to_model(Network(x, x.affine(mean, 0.1)))
    assert from_model(model).nodes[0].weights["input"] == mean and len(in_onnxruntime(model, point)) == 100


def test_one_sample_of_a_fixed_batch_keeps_its_convolutions(monkeypatch):
    monkeypatch.setattr(writer, "MAX_WEIGHTS", 0)  # as for a large network, which is rounded to float32
    module, shape = random_module(4)
    single = exactnn.load(module, input_shape=shape)
    model = to_model(single, round=True)
    expected = from_model(to_model(single, round=True))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 3
    network, point = from_model(model), np.arange(single.inputs) % 5
    assert network.whole_batch and network.is_structured and network(point) == expected(point)


@pytest.mark.parametrize(
    "change",
    [
        {"strides": [0]},
        {"kernel": [2, 2]},
        {"outputs": [4]},
        {"groups": 2},
        {"weights": {"values": [1], "repeat": 3}},
        {"inputs": [2**30], "outputs": [2**30]},
        {"kernel": [10**8], "weights": {"values": [1], "repeat": 10**8}},
    ],
)
def test_a_wrong_convolution_is_refused_by_both_readers(change):
    x = Signal.input(4)
    data = neutral(
        Network(x, x.affine(Convolution(Windows((4,), (3,), (2,), (1,), (1,), (0,)), np.ones((1, 1, 1, 2)))))
    )
    assert from_json(json.dumps(data))([1, 2, 3, 4]) == (3, 5, 7) and read_network(data).outputs == 3
    older = data | {"version": 1}
    with pytest.raises(InputError, match="version"):
        from_json(json.dumps(older))
    with pytest.raises(Malformed):
        read_network(older)
    data["nodes"][0]["weights"]["input"]["convolution"] |= change
    with pytest.raises(InputError):
        from_json(json.dumps(data))
    with pytest.raises((Malformed, TooLarge)):
        read_network(data)


def test_points_at_once_are_the_points_in_turn():
    random, x = np.random.default_rng(0), Signal.input(30)
    weights = random.normal(size=(40, 30)) * 2.0 ** random.integers(-200, 200, (40, 30))
    steps = x.affine(random.integers(-1, 2, (40, 30)), Fraction(1, 3)).apply(activations.sign)
    bent = x.affine(weights).apply(activations.leaky_relu(np.arange(40) % 3 / 4))
    clipped = x.affine(random.integers(-9, 9, (40, 30)).astype(object) * Fraction(1, 7)).apply(
        activations.hard_sigmoid()
    )
    network = Network(
        x, Signal.maximum(steps, bent, clipped)[:5].sum() + Signal.concatenate([steps, bent, clipped])
    )
    points = [
        network.point(random.integers(-2, 3, 30).astype(object) * Fraction(1, q)) for q in (1, 3, 10**30)
    ]
    assert network.takes_integers and network.at_points(points) == [
        plainly(network, point) for point in points
    ]


def test_a_batch_through_the_function_and_the_command(tmp_path, capsys):
    network = exactnn.dense([([[1, -1]], [0]), ([["1/3"]], [1])])
    exactnn.save(network, path := tmp_path / "net.json")
    np.save(tmp_path / "x.npy", points := np.array([[3, 0], [0, 0.5], [1, 0]]))
    for given in points, points.tolist(), torch.tensor(points), tmp_path / "x.npy", "3,0; 0,1/2; (1, 0);":
        assert exactnn.evaluate(network, given).to_json()["output"] == [["2"], ["1"], ["4/3"]]
    assert (
        exactnn.evaluate(network, [[3], [0]]).output == exactnn.evaluate(network, points[:1]).output == (2,)
    )
    with pytest.raises(InputError, match="3 values"):
        exactnn.evaluate(network, "1,2; 1,2,3")
    curved = exactnn.dense([([[1]], [0]), ([[1]], [0])], "tanh")
    assert [y.text() for [y] in exactnn.evaluate(curved, [[1], [2]]).output] == [
        exactnn.evaluate(curved, x).output[0].text() for x in (1, 2)
    ]
    assert run(["eval", str(path), "--at", "3,0;1,0", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["output"] == [["2"], ["4/3"]]


def test_evidence_about_the_written_out_network_still_checks(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SMALL", 0)
    module, shape = random_module(4)
    network = exactnn.load(module, input_shape=shape)
    assert digests.digest(network) != digests.digest(network.written)
    exactnn.verify(network.written, "y0 >= 100", (0, 1), workers=1).save(path := tmp_path / "old.json")
    assert exactnn.check(path, network).valid and not exactnn.check(path, network + 1).valid
    exactnn.verify(network, "y0 >= 100", (0, 1), workers=1).save(path := tmp_path / "new.json")
    other = exactnn.compose(network.written, 2 * exactnn.dense([(np.eye(network.inputs), 0)]))
    assert exactnn.check(path, network.written).valid and not exactnn.check(path, other).valid


@pytest.mark.parametrize(
    ("place", "words"), [("weights", "places in its windows"), ("bias", "list its entries")]
)
def test_a_short_file_of_many_large_convolutions_is_refused(place, words):
    sizes = {
        "inputs": [10**5],
        "outputs": [10**5],
        "kernel": [99],
        "strides": [1],
        "dilations": [1],
        "before": [0],
    }
    wide = {
        "convolution": sizes | {"groups": 1, "channels": [1, 1], "weights": {"values": [1], "repeat": 99}}
    }
    first = {"places": [0], "values": [1]}
    chain = {"product": [first, *[wide] * 20, first], "sizes": [10**5] * 21}
    node = {"name": "y", "arguments": 1, "weights": {"input": chain if place == "weights" else first}}
    node["bias"] = chain if place == "bias" else first
    with pytest.raises(InputError, match=words):
        from_json(json.dumps({"format": "exactnn-network", "version": 3, "inputs": 1, "nodes": [node]}))


def cancelling_network():
    """Differences of neighbours, of which one is repeated: that argument does not depend on the layer before."""
    random, x = np.random.default_rng(1), Signal.input(30)
    hidden = x.affine(random.integers(-4, 5, (6, 30)), 1).apply(activations.relu)
    differences = Convolution(Windows((7,), (6,), (2,), (1,), (1,), (0,)), np.array([[[[3.0, -3]]]]))
    last = hidden[[1, 0, 2, 2, 3, 4, 5]].affine(differences, 1).apply(activations.relu)
    return Network(x, last.affine([[1, -2, 3, 1, -1, 2]]))


def test_terms_that_cancel_give_no_level(monkeypatch):
    monkeypatch.setattr(rewriting, "_LARGE", 0)
    layered = rewriting.rewritten([read_network(neutral(cancelling_network()))])
    assert [layer.size for layer in layered.layers] == [7, 5]
    assert exactnn.check(exactnn.verify(cancelling_network(), "y <= 350", (0, 1), workers=1)).valid


def test_parts_that_are_no_floats_are_multiplied_out():
    x, windows = Signal.input(4), Windows((4,), (2,), (3,), (1,), (1,), (0,))
    thirds = Convolution(windows, np.full((1, 1, 1, 3), 6.0), np.array([[fmpq(1, 3)]]))
    assert in_onnxruntime(to_model(Network(x, x.affine(thirds))), [1, 2, 3, 4]).tolist() == [12, 18]
