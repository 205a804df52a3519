"""Running an ONNX graph on tensors whose entries are signals."""

import copy
import graphlib
import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from flint import fmpq
from onnx import external_data_helper, numpy_helper

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.formats.files import naming, printable
from exactnn.formats.limits import MAX_STORED, MAX_WEIGHTS, check_shape, check_weights
from exactnn.formats.models.onnx.operators import casts, indexing, recurrent, reductions, resizing  # noqa: F401
from exactnn.formats.models.onnx.table import OPERATORS, Step, operator
from exactnn.formats.models.onnx.tensor import Tensor, check_growth, is_integer, scalar, weighted_sum
from exactnn.network.activations import absolute, clip
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import run_starts
from exactnn.numbers.rational import check_digits, to_fraction

# A node that fails leaves its error in place of its values. It is raised only if an output needs them.
Scope = MutableMapping[str, Tensor | InputError]

_WRAPPING = ("Add", "Sub", "Mul", "Neg", "Abs", "Einsum", "ScatterElements", "ScatterND")
_INTERPOLATING = ("Resize", "Upsample")
_PASSES = 3  # nodes through which a weight may go: stored, multiplied, normalised
_NODE_COST = 300  # in weights, of a node in a local function: a few nested calls can stand for a vast graph
_MAX_CALLS = 50  # nested
_IDENTITY = clip()
_STANDARD = ("", "ai.onnx")
# What NumPy and onnx raise when shapes, types or attributes do not fit together.
_MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, onnx.checker.ValidationError)

operator("If")(
    lambda step, condition, then_branch, else_branch: (then_branch if scalar(condition) else else_branch)()
)


@dataclass(frozen=True)
class _Frame:
    """The model or local function that nodes belong to: its opset, its attributes, and the calls that led to it."""

    opset: int
    attributes: Mapping[str, Any] = field(default_factory=dict)
    calls: tuple[str, ...] = ()


