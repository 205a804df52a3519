"""A network and its copy in the same symbols."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ..network import Network
from ..reading import Array, exact, require
from .floats import Rounding, require_plain
from .forms import TINY, UP, Affine, E, Forms, Namer, interval, total
from .units import CLEARLY, Activations, Band, Maxima, Table, residual, units_of

Partner = tuple[int, float, float]  # a hidden node of the network, a scale and a gain
Reached = tuple[Forms, Forms, Array]  # a node's argument, its value, and the width of its band
_UNLIKE = "A node cannot stand for its partner."


class Layers:
    def __init__(self, network: Network) -> None:
        starts = [*accumulate([1, network.inputs, *(node.size for node in network.nodes)])]
        self.affine = [Affine(node.arguments, starts) for node in network.nodes]
        self.units = [*map(units_of, network.nodes[:-1])]
        self.size = sum(len(own.bias) for own in self.affine)


class Twins:
    def __init__(
        self,
        network: Layers,
        copy: Layers,
        partners: Sequence[Partner | None],
        pairs: Sequence[Sequence[int]],
        arithmetic: str | None = None,
    ) -> None:
        self.network, self.copy, self.partners, self.pairs = network, copy, partners, np.array(pairs).T
        self.residuals = [
            partner and self._residual(own, *partner) for own, partner in zip(copy.units, partners)
        ]
        self.rounding = None
        if arithmetic:
            for units in (own for own in copy.units if isinstance(own, Activations)):
                require_plain(units)
            self.rounding = Rounding(arithmetic, copy.affine, [own.is_identity for own in copy.units])

    def _residual(self, own: Activations | Maxima, number: int, scale: float, gain: float) -> Table | None:
        other = self.network.units[number]
        if isinstance(own, Maxima):
            is_same = isinstance(other, Maxima) and np.array_equal(own.group_of, other.group_of)
            require(is_same and scale == gain == 1, _UNLIKE)
            return None
        require(isinstance(other, Activations) and other.is_continuous, _UNLIKE)
        assert isinstance(other, Activations)
        require(len(own.which) == len(other.which), _UNLIKE)
        pairs, which = np.unique([own.which, other.which], axis=1, return_inverse=True)
        shapes = [residual(own.shapes[i], other.shapes[k], exact(scale), exact(gain)) for i, k in pairs.T]
        return Table(shapes, which.ravel())

    def bounds(self, x: Forms, named: Namer) -> Array:
        """For each box, on the size of the differences; not finite where nothing is known."""
        values, reached, seen = [x], list[Reached](), [x]
        for affine, units in zip(self.network.affine, self.network.units):
            band = units.band(z := affine(values))
            values.append(named(_within(band).limited(units.image(z))))
            reached.append((z, values[-1], band.high - band.low))
            seen.append(z)
        outputs = self.network.affine[-1](values).at(self.pairs[:1])
        errors = total((1.0, outputs), (-1.0, self._copied(x, named, reached, seen).at(self.pairs[1:])))
        is_tame = np.all([(forms.size < 2.0**400).all(1) for forms in seen], 0)
        return np.where(is_tame, errors.size.max(1), np.inf)

    def _copied(self, x: Forms, named: Namer, reached: Sequence[Reached], seen: list[Forms]) -> Forms:
        rounding = self.rounding
        values = [named(x.plus_minus(rounding.of_input(x))) if rounding else x]
        paths = [(values[0].size, np.maximum(values[0].size, 1))]
        for k, (affine, units) in enumerate(zip(self.copy.affine, [*self.copy.units, None])):
            z = unrounded = affine(values)
            own = rounding.paths(k, paths) if rounding else paths[0]
            seen.append(z := z.plus_minus(rounding.of_sum(k, own)) if rounding else z)
            if units is None or units.is_identity:
                values.append(unrounded)
                paths.append(own)
                continue
            band, partner = units.band(z), self.partners[k]
            value = self._paired(k, partner, reached[partner[0]], z, band) if partner else _within(band)
            value = value.limited(units.image(z))
            if rounding and isinstance(units, Activations):
                value = value.plus_minus(rounding.of_units(units, z, value))
            values.append(value := named(value))
            paths.append((value.size, np.maximum(value.size, 1)))
        seen += values  # one that overflows spoils a sum even if its weight is 0
        return z

    def _paired(self, k: int, partner: Partner, reached: Reached, u: Forms, band: Band) -> Forms:
        (number, scale, gain), (z, value, width) = partner, reached
        other, table, gap = self.network.units[number], self.residuals[k], total((scale, u), (-1.0, z))
        terms = []
        if isinstance(other, Maxima):
            low, high = -other.largest(-gap.ends[0]), other.largest(gap.ends[1])
        else:
            assert isinstance(table, Table)
            margin = 4 * E * scale * u.size + TINY
            least, most = other.table.slopes(
                np.minimum(z.ends[0], scale * u.ends[0] - margin),
                np.maximum(z.ends[1], scale * u.ends[1] + margin),
            )
            least, most = gain * least, gain * most
            doubt = (most - least) / 2 + 8 * E * np.maximum(-least, most) + TINY * (1 + gain)
            low, high = table.offsets(*u.ends, 0.0)
            slack = (doubt * gap.size + 2 * E * np.maximum(-low, high)) * UP + TINY
            low, high, terms = low - slack, high + slack, [((least + most) / 2, gap)]
        is_paired = high - low < CLEARLY * (band.high - band.low + gain * width)
        return total(
            (np.where(is_paired, 0, band.slope), band.base),
            (is_paired * gain, value),
            *((is_paired * slope, forms) for slope, forms in terms),
            (1.0, interval(np.where(is_paired, low, band.low), np.where(is_paired, high, band.high))),
        )


def _within(band: Band) -> Forms:
    return total((band.slope, band.base), (1.0, interval(band.low, band.high)))
