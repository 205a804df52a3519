"""Writes docs/reference/ledger.md from a run of all proofs: python proofs/_page.py"""

import re
import sys
from itertools import groupby
from pathlib import Path

from exactnn.ledger import prove

PROOFS = Path(__file__).resolve().parent
PAGE = PROOFS.parent / "docs/reference/ledger.md"

INTRODUCTION = """\
# The ledger

What the scripts in `proofs/` establish about two texts:

- **LK**: Li and Kutyniok, *Expressivity of deep neural networks*.
- **K**: Krishnan, *Classical Results in Approximation Theory* (slides).

A few claims are from three more:

- **STR**: Serra, Tjandraatmadja and Ramalingam, *Bounding and Counting Linear Regions of Deep Neural Networks*.
- **MRZ**: Montúfar, Ren and Zhang, *Sharp bounds for the number of regions of maxout networks and vertices of
  Minkowski sums*.
- **BBHSY**: Bakaev, Brunck, Hertrich, Stade and Yehudayoff, *Better neural network expressivity:
  subdividing the simplex*.

`python proofs/_page.py` writes this page from a run, and a test keeps it current. `exactnn prove proofs`
prints every value beside its bound; with `--evidence DIR` it exports certificates, counterexamples and SMT-LIB.
The titles are paraphrases. σ is ReLU unless stated, h is the tent, f_n the square network and mul the
product network ([constructions](constructions.md)).

{summary}

A verdict reaches as far as its [grade](proof-scripts.md#grades). The column *Basis* says what it rests on, beside
exact arithmetic: certificates that the *checker* confirmed, the solver *z3*, or a search by the *engine* that has
no certificate.

## Theorems for all parameters

Each is about the networks that the named builder returns. The formulas are printed from what was decided; the
titles above them are ours, and unchecked. x is the input and y the output. A name `script.f` is defined in the script.
"""

ERRATA = """\
## Errata

LK and K were read as extracted from PDF, so a slip in a single symbol may be the extraction's. The kinds are
model-labelled. Values marked *given* are facts about the witness.
"""
KINDS = {
    "false statement": ("False as printed", "A statement or construction fails, and has an exact witness."),
    "gap": ("Gaps", "A step of a proof fails, and the theorem stands after a repair."),
    "typo": ("Typos", "The intended reading is plain, and true."),
    "slack": ("Slack", "True as printed, with room to spare."),
    "remark": ("Remarks", "True as printed, and worth a note."),
}

# Why a claim is no theorem for all parameters. The first reason whose pattern matches its id is shown.
OUT_OF_REACH = {
    "It is one example or a definition, or it goes with a theorem above.": (
        r".*/(instances|measured|values|printed-bound|depth-separation|optimal-order|irreducible|hats|no-bias|attained)"
        r"|LK-(Def[1-6]|Def8|Ex1)"
    ),
    "It is about all networks or all functions of a class, and not the members of one family.": (
        r"LK-(Lemma1|Lemma2|Lemma5|Lemma6|Sawtooth|Thm3|Thm6|Thm9|Cor1|Def7|Def9|Thm14|Risk)(/.*)?"
        r"|K-(Def4|Def7|Kernel|Lin|Thm6|Thm9)(/.*)?|LK-Rational/crossings|LK-Thm17/one-layer"
    ),
    "It speaks of an integral, a derivative or each of 2^n cells; a theorem is a formula in inputs and outputs.": (
        r"LK-(Eq7/distance|Eq8/integral|Eq9/cells|Lemma4/cells|Thm8/core|Eq16/core|Def10|Thm2/core|Lemma3/core)"
    ),
    "It needs exp, cos, softmax or a firing time, which the decision procedure does not have.": (
        r"LK-(Act/tanh|Thm1/sigmoid|Thm16|Thm17|Eq4|Eq5|Def3|Def11|Eq18|Eq19)(/.*)?|K-(Ex1|Ex2|Thm5|Thm8)(/.*)?"
    ),
    "Its network depends on a target function or on given weights, or it grows in several directions at once.": (
        r"LK-(Thm1|Thm4|Thm7|Thm1[0-5]|Eq[1-3]|Eq1[2-7]|SparseGrid|Rational|DeepONet)(/.*)?|K-Thm[1-3](/.*)?"
    ),
}


def page(ledger):
    theorems = [e for e in ledger.claims if e.grade == "all-parameters" and e.verdict == "proved"]
    others = [e for e in ledger.claims if e not in theorems]
    theorems.sort(key=lambda entry: Path(entry.script).parent.name != "sawtooth")
    parts = [INTRODUCTION.format(summary=ledger.summary), *map(theorem, theorems)]
    return "\n".join([*parts, *out_of_reach(others), *errata(ledger), *listing(others)])


def theorem(entry):
    statements = "".join(f"- `{line.label}`\n" for line in entry.lines if line.formal and not line.given)
    return f"**{link(entry)}.** {text(entry.title)} Basis: {basis(entry)}.\n\n{statements}"


def out_of_reach(entries):
    ids = {reason: [] for reason in [*OUT_OF_REACH, "No theorem has been written for it."]}
    for entry in entries:
        if entry.verdict == "proved":
            reasons = [reason for reason, pattern in OUT_OF_REACH.items() if re.fullmatch(pattern, entry.id)]
            ids[(reasons or [*ids][-1:])[0]].append(entry.id)
    yield "## What the theorems do not reach\n"
    yield (
        "These claims are `argued` or checked on examples. **A proved `instance` is a check at the parameters in "
        "the script, and no proof of a general statement.**\n"
    )
    yield table(("Reason", "Claims"), [(reason, ", ".join(names)) for reason, names in ids.items() if names])


def errata(ledger):
    yield ERRATA
    entries = sorted((e for e in ledger.claims if e.erratum), key=lambda e: (len(e.erratum), e.erratum))
    for kind, (heading, meaning) in KINDS.items():
        rows = [(e.erratum, link(e), outcome(e), text(e.title), values(e)) for e in entries if e.kind == kind]
        yield f"### {heading}\n\n{meaning}\n"
        yield table(("Erratum", "Claim", "Verdict", "Statement", "Exact values"), rows)
    yield "### Corrections\n"
    rows = [(e.erratum, link(e), e.grade, text(e.title)) for e in entries if not e.kind]
    yield table(("Erratum", "Claim", "Grade", "Statement"), rows)


def listing(others):
    yield "## All other claims\n"
    for folder, entries in groupby(others, lambda entry: Path(entry.script).parent.name):
        rows = [(link(e), e.grade, outcome(e), basis(e), e.erratum or text(e.title)) for e in entries]
        yield f"### {folder.replace('_', ' ').capitalize()}\n"
        yield table(("Claim", "Grade", "Verdict", "Basis", "Statement, or its erratum above"), rows)


def basis(entry):
    return ", ".join(word for word, count in zip(("checker", "z3", "engine"), entry.trust) if count) or "–"


def link(entry):
    return f"[{entry.id}](../../proofs/{Path(entry.script).resolve().relative_to(PROOFS).as_posix()})"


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