class Interpreter:
    """Adjacent affine maps merge into one layer, unless the nodes are kept `apart`."""

    def __init__(self, model: onnx.ModelProto, folder: Path | None, apart: bool = False) -> None:
        self.model, self.folder, self.apart = model, folder, apart
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        if len(self.functions) < len(model.functions):
            raise InputError("Two local functions have one name; export the model again.")
        self.notes: list[str] = []
        self.types: set[str] = set()
        self.weights = 0

    @property
    def arithmetic(self) -> str:
        """The coarsest type in which a runtime computes the nodes. Attributes are always float32."""
        return next((name for name in ("bfloat16", "float16") if name in self.types), "float32")

    def outputs(self, inputs: Scope) -> list[Tensor]:
        """Nodes that cannot be read are taken out of the model, since no output needs them."""
        graph = self.model.graph
        outputs = self._graph(graph, inputs, _Frame(_opset(self.model.opset_import)))
        for index, node in reversed(list(enumerate(graph.node))):
            if not any(isinstance(inputs.get(name), Tensor) for name in node.output):
                del graph.node[index]
        return outputs

    def _graph(self, graph: onnx.GraphProto, scope: Scope, frame: _Frame) -> list[Tensor]:
        first: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {}
        for stored in (*graph.initializer, *graph.sparse_initializer):
            name = stored.name if isinstance(stored, onnx.TensorProto) else stored.values.name
            with naming(f"Tensor {name!r}"):
                scope[name] = self._stored(stored)
                if first.setdefault(name, stored) is not stored and first[name] != stored:
                    raise InputError("Two different tensors have this name; export the model again.")
        return self._run(graph.node, [value.name for value in graph.output], scope, frame)

    def _run(
        self, nodes: Sequence[onnx.NodeProto], outputs: Iterable[str], scope: Scope, frame: _Frame
    ) -> list[Tensor]:
        own = scope.maps[0] if isinstance(scope, ChainMap) else scope
        for node in in_order(nodes):
            for name in filter(own.__contains__, filter(None, node.output)):
                raise InputError(
                    f"A node makes {name!r}, which is an input or weight; export the model again."
                )
            scope.update(zip(node.output, self._results(node, scope, frame)))
        return [_look_up(scope, name) for name in outputs]

    def _results(self, node: onnx.NodeProto, scope: Scope, frame: _Frame) -> list[Tensor | InputError]:
        name = str(node.name or next(iter(node.output), ""))
        subject = f"Node {name!r} ({printable(str(node.op_type))})"
        self._spend(_NODE_COST * bool(frame.calls))
        try:
            inputs = [_look_up(scope, key) if key else None for key in node.input]
            with naming(subject):
                results = self._operate(node, name, inputs, scope, frame)
        except LimitError:
            raise
        except InputError as error:
            return [error] * len(node.output)
        rest = UnsupportedError(
            f"{subject}: Its further outputs are not read; export the model without them."
        )
        return [*results, *[rest] * len(node.output)]

    def _operate(
        self, node: onnx.NodeProto, name: str, inputs: list[Any], scope: Scope, frame: _Frame
    ) -> list[Tensor]:
        key = str(node.op_type) if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
        function = self.functions.get((node.domain, node.op_type, node.overload))
        if function and (key in OPERATORS or onnx.defs.has(str(node.op_type), str(node.domain))):
            raise UnsupportedError("A local function has the name of this operator; rename the function.")
        if not function and key not in OPERATORS:
            raise UnsupportedError(f"This operator is not supported; {_advice(str(node.op_type))}.")
        if key in _WRAPPING and any(map(_may_wrap, inputs)):
            raise UnsupportedError("Arithmetic on short integers may wrap around; dequantise them first.")
        while inputs and inputs[-1] is None:
            inputs.pop()
        try:
            attributes = self._attributes(node.attribute, scope, frame)
            if function:
                return self._call(function, name, inputs, attributes, frame)
            if node.domain in _STANDARD and not frame.opset:
                raise InputError("The model lacks its opset; export or download it again.")
            # An output of Split that has no name still takes its part.
            outputs = len([output for output in node.output if output or key == "Split"])
            step = Step("/".join([*frame.calls, name]), frame.opset, outputs, self.notes)
            with np.errstate(all="ignore"):
                results = OPERATORS[key].read(step, *inputs, **attributes)
            if self.apart and key in _INTERPOLATING:
                results = _blurred(results, inputs[0])
            results = results if isinstance(results, list) else [results]
            return [self._finished(result, inputs) for result in results]
        except InputError:
            raise
        except _MISFITS as error:
            raise InputError(
                f"Its inputs or attributes do not fit ({_line(error)}); export it again."
            ) from None

    def _call(
        self,
        function: onnx.FunctionProto,
        name: str,
        inputs: list[Tensor | None],
        attributes: dict[str, Any],
        caller: _Frame,
    ) -> list[Tensor]:
        if len(caller.calls) >= _MAX_CALLS:
            raise LimitError(f"Local functions call each other more than {_MAX_CALLS} deep; inline them.")
        opset = _opset(function.opset_import) or caller.opset
        defaults = self._attributes(function.attribute_proto, {}, caller)
        if len(inputs) > len(function.input) or attributes.keys() - {*function.attribute, *defaults}:
            raise InputError("It has an input or attribute that its function lacks; export the model again.")
        scope: Scope = {key: x for key, x in zip(function.input, inputs) if x}
        nodes = [_without(node, set(function.input) - scope.keys()) for node in function.node]
        frame = _Frame(opset, defaults | attributes, (*caller.calls, name))
        return self._run(nodes, function.output, scope, frame)

    def _spend(self, weights: int) -> None:
        self.weights += weights
        check_weights(self.weights // _PASSES)

    def _count(self, result: Tensor, inputs: list[Tensor]) -> None:
        """Keep the work so far within the limits. Each node may be small, and yet double what it is given."""
        if inputs:
            check_growth(result.shape, *(x.array for x in inputs))
        made = [result.array]
        if result.source is not None:
            check_shape(result.shape)
            inherited = {id(array) for x in inputs for array in _stored_arrays(x)}
            made += [array for array in _stored_arrays(result) if id(array) not in inherited]
        self._spend(sum(array.size for array in made))
        for array in made:
            if array.dtype == object:
                distinct = array.flat[run_starts(array.ravel())]
                check_digits(max(map(fmpq.height_bits, distinct), default=0) * 3 // 10)

    def _finished(self, result: Tensor, inputs: list[Any]) -> Tensor:
        """Of the first input's type, unless the operator gave one."""
        self._count(result, [x for x in inputs if x])
        dtype = inputs[0].dtype if result.dtype is None else result.dtype
        self.types.add(dtype.name)
        if self.apart and result.source is not None and result.array.min(initial=0) >= 0:
            result = result.apply(_IDENTITY, "identity")
        if dtype.kind not in "iub" or result.source is not None:
            return replace(result, dtype=dtype)
        array = result.array
        if array.dtype == object:
            array = np.array([int(to_fraction(value)) for value in array.flat]).reshape(array.shape)
        return Tensor(array.astype(np.int64).astype(dtype).astype(np.int64), dtype=dtype)

    def _attributes(
        self, given: Sequence[onnx.AttributeProto], scope: Scope, frame: _Frame
    ) -> dict[str, Any]:
        """One that refers to an attribute that its function was not given is left out."""
        for name, count in Counter(attribute.name for attribute in given).items():
            if count > 1:
                raise InputError(f"It has the attribute {name!r} twice; export the model again.")
        return {
            a.name: frame.attributes[a.ref_attr_name] if a.ref_attr_name else self._attribute(a, scope, frame)
            for a in given
            if a.name != "consumed_inputs" and a.ref_attr_name in ("", *frame.attributes)
        }

    def _attribute(self, attribute: onnx.AttributeProto, scope: Scope, frame: _Frame) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if value is None:
            raise InputError(f"Its attribute {attribute.name!r} has no type; export the model again.")
        if isinstance(value, onnx.GraphProto):
            return lambda: self._graph(value, ChainMap({}, scope), frame)
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self._stored(value)
        return value.decode() if isinstance(value, bytes) else value

    def _stored(self, stored: onnx.TensorProto | onnx.SparseTensorProto) -> Tensor:
        if isinstance(stored, onnx.TensorProto):
            return self._constant(stored)
        check_shape(stored.dims, MAX_WEIGHTS)
        self._spend(size := math.prod(stored.dims))
        values, places = self._constant(stored.values), self._constant(stored.indices).array
        array = np.zeros(size, values.array.dtype)
        try:  # by coordinates, or by positions in row-major order
            coordinates = places.T if places.ndim == 2 else np.unravel_index(places, stored.dims)
            places = np.ravel_multi_index(tuple(coordinates), stored.dims)
            array[places] = values.array.reshape(np.unique(places).shape)
        except _MISFITS:
            raise InputError("Its sparse indices do not fit its shape or values; export it again.") from None
        return replace(values, array=array.reshape(stored.dims))

    def _constant(self, stored: onnx.TensorProto) -> Tensor:
        check_shape(stored.dims, MAX_STORED)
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
        if array.dtype == np.uint64 and array.max(initial=0) >= 2**63:
            raise UnsupportedError("It holds integers of more than 63 bits; store them as floats.")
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


def _stored_arrays(x: Tensor) -> list[Array]:
    if x.source is None:
        return []
    parts = [part for matrix in (x.source.bias, *x.source.weights.values()) for part in matrix.parts]
    scales = [part.scale for part in parts if isinstance(part, Convolution) and part.scale is not None]
    return [part.stored_values for part in parts] + scales


def _blurred(y: Tensor, x: Tensor) -> Tensor:
    """y + Σ|x| − Σ|x|, which rounds as much as weights do that a runtime works out from positions in floats."""
    size = weighted_sum(x.apply(absolute, "size").reshape(-1), np.ones(()), 1)
    return y + size.apply(_IDENTITY, "more") - size.apply(_IDENTITY, "less")


def _opset(imports: Sequence[onnx.OperatorSetIdProto]) -> int:
    """The version of the standard operators, or 0 if there is none."""
    versions = sorted({entry.version for entry in imports if entry.domain in _STANDARD})
    if len(versions) > 1:
        raise InputError(f"It imports the standard operators in the opsets {versions}; keep one of them.")
    return max(versions, default=0)


def _without(node: onnx.NodeProto, absent: set[str]) -> onnx.NodeProto:
    """The node without the optional inputs that its function was not given."""
    other = copy.copy(node)
    other.input[:] = ["" if name in absent else name for name in node.input]
    return other


def in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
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
    """For the operators that onnxruntime's quantisers and optimiser leave behind."""
    if op_type.startswith("DynamicQuantize"):
        return "its scale depends on the input, so use quantize_static with QuantFormat.QDQ"
    if op_type.startswith(("QLinear", "QGemm", "MatMulNBits", "MatMulIntegerToFloat")):
        return "quantise with quant_format=QuantFormat.QDQ, which writes standard operators"
    if op_type.startswith("Fused"):
        return "give the model as it was before onnxruntime optimised it"
    return "docs/reference/formats.md lists those that are"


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
