"""From a shallow ReLU network to a deep CNN that computes it on the cube [−1, 1]^d.

Both compilers keep ReLU from acting before the last layer, by shifting every earlier value above 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import fmpq_poly

from exactnn.architectures.arguments import Fractions, table
from exactnn.architectures.convolutions import check_cnn, cnn, convolution
from exactnn.architectures.filters import rational_filters, rounded_filters
from exactnn.constructions.layered import affine_maps
from exactnn.constructions.parameters import check_size, halvings, integer, positive
from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.formats.limits import check_weights
from exactnn.network.algebra import compose, dense
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.numbers.text import show
from exactnn.typing import Number, Table

MAX_MASK = 512  # units times inputs: the degree of the polynomial to be factored


class _Ridges(NamedTuple):
    """readout · ReLU(directions · x + thresholds) + constants."""

    directions: Fractions
    thresholds: Fractions
    readout: Fractions
    constants: Fractions

    @classmethod
    def of(cls, network: Network) -> _Ridges:
        if len(network.nodes) != 2:
            raise UnsupportedError("The source is not shallow; give a network with one hidden ReLU layer.")
        a, t, beta, c = (np.array(part.tolist(), object) for both in affine_maps(network) for part in both)
        return cls(a, t.ravel(), beta, c.ravel())

    @property
    def mask(self) -> fmpq_poly:
        """Each direction reversed, one after another. Row (i + 1)d of its Toeplitz matrix is direction i."""
        return _polynomial(self.directions[:, ::-1].ravel())

    def deviation(self, filters: Sequence[fmpq_poly], readout: bool) -> Fraction:
        """A bound on the error on the cube if these filters stand for the mask. ReLU is 1-Lipschitz."""
        gaps = _coefficients(math.prod(filters) - self.mask, self.directions.size)
        by_unit = abs(gaps).reshape(self.directions.shape).sum(1)
        return max(abs(self.readout) @ by_unit if readout else by_unit)

    def read(self, hidden: Network, places: Sequence[int]) -> Network:
        weights = Matrix.of(self.readout) @ Matrix.selection(places, hidden.outputs)
        return compose(dense([(weights, self.constants)]), hidden)


def cnn_from_shallow(
    network: Network,
    kernel_size: int = 3,
    *,
    accuracy: Number | None = None,
    filters: Table | None = None,
    depth: int = 1,
    readout: bool = True,
) -> Network:
    """A deep CNN with one channel that computes a shallow ReLU network on [−1, 1]^d.

    With n units, it has fewer than (nd − 1)/(kernel_size − 2) + 1 convolutions, unless an exact
    factorisation takes more and no accuracy is given. Position (i + 1)d of the last one holds unit i.

    Parameters
    ----------
    network : Network
        The source, with one hidden layer.
    kernel_size : int, optional
        The length of each filter, 3 or more.
    accuracy : Number, optional
        The largest error to allow where the filters are irrational and must be rounded.
    filters : Table, optional
        Your own, whose convolution begins with each unit's weights in reverse.
    depth : int, optional
        The fewest convolutions; unit filters fill up.
    readout : bool, optional
        End with the source's output layer. Without it, the other positions are 0.

    Examples
    --------
    >>> ridge = exactnn.dense([([[1, 2, 3]], 0), ([[1]], 0)])
    >>> exactnn.architectures.cnn_from_shallow(ridge)([1, -1, 1])
    (Fraction(2, 1),)
    """
    ridges, degree = _Ridges.of(network), integer("kernel_size", kernel_size, least=3) - 1
    length, inputs = ridges.directions.size, network.inputs
    allowed = None if accuracy is None else positive("accuracy", accuracy)
    if filters is None:
        factors = _factors(ridges, degree, allowed, readout)
    else:
        factors = [_polynomial(row) for row in table("filters", filters, 2)]
    deviation = ridges.deviation(factors, readout)
    if deviation > (allowed or 0) or max(factor.degree() for factor in factors) > degree:
        raise InputError("The filters are too long or do not give the source's weights; leave them out.")
    layers = max(len(factors), integer("depth", depth), -((inputs - length) // degree))
    check_cnn(layers, degree + 1, inputs)
    masks = [
        _coefficients(factor, degree + 1) for factor in factors + [fmpq_poly(1)] * (layers - len(factors))
    ]
    places = list(range(inputs - 1, length, inputs))
    hidden = cnn(masks, inputs, _biases(masks, inputs, places, ridges.thresholds))
    notes = [f"Its filters are rounded: on [−1, 1]^{inputs} it is within {show(allowed or 0)} of its source."]
    result = ridges.read(hidden, places) if readout else hidden
    return result.annotated(*network.notes, *notes * bool(deviation))


def multichannel_cnn_from_shallow(network: Network, *, readout: bool = True) -> Network:
    """A CNN of ⌈log2 d⌉ convolutions, with kernel 2 and stride 2, that equals a shallow network on [−1, 1]^d.

    Parameters
    ----------
    network : Network
        The source, with one hidden layer.
    readout : bool, optional
        End with the source's output layer. Without it, channel i is the source's unit i.

    Examples
    --------
    >>> ridge = exactnn.dense([([[1, 2, 3, 4]], 0), ([[1]], 0)])
    >>> exactnn.architectures.multichannel_cnn_from_shallow(ridge)([1, -1, 1, 0])
    (Fraction(2, 1),)
    """
    ridges, depth = _Ridges.of(network), max(1, halvings(Fraction(network.inputs)))
    units, size = len(ridges.directions), 2**depth
    directions = np.pad(ridges.directions, ((0, 0), (0, size - network.inputs)))
    layers = [dense([(Matrix.selection(range(network.inputs), size).T, None)])]
    # A channel belongs to a block r of a direction, and holds ⟨r, ·⟩ + ‖r‖₁ ≥ 0 for each block of x.
    # So the channels of its two halves add up to it, shift included.
    channels: dict[tuple[Fraction, ...], int] = {}
    for level in range(1, depth + 1):
        rows = [tuple(row) for row in directions.reshape(-1, 2**level)]
        blocks = rows if level == depth else list(dict.fromkeys(rows))
        check_size(neurons=len(blocks) * (size >> level))
        check_weights(2 * len(blocks) * len(channels))
        norms = abs(np.array(blocks, object)).sum(1)
        bias = (ridges.thresholds if level == depth else norms) - norms * (level > 1)
        kernel = _joining(blocks, channels) if channels else np.array(blocks, object).T[:, None]
        layers.append(convolution(kernel, [2 * size >> level], stride=2, bias=bias, relu=True))
        channels = {block: number for number, block in enumerate(blocks)}
    hidden = compose(*reversed(layers)).annotated(*network.notes)
    return ridges.read(hidden, range(units)) if readout else hidden


def _joining(blocks: Sequence[tuple[Fraction, ...]], channels: dict[tuple[Fraction, ...], int]) -> Fractions:
    """The kernel that adds the channel of a left half, on the left, to that of a right half, on the right."""
    kernel = np.zeros((2, len(channels), len(blocks)))
    for number, block in enumerate(blocks):
        half = len(block) // 2
        kernel[0, channels[block[:half]], number] = kernel[1, channels[block[half:]], number] = 1
    return kernel


def _factors(ridges: _Ridges, degree: int, allowed: Fraction | None, readout: bool) -> list[fmpq_poly]:
    length = ridges.directions.size
    if length > MAX_MASK:
        raise LimitError(f"The source has over {MAX_MASK} hidden weights; use multichannel-cnn-from-shallow.")
    exact = rational_filters(ridges.mask, degree)
    if exact and (allowed is None or (len(exact) - 1) * (degree - 1) < max(length - 1, 1)):
        return exact
    if allowed is None:
        raise UnsupportedError(
            "The filter has no rational factors that short; give an accuracy to round them."
        )
    for factors in rounded_filters(ridges.mask, degree):
        if ridges.deviation(factors, readout) <= allowed:
            return factors
    raise LimitError("The filters would need too many digits; ask for less accuracy.")


def _biases(masks: list[Fractions], inputs: int, places: list[int], thresholds: Fractions) -> list[Fractions]:
    """A layer holds the convolved x plus a shift that outweighs them: the 1-norm of all filters so far."""
    biases, shift, so_far = [], 0, fmpq_poly(1)
    for number, mask in enumerate(masks):
        so_far *= _polynomial(mask)
        reach = -int(-sum(map(abs, so_far.numer().coeffs())) // so_far.denom())
        size = inputs + number * (len(mask) - 1)
        carried = _polynomial(mask) * fmpq_poly([shift] * size)
        wanted = np.full(size + len(mask) - 1, reach if number < len(masks) - 1 else -reach, object)
        if number == len(masks) - 1:
            wanted[places] = thresholds
        biases.append(_coefficients(_polynomial(wanted) - carried, len(wanted)))
        shift = reach
    return biases


def _polynomial(coefficients: Fractions) -> fmpq_poly:
    return fmpq_poly([to_fmpq(value) for value in coefficients])


def _coefficients(polynomial: fmpq_poly, length: int) -> Fractions:
    return np.array([to_fraction(polynomial[k]) for k in range(length)], object)
