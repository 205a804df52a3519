"""Regions as arrays and preimages, against the regions one by one and the plain enumerator."""

import math
import random
from collections import Counter
from fractions import Fraction
from itertools import combinations, permutations

import numpy as np
import pytest
from oracles import plain_regions as plain
from stress.analyses import SERIAL, Analysis
from stress.cases import Condition, small_form, value_of

import exactnn
from exactnn.geometry.inequalities import And, Inequality, Or
from exactnn.numbers.rational import nearest_float


def forms_of(region):
    return [(wall.constant, *(dict(wall.terms).get(k, 0) for k in region.free)) for wall in region.walls]


def are_neighbours(first, second):
    """In one flat, on the two sides of a common part of a facet."""
    if (first.domain.corners, first.chart.solved) != (second.domain.corners, second.chart.solved):
        return False
    walls, others = forms_of(first), forms_of(second)
    is_apart = any(plain.combine((-1, wall)) in others for wall in walls)
    return is_apart and plain.share_a_facet([*walls, plain.axes(first.dimension)[0]], others)


def confirm_arrays(regions):
    arrays, listed, numbers = regions.arrays(walls=True), list(regions), {}
    assert len(arrays) == len(listed)
    if not np.isfinite(arrays.radii).all():
        assert any(abs(x) > 1e307 for region in listed for vertex in region.vertices for x in vertex)
        return
    for i, region in enumerate(listed):
        own, size = (
            arrays.members[arrays.offsets[i] : arrays.offsets[i + 1]].tolist(),
            region.domain.dimension,
        )
        exact = match(arrays, own, region.vertices)
        numbers.setdefault(region.domain.corners, []).append((set(own), set(exact)))
        gaps = (
            np.abs(arrays.vertices[a] - arrays.vertices[b]).max() - 2 * arrays.radii[[a, b]].sum()
            for a, b in combinations(own, 2)
        )
        if region.dimension == 2 and not region.lines and min(gaps, default=1) > 0:  # or `match` cannot tell
            points = [[point[k] for k in region.free] for point in exact]
            for (a, b), (c, d), (e, f) in combinations(points, 3):
                assert (c - a) * (f - b) > (d - b) * (e - a)
        assert arrays.volumes[i] == pytest.approx(rounded(region.volume), 1e-5, 1e-300)
        table = np.array([[*map(rounded, (b, *w))] for w, b in zip(*region.map)])
        found = np.column_stack([arrays.bias[i], arrays.weights[i, :, :size]])
        assert found == pytest.approx(table, 1e-4, 1e-4 * np.abs(table).max() + 1e-9)
        assert np.diff(arrays.ray_offsets)[i] == len(region.rays) + 2 * len(region.lines)
        assert np.diff(arrays.wall_offsets)[i] == len(region.walls)
    for own in numbers.values():
        assert all(len(a & b) == len(p & q) for (a, p), (b, q) in combinations(own, 2))
    pairs = [[i, j] for (i, a), (j, b) in combinations(enumerate(listed), 2) if are_neighbours(a, b)]
    assert arrays.neighbours.tolist() == pairs


def rounded(value):
    return value if isinstance(value, float) else nearest_float(value)


def match(arrays, numbers, vertices):
    """The exact vertex within each ball."""
    assert len(numbers) == len(set(numbers)) == len(vertices)
    rest, found = list(vertices), []
    for number in numbers:
        ball = [*map(Fraction, arrays.vertices[number].tolist())]
        distances = [max(abs(x - y) for x, y in zip(ball, vertex)) for vertex in rest]
        assert min(distances) <= arrays.radii[number]
        found.append(rest.pop(distances.index(min(distances))))
    return found


class Arrays(Analysis):
    def ask(self, case):
        confirm_arrays(regions := exactnn.regions(case.network, case.domain, **SERIAL))
        return list(regions.summary().activation_regions)

    def applies(self):
        return sum(len(patch.regions) for patch in self.patches) <= 30

    def expected(self):
        return [len(patch.regions) for patch in self.patches]


