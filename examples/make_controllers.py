"""Write controller.onnx, and controller-int8.onnx with its weights in 8 bits, beside this script.

The controller maps a pendulum's angle in [-1, 1] and speed in [-2, 2] to a torque. Its hidden layers are
random, and its last is fitted by least squares to a saturating feedback law.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTHS = (2, 12, 12)


def fitted_layers(random):
    states = random.uniform([-1, -2], [1, 2], (2000, 2))
    torques = -2 * np.tanh(np.sin(states[:, 0]) + 0.4 * states[:, 1])
    layers = [(random.normal(0, m**-0.5, (m, n)), random.normal(0, 0.5, n)) for m, n in pairwise(WIDTHS)]
    features = states
    for weights, bias in layers:
        features = np.maximum(features @ weights + bias, 0)
    last = np.linalg.lstsq(np.column_stack([features, np.ones(len(states))]), torques[:, None])[0]
    return [(weights.astype("f4"), bias.astype("f4")) for weights, bias in [*layers, (last[:-1], last[-1])]]


def model(layers, quantise):
    """A quantised layer holds integers from −127 to 127, and one scale."""
    nodes, constants, signal = [], {}, "state"
    for k, (weights, bias) in enumerate(layers):
        constants[f"bias{k}"] = bias
        if quantise:
            scale = np.abs(weights).max() / np.float32(127)
            constants |= {
                f"integers{k}": np.round(weights / scale).astype("i1"),
                f"scale{k}": np.array(scale),
            }
            nodes.append(helper.make_node("DequantizeLinear", [f"integers{k}", f"scale{k}"], [f"weights{k}"]))
        else:
            constants[f"weights{k}"] = weights
        total = "torque" if k == len(layers) - 1 else f"total{k}"
        nodes.append(helper.make_node("Gemm", [signal, f"weights{k}", f"bias{k}"], [total]))
        if total != "torque":
            nodes.append(helper.make_node("Relu", [total], [signal := f"hidden{k}"]))
    state = helper.make_tensor_value_info("state", onnx.TensorProto.FLOAT, [1, 2])
    torque = helper.make_tensor_value_info("torque", onnx.TensorProto.FLOAT, [1, 1])
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "controller", [state], [torque], tensors)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    layers = fitted_layers(np.random.default_rng(0))
    onnx.save(model(layers, quantise=False), Path(__file__).with_name("controller.onnx"))
    onnx.save(model(layers, quantise=True), Path(__file__).with_name("controller-int8.onnx"))
