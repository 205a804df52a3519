"""A network on a plane: its regions, coloured by value, slope, class or error."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation
from matplotlib.typing import ColorType

from exactnn.analysis.suprema import with_negatives
from exactnn.errors import InputError
from exactnn.expressions.quantity import Quantity
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.floats import Array
from exactnn.plotting.canvas import INK, VECTOR_LIMIT, VERBATIM, WORST, Entry, brief, literal, paler
from exactnn.plotting.target_values import INSET, Target, difference, target_name, target_values
from exactnn.plotting.tiling import SHADE, Tiling, tile
from exactnn.plotting.views import View
from exactnn.runtime.job import Job

Coloring = Literal["value", "slope", "class", "least"]

CLASS_STRENGTH = 0.45  # of a class's colour in its regions

_SHADES = 96
_SAMPLED_TRIANGLES = 100_000
_SIGNED, _UNSIGNED, _SIZES = "PuOr_r", "viridis", "YlGnBu"


def tiling_for(
    network: Network, view: View, job: Job, color: Coloring, output: int | None, boundary: bool
) -> Tiling:
    """One output has two classes, for which 0 and y compete. The class 1 is where y is positive."""
    single = network.outputs == 1
    classify = color in ("class", "least") or boundary or (output is None and not single)
    if classify and single:
        x = Signal.input(network.inputs)
        network, output = Network(x, Signal.concatenate([Signal.constant([0]), network.of(x)])), 1
    tiling = tile(-network if color == "least" else network, view, job, output, classify)
    return tiling._replace(classes=1 - tiling.classes) if single and color == "least" else tiling


def fill_classes(ax: Axes, tiling: Tiling, colors: Mapping[int, ColorType]) -> None:
    present, ranks = np.unique(tiling.classes, return_inverse=True)
    mesh = Triangulation(tiling.points[:, 0], tiling.points[:, 1], tiling.triangles())
    levels, pale = np.arange(len(present) + 1) - 0.5, [paler(colors[k], CLASS_STRENGTH) for k in present]
    fill = ax.tricontourf(mesh, np.repeat(ranks, tiling.sizes), levels=levels, colors=pale)
    fill.set_rasterized(len(tiling.sizes) > VECTOR_LIMIT)


def fill_slopes(ax: Axes, tiling: Tiling, name: str) -> None:
    _shade(
        ax,
        tiling.points,
        tiling.triangles(),
        np.repeat(tiling.slopes, tiling.sizes),
        _SIZES,
        f"slope of {name}",
    )


def fill_values(ax: Axes, tiling: Tiling, name: str) -> ScalarMappable:
    """Values of both signs get a scale that diverges at 0. A sign within their rounding does not count."""
    low, high = tiling.values.min(), tiling.values.max()
    is_signed = min(-low, high) > SHADE * (high - low)
    return _shade(
        ax, tiling.points, tiling.triangles(), tiling.values, _SIGNED if is_signed else _UNSIGNED, name
    )


def draw_boundary(ax: Axes, tiling: Tiling) -> list[Entry]:
    if not len(tiling.boundary):
        return []
    style: dict[str, Any] = {"color": INK, "linewidth": 1.6 if len(tiling.sizes) < VECTOR_LIMIT else 0.9}
    ax.add_collection(LineCollection(list(tiling.boundary), capstyle="round", zorder=3, **style))
    return [(Line2D([], [], **style), "decision boundary")]


def draw_error(
    ax: Axes, network: Network, target: Target, worst: Quantity, view: View, job: Job
) -> list[Entry]:
    """A formula is sampled inside the regions. The difference of two networks is drawn as it is."""
    label = f"network − {target_name(target, network.inputs)}"
    if network.outputs > 1:
        if not isinstance(target, Network):
            raise InputError(f"The network has {network.outputs} outputs; choose one with `output=`.")
        tiling = tile(with_negatives(network - target), view, job, None, classify=True)
        _shade(ax, tiling.points, tiling.triangles(), tiling.values, _SIZES, f"largest |{label}|")
    elif isinstance(target, Network):
        tiling = tile(network - target, view, job, 0, classify=False)
        _shade(ax, tiling.points, tiling.triangles(), tiling.values, _SIGNED, label)
    else:
        tiling = tile(network, view, job, 0, classify=False)
        points, triangles, values = _refined(tiling)
        _shade(
            ax,
            points,
            triangles,
            difference(values, target_values(target, view, points, job)),
            _SIGNED,
            label,
        )
    if network.outputs == 1:
        draw_walls(ax, tiling)
    if worst.at is None:
        return []
    [mark] = ax.plot(*view.coordinates(np.array([worst.at], float)).T, clip_on=False, **WORST)
    return [(mark, f"sup error {brief(worst)}")]


def _shade(
    ax: Axes, points: Array, triangles: Array, heights: Array, colors: str, label: str
) -> ScalarMappable:
    """Heights are affine on each triangle, so the bands of colour follow true level lines.

    On the signed scale 0 is white, and opposite values are equally strong.
    """
    known = np.isfinite(heights)
    low, high = heights[known].min(), heights[known].max()
    pad = max((high - low) * 1e-6, max(-low, high) * 1e-12) if high > low else abs(high) or 1
    low, high = low - pad, high + pad
    scale = Normalize(min(low, -high), max(high, -low)) if colors == _SIGNED else Normalize(low, high)
    mesh = Triangulation(points[:, 0], points[:, 1], triangles[known[triangles].all(axis=1)])
    pale = ListedColormap(paler(colormaps[colors](np.linspace(0, 1, 256))[:, :3], 0.8))
    fill = ax.tricontourf(mesh, heights, levels=np.linspace(low, high, _SHADES), cmap=pale, norm=scale)
    fill.set_rasterized(True)  # as paths, the bands would show seams
    bar = ax.figure.colorbar(fill, cax=ax.inset_axes((1.04, 0, 0.04, 1)), ticks=MaxNLocator(7))
    bar.set_label(literal(label), **VERBATIM)
    return fill


def draw_walls(ax: Axes, tiling: Tiling) -> None:
    """As one line with gaps, which fades as the regions approach the size of a pixel."""
    ends, count = np.cumsum(tiling.sizes), len(tiling.sizes)
    closings = np.stack([tiling.points[tiling.starts], np.full((count, 2), math.nan)], axis=1)
    path = np.insert(tiling.points, np.repeat(ends, 2), closings.reshape(-1, 2), axis=0)
    width = float(np.clip(9 / math.sqrt(count), 0.07, 0.6))
    ax.plot(*path.T, color=INK, alpha=0.45, lw=width, snap=False, rasterized=count > VECTOR_LIMIT)


def _refined(tiling: Tiling) -> tuple[Array, Array, Array]:
    """Points, triangles and values, with each triangle cut into equal smaller ones.

    The points lie just inside, since on a wall the target may have jumped to the other side's value.
    """
    triangles = tiling.triangles()
    n = max(1, min(60, math.isqrt(_SAMPLED_TRIANGLES // len(triangles))))
    grid = np.array([(i, j, n - i - j) for i in range(n + 1) for j in range(n + 1 - i)])
    pattern = Triangulation(grid[:, 0], grid[:, 1]).triangles
    shares = (grid + INSET) / (n + 3 * INSET)
    points = (shares @ tiling.points[triangles]).reshape(-1, 2)
    small = (pattern + len(grid) * np.arange(len(triangles))[:, None, None]).reshape(-1, 3)
    return points, small, (tiling.values[triangles] @ shares.T).ravel()
