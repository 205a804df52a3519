import gzip
from fractions import Fraction as F

import numpy as np
import onnx
import pytest
from formats.models.onnx_helpers import in_floats, model, run_onnxruntime, whole

from exactnn import InputError, UnsupportedError, load
from exactnn.formats.models.loading import without_final_squashing


def agrees(content, seed=0):
    x, y = run_onnxruntime(content.SerializeToString(), np.random.default_rng(seed))
    np.testing.assert_allclose(in_floats(load(content), x), y, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("attributes", "inputs", "expected"),
    [
        ({}, "x B", (1, 2)),
        ({"transB": 1}, "x B", (1, 3)),
        ({"transB": 1, "alpha": 2.0, "beta": 0.5}, "x B C", (3, 8)),
    ],
)
def test_gemm_attributes(attributes, inputs, expected):
    gemm = model([("Gemm", inputs, "y", attributes)], [1, 2], B=[[1.0, 2], [3, 4]], C=[2.0, 4])
    assert load(gemm)([1, 0]) == expected


def normalised(variance):
    nodes = [("Relu", "x", "r", {}), ("BatchNormalization", "r s b m v", "y", {"epsilon": 0.0})]
    return load(model(nodes, ["N", 1], s=[3.0], b=[1.0], m=[1.0], v=[variance]))


def test_batch_normalisation_names_the_node_only_if_its_constant_is_rounded():
    assert (normalised(4.0)(3), normalised(4.0).notes) == ((4,), ())
    assert "'the_y'" in normalised(2.0).notes[0]


@pytest.mark.parametrize("variance", [2.0, 3.0, 7.0, 2.0**-100 * 5, 1234567.0])
def test_the_rounded_constant_is_the_nearest_double(variance):
    factor = float((normalised(variance)(2)[0] - 1) / 3)
    below, above = ((F(factor) + F(np.nextafter(factor, end))) / 2 for end in (0, np.inf))
    assert below**2 * F(variance) < 1 < above**2 * F(variance)


def test_what_is_not_supported_is_refused_by_node_and_operator():
    with pytest.raises(UnsupportedError, match=r"'the_y' \(Tan\)"):
        load(model([("Tan", "x", "y", {})], [1]))
    with pytest.raises(UnsupportedError, match="'the_y'"):
        load(model([("Gelu", "x", "y", {})], [1], 20)).require_piecewise_linear()
    with pytest.raises(InputError, match=r"the_y.*novelty"):
        load(model([("Relu", "x", "y", {"novelty": 1})], [1]))


def test_a_node_that_no_output_needs_is_ignored():
    assert load(model([("Tan", "x", "t", {}), ("Relu", "x", "y", {})], [1]))(2) == (2,)


def test_constants_are_folded_exactly():
    nodes = [("Div", "one three", "c", {}), ("Mul", "x c", "y", {})]
    assert load(model(nodes, [1], one=1.0, three=3.0))(1) == (F(1, 3),)


def test_shape_arithmetic_divides_as_integers():
    nodes = [("Shape", "x", "n", {}), ("Div", "n two", "half", {}), ("Slice", "x half n", "y", {})]
    assert load(model(nodes, [5], two=[2]))([1, 2, 3, 4, 5]) == (3, 4, 5)


def test_a_choice_by_sign_is_piecewise_linear():
    nodes = [("Greater", "x t", "c", {}), ("Mul", "x k", "s", {}), ("Where", "c x s", "y", {})]
    network = load(model(nodes, [3], t=1.0, k=[0.25, 0.5, 2.0]))
    assert network.is_piecewise_linear
    assert network([-4, 1, 3]) == (-1, F(1, 2), 3)


@pytest.mark.parametrize(("other", "is_linear"), [("u", True), ("r", True), ("x", False)])
def test_a_choice_is_piecewise_linear_if_it_depends_on_one_value(other, is_linear):
    nodes = [
        ("Gemm", "x w b", "u", {}),
        ("Relu", "u", "r", {}),
        ("Abs", "u", "a", {}),
        ("Greater", "a one", "g", {}),
        ("Not", "g", "c", {}),
        ("Where", f"c one {other}", "y", {}),
    ]
    network = load(model(nodes, [1, 2], w=[[1.0, 2], [1, -1]], b=[0.5, 1], one=1.0))
    assert network.is_piecewise_linear == is_linear
    for x in np.mgrid[-2:2:0.5, -2:2:0.5].reshape(2, -1).T:
        u = x @ [[1, 2], [1, -1]] + [0.5, 1]
        assert list(network(x)) == np.where(abs(u) <= 1, 1, {"u": u, "r": u.clip(0), "x": x}[other]).tolist()


