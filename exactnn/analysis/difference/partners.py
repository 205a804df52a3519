"""Which node of the network each node of the copy stands for. These are hints: any choice gives a true bound."""

from typing import NamedTuple

import numpy as np

from exactnn.analysis.difference.units import Functions, Layers, Maxima, Units
from exactnn.numbers.matrix import Floats
from exactnn.numbers.rational import nearest_float

_REACH = 8  # nodes by which two exports may differ in their order


class Partner(NamedTuple):
    """The copy's argument is about that of node `number` over `scale`, and its value `gain` times that node's."""

    number: int
    scale: float = 1.0
    gain: float = 1.0


def partners_of(network: Layers, copy: Layers, points: Floats) -> list[Partner | None]:
    """Nodes of one kind are matched, first those whose arguments at these points fit best."""
    theirs, partners, taken = network.arguments(points), dict[int, Partner](), set[int]()
    fits = [
        (*_fit(k, theirs[k], own, units), number)
        for number, (units, own) in enumerate(zip(copy.units, copy.arguments(points)))
        for k, other in enumerate(network.units)
        if abs(k - number) <= _REACH + abs(len(copy.units) - len(network.units))
        and theirs[k].shape == own.shape
        and _are_alike(other, units)
    ]
    for _, partner, number in sorted(fits):
        if number not in partners and partner.number not in taken:
            partners[number] = partner
            taken.add(partner.number)
    return [partners.get(number) for number in range(len(copy.units))]


def _are_alike(theirs: Units, own: Units) -> bool:
    if isinstance(theirs, Maxima) or isinstance(own, Maxima):
        return isinstance(theirs, Maxima) and isinstance(own, Maxima) and [*theirs.sizes] == [*own.sizes]
    if theirs.is_staircase or not own.is_staircase:
        return not theirs.is_staircase and theirs.is_identity == own.is_identity
    # Quantisers absorb a ReLU, by having their lowest level at 0.
    return all(outline.knots[0] == 0 for outline in own.outlines) and not theirs.pieces.slopes[0].any()


def _fit(number: int, theirs: Floats, own: Floats, units: Units) -> tuple[float, Partner]:
    partner = Partner(number)
    if isinstance(units, Functions) and units.is_staircase:
        scale = float((theirs * own).sum() / (own * own).sum())
        if 2.0**-100 < scale < 2.0**100:
            partner = Partner(number, scale, nearest_float(units.outlines[0].pitch) / scale)
    misfit = np.abs(theirs - partner.scale * own).sum() / np.abs(theirs).sum()
    return float(np.nan_to_num(misfit, nan=np.inf)), partner
