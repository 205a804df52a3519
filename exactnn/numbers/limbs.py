"""Exact products of long integers on BLAS: both factors are cut into limbs whose sums doubles hold."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from exactnn.numbers.floats import Array
from exactnn.numbers.multipliers import Multiplier

BITS = 16
MAX_TERMS = 2 ** (53 - 2 * BITS)  # in one sum
MAX_LIMBS = 60  # of a weight: doubles then hold it as a whole number, and int64 a sum over its limbs
_CARRIES = 3  # limbs, for a sum of MAX_TERMS products and its sign


def binary_parts(values: Array) -> tuple[Array, Array]:
    """Nonzero doubles as odd · 2^exponent."""
    mantissas, exponents = np.frexp(values)
    whole = np.ldexp(mantissas, 53).astype(np.int64)
    zeros = np.bitwise_count((whole & -whole) - 1).astype(np.int64)
    return whole >> zeros, exponents - 53 + zeros


def limb_count(whole: Array) -> int:
    """For Python ints, or whole doubles; with room for the sign."""
    return max(int(whole.max(initial=0)), -int(whole.min(initial=0))).bit_length() // BITS + 1


def limbs_of(whole: Array, count: int) -> Iterator[Array]:
    """Arrays of doubles below 2^BITS in size, the least significant first."""
    if whole.dtype == object:
        yield from _stacked_limbs(whole, count)
        return
    for _ in range(count):
        rest = np.trunc(whole * 2.0**-BITS)
        yield whole - rest * 2.0**BITS
        whole = rest


def limb_product(weights: Iterable[Multiplier], count: int, batch: Array, rows: int) -> Array:
    """The product of a batch of Python ints with the matrix that has these `count` limbs."""
    limbs = _stacked_limbs(batch, limb_count(batch))
    total = np.zeros((len(limbs) + count + _CARRIES, *batch.shape[:-1], rows), np.int64)
    for place, multiplier in enumerate(weights):
        total[place : place + len(limbs)] += multiplier.forward(limbs).astype(np.int64)
    for place in range(len(total) - 1):
        total[place + 1] += total[place] >> BITS
    digits, product = total.astype("<u2").reshape(len(total), -1), np.zeros(total.shape[1:], object)
    filled = np.flatnonzero(digits.any(axis=0))
    words = np.ascontiguousarray(digits.T[filled]).view(f"V{2 * len(total)}").ravel().tolist()
    product.reshape(-1)[filled] = np.fromiter(
        map(partial(int.from_bytes, byteorder="little", signed=True), words), object
    )
    return product


def _stacked_limbs(whole: Array, count: int) -> Array:
    """In two's complement, so that only the last limb has a sign."""
    size, values = 2 * count, whole.ravel().tolist()
    zero = bytes(size)
    data = b"".join([value.to_bytes(size, "little", signed=True) if value else zero for value in values])
    digits = np.frombuffer(data, "<u2").reshape(*whole.shape, count)
    limbs = np.moveaxis(digits, -1, 0).astype(float, order="C")
    limbs[-1] -= 2.0**BITS * (limbs[-1] >= 2 ** (BITS - 1))
    return limbs
