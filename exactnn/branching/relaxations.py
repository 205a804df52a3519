"""What branch and bound needs to know of a layer's units. Arrays may have any shape; an entry is one unit."""

from typing import NamedTuple, Protocol

import numpy as np

from exactnn.numbers.matrix import Floats


class Lines(NamedTuple):
    """Over the reals, lower_slope · z + lower_offset ≤ f(z) ≤ upper_slope · z + upper_offset."""

    lower_slope: Floats
    lower_offset: Floats
    upper_slope: Floats
    upper_offset: Floats


class Relaxation(Protocol):
    """A function f of one argument. Where nothing is known, a proven result is infinite or NaN."""

    def lines(self, lower: Floats, upper: Floats) -> Lines:
        """Proven between these bounds on z."""

    def image(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Proven bounds on f(z) between these bounds on z."""

    def support(
        self, weights: Floats, multipliers: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """The most of weights · f(z) − multipliers · z there, proven but for three roundings; and about where."""

    def spread(self, lower: Floats, upper: Floats) -> Floats:
        """About how much f′ varies between these bounds."""

    def split_points(self, lower: Floats, upper: Floats) -> Floats:
        """Where to split, so that the lines on both sides are close."""

    def values(self, arguments: Floats) -> Floats:
        """Approximately f(z)."""

    def slopes(self, arguments: Floats) -> Floats:
        """Approximately f′(z)."""


class Rectifier:
    """max(z, 0). Across the kink any lower slope in [0, 1] is as valid as the default, and searches choose."""

    def __reduce__(self) -> str:
        return "RELU"

    def lines(self, lower: Floats, upper: Floats) -> Lines:
        is_open = (lower < 0) & (upper > 0)
        with np.errstate(all="ignore"):
            slopes = np.where(is_open, upper / (upper - lower), upper > 0)
            # Whatever the slope has been rounded to, the line lies above both ends.
            offsets = np.maximum(-slopes * lower, (1 - slopes) * upper) * (1 + 2.0**-50) + 2.0**-1000
        return Lines(
            (upper > -lower).astype(float), np.zeros_like(slopes), slopes, np.where(is_open, offsets, 0)
        )

    def image(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        return np.maximum(lower, 0), np.maximum(upper, 0)

    def support(
        self, weights: Floats, multipliers: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """The place is only the middle one of the three that can be best, since no search asks for it."""
        kinks = np.minimum(np.maximum(lower, 0), upper)
        most = weights * np.maximum(kinks, 0) - multipliers * kinks
        for end in (lower, upper):
            np.maximum(most, weights * np.maximum(end, 0) - multipliers * end, out=most)
        return most, kinks

    def spread(self, lower: Floats, upper: Floats) -> Floats:
        return ((lower < 0) & (upper > 0)).astype(float)

    def split_points(self, lower: Floats, upper: Floats) -> Floats:
        return np.zeros_like(lower)

    def values(self, arguments: Floats) -> Floats:
        return np.maximum(arguments, 0)

    def slopes(self, arguments: Floats) -> Floats:
        return (arguments > 0).astype(float)


RELU = Rectifier()
