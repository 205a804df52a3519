"""`arithmetic=`, against onnxruntime, PyTorch, and sums in hostile orders."""

import json
import random
from fractions import Fraction

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from oracles.plain_floats import Machine
from stress.switches import by_difference_bound

import exactnn
from exactnn.analysis.difference.arithmetic import Arithmetic
from exactnn.cli.main import run

TYPES = ["float32", "float16"]


@pytest.fixture(autouse=True)
def briefly():
    with by_difference_bound():
        yield


def verify(model, claim, domain, arithmetic="float32"):
    return exactnn.verify(model, claim, domain, arithmetic=arithmetic, workers=1)


def rounding(model, domain, arithmetic="float32"):
    return verify(model, "y0 < 10^30", domain, arithmetic).rounding.upper


def chain(shape, *steps, dtype="f4"):
    """Each step is an operator, its further inputs, and perhaps attributes. "x" is the model's input."""
    nodes, stored, last = [], [], "x"
    for number, (kind, *rest) in enumerate(steps):
        attributes, names = rest.pop() if rest and isinstance(rest[-1], dict) else {}, [last]
        for k, value in enumerate(rest):
            names.append(value if isinstance(value, str) else f"w{number}_{k}")
            stored += (
                [] if isinstance(value, str) else [numpy_helper.from_array(np.array(value, dtype), names[-1])]
            )
        nodes.append(helper.make_node(kind, names, [last := f"v{number}"], **attributes))
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    ends = [[helper.make_tensor_value_info(name, kind, own)] for name, own in (("x", shape), (last, None))]
    graph = helper.make_graph(nodes, "chain", *ends, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


@pytest.mark.parametrize("arithmetic", TYPES)
@pytest.mark.parametrize("scale", [1, 2**-13, 2**-64], ids=["plain", "small", "tiny"])
def test_hostile_orders_stay_within_the_bound(arithmetic, scale):
    r, numbers = random.Random(0), np.random.default_rng(0)
    layers = [
        (numbers.normal(size=size) * scale, numbers.normal(size=size[0]) * scale) for size in ((5, 3), (2, 5))
    ]
    network = exactnn.dense(layers, exactnn.activations.leaky_relu("1/10"))
    for point in numbers.normal(size=(2, 3)):
        point = [*map(Fraction, point)]
        bound, exact = rounding(network, [(x, x) for x in point], arithmetic), network(point)
        runs = (Machine(r, arithmetic).run(network, point) for _ in range(8))
        assert max(abs(a - b) for own in runs for a, b in zip(own, exact)) <= bound < 0.2


@pytest.mark.parametrize(("arithmetic", "unit"), [("float32", 2.0**-24), ("float16", 2.0**-11)])
def test_the_worst_order_nearly_reaches_the_bound(arithmetic, unit):
    """From the left, each of 40 terms of half a unit in the last place is lost."""
    network, ones = exactnn.dense([([[1024] + [1024 * unit] * 40], None)]), [(1, 1)] * 41
    result = exactnn.verify(network, "y > 1024", ones, arithmetic=arithmetic, workers=1, timeout=60)
    assert result.verdict == "refuted" and result.counterexample.output == (1024,)
    assert 40 * 1024 * unit == result.rounding.lower < result.rounding.upper < 1.2 * result.rounding.lower
    assert exactnn.check(result, workers=1).verdict == "refuted"


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


HIDDEN = {  # each cancels within what the loader merges into one layer
    "shift": ([1, 1], ("Add", 4096), ("Sub", 4096)),
    "two Gemms": ([1, 1], ("Gemm", [[4097, 4096]]), ("Gemm", [[1], [-1]])),
    "batch norm": ([1, 1], ("BatchNormalization", [1], [4096], [4096], [1], {"epsilon": 0.0})),
    "alpha and beta": ([1, 1], ("Gemm", [[3]], [4096], {"alpha": 0.7, "beta": 2.0}), ("Sub", 8192)),
    "residual": ([1, 2], ("Gemm", [[-1, 0], [2**-12, -1]], "x"), ("Mul", 2**12)),
    "sum": ([1, 1], ("Sum", 4096, "x", -4096)),
    "image": (
        [1, 1, 4, 4],
        ("Sub", 0.5),
        ("Div", 0.3),
        ("Conv", normal(2, 1, 3, 3), normal(2), {"pads": [1] * 4}),
        ("BatchNormalization", [0.5, 2], [1, -1], [0.3, 0.1], [0.7, 1.5]),
        ("Relu",),
        ("MaxPool", {"kernel_shape": [2, 2]}),
        ("AveragePool", {"kernel_shape": [3, 3]}),
        ("Flatten",),
        ("MatMul", normal(2, 2)),
        ("Add", normal(2)),
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_onnxruntime_stays_within_the_bound(name):
    runtime, model = pytest.importorskip("onnxruntime"), chain(*HIDDEN[name])
    network, result = exactnn.load(model), verify(model, "y0 < 100", (0.5, 0.625))
    assert (
        result.verdict == "proved" and result.rounding.upper < 0.1 and exactnn.check(result, workers=1).valid
    )
    for level in "ORT_DISABLE_ALL", "ORT_ENABLE_ALL":
        options = runtime.SessionOptions()
        options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = runtime.InferenceSession(model.SerializeToString(), options)
        for x in np.random.default_rng(0).uniform(0.5, 0.625, (8, *HIDDEN[name][0])).astype("f4"):
            computed, exact = (
                session.run(None, {"x": x})[0].ravel(),
                network([*map(Fraction, x.astype(float).flat)]),
            )
            assert max(abs(Fraction(float(a)) - b) for a, b in zip(computed, exact)) <= result.rounding.upper


@pytest.mark.parametrize("arithmetic", TYPES)
def test_pytorch_stays_within_the_bound(arithmetic):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn, dtype = torch.nn, getattr(torch, arithmetic)
    module = nn.Sequential(
        nn.Linear(3, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 6), nn.Linear(6, 1)
    ).eval()
    module[1].running_mean += 3
    module[1].bias.data += 3
    bound, x = rounding(module, (-1, 1), arithmetic), torch.rand(2000, 3, dtype=torch.float64) * 2 - 1
    with torch.no_grad():
        exact = module.double()(x)
        worst = float((module.to(dtype)(x.to(dtype)).double() - exact).abs().max())
    assert worst <= bound < 2000 * worst


def test_a_claim_that_holds_only_over_the_reals(tmp_path, capsys):
    path, proof = tmp_path / "model.onnx", tmp_path / "proof.json"
    onnx.save(chain(*HIDDEN["shift"]), path)
    command = ["verify", str(path), "--claim", "y <= x + 1/100000", "--domain", "0:1", "--workers", "1"]
    assert run(command) == 0
    capsys.readouterr()
    assert run([*command, "--arithmetic", "float32", "--json", "--evidence", str(proof)]) == 1
    answer = json.loads(capsys.readouterr().out)
    assert answer["verdict"] == "refuted" and Fraction(answer["rounding"]["upper"]) >= Fraction(1, 2**12)
    assert answer["counterexample"]["float32_violates"] in (True, None)
    assert "by an execution in float32" in exactnn.check(proof, path, workers=1).text()


def test_a_counterexample_on_its_own_is_about_floats(tmp_path):
    witness = verify(chain(*HIDDEN["shift"]), "y <= x + 1/100000", (0, 1)).counterexample
    assert "refutes, by an execution in float32" in exactnn.check(witness, workers=1).text()
    for name in ("a.txt", "a.py", "a.smt2"):
        with pytest.raises(exactnn.UnsupportedError):
            exactnn.save_evidence(witness, tmp_path / name)
    assert not [*tmp_path.iterdir()]


def test_evidence_is_tied_to_the_stored_operators(tmp_path):
    path, proof = tmp_path / "model.onnx", tmp_path / "proof.json"
    onnx.save(chain(*HIDDEN["shift"]), path)
    verify(exactnn.dense([([[1]], None)]), "y <= x + 1/100000", (0, 1)).save(proof)
    assert exactnn.check(proof, workers=1).valid and not exactnn.check(proof, path, workers=1).valid


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data["claim"].update(type="float16"),
        lambda data: data["proof"].update(rounding="1/1000000000"),
        lambda data: data["proof"].update(rounding=1),
        lambda data: data["proof"].update(trees=[]),
    ],
    ids=["type", "less rounding", "more rounding", "no tree"],
)
def test_damaged_certificates_are_invalid(damage, tmp_path):
    path, network = tmp_path / "proof.json", exactnn.dense([([[1, 2], [3, -1]], None), ([[1, 1]], None)])
    verify(network, "y < 5.001 or x0 < 0", (-1, 1)).save(path)
    assert exactnn.check(path, network, workers=1).valid
    damage(data := json.loads(path.read_text()))
    path.write_text(json.dumps(data))
    assert not exactnn.check(path, workers=1).valid


def test_an_overflow_leaves_the_claim_unknown():
    model = chain([1, 1], ("Mul", 1000), ("Div", 1000))
    assert verify(model, "y < 101", (0, 100)).verdict == "proved"
    result = verify(model, "y < 101", (0, 100), "float16")
    assert (result.verdict, result.reason, result.to_json()["rounding"]["upper"]) == (
        "unknown",
        "overflow",
        "oo",
    )


def test_an_overflow_counts_even_where_its_weight_is_zero(monkeypatch):
    """In float16 the input 100,000 is infinite, and 0 times that is NaN."""
    sparse = exactnn.dense([(np.diag([1.0] * 299 + [0.0]), None)])
    assert verify(sparse, "y299 < 1", [(0, 1)] * 299 + [(0, 10**5)], "float16").verdict == "unknown"
    monkeypatch.setattr(Arithmetic, "unless_overflowing", lambda _, error, size: error)
    forged = verify(exactnn.dense([([[0]], [1])]), "y < 2", (0, 10**5), "float16")
    assert "only bounded by inf" in exactnn.check(forged, workers=1).reason


def test_a_product_less_itself_may_be_fused():
    """A fused multiply-add of 3, x and −3x leaves the rounding of 3x."""
    x = np.float32(0.7)
    left = abs(3 * float(x) - float(3 * x))
    assert 0 < left <= rounding(chain([1, 1], ("Mul", 3), ("Sub", "v0")), (0.5, 1)) < 1e-4


def test_ready_made_claims_and_logits(tmp_path):
    onnx.save(chain([1, 2], ("Gemm", [[1, -1], [2, 1]]), ("Softmax",)), path := tmp_path / "model.onnx")
    logits = exactnn.load(path, logits=True)
    results = [
        verify(logits, exactnn.robust([1, 1], "1/4"), None),
        verify([logits] * 2, exactnn.equivalent("1e-4"), (0, 1)),
    ]
    assert all(r.verdict == exactnn.check(r, logits, workers=1).verdict == "proved" for r in results)
    assert verify(logits, exactnn.monotone(0, 0), (0, 1)).verdict != "proved"
    with pytest.raises(exactnn.UnsupportedError, match="softmax"):
        verify(path, "y0 > y1", (1, 2))


@pytest.mark.parametrize(
    ("model", "domain", "words"),
    [
        (chain([1, 1], ("Tanh",)), (0, 1), r"\(Tanh\) has no bound"),
        (chain([1, 1], ("HardSigmoid",)), (0, 1), "HardSigmoid"),
        (chain([1, 1], ("Mul", "x")), (0, 1), "two values"),
        (chain([1, 1], ("Relu",), dtype="f2"), (0, 1), "narrower"),
        (chain([1, 1], ("Cast", {"to": 10}), ("Cast", {"to": 1})), (0, 1), "narrower"),
        (chain([1, 1], ("Relu",)), None, "unbounded"),
    ],
)
def test_refusals_name_their_cause(model, domain, words):
    with pytest.raises(exactnn.UnsupportedError, match=words):
        verify(model, "y < 2", domain)


def test_computed_constants_and_merged_models_are_refused():
    model = chain([1, 1], ("Add", "sum"), ("Add", 1))
    model.graph.node.insert(0, helper.make_node("Add", ["w1_0", "w1_0"], ["sum"]))
    with pytest.raises(exactnn.UnsupportedError, match="computes a constant"):
        verify(model, "y < 9", (0, 1))
    with pytest.raises(exactnn.UnsupportedError, match="merged"):
        verify(exactnn.load(chain(*HIDDEN["shift"])), "y < 9", (0, 1))
