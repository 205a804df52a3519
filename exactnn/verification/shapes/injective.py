"""`injective`: settled by the regions' maps where they suffice, and otherwise by a search through their pairs."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
from flint import fmpq_mat

from exactnn.engine import Region
from exactnn.geometry.inequalities import And, Inequality, Or
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Floats, Matrix
from exactnn.numbers.rational import nearest_float, to_fmpq, to_fraction
from exactnn.results import Method
from exactnn.runtime.job import Job
from exactnn.verification.questions import Question, ReadyMade, ShapeProof, Witness
from exactnn.verification.shapes.subjects import inner_point, regions_of, subject_of, twice

_CORRECTIONS = 500  # of the matrix that should make the network monotone
_MORE_REGIONS = 50  # times those of the domain, that are worth listing on the whole space


def injective() -> ReadyMade:
    """The claim that no two points of the domain, which must be convex, have the same outputs.

    A counterexample lists two that do.

    Examples
    --------
    >>> exactnn.verify(exactnn.constructions.sawtooth(1), exactnn.injective(), (0, 1)).verdict
    <Verdict.REFUTED: 'refuted'>
    """
    return _Injective()


class _Injective(ReadyMade):
    def question(self, networks: tuple[Network, ...], domain: Any) -> Question:
        f, part = subject_of(networks, domain, "Injectivity")

        def excess(first: int, step: int) -> Inequality:
            return Inequality.of({first: Fraction(1), first + step: Fraction(-1)}, Fraction(0), strict=True)

        equal = [row for k in range(f.outputs) for row in excess(2 * f.inputs + k, f.outputs).as_equality()]
        bad = And((*equal, Or(tuple(excess(k, f.inputs) for k in range(f.inputs)))))
        pairs = Domain((Polytope(2 * f.inputs, tuple(twice(part))),))
        words = "the network is injective: f(a) != f(b) for all x = (a, b) with a != b"
        question = Question.of([f, f], bad, pairs, words)
        return replace(question, asked=Domain((part,)), shortcut=partial(_settled, f, part))


def _settled(f: Network, part: Polytope, job: Job) -> ShapeProof | Witness | None:
    """If P·J is positive definite for each Jacobian J, then (a − b)·P(f(a) − f(b)) > 0 whenever a ≠ b."""
    jacobians: dict[tuple[Point, ...], fmpq_mat] = {}
    for region in regions_of(f, part, job) or ():
        if not 0 < region.dimension == part.dimension - len(part.fixed):
            return None
        rows = tuple(tuple(row[k] for k in region.free) for row in region.map.weights)
        jacobians[rows] = jacobian = fmpq_mat([[*map(to_fmpq, row)] for row in rows])
        if jacobian.rank() < region.dimension:
            return Witness(_collapsed_pair(region, jacobian), Method.ENUMERATION)
    if not jacobians:
        return None
    with np.errstate(all="ignore"):
        guess = _monotone_guess(np.vectorize(nearest_float)(np.array(list(jacobians), object)), job)
    if guess is not None:
        exact = (matrix := Matrix.of(guess)).to_flint()
        if all(_is_positive_definite(exact * jacobian) for jacobian in jacobians.values()):
            return ShapeProof(f, part, "injective", "regions", matrix)
    value = _value_taken_once(f, _MORE_REGIONS * (len(jacobians) + 100), job)
    return None if value is None else ShapeProof(f, part, "injective", "degree", Matrix.of([value]))


def _value_taken_once(f: Network, most: int, job: Job) -> Point | None:
    """On the whole space. If all determinants have one sign, such a value shows that f is a bijection."""
    regions = list(islice(regions_of(f, Polytope(f.inputs), job) or (), most * (f.inputs == f.outputs)))
    if not 0 < len(regions) < most:
        return None
    value, signs, preimages = f(inner_point(regions[0])), set(), 0
    for region in regions:
        job.check_time()
        jacobian = Matrix.of(region.map.weights).to_flint()
        signs.add(jacobian.det() > 0)
        if len(signs) > 1 or jacobian.det() == 0:
            return None
        point = jacobian.solve(Matrix.column([y - b for y, b in zip(value, region.map.bias)]).to_flint())
        preimages += all(wall.holds([*map(to_fraction, point.entries())]) for wall in region.walls)
    return value if preimages == 1 else None


def _collapsed_pair(region: Region, jacobian: fmpq_mat) -> Point:
    """Two points of a region that differ by a vector in the kernel of its map."""
    kernel, _ = jacobian.numer_denom()[0].nullspace()
    way = {index: int(kernel[k, 0]) for k, index in enumerate(region.free)}
    a, size = inner_point(region), max(map(abs, way.values()))
    steps = (tuple(x + Fraction(way.get(i, 0), size << k) for i, x in enumerate(a)) for k in count())
    b = next(b for b in steps if all(wall.slack(b) > 0 for wall in region.walls))
    return max(a, b) + min(a, b)


def _monotone_guess(jacobians: Floats, job: Job) -> Floats | None:
    """The inverse of the mean Jacobian, corrected as a perceptron is at the worst region and direction."""
    jacobians = jacobians / np.abs(jacobians).max(axis=(1, 2), keepdims=True)
    if not np.isfinite(jacobians).all():
        return None
    guess = np.linalg.pinv(jacobians.mean(axis=0))
    for _ in range(_CORRECTIONS):
        job.check_time()
        products = guess @ jacobians
        values, vectors = np.linalg.eigh(products + products.transpose(0, 2, 1))
        worst = values[:, 0].argmin()
        if values[worst, 0] > 0:
            return guess
        image = jacobians[worst] @ (direction := vectors[worst, :, 0])
        guess = guess + np.outer(direction, image) * (2.0**-10 - values[worst, 0]) / (image @ image)
        if not np.isfinite(guess).all():
            break
    return None


def _is_positive_definite(matrix: fmpq_mat) -> bool:
    """The eigenvalues of a symmetric matrix are all positive if its characteristic polynomial alternates."""
    return all(c > 0 for c in (-matrix - matrix.transpose()).charpoly().coeffs())
