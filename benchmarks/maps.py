"""Loading and evaluating large and convolutional models, on one thread, beside PyTorch and onnxruntime.

python benchmarks/maps.py
"""

import gzip
import os
import tempfile
import time
import warnings
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import onnxruntime
import torch
from torch import nn

import exactnn

HARD = Path(__file__).resolve().parents[2] / "shared" / "data" / "competition-hard"


def normalised(inputs, outputs, size, stride):
    return [
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs, momentum=1),
    ]


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.long = nn.Sequential(
            *normalised(inputs, outputs, 3, stride), nn.ReLU(), *normalised(outputs, outputs, 3, 1)
        )
        self.short = nn.Sequential(*normalised(inputs, outputs, 1, stride) * (stride > 1))

    def forward(self, x):
        return torch.relu(self.long(x) + self.short(x))


def resnet_18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    module = nn.Sequential(*normalised(3, 64, 3, 1), nn.ReLU(), *map(Residual, widths, widths[1:]), *head)
    module(torch.rand(4, 3, 32, 32))
    return module.eval()


def exported(module, shape, path):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, torch.zeros(1, *shape), path, dynamo=False, do_constant_folding=False)
    return path


def timed(work, *arguments, **keywords):
    started = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - started


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path, options
    )


def row(job, ours, peer="", theirs=None):
    print(f"| {job} | {ours:.2g} | {peer} | {'' if theirs is None else f'{theirs:.2g}'} |", flush=True)


def loaded(name, path):
    network, seconds = timed(exactnn.load, path)
    row(f"Load {name}", seconds, "onnxruntime", timed(session, path)[1])
    return network


@torch.no_grad()
def main(folder):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print("| Job | exactnn, s | In floats | s |\n|---|--:|---|--:|")
    module, x = resnet_18(), torch.rand(1, 3, 32, 32)
    row("Load ResNet-18, live", timed(exactnn.load, module, input_shape=(3, 32, 32))[1])
    network = loaded("ResNet-18, ONNX", exported(module, (3, 32, 32), folder / "resnet.onnx"))
    (y, seconds), (expected, theirs) = timed(network, x), timed(module, x)
    assert np.allclose(np.array(y, float), expected[0], atol=1e-3)
    row("Its exact outputs at a point", seconds, "PyTorch", theirs)

    batch, [weights] = torch.rand(200, 64, 32, 32).double(), network.nodes[1].weights.values()
    theirs = timed(module[3].long[0].double(), batch)[1]
    row(
        "One of its convolutions on 200 images, in doubles",
        timed(weights.forward, batch.numpy().reshape(200, -1))[1],
        "PyTorch",
        theirs,
    )

    module = nn.Sequential(nn.Linear(784, 700), nn.ReLU(), nn.Linear(700, 640), nn.ReLU(), nn.Linear(640, 10))
    network, batch = (
        loaded("10^6 dense weights", exported(module, [784], folder / "dense.onnx")),
        torch.rand(200, 784),
    )
    row(
        "Its exact outputs at 200 points",
        timed(exactnn.evaluate, network, batch)[1],
        "PyTorch",
        timed(module, batch)[1],
    )

    for name in "cgan", "cifar10_resnet", "cifar_biasfield", "tllverifybench":
        if files := sorted((HARD / name / "onnx").glob("*.gz"), key=os.path.getsize):
            network = loaded(name, files[-1])
            row("Its exact outputs at a point", timed(network, torch.rand(network.inputs))[1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
