"""No output destroys a protected file or one of another kind, and a failure to write is no verdict."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import TENT

import exactnn
from exactnn.cli.main import run

REFUTED = "verify tent.json --claim y<1 --domain 0:1 --evidence"
WRITERS = {
    "network.json": "convert tent.json",
    "network.onnx": "build sawtooth --steps 2 -o",
    "regions.json": "regions tent.json --out",
    "regions.json.gz": "regions tent.json --out",
    "checkpoint.json": "regions tent.json --checkpoint",
    "picture.png": "plot tent.json --graph --dpi 20 -o",
    "picture.svg": "plot tent.json --graph -o",
    "picture.pdf": "plot tent.json --graph -o",
    **{f"evidence.{ending}": REFUTED for ending in ("json", "py", "smt2", "txt")},
}
FOREIGN = [
    b'{"format": "csv"}',
    b"import torch\n",
    b"unknown causes\n",
    b"%PDF-1.4\n%\xd0\xd4",
    b"(check-sat)",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exactnn.save(TENT, "tent.json")


def status(line, *more):
    return run([*line.split(), *more])


@pytest.mark.parametrize("name", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced(name, capsys):
    line, path = WRITERS[name], Path(name)
    assert [status(line, name) for _ in range(2)] == [int(line == REFUTED)] * 2
    own = path.read_bytes()
    ours = [other for other in ("network.json", "regions.json", "evidence.json") if other != name]
    for other in ours:
        status(WRITERS[other], other)
    capsys.readouterr()
    for content in [*FOREIGN, *(Path(other).read_bytes() for other in ours)]:
        path.write_bytes(content)
        assert (status(line, name), path.read_bytes()) == (2, content)
    path.write_bytes(own)
    path.chmod(0o444)
    before = path.stat().st_ino
    Path("closed").mkdir(0o555)
    assert (status(line, name), status(line, f"closed/{name}")) == (2, 2)
    assert path.stat().st_ino == before and not os.listdir("closed")
    assert not capsys.readouterr().out


def test_python_keeps_the_same_rules():
    Path("train.py").write_text("print(1)")
    Path("link.json").symlink_to("tent.json")
    Path("settings.json").write_text("{}")
    refuted, regions = exactnn.verify(TENT, "y < 1", (0, 1)), exactnn.regions(TENT)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for save, name in [
        (regions.save, "pwa.mat"),
        (regions.save, "link.json"),
        (refuted.save, "tent.json"),
        (refuted.counterexample.save, "train.py"),
        (lambda path: exactnn.save(TENT, path), "settings.json"),
    ]:
        with pytest.raises(exactnn.InputError):
            save(name)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("kind", ["network", "regions", "evidence"])
def test_a_dash_is_standard_output_and_holds_nothing_else(kind, capsys):
    assert status(WRITERS[f"{kind}.json"], "-") == (kind == "evidence")
    printed = capsys.readouterr()
    assert json.loads(printed.out)["format"] == f"exactnn-{kind}"
    assert printed.err and os.listdir() == ["tent.json"]


@pytest.mark.parametrize("line", ["regions tent.json --out", "best --target x^2 --domain 0:1 --pieces 2 -o"])
def test_two_outputs_do_not_share_a_file(line, tmp_path):
    assert status(line, "new.json", "--evidence", str(tmp_path / "new.json")) == 2
    assert not Path("new.json").exists()


def test_regions_have_json_and_words():
    regions = exactnn.regions(TENT, (0, 1))
    assert regions.to_json()["activation_regions"] == 2 and "2 activation regions" in regions.text()


@pytest.mark.parametrize(
    ("line", "is_foreseen"),
    [
        ("error tent.json --target x --norm l2 --evidence new.py", True),
        ("error tent.json --target exp(x) --evidence new.py", True),
        ("error tent.json --target x --at-most 0 --evidence new.txt", True),
        ("error tent.json --target x --at-most 0 --evidence new.smt2", True),
        ("bound --target x^2 --error 1/100 --evidence new.py", True),
        ("error tent.json --target step(x-2) --norm w1inf --at-most 9 --evidence old.json", False),
        ("verify tent.json --claim y<=1 --evidence new.py", False),
    ],
)
def test_missing_evidence_is_status_2(line, is_foreseen, capsys):
    exactnn.verify(TENT, "y <= 1").save("old.json")
    before = Path("old.json").read_bytes()
    assert status(line, "--domain", "0:1") == 2
    assert (not capsys.readouterr().out) == is_foreseen
    assert Path("old.json").read_bytes() == before and len(os.listdir()) == 2


def test_unsat_is_not_said_of_a_property_that_holds_only_in_part():
    Path("a.vnnlib").write_text("(declare-const X_0 Real)(declare-const Y_0 Real)(assert (>= Y_0 1))")
    assert status("verify tent.json a.vnnlib --domain 0:1/4 --evidence a.txt") == 2
    assert not Path("a.txt").exists()


def test_check_does_not_ignore_units():
    status(REFUTED, "e.json")
    assert (status("check e.json"), status("check e.json --units raw")) == (0, 2)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_no_verdict():
    assert status(REFUTED, "/dev/full") == 2


def test_folders_of_evidence_keep_other_files():
    Path("a.vnnlib").write_text("(declare-const X_0 Real)(declare-const Y_0 Real)(assert (> Y_0 1))")
    Path("list.csv").write_text("tent.json,a.vnnlib\n")
    Path("script.py").write_text(
        "import exactnn, exactnn.ledger\n"
        "exactnn.ledger.claim('A', 'It is low.')(\n"
        "    lambda check: check.verdict('y', exactnn.verify('tent.json', 'y <= 1')))\n"
    )
    Path("out").mkdir()
    Path("closed").mkdir(0o555)
    for line, name in [("verify --instances list.csv", "001-tent-a.json"), ("prove script.py", "A@1.json")]:
        Path("out", name).write_text("mine")
        assert [status(line, "--evidence", place) for place in ("out", "closed", "-")] == [2] * 3
        assert Path("out", name).read_text() == "mine"


def test_a_killed_writer_leaves_no_draft():
    program = """
import os, exactnn
from exactnn.engine import ExactCells
ExactCells.__init__ = lambda *_: os._exit(9)
exactnn.regions("tent.json").save("regions.json")
"""
    subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert os.listdir() == ["tent.json"]
