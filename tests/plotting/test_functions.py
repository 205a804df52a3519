"""Pictures along a line, read back from their axes."""

from fractions import Fraction

import numpy as np
import pytest
from samples import CONTINUOUS, random_network

import exactnn
from exactnn import Network, Piecewise, Signal, activations, constructions

X = Signal.input(1)


def graph(ax, index=0):
    return [line.get_xydata() for line in ax.lines if line.get_marker() == "None"][index]


def dots(ax, hollow=False):
    marked = [line for line in ax.lines if line.get_marker() == "o" and (line.get_mfc() == "white") == hollow]
    return sorted(tuple(point) for line in marked for point in line.get_xydata().tolist())


@pytest.mark.parametrize("seed", range(6))
def test_a_graph_along_a_segment(seed):
    network = random_network(seed, "gaussian", 3, (4, 4), units=CONTINUOUS)
    segment = exactnn.segment((-2, 1, 0), (2, -3, 1))
    [ax] = exactnn.plot(network, segment).axes
    assert [t for t, _ in dots(ax)] == list(map(float, exactnn.pieces(network, segment).breakpoints))
    for t in (Fraction(k, 11) for k in range(12)):
        [value] = network((4 * t - 2, 1 - 4 * t, t))
        assert np.interp(float(t), *graph(ax)[:-1].T) == pytest.approx(float(value))


def test_breakpoints_between_batches_and_units_that_do_not_bend():
    network = constructions.sawtooth(8) + Network(X, (X - "1/3").apply(activations.relu) * 0)
    [ax] = exactnn.plot(network, (0, 1)).axes
    assert dots(ax) == [(k / 256, k % 2) for k in range(1, 256)]


def test_a_jump_has_its_value_filled_and_its_limits_hollow():
    picture = exactnn.plot(Network(X, X.apply(activations.sign)), (-1, 1))
    [ax] = picture.axes
    assert dots(ax) == [(0, 0)]
    assert dots(ax, hollow=True) == [(0, -1), (0, 1)]
    assert np.nanmax(np.abs(np.diff(graph(ax)[:, 1]))) == 0  # no line joins the two sides
    assert picture.facts["pieces"] == 3


@pytest.mark.parametrize("sign", [1, -1])
def test_the_error_and_its_worst_point(sign):
    picture = exactnn.plot(sign * constructions.square(2), (0, 1), target=f"{sign}*x^2")
    [(place, height)] = dots(picture.axes[1])
    assert place in (1 / 8, 3 / 8, 5 / 8, 7 / 8) and height == sign / 64
    ts, errors = graph(picture.axes[1], 1)[:-1].T
    assert errors == pytest.approx(sign * (ts % 0.25) * (0.25 - ts % 0.25), abs=1e-12)
    assert picture.to_json()["error"]["exact"] == "1/64"


def test_an_error_far_below_rounding_between_two_networks():
    network = constructions.square(2)
    picture = exactnn.plot(network + constructions.sawtooth(1) / 10**40, (0, 1), target=network)
    assert graph(picture.axes[1], 1)[:-1].tolist() == [[0, 0], [0.5, 1e-40], [1, 0]]


def test_one_output_against_a_network_of_several():
    first, second = (Network(X, Signal.concatenate([X * 9, X * slope])) for slope in (1, 3))
    assert dots(exactnn.plot(first, (0, 1), target=second, output=1).axes[1]) == [(1, -2)]


def test_a_smooth_network_and_a_piecewise_target():
    picture = exactnn.plot(
        Network(X, X.apply(activations.smooth("tanh"))), (0, 2), target=Piecewise.identity()
    )
    ts, errors = graph(picture.axes[1], 1)[:-1].T
    assert errors == pytest.approx(np.tanh(ts) - ts, abs=1e-12)


def test_a_pole_leaves_the_picture():
    network = Network(X, X.apply(activations.piecewise(1 / Piecewise.identity())))
    [ax] = exactnn.plot(network, (-1, 1)).axes
    ts, ys = graph(ax).T
    assert ys[np.isfinite(ys)] == pytest.approx(1 / ts[np.isfinite(ys)])
    assert 2 < ax.get_ylim()[1] < 30


def test_many_pieces_keep_their_extremes():
    spike = exactnn.constructions.trapezoid("1/3", Fraction(1, 3) + Fraction(2, 10**9), "1e-9")
    [ax] = exactnn.plot(constructions.sawtooth(15) - 5 * spike, (0, 1)).axes
    heights = graph(ax)[:-1, 1]
    assert len(heights) < 20_000 and heights.max() == 1 and heights.min() < -4


def test_the_whole_line_shows_every_breakpoint():
    [ax] = exactnn.plot(Network(X, constructions.sawtooth(2).of(X / 100 - 7))).axes
    assert [t for t, _ in dots(ax)] == [700, 725, 750, 775, 800]
    assert 650 < ax.get_xlim()[0] < 700


@pytest.mark.parametrize("where", ["x >= 2", "x > 2", "x <= -2", "x >= 1000", "x > 2 or x < 0"])
def test_every_ray_is_shown(where):
    rays = exactnn.domain(inputs=1, where=where)
    assert exactnn.plot(Network(X, X), rays).facts["pieces"] == len(rays.parts)


@pytest.mark.parametrize("place", ["1/3", "1/2", "1/10"])
def test_a_jump_that_the_target_shares_is_no_error(place):
    network = Network(X, (X - place).apply(activations.threshold) + X)
    picture = exactnn.plot(network, (0, 1), target=f"step(x - {place}) + x")
    assert np.nanmax(np.abs(graph(picture.axes[1], 1)[:, 1])) == 0
