"""What users run by default: a job starts uncompiled, and switches when a second process has filled the cache.

Most of these tests compile the kernel, so they run only where EXACTNN_TEST_COMPILER is set.
"""

import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from samples import TENT

import exactnn
from exactnn.engine.jit import compiler

slow = pytest.mark.skipif(
    not os.environ.get("EXACTNN_TEST_COMPILER"), reason="set EXACTNN_TEST_COMPILER to compile several times"
)

# Uncompiled, this count would outlast the limit on each run.
COUNT = """
import sys, exactnn
lines = []
print(exactnn.regions(sys.argv[1], (-1, 1), progress=lines.append).count)
print(any(line.startswith("Compiling") for line in lines))
"""


@pytest.fixture
def count(tmp_path):
    """Gives whether the job went on beside a compiler, and what it said on standard error."""
    r = np.random.default_rng(0)
    network = exactnn.dense(
        [(r.normal(size=(n, m)), r.normal(size=n) / 3) for m, n in pairwise((4, 32, 32, 32, 1))]
    )
    exactnn.save(network, tmp_path / "net.json")
    expected = exactnn.regions(network, (-1, 1)).count

    def run(cache, before=""):
        settings = os.environ | {"EXACTNN_COMPILE": "", "EXACTNN_CACHE": str(cache)}
        line = [sys.executable, "-c", before + COUNT, tmp_path / "net.json"]
        done = subprocess.run(line, env=settings, capture_output=True, text=True, timeout=240, check=True)
        found, beside = done.stdout.split()
        assert int(found) == expected
        return beside == "True", done.stderr

    return run


@slow
def test_the_cache_is_filled_then_used_and_mended(count, tmp_path):
    assert count(tmp_path / "cache") == (True, "")
    assert count(tmp_path / "cache") == (False, "")
    code = max((tmp_path / "cache").rglob("*.*"), key=lambda file: file.stat().st_size)
    code.write_bytes(code.read_bytes()[:1000])
    assert count(tmp_path / "cache") == (True, "")
    assert count(tmp_path / "cache") == (False, "")


@slow
def test_without_a_cache_or_numbas_internals_it_says_so_and_compiles_once(count, tmp_path):
    changed = "import sys; sys.modules['exactnn.engine.jit.linking'] = None  # so that importing it fails"
    beside, said = count(tmp_path / "net.json" / "cache", changed)
    assert not beside and said.count("cannot be written") == 1


def test_the_quick_way_to_compile_works_with_this_numba():
    script = "from exactnn.engine.jit.machine_code import _working_linker; assert _working_linker()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_all_modes_load_from_the_cache_without_numbas_compiler():
    script = """
import sys, exactnn
from exactnn.engine.jit.compiler import KERNELS
network = exactnn.constructions.product(3)
assert exactnn.regions(network, (-1, 1), workers=1).count > 1
exactnn.output_range(network, (-1, 1), workers=1)
exactnn.error(network, "x0 * x1", (0, 1), workers=1)
print(all(kernel._loaded for kernel in KERNELS.values()), "numba.np.linalg" in sys.modules)
"""
    line, settings = [sys.executable, "-c", script], os.environ | {"EXACTNN_COMPILE": "always"}
    runs = (subprocess.check_output(line, env=settings, text=True) for _ in range(2))
    assert "True False\n" in runs  # the first run may have to fill the cache


def test_a_compiler_that_fails_says_why_and_the_job_goes_on(tmp_path, monkeypatch):
    monkeypatch.setenv("EXACTNN_COMPILE", "")
    monkeypatch.setenv("EXACTNN_CACHE", str(tmp_path))
    monkeypatch.setitem(compiler.KERNELS, compiler.Mode.CELLS, kernel := compiler.Kernel(compiler.Mode.CELLS))
    monkeypatch.setattr(compiler, "_COMPILE_AFTER", 0)
    monkeypatch.setattr(compiler, "_FILL_CACHE", "raise SystemExit('no such instruction')")
    with pytest.warns(RuntimeWarning, match="failed to compile: no such instruction"):
        assert exactnn.regions(TENT, (0, 1)).count == 2
        kernel._compiler.join()
    assert exactnn.regions(TENT, (-1, 1)).count == 3
