"""What is certain at one point of a network whose values need not be rational."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np

from exactnn.branching.curves.curve import relaxation_of
from exactnn.branching.curves.prepared import prepared
from exactnn.expressions.quantity import Extended
from exactnn.geometry.inequalities import And, Formula, Inequality
from exactnn.geometry.polytope import Point
from exactnn.network.enclosed_layers import as_ball, enclose_layer
from exactnn.network.graph import INPUT, Network
from exactnn.numbers.balls import Undefined, ends, precision
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY
from exactnn.numbers.rational import float_above, float_below, to_fmpq

Ends = tuple[Extended, Extended]

MANY_WEIGHTS = 20_000  # beyond which doubles come first, since Arb takes a microsecond for each
_CLOSE = 2.0**-20  # the widest enclosure in doubles that is kept, as a share of 1 + |y|
_BITS = 192


def enclosed_outputs(network: Network, point: Point) -> list[Ends]:
    """Both ends are infinite where an output may be undefined."""
    is_large = sum(weights.cost for node in network.nodes for weights in node.weights.values()) > MANY_WEIGHTS
    if is_large and (found := _in_doubles(prepared(network), point)):
        return found
    with precision(_BITS), suppress(Undefined):
        return [ends(as_ball(y)) for y in network.propagate([*map(to_fmpq, point)], enclose_layer)]
    return [(-math.inf, math.inf)] * network.outputs


@np.errstate(all="ignore")
def _in_doubles(network: Network, point: Point) -> list[Ends] | None:
    """Interval arithmetic, where a value is a centre and a radius while it passes the weights."""
    low, high = (np.array([*map(rounded, point)]) for rounded in (float_below, float_above))
    spans = {INPUT: (low, high)}
    for node in network.nodes:
        centre = node.bias.to_floats()[:, 0]
        radius = ROUNDOFF * np.abs(centre)
        for parent, weights in node.weights.items():
            start, stop = spans[parent]
            centre = centre + weights.forward(start)
            reach = weights.forward_abs((stop - start + weights.rounding * np.abs(start)) * SAFETY + TINY)
            radius = radius + reach + 2 * ROUNDOFF * np.abs(centre)
        radius = radius * SAFETY + TINY
        low, high = centre - radius, centre + radius
        spans[node.name] = relaxation_of(node.operation).image(low, high) if node.operation else (low, high)
    if not (high - low < _CLOSE * (1 + np.abs(centre))).all():
        return None
    return [*zip(map(Fraction, low.tolist()), map(Fraction, high.tolist()))]


def holds_at(formula: Formula, point: Point, outputs: Sequence[Ends]) -> bool:
    """Whether a formula in the inputs and outputs holds for all outputs between these ends, which are finite."""
    spans: list[Ends] = [*zip(point, point), *outputs]

    def holds(part: Formula) -> bool:
        if not isinstance(part, Inequality):
            return (all if isinstance(part, And) else any)(map(holds, part.parts))
        least = sum((c * spans[k][c < 0] for k, c in part.terms), part.constant)
        return least > 0 if part.strict else least >= 0

    return all(isinstance(end, Fraction) for own in outputs for end in own) and holds(formula)
