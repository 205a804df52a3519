"""A network and its copy on a batch of boxes, in shared symbols, so that what they have in common cancels."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np

from exactnn.analysis.difference.arithmetic import Arithmetic, Paths, sums_of
from exactnn.analysis.difference.partners import Partner
from exactnn.analysis.difference.units import CLEARLY, Functions, Layers, Maxima, Pieces, Relaxed, distinct
from exactnn.analysis.difference.zonotopes import Ends, Symbols, Zonotope, argument_of, combination
from exactnn.network.graph import INPUT
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY
from exactnn.numbers.matrix import Floats

MAX_ENTRIES = 1 << 25  # symbols times units, for one box
_SLACK = 2.0**-40  # of the outputs: room for the checker's other rounding
_HUGE = 2.0**400  # below it no product overflows, so that no NaN can slip through a comparison


class Reached(NamedTuple):
    """A hidden node of the network: its argument, its value, and the width of its relaxation."""

    argument: Zonotope
    value: Zonotope
    width: Floats


class Twins:
    """`pairs` are the outputs to compare. With an `arithmetic`, the copy is executed in it."""

    def __init__(
        self,
        network: Layers,
        copy: Layers,
        partners: Sequence[Partner | None],
        pairs: Sequence[Sequence[int]],
        arithmetic: Arithmetic | None = None,
    ) -> None:
        self.network, self.copy, self.partners, self.arithmetic = network, copy, partners, arithmetic
        self.pairs = np.array(pairs).T
        self.sums = sums_of(copy, arithmetic) if arithmetic else []
        self.residuals = [self._residual(k, partner) for k, partner in enumerate(partners)]
        nodes = [*network.nodes, *copy.nodes]
        self.size = sum(node.bias.shape[0] for node in nodes)
        self.products = sum(w.cost for node in nodes for w in node.weights.values())
        inputs = max(w.shape[1] for node in nodes for name, w in node.weights.items() if name == INPUT)
        self.allowance = max(1, MAX_ENTRIES // (self.size + 2 * inputs))

    def _residual(self, number: int, partner: Partner | None) -> Pieces | None:
        """u ↦ the copy's function(u) − gain · the partner's function(scale · u)."""
        if partner is None or isinstance(own := self.copy.units[number], Maxima):
            return None
        theirs = cast(Functions, self.network.units[partner.number])
        pairs, places = distinct(zip(*np.broadcast_arrays(own.places, theirs.places)))
        scale, gain = Fraction(partner.scale), Fraction(partner.gain)
        return Pieces([own.outlines[i].less(theirs.outlines[k], scale, gain) for i, k in pairs], places)

    def outputs(self, points: Floats) -> tuple[Floats, Floats]:
        """Those of each that are compared, approximately."""
        own, other = (layers.arguments(points)[-1] for layers in (self.network, self.copy))
        return own[:, self.pairs[0]], other[:, self.pairs[1]]

    def difference(self, x: Zonotope, symbols: Symbols) -> tuple[Zonotope, list[Relaxed], list[Zonotope]]:
        """network − copy, unbounded on a box where anything is huge; the relaxations; and the nodes' arguments."""
        values, reached, used = {INPUT: x}, list[Reached](), list[Relaxed]()
        for node, units in zip(self.network.nodes, self.network.units):
            used.append(relaxed := units.relaxed(z := argument_of(node, values)))
            values[node.name] = symbols.named(relaxed.form().within(units.image(z)))
            reached.append(Reached(z, values[node.name], relaxed.width))
        outputs, seen = argument_of(self.network.nodes[-1], values), [own.argument for own in reached]
        copied = self._through_copy(x, symbols, reached, used, seen)
        errors = combination([(1.0, outputs.chosen(self.pairs[:1])), (-1.0, seen[-1].chosen(self.pairs[1:]))])
        errors = errors.widened(_SLACK * outputs.size[:, self.pairs[0]])
        # In floats a value that overflows spoils a sum even if its weight is 0.
        is_tame = np.all([(z.size < _HUGE).all(1) for z in (x, *seen, *copied, errors)], 0)
        return Zonotope(errors.terms, np.where(is_tame[:, None], errors.radius, np.inf)), used, seen

    def _through_copy(
        self, x: Zonotope, symbols: Symbols, reached: list[Reached], used: list[Relaxed], seen: list[Zonotope]
    ) -> list[Zonotope]:
        """The values of its input and its hidden nodes. Adds to `used`, and its arguments to `seen`."""
        values = {INPUT: symbols.named(self.arithmetic.entered(x)) if self.arithmetic else x}
        paths = {INPUT: Paths.starting(values[INPUT])}
        for k, (node, units) in enumerate(zip(self.copy.nodes, [*self.copy.units, None])):
            u = executed = argument_of(node, values)
            if self.arithmetic:
                paths[node.name] = self.sums[k].paths(paths)
                executed = u.widened(self.sums[k].error(paths[node.name]))
            seen.append(executed)
            if units is None:
                break
            if isinstance(units, Functions) and units.is_identity:
                values[node.name] = u  # its rounding is counted with that of the nodes that use it
                continue
            used.append(alone := units.relaxed(executed))
            partner = self.partners[k]
            value = self._beside(k, partner, reached, executed, alone) if partner else alone.form()
            value = value.within(units.image(executed))
            if self.arithmetic and isinstance(units, Functions):
                value = self.arithmetic.activated(units, executed, value)
            values[node.name] = symbols.named(value)
            paths[node.name] = Paths.starting(values[node.name])
        return [*values.values()]

    def _beside(
        self, k: int, partner: Partner, reached: list[Reached], u: Zonotope, alone: Relaxed
    ) -> Zonotope:
        """As gain · (the partner's value + slope · gap) + offset, for the units where that is narrower."""
        theirs = reached[partner.number]
        gap = combination([(partner.scale, u), (-1.0, theirs.argument)])
        units, residual = self.network.units[partner.number], self.residuals[k]
        if isinstance(units, Functions) and residual:
            slope, offset = _mean_value(units, partner, theirs.argument, u, gap, residual)
        else:
            slope, offset = None, (-units(-gap.ends[0]), units(gap.ends[1]))
        is_paired = offset[1] - offset[0] < CLEARLY * (alone.width + partner.gain * theirs.width)
        parts = [
            (np.where(is_paired, 0, alone.slope), alone.argument),
            (is_paired * partner.gain, theirs.value),
        ]
        if slope is not None:
            parts.append((is_paired * slope, gap))
        low, high = (np.where(is_paired, *ends) for ends in zip(offset, alone.offset))
        return combination(parts, (low, high))


def _mean_value(
    units: Functions, partner: Partner, z: Zonotope, u: Zonotope, gap: Zonotope, residual: Pieces
) -> tuple[Floats, Ends]:
    """σ(scale · u) − σ(z) = s · gap, for some s among the slopes of σ between the two arguments."""
    margin = 2 * ROUNDOFF * partner.scale * u.size + TINY
    hull = (
        np.minimum(z.ends[0], partner.scale * u.ends[0] - margin),
        np.maximum(z.ends[1], partner.scale * u.ends[1] + margin),
    )
    least, most = (partner.gain * slope for slope in units.pieces.slope_range(hull))
    doubt = (most - least) / 2 + 4 * ROUNDOFF * np.maximum(-least, most) + TINY * (1 + partner.gain)
    low, high = residual.range(u.ends)
    slack = (doubt * gap.size + ROUNDOFF * np.maximum(-low, high)) * SAFETY + TINY
    return (least + most) / 2, (low - slack, high + slack)
