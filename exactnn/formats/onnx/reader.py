"""From an ONNX model to a network: run the graph on tensors whose entries are signals."""

import graphlib
import math
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from flint import fmpq
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.exact.rational import check_digits, to_fraction
from exactnn.formats.files import naming, printable, read_bytes
from exactnn.formats.limits import MAX_WEIGHTS, check_shape, check_weights
from exactnn.formats.onnx import casts, indexing, recurrent, reductions, resizing  # noqa: F401 (fill the table)
from exactnn.formats.onnx.table import OPERATORS, Step, operator
from exactnn.formats.onnx.tensor import Tensor, check_growth, is_integer, scalar
from exactnn.formats.onnx.writer import NOTE_KEY
from exactnn.network.graph import Network
from exactnn.network.signal import Signal

# A node that fails leaves its error in place of its values. It is raised only if an output needs them.
Scope = MutableMapping[str, Tensor | InputError]

_WRAPPING = ("Add", "Sub", "Mul", "Neg", "Abs", "Einsum", "ScatterElements", "ScatterND")
_PASSES = 3  # nodes through which a weight may go: stored, multiplied, normalised
_STANDARD = ("", "ai.onnx")
# What NumPy and onnx raise when shapes, types or attributes do not fit together.
_MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, onnx.checker.ValidationError)

operator("If")(
    lambda step, condition, then_branch, else_branch: (then_branch if scalar(condition) else else_branch)()
)


def read_onnx(path: Path, input_shape: Sequence[int] | None = None) -> Network:
    content = read_bytes(path)
    with naming(repr(path.name)):
        try:
            model = onnx.load_model_from_string(content)
        except DecodeError:
            raise InputError("This is not a whole ONNX model; export or download it again.") from None
        return from_model(model, path.parent, input_shape)


