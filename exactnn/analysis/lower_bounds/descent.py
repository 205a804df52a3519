"""Lines with a small L1 error, by descent in floats. Nothing here is trusted."""

from itertools import pairwise

import numpy as np
from flint import fmpq

from exactnn.analysis.lower_bounds.fitting import Segment, simplest
from exactnn.analysis.lower_bounds.line_profiles import Curve, Polyline, middle, sag_of
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.job import Job

_NODES = 32  # of the quadrature on each piece
_STEPS = 400


class MeanFit:
    """Local minima of the L1 error, in floats: on [0, 1], with the chord taken out, in units of the sag."""

    def __init__(self, curve: Polyline | Curve, pieces: int, job: Job) -> None:
        self.curve, self.job = curve, job
        self.low, self.length = curve.knots[0], curve.knots[-1] - curve.knots[0]
        first, last = (middle(curve.enclosure(x)) for x in (curve.knots[0], curve.knots[-1]))
        self.height, self.rise, self.unit = first, last - first, sag_of(curve)
        count = 2 ** min(17, max(12, (32 * pieces).bit_length()))
        ends = [fmpq(k, 8 * count * 2**n) for n in range(20) for k in (4, 5, 6, 7)]  # for a singularity there
        knots = [(x - self.low) / self.length for x in curve.knots[:count]]
        ts = {*(fmpq(k, count) for k in range(count + 1)), *ends, *(1 - t for t in ends), *knots}
        self.ts = np.unique([float(t) for t in ts])
        self.ys = np.array([self._value(to_fmpq(t)) for t in self.ts.tolist()])
        self.slopes = np.diff(self.ys) / np.diff(self.ts)

    def _value(self, t: fmpq) -> float:
        self.job.check_time()
        value = self.curve.enclosure(self.low + self.length * t)
        return float((value - self.height - self.rise * t) / self.unit)

    def knots(self, pieces: int) -> Array:
        """With the density |f''|^(1/3), which is best in the limit."""
        widths = np.diff(self.ts)
        shares = np.cbrt(np.abs(np.diff(self.slopes)) * ((widths[1:] + widths[:-1]) / 2) ** 2)
        shares = np.concatenate([shares[:1] / 2, shares, shares[-1:] / 2])
        places = np.concatenate([[0], (self.ts[1:] + self.ts[:-1]) / 2, [1]])
        sums = np.concatenate([[0], np.cumsum(shares)])
        sums = sums + places * (sums[-1] or 1) * 2.0**-40
        return np.interp(np.linspace(0, sums[-1], pieces + 1), sums, places)

    def interpolant(self, pieces: int, error: fmpq) -> list[Segment]:
        """Through the quarter points of each piece: the best line wherever the function is convex."""
        knots = [simplest(to_fmpq(t), fmpq(1, 2**24)) for t in self.knots(pieces).tolist()]
        found = []
        for low, high in pairwise(self.low + self.length * t for t in sorted(set(knots))):
            a, b = (3 * low + high) / 4, (low + 3 * high) / 4
            first, second = (middle(self.curve.certain(x)) for x in (a, b))
            slope = (second - first) / (b - a)
            found.append(Segment(slope, first - slope * a, low, high, error / self.length))
        return found

    def descended(self, pieces: int, continuous: bool) -> tuple[list[Segment], fmpq]:
        """By L-BFGS on the logarithms of the widths and the heights above the function at the ends."""
        with Job.start_up():
            from scipy.optimize import minimize
        knots, nodes = self.knots(pieces), (np.arange(_NODES) + 0.5) / _NODES
        at = self._at(knots)
        sag = self._at((knots[1:] + knots[:-1]) / 2) - (at[1:] + at[:-1]) / 2
        scale = float(np.abs(sag) @ np.diff(knots)) or float(np.abs(self.ys).max()) / pieces**2 or 1.0
        right = np.arange(pieces) + (1 if continuous else pieces)  # where each piece has its last height
        heights = np.zeros(right[-1] + 1)
        for place in (np.arange(pieces), right):
            heights[place] += 0.75 * sag / scale / (2 if continuous else 1)

        def ends(state: Array) -> tuple[Array, Array, Array]:
            widths = np.exp(state[:pieces] - state[:pieces].max())
            ts = np.concatenate([[0], np.cumsum(widths) / widths.sum()])
            at, above = self._at(ts), scale * state[pieces:]
            return ts, at[:-1] + above[:pieces], at[1:] + above[right]

        def objective(state: Array) -> tuple[float, Array]:
            self.job.check_time()
            ts, first, last = ends(state)
            widths, slopes = np.diff(ts), self._slope(ts)
            places = ts[:-1, None] + widths[:, None] * nodes
            errors = first[:, None] + (last - first)[:, None] * nodes - self._at(places)
            sizes = np.hypot(errors, scale / 32)
            pull = errors / sizes * widths[:, None] / _NODES
            by_first, by_last, drag = pull @ (1 - nodes), pull @ nodes, pull * self._slope(places)
            by_knot, by_height, means = np.zeros(pieces + 1), np.zeros_like(heights), sizes.mean(axis=1)
            by_knot[:-1] += by_first * slopes[:-1] - drag @ (1 - nodes) - means
            by_knot[1:] += by_last * slopes[1:] - drag @ nodes + means
            by_height[:pieces] += by_first
            by_height[right] += by_last
            by_width = widths * (np.cumsum(by_knot[::-1])[::-1][1:] - by_knot @ ts)
            return means @ widths * pieces / scale, np.concatenate([by_width / scale, by_height]) * pieces

        state = np.concatenate([np.log(np.maximum(np.diff(knots), 1e-15)), heights])
        outcome = minimize(objective, state, jac=True, method="L-BFGS-B", options={"maxfun": _STEPS})
        error = to_fmpq(outcome.fun * scale / pieces) * self.unit
        return self._segments(*ends(outcome.x), error), error * self.length

    def _segments(self, knots: Array, lefts: Array, rights: Array, error: fmpq) -> list[Segment]:
        """In the function's own coordinates, from the heights at both ends of each piece."""
        first, last = ([to_fmpq(y) * self.unit for y in row.tolist()] for row in (lefts, rights))
        found = []
        for (a, b), y, z in zip(pairwise(map(to_fmpq, knots.tolist())), first, last):
            if a < b:
                low, high = self.low + self.length * a, self.low + self.length * min(b, fmpq(1))
                slope = ((z - y) / (b - a) + self.rise) / self.length
                found.append(Segment(slope, y + self.height + self.rise * a - slope * low, low, high, error))
        return found

    def _at(self, ts: Array) -> Array:
        return np.interp(ts, self.ts, self.ys)

    def _slope(self, ts: Array) -> Array:
        return self.slopes[np.clip(np.searchsorted(self.ts, ts) - 1, 0, len(self.slopes) - 1)]
