"""An ONNX model rewritten so that no two of its operators merge when it is read.

A LeakyRelu of slope 1 is the identity, and a layer; one follows each operator that rounds.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from exactnn.errors import UnsupportedError
from exactnn.formats.files import printable
from exactnn.formats.models.onnx.interpreter import in_order
from exactnn.numbers.floats import Array

_RESHAPES = {"Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"}
# These hand on each entry at most once, so that nothing can cancel unseen.
_MOVES = _RESHAPES | {"Identity", "Dropout", "Slice", "Split", "Cast"}
_COPIES = {"Concat", "Gather", "Pad", "Expand", "Tile", "DepthToSpace", "SpaceToDepth"}
_PRODUCTS, _CONVOLUTIONS = {"Gemm", "MatMul", "Mul"}, {"Conv", "ConvTranspose"}
_SUMS = _PRODUCTS | _CONVOLUTIONS | {"Add", "Sub", "Div", "Neg", "Sum", "BatchNormalization"}
_POOLS = {"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"}
_UNITS = {"Relu", "LeakyRelu", "PRelu", "Clip", "Abs"}
_MAXIMA = {"Max", "Min", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"}
_SQUASHINGS = {"Softmax", "LogSoftmax", "Sigmoid"}  # read, so that a final one can be left out
_COVERED = _MOVES | _COPIES | _SUMS | _POOLS | _UNITS | _MAXIMA | _SQUASHINGS
_SHAPES = {"Shape", "Size"}
# Their second input is a shape, or positions.
_TAKE_POSITIONS = (_MOVES | _COPIES | _POOLS | {"ReduceMax", "ReduceMin"}) - {"Concat"}
_FLOATS: dict[int, int] = {TensorProto.FLOAT16: 16, TensorProto.FLOAT: 32, TensorProto.DOUBLE: 64}
_SPARE_ROUNDINGS = 8  # of the four layers of a batch normalisation


def with_operators_apart(model: onnx.ModelProto, folder: Path | None, arithmetic: str) -> None:
    """Changes the model. Refuses what the bound on floats does not cover."""
    nodes = _Rewriting(model, folder, arithmetic).nodes
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(nodes)


class _Rewriting:
    def __init__(self, model: onnx.ModelProto, folder: Path | None, arithmetic: str) -> None:
        graph, self.folder, self.limits = model.graph, folder, np.finfo(arithmetic)
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.nodes: list[onnx.NodeProto] = []
        known = {*self.stored, *(sparse.values.name for sparse in graph.sparse_initializer)}
        inputs = [value for value in graph.input if value.name not in known]
        self.varying, self.computed = {value.name for value in inputs}, dict[str, onnx.NodeProto]()
        self.readers = defaultdict[str, list[str]](list)
        for value in inputs:
            if _FLOATS.get(value.type.tensor_type.elem_type, 0) < self.limits.bits:
                raise UnsupportedError(f"The input {value.name!r} is of a narrower type than {arithmetic}.")
        nodes = _needed(graph)
        for node in nodes:
            for name in node.input:
                self.readers[name].append(node.op_type)
        for node in nodes:
            if self.varying.isdisjoint(node.input) or node.op_type in _SHAPES:
                self._keep_constant(node)
            else:
                self._rewrite(node)
                self.varying.update(node.output)

    def _keep_constant(self, node: onnx.NodeProto) -> None:
        """A runtime computes constants in floats, and the reader exactly; so they may only be moved."""
        self.nodes.append(node)
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            self.stored[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in self.stored:
            self.stored[node.output[0]] = self.stored[node.input[0]]
        elif node.domain or node.op_type not in _MOVES | _COPIES | _SHAPES | {"Constant", "ConstantOfShape"}:
            self.computed |= dict.fromkeys(node.output, node)
        elif maker := self._maker_of_data(node):
            self.computed |= dict.fromkeys(node.output, maker)

    def _maker_of_data(self, node: onnx.NodeProto) -> onnx.NodeProto | None:
        """The node that computes one of its values, if any does. Shapes and positions are integers."""
        if node.op_type in _SHAPES | {"ConstantOfShape"}:
            return None
        data = node.input[:1] if node.op_type in _TAKE_POSITIONS else node.input
        data = [*data, *node.input[2:3]] if node.op_type == "Pad" else data
        return next((self.computed[name] for name in data if name in self.computed), None)

    def _require_covered(self, node: onnx.NodeProto, given: dict[str, int]) -> None:
        kind = node.op_type
        if kind not in _COVERED or node.domain not in ("", "ai.onnx"):
            raise _refusal(node, "docs/reference/deployment.md lists the operators that have one")
        if maker := self._maker_of_data(node):
            raise _refusal(maker, "it computes a constant, so store its result in the model")
        if kind == "Cast" and _FLOATS.get(given["to"], 0) < self.limits.bits:
            raise _refusal(node, "it casts to a narrower type")
        if kind in _PRODUCTS and self.varying.issuperset(node.input[:2]):
            raise _refusal(node, "it multiplies two values that depend on the input")
        if kind == "Div":
            divisors = np.abs(self._values(node, 1))
            if not ((self.limits.tiny <= divisors) & (divisors <= self.limits.max)).all():
                raise _refusal(node, "its divisor is no normal number of the type")
        if kind in _CONVOLUTIONS and not self.varying.isdisjoint(node.input[2:]):
            raise _refusal(node, "its bias depends on the input")

    def _rewrite(self, node: onnx.NodeProto) -> None:
        kind, given = node.op_type, {a.name: helper.get_attribute_value(a) for a in node.attribute}
        self._require_covered(node, given)
        has_varying_bias = not self.varying.isdisjoint(node.input[2:])
        if kind == "Gemm" and (has_varying_bias or given.get("alpha", 1) != 1 or given.get("beta", 1) != 1):
            self._finish(node, self._general_gemm(node, given))
        elif kind == "BatchNormalization":
            self._finish(node, self._normalisation(node, given))
        elif kind == "Sum":
            self._finish(node, self._sum(node))
        elif kind == "Sub" and self.varying.issuperset(node.input):
            # A product less itself is not 0 if one of the two is fused, so the weights must not cancel.
            copy = self._add(node, "Identity", node.input[1:])
            self._finish(node, self._add(node, kind, [node.input[0], copy], **given))
        elif kind in _MOVES | _UNITS | _SQUASHINGS or self._is_last_of_a_layer(node):
            self.nodes.append(node)
        else:
            self._finish(node, self._add(node, kind, node.input, **given))

    def _is_last_of_a_layer(self, node: onnx.NodeProto) -> bool:
        """Its result is only an output, or the argument of one activation; or it is a layer already."""
        readers = self.readers[node.output[0]]
        is_argument = len(readers) == 1 and readers[0] in _UNITS - {"Clip"} | _SQUASHINGS
        return is_argument or not readers or node.op_type in ("MaxPool", "GlobalMaxPool")

    def _add(self, node: onnx.NodeProto, kind: str, inputs: Sequence[str], **attributes: object) -> str:
        """An operator and the layer that follows it. Gives the name of the result."""
        name = f"{node.name or node.output[0]}#{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}'"], f"{name}'", **attributes))  # type: ignore[arg-type]
        self.nodes.append(helper.make_node("LeakyRelu", [f"{name}'"], [name], name, alpha=1.0))
        return name

    def _finish(self, node: onnx.NodeProto, result: str) -> None:
        self.nodes.append(helper.make_node("Identity", [result], node.output[:1]))

    def _constant(self, values: Array) -> str:
        name = f"constant#{len(self.nodes)}"
        self.nodes.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values)))
        return name

    def _values(self, node: onnx.NodeProto, position: int) -> Array:
        if node.input[position] not in self.stored:
            raise _refusal(node, "one of its parameters is not stored as a tensor")
        return numpy_helper.to_array(self.stored[node.input[position]], str(self.folder or ""))

    def _sum(self, node: onnx.NodeProto) -> str:
        """Two at a time, starting from one that varies, so that no constants are added on their own."""
        terms = sorted(node.input, key=lambda name: name not in self.varying)
        return reduce(lambda total, term: self._add(node, "Add", [total, term]), terms)

    def _general_gemm(self, node: onnx.NodeProto, given: dict[str, float]) -> str:
        alpha, beta = (self._constant(np.array(given.pop(name, 1), np.float32)) for name in ("alpha", "beta"))
        if self.varying.isdisjoint(node.input[:2]):
            raise _refusal(node, "it multiplies two constants")
        product = self._add(node, "Gemm", node.input[:2], **given)
        result = self._add(node, "Mul", [product, alpha])
        if not any(node.input[2:]):
            return result
        zeros = self._add(node, "Mul", [product, self._constant(np.zeros((), np.float32))])
        addend = self._add(node, "Mul", [self._add(node, "Add", [zeros, node.input[2]]), beta])
        return self._add(node, "Add", [result, addend])

    def _normalisation(self, node: onnx.NodeProto, given: dict[str, float]) -> str:
        """As four: less the mean, over the deviation, times the scale, plus the shift."""
        x, scale, shift, mean, variance = node.input
        variances, epsilon = self._values(node, 4), given.pop("epsilon", float(np.float32(1e-5)))
        terms = np.broadcast_arrays(variances.astype(float), epsilon)
        lost, total = sum(np.where(own < self.limits.tiny, own, 0) for own in terms), sum(terms)
        is_kept = (lost <= _SPARE_ROUNDINGS * float(self.limits.eps) / 2 * total) & (np.min(terms, 0) >= 0)
        if not (is_kept & (total < float(self.limits.max) / 2)).all() or x not in self.varying:
            raise _refusal(node, "its variance may underflow or overflow")
        zero, one = (self._constant(make(variances)) for make in (np.zeros_like, np.ones_like))
        for parameters, own in (
            ((one, zero, mean, one), 0.0),
            ((one, zero, zero, variance), epsilon),
            ((scale, zero, zero, one), 0.0),
            ((one, shift, zero, one), 0.0),
        ):
            x = self._add(node, "BatchNormalization", [x, *parameters], **given, epsilon=own)
        return x


def _needed(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Copies of the nodes that an output depends on, in order."""
    wanted, nodes = {value.name for value in graph.output}, []
    for node in reversed(in_order(graph.node)):
        if not wanted.isdisjoint(filter(None, node.output)):
            if any(attribute.HasField("g") for attribute in node.attribute):
                raise _refusal(node, "it has a subgraph")
            wanted.update(node.input)
            nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
    return nodes[::-1]


def _refusal(node: onnx.NodeProto, reason: str) -> UnsupportedError:
    name = printable(str(node.name or node.output[0]))
    return UnsupportedError(
        f"Node {name!r} ({printable(str(node.op_type))}) has no bound in floats; {reason}."
    )
