"""Upper bounds on the norm of the Jacobian of a ReLU network, where only some units have a known sign.

The *adjoint* of a value is the derivative of an output by it. An active unit passes its adjoint g back, an inactive
one passes 0, and an open one something between min(g, 0) and max(g, 0). That lies between two chords, so the
backward pass is bounded as CROWN bounds a forward one. docs/internals/slopes.md derives the error in doubles.
"""

from typing import NamedTuple

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from exactnn.branching.back_substitution import Layers
from exactnn.branching.exact_lp import Exact, zeros
from exactnn.network.graph import INPUT, Node
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Floats, Indices, Matrix
from exactnn.runtime.caching import cached_property

Signs = NDArray[
    np.int8
]  # [branch, variable]: 1 for an active unit, −1 for an inactive one, 0 for an open one

_TINY = 2.0**-400  # times the largest magnitude, it exceeds all that underflow can lose
_SQUARINGS = 6  # of a Gram matrix, before its largest sum of a line stands for its largest eigenvalue


class Enclosure(NamedTuple):
    """Arrays [branch, output, …]. `rows` bounds each row's dual norm, or in the 2-norm its square."""

    low: Array
    high: Array
    rows: Array
    spread: Array  # [branch, output, variable]: the most that an open unit's adjoint can be, in magnitude


class Chords(NamedTuple):
    """What a unit passes back is between lower_slope · g − offset and upper_slope · g + offset."""

    upper_slope: Array
    lower_slope: Array
    offset: Array


