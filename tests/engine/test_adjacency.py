"""Neighbouring cells, against the plain enumerator."""

from collections import Counter
from itertools import combinations

import pytest
import samples
from oracles import plain_regions as plain

import exactnn
from exactnn import Network, Signal
from exactnn.engine import batches, plans
from exactnn.engine.enumeration.adjacency import borders, neighbours
from exactnn.runtime.job import Job


@pytest.mark.parametrize("kind", samples.WEIGHTS)
def test_cells_have_the_neighbours_that_share_a_facet(kind):
    for seed in range(4):
        network, forms = samples.random_case(seed, kind, samples.ALL_UNITS)
        cells = plain.regions(network, forms)
        pairs = [(a[1], b[1]) for a, b in combinations(cells, 2) if plain.share_a_facet(a[0], b[0])]
        [plan] = plans(network, samples.domain_of(network.inputs, forms), job := Job())
        listed = [*batches(plan, job)]
        regions = [batch.region(k) for batch in listed for k in range(len(batch))]
        maps = [tuple((bias, *weights) for weights, bias in zip(*region.map)) for region in regions]
        found = neighbours(plan, [*map(borders, listed)], job)
        assert Counter(frozenset((maps[i], maps[j])) for i, j in found) == Counter(
            frozenset(map(tuple, pair)) for pair in pairs
        )


def test_cells_with_lines_and_tied_candidates_merge():
    x = Signal.input(4)
    pairs = [Signal.maximum(x[i], x[j], x[i]) for i, j in combinations(range(4), 2)]
    found = exactnn.regions(Network(x, Signal.maximum(*pairs)), workers=1)
    assert (found.linear_count, found.count) == (4, 24)
