"""One run of all of proofs/, and what must be true of it."""

import re
import runpy
from pathlib import Path

import pytest
from oracles.second_solver import second_opinions

import exactnn
from exactnn.ledger import prove

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    return tmp_path_factory.mktemp("evidence")


@pytest.fixture(scope="module")
def ledger(evidence):
    return prove(ROOT / "proofs", evidence=evidence)


@pytest.fixture(scope="module")
def catalogue(data):
    return (data.parent / "claims.md").read_text(encoding="utf-8")


def test_every_claim_ends_as_expected(ledger):
    assert ledger.as_expected, "\n\n".join(entry.text() for entry in ledger.claims if not entry.as_expected)


def test_the_evidence_is_replayed_and_saved(ledger, evidence):
    files = sorted(name for entry in ledger.claims for name in entry.evidence)
    assert files == sorted(path.name for path in evidence.iterdir())
    for id in "LK-Thm5/as-printed", "LK-Lemma6/depth-separation", "LK-Eq9":
        assert ledger[id].trust.checker == len(ledger[id].evidence) > 0
        assert all(exactnn.check(evidence / name).valid for name in ledger[id].evidence)


def test_a_second_solver_confirms_what_rests_on_the_first(ledger, evidence):
    texts = [path.read_text(encoding="utf-8") for path in evidence.glob("*.smt2")]
    assert len(texts) == sum(entry.trust.solver for entry in ledger.claims) > 0
    distinct = sorted({text.partition("\n")[2] for text in texts})  # the first line names the claim
    assert second_opinions(distinct) == ["unsat"] * len(distinct)


def test_the_theorems_have_their_grades(ledger):
    names = "Lemma4 Eq9 Thm5 Eq11 Eq7 Eq8 Eq12 SignReLU SignReLU/arithmetic Quadratic RationalNet/core Rational/series"
    assert {ledger[f"LK-{name}"].grade for name in names.split()} == {"all-parameters"}
    assert ledger["LK-Lemma5"].grade == ledger["LK-Lemma6"].grade == "argued"


def test_the_page_is_current(ledger):
    page = runpy.run_path(str(ROOT / "proofs" / "_page.py"))["page"](ledger)
    assert (ROOT / "docs/reference/ledger.md").read_text(encoding="utf-8") == page, (
        "Run python proofs/_page.py"
    )


def test_every_id_of_the_catalogue_is_listed(ledger, catalogue):
    headings = re.findall(r"^\*\*((?:LK|K)-.*?)\*\*", catalogue, re.MULTILINE)
    ids = {id for heading in headings for id in re.findall(r"(?:LK|K)-\w+", heading)}
    listed = {entry.id.partition("/")[0] for entry in ledger.claims}
    assert {id for id in listed if id.startswith(("LK-", "K-"))} == ids
    checked = {entry.id.partition("/")[0] for entry in ledger.claims if entry.verdict == "proved"}
    assert ids - checked == {"LK-Cited"}


def test_every_erratum_of_the_catalogue_is_settled(ledger, catalogue):
    errata = set(re.findall(r"^\*\*(E\d+)\.", catalogue, re.MULTILINE)) - {"E8", "E14"}  # which are withdrawn
    assert errata <= {entry.erratum for entry in ledger.claims if entry.kind and entry.verdict is not None}


def test_every_refutation_is_an_erratum_of_a_stated_kind(ledger):
    assert not [e.id for e in ledger.claims if e.verdict == "refuted" and not (e.erratum and e.kind)]
