"""The examples of the manual run, in a folder that has only a copy of examples/ and proofs/."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from exactnn.cli.main import exactnn, run

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    for folder in ("examples", "proofs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page):
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        if "import torch" in block:
            pytest.importorskip("torch")
        exec(compile(block, str(page), "exec"), namespace)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name
)
def test_sessions_print_what_is_shown(page, capsys):
    """A line `…` stands for any lines."""
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ exactnn (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            assert run(shlex.split(command)) in (0, 1), command
            pattern = "".join(
                "(?:.*\n)*" if line == "…" else re.escape(line) + "\n" for line in shown.splitlines()
            )
            printed = capsys.readouterr().out
            assert re.fullmatch(pattern, printed), f"{command}\n{printed}"


@pytest.mark.parametrize("name", sorted(set(exactnn.commands) - {"prove"}))
def test_the_example_of_each_help_runs(name, capsys):
    assert run([name, "--help"]) == 0
    examples = re.findall(r"^ +exactnn (.*)$", capsys.readouterr().out, re.MULTILINE)
    assert examples
    assert [run(shlex.split(example)) for example in examples] == [0] * len(examples)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_files_named_for_contributors_exist():
    text = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    paths = re.findall(r"`((?:exactnn|tests|proofs|benchmarks)/[a-z_./]*)`", text)
    assert paths and not [path for path in paths if not (ROOT / path).exists()]
