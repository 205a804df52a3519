"""Errors in one variable, against a plain loop over Fractions and against Sollya's `supnorm`.

    python benchmarks/errors.py [square] [million] [exp]

Times are wall seconds on one worker, the best of three, without imports and compilation.
"""

import math
import shutil
import subprocess
import sys
import time
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import exactnn

SQUARE_16 = Path(__file__).resolve().parents[2] / "shared" / "data" / "regions" / "square-16.onnx"


def best_of(runs, function):
    """The result, and the least time."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return result, min(times)


def plain_square_error(steps):
    """x − Σ h^(k)(x)/4^k against x² on [0, 1], knowing that its breakpoints are the multiples of 2^−steps."""

    def network(x):
        total, tooth = x, x
        for k in range(1, steps + 1):
            tooth = 2 * tooth if 2 * tooth < 1 else 2 - 2 * tooth
            total -= tooth / 4**k
        return total

    knots = [(x, network(x)) for x in (Fraction(j, 2**steps) for j in range(2**steps + 1))]
    worst = Fraction(0)
    for (a, left), (b, right) in pairwise(knots):
        slope = (right - left) / (b - a)
        peak = min(max(slope / 2, a), b)
        worst = max(worst, abs(left - a * a), abs(left + slope * (peak - a) - peak * peak))
    return worst


def square():
    network = exactnn.load(SQUARE_16) if SQUARE_16.exists() else exactnn.constructions.square(16)
    ours, seconds = best_of(3, lambda: exactnn.error(network, "x^2", (0, 1), workers=1).exact)
    plain, baseline = best_of(1, lambda: plain_square_error(16))
    assert ours == plain
    print(f"square-16: {ours} in {seconds:.2f} s; plain {baseline:.2f} s ({baseline / seconds:.1f}x)")


def million():
    result = exactnn.error(exactnn.constructions.square(20), "x^2", (0, 1), workers=1)
    assert result.exact == Fraction(1, 4**21)
    print(f"square with 2^20 pieces: {result.exact} in {result.seconds:.2f} s")


def exp():
    knots = [(Fraction(j, 1024), Fraction(math.exp(j / 1024))) for j in range(1025)]
    network = exactnn.shallow(exactnn.activations.through(knots).functions[0].restrict(0, 1))
    ours, seconds = best_of(3, lambda: exactnn.error(network, "exp(x)", (0, 1), digits=13, workers=1).error)
    assert ours.upper - ours.lower <= ours.lower / 2**40
    print(f"1,024-piece interpolant of exp: {ours.text()} in {seconds:.2f} s")
    if not shutil.which("sollya"):
        print("Sollya is not installed, so the comparison is skipped.")
        return
    (lower, upper), sollya_seconds = best_of(3, lambda: sollya_error(knots))
    assert lower <= ours.upper and ours.lower <= upper
    print(f"Sollya: an overlapping enclosure in {sollya_seconds:.2f} s ({sollya_seconds / seconds:.1f}x)")


def sollya_error(knots):
    """One `supnorm` per piece, to 40 bits. The coefficients are dyadic, so Sollya holds them exactly."""
    script = ["display = dyadic!; lower = 0; upper = 0;"]
    for (a, left), (b, right) in pairwise(knots):
        slope = (right - left) / (b - a)
        script.append(
            f"r = supnorm({left - slope * a} + ({slope}) * x, exp(x), [{a}; {b}], absolute, 2^(-40));"
        )
        script.append("lower = max(lower, inf(r)); upper = max(upper, sup(r));")
    script.append("print(lower); print(upper); quit;")
    printed = subprocess.run(["sollya"], input="\n".join(script), capture_output=True, text=True, check=True)
    dyadics = (word.split("b") for word in printed.stdout.split()[-2:])
    return [int(mantissa) * Fraction(2) ** int(exponent) for mantissa, exponent in dyadics]


if __name__ == "__main__":
    for name in sys.argv[1:] or ["square", "million", "exp"]:
        {"square": square, "million": million, "exp": exp}[name]()
