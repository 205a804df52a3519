"""The parameters of constructions: how they are read, and the limits past which they are refused.

The unknowns with which a proof calls a builder pass through, in place of the types that are declared.
"""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from numbers import Integral
from typing import Any, cast

import numpy as np

from exactnn.constructions.opaque import Each, Opaque, is_unknown, refuse_below
from exactnn.errors import InputError, LimitError
from exactnn.formats.files import naming
from exactnn.numbers.rational import plain_number
from exactnn.numbers.text import show
from exactnn.typing import Number, Numbers

MAX_DEPTH = 5_000
MAX_NEURONS = 500_000


def number(name: str, value: Number) -> Fraction:
    if is_unknown(value):
        return cast(Fraction, value)
    with naming(f"In {name}"):
        return plain_number(value)


def listed(values: Any) -> list[Any]:
    """Text is split at its commas, and a single value is a list of one."""
    return values.split(",") if isinstance(values, str) else list(values) if np.iterable(values) else [values]


def numbers(name: str, values: Numbers) -> list[Fraction]:
    if is_unknown(values):
        return cast(list[Fraction], values)
    return [number(name, value) for value in listed(values)]


def length(values: list[Fraction] | Each) -> int:
    return cast(int, Opaque(values.length)) if isinstance(values, Each) else len(values)


def positive(name: str, value: Number) -> Fraction:
    if not is_unknown(exact := number(name, value)) and exact <= 0:
        raise InputError(f"The parameter {name} is {show(exact)}; give a number above 0.")
    return exact


def integer(name: str, value: Any, least: int = 1, most: int = MAX_NEURONS) -> int:
    if is_unknown(value):
        return cast(int, value)
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        shown = show(value) if type(value) is int else f"{value!r:.40}"
        raise InputError(f"The parameter {name} is {shown}; give a whole number, {least} or more.")
    if int(value) > most:
        raise LimitError(f"The parameter {name} is past its limit; give at most {most:,}.")
    return int(value)


def size_or_accuracy(accuracy: Number | None, **sizes: Any) -> Fraction | None:
    """The accuracy, or None if all the sizes are given in its place."""
    if any((size is None) == (accuracy is None) for size in sizes.values()):
        raise InputError(f"The size is not determined once; give either {' and '.join(sizes)}, or accuracy.")
    return None if accuracy is None else positive("accuracy", accuracy)


def check_size(depth: int = 0, neurons: int | Fraction = 0) -> None:
    """To be called before the work is done."""
    for size, limit, noun in ((depth, MAX_DEPTH, "layers"), (neurons, MAX_NEURONS, "neurons")):
        words = f"The network would have over {limit:,} {noun}; ask for less size or accuracy."
        refuse_below(limit, size, partial(LimitError, words))


def halvings(ratio: Fraction) -> int:
    """The least n ≥ 0 with ratio/2^n ≤ 1."""
    return max(-(-ratio // 1) - 1, 0).bit_length()


def quarterings(ratio: Fraction) -> int:
    """The least n ≥ 0 with ratio/4^n ≤ 1."""
    return (halvings(ratio) + 1) // 2
