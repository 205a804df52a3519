"""Results as LaTeX, CSV and mpmath's numbers."""

import csv
import math
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import mpmath
import pytest
import sympy
from mpmath import mpf

import exactnn
from exactnn import Piecewise, Quantity
from exactnn.cli.main import run
from exactnn.ledger.records import Entry, Grade, Ledger, Line

ROOT = Path(__file__).resolve().parents[1]
SPIRALS = str(ROOT / "examples" / "spirals.onnx")
X = Piecewise.identity()
ROOT_TWO = Quantity.enclosed(Fraction("1.414213562373"), Fraction("1.414213562374"), exact=sympy.sqrt(2))
WIDE = Quantity.enclosed(Fraction(-1, 3), Fraction(2, 3))
QUANTITIES = [
    (Quantity.of(Fraction(-1, 256)), r"-\frac{1}{256}"),
    (Quantity.of(Fraction(1, 3 * 10**30)), r"\approx 3.33333333333 \cdot 10^{-31}"),
    (Quantity.of(-math.inf), r"-\infty"),
    (ROOT_TWO, r"\sqrt{2}"),
    (Quantity(sympy.CRootOf("x^5 - x - 1", 0), Fraction(1), Fraction(2)), r"\left[1,\ 2\right]"),
    (WIDE, r"\left[-0.333334,\ 0.666667\right]"),
    (Quantity.enclosed(Fraction(1), math.inf), r"\left[1,\ \infty\right]"),
]
AWKWARD = r"[a] \input{x} 50% & $_^ #1 |δ| ≤ 2² 雪" + "\n\n}"
LEDGER = Ledger(
    (
        Entry(
            "[*]_1 Thm16/instances",
            AWKWARD,
            Grade.INSTANCE,
            "proved",
            "s.py",
            lines=(Line("", False, "", ""),),
        ),
    ),
    0,
)


@pytest.mark.parametrize(("quantity", "latex"), QUANTITIES)
def test_a_quantity_as_latex(quantity, latex):
    assert quantity.to_latex() == latex


def test_nothing_is_rounded_on_request():
    assert QUANTITIES[1][0].to_latex(exact=True) == rf"\frac{{1}}{{{3 * 10**30}}}"


def test_a_function_as_latex():
    assert (X * X).to_latex("t") == "t^{2}"
    assert (X * X - 2).has_sign({0, 1}).restrict(0, 3).to_latex().splitlines()[1:-1] == [
        r"0 & \text{if } 0 \le x < \sqrt{2} \\",
        r"1 & \text{if } \sqrt{2} \le x \le 3",
    ]
    assert r"1 & \text{if } x = 0 \\" in X.has_sign({0}).to_latex()


def test_the_ledger_keeps_text_as_text_and_shows_a_failure():
    latex = LEDGER.to_latex()
    assert r"\input" not in latex and r"50\% \&" in latex and "FAILED: refuted, expected proved" in latex


def test_prove_prints_latex(tmp_path, capsys):
    script = min((ROOT / "proofs" / "sawtooth").glob("[a-z]*.py"))
    assert run(["prove", str(script), "--latex"]) == 0
    assert capsys.readouterr().out.startswith(r"\begin{longtable}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is absent")
def test_latex_compiles(tmp_path):
    formulas = [quantity.to_latex() for quantity, _ in QUANTITIES] + [(1 / X).maximum(X).to_latex()]
    body = "".join(f"\\[{formula}\\]\n" for formula in formulas) + LEDGER.to_latex()
    start = r"\documentclass{article}\usepackage{amsmath,amssymb,array,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{body}\n\\end{{document}}\n")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout[-1000:]


