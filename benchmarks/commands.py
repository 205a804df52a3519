"""Every command and its Python call, on small and large inputs that are made here from seeds.

    python benchmarks/commands.py [WORD …]

With words, only the jobs whose names hold one. All run on one worker. The command's time is that of the whole
process, with its peak memory; Python's is that of the same command line inside a process that is warm.
"""

import contextlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

from common import layers

import numpy as np

import exactnn
from exactnn import architectures, constructions
from exactnn.cli.main import run

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MEASURED = """
import sys
from exactnn.cli.main import run
status = run(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
sys.exit(status)
"""
JOBS = {
    "info, small": "info spirals.onnx",
    "info, 10^6 weights, ONNX": "info million.onnx",
    "info, 10^6 weights, JSON": "info million.json",
    "convert, 10^6 weights": "convert million.onnx copy.json",
    "eval, small": "eval spirals.onnx --at 1/3,0.5",
    "eval, 10^6 weights": "eval million.onnx --at start.npy",
    "pieces, small": "pieces spirals.onnx --from -1,0 --to 1,0 --list",
    "pieces, 10^6 weights": "pieces million.onnx --from start.npy --to end.npy",
    "regions, trained, small": "regions spirals.onnx --domain -1:1",
    "regions, Gaussian 3-40x4": "regions gaussian.json --domain -1:1",
    "regions, the same, unbounded": "regions gaussian.json",
    "regions, the same, --linear": "regions gaussian.json --domain -1:1 --linear",
    "regions, integer 3-40x4": "regions integer.json --domain -1:1",
    "regions, thirds 3-40x4": "regions thirds.json --domain -1:1",
    "regions, ternary 3-40x4": "regions ternary.json --domain -1:1",
    "regions, each unit twice, 3-40x4": "regions twins.json --domain -1:1",
    "regions, no biases, 3-40x4": "regions unbiased.json --domain -1:1",
    "regions, convolutional, a triangle": "regions convolutional.json --through a.npy b.npy c.npy",
    "regions --out, small": "regions spirals.onnx --domain -1:1 --out regions.json",
    "regions --out, Gaussian 2-48x3": "regions plane.json --domain -1:1 --out regions.json",
    "range, small": "range spirals.onnx --domain -1:1",
    "range, Gaussian 3-40x4": "range gaussian.json --domain -1:1",
    "range, Gaussian 30-12x2": "range wide.json --domain -1:1",
    "lipschitz, small": "lipschitz spirals.onnx --domain -1:1",
    "lipschitz, Gaussian 3-40x4": "lipschitz gaussian.json --domain -1:1",
    "error, small": "error square.json --target x^2 --domain 0:1",
    "error, sup, Gaussian 3-40x4": "error gaussian.json --target x0*x1 --domain -1:1",
    "error, sup against sin, Gaussian 2-48x3": "error plane.json --target sin(x0+x1) --domain -1:1",
    "error, L2, Gaussian 2-48x3": "error plane.json --target x0*x1 --domain -1:1 --norm l2",
    "error, against a rounded copy": "error plane.json --against rounded.json --domain -1:1",
    "bound": "bound --target x^2 --domain 0:1 --error 1e-6",
    "verify, small": "verify spirals.onnx --claim y0<100 --domain -1:1",
    "verify, with a certificate": "verify gaussian.json --claim y<{limit} --domain -1:1 --evidence proof.json",
    "check, that certificate": "check proof.json gaussian.json",
    "build": "build square --accuracy 1e-9 -o built.json",
    "pieces, a CNN": "pieces cnn.json --from d.npy --to e.npy",
    "pieces --out, a CNN": "pieces cnn.json --from d.npy --to e.npy --out points.csv",
    "pieces --check, a CNN": "pieces cnn.json --from d.npy --to e.npy --check",
    "pieces --list, 2^20": "pieces sawtooth.json --domain 0:1 --list",
    "eval, a CNN": "eval cnn.json --at d.npy",
    "regions, a CNN, a triangle": "regions cnn.json --through d.npy near.npy beside.npy",
    "regions --linear, a CNN, a triangle": "regions cnn.json --through d.npy near.npy beside.npy --linear",
    "regions --linear, maximum of five": "regions five.json --domain -1:1 --linear",
    "regions --out .npz, Gaussian 3-40x4": "regions gaussian.json --domain -1/2:1/2 --out regions.npz",
    "regions --out .npz, ternary 3-40x4": "regions ternary.json --domain -1:1 --out regions.npz",
    "regions --out .npz, a CNN": "regions cnn.json --through d.npy near.npy beside.npy --out regions.npz",
    "preimage, Gaussian 2-48x3": "preimage plane.json --claim y>{level} --domain -1:1",
    "preimage, a CNN": "preimage cnn.json --claim y0>y1 --through d.npy near.npy beside.npy",
    "range, a CNN, a segment": "range cnn.json --from d.npy --to e.npy",
    "range, ternary 3-40x4": "range ternary.json --domain -1:1",
    "range, tanh 3-24x2": "range tanh.json --domain -1:1 --digits 6",
    "lipschitz, ternary 3-40x4": "lipschitz ternary.json --domain -1:1",
    "lipschitz, a CNN, a segment": "lipschitz cnn.json --from d.npy --to e.npy",
    "lipschitz, Gaussian 30-12x2": "lipschitz wide.json --domain -1:1",
    "radius, Gaussian 30-24x2": "radius classifier.json --at f.npy",
    "radius, L2, Gaussian 30-24x2": "radius classifier.json --at f.npy --norm 2",
    "error, L1, Gaussian 2-48x3": "error plane.json --target x0*x1 --domain -1:1 --norm l1",
    "error, L1, against a rounded copy": "error plane.json --against rounded.json --domain -1:1 --norm l1",
    "error, L2 against sin, Gaussian 2-48x3": "error plane.json --target sin(x0+x1) --domain -1:1 --norm l2",
    "error, L2 against sin, Gaussian 3-12x2": "error space.json --target sin(x0+x1+x2) --domain -1:1 --norm l2",
    "error, L2, tanh 2-12x2, 3 digits": "error smooth.json --target x0*x1 --domain -1:1 --norm l2 --digits 3",
    "error, sup, ternary 3-40x4": "error ternary.json --target x0*x1 --domain -1:1",
    "verify, a CNN, robust": "verify cnn.json --robust-at d.npy --radius 1/1000",
    "verify, tanh 3-24x2": "verify tanh.json --claim abs(y)<{tanh} --domain -1:1",
    "verify, in float32": "verify classifier.json --claim y0<100 --domain -1:1 --arithmetic float32",
    "best": "best --target atan(x) --domain -4:4 --error 1e-4",
    "plot, a CNN": "plot cnn.json --through d.npy near.npy beside.npy -o cnn.png",
    "plot, Gaussian 2-48x3": "plot plane.json --domain -1:1 -o plane.png",
}


