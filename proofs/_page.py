"""Writes docs/ledger.md from a run of all proofs: python proofs/_page.py"""

import sys
from itertools import groupby
from pathlib import Path

from exactnn.ledger import prove

PROOFS = Path(__file__).resolve().parent
PAGE = PROOFS.parent / "docs" / "ledger.md"

INTRODUCTION = """\
# The ledger

What the scripts in `proofs/` establish about two texts:

- **LK**: Li and Kutyniok, *Expressivity of deep neural networks*.
- **K**: Krishnan, *Classical Results in Approximation Theory* (slides).

`python proofs/_page.py` writes this page from a run, and a test keeps it current. `exactnn prove proofs`
prints every value beside its bound; with `--evidence DIR` it exports certificates and counterexamples.
The statements are paraphrases. σ is ReLU unless stated, h is the tent, f_n the square network and mul the
product network ([constructions](constructions.md)).

A verdict reaches as far as its [grade](own-bounds.md#grades). **A proved `instance` is a check at the
parameters in the script, and no proof of the general statement.**

{summary}

## Errata

Both texts were read as extracted from PDF, so a slip in a single symbol may be the extraction's.
The kinds are model-labelled:

| Kind | Meaning |
|---|---|
| false statement | A statement or construction fails as printed, and has an exact witness. |
| gap | A step of a proof fails, and the theorem stands after a repair. |
| typo | The intended reading is plain, and true. |
| slack | True as printed, with room to spare. |

A row without a kind is the correction. Values marked *given* are facts about the witness.
"""


def page(ledger):
    errata = sorted((e for e in ledger.claims if e.erratum), key=lambda e: (len(e.erratum), e.erratum))
    rows = [(e.erratum, e.kind or "", link(e), outcome(e), text(e.statement), values(e)) for e in errata]
    parts = [INTRODUCTION.format(summary=ledger.summary)]
    parts.append(table(("Erratum", "Kind", "Claim", "Verdict", "Statement", "Exact values"), rows))
    for folder, entries in groupby(ledger.claims, lambda entry: Path(entry.script).parent.name):
        rows = [(link(e), e.grade, outcome(e), e.erratum or text(e.statement)) for e in entries]
        parts.append(f"## {folder.replace('_', ' ').capitalize()}\n")
        parts.append(table(("Claim", "Grade", "Verdict", "Statement, or its erratum above"), rows))
    return "\n".join(parts)


def link(entry):
    return f"[{entry.id}](../proofs/{Path(entry.script).resolve().relative_to(PROOFS).as_posix()})"


def outcome(entry):
    return "–" if entry.verdict is None else entry.verdict.value


def values(entry):
    """Only what every run repeats: no enclosure, and no witness that a search chose."""
    steady = [line for line in entry.lines if line.short and not line.searched]
    return "" if entry.grade == "enclosure" else text("; ".join(line.text() for line in steady))


def text(words):
    return words.translate(str.maketrans({mark: f"\\{mark}" for mark in "|*_<"}))


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


if __name__ == "__main__":
    run = prove(PROOFS)
    if not run.as_expected:
        sys.exit(run.summary)
    PAGE.write_text(page(run), encoding="utf-8")
