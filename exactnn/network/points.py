"""The numbers of a point, however they are held."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def flattened(values: Any) -> NDArray[Any]:
    """In row-major order. Floats of arrays stay NumPy's, which are binary values; Python's own stay bare."""
    if hasattr(values, "detach"):  # a PyTorch tensor, perhaps of a float type that NumPy lacks
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    if hasattr(values, "__array__"):
        return np.asarray(values).ravel()
    entries = [values]
    if _holds_several(values):
        entries = [
            entry for part in values for entry in (flattened(part) if _holds_several(part) else [part])
        ]
    return np.fromiter(entries, object, len(entries))


def _holds_several(value: Any) -> bool:
    return hasattr(value, "__array__") or (isinstance(value, Sequence) and not isinstance(value, str | bytes))
