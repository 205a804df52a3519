"""The examples, run as a user would run them, on a copy."""

import runpy
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import exactnn

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs a script, and gives its variables and what it printed."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda name: (runpy.run_path(name, run_name="__main__"), capsys.readouterr().out)


def test_watching_a_model_in_training(example):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    variables, printed = example("watch_training.py")
    counts = dict(map(int, line.split()) for line in printed.splitlines())
    assert list(counts) == [0, 300, 600]
    assert all(Path(f"step-{step}.png").stat().st_size for step in counts)
    # A fine grid meets most regions, and can meet no more than all.
    side = torch.linspace(-1, 1, 500)
    signs = variables["model"][0](torch.cartesian_prod(side, side)) > 0
    met = len(np.unique(signs.numpy() @ 2 ** np.arange(signs.shape[1])))
    assert 0.8 * counts[600] <= met <= counts[600]


def test_the_true_constant(example):
    variables, printed = example("true_constant.py")
    assert printed.split("\n") == ["1 1/2", "2 1/2", "3 1/2", "4 1/2", ""]
    # At (0, 2^-m) the outer squares are exact and the middle one is at its worst.
    assert variables["product"]((0, Fraction(1, 16))) == (Fraction(1, 2 * 4**4),)


def test_the_difference_from_a_quantised_copy(example):
    onnxruntime = pytest.importorskip("onnxruntime")
    variables, printed = example("quantised_difference.py")
    worst = exactnn.error(variables["controller"], variables["quantised"], "-1:1,-2:2").error
    assert worst.text() in printed and Path("difference.png").stat().st_size
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    first, second = (onnxruntime.InferenceSession(f"controller{end}.onnx", settings) for end in ("", "-int8"))

    def gap(state):
        feed = {"state": np.array([state], "f4")}
        return abs(first.run(None, feed)[0] - second.run(None, feed)[0]).item()

    assert gap(worst.at) == pytest.approx(float(worst), abs=1e-4)
    assert max(map(gap, np.random.default_rng(0).uniform([-1, -2], [1, 2], (500, 2)))) <= float(worst)


def test_the_controllers_come_from_their_script(example):
    example("make_controllers.py")
    for name in ("controller.onnx", "controller-int8.onnx"):
        assert exactnn.error(exactnn.load(name), exactnn.load(EXAMPLES / name), (-1, 1)).exact < 1e-4


def test_the_spirals_are_learnt(example):
    variables, _ = example("train_spirals.py")
    for network in (exactnn.load("spirals.onnx"), exactnn.load(EXAMPLES / "spirals.onnx")):
        winners = [np.argmax(network(point)) for point in variables["points"]]
        assert np.mean(winners == variables["labels"]) > 0.98
