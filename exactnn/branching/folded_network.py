"""A network on a box, with its stable units multiplied out, and proven bounds on forms in what is left.

Its variables are the constant 1, the free inputs less their centres, and the values of the other units. A batch
of forms has the axes (node, problem, variable). docs/internals/branching.md derives the error terms.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactnn.branching.back_substitution import Layer, Layers
from exactnn.branching.relaxations import RELU, Lines, Relaxation
from exactnn.numbers.matrix import Floats, Indices
from exactnn.numbers.multipliers import Dense, Multiplier
from exactnn.numbers.structured import Structured

UNDERFLOW = 2.0**-500  # times the sum of all magnitudes, it exceeds all that underflow can lose
_TERM = 2.0**-48  # the error allowed for each term of a sum: several times its own, and the checker's
_MAX_TABLE = 3 << 26  # variables of the network times those that are left

Parents = list[tuple[slice, Multiplier]]


class TooWide(Exception):
    """The tables would not fit in memory."""


class Block(NamedTuple):
    """Arguments of some units of one layer, or the outputs, as forms in the earlier variables."""

    places: slice  # among the units
    parents: Parents
    singles: Parents  # the same in float32
    doubts: Floats  # what a multiplier of 1 can lose, to errors in the form and in using it
    relaxation: Relaxation

    def push(self, multipliers: Floats, weights: Floats) -> None:
        """Add that combination of the arguments to the weights."""
        for span, table in self.singles if weights.dtype == np.float32 else self.parents:
            weights[..., span] += table.backward(multipliers)

    def rows(self, units: Indices, width: int) -> Floats:
        """The forms of these of its units."""
        (span, first), *others = self.parents
        if not others and isinstance(first, Dense) and span.stop == width:
            return first.table[units]
        chosen, weights = np.zeros((*units.shape, len(self.doubts))), np.zeros((*units.shape, width))
        np.put_along_axis(chosen, units[..., None], 1, -1)
        self.push(chosen, weights)
        return weights


class Ranges:
    """For each node of a batch, the ends of the constant and the inputs, and of the units' arguments."""

    def __init__(self, box: Floats, bounds: Floats) -> None:
        (self.low, self.high), (self.lower, self.upper) = box, bounds
        self._lines: dict[int, Lines] = {}

    def ends(self, block: Block) -> tuple[Floats, Floats]:
        return self.lower[..., block.places], self.upper[..., block.places]

    def lines(self, block: Block) -> Lines:
        if block.places.start not in self._lines:
            self._lines[block.places.start] = block.relaxation.lines(*self.ends(block))
        return self._lines[block.places.start]

    def forget(self, block: Block) -> None:
        """After its bounds have changed."""
        self._lines.pop(block.places.start, None)


class Candidate(NamedTuple):
    """The next layer's arguments, before it is known which units are stable."""

    block: Block
    lower: Floats
    upper: Floats
    errors: Floats
    sizes: Floats
    table: Floats | None  # a row for each variable


