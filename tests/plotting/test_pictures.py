"""Files, the user's axes, refusals, the DAG, errors by size, and the command."""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import exactnn
from exactnn import InputError, Network, Signal, activations, constructions
from exactnn.cli.main import run
from exactnn.plotting.canvas import BLUE, ORANGE

SPIRALS = str(Path(__file__).resolve().parents[2] / "examples" / "spirals.onnx")
X, XY = Signal.input(1), Signal.input(2)
SQUARE = constructions.square(2)


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("é b.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_file_formats(tmp_path, name, start):
    exactnn.plot(Network(XY, XY[0]), (0, 1)).save(tmp_path / name)
    assert [path.read_bytes()[: len(start)] for path in tmp_path.iterdir()] == [start]


def test_a_failed_drawing_leaves_the_old_file(tmp_path):
    (path := tmp_path / "old.png").write_bytes(b"\x89PNG")
    picture = exactnn.plot(SQUARE, (0, 1))
    picture.axes[0].set_xlabel(r"$\broken$")
    with pytest.raises(ValueError, match="broken"):
        picture.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"\x89PNG"]


def test_no_backend_is_chosen_and_no_setting_changed():
    code = (
        "import sys, matplotlib, exactnn; before = dict(dict.items(matplotlib.rcParams));"
        "assert exactnn.plot(exactnn.constructions.product(1), (0, 1))._repr_png_()[1:4] == b'PNG';"
        "assert before == dict(dict.items(matplotlib.rcParams)) and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_the_users_axes():
    figure = Figure()
    left, middle, right = figure.subplots(1, 3)
    assert exactnn.plot(SQUARE, (0, 1), target="x^2", ax=[left, middle]).figure is figure
    exactnn.plot(Network(XY, XY[0]), (0, 1), ax=right)
    assert figure.axes == [left, middle, right]
    assert [ax.get_ylabel() for ax in figure.axes] == ["y", "network − target", "x1"]


def test_names_stay_text(tmp_path):
    name, x = r"$\nope$ <b>&--", Signal.input(30)
    network = Network(x, x.apply(activations.relu, name).sum()).annotated(path=Path(f"_{name}.onnx"))
    line = exactnn.segment([-1] * 30, [1] * 30)
    for picture in (exactnn.plot_graph(network), exactnn.plot(network, line, target=network)):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            picture.save(tmp_path / "a.svg")
        assert sum(name in text for text in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()) == 2


@pytest.mark.parametrize(
    ("network", "domain", "keywords", "cause"),
    [
        (constructions.product(1, factors=3), (0, 1), {}, "3 dimensions"),
        (exactnn.dense([([[1] * 50], [0])]), (0, 1), {}, "50 free inputs"),
        (SQUARE, "1/2", {}, "single point"),
        (SQUARE, (10**20, 10**20 + 1), {}, "too narrow"),
        (SQUARE * 10**400, (0, 1), {}, "past 1e308"),
        (Network(XY, XY[0] * 10**400), (0, 1), {}, "past 1e308"),
        (constructions.sawtooth(60), None, {}, "regions to draw"),
        (SQUARE, (0, 1), {"color": "slope"}, "for a map"),
        (SQUARE, (0, 1), {"color": "red"}, "coloured by"),
        (SQUARE, (0, 1), {"output": 1}, "no output 1"),
        (SQUARE, (0, 1), {"ax": "left"}, "Matplotlib Axes"),
        (Network(XY, XY[0] * XY[1]), (0, 1), {}, "no regions"),
        (Network(XY, XY), (0, 1), {"color": "class", "output": 0}, "all outputs"),
        (Network(X, X[[0] * 11]), (0, 1), {}, "11 outputs"),
        (Network(XY, XY[0]), exactnn.domain(inputs=2, where="x0 == 0 or x1 == 0"), {}, "one line or plane"),
    ],
)
def test_refusals(network, domain, keywords, cause):
    with pytest.raises(InputError, match=cause):
        exactnn.plot(network, domain, **keywords)


def test_a_small_graph_has_a_line_for_each_weight():
    network = Network(XY, Signal.maximum(XY[0], XY[1]) * XY[0] - XY[1])
    [ax] = exactnn.plot_graph(network).axes
    ends = sorted((*path.vertices[0], *path.vertices[-1]) for c in ax.collections for path in c.get_paths())
    assert ends == [
        (0, -0.5, 1, 0),
        (0, -0.5, 3, 0),
        (0, 0.5, 1, 0),
        (0, 0.5, 2, 0),
        (1, 0, 2, 0),
        (2, 0, 3, 0),
    ]


def test_synapses_end_at_their_neurons_and_inhibition_is_negative():
    [ax] = exactnn.plot_graph(exactnn.architectures.spiking("1,-1;0,1", 1)).axes
    lines = ax.collections[0]
    ends = [(path.vertices[0, 1], path.vertices[-1, 1]) for path in lines.get_paths()]
    assert ends == [(0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5)]
    assert [to_hex(color) for color in lines.get_edgecolors()] == [BLUE, ORANGE, BLUE]


def test_a_graph_from_a_file():
    assert exactnn.plot_graph(SPIRALS).facts["neurons"] == 24


@pytest.mark.parametrize(("domain", "bounds"), [((0, 1), ["1/16"]), ("0:1", ["1/16"]), ((0, 2), [])])
def test_a_theorem_bounds_its_own_domain_however_it_is_spelled(domain, bounds):
    assert exactnn.plot_errors("square", domain=domain, over="1/16").facts["bounds"] == bounds


def test_errors_of_a_named_construction_meet_its_bound():
    picture = exactnn.plot_errors("square", over=["1/16", "1/100"], size="depth")
    bound, error = (line.get_xydata().tolist() for line in picture.axes[0].lines)
    assert (bound, error) == ([[2, 1 / 16], [4, 1 / 100]], [[2, 1 / 16], [4, 1 / 256]])


def test_errors_of_the_users_construction():
    picture = exactnn.plot_errors(constructions.square, "x^2", (0, 1), over=[1, 2], bound=lambda m: 2.0**-m)
    assert [error.exact for error in picture.facts["errors"]] == [Fraction(1, 16), Fraction(1, 64)]
    assert picture.axes[0].lines[0].get_xydata().tolist() == [[3, 0.5], [6, 0.25]]


@pytest.mark.parametrize(
    ("arguments", "key", "value"),
    [
        ([SPIRALS, "--domain", "-1:1"], "activation_regions", 262),
        ([SPIRALS, "--from", "-1,0", "--to", "1,0", "--against", SPIRALS, "--output", "0"], "pieces", 22),
        ([SPIRALS, "--through", "-1,-1", "1,-1/2", "0,1", "--color", "slope"], "activation_regions", 172),
        ([SPIRALS, "--graph"], "neurons", 24),
        (
            ["--construction", "staircase", "--target", "x", "--accuracies", "1/2,1/4"],
            "bounds",
            ["1/2", "1/4"],
        ),
    ],
)
def test_the_command(tmp_path, capsys, arguments, key, value):
    assert run(["plot", *arguments, "--json", "-o", str(tmp_path / "a.png")]) == 0
    assert json.loads(capsys.readouterr().out)[key] == value
    assert (tmp_path / "a.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.onnx", "-o", "a.gif"], ".png, .svg, .pdf or .pgf"),
        (["-o", "a.png"], "either a network"),
        ([SPIRALS, "--graph", "--output", "0", "-o", "a.png"], "--output does not go"),
        (["--construction", "sobolev", "-o", "a.png"], "needs a target"),
        (["--construction", "sawtooth", "-o", "a.png"], "No error bound"),
    ],
)
def test_the_command_refuses(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert run(["plot", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_title_or_a_bound_of_another_type():
    assert exactnn.plot(SQUARE, (0, 1), title=7).axes[0].get_title() == "7"
    for bound in (0.1, lambda accuracy: None):
        with pytest.raises(InputError, match="bound"):
            exactnn.plot_errors("square", over=["1/16"], bound=bound)
