"""Each kind of picture that `plot` makes, put together: the drawing, its data, its frame and its words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from exactnn.analysis.approximation.error import error
from exactnn.analysis.function_of import is_rational
from exactnn.analysis.regions.pieces import pieces
from exactnn.errors import InputError
from exactnn.expressions.quantity import Quantity
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array
from exactnn.numbers.text import counted
from exactnn.plotting import corners, line_pictures, plane_pictures
from exactnn.plotting.canvas import (
    GREY,
    Entry,
    add_legend,
    brief,
    class_colors,
    literal,
    paler,
    panels,
    rest_of,
    set_label,
)
from exactnn.plotting.data_points import Data, draw_data, key
from exactnn.plotting.names import Names
from exactnn.plotting.plane_pictures import CLASS_STRENGTH, Coloring
from exactnn.plotting.target_values import Target, target_name
from exactnn.plotting.tiling import tile
from exactnn.plotting.views import View
from exactnn.runtime.job import Job

_MAP_SIZE = (6.2, 5.4)  # inches


class Drawn(NamedTuple):
    axes: tuple[Axes, ...]
    facts: dict[str, Any]
    headline: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scene:
    """What all kinds have in common."""

    view: View
    names: Names
    data: Data
    thumbnails: list[Array]
    ax: Axes | Iterable[Axes] | None
    job: Job

    def function(self, network: Network, output: int | None, given: object) -> Drawn:
        """The graph along a line, and below it the error against a target."""
        chosen, view = network.output(output), self.view
        target, worst = (None, None) if given is None else self._measured(network, output, given)
        axes = panels(self.ax, (6.4, 4.0)) if target is None else panels(self.ax, (6.4, 5.4), (5, 3))
        names = self.names.outputs if output is None else [self.names.outputs[output]]
        entries, errors = line_pictures.draw_function(axes[0], chosen, names, view, self.job, target)
        if worst is not None:
            line_pictures.draw_errors(axes, errors, worst, view)
        if len(entries := entries + self._data(axes[0], is_keyed=len(names) > 1)) > 1:
            outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
            add_legend(axes[0], entries, **(outside if len(names) > 1 else {"loc": "best"}))
        set_label(axes[0].yaxis, names[0] if len(names) == 1 else "output")
        set_label(axes[-1].xaxis, self.names.axes(view)[0])
        corners.mark_segment(axes[-1], self.thumbnails)
        for ax in axes:
            ax.grid(color=GREY, alpha=0.2)
        facts: dict[str, Any] = {} if worst is None else {"error": worst}
        if not chosen.is_piecewise_linear:
            return Drawn(
                axes, facts, "a piecewise rational function" if is_rational(chosen) else "a sampled function"
            )
        count = pieces(chosen, view.domain, **rest_of(self.job)).count
        return Drawn(axes, facts | {"pieces": count}, counted(count, "piece") + self._in_view)

    def regions(self, network: Network, output: int | None, color: Coloring | None, boundary: bool) -> Drawn:
        _require_regions(network)
        shown = network.output(output).outputs
        color = color or ("class" if shown > 1 else "value")
        if (by_class := color in ("class", "least")) and shown < network.outputs:
            raise InputError("A class is decided among all outputs; leave out `output=`, or colour by value.")
        [ax], scale, entries = panels(self.ax, _MAP_SIZE), None, list[Entry]()
        tiling = plane_pictures.tiling_for(network, self.view, self.job, color, output, boundary)
        name = self.names.outputs[output or 0] if shown == 1 else "the largest output"
        if by_class:
            labels = self.names.of_classes(least=color == "least")
            colors = class_colors(len(labels), np.union1d(tiling.classes, self.data.classes))
            plane_pictures.fill_classes(ax, tiling, colors)
            entries = [(Patch(color=paler(own, CLASS_STRENGTH)), labels[k]) for k, own in colors.items()]
        elif color == "slope":
            plane_pictures.fill_slopes(ax, tiling, name)
        else:
            scale = plane_pictures.fill_values(ax, tiling, name)
        plane_pictures.draw_walls(ax, tiling)
        entries += plane_pictures.draw_boundary(ax, tiling)
        self._frame(ax, entries + (draw_data(ax, self.data, colors) if by_class else self._data(ax, scale)))
        count = int(tiling.opens.sum())
        return Drawn(
            (ax,), {"activation_regions": count}, counted(count, "activation region") + self._in_view
        )

    def errors(self, network: Network, output: int | None, given: object) -> Drawn:
        _require_regions(chosen := network.output(output))
        (target, worst), [ax] = self._measured(network, output, given), panels(self.ax, _MAP_SIZE)
        self._frame(
            ax, plane_pictures.draw_error(ax, chosen, target, worst, self.view, self.job) + self._data(ax)
        )
        headline = f"the error against {target_name(target, network.inputs)}{self._in_view}"
        return Drawn((ax,), {"error": worst}, headline)

    def preimage(
        self, network: Network, logits: Network, claim: str, angles: tuple[float, float] | None
    ) -> Drawn:
        from exactnn.plotting.preimage_pictures import best_angles, draw_area, draw_solid
        from exactnn.verification.preimage.preimage import preimage  # slow to load, and only needed here

        view, is_solid = self.view, self.view.dimension == 3
        [ax] = panels(self.ax, _MAP_SIZE, projection="3d" if is_solid else None)
        found = preimage(network, claim, view.domain, **rest_of(self.job))
        mesh = found.mesh(**rest_of(self.job))
        if is_solid:
            angles = best_angles(mesh, view) if angles is None and self.ax is None else angles
            self._legend(ax, draw_solid(ax, mesh, view, self.names.axes(view), angles) + self._data(ax), 6)
        else:
            plane_pictures.draw_walls(ax, tile(logits, view, self.job, 0, classify=False))
            self._frame(
                ax, draw_area(ax, mesh, view, found.claim, len(self.data.classes) > 0) + self._data(ax)
            )
        measure = "volume" if is_solid else "area"
        size = f"{measure} {brief(found.volume)}{' (the triangle has 1/2)' * view.is_triangle}"
        parts = counted(found.components, "component")
        headline = f"the set where {literal(found.claim, 40)}\n{size}, {parts}{self._in_view}"
        notes = [f"Only the part of the set that has {measure} is drawn."] if found.components else []
        return Drawn((ax,), {"volume": found.volume, "components": found.components}, headline, tuple(notes))

    @property
    def _in_view(self) -> str:
        return " in view" if self.view.is_cut else ""

    def _measured(self, network: Network, output: int | None, given: object) -> tuple[Target, Quantity]:
        """The target as it was read, and the sup error."""
        measured = error(network, given, self.view.domain, output=output, **rest_of(self.job))
        self.job.check_time()
        if isinstance(target := measured.target, Network) and target.outputs > 1 and output is not None:
            target = target.output(output).annotated(path=target.path)
        return target, measured.error

    def _data(self, ax: Axes, scale: ScalarMappable | None = None, is_keyed: bool = False) -> list[Entry]:
        """Unless the legend `is_keyed` by the colours of the classes already, it gets them here."""
        colors = class_colors(max(2, len(self.names.outputs)), self.data.classes)
        labels = {k: self.names.classes[k] if self.names.classes else f"class {k}" for k in colors}
        keys: list[Entry] = [(key(own, own), labels[k]) for k, own in colors.items() if not is_keyed]
        return draw_data(ax, self.data, colors, scale) + keys

    def _frame(self, ax: Axes, entries: list[Entry]) -> None:
        reach = np.array([(0, 0), *self.view.shape]) if self.view.is_triangle else self.view.box
        (left, bottom), (right, top) = reach.min(axis=0), reach.max(axis=0)
        ax.set(xlim=(left, right), ylim=(bottom, top))
        ax.set_aspect("equal" if 1 / 3 <= (top - bottom) / (right - left) <= 3 else "auto")
        if self.view.is_triangle:
            ax.set_axis_off()
            corners.mark_triangle(ax, self.view, self.names.corners, self.thumbnails)
            return self._legend(ax, entries, 20 + (corners.SIDE + 4) * bool(self.thumbnails))
        for axis, name in zip((ax.xaxis, ax.yaxis), self.names.axes(self.view)):
            set_label(axis, name)
        ax.locator_params(nbins=5)
        self._legend(ax, entries, 34)

    def _legend(self, ax: Axes, entries: list[Entry], drop: float) -> None:
        """So many points below the axes."""
        if entries:
            below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
            columns = len(entries) if len(entries) <= 4 else 3 + (len(entries) > 6)
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
            add_legend(ax, entries, ncols=columns, frameon=False, columnspacing=1.2, **place)


def _require_regions(network: Network) -> None:
    if not network.is_piecewise_linear:
        raise InputError(
            "The network is not piecewise linear, so it has no regions to map; "
            "draw it along a segment, or fix all inputs but one."
        )
