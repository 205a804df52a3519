"""Networks as codes: rounded weights, a lossless string of bits, and M-term sums."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Unpack

from exactnn.constructions.layered import affine_maps, layered_sum
from exactnn.constructions.parameters import check_size, integer, numbers, positive
from exactnn.errors import InputError, LimitError
from exactnn.expressions.quantity import Quantity
from exactnn.network.algebra import dense
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Matrix
from exactnn.runtime.docstrings import documented
from exactnn.runtime.job import Options
from exactnn.typing import DomainLike, Number, Numbers

VERSION = 1
MAX_BITS = 4096
_LONGEST = 40  # binary digits of a size in a code

Member = Network | Callable[[Fraction], Network]  # exact, or from the accuracy that it must reach


def quantised(network: Network, bits: int) -> Network:
    """The network with each weight and bias rounded to the nearest multiple of 2^-bits, ties to even.

    Parameters
    ----------
    network : Network
        The source.
    bits : int
        After the binary point.

    Examples
    --------
    >>> exactnn.architectures.quantised(exactnn.dense([([["1/3"]], 0)]), 4)(1)
    (Fraction(5, 16),)
    """
    scale = 2 ** integer("bits", bits, least=0, most=MAX_BITS)

    def rounded(matrix: Matrix) -> Matrix:
        values = [Fraction(round(value * scale), scale) for _, _, value in matrix.entries()]
        return Matrix.sparse(matrix.shape, matrix.rows, matrix.columns, values)

    nodes = [
        node._replace(weights={name: rounded(w) for name, w in node.weights.items()}, bias=rounded(node.bias))
        for node in network.nodes
    ]
    caveat = f"Its weights were then rounded to {bits} bits."  # a note may promise an accuracy
    return Network.from_nodes(network.inputs, nodes).annotated(
        *network.notes, *[caveat] * bool(network.notes)
    )


@documented
def quantisation_error(
    network: Network,
    bits: int,
    domain: DomainLike | None = None,
    norm: str = "sup",
    **options: Unpack[Options],
) -> Quantity:
    """How far the rounding of `quantised` moves the function, and where.

    Parameters
    ----------
    network, bits
        As for `quantised`.
    norm : str, optional
        As for `error`.

    Examples
    --------
    >>> exactnn.architectures.quantisation_error(exactnn.dense([([["1/3"]], 0)]), 4, (0, 1))
    1/48 at x = 1
    """
    from exactnn.analysis.approximation.error import error

    return error(quantised(network, bits), network, domain, norm=norm, **options).error


def encode(network: Network) -> str:
    """A layered ReLU network as a string of 0s and 1s that lists its nonzero weights and their places.

    docs/reference/architectures.md gives the format, and the bound on its length.

    Parameters
    ----------
    network : Network
        One in which no connection skips a layer.

    Examples
    --------
    >>> exactnn.architectures.encode(exactnn.dense([([[2]], 0)]))
    '10111100110100110'
    """
    check_size(len(network.nodes), max(network.inputs, sum(node.size for node in network.nodes)))  # as decode
    layers = [
        Matrix.assemble((w.shape[0], w.shape[1] + 1), [(0, 0, w), (0, w.shape[1], bias)])
        for w, bias in affine_maps(network)
    ]
    values = {value for layer in layers for _, _, value in layer.entries()}
    denominator = math.lcm(*(value.denominator for value in values))
    width = max([denominator, *(2 * int(abs(value) * denominator) for value in values)]).bit_length()
    if width > MAX_BITS:
        raise LimitError(f"Over one denominator the weights need more than {MAX_BITS} bits; quantise them.")
    words = [*map(_gamma, (VERSION, width, network.inputs, len(layers))), _word(denominator, width)]
    for layer in layers:
        rows, columns = layer.shape
        words += [_gamma(rows), _gamma(layer.nonzeros + 1)]
        for row, column, value in layer.entries():
            words.append(_word(row * columns + column, (rows * columns - 1).bit_length()))
            words.append(_word(int(value * denominator) + 2 ** (width - 1), width))
    return "".join(words)


def decode(code: str) -> Network:
    """The network that `encode` was given, weight for weight.

    Parameters
    ----------
    code : str
        The 0s and 1s.

    Examples
    --------
    >>> code = exactnn.architectures.encode(exactnn.constructions.square(3))
    >>> exactnn.architectures.decode(code)("1/2")
    (Fraction(1, 4),)
    """
    reader = _Reader(code.strip())
    if (version := reader.gamma()) != VERSION:
        raise InputError(f"The code has version {version}; give one of version {VERSION}.")
    width, inputs, depth = reader.gamma(), reader.gamma(), reader.gamma()
    check_size(depth, inputs)
    denominator, layers, neurons = integer("denominator", reader.word(width), most=2**MAX_BITS), [], 0
    for _ in range(depth):
        rows, count, columns = reader.gamma(), reader.gamma() - 1, inputs + 1
        check_size(neurons=(neurons := neurons + rows))
        entries = [(reader.word((rows * columns - 1).bit_length()), reader.word(width)) for _ in range(count)]
        if any(place >= rows * columns for place, _ in entries):
            raise InputError("A weight of the code lies outside its layer; give what `encode` returned.")
        values = [Fraction(word - 2 ** (width - 1), denominator) for _, word in entries]
        places = [place // columns for place, _ in entries], [place % columns for place, _ in entries]
        layer = Matrix.sparse((rows, columns), *places, values)
        bias = Matrix.selection([inputs], columns) @ layer.T
        layers.append((layer @ Matrix.selection(range(inputs), columns).T, bias.tolist()[0]))
        inputs = rows
    if reader.place < len(reader.code):
        raise InputError("The code goes on after its last layer; give what `encode` returned.")
    return dense(layers)


def m_term_sum(coefficients: Numbers, members: Sequence[Member], accuracy: Number | None = None) -> Network:
    """Σ c_i g_i, with the layered ReLU networks of the g_i side by side: their depth, and their weights.

    Parameters
    ----------
    coefficients : Numbers
        The c_i.
    members : Sequence[Member]
        The g_i, each a network or a function from an accuracy to one.
    accuracy : Number, optional
        Such a function is asked for accuracy/max(1, Σ|c_i|), so that the sum is within the accuracy in
        whichever norm the members are.

    Examples
    --------
    >>> members = [exactnn.constructions.square(2), exactnn.constructions.sawtooth(1)]
    >>> exactnn.architectures.m_term_sum([4, 1], members)("1/2")
    (Fraction(2, 1),)
    """
    factors = numbers("coefficients", coefficients)
    if not factors or len(factors) != len(members):
        raise InputError(f"There are {len(factors)} coefficients and {len(members)} members; pair them up.")

    def built(member: Member) -> Network:
        if isinstance(member, Network):
            return member
        if accuracy is None:
            raise InputError("A member is only approximated; give the accuracy of the sum.")
        return member(positive("accuracy", accuracy) / max(1, sum(map(abs, factors))))

    return _total([factor * built(member) for factor, member in zip(factors, members)])


def hat_sum(coefficients: Numbers, centres: Numbers, radii: Numbers) -> Network:
    """Exactly Σ c_i max(0, 1 − |x − centre_i|/radius_i), from three neurons for each hat.

    Parameters
    ----------
    coefficients : Numbers
        The height of each hat.
    centres : Numbers
        Where each peaks.
    radii : Numbers
        Half the width of each.

    Examples
    --------
    >>> exactnn.architectures.hat_sum([1, 4], [0, 1], [1, 2])(0)
    (Fraction(3, 1),)
    """
    points, widths = numbers("centres", centres), [positive("radii", r) for r in numbers("radii", radii)]
    if len(points) != len(widths):
        raise InputError(f"There are {len(points)} centres and {len(widths)} radii; pair them up.")
    hats = [
        dense([([[1]] * 3, [r - c, -c, -r - c]), ([[1 / r, -2 / r, 1 / r]], None)])
        for c, r in zip(points, widths)
    ]
    return m_term_sum(coefficients, hats)


def _total(terms: list[Network]) -> Network:
    half = len(terms) // 2
    return layered_sum(_total(terms[:half]), _total(terms[half:]), shared_input=True) if half else terms[0]


def _word(number: int, width: int) -> str:
    return f"{number:0{width}b}"


def _gamma(number: int) -> str:
    """Elias's code: a zero for each binary digit after the first, and then the digits."""
    return _word(number, 2 * number.bit_length() - 1)


class _Reader:
    def __init__(self, code: str) -> None:
        if set(code) - {"0", "1"}:
            raise InputError("A code consists of 0s and 1s; give what `encode` returned.")
        self.code, self.place = code, 0

    def word(self, width: int) -> int:
        self.place += width
        if self.place > len(self.code):
            raise InputError("The code ends too early; give all that `encode` returned.")
        return int(self.code[self.place - width : self.place], 2)

    def gamma(self) -> int:
        zeros = (self.code[self.place : self.place + _LONGEST] + "1").index("1")
        if zeros >= _LONGEST:
            raise LimitError("A size in the code is past all limits; give what `encode` returned.")
        return self.word(2 * zeros + 1)
