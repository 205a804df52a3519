"""Sweeps and polylines along segments, on small convolutional and dense networks that are degenerate, or nearly so."""

import traceback
from contextlib import ExitStack
from fractions import Fraction
from itertools import pairwise
from unittest import mock

import numpy as np
from oracles.plain_lines import PlainLine

import exactnn
from exactnn import Network, Signal, activations
from exactnn.engine.lines import polylines, sweep
from exactnn.engine.lines.layers import Layers
from exactnn.network.operations import Maximum
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.matrix import as_fmpq, rationals
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.numbers.windows import Windows
from exactnn.runtime.job import Job

ALWAYS = {"segments._WIDE": 0, "layers.Layers.is_heavy": True, "layers.Layers.is_structured": True}
SOMETIMES = {
    "layers._SPARSEST": 0,
    "layers._DOUBLES_UP_TO": 0,
    "stretches._DOUBTED": 0,
    "stretches._MOST_EXACT": 2,
    "sweep._MAX_ENTRIES": 64,
    "exact_sweep._MAX_ENTRIES": 32,
    "curves._PER_PART": 1,
}
OTHER_UNITS = [
    activations.leaky_relu(Fraction(1, 10)),
    activations.absolute,
    activations.clip(0, 1),
    activations.through([(Fraction(-1, 3), 1), (Fraction(1, 2), 0)], 1, -2),
    activations.clip(),
]
# Small integers make events coincide, units vanish and maxima tie. A nudge leaves all that just beyond doubles.
WEIGHTS = {
    "gaussian": lambda r, shape: r.normal(size=shape),
    "pruned": lambda r, shape: r.normal(size=shape) * (r.random(shape) < 0.4),
    "ternary": lambda r, shape: r.integers(-1, 2, shape) * 1.0,
    "nudged": lambda r, shape: r.integers(-1, 2, shape) + r.normal(size=shape) * 2.0 ** -r.integers(30, 56),
    "extreme": lambda r, shape: r.normal(size=shape) * 2.0 ** r.choice([-600, -200, 0, 0, 0, 200, 600]),
}


def random_line(seed):
    """A network, the ends of a segment, and the kind of its weights."""
    r = np.random.default_rng(seed)
    kind = r.choice(list(WEIGHTS), p=[0.35, 0.15, 0.2, 0.25, 0.05])
    places, x = 6, Signal.input(6)
    y = x
    for _ in range(r.integers(1, 4)):
        y, places = random_layer(r, y, places, lambda *shape: WEIGHTS[kind](r, shape))
    network = Network(x, y.affine(WEIGHTS[kind](r, (r.integers(1, 3), len(y)))))
    p, q = WEIGHTS["gaussian" if kind == "extreme" else kind](r, (2, 6))
    if r.random() < 0.2:  # a flat background
        p[:4], q[:4] = p[0], q[0]
    p *= r.random() < 0.85  # or a black image
    q[5] += p[5] == q[5]
    return network, p, q, kind


