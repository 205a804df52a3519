"""PGF files, as LaTeX typesets them."""

import shutil
import subprocess

import pytest

import exactnn
from exactnn import ExactnnError, Network, Signal
from exactnn.cli.main import run

XY = Signal.input(2)
FIRST = Network(XY, XY[0])
PAPER = r"\documentclass{article}\usepackage{pgf}\begin{document}\input{figure.pgf}\end{document}"

with_tex = pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="TeX is absent")


@with_tex
def test_names_are_typeset_as_they_were_typed(tmp_path):
    names = [r"\undefined{a}", "$x$ 5% #1 & <b>|--", r"}\stop"]
    picture = exactnn.plot(FIRST, (-1, 1), input_names=names[:2], output_names=names[2:], title="θ_1 ≤ ^^5c~")
    picture.save(tmp_path / "100%.pgf", dpi=30)
    assert picture.axes[0].get_xlabel() == names[0]
    (tmp_path / "100%.pgf").rename(tmp_path / "figure.pgf")
    (tmp_path / "paper.tex").write_text(PAPER)
    for command in ("pdflatex -halt-on-error -no-shell-escape paper.tex", "pdftotext -raw paper.pdf"):
        subprocess.run(command.split(), cwd=tmp_path, check=True, stdin=subprocess.DEVNULL, timeout=120)
    typeset = "".join((tmp_path / "paper.txt").read_text(encoding="utf-8").split())
    assert [name for name in [*names, "θ", "≤", "5c"] if name.replace(" ", "") not in typeset] == []


@with_tex
def test_a_letter_that_tex_lacks_leaves_no_file(tmp_path):
    with pytest.raises(ExactnnError, match=r"pdflatex cannot typeset.*U\+732B"):
        exactnn.plot(FIRST, (0, 1), title="猫").save(tmp_path / "a.pgf")
    assert not list(tmp_path.iterdir())


@with_tex
def test_what_would_fill_the_memory_of_tex_is_an_image(tmp_path):
    picture = exactnn.plot(FIRST, (0, 1), color="class", points=[[0.5, k / 2000] for k in range(2000)])
    picture.save(tmp_path / "a.pgf", dpi=20)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-img0.png", "a.pgf"]
    assert (tmp_path / "a.pgf").stat().st_size < 10**5


def test_without_tex_the_refusal_comes_first(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run(["plot", "missing.onnx", "-o", str(tmp_path / "a.pgf")]) == 2
    assert "PGF needs TeX" in capsys.readouterr().err
    with pytest.raises(ExactnnError, match="PGF needs TeX"):
        exactnn.plot(FIRST, (0, 1)).save(tmp_path / "a.pgf")
