"""Values found without listing, and the time to check certificates of values, on one thread.

python benchmarks/values.py
"""

import time

from common import DATA, gaussian

import exactnn
from exactnn.constructions import sawtooth

FILE = DATA / "regions" / "random-2-64x4-1.onnx"
MODEL = FILE if FILE.exists() else gaussian(FILE.stem)
QUESTIONS = {
    "pieces of sawtooth(1000)": lambda: exactnn.pieces(sawtooth(1000), (0, 1), workers=1),
    "range of sawtooth(100)": lambda: exactnn.output_range(sawtooth(100), (0, 1), workers=1),
    "Lipschitz constant of sawtooth(100)": lambda: exactnn.lipschitz(sawtooth(100), (0, 1), workers=1),
    "L1 error of sawtooth(30) against 1/2": lambda: exactnn.error(sawtooth(30), "1/2", (0, 1), norm="l1"),
    "regions of random-2-64x4-1": lambda: exactnn.regions(MODEL, (-1, 1), workers=1).summary(),
    "its range": lambda: exactnn.output_range(MODEL, (-1, 1), workers=1),
    "its Lipschitz constant": lambda: exactnn.lipschitz(MODEL, (-1, 1), workers=1),
}


def timed(work, *arguments, **keywords):
    started = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - started


def main():
    print("| Question | Search, s | Writing and checking, s |\n|---|--:|--:|")
    for name, ask in QUESTIONS.items():
        ask()  # loads the kernel
        result, search = timed(ask)
        checked, check = timed(exactnn.check, result, workers=1)
        assert checked.valid, checked.text()
        print(f"| {name} | {search:.2g} | {check:.2g} |", flush=True)


if __name__ == "__main__":
    main()
