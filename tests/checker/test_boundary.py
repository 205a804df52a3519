"""The checker stands alone, is as small as the manual says, and survives any file."""

import ast
import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import TENT

import exactnn
from exactnn import checker
from exactnn.checker.evidence import claim_of
from exactnn.checker.reading import Invalid, Malformed, TooLarge, Unsupported
from exactnn.evidence.records import record_of
from exactnn.network.activations import relu
from exactnn.numbers.convolution import Convolution
from exactnn.numbers.windows import Windows

FOLDER = Path(checker.__file__).parent
ODD = [None, True, -1, 0, 1, 2, 7, 10**6, 10**400, 0.5, "", "x", "1/0", "-3/2", "input", "AACAfw=="]
ODD += [
    [],
    [[]],
    [0],
    [-1],
    {},
    ["and"],
    ["or"],
    {"float32": "AACAfw=="},
    {"float64": 1},
    {"type": "product"},
]
LOADED = """
import runpy, sys
try:
    runpy.run_module("checker", run_name="__main__")
finally:
    assert "exactnn" not in sys.modules
    print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("checker.")))
"""


@pytest.fixture(scope="module")
def files():
    wide = exactnn.compose(TENT, exactnn.dense([([["1/14"] * 14], None)]))
    x, windows = exactnn.Signal.input(144), Windows((12, 12), (10, 10), (3, 3), (1, 1), (1, 1), (0, 0))
    image = x.affine(Convolution(windows, np.ones((1, 24, 1, 9)))).apply(relu)
    large = exactnn.Network(x, image[0] + image[1])
    results = {
        "a cell tree": exactnn.verify(exactnn.compose(TENT, TENT), "y <= 1", (0, 1)),
        "a dual proof": exactnn.verify(wide, "y <= 1", (0, 1)),
        "a dual proof on a large convolution": exactnn.verify(large, "y <= 19", (0, 1)),
        "a counterexample": exactnn.verify(
            [TENT, TENT + 1], exactnn.equivalent(0), exactnn.segment("0", "1")
        ),
    }
    return {name: record_of(result, {}).evidence() for name, result in results.items()}


def lines_of_code(path):
    """Without blank lines, comments and docstrings."""
    text = Path(path).read_text("utf-8")
    nodes = (
        n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant)
    )
    prose = {k for node in nodes for k in range(node.lineno, node.end_lineno + 1)}
    return sum(k not in prose and line.strip()[:1] not in "#" for k, line in enumerate(text.splitlines(), 1))


def test_it_imports_only_the_standard_library_numpy_and_flint():
    for path in FOLDER.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                assert node.level <= len(path.relative_to(FOLDER).parts), path
                names = [] if node.level else [node.module]
            assert {name.split(".")[0] for name in names} <= {*sys.stdlib_module_names, "numpy", "flint"}, (
                path
            )


def test_a_copy_runs_alone_and_is_as_long_as_the_manual_says(files, tmp_path):
    shutil.copytree(FOLDER, tmp_path / "checker")
    (tmp_path / "exactnn.py").write_text("raise ImportError")
    manual = (Path(__file__).parents[2] / "docs/reference/evidence.md").read_text("utf-8")

    def run(data, *program):
        (tmp_path / "e.json").write_text(json.dumps(data))
        return subprocess.run(
            [sys.executable, *program, "e.json"], cwd=tmp_path, capture_output=True, text=True
        )

    for name, data in files.items():
        done = run(data, "-c", LOADED)
        assert done.returncode == 0 and done.stdout.startswith("Valid"), done.stderr
        count = sum(map(lines_of_code, [*done.stdout.splitlines()[-1].split(), FOLDER / "__main__.py"]))
        stated = int(re.search(rf"\| {name} \| ([\d,]+) \|", manual)[1].replace(",", ""))
        assert stated - 50 < count <= stated, (name, count)
    assert run(files["a cell tree"] | {"inside": [2]}, "-m", "checker").returncode == 1
    assert run({"format": "other"}, "-m", "checker").returncode == 2


def mutated(data, r):
    if not isinstance(data, dict | list) or not data or r.random() < 0.06:
        return r.choice(ODD)
    data = data.copy()
    key = r.choice([*data] if isinstance(data, dict) else range(len(data)))
    if r.random() < 0.1:
        del data[key]
    else:
        data[key] = mutated(data[key], r)
    return data


def test_fuzzed_files_are_judged_or_refused(files, rounds=600):
    r = random.Random(0)
    for name, data in files.items():
        outcomes = set()
        for _ in range(rounds // 8 if "large" in name else rounds):
            key = r.choice([*data, "networks", "proof", "proof"])
            try:
                claim = claim_of(data | {key: mutated(data[key], r)})
                assert claim.words(["f", "g"], False).isprintable()
                outcomes |= {obligation() for obligation in claim.all_obligations()}
            except (Invalid, Malformed, TooLarge, Unsupported) as error:
                outcomes.add(type(error))
        assert outcomes >= {None, Invalid, Malformed}
