"""Imports point one way, and the checker shares no code with the search."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import exactnn
import exactnn.engine

LAYERS = """
errors typing markup runtime numbers geometry expressions piecewise enclosures results network formats constructions
checker parallel branching engine analysis verification evidence parametric architectures ledger plotting cli
__main__ __init__
""".split()  # noqa: SIM905
ENGINE_LAYERS = ["kernel", "jit", "lowering", "enumeration", "lines", "search"]
ROOT = Path(exactnn.__file__).parent
SOURCES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.rglob("*.py")}


def imports():
    """Pairs of dotted names within exactnn. A public name stands for the packages below the pictures."""
    for name, path in SOURCES.items():
        if name == "typing":  # it imports for type checkers only
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for first, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                    if first == "exactnn":
                        yield name.split("."), rest if rest and rest[0] in LAYERS else ["architectures"]


def test_imports_point_down():
    """But for the method `save` of a verdict, which calls the public function when it is used."""
    upward = [(own, other) for own, other in imports() if LAYERS.index(other[0]) > LAYERS.index(own[0])]
    assert {(own[0], other[-1]) for own, other in upward} == {("verification", "save_evidence")}


def test_the_engine_is_used_through_its_interface():
    for own, other in imports():
        if other[0] == "engine" and own[0] != "engine":
            assert len(other) == 2 and other[1] in exactnn.engine.__all__, (own, other)
        elif other[0] == "engine":
            assert ENGINE_LAYERS.index(other[1]) <= ENGINE_LAYERS.index(own[1]), (own, other)


def test_no_folder_is_a_heap():
    sizes = Counter(path.parent for path in SOURCES.values() if path.stem != "__init__")
    assert max(sizes.values()) <= 16, sizes.most_common(1)


def test_every_public_name_imports():
    assert all(getattr(exactnn, name) is not None for name in exactnn.__all__)
    subprocess.run([sys.executable, "-c", "from exactnn import activations"], check=True)


def test_only_the_command_line_speaks_of_its_flags():
    """The library's messages reach callers in Python too."""
    texts = (
        (path.name, node.value)
        for path in ROOT.rglob("*.py")
        if "cli" not in path.parts
        for parent in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if not isinstance(parent, ast.Expr)  # a docstring
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert not [(name, text) for name, text in texts if re.search(r"(^|[ (`])--[a-z]", text)]


def test_cached_properties_take_no_lock():
    locking = [
        name
        for name, path in SOURCES.items()
        if re.search("functools import .*cached_property", path.read_text("utf-8"))
    ]
    assert {name.split(".")[0] for name in locking if name != "runtime.caching"} <= {"checker"}
