"""Arrays and domains as parameters of architectures, from Python values or from typed text."""

from __future__ import annotations

import json
import re
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactnn.errors import InputError
from exactnn.formats.files import naming
from exactnn.formats.properties.domains import as_domain
from exactnn.network.graph import Network
from exactnn.numbers.matrix import rationals
from exactnn.numbers.rational import to_fraction
from exactnn.typing import DomainLike, Table

Fractions = NDArray[Any]


def table(name: str, value: Table, *ranks: int) -> Fractions:
    """With the fewest of these numbers of axes that it fits. Missing axes are added in front.

    As text, it is "1,2;3,4" or "[[1,2],[3,4]]".
    """
    with naming(f"In {name}"):
        entries = _entries(value)
        ragged = entries.dtype == object and entries.size and np.ndim(entries.flat[0])
        if entries.ndim > max(ranks) or not entries.size or ragged:
            axes = " or ".join(map(str, ranks))
            raise InputError(f"This is no full array with {axes} axes; give rows of one length.")
        rank = min(rank for rank in ranks if rank >= entries.ndim)
        exact = rationals(entries).reshape((1,) * (rank - entries.ndim) + entries.shape)
        fractions = np.full(exact.shape, Fraction(0), object)
        fractions[exact != 0] = [to_fraction(entry) for entry in exact[exact != 0].tolist()]
        return fractions


def fitted(name: str, value: Table, *shape: int) -> Fractions:
    """Of this shape. A single number, or a single row, stands for all."""
    entries = table(name, value, len(shape))
    if any(size not in (1, wanted) for size, wanted in zip(entries.shape, shape)):
        raise InputError(f"The shape of {name} is {entries.shape}; give {shape}, or one number.")
    return np.broadcast_to(entries, shape)


def enclosing_box(domain: DomainLike, network: Network) -> tuple[list[Fraction], list[Fraction]]:
    """The lower and the upper ends of a box that holds the domain."""
    corners: list[Any] = []
    for part in as_domain(domain, network).parts:
        corners += zip(*part.bounds) if part.corners is None else part.corners.T.tolist()
    if not corners or any(None in corner for corner in corners):
        raise InputError("Spike times need both bounds on every input; give a domain such as 0:1.")
    return [min(ends) for ends in zip(*corners)], [max(ends) for ends in zip(*corners)]


def _entries(value: Table) -> NDArray[Any]:
    try:
        if isinstance(value, str):
            nested = value if "[" in value else f"[[{value.replace(';', '],[')}]]"
            rows = json.loads(re.sub(r"[^\[\],\s][^\[\],]*", lambda found: json.dumps(found[0]), nested))
            value = rows if "[" in value or ";" in value else rows[0]
        return np.asarray(value) if hasattr(value, "__array__") else np.array(value, object)
    except (ValueError, RecursionError):
        raise InputError('This is no array; write it like "1,2;3,4" or "[[1,2],[3,4]]".') from None