def random_layer(r, x, places, weights):
    if places > 1 and r.random() < 0.7:
        stride, groups = int(r.choice([1, 1, 2])), int(r.choice([1, len(x) // places]))
        windows = Windows((places,), (-(-places // stride),), (3,), (stride,), (1,), (1,))
        scale = rationals(np.full((groups, 2 // groups), Fraction(1, 3))) if r.random() < 0.3 else None
        kernel = weights(groups, 2 // groups, len(x) // places // groups, 3)
        [places] = windows.outputs
        z = x.affine(Convolution(windows, kernel, scale), weights(2).repeat(places) * (r.random() < 0.8))
    else:
        z, places = x.affine(weights(2 * places, len(x)), weights(2 * places) * (r.random() < 0.8)), places
    z = z + x if len(z) == len(x) and r.random() < 0.4 else z
    if places > 1 and r.random() < 0.15:
        z, places = pooled(r, z, places)
    unit = activations.relu if r.random() < 0.7 else OTHER_UNITS[r.integers(len(OTHER_UNITS))]
    y = z.apply(activations.leaky_relu(r.integers(-1, 3, len(z)) / 2) if r.random() < 0.05 else unit)
    return pooled(r, y, places) if places > 1 and r.random() < 0.5 else (y, places)


def pooled(r, x, places):
    """The windows may overlap, and the last may be short."""
    size = r.integers(2, 4)
    windows = [range(start, min(start + size, places)) for start in range(0, places, 2)]
    groups = [[channel + k for k in window] for channel in range(0, len(x), places) for window in windows]
    return x[np.concatenate(groups)].apply(Maximum(tuple(map(len, groups)))), len(windows)


def check_bounds(plain, corners, precision):
    """Counts seldom show an unsound bound. So compare the functions that a sweep holds with the true ones."""
    seen, argument = [], sweep.argument

    def watched(layer, known, times, precise):
        z = argument(layer, known, times, precise)
        if layer.pool is None and np.isfinite([z.table.sum(), z.errors.sum(), z.deviation]).all():
            table = as_fmpq(z.table)
            table[: len(z.low)] += as_fmpq(z.low)
            seen.append((plain.arguments[layer.name], table, as_fmpq(times[z.events]), z))
        return z

    with mock.patch.object(sweep, "argument", watched):
        sweep.Sweep(Layers(plain.network), corners, (0.0, 1.0), int(precision), False, Job(), False)
    for true, table, times, z in seen:
        for held, end, error in zip(table, (true[0], true[-1]), as_fmpq(z.errors[:2])):
            assert sum((held - end) ** 2) <= error**2
        for t in {*times, *plain.times}:
            deviation = plain.at(true, t) - true[0] * (1 - t) - true[-1] * t
            lack = sum((kink * (min(t, s) * (1 - max(t, s))) for kink, s in zip(table[2:], times)), deviation)
            assert sum(lack**2) <= to_fmpq(z.deviation) ** 2


def compare_lines(seed, tally):
    network, p, q, kind = random_line(seed)
    r, plain, segment = np.random.default_rng([seed, 1]), PlainLine(network, p, q), exactnn.segment(p, q)
    with ExitStack() as stack:
        for name, value in (ALWAYS | {k: v for k, v in SOMETIMES.items() if r.random() < 0.3}).items():
            stack.enter_context(mock.patch(f"exactnn.engine.lines.{name}", value))
        check_bounds(plain, segment.parts[0].corners, r.choice(list(sweep.Precision)))
        points = plain.breakpoints()
        assert exactnn.pieces(network, segment).count == len(points) + 1
        assert exactnn.regions(network, segment, workers=1).count == plain.regions()
        if r.random() < 0.3:
            with mock.patch("exactnn.checker.counting.lines.is_wide", return_value=True):
                summary = exactnn.regions(network, segment, workers=1).summary(linear=True)
                assert exactnn.check(summary, workers=1).valid
        if r.random() < 0.5:
            assert exactnn.pieces(network, segment, listed=True).breakpoints == points
        else:
            function = exactnn.function_of(network, segment)
            assert all(
                function(to_fraction(t)) == to_fraction(y[0])
                for t, y in zip(plain.times, plain.values["output"])
            )
    tally["Sweeps along segments", f"{kind} weights"] += 1


def random_chain(seed):
    """Plain dense layers. Some weights are thirds, and some units all but repeat another or cancel in the next."""
    r = np.random.default_rng([seed, 2])
    kind = r.choice(list(WEIGHTS), p=[0.3, 0.1, 0.2, 0.3, 0.1])
    sizes = [r.integers(1, 4), *r.integers(2, 8, r.integers(1, 6)), 1]
    x, shift = Signal.input(sizes[0]), int(r.choice([0, 0, 2**20]))  # it cancels, and leaves its rounding
    y = x - shift
    for before, after in pairwise(sizes):
        rows = WEIGHTS[kind](r, (after, before + 1))
        if r.random() < 0.2:
            rows[0] = rows[-1] * (
                r.choice([-1, 1, 3]) + r.normal(size=before + 1) * 2.0 ** -r.integers(30, 60)
            )
        rows = as_fmpq(rows) / int(r.choice([1, 1, 3]))
        y = y.affine(rows[:, 1:], rows[:, 0] * int(r.random() < 0.9))
        y = (
            y.apply(r.choice([activations.relu, *OTHER_UNITS[:3]], p=[0.7, 0.15, 0.13, 0.02]))
            if after > 1
            else y
        )
    p, q = as_fmpq(WEIGHTS["gaussian" if kind == "extreme" else kind](r, (2, sizes[0]))) / int(
        r.choice([1, 3])
    )
    q[0] += int(p[0] == q[0])
    return Network(x, y), p + shift, q + shift, kind


def check_polyline(plain, node, line):
    """It is within its bound of the true arguments, and each of its times is near an event."""
    nodes, values = as_fmpq(line.nodes), as_fmpq(line.values)
    for t in {*nodes, *plain.times}:
        k = np.count_nonzero(nodes[1:-1] <= t)
        held = values[k] + (values[k + 1] - values[k]) * ((t - nodes[k]) / (nodes[k + 1] - nodes[k]))
        assert sum((held - plain.at(plain.arguments[node.name], t)) ** 2) <= to_fmpq(line.error) ** 2
    for time, radius in zip(as_fmpq(line.times), as_fmpq(line.radii)):
        assert any(abs(t - time) <= radius for t in plain.times)


def compare_polylines(seed, tally):
    network, p, q, kind = random_chain(seed)
    plain, lines, init = PlainLine(network, p, q), [], polylines.Polyline.__init__

    def watched(line, *arguments):
        init(line, *arguments)
        lines.append(line)

    with (
        mock.patch.multiple(polylines, _NARROWEST=0, _RISK=2.0 ** -(seed % 2 * 35)),
        mock.patch.object(polylines.Polyline, "__init__", watched),
    ):
        assert exactnn.regions(network, exactnn.segment(p, q), workers=1).count == plain.regions()
    for node, line in zip(network.nodes, lines):
        check_polyline(plain, node, line)
    is_proven = len(lines) == len(network.nodes) - 1
    tally["Polylines along segments", f"{kind} weights" if is_proven else "left to the kernel"] += 1


def failures_of(seed, tally):
    try:
        compare_lines(seed, tally)
        compare_polylines(seed, tally)
    except Exception:
        return [f"Seed {seed}, a sweep along a segment:\n{traceback.format_exc(-4)}"]
    return []
