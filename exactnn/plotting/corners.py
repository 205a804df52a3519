"""The corners of a triangle and the ends of a segment: their names, and the images that they are."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from matplotlib.patches import Polygon

from exactnn.errors import InputError
from exactnn.numbers.floats import Array
from exactnn.plotting.canvas import GREY, VERBATIM, literal
from exactnn.plotting.views import View

SIDE = 44  # of a thumbnail, in points


def thumbnails_of(view: View, shape: Sequence[int] | None) -> list[Array]:
    """The corners as [row, column, colour], all on one scale from black to white."""
    if shape is None:
        return []
    if not len(corners := view.corners):
        raise InputError(
            "Thumbnails show the corners of a segment or a triangle; give one, or leave them out."
        )
    sizes = [*shape] if isinstance(shape, Sequence) and all(isinstance(n, Integral) for n in shape) else []
    sizes += [1] * (len(sizes) == 2)
    is_image = len(sizes) == 3 and min(sizes) > 0 and {sizes[0], sizes[2]} & {1, 3}
    if not is_image or math.prod(sizes) != corners.shape[1]:
        raise InputError(
            f"{shape!r:.40} is not the shape of an image of {corners.shape[1]:,} numbers; give its height and "
            "width, with 1 or 3 channels before or after them."
        )
    images = ((corners - corners.min()) / np.ptp(corners)).reshape(-1, *sizes)
    images = images if sizes[2] in (1, 3) else np.moveaxis(images, 1, -1)
    return [*np.broadcast_to(images, (*images.shape[:3], 3))]


def mark_triangle(ax: Axes, view: View, names: Sequence[str], images: Sequence[Array]) -> None:
    """P and Q are named below and R above, each beyond its thumbnail."""
    corners = np.array([(0, 0), *view.shape])
    ax.add_artist(Polygon(corners, fill=False, color=GREY, lw=0.8, clip_on=False))
    for corner, image, side in zip(corners, images, (-1, -1, 1)):
        _thumbnail(ax, image, corner, "data", side * (6 + SIDE / 2))
    for corner, name, side in zip(corners, names, (-1, -1, 1)):
        offset = (0, side * (12 + (SIDE + 4) * bool(images)))
        centred: dict[str, Any] = VERBATIM | {"ha": "center", "va": "center", "textcoords": "offset points"}
        ax.annotate(literal(name, 24), corner, offset, annotation_clip=False, **centred)


def mark_segment(ax: Axes, images: Sequence[Array]) -> None:
    """Below the axes, at t = 0 and t = 1."""
    for t, image in enumerate(images):
        _thumbnail(ax, image, (t, 0), ("data", "axes fraction"), -22 - SIDE / 2)


def _thumbnail(
    ax: Axes, image: Array, place: tuple[float, float], coordinates: str | tuple[str, str], lift: float
) -> None:
    pixels = OffsetImage(image, zoom=SIDE / max(image.shape[:2]), interpolation="nearest")
    frame = {"color": GREY, "linewidth": 0}
    box = AnnotationBbox(
        pixels,
        place,
        (0, lift),
        xycoords=coordinates,
        boxcoords="offset points",
        pad=0.15,
        bboxprops=frame,
    )
    box.set_annotation_clip(False)
    ax.add_artist(box)
