from collections import Counter
from contextlib import contextmanager
from fractions import Fraction
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
from oracles.plain_lines import PlainLine
from stress.lines import check_bounds, compare_lines, compare_polylines

import exactnn
from exactnn.analysis.regions.fraction_list import FractionList
from exactnn.engine import count_cells, plans
from exactnn.engine.lines import layers, polylines, segments, stretches, twins
from exactnn.network.operations import Maximum
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.spectral import spectral_norm
from exactnn.numbers.text import exact_text, show
from exactnn.numbers.windows import Windows
from exactnn.runtime.job import Job


def gaussian(r, *sizes):
    shapes = zip(sizes[1:], sizes)
    return exactnn.dense([(r.normal(0, (2 / n) ** 0.5, (m, n)), r.normal(0, 0.1, m)) for m, n in shapes])


def walked(network, domain):
    return count_cells(plans(network, domain, Job()), Job(workers=1))[0]


@contextmanager
def without_integers():
    with mock.patch.object(layers.Layers, "is_heavy", True), mock.patch.object(stretches, "ExactSweep", None):
        yield


@pytest.mark.parametrize("seed", range(16))
def test_against_fractions(seed):
    compare_lines(seed, Counter())


def test_floats_alone_count_a_deep_network_as_the_kernel_does():
    r = np.random.default_rng(0)
    network, segment = gaussian(r, 3, *[128] * 9, 2), exactnn.segment(*r.normal(size=(2, 3)))
    with without_integers(), mock.patch.object(segments, "dense_chain", return_value=None):
        counts = exactnn.pieces(network, segment).count, exactnn.regions(network, segment).count
    assert counts == (walked(network, segment),) * 2


def test_polylines_against_fractions():
    tally = Counter()
    for seed in range(40):
        compare_polylines(seed, tally)
    assert 5 < tally["Polylines along segments", "left to the kernel"] < 30


@pytest.mark.parametrize("sizes", [(1, *[48] * 10, 1), (40, 128, 128, 128, 3)])
def test_polylines_alone_count_a_dense_network_as_the_kernel_does(sizes):
    r = np.random.default_rng(2)
    network, segment = gaussian(r, *sizes), exactnn.segment(*r.normal(size=(2, sizes[0])))
    count = polylines.count_regions(
        polylines.dense_chain(network), segment.parts[0].corners.to_floats().T, Job()
    )
    assert count == walked(network, segment)


@pytest.mark.parametrize("gap, regions", [(0, 2), (Fraction(1, 2**70), 3), (Fraction(1, 2**30), 3)])
def test_polylines_neither_merge_nor_part_the_events_of_two_layers(gap, regions):
    """The second layer is 7x − 1 − gap, from units that are always active."""
    network = exactnn.dense([([[7], [1], [2]], [-1, 5, 5]), ([[0, 1, 3]], [-21 - Fraction(gap)]), ([[1]], 0)])
    with mock.patch.object(polylines, "_NARROWEST", 0):
        assert exactnn.regions(network, (-1, 1), workers=1).count == regions


def test_groups_that_overlap_share_their_switches():
    r, x = np.random.default_rng(3), exactnn.Signal.input(4)
    z = x.affine(r.normal(size=(16, 4)), r.normal(size=16)).apply(exactnn.activations.relu)
    pooled = z[np.add.outer(r.permutation(14), np.arange(3))].apply(Maximum((3,) * 14))
    y = pooled.affine(r.normal(size=(12, 14))).apply(exactnn.activations.relu).affine(r.normal(size=(1, 12)))
    network, ends = exactnn.Network(x, y), 3 * r.normal(size=(2, 4))
    plain, segment = PlainLine(network, *ends), exactnn.segment(*ends)
    with without_integers(), mock.patch.object(segments, "_WIDE", 0):
        check_bounds(plain, segment.parts[0].corners, 0)
        assert exactnn.pieces(network, segment).count == len(plain.breakpoints()) + 1
        assert exactnn.regions(network, segment).count == plain.regions()


def test_doubled_precision_settles_what_doubles_cannot():
    """The kink of one unit all but cancels in the output."""
    network = exactnn.dense([([[1]], [-1 / 3]), ([[1], [1]], [1, 2]), ([[1, 2**-52 - 1]], 0)])
    with without_integers(), mock.patch.object(segments, "_WIDE", 0):
        assert exactnn.pieces(network, (0, 1)).count == 2


