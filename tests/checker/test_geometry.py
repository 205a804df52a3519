"""Cells, pieces, hulls and bounds in doubles, against z3, the plain enumerator and exact arithmetic."""

import random
from fractions import Fraction

import numpy as np
import pytest
import z3
from flint import fmpq
from oracles import plain_regions as plain
from samples import CONTINUOUS, JUMPING, WEIGHTS, domain_of, random_case, random_network

from exactnn.checker.cell import Cell, cell_of, dot, whole
from exactnn.checker.domain import Part
from exactnn.checker.linear.ceilings import Box, Rule, exact_ceiling
from exactnn.checker.linear.folding import Folded
from exactnn.checker.linear.hulls import Hulls
from exactnn.checker.linear.zonotopes import Relaxation
from exactnn.checker.network import read_network
from exactnn.checker.pieces import pieces
from exactnn.checker.points import outputs_at
from exactnn.checker.reading import exact
from exactnn.checker.rewriting import Layer, rewritten
from exactnn.evidence.records import neutral
from exactnn.evidence.specifications import checker_formula
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Polytope
from exactnn.numbers.rational import to_fraction


def cell_for(polytope):
    return cell_of(Part(polytope.dimension, tuple(map(checker_formula, polytope.constraints))))


def units_of(network):
    return rewritten([read_network(neutral(network))])


def random_polytope(r, dimension, count):
    """Small integers make it degenerate: flat, unbounded, empty or with many walls through a vertex."""
    rows = [
        Inequality.of(
            {k: Fraction(r.randint(-1, 1)) for k in range(dimension)},
            Fraction(r.randint(0, 1)),
            r.random() < 0.2,
        )
        for _ in range(count)
    ]
    return Polytope(dimension, tuple(rows))


def z3_rows(polytope, x):
    sides = [
        z3.RealVal(c.constant) + sum(z3.RealVal(a) * x[k] for k, a in c.terms) for c in polytope.constraints
    ]
    return [side > 0 if c.strict else side >= 0 for side, c in zip(sides, polytope.constraints)]


def satisfiable(*conditions):
    solver = z3.Solver()
    solver.add(*conditions)
    answer = solver.check()
    assert answer != z3.unknown
    return answer == z3.sat


def test_cells_agree_with_z3():
    r, answers = random.Random(1), set()
    for _ in range(200):
        polytope = random_polytope(r, r.randint(1, 4), r.randint(0, 9))
        cell, inputs = cell_for(polytope)
        assert cell.is_empty != satisfiable(*z3_rows(polytope, z3.RealVector("x", polytope.dimension)))
        answers.add(cell.is_empty)
        if not cell.is_empty:
            ray = cell.inner_point()
            assert polytope.contains([to_fraction(dot(form, ray) / ray[0]) for form in inputs])
    assert answers == {True, False}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_pieces_have_the_plain_maps(kind):
    for seed in range(3):
        network, forms = random_case(seed, kind, CONTINUOUS[:-1])
        units, [part] = units_of(network), domain_of(network.inputs, forms).parts
        maps = (piece.forms(Layer(units.outputs)).tolist() for piece in pieces(units, *cell_for(part)))
        found = {tuple(tuple(map(to_fraction, form)) for form in each) for each in maps}
        assert found == {tuple(outputs) for _, outputs in plain.regions(network, forms)}


def test_pieces_hold_the_values_on_jumps():
    for seed in range(15):
        network = random_network(seed, "small-integer", 2, (3, 2), units=[*JUMPING, "max"], skips=True)
        units, read = units_of(network), read_network(neutral(network))
        found = [
            (p.cell, p.forms(Layer(units.outputs)).entries()) for p in pieces(units, *cell_for(Polytope(2)))
        ]
        for ray in ((2, a, b) for a in range(-3, 4) for b in range(-3, 4)):
            values = {
                dot(form, ray) / 2
                for cell, form in found
                if all(dot(wall, ray) >= cell.strict >> k & 1 for k, wall in enumerate(cell.walls))
            }
            assert values == set(outputs_at(read, [fmpq(x, 2) for x in ray[1:]]))
            assert {*map(to_fraction, values)} == set(network([Fraction(x, 2) for x in ray[1:]]))


