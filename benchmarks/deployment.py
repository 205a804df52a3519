"""Times the difference bound through the command: rounded weights, quantised activations, and float execution.

    python benchmarks/deployment.py

Times are wall seconds with one worker, start-up included. Beside each bound is that of plain intervals on the
difference, where the copy has no quantisers. The exit status is 1 if a row misses its goal or takes 10 s, or if its
check takes five times as long as its search.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np

import exactnn

ROOT = Path(__file__).resolve().parents[1]
MODELS = ROOT.parent / "shared" / "data" / "models"
Row = tuple[str, list[object], float]  # a name, the command's arguments, and the goal


def seeded(folder: Path) -> tuple[Path, Path, Path]:
    """A network, its copy with float16 weights, and one without the smallest 2% of its weights."""
    random, sizes = np.random.default_rng(0), (12, 32, 32, 32, 1)
    layers = [(random.normal(size=(b, a)) / a**0.5, random.normal(size=b) / 4) for a, b in pairwise(sizes)]
    half = [(w.astype("f2"), b.astype("f2")) for w, b in layers]
    pruned = [(w * (abs(w) > np.quantile(abs(w), 0.02)), b) for w, b in layers]
    paths = folder / "whole.json", folder / "half.json", folder / "pruned.json"
    for own, path in zip((layers, half, pruned), paths):
        exactnn.save(exactnn.dense(own), path)
    return paths


def rows(folder: Path) -> Iterator[Row]:
    whole, half, pruned = seeded(folder)
    floats = ["--claim", "abs(y) < 100", "--arithmetic", "float32"]
    yield "seeded 12-32x3-1, float16 weights", ["error", whole, "--against", half, "--domain", "0:1"], 0.01
    yield "seeded 12-32x3-1, pruned", ["error", whole, "--against", pruned, "--domain", "0:1"], 0.1
    yield "seeded 12-32x3-1, float32 execution", ["verify", whole, *floats, "--domain", "0:1"], 0.001
    if MODELS.is_dir():
        tabular, controller = MODELS / "tabular-12.onnx", MODELS / "controller.onnx"
        half, qdq = MODELS / "tabular-12-half.onnx", MODELS / "controller-qdq.onnx"
        yield "tabular-12, float16 weights", ["error", tabular, "--against", half, "--domain", "0:1"], 0.01
        yield "controller, int8 activations", ["error", controller, "--against", qdq, "--domain", "-3:3"], 0.5
        yield "controller, float32 execution", ["verify", controller, *floats, "--domain", "-3:3"], 0.001


def by_intervals(first: object, second: object) -> str:
    """On the unit cube, in plain doubles."""
    f, g = exactnn.load(first), exactnn.load(second)
    if len(f.nodes) != len(g.nodes):
        return ""
    low, high, gap = np.zeros(f.inputs), np.ones(f.inputs), np.zeros(f.inputs)
    for own, other in zip(f.nodes, g.nodes):
        [w], [v] = ([m.to_floats() for m in node.weights.values()] for node in (own, other))
        b, c = (node.bias.to_floats()[:, 0] for node in (own, other))
        gap = abs(v) @ gap + abs((v - w) @ (low + high) / 2 + c - b) + abs(v - w) @ (high - low) / 2
        low, high = (np.maximum(w @ (low + high) / 2 + b + s * abs(w) @ (high - low) / 2, 0) for s in (-1, 1))
    return f"{gap.max():.3g}"


def timed(*arguments: object) -> tuple[dict, float]:
    started, command = time.perf_counter(), [sys.executable, "-m", "exactnn", *map(str, arguments)]
    done = subprocess.run([*command, "--json", "--workers", "1"], capture_output=True, check=True, cwd=ROOT)
    return json.loads(done.stdout), time.perf_counter() - started


def main() -> int:
    print(
        "| Question | At least | At most | Goal | Intervals | Seconds | Check, s |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    has_missed = False
    with tempfile.TemporaryDirectory() as folder:
        proof = Path(folder) / "proof.json"
        for name, arguments, goal in rows(Path(folder)):
            answer, seconds = timed(*arguments, "--evidence", proof)
            _, checking = timed("check", proof, "--expect", "proved")
            quantity = answer.get("error") or answer["rounding"]
            lower, upper = (float(Fraction(quantity[end])) for end in ("lower", "upper"))
            plain = by_intervals(arguments[1], arguments[3]) if arguments[0] == "error" else ""
            print(
                f"| {name} | {lower:.3g} | {upper:.3g} | {goal} | {plain} | {seconds:.1f} | {checking:.1f} |"
            )
            has_missed |= upper > goal or seconds >= 10 or checking > 5 * seconds
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
