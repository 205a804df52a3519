"""Polynomial claims, against z3 on each piece."""

from stress import analyses

from exactnn.analysis.extrema.interval_bounds import box_around
from exactnn.network.rectifier import has_jumps


class Polynomial(analyses.Ball):
    """The claim within a ball, written so that it is not known as one."""

    def __init__(self, r, known):
        super().__init__(r, known)
        distance = " + ".join(f"(x{k} - ({c}))*(2*x{k} - ({2 * c}))" for k, c in enumerate(self.centre))
        self.exemption = f"{distance} {'>=' if self.is_open else '>'} {2 * self.square} or "

    def applies(self):
        case = self.known.case
        is_small = all(p.dimension <= 2 and len(p.pieces) <= 20 for p in self.patches)
        return is_small and not has_jumps(case.network) and box_around(case.domain) is not None
