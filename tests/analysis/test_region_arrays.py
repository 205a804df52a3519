"""Regions as arrays and as JSON, against the regions one by one and the plain enumerator."""

import json
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from stress.cases import random_case
from stress.region_data import confirm_arrays

import exactnn
from exactnn import Network, Signal, activations
from exactnn.cli.main import run
from exactnn.engine import Faces
from exactnn.engine.lowering.packing import to_words
from exactnn.network.operations import Maximum


def gaussian(*sizes):
    r = np.random.default_rng(sizes)
    return exactnn.dense([(r.normal(size=(m, n)), r.normal(0, 0.4, m)) for n, m in pairwise(sizes)])


@pytest.mark.parametrize("seed", range(14))
def test_awkward_networks(seed, tmp_path):
    case, _ = random_case(seed)
    try:
        regions = exactnn.regions(case.network, case.domain, workers=1)
        regions.save(tmp_path / "r.json")
    except exactnn.InputError:
        return
    records = json.loads((tmp_path / "r.json").read_text())["regions"]
    assert len(records) == regions.count
    for record, region in zip(records, regions, strict=True):
        expected = region.to_json()
        assert sorted(record.pop("walls")) == sorted(expected.pop("walls"))
        assert record == expected | {
            "part": regions.domain.parts.index(region.domain),
            "free": [*region.free],
        }
    confirm_arrays(regions)


def test_a_plane_is_a_disc():
    arrays = exactnn.regions(gaussian(2, 20, 20, 2), (-1, 1)).arrays()
    polygons = np.split(arrays.members, arrays.offsets[1:-1])
    edges = {(a, b): i for i, own in enumerate(polygons) for a, b in zip(own, np.roll(own, -1))}
    shared = sorted([i, edges[b, a]] for (a, b), i in edges.items() if edges.get((b, a), -1) > i)
    assert len(edges) == len(arrays.members) and shared == arrays.neighbours.tolist()
    assert len(arrays.vertices) - (len(edges) - len(shared)) + len(arrays) == 1
    assert arrays.volumes.sum() == pytest.approx(4, 1e-13) and arrays.graph().number_of_edges() == len(shared)


@pytest.mark.parametrize(
    "walls", [[[3, -1, 4, -1, -5], [2, 7, -1, -8, 2]], [[1, 1, -1, 0, 0], [1, 0, 0, -1, 1]]]
)
def test_volumes_in_five_dimensions(walls):
    regions = exactnn.regions(exactnn.dense([(walls, [0, 0]), ([[1, -1]], [0]), ([[1]], [0])]), (0, 2))
    hulls = [ConvexHull(np.array(region.vertices, float)) for region in regions]
    assert regions.arrays().volumes == pytest.approx([hull.volume for hull in hulls], 1e-9)


@pytest.mark.parametrize("twins", [(2, 3), (62, 63), (63, 64)])
def test_walls_that_coincide_make_one_facet(twins):
    tight = np.zeros((3, 128), bool)  # the corners of a triangle
    tight[:2, 0] = tight[1:, 1] = tight[::2, twins] = True
    _, _, slots = Faces(np.array([0, 3]), np.arange(3), np.array([*map(to_words, tight)])).facets()
    assert slots.tolist() == [0, 1, twins[0]]


@pytest.mark.parametrize("digits", [13, 30])
def test_regions_too_thin_for_doubles(digits):
    x, gap = Signal.input(2), Fraction(1, 10**digits)
    network = Network(x, x.affine([[3, 1]] * 3, [-1, -1 - gap, -1 - 2 * gap]).apply(activations.relu))
    confirm_arrays(regions := exactnn.regions(network, (-1, 1)))
    assert len(regions.arrays().vertices) == 10


def test_a_thin_wedge_keeps_its_digits():
    x = Signal.input(3)
    wedge = x.affine([[3, 1, 1], [3 + Fraction(1, 10**14), 1, 1]], ["1/7", "1/7"]).apply(activations.relu)
    confirm_arrays(exactnn.regions(Network(x, wedge), (-1, 1)))


