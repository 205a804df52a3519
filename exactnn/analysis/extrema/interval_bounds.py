"""Rough bounds on values and slopes that need no search: what is left when the time runs out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import cycle
from operator import itemgetter
from typing import cast

import numpy as np
from flint import arb

from exactnn.engine import cells, plan_of
from exactnn.errors import LimitError, UnsupportedError
from exactnn.expressions.quantity import Extended, Quantity
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.algebra import dense
from exactnn.network.enclosed_layers import enclose_layer
from exactnn.network.graph import INPUT, OUTPUT, Network
from exactnn.network.operations import Activation, Maximum
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.balls import Undefined, ball, ends, precision
from exactnn.numbers.integers import IntegerMatrix
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.job import Job

BITS = 64

Ends = tuple[Extended, Extended]


def narrowed(quantity: Quantity, lower: Extended, upper: Extended) -> Quantity:
    """An enclosure, once the value is known to lie between these too."""
    if quantity.exact is not None:
        return quantity
    return replace(quantity, lower=max(quantity.lower, lower), upper=min(quantity.upper, upper))


def value_bounds(network: Network, domain: Domain) -> list[Ends]:
    """Of each output, by interval arithmetic on one box around the domain."""
    with suppress(Undefined, LimitError, UnsupportedError), precision(BITS):
        if box := box_around(domain):
            values = {INPUT: [ball(*own) for own in box]}
            for node in network.nodes:
                total = _times(node.bias, [arb(1)])
                for parent, weights in node.weights.items():
                    total = [a + b for a, b in zip(total, _times(weights, values[parent]))]
                values[node.name] = enclose_layer(node.operation, total) if node.operation else total
            return list(map(ends, values[OUTPUT]))
    return [(-math.inf, math.inf)] * network.outputs


def slope_bounds(network: Network) -> list[Fraction] | None:
    """Of each output, in any norm of the inputs: the product of the weights' magnitudes. None unless continuous."""
    if has_jumps(network) or not network.is_piecewise_linear:
        return None
    with precision(BITS):
        rates = {INPUT: [arb(0, 1)] * network.inputs}
        for node in network.nodes:
            total = [
                sum(own) for own in zip(*(_times(w, rates[parent]) for parent, w in node.weights.items()))
            ]
            if isinstance(node.operation, Maximum):
                total = [max(total[group], key=arb.rad) for group in node.operation.groups]
            elif isinstance(node.operation, Activation):
                functions = [cast(Piecewise, function) for function in node.operation.functions]
                slopes = [ball(max(abs(p.line[0]) for p in f.pieces if p.line)) for f in functions]
                total = [rate * slope for rate, slope in zip(total, cycle(slopes))]
            rates[node.name] = total
        return [ends(rate)[1] for rate in rates[OUTPUT]]


def _times(weights: Matrix, values: Sequence[arb]) -> list[arb]:
    """The weights move the centres, and their magnitudes the radii."""
    if not all(value.is_finite() for value in values):
        raise Undefined
    magnitudes = Matrix(weights.shape, weights.rows, weights.columns, np.abs(weights.values))
    centres = IntegerMatrix(weights).apply([to_fmpq(ends(value.mid())[1]) for value in values])
    radii = IntegerMatrix(magnitudes).apply([to_fmpq(ends(value.rad())[1]) for value in values])
    return [arb(centre) + arb(radius) * arb(0, 1) for centre, radius in zip(centres, radii)]


def box_around(domain: Domain) -> list[Ends] | None:
    """None if the domain is unbounded."""
    boxes = [box for part in domain.parts if (box := _box(part))]
    hull = [(min(low for low, _ in own), max(high for _, high in own)) for own in zip(*boxes)]
    return hull if hull and all(isinstance(end, Fraction) for own in hull for end in own) else None


def _box(part: Polytope) -> list[Ends]:
    """From the constraints where they spell one, and otherwise from the vertices. Nothing for an empty part."""
    if part.corners is not None:
        return [(min(values), max(values)) for values in part.corners.tolist()]
    if part.is_plainly_empty:
        return []
    box = part.bounds
    if any(None in own for own in box):
        with Job.start_up():
            from exactnn.branching.enclosing_box import enclosing_box
        box = tuple(enclosing_box(part)[0])
    if not any(None in own for own in box):
        return cast(list[Ends], list(box))
    job = Job(workers=1)
    plan = plan_of(dense([(np.zeros((1, part.inputs)), None)]), part, job)
    return [r.extent(itemgetter(k)) for r in (cells(plan, job) if plan else ()) for k in range(part.inputs)]