def on_grid(given, factor, step):
    return [
        tuple(np.rint(part * factor).astype(int).astype(object) * step for part in layer) for layer in given
    ]


def convolutional(r):
    x = exactnn.Signal.input(16 * 16)
    convolution = architectures.convolution(r.normal(0, 0.4, (3, 3, 1, 4)), (16, 16))
    first = convolution.of(x).apply(exactnn.activations.relu)
    second = first.affine(r.normal(0, 0.05, (16, len(first)))).apply(exactnn.activations.relu)
    return exactnn.Network(x, second.affine(r.normal(size=(2, 16))))


def cnn(r):
    """Three convolutions on a 12 × 12 image, with 1,968 units."""
    x = hidden = exactnn.Signal.input(12 * 12)
    for side, inputs, outputs in ((12, 1, 8), (10, 8, 8), (8, 8, 8)):
        kernel = np.float32(r.normal(0, (2 / 9 / inputs) ** 0.5, (3, 3, inputs, outputs)))
        hidden = architectures.convolution(kernel, (side, side)).of(hidden).apply(exactnn.activations.relu)
    return exactnn.Network(x, hidden.affine(np.float32(r.normal(0, 0.05, (4, len(hidden))))))


def make_inputs():
    r, deep, plane = np.random.default_rng(1), layers(3, 40, 40, 40, 40, 1), layers(2, 48, 48, 48, 1)
    networks = {
        "gaussian": exactnn.dense(deep),
        "integer": exactnn.dense(on_grid(deep, 8, 1)),
        "thirds": exactnn.dense(on_grid(deep, 8, Fraction(1, 3))),
        "ternary": exactnn.dense([(np.sign(w) * (abs(w) > 0.15), np.rint(8 * b)) for w, b in deep]),
        "twins": exactnn.dense([(w[np.arange(len(w)) // 2], b[np.arange(len(w)) // 2]) for w, b in deep]),
        "unbiased": exactnn.dense([(w, None) for w, _ in deep]),
        "plane": exactnn.dense(plane),
        "rounded": exactnn.dense(on_grid(plane, 128, Fraction(1, 128))),
        "wide": exactnn.dense(layers(30, 12, 12, 1)),
        "million": exactnn.dense(layers(700, 700, 700, 10)),
        "convolutional": convolutional(r),
        "square": constructions.square(5),
        "cnn": cnn(np.random.default_rng(2)),
        "sawtooth": constructions.sawtooth(20),
        "five": constructions.max_of_five(),
        "tanh": exactnn.dense(layers(3, 24, 24, 1), "tanh"),
        "smooth": exactnn.dense(layers(2, 12, 12, 1), "tanh"),
        "space": exactnn.dense(layers(3, 12, 12, 1)),
        "classifier": exactnn.dense(layers(30, 24, 24, 3)),
    }
    for name, network in networks.items():
        exactnn.save(network, f"{name}.json")
    exactnn.save(networks["million"], "million.onnx")
    exactnn.save(exactnn.load(EXAMPLES / "spirals.onnx"), "spirals.onnx")
    for name, size in (("start", 700), ("end", 700), ("a", 256), ("b", 256), ("c", 256)):
        np.save(name, np.float32(r.random(size)))
    d, e, third = np.float32(r.random((3, 144)))
    points = {
        "d": d,
        "e": e,
        "near": d + (e - d) / 5,
        "beside": d + (third - d) / 5,
        "f": np.float32(r.random(30)),
    }
    for name, point in points.items():
        np.save(name, point)
    smooth = exactnn.output_range(networks["tanh"], (-1, 1), digits=2).outputs[0]
    return {
        "limit": exactnn.output_range(networks["gaussian"], (-1, 1)).outputs[0].max.exact + Fraction(1, 1000),
        "level": networks["plane"]([0, 0])[0],
        "tanh": round(1.05 * max(abs(end.middle) for end in smooth), 3),
    }


def as_command(arguments, environment=None):
    """The wall time of the process, its own peak memory in MB, and what it printed."""
    started = time.perf_counter()
    line = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024, done.stdout


def in_python(arguments):
    times = []
    while len(times) < 2 and sum(times) < 3:
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(io.StringIO()):
            started = time.perf_counter()
            assert run(arguments) == 0, arguments
        times.append(time.perf_counter() - started)
    return min(times), printed.getvalue()


def main():
    os.environ["EXACTNN_COMPILE"] = "always"
    values = make_inputs()
    del os.environ["EXACTNN_COMPILE"]
    print("| Job | Regions or pieces | Python, s | Command, s | Peak MB |\n|---|--:|--:|--:|--:|")
    for name, line in JOBS.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            arguments = shlex.split(line.format(**values))
            arguments += ["--workers", "1"] * (arguments[0] not in ("info", "convert", "build"))
            (seconds, printed), (whole, memory, _) = in_python(arguments), as_command(arguments)
            count = printed.split()[3] if printed.startswith("The network has") else ""
            print(f"| {name} | {count} | {seconds:.3g} | {whole:.3g} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
