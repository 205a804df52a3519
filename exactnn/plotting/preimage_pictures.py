"""The set where a claim holds: an area on a plane, or a solid in space."""

import math
from numbers import Real

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from exactnn.analysis.complexes.meshes import Mesh
from exactnn.errors import InputError, LimitError
from exactnn.numbers.floats import Array
from exactnn.plotting.canvas import BLUE, INK, Entry, paler, set_label
from exactnn.plotting.views import View

MAX_FACES = 2**19

_SHORT, _ENOUGH = 0.07, 30_000  # triangles are halved down to this share of the box, or up to this number
_SURFACE, _CUT = to_rgb("#62a0e0"), to_rgb("#c9ced6")


def draw_area(ax: Axes, mesh: Mesh, view: View, claim: str, has_classes: bool) -> list[Entry]:
    """The boundary has the set on its left, so its loops wind once around the set and not around holes."""
    graph, points = nx.MultiDiGraph(mesh.faces.tolist()), mesh.vertices @ view.shape
    loops = [
        [*nx.eulerian_circuit(graph.subgraph(part).copy())] for part in nx.weakly_connected_components(graph)
    ]
    paths = [Path(points[[start for start, _ in loop + loop[:1]]], closed=True) for loop in loops]
    fill = (
        "0.82" if has_classes else paler(BLUE, 0.45)
    )  # among labelled data, blue would mean the first class
    area = PathPatch(Path.make_compound_path(*paths), fc=fill, ec=INK, lw=1.4, joinstyle="round")
    ax.add_artist(area)
    return [(area, claim)]


def draw_solid(
    ax: Axes3D, mesh: Mesh, view: View, names: list[str], angles: tuple[float, float] | None
) -> list[Entry]:
    """In a cube. Where the set ends only because the domain does, it is grey."""
    if len(mesh.faces) > MAX_FACES:
        raise LimitError(f"The set has more than {MAX_FACES:,} triangles to draw; choose a smaller domain.")
    if angles is not None:
        if np.shape(angles) != (2,) or not all(isinstance(a, Real) and math.isfinite(a) for a in angles):
            raise InputError(
                f"The angles {angles!r:.40} are not understood; give an elevation and an azimuth."
            )
        ax.view_init(*angles)
    low, high = view.box
    is_cut = view.is_on_rim(mesh.vertices[mesh.faces])
    if len(mesh.faces):
        triangles, origins = _halved((mesh.vertices[mesh.faces] - low) / (high - low))
        colors = np.where(is_cut[origins, None], _CUT, _SURFACE)
        ax.add_collection(_Solid(triangles, low, high, colors), autolim=False)
    for axis, name, limits, letter in zip((ax.xaxis, ax.yaxis, ax.zaxis), names, zip(low, high), "xyz"):
        ax.set(**{f"{letter}lim": limits})
        set_label(axis, name)
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], prune="lower"))
    ax.set_proj_type("ortho")
    ax.set_box_aspect((1, 1, 1), zoom=0.88)
    ax.computed_zorder = False
    kinds = [(_SURFACE, "boundary of the set", not is_cut.all()), (_CUT, "cut by the domain", is_cut.any())]
    return [(Patch(color=color), name) for color, name, is_used in kinds if is_used]


def best_angles(mesh: Mesh, view: View) -> tuple[float, float]:
    """Of eight sides, the one that faces most of the set's own boundary. Above and in front are favoured."""
    triangles = mesh.vertices[mesh.faces]
    normals = _normals(triangles[~view.is_on_rim(triangles)] / np.ptp(view.box, axis=0))
    favours = {(up, around): 1 + up / 300 for up in (30, -30) for around in (-60, 30, 120, -150)}
    favours[30, -60] *= 1.2
    return max(favours, key=lambda own: favours[own] * np.maximum(normals @ _direction(*own), 0).sum())


def _normals(triangles: Array) -> Array:
    """Outward, and twice as long as the areas."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def _halved(triangles: Array) -> tuple[Array, Array]:
    """Small triangles, and which one each is part of. Matplotlib paints by mean depth, which fails for large ones."""
    origins = np.arange(len(triangles))
    while len(triangles) < _ENOUGH:
        lengths = np.linalg.norm(np.roll(triangles, -1, axis=1) - triangles, axis=2)
        if not (is_long := lengths.max(axis=1) > _SHORT).any():
            break
        turned = (lengths[is_long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[is_long], turned[:, :, None], axis=1).swapaxes(0, 1)
        halves = np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)
        triangles = np.concatenate([triangles[~is_long], *halves])
        origins = np.concatenate([origins[~is_long], origins[is_long], origins[is_long]])
    return triangles, origins


class _Solid(Poly3DCollection):
    """Of a closed surface, the faces that are turned to the eye, wherever that is moved."""

    def __init__(self, in_cube: Array, low: Array, high: Array, colors: Array) -> None:
        normals = _normals(in_cube)
        self._normals = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
        self._triangles, self._colors = low + in_cube * (high - low), colors
        super().__init__(self._triangles, linewidths=0.7, rasterized=True)

    def do_3d_projection(self) -> float:
        elevation, azimuth = self.axes.elev, self.axes.azim
        seen = self._normals @ _direction(elevation, azimuth) > 0
        light = 0.6 + 0.42 * self._normals[seen] @ _direction(elevation + 25, azimuth - 30)
        self.set_verts(self._triangles[seen])
        colors = np.minimum(1, self._colors[seen] * light[:, None])
        self.set_facecolor(colors)
        self.set_edgecolor(colors)  # or the seams would show
        return super().do_3d_projection()


def _direction(elevation: float, azimuth: float) -> Array:
    up, around = np.radians([elevation, azimuth])
    return np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
