"""The VNN-LIB 2 standard's command line and assignments, and the competition's lists and scripts."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import exactnn
from exactnn.cli.main import run
from exactnn.formats.properties.vnnlib import rounded

QUERY = """(vnnlib-version <2.0>)
(declare-network f (declare-input X {kind} [1,2]) (declare-output Y {kind} [1,1]))
(declare-network g {twin} (declare-input U {kind} [1,2]) (declare-output V {kind} [1,1]))
(assert (and (>= X[0,0] 0.1) (<= X[0,0] 0.7) (>= X[0,1] 0.0) (<= X[0,1] 1.0)))
(assert (and (== U[0,0] X[0,0]) (== U[0,1] X[0,1])))
(assert (>= (- V[0,0] Y[0,0]) {gap}))
"""
NAMED = ["--network", "g=g.onnx", "--network", "f=f.onnx"]


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """g − f is max(x0 + x1, 0), which reaches 1.7; f − g is never positive."""
    monkeypatch.chdir(tmp_path)
    for name, factor in ("f", 1), ("g", 2):
        exactnn.save(exactnn.dense([([[1, 1]], 0), ([[factor]], 0)]), f"{name}.onnx")


def query(gap, kind="real", twin=""):
    Path("q.vnnlib").write_text(QUERY.format(gap=gap, kind=kind, twin=twin))
    return "q.vnnlib"


def gap_at(point):
    sessions = (onnxruntime.InferenceSession(f"{name}.onnx") for name in "fg")
    f, g = (s.run(None, {s.get_inputs()[0].name: np.float32([point])})[0].item() for s in sessions)
    return g - f


def test_an_assignment_lists_the_tensors_in_the_declared_order(capsys):
    assert run(["verify", query(1.5, "float32"), *NAMED, "--over-reals"]) == 1
    lines = (printed := capsys.readouterr().out).splitlines()
    headings = [lines[k].split() for k in (1, 4, 6, 9)]
    assert [(name, shape) for name, _, shape in headings] == [*zip("XYUV", ["[1,2]", "[1,1]"] * 2)]
    assert (lines[0], len(lines), headings[0][1]) == ("sat", 11, "float32")
    assert lines[2:4] == lines[7:9] and gap_at([*map(float, lines[2:4])]) >= 1.5
    Path("w.txt").write_text(printed)
    assert run(["check", "w.txt", "f.onnx", "g.onnx", "q.vnnlib"]) == 0
    assert run(["check", "w.txt", "g.onnx", "f.onnx", "q.vnnlib"]) == 1
    assert run(["verify", "f.onnx", "g.onnx", "q.vnnlib", "--evidence", "w.txt"]) == 1
    assert Path("w.txt").read_text() == printed


@pytest.mark.parametrize(
    ("x0", "kind", "status"),
    [("0.7", "float32", 0), ("0.70000001", "float32", 0), ("0.70000001", "real", 1), ("0.7 0", "real", 2)],
)
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_another_tools_assignment_counts_as_spelled_or_as_its_type_holds_it(x0, kind, status, end):
    lines = [
        "sat ; from another tool",
        f"X {kind} [1, 2]",
        x0,
        "1e0",
        "Y Real [1,1]",
        "nan",
        f"U {kind} [1,2]",
        x0,
        "1.0",
        "V Real [1,1]",
        "0",
    ]
    Path("w.txt").write_bytes(end.join(lines).encode("utf-8-sig"))
    assert run(["check", "w.txt", "f.onnx", "g.onnx", query(1.5, kind)]) == status


def test_an_input_that_overflows_its_type_is_not_serialised():
    Path("q.vnnlib").write_text(QUERY.format(gap=70000, kind="float16", twin="").replace("0.7", "131072"))
    assert run(["verify", "q.vnnlib", *NAMED, "--over-reals", "--serialise-assignments", "out"]) == 2


def test_tensors_are_serialised(capsys):
    for _ in range(2):
        options = ["--over-reals", "--serialise-assignments", "out"]
        assert run(["verify", query(1.5, "float32"), *NAMED, *options]) == 1
        assert capsys.readouterr().out == "sat\n"
    x, y, u, v = (onnx.numpy_helper.to_array(onnx.load_tensor(f"out/{name}.pb")) for name in "XYUV")
    assert (x.dtype, x.shape, y.shape) == (np.float32, (1, 2), (1, 1))
    assert (x == u).all() and (v - y).item() == gap_at(x[0]) >= 1.5


@pytest.mark.parametrize(
    ("arguments", "status", "printed"),
    [
        (NAMED, 0, "unsat\n"),
        ([*NAMED, "--timeout", "0"], 3, "timed-out\n"),
        (NAMED[:2], 2, ""),
        ([*NAMED, "--network", "h=f.onnx"], 2, ""),
        ([*NAMED, "--network", "f=g.onnx"], 2, ""),
        ([*NAMED, "--json"], 2, ""),
    ],
)
def test_only_the_answer_is_printed(capsys, arguments, status, printed):
    assert (run(["verify", query(1.8), *arguments]), capsys.readouterr().out) == (status, printed)


def test_a_verdict_whose_assignment_has_no_decimals_is_still_printed(capsys):
    text = Path(query(0)).read_text()
    Path("q.vnnlib").write_text(f"{text}(assert (== (* 3.0 X[0,0]) 1.0))")
    assert run(["verify", "q.vnnlib", *NAMED]) == 2
    printed = capsys.readouterr()
    assert printed.out == "sat\n" and "1/3" in printed.err


def test_a_network_that_equals_another_takes_no_file(capsys):
    arguments = ["verify", query(0.5, twin="(equal-to f)"), "--network", "f=f.onnx"]
    assert [run(arguments), run([*arguments, "--network", "g=f.onnx"])] == [0, 2]
    assert capsys.readouterr().out == "unsat\n"


def test_a_query_about_floats_is_not_answered_over_the_reals(capsys):
    assert run(["verify", query(1.8, "float32"), *NAMED]) == 2
    assert "real" in capsys.readouterr().err


def test_rows_name_their_networks():
    rows = [
        "[('g', 'g.onnx'), ('f', 'f.onnx')]",
        "[('f', 'g.onnx'), ('g', 'f.onnx')]",
        "[('f', 'f.onnx')]",
        "[f()]",
    ]
    Path("i.csv").write_text("".join(f'"{row}",./{query(1.5)},100\n' for row in rows))
    found = [(i.verdict, bool(i.error)) for i in exactnn.verify_instances("i.csv", workers=1)]
    assert found == [("refuted", False), ("proved", False), ("unknown", True), ("unknown", True)]


@pytest.mark.skipif(os.name != "posix", reason="the scripts need bash")
def test_the_competitions_script_writes_the_result():
    script = Path(__file__).parents[2] / "competition" / "run_instance.sh"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    both = "[('f', 'f.onnx'), ('g', 'f.onnx')]"
    for networks, answer in (both, "unsat\n"), ("absent.onnx", "error\n"):
        arguments = ["v1", "set", networks, query(0.5, "float32", "(equal-to f)"), "out.txt", "60.0"]
        subprocess.run([script, *arguments], env=environment | {"EXACTNN_COMPILE": "never"}, check=True)
        assert Path("out.txt").read_text() == answer


def test_capabilities(capsys):
    assert [run(["supports", "--onnx-operators"]), run(["supports"]), run(["--name"])] == [0, 2, 0]
    assert {"Gemm", "Conv", "Relu", "exactnn"} <= set(capsys.readouterr().out.splitlines())


def test_rounding_to_a_type_agrees_with_numpy():
    values = np.random.default_rng(0).normal(size=300) * 2.0 ** np.arange(-160, 140) / 2**20
    for kind in "float16", "float32":
        for value in [*values[np.abs(values) < np.finfo(kind).max], 2049.0, 2051.0]:
            assert rounded(Fraction(value), kind) == Fraction(float(np.dtype(kind).type(value)))
