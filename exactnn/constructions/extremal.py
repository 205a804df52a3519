"""Networks with as many regions as their architecture allows."""

from __future__ import annotations

from fractions import Fraction

from exactnn.constructions.parameters import check_size, integer, numbers
from exactnn.errors import InputError
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.operations import Maximum
from exactnn.network.signal import Signal
from exactnn.typing import Numbers

_MAX_INPUTS = 64  # the weights are powers up to this one


def zigzag(widths: Numbers, inputs: int = 1) -> Network:
    """A ReLU network of x0 with the most regions that its widths allow on a line, all meeting [0, 1].

    That is the bound of Serra, Tjandraatmadja and Ramalingam. If the first width is 1, it is their bound for
    any number of inputs.

    Parameters
    ----------
    widths : Numbers
        Of the hidden layers, such as 1,10,10. Only the last may be 2.
    inputs : int, optional
        How many, of which only the first is read.

    Examples
    --------
    >>> exactnn.pieces(exactnn.constructions.zigzag([3, 3])).count
    16
    """
    given = numbers("widths", widths)
    sizes = [integer("widths", int(n) if n.denominator == 1 else str(n)) for n in given]
    if not sizes:
        raise InputError("There are no widths; give one for each hidden layer.")
    if 2 in sizes[:-1]:
        raise InputError("Two units cannot fold [0, 1] onto itself three times; give widths of 1, 3 or more.")
    check_size(len(sizes) + 1, sum(sizes))
    x = Signal.input(integer("inputs", inputs))
    t = x[0]
    for size in sizes:
        t = (2 * t - 1).apply(relu) if size == 1 else _folded(t, size)
    return Network(x, t)


def _folded(t: Signal, size: int) -> Signal:
    """From three units on, n + 1 pieces that each map onto [0, 1].

    In u = (n + 1/2)t the slopes are 2, −1, 1, −1, … The third unit faces left, and so gives the first slope.
    """
    half, ways = Fraction(1, 2), [-1 if k == 2 else 1 for k in range(size)]
    units = t.affine(
        [[way * (size + half)] for way in ways], [-way * (k + half) for k, way in enumerate(ways)]
    )
    return units.apply(relu).affine([[-3, *(2 * (-1) ** k for k in range(size - 1))]], [5 * (size > 2)])


def maxout_layer(inputs: int, units: int, rank: int) -> Network:
    """A sum of maxima with the most regions that one layer allows: the bound of Montúfar, Ren and Zhang.

    Parameters
    ----------
    inputs : int
        How many.
    units : int
        How many maxima.
    rank : int
        The affine functions in each.

    Examples
    --------
    >>> exactnn.regions(exactnn.constructions.maxout_layer(2, 2, 3)).count
    9
    """
    x = Signal.input(inputs := integer("inputs", inputs, most=_MAX_INPUTS))
    check_size(neurons=integer("units", units) * integer("rank", rank, least=2) * inputs)
    # Unit t bends where x0 + t·x1 + t²·x2 + … is t^d + s·gap, for s = 0 … rank − 2. The walls of any d units
    # meet, by Vandermonde. Those of d + 1 do not, since the divided difference of the right sides stays near 1.
    gap = Fraction(1, (inputs + 1) * rank)
    pairs = [(t, s) for t in range(int(units)) for s in range(rank)]
    weights = [[s * t**k for k in range(inputs)] for t, s in pairs]
    bias = [-s * t**inputs - gap * s * (s - 1) / 2 for t, s in pairs]
    return Network(x, x.affine(weights, bias).apply(Maximum((rank,) * units)).sum())
