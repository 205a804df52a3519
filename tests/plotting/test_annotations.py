"""Names, data points, thumbnails, scales and titles, read back from the axes."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.collections import PathCollection
from matplotlib.offsetbox import AnnotationBbox

import exactnn
from exactnn import InputError, Network, Signal
from exactnn.cli.main import run
from exactnn.plotting.data_points import read_table

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
X, XY, XYZ = map(Signal.input, (1, 2, 3))
BOTH, FIRST = Network(XY, XY), Network(XY, XY[0])


def legend(picture):
    return [text.get_text() for text in picture.axes[0].get_legend().get_texts()]


def dots(picture):
    [found] = [own for own in picture.axes[0].collections if isinstance(own, PathCollection)]
    return found


def classes(picture):
    return [colormaps["tab10"].colors.index(tuple(color[:3])) for color in dots(picture).get_facecolor()]


def test_names_of_axes_classes_and_fixed_inputs():
    network = Network(XYZ, XYZ[[0, 2]]).annotated(classes=["cat", "dog"])
    picture = exactnn.plot(network, "0:1,1/3,0:1", input_names='a, "b, c", d')
    [ax] = picture.axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "d")
    assert ax.get_title() == "1 activation region\nat b, c = 1/3"
    assert legend(picture) == ["cat", "dog", "decision boundary"]


def test_a_title_counts_the_fixed_inputs_that_it_cannot_name():
    [ax] = exactnn.plot(exactnn.dense([([[1] * 9], 0)]), [(0, 1), *range(8)]).axes
    assert ax.get_title().endswith("at x1 = 0, x2 = 1, x3 = 2, x4 = 3, and 4 more fixed inputs")


@pytest.mark.parametrize(("color", "name"), [("class", "y > 0"), ("least", "y ≥ 0")])
def test_the_second_class_of_one_output_is_the_positive_one(color, name):
    assert legend(exactnn.plot(FIRST, (1, 2), color=color)) == [name]
    assert legend(exactnn.plot(FIRST, (1, 2), color=color, class_names=["no", "yes"])) == ["yes"]


@pytest.mark.parametrize(("domain", "diverges"), [("-1:3", True), ("0:3", False), ("-3:-1", False)])
def test_zero_is_white_just_if_values_have_both_signs(domain, diverges):
    [fill] = exactnn.plot(FIRST, domain).axes[0].collections
    assert (min(fill.to_rgba(0.0)[:3]) > 0.95) == diverges
    assert not diverges or fill.norm(1.0) + fill.norm(-1.0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("own", "labels"), [((), [1, 0]), ((), [1.0, 0.0]), ((), [1, -1]), ("ab", ["b", "a"]), ("12", [2, 1])]
)
def test_labels_find_their_class(own, labels):
    picture = exactnn.plot(BOTH.annotated(classes=own), (0, 1), points=[[0, 1], [1, 0.5]], labels=labels)
    assert dots(picture).get_offsets().tolist() == [[0, 1], [1, 0.5]]
    assert classes(picture) == [1, 0]


def test_points_off_the_plane_are_hollow_and_those_outside_are_counted():
    plane = exactnn.triangle((0, 1, 0), (0, 1, 4), (3, 1, 4))
    picture = exactnn.plot(Network(XYZ, XYZ[0]), plane, points=[[1, 1, 2], [1, 5, 3], [2, 1, 1]])
    assert np.allclose(dots(picture).get_offsets(), [[2, 1], [3, 1]])
    assert dots(picture).get_facecolor()[:, 3].tolist() == [1, 0]
    assert legend(picture) == ["data", "data, projected"]
    assert "outside the picture: 1 of 3" in picture.text() and "onto the picture: 1 of 3" in picture.text()


def test_values_are_heights_on_a_line_and_colours_on_a_map():
    assert dots(exactnn.plot(Network(X, X), (0, 1), points=[[0.5, 7]])).get_offsets().tolist() == [[0.5, 7]]
    picture = exactnn.plot(FIRST, (0, 1), points=[[0, 0, 0.75]])
    assert tuple(dots(picture).get_facecolor()[0]) == picture.axes[0].collections[0].to_rgba(0.75)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1,cat\n1/4,2e0,dog\n",
        '\ufeffa, b, kind\r\n\r\n0.5, −1, "cat"\r\n.25,2,dog\r\n,,\r\n',
        "0.5;-1;cat;\n0.25;2;dog;\n",
        "0.5\t-1\tcat\n0.25\t2\tdog\n",
        "kind,X1,X0\ncat,-1,0.5\ndog,2,0.25",
    ],
)
def test_a_table_as_people_write_it(tmp_path, text):
    (path := tmp_path / "data.csv").write_bytes(text.encode())
    table = read_table(path, None, ["x0", "x1"])
    assert (table.points.tolist(), table.labels) == ([[0.5, -1], [0.25, 2]], ["cat", "dog"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,5;0,25\n", "Line 1 has '0,5'"),
        ("1 2\n", "Line 1 has 1 column"),
        ("1,2\n\n1,2,3\n", "Line 3 has 3 columns"),
        ("1,2\n1,nan\n", "Line 2 has 'nan'"),
        (",x0,x1\n0,1,2\n", "no name"),
        ("x0,x1\n", "no points"),
    ],
)
def test_a_table_that_cannot_be_read(tmp_path, text, cause):
    (path := tmp_path / "data.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(path, None, ["x0", "x1"])


@pytest.mark.parametrize("shape", [(3, 4), (3, 2, 2), (2, 2, 3)])
def test_thumbnails_are_the_corners(shape):
    images = np.random.default_rng(0).permutation(36).reshape(3, *shape)
    picture = exactnn.plot(exactnn.dense([([[1] * 12], 0)]), exactnn.triangle(*images), thumbnails=shape)
    boxes = picture.axes[0].findobj(AnnotationBbox)
    for box, image in zip(boxes, images, strict=True):
        expected = image.transpose(1, 2, 0) if shape == (3, 2, 2) else np.atleast_3d(image)
        assert np.allclose(box.offsetbox.get_data() * 35, expected)
        assert np.linalg.norm(box.xy) == pytest.approx(np.linalg.norm(image - images[0]))


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"input_names": ["a"]}, "give 2, one for each input"),
        ({"class_names": "a,b,c"}, "give 2, one for each class"),
        ({"corner_names": "a,b,c"}, "segment or a triangle"),
        ({"thumbnails": (1, 2)}, "segment or a triangle"),
        ({"domain": exactnn.segment([0, 0], [1, 1]), "thumbnails": (2, 2)}, "image of 2 numbers"),
        ({"labels": [0]}, "no points"),
        ({"points": [[0, 0]], "labels": [0, 1]}, "one label for each"),
        ({"points": [[0, 0]], "labels": [2]}, "'2' is no class"),
        ({"points": [[0, 0], [1, 1]], "labels": [1, 2]}, "'2' is no class"),
        ({"points": [[0, 0], [0]]}, "2 finite numbers"),
        ({"points": [[0, np.inf]]}, "2 finite numbers"),
        ({"angles": (0, 0)}, "three dimensions"),
        ({"claim": "y0 > 0", "color": "value"}, "target or claim"),
        ({"claim": "y0 > 0", "output": 0}, "its own outputs"),
        ({"claim": "y0 > 0", "domain": "0:1,0"}, "two or three dimensions"),
    ],
)
def test_refusals(keywords, cause):
    with pytest.raises(InputError, match=cause):
        exactnn.plot(BOTH, **{"domain": (0, 1)} | keywords)


def test_the_command_takes_data_and_names(tmp_path, capsys):
    net, data = (str(EXAMPLES / f"spirals.{ending}") for ending in ("onnx", "csv"))
    options = ["--domain", "0:1", "--points", data, "--class-names", "ant,bee,cow", "--json"]
    assert run(["plot", net, *options, "-o", str(path := tmp_path / "a.svg")]) == 0
    outside = (np.loadtxt(data, delimiter=",", skiprows=1)[:, :2] < 0).any(axis=1).sum()
    assert json.loads(capsys.readouterr().out)["notes"][1].endswith(f"{outside} of 600.")
    assert "<!-- bee -->" in path.read_text(encoding="utf-8")


def test_a_preimage_among_labelled_data_has_the_colour_of_no_class():
    picture = exactnn.plot(BOTH, (0, 1), claim="y1 > y0", points=[[0, 1], [1, 0]], labels=[1, 0])
    red, green, blue, _ = picture.axes[0].patches[-1].get_facecolor()
    assert red == green == blue < 1
