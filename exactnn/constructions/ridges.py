"""Shallow smooth networks: monomials from difference quotients, and products of cos or exp networks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import Any

from exactnn.constructions.parameters import check_size, halvings, integer, number, positive, size_or_accuracy
from exactnn.errors import InputError, UnsupportedError
from exactnn.network import activations
from exactnn.network.algebra import dense
from exactnn.network.graph import INPUT, Network
from exactnn.network.operations import Activation, Operation, Smooth
from exactnn.numbers.balls import Undefined, ball, coefficients, ends, precision, variable
from exactnn.piecewise.piecewise import Piecewise
from exactnn.typing import Formula, Number

MAX_DEGREE = 64
MAX_BITS = 2048  # of an accuracy

_SMOOTH = ("sigmoid", "tanh", "softplus", "swish", "mish", "gelu", "cos", "exp")
_CLOSED = activations.smooth("cos"), activations.smooth("exp")  # under products
_CENTRES = [Fraction(sixths, 6) for sixths in (0, 6, 3, -6, 12, 2)]

Unit = tuple[list[Fraction], Fraction]  # its weights with the bias last, and its output weight


def monomial(
    degree: int,
    step: Number | None = None,
    *,
    accuracy: Number | None = None,
    activation: Formula = "sigmoid",
    centre: Number | None = None,
) -> Network:
    """x^degree on [−1, 1] from degree + 1 units: the central difference quotient of σ(wx + centre) in w.

    Parameters
    ----------
    degree : int
        Of the monomial.
    step : Number, optional
        Of the differences in w.
    accuracy : Number, optional
        The largest error to allow, in place of step.
    activation : Formula, optional
        sigmoid, tanh, softplus, swish, mish, gelu, cos, exp, or a rational function of x.
    centre : Number, optional
        A point where that derivative of σ is not 0; by default one is found.

    Examples
    --------
    >>> net = exactnn.constructions.monomial(2, "1/100")
    >>> round(float(exactnn.evaluate(net, "1/2").output[0]), 3)
    0.25
    """
    k, allowed = integer("degree", degree, most=MAX_DEGREE), size_or_accuracy(accuracy, step=step)
    operation = _activation(activation)
    [unit] = operation.functions
    bits = integer("accuracy, in bits,", 8 + halvings(1 / allowed), most=MAX_BITS) if allowed else 64
    with precision(2 * bits + 16 * k + 64):
        bias, derivative = _centre(unit, k, _CENTRES if centre is None else [number("centre", centre)], bits)
        h = Fraction(1) if step is None else positive("step", step)
        # The quotient is x^k σ^(k)(ξ) for some ξ within kh/2 of the centre.
        while allowed and max(
            abs(end - derivative) for end in _derivative(unit, k, bias, k * h / 2)
        ) > allowed * abs(derivative):
            h /= 2
    hidden = [[(j - Fraction(k, 2)) * h] for j in range(k + 1)], [bias] * (k + 1)
    weights = [(-1) ** (k - j) * math.comb(k, j) / (h**k * derivative) for j in range(k + 1)]
    return dense([hidden, ([weights], [0])], operation)


def _activation(spelled: Formula) -> Activation:
    from exactnn.formats.properties.typed_targets import as_target

    if spelled in _SMOOTH:
        return activations.smooth(str(spelled))
    function = Piecewise.of(as_target(spelled, 1))
    if function.breakpoints:
        raise UnsupportedError("The activation has a kink, jump or pole; give a smooth one.")
    return activations.piecewise(function, "rational")


def _derivative(unit: Piecewise | Smooth, k: int, centre: Fraction, radius: Fraction) -> tuple[Any, Any]:
    """Bounds on σ^(k) near the centre: two Fractions, or two infinities."""
    from exactnn.network.smooth import enclosure

    enclose = unit.pieces[0].enclosure if isinstance(unit, Piecewise) else enclosure(unit)
    term = ball(0) / 0
    with suppress(Undefined):
        term = coefficients(enclose(variable(ball(centre - radius, centre + radius), k + 1)), k + 1)[k]
    low, high = ends(term * math.factorial(k))
    return (-math.inf, math.inf) if math.inf in (-low, high) else (low, high)


def _centre(
    unit: Piecewise | Smooth, k: int, candidates: Sequence[Fraction], bits: int
) -> tuple[Fraction, Fraction]:
    """The first candidate at which σ^(k) is not 0, and that derivative: exact, or to so many bits."""
    for centre in candidates:
        low, high = _derivative(unit, k, centre, Fraction(0))
        if low * high > 0 and (high - low) * 2**bits < abs(low):
            if isinstance(unit, Smooth):
                scale = 2 ** (bits + halvings(1 / abs(low)))
                return centre, Fraction(round(low * scale), scale)
            for _ in range(k):
                unit = unit.derivative()
            return centre, unit(centre)
    raise InputError(
        f"Derivative {k} of the activation vanishes or overflows where it was tried; give another centre."
    )


def shallow_product(first: Network, second: Network) -> Network:
    """The exact product of two shallow cos networks, or of two exp networks, as one of the same kind.

    Widths m and n give 2mn for cos and mn for exp. An output bias counts as one more unit.

    Parameters
    ----------
    first : Network
        A network with one hidden layer and one output.
    second : Network
        Another, with the same inputs and activation.

    Examples
    --------
    >>> wave = exactnn.dense([([[1], [2]], 0), ([[1, 1]], 0)], "cos")
    >>> exactnn.info(exactnn.constructions.shallow_product(wave, wave)).width
    8
    """
    (operation, left), (other, right) = _units(first), _units(second)
    if operation != other or first.inputs != second.inputs:
        raise InputError("The networks differ in their inputs or activations; give two of one kind.")
    # e^y·e^z = e^(y + z), and 2·cos y·cos z = cos(y + z) + cos(y − z).
    signs = (1, -1) if operation.kind == "cos" else (1,)
    check_size(neurons=len(left) * len(right) * len(signs))
    rows, weights = [], []
    for (v, a), (w, b), sign in product(left, right, signs):
        rows.append([p + sign * q for p, q in zip(v, w)])
        weights.append(a * b / len(signs))
    hidden = [row[:-1] for row in rows], [row[-1] for row in rows]
    return dense([hidden, ([weights], [0])], operation).annotated(*first.notes, *second.notes)


def _units(network: Network) -> tuple[Operation, list[Unit]]:
    hidden, output = network.nodes[0], network.nodes[-1]
    operation, shallow = hidden.operation, len(network.nodes) == 2 and list(output.weights) == [hidden.name]
    if not (shallow and network.outputs == 1 and operation and operation in _CLOSED):
        raise UnsupportedError("This is no shallow cos or exp network with one output; use `first * second`.")
    rows = [row + bias for row, bias in zip(hidden.weights[INPUT].tolist(), hidden.bias.tolist())]
    [weights], [[constant]] = output.weights[hidden.name].tolist(), output.bias.tolist()
    return operation, [*zip(rows, weights), *[([Fraction(0)] * len(rows[0]), constant)] * bool(constant)]
