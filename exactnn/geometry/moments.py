"""Exact integrals and signs on many simplices at once, of one polynomial in functions that are affine on each.

Let g take the values g_j at the corners of a simplex of volume V in d dimensions. Then
∫ g^α = V · d! α! / (|α| + d)! · H_α, where H_α is the coefficient of t^α in Π_j 1 / (1 − t · g_j).
Multiplying by one factor is the recurrence H_α ← H_α + Σ_i g_ji · H_(α − e_i), in order of α.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
from flint import fmpq, fmpq_mpoly, fmpz, fmpz_mat

from exactnn.geometry.simplex import Powers, replaced
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers

# A homogeneous polynomial on each simplex, by the powers of the corners' weights.
Form = dict[Powers, Integers]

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
    weights, values = corners[:, :, 0], _at_corners(forms, corners)
    common = weights.prod(axis=1)
    sums = _homogeneous_sums(divisors_of_terms(polynomial), values * (common[:, None] // weights))
    factors, below = _whole_factors(polynomial, units, partial(_share, dimension=size - 1))
    total = common * 0
    for order in range(degree + 1):  # Horner's rule in the common denominator
        terms = (sums[powers] * factor for powers, factor in factors.items() if sum(powers) == order)
        total = sum(terms, total * common)
    total *= [abs(fmpz_mat(own).det()) for own in corners.tolist()]  # which is V · d! · common
    return [*map(fmpq, total, common ** (degree + 1) * below)]


def has_one_sign(polynomial: fmpq_mpoly, corners: Integers, forms: Integers, units: Sequence[int]) -> Array:
    """On each simplex, whether its Bernstein coefficients show that. The arguments are those of `integrals`.

    At the homogeneous point Σ λ_j · corner_j, of weight w, the polynomial times w^degree is a form in λ ≥ 0.
    Its coefficients are positive multiples of the Bernstein coefficients.
    """
    corners, exponents = _to_fmpz(corners), divisors_of_terms(polynomial)
    values, (factors, _) = _at_corners(forms, corners), _whole_factors(polynomial, units, lambda _: fmpq(1))
    monomials = {exponents[0]: {(0,) * corners.shape[1]: np.full(len(corners), fmpz(1), object)}}
    for powers in exponents[1:]:
        i, lower = _lowered(powers)[0]
        monomials[powers] = _times_linear(monomials[lower], values[i])
    total: Form = {}
    for order in range(int(polynomial.total_degree()) + 1):  # Horner's rule in w
        total = _times_linear(total, corners[:, :, 0])
        for powers in (powers for powers in factors if sum(powers) == order):
            total = {key: own * factors[powers] + total.get(key, 0) for key, own in monomials[powers].items()}
    coefficients = np.array([*total.values()])
    return np.logical_or((coefficients >= 0).all(axis=0), (coefficients <= 0).all(axis=0))


def coefficients_for_signs(polynomial: fmpq_mpoly, dimension: int) -> int:
    """How many numbers `has_one_sign` holds for each simplex."""
    return sum(math.comb(sum(powers) + dimension, dimension) for powers in divisors_of_terms(polynomial))


def _at_corners(forms: Integers, corners: Integers) -> Integers:
    """[variable, simplex, corner]."""
    return (_to_fmpz(forms)[:, :, None] * corners).sum(axis=3)


def _whole_factors(
    polynomial: fmpq_mpoly, units: Sequence[int], share: Callable[[Powers], fmpq]
) -> tuple[dict[Powers, fmpz], int]:
    """Of its terms in the variables' numerators, each times its share; and their common denominator."""
    terms = {tuple(map(int, powers)): factor for powers, factor in polynomial.terms()}
    factors = {own: c * share(own) / math.prod(map(pow, units, own)) for own, c in terms.items()}
    below = math.lcm(*(int(factor.q) for factor in factors.values()))
    return {powers: (factor * below).p for powers, factor in factors.items()}, below


def _times_linear(form: Form, factors: Integers) -> Form:
    """Times Σ factors[simplex, j] · λ_j."""
    result: Form = {}
    for (powers, coefficient), j in product(form.items(), range(factors.shape[1])):
        key, term = replaced(powers, j, powers[j] + 1), coefficient * factors[:, j]
        result[key] = result[key] + term if key in result else term
    return result


def _homogeneous_sums(exponents: Sequence[Powers], values: Integers) -> dict[Powers, Integers]:
    sums = {powers: np.full(values.shape[1], fmpz(1), object) for powers in exponents[:1]}
    for corner in values.transpose(2, 0, 1):
        for powers in exponents[1:]:
            first, *others = (corner[i] * sums[lower] for i, lower in _lowered(powers))
            sums[powers] = sum(others, first + sums[powers] if powers in sums else first)
    return sums


def _lowered(powers: Powers) -> list[tuple[int, Powers]]:
    return [(i, replaced(powers, i, power - 1)) for i, power in enumerate(powers) if power]


def _share(powers: Powers, dimension: int) -> fmpq:
    return fmpq(math.prod(map(math.factorial, powers)), math.factorial(sum(powers) + dimension))
