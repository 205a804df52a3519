"""Checkpoints that branch and bound saved in 0.1.0."""

import json
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import exactnn
from exactnn.branching.tree.scheduler import Branching

STORED = Path(__file__).parent / "stored"


def convolution(path):
    """Large enough for its digest to be that of its formulas."""
    shapes = {"w": (6, 3, 3, 3), "b": (6,), "v": (864, 1)}
    arrays = {name: np.arange(np.prod(shape)).reshape(shape) ** 2 % 23 - 9 for name, shape in shapes.items()}
    steps = [("Conv", "xwb", "a"), ("Relu", "a", "r"), ("Flatten", "r", "f"), ("MatMul", "fv", "y")]
    graph = helper.make_graph(
        [helper.make_node(kind, [*inputs], [output]) for kind, inputs, output in steps],
        "convolution",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, 14, 14])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 1])],
        [numpy_helper.from_array(array.astype("f4"), name) for name, array in arrays.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def wide():
    weights = np.arange(20 * 16).reshape(16, 20) ** 2 % 23 - 9
    return exactnn.dense([(weights, 1), ([np.arange(16) % 5 - 2], 0)])


def test_the_range_of_a_convolution_keeps_its_best_points(tmp_path, monkeypatch):
    files = [Path(shutil.copy(path, tmp_path)) for path in STORED.glob("branching-range-v1.*")]
    monkeypatch.setattr(Branching, "is_settled", lambda self, total: True)
    model, state = convolution(tmp_path / "model.onnx"), tmp_path / "branching-range-v1"
    [(least, greatest)] = exactnn.output_range(model, (0, 1), checkpoint=state).outputs
    saved = {Fraction(json.loads(path.read_text())["total"][0][-1]) for path in files}
    assert saved == {-least.upper, greatest.lower}


def test_a_proof_goes_on_beside_the_old_file_which_decides_nothing(tmp_path):
    stored, top = (
        STORED / "branching-verify-v1.checkpoint",
        exactnn.output_range(wide(), (0, 1)).outputs[0].max,
    )
    state = Path(shutil.copy(stored, tmp_path))
    for _ in ("from the old file", "from the new one"):
        assert exactnn.check(
            exactnn.verify(wide(), f"y <= {top.exact}", (0, 1), certify=True, checkpoint=state)
        ).valid
    assert state.read_bytes() == stored.read_bytes()
    Path(f"{state}.2").unlink()
    assert exactnn.verify(wide(), f"y < {top.exact}", (0, 1), checkpoint=state).verdict == "refuted"
