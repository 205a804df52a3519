"""A real number as an answer: exact where that is known, and always enclosed by rationals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from exactnn.exact.polytope import Point
from exactnn.exact.rational import exact_text, show

Extended = Fraction | float  # the float is only ever ±inf


@dataclass(frozen=True, repr=False)
class Quantity:
    """lower ≤ value ≤ upper. `exact` is a Fraction, ±inf, a SymPy expression, or None if unknown.

    An extremum also has the input `at` which it is reached, or approached if it is not `attained`.
    One that is unbounded grows from `at` along `ray`.
    """

    exact: Any
    lower: Extended
    upper: Extended
    at: tuple[Fraction | Quantity, ...] | None = None
    attained: bool | None = None
    ray: Point | None = None

    @classmethod
    def of(cls, value: Extended, **place: Any) -> Quantity:
        """A rational, or an infinity."""
        return cls(value, value, value, **place)

    def to_json(self) -> dict[str, Any]:
        fields = {
            "exact": None if self.exact is None else _spelled(self.exact),
            "lower": _spelled(self.lower),
            "upper": _spelled(self.upper),
            "at": None if self.at is None else [number_json(value) for value in self.at],
            "attained": self.attained,
        }
        return fields if self.ray is None else fields | {"ray": [exact_text(value) for value in self.ray]}

    def text(self, exact: bool = False) -> str:
        """The value in words, without its place."""
        if self.lower == self.upper:
            return _shown(self.lower, exact)
        if self.exact is not None:
            return f"{self.exact} = {_shown(self.lower, False)}"
        return f"between {_shown(self.lower, exact)} and {_shown(self.upper, exact)}"

    def place_text(self, exact: bool = False) -> str:
        """Where an extremum is, to follow its value: " at x = 1/2"; nothing if there is no place."""
        if self.at is None:
            return ""
        if self.ray is not None:
            return f" along the ray from {_place(self.at, exact)} in direction {_place(self.ray, exact)}"
        lead = ", approached but not attained" if self.attained is False else ""
        return f"{lead} at x = {_place(self.at, exact)}"

    def __repr__(self) -> str:
        return self.text() + self.place_text()


def number_json(value: Fraction | Quantity) -> str | dict[str, Any]:
    """A coordinate, breakpoint or output: `p/q` if it is rational, otherwise a quantity."""
    return value.to_json() if isinstance(value, Quantity) else exact_text(value)


def number_text(value: Fraction | Quantity, exact: bool = False) -> str:
    return value.text(exact) if isinstance(value, Quantity) else show(value, exact)


def _place(point: tuple[Fraction | Quantity, ...], exact: bool) -> str:
    shown = [number_text(value, exact) for value in (point if exact else point[:8])]
    text = ", ".join(shown + ["…"] * (len(point) > len(shown)))
    return text if len(point) == 1 else f"({text})"


def _spelled(value: Any) -> str:
    if isinstance(value, float):
        return "oo" if value == math.inf else "-oo"
    return exact_text(value) if isinstance(value, Fraction) else str(value)


def _shown(value: Extended, exact: bool) -> str:
    return _spelled(value) if isinstance(value, float) else show(value, exact)