def from_model(
    model: onnx.ModelProto, folder: Path | None = None, input_shape: Sequence[int] | None = None
) -> Network:
    """Side files are looked for in the folder."""
    graph = model.graph
    opsets = [entry.version for entry in model.opset_import if entry.domain in _STANDARD]
    stored = {weights.name for weights in graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    if not (inputs and graph.output and opsets):
        raise InputError("The model lacks its inputs, outputs or opset; export or download it again.")
    if input_shape is not None and len(inputs) > 1:
        raise InputError("`input_shape` is for models with one input; export this one with fixed shapes.")
    sizes = [_input_shape(value, input_shape) for value in inputs]
    check_shape([sum(map(math.prod, sizes))])
    x, start, scope = Signal.input(sum(map(math.prod, sizes))), 0, dict[str, Tensor | InputError]()
    for value, shape in zip(inputs, sizes):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        scope[value.name] = Tensor(start + np.arange(math.prod(shape)).reshape(shape), x, dtype)
        start += math.prod(shape)
    reader = _Reader(opsets[0], folder)
    outputs = reader.run(graph, scope)
    notes = [str(entry.value) for entry in model.metadata_props if str(entry.key).startswith(NOTE_KEY)]
    result = Signal.concatenate([output.signal for output in outputs])
    return Network(x, result, [*map(printable, notes), *reader.notes])


def _input_shape(value: onnx.ValueInfoProto, given: Sequence[int] | None) -> list[int]:
    """An open first axis is the batch, of which one sample is read. So is a fixed one, given a sample's shape."""
    kind, types = value.type.tensor_type, onnx.TensorProto
    if kind.elem_type not in (types.FLOAT, types.DOUBLE, types.FLOAT16, types.BFLOAT16):
        raise UnsupportedError(f"The input {value.name!r} is not a tensor of floats; export it as one.")
    shape = [max(axis.dim_value, 0) for axis in kind.shape.dim]
    if given is not None:
        asked = [1, *given] if len(given) == len(shape) - 1 else list(given)
        fits = len(asked) == len(shape) and all(size in (0, wish) for size, wish in zip(shape[1:], asked[1:]))
        if min(given, default=1) < 1 or (kind.HasField("shape") and not fits):
            declared = ", ".join(str(size or "any") for size in shape)
            raise InputError(
                f"The input shape {list(given)} does not fit the model's [{declared}]; correct it."
            )
        shape = asked
    elif not kind.HasField("shape") or 0 in shape[1:]:
        raise InputError(f"The input {value.name!r} has no fixed shape; give `input_shape` or export it so.")
    shape = [size or 1 for size in shape]
    check_shape(shape)
    return shape


class _Reader:
    def __init__(self, opset: int, folder: Path | None) -> None:
        self.opset, self.folder = opset, folder
        self.notes: list[str] = []
        self.weights = 0

    def run(self, graph: onnx.GraphProto, scope: Scope) -> list[Tensor]:
        for stored in graph.initializer:
            with naming(f"Tensor {stored.name!r}"):
                scope[stored.name] = self._constant(stored)
        for node in _in_order(graph.node):
            scope.update(zip(node.output, self._results(node, scope)))
        return [_look_up(scope, value.name) for value in graph.output]

    def _results(self, node: onnx.NodeProto, scope: Scope) -> list[Tensor | InputError]:
        name = str(node.name or next(iter(node.output), ""))
        subject = f"Node {name!r} ({printable(str(node.op_type))})"
        try:
            inputs = [_look_up(scope, key) if key else None for key in node.input]
            with naming(subject):
                results = self._operate(node, name, inputs, scope)
        except LimitError:
            raise
        except InputError as error:
            return [error] * len(node.output)
        rest = UnsupportedError(
            f"{subject}: Its further outputs are not read; export the model without them."
        )
        return [*results, *[rest] * len(node.output)]

    def _operate(self, node: onnx.NodeProto, name: str, inputs: list[Any], scope: Scope) -> list[Tensor]:
        if node.domain not in _STANDARD or node.op_type not in OPERATORS:
            raise UnsupportedError(f"This operator is not supported; {_advice(str(node.op_type))}.")
        if node.op_type in _WRAPPING and any(map(_may_wrap, inputs)):
            raise UnsupportedError("Arithmetic on short integers may wrap around; dequantise them first.")
        step = Step(name, self.opset, len([key for key in node.output if key]), self.notes)
        while inputs and inputs[-1] is None:
            inputs.pop()
        try:
            attributes = {
                a.name: self._attribute(a, scope) for a in node.attribute if a.name != "consumed_inputs"
            }
            with np.errstate(all="ignore"):
                results = OPERATORS[node.op_type].read(step, *inputs, **attributes)
            results = results if isinstance(results, list) else [results]
            return [self._finished(result, inputs) for result in results]
        except InputError:
            raise
        except _MISFITS as error:
            raise InputError(
                f"Its inputs or attributes do not fit ({_line(error)}); export it again."
            ) from None

    def _count(self, result: Tensor, inputs: list[Tensor]) -> None:
        """Keep the work so far within the limits. Each node may be small, and yet double what it is given."""
        if inputs:
            check_growth(result.shape, *(x.array for x in inputs))
        made = [result.array]
        if result.source is not None:
            check_shape(result.shape)
            inherited = {id(m) for x in inputs if x.source is not None for m in x.source.weights.values()}
            matrices = [result.source.bias, *result.source.weights.values()]
            made += [matrix.values for matrix in matrices if id(matrix) not in inherited]
        self.weights += sum(array.size for array in made)
        check_weights(self.weights // _PASSES)
        for array in made:
            if array.dtype == object:
                check_digits(max(map(fmpq.height_bits, array.flat), default=0) * 3 // 10)

    def _finished(self, result: Tensor, inputs: list[Any]) -> Tensor:
        """Of the first input's type, unless the operator gave one."""
        self._count(result, [x for x in inputs if x])
        dtype = inputs[0].dtype if result.dtype is None else result.dtype
        if dtype.kind not in "iub" or result.source is not None:
            return replace(result, dtype=dtype)
        array = result.array
        if array.dtype == object:
            array = np.array([int(to_fraction(value)) for value in array.flat]).reshape(array.shape)
        return Tensor(array.astype(np.int64).astype(dtype).astype(np.int64), dtype=dtype)

    def _attribute(self, attribute: onnx.AttributeProto, scope: Scope) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return lambda: self.run(value, ChainMap({}, scope))
        if isinstance(value, onnx.TensorProto):
            return self._constant(value)
        return value.decode() if isinstance(value, bytes) else value

    def _constant(self, stored: onnx.TensorProto) -> Tensor:
        check_shape(stored.dims, MAX_WEIGHTS)
        try:
            if external_data_helper.uses_external_data(stored):
                self._read_side_file(stored)
            array = numpy_helper.to_array(stored)
        except InputError:
            raise
        except (*_MISFITS, OSError) as error:
            raise InputError(f"Its data cannot be read ({_line(error)}); export the model again.") from None
        if array.dtype.kind in "OSUc":
            raise UnsupportedError("It holds text or complex numbers; export a model over the reals.")
        whole = is_integer(array.dtype) or array.dtype == bool
        with np.errstate(invalid="ignore"):
            return Tensor(array.astype(np.int64 if whole else np.float64), dtype=array.dtype)

    def _read_side_file(self, stored: onnx.TensorProto) -> None:
        location = next((entry.value for entry in stored.external_data if entry.key == "location"), "")
        folder = self.folder and self.folder.resolve()
        if not folder or not (path := (folder / location).resolve()).is_relative_to(folder):
            raise InputError(f"Its side file {location!r} lies outside the model's folder; put it inside.")
        if not path.is_file():
            raise InputError(f"Its side file {location!r} is missing; copy it next to the model.")
        external_data_helper.load_external_data_for_tensor(stored, str(folder))
        stored.data_location = onnx.TensorProto.DEFAULT


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Each node after those that make its inputs. Runtimes do not insist that a file lists them so."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    if len(makers) < sum(bool(name) for node in nodes for name in node.output):
        raise InputError("Two nodes make a value of one name; export the model again.")
    needs = {i: [makers[name] for name in node.input if name in makers] for i, node in enumerate(nodes)}
    if all(maker < index for index in needs for maker in needs[index]):
        return list(nodes)
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        node = nodes[error.args[1][0]]
        raise InputError(
            f"Node {node.name or node.output[0]!r} lies on a cycle; a network has none."
        ) from None


def _advice(op_type: str) -> str:
    """For the operators that onnxruntime's quantisers and optimiser, and PyTorch's weight_norm, leave behind."""
    if op_type.startswith("DynamicQuantize"):
        return "its scale depends on the input, so use quantize_static with QuantFormat.QDQ"
    if op_type.startswith(("QLinear", "QGemm", "MatMulNBits", "MatMulIntegerToFloat")):
        return "quantise with quant_format=QuantFormat.QDQ, which writes standard operators"
    if op_type.startswith("Fused"):
        return "give the model as it was before onnxruntime optimised it"
    if op_type == "ReduceL2":
        return "if it comes from weight_norm, remove that before exporting, or load the live module"
    return "docs/formats.md lists those that are"


def _may_wrap(x: Tensor | None) -> bool:
    return x is not None and x.source is not None and is_integer(x.dtype) and x.dtype.itemsize < 4


def _look_up(scope: Scope, name: str) -> Tensor:
    if name not in scope:
        raise InputError(f"No node makes the value {name!r}; export the model again.")
    value = scope[name]
    if isinstance(value, InputError):
        raise value
    return value


def _line(error: Exception) -> str:
    return printable(str(error))[:160]