class Folded:
    """It grows by a layer at a time. Unless it `folds`, all inputs and units stay, and the maps stay operators.

    `units` are the variables of the network that it keeps, `bounds` the ends of their arguments, and `reach`
    bounds the magnitude of each of its own variables.
    """

    def __init__(self, layers: Layers, box: Floats, is_fixed: NDArray[np.bool_], folds: bool) -> None:
        self.layers, self.folds, self.box = layers, folds, box
        (lower, upper), is_free, self._lost = box, ~is_fixed | (not folds), 0.0
        self.free, self.first = np.flatnonzero(is_free), 1 + int(is_free.sum())
        self.centre = np.nan_to_num(lower / 2 + upper / 2, posinf=0, neginf=0) * folds
        self.blocks, self.units, self.bounds = list[Block](), np.zeros(0, int), np.zeros((2, 0))
        self.magnitudes = np.maximum(np.abs(lower), np.abs(upper))
        self.shifted_box = self.shifted(self.box[:, self.free])
        self.reach = np.abs(self.shifted_box).max(axis=0)
        self._images = self.shifted_box
        self.rounding = (layers.size + max(map(_terms, [*layers.hidden, layers.output]))) * _TERM
        table = np.zeros((self.first if folds else 0, layers.inputs))
        if folds:
            table[0], table[1 + np.arange(len(self.free)), self.free] = self.centre, 1
        errors = ~is_free * (_TERM * self.magnitudes + UNDERFLOW)
        self._values = {0: (table, errors, 3 * self.magnitudes if folds else self.reach[1:])}

    @property
    def width(self) -> int:
        return len(self.reach)

    @property
    def is_too_wide(self) -> bool:
        """To be folded within its present bounds."""
        unstable = np.count_nonzero((self.bounds[0] < 0) & (self.bounds[1] > 0))
        return bool((self.first + unstable) * self.layers.size > _MAX_TABLE)

    @property
    def floor(self) -> float:
        return UNDERFLOW * (self.reach.sum() + np.abs(self.bounds).sum()) + self._lost

    def shifted(self, ends: Floats) -> Floats:
        """From lower and upper ends of the free inputs, those of the constant and of their variables."""
        room, moved = _TERM * self.magnitudes[self.free] + UNDERFLOW, ends - self.centre[self.free]
        moved[0] -= room
        moved[1] += room
        return np.concatenate([np.ones((*moved.shape[:-1], 1)), moved], axis=-1)

    def inputs(self, values: Floats) -> Floats:
        """All inputs, as a column for each row of values."""
        points = np.repeat(self.centre[:, None], len(values), axis=1)
        points[self.free] += values[:, 1 : self.first].T
        return points

    def root(self) -> Ranges:
        return Ranges(self.shifted_box[:, None, None], self.bounds[:, None, None])

    def candidate(self, layer: Layer) -> Candidate:
        """Its bounds are those of the forms where each variable goes its own way; unfolded, it has none."""
        rounding, start, size = _terms(layer) * _TERM, len(self.units), len(layer.bias)
        errors, sizes = np.zeros(size), np.abs(layer.bias)
        for span, matrix in layer.parents:
            _, *own = self._values[span.start]
            carried, scale, lost = matrix.forward_abs(np.stack([*own, np.zeros(matrix.shape[1])]))
            errors, sizes = errors + carried + lost * self.reach.sum(), sizes + scale
            self._lost += 0 if self.folds else matrix.backward_abs(np.zeros(size)) @ own[1]
        errors += rounding * sizes + self.floor
        lower, upper, table = np.full(size, -np.inf), np.full(size, np.inf), None
        if self.folds:
            table = self._table(layer)
            middles, radii = self._images.sum(axis=0) / 2, np.diff(self._images, axis=0)[0] / 2
            spreads, sizes = np.stack([radii, self.reach]) @ np.abs(table)
            spreads += errors + self.rounding * sizes
            lower, upper = -known(spreads - (centres := middles @ table)), known(centres + spreads)
            parents: Parents = [(slice(self.width), Dense(table.T))]
            singles: Parents = []
        else:
            maps = [(slice(span.start + 1, span.stop + 1), matrix) for span, matrix in layer.parents]
            parents = [(slice(1), Dense(layer.bias[:, None])), *((span, m.nearest) for span, m in maps)]
            singles = [(slice(1), Dense(single(layer.bias[:, None])))]
            singles += [(span, matrix.multiplier(single)) for span, matrix in maps]
        doubts = errors + self.rounding * sizes
        block = Block(slice(start, start + size), parents, singles, doubts, layer.relaxation)
        return Candidate(block, lower, upper, errors, sizes, table)

    def _table(self, layer: Layer) -> Floats:
        if self.width * self.layers.size > _MAX_TABLE:
            raise TooWide
        table = np.zeros((self.width, len(layer.bias)))
        for span, matrix in layer.parents:
            values = self._values[span.start][0]
            table[: len(values)] += matrix.forward(values)
        table[0] += layer.bias
        return table

    def add(self, layer: Layer, candidate: Candidate, lower: Floats, upper: Floats) -> None:
        """With the final bounds on its arguments."""
        block, _, _, errors, sizes, table = candidate
        is_kept = (lower < 0) & (upper > 0) | (layer.relaxation is not RELU) | (table is None)
        kept, ends = np.flatnonzero(is_kept), np.stack([lower, upper])
        images = np.stack(layer.relaxation.image(*ends[:, kept]))
        is_active = ~is_kept & (upper > 0)
        errors, sizes = np.where(is_active, errors, 0), np.where(is_active, sizes + errors, 0)
        sizes[kept] = np.abs(images).max(axis=0)
        values = np.zeros((self.width + len(kept) if self.folds else 0, len(lower)))
        if table is not None:
            own = np.ascontiguousarray(table[:, kept].T)
            span = slice(self.width)
            block = block._replace(parents=[(span, Dense(own))], singles=[(span, Dense(single(own)))])
            np.copyto(values[: self.width], table, where=is_active)
            values[self.width + np.arange(len(kept)), kept] = 1
        if len(kept):
            places = slice(len(self.units), len(self.units) + len(kept))
            doubts = block.doubts[kept] + self.rounding * np.abs(ends[:, kept]).max(axis=0)
            self.blocks.append(block._replace(places=places, doubts=doubts))
        self.units, self.bounds = (
            np.r_[self.units, layer.span.start + kept],
            np.c_[self.bounds, ends[:, kept]],
        )
        self.reach, self._images = np.r_[self.reach, sizes[kept]], np.c_[self._images, images]
        later = [
            own for own in [*self.layers.hidden, self.layers.output] if own.span.start > layer.span.start
        ]
        read = {span.start for own in later for span, _ in own.parents}
        self._values[layer.span.start] = values, errors, sizes
        self._values = {start: own for start, own in self._values.items() if start in read}

    def finish(self, outputs: Candidate) -> None:
        self.output, self._values = outputs.block, {}

    def forms(self, table: Floats, constants: Floats) -> tuple[Floats, Floats]:
        """Rows on the inputs, or on the outputs too, rounded to doubles, as forms; and the doubt of each."""
        of_inputs, of_outputs = table[:, : self.layers.inputs], table[:, self.layers.inputs :]
        forms = np.zeros((len(table), self.width))
        forms[:, 0], forms[:, 1 : self.first] = constants + of_inputs @ self.centre, of_inputs[:, self.free]
        doubts = self.rounding * (np.abs(constants) + 4 * np.abs(of_inputs) @ self.magnitudes) + self.floor
        doubts += UNDERFLOW * self.magnitudes.sum()
        if of_outputs.size:  # a coefficient of 0 may have underflowed
            self.output.push(of_outputs, forms)
            doubts += 2 * (np.abs(of_outputs) + UNDERFLOW) @ self.output.doubts
        return forms, doubts

    def combined(self, mu: Floats, forms: Floats, doubts: Floats) -> Floats:
        """At least Σ μ · row, for μ ≥ 0."""
        sizes = np.abs(forms) @ self.reach[: forms.shape[-1]]
        doubts = doubts + (self.rounding + mu.shape[-1] * _TERM) * sizes
        weights = mu @ forms
        weights[..., :1] += mu @ doubts[..., None]
        return weights

    def substitute(
        self,
        weights: Floats,
        ranges: Ranges,
        choose: Callable[[Block, Floats, Lines], Floats | None] | None = None,
    ) -> Floats:
        """Forms in the inputs that are at least the given ones, which keep the weight that each unit has met.

        `choose` gives the multipliers of a block, from its weights. Any are sound; the default is its lines'.
        """
        total = self.rounding * (np.abs(weights) @ self.reach[: weights.shape[-1]]) + self.floor
        for block in reversed(self.blocks_before(weights.shape[-1])):
            span, lines = self.span(block), ranges.lines(block)
            own = np.ascontiguousarray(weights[..., span])
            if choose is None or (multipliers := choose(block, own, lines)) is None:
                rising, falling = np.maximum(own, 0), np.minimum(own, 0)
                multipliers = rising * lines.upper_slope + falling * lines.lower_slope
                gains = rising * lines.upper_offset + falling * lines.lower_offset
            else:
                gains = block.relaxation.support(own, multipliers, *ranges.ends(block))[0]
            total += gains.sum(axis=-1) + np.abs(multipliers) @ block.doubts
            total += self.rounding * (np.abs(own) @ self.reach[span] + np.abs(gains).sum(axis=-1))
            block.push(multipliers, weights)
        weights[..., 0] += total
        return weights[..., : self.first]

    def highest(self, forms: Floats, ranges: Ranges) -> Floats:
        """Proven upper bounds on forms in the inputs."""
        most = np.maximum(forms * ranges.low, forms * ranges.high).sum(axis=-1)
        return known(most + self.rounding * (np.abs(forms) @ self.reach[: self.first]) + self.floor)

    def span(self, block: Block) -> slice:
        """The variables of its units."""
        return slice(self.first + block.places.start, self.first + block.places.stop)

    def blocks_before(self, width: int) -> list[Block]:
        return [block for block in self.blocks if self.first + block.places.stop <= width]


def _terms(layer: Layer) -> int:
    """As many as a sum of the search has; and over an eighth of the checker's, which count the bias's column."""
    counts = (max(m.roundings) + (0 if isinstance(m, Structured) else m.shape[1]) for _, m in layer.parents)
    return sum(counts) + len(layer.bias) // 8 + 16


def single(values: Floats | NDArray[np.bool_]) -> Floats:
    return np.asarray(values, np.float32)


def known(upper_bounds: Floats) -> Floats:
    """After an overflow nothing is known."""
    return np.where(np.isfinite(upper_bounds), upper_bounds, np.inf)