def convolutional(r, biased):
    """On 10 × 10 pixels: twice a convolution, ReLUs and a pooling."""
    y = x = exactnn.Signal.input(100)
    for side, before, after in (10, 1, 2), (5, 2, 2):
        windows = Windows((side, side), (side, side), (3, 3), (1, 1), (1, 1), (1, 1))
        kernel, bias = r.normal(size=(1, after, before, 9)), np.abs(r.normal(size=after)) * biased
        y = y.affine(Convolution(windows, kernel), bias.repeat(side**2)).apply(exactnn.activations.relu)
        firsts = np.arange(len(y)).reshape(after, side, side)[:, :-1:2, :-1:2].ravel()
        y = y[np.add.outer(firsts, [0, 1, side, side + 1])].apply(Maximum((4,) * len(firsts)))
    return exactnn.Network(x, y.affine(r.normal(size=(2, len(y)))))


@pytest.mark.parametrize("biased", [True, False])
def test_the_ties_of_a_black_background_unsettle_no_units(biased):
    r, ends = np.random.default_rng(4), np.zeros((2, 10, 10))
    ends[:, 6:, 6:] = r.random((2, 4, 4))
    network, ends = convolutional(r, biased), ends.reshape(2, -1)
    with mock.patch.object(stretches, "ExactSweep", wraps=stretches.ExactSweep) as exact:
        count = exactnn.pieces(network, exactnn.segment(*ends)).count
    assert count == len(PlainLine(network, *ends).breakpoints()) + 1 > 5
    assert all(len(own.unsettled) < 10 for call in exact.call_args_list for own in call.args[3].values())


def test_all_units_may_switch_at_one_point():
    """Without biases, a network is linear on each side of the black image."""
    r = np.random.default_rng(4)
    network, p = convolutional(r, False), r.random(100)
    assert exactnn.pieces(network, exactnn.segment(-p, 2 * p), listed=True).breakpoints == [Fraction(1, 3)]
    assert exactnn.regions(network, exactnn.segment(-p, p)).count == 2


def test_units_with_one_hash_are_compared():
    first, second, zero = twins._labels(np.array([[1, 1, 0], [2, 3, 0]]), np.zeros(3))
    assert len({first, second, zero}) == 3


def test_a_dense_network_full_of_ties_is_left_to_the_kernel():
    r, sizes = np.random.default_rng(7), (4, 24, 12, 1)
    weights = [0.1 * r.integers(-1, 2, (m, n + 1)) for n, m in pairwise(sizes)]
    network, ends = exactnn.dense([(w[:, 1:], w[:, 0]) for w in weights]), r.integers(-3, 4, (2, 4))
    with (
        without_integers(),
        mock.patch.object(segments, "_WIDE", 0),
        mock.patch.object(stretches, "_MOST_EXACT", 2),
    ):
        count = exactnn.pieces(network, exactnn.segment(*ends)).count
    assert count == len(PlainLine(network, *ends).breakpoints()) + 1 > 4


def test_calls_with_a_time_limit_prepare_a_network_once():
    network = gaussian(np.random.default_rng(6), 1, 128, 8, 1)
    count = exactnn.pieces(network, (-1, 1), timeout=60).count
    with mock.patch.object(layers, "spectral_norm", None):
        assert exactnn.pieces(network, (-1, 1), timeout=60).count == count


def test_a_line_of_a_box_is_listed_in_its_free_input():
    network = gaussian(np.random.default_rng(1), 2, 6, 6, 1)
    shares = PlainLine(network, [Fraction(1, 3), -2], [Fraction(1, 3), 5]).breakpoints()
    with (
        mock.patch.object(segments, "_WIDE", 0),
        mock.patch.object(stretches, "_MOST_EXACT", 2),
        mock.patch.object(layers.Layers, "is_heavy", True),
    ):
        found = exactnn.pieces(network, "1/3,-2:5")
        assert found.breakpoints == [7 * t - 2 for t in shares] and found.count == len(shares) + 1 > 4


@pytest.mark.parametrize("strides, dilations", [((1, 1), (1, 1)), ((2, 1), (1, 2))])
def test_spectral_norms_are_tight_upper_bounds(strides, dilations):
    r = np.random.default_rng(2)
    windows = Windows((8, 7), (8 // strides[0], 7), (3, 3), strides, dilations, dilations)
    convolution = Convolution(windows, r.normal(size=(2, 4, 3, 9)))
    for matrix in (convolution, convolution.T, Matrix.of(r.normal(size=(40, 60)))):
        assert 1 <= spectral_norm(matrix) / np.linalg.norm(matrix.to_floats(), 2) < 1.5


def test_fractions_in_bulk_are_spelled_as_single_ones():
    bottoms = [1, 3, 8, 10**6, 2**20, 5**9, 2**9 * 5**5, 2**36, 3**22, 3**60]
    for top in (0, -1, 7, 123457, -(10**10) - 1, 2**63, -(2**63)):
        for values in ([Fraction(top, bottom) for bottom in some] for some in (bottoms[:-1], bottoms)):
            packed = FractionList.of(values)
            assert list(packed) == values and [*packed.exact_texts()] == [[*map(exact_text, values)]]
            assert [*packed.shown(False)] == [[*map(show, values)]]
