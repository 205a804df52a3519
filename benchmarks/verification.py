"""Times `verify` on ACAS Xu and the competition sets, beside Marabou and nnenum's recorded times.

    python benchmarks/verification.py [SET ...] [--every N] [--limit SECONDS] [--no-marabou]

Each instance runs alone on one core. Times are seconds, with file reading and without imports or
compilation; nnenum's, recorded on another machine, include its imports. The exit status is 1 if
one of our verdicts contradicts the published one. Without ../shared/data, seeded networks of ACAS Xu's
shape stand in, with bounds a hundredth above and below their true maxima.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from common import DATA, layers

import exactnn

WORDS = {"proved": "unsat", "refuted": "sat", "holds": "unsat", "violated": "sat"}

# In a process of its own, since Marabou can overrun its limit or abort.
MARABOU = """
import json, sys, time
from maraboupy import Marabou
started = time.process_time()
options = Marabou.createOptions(verbosity=0, timeoutInSeconds=int(sys.argv[3]))
network = Marabou.read_onnx(sys.argv[1])
answer = network.solve(options=options, verbose=False, propertyFilename=sys.argv[2])[0]
print("\\n" + json.dumps([answer, time.process_time() - started]))
"""


class Run(NamedTuple):
    answer: str
    seconds: float

    def cell(self, expected: str) -> str:
        wrong = self.answer in ("sat", "unsat") and self.answer != expected
        return f"{self.answer + '!' * wrong:>8} {self.seconds:7.2f}"


def ours(network: Path, spec: Path, limit: int) -> Run:
    started = time.perf_counter()  # with a time limit the work is in a child, whose CPU time is not ours
    verdict = exactnn.verify(network, spec, timeout=limit, workers=1).verdict
    return Run(WORDS.get(verdict, "timeout"), time.perf_counter() - started)


def marabou(network: Path, spec: Path, limit: int) -> Run:
    command = [sys.executable, "-c", MARABOU, str(network), str(spec), str(limit)]
    try:
        finished = subprocess.run(command, capture_output=True, text=True, timeout=limit + 20)
    except subprocess.TimeoutExpired:
        return Run("timeout", limit)
    if finished.returncode:
        return Run("error", 0.0)
    answer, seconds = json.loads(finished.stdout.splitlines()[-1])
    return Run(answer.lower(), seconds)


def rows_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def measure(folder: Path, every: int, limit: int, with_marabou: bool) -> bool:
    """Print a line for each instance, and totals. Returns whether none of our verdicts is wrong."""
    recorded = {(row["onnx"], row["vnnlib"]): row for row in rows_of(folder / "nnenum_times.csv")}
    tools = ["exactnn", *["Marabou"] * with_marabou, *["nnenum"] * bool(recorded)]
    print(f"\n{folder.name:60} expected", *(f"{tool:>16}" for tool in tools))
    rows, table = rows_of(folder / "expected.csv")[::every], []
    for row in rows:
        files = folder / row["onnx"], folder / row["vnnlib"]
        runs = [ours(*files, limit), *([marabou(*files, limit)] if with_marabou else [])]
        if known := recorded.get((row["onnx"], row["vnnlib"])):
            runs.append(Run(WORDS.get(known["result"], "timeout"), float(known["cpu_seconds"])))
        table.append(runs)
        name = f"{files[0].stem[-28:]} {files[1].stem[-31:]}"
        print(f"{name:60} {row['expected']:>8}", *(run.cell(row["expected"]) for run in runs), flush=True)
    for tool, runs in zip(tools, map(list, zip(*table))):
        right = sum(run.answer == row["expected"] for run, row in zip(runs, rows))
        total, slowest = sum(run.seconds for run in runs), max(run.seconds for run in runs)
        print(f"{tool}: {right} of {len(rows)} as published, {total:.2f} s in all, {slowest:.2f} s at most")
    return all(runs[0].answer in (row["expected"], "timeout") for runs, row in zip(table, rows))


def seeded(folder: Path) -> Path:
    """The expected verdicts come from the exact ranges."""
    folder.mkdir()
    rows = ["onnx,vnnlib,expected"]
    names = "".join(f"(declare-const {letter}_{k} Real)" for letter in "XY" for k in range(5))
    box = "".join(f"(assert (>= X_{k} 0)) (assert (<= X_{k} 0.3))" for k in range(5))
    for depth in (4, 5, 6):
        exactnn.save(network := exactnn.dense(layers(5, *[50] * depth, 5)), folder / f"5-50x{depth}.onnx")
        top = float(exactnn.output_range(network, (0, 0.3), output=0).outputs[0].max)
        for expected, level in (("unsat", top + 0.01), ("sat", top - 0.01)):
            (folder / f"{depth}-{expected}.vnnlib").write_text(f"{names}{box}(assert (>= Y_0 {level:.6f}))")
            rows.append(f"5-50x{depth}.onnx,{depth}-{expected}.vnnlib,{expected}")
    (folder / "expected.csv").write_text("\n".join(rows))
    return folder


def warm_up(folder: Path) -> None:
    """Imports, and the compiled kernel."""
    import highspy  # noqa: F401
    import scipy.sparse  # noqa: F401

    row = rows_of(folder / "expected.csv")[0]
    exactnn.verify(folder / row["onnx"], folder / row["vnnlib"], workers=1)


def main(scratch: Path) -> int:
    paths = [*DATA.glob("acasxu/expected.csv"), *sorted(DATA.glob("competition/*/expected.csv"))]
    folders = {path.parent.name: path.parent for path in paths}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"of {', '.join(folders)}; by default all")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth instance")
    parser.add_argument("--limit", type=int, default=60, help="seconds for each instance and tool")
    parser.add_argument("--no-marabou", action="store_true")
    arguments = parser.parse_args()
    folders = folders or {"seeded": seeded(scratch / "seeded")}
    if unknown := set(arguments.sets) - set(folders):
        parser.error(f"there is no set {', '.join(unknown)}")
    with_marabou = not arguments.no_marabou and find_spec("maraboupy") is not None
    warm_up(next(iter(folders.values())))
    sound = [
        measure(folders[name], arguments.every, arguments.limit, with_marabou)
        for name in arguments.sets or folders
    ]
    return int(not all(sound))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
