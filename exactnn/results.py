"""What all results share: the domain that they answer for, their time, and two ways to show them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from exactnn.geometry.polytope import Domain


class Verdict(StrEnum):
    """Compares equal to its word: `result.verdict == "proved"`."""

    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"

    def __bool__(self) -> bool:
        raise TypeError('A verdict may be unknown, so it has no truth value; test `.verdict == "proved"`.')


class Method(StrEnum):
    """How an answer was found. docs/architecture.md says when each is chosen."""

    EVALUATION = "evaluation"
    ENUMERATION = "cell enumeration"
    BOTTLENECKS = "bottlenecks"
    CELL_SEARCH = "cell search"
    BRANCH_AND_BOUND = "branch and bound"
    DIFFERENCE = "difference bound"
    CORNERS = "box corners"
    ATTACK = "attack"
    ROOTS = "roots on a line"
    TAYLOR_MODELS = "Taylor models on a line"
    CELL_ERRORS = "cell errors"
    WEIGHT_SIGNS = "weight signs"
    WITNESSES = "witness points"


def methods_text(methods: Iterable[Method]) -> str:
    """The parts of a domain may each have their own. Without any, the time ran out first."""
    return " + ".join(sorted(set(methods))) or "none"


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(ABC):
    """The answer of an analysis. `notes` qualify the network: its units, its rounded constants."""

    domain: Domain
    method: str
    seconds: float
    notes: tuple[str, ...] = ()

    @abstractmethod
    def lines(self, exact: bool) -> list[str]:
        """The answer in words, one plain sentence first. With `exact`, no number is rounded."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """The JSON fields that are particular to this analysis."""

    def text(self, exact: bool = False) -> str:
        first, *rest = self.lines(exact)
        first = f"{first} {self.domain.fixed_text(exact)}".rstrip()
        return "\n".join([first, *rest, f"Domain: {self.domain.text(exact)}", *self.notes])

    def to_json(self) -> dict[str, Any]:
        shared = {"domain": self.domain.text(exact=True), "notes": list(self.notes), "seconds": self.seconds}
        return self.fields() | {"method": str(self.method)} | shared

    def __repr__(self) -> str:
        return self.text()
