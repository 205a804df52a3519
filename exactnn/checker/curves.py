"""Lines around a unit that is not piecewise linear, in doubles. docs/internals/curves.md derives them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise
from math import inf, isnan, nan, nextafter
from typing import NamedTuple

import numpy as np
from flint import arb, arb_series, ctx, fmpq, fmpq_poly
from numpy.polynomial.polynomial import polyder

from .network import Piecewise, Smooth
from .points import Undecided
from .reading import Array, exact
from .targets.expressions import Term, coefficients, value_at
from .targets.formulas import unit_term

DEGREE = 10  # of a piece's polynomial
ACCURACY = 2.0**-50
HUGE = 2.0**800  # from here on values count as unknown, so that no table overflows
GENEROUS = 1 + 2.0**-30  # covers the rounding in a sum of errors
_SOFTPLUS = Smooth("softplus", [])


class Patch(NamedTuple):
    """Around its middle, f has these Taylor coefficients, up to these errors; the last is the remainder's.

    Unless it is `smooth`, f is only known to be that near to the constant, which may be NaN.
    """

    start: float
    stop: float
    smooth: bool
    coefficients: list[float]
    errors: list[float]


class Stretch:
    """Patches on which f is smooth throughout, or a single one on which it need not be."""

    def __init__(self, patches: list[Patch]) -> None:
        starts, stops, _, table, errors = map(np.array, zip(*patches))
        self.starts, self.middles, self.stop = starts, (starts + stops) / 2, stops[-1]
        radii = (stops - starts) / 2
        errors = errors.T + (np.arange(DEGREE + 2)[:, None] + 1) * 2.0**-50 * np.abs(table.T)
        self.tables = [polyder(table.T[:-1], order) for order in range(3)]
        self.errors = [_horner(polyder(errors, order), radii) * GENEROUS + 2.0**-300 for order in range(3)]
        self.jerks = _horner(polyder(np.abs(table.T), 3), radii) * GENEROUS

    def patch_of(self, z: Array) -> Array:
        return np.searchsorted(self.starts[1:], z, "right")

    def at(self, z: Array, order: int) -> tuple[Array, Array]:
        """A derivative of f, and a bound on its error."""
        patch = self.patch_of(z)
        return _horner(self.tables[order][:, patch], z - self.middles[patch]), self.errors[order][patch]

    def bows(self) -> Iterator["Bow"]:
        knots = np.append(np.linspace(self.starts, [*self.starts[1:], self.stop], 16, False).T, self.stop)
        drops, gains, is_coarse = self._turning(knots)
        for _ in range(24):
            if is_coarse.any():
                knots = np.union1d(knots, (knots[:-1] + knots[1:])[is_coarse] / 2)
                drops, gains, is_coarse = self._turning(knots)
        ways = np.sign(gains - drops) * (np.abs(gains - drops) > np.minimum(gains, drops) + 2.0**-46)
        clear = np.flatnonzero(ways)
        way = ways[clear[0]] if len(clear) else 1.0
        for a, b in pairwise([0, *clear[1:][np.diff(ways[clear]) != 0], len(ways)]):
            slopes = np.maximum.accumulate(way * self.at(knots[a : b + 1], 1)[0])
            yield Bow(
                self, way, (drops if way > 0 else gains)[a:b].sum() * GENEROUS, knots[a : b + 1], slopes
            )
            way = -way

    def _turning(self, knots: Array) -> tuple[Array, Array, Array]:
        """Between knots, which include the patches' ends: how much f′ may drop and gain; where to look closer."""
        starts, widths = knots[:-1], np.diff(knots)
        bend, error = self.at(starts, 2)
        change = self.jerks[self.patch_of(starts)] * widths
        drops, gains = (np.maximum((error + change) * GENEROUS + b, 0) * widths for b in (-bend, bend))
        return drops, gains, (np.minimum(drops, gains) > 2.0**-44) & (change > error)


