"""What all pictures share: their figure, their words and their files. Nothing here touches pyplot."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from exactnn.errors import InputError
from exactnn.expressions.quantity import Quantity
from exactnn.formats.files import PathLike, printable
from exactnn.formats.outputs import PICTURE
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array
from exactnn.runtime.docstrings import documented
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import Arguments, Value, analysis, checking_keywords
from exactnn.runtime.turns import turn

INK, BLUE, ORANGE, RED, GREY = "#1b1f24", "#2563a8", "#e08214", "#c4271b", "#8a9099"
WORST: dict[str, Any] = {"ls": "", "marker": "o", "mfc": RED, "mec": "white", "ms": 8, "zorder": 6}
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}

VECTOR_LIMIT = 5_000  # polygons or dots; more are an image inside a vector file

Entry = tuple[Artist, str]  # of a legend

_FILE_DPI, _NOTEBOOK_DPI = 200, 100


def drawing(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """An `analysis` that stays in this process if it is to draw on the caller's axes."""
    apart, here = analysis(function), checking_keywords(function)

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        with turn.taken():
            return (apart if keywords.get("ax") is None else here)(*arguments, **keywords)

    return documented(call)


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing, with the exact facts that it shows. `plot`, `plot_graph` and `plot_errors` return one.

    It prints as its caption, and a notebook shows it as an image.

    Attributes
    ----------
    axes : tuple of matplotlib.axes.Axes
        To draw more on: one, or two for a function and its error.
    figure : matplotlib.figure.Figure
        The figure that holds them.
    facts : dict
        What was computed exactly, such as "activation_regions", "pieces", "error", "volume" or "components".
    caption, notes : tuple of str
        What the picture shows, and on which domain, in words.

    Examples
    --------
    >>> picture = exactnn.plot(exactnn.constructions.sawtooth(3), (0, 1))
    >>> picture
    A picture of 8 pieces.
    Domain: 0 <= x <= 1
    >>> picture.facts["pieces"], picture.axes[0].get_xlabel()
    (8, 'x')
    """

    axes: tuple[Axes, ...]
    caption: tuple[str, ...]
    facts: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def figure(self) -> Figure:
        figure: Any = self.axes[0].figure
        while not isinstance(figure, Figure):  # out of subfigures
            figure = figure.figure
        return figure

    def save(self, path: PathLike, dpi: float = _FILE_DPI) -> None:
        """Write the figure, whole or not at all.

        Parameters
        ----------
        path : str or path
            It ends in .png, .svg, .pdf or .pgf. PGF needs TeX, and what it has in pixels goes beside it,
            as NAME-img0.png and so on.
        dpi : float
            Pixels per inch.
        """
        if not dpi > 0:
            raise InputError(f"The dpi is {dpi}; give a number above 0.")
        if (ending := PICTURE.require(path)) != ".pgf":
            return PICTURE.write(path, self._rendered(ending[1:], dpi))
        from exactnn.plotting.pgf import save_pgf  # it loads two more of Matplotlib's backends

        save_pgf(self.figure, path, dpi)

    def text(self, exact: bool = False) -> str:
        """The caption, any sup error, and the notes."""
        error = self.facts.get("error")
        worst = [f"The sup error is {error.text(exact)}{error.place_text(exact)}."] if error else []
        return "\n".join([*self.caption, *worst, *self.notes])

    def to_json(self) -> dict[str, Any]:
        """The facts, with exact numbers as text."""
        facts = {name: _as_json(fact) for name, fact in self.facts.items()}
        return facts | {"caption": " ".join(self.caption), "notes": list(self.notes)}

    def __repr__(self) -> str:
        return self.text()

    def _repr_png_(self) -> bytes | None:
        """For notebooks, which show a figure of pyplot's by themselves."""
        return None if self.figure.canvas.manager else self._rendered("png", _NOTEBOOK_DPI)

    def _rendered(self, form: str, dpi: float) -> bytes:
        content = io.BytesIO()
        self.figure.savefig(content, format=form, dpi=dpi, bbox_inches="tight")
        return content.getvalue()


def rest_of(job: Job) -> Options:
    """For an analysis within a picture's."""
    return Options(timeout=max(0.0, job.remaining), workers=job.workers, progress=job.report)


def panels(
    given: Axes | Iterable[Axes] | None,
    size: tuple[float, float],
    heights: Sequence[float] = (1,),
    projection: str | None = None,
) -> tuple[Axes, ...]:
    """The user's axes, or a new figure with one panel above another."""
    if given is None:
        figure, kind = Figure(size, layout=None if projection else "compressed"), {"projection": projection}
        grid = figure.subplots(
            len(heights), sharex=True, squeeze=False, height_ratios=heights, subplot_kw=kind
        )
        return tuple(grid[:, 0])
    axes = tuple(given) if isinstance(given, Iterable) else (given,)
    if not 1 <= len(axes) <= len(heights) or not all(isinstance(ax, Axes) for ax in axes):
        pair = ", or two for a function and its error" if len(heights) > 1 else ""
        raise InputError(f"This picture cannot be drawn on {given!r:.40}; give one Matplotlib Axes{pair}.")
    if any((ax.name == "3d") != (projection == "3d") for ax in axes):
        raise InputError(f'This picture needs axes {"with" if projection else "without"} projection="3d".')
    return axes


def literal(text: str, limit: int = 70) -> str:
    """Words from a model or a user, on one short line. Show them with `**VERBATIM`."""
    text = printable(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def set_title(ax: Axes, title: str | None, network: Network | None, *lines: str, pad: float = 8) -> None:
    """The user's, or else these lines after the name of the network's file."""
    if title is None:
        title = "\n".join(filter(None, lines))
        title = f"{literal(network.path.name, 32)}: {title}" if network and network.path else title
    ax.set_title("\n".join(map(printable, str(title).split("\n"))), fontsize="medium", pad=pad, **VERBATIM)


def set_label(axis: Axis, name: str) -> None:
    """A plain name needs no protection, and so leaves the label free for the user's own mathematics."""
    axis.set_label_text(literal(name), **({} if re.fullmatch(r"[A-Za-z0-9 ,]*", name) else VERBATIM))


def add_legend(ax: Axes, entries: Sequence[Entry], **placement: Any) -> None:
    handles, labels = zip(*entries)
    legend = ax.legend(handles, [" "] * len(labels), fontsize="small", **placement)
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=literal(label, 48), **VERBATIM)


def class_colors(count: int, present: Iterable[int]) -> dict[int, ColorType]:
    """Up to ten classes keep their colours from picture to picture. Of more, those present share a rainbow."""
    shown = sorted({*present})
    colors = (
        colormaps["tab10"](shown) if count <= 10 else colormaps["turbo"](np.linspace(0.08, 0.92, len(shown)))
    )
    return dict(zip(shown, map(to_rgb, colors)))


def paler(colors: ColorType | Array, strength: float) -> Any:
    """Mixed with white, so that lines and dots show on it."""
    return 1 - strength * (1 - np.array(colors if isinstance(colors, np.ndarray) else to_rgb(colors)))


def brief(value: Quantity) -> str:
    """A short formula as it is, and anything else marked as rounded."""
    text = str(value.exact) if value.exact is not None and len(value.text()) < 60 else ""
    if 0 < len(text) <= 16:
        return f"= {text}"
    try:
        return f"≈ {value:.5g}"
    except InputError:  # the enclosure is too wide for one number
        return value.text()


def _as_json(fact: Any) -> Any:
    if isinstance(fact, list):
        return [_as_json(entry) for entry in fact]
    return fact.to_json() if isinstance(fact, Quantity) else fact
