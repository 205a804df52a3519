"""Exact integrals over many simplices at once, of one polynomial in functions that are affine on each.

Let g take the values g_j at the corners of a simplex of volume V in d dimensions. Then
∫ g^α = V · d! α! / (|α| + d)! · H_α, where H_α is the coefficient of t^α in Π_j 1 / (1 − t · g_j).
Multiplying by one factor is the recurrence H_α ← H_α + Σ_i g_ji · H_(α − e_i), in order of α.
"""

import math
from collections.abc import Sequence

import numpy as np
from flint import fmpq, fmpq_mpoly, fmpz, fmpz_mat

from exactnn.geometry.simplex import Powers
from exactnn.numbers.integers import Integers

_to_fmpz = np.frompyfunc(fmpz, 1, 1)  # FLINT multiplies long integers several times faster than Python


def divisors_of_terms(polynomial: fmpq_mpoly) -> list[Powers]:
    """The exponents of every monomial that divides one of its terms, each after its own divisors."""
    found = level = {tuple(map(int, powers)) for powers in polynomial.monoms()}
    while level := {lower for powers in level for _, lower in _lowered(powers)} - found:
        found = found | level
    return sorted(found)


def integrals(polynomial: fmpq_mpoly, corners: Integers, forms: Integers, units: Sequence[int]) -> list[fmpq]:
    """Over each simplex of homogeneous corners[simplex, corner], where variable i is forms[i, simplex] / units[i]."""
    corners, degree, size = _to_fmpz(corners), int(polynomial.total_degree()), corners.shape[1]
    weights, values = corners[:, :, 0], (_to_fmpz(forms)[:, :, None] * corners).sum(axis=3)
    common = weights.prod(axis=1)
    sums = _homogeneous_sums(divisors_of_terms(polynomial), values * (common[:, None] // weights))
    factors = {
        tuple(map(int, powers)): factor * _share(powers, size - 1) / math.prod(map(pow, units, powers))
        for powers, factor in polynomial.terms()
    }
    below, total = math.lcm(*(int(factor.q) for factor in factors.values())), common * 0
    for order in range(degree + 1):  # Horner's rule in the common denominator
        terms = (
            sums[powers] * (factor * below).p for powers, factor in factors.items() if sum(powers) == order
        )
        total = sum(terms, total * common)
    total *= [abs(fmpz_mat(own).det()) for own in corners.tolist()]  # which is V · d! · common
    return [*map(fmpq, total, common ** (degree + 1) * below)]


def _homogeneous_sums(exponents: Sequence[Powers], values: Integers) -> dict[Powers, Integers]:
    sums = {powers: np.full(values.shape[1], fmpz(1), object) for powers in exponents[:1]}
    for corner in values.transpose(2, 0, 1):
        for powers in exponents[1:]:
            first, *others = (corner[i] * sums[lower] for i, lower in _lowered(powers))
            sums[powers] = sum(others, first + sums[powers] if powers in sums else first)
    return sums


def _lowered(powers: Powers) -> list[tuple[int, Powers]]:
    return [(i, (*powers[:i], power - 1, *powers[i + 1 :])) for i, power in enumerate(powers) if power]


def _share(powers: Sequence[int], dimension: int) -> fmpq:
    top = math.prod(math.factorial(int(power)) for power in powers)
    return fmpq(top, math.factorial(int(sum(powers)) + dimension))
