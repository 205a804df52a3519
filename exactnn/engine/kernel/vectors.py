"""The loops over whole layers, on arrays whose lengths are multiples of LANES.

The compiler replaces them by the same loops on vector registers (`engine/intrinsics.py`).
"""

import numpy as np

from exactnn.engine.kernel.bits import Word
from exactnn.engine.kernel.state import Array

LANES = 4


def at(index: int) -> int:
    """Marks an index as not negative, which spares compiled code the test for counting from the end."""
    return index


def add_multiples(
    total: Array,
    start: int,
    length: int,
    source: Array,
    starts: Array,
    factors: Array,
    count: int,
    absolute: bool,
) -> None:
    """total[start:][:length] += Σ factors[i] · source[starts[i]:][:length], of |source| if `absolute`."""
    vectors = source[starts[:count, None] + np.arange(length)]
    total[start : start + length] += (factors[:count, None] * (abs(vectors) if absolute else vectors)).sum(0)


def certain_signs(arena: Array, start: int, stride: int, length: int, point: Array) -> tuple[Word, Word]:
    """Among up to 64 forms, the sets of those that are surely positive and surely negative at a vertex."""
    table = arena[start + stride * np.arange(len(point) + 1)[:, None] + np.arange(length)]
    values = (point[:-1, None] * table[:-2]).sum(0)
    errors = table[-2] + table[-1] * point[-1]
    members = Word(1) << np.arange(length)
    return members[values > errors].sum(), members[-values > errors].sum()


def extreme_values(table: Array, stride: int, vertices: Array, low: Array, high: Array) -> None:
    """Each form's least and greatest value at the vertices."""
    values = vertices @ table[: vertices.shape[1] * stride].reshape(-1, stride)
    low[:stride], high[:stride] = values.min(0), values.max(0)
