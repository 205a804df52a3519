"""The examples of the manual run, in a folder that has only a copy of examples/ and proofs/."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from exactnn.cli.main import exactnn, run

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    for folder in ("examples", "proofs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: str(page.relative_to(ROOT)))
def test_examples(page, capsys):
    """In order. Python that starts with `# NAME.py` is that file; lines `# > …` are what Python prints."""
    namespace = {"__name__": "example"}
    for language, block in blocks(page):
        capsys.readouterr()
        if language == "console":
            for command, shown in re.findall(r"^\$ exactnn (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                assert run(shlex.split(command)) in (0, 1), command
                assert_printed(shown.splitlines(), capsys.readouterr().out)
        elif name := re.match(r"# (\w+\.py)\n", block):
            Path(name[1]).write_text(block, encoding="utf-8")
        else:
            if "import torch" in block:
                pytest.importorskip("torch")
            exec(compile(block, str(page), "exec"), namespace)
            if shown := re.findall(r"^# > (.*)$", block, re.MULTILINE):
                assert_printed(shown, capsys.readouterr().out)


def assert_printed(shown, printed):
    """A line `…` stands for any lines, and `…` within a line for any characters."""
    lines = (
        "(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n" for line in shown
    )
    assert re.fullmatch("".join(lines), printed), printed


@pytest.mark.parametrize("name", sorted(set(exactnn.commands) - {"prove"}))
def test_the_example_of_each_help_runs(name, capsys):
    assert run([name, "--help"]) == 0
    examples = re.findall(r"^ +exactnn (.*)$", capsys.readouterr().out, re.MULTILINE)
    assert examples
    assert [run(shlex.split(example)) for example in examples] == [0] * len(examples)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert not broken


def test_the_source_names_pages_that_exist():
    texts = (path.read_text(encoding="utf-8") for path in (ROOT / "exactnn").rglob("*.py"))
    named = {page for text in texts for page in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named and not [page for page in named if not (ROOT / page).exists()]


def test_files_named_for_contributors_exist():
    text = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    paths = re.findall(r"`((?:exactnn|tests|proofs|benchmarks)/[a-z_./]*)`", text)
    assert paths and not [path for path in paths if not (ROOT / path).exists()]
