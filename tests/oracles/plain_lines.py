"""A continuous piecewise-linear network along a segment, by its values in fractions at all places that could matter."""

from itertools import combinations, cycle, pairwise

import numpy as np
from flint import fmpq

from exactnn.network.operations import Maximum
from exactnn.numbers.rational import to_fmpq, to_fraction


class PlainLine:
    """`times` ascend from 0 to 1. Between them each node's `arguments` and `values` are affine."""

    def __init__(self, network, p, q):
        self.network, self.times, self.arguments = network, [fmpq(0), fmpq(1)], {}
        self.values = {"input": [np.array([to_fmpq(x) for x in end]) for end in (p, q)]}
        for node in network.nodes:
            bias = node.bias.written.apply([fmpq(1)])
            self.arguments[node.name] = [
                sum((w.written.apply(self.values[parent][k]) for parent, w in node.weights.items()), bias)
                for k in range(len(self.times))
            ]
            self._refine([walls_of(node, z) for z in self.arguments[node.name]])
            self.values[node.name] = [operated(node, z) for z in self.arguments[node.name]]

    def _refine(self, walls):
        places = [
            (cell, share)
            for cell, (left, right) in enumerate(pairwise(walls))
            for share in sorted({fmpq(0)} | {a / (a - b) for a, b in zip(left, right) if a * b < 0})
        ]
        for rows in (self.times, *self.arguments.values(), *self.values.values()):
            rows[:] = [
                *(rows[k] + (rows[k + 1] - rows[k]) * s if s else rows[k] for k, s in places),
                rows[-1],
            ]

    def at(self, rows, t):
        k = max(k for k, time in enumerate(self.times[:-1]) if time <= t)
        return rows[k] + (rows[k + 1] - rows[k]) * ((t - self.times[k]) / (self.times[k + 1] - self.times[k]))

    def breakpoints(self):
        cells = zip(pairwise(self.times), pairwise(self.values["output"]))
        slopes = [list((right - left) / (stop - start)) for (start, stop), (left, right) in cells]
        return [to_fraction(t) for t, (left, right) in zip(self.times[1:], pairwise(slopes)) if left != right]

    def regions(self):
        patterns = [
            [
                state_of(node, sum(self.arguments[node.name][k : k + 2]) / 2)
                for node in self.network.nodes[:-1]
            ]
            for k in range(len(self.times) - 1)
        ]
        return 1 + sum(left != right for left, right in pairwise(patterns))


def walls_of(node, z):
    if isinstance(node.operation, Maximum):
        return [a - b for group in node.operation.groups for a, b in combinations(z[group], 2)]
    functions = cycle(node.operation.functions) if node.operation else ()
    return [value - to_fmpq(knot) for f, value in zip(functions, z) for knot in f.breakpoints]


def operated(node, z):
    return (
        np.array([to_fmpq(y) for y in node.operation([to_fraction(x) for x in z])]) if node.operation else z
    )


def state_of(node, z):
    if isinstance(node.operation, Maximum):
        return [[value == max(z[group]) for value in z[group]] for group in node.operation.groups]
    return [(wall > 0) - (wall < 0) for wall in walls_of(node, z)]
