"""What `error` and `regions --linear` cost on trained networks, as multiples of counting their regions.

    python benchmarks/trained.py

Networks are fitted to their targets here, from seeds; those of ACAS Xu are measured against x0*x1. Times are
on one worker, the best of three: the `seconds` of a call on a freshly read network, and whole commands.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import sympy
from sklearn.neural_network import MLPRegressor

import exactnn

ACAS = Path(__file__).resolve().parents[2] / "shared" / "data" / "acasxu"
FITTED = [  # inputs, width, hidden layers, target
    (1, 128, 4, "sin(9*x0)"),
    (2, 32, 3, "x0^2 - x0*x1"),
    (2, 96, 4, "cos(4*x0)*exp(x1)/2"),
    (2, 192, 4, "sqrt(2 + x0*x1)"),
    (3, 32, 3, "exp(-x0^2 - x1^2 - x2^2)"),
    (3, 64, 4, "x0*x1*x2"),
    (3, 64, 4, "tanh(x0 + x1*x2)"),
    (4, 32, 3, "x0*x1 + x2*x3"),
    (5, 16, 3, "x0^2 + x1^2 + x2^2 + x3^2 + x4^2"),
]


def fitted(inputs, width, depth, target):
    points = np.float32(np.random.default_rng(inputs).uniform(-1, 1, (8000, inputs)))
    values = sympy.lambdify(sympy.symbols(f"x:{inputs}"), sympy.sympify(target))(*points.T)
    model = MLPRegressor(
        hidden_layer_sizes=(width,) * depth, max_iter=60, n_iter_no_change=60, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        return exactnn.load(model.fit(points, values))


def jobs(folder):
    for number, (inputs, width, depth, target) in enumerate(FITTED):
        exactnn.save(fitted(inputs, width, depth, target), path := folder / f"{number}.json")
        yield f"{inputs}-{width}x{depth}", path, target, "-1:1"
    for name, number in [("1_1", 1), ("2_1", 1), ("1_1", 3)] if ACAS.is_dir() else ():
        path = ACAS / "onnx" / f"ACASXU_run2a_{name}_batch_2000.onnx"
        yield f"ACAS Xu {name}, property {number}", path, "x0*x1", ACAS / "vnnlib" / f"prop_{number}.vnnlib"


def in_python(path, target, domain):
    """The number of regions, and the seconds of the count, of --linear and of the error."""
    calls = (
        lambda network: exactnn.regions(network, domain, workers=1).summary(),
        lambda network: exactnn.regions(network, domain, workers=1).summary(linear=True),
        lambda network: exactnn.error(network, target, domain, output=0, workers=1),
    )
    results = [[call(exactnn.load(path)) for _ in range(3)] for call in calls]
    return sum(results[0][0].activation_regions), *(min(r.seconds for r in runs) for runs in results)


def as_command(*arguments):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        line = [sys.executable, "-m", "exactnn", *map(str, arguments), "--workers", "1"]
        subprocess.run(line, capture_output=True, check=True)
        times.append(time.perf_counter() - started)
    return min(times)


def main(folder):
    os.environ["EXACTNN_COMPILE"] = "always"
    exactnn.error(exactnn.dense([([[1, 1]], 0)]), "x0*x1", "0:1")  # loads the compiled engine
    del os.environ["EXACTNN_COMPILE"]
    print("| Network | Target | Regions | Count, s | `--linear` | `error` | `error`, as commands |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, path, target, domain in jobs(folder):
        regions, count, linear, error = in_python(path, target, domain)
        whole = as_command("error", path, "--target", target, "--output", 0, "--domain", domain)
        ratios = (linear / count, error / count, whole / as_command("regions", path, "--domain", domain))
        print(
            f"| {name} | `{target}` | {regions:,} | {count:.2g} |",
            *(f"{r:.1f} |" for r in ratios),
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
