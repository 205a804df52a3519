"""The answer of `error`."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NoReturn

from exactnn.expressions.quantity import Quantity
from exactnn.geometry.polytope import Point, point_text
from exactnn.network.graph import Network
from exactnn.numbers.text import counted, exact_text, formula_text, show
from exactnn.piecewise.piecewise import Piecewise
from exactnn.results import Result, Verdict

if TYPE_CHECKING:
    from sympy import Expr

    from exactnn.analysis.difference.search import DifferenceProof

MAX_POWER = 100
NORMS = {"sup": "sup", "w1inf": "W^{1,inf}"} | {f"l{p}": f"L{p}" for p in range(1, MAX_POWER + 1)}
_VERDICT_WORDS = {
    Verdict.PROVED: ("Proved:", ""),
    Verdict.REFUTED: ("Refuted:", "not "),
    Verdict.UNKNOWN: ("Unknown: the enclosure does not show whether", ""),
}


def power_of(norm: str) -> int | None:
    """The p of an L^p norm."""
    return int(norm[1:]) if norm.startswith("l") else None


def target_text(target: Expr | Piecewise, inputs: int) -> str:
    """With the names that users type: a single input is x."""
    if isinstance(target, Piecewise):
        return f"a function of {counted(target.count, 'piece')}"
    return formula_text(target).replace("x0", "x") if inputs == 1 else formula_text(target)


@dataclass(frozen=True, kw_only=True, repr=False)
class Approximation(Result):
    """The distance ‖network − target‖, as `error` gives it. It has no truth value.

    Attributes
    ----------
    error : Quantity
        The distance, for the sup norm with its place.
    verdict : Verdict | None
        On the bounds, or None without any.
    counterexample_point : Point | None
        A rational input at which the sup error exceeds `at_most`.
    parameters : tuple[str, ...] | None
        The variables in which volumes and derivatives were taken, where they are not all the inputs.
    out_of_time : bool
        Whether the time ran out, so that the error is only enclosed.
    difference : DifferenceProof | None
        The proof of the enclosure, where that is by the difference bound.
    network, target, norm, output, at_most, at_least, digits
        As they were given. A formula is SymPy's, in x0, x1, …

    Examples
    --------
    >>> result = exactnn.error(exactnn.constructions.square(1), "x^2", (0, "1/2"))
    >>> result.error.exact, result.error.at
    (Fraction(1, 16), (Fraction(1, 4),))
    """

    error: Quantity
    network: Network
    target: Expr | Piecewise | Network
    norm: str
    output: int | None
    at_most: Fraction | None
    at_least: Fraction | None
    digits: int
    verdict: Verdict | None
    counterexample_point: Point | None
    parameters: tuple[str, ...] | None
    out_of_time: bool
    difference: DifferenceProof | None = None

    @property
    def exact(self) -> Fraction | float | Expr | None:
        """A Fraction, infinity, a SymPy expression, or None where only an enclosure is known."""
        return self.error.exact

    def __bool__(self) -> NoReturn:
        raise TypeError('This result has no truth value; use `.error`, or test `.verdict == "proved"`.')

    def lines(self, exact: bool) -> list[str]:
        subject = f"{NORMS[self.norm]} error" + ("" if self.output is None else f" of y{self.output}")
        place = self.error.place_text(exact)
        lines = [f"The {subject} against {self._target_text} is {self.error.text(exact)}{place}."]
        if self.verdict is not None:
            opening, denial = _VERDICT_WORDS[self.verdict]
            lines.insert(0, f"{opening} the {subject} is {denial}{self._claim(exact)}.")
        if self.counterexample_point:
            lines.append(f"Counterexample: x = {point_text(self.counterexample_point, exact)}")
        if self.parameters is not None:
            subject = "Derivatives are taken" if self.norm == "w1inf" else "Volume is measured"
            point = "The domain is one point, so this is the distance there."
            lines.append(f"{subject} in {', '.join(self.parameters)}." if self.parameters else point)
        if self.out_of_time:
            lines.append("The time ran out, so this is the enclosure reached; allow more with `timeout=`.")
        elif self.difference and self.verdict in (None, Verdict.UNKNOWN):
            lines.append(
                "The exact value is likely out of reach (many inputs, or quantisers); "
                "a long `timeout=` tries for it, and may narrow this enclosure."
            )
        elif self._is_loose and not self.difference:
            lines.append(f"The enclosure did not reach {self.digits} significant digits.")
        return lines

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"error": self.error.to_json(), "norm": self.norm, "output": self.output}
        fields |= {"target": self._target_text, "out_of_time": self.out_of_time}
        if self.parameters is not None:
            fields["parameters"] = list(self.parameters)
        for name, bound in (("at_most", self.at_most), ("at_least", self.at_least)):
            if bound is not None:
                fields |= {name: exact_text(bound), "verdict": str(self.verdict)}
        if self.counterexample_point:
            fields["counterexample"] = {"input": list(map(exact_text, self.counterexample_point))}
        return fields

    @property
    def _is_loose(self) -> bool:
        lower, upper = self.error.lower, self.error.upper
        return self.exact is None and (upper == math.inf or (upper - lower) * 10 ** (self.digits - 1) > upper)

    @property
    def _target_text(self) -> str:
        if isinstance(self.target, Network):
            return os.fspath(self.target.path) if self.target.path else "the other network"
        return target_text(self.target, self.network.inputs)

    def _claim(self, exact: bool) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        return " and ".join(f"{words} {show(bound, exact)}" for words, bound in bounds if bound is not None)
