"""Regions as data and preimages, on one thread, beside regioncam.

    python benchmarks/arrays.py

"Command" is the wall time of a whole process, and "call" that of the function; each is the best of three, with the
kernel already compiled. regioncam's time is that of its calls alone, which give no volumes and no neighbours.
"""

import json
import os
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

from common import DATA, best_time, gaussian, regioncam

import exactnn

TORUS_VOLUME = 0.7785987957


def command(*words):
    line = [sys.executable, "-m", "exactnn", *map(str, words), "--domain", "-1:1", "--workers", "1", "--json"]
    usual = {name: value for name, value in os.environ.items() if name != "EXACTNN_COMPILE"}
    return best_time(
        lambda: json.loads(subprocess.run(line, capture_output=True, check=True, env=usual).stdout)
    )


def row(job, answer, seconds, peer=None):
    beside = f"{peer[1]:.3g} ({peer[0]:,} regions) | {peer[1] / seconds:.1f}" if peer else " | "
    print(f"| {job} | {answer} | {seconds:.3g} | {beside} |", flush=True)


def is_closed(path):
    faces = [
        line.split()[1:]
        for line in path.read_text().splitlines()
        if len(line.split()) == 4 and line[0] == "3"
    ]
    edges = sorted(edge for a, b, c in faces for edge in ((a, b), (b, c), (c, a)))
    return bool(edges) and edges == sorted((b, a) for a, b in edges)


def main(folder):
    plane = gaussian("2-48x3-1")
    exactnn.regions(plane, (-1, 1), workers=1).arrays()  # which compiles the kernel
    print("| Job | Answer | exactnn, s | regioncam, s | regioncam / exactnn |\n|---|---|--:|--:|--:|")
    if not (wide := DATA / "regions" / "random-2-128x4-1.onnx").exists():
        exactnn.save(gaussian("2-128x4-1"), wide := folder / "gaussian-2-128x4-1.onnx")
    answer, seconds = command("regions", wide, "--out", folder / "r.npz")
    peer = regioncam(exactnn.load(wide), runs=3)
    row(
        f"`regions --out r.npz`, {wide.stem}, command",
        f"{answer['activation_regions']:,} regions",
        seconds,
        peer,
    )
    for workers in (1, 2):
        regions = exactnn.regions(plane, (-1, 1), workers=workers)
        _, seconds = best_time(lambda own=regions: own.save(folder / "r.json"))
        each = f"{regions.count:,} regions, {1e3 * seconds / regions.count:.2g} ms each"
        row(f"`regions --out r.json`, Gaussian 2-48x3, call, workers={workers}", each, seconds)
    if (torus := DATA / "models" / "torus.onnx").exists():
        answer, seconds = command("preimage", torus, "--claim", "y <= 0", "--out", folder / "torus.ply")
        volume = float(Fraction(answer["volume"]["lower"]))
        assert abs(volume - TORUS_VOLUME) < 1e-10 and is_closed(folder / "torus.ply")
        row("`preimage --out torus.ply`, 3-32x3, command", f"volume {volume:.10f}, a closed mesh", seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
