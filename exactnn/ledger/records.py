"""What a run of proof scripts established: one entry per claim, one line per check."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from exactnn.markup import html_table, latex_table
from exactnn.results import Verdict

_COLUMNS = ("Claim", "Verdict", "Grade", "Statement")


class Grade(StrEnum):
    ALL_PARAMETERS = "all-parameters"
    ARGUED = "argued"
    INSTANCE = "instance"
    ENCLOSURE = "enclosure"
    NOT_CHECKABLE = "not-checkable"


class Erratum(StrEnum):
    FALSE_STATEMENT = "false statement"
    GAP = "gap"
    TYPO = "typo"
    SLACK = "slack"
    REMARK = "remark"


@dataclass(frozen=True)
class Line:
    """One check. `holds` is None if it could not be decided."""

    label: str
    holds: bool | None
    short: str
    exact: str
    given: bool = False  # a hypothesis or a fact about the witness, and no part of the statement
    general: bool = False  # an argument about all values of something
    enclosed: bool = False  # decided from an enclosure
    searched: bool = False  # the verdict of an analysis, whose witness may differ from run to run
    formal: bool = False  # a theorem about a builder's networks, whose label is printed from what was decided

    def text(self, exact: bool = False) -> str:
        outcome = {True: "", False: " [false]", None: " [undecided]"}[self.holds]
        detail = (self.exact if exact else self.short) or "for all values" * self.general
        return f"{'given ' * self.given}{self.label}{': ' * bool(detail)}{detail}{outcome}"


class Trust(NamedTuple):
    """How many of a claim's searches and obligations rest on what. Its other checks are exact arithmetic."""

    checker: int = 0  # their evidence was replayed
    solver: int = 0
    engine: int = 0  # they have no evidence to replay

    def text(self) -> str:
        words = "confirmed by the checker", "resting on the solver z3", "resting on the engine alone"
        parts = [f"{count} {word}" for count, word in zip(self, words) if count]
        return ", ".join(parts) or "exact calculation, with nothing to replay"


@dataclass(frozen=True)
class Entry:
    """One claim. `problem` says why a run of it does not count, whatever its lines say.

    The `title` is the script's own words, which no machine checks.
    """

    id: str
    title: str
    grade: Grade
    expected: Verdict | None
    script: str
    erratum: str | None = None
    kind: Erratum | None = None
    lines: tuple[Line, ...] = ()
    problem: str | None = None
    evidence: tuple[str, ...] = ()  # the files that were written
    is_unsaved: bool = False  # the problem is that evidence could not be written
    trust: Trust = Trust()  # noqa: RUF009

    @property
    def statement(self) -> str:
        """What the grade is for: at `all-parameters` the theorems alone, and otherwise the title."""
        theorems = (f"{line.label}." for line in self.lines if line.formal and not line.given)
        return " ".join(theorems) if self.grade == Grade.ALL_PARAMETERS else self.title

    @property
    def verdict(self) -> Verdict | None:
        """None where nothing can be checked."""
        if self.problem is None and self.grade == Grade.NOT_CHECKABLE:
            return None
        outcomes = {line.holds for line in self.lines if not line.given}
        if self.problem is not None or not all(line.holds for line in self.lines if line.given):
            return Verdict.UNKNOWN
        if False in outcomes:
            return Verdict.REFUTED
        return Verdict.PROVED if outcomes == {True} else Verdict.UNKNOWN

    @property
    def as_expected(self) -> bool:
        return self.verdict == self.expected

    @property
    def remark(self) -> str:
        """The erratum that it settles: "E2, typo"."""
        return ", ".join(part for part in (self.erratum, self.kind) if part)

    @property
    def outcome(self) -> str:
        word = "listed" if self.verdict is None else self.verdict.value
        expectation = "" if self.expected is None else f", expected {self.expected}"
        return word if self.as_expected else f"FAILED: {word}{expectation}"

    @property
    def row(self) -> tuple[str, str, str, str]:
        return self.id, self.outcome, "; ".join(filter(None, (self.grade, self.remark))), self.statement

    def text(self, exact: bool = False) -> str:
        is_formal = self.grade == Grade.ALL_PARAMETERS
        details = [f"The grade is for the theorems below, titled: {self.title}" if is_formal else self.title]
        details += [f"  {line.text(exact)}" for line in self.lines]
        details += [f"Basis: {self.trust.text()}."] if self.lines and not self.problem else []
        details += [self.problem] if self.problem else []
        heading = "{}: {} ({})".format(*self.row)
        return "\n  ".join([heading, *details])

    def to_json(self) -> dict[str, Any]:
        plain = ("id", "grade", "verdict", "expected", "statement", "script", "erratum", "kind", "problem")
        checks = [
            {"label": line.label, "holds": line.holds, "given": line.given, "detail": line.exact}
            for line in self.lines
        ]
        more = {"title": self.title, "rests_on": self.trust._asdict(), "evidence": [*self.evidence]}
        return {key: getattr(self, key) for key in plain} | {"checks": checks} | more


@dataclass(frozen=True, repr=False)
class Ledger:
    """The claims of some proof scripts, as `prove` gives them.

    Attributes
    ----------
    claims : tuple[Entry, ...]
        In the order of their paths and then as written, each with its `id`, `statement`, `verdict` and `grade`.
    summary, seconds
        The counts in words, and the time taken.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("dense.py").write_text("import exactnn; exactnn.ledger.not_checkable('Thm2', 'It is dense.')")
    >>> exactnn.prove("dense.py").as_expected
    True
    """

    claims: tuple[Entry, ...]
    seconds: float

    @property
    def as_expected(self) -> bool:
        """Whether every claim ended as its script expects."""
        return all(entry.as_expected for entry in self.claims)

    def __bool__(self) -> bool:
        raise TypeError("A ledger has no truth value; test `.as_expected`.")

    def __getitem__(self, id: str) -> Entry:
        return {entry.id: entry for entry in self.claims}[id]

    @property
    def summary(self) -> str:
        counts = Counter(str(entry.verdict) for entry in self.claims)
        words = {"proved": "proved", "refuted": "refuted", "unknown": "unknown", "None": "not checkable"}
        tally = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])
        failed = [entry.id for entry in self.claims if not entry.as_expected]
        ending = f"Not as expected: {', '.join(failed)}." if failed else "All ended as expected."
        return f"{len(self.claims)} claim{'s' * (len(self.claims) != 1)}: {tally}. {ending}"

    def text(self, exact: bool = False) -> str:
        """As the command prints it. With `exact`, no number is rounded."""
        return "\n\n".join([*(entry.text(exact) for entry in self.claims), self.summary])

    def to_json(self) -> dict[str, Any]:
        """As the command prints it for a program."""
        claims = [entry.to_json() for entry in self.claims]
        return {"claims": claims, "as_expected": self.as_expected, "seconds": self.seconds}

    def to_latex(self) -> str:
        """A table of the claims, for a document that uses the packages `array`, `longtable` and `amssymb`."""
        return latex_table(_COLUMNS, (0.21, 0.16, 0.19, 0.44), [entry.row for entry in self.claims])

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return html_table(self.summary, (entry.row for entry in self.claims), _COLUMNS)
