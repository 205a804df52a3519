"""Rational, SignReLU and quadratic neurons, and DeepONet."""

from __future__ import annotations

from fractions import Fraction

from exactnn.architectures.arguments import fitted, table
from exactnn.constructions.family import Family
from exactnn.constructions.opaque import is_unknown
from exactnn.constructions.parameters import integer, number, positive, size_or_accuracy
from exactnn.errors import InputError
from exactnn.network.activations import piecewise, relu
from exactnn.network.graph import Network
from exactnn.network.operations import Activation
from exactnn.network.signal import Signal
from exactnn.numbers.text import show
from exactnn.piecewise.piecewise import Piecewise
from exactnn.typing import Number, Table

MAX_RATIONAL_STEPS = 10  # the function has degree 3^steps, and so have the digits of its values


def rational_relu(steps: int | None = None, *, accuracy: Number | None = None) -> Network:
    """ReLU on [−1, 1] as x(1 + s)/2, where s is Halley's iteration r(x) = x(3 + x²)/(1 + 3x²) for the sign.

    Parameters
    ----------
    steps : int, optional
        How many rational units. The error is below 3^-steps/5.
    accuracy : Number, optional
        The largest error to allow, in place of steps.

    Examples
    --------
    >>> exactnn.architectures.rational_relu(1)("1/2")
    (Fraction(27, 56),)
    """
    if allowed := size_or_accuracy(accuracy, steps=steps):
        # The error is at most |x| exp(−2|x| 3^steps), whose maximum is 3^-steps/(2e).
        steps = 1
        while 5 * 3**steps * allowed < 1 and steps <= MAX_RATIONAL_STEPS:
            steps += 1
    z = Piecewise.identity()
    unit = piecewise(z * (3 + z**2) / (1 + 3 * z**2), "rational")
    halley = Family(
        entry=lambda x: (x, x),
        block=lambda x, sign: (x, sign.apply(unit)),
        exit=lambda x, sign: x * (1 + sign) / 2,
    )
    return halley(integer("steps", steps, most=MAX_RATIONAL_STEPS))


def signrelu(alpha: Number = 1) -> Activation:
    """The activation that is z above 0, and αz/(1 − z) below.

    Parameters
    ----------
    alpha : Number, optional
        α.

    Examples
    --------
    >>> exactnn.architectures.signrelu()([-1, 1])
    [Fraction(-1, 2), Fraction(1, 1)]
    """
    z = Piecewise.identity()
    return piecewise(z.has_sign({1}).choose(z, number("alpha", alpha) * z / (1 - z)), "signrelu")


def signrelu_relu(accuracy: Number) -> Network:
    """ReLU on [−1, 1] from one SignReLU unit, S(nx)/n, whose error is 1/(n + 1).

    Parameters
    ----------
    accuracy : Number
        The error, below 1.

    Examples
    --------
    >>> exactnn.architectures.signrelu_relu("1/100")(-1)
    (Fraction(-1, 100),)
    """
    if not is_unknown(allowed := positive("accuracy", accuracy)) and allowed >= 1:
        raise InputError(f"The accuracy is {show(allowed)}; give a number below 1.")
    x, scale = Signal.input(1), 1 / allowed - 1
    return Network(x, (scale * x).apply(signrelu()) / scale)


def signrelu_square() -> Network:
    """Exactly x² on [0, 1], from three SignReLU units.

    Examples
    --------
    >>> exactnn.architectures.signrelu_square()("1/3")
    (Fraction(1, 9),)
    """
    x = Signal.input(1)
    return Network(x, _square(x))


def signrelu_product() -> Network:
    """Exactly x0·x1 on [0, 1]², from nine SignReLU units.

    Examples
    --------
    >>> exactnn.architectures.signrelu_product()(["1/3", "1/5"])
    (Fraction(1, 15),)
    """
    x = Signal.input(2)
    return Network(x, _product(x[0], x[1]))


def signrelu_quotient(least: Number) -> Network:
    """Exactly x0/x1 for x0 in [0, 1] and x1 ≥ least, from ten SignReLU units.

    Parameters
    ----------
    least : Number
        A positive lower bound on the divisor.

    Examples
    --------
    >>> exactnn.architectures.signrelu_quotient("1/10")([1, 3])
    (Fraction(1, 3),)
    """
    x, floor = Signal.input(2), positive("least", least)
    return Network(x, _product(x[0], _reciprocal(x[1] / floor)) / floor)


def quadratic(
    first: Table,
    second: Table,
    *,
    squares: Table = 0,
    first_bias: Table = 0,
    second_bias: Table = 0,
    bias: Table = 0,
) -> Network:
    """A layer of quadratic neurons: ReLU((w1·x + b1)(w2·x + b2) + Σ w3_j x_j² + b3).

    Parameters
    ----------
    first : Table
        w1, one row for each neuron.
    second : Table
        w2.
    squares : Table, optional
        w3.
    first_bias : Table, optional
        b1, one for each neuron.
    second_bias : Table, optional
        b2.
    bias : Table, optional
        b3.

    Examples
    --------
    >>> exactnn.architectures.quadratic([[1, 0]], [[0, 1]])([2, 3])
    (Fraction(6, 1),)
    """
    weights = table("first", first, 2)
    units, inputs = weights.shape
    x, diagonal = Signal.input(inputs), fitted("squares", squares, units, inputs)
    left = x.affine(weights, fitted("first_bias", first_bias, units))
    right = x.affine(fitted("second", second, units, inputs), fitted("second_bias", second_bias, units))
    total = left * right + fitted("bias", bias, units)
    return Network(x, (total + (x * x).affine(diagonal) if diagonal.any() else total).apply(relu))


def deeponet(branch: Network, trunk: Network) -> Network:
    """The operator network Σ branch_k(u) · trunk_k(y). Its inputs are the sensor values u, and then y.

    Parameters
    ----------
    branch : Network
        A network of the input function's values at the sensors.
    trunk : Network
        A network of the point y, with as many outputs.

    Examples
    --------
    >>> branch, trunk = exactnn.dense([([[1, 1]], 0)]), exactnn.dense([([[2]], 0)])
    >>> exactnn.architectures.deeponet(branch, trunk)([1, 2, 5])
    (Fraction(30, 1),)
    """
    if branch.outputs != trunk.outputs:
        raise InputError(f"The networks have {branch.outputs} and {trunk.outputs} outputs; make them equal.")
    x = Signal.input(branch.inputs + trunk.inputs)
    terms = branch.of(x[: branch.inputs]) * trunk.of(x[branch.inputs :])
    return Network(x, terms.sum(), branch.notes + trunk.notes)


def _reciprocal(u: Signal) -> Signal:
    """1/u for u ≥ 1."""
    return 1 + (1 - u).apply(signrelu())


def _square(x: Signal) -> Signal:
    """On [0, 1], 6/(x + 1) − 6/(x + 2) = 6/(x² + 3x + 2) is at least 1."""
    return 6 * _reciprocal(6 * (_reciprocal(x + 1) - _reciprocal(x + 2))) - 3 * x - 2


def _product(x: Signal, y: Signal) -> Signal:
    squares = _square(Signal.concatenate([(x + y) / 2, x, y]))
    return squares.affine([[2, Fraction(-1, 2), Fraction(-1, 2)]])
