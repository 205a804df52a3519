"""Radii and Lipschitz constants beside big-M programs in floats on HiGHS, on one thread.

python benchmarks/milp.py

The programs have interval bounds, and a binary variable only for units that those leave open. For a radius they are
given a box about twice as wide as the answer, which exactnn is not. They stop after nine seconds, and exactnn on the
two hardest questions within half of that. A time under a second is the least of three.
"""

import os
import time
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path

os.environ |= {"EXACTNN_COMPILE": "always", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import highspy
import numpy as np

import exactnn

MODELS = Path(__file__).resolve().parents[2] / "shared" / "data" / "models"
LIMIT = 9  # seconds


class Program:
    """Variables with their bounds, as arrays of HiGHS's expressions."""

    def __init__(self, network, lower, upper):
        highspy.Highs.resetGlobalScheduler(True)  # or it refuses another number of threads
        self.highs = highspy.Highs()
        self.highs.silent()
        for name, value in (("threads", 1), ("time_limit", float(LIMIT)), ("mip_rel_gap", 1e-6)):
            self.highs.setOptionValue(name, value)
        self.weights = [next(iter(node.weights.values())).to_floats() for node in network.nodes]
        biases = [node.bias.to_floats()[:, 0] for node in network.nodes]
        self.inputs, self.switches = self.variables(lower, upper), []
        values = self.inputs, lower, upper
        for weights, bias in zip(self.weights[:-1], biases):
            values = self.rectified(*self.mapped(weights, bias, *values))
        self.outputs, *_ = self.mapped(self.weights[-1], biases[-1], *values)

    def variables(self, lower, upper):
        return [self.highs.addVariable(low, high) for low, high in zip(lower, upper)]

    def mapped(self, weights, bias, values, lower, upper):
        centre, reach = weights @ (lower + upper) / 2 + bias, abs(weights) @ (upper - lower) / 2
        images = self.variables(centre - reach, centre + reach)
        for image, row, constant in zip(images, weights.tolist(), bias.tolist()):
            self.highs.addConstr(
                self.highs.qsum(w * v for w, v in zip(row, values) if abs(w) > 1e-9) - image == -constant
            )
        return images, centre - reach, centre + reach

    def rectified(self, arguments, lower, upper):
        switches = [
            self.highs.addBinary() if low < 0 < high else int(high > 0) for low, high in zip(lower, upper)
        ]
        self.switches.append(switches)
        values, least, most = self.gated(arguments, lower, upper, switches)
        for value, argument, switch in zip(values, arguments, switches):
            if not isinstance(switch, int):
                self.highs.addConstrs(value >= 0, value >= argument)
        return values, np.maximum(least, 0), most

    def gated(self, values, lower, upper, switches):
        """Each value times its switch."""
        is_open = np.array([not isinstance(switch, int) for switch in switches])
        is_on = np.array([isinstance(switch, int) and switch == 1 for switch in switches])
        least, most = (
            np.where(is_open, pick(end, 0), end * is_on)
            for pick, end in ((np.minimum, lower), (np.maximum, upper))
        )
        products = self.variables(least, most)
        for product, value, switch, low, high in zip(
            products, values, switches, lower.tolist(), upper.tolist()
        ):
            if not isinstance(switch, int):
                self.highs.addConstrs(product <= high * switch, product >= low * switch)
                self.highs.addConstrs(
                    product <= value - low * (1 - switch), product >= value - high * (1 - switch)
                )
            elif switch:
                self.highs.addConstr(product == value)
        return products, least, most

    def maximum(self, objective):
        """The best value found, and the bound."""
        self.highs.maximize(objective)
        info = self.highs.getInfo()
        found = info.objective_function_value if info.primal_solution_status == 2 else -np.inf
        return found, info.mip_dual_bound if info.mip_node_count >= 0 else found


def milp_lipschitz(network, centre, width):
    program = Program(network, centre - float(width), centre + float(width))
    row = program.weights[-1][0]
    adjoints = program.variables(row, row), row, row
    for weights, switches in zip(program.weights[-2::-1], program.switches[::-1]):
        adjoints = program.mapped(weights.T, np.zeros(weights.shape[1]), *program.gated(*adjoints, switches))
    positive, *_ = program.rectified(*adjoints)
    return program.maximum(program.highs.qsum(2 * p - g for p, g in zip(positive, adjoints[0])))


def milp_radius(network, centre, norm, width):
    """For two classes."""
    program, own = Program(network, centre - width, centre + width), int(np.argmax(network(centre)))
    highs, sizes = program.highs, program.variables([0] * len(centre), [width] * len(centre))
    sizes = sizes[:1] * len(sizes) if norm == "inf" else sizes
    for x, c, size in zip(program.inputs, centre.tolist(), sizes):
        highs.addConstrs(size >= x - c, size >= c - x)
    highs.addConstr(program.outputs[1 - own] >= program.outputs[own])
    found, bound = program.maximum(-highs.qsum(sizes[:1] if norm == "inf" else sizes))
    return -bound, -found


def lipschitz_question(network, centre, width, timeout=None):
    box = [(Fraction(c) - Fraction(width), Fraction(c) + Fraction(width)) for c in centre.tolist()]
    ours = partial(exactnn.lipschitz, network, box, output=0, workers=1, timeout=timeout)
    return ours, partial(milp_lipschitz, network, centre, Fraction(width))


def radius_question(network, centre, norm, width):
    ours = partial(exactnn.radius, network, [*map(Fraction, centre.tolist())], norm=norm, workers=1)
    return ours, width and partial(milp_radius, network, centre, norm, width)


def seeded():
    random, sizes = np.random.default_rng(0), (20, 16, 16, 2)
    layers = [(random.normal(size=(m, n)) / n**0.5, random.normal(size=m) / 10) for n, m in pairwise(sizes)]
    network, centre = exactnn.dense([(w.astype("f4"), b.astype("f4")) for w, b in layers]), np.full(20, 0.5)
    yield "Gaussian 20-16x2-2, Lipschitz within 0.05", lipschitz_question(network, centre, "0.05")
    yield "Gaussian 20-16x2-2, radius, inf", radius_question(network, centre, "inf", 0.25)


def trained():
    wide, narrow, digits = (
        exactnn.load(MODELS / f"{name}.onnx") for name in ("tabular-30", "tabular-10", "digits-64")
    )
    point, digit = (
        np.load(MODELS / f"{name}-point.npy").astype(float).ravel() for name in ("tabular-30", "digits-64")
    )
    yield "tabular-30, Lipschitz within 0.05", lipschitz_question(wide, point, "0.05")
    yield "tabular-30, radius, inf", radius_question(wide, point, "inf", 0.1)
    yield "tabular-30, radius, 1", radius_question(wide, point, "1", 1.0)
    yield "tabular-30, radius, 2", radius_question(wide, point, "2", None)
    yield "tabular-10, Lipschitz within 0.05", lipschitz_question(narrow, point[:10], "0.05")
    yield "tabular-10, Lipschitz on the cube", lipschitz_question(narrow, np.full(10, 0.5), "0.5", 2.5)
    yield "digits-64, Lipschitz within 0.1", lipschitz_question(digits, digit, "0.1", 4)


def timed(work, *arguments, **keywords):
    times = []
    while len(times) < 3 and min(times, default=0) < 1:
        started = time.perf_counter()
        result = work(*arguments, **keywords)
        times.append(time.perf_counter() - started)
    return result, min(times)


def ends_text(lower, upper):
    return (
        f"{float(upper):.7g}"
        if upper - lower <= 2e-6 * upper
        else f"[{float(lower):.5g}, {float(upper):.5g}]"
    )


def main():
    for _, (ours, _) in seeded():
        ours()  # for the imports
    print(
        "| Question | exactnn | s | Writing and checking, s | MILP | s | Ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for name, (ours, theirs) in [*seeded(), *(trained() if MODELS.exists() else ())]:
        result, seconds = timed(ours)
        checked, checking = timed(exactnn.check, result, workers=1)
        assert checked.valid, checked.text()
        value = result.radius if "radius" in name else result.lipschitz
        cells = [name, ends_text(value.lower, value.upper), f"{seconds:.3f}", f"{checking:.2f}", "", "", ""]
        if theirs:
            (lower, upper), peer = timed(theirs)
            assert lower <= value.upper * 1.0001 and value.lower <= upper * 1.0001, (name, lower, upper)
            cells[4:] = ends_text(lower, upper), f"{peer:.3f}", f"{seconds / peer:.2f}"
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
