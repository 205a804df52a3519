"""Networks from live models: PyTorch modules and scikit-learn MLPs. Neither library is needed otherwise."""

import copy
import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from exactnn.errors import InputError
from exactnn.network.graph import Network


def from_live_model(model: Any, input_shape: Sequence[int] | None, example: Any) -> Network:
    if is_a(model, "torch", "nn.Module"):
        from exactnn.formats.models.pytorch.reader import from_torch

        return from_torch(model, input_shape, example)
    if is_a(model, "onnx", "ModelProto"):
        from exactnn.formats.models.onnx.reader import from_model

        return from_model(copy.deepcopy(model), None, input_shape)
    if is_a(model, "sklearn.base", "BaseEstimator"):
        from exactnn.formats.models.scikit.estimators import from_sklearn

        return from_sklearn(model)
    raise InputError(
        f"A {type(model).__name__} is no network; give a file's path, a torch.nn.Module or a scikit-learn MLP."
    )


def is_a(model: object, module: str, name: str) -> bool:
    """A model of a library that was never imported cannot exist."""
    return module in sys.modules and isinstance(model, attrgetter(name)(sys.modules[module]))
