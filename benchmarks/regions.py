"""Counting regions on one thread, beside the floating-point peers.

    python benchmarks/regions.py

Our time is the best of five wall times of `exactnn.regions(...).count` on a freshly read network, so it
includes lowering. regioncam runs here. The other peers' times were recorded on another machine, and are
scaled by how regioncam's time here compares with its time there. Without ../shared/data, the networks are
seeded ones of the same shapes, and regioncam is the only peer.
"""

import csv

from common import DATA, best_time, gaussian
from common import regioncam as count_by_regioncam

import numpy as np

import exactnn
from exactnn.engine.enumeration.count import count_cells
from exactnn.engine.enumeration.planning import plans
from exactnn.runtime.job import Job

FOLDER = DATA / "regions"
YARDSTICK, ITS_SECONDS = "random-2-64x4-1", 0.35
FASTEST_PEERS = {
    "random-784-256x3-10": ("SyReNN", 0.0024),
    "random-1-100x10-1": ("SyReNN", 0.0048),
    "random-2-32x3-1": ("SyReNN", 0.013),
    "random-2-64x4-1": ("SyReNN", 0.17),
    "random-2-128x4-1": ("SyReNN", 1.9),
    "random-3-20x3-1": ("edge subdivision", 0.20),
    "random-4-16x3-1": ("edge subdivision", 1.7),
    "random-5-16x2-1": ("edge subdivision", 1.3),
    "random-8-10x2-1": ("edge subdivision", 7.2),
    "tent-20": ("regioncam", 4.5),
}


def load(name):
    if FOLDER.is_dir():
        return exactnn.load(FOLDER / f"{name}.onnx")
    return gaussian(name) if name != "tent-20" else exactnn.constructions.sawtooth(20, unit_interval=True)


def line_ends():
    if FOLDER.is_dir():
        return [np.load(FOLDER / f"line-{end}.npy") for end in ("from", "to")]
    return np.random.default_rng(0).random((2, 784), np.float32)


def ours(name, domain):
    ends = line_ends()

    def count(network):
        if name == "tent-20":  # walk all its cells; `regions` would count a sawtooth without listing
            return count_cells(plans(network, exactnn.domain(domain, inputs=1), Job()), Job(workers=1))[0]
        return exactnn.regions(network, domain or exactnn.segment(*ends), workers=1).count

    return best_time(count, 5, lambda: [load(name)])


def regioncam(name, domain):
    """Its count and time, where it can do the job."""
    network = load(name)
    if network.inputs > 2 and domain:
        return None
    ends = np.float32([[float(end)] for end in domain.split(":")] if domain else line_ends())
    return count_by_regioncam(network, None if network.inputs == 2 else ends)


def twin(name):
    """A network of the same shape with Gaussian weights."""
    network, r = load(name), np.random.default_rng(0)
    shapes = [weights.shape for node in network.nodes for weights in node.weights.values()]
    return exactnn.dense([(r.normal(0, (2 / n) ** 0.5, (m, n)), r.normal(0, 0.1, m)) for m, n in shapes])


def main():
    domains = dict.fromkeys(FASTEST_PEERS, "-1:1") | {"random-784-256x3-10": None, "tent-20": "0:1"}
    ours("random-2-32x3-1", "-1:1")
    yardstick = FOLDER.is_dir() and regioncam(YARDSTICK, "-1:1")
    scale = yardstick[1] / ITS_SECONDS if yardstick else np.inf
    print(f"Calibration: this machine takes {scale:.2f} times as long.\n" * bool(yardstick))
    print("| Network | Regions | exactnn, s | regioncam, s | Fastest peer, calibrated s | Peer / exactnn |")
    print("|---|--:|--:|--:|---|--:|")
    for name, (peer, recorded) in FASTEST_PEERS.items():
        (count, seconds), theirs = ours(name, domains[name]), regioncam(name, domains[name])
        fastest = min(recorded * scale, theirs[1] if theirs else np.inf)
        here = (
            f"{theirs[1]:.3g}" + (f" (counts {theirs[0]:,})" if theirs[0] != count else "") if theirs else ""
        )
        calibrated = f"{recorded * scale:.3g} ({peer})" * bool(yardstick)
        ratio = f"{fastest / seconds:.1f}" if fastest < np.inf else ""
        print(f"| {name} | {count:,} | {seconds:.3g} | {here} | {calibrated} | {ratio} |", flush=True)
    if FOLDER.is_dir():
        degenerate()


def degenerate():
    rows = csv.DictReader((FOLDER / "expected.csv").read_text().splitlines())
    domains = {row["network"][:-5]: row["domain"] for row in rows}
    print(
        "\n| Degenerate network | Regions | exactnn, s | regioncam counts | Per region, against Gaussian weights |"
    )
    print("|---|--:|--:|--:|--:|")
    for name in [name for name in domains if name not in FASTEST_PEERS]:
        (count, seconds), theirs = ours(name, domains[name]), regioncam(name, domains[name])
        usual = best_time(lambda n: exactnn.regions(n, "-1:1", workers=1).count, 5, lambda n=name: [twin(n)])
        ratio = seconds / count / (usual[1] / usual[0])
        print(f"| {name} | {count:,} | {seconds:.3g} | {f'{theirs[0]:,}' if theirs else ''} | {ratio:.2g} |")


if __name__ == "__main__":
    main()
