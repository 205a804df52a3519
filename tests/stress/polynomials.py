"""Polynomial claims, against z3 on each piece; and claims on a tanh of an output, against its range."""

import math
from unittest import mock

from stress import analyses
from stress.switches import by_cells

import exactnn
from exactnn.analysis.extrema.interval_bounds import box_around
from exactnn.engine import has_box
from exactnn.network.rectifier import has_jumps


class Polynomial(analyses.Ball):
    """The claim within a ball, written so that it is not known as one."""

    def __init__(self, r, known):
        super().__init__(r, known)
        distance = " + ".join(f"(x{k} - ({c}))*(2*x{k} - ({2 * c}))" for k, c in enumerate(self.centre))
        self.exemption = f"{distance} {'>=' if self.is_open else '>'} {2 * self.square} or "

    def ask(self, case):
        """Branch and bound needs a margin and a box, and is only switched on here. Simplices decide the rest."""
        try:
            with mock.patch.dict(analyses.SERIAL, timeout=2):  # on a tight claim it may never end
                return super().ask(case)
        except exactnn.UnsupportedError as refusal:
            assert "verdict is unknown" in str(refusal) or not all(map(has_box, case.domain.parts))
        with by_cells():
            return super().ask(case)

    def applies(self):
        case = self.known.case
        is_small = all(p.dimension <= 2 and len(p.pieces) <= 20 for p in self.patches)
        return is_small and not has_jumps(case.network) and box_around(case.domain) is not None


class Squashed(analyses.Analysis):
    """tanh((y0 − sup y0)/size) + 1, of which the supremum is 1, against a level on either side of that."""

    def __init__(self, r, known):
        super().__init__(r, known)
        self.level = r.choice(["0.99", "1.01"])

    def applies(self):
        case = self.known.case
        has_boxes = all(part.corners is None and has_box(part) for part in case.domain.parts)
        if not (self.patches and has_boxes) or has_jumps(case.network):
            return False
        # Doubles must be able to tell the level from the supremum.
        weights = (
            w.nearest_values for node in case.network.nodes for w in (node.bias, *node.weights.values())
        )
        ends = (end for part in case.domain.parts for own in part.bounds for end in own if end)
        return all(1e-3 < abs(value) < 1e3 for values in (*weights, ends) for value in values)

    def ask(self, case):
        (below, _), (top, _) = self.known.extremes[0]
        x = exactnn.Signal.input(case.network.inputs)
        gap = (case.network.of(x)[0] - top) / math.ceil(abs(top) + abs(below) + 1)
        network = exactnn.Network(x, gap.apply(exactnn.activations.smooth("tanh")) + 1)
        result = exactnn.verify(network, f"y <= {self.level}", case.domain, certify=True, **analyses.SERIAL)
        analyses.confirm(result)
        return result.verdict

    def expected(self):
        return "proved" if self.level == "1.01" else "refuted"
