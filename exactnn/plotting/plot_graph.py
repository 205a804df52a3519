"""`plot_graph`: the DAG of a network, unit by unit if it is small and otherwise layer by layer."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D
from matplotlib.path import Path

from exactnn.errors import LimitError
from exactnn.formats.models.loading import load
from exactnn.geometry.inequalities import variable_names
from exactnn.network.graph import INPUT, OUTPUT, Network, Node
from exactnn.network.info import hidden_widths, info
from exactnn.network.operations import Firing, Maximum
from exactnn.numbers.floats import Array
from exactnn.numbers.text import counted
from exactnn.plotting.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    VERBATIM,
    Picture,
    add_legend,
    literal,
    panels,
    set_title,
)
from exactnn.typing import Model

MAX_LAYERS = 150

_FEW_UNITS, _FEW_LEVELS = 20, 14  # up to which single units are drawn
_COLUMN, _ROW = 2.4, 0.8  # inches for the box of a layer
_END_COLOR, _HIDDEN_COLOR = "#e4e7eb", "#d6e6f7"


def plot_graph(network: Model, *, title: str | None = None, ax: Axes | None = None) -> Picture:
    """Draw the DAG of a network: its units if it is small, and otherwise its layers. Skip connections are curved.

    Parameters
    ----------
    network : Network, path or live model
        Anything that `load` reads, of at most 150 layers.
    title, ax : optional
        As for `plot`.

    Returns
    -------
    Picture
        Its `facts` are those of `info`.

    Examples
    --------
    >>> exactnn.plot_graph(exactnn.constructions.square(3))
    A picture of a network of depth 4, width 3, 9 neurons.
    """
    network = load(network)
    if len(network.nodes) > MAX_LAYERS:
        raise LimitError(f"The network has more than {MAX_LAYERS} layers to draw; `info` gives its size.")
    size, levels = info(network), defaultdict(list)
    for name, level in network.levels.items():
        levels[level].append(name)
    widest = max(network.inputs, network.outputs, *hidden_widths(network))
    if widest <= _FEW_UNITS and size.depth <= _FEW_LEVELS:
        axes = panels(ax, (max(5.5, 1 + 0.95 * size.depth), max(3, 1.8 + 0.24 * widest)))
        _draw_units(axes[0], network, list(levels.values()))
    else:
        axes = panels(ax, (_COLUMN * (max(map(len, levels.values())) + 1), _ROW * (size.depth + 1.5)))
        _draw_layers(axes[0], network, list(levels.values()))
    axes[0].set_axis_off()
    headline = f"depth {size.depth:,}, width {size.width:,}, {counted(size.neurons, 'neuron')}"
    set_title(axes[0], title, network, headline)
    return Picture(axes, (f"A picture of a network of {headline}.",), size.to_json(), network.notes)


def _draw_units(ax: Axes, network: Network, levels: list[list[str]]) -> None:
    """From left to right. A line is a nonzero weight, thicker if it is large among those of its layer."""
    graph, places = network.graph, {}
    for level, names in enumerate(levels):
        sizes = [graph.nodes[name]["size"] for name in names]
        top = (sum(sizes) + (len(sizes) - 1) / 2 - 1) / 2
        for name, size in zip(names, sizes):
            places[name] = np.column_stack([np.full(size, level), top - np.arange(size)])
            top -= size + 1 / 2
    reach = max(points[:, 1].max() for points in places.values()) + 0.8
    for node in network.nodes:
        _draw_weights(ax, node, places)
    for name, points in places.items():
        color = _END_COLOR if name in (INPUT, OUTPUT) else _HIDDEN_COLOR
        ax.plot(*points.T, "o", ms=11, mfc=color, mec=INK, mew=0.8, zorder=3)
    for name, variable, side in (
        (INPUT, variable_names(network.inputs), -1),
        (OUTPUT, variable_names(0, network.outputs), 1),
    ):
        for index, point in enumerate(places[name]):
            centred: dict[str, Any] = {"ha": "center", "va": "center", "textcoords": "offset points"}
            ax.annotate(variable(index), point, (17 * side, 0), **centred)
    for level, names in enumerate(levels[1:-1], 1):
        kinds = dict.fromkeys(literal(graph.nodes[name]["operation"].kind, 14) for name in names)
        ax.text(level, reach, ", ".join(kinds), ha="center", va="center", size="small", **VERBATIM)
    ax.set(xlim=(-0.5, len(levels) - 0.5), ylim=(-reach, reach + 0.5))
    signs = [
        (Line2D([], [], color=BLUE), "positive weight"),
        (Line2D([], [], color=ORANGE), "negative weight"),
    ]
    add_legend(ax, signs, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)


def _draw_weights(ax: Axes, node: Node, places: dict[str, Array]) -> None:
    operation, arguments = node.operation, node.bias.shape[0]
    if isinstance(operation, Maximum | Firing):
        unit_of = np.repeat(np.arange(node.size), operation.sizes)
    else:
        unit_of = np.arange(arguments) % node.size  # a product has two arguments for each unit
    synapses = operation.weights if isinstance(operation, Firing) else [1] * arguments
    entries = [
        (places[parent][column], places[node.name][unit_of[row]], weight * synapses[row])
        for parent, weights in node.weights.items()
        for row, column, weight in weights.entries()
    ]
    largest = max((abs(weight) for *_, weight in entries), default=0) or 1
    paths = []
    for start, stop, _ in entries:
        middle = (start + stop) / 2
        lift = (1 if middle[1] >= 0 else -1) * min(1.5, stop[0] - start[0] - 1)
        paths.append(
            Path([start, middle + np.array([0, lift]), stop], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        )
    lines = PathCollection(
        paths,
        facecolors="none",
        edgecolors=[BLUE if weight > 0 else ORANGE for *_, weight in entries],
        linewidths=[0.35 + 1.6 * float(abs(weight) / largest) for *_, weight in entries],
        alpha=0.75,
    )
    ax.add_collection(lines, autolim=False)


def _draw_layers(ax: Axes, network: Network, levels: list[list[str]]) -> None:
    """From top to bottom, with each layer's nonzero weights."""
    graph, boxes, places = network.graph, {}, {}
    for level, names in enumerate(levels):
        for index, name in enumerate(names):
            size, operation = graph.nodes[name]["size"], graph.nodes[name]["operation"]
            words = f"{size:,} {literal(operation.kind, 14)}" if operation else counted(size, name)
            weights = sum(edge["weights"].nonzeros for *_, edge in graph.in_edges(name, data=True))
            words += f", {counted(weights, 'weight')}" if level else ""
            places[name] = (index - (len(names) - 1) / 2, -level)
            boxes[name] = ax.text(
                *places[name],
                f"{literal(name, 28)}\n{words}" if operation else words,
                ha="center",
                va="center",
                size="small",
                bbox={
                    "boxstyle": "round,pad=0.4",
                    "fc": _HIDDEN_COLOR if operation else _END_COLOR,
                    "ec": GREY,
                },
                zorder=3,
                **VERBATIM,
            )
    for parent, child in graph.edges:
        between = levels[network.levels[parent] + 1 : network.levels[child]]
        arrow = {"arrowstyle": "-|>", "color": INK, "lw": 0.9, "shrinkA": 4, "shrinkB": 4}
        start, stop = (0.5, 0.0), (0.5, 1.0)
        if between:  # from side to side, around the layers between
            middle = (places[parent][0] + places[child][0]) / 2
            clearance = max(0.2, max(map(len, between)) / 2 - abs(middle) - 0.25) * _COLUMN
            bend = 2 * clearance / (_ROW * (len(between) + 1))
            start = stop = (float(middle >= 0), 0.5)
            arrow["connectionstyle"] = f"arc3,rad={-bend if middle >= 0 else bend}"
        ax.annotate("", stop, start, xycoords=boxes[child], textcoords=boxes[parent], arrowprops=arrow)
    half = max(map(len, levels)) / 2 + 0.5
    ax.set(xlim=(-half, half), ylim=(0.6 - len(levels), 0.4))
