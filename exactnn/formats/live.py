"""Networks from live models: PyTorch modules and scikit-learn MLPs. Neither library is needed otherwise."""

import copy
import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from exactnn.errors import InputError, UnsupportedError
from exactnn.network.activations import relu, smooth
from exactnn.network.graph import Network
from exactnn.network.operations import Operation, Softmax
from exactnn.network.signal import Signal


def from_live_model(model: Any, input_shape: Sequence[int] | None, example: Any) -> Network:
    if _is_a(model, "torch", "nn.Module"):
        from exactnn.formats.pytorch import from_torch

        return from_torch(model, input_shape, example)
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
