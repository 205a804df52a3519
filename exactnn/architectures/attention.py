"""Self-attention over the pixels of an image, or the tokens of a sequence, and transformers.

A pixel is a row vector of channels, so every matrix here has one row for each input channel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np

from exactnn.architectures.arguments import Fractions, fitted, table
from exactnn.architectures.convolutions import channelled, convolution_matrix, image_shape
from exactnn.constructions.parameters import check_size, positive
from exactnn.errors import InputError
from exactnn.network.algebra import compose
from exactnn.network.graph import Network
from exactnn.network.operations import Softmax
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Indices, Matrix
from exactnn.numbers.windows import Shape
from exactnn.typing import Number, Numbers, Table

Positions = Callable[[tuple[int, ...]], Table]  # the encoding R of the offset from a query to a key


@dataclass(frozen=True)
class Head:
    """One head of attention. What is left out is 0, or the identity for `projection` and `position_key`.

    Attributes
    ----------
    query, key, u, v, position_key
        Pixel p gives pixel p' the score ⟨X_p query + u, X_p' key⟩ + ⟨X_p query + v, R_(p' − p) position_key⟩.
    value, projection
        It returns Σ softmax(score) X_p' value projection.

    Examples
    --------
    >>> mean = exactnn.architectures.Head(value=1)
    >>> exactnn.architectures.multi_head_attention([mean], 2, base=2)([1, 3])
    (Fraction(2, 1), Fraction(2, 1))
    """

    value: Table
    query: Table = 0
    key: Table = 0
    projection: Table | None = None
    u: Table = 0
    v: Table = 0
    position_key: Table | None = None


def multi_head_attention(
    heads: Sequence[Head], shape: Numbers, *, positions: Positions | None = None, base: Number | None = None
) -> Network:
    """A layer of attention that is the sum of several heads.

    Parameters
    ----------
    heads : Sequence[Head]
        With equally many input and output channels.
    shape, base
        As for `self_attention`.
    positions : Positions, optional
        Gives the encoding R of the offset from a query to a key.

    Examples
    --------
    >>> from exactnn.architectures import Head, multi_head_attention
    >>> multi_head_attention([Head(1), Head(1, query=1, key=1)], 2, base=2)([0, 1])
    (Fraction(1, 1), Fraction(7, 6))
    """
    return _attention(heads, image_shape(shape), positions, base)


def self_attention(
    query: Table, key: Table, value: Table, shape: Numbers, *, base: Number | None = None
) -> Network:
    """Each pixel averages the values of all pixels, by the softmax of ⟨its query, their keys⟩.

    Parameters
    ----------
    query : Table
        A matrix with one row for each channel.
    key : Table
        A matrix of the same shape.
    value : Table
        A matrix with one row for each channel, and one column for each output channel.
    shape : Numbers
        Of the image, such as 3,3, or the number of tokens.
    base : Number, optional
        Of the softmax, in place of e. Whole scores then give exact outputs.

    Examples
    --------
    >>> exactnn.architectures.self_attention(1, 1, 1, shape=2, base=2)([0, 1])
    (Fraction(1, 2), Fraction(2, 3))
    """
    return multi_head_attention([Head(value, query, key)], shape, base=base)


def transformer(attention: Network, feedforward: Network, previous: Network | None = None) -> Network:
    """A transformer block: attention, then a network on the flattened image.

    Parameters
    ----------
    attention : Network
        A layer that keeps the number of channels.
    feedforward : Network
        The network that follows it.
    previous : Network, optional
        The blocks that come before this one.

    Examples
    --------
    >>> attention = exactnn.architectures.self_attention(1, 1, 1, shape=2, base=2)
    >>> exactnn.architectures.transformer(attention, exactnn.dense([([[1, 1]], 0)]))([0, 1])
    (Fraction(7, 6),)
    """
    if attention.inputs != attention.outputs:
        raise InputError("The attention layer changes the number of channels; give it a square value map.")
    return compose(feedforward, attention, *[previous] if previous else [])


def attention_from_convolution(
    kernel: Table,
    shape: Numbers,
    *,
    accuracy: Number | None = None,
    base: Number | None = None,
    sharpness: Number | None = None,
    padding: bool = True,
) -> Network:
    """Attention with one head for each kernel entry, close to the convolution with zeros after the image.

    The head for offset η weighs the pixel at offset μ by q^|μ − η|². Give q in one of three ways.

    Parameters
    ----------
    kernel : Table
        By position, and then by input and output channel if there are several.
    shape : Numbers
        Of the image, such as 3,3.
    accuracy : Number, optional
        The largest error to allow for inputs in [0, 1].
    base : Number, optional
        1/q.
    sharpness : Number, optional
        α, for q = e^−α and a softmax to the base e.
    padding : bool, optional
        Let attention see the zeros. Without them, windows that leave the image come out wrong.

    Examples
    --------
    >>> net = exactnn.architectures.attention_from_convolution([1, 2], 3, accuracy="1e-3")
    >>> [round(float(y), 2) for y in net([1, 0, 1])]
    [1.0, 2.0, 1.0]
    """
    sizes = image_shape(shape)
    weights = channelled(kernel, len(sizes))
    if sum(choice is not None for choice in (accuracy, base, sharpness)) != 1:
        raise InputError("The softmax is not determined once; give one of accuracy, base and sharpness.")
    if accuracy is not None:
        if not padding:
            raise InputError("Without padding no accuracy is reached at the border; give base or sharpness.")
        # The offsets along one axis weigh at most (1 + q)/(1 − q), so under 2q for each axis goes astray.
        reach = max(abs(weights).reshape(-1, weights.shape[-1]).sum(0))
        base = max(2, math.ceil(2 * len(sizes) * reach / positive("accuracy", accuracy)))
    alpha = Fraction(1) if sharpness is None else positive("sharpness", sharpness)
    window = weights.shape[:-2]
    heads = [Head(weights[eta], v=[-alpha, *(2 * alpha * k for k in eta)]) for eta in np.ndindex(window)]
    padded = tuple(size + length - 1 for size, length in zip(sizes, window)) if padding else sizes
    return _attention(heads, sizes, lambda mu: [sum(k * k for k in mu), *mu], base, padded)


def _attention(
    heads: Sequence[Head],
    sizes: Shape,
    positions: Positions | None,
    base: Number | None,
    padded: Shape | None = None,
) -> Network:
    """The keys range over the padded image, whose further pixels are 0."""
    values = [_value_map(head) for head in heads]
    if len({value.shape for value in values}) != 1:
        raise InputError("There is no head, or the heads differ in their channels; make them agree.")
    (channels, outputs), padded = values[0].shape, padded or sizes
    pixels, seen = math.prod(sizes), math.prod(padded)
    check_size(neurons=len(heads) * pixels * seen * (outputs + 1))
    softmax = Softmax((seen,) * pixels, None if base is None else positive("base", base))
    queries, keys = (np.array(list(np.ndindex(shape))) for shape in (sizes, padded))
    x = Signal.input(pixels * channels)
    places = np.ravel_multi_index(queries.T, padded)[:, None] * channels + np.arange(channels)
    image = x.affine(Matrix.selection(places, seen * channels).T)
    encodings = None if positions is None else _encodings(positions, keys - queries[:, None])
    p, other, channel = np.indices((pixels, seen, outputs))
    results = []
    for head, value in zip(heads, values):
        shares = _scores(head, x, image, channels, encodings).apply(softmax, "attention")
        terms = shares[p * seen + other] * _pixelwise(image, value)[other * outputs + channel]
        results.append(_summed(terms, p * outputs + channel))
    return Network(x, reduce(add, results))


def _scores(head: Head, x: Signal, image: Signal, channels: int, encodings: Fractions | None) -> Signal:
    """By query pixel, and then by key pixel. Only a query and a key together need products."""
    pixels, seen = len(x) // channels, len(image) // channels
    if encodings is not None and head.position_key is not None:
        encodings = _times("position_key", encodings, head.position_key)
    if encodings is None and (head.position_key is not None or table("v", head.v, 1).any()):
        raise InputError("A head weighs relative positions, and there are none; give positions.")
    widths = [table(name, getattr(head, name), 2).shape[1] for name in ("query", "key")]
    width = max(widths) if encodings is None else encodings.shape[1]
    query, key = (_channel_map(name, getattr(head, name), channels, width) for name in ("query", "key"))
    check_size(neurons=pixels * seen * width)
    p, other, k = np.indices((pixels, seen, width))
    queries, keys = _pixelwise(x, query)[p * width + k], _pixelwise(image, key)[other * width + k]
    terms = keys * fitted("u", head.u, width)[k]
    if query.any() and key.any():
        terms += queries * keys
    if encodings is not None:
        terms += (queries + fitted("v", head.v, width)[k]) * encodings
    return _summed(terms, p * seen + other)


def _channel_map(name: str, value: Table, channels: int, width: int) -> Fractions:
    matrix = table(name, value, 2)
    if matrix.any() and matrix.shape != (channels, width):
        raise InputError(f"The shape of {name} is {matrix.shape}; give {channels} rows of {width}.")
    return matrix if matrix.any() else np.zeros((channels, width))


def _value_map(head: Head) -> Fractions:
    value = table("value", head.value, 2)
    return value if head.projection is None else _times("projection", value, head.projection)


def _times(name: str, rows: Fractions, given: Table) -> Fractions:
    matrix = table(name, given, 2)
    if len(matrix) != rows.shape[1]:
        raise InputError(f"The {name} has {len(matrix)} rows; give {rows.shape[1]}.")
    return rows @ matrix


def _encodings(positions: Positions, offsets: Indices) -> Fractions:
    distinct, which = np.unique(offsets.reshape(-1, offsets.shape[-1]), axis=0, return_inverse=True)
    return table("positions", [positions(tuple(offset)) for offset in distinct.tolist()], 2)[which.ravel()]


def _pixelwise(image: Signal, matrix: Fractions) -> Signal:
    return image.affine(convolution_matrix(matrix[None], (len(image) // len(matrix),), 1, "valid"))


def _summed(terms: Signal, targets: Indices) -> Signal:
    """Term i is added to output targets[i]."""
    return terms.affine(Matrix.selection(targets, targets.max() + 1).T)