class Bow(NamedTuple):
    """From its first knot to its last, way · f′ is increasing, but for drops that add up to `slack`."""

    stretch: Stretch
    way: float
    slack: float
    knots: Array
    slopes: Array  # of way · f, roughly

    def support(self, g: Array, lam: Array, low: Array, high: Array) -> Array:
        """A convex function is largest at an end, and a concave one lies below each of its tangents."""
        bounds, bulges = np.empty(len(g)), self.way * g < 0
        left, right = (self._above(g[~bulges], lam[~bulges], end[~bulges]) for end in (low, high))
        bounds[~bulges] = np.maximum(left, right)
        bounds[bulges] = self._tangent(*(array[bulges] for array in (g, lam, low, high)))
        extra = np.abs(g) * self.slack * (high - low)
        return bounds + (extra * GENEROUS + 2.0**-51 * np.abs(bounds))

    def _above(self, g: Array, lam: Array, z: Array) -> Array:
        value, error = self.stretch.at(z, 0)
        return g * value - lam * z + (np.abs(g) * error + 2.0**-50 * (np.abs(g * value) + np.abs(lam * z)))

    def _tangent(self, g: Array, lam: Array, low: Array, high: Array) -> Array:
        z = np.clip(np.interp(self.way * lam / g, self.slopes, self.knots), low, high)
        best = self._tangent_at(z, g, lam, low, high)
        for _ in range(2):  # Newton's steps, towards the level tangent
            step = (lam / g - self.stretch.at(z, 1)[0]) / self.stretch.at(z, 2)[0]
            z = np.clip(z + np.nan_to_num(step), low, high)
        return np.minimum(best, self._tangent_at(z, g, lam, low, high))

    def _tangent_at(self, z: Array, g: Array, lam: Array, low: Array, high: Array) -> Array:
        slope, error = self.stretch.at(z, 1)
        rate, error = g * slope - lam, np.abs(g) * error + 2.0**-50 * (np.abs(g * slope) + np.abs(lam))
        rise = np.maximum((error + rate) * (high - z), (error - rate) * (z - low))
        return self._above(g, lam, z) + rise * (1 + 2.0**-48)