def test_parts_that_abut_or_overlap():
    boxes = [[(0, 1), (0, 2)], [(1, 2), (1, 3)], [(1, 2), (-1, 0)], [(0, 2), (1, 2)]]
    domain = exactnn.Domain(tuple(exactnn.domain(box, inputs=2).parts[0] for box in boxes))
    arrays = exactnn.regions(exactnn.dense([([[1, 1]], [0])]), domain).arrays()
    assert arrays.neighbours.tolist() == [[0, 1]] and arrays.parts.tolist() == [0, 1, 2, 3]
    assert all((a != b).any() for a, b in combinations(arrays.vertices, 2))


def test_the_piecewise_affine_function_and_maps_in_the_inputs():
    network, r = gaussian(4, 6, 5, 2), np.random.default_rng(0)
    corners, points = r.normal(size=(3, 4)), r.dirichlet([1, 1, 1], 20)
    regions = exactnn.regions(network, exactnn.triangle(*corners))
    function, arrays = regions.piecewise_affine(), regions.arrays(input_maps=True)
    for t, x, number in zip(points[:, 1:], points @ corners, function.locate(points[:, 1:])):
        piece, off = function.pieces[number], x + r.normal(0, 1e-7, 4)
        assert (piece.A @ t <= piece.b).all() and function(t) == pytest.approx(np.array(network(x), float))
        mapped = arrays.input_weights[number] @ off + arrays.input_bias[number]
        assert mapped == pytest.approx(np.array(network(off), float), abs=1e-12)


def test_parts_in_different_flats_make_no_function():
    lines = exactnn.domain((0, 1), inputs=2, where="x1 == 0 or x1 == 1")
    with pytest.raises(exactnn.UnsupportedError, match="one flat"):
        exactnn.regions(gaussian(2, 1), lines).piecewise_affine()


def test_the_command(tmp_path, capsys):
    exactnn.save(gaussian(2, 4, 1), net := tmp_path / "net.json")
    command = ["regions", str(net), "--domain", "-1:1", "--json", "--out", str(out := tmp_path / "r.npz")]
    assert run(command) == run([*command, "--walls"]) == 0
    with np.load(out) as file:
        assert (file["format"], file["version"]) == ("exactnn-regions", 1) and "normals" in file
        assert (
            len(file["volumes"]) == json.loads(capsys.readouterr().out.splitlines()[0])["activation_regions"]
        )
    np.savez(out, mine=1)
    assert run(command) == run([*command[:-1], str(tmp_path / "r.json"), "--input-maps"]) == 2


def test_too_many_regions_are_refused_at_once():
    with pytest.raises(exactnn.LimitError, match="in memory"):
        exactnn.regions(exactnn.constructions.sawtooth(60), (0, 1)).arrays()


def test_integrated_gradients_are_the_sum_over_the_pieces():
    x, r = Signal.input(3), np.random.default_rng(1)
    hidden = x.affine(r.normal(size=(6, 3)), r.normal(size=6)).apply(activations.leaky_relu("1/3"))
    pooled = hidden.affine(r.normal(size=(4, 6))).apply(Maximum((2, 2)))
    network = Network(x, Signal.concatenate([pooled, x]).affine(r.normal(size=(2, 5))))
    start, end, tiny = np.array([-2, 1, 0], object), np.array([3, -2, 1], object), Fraction(1, 10**20)
    expected = np.zeros(3, object)
    for region in exactnn.regions(network, exactnn.segment(start, end)):
        point = start + region.inner_point()[0] * (end - start)
        slopes = [
            (network(point + tiny * axis)[1] - network(point)[1]) / tiny for axis in np.identity(3, object)
        ]
        assert region.input_map.weights[1] == tuple(slopes) and region.input_map(point) == network(point)
        expected += region.volume * np.array(slopes) * (end - start)
    found = exactnn.integrated_gradients(network, end, start, output=1)
    assert found == tuple(expected) and sum(found) == network(end)[1] - network(start)[1]
    assert exactnn.integrated_gradients(network, [0, 0, 0], output=0) == (0, 0, 0)
    with pytest.raises(exactnn.InputError, match="output="):
        exactnn.integrated_gradients(network, end)
    with pytest.raises(exactnn.UnsupportedError, match="jump"):
        exactnn.integrated_gradients(Network(x, x[0].apply(activations.sign)), end)
