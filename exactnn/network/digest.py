"""The digest that binds evidence to a network: of its exact layers, without names, notes or file bytes."""

import hashlib
from contextlib import suppress
from dataclasses import astuple, fields, is_dataclass
from fractions import Fraction

import numpy as np

from exactnn.errors import LimitError
from exactnn.network.graph import INPUT, Network
from exactnn.network.operations import Activation, Operation
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.matrix import Matrix, Rationals, by_runs, rationals
from exactnn.numbers.structured import MAX_WRITTEN, Composition, Sum
from exactnn.numbers.text import exact_text

_SMALL = 20_000  # multiplications


def digest(network: Network) -> str:
    """A small network is known by its entries, however it is stored; a larger one by its formulas."""
    return written_digest(network) if network.cost <= _SMALL else _digest(network)


def written_digest(network: Network) -> str:
    """By its entries, if they are few enough to write out. Older evidence and checkpoints have this one."""
    if network.cost <= 3 * MAX_WRITTEN:
        with suppress(LimitError):
            return _digest(network.written)
    return _digest(network)


def _digest(network: Network) -> str:
    hashed = hashlib.sha256()
    numbers = {name: number for number, name in enumerate([INPUT, *(node.name for node in network.nodes)])}
    for node in network.nodes:
        parents = sorted(node.weights, key=numbers.__getitem__)
        hashed.update(
            f"node {[numbers[parent] for parent in parents]} {_operation(node.operation)}\n".encode()
        )
        for matrix in (*(node.weights[parent] for parent in parents), node.bias):
            hashed.update(matrix_bytes(matrix))
    return f"sha256:{hashed.hexdigest()}"


def matrix_bytes(matrix: Matrix) -> bytes:
    """Of its formula, if it has one."""
    if isinstance(matrix, Composition | Sum):
        head = f"{'sum' if isinstance(matrix, Sum) else 'product'} {len(matrix.operands)}\n"
        return head.encode() + b"".join(map(matrix_bytes, matrix.operands))
    if isinstance(matrix, Convolution):
        geometry = _spelled((matrix.samples, matrix.kernel.shape, astuple(matrix.windows)))
        scale = np.zeros(0) if matrix.scale is None else matrix.scale
        return (
            f"convolution {geometry}\n".encode() + _entries((), b"", matrix.kernel) + _entries((), b"", scale)
        )
    places = matrix.rows.astype("<i8").tobytes() + matrix.columns.astype("<i8").tobytes()
    return _entries(matrix.shape, places, matrix.values)


def _entries(shape: tuple[int, ...], places: bytes, given: Rationals) -> bytes:
    values = rationals(given).ravel()
    exact = values.dtype == object
    head = f"{'exact' if exact else 'float'} {shape} {len(values)}\n".encode()
    if not exact:
        return head + places + (values + 0.0).astype("<f8").tobytes()  # without the sign of zero
    words = by_runs(lambda flat: np.array([*map(str, flat)], object), values)
    return head + places + f"{' '.join(words)}\n".encode()


def _operation(operation: Operation | None) -> str:
    if not isinstance(operation, Activation):
        return _spelled(operation)
    spellings = {key: _spelled(f) for key, f in {id(f): f for f in operation.functions}.items()}
    each = [spellings[id(function)] for function in operation.functions]
    return ";".join(each if len(set(each)) > 1 else each[:1])


def _spelled(value: object) -> str:
    if isinstance(value, Fraction | int):
        return exact_text(value)
    if isinstance(value, tuple):
        return f"[{','.join(map(_spelled, value))}]"
    if is_dataclass(value):
        return type(value).__name__ + _spelled(tuple(getattr(value, field.name) for field in fields(value)))
    return repr(value)
