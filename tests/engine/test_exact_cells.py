"""Exact work on whole batches, against the same work on one region at a time."""

from fractions import Fraction

import numpy as np
import pytest
from stress.cases import random_case

import exactnn
from exactnn.engine import ExactCells, batches, originals, plans
from exactnn.engine.lowering.limb_maps import suits_limbs
from exactnn.network.operations import Maximum
from exactnn.runtime.job import Job


def direction(vector):
    size = max(map(abs, vector))
    return tuple(Fraction(x) / size for x in vector)


@pytest.mark.parametrize("first", range(0, 60, 30))
def test_vertices_walls_and_volumes(first):
    for seed in range(first, first + 30):
        case, _ = random_case(seed)
        try:
            found = plans(case.network, case.domain, Job())
        except exactnn.InputError:
            continue
        for batch in (part for plan in found for own in batches(plan, Job()) for part in own.parts(9)):
            exact, chart = ExactCells(batch), batch.plan.chart
            for cell in range(len(batch)):
                region, own = batch.region(cell), (batch.owners == cell) & (batch.gauges == 0)
                points = [(v[0] > 0, chart.to_parameters(v)) for v in exact.vectors[exact.vector_of[own]]]
                assert {point for is_finite, point in points if is_finite} == set(region.vertices), seed
                rays = {direction(point) for is_finite, point in points if not is_finite}
                assert rays == set(map(direction, region.rays)), seed
                walls = [chart.to_wall(wall) for wall in exact.walls[exact.facet_cells == cell]]
                assert len(walls) == len(region.walls) and set(walls) == set(region.walls), seed
                assert str(exact.volumes[cell]) == str(region.volume if region.is_bounded else 0), seed


def test_maps_in_limbs_are_those_of_single_regions():
    r = np.random.default_rng(0)
    weights = [r.normal(size=shape) * 2.0 ** r.integers(-30, 30, shape) for shape in ((9, 2), (9, 9), (2, 9))]
    network = exactnn.dense([(w, r.normal(size=len(w)) * np.abs(w).max(axis=1) / 4) for w in weights])
    [plan] = plans(network, exactnn.domain(("-1/3", 2), inputs=2), Job())
    batch = next(batches(plan, Job()))
    numerators, denominator = batch.exact_maps()
    assert suits_limbs(plan.stages) and len(batch) >= 32
    for cell in range(len(batch)):
        forms = [plan.chart.to_form(row, denominator) for row in numerators[:, cell]]
        corner = batch.region(cell).inner_point()
        assert tuple(form.slack(corner) for form in forms) == network(corner)


@pytest.mark.parametrize("seed", range(6))
def test_copies_of_vertices_under_pooling(seed):
    """With Gaussian weights nearly all are found, and with small integers none is false."""
    r, x = np.random.default_rng(seed), exactnn.Signal.input(2)
    draw = r.normal if seed < 2 else lambda size: r.integers(-2, 3, size)
    hidden = x.affine(draw(size=(6, 2)), draw(size=6)).apply(exactnn.activations.relu)
    pooled = hidden[[0, 1, 2, 2, 3, 4, 4, 5, 0]].apply(Maximum((3, 3, 3)))
    network = exactnn.Network(
        x, pooled.affine(draw(size=(3, 3)), draw(size=3)).apply(exactnn.activations.relu)
    )
    [plan] = plans(network, exactnn.domain((-2, 2), inputs=2), Job())
    found = [*batches(plan, Job())]
    points = [point for batch in found for cell in range(len(batch)) for point in batch.region(cell).vertices]
    firsts = originals(found)
    assert [points[first] for first in firsts] == points
    assert seed >= 2 or len(set(firsts)) < 1.25 * len(set(points))
