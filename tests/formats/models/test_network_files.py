import json
import re
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import onnx
import pytest
from formats.models.onnx_helpers import in_floats, run_onnxruntime

from exactnn import InputError, Network, Piecewise, Signal, activations, dense, info, load, save
from exactnn.formats.models.nnet import require_units
from exactnn.formats.outputs import NETWORK
from exactnn.formats.properties.domains import as_domain
from exactnn.network.operations import Activation, Maximum, Softmax
from exactnn.piecewise.piecewise import Piece

NNET = "// R(x), scaled\n2,1,1,1,\n1,1,1,\n0,\n0,\n20,\n10,1,\n4,2,\n1,\n0,\n1,\n0,\n"


def written(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        NNET,
        "\ufeff" + NNET.replace("\n", "\r\n"),
        NNET.replace(",\n", "\n\n").strip(),
        NNET.replace(",", " , "),
    ],
)
def test_nnet_scaling(tmp_path, text):
    path = written(tmp_path / "a b.NNET", text)
    raw, normalized = load(path), load(path, "normalized")
    assert (raw(12), normalized(12)) == ((2,), (12,))
    assert raw(100) == raw(20) == (6,)
    assert "raw" in raw.notes[0]
    assert "normalised" in normalized.notes[0]


def test_nnet_decimals_are_exact(tmp_path):
    assert load(written(tmp_path / "a.nnet", NNET[:-3] + "1e-1,\n"), "normalized")(0) == (F(1, 10),)


@pytest.mark.parametrize(
    "text", [NNET[:-3], NNET[:-2], NNET + "1,\n", NNET.replace("4,2", "0,2"), NNET.replace("20", "nan")]
)
def test_a_damaged_nnet_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"a\.nnet"):
        load(written(tmp_path / "a.nnet", text))


def test_vnnlib_needs_the_units_of_an_nnet(tmp_path):
    path = written(tmp_path / "a.nnet", NNET)
    spec = written(tmp_path / "a.vnnlib", "(declare-const X_0 Real)(assert (>= X_0 0))")
    assert as_domain(spec, load(path, "raw")).text() == "0 <= x"
    with pytest.raises(InputError, match="`units=`"):
        as_domain(spec, load(path))
    with pytest.raises(InputError, match="`units=`"):
        require_units(load(path) - load(path, "raw"))


def test_acas_xu_as_nnet_and_as_onnx(data):
    text = load(data / "acasxu/nnet/ACASXU_experimental_v2a_1_1.nnet", "normalized")
    binary = load(data / "acasxu/onnx/ACASXU_run2a_1_1_batch_2000.onnx")
    np.testing.assert_allclose(*(in_floats(network, [0.1] * 5) for network in (text, binary)), atol=1e-5)


def around(operation):
    x = Signal.input(2)
    hidden = x.affine([[1, 0], [0, 1], [1, -1], [0.5, 2]], [0, 0, 1, 0]).apply(operation, "hidden layer")
    return Network(x, Signal.concatenate([hidden, hidden[0] * x[1] + x[0]]), ["A note."])


SQUARED_RELU = Piecewise((F(0),), (Piece((F(0),)), Piece((F(0), F(0), F(1)))), (F(0),))
EXACT = [
    activations.relu,
    activations.absolute,
    activations.sign,
    activations.threshold,
    activations.leaky_relu(0.1),
    activations.leaky_relu([0, 0.5, 0.5, -2]),
    activations.clip(-1, 1),
    activations.clip(None, 1),
    activations.hard_sigmoid(0.2, 0.5),
    activations.through([(0, 1), (1, 0)]),
    activations.through([(0, 0), (1, 1), (2, 0)], 1, 2),
    activations.piecewise(SQUARED_RELU),
    Activation("mixed", (*activations.sign.functions, *activations.relu.functions) * 2),
    Maximum((1, 3)),
]
SMOOTH = [
    Softmax((4,)),
    Softmax((1, 3)),
    activations.smooth("elu", 0.5),
    *map(activations.smooth, ["tanh", "swish"]),
]


Z = Piecewise.identity()
WITH_ROOTS_AND_POLES = [
    activations.piecewise(f) for f in ((Z**2).maximum(Z + 1), 1 / (Z**2 - 2), Z.restrict(0, 1))
]


@pytest.mark.parametrize("operation", [*EXACT, *SMOOTH, *WITH_ROOTS_AND_POLES, Softmax((4,), F(5, 2))])
def test_json_loses_nothing(tmp_path, operation):
    network = around(operation) / 3
    save(network, tmp_path / "a.json")
    again = load(tmp_path / "a.json")
    assert (again.nodes, again.notes, again.path) == (network.nodes, network.notes, tmp_path / "a.json")


