"""Damaged input is read or refused in one line, and what is past a limit is refused quickly."""

import gzip
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from formats.models.onnx_helpers import model

from exactnn import InputError, Network, Signal, activations, load, save
from exactnn.formats.properties.domains import as_domain, read_point
from exactnn.formats.properties.typed_claims import parse_claim
from exactnn.formats.properties.typed_targets import as_target
from exactnn.formats.properties.vnnlib import read_vnnlib

WORDS = [
    b"",
    b"0",
    b"-1",
    b"nan",
    b"inf",
    b"1e999",
    b"1/0",
    b"9" * 30,
    b"(",
    b")",
    b"[",
    b",",
    b'"',
    b"null",
    b"\x1b",
]
TYPED = {
    "claim": (
        b"0 <= 2x0 < 1 or not (|y - 1| != 2^-3 and max(x1, y)/2 == 1)",
        lambda text: parse_claim(text, 2, 1),
    ),
    "target": (
        b"piecewise((x^2/3, 0 <= x < 1), (log(2, x), true)) + (e^x if not x = 1 else 0)",
        lambda t: as_target(t, 1),
    ),
    "domain": (b"-1:1,1/2,0:inf", lambda text: as_domain(text, 3)),
}
READERS = {".vnnlib": read_vnnlib, ".npy": read_point}


def damaged(content, seed):
    rng = random.Random(seed)
    tokens = re.findall(rb"\w+|\W", content) if rng.random() < 0.7 else [bytes([byte]) for byte in content]
    for _ in range(rng.randint(1, 2)):
        tokens[rng.randrange(len(tokens))] = rng.choice(
            [rng.choice(WORDS), rng.choice(tokens), rng.randbytes(1)]
        )
    result = b"".join(tokens)
    return result[: rng.randrange(len(result) + 1)] if rng.random() < 0.1 else result


def count_refusals(read, content):
    read(content)
    refusals = 0
    for seed in range(200):
        try:
            read(damaged(content, seed))
        except InputError as error:
            assert str(error).isprintable(), seed
            refusals += 1
    return refusals


def write_sample(path):
    x = Signal.input(2)
    hidden = Signal.maximum(x.apply(activations.leaky_relu([0.5, 2])), 1 - x) * x
    if path.name in ("a.json", "a.onnx"):
        save(Network(x, hidden.apply(activations.smooth("elu", 1))), path)
    elif path.suffix == ".npy":
        np.save(path, np.ones(3))
    elif path.name == "conv.onnx":
        nodes = [
            ("Conv", "x w", "c", {"pads": [1, 1]}),
            ("MaxPool", "c", "p", {"kernel_shape": [2]}),
            ("Reshape", "p s", "y", {}),
        ]
        path.write_bytes(model(nodes, [1, 1, 4], w=np.ones((2, 1, 3)), s=[2, -1]).SerializeToString())
    else:
        path.write_text(TEXTS[path.name])


TEXTS = {
    "a.nnet": "2,1,1,1,\n1,1,1,\n0,\n0,\n20,\n10,1,\n4,2,\n1,\n0,\n1,\n0,\n",
    "a.vnnlib": "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (or (<= (* 2 X_0) 1) (> Y_0 -.5)))",
    "b.vnnlib": "(vnnlib-version <2.0>)(declare-network f (declare-input X Real [2,1])"
    "(declare-output Y Real []))(assert (<= X[1,0] Y))",
}
FILES = ["a.json", "a.onnx", "conv.onnx", "a.npy", *TEXTS]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")  # from NumPy, on a damaged header
@pytest.mark.parametrize("name", FILES)
def test_damaged_files(tmp_path, name):
    write_sample(path := tmp_path / name)

    def read(content):
        path.write_bytes(content)
        READERS.get(path.suffix, load)(path)

    assert count_refusals(read, path.read_bytes()) > 50


@pytest.mark.parametrize("kind", TYPED)
def test_damaged_text(kind):
    text, read = TYPED[kind]
    assert count_refusals(lambda content: read(content.decode("latin-1")), text) > 50


UNDER_A_CAP = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from exactnn import LimitError, domain, load
from exactnn.formats.properties.typed_claims import parse_claim
from exactnn.formats.properties.typed_targets import as_target
readers = {
    ".claim": lambda path: parse_claim(path.read_text(), 1, 1),
    ".target": lambda path: as_target(path.read_text(), 1),
    ".where": lambda path: domain(inputs=2, where=path.read_text()),
    ".vnnlib": lambda path: domain(path, inputs=1),
}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        readers.get(path.suffix, load)(path)
    except LimitError:
        print(path.name)
"""


def past_the_limits():
    def onnx(operator, inputs, shape, **weights):
        return model([(operator, inputs, "y", {})], shape, **weights).SerializeToString()

    declared = "(declare-const X_0 Real)"
    hollow = model([("Add", "x w", "y", {})], [1], w=[1.0])
    hollow.graph.initializer[0].dims[0] = 10**12
    doubling = [("Concat", f"v{k} v{k}", f"v{k + 1}", {"axis": 0}) for k in range(60)]
    squaring = [("Mul", f"v{k} v{k}", f"v{k + 1}", {}) for k in range(60)]
    return {
        "tower.claim": "y < 9^9^9",
        "exponent.claim": "y < 1e999999999",
        "product.claim": "y < " + "*".join(["9^99999"] * 1000),
        "brackets.claim": "(" * 5000 + "y < 1" + ")" * 5000,
        "absolute.claim": "+".join(["abs(y)"] * 50) + " < 1",
        "tower.target": "9^9^9",
        "irrational.target": "pi^pi^pi^pi^pi",
        "exp.target": "exp(exp(exp(exp(9))))",
        "degree.target": "((2x + 1)^999)^999",
        "signs.target": "-" * 5000 + "x",
        "normal-form.where": " and ".join(f"x0 + x1 != {k}" for k in range(60)),
        "deep.vnnlib": declared + "(assert " + "(not " * 5000,
        "exponent.vnnlib": declared + "(assert (< X_0 1e99999))",
        "vast.vnnlib": "(declare-network f (declare-input X Real [99999,99999]))(assert true)",
        "deep.json": '{"nodes":' + "[" * 10**5,
        "bomb.onnx.gz": gzip.compress(bytes(2**20)) * 500,
        "input.onnx": onnx("Relu", "x", [10**6, 10**6]),
        "hollow.onnx": hollow.SerializeToString(),
        "expand.onnx": onnx("Expand", "x s", [1], s=[10**5, 10**5]),
        "tile.onnx": onnx("Tile", "x s", [1], s=[10**10]),
        "pad.onnx": onnx("Pad", "x s", [1], s=[0, 10**10]),
        "resize.onnx": onnx("Resize", "x  s", [1], s=[1e10]),
        "conv.onnx": onnx("Conv", "x w", [1, 1, 1000, 1000], w=np.ones((1, 1, 30, 30))),
        "doubling.onnx": model([*doubling, ("Add", "x v60", "y", {})], [1], v0=[1.0]).SerializeToString(),
        "squaring.onnx": model([*squaring, ("Add", "x v60", "y", {})], [1], v0=[3.0]).SerializeToString(),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    cases = past_the_limits()
    for name, content in cases.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    run = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, tmp_path], capture_output=True, text=True, check=False
    )
    assert (run.stderr, set(run.stdout.split())) == ("", set(cases))
