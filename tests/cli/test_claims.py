"""Ready-made claims and batches, through the command."""

import json
from pathlib import Path

import pytest
import samples

import exactnn
from exactnn.cli.main import run


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exactnn.save(samples.TENT, "tent.json")
    exactnn.save(samples.TENT + "1/100", "raised.json")
    exactnn.save(exactnn.dense([([[1], [-1]], [0, 1])]), "scores.json")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("scores.json --robust-at 1/4 --radius 0.2", 0),
        ("scores.json --robust-at 1/4 --radius 0.25", 1),
        ("scores.json --robust-at 1/4", 2),
        ("tent.json raised.json --equivalent 0.01 --domain 0:1", 0),
        ("tent.json raised.json --equivalent 0 --domain 0:1", 1),
        ("tent.json --increasing 0 --domain 0:1/2", 0),
        ("tent.json --decreasing 0 --domain 0:1/2", 1),
        ("tent.json --decreasing 0 --claim y<1", 2),
    ],
)
def test_ready_made_claims(line, status):
    assert run(["verify", *line.split()]) == status


def test_a_bad_instance_does_not_lose_the_others(capsys):
    Path("top.vnnlib").write_text("(declare-const X_0 Real) (declare-const Y_0 Real) (assert (> Y_0 1))")
    Path("list.csv").write_text("absent.onnx,top.vnnlib\ntent.json,top.vnnlib\n")
    assert run(["verify", "--instances", "list.csv", "--json", "--workers", "1"]) == 2
    assert [json.loads(line)["verdict"] for line in capsys.readouterr().out.splitlines()] == [
        "unknown",
        "proved",
    ]
