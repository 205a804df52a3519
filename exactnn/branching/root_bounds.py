"""Bounds on every unit over a whole polytope, layer by layer, with the steps that prove them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from fractions import Fraction
from itertools import product

import numpy as np
from flint import fmpq

from exactnn.branching.alpha_beta_crown import Pace
from exactnn.branching.back_substitution import Layer, Layers, dense, layers_of
from exactnn.branching.constraint_rows import Rows
from exactnn.branching.enclosing_box import Box, float_box
from exactnn.branching.folded_network import UNDERFLOW, Block, Folded, TooWide, known
from exactnn.branching.proof import Step, packed
from exactnn.branching.relaxations import RELU
from exactnn.branching.tightening import Cuts, Tightening
from exactnn.network.graph import INPUT, Network, Node
from exactnn.numbers.matrix import Floats, Indices, as_fmpq
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.job import Job

Weights = dict[int, fmpq]

BATCH_ENTRIES = 1 << 19  # in an array with an entry for each variable
_NEARLY_ZERO = 4  # error terms; a bound that close to 0 may well be 0
_EXACT_WORK = 2_000_000  # such bounds times variables, up to which they are found exactly
_PACE, _PACE_WITH_CUTS = Pace(10, 0.5, 0, 0, 0.8), Pace(20, 0.5, 0, 0.5, 0.85)
_TIGHTENING_WORK = 2e10  # units² · variables, beyond which the default slopes must do


class Effort(IntEnum):
    INTERVALS = 0
    LINES = 1  # back-substitution, with the default slopes
    DESCENT = 2  # with slopes chosen for each end of each unit, and under the cuts


class Bounds:
    """Proven bounds on the inputs and the arguments, the `steps` that prove them, and the `folded` network.

    Beside intervals, the variables in `focus` get a back-substitution.
    """

    def __init__(
        self,
        layers: Layers,
        box: Box,
        job: Job,
        effort: Effort,
        folds: bool,
        rows: Rows | None,
        focus: Sequence[int],
    ) -> None:
        self.layers, self.box, self.steps, self._focus = layers, box, list[Step](), focus
        self._ends = np.full((2, layers.size), np.inf) * [[-1], [1]]
        self._ends[:, : layers.inputs] = float_box(box)
        is_fixed = np.array([low is not None and low == high for low, high in box])
        self.folded = Folded(layers, self._ends[:, : layers.inputs], is_fixed, folds)
        self.planes = rows.cuts[: rows.planes] if rows else []
        table = dense(rows.table[: rows.planes])[:, : layers.inputs] if rows else np.zeros((0, layers.inputs))
        forms, doubts = self.folded.forms(table, rows.constants[: rows.planes] if rows else np.zeros(0))
        self.cuts, images = Cuts(forms[None], doubts[None]), self._ends.copy()
        for layer, node in zip(layers.hidden, layers.network.nodes):
            job.check_time()
            self._bound(layer, node, images, effort, job)
            images[:, layer.span] = layer.relaxation.image(*self._ends[:, layer.span])
        self._ends[:, layers.output.span] = self._interval(layers.output, images)[0]
        self.folded.finish(self.folded.candidate(layers.output))

    @property
    def lower(self) -> Floats:
        return self._ends[0]

    @property
    def upper(self) -> Floats:
        return self._ends[1]

    def _bound(self, layer: Layer, node: Node, images: Floats, effort: Effort, job: Job) -> None:
        folded, ends = self.folded, self._ends[:, layer.span]
        ends[:], errors = self._interval(layer, images)
        if layer.relaxation is RELU and not self.layers.is_curved:
            self._find_zeros(node, ends, errors, job)
        candidate = folded.candidate(layer)
        ends[:] = np.maximum(ends[0], candidate.lower), np.minimum(ends[1], candidate.upper)
        is_deep = bool(folded.blocks) and set(node.weights) != {INPUT}
        for sign in (1, -1) if is_deep else ():
            own = _open_units(layer, ends)
            for units in batches(
                own if effort else own[np.isin(layer.span.start + own, self._focus)], folded.width
            ):
                job.check_time()
                found = self._default_bounds(candidate.block, units, sign)
                ends[int(sign > 0), units] = sign * np.minimum(sign * ends[int(sign > 0), units], found)
        self.steps.append(["bounds", [*range(layer.span.start, layer.span.stop)], *map(packed, ends)])
        has_choice = self.planes or (is_deep and any(block.relaxation is RELU for block in folded.blocks))
        is_affordable = len(folded.units) ** 2 * folded.width <= _TIGHTENING_WORK
        for sign in (1, -1) if effort == Effort.DESCENT and has_choice and is_affordable else ():
            for units in batches(_open_units(layer, ends), folded.width):
                self._tighten(layer, candidate.block, units, sign, job)
        folded.add(layer, candidate, *ends)

    def _interval(self, layer: Layer, images: Floats) -> tuple[Floats, Floats]:
        """Ends of a layer's arguments from those of its parents' values, and their error terms."""
        centres, radii, sizes = layer.bias, np.zeros(len(layer.bias)), np.abs(layer.bias)
        for span, matrix in layer.parents:
            low, high = images[:, span]
            spread, size = matrix.forward_abs(np.stack([(high - low) / 2, np.maximum(-low, high)]))
            centres, radii, sizes = centres + matrix.forward((low + high) / 2), radii + spread, sizes + size
        errors = self.folded.rounding * sizes + UNDERFLOW * (1 + np.abs(images[:, : layer.span.start]).max())
        return np.stack([-known(radii + errors - centres), known(centres + radii + errors)]), errors

    def _find_zeros(self, node: Node, ends: Floats, errors: Floats, job: Job) -> None:
        """Without this, the ReLU of a ReLU would count as unstable."""
        for side, sign in ((1, 1), (0, -1)):
            near = np.flatnonzero((ends[0] < 0) & (ends[1] > 0) & (sign * ends[side] < _NEARLY_ZERO * errors))
            for unit in near.tolist() if len(near) * self.layers.size <= _EXACT_WORK else ():
                job.check_time()
                if exact_interval(self, exact_weights(self.layers, node, [(unit, Fraction(sign))])) <= 0:
                    ends[side, unit] = 0

    def _default_bounds(self, block: Block, units: Indices, sign: int) -> Floats:
        folded, ranges = self.folded, self.folded.root()
        weights = sign * block.rows(units[None], folded.width)
        weights[..., 0] += block.doubts[units]
        return folded.highest(folded.substitute(weights, ranges), ranges)[0]

    def _tighten(self, layer: Layer, block: Block, units: Indices, sign: int, job: Job) -> None:
        folded, (others, ends) = self.folded, self._ends[::sign, layer.span]
        targets, widths = (units if sign > 0 else ~units)[None], np.abs(ends - others)[None, units]
        sides = np.zeros((1, 1, len(folded.units)))
        work = Tightening(folded, folded.root(), sides, self.cuts, block, targets, widths)
        found = work.run(work.first_settings(), _PACE_WITH_CUTS if self.planes else _PACE, job.check_time)
        found = np.maximum(found, sign * others[units])  # where no point is left, any bound is true
        if len(gains := np.flatnonzero(found[0] < sign * ends[units])):
            ends[units[gains]] = sign * found[0, gains]
            self.steps.append(work.step(0, gains, np.r_[layer.span], found, self.planes))


def bounds_of(
    layers: Layers, box: Box, job: Job, effort: Effort, rows: Rows | None = None, focus: Sequence[int] = ()
) -> Bounds:
    """Folded if that fits in memory, and there is more to do than intervals."""
    with np.errstate(all="ignore"):
        try:
            return Bounds(layers, box, job, effort, effort > Effort.INTERVALS, rows, focus)
        except TooWide:
            return Bounds(layers, box, job, min(effort, Effort.LINES), False, rows, focus)


def root_bounds(layers: Layers, box: Box, job: Job) -> tuple[Bounds, list[Step]]:
    """Intervals, and for the units that they leave unstable a backward pass with the default slopes."""
    bounds = bounds_of(layers, box, job, Effort.LINES)
    return bounds, bounds.steps


def unit_bounds(network: Network, box: Box, job: Job) -> dict[str, tuple[Floats, Floats]]:
    """Proven lower and upper bounds on the arguments of each node of `rectified(network)`, by its name.

    They are tight only for units that may change sign; the others, and the outputs, may get plain intervals.
    """
    bounds = bounds_of(layers_of(network, False), box, job, Effort.LINES)
    return {name: (bounds.lower[span], bounds.upper[span]) for name, span in bounds.layers.spans.items()}


def batches(items: Indices, width: int) -> list[Indices]:
    size = max(1, BATCH_ENTRIES // width)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _open_units(layer: Layer, ends: Floats) -> Indices:
    return np.flatnonzero(((ends[0] < 0) & (ends[1] > 0)) | (layer.relaxation is not RELU))


def exact_weights(layers: Layers, node: Node, factors: Iterable[tuple[int, Fraction]]) -> Weights:
    """Σ factor · (argument of that unit of the node), as weights on earlier values; the constant is at -1."""
    weights: Weights = defaultdict(fmpq)
    parts = [(-1, node.bias), *((layers.spans[name].start, matrix) for name, matrix in node.weights.items())]
    for (unit, factor), (start, matrix) in product(factors, parts):
        row = matrix.take_rows([unit])
        for column, term in zip(row.columns.tolist(), as_fmpq(row.values) * to_fmpq(factor)):
            weights[start + column] += term
    return weights


def exact_interval(bounds: Bounds, weights: Weights) -> Fraction | float:
    """The most that the weighted values can add up to, if each goes its own way."""
    total, box = fmpq(0), bounds.box
    end: Fraction | float | None
    for variable, weight in weights.items():
        if variable < 0 or not weight:
            end = 1
        elif variable < len(box):
            end = box[variable][weight > 0]
        else:
            end = max((bounds.upper if weight > 0 else bounds.lower)[variable], 0)
        if end is None or end == math.inf:
            return math.inf
        total += weight * to_fmpq(end)
    return to_fraction(total)
