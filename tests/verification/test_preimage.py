"""Preimages whose shape is known, and damaged certificates. tests/stress/region_data.py has the random ones."""

import json
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from stress.region_data import confirm_mesh

import exactnn
from exactnn import Network, Signal
from exactnn.cli.main import run
from exactnn.network.activations import smooth, threshold
from exactnn.verification.preimage import preimage as module

X, SPACE = Signal.input(2), Signal.input(3)
CROSS = Network(X, abs(X[0]) - abs(X[1]))


def measured(network, claim, domain):
    found = exactnn.preimage(network, claim, domain, workers=1)
    assert exactnn.check(found, workers=1).valid
    return found


def union(*boxes):
    return exactnn.Domain(tuple(exactnn.domain(box, inputs=len(box)).parts[0] for box in boxes))


@pytest.mark.parametrize(
    ("claim", "domain", "volume", "components"),
    [
        ("y >= 0", (-1, 1), 2, 1),
        ("y > 0", (-1, 1), 2, 2),
        ("y == 0", (-1, 1), 0, 1),
        ("y != 0", (-1, 1), 4, 4),
        ("y > 0 or x0 == 0 and x1 == 0", (-1, 1), 2, 1),
        ("y >= 1", (-1, 1), 0, 2),
        ("y > 1", (-1, 1), 0, 0),
        ("true", (-1, 1), 4, 1),
        ("false", (-1, 1), 0, 0),
        ("y > 1", None, math.inf, 2),
        ("y <= 0", [(-1, 1), ("1/2", "1/2")], 1, 1),
        ("true", union([(0, 1), (0, 1)], [(1, 2), (1, 2)]), 2, 1),
        ("y != 0", union([(0, 2), (0, 2)], [(1, 3), (1, 3)]), 7, 2),
        (
            "y > 0",
            exactnn.domain(exactnn.triangle((-1, 0), (1, 0), (0, 1)), inputs=2, where="x1 > 0"),
            0.25,
            2,
        ),
    ],
)
def test_volume_and_components(claim, domain, volume, components):
    found = measured(CROSS, claim, domain)
    assert (found.volume.exact, found.components) == (volume, components)


def euler_characteristic(mesh):
    edges = Counter(frozenset(edge) for a, b, c in mesh.faces.tolist() for edge in ((a, b), (b, c), (c, a)))
    assert set(edges.values()) == {2}
    return len(mesh.vertices) - len(edges) + len(mesh.faces)


def test_a_ring_has_the_surface_of_a_torus():
    ring = abs(abs(SPACE[:2]).sum() - 2) + abs(SPACE[2])
    found = measured(Network(SPACE, ring), "y <= 1", (-4, 4))
    confirm_mesh(found.mesh(), 16)
    assert (found.volume.exact, found.components, euler_characteristic(found.mesh())) == (16, 1, 0)


def test_a_surface_with_t_junctions_is_closed():
    step = SPACE[0].apply(threshold)
    found = measured(Network(SPACE, abs(SPACE[1] - step / 3) + abs(SPACE[2] + step / 4)), "y <= 1", (-2, 2))
    confirm_mesh(found.mesh(), 8)
    assert (found.volume.exact, found.components, euler_characteristic(found.mesh())) == (8, 1, 2)


def test_values_on_a_jump_join_or_part():
    dip = Network(X, X[0].apply(threshold) + (-X[0]).apply(threshold))
    assert [measured(dip, claim, (-1, 1)).components for claim in ("y <= 1", "y > 1", "y >= 1")] == [2, 1, 1]


def test_a_sigmoid_is_compared_with_one_half():
    found = measured(Network(X, (X[0] - X[1] - 1).apply(smooth("sigmoid"))), "y > 1/2", (-1, 1))
    assert found.volume.exact == Fraction(1, 2)


def test_an_enclosure_holds_the_exact_volume(monkeypatch):
    r = np.random.default_rng(3)
    network = exactnn.dense([(r.normal(size=(6, 2)), r.normal(size=6)), (r.normal(size=(1, 6)), [0])])
    exact = exactnn.preimage(network, "y > x0", (-2, 2)).volume.exact
    monkeypatch.setattr(module, "_EXACT_BITS", 0)
    volume = measured(network, "y > x0", (-2, 2)).volume
    assert volume.exact is None and volume.lower < exact < volume.upper < volume.lower * (
        1 + Fraction(1, 10**12)
    )


def test_the_command_its_files_and_damaged_evidence(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exactnn.save(CROSS, "net.json")
    command = ["preimage", "net.json", "--claim", "y > 0", "--domain", "-1:1", "--json", "--out"]
    for name in ("p.json", "p.npz", "p.ply", "p.ply"):
        assert run([*command, name, "--check", "--evidence", "e.json"]) == 0
        answer = json.loads(capsys.readouterr().out)
        assert (answer["volume"]["exact"], answer["components"], answer["checked"]) == ("2", 2, True)
    records = json.loads((tmp_path / "p.json").read_text())["regions"]
    assert [own["component"] for own in records] == np.load("p.npz")["components"].tolist()
    sides = {(own["component"], ["1", "0"] in own["vertices"]) for own in records}
    assert len(records) == 4 and len(sides) == len(dict(sides)) == 2
    assert {(own["volume"], len(own["weights"])) for own in records} == {("1/2", 1)}
    assert "element edge 8" in (tmp_path / "p.ply").read_text()
    evidence = json.loads((tmp_path / "e.json").read_text())
    for damage in ({"components": 1}, {"volume": [1, "199/100"]}, {"volume": [3, 3]}, {"volume": "oo"}):
        (tmp_path / "e.json").write_text(json.dumps(evidence | {"claim": evidence["claim"] | damage}))
        assert not exactnn.check("e.json").valid


def test_refusals():
    with pytest.raises(exactnn.UnsupportedError, match="needs the values"):
        exactnn.preimage(Network(X, X[0].apply(smooth("sigmoid"))), "y > 1/3")
    with pytest.raises(exactnn.UnsupportedError, match="unbounded"):
        exactnn.preimage(CROSS, "y > 0").mesh()
    with pytest.raises(exactnn.UnsupportedError, match="two or three"):
        exactnn.preimage(CROSS, "y > 0", exactnn.segment((0, 0), (1, 2))).mesh()
    with pytest.raises(exactnn.UnsupportedError, match="one flat"):
        exactnn.preimage(CROSS, "y > 0", union([(0, 1), (0, 1)], [(2, 2), (0, 1)]))


@pytest.mark.parametrize("domain", [None, ("-1e400", "1e400"), ("-1e-400", "1e-400")])
def test_the_checker_joins_pieces_beyond_the_range_of_doubles(domain):
    """No vertex is in this set, so only their boxes bring the halves of each wedge together."""
    inside = "" if domain is None else f" and abs(x0) < {domain[1]}"
    found = exactnn.preimage(CROSS, "y > 0" + inside, domain)
    assert found.components == 2 and exactnn.check(found, workers=1).valid