class JacobianBounds:
    """In doubles, for the columns of the free inputs. All outputs that are asked for at once count together."""

    def __init__(self, layers: Layers, free: Indices, norm: str) -> None:
        self.layers, self.free, self.norm = layers, free, norm
        self.nodes, self.spans = layers.network.nodes, layers.spans

    def slopes(self, signs: Signs, outputs: Indices, refined: bool) -> tuple[Floats, Floats]:
        """For outputs [branch, k]: a bound on the norm or its square, and how much each unit seems to add to it."""
        with np.errstate(all="ignore"):
            low, high, rows, spread = self.enclosure(signs, outputs, refined)
            bounds = rows.sum(axis=1)
            if self.norm == "1":
                bounds = np.maximum(-low, high).sum(axis=1).max(axis=1)
            elif self.norm == "2" and outputs.shape[1] > 1:
                middle = (low + high) / 2
                bounds = np.fmin(
                    bounds, (_spectral(middle) + _spectral(np.maximum(high - middle, middle - low))) ** 2
                )
            scores = np.nan_to_num(spread.sum(axis=1) * self._sensitivities(signs))
            return _known(bounds * (1 + 2.0**-28) + _TINY), scores

    def enclosure(self, signs: Signs, outputs: Indices, refined: bool) -> Enclosure:
        """Intervals go backwards. If `refined`, chords narrow them at the open units and at the inputs."""
        seeds = self._numbers(outputs[..., None] == np.arange(self.nodes[-1].size))
        low = self._numbers(np.zeros((*outputs.shape, self.layers.size)))
        high, spread, chords = low.copy(), low.copy(), dict[str, Chords]()

        def narrow(name: str, places: Indices, chosen: NDArray[np.bool_] | bool) -> None:
            start = self._numbers(
                np.arange(self.spans[name].stop - self.spans[name].start) == places[:, None]
            )
            found = self._ceilings(name, np.vstack([start, -start])[None, None], chords, seeds)
            variables, (above, below) = self.spans[name].start + places, np.split(found, 2, axis=-1)
            high[..., variables] = np.where(
                chosen & (above < high[..., variables]), above, high[..., variables]
            )
            low[..., variables] = np.where(
                chosen & (-below > low[..., variables]), -below, low[..., variables]
            )

        self._pass_back(self.nodes[-1], seeds, seeds, low, high)
        for node in reversed(self.nodes[:-1]):
            span = self.spans[node.name]
            is_open, is_active = signs[:, None, span] == 0, signs[:, None, span] > 0
            self._widen(low, high, span)
            if refined and chords and is_open.any():
                narrow(node.name, places := np.flatnonzero(is_open.any(axis=(0, 1))), is_open[..., places])
            least, most = np.minimum(low[..., span], 0), np.maximum(high[..., span], 0)
            chords[node.name] = self._chords(least, most, is_open, is_active)
            spread[..., span] = np.where(is_open, np.maximum(-least, most), 0)
            ends = ((least, low[..., span]), (most, high[..., span]))
            least, most = (np.where(is_open, a, np.where(is_active, b, 0)) for a, b in ends)
            self._pass_back(node, least, most, low, high)
        self._widen(low, high, self.spans[INPUT])
        if refined and spread.any():
            narrow(INPUT, self.free, True)
        low, high = low[..., self.free], high[..., self.free]
        return Enclosure(low, high, self._rows(low, high, chords if spread.any() else None, seeds), spread)

    def _chords(self, least: Array, most: Array, is_open: Array, is_active: Array) -> Chords:
        """Of max(g, 0) and min(g, 0), for least ≤ 0 ≤ most. The offsets suit any slopes."""
        rising = most / np.where(most > least, most - least, self._numbers(np.ones(1)))
        falling, fixed = 1 - rising, self._numbers(is_active)
        above = np.maximum(-rising * least, falling * most)
        lines = (rising, fixed), (falling, fixed), (above, 0)
        return Chords(*(np.where(is_open, own, other)[:, :, None] for own, other in lines))

    def _rows(self, low: Array, high: Array, chords: dict[str, Chords] | None, seeds: Array) -> Array:
        """|g| and g² are convex, so each is below its chord; the sum of the chords is one linear function."""
        if self.norm == "1":
            return np.maximum(-low, high).max(axis=-1)
        left, right = (end * end if self.norm == "2" else abs(end) for end in (low, high))
        plain = np.maximum(left, right).sum(axis=-1)
        if chords is None:
            return plain
        slopes = (right - left) / np.where(high > low, high - low, self._numbers(np.ones(1)))
        offsets = np.maximum(left - slopes * low, right - slopes * high).sum(axis=-1)
        weights = self._numbers(np.zeros((*low.shape[:2], 1, self.layers.inputs)))
        weights[:, :, 0, self.free] = slopes
        tighter = self._raised(self._ceilings(INPUT, weights, chords, seeds)[..., 0] + offsets, plain)
        return np.where(tighter < plain, tighter, plain)

    def _ceilings(self, name: str, weights: Array, chords: dict[str, Chords], seeds: Array) -> Array:
        """Of weights [branch, output, function, unit] times the adjoints of a node, by a pass forwards."""
        carried, total = {name: weights}, self._numbers(np.zeros(1))
        for node in self.nodes:
            terms = [
                self._forward(w, carried[parent]) for parent, w in node.weights.items() if parent in carried
            ]
            if terms and node.operation:
                own, line = sum(terms[1:], terms[0]), chords[node.name]
                total = total + (abs(own) * line.offset).sum(axis=-1)
                carried[node.name] = own * np.where(own > 0, line.upper_slope, line.lower_slope)
            elif terms:
                total = total + (sum(terms[1:], terms[0]) * seeds[:, :, None]).sum(axis=-1)
        return self._raised(total, self._magnitude(name, weights))

    def _pass_back(self, node: Node, least: Array, most: Array, low: Array, high: Array) -> None:
        middle, radius = (least + most) / 2, (most - least) / 2
        for parent, weights in node.weights.items():
            centre, reach = self._backward(weights, middle), self._backward_abs(weights, radius)
            low[..., self.spans[parent]] += centre - reach
            high[..., self.spans[parent]] += centre + reach

    def _sensitivities(self, signs: Signs) -> Floats:
        """Roughly how fast each argument can change. It only chooses splits."""
        rates = np.zeros(signs.shape)
        rates[:, self.free] = 1
        for node in self.nodes[:-1]:
            own = sum(w.forward_abs(rates[:, self.spans[parent]]) for parent, w in node.weights.items())
            rates[:, self.spans[node.name]] = own * (signs[:, self.spans[node.name]] >= 0)
        return rates

    # The arithmetic

    @cached_property
    def _reach(self) -> Floats:
        """At least the magnitude of each adjoint, for any output and any signs."""
        reach = np.zeros(self.layers.size)
        reach[self.layers.output.span] = 1
        for node in reversed(self.nodes):
            for parent, weights in node.weights.items():
                reach[self.spans[parent]] += weights.backward_abs(reach[self.spans[node.name]])
        return reach * (1 + self._rounding)

    @cached_property
    def _rounding(self) -> float:
        edges = sum(w.rounding + w.backward_rounding for node in self.nodes for w in node.weights.values())
        return 16 * (len(self.nodes) + 2) * (edges + (self.layers.size + 16) * 2.0**-51)

    def _raised(self, values: Array, magnitude: Array) -> Array:
        return _known(values + self._rounding * magnitude + _TINY * (1 + self._reach.sum()))

    def _magnitude(self, name: str, weights: Array) -> Array:
        return abs(weights) @ self._reach[self.spans[name]]

    def _widen(self, low: Array, high: Array, span: slice) -> None:
        reach = self._reach[span]
        high[..., span] = np.minimum(self._raised(high[..., span], reach), reach)
        low[..., span] = -np.minimum(self._raised(-low[..., span], reach), reach)

    def _numbers(self, whole: Array) -> Array:
        return whole.astype(float)

    def _forward(self, weights: Matrix, batch: Array) -> Array:
        return weights.forward(batch.reshape(-1, batch.shape[-1])).reshape(*batch.shape[:-1], -1)

    def _backward(self, weights: Matrix, batch: Array) -> Array:
        return weights.backward(batch.reshape(-1, batch.shape[-1])).reshape(*batch.shape[:-1], -1)

    def _backward_abs(self, weights: Matrix, batch: Array) -> Array:
        return weights.backward_abs(batch.reshape(-1, batch.shape[-1])).reshape(*batch.shape[:-1], -1)


