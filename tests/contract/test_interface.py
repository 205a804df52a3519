"""What the released version offers and has saved must stay: its names, its JSON keys and its files."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import exactnn
from exactnn.cli.main import run

STORED = Path(__file__).with_name("stored")
RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


@pytest.mark.parametrize("module", RELEASED["names"])
def test_names(module):
    assert set(RELEASED["names"][module].split()) <= set(import_module(module).__all__)


def paths_in(value, path=""):
    if isinstance(value, dict):
        return {
            found for key, own in value.items() for found in paths_in(own, f"{path}.{key}".lstrip("."))
        } | {path}
    return (
        {found for own in value for found in paths_in(own, path)} | {path}
        if isinstance(value, list)
        else {path}
    )


def test_json_keys(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for line, keys in RELEASED["keys"].items():
        run([*line.split(), "--json"])
        assert set(keys.split()) <= paths_in(json.loads(capsys.readouterr().out)), line


@pytest.fixture
def checkpoint(tmp_path):
    def copied(name):
        assert json.loads((STORED / name).read_text())["tasks"]
        return shutil.copy(STORED / name, tmp_path)

    return copied


def test_a_count_resumes(checkpoint):
    network = exactnn.load(STORED / "network-v1.json")
    resumed = exactnn.regions(network, (-1, 1), checkpoint=checkpoint("count-v1.checkpoint"))
    assert resumed.count == exactnn.regions(network, (-1, 1)).count


def test_a_count_resumes_in_a_convolutional_network(checkpoint, monkeypatch):
    monkeypatch.setattr("exactnn.engine.lowering.plan._MAX_WRITTEN", -1)
    monkeypatch.setattr("exactnn.parallel.checkpoint._ENTRIES", 7)
    state = checkpoint("pooled-count-v1.checkpoint")
    with pytest.raises(exactnn.InputError, match="another job"):
        exactnn.regions(STORED / "pooled.onnx", (-1, 2), checkpoint=state).summary()
    for _ in "resumed", "saved anew":
        assert exactnn.regions(STORED / "pooled.onnx", (-1, 1), checkpoint=state).count == 263


def test_a_range_and_a_proof_resume(checkpoint):
    network = exactnn.load(STORED / "search-network-v1.json")
    resumed = exactnn.output_range(network, (-1, 1), checkpoint=checkpoint("range-v1.checkpoint"))
    assert resumed.fields() == exactnn.output_range(network, (-1, 1)).fields()
    claim, state = f"y0 <= {resumed.outputs[0].max.exact}", checkpoint("verify-v1.checkpoint")
    assert exactnn.check(exactnn.verify(network, claim, (-1, 1), certify=True, checkpoint=state)).valid


def test_a_list_of_regions_is_written_as_it_was(tmp_path):
    exactnn.regions(STORED / "small-network-v1.json", (-1, 1)).save(tmp_path / "regions.json")
    assert (tmp_path / "regions.json").read_text() == (STORED / "regions-v1.json").read_text()


def test_every_result_names_its_method():
    tent, wide = exactnn.constructions.sawtooth(1), exactnn.dense([([[1] * 20], 0), ([[1]], 0)])
    methods = {
        "cell enumeration": exactnn.regions(tent),
        "bottlenecks": exactnn.pieces(exactnn.constructions.sawtooth(40), (0, 1)),
        "cell search": exactnn.verify(tent, "y <= 1"),
        "attack": exactnn.verify(wide, "y <= 1", (0, 1)),
        "branch and bound": exactnn.output_range(wide, (-1, 1)),
        "box corners": exactnn.output_range(exactnn.dense([([[1] * 20], 0)]), (0, 1)),
        "roots on a line": exactnn.error(tent, "x^2", (0, 1)),
        "Taylor models on a line": exactnn.error(tent, "sin(x)", (0, 1)),
        "cell errors": exactnn.error(exactnn.dense([([[1, 1]], 0)]), "x0*x1", (0, 1)),
        "witness points": exactnn.bound("x^2", (0, 1), "1/100"),
    }
    assert [result.to_json()["method"] for result in methods.values()] == list(methods)
