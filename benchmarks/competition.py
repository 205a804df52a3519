"""Competition instances beside their published times, on one core.

python benchmarks/competition.py FOLDER [SET[:ROW,ROW…] …] [--timeout 20] [--check]

FOLDER has a subfolder for each set, with an expected.csv of the columns onnx, vnnlib, expected, best_seconds and
best_cpu_seconds. Rows count from 0. Times include reading the model and the property.
"""

import argparse
import csv
import math
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

os.environ.setdefault("OMP_NUM_THREADS", "1")

import exactnn
from exactnn.verification.verify import Verification

VERDICTS = {"proved": "unsat", "refuted": "sat", "unknown": "unknown"}


class Outcome(NamedTuple):
    expected: str
    verdict: str
    seconds: float
    best: float
    best_cpu: float
    method: str
    check: float = math.nan  # infinite if the evidence was rejected


def instances(folder: Path, filters: list[str]) -> Iterator[tuple[Path, int, dict[str, str]]]:
    for chosen in filters or sorted(path.parent.name for path in folder.glob("*/expected.csv")):
        name, _, numbers = chosen.partition(":")
        rows = list(csv.DictReader((folder / name / "expected.csv").read_text().splitlines()))
        for number in map(int, numbers.split(",")) if numbers else range(len(rows)):
            yield folder / name, number, rows[number]


def run(folder: Path, row: dict[str, str], timeout: float, check: bool) -> Outcome:
    published = float(row["best_seconds"]), float(row["best_cpu_seconds"] or "inf")
    started = time.perf_counter()
    try:
        result = exactnn.verify(
            folder / row["onnx"], folder / row["vnnlib"], certify=check, timeout=timeout, workers=1
        )
    except exactnn.ExactnnError as error:
        return Outcome(row["expected"], "refused", time.perf_counter() - started, *published, str(error)[:70])
    seconds = time.perf_counter() - started
    outcome = Outcome(row["expected"], VERDICTS[result.verdict], seconds, *published, result.method)
    return outcome._replace(check=check_seconds(result)) if check and result.verdict == "proved" else outcome


def check_seconds(result: Verification) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            result.save(path := Path(scratch) / "proof.json")
            started = time.perf_counter()
            return time.perf_counter() - started if exactnn.check(path, workers=1).valid else math.inf
        except exactnn.ExactnnError as error:
            print(f"  {error}")
            return math.inf


def summarise(outcomes: list[Outcome], timeout: float) -> None:
    decided = [each for each in outcomes if each.verdict in ("sat", "unsat")]
    both = [each for each in decided if each.best_cpu < math.inf]
    ours, theirs = sum(each.seconds for each in both), sum(each.best_cpu for each in both)
    print(f"wrong: {sum(each.verdict != each.expected for each in decided)} (target 0)")
    print(f"refused: {sum(each.verdict == 'refused' for each in outcomes)} (target 0)")
    print(f"decided: {len(decided)} of {len(outcomes)} (target {sum(e.best <= timeout for e in outcomes)})")
    share = ours / theirs if theirs else math.nan
    print(f"beside the fastest CPU tool: {ours:.1f} s of {theirs:.1f} s = {share:.3f} (target 0.25)")
    if checked := [each for each in decided if not math.isnan(each.check)]:
        worst = max(each.check / each.seconds for each in checked)
        total = sum(each.check for each in checked) / sum(each.seconds for each in checked)
        print(f"rejected: {sum(each.check == math.inf for each in checked)} of {len(checked)} (target 0)")
        print(f"check over search: {worst:.2f} at worst, {total:.2f} in total (target 5)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("filters", nargs="*")
    parser.add_argument("--timeout", type=float, default=20)
    parser.add_argument("--check", action="store_true", help="record each proof, and time its check")
    options, outcomes = parser.parse_args(), []
    print(
        f"{'instance':24}{'expected':9}{'ours':9}{'seconds':>8}{'check':>8}{'best':>8}{'best CPU':>9}  method"
    )
    for folder, number, row in instances(options.folder, options.filters):
        outcomes.append(each := run(folder, row, options.timeout, options.check))
        times = f"{each.seconds:8.2f}{each.check:8.2f}{each.best:8.2f}{each.best_cpu:9.2f}"
        name = f"{folder.name}:{number}"
        print(f"{name:24}{each.expected:9}{each.verdict:9}{times}  {each.method}", flush=True)
    summarise(outcomes, options.timeout)


if __name__ == "__main__":
    main()
