"""More workers, and a count of more than 10^8 regions.

    python benchmarks/scale.py

Each job is one `exactnn` command. The time is the `seconds` that it reports, and the memory its process's peak.
"""

import json
import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

from commands import as_command
from common import layers

import exactnn


def run(*arguments):
    _, memory, printed = as_command([*arguments, "--json"], os.environ | {"EXACTNN_COMPILE": "always"})
    result = json.loads(printed)
    return result.pop("seconds"), memory, result


def on_cluster(*arguments):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        return [run(*arguments, "--scheduler", cluster.scheduler_address) for _ in range(2)][-1]


def main(folder):
    def saved(*sizes):
        exactnn.save(exactnn.dense(layers(*sizes)), path := folder / f"{len(os.listdir(folder))}.json")
        return path

    jobs = {
        "regions, Gaussian 4-32x4": ("regions", saved(4, *[32] * 4, 1), "--domain=-1:1"),
        "range, Gaussian 5-48x5": ("range", saved(5, *[48] * 5, 1), "--domain=-1:1"),
    }
    print("| Job | 1 worker, s | 2 threads, s | Speed-up | 2 Dask workers, s |\n|---|--:|--:|--:|--:|")
    for name, job in jobs.items():
        (one, _, expected), (two, _, result) = (run(*job, "--workers", count) for count in (1, 2))
        remote, _, remote_result = on_cluster(*job) if find_spec("distributed") else (float("nan"), 0, result)
        assert expected == result == remote_result
        print(f"| {name} | {one:.1f} | {two:.1f} | {one / two:.2f} | {remote:.1f} |", flush=True)
    print("\n| Gaussian network on [-1, 1]^4 | Regions | Seconds | Peak MB |\n|---|--:|--:|--:|")
    for width in (16, 32, 64):
        seconds, memory, result = run("regions", saved(4, *[width] * 4, 1), "--domain=-1:1")
        print(
            f"| 4-{width}x4 | {result['activation_regions']:,} | {seconds:.3g} | {memory:.0f} |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
