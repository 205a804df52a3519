"""The operator cases that ship in the onnx package, and the table in the manual."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
from formats.models.onnx_helpers import flat, in_floats, whole
from onnx import numpy_helper

from exactnn import InputError, load
from exactnn.formats.models.onnx.interpreter import OPERATORS

# This case divides a partial window by the whole kernel. onnxruntime does not, and nor do we.
DISPUTED = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
# onnxruntime pads these as if they had no dilation, so they are refused.
CONTRADICTED = re.compile("pool_1d_dilations_same_.*onnxruntime gives")
# What may be refused in a case of one supported operator.
OUTSIDE = re.compile(
    "training mode|NaN or infinite|not a finite|no values|at least one output|text or complex"
    "|no rational value|A cast of|Quantising to|whole exponents|further outputs"
    "|tf_crop_and_resize|The reduction|is undefined|sorted=1|infinite constant|only with p = 1"
)


def as_network(case, inputs, varying):
    """With the first `varying` inputs as the network's, and the others as weights."""
    content = onnx.ModelProto()
    content.CopyFrom(case.model)
    graph = content.graph
    graph.initializer.extend(
        numpy_helper.from_array(a, x.name) for x, a in zip(graph.input[varying:], inputs[varying:])
    )
    if not varying:
        graph.input.append(onnx.helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1]))
    return whole(load(content))


def outputs_of(case, inputs):
    x = inputs[0] if inputs else np.zeros(0)
    if x.dtype.name in ("float16", "float32", "float64") and x.size and np.isfinite(x).all():
        try:
            return in_floats(as_network(case, inputs, 1), x)
        except InputError as error:
            if "depend" not in str(error):
                raise
    return in_floats(as_network(case, inputs, 0), [0])


def test_each_case_of_a_supported_operator_agrees_or_is_refused_for_a_reason():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    agreed, wrong = set(), []
    for case in cases:
        node, *others = case.model.graph.node
        if (
            others
            or (name := f"{node.domain}.{node.op_type}".lstrip(".")) not in OPERATORS
            or case.name in DISPUTED
        ):
            continue
        inputs, outputs = (
            [numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else a for a in side]
            for side in case.data_sets[0]
        )
        if not all(isinstance(a, np.ndarray | np.generic) and a.size < 20_000 for a in inputs + outputs):
            continue
        if node.op_type == "TopK":
            del case.model.graph.output[1], outputs[1]
        try:
            got, expected = outputs_of(case, [np.asarray(a) for a in inputs]), flat(outputs)
        except InputError as error:
            if not (OUTSIDE.search(str(error)) or CONTRADICTED.search(f"{case.name} {error}")):
                wrong.append((case.name, str(error)))
            continue
        tolerance = 1e-2 if "16" in outputs[0].dtype.name else 1e-4
        if got.shape == expected.shape and np.allclose(got, expected, tolerance, tolerance):
            agreed.add(name)
        else:
            wrong.append((case.name, "differs"))
    assert wrong == []
    # The cases of these are about what is no real number, or have p > 1. Scaler has none.
    assert OPERATORS.keys() - agreed <= {"IsNaN", "IsInf", "LpPool", "GlobalLpPool", "ai.onnx.ml.Scaler"}


def test_the_manual_lists_every_operator_under_its_kind():
    manual = (Path(__file__).parents[3] / "docs/reference/formats.md").read_text(encoding="utf-8")
    for kind in {operator.kind for operator in OPERATORS.values()}:
        names = sorted(name for name, operator in OPERATORS.items() if operator.kind == kind)
        assert f"| {kind} | {', '.join(names)} |" in manual
