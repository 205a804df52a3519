"""Pieces along segments on one thread, beside floating-point peers.

    python benchmarks/lines.py [--only WORD]

Times are CPU seconds, and the best of several runs. exactnn prepares a network on first use, so its first run is
shown too. It runs in a process of its own, whose peak memory is shown. ../shared holds ExactLine with its models;
without it, the other jobs run, on seeded networks.
"""

import importlib.util
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from common import SHARED

import click
import numpy as np

import exactnn


def timed(work, runs):
    """The result, the first time and the best."""
    times = []
    for _ in range(runs):
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return result, times[0], min(times)


def count_pieces(network, ends, runs):
    pieces, segment = exactnn.pieces, exactnn.segment
    found = timed(lambda: sum(pieces(network, segment(p, q), workers=1).count for p, q in ends), runs)
    status = Path("/proc/self/status")
    return *found, int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) >> 10 if status.exists() else "?"


def apart(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(count_pieces, *arguments).result()


def row(job, count, first, best, memory="", peer="", seconds=None):
    theirs = f"{seconds:.3g} | {seconds / best:.2f}" if seconds else " | "
    print(f"| {job} | {count:,} | {first:.3g} | {best:.3g} | {memory} | {peer} | {theirs} |", flush=True)


def beside_exactline(name):
    import torch

    baseline = importlib.import_module("exactline")
    model, shape, ends = baseline.job(name)
    ours = apart(exactnn.load(model, input_shape=shape), [(p.numpy(), q.numpy()) for p, q in ends], 3)
    (counts, seconds), (singles, single) = (
        baseline.timed(model, ends, t) for t in (torch.float64, torch.float32)
    )
    peer = f"ExactLine in float64 counts {sum(counts):,}; in float32 {sum(singles):,} in {single:.3g} s"
    row(name, *ours, peer, seconds)


def beside_regioncam(name, domain):
    import regions

    ends, network = regions.line_ends(), regions.load(name)
    exactnn.regions(regions.load(name), domain or exactnn.segment(*ends), workers=1).summary()  # imports
    ours = timed(lambda: exactnn.regions(network, domain or exactnn.segment(*ends), workers=1).count, 20)
    count, seconds = min((regions.regioncam(name, domain) for _ in range(4)), key=lambda found: found[1])
    row(f"{name}, regions", *ours, "", f"regioncam in float32 counts {count:,}", seconds)


def resnet_18():
    """With a 3 × 3 stem, as is usual for CIFAR, and the statistics of a random batch."""
    import torch
    from torch import nn

    def normalised(before, after, size, stride=1):
        convolution = nn.Conv2d(before, after, size, stride, padding=size // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(after, momentum=None))

    class Residual(nn.Module):
        def __init__(self, before, after):
            super().__init__()
            self.first, self.second = (
                normalised(before, after, 3, after // before),
                normalised(after, after, 3),
            )
            self.shortcut = normalised(before, after, 1, 2) if after > before else nn.Sequential()

        def forward(self, x):
            return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()

    torch.manual_seed(18)
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    head = nn.AvgPool2d(4), nn.Flatten(), nn.Linear(512, 10)
    model = nn.Sequential(normalised(3, 64, 3), nn.ReLU(), *map(Residual, widths, widths[1:]), *head)
    with torch.no_grad():
        model(torch.rand(4, 3, 32, 32))
    p, q = np.random.default_rng(18).random((2, 3072))
    row(
        "resnet-18", *apart(exactnn.load(model.eval(), input_shape=(3, 32, 32)), [(p, p + (q - p) / 1000)], 1)
    )


def listing():
    """The whole command, on a sawtooth."""
    tent = exactnn.dense([([[1], [1]], [0, -0.5]), ([[2, -4]], 0)])
    with tempfile.TemporaryDirectory() as folder:
        exactnn.save(exactnn.compose(*[tent] * 20), path := Path(folder) / "sawtooth.json")
        command = [
            sys.executable,
            "-m",
            "exactnn",
            "pieces",
            path,
            "--domain",
            "0:1",
            "--list",
            "--workers",
            "1",
        ]
        before = sum(os.times()[2:4])
        output = subprocess.run(command, capture_output=True, check=True).stdout
        seconds = sum(os.times()[2:4]) - before
    row("pieces --list of a sawtooth", output.count(b"\n  ") + 1, seconds, seconds)


@click.command(help=__doc__)
@click.option("--only", default="", help="Run the jobs whose names have this word.")
def main(only):
    jobs = {}
    if (SHARED / "exactline.py").exists():
        sys.path.append(str(SHARED))
        sys.dont_write_bytecode = True
        jobs |= {name: partial(beside_exactline, name) for name in importlib.import_module("exactline").JOBS}
    if importlib.util.find_spec("regioncam"):
        lines = ("random-784-256x3-10", None), ("random-1-100x10-1", "-1:1")
        jobs |= {line[0]: partial(beside_regioncam, *line) for line in lines}
    print("| Job | Count | First run, s | Best, s | Memory, MB | Peer | Peer, s | Peer / best |")
    print("|---|--:|--:|--:|--:|---|--:|--:|")
    for name, job in (jobs | {"resnet-18": resnet_18, "listing": listing}).items():
        if only in name:
            job()


if __name__ == "__main__":
    main()