@pytest.mark.parametrize(("dtype", "density"), [("f4", 1), ("f8", 1), ("f8", 0.1)])
def test_json_keeps_large_float_weights_compact(tmp_path, dtype, density):
    rng = np.random.default_rng(0)
    weights = (rng.normal(size=(100, 100)) * (rng.random((100, 100)) < density)).astype(dtype)
    save(dense([(weights, None)]), path := tmp_path / "a.json")
    again = load(path).nodes[0].weights["input"]
    assert again.holds_floats
    assert (again.to_floats() == weights).all()
    assert path.stat().st_size < 1.4 * weights.nbytes


def document(**changes):
    node = {"name": "output", "arguments": 1, "weights": {"input": {"values": [0.1, "1/3"]}}} | changes
    return json.dumps({"format": "exactnn-network", "version": 1, "inputs": 2, "nodes": [node]})


def test_the_example_in_the_manual(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/internals/files.md").read_text(encoding="utf-8")
    [example] = re.findall("```json(.*?)```", manual, re.DOTALL)
    assert load(written(tmp_path / "a.json", example))([0, 3]) == (F(-9, 10),)


def test_a_json_decimal_is_what_it_spells(tmp_path):
    assert load(written(tmp_path / "a.json", document()))([1, 1]) == (F(13, 30),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (document(weights={"output": {"values": [1]}}), "cycle"),
        (document(arguments=2), "2 values, not 4"),
        (document(bias={"values": ["nan"]}), "not a number"),
        (document(bias={"float32": "AADAfw=="}), "NaN"),
        (document(bias={"values": [1], "places": [1]}), "outside"),
        (document(biases={"values": [1]}), "biases"),
        (document().replace('"version": 1', '"version": 4'), "upgrade"),
        (document()[:-5], "truncated"),
        ("{}", "format"),
    ],
)
def test_wrong_json_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(written(tmp_path / "a.json", text))


@pytest.mark.parametrize("operation", EXACT + SMOOTH)
def test_written_onnx_is_the_same_function(tmp_path, operation):
    save(network := around(operation), path := tmp_path / "a.onnx")
    onnx.checker.check_model(path, full_check=True)
    x, y = run_onnxruntime(path.read_bytes(), np.random.default_rng(1))
    again = load(path)
    np.testing.assert_allclose([in_floats(network, x), in_floats(again, x)], [y, y], atol=1e-5)
    assert again.notes == network.notes
    if operation in EXACT:
        points = [(F(a, 2), F(b, 2)) for a in (-3, 0, 2, 5) for b in (-2, 0, 1, 4)]
        assert [again(point) for point in points] == [network(point) for point in points]


@pytest.mark.parametrize(("weight", "kind"), [(0.5, onnx.TensorProto.FLOAT), (0.1, onnx.TensorProto.DOUBLE)])
def test_onnx_takes_the_narrowest_floats_that_hold_the_weights(tmp_path, weight, kind):
    save(network := dense([([[weight], [1]], [1, 0]), ([[1, 1]], [0])]), path := tmp_path / "a.onnx")
    assert onnx.load(path).graph.initializer[0].data_type == kind
    assert (load(path).nodes, info(load(path))) == (network.nodes, info(network))


def test_onnx_rounds_only_when_asked(tmp_path):
    network, path = dense([([["1/3"]], [0])]), tmp_path / "a.onnx"
    with pytest.raises(InputError, match="round"):
        save(network, path)
    assert not path.exists()
    save(network, path, round=True)
    assert load(path)(1) == (F(1 / 3),)
    assert "rounded" in load(path).notes[0]


def test_a_file_is_written_whole_or_not_at_all(tmp_path):
    path = written(tmp_path / "a.json", old := '{"format": "exactnn-network"}')
    with pytest.raises(KeyboardInterrupt), NETWORK.writing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == (old, [path])
    with pytest.raises(InputError, match="does not exist"):
        save(around(activations.relu), tmp_path / "no folder" / "a.json")


def test_a_file_that_would_not_open_again_replaces_nothing(tmp_path):
    save(dense([([[2]], [0])]), path := tmp_path / "net.json")
    with pytest.raises(InputError, match="would not open again"):
        save(dense([([[F(1, 3**250_000)]], [0])]), path)
    with pytest.raises(InputError, match="not a Network"):
        save("weights", path)
    assert load(path)(1) == (2,)


@pytest.mark.parametrize("weight, alpha", [(10**400, 1), (1, 10**50)], ids=["weight", "attribute"])
def test_onnx_does_not_round_to_infinity(tmp_path, weight, alpha):
    network = dense([([[weight]], [0]), ([[1]], [0])], activations.smooth("elu", alpha))
    with pytest.raises(InputError, match="past the largest float"):
        save(network, path := tmp_path / "a.onnx", round=True)
    assert not path.exists()
