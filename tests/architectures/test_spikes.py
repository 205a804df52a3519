"""Firing times against the definition by potentials, their rewriting, and the compiler from ReLU."""

from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest

from exactnn import (
    InputError,
    Network,
    Signal,
    UnsupportedError,
    activations,
    compose,
    dense,
    error,
    evaluate,
    info,
    output_range,
)
from exactnn.architectures import as_piecewise_linear, self_attention, spiking, spiking_from_relu
from exactnn.network.rectifier import has_jumps


def random_layer(rng, inputs, neurons, previous=None):
    """Small whole numbers, for ties; a late, strong clock makes every neuron fire."""
    weights = rng.integers(-3, 4, (neurons, inputs))
    delays, thresholds = rng.integers(0, 2, weights.shape), rng.integers(1, 4, neurons)
    return spiking(weights, thresholds, delays=delays, clock_weights=10, clock_delays=4, previous=previous)


@pytest.mark.parametrize("seed", range(10))
def test_a_neuron_fires_when_its_potential_first_reaches_the_threshold(seed):
    rng = np.random.default_rng(seed)
    weights, threshold = [*rng.integers(-3, 4, 4).tolist(), 13], 2
    neuron = spiking([weights], threshold)
    for arrivals in rng.integers(0, 5, (30, 5)).tolist():

        def potential(t, arrivals=arrivals):
            return sum(w * max(t - arrival, 0) for w, arrival in zip(weights, arrivals))

        [time] = neuron(arrivals)
        assert potential(time) == threshold
        assert all(potential(t) < threshold for t in arrivals if t < time)  # it is linear between arrivals


def test_the_rewriting_has_the_same_firing_times_also_at_jumps():
    jumps = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        net = random_layer(rng, 3, 2, random_layer(rng, 3, 3))
        rewritten = as_piecewise_linear(net, (0, 2))
        jumps += has_jumps(rewritten)
        assert rewritten.is_piecewise_linear
        for point in product([0, Fraction(1, 2), 1, 2], repeat=3):
            assert rewritten(point) == net(point), (seed, point)
    assert jumps >= 3


def test_spikes_may_follow_other_layers():
    x = Signal.input(2)
    front = Network(x, Signal.concatenate([x.apply(activations.absolute), Signal.maximum(x[0], x[1])]))
    net = compose(random_layer(np.random.default_rng(1), 3, 2), front)
    rewritten = as_piecewise_linear(net, (-2, 1))
    assert all(rewritten(point) == net(point) for point in product([-2, "-1/3", 0, 1], repeat=2))


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_compiler_is_exact_on_the_whole_box(seed, compact):
    rng, sizes = np.random.default_rng(seed), [2 + seed % 2, *[4] * (seed % 4), 2]
    draw = (
        (lambda *shape: rng.normal(size=shape)) if seed % 2 else (lambda *shape: rng.integers(-1, 2, shape))
    )
    source = dense([(draw(b, a), draw(b)) for a, b in pairwise(sizes)])
    box = [(-3, 1), (2, 5), (-1, -1)][: source.inputs]
    net = spiking_from_relu(source, box, compact=compact)
    assert error(as_piecewise_linear(net, box), source, box).exact == 0
    for point in product(*[(low, Fraction(2 * low + high, 3), high) for low, high in box]):
        assert net(point) == source(point)
    each, (L, _, N) = 3 - compact, info(source).size
    assert (info(net).depth - 1, info(net).neurons) == (each * (L - 1) + 1, each * N + 2)
    assert all(delay >= 0 for node in net.nodes[1:-1] for _, _, delay in node.bias.entries())


def test_firing_times_are_enclosed_after_smooth_units_and_over_intervals():
    neuron, x = spiking([(1, 3)], 2), Signal.input(2)
    [time] = evaluate(compose(neuron, Network(x, x.apply(activations.smooth("tanh")))), [1, 2]).output
    assert float(time) == pytest.approx((2 + np.tanh(1) + 3 * np.tanh(2)) / 4, abs=1e-11)
    [(_, latest)] = output_range(neuron, (0, 1), digits=3).outputs
    assert Fraction(149, 100) < latest.lower <= Fraction(3, 2) <= latest.upper < Fraction(151, 100)


def test_the_compiler_takes_maxima_and_skip_connections():
    x = Signal.input(2)
    source = Network(x, Signal.maximum(x[0], 2 * x[1]) - x[0].apply(activations.clip(0, "1/2")) + x[1])
    assert error(as_piecewise_linear(spiking_from_relu(source, (-1, 1)), (-1, 1)), source, (-1, 1)).exact == 0


@pytest.mark.parametrize(
    ("build", "kind", "words"),
    [
        (lambda: spiking("1,-2", 1)([0, 0]), InputError, "never fires"),
        (lambda: as_piecewise_linear(spiking("1,-2", 1), (0, 5)), InputError, "never fires"),
        (lambda: spiking("-1", 1), InputError, "no positive weight"),
        (lambda: spiking("1", 0), InputError, "threshold"),
        (lambda: spiking("1", 1, delays=-1), InputError, "delay"),
        (lambda: as_piecewise_linear(spiking("1", 1)), InputError, "both bounds"),
        (lambda: as_piecewise_linear(spiking([[1] * 9], 1), (0, 9)), InputError, "shrink the domain"),
        (lambda: as_piecewise_linear(self_attention(1, 1, 1, 2)), UnsupportedError, "not piecewise linear"),
    ],
)
def test_bad_input_is_refused(build, kind, words):
    with pytest.raises(kind, match=words):
        build()
