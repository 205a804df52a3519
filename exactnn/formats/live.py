"""Networks from live models: PyTorch modules and scikit-learn MLPs. Neither library is needed otherwise."""

import copy
import io
import sys
import warnings
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.files import printable
from exactnn.network.activations import relu, smooth
from exactnn.network.graph import Network
from exactnn.network.operations import Operation, Softmax
from exactnn.network.signal import Signal

_SINGLE_ATTRIBUTES = ("LeakyRelu", "HardSigmoid", "Elu", "Selu", "Celu", "BatchNormalization")


def from_live_model(model: Any, input_shape: Sequence[int] | None, example: Any) -> Network:
    if _is_a(model, "torch", "nn.Module"):
        return _from_torch(model, input_shape, example)
    if _is_a(model, "onnx", "ModelProto"):
        from exactnn.formats.onnx.reader import from_model

        return from_model(copy.deepcopy(model), None, input_shape)
    *scalers, last = (
        [step for _, step in model.steps] if _is_a(model, "sklearn.pipeline", "Pipeline") else [model]
    )
    if any(_is_a(last, "sklearn.neural_network", name) for name in ("MLPClassifier", "MLPRegressor")):
        return _from_sklearn(scalers, last)
    raise InputError(
        f"A {type(last).__name__} is no network; give a file's path, a torch.nn.Module or a scikit-learn MLP."
    )


def _is_a(model: Any, module: str, name: str) -> bool:
    """A model of a library that was never imported cannot exist."""
    return module in sys.modules and isinstance(model, attrgetter(name)(sys.modules[module]))


def _from_torch(module: Any, input_shape: Sequence[int] | None, example: Any) -> Network:
    import onnx
    import torch

    from exactnn.formats.onnx.reader import from_model

    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)
    wide = torch.float64 if dtype == torch.float64 else torch.float32  # holds half floats exactly
    shapes = [(1, *shape) for shape in _sample_shapes(module, input_shape, example)]
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(record=True) as raised, torch.random.fork_rng(devices=[]):
            warnings.simplefilter("always")
            twin = copy.deepcopy(module).to("cpu", wide).eval()
            # Folding would merge batch normalisation into rounded weights.
            samples = tuple(torch.zeros(shape, dtype=wide) for shape in shapes)
            torch.onnx.export(twin, samples, file, dynamo=False, do_constant_folding=False, opset_version=20)
            if any(issubclass(warning.category, torch.jit.TracerWarning) for warning in raised):
                # A trace follows one branch. Tensors without data fail if that choice depends on the input.
                with torch.device("meta"):
                    twin.to("meta")(*(sample.to("meta") for sample in samples))
    except Exception as error:  # the module's own code runs here, and may raise anything
        raise InputError(
            f"PyTorch cannot export the module for inputs of shape {shapes} ({printable(str(error))[:200]}); "
            "give the `input_shape` of one sample, and use torch.where for branches on the input."
        ) from error
    model = onnx.load_model_from_string(file.getvalue())
    if len(model.graph.input) < len(shapes):
        raise InputError("The module ignores one of its inputs; leave that one out.")
    network = from_model(model)
    if wide == torch.float64 and any(node.op_type in _SINGLE_ATTRIBUTES for node in model.graph.node):
        return network.annotated("Slopes, alphas and epsilons of the module are read as float32 numbers.")
    return network


def _sample_shapes(module: Any, input_shape: Sequence[int] | None, example: Any) -> list[Sequence[int]]:
    import torch

    if input_shape is not None:
        return [np.ravel(input_shape).tolist()]
    if example is not None:
        shapes = [tuple(np.shape(part)) for part in (example if isinstance(example, tuple) else [example])]
        return [shape[1:] or shape for shape in shapes]
    first = next((part for part in module.modules() if list(part.parameters(recurse=False))), None)
    if not isinstance(first, torch.nn.Linear):
        raise InputError(
            "The module does not start with a Linear layer; give `input_shape`, like (1, 28, 28)."
        )
    return [(first.in_features,)]


def _from_sklearn(scalers: list[Any], mlp: Any) -> Network:
    """The outputs are a regressor's predictions, or the probabilities of a classifier's last layer."""
    if not hasattr(mlp, "coefs_"):
        raise InputError("The MLP has no weights yet; fit it first.")
    signal = x = Signal.input(len(mlp.coefs_[0]))
    for scaler in scalers:
        signal = _scaled(signal, scaler)
    names = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    for name, weights, bias in zip(names, mlp.coefs_, mlp.intercepts_):
        signal = signal.affine(weights.T, bias)
        exact: dict[str, Operation] = {"relu": relu, "softmax": Softmax((len(bias),))}
        if name != "identity":
            signal = signal.apply(exact.get(name) or smooth("sigmoid" if name == "logistic" else name))
    return Network(x, signal)


def _scaled(x: Signal, scaler: Any) -> Signal:
    if _is_a(scaler, "sklearn.preprocessing", "StandardScaler"):
        return (x - (scaler.mean_ if scaler.with_mean else 0)) / (scaler.scale_ if scaler.with_std else 1)
    if _is_a(scaler, "sklearn.preprocessing", "MinMaxScaler") and not scaler.clip:
        return x * scaler.scale_ + scaler.min_
    raise UnsupportedError(f"The pipeline step {scaler!r:.40} is not read; load the MLP alone.")
