"""From a piecewise function back to a network with one hidden layer."""

from fractions import Fraction
from itertools import pairwise

from exactnn.errors import UnsupportedError
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.operations import Activation
from exactnn.network.signal import Signal
from exactnn.numbers.algebraic import Real
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piece import Piece
from exactnn.piecewise.piecewise import Piecewise

Neuron = tuple[Piecewise, Fraction, Fraction, Fraction]  # activation, weight, bias, output weight


def shallow(function: Piecewise) -> Network:
    """A network that equals the function on its interval, with at most one neuron per piece.

    A continuous piecewise-linear function gets ReLU units. A jump or a curved piece is beyond those,
    so then each piece becomes the activation of its own unit.

    Parameters
    ----------
    function : Piecewise
        Defined on one interval, without poles.

    Examples
    --------
    >>> net = exactnn.shallow(abs(exactnn.Piecewise.identity() - 1))
    >>> exactnn.info(net).size, net(-2)
    ((2, 2, 2), (Fraction(3, 1),))
    """
    function = Piecewise.of(function)
    spans = list(function.spans())
    inner = [x for x in function.breakpoints if spans and spans[0][0] < x < spans[-1][1]]
    if (
        not spans
        or any(a[1] != b[0] for a, b in pairwise(spans))
        or any(function.at(x) is None for x in inner)
    ):
        raise UnsupportedError("A network has no poles or gaps; restrict the function to one interval first.")
    affine = all(piece.line for _, _, piece in spans) and all(isinstance(x, Fraction) for x in inner)
    neurons, bias = _kinks(spans) if affine and function.is_continuous else (_bumps(function), Fraction(0))
    x = Signal.input(1)
    if not neurons:
        return Network(x, 0 * x + bias)
    functions, weights, biases, outputs = zip(*neurons)
    activation = relu if set(functions) == set(relu.functions) else Activation("piecewise", functions)
    hidden = x.affine([[weight] for weight in weights], biases).apply(activation)
    return Network(x, hidden.affine([outputs], [bias]))


def _kinks(spans: list[tuple[Real, Real, Piece]]) -> tuple[list[Neuron], Fraction]:
    """f(x) = f(b1) − s0 R(b1 − x) + s1 R(x − b1) + Σ (s_i − s_(i−1)) R(x − b_i), for slopes s_i."""
    [unit] = relu.functions
    assert isinstance(unit, Piecewise)
    one = Fraction(1)
    if len(spans) == 1:
        intercept, slope = spans[0][2].numerator
        return ([(Piecewise.identity(), one, Fraction(0), slope)] if slope else []), intercept
    slopes, kinks = [piece.numerator[1] for _, _, piece in spans], [to_fraction(s[0]) for s in spans[1:]]
    neurons = [(unit, -one, kinks[0], -slopes[0])]
    neurons += [
        (unit, one, -x, after - before)
        for x, (before, after) in zip(kinks, pairwise([Fraction(0), *slopes[1:]]))
    ]
    return [neuron for neuron in neurons if neuron[3]], to_fraction(spans[0][2](kinks[0]))


def _bumps(function: Piecewise) -> list[Neuron]:
    """One unit per piece, which is that piece on its interval and 0 elsewhere."""
    zero, one = Piece.constant(0), Fraction(1)
    units = []
    for low, high, piece in function.spans():
        ends = [end for end in (low, high) if not isinstance(end, float)]
        pieces = (*[zero] * (low in ends), piece, *[zero] * (high in ends))
        # The value at a breakpoint goes to the unit on its right, or to the last one.
        owned = [end == low or not function.beside(end, 1).is_defined for end in ends]
        values = tuple((owns and function.at(end)) or Fraction(0) for end, owns in zip(ends, owned))
        units.append(Piecewise(tuple(ends), pieces, values))
    return [(unit, one, Fraction(0), one) for unit in units]
