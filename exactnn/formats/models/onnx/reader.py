"""From an ONNX model to a network."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.formats.files import naming, printable, read_bytes
from exactnn.formats.limits import check_maps, check_shape
from exactnn.formats.models.onnx.batches import one_sample
from exactnn.formats.models.onnx.interpreter import Interpreter, Scope
from exactnn.formats.models.onnx.runtime import compare_with_onnxruntime
from exactnn.formats.models.onnx.tensor import Tensor
from exactnn.formats.models.onnx.writer import CLASS_KEY, NOTE_KEY
from exactnn.network.graph import Network
from exactnn.network.signal import Signal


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
    """Side files are looked for in the folder. The model is changed in reading it."""
    graph = model.graph
    stored = {weights.name for weights in (*graph.initializer, *(s.values for s in graph.sparse_initializer))}
    inputs = [value for value in graph.input if value.name not in stored]
    if not (inputs and graph.output and model.opset_import):
        raise InputError("The model lacks its inputs, outputs or opset; export or download it again.")
    if input_shape is not None and len(inputs) > 1:
        raise InputError("`input_shape` is for models with one input; export this one with fixed shapes.")
    shapes = [_input_shape(value, input_shape) for value in inputs]
    fixed = [axis.dim_value for axis in inputs[0].type.tensor_type.shape.dim[:1] if axis.dim_value > 0]
    if input_shape is None:
        try:
            whole = _network(model, folder, inputs, shapes)
        except LimitError as error:
            if len(inputs) > 1 or len(shapes[0]) < 2 or shapes[0][0] == 1:
                raise
            raise LimitError(
                f"{error} If its first axis is a batch, give the input shape of one sample."
            ) from None
        network = one_sample(whole) or whole
    elif fixed in ([], [1], shapes[0][:1]):
        network = _network(model, folder, inputs, shapes)
    else:
        network = _rebatched(model, folder, inputs[0], shapes[0], *fixed)
    return network.annotated(classes=_metadata(model, CLASS_KEY))


def _rebatched(
    model: onnx.ModelProto, folder: Path | None, value: onnx.ValueInfoProto, shape: list[int], batch: int
) -> Network:
    """The model on a smaller or larger batch than the one that it fixes."""
    try:
        single = one_sample(_network(model, folder, [value], [[batch, *shape[1:]]]))
    except LimitError:
        note = f"The model's fixed batch of {batch} is too large to read, so its graph is run on {shape[0]}."
        return _network(model, folder, [value], [shape]).annotated(note)
    if single is None:
        raise InputError(
            f"The first axis of its input, of size {batch}, is no batch of samples that are treated alike and "
            "alone; leave out the input shape."
        )
    return single if shape[0] == 1 else _network(model, folder, [value], [shape])


def _network(
    model: onnx.ModelProto, folder: Path | None, inputs: list[onnx.ValueInfoProto], shapes: list[list[int]]
) -> Network:
    network = _interpreted(interpreter := Interpreter(model, folder), inputs, shapes)
    check_maps(network)
    try:
        compare_with_onnxruntime(model, network, interpreter.arithmetic)
    except UnsupportedError:
        # Merged layers hide the rounding in sums such as x + (q - x), so judge by a layer for each node.
        apart = _interpreted(Interpreter(model, folder, apart=True), inputs, shapes)
        compare_with_onnxruntime(model, apart, interpreter.arithmetic)
    return network


def _interpreted(
    interpreter: Interpreter, inputs: list[onnx.ValueInfoProto], shapes: list[list[int]]
) -> Network:
    for shape in shapes:
        check_shape(shape)
    check_shape([size := sum(map(math.prod, shapes))])
    x, start = Signal.input(size), 0
    scope: Scope = {}
    for value, shape in zip(inputs, shapes):
        if value.name in scope:
            raise InputError(f"Two inputs have the name {value.name!r}; export the model again.")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        scope[value.name] = Tensor(start + np.arange(math.prod(shape)).reshape(shape), x, dtype)
        start += math.prod(shape)
    model, outputs = interpreter.model, interpreter.outputs(scope)
    result = Signal.concatenate([output.signal for output in outputs])
    return Network(x, result, [*_metadata(model, NOTE_KEY), *interpreter.notes]).shaped(
        tuple((value.name, tuple(shape)) for value, shape in zip(inputs, shapes)),
        tuple((value.name, output.shape) for value, output in zip(model.graph.output, outputs)),
    )


def _metadata(model: onnx.ModelProto, key: str) -> tuple[str, ...]:
    entries = model.metadata_props
    return tuple(printable(str(entry.value)) for entry in entries if str(entry.key).startswith(key))


def _input_shape(value: onnx.ValueInfoProto, given: Sequence[int] | None) -> list[int]:
    """An open first axis is the batch, of which one sample is read. The given shape may leave the batch out."""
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
    return [size or 1 for size in shape]
