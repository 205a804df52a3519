"""What a notebook shows, in a real kernel."""

import io
import os
import pty
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from jupyter_client.manager import KernelManager

import exactnn

ROOT = Path(__file__).resolve().parents[1]
# A count that would take days, with no wait before its progress shows.
LONG = """
import exactnn, numpy as np
from contextlib import suppress
from exactnn.runtime import progress
progress._QUIET_SECONDS, random = 0, np.random.default_rng(0)
large = exactnn.dense([(random.normal(size=(99, 7)), random.normal(size=99)), (np.ones((1, 99)), 0)])
exactnn.regions(large, [(0, 1e-3)] * 2 + [0] * 5).count

def count(**options):
    with suppress(exactnn.OutOfTime):
        exactnn.regions(large, timeout=1.5, workers=1, **options).count
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code, and returns the data of each output."""
    folder = tmp_path_factory.mktemp("k")
    manager = KernelManager(transport="ipc", ip=str(folder / "k"))
    manager.start_kernel(cwd=ROOT, env=os.environ | {"IPYTHONDIR": str(folder)})
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(120)

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        assert not [message for message in messages if message["msg_type"] in ("error", "stream")]
        return [message["content"]["data"] for message in messages if "data" in message["content"]]

    run("import exactnn; square = exactnn.constructions.square(3)")
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def table(outputs):
    root = ElementTree.fromstring(outputs[-1]["text/html"].replace("<br>", "\n"))
    return root.find("p").text, [[entry.text or "" for entry in row] for row in root.iter("tr")]


@pytest.mark.parametrize(
    ("code", "row"),
    [
        ("square", ["input", "1", "", ""]),
        ("exactnn.info(square)", ["neurons", "9"]),
        ("exactnn.pieces(square, (0, 1))", ["count", "8"]),
        ("found = exactnn.regions(square, (0, 1)); found.count; found", ["activation_regions", "8"]),
        ("exactnn.output_range(square, (0, 1))", ["outputs[0].max", "1 at x = 1"]),
        ("exactnn.error(square, 'x^2', (0, 1))", ["error", "1/256 at x = 1/16"]),
        ("exactnn.verify(square, 'y < 1', (0, 1))", ["counterexample.input", "1"]),
        ("exactnn.check(exactnn.verify(square, 'y <= 1', (0, 1)))", ["", "True", "proved"]),
    ],
)
def test_results_are_tables(cell, code, row):
    assert row in table(cell(code))[1]


def test_a_table_leaves_out_no_qualification_and_no_parameter(cell):
    caption, _ = table(cell("exactnn.verify(square, 'y < 1/9', ('1/3', '1/3'))"))
    assert "not a float32 value" in caption
    cell("import sympy; line = exactnn.dense([([[sympy.Symbol('d')]], 0)])")
    _, rows = table(cell("exactnn.verify(line, 'y < 2', (0, 1), assume='0 < d <= 2')"))
    assert ["counterexample.parameters['d']", "2"] in rows


def test_a_bound_in_a_table_is_not_rounded(cell):
    cell("near = exactnn.verify('examples/spirals.onnx', 'y0 < 100', (0, 0.01), arithmetic='float32')")
    rows = dict(table(cell("near"))[1])
    assert rows["difference.bound"] == cell("str(near.difference.bound)")[-1]["text/plain"].strip("'")
    assert "reason" not in rows


def test_text_stays_text_and_tables_stay_small(cell):
    note = "<script>alert(1)</script> & $x$"
    caption, rows = table(cell(f"exactnn.compose(*[square] * 40).annotated({note!r})"))
    assert note in caption and len(rows) < 40 and rows[-1] == ["…"]


def test_a_function_is_typeset(cell):
    assert r"\begin{cases}" in cell("exactnn.function_of(square)")[-1]["text/latex"]


def test_progress_shows_and_goes_away(cell):
    cell(LONG)
    *lines, last = (output["text/plain"] for output in cell("count()"))
    assert lines and all("regions" in line for line in lines) and last == ""
    assert cell("count(progress=None)") == []


def test_a_call_needs_no_standard_error(monkeypatch):
    (closed := io.StringIO()).close()
    for stream in closed, object(), None:
        monkeypatch.setattr(sys, "stderr", stream)
        assert exactnn.pieces(exactnn.constructions.square(1), (0, 1)).count == 2


def test_progress_shows_on_a_terminal_only():
    command = [sys.executable, "-c", f"{LONG}count()"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run(command, stderr=terminal, check=True)
    os.close(terminal)
    shown = os.read(screen, 2**16)
    os.close(screen)
    assert b"regions" in shown and shown.endswith(b"\r\x1b[K")
