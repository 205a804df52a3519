"""What the benchmarks share. Importing it limits BLAS to one thread, so it comes before NumPy."""

import os

os.environ |= {"EXACTNN_COMPILE": "always", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import time
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np

import exactnn

SHARED = Path(__file__).resolve().parents[2] / "shared"  # other people's networks; a bare clone has none
DATA = SHARED / "data"


def layers(*sizes):
    """Seeded by the sizes: He-normal weights in float32, and biases of deviation 0.1."""
    r = np.random.default_rng(sizes)
    return [
        (np.float32(r.normal(0, (2 / n) ** 0.5, (m, n))), np.float32(r.normal(0, 0.1, m)))
        for n, m in pairwise(sizes)
    ]


def gaussian(name):
    """From a name such as random-2-64x4-1: two inputs, four hidden layers of 64, and one output."""
    inputs, hidden, outputs = name.split("-")[-3:]
    width, depth = map(int, hidden.split("x"))
    return exactnn.dense(layers(int(inputs), *[width] * depth, int(outputs)))


def best_time(run, runs=3, prepare=tuple):
    """The result and the least wall time, of fewer runs if they are long. `prepare` gives the arguments."""
    times = []
    while len(times) < runs and sum(times) < 6:
        arguments = prepare()
        started = time.perf_counter()
        result = run(*arguments)
        times.append(time.perf_counter() - started)
    return result, min(times)


def regioncam(network, ends=None, runs=5):
    """Its count and time on a segment, or on [−1, 1]². None if it is not installed."""
    if not find_spec("regioncam"):
        return None
    import regioncam as peer

    maps = [(*node.weights.values(), node.bias) for node in network.nodes[:-1]]
    maps = [(np.float32(w.to_floats().T.copy()), np.float32(b.to_floats().ravel())) for w, b in maps]

    def count():
        cells = peer.Regioncam(1.0) if ends is None else peer.Regioncam1D(1.0)
        if ends is not None:  # its line runs from -1/2 to 1/2
            cells.linear((ends[1] - ends[0]).reshape(1, -1), (ends[0] + ends[1]).ravel() / 2)
        for weights, bias in maps:
            cells.linear(weights, bias)
            cells.relu()
        return cells.num_faces if ends is None else cells.num_edges

    return best_time(count, runs)