class ExactBounds(JacobianBounds):
    """The same in rationals, for ties. Without open units its `enclosure` is the Jacobian."""

    def _raised(self, values: Array, magnitude: Array) -> Array:
        return values

    def _magnitude(self, name: str, weights: Array) -> Array:
        return weights

    def _widen(self, low: Array, high: Array, span: slice) -> None:
        pass

    def _numbers(self, whole: Array) -> Exact:
        return whole.astype(int).astype(object) * fmpq(1)

    def _forward(self, weights: Matrix, batch: Exact) -> Exact:
        return np.apply_along_axis(lambda row: weights.apply([*(row * fmpq(1))]), -1, batch)

    def _backward(self, weights: Matrix, batch: Exact) -> Exact:
        return self._forward(weights.T, batch)

    def _backward_abs(self, weights: Matrix, batch: Exact) -> Exact:
        if not batch.any():
            return zeros(*batch.shape[:-1], weights.shape[1])
        return self._backward(
            Matrix(weights.shape, weights.rows, weights.columns, abs(weights.values)), batch
        )

    def _pass_back(self, node: Node, least: Exact, most: Exact, low: Exact, high: Exact) -> None:
        super()._pass_back(node, least * fmpq(1), most * fmpq(1), low, high)


def _known(upper_bounds: Floats) -> Floats:
    """After an overflow nothing is known."""
    return np.where(np.isfinite(upper_bounds), upper_bounds, np.inf)


def _spectral(matrices: Floats) -> Floats:
    """At least the largest singular value of each. ‖A‖² = ‖A Aᵀ‖, which rounds by a share of A's Frobenius norm."""
    matrices = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.transpose(0, 2, 1)
    error, scales = (matrices[0].size + 16) * 2.0**-49, []
    for _ in range(_SQUARINGS):
        scales.append(np.sqrt((matrices * matrices).sum(axis=(1, 2))) + _TINY)
        matrices = matrices / scales[-1][:, None, None]
        matrices = matrices @ matrices.transpose(0, 2, 1)
    bound = np.maximum(*(abs(matrices).sum(axis=axis).max(axis=1) for axis in (1, 2)))
    for scale in reversed(scales):
        bound = scale * (np.sqrt(bound + error) + error)
    return _known(bound)
