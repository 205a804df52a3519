"""Triangles through convolutional networks, and competition instances of few inputs, on one thread.

    python benchmarks/planes.py

The peer cuts polygons in float64, with no error bounds, by the same products with the layers. It knows only ReLUs.
"""

import os
import resource
import time

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "EXACTNN_COMPILE": "always"}

import numpy as np
import torch
from maps import HARD, Residual, normalised
from torch import nn

import competition
import exactnn
from exactnn.engine import batches, plans
from exactnn.runtime.job import Job


def pooled():
    stem = *normalised(1, 16, 3, 1), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*stem, Residual(16, 16), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(64, 10))


def resnet(blocks):
    widths = [16, *np.repeat([16, 32, 64], blocks).tolist()]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    return nn.Sequential(*normalised(3, 16, 3, 1), nn.ReLU(), *map(Residual, widths, widths[1:]), *head)


def seeded(make, shape):
    """The network, and three random samples."""
    torch.manual_seed(0)
    module = make()
    module(torch.rand(8, *shape))
    return exactnn.load(module.eval(), input_shape=shape), torch.rand(3, *shape).flatten(1).double().numpy()


def halves(polygon, form):
    values = polygon @ form
    for signs in values, -values:
        kept = []
        for k in range(len(polygon)):
            if signs[k - 1] * signs[k] < 0:
                kept.append(
                    (signs[k] * polygon[k - 1] - signs[k - 1] * polygon[k]) / (signs[k] - signs[k - 1])
                )
            kept += [polygon[k]] * bool(signs[k] >= 0)
        yield np.array(kept)


def float_count(nodes, polygon, maps):
    """Corners are barycentric, and `maps` has each node's values at the triangle's corners."""
    if not nodes:
        return 1
    node, *later = nodes
    forms = sum(w.forward(maps[parent]) for parent, w in node.weights.items()) + node.bias.to_floats()[:, 0]
    values, parts = polygon @ forms, [polygon]
    for form in forms.T[(values.min(axis=0) < 0) & (values.max(axis=0) > 0)]:
        parts = [half for part in parts for half in halves(part, form) if len(half) > 2]
    return sum(
        float_count(later, part, maps | {node.name: forms * (part.mean(axis=0) @ forms > 0)})
        for part in parts
    )


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def row(job, answer, seconds, peer=""):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"| {job} | {answer} | {seconds:.2g} | {peak:,} | {peer} |", flush=True)


def count(name, network, samples, halvings, with_peer=False):
    corners = samples[0] + (samples - samples[0]) / 2**halvings
    found, seconds = timed(lambda: exactnn.regions(network, exactnn.triangle(*corners), workers=1).count)
    peer = ""
    if with_peer:
        theirs, their_seconds = timed(
            lambda: float_count(network.nodes[:-1], np.identity(3), {"input": corners})
        )
        peer = f"{theirs:,} regions in {their_seconds:.2g} s"
    answer = f"{found:,} regions, {found / seconds:,.0f} a second"
    row(f"Count, {name}, triangle of size 2^-{halvings}", answer, seconds, peer)


def analyses(name, network, samples):
    triangle, job = exactnn.triangle(*samples), Job(workers=1)
    listed, seconds = timed(lambda: sum(map(len, batches(plans(network, triangle, job)[0], job))))
    row(f"List, {name}", f"{listed:,} regions, {listed / seconds:,.0f} a second", seconds)
    linear, seconds = timed(lambda: exactnn.regions(network, triangle, workers=1).linear_count)
    row(f"Count linear regions, {name}", f"{linear:,} linear regions", seconds)
    top, seconds = timed(
        lambda: float(exactnn.output_range(network[0], triangle, workers=1).outputs[0].max.exact)
    )
    row(f"Range, {name}", f"at most {top:.6f}", seconds)
    claim = f"y0 < {top + 0.01:.6f}"
    row(
        f"Verify {claim}, {name}", *timed(lambda: exactnn.verify(network, claim, triangle, workers=1).verdict)
    )


def instances():
    for folder, _, given in competition.instances(HARD, ["tllverifybench", "reach_prob_density"]):
        if "gcas" not in given["onnx"]:
            outcome = competition.run(folder, given, 20, check=True)
            answer = f"{outcome.verdict} ({outcome.expected} expected)"
            if outcome.verdict == "unsat":
                answer += f", checked in {outcome.check:.2g} s"
            row(
                given["vnnlib"].split("/")[-1], answer, outcome.seconds, f"{outcome.best_cpu} s, as published"
            )


def main():
    small = exactnn.dense([(np.identity(2), 0), (np.ones((1, 2)), 0)])
    _ = exactnn.regions(small, (-1, 1)).count, exactnn.output_range(small, (-1, 1))  # loads the kernel
    print("| Job | Answer | Seconds | Peak MB so far | Peer |\n|---|---|--:|--:|---|")
    network, samples = seeded(pooled, (1, 8, 8))
    count("pooled", network, samples, 0)
    analyses("pooled", network, samples)
    for blocks, small_size, larger_size in (1, 10, 8), (3, 13, 10):
        name, model = f"resnet-{6 * blocks + 2}", seeded(lambda: resnet(blocks), (3, 32, 32))  # noqa: B023
        count(name, *model, small_size, with_peer=True)
        count(name, *model, larger_size)
    if HARD.is_dir():
        instances()


if __name__ == "__main__":
    main()