def test_quantisation_rounds_ties_to_even_and_saturates():
    nodes = [("QuantizeLinear", "x s z", "q", {}), ("DequantizeLinear", "q s z", "y", {})]
    network = load(model(nodes, [4], s=0.5, z=np.int8(1)))
    assert network.is_piecewise_linear and "integer kernels" in network.notes[0]
    assert network(["1/4", "3/4", 100, -100]) == (0, 1, 63, F(-129, 2))


@pytest.mark.parametrize(
    "last", [["Softmax"], ["LogSoftmax"], ["Sigmoid"], ["Softmax", "Identity"], ["Softmax", "Log"]]
)
def test_logits(last):
    names = ["r", "s", "y"] if len(last) == 2 else ["r", "y"]
    nodes = [("Relu", "x", "r", {}), *((op, a, b, {}) for op, a, b in zip(last, names, names[1:]))]
    network = load(model(nodes, [1, 2]), logits=True)
    assert network([-1, 3]) == (0, 3)
    assert "logits" in network.notes[0]


def test_a_scaled_sigmoid_is_not_a_final_one():
    network = load(model([("Sigmoid", "x", "s", {}), ("Neg", "s", "y", {})], [1]))
    assert without_final_squashing(network) is network


@pytest.mark.parametrize("kind", ["FLOAT16", "BFLOAT16", "DOUBLE"])
def test_weights_of_every_float_type_are_their_binary_values(kind):
    weight = np.array([0.1]).astype(onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind)))
    content = model([("Mul", "x w", "y", {})], [1])
    content.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    assert load(content)(1) == (F(float(weight[0])),)


def test_open_shapes_need_input_shape():
    content = model([("Relu", "x", "y", {})], ["N", "width"])
    with pytest.raises(InputError, match="input_shape"):
        load(content)
    assert load(content, input_shape=[3]).inputs == 3


def test_gzip_upper_case_and_side_files(tmp_path):
    content = model([("MatMul", "x w", "y", {})], [1, 1], w=[[2.0]])
    (packed := tmp_path / "mon modèle.ONNX.GZ").write_bytes(gzip.compress(content.SerializeToString()))
    (tmp_path / "inner").mkdir()
    path = tmp_path / "inner" / "net.onnx"
    onnx.save(content, path, save_as_external_data=True, location="w.data", size_threshold=0)
    assert load(packed)(3) == load(path)(3) == (6,)
    path.with_name("w.data").rename(tmp_path / "w.data")
    with pytest.raises(InputError, match="missing"):
        load(path)
    for location in ("../w.data", str(tmp_path / "w.data")):
        content.graph.initializer[0].external_data[0].value = location
        path.write_bytes(content.SerializeToString())
        with pytest.raises(InputError, match="outside"):
            load(path)


