"""A model with a layer for each stored operator. `load` merges adjacent affine maps, but a runtime rounds each."""

from __future__ import annotations

import copy
import io
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.files import extension, naming, printable, read_bytes
from exactnn.formats.models.live import is_a
from exactnn.formats.models.loading import load
from exactnn.formats.models.nnet import RAW, RAW_BY_DEFAULT
from exactnn.network.graph import Network
from exactnn.network.logits import without_final_squashing

if TYPE_CHECKING:
    import onnx
    import torch

AS_STORED = "In floats, each operator counts as the model stores it."
AS_IT_STANDS = "In floats, each layer of this network counts as one sum, whatever it was merged from."


def as_stored(subject: Any, arithmetic: str) -> Network:
    """The same function as `load(subject)`, from anything that that takes. It has no `path`."""
    network = load(subject)
    path = network.path or network.logits_of
    if path and extension(path) == ".onnx":
        import onnx

        with naming(repr(path.name)):
            return _apart(onnx.load_model_from_string(read_bytes(path)), path.parent, network, arithmetic)
    if is_a(subject, "onnx", "ModelProto"):
        return _apart(copy.deepcopy(subject), None, network, arithmetic)
    if is_a(subject, "torch", "nn.Module"):
        return _apart(_exported(subject, network), None, network, arithmetic)
    if {AS_STORED, AS_IT_STANDS} & {*network.notes} and not network.path:
        return network
    if network.input_tensors or not isinstance(subject, Network | str | os.PathLike):
        raise UnsupportedError(
            "This model's operators were merged when it was read, and `arithmetic=` needs them as they are "
            "stored; give an ONNX file or model, or the PyTorch module itself."
        )
    if {RAW, RAW_BY_DEFAULT} & {*network.notes}:
        raise UnsupportedError(
            "An .nnet file does not say how its scaling is computed; use normalized units."
        )
    plain = network.annotated(AS_IT_STANDS)
    plain.path = None
    return plain


def _apart(model: onnx.ModelProto, folder: Path | None, merged: Network, arithmetic: str) -> Network:
    from exactnn.formats.models.onnx.reader import from_model
    from exactnn.formats.models.onnx.stored import with_operators_apart

    with_operators_apart(model, folder, arithmetic)
    shapes = [shape for _, shape in merged.input_tensors]
    stored = from_model(model, folder, shapes[0] if len(shapes) == 1 and not merged.whole_batch else None)
    if merged.is_piecewise_linear:
        stored = without_final_squashing(stored)
        point = np.random.default_rng(0).integers(-64, 64, merged.inputs) / 64
        if stored.inputs != merged.inputs or stored(point) != merged(point):
            raise InputError("The model is not the one that was loaded; load it again.")
    stored = stored.shaped(merged.input_tensors, merged.output_tensors)
    return stored.annotated(AS_STORED, classes=merged.classes)


def _exported(module: torch.nn.Module, network: Network) -> onnx.ModelProto:
    """Traced without folding. The caller compares the result with the module's own reading."""
    import onnx
    import torch

    dtype = next((tensor.dtype for tensor in module.parameters()), torch.float32)
    example = tuple(torch.zeros(shape, dtype=dtype) for _, shape in network.input_tensors)
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(copy.deepcopy(module), example, file, dynamo=False, do_constant_folding=False)
    except Exception as error:  # the module's own code runs here, and may raise anything
        raise UnsupportedError(
            f"PyTorch cannot list the module's operators ({printable(str(error))[:160]}); give an ONNX file of it."
        ) from error
    return onnx.load_model_from_string(file.getvalue())
