"""Limits that keep a short file or text from asking for vast memory or time."""

import math
from collections.abc import Iterable
from fractions import Fraction

from exactnn.errors import InputError, LimitError
from exactnn.network.graph import Network
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.rational import check_digits, parse_number

MAX_VALUES = 2_000_000  # in an input, a layer or any tensor that depends on the input
MAX_WEIGHTS = 20_000_000  # in one linear map, where a convolution has only its kernel
MAX_STORED = 2**27  # values in a tensor of a file, zeros included; and in the patches of one convolution
MAX_TAPS = 2**16  # of a kernel
MAX_PRODUCTS = 2**32  # multiplications in one convolution
MAX_COST = 2**35  # and in a whole network
MAX_DEGREE = 64  # of an activation in a file
MAX_NESTING = 100  # of brackets and operators in text
MAX_FILE_EXPONENT = 1000  # of ten, in a number in a file; every double is within it


def check_shape(shape: Iterable[int], limit: int = MAX_VALUES) -> None:
    sizes = [int(size) for size in shape]
    if min(sizes, default=0) < 0:
        raise InputError(f"The shape {sizes!s:.60} has a negative size; write the file again.")
    if len(sizes) > 32 or math.prod(max(size, 1) for size in sizes) > limit:
        raise LimitError(f"The shape {sizes!s:.60} is past the limit of {limit:,} values; use a smaller one.")


def check_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise LimitError(f"This is past the limit of {MAX_WEIGHTS:,} weights; use a smaller one.")


def check_convolution(convolution: Convolution) -> None:
    windows, (groups, outputs, inputs, taps) = convolution.windows, convolution.kernel.shape
    check_shape(convolution.input_shape)
    check_shape(convolution.output_shape)
    check_shape(windows.kernel, MAX_TAPS)
    for channels, places in (inputs, windows.outputs), (outputs, windows.inputs):
        check_shape([groups * channels, taps, math.prod(places)], MAX_STORED)
    if convolution.cost > MAX_PRODUCTS:
        raise LimitError(f"A convolution is past the limit of {MAX_PRODUCTS:,} products; use a smaller one.")


def check_maps(network: Network) -> None:
    """Maps that are each within the limits take only a line of a file, so their sums have limits too."""
    parts = [part for node in network.nodes for weights in node.weights.values() for part in weights.parts]
    windows = (part.windows for part in parts if isinstance(part, Convolution))
    places = sum(math.prod(w.kernel) * max(math.prod(w.inputs), math.prod(w.outputs)) for w in windows)
    for count, limit, words in (
        (sum(part.shape[0] for part in parts), MAX_STORED, "rows in its maps"),
        (places, MAX_STORED, "places in its windows"),
        (network.cost, MAX_COST, "multiplications"),
    ):
        if count > limit:
            raise LimitError(f"The network is past the limit of {limit:,} {words}; use a smaller one.")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"The text is nested more than {MAX_NESTING} deep; flatten it.")


def bounded(value: Fraction) -> Fraction:
    """The result of arithmetic on numbers in text, if it is not too long to go on with."""
    check_digits(_digits(value))
    return value


def file_number(text: str) -> Fraction:
    """A number in a file. There may be millions, so none may be far longer than its text."""
    value = parse_number(text)
    if _digits(value) > len(text) + MAX_FILE_EXPONENT:
        raise LimitError(f"The exponent of {text[:40]!r} is past ±{MAX_FILE_EXPONENT}; write out its digits.")
    return value


def _digits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length()) * 3 // 10
