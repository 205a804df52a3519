"""Networks from live PyTorch modules, by tracing a copy to ONNX."""

import copy
import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn.utils.parametrize import is_parametrized
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from exactnn.errors import InputError
from exactnn.formats.files import printable
from exactnn.formats.onnx.reader import from_model
from exactnn.formats.traceable import require_traceable
from exactnn.network.graph import Network

_SINGLE_ATTRIBUTES = ("LeakyRelu", "HardSigmoid", "Elu", "Selu", "Celu", "BatchNormalization")
_COMPUTED = "Normalised or parametrised weights are read as the floats that PyTorch computes for them."


def from_torch(module: Any, input_shape: Sequence[int] | None, example: Any) -> Network:
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)
    wide = torch.float64 if dtype == torch.float64 else torch.float32  # holds half floats exactly
    shapes = [(1, *shape) for shape in _sample_shapes(module, input_shape, example)]
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(record=True) as raised, torch.random.fork_rng(devices=[]):
            warnings.simplefilter("always")
            twin = _copied(module).eval()
            notes = [_COMPUTED] if _fix_computed_weights(twin) else []
            twin.to("cpu", wide)
            # Folding would merge batch normalisation into rounded weights.
            samples = tuple(torch.zeros(shape, dtype=wide) for shape in shapes)
            require_traceable(twin, samples)
            with _Exportable():
                torch.onnx.export(
                    twin, samples, file, dynamo=False, do_constant_folding=False, opset_version=20
                )
            if any(issubclass(warning.category, torch.jit.TracerWarning) for warning in raised):
                # A trace follows one branch. Tensors without data fail if that choice depends on the input.
                with torch.device("meta"):
                    twin.to("meta")(*(sample.to("meta") for sample in samples))
    except InputError:
        raise
    except Exception as error:  # the module's own code runs here, and may raise anything
        raise InputError(
            f"PyTorch cannot export the module for inputs of shape {shapes} ({printable(str(error))[:200]}); "
            "give the `input_shape` of one sample, and use torch.where for branches on the input."
        ) from error
    model = onnx.load_model_from_string(file.getvalue())
    if len(model.graph.input) < len(shapes):
        raise InputError("The module ignores one of its inputs; leave that one out.")
    if wide == torch.float64 and any(node.op_type in _SINGLE_ATTRIBUTES for node in model.graph.node):
        notes.append("Slopes, alphas and epsilons of the module are read as float32 numbers.")
    return from_model(model).annotated(*notes)


def _copied(module: Any) -> Any:
    """Pruning and normalising hooks leave tensors on a module that PyTorch copies only without their history."""
    tensors = [t for part in module.modules() for t in vars(part).values() if isinstance(t, torch.Tensor)]
    return copy.deepcopy(module, {id(t): t.detach().clone() for t in tensors if not t.is_leaf})


def _fix_computed_weights(twin: Any) -> bool:
    """Store the weights that weight_norm, spectral_norm and other parametrisations compute, if there are any."""
    found = False
    for part in list(twin.modules()):
        for key, hook in list(part._forward_pre_hooks.items()):
            if isinstance(hook, WeightNorm | SpectralNorm):
                hook.remove(part)
                del part._forward_pre_hooks[key]
                found = True
        # remove_parametrizations would change the class, which the copy shares with the user's module.
        for name in list(part.parametrizations) if is_parametrized(part) else []:
            part.parametrizations[name] = _Stored(getattr(part, name))
            found = True
    return found


class _Stored(torch.nn.Module):
    def __init__(self, value: torch.Tensor) -> None:
        super().__init__()
        self.value = torch.nn.Parameter(value.detach().clone())

    def forward(self) -> torch.Tensor:
        return self.value


class _Exportable(torch.overrides.TorchFunctionMode):
    """Spells out `threshold`, which the exporter refuses."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_threshold = func in (torch.nn.functional.threshold, torch.threshold)
        return (_threshold if is_threshold else func)(*args, **kwargs or {})


def _threshold(input: torch.Tensor, threshold: float, value: float, inplace: bool = False) -> torch.Tensor:
    return (input.masked_fill_ if inplace else input.masked_fill)(input <= threshold, value)


def _sample_shapes(module: Any, input_shape: Sequence[int] | None, example: Any) -> list[Sequence[int]]:
    if input_shape is not None:
        return [input_shape]
    if example is not None:
        shapes = [tuple(np.shape(part)) for part in (example if isinstance(example, tuple) else [example])]
        return [shape[1:] or shape for shape in shapes]
    first = next((part for part in module.modules() if list(part.parameters(recurse=False))), None)
    if not isinstance(first, torch.nn.Linear):
        raise InputError(
            "The module does not start with a Linear layer; give `input_shape`, like (1, 28, 28)."
        )
    return [(first.in_features,)]