class Curve:
    """Arrays have an entry for each unit. Where nothing is known, bounds are infinite."""

    def __init__(self, function: Piecewise | Smooth) -> None:
        z = Term("x", 0)
        self.function, self._term = function, unit_term(function, z)
        # Where z > 0, this form of softplus loses nothing on a wide ball.
        softplus = z + unit_term(_SOFTPLUS, -1 * z)
        forms = (_SOFTPLUS, softplus), (Smooth("mish", []), z * Term("tanh", softplus))
        self._right = next((term for own, term in forms if own == function), self._term)
        self._patches: list[Patch] = []
        self._reach, self._bows = 0.0, list[Bow]()

    @np.errstate(all="ignore")
    def support(self, weights: Array, multipliers: Array, low: Array, high: Array) -> Array:
        """At least weights · f(z) − multipliers · z, for all z between low and high."""
        self._cover(low, high)
        g, lam, a, b = np.broadcast_arrays(weights, multipliers, np.minimum(low, high), np.maximum(low, high))
        is_covered = (-self._reach <= a) & (b <= self._reach)
        bounds = np.where(is_covered, -inf, inf)
        for bow in self._bows:
            start, stop = np.maximum(a, bow.knots[0]), np.minimum(b, bow.knots[-1])
            if (own := is_covered & (start <= stop)).any():
                bounds[own] = np.maximum(bounds[own], bow.support(g[own], lam[own], start[own], stop[own]))
        return np.where(np.isfinite(bounds), bounds + 2.0**-1010, inf)

    def image(self, low: Array, high: Array) -> tuple[Array, Array]:
        ones = np.ones_like(low)
        return -self.support(-ones, 0 * ones, low, high), self.support(ones, 0 * ones, low, high)

    @np.errstate(all="ignore")
    def lines(self, low: Array, high: Array) -> tuple[Array, Array, Array, Array]:
        """The slope and the offset of a line below f, and of one above.

        docs/internals/format/curves.md fixes the slopes.
        """
        self._cover(low, high)
        z = np.array([low + sixteenths / 16 * (high - low) for sixteenths in (0, 2, 4, 7, 9, 12, 14, 16)])
        y, middle = self._roughly(z, 0), self._roughly((low + high) / 2, 1)
        chords = np.array([(y[4:] - y[k]) / (z[4:] - z[k]) for k in range(4)])
        under, over = (
            np.nan_to_num(np.where(high - low < 2.0**-10, middle, slope), nan=0, posinf=0, neginf=0)
            for slope in (chords.min(axis=1).max(axis=0), chords.max(axis=1).min(axis=0))
        )
        ones = np.ones_like(low)
        return under, -self.support(-ones, -under, low, high), over, self.support(ones, over, low, high)

    def _roughly(self, z: Array, order: int) -> Array:
        return self._whole.at(np.clip(z, -self._reach, self._reach), order)[0]

    def _cover(self, *ends: Array) -> None:
        """Add octaves on both sides, up to 2^60."""
        needed = max(np.abs(z[np.abs(z) <= 2.0**60]).max(initial=4) for z in map(np.asarray, ends))
        if needed <= self._reach:
            return
        while self._reach < needed:
            near, self._reach = self._reach, max(1.0, 2 * self._reach)
            left, right = self._octave(-self._reach, -near), self._octave(near, self._reach)
            self._patches = [*left, *self._patches, *right]
        self._whole, self._bows = Stretch(self._patches), []
        for (smooth, is_unknown), own in groupby(
            self._patches, lambda p: (p.smooth, isnan(p.coefficients[0]))
        ):
            run = [*own]
            run = [_level(run[0].start, run[-1].stop, arb.nan())] if is_unknown else run
            stretches = [run] if smooth else [[patch] for patch in run]
            self._bows += (bow for patches in stretches for bow in Stretch(patches).bows())

    def _octave(self, start: float, stop: float) -> list[Patch]:
        found, pending = list[Patch](), [(start, stop)]
        cap, ctx.cap = ctx.cap, max(ctx.cap, DEGREE + 2)
        try:
            with ctx.workprec(320):
                for _ in range(8192 if abs(start) < 1024 else 128):
                    a, b = pending.pop()
                    if patch := self._patch(a, b, b - a <= (stop - start) * 2.0**-43):
                        found.append(patch)
                    else:
                        pending += [((a + b) / 2, b), (a, (a + b) / 2)]
                    if not pending:
                        return found
                return [_level(start, stop, self._series(start, stop, 1)[0])]
        finally:
            ctx.cap = cap

    def _patch(self, a: float, b: float, is_shortest: bool) -> Patch | None:
        """None if its halves would be more accurate."""
        whole, middle = self._series(a, b, DEGREE + 2), (a + b) / 2
        if not whole[0].is_finite():
            is_void = not any(self._series(z, z, 1)[0].is_finite() for z in (a, middle, b))
            return _level(a, b, whole[0]) if is_shortest or is_void else None
        if whole[0].abs_lower() > HUGE:
            return _level(a, b, arb.nan())
        allowed = ACCURACY * (1 + whole[0].abs_lower())
        if whole[0].rad() > allowed and whole[-1].abs_upper() * arb(b - middle) ** (DEGREE + 1) <= allowed:
            own = self._series(middle, middle, DEGREE + 1)
            errors = [*(_size(c.rad()) for c in own), _size(whole[-1])]
            return Patch(a, b, True, [*(float(c.mid()) for c in own), 0.0], errors)
        return _level(a, b, whole[0]) if is_shortest or whole[0].rad() <= allowed else None

    def _formula(self, a: float, b: float) -> tuple[Term, float]:
        """A term for f between a and b, and the argument at which it has the value in the middle.

        The terms of a denominator may cancel almost wholly, so a rational unit is expanded about the middle.
        """
        f, middle = self.function, (a + b) / 2
        if isinstance(f, Smooth) or not any(any(bottom[1:]) for _, bottom in f.pieces):
            return self._right if a > 0 else self._term, middle
        z = fmpq_poly([exact(middle), 1])
        pieces = [(fmpq_poly(p)(z).coeffs() or [fmpq()], fmpq_poly(q)(z).coeffs()) for p, q in f.pieces]
        return unit_term(Piecewise([x - z[0] for x in f.breakpoints], pieces, f.values), Term("x", 0)), 0.0

    def _series(self, a: float, b: float, count: int) -> list[arb]:
        """Taylor's coefficients at all points between a and b; NaN where f may not be so smooth."""
        with suppress(Undecided, ZeroDivisionError):
            term, centre = self._formula(a, b)
            value = value_at(term, [arb_series([arb(centre, (b - a) / 2), 1], prec=max(count, 2))])
            if not isinstance(value, arb_series) or value.prec >= count:
                return [*map(arb, coefficients(value, count))]
        return [arb.nan()] * count


_KNOWN: dict[str, Curve] = {}


def curve_of(function: Piecewise | Smooth) -> Curve:
    """Equal functions share their table."""
    return _KNOWN.get(text := repr(function)) or _KNOWN.setdefault(text, Curve(function))


def _level(start: float, stop: float, values: arb) -> Patch:
    zeros = [0.0] * (DEGREE + 1)
    centre = float(values.mid()) if values.is_finite() else nan
    return Patch(start, stop, False, [centre, *zeros], [_size(values.rad()), *zeros])


def _size(ball: arb) -> float:
    return nextafter(float(ball.abs_upper()), inf) if ball.is_finite() else nan


def _horner(table: Array, x: Array) -> Array:
    total = table[-1].copy()
    for row in table[-2::-1]:
        total *= x
        total += row
    return total
