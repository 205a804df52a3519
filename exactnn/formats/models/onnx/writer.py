"""From a network to an ONNX model whose real-valued function is the same."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.files import naming
from exactnn.formats.limits import MAX_WEIGHTS, check_weights
from exactnn.formats.models.nnet import settled_notes
from exactnn.network import activations
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation, Grouped, Maximum, Product, Smooth, Softmax
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix, equal, nearest_floats, rationals
from exactnn.numbers.rational import nearest_float
from exactnn.numbers.structured import Composition, Structured, Sum
from exactnn.piecewise.piecewise import Piecewise

NOTE_KEY, CLASS_KEY = "exactnn.note", "exactnn.class"
ROUNDED = "Weights were rounded to floats when this network was written as ONNX."
_LARGE = 2**16  # entries, from which a sparse layer is not written as a Gemm

# For each smooth unit, its operator and the names of the attributes.
_PLAIN = ("Sigmoid", "Tanh", "Softplus", "Mish", "Gelu", "Cos", "Sin", "Exp", "Log", "Erf", "Sqrt")
_SMOOTH = {name.lower(): (name, ()) for name in _PLAIN} | {
    "elu": ("Elu", ("alpha",)),
    "selu": ("Selu", ("alpha", "gamma")),
}
_NAMED = {activations.relu: "Relu", activations.absolute: "Abs", activations.sign: "Sign"}
_OPERATORS: dict[Piecewise | Smooth, str] = {
    activation.functions[0]: name for activation, name in _NAMED.items()
}


def to_model(network: Network, round: bool = False) -> onnx.ModelProto:
    """In float32 if that holds every weight, and otherwise in float64. The first axis is the batch.

    onnxruntime has no convolution in float64, so there one is a product with its patches. Where those would be
    too many to read back, the network is rounded to float32 if it may be.
    """
    parts = [part for node in network.nodes for weights in node.weights.values() for part in weights.parts]
    sizes = (p.stored if isinstance(p, Convolution) or _is_sparse(p) else math.prod(p.shape) for p in parts)
    check_weights(sum(sizes) // 3)
    try:
        writer = _Writer(network, round)
    except InputError:
        # The product of the parts may be floats though a part is not, as where a mean is multiplied back.
        has_float_biases = all(node.bias.holds_floats for node in network.nodes)
        if not (network.is_structured and has_float_biases and network.cost <= MAX_WEIGHTS):
            raise
        return to_model(network.written, round)
    with np.errstate(over="ignore"):
        singles = {name: array.astype(np.float32) for name, array in writer.weights.items()}
    single = all((singles[name] == array).all() for name, array in writer.weights.items())
    if not single and (convolutions := [part for part in parts if isinstance(part, Convolution)]):
        if sum(map(_patch_products, convolutions)) <= MAX_WEIGHTS:
            writer = _Writer(network, round, by_patches=True)
        elif round:
            single = all(np.isfinite(array).all() for array in singles.values())
            writer.rounded |= single
    return _model(network, writer, np.dtype(np.float32 if single else np.float64))


def _model(network: Network, writer: _Writer, dtype: np.dtype) -> onnx.ModelProto:
    stored = {name: array.astype(dtype) for name, array in writer.weights.items()} | writer.indices
    ends = [
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), ["batch", size])]
        for name, size in ((INPUT, network.inputs), ("output", network.outputs))
    ]
    tensors = [numpy_helper.from_array(array, name) for name, array in stored.items()]
    graph = helper.make_graph(writer.nodes, "network", ends[0], ends[1], tensors)
    opset = 20 if any(node.op_type in ("Gelu", "Mish") for node in writer.nodes) else 17
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", opset)], producer_name="exactnn"
    )
    notes = [*settled_notes(network), *[ROUNDED] * writer.rounded]
    texts = {NOTE_KEY: notes, CLASS_KEY: list(network.classes)}
    helper.set_model_props(model, {f"{key}.{k}": text for key in texts for k, text in enumerate(texts[key])})
    return model


class _Writer:
    """Each method adds nodes, and returns the name of the value that they make."""

    def __init__(self, network: Network, may_round: bool, by_patches: bool = False) -> None:
        self.may_round, self.by_patches, self.rounded = may_round, by_patches, False
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, Array] = {}
        self.indices: dict[str, Array] = {}
        values = {INPUT: INPUT}
        for node in network.nodes:
            with naming(f"Node {node.name!r}"):
                values[node.name] = self.layer(node, values)
        self.nodes[-1].output[0] = "output"

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def number(self, values: object) -> str:
        exact = rationals(values)
        if exact.dtype == object:
            self._note_rounding(exact := nearest_floats(exact))
        self.weights[name := f"weights_{len(self.weights)}"] = exact
        return name

    def attribute(self, value: Fraction) -> float:
        """Attributes are always float32."""
        with np.errstate(over="ignore"):
            single = float(np.float32(nearest_float(value)))
        if single != value:
            self._note_rounding(single)
        return single

    def _note_rounding(self, nearest: Array | float) -> None:
        if not np.isfinite(nearest).all():
            raise InputError("One of its numbers is past the largest float; write .json.")
        if not self.may_round:
            raise InputError(
                "No float holds one of its numbers; write .json, or allow rounding with `round=True`."
            )
        self.rounded = True

    def gather(self, x: str, places: ArrayLike) -> str:
        return self.node("Gather", x, self.integers(places), axis=1)

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.integers([-1, *shape]))

    def integers(self, values: ArrayLike) -> str:
        self.indices[name := f"places_{len(self.indices)}"] = np.asarray(values, np.int64)
        return name

    def add(self, *terms: str) -> str:
        return reduce(lambda a, b: self.node("Add", a, b), terms)

    def layer(self, node: Node, values: dict[str, str]) -> str:
        (parent, edge), *others = node.weights.items()
        if isinstance(edge, Structured) or _is_sparse(edge):
            biases = [self.number(node.bias.to_exact().ravel())] if node.bias.nonzeros else []
            terms = [self._product(edge, values[parent]), *biases]
        else:
            terms = [self._gemm(edge, values[parent], self.number(node.bias.to_exact().ravel()))]
        z = self.add(*terms, *(self._product(weights, values[parent]) for parent, weights in others))
        if node.operation is None:
            return z
        first, result = len(self.nodes), self._operation(node, z)
        if len(self.nodes) == first + 1:
            self.nodes[first].name = node.name
        return result

    def _product(self, matrix: Matrix, x: str) -> str:
        if isinstance(matrix, Composition):
            return reduce(lambda y, factor: self._product(factor, y), reversed(matrix.operands), x)
        if isinstance(matrix, Sum):
            return self.add(*(self._product(term, x) for term in matrix.operands))
        if isinstance(matrix, Convolution):
            y = self._by_patches(matrix, x) if self.by_patches else self._convolution(matrix, x)
            return self.reshape(y, matrix.shape[0])
        return self._sparse(matrix, x) if _is_sparse(matrix) else self._gemm(matrix, x)

    def _gemm(self, matrix: Matrix, x: str, *bias: str) -> str:
        return self.node("Gemm", x, self.number(matrix.to_exact()), *bias, transB=1)

    def _sparse(self, matrix: Matrix, x: str) -> str:
        """Gather, multiply and sum; rows of about one length together, filled up with weights of 0."""
        lengths = np.diff(matrix.row_starts)
        columns, values = np.append(matrix.columns, 0), np.append(matrix.values, 0)

        def write(_: int, rows: list[int]) -> str:
            steps = np.arange(max(1, lengths[rows].max()))
            entries = np.where(steps < lengths[rows, None], matrix.row_starts[rows, None] + steps, -1)
            terms = self.node("Mul", self.gather(x, columns[entries]), self.number(values[entries]))
            return self.node("ReduceSum", terms, self.integers([2]), keepdims=0)

        return self._by_kind(np.frexp(lengths)[1].tolist(), write)

    def _by_patches(self, matrix: Convolution, x: str) -> str:
        """Gather what each tap reads, where place −1 is a zero that stands for the padding, and multiply."""
        windows, (groups, outputs, inputs, taps) = matrix.windows, matrix.kernel.shape
        channels = self.reshape(x, groups * inputs, math.prod(windows.inputs))
        images = self._padded(channels, np.array([[0], [1]]))
        read = self.node("Gather", images, self.integers(windows.reading.T), axis=2)
        patches = self.reshape(read, groups, inputs * taps, math.prod(windows.outputs))
        y = self.node("MatMul", self.number(matrix.kernel.reshape(groups, outputs, -1)), patches)
        if _is_mean(matrix):
            return self.node("Div", y, self.number(taps))
        return y if matrix.scale is None else self.node("Mul", y, self.number(matrix.scale[:, :, None]))

    def _convolution(self, matrix: Convolution, x: str) -> str:
        """What the operator's own padding cannot say, a Pad does: it also crops."""
        x = self.reshape(x, *matrix.input_shape[1:])
        windows, (groups, outputs, inputs, _) = matrix.windows, matrix.kernel.shape
        few, many = (windows.inputs, windows.outputs)[:: 1 if windows.transposed else -1]
        reach = np.subtract(few, 1) * windows.strides + np.subtract(windows.kernel, 1) * windows.dilations + 1
        margins = np.array([windows.before, reach - windows.before - many])
        pads, rest = margins.clip(0), margins.clip(max=0)
        sliding = {"kernel_shape": windows.kernel, "strides": windows.strides, "pads": pads.ravel().tolist()}
        if not windows.transposed:
            rest[1, -rest[1] < windows.strides] = 0  # too little for another window
            x = self._padded(x, rest)
        if _is_mean(matrix) and (pads < windows.kernel).all():
            return self.node("AveragePool", x, count_include_pad=1, **sliding)
        sliding |= {"dilations": windows.dilations, "group": groups}
        if windows.transposed:
            kernel = self.number(matrix.kernel.swapaxes(1, 2).reshape(-1, outputs, *windows.kernel))
            whole = self.node("ConvTranspose", x, kernel, **sliding | {"pads": [0] * pads.size})
            y = self._padded(self._padded(whole, -rest), -pads)
        else:
            kernel = self.number(matrix.kernel.reshape(-1, inputs, *windows.kernel))
            y = self.node("Conv", x, kernel, **sliding)
        if matrix.scale is None:
            return y
        return self.node("Mul", y, self.number(matrix.scale.reshape(-1, *[1] * len(few))))

    def _padded(self, x: str, margins: Array) -> str:
        pads = np.pad(margins, ((0, 0), (2, 0))).ravel()
        return self.node("Pad", x, self.integers(pads)) if pads.any() else x

    def _operation(self, node: Node, z: str) -> str:
        operation = node.operation
        if isinstance(operation, Activation):
            return self._activation(operation, z)
        if isinstance(operation, Product):
            halves = np.arange(2 * node.size).reshape(2, -1)
            return self.node("Mul", *(self.gather(z, half) for half in halves))
        if isinstance(operation, Maximum) or (isinstance(operation, Softmax) and operation.base is None):
            return self._grouped(operation, z)
        raise UnsupportedError("ONNX has no exact form of this operation; write .json.")

    def _grouped(self, operation: Grouped, z: str) -> str:
        if isinstance(operation, Softmax):
            if len(operation.sizes) == 1:
                return self.node("Softmax", z, axis=1)
            parts = [self.gather(z, range(group.start, group.stop)) for group in operation.groups]
            return self.node("Concat", *(self.node("Softmax", part, axis=1) for part in parts), axis=1)
        starts = operation.starts
        return self._by_kind(
            operation.sizes,
            lambda size, units: self.node("Max", *(self.gather(z, starts[units] + k) for k in range(size))),
        )

    def _by_kind(self, kinds: Sequence[Hashable], write: Callable[[Any, list[int]], str]) -> str:
        """Write the units of each kind together, and put them back in order."""
        members: dict[Hashable, list[int]] = {}
        for unit, kind in enumerate(kinds):
            members.setdefault(kind, []).append(unit)
        parts = [write(kind, units) for kind, units in members.items()]
        order = np.argsort(np.concatenate(list(members.values())))
        return parts[0] if len(parts) == 1 else self.gather(self.node("Concat", *parts, axis=1), order)

    def _activation(self, activation: Activation, z: str) -> str:
        functions = activation.functions
        slopes = {function: _leaky_slope(function) for function in set(functions)}
        if None not in slopes.values() and (len(slopes) > 1 or functions[0] not in _OPERATORS):
            return self.node("PRelu", z, self.number([slopes[function] for function in functions]))
        if len(slopes) == 1:
            return self._function(functions[0], z)
        return self._by_kind(
            functions, lambda function, units: self._function(function, self.gather(z, units))
        )

    def _function(self, function: Piecewise | Smooth, z: str) -> str:
        if isinstance(function, Smooth):
            return self._smooth(function, z)
        if function in _OPERATORS:
            return self.node(_OPERATORS[function], z)
        return self._linear(function, z) if function.is_linear else self._curved(function, z)

    def _smooth(self, function: Smooth, z: str) -> str:
        if function.name == "swish":
            scaled = reduce(lambda a, b: self.node("Mul", a, b), map(self.number, function.parameters), z)
            return self.node("Mul", z, self.node("Sigmoid", scaled))
        if function == Smooth("gelu_tanh"):
            return self.node("Gelu", z, approximate="tanh")
        operator, names = _SMOOTH.get(function.name, ("", ()))
        if not operator or len(names) < len(function.parameters):
            raise UnsupportedError(f"ONNX has no exact form of this {function.name} unit; write .json.")
        return self.node(operator, z, **dict(zip(names, map(self.attribute, function.parameters))))

    def _polynomial(self, coefficients: Sequence[Fraction], z: str) -> str:
        """By Horner's rule, and always of z's shape."""
        *lower, top = list(coefficients) + [Fraction(0)] * (2 - len(coefficients))
        value = self.number(top)
        for coefficient in reversed(lower):
            value = self.add(self.node("Mul", z, value), self.number(coefficient))
        return value

    def _linear(self, function: Piecewise, z: str) -> str:
        """The first line, plus at each breakpoint a ReLU for the change of slope and steps for the jumps."""
        lines, pieces = [piece.line for piece in function.pieces if piece.line], function.pieces
        if len(lines) == 3 and function.is_continuous and lines[0][0] == lines[2][0] == 0:
            ends = sorted(value for _, value in function.knots)
            return self.node("Clip", self._polynomial(lines[1][::-1], z), *map(self.number, ends))
        terms = [self._polynomial(lines[0][::-1], z)]
        for i, (point, value) in enumerate(function.knots):
            changes = (lines[i + 1][0] - lines[i][0], value - pieces[i](point), pieces[i + 1](point) - value)
            for operator, change in zip(("Relu", "GreaterOrEqual", "Greater"), changes):
                if change:
                    terms.append(self.node("Mul", self._beyond(operator, z, point), self.number(change)))
        return self.add(*terms)

    def _beyond(self, operator: str, z: str, point: Fraction) -> str:
        if operator == "Relu":
            return self.node("Relu", self.node("Sub", z, self.number(point)))
        return self.node("CastLike", self.node(operator, z, self.number(point)), z)

    def _curved(self, function: Piecewise, z: str) -> str:
        rational = all(isinstance(number, Fraction) for number in function.breakpoints + function.values)
        if not rational or any(piece.denominator != (1,) for piece in function.pieces):
            raise UnsupportedError(
                "A unit with a quotient or an irrational breakpoint is not written as ONNX; write .json."
            )
        result, *others = (self._polynomial(piece.numerator, z) for piece in function.pieces)
        for point, value, other in zip(function.breakpoints, function.values, others):
            result = self.node("Where", self.node("Equal", z, self.number(point)), self.number(value), result)
            result = self.node("Where", self.node("Greater", z, self.number(point)), other, result)
        return result


def _is_sparse(matrix: Matrix) -> bool:
    return math.prod(matrix.shape) > max(_LARGE, 16 * matrix.nonzeros)


def _patch_products(matrix: Convolution) -> int:
    return matrix.samples * matrix.stored * math.prod(matrix.windows.outputs)


def _is_mean(matrix: Convolution) -> bool:
    """Whether it averages each channel over whole windows."""
    windows, (groups, *channels, taps) = matrix.windows, matrix.kernel.shape
    if channels != [1, 1] or windows.transposed or max(windows.dilations) > 1 or matrix.scale is None:
        return False
    return bool((matrix.kernel == 1).all()) and equal(matrix.scale, rationals([[Fraction(1, taps)]] * groups))


def _leaky_slope(function: Piecewise | Smooth) -> Fraction | None:
    line = function.pieces[0].line if isinstance(function, Piecewise) else None
    return line[0] if line and function == activations.leaky_relu(line[0]).functions[0] else None
