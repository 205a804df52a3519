"""Dual proofs against a known point, in a box so small that only the allowance for rounding refuses them."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

import exactnn
from exactnn.branching.proof import packed, packed_levels
from exactnn.checker import rewriting
from exactnn.checker.domain import Part, Row
from exactnn.checker.linear.duality import dual_obligations
from exactnn.checker.network import read_network
from exactnn.checker.reading import Invalid
from exactnn.evidence.records import neutral
from exactnn.network.activations import relu
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.rational import float_above, float_below, to_fmpq, to_fraction
from exactnn.numbers.windows import Windows

INPUTS = 4


def scaled_network(r, scale):
    def table(*shape):
        entries = [Fraction(r.randint(-9, 9), 7) for _ in range(np.prod(shape))]
        return np.array(entries, object).reshape(shape) * Fraction(str(scale()))

    x, windows = exactnn.Signal.input(INPUTS), Windows((INPUTS,), (3,), (2,), (1,), (1,), (0,))
    kernel = np.array([r.gauss(0, 1) for _ in range(4)]).reshape(1, 2, 1, 2)
    first = x.affine(Convolution(windows, kernel, np.array([[scale() / 3, scale()]]))).apply(relu)
    second = first.affine(table(3, 6), table(3)).apply(relu)
    return exactnn.Network(x, second.affine(table(1, 3)) + first.affine(table(1, 6)))


def values_at(network, point):
    """The arguments of the units, and the output."""
    values, arguments = [fmpq(1), *point], []
    for form in [*(form for layer in network.layers for form in layer.forms), *network.outputs]:
        arguments.append(sum((c * values[k] for k, c in form.items()), fmpq()))
        values.append(max(arguments[-1], fmpq()))
    return arguments


def intervals(network, box):
    """Of the units' arguments, as the nearest doubles outside; infinite from the first that overflows."""
    values, found = [(1, 1), *box], np.full((2, network.variables - 1 - INPUTS), np.inf) * [[-1], [1]]
    for unit, form in enumerate(form for layer in network.layers for form in layer.forms):
        low, high = (sum((c * values[k][(c > 0) == up] for k, c in form.items()), fmpq()) for up in (0, 1))
        if not np.isfinite(ends := [float_below(to_fraction(low)), float_above(to_fraction(high))]).all():
            break
        found[:, unit] = ends
        values.append([to_fmpq(max(end, 0.0)) for end in ends])
    return found


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("digits", [0, 30, 110, 300])
def test_no_step_excludes_a_point(seed, digits, monkeypatch):
    r = random.Random(f"{seed} {digits}")
    monkeypatch.setattr(rewriting, "_LARGE", r.choice([0, 10**9]))

    def scale():
        return fmpq(10) ** r.randint(-digits, digits)

    network, size = rewriting.rewritten([read_network(neutral(scaled_network(r, scale)))]), scale()
    point = [size * fmpq(r.randint(-99, 99), 13) for _ in range(INPUTS)]
    box = [(x, x + r.choice([0, size / 10**15, size / 10**30])) for x in point]
    sides = (Row(((k, fmpq(s)),), -s * end) for k, ends in enumerate(box) for s, end in zip((1, -1), ends))
    part, units = Part(INPUTS, (*sides,)), [*range(INPUTS, network.variables - 1)]
    (*arguments, y), factor = values_at(network, point), r.choice([-1, 1]) * scale()
    rows = (
        Row(((INPUTS, factor),), -factor * y),
        Row((), fmpq(-1)),
    )  # the point meets the first, and none the last
    bounds = ["bounds", units, *map(packed, intervals(network, box))]
    trivial = ["close", [[2 * INPUTS + 1], [1], [], []]]

    def is_accepted(shared, tree):
        proof = {"shared": [bounds, *shared], "trees": [tree], "folds": r.random() < 0.5}
        try:
            for obligation in dual_obligations(network, part, [rows], proof):
                obligation()
        except Invalid:
            return False
        return True

    assert is_accepted([], [trivial])
    for unit, z in zip(units, arguments):
        given, mu = packed([r.choice([0, 1, -1]) * float(scale())]), packed([float(scale())])
        assert not is_accepted([], [["close", [[2 * INPUTS], mu, *r.choice([([], []), ([unit], given)])]]])
        sign = r.choice([-1, 1])
        if np.isfinite(limit := math.nextafter(float_above(sign * to_fraction(z)), -math.inf)):
            pulls, target = [[r.choice(units)], r.choice([given, packed([0.0])])], unit if sign > 0 else ~unit
            slopes = [units[:2], packed_levels(np.array([0, 15], np.uint8))]
            tightened = ["tighten", [target], packed([limit]), slopes, pulls, [[], 0, []]]
            single = ["bound", unit, sign, packed([limit]), [[], [], [], []]]
            assert not is_accepted([tightened], [trivial])
            assert not any(is_accepted([], [step, trivial]) for step in (tightened, single))