@pytest.mark.parametrize("seed", range(60))
def test_windows_agree_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    operator, rank = ["Conv", "ConvTranspose", "MaxPool", "AveragePool"][seed % 4], int(rng.integers(1, 3))
    kernel = rng.integers(2, 4, rank).tolist()
    attributes = {"kernel_shape": kernel, "strides": rng.integers(1, 3, rank).tolist()}
    if rng.random() < 0.4:
        attributes["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
    else:
        attributes |= {
            "pads": rng.integers(0, 2, 2 * rank).tolist(),
            "dilations": rng.integers(1, 3, rank).tolist(),
        }
        attributes |= {"ceil_mode": int(rng.integers(2))} if "Pool" in operator else {}
    attributes |= {"group": 2} if "Conv" in operator else {}
    attributes |= {"count_include_pad": int(rng.integers(2))} if operator == "AveragePool" else {}
    node = (operator, "x w b" if "Conv" in operator else "x", "y", attributes)
    weights = {"w": rng.normal(size=[4, 2, *kernel]), "b": rng.normal(size=4)}
    agrees(model([node], [1, 4, *rng.integers(5, 8, rank).tolist()], 19, **weights), seed)


@pytest.mark.parametrize(
    ("opset", "operator", "inputs", "attributes"),
    [
        (7, "Upsample", "x", {"scales": [1.0, 1, 2, 3]}),
        (9, "Upsample", "x up", {"mode": "linear"}),
        (10, "Resize", "x up", {}),
        (10, "Resize", "x down", {}),
        (10, "Resize", "x down", {"mode": "linear"}),
        (13, "Resize", "x  down", {"mode": "linear", "coordinate_transformation_mode": "align_corners"}),
        (9, "Slice", "x", {"starts": [-9, 1], "ends": [1, -1], "axes": [2, 3]}),
        (9, "Pad", "x", {"pads": [0, 0, 1, -1, 0, 0, 0, 2], "value": 1.5}),
        (9, "Pad", "x", {"pads": [0, 0, 1, -1, 0, 0, 0, 2], "mode": "reflect"}),
        (9, "Clip", "x", {"min": -0.5}),
        (9, "TopK", "x", {"k": 3}),
        (11, "Softmax", "x", {}),
        (11, "LogSoftmax", "x", {"axis": 2}),
        (11, "Hardmax", "x", {"axis": 2}),
        (11, "Squeeze", "x", {"axes": [0]}),
        (11, "Unsqueeze", "x", {"axes": [-1, 1]}),
        (11, "ReduceSum", "x", {"axes": [-1, 1], "keepdims": 0}),
        (11, "ReduceMin", "x", {"axes": [2]}),
    ],
)
def test_earlier_opsets_agree_with_onnxruntime(opset, operator, inputs, attributes):
    content = model(
        [(operator, inputs, "y", attributes)],
        [1, 2, 4, 10],
        opset,
        up=[1.0, 1, 1.5, 2],
        down=[1.0, 1, 0.75, 0.7],
    )
    if operator == "TopK":
        content.graph.node[0].output.append("places")
    agrees(content)


@pytest.mark.parametrize("folder", ["exporters", "competition", "acasxu", "regions"])
def test_real_files_agree_with_onnxruntime(data, folder):
    paths = sorted((data / folder).rglob("*.onnx"))
    assert paths
    for path in paths:
        if path.stem == "dropout_training_mode_true":
            with pytest.raises(UnsupportedError, match=r"Dropout.*training"):
                load(path)
            continue
        content = onnx.load(path)
        content.ir_version = min(content.ir_version, 9)
        x, y = run_onnxruntime(content.SerializeToString(), np.random.default_rng(0))
        np.testing.assert_allclose(
            in_floats(whole(load(path)), x), y, rtol=1e-3, atol=1e-3, err_msg=path.name
        )


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("LpPool", {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 0, 0, 1]}), ("GlobalLpPool", {})],
)
def test_pooling_by_the_1_norm(name, attributes):
    content = model([(name, "x", "y", attributes | {"p": 1})], [1, 2, 4, 4])
    agrees(content)
    assert load(content).is_piecewise_linear


@pytest.mark.parametrize("name", ["DynamicQuantizeLinear", "QGemm", "QLinearAdd"])
def test_other_quantisations_are_told_which_one_is_read(name):
    with pytest.raises(InputError, match=f"{name}.*QuantFormat.QDQ"):
        load(model([(name, "x", "y", {})], [1, 2]))


def test_an_input_shape_contradicts_no_axis_but_the_batch():
    content = model([("Relu", "x", "y", {})], [32, 2])
    assert [load(content, input_shape=shape).inputs for shape in ([2], [3, 2], [32, 2])] == [2, 6, 64]
    for shape in ([3], [0], [1, 1, 2]):
        with pytest.raises(InputError, match="does not fit"):
            load(content, input_shape=shape)


@pytest.mark.parametrize(("scale", "picked"), [(1 / 3, (0, 3, 6)), (0.6, (0, 1, 3, 5, 6, 8))])
def test_nearest_entries_are_those_of_the_scale_that_was_meant(scale, picked):
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    content = model([("Resize", "x  s", "y", attributes)], [10], s=[scale])
    assert load(content)(range(10)) == picked
    agrees(content)


SIZE = [("Shape", "x", "n", {}), ("Cast", "n", "f", {"to": 1}), ("Mul", "f s", "m", {})]


@pytest.mark.parametrize(
    ("nodes", "scale", "cause"),
    [
        ([("Upsample", "x s", "y", {"mode": "linear"})], 1.01, "keeps the size"),
        ([("Upsample", "x s", "y", {})], 1.2, "rounds its scale"),
        ([("QuantizeLinear", "x s", "q", {}), ("Upsample", "q s", "y", {"mode": "linear"})], 2.0, "integers"),
        ([*SIZE, ("Floor", "m", "l", {}), ("Add", "x l", "y", {})], 0.7, "another in floats"),
        ([*SIZE, ("Ceil", "m", "l", {}), ("Add", "x l", "y", {})], 0.1, "another in floats"),
        ([*SIZE, ("Cast", "m", "i", {"to": 7}), ("Gather", "x i", "y", {})], 0.7, "another in floats"),
    ],
)
def test_what_depends_on_a_runtimes_rounding_is_refused(nodes, scale, cause):
    with pytest.raises(UnsupportedError, match=cause):
        load(model(nodes, [20], 9, s=[scale]))


def test_an_input_shape_is_made_of_whole_numbers():
    content = model([("Relu", "x", "y", {})], ["N", "width"])
    assert load(content, input_shape=3).inputs == 3
    with pytest.raises(InputError, match="no list of sizes"):
        load(content, input_shape="3")
