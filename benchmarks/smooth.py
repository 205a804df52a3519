"""Times smooth units, a Lyapunov function and a long closed loop: the search, and the check of its evidence.

    python benchmarks/smooth.py [WORD ...]

Only the rows whose names have one of the words run; those that need absent data are skipped. Times are CPU seconds
on one core, without compilation. A search includes reading its files, and a check includes writing the evidence.
The last column is the fastest published time of a CPU tool, on the competition's machines.
The exit status is 1 if an answer is not the expected one, or its evidence is invalid.
"""

import csv
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

import exactnn
from exactnn import Network, Signal, activations

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
START = "5/2:3,-1/4:1/4"

verify = partial(exactnn.verify, certify=True, workers=1)
output_range = partial(exactnn.output_range, workers=1)


class Row(NamedTuple):
    name: str
    run: Callable[[], object]
    expected: str = "proved"
    published: str = ""


def falls(a: float, b: float, c: float) -> str:
    return "x == 0 or " + " < ".join(f"{a}*{v}0^2 + {b}*{v}0*{v}1 + {c}*{v}1^2" for v in "yx")


def loop_rows(name: str, step: Network, lyapunov: str, bound: str) -> Iterator[Row]:
    yield Row(f"{name}: V(y) < V(x)", lambda: verify(step, lyapunov, (-1, 1)))
    yield Row(f"{name}: range, 50 steps", lambda: output_range(exactnn.iterate(step, 50), START), "range")
    claim = f"abs(y0) <= {bound} and abs(y1) <= {bound}"
    yield Row(f"{name}: verify, 50 steps", lambda: verify(exactnn.iterate(step, 50), claim, START))


def tanh_rows(name: str, network: Network, bound: float) -> Iterator[Row]:
    yield Row(f"{name}: |y| <= {bound}", lambda: verify(network, f"abs(y) <= {bound}", (-1, 1)))
    yield Row(f"{name}: range", lambda: output_range(network, (-1, 1), digits=8), "range")


def rows() -> Iterator[Row]:
    random, x = np.random.default_rng(0), Signal.input(2)
    layers = [
        (random.normal(size=(n, m)) / m**0.5, random.normal(size=n) / 4) for m, n in pairwise([4, 20, 20, 1])
    ]
    yield from tanh_rows("random tanh", exactnn.dense(layers, "tanh"), 1.5)
    u = x.affine([["-1/2", "-5/4"]]).apply(activations.clip(-1, 1))
    step = Network(x, x.affine([[1, 1], [0, 1]]) + u.affine([["1/2"], [1]]))
    yield from loop_rows("saturated loop", step, falls(1, 1, 1), "1e-12")
    if (models := DATA / "models").exists():
        yield from tanh_rows("controller-tanh", exactnn.load(models / "controller-tanh.onnx"), 1.5)
        step = exactnn.load(models / "closed-loop.json")
        yield from loop_rows("closed-loop", step, falls(2.13, 1.34, 1.48), "1e-18")
        cone = exactnn.domain(inputs=6, where="x0 >= x1 >= x2 >= x3 >= x4 >= x5")
        yield Row("max6", lambda: verify(models / "max6.json.gz", "y == x0", cone))
    for folder in (DATA / "competition-hard" / name for name in ("eran", "dist_shift")):
        table = folder / "expected.csv"
        for line in csv.DictReader(table.read_text().splitlines()) if table.exists() else ():
            if "relu" not in line["onnx"]:
                name = Path(line["vnnlib"]).name.removeprefix("mnist_spec_").partition(".vnnlib")[0]
                run = partial(verify, folder / line["onnx"], folder / line["vnnlib"])
                expected = "proved" if line["expected"] == "unsat" else "refuted"
                yield Row(f"{folder.name} {name}", run, expected, line["best_cpu_seconds"])


def main(words: list[str]) -> int:
    os.environ["EXACTNN_COMPILE"] = "always"
    exactnn.regions(exactnn.dense([([[1, 1]], None), ([[1]], None)]), workers=1).summary()
    failures = 0
    print(f"{'':36} {'answer':8} {'search':>7} {'check':>7} {'published':>9}")
    for name, run, expected, published in rows():
        if words and not any(word in name for word in words):
            continue
        started = time.process_time()
        result = run()
        searched, answer = time.process_time(), getattr(result, "verdict", "range")
        is_right = answer == expected and exactnn.check(result, workers=1).valid
        times = f"{searched - started:7.2f} {time.process_time() - searched:7.2f}"
        print(f"{name:36} {answer:8} {times} {published:>9}{'' if is_right else '  WRONG'}", flush=True)
        failures += not is_right
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