class Preimage(Analysis):
    """The checker measures and counts again, and the plain enumerator counts small cases without corners."""

    def __init__(self, r, known):
        super().__init__(r, known)
        self.seed = r.random()

    def applies(self):
        return sum(len(patch.regions) for patch in self.patches) <= 30

    def ask(self, case):
        self.case, self.claim = case, touching_claim(random.Random(self.seed), case)
        rows = (
            [Inequality.of(dict(enumerate(c.form[1:])), c.form[0], c.strict) for c in own]
            for own in self.claim
        )
        try:
            found = exactnn.preimage(
                case.network, Or(tuple(And(tuple(own)) for own in rows)), case.domain, **SERIAL
            )
        except exactnn.UnsupportedError:
            assert len(case.parts) > 1
            return None
        checked, arrays = exactnn.check(found, **SERIAL), found.arrays()
        assert checked.valid, checked.text()
        assert arrays.volumes.sum() == pytest.approx(rounded(found.volume.upper), 1e-5, 1e-300)
        assert set(arrays.components) <= set(range(found.components))
        if found.solid.dimension in (2, 3) and found.volume.upper < 1e100:
            confirm_mesh(found.mesh(), float(found.volume.upper))
        return found.components

    def agrees(self, answer):
        is_small = sum(len(patch.regions) for patch in self.patches) * self.case.network.inputs <= 16
        is_plain = is_small and not any(part.corners for part in self.case.parts)
        return answer is None or not is_plain or answer == self.expected()

    def expected(self):
        return plain_components(self.case, self.claim)


def touching_claim(r, case):
    """Alternatives of conditions, many of which hold with equality at a point with small coordinates."""
    inputs, outputs = case.network.inputs, case.network.outputs

    def condition():
        point, factors = [Fraction(r.randint(-1, 1)) for _ in range(inputs)], small_form(r, outputs)[1:]
        form = (0, *(small_form(r, inputs)[1:] if r.random() < 0.2 else [0] * inputs), *factors)
        level = value_of(form, [*point, *case.network(point)]) * (r.random() < 0.7)
        return Condition(tuple(map(Fraction, (-level, *form[1:]))), r.random() < 0.5)

    first = condition()
    turned = first._replace(form=plain.combine((-1, first.form)))
    choices = [[[first]]] * 3 + [
        [[first], [turned]],
        [[first, turned]],
        [[first, condition()]],
        [[first], [condition()]],
    ]
    return r.choice(choices)


def plain_components(case, claim):
    one, *x = plain.axes(case.network.inputs)

    def within(piece, conditions, variables):
        forms = [(plain.combine(*zip(c.form, [one, *variables])), c.strict) for c in conditions]
        return piece.strict + [f for f, s in forms if s], piece.closed + [f for f, s in forms if not s]

    starts = (plain.Piece(*within(plain.Piece([one], [], x), part.conditions, x), x) for part in case.parts)
    cells = [
        cell for start in starts if plain.feasible(*start[:2]) for cell in plain.pieces(case.network, start)
    ]
    pieces = [
        p for cell in cells for own in claim if plain.feasible(*(p := within(cell, own, x + cell.outputs)))
    ]
    group = list(range(len(pieces)))
    for (i, (strict, closed)), (j, other) in permutations(enumerate(pieces), 2):
        if group[i] != group[j] and plain.feasible(strict, [*closed, *other[0], *other[1]]):
            group = [group[i] if number == group[j] else number for number in group]
    return len(set(group))


def confirm_mesh(mesh, volume):
    """It is closed, and encloses that volume with its faces turned outward."""
    faces, size = mesh.faces.tolist(), mesh.faces.shape[1]
    if size == 2:
        assert Counter(a for a, _ in faces) == Counter(b for _, b in faces)
    else:
        edges = Counter(edge for a, b, c in faces for edge in ((a, b), (b, c), (c, a)))
        assert all(times == edges[b, a] for (a, b), times in edges.items())
    slack = 1e-12 * np.abs(mesh.vertices).max(initial=0) ** size
    assert np.linalg.det(mesh.vertices[mesh.faces]).sum() / math.factorial(size) == pytest.approx(
        volume, 1e-9, slack
    )
    assert len(set(map(frozenset, faces))) == len(faces)
