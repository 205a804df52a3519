"""Execution in floats: a bound on all of them, and two definite ones."""

from collections.abc import Sequence
from math import inf

import numpy as np
from flint import arb, ctx, fmpq

from ..network import Network, Piecewise
from ..reading import Array, exact, require
from .forms import Affine, Forms, nearest
from .units import Activations, lines_of

TYPES = {"float32": (24, 127), "float16": (11, 15)}  # bits of precision, and the largest exponent
ORDERS = ("first to last", "last to first")
_UP = 1 + 2.0**-21
Paths = tuple[Array, Array]  # sums of products of magnitudes: as they are, and each raised to at least 1


def require_plain(units: Activations) -> None:
    """Each is a clipping, or two lines through 0."""
    for lines in map(lines_of, units.functions):
        is_clip = all(slope == 0 or (slope, intercept) == (1, 0) for slope, intercept in lines)
        is_plain = is_clip or not any(intercept for _, intercept in lines)
        require(is_plain and units.is_continuous, "A unit has no bound in floats.")


class Rounding:
    """`affine[k]` is the argument of node k, and so of parent k + 1; parent 0 is the input."""

    def __init__(self, name: str, affine: Sequence[Affine], linear: Sequence[bool]) -> None:
        bits, exponent = TYPES[name]
        self.unit, self.smallest = 2.0**-bits * (1 + 2.0**-10), 2.0 ** (1 - exponent)
        self.largest, self.affine = 2.0**exponent * (2 - 2.0 ** (1 - bits)), affine
        self.counts, self.depths = list[int](), list[int]()
        for own in affine:
            before = [p - 1 for p in own.blocks if p and linear[p - 1]]
            self.counts.append(own.terms * (1 + bool(before)) + 2 + sum(self.counts[k] for k in before))
            self.depths.append(1 + max((self.depths[k] for k in before), default=0))
        self.raised = [
            {p: block.changed(lambda w: np.maximum(np.abs(w), 1)) for p, block in own.blocks.items()}
            for own in affine
        ]
        self.growths = [*map(self._growth, self.counts)]

    def _growth(self, count: int) -> float:
        if count * self.unit > 200:
            return inf
        with ctx.workprec(128):
            excess = ((1 + arb(self.unit)) ** count - 1).upper()
        return float(excess) * _UP

    def _finite(self, error: Array, size: Array) -> Array:
        return np.where(size * _UP < self.largest, error * _UP, inf)

    def of_input(self, x: Forms) -> Array:
        return self._finite(self.unit * x.size + self.smallest, x.size)

    def paths(self, k: int, parents: Sequence[Paths]) -> Paths:
        size = np.zeros((len(parents[0][0]), 1)) + np.abs(self.affine[k].bias)
        ceiling = np.maximum(size, 1)
        for p, block in self.affine[k].blocks.items():
            size = size + block.magnitude_times(parents[p][0])
            ceiling = ceiling + self.raised[k][p](parents[p][1])
        return size * _UP, ceiling * _UP

    def of_sum(self, k: int, paths: Paths) -> Array:
        (size, ceiling), growth, lost = paths, self.growths[k], (3 * self.depths[k] + 2) * self.smallest
        return self._finite(
            growth * size + (1 + growth) * lost * ceiling, (1 + growth) * (1 + lost) * ceiling
        )

    def of_units(self, units: Activations, z: Forms, value: Forms) -> Array:
        if units.lines <= {(0, 0), (1, 0), (-1, 0)}:
            return np.zeros(1)
        growth, steepest = self._growth(3), np.max([np.abs(piece[2]) for piece in units.table.pieces], 0)
        size = np.maximum(steepest * np.maximum(z.size, 1), value.size) * (1 + growth)
        return self._finite(growth * value.size + 2 * self.smallest * (1 + z.size), size)


@np.errstate(all="ignore")
def executed(network: Network, point: Sequence[fmpq], name: str, order: str) -> list[fmpq]:
    """In NumPy's scalars of the type. Each sum is in the order of its variables and then the bias, or reversed."""

    def rounded(value: fmpq) -> Array:
        return np.array(nearest(value)).astype(name)[()]

    values = [rounded(fmpq(1)), *map(rounded, point)]
    for node in network.nodes:
        sums = []
        for form in node.arguments:
            variables = sorted(form, key=lambda k: k or inf, reverse=order != ORDERS[0])
            sums.append(sum((rounded(form[k]) * values[k] for k in variables), rounded(fmpq())))
        require(np.isfinite(sums).all(), "The execution overflows.")
        require(node.operation in ("activation", "max", "output"), "A unit has no bound in floats.")
        if node.functions:
            require_plain(Activations(node))
        for function, z in zip(node.functions, sums):
            lines = lines_of(function)
            assert isinstance(function, Piecewise)
            slope, intercept = lines[sum(x < exact(float(z)) for x in function.breakpoints)]
            values.append(rounded(slope) * z + rounded(intercept))
        values += [max(sums[group]) for group in node.groups]
    require(np.isfinite(values).all(), "The execution overflows.")
    return [exact(float(y)) for y in sums]
