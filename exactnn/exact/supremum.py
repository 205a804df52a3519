"""The exact supremum of rational pieces, with its place and whether it is attained."""

import math

from exactnn.exact.algebraic import Algebraic, Real, between, enclose, real_roots
from exactnn.exact.balls import Undefined, precision
from exactnn.exact.interval import Interval, is_finite
from exactnn.exact.line import Line
from exactnn.exact.piece import Part, Piece, value_of
from exactnn.exact.quantity import Quantity

BOTH = (1, -1)  # the signs for the supremum of |f|
_SCREEN_BITS = 192


class Supremum:
    """The largest of sign · f, over the given signs and all that it is shown of f.

    Among ties it keeps the first that is attained.
    """

    def __init__(self, signs: tuple[int, ...] = (1,)) -> None:
        self.signs = signs
        self.value: Real = -math.inf
        self.place: Real = None
        self.attained = False

    def offer(self, value: Real, place: Real, attained: bool) -> None:
        """A value of f, or a limit of its values."""
        for sign in self.signs:
            signed = value if sign > 0 else -value
            if signed > self.value or (attained and not self.attained and signed == self.value):
                self.value, self.place, self.attained = signed, place, attained

    def scan(self, interval: Interval, piece: Part) -> None:
        """The values of a piece on an interval in which it has no pole."""
        low, high, has_low, has_high = interval
        if low == high:
            self.offer(value_of(piece, low), low, True)
            return
        self.offer(piece.limit(low, 1), low, has_low)
        self.offer(piece.limit(high, -1), high, has_high)
        if piece.is_constant:
            self.offer(piece.numerator[0], between(low, high), True)
        if piece.line is None:
            for place in real_roots(piece.derivative().top, low, high):
                if self._may_reach(piece, place):
                    self.offer(piece(place), place, True)

    def _may_reach(self, piece: Piece, place: Real) -> bool:
        """A cheap enclosure spares most critical values their minimal polynomial."""
        if not (isinstance(place, Algebraic) and is_finite(self.value)):
            return True
        with precision(_SCREEN_BITS):
            try:
                value = piece.enclosure(place.ball())
            except Undefined:
                return True
            return not all(sign * value < enclose(self.value) for sign in self.signs)

    def quantity(self, line: Line, digits: int) -> Quantity:
        """The supremum as a point of the line; for signs (−1,), the infimum of f."""
        value = -self.value if self.signs == (-1,) else self.value
        return Quantity.of(value, digits, attained=self.attained, **line.place(self.place, digits))