@pytest.mark.parametrize("short", [True, False])
def test_breakpoints_as_csv(short, tmp_path, capsys):
    network, path = tmp_path / "square.json", tmp_path / "points.csv"
    exactnn.save(exactnn.constructions.square(3), network)
    source, domain = (str(network), "0:1") if short else (SPIRALS, "0,-1:1")
    for _ in range(2):  # it replaces its own file
        assert run(["pieces", source, "--domain", domain, "--out", str(path)]) == 0
    assert "Breakpoints" not in capsys.readouterr().out
    header, *rows = csv.reader(path.read_text().splitlines())
    points = exactnn.pieces(source, domain).breakpoints
    assert header == ["x" if short else "x1", "numerator", "denominator"] and points
    assert [(float(x), int(p), int(q)) for x, p, q in rows] == [
        (float(x), *x.as_integer_ratio()) for x in points
    ]


@pytest.mark.parametrize(("first", "name"), [("0:0,0:0", "x1"), ("-2:2,0", "x0 or x1")])
def test_a_unions_column_names_the_inputs_that_vary(first, name, tmp_path):
    network = exactnn.dense([([[1, 1]], 0), ([[1]], 0)])
    parts = (exactnn.pieces(network, part).domain.parts[0] for part in (first, "1,-2:2"))
    found = exactnn.pieces(network, exactnn.Domain(tuple(parts)))
    for _ in range(2):
        found.save(path := tmp_path / "points.csv")
    assert path.read_text().splitlines()[:2] == [f"{name},numerator,denominator", "-1.0,-1,1"]


def test_a_users_table_is_not_replaced(tmp_path):
    (path := tmp_path / "data.csv").write_text("x,y\n1,2\n")
    assert run(["pieces", SPIRALS, "--domain", "0,-1:1", "--out", str(path)]) == 2
    assert path.read_text() == "x,y\n1,2\n"


def test_a_formula_has_all_of_mpmaths_digits():
    with mpmath.workdps(60):
        assert ROOT_TWO.to_mpf() == mpmath.sqrt(2)
        assert Quantity.of(Fraction(1, 3)).to_mpf() == mpf(1) / 3
    assert Quantity.of(math.inf).to_mpf() == mpmath.inf


def test_a_comparison_with_an_mpf_is_exact_from_both_sides():
    below, third = mpf(1) / 3, Quantity.of(Fraction(1, 3))
    assert below < third and third > below and below != third
    with pytest.raises(exactnn.InputError, match="cannot be told"):
        assert mpf("1.4142135623735") < Quantity(None, ROOT_TWO.lower, ROOT_TWO.upper)


def test_intervals_are_rounded_outwards():
    def ends(quantity):
        interval = quantity.to_interval()
        return [Fraction(float(end)) for end in (interval.a, interval.b)]

    low, high = ends(Quantity.of(Fraction(1, 3)))
    assert low < Fraction(1, 3) < high == math.nextafter(low, 1)
    low, high = ends(ROOT_TWO)
    assert low**2 < 2 < high**2 and high == math.nextafter(low, 2)
    low, high = ends(WIDE)
    assert low <= WIDE.lower and WIDE.upper <= high


def test_a_wide_enclosure_is_no_number():
    with pytest.raises(exactnn.InputError, match="no single float"):
        WIDE.to_mpf()


def test_an_mpf_is_the_binary_number_that_it_holds():
    with mpmath.workprec(200):
        third = -mpf(1) / 3
    exact = Fraction(-round(Fraction(2**201, 3)), 2**201)
    line = exactnn.dense([([[third]], mpf(0))])
    assert line(mpf(8)) == (8 * exact,)
    assert exactnn.output_range(line, (third, mpf(0))).outputs[0].max.exact == exact**2
    assert exactnn.pieces(line, (-mpmath.inf, mpmath.inf)).count == 1
    assert (third * X).supremum(third, mpmath.inf).exact == exact**2


@pytest.mark.parametrize("value", [mpmath.pi, mpmath.nan, mpf("1e-1000000000")], ids=["pi", "nan", "tiny"])
def test_other_values_of_mpmath_are_refused(value):
    with pytest.raises(exactnn.InputError):
        exactnn.dense([([[value]], 0)])
