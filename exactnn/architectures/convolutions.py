"""Convolutions and convolutional networks. Images are flattened by position, and then by channel."""

from __future__ import annotations

from typing import cast

import numpy as np

from exactnn.architectures.arguments import Fractions, fitted, table
from exactnn.constructions.parameters import check_size, integer, numbers
from exactnn.errors import InputError
from exactnn.formats.limits import check_weights
from exactnn.formats.models.sliding import Sliding
from exactnn.network import activations
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix, rationals
from exactnn.numbers.windows import Shape
from exactnn.typing import Numbers, Table

# The zeros before and after an axis, for a kernel that reaches this far past its first entry.
_PADDINGS = {
    "valid": lambda reach: (0, 0),
    "after": lambda reach: (0, reach),
    "same": lambda reach: (reach // 2, reach - reach // 2),
    "full": lambda reach: (reach, reach),
}


def convolution(
    kernel: Table,
    shape: Numbers,
    *,
    stride: int = 1,
    padding: str = "valid",
    bias: Table = 0,
    relu: bool = False,
) -> Network:
    """One convolutional layer, in any number of dimensions. The kernel slides without being flipped.

    Parameters
    ----------
    kernel : Table
        By position, and then by input and output channel if there are several.
    shape : Numbers
        Of the image, without its channels, such as 28,28.
    stride : int, optional
        The step from one window to the next.
    padding : str, optional
        The zeros around the image: valid (none), after, same or full.
    bias : Table, optional
        One for each output channel.
    relu : bool, optional
        Apply ReLU to the result.

    Examples
    --------
    >>> exactnn.architectures.convolution([1, -1], 3)([1, 4, 9])
    (Fraction(-3, 1), Fraction(-5, 1))
    """
    sizes = image_shape(shape)
    weights = channelled(kernel, len(sizes))
    matrix = convolution_matrix(weights, sizes, integer("stride", stride), padding)
    biases = np.tile(fitted("bias", bias, weights.shape[-1]), matrix.shape[0] // weights.shape[-1])
    x = Signal.input(matrix.shape[1])
    y = x.affine(matrix, biases)
    return Network(x, y.apply(activations.relu, "convolution") if relu else y)


def toeplitz(mask: Table, inputs: int, stride: int = 1) -> Matrix:
    """The matrix of x ↦ w * x, where (w * x)_i = Σ w_(i−k) x_k.

    Parameters
    ----------
    mask, inputs
        w, and the length of x.
    stride : int, optional
        Keep every so-manyth row.

    Examples
    --------
    >>> exactnn.architectures.toeplitz([1, 2], 2).to_floats().tolist()
    [[1.0, 0.0], [2.0, 1.0], [0.0, 2.0]]
    """
    flipped = table("mask", mask, 1)[::-1, None, None]
    return convolution_matrix(flipped, (integer("inputs", inputs),), integer("stride", stride), "full")


def cnn(filters: Table, inputs: int, biases: Table = 0) -> Network:
    """A deep CNN with one channel: each layer is v ↦ ReLU(w * v + b), and longer than the one before.

    Parameters
    ----------
    filters : Table
        One row for each layer, such as 1,2;1,-1.
    inputs : int
        The length of the input.
    biases : Table, optional
        One number for each layer; in Python, also a vector for each.

    Examples
    --------
    >>> exactnn.architectures.cnn([[1, 2]], 2)([1, 1])
    (Fraction(1, 1), Fraction(3, 1), Fraction(2, 1))
    """
    masks, inputs = table("filters", filters, 2), integer("inputs", inputs)
    check_cnn(len(masks), masks.shape[1], inputs)
    is_listed = np.iterable(biases) and not isinstance(biases, str)
    biases = cast(Fractions, biases) if is_listed else fitted("biases", biases, len(masks))
    if len(biases) != len(masks):
        raise InputError(f"There are {len(masks)} filters and {len(biases)} biases; give one for each layer.")
    signal = x = Signal.input(inputs)
    for mask, bias in zip(masks, biases):
        matrix = toeplitz(mask, len(signal))
        argument = signal.affine(matrix, fitted("biases", bias, matrix.shape[0]))
        signal = argument.apply(activations.relu, "convolution")
    return Network(x, signal)


def check_cnn(depth: int, kernel_size: int, inputs: int) -> None:
    neurons = depth * inputs + (kernel_size - 1) * depth * (depth + 1) // 2
    check_size(depth, neurons)
    check_weights(neurons * kernel_size)


def image_shape(shape: Numbers) -> Shape:
    sizes = numbers("shape", shape)
    if not sizes or any(size.denominator > 1 or size < 1 for size in sizes):
        raise InputError("The shape is not made of whole numbers above 0; give one such as 28,28.")
    return tuple(map(int, sizes))


def channelled(kernel: Table, dimensions: int) -> Fractions:
    """By position, input channel and output channel."""
    weights = table("kernel", kernel, *range(dimensions, dimensions + 3))
    if weights.ndim == dimensions + 1:
        raise InputError(f"The kernel has {weights.ndim} axes; give {dimensions}, or two more for channels.")
    return weights[..., None, None] if weights.ndim == dimensions else weights


def convolution_matrix(kernel: Fractions, sizes: Shape, stride: int, padding: str) -> Matrix:
    if padding not in _PADDINGS:
        raise InputError(f"There is no padding {padding!r:.40}; choose from {', '.join(_PADDINGS)}.")
    *window, sources, targets = kernel.shape
    before, after = zip(*(_PADDINGS[padding](length - 1) for length in window))
    if any(length > size + a + b for length, size, a, b in zip(window, sizes, before, after)):
        raise InputError("The kernel is larger than the image; give a padding, or a smaller kernel.")
    places = Sliding(tuple(window), (stride,) * len(sizes), pads=before + after).windows(sizes)[0].reading
    weights = rationals(kernel).reshape(-1, sources, targets)
    entry, source, target = np.nonzero(weights)
    check_size(neurons=len(places) * targets)
    check_weights(len(places) * len(entry))
    position, k = np.nonzero(places[:, entry] >= 0)
    return Matrix.sparse(
        (len(places) * targets, int(np.prod(sizes)) * sources),
        position * targets + target[k],
        places[position, entry[k]] * sources + source[k],
        weights[entry, source, target][k],
    )
