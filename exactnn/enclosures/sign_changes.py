"""The integral of |p|^n over a simplex in which the zeros of a polynomial p form a graph; n is odd.

Join the face of the corners where p < 0 to that of the others: a point is (1 − s)·a + s·b, with a in the one and
b in the other. If the faces have the dimensions k and l, then s has the density w = d!/(k! l!)·(1 − s)^k·s^l.
Let p go from at most 0 to at least 0 along each such segment, with a slope of at least m > 0, so that it has one
root r there. For any σ in [0, 1],

    ∫ |p|^n w ds = ∫ p^n w ds − 2 ∫_0^σ p^n w ds + 2 ∫_r^σ p^n w ds,

and since ds ≤ dp/m, the last term lies between 0 and 2·max w·p(σ)^(n + 1)/((n + 1)·m). So σ is taken to be a
polynomial in a and b that follows the root. Floats choose it, and all else is exact.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np
from flint import arb, fmpq, fmpq_mpoly

from exactnn.geometry.simplex import Powers, Simplex, affine, lattice, multinomial, ring
from exactnn.numbers.floats import Array

_FOLLOWER_DEGREES = {2: 8, 3: 2}  # of σ, by the dimension
_MAX_DEGREE = 8  # of p^n
_BISECTIONS = 36  # to each root

Coefficients = dict[Powers, fmpq]  # in the Bernstein basis


def across_sign_change(polynomial: fmpq_mpoly, power: int, simplex: Simplex, bits: int) -> arb | None:
    """None if the Bernstein coefficients do not show such a graph. They are rounded to about so many bits."""
    degree, dimension = int(polynomial.total_degree()), len(simplex.corners) - 1
    if dimension not in _FOLLOWER_DEGREES or not 0 < degree * power <= _MAX_DEGREE:
        return None
    corners = sorted(simplex.corners, key=lambda corner: polynomial(*corner))
    below = sum(polynomial(*corner) < 0 for corner in corners)
    if not 0 < below <= dimension:
        return None
    exact = Simplex(tuple(corners)).bernstein_net(polynomial)
    size = max(map(abs, exact.values()))
    net = {powers: fmpq((b / size * 2**bits).floor(), 2**bits) for powers, b in exact.items()}
    if (slope := _least_slope(net, below)) <= 0:
        return None
    rounding = arb(0, fmpq(power, 2**bits))  # both polynomials lie in [−1, 1]
    return (_mean(net, below, power, slope) + rounding) * size**power * simplex.measure


def _least_slope(net: Coefficients, below: int) -> fmpq:
    """From the first `below` corners to the others; 0 if a face may have the wrong sign."""
    first = next(iter(net))
    degree, size = sum(first), len(first)
    if any((b > 0 and not any(p[below:])) or (b < 0 and not any(p[:below])) for p, b in net.items()):
        return fmpq(0)

    def beside(powers: Powers, corner: int) -> fmpq:
        return net[tuple(power + (k == corner) for k, power in enumerate(powers))]

    pairs = product(lattice(size, degree - 1), range(below), range(below, size))
    return degree * min(beside(powers, j) - beside(powers, i) for powers, i, j in pairs)


def _mean(net: Coefficients, below: int, power: int, slope: fmpq) -> arb:
    """Of |p|^power. The variables are s, and then the free weights of a and of b."""
    dimension = len(next(iter(net))) - 1
    s, *free = ring(dimension).gens()
    a, b = _weights(s**0, free[: below - 1]), _weights(s**0, free[below - 1 :])
    weights = [(1 - s) * weight for weight in a] + [s * weight for weight in b]
    p = affine(s * 0, [*net.values()], [_basis(powers, weights) for powers in net])
    peak = dimension * math.comb(dimension - 1, below - 1)
    primitive = (p**power * peak * (1 - s) ** (len(a) - 1) * s ** (len(b) - 1)).integral(0)
    nodes, inverse, basis = _interpolation(len(a), len(b))
    controls = np.clip(inverse @ _roots(net, below, nodes), 0, 1)  # so that σ stays in [0, 1]
    follower = affine(s * 0, [fmpq(round(c * 2**40), 2**40) for c in controls.tolist()], basis)
    main = primitive.compose(s**0, *free) - 2 * primitive.compose(follower, *free)
    rest = p.compose(follower, *free) ** (power + 1) * (2 * peak / ((power + 1) * slope))
    return arb(_face_mean(main, below)) + arb(_face_mean(rest, below)).union(arb(0))


def _weights(one: fmpq_mpoly, free: list[fmpq_mpoly]) -> list[fmpq_mpoly]:
    return [one - sum(free), *free]


def _basis(powers: Powers, weights: list[fmpq_mpoly] | Array) -> fmpq_mpoly | Array:
    return multinomial(powers) * math.prod(weight**power for weight, power in zip(weights, powers))


@cache
def _interpolation(first: int, second: int) -> tuple[Array, Array, list[fmpq_mpoly]]:
    """On faces with so many corners: nodes[corner, node], the matrix from values to coefficients, and the basis."""
    degree, (s, *free) = _FOLLOWER_DEGREES[first + second - 1], ring(first + second - 1).gens()
    pairs = list(product(lattice(first, degree), lattice(second, degree)))
    nodes = np.array([(*own, *other) for own, other in pairs]).T / degree

    def basis(a: list[fmpq_mpoly] | Array, b: list[fmpq_mpoly] | Array) -> Iterator[fmpq_mpoly | Array]:
        return (_basis(own, a) * _basis(other, b) for own, other in pairs)

    inverse = np.linalg.inv(np.array([*basis(nodes[:first], nodes[first:])]).T)
    return nodes, inverse, [*basis(_weights(s**0, free[: first - 1]), _weights(s**0, free[first - 1 :]))]


def _roots(net: Coefficients, below: int, nodes: Array) -> Array:
    """On the segment of each node. With t = s/(1 − s), p is a positive multiple of a polynomial in t."""
    terms = np.zeros((sum(next(iter(net))) + 1, nodes.shape[1]))
    for powers, coefficient in net.items():
        terms[sum(powers[below:])] += float(coefficient) * _basis(powers, nodes)
    roots, orders = np.full(nodes.shape[1], 0.5), np.arange(len(terms))[:, None]
    for step in 0.25 / 2 ** np.arange(_BISECTIONS):
        roots -= np.copysign(step, (terms * (roots / (1 - roots)) ** orders).sum(axis=0))
    return roots


def _face_mean(polynomial: fmpq_mpoly, below: int) -> fmpq:
    """Over a and b, of a polynomial without s."""
    terms = ((c, tuple(map(int, powers))) for powers, c in polynomial.terms())
    return sum((c / (_share(p[1:below]) * _share(p[below:])) for c, p in terms), fmpq(0))


@cache
def _share(powers: Powers) -> int:
    """The reciprocal of a monomial's mean on the unit simplex."""
    return multinomial((len(powers), *powers))
