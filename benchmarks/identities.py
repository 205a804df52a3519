"""Times claims that hold with equality, a tautology, and shapes: the search, and the check of its evidence.

    python benchmarks/identities.py [WORD ...]

Only the rows whose names have one of the words run. Times are CPU seconds on one core, without compilation.
The exit status is 1 if a claim is not proved or its evidence is invalid.
"""

import os
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

import exactnn
from exactnn import Network, Signal
from exactnn.network.activations import relu

MAX6 = Path(__file__).resolve().parents[2] / "shared" / "data" / "models" / "max6.json.gz"


def sorter(size: int) -> Network:
    values = list(x := Signal.input(size))
    for start in range(size):
        for k in range(start % 2, size - 1, 2):
            values[k : k + 2] = Signal.minimum(*values[k : k + 2]), Signal.maximum(*values[k : k + 2])
    return Network(x, Signal.concatenate(values))


def tree(size: int) -> Network:
    values = list(x := Signal.input(size))
    while len(values) > 1:
        values = [*values[2:], Signal.maximum(*values[:2])]
    return Network(x, values[0])


def input_convex(random: np.random.Generator) -> Network:
    x = Signal.input(2)
    first = x.affine(random.normal(size=(16, 2)), random.normal(size=16)).apply(relu)
    second = first.affine(random.random((16, 16)) / 4, random.normal(size=16) - 2)
    return Network(x, (second + x.affine(random.normal(size=(16, 2)))).apply(relu).sum())


def questions() -> Iterator[tuple[str, Network, object, object]]:
    random, ascending = np.random.default_rng(0), " <= ".join(f"y{k}" for k in range(7))
    yield "sorting 7, whole space", sorter(7), ascending, None
    yield "sorting 7, unit cube", sorter(7), ascending, (0, 1)
    for size in range(8, 17):
        yield f"tree of {size}", tree(size), f"y == max({', '.join(f'x{k}' for k in range(size))})", None
    layers = [(random.normal(size=(n, m)), random.normal(size=n)) for m, n in pairwise([12, 40, 40, 3])]
    largest = "y0 >= max(y1, y2) or y1 >= max(y0, y2) or y2 >= max(y0, y1)"
    yield "one output is largest", exactnn.dense(layers), largest, (-1, 1)
    convex, x = input_convex(random), Signal.input(2)
    yield "input-convex, by signs", convex, exactnn.convex(), None
    yield "convex, by regions", convex + Network(x, abs(x[0]) - x[0].apply(relu)), exactnn.convex(), None
    if MAX6.exists():
        cone = exactnn.domain(inputs=6, where="x0 >= x1 >= x2 >= x3 >= x4 >= x5")
        yield "max6", exactnn.load(MAX6), "y == x0", cone


def main(words: list[str]) -> int:
    os.environ["EXACTNN_COMPILE"] = "always"
    exactnn.check(exactnn.verify(sorter(3), "y0 <= y1", (0, 1)))
    exactnn.regions(sorter(3)).summary()
    failures = 0
    for name, network, claim, domain in questions():
        if words and not any(word in name for word in words):
            continue
        started = time.process_time()
        result = exactnn.verify(network, claim, domain, certify=True, workers=1)
        searched = time.process_time()
        is_valid = exactnn.check(result, workers=1).valid
        checked = f"check {time.process_time() - searched:6.2f}"
        print(
            f"{name:24} {result.verdict:8} {searched - started:6.2f}  {checked}  {result.method}", flush=True
        )
        failures += result.verdict != "proved" or not is_valid
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
