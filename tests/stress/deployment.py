"""The difference bound: against a copy with changed weights, and against executions in floats."""

import random
from dataclasses import replace
from fractions import Fraction

from oracles.plain_floats import Machine
from stress.analyses import SERIAL, Analysis
from stress.switches import by_difference_bound

import exactnn
from exactnn.numbers.matrix import Matrix


def changed(r, network):
    """Some weights are pruned, and the others moved a little."""
    size = r.choice([Fraction(1, 1000), Fraction(1, 10)])

    def moved(matrix):
        factors = (0, 1, 1 + size, 1 - size)
        return Matrix.of([[w * r.choices(factors, (1, 5, 5, 5))[0] for w in row] for row in matrix.tolist()])

    nodes = [
        node._replace(weights={name: moved(w) for name, w in node.weights.items()}, bias=moved(node.bias))
        for node in network.nodes
    ]
    return exactnn.Network.from_nodes(network.inputs, nodes)


class Copy(Analysis):
    def __init__(self, r, known):
        super().__init__(r, known)
        self.name, self.seed = "sup error against a changed copy", r.random()

    def applies(self):
        return bool(self.patches) and all(patch.is_bounded for patch in self.patches)

    def ask(self, case):
        self.case = replace(case, other=changed(random.Random(self.seed), case.network))
        with by_difference_bound():
            result = exactnn.error(case.network, self.case.other, case.domain, **SERIAL)
        if result.difference:
            assert (checked := exactnn.check(result, **SERIAL)).valid, checked.text()
        return result.error

    def expected(self):
        """By the exact methods, which `Error` compares with the reference: that is slow on near copies."""
        return exactnn.error(self.case.network, self.case.other, self.case.domain, **SERIAL).exact

    def agrees(self, answer):
        return answer.lower <= self.expected() <= answer.upper


class Floats(Copy):
    """A bound on y0 near its real maximum. No execution at the extreme points may contradict the answer."""

    def __init__(self, r, known):
        super().__init__(r, known)
        self.name, self.arithmetic = "executions in floats", r.choice(["float32", "float16"])
        self.gap = r.choice([Fraction(-1, 8), 0, Fraction(1, 10**4), 1, 1])

    def ask(self, case):
        self.case, outputs = case, exactnn.output_range(case.network, case.domain, **SERIAL).outputs
        self.points = [end.at for own in outputs for end in (own.min, own.max) if end.attained]
        self.bound, name = outputs[0].max.exact + self.gap, "y0" if outputs[1:] else "y"
        try:
            with by_difference_bound():
                claim = f"{name} <= {self.bound}"
                result = exactnn.verify(
                    case.network, claim, case.domain, arithmetic=self.arithmetic, **SERIAL
                )
        except exactnn.UnsupportedError as refusal:
            assert "no bound in floats" in str(refusal) or "bounds on every input" in str(refusal)
            return None
        if result.verdict != "unknown":
            assert (checked := exactnn.check(result, **SERIAL)).verdict == result.verdict, checked.text()
        return result

    def expected(self):
        return "true of some executions"

    def agrees(self, answer):
        r = random.Random(self.seed)
        for point in self.points if answer is not None else ():
            computed = Machine(r, self.arithmetic).run(self.case.network, point)
            worst = max(abs(a - b) for a, b in zip(computed, self.case.network(point)))
            if worst > answer.rounding.upper or (answer.verdict == "proved" and computed[0] > self.bound):
                return False
        return True
