"""The exact supremum of rational pieces, with its place and whether it is attained."""

import math
from fractions import Fraction
from typing import Any

from flint import arb_poly

from exactnn.exact.algebraic import Algebraic, Real, between, enclose, real_roots
from exactnn.exact.balls import precision
from exactnn.exact.interval import is_finite
from exactnn.exact.piece import Piece
from exactnn.exact.quantity import DIGITS, Quantity, as_number

_SCREEN_BITS = 192


class Supremum:
    """The largest of sign · f, over the given signs and all that it is shown of f.

    Signs (1, −1) give the supremum of |f|. Among ties it keeps the first that is attained.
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

    def scan(self, piece: Piece, low: Real, high: Real) -> None:
        """The values of a piece strictly between low and high, where it has no pole."""
        if piece.is_constant:
            self.offer(piece.numerator[0], between(low, high), True)
            return
        self.offer(piece.limit(low, 1), low, False)
        self.offer(piece.limit(high, -1), high, False)
        if piece.line is None:
            for place in real_roots(piece.derivative().top, low, high):
                if self._may_reach(piece, place):
                    self.offer(piece(place), place, True)

    def _may_reach(self, piece: Piece, place: Real) -> bool:
        """A cheap enclosure spares most critical values their minimal polynomial."""
        if not (isinstance(place, Algebraic) and is_finite(self.value)):
            return True
        with precision(_SCREEN_BITS):
            value = arb_poly(piece.top)(place.ball()) / arb_poly(piece.bottom)(place.ball())
            return not all(sign * value < enclose(self.value) for sign in self.signs)

    def quantity(self, digits: int = DIGITS, sign: int = 1) -> Quantity:
        """For a function of x itself. With sign −1, the infimum that signs (−1,) have found."""
        place: dict[str, Any] = {"at": (as_number(self.place, digits),), "attained": self.attained}
        if not is_finite(self.place):
            place |= {"at": (Fraction(0),), "ray": (Fraction(1 if self.place > 0 else -1),)}
        return Quantity.of(self.value if sign > 0 else -self.value, digits, **place)