@pytest.mark.parametrize("noise", [0, 1e-16, 1e-14, 1])
def test_a_hull_holds_its_cell_and_little_more(noise):
    """The walls nearly coincide, or nearly meet in one point, so that rounding decides the signs."""
    r = np.random.default_rng(0)
    for dimension in [1, 2, 3, 4] * 4:
        axes = np.eye(dimension + 1)[1:]
        box = [*(axes - np.eye(dimension + 1)[0] / 16), *(np.eye(dimension + 1)[0] / 5 - axes)]
        normals = r.integers(-1, 2, (12, dimension)) + noise * r.normal(size=(12, dimension))
        normals *= np.where(normals @ np.arange(1, dimension + 1) ** 3 < 0, -1, 1)[:, None]
        walls = [*box, *np.column_stack([-normals.sum(axis=1) / 7, normals])]
        hulls, cell = Hulls.simplex(dimension), Cell.space(dimension)
        for wall in walls:
            hulls, cell = hulls.cut(wall[None], 40 * 2.0**-49), cell.cut(whole([*map(exact, wall)]))
        points = [[*map(exact, point)] for point in hulls.points]
        for direction in ([*map(exact, d)] for d in [*-np.array(walls), *r.normal(size=(5, dimension + 1))]):
            true = max(dot(direction, ray) / ray[0] for ray in cell.rays)
            assert 0 <= max(dot(direction, point) for point in points) - true < fmpq(1, 10**9)


@pytest.mark.parametrize("kind", WEIGHTS)
def test_a_zonotope_holds_the_exact_values(kind):
    for seed in range(6):
        network = random_network(seed, kind, 2, (3, 2, 2), outputs=2, skips=True)
        units, chart = (
            units_of(network),
            np.array([[1, 1 / 3, -0.3], [0, 9.0**-seed, 0], [0, 0, 9.0**-seed]]),
        )
        relaxation = Relaxation([*units.layers, Layer(units.outputs, units.variables)], chart)
        hulls, sides = Hulls.simplex(2), np.zeros((1, units.variables), np.int8)
        with np.errstate(all="ignore"):
            *_, ([table], [radii]) = relaxation.arguments(hulls, sides)
        for u in [*hulls.points, [1, 0.25, 0.5]] if np.isfinite(radii).all() else ():
            x = [sum(Fraction(a) * Fraction(b) for a, b in zip(u, column)) for column in chart.T[1:]]
            for y, column, radius in zip(network(x), table.T, radii):
                middle = sum(Fraction(a) * Fraction(b) for a, b in zip(u, column))
                assert abs(y - middle) <= Fraction(radius) + sum(map(Fraction, abs(column[3:])))


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("kind", ["gaussian", "thirds"])
def test_a_ceiling_in_doubles_is_sound_and_tight(kind, folds):
    for seed in range(5):
        units = units_of(random_network(seed, kind, 2, (4, 3), skips=True))
        box = Box(np.random.default_rng(seed).uniform(0, 3, (2, units.variables)), {})
        box.ends[:, 0] = -1, 1
        box.ends[:, 3], box.ends[:, 4] = (0, 100), (100, 0)  # one active unit, and one that is not
        folded = Folded(units, box.ends, folds)
        for layer in units.layers:
            folded.add(*folded.arguments(layer))
        folded.finish()
        ends = folded.low, folded.high
        [found] = folded.highest(
            folded.substitute(folded.output.forms(np.zeros(1, int), np.ones(1)), *ends), *ends
        )
        truth = exact_ceiling(units, box, units.outputs[0], {}, Rule.DEFAULT)
        assert truth < fmpq(*found.as_integer_ratio()) < truth + fmpq(1, 10**9)
