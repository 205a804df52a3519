"""What all results share: the domain that they answer for, their time, and the ways to show them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from enum import StrEnum
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from exactnn.expressions.quantity import Quantity
from exactnn.geometry.polytope import Domain
from exactnn.markup import html_table
from exactnn.numbers.rational import is_symbolic
from exactnn.numbers.text import show

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_ENTRIES = 8  # of a point in a table
_SENTENCES = 12  # above it


class Verdict(StrEnum):
    """Proved, refuted or unknown. It compares equal to its word, and has no truth value.

    Examples
    --------
    >>> exactnn.verify(exactnn.constructions.square(2), "y >= 0", (0, 1)).verdict == "proved"
    True
    """

    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"

    def __bool__(self) -> bool:
        raise TypeError('A verdict may be unknown, so it has no truth value; test `.verdict == "proved"`.')


class Method(StrEnum):
    """How an answer was found. docs/internals/architecture.md says when each is chosen."""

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
    """The answer of an analysis. It prints as the command does.

    Attributes
    ----------
    domain : Domain
        For which it holds.
    method : str
        How it was found.
    seconds : float
        How long that took, without imports and compilation.
    notes : tuple[str, ...]
        What qualifies the network: its units, its rounded constants.

    Examples
    --------
    >>> result = exactnn.pieces(exactnn.constructions.square(3), (0, 1))
    >>> result.domain, result.to_json()["pieces"]
    (0 <= x <= 1, 8)
    """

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
        """As the command prints it. With `exact`, no number is rounded."""
        first, *rest = self.lines(exact)
        first = f"{first} {self.domain.fixed_text(exact)}".rstrip()
        return "\n".join([first, *rest, f"Domain: {self.domain.text(exact)}", *self.notes])

    def to_json(self) -> dict[str, Any]:
        """As the command prints it for a program: exact numbers are text such as "1/3"."""
        shared = {"domain": self.domain.text(exact=True), "notes": list(self.notes), "seconds": self.seconds}
        return self.fields() | {"method": str(self.method)} | shared

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        """Under all sentences of the answer, since a later one may qualify the first."""
        first, *rest = (line for line in self.lines(False) if line[:1] != " " and line[-1:] != ":")
        rest[_SENTENCES:] = "…" * (len(rest) > _SENTENCES)
        first = f"{first} {self.domain.fixed_text(False)}".rstrip()
        return attribute_table(self, "\n".join([first, *rest, *self.notes]))


def attribute_table(result: "DataclassInstance", caption: str) -> str:
    """For a notebook: the attributes that are numbers or words, under the names by which a program reads them."""
    shown = [
        field for field in fields(result) if field.compare and field.name[0] != "_" and field.name != "notes"
    ]
    # A word that has kept its default, such as the reason for a verdict that needs none, says nothing.
    names = [
        f.name for f in shown if not (isinstance(f.default, str) and getattr(result, f.name) == f.default)
    ]
    names.sort(key=lambda name: name in ("domain", "method", "seconds"))
    return html_table(caption, (row for name in names for row in _rows(name, getattr(result, name))))


def _rows(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        for part, entry in zip(value._fields, value):
            yield from _rows(f"{name}.{part}", entry)
    elif isinstance(value, tuple) and value and all(isinstance(x, int | Fraction) for x in value[:_ENTRIES]):
        yield name, ", ".join([*map(show, value[:_ENTRIES]), *"…" * (len(value) > _ENTRIES)])
    elif isinstance(value, tuple) or (name == "breakpoints" and isinstance(value, list)):
        for index, entry in enumerate(value):
            yield from _rows(f"{name}[{index}]", entry)
    elif name == "counterexample.parameters" and isinstance(value, dict):
        yield from ((f"{name}[{key!r}]", str(entry)) for key, entry in value.items())
    elif name == "counterexample" and value is not None:
        for part in ("input", "output", "parameters"):
            yield from _rows(f"{name}.{part}", getattr(value, part, None))
    elif text := f"{value:.3g}" if name == "seconds" else _cell(value):
        yield name, text


def _cell(value: object) -> str:
    if isinstance(value, bool | str | float | Quantity) or is_symbolic(value):
        return str(value)
    if isinstance(value, int | Fraction):
        return show(value)
    return value.text() if isinstance(value, Domain) else ""
