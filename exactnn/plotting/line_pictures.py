"""A network along a line: its graph with breakpoints and jumps, its target, and the error."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from exactnn.analysis.function_of import line_of
from exactnn.errors import InputError
from exactnn.expressions.quantity import Quantity
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array
from exactnn.plotting.canvas import BLUE, GREY, ORANGE, RED, VERBATIM, WORST, Entry, brief, class_colors
from exactnn.plotting.curves import Curve, curves
from exactnn.plotting.target_values import Target, difference, target_name, target_values
from exactnn.plotting.views import View
from exactnn.runtime.job import Job

MAX_CURVES = 10

_DASHED: dict[str, Any] = {"lw": 1.4, "ls": (0, (4, 2)), "zorder": 3}
_MAX_DOTS = 300  # more would hide the line
_COLUMNS = 4000  # finer than any printed picture


def draw_function(
    ax: Axes, network: Network, names: list[str], view: View, job: Job, target: Target | None
) -> tuple[list[Entry], list[Curve]]:
    """Returns also the error of each output against a target."""
    if network.outputs > MAX_CURVES:
        raise InputError(f"The network has {network.outputs:,} outputs to draw; choose one with `output=`.")
    own, colors = _along(network, view, job), _colors(network.outputs)
    entries: list[Entry] = [(_draw(ax, curve, color), name) for curve, color, name in zip(own, colors, names)]
    errors: list[Curve] = []
    if target is not None:
        aims, errors = _compared(network, own, target, view, job)
        for aim, color in zip(aims, colors if len(own) > 1 else [ORANGE]):
            ax.plot(*_thinned(aim.points).T, color=color, **_DASHED)
        key = Line2D([], [], color=GREY if len(own) > 1 else ORANGE, **_DASHED)
        entries.append((key, target_name(target, network.inputs)))
    if not network.is_piecewise_linear:
        _hide_poles(ax, own)
    return entries, errors


def draw_errors(axes: Sequence[Axes], errors: list[Curve], worst: Quantity, view: View) -> None:
    """On the second axes, if there is one. The first gets a line at the worst point."""
    size = float(worst.lower)  # what is reached at that point, however wide the enclosure
    place = (
        view.coordinates(np.array([worst.at], float))[0, 0]
        if worst.at is not None and math.isfinite(size)
        else None
    )
    if place is not None:
        axes[0].axvline(place, color=RED, lw=0.8, ls=":")
    for ax in axes[1:]:
        ax.axhline(0, color=GREY, lw=0.8)
        for curve, color in zip(errors, _colors(len(errors))):
            _draw(ax, Curve(curve.points), color, width=1.1)
        if place is not None:
            ax.plot([place], [_signed(size, place, errors)], clip_on=False, **WORST)
        reached = ", not attained" if worst.attained is False else ""
        ax.set_title(
            f"sup error {brief(worst)}{reached}", loc="right", fontsize="small", color=RED, **VERBATIM
        )
        ax.set_ylabel("network − target")


def _signed(size: float, place: float, errors: list[Curve]) -> float:
    """The sup has no sign, so take the one that puts its mark nearest to a curve."""
    ts, ys = np.concatenate([curve.points for curve in errors]).T
    across = np.abs(ts - place) / (np.nanmax(ts) - np.nanmin(ts))
    return math.copysign(size, ys[np.nanargmin(across + np.abs(np.abs(ys) - size) / (size or 1) / _COLUMNS)])


def _along(network: Network, view: View, job: Job) -> list[Curve]:
    """For each output, the parts of the view as one curve with gaps."""
    lines = filter(None, (line_of(chart.polytope, job) for chart in view.charts))
    gap = Curve(np.full((1, 2), math.nan))
    by_output = zip(*(curves(network, line, job) for line in lines))
    return [
        Curve(*map(np.concatenate, zip(*(c for part in parts for c in (part, gap))))) for parts in by_output
    ]


def _compared(
    network: Network, own: list[Curve], target: Target, view: View, job: Job
) -> tuple[list[Curve], list[Curve]]:
    """The curves of the target and of the error."""
    if isinstance(target, Network):
        return _along(target, view, job), _along(network - target, view, job)
    aims, errors = [], []
    for curve in own:
        ts, ys = (curve.refined() if network.is_piecewise_linear else curve).off_jumps().points.T
        values = target_values(target, view, ts[:, None], job)
        aims.append(Curve(np.column_stack([ts, values])))
        errors.append(Curve(np.column_stack([ts, difference(ys, values)])))
    return aims, errors


def _colors(count: int) -> list[ColorType]:
    return [BLUE] if count == 1 else [*class_colors(count, range(count)).values()]


def _draw(ax: Axes, curve: Curve, color: ColorType, width: float = 1.6) -> Line2D:
    """A filled circle is the value at a jump, and a hollow one a limit that is not taken."""
    points = _thinned(curve.points)
    [line] = ax.plot(*points.T, color=color, lw=width if len(points) < _COLUMNS else width / 2)
    dots = ((curve.kinks, 3.5, color), (curve.limits, 5.5, "white"), (curve.values, 5.5, color))
    for places, size, face in dots:
        if 0 < len(places) <= _MAX_DOTS:
            shrink = min(1, (30 / len(places)) ** 0.3)
            ax.plot(*places.T, "o", ms=size * shrink, color=color, mfc=face, zorder=4)
    return line


def _thinned(points: Array) -> Array:
    """In each narrow column only the lowest and highest points are kept, and all gaps with their ends."""
    if len(points) <= 8 * _COLUMNS:
        return points
    ts, gaps = points[:, 0], np.isnan(points.sum(axis=1))
    columns = np.floor((ts - np.nanmin(ts)) / (np.nanmax(ts) - np.nanmin(ts)) * _COLUMNS)
    runs = np.cumsum(np.append(True, (np.diff(columns) != 0) | gaps[1:] | gaps[:-1]))
    firsts = np.flatnonzero(np.diff(runs, prepend=0))
    lasts = np.append(firsts[1:], len(points)) - 1
    by_height = np.lexsort((points[:, 1], runs))
    return points[np.unique([firsts, lasts, by_height[firsts], by_height[lasts]])]


def _hide_poles(ax: Axes, drawn: list[Curve]) -> None:
    """A curve that runs off to infinity leaves the picture, or the rest would look flat."""
    if any(np.isnan(curve.limits[:, 1]).any() for curve in drawn):
        low, high = np.nanquantile(np.concatenate([curve.points[:, 1] for curve in drawn]), [0.1, 0.9])
        if low < high:
            ax.set_ylim(2 * low - high, 2 * high - low)
