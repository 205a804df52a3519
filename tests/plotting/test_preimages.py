"""Pictures of the set where a claim holds, by their pixels."""

from fractions import Fraction

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.proj3d import proj_transform

import exactnn
from exactnn import InputError, Network, Signal

XYZ = Signal.input(3)
NORM = Network(XYZ, abs(XYZ).sum())


def are_blue(picture, places):
    canvas = FigureCanvasAgg(picture.figure)
    canvas.draw()
    [ax], pixels = picture.axes, np.asarray(canvas.buffer_rgba())[::-1].astype(int)
    if ax.name == "3d":
        places = np.column_stack(proj_transform(*np.array(places, float).T, ax.get_proj())[:2])
    columns, rows = ax.transData.transform(places).astype(int).T
    return (pixels[rows, columns, 2] - pixels[rows, columns, 0] > 35).tolist()


def test_an_area_with_a_hole_and_an_island():
    picture = exactnn.plot(NORM, "-4:4,1,-2:6", claim="y <= 2 or 3 <= y <= 4")
    inside = [(0.3, 0.3), (1.2, 0.4), (-1.2, 1.3), (2, 2)]
    assert are_blue(picture, inside) == [True, False, True, False]
    assert (picture.facts["volume"].exact, picture.facts["components"]) == (2 + 10 - 1, 2)


def test_a_solid_is_grey_where_the_domain_cuts_it_and_can_be_turned():
    picture = exactnn.plot(NORM, "-1:1,-1:1,-1:0", claim="1/2 <= y <= 1", angles=(80, -60), timeout=600)
    assert picture.facts["volume"].exact == Fraction(2, 3) * Fraction(7, 8)
    hollow, cut, outside = (0.1, 0.1, -0.3), (0.4, 0.35, 0), (0.9, 0.9, 0)
    assert are_blue(picture, [hollow, cut, outside]) == [True, False, False]
    picture.axes[0].view_init(-80, -60)
    assert are_blue(picture, [hollow, cut, outside]) == [True, True, False]


@pytest.mark.parametrize("domain", ["-1:1", "-1:1,-1:1,0"])
def test_a_set_without_volume_is_said_not_to_be_drawn(domain):
    picture = exactnn.plot(NORM, domain, claim="y == 1/2")
    assert (picture.facts["volume"].exact, picture.facts["components"]) == (0, 1)
    assert "Only the part" in picture.text() and picture._repr_png_()


def test_a_solid_needs_axes_in_three_dimensions():
    with pytest.raises(InputError, match="with projection"):
        exactnn.plot(NORM, (-1, 1), claim="y <= 1", ax=Figure().subplots())


def test_a_hollow_is_seen_from_its_open_side():
    assert exactnn.plot(NORM, "-1:1,-1:1,0:1", claim="y >= 1").axes[0].elev < 0
    assert exactnn.plot(NORM, "-1:1,-1:1,-1:0", claim="y >= 1").axes[0].elev > 0
