"""`plot`: a network along a line or on a plane, or the set where a claim holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Unpack, get_args

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from exactnn.errors import InputError, LimitError
from exactnn.formats.files import PathLike
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain
from exactnn.network.graph import Network
from exactnn.network.logits import without_final_squashing
from exactnn.plotting.canvas import Picture, drawing, set_title
from exactnn.plotting.corners import SIDE, thumbnails_of
from exactnn.plotting.data_points import placed, read_table
from exactnn.plotting.names import names_of
from exactnn.plotting.plane_pictures import Coloring
from exactnn.plotting.scene import Drawn, Scene
from exactnn.plotting.target_values import Target
from exactnn.plotting.views import View, view_of
from exactnn.runtime.job import Job, Options
from exactnn.typing import DomainLike, Model


@drawing
def plot(
    network: Model,
    domain: DomainLike | None = None,
    *,
    target: Target | PathLike | None = None,
    claim: str | None = None,
    output: int | None = None,
    color: Coloring | None = None,
    boundary: bool = False,
    input_names: Iterable[str] | None = None,
    output_names: Iterable[str] | None = None,
    class_names: Iterable[str] | None = None,
    corner_names: Iterable[str] | None = None,
    points: ArrayLike | PathLike | None = None,
    labels: ArrayLike | PathLike | None = None,
    thumbnails: Sequence[int] | None = None,
    angles: tuple[float, float] | None = None,
    title: str | None = None,
    ax: Axes | Iterable[Axes] | None = None,
    **options: Unpack[Options],
) -> Picture:
    """Draw a network: its graph along a line, or the map of its activation regions on a plane.

    With a `target` the picture shows the error, and with a `claim` the set where that holds, also in three
    dimensions. What it counts and marks is exact; only its coordinates and colours are rounded.

    Parameters
    ----------
    network : Network, path or live model
        Anything that `load` reads. Off a line it must be piecewise linear, but for a final softmax or sigmoid.
    domain : Domain, str, pair or list of pairs, optional
        Such as ``(-1, 1)``, ``"0:1,1/2,0:1"``, a `segment` or a `triangle`. Of an unbounded one, which is the
        default, the part where the network bends is shown.
    target : str, SymPy expression, Piecewise or Network, optional
        Draw network − target, and the point where `error` finds the supremum.
    claim : str, optional
        Draw its `preimage`, such as that of ``"y0 > y1"``, on a domain of two or three dimensions.
    output : int, optional
        Draw only this output, counted from 0.
    color : {"value", "slope", "class", "least"}, optional
        What fills a map. A class is the largest output, and "least" the least. The default is "class" for
        several outputs and "value" for one.
    boundary : bool
        Add the decision boundary to the map of one output.
    input_names, output_names, class_names, corner_names : list of str, optional
        One for each, shown as typed. One output has two classes: y ≤ 0 and y > 0.
    points : array or path, optional
        Data, with a row for each point: its inputs, and perhaps then its label. A file is .npy or CSV.
    labels : array or path, optional
        For each point its class, by number or name, or the value that one output should have.
    thumbnails : tuple of int, optional
        The shape of an input, such as ``(28, 28)`` or ``(3, 32, 32)``, to show the corners as images.
    angles : (float, float), optional
        The elevation and azimuth, in degrees, from which a set in three dimensions is seen. By default it is
        the side that shows most.
    title : str, optional
        In place of the usual one, which gives the count and names the fixed inputs.
    ax : matplotlib.axes.Axes, optional
        To draw on, or two for a function and its error. By default there is a new figure, without pyplot.

    Returns
    -------
    Picture
        With `save`, the Matplotlib `axes`, and the exact `facts`.

    Raises
    ------
    InputError
        If the domain has too many dimensions or regions to draw, or an option does not fit the picture.

    Examples
    --------
    >>> diamond = exactnn.dense([([[1, 0], [-1, 0], [0, 1], [0, -1]], 0), ([[1, 1, 1, 1]], -1)])
    >>> exactnn.plot(diamond, (-1, 1), input_names=["angle", "speed"]).facts["activation_regions"]
    4
    >>> exactnn.plot(diamond, (-1, 1), claim="y <= 0").facts["volume"].exact
    Fraction(2, 1)
    >>> exactnn.plot(exactnn.constructions.square(2), (0, 1), target="x^2").facts["error"].exact
    Fraction(1, 64)
    """
    if color not in (None, *get_args(Coloring)):
        raise InputError(f"A map cannot be coloured by {color!r}; choose value, slope, class or least.")
    network, job = load(network), Job(**options)
    try:
        logits = without_final_squashing(network)
        view = view_of(logits, as_domain(domain, network), job, dimensions=2 if claim is None else 3)
        _check_kind(view, target, claim, output, bool(color or boundary), angles)
        names = names_of(network, view, input_names, output_names, class_names, corner_names)
        table = read_table(points, labels, names.inputs)
        if table.header and input_names is None:
            names = names._replace(inputs=table.header)
        is_map = view.dimension == 2 and target is None and claim is None
        by_class = color in ("class", "least") or boundary or (is_map and logits is not network)
        data = placed(table, view, names.namings(network, by_class))
        scene = Scene(view, names, data, thumbnails_of(view, thumbnails), ax, job)
        if claim is not None:
            drawn = scene.preimage(network, logits, claim, angles)
        elif is_map:
            drawn = scene.regions(logits, output, color, boundary)
            if logits is not network:
                network = logits.annotated(path=network.path)
                drawn = drawn._replace(headline=f"{drawn.headline}, of the logits")
        else:
            drawn = (scene.function if view.dimension == 1 else scene.errors)(network, output, target)
    except OverflowError:
        raise LimitError("The picture has numbers past 1e308; scale the network or its domain.") from None
    return _picture(drawn, scene, network, title)


def _check_kind(
    view: View, target: object, claim: object, output: object, is_colored: bool, angles: object
) -> None:
    """An option that this kind of picture would ignore is a mistake."""
    if is_colored and (view.dimension == 1 or target is not None or claim is not None):
        raise InputError(
            "A colour or boundary is for a map on a plane without a target or claim; leave it out."
        )
    if claim is not None and (target is not None or output is not None):
        raise InputError("A claim is drawn without a target, and names its own outputs; leave those out.")
    if claim is not None and view.dimension == 1:
        raise InputError(
            "A claim is drawn in two or three dimensions; on a line, `preimage` lists its intervals."
        )
    if angles is not None and view.dimension < 3:
        raise InputError("Angles are for a claim in three dimensions; leave them out.")


def _picture(drawn: Drawn, scene: Scene, network: Network, title: str | None) -> Picture:
    view, domain = scene.view, scene.view.domain
    pad = 28 + (SIDE + 4) * bool(scene.thumbnails) if view.is_triangle else 8  # for the third corner
    set_title(drawn.axes[0], title, network, drawn.headline, scene.names.fixed(view), pad=pad)
    caption = f"A picture of {': '.join(drawn.headline.splitlines())}. {domain.fixed_text()}".rstrip()
    place = f"{'Shown, of an unbounded domain' if view.is_cut else 'Domain'}: {domain.text()}"
    facts = drawn.facts | {"domain": domain.text(exact=True), "seconds": scene.job.seconds}
    return Picture(drawn.axes, (caption,), facts, (place, *drawn.notes, *scene.data.notes, *network.notes))
