"""Compares the engine with the plain enumerator on one seeded case. Run it for a long stress test:

python tests/comparison.py FIRST_SEED STOP_SEED
"""

import math
import sys

import plain
import samples

import exactnn


def compare(network, forms):
    domain = samples.domain_of(network.inputs, forms)
    expected = plain.regions(network, forms)
    found = exactnn.regions(network, domain, workers=1)
    listed = list(found)
    assert found.count == len(expected)
    maps = [[(bias, *weights) for weights, bias in zip(*region.map)] for region in listed]
    assert sorted(maps) == sorted(outputs for _, outputs in expected)
    return listed, expected, domain


def compare_geometry(network, forms):
    listed, _, domain = compare(network, forms)
    [whole] = exactnn.regions(exactnn.dense([([[1] * network.inputs], 0)]), domain)
    volumes = [region.volume for region in listed]
    assert (math.inf if math.inf in volumes else sum(volumes)) == whole.volume
    for region in listed:
        point = region.inner_point()
        assert region.volume > 0
        assert all(wall.slack(point) > 0 for wall in region.walls)
        assert network(point) == region.map(point)
        for vertex in filter(region.includes, region.vertices):
            assert network(vertex) == region.map(vertex)
            assert sum(wall.slack(vertex) == 0 for wall in region.walls) >= region.dimension - len(
                region.lines
            )


if __name__ == "__main__":
    networks = regions = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        for kind in samples.WEIGHTS:
            try:
                regions += len(compare(*samples.random_case(seed, kind, samples.ALL_UNITS))[0])
            except Exception as error:
                raise AssertionError(f"seed {seed}, {kind} weights") from error
            networks += 1
    print(f"{networks:,} networks with {regions:,} regions agree")
