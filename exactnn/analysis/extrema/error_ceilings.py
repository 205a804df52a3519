"""A rough upper bound on ‖network − target‖ that needs no search: what is left when the time runs out."""

import math
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING

from exactnn.analysis.extrema.interval_bounds import BITS, Ends, box_around, slope_bounds, value_bounds
from exactnn.engine import has_plain_interior
from exactnn.expressions.evaluator import Compiled, compile_expression
from exactnn.expressions.quantity import Extended
from exactnn.formats.properties.typed_targets import as_target, input_symbols
from exactnn.geometry.polytope import Domain
from exactnn.network.activations import piecewise
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.balls import Undefined, ball, coefficients, ends, precision, variable
from exactnn.piecewise.piecewise import Piecewise

if TYPE_CHECKING:
    import sympy

_HALVINGS = 8  # of a box on which a formula may be undefined


def error_ceiling(network: Network, target: "sympy.Expr | Piecewise", domain: Domain, norm: str) -> Extended:
    """An L^p norm is at most the supremum times the volume, or times 1 if that is more."""
    if (box := box_around(domain)) is None:
        return math.inf
    if isinstance(target, Piecewise):
        x = Signal.input(1)
        network, target = network - Network(x, x.apply(piecewise(target))), as_target(0, 1)
    formula = compile_expression(target, input_symbols(network.inputs), defined=True)
    with precision(BITS):
        terms = [max(map(_magnitude, value_bounds(network, domain))), _size(formula, box)]
        if norm == "w1inf":
            # Along a hidden equality, a parameter would move the inputs faster.
            slopes = slope_bounds(network) if all(map(has_plain_interior, domain.parts)) else None
            terms += [max(slopes) if slopes else math.inf, *(_size(formula, box, k) for k in range(len(box)))]
    if math.inf in terms:
        return math.inf
    # A parameter of a simplex has a range of length 1, over which no input moves further than its own.
    lengths = [max(1, high - low) for low, high in box]
    volume = len(domain.parts) * math.prod(lengths)  # flat parts add up to more than their box
    return sum(terms) * (1 if norm == "sup" else max(lengths) if norm == "w1inf" else volume)


def _magnitude(bounds: Ends) -> Extended:
    return max(-bounds[0], bounds[1])


def _size(formula: Compiled, box: list[Ends], axis: int | None = None, halvings: int = _HALVINGS) -> Extended:
    """A bound on the magnitude of a formula, or of its derivative along an axis."""
    point = [variable(ball(*own), 2) if k == axis else ball(*own) for k, own in enumerate(box)]
    with suppress(Undefined):
        if (value := coefficients(formula(point), 2)[axis is not None]).is_finite():
            return _magnitude(ends(value))
    if not halvings:
        return math.inf
    k = max(range(len(box)), key=lambda k: box[k][1] - box[k][0])
    low, middle, high = box[k][0], Fraction(sum(box[k])) / 2, box[k][1]
    halves = ([*box[:k], half, *box[k + 1 :]] for half in ((low, middle), (middle, high)))
    return max(_size(formula, half, axis, halvings - 1) for half in halves)
