"""The evidence of `verify`: honest files pass, and no damage makes a false claim pass."""

import base64
import copy
import csv
import json
import random
import re
import struct
import subprocess
import sys
from fractions import Fraction

import pytest
import z3
from samples import CONTINUOUS, JUMPING, TENT, random_network

import exactnn
from exactnn import InputError, Network, Signal, activations
from exactnn.evidence.check import check
from exactnn.evidence.save_evidence import save_evidence
from exactnn.formats.models.json_networks import to_json
from exactnn.network.digest import digest
from exactnn.network.operations import Softmax
from exactnn.runtime import pool

RELU = exactnn.dense([([[1]], [0]), ([[1]], [0])])


@pytest.fixture
def stored(tmp_path):
    def run(result):
        save_evidence(result, tmp_path / "stored.json")
        return json.loads((tmp_path / "stored.json").read_text())

    return run


@pytest.fixture
def checked(tmp_path):
    def run(evidence, *subjects, **options):
        (tmp_path / "checked.json").write_text(json.dumps(evidence))
        return check(tmp_path / "checked.json", *subjects, **options)

    return run


def z3_model(path):
    solver = z3.Solver()
    solver.from_file(str(path))
    answer = solver.check()
    assert answer != z3.unknown
    return solver.model() if answer == z3.sat else None


def wide(network, inputs=14):
    """The same range, from so many inputs that the proof is a dual one."""
    rows = [
        [Fraction(k % network.inputs == i, inputs // network.inputs) for k in range(inputs)]
        for i in range(network.inputs)
    ]
    return exactnn.compose(network, exactnn.dense([(rows, None)]))


def with_bound(evidence, inputs, bound):
    """The same proof, offered for y <= bound."""
    evidence = copy.deepcopy(evidence)
    [row] = [row for row in evidence["rows"] if row[0] == [inputs]]
    row[2] = str(-bound * Fraction(row[1][0]))
    return evidence


def proved_case(seed, is_wide):
    network = random_network(seed, "gaussian", 2, (6, 5), skips=seed % 2)
    top = exactnn.output_range(network, (-1, 1)).outputs[0].max.exact
    network = wide(network) if is_wide else network
    result = exactnn.verify(network, f"y <= {top + Fraction(1, 100)}", (-1, 1), certify=True)
    assert hasattr(result.proofs[0], "shared") == is_wide
    return network, top, result


def damaged(data, r):
    """With one number changed, or one entry of a list dropped or doubled."""
    if isinstance(data, dict):
        key = r.choice(list(data))
        return data | {key: damaged(data[key], r)}
    if isinstance(data, list) and data:
        k = r.randrange(len(data))
        return data[:k] + r.choice([[], [data[k]] * 2, *[[damaged(data[k], r)]] * 8]) + data[k + 1 :]
    if isinstance(data, str) and re.fullmatch(r"(?![0-9/]+$)(\S{4}){2,}", data) and data[0] != "-":
        raw = bytearray(base64.b64decode(data))
        value = r.choice([0.0, -1.0, 1e-30, -1e30, float("inf"), -float("inf"), r.gauss(0, 3)])
        code = "<d" if len(raw) % 8 == 0 else "<f"
        struct.pack_into(code, raw, r.randrange(0, len(raw) - 3, struct.calcsize(code)), value)
        return base64.b64encode(raw).decode()
    return r.choice([0, 1, 2, 3, -data, data + 1]) if isinstance(data, int) else data


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_no_damage_proves_a_false_claim(stored, checked, seed, is_wide):
    network, top, result = proved_case(seed, is_wide)
    evidence, r = stored(result), random.Random(seed)
    assert checked(evidence, network).verdict == "proved"
    false = with_bound(evidence, network.inputs, top - Fraction(1, 10**20))
    assert not checked(false).valid
    for _ in range(25):
        forged = copy.deepcopy(false)
        case = forged["proof"]["cases"][0]
        key = r.choice(["rows", "alternatives", *["tree"] * 8])
        case[key] = damaged(case[key], r)
        try:
            assert not checked(forged, network).valid
        except InputError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize("is_wide", [False, True])
def test_each_kind_of_damage_is_named(stored, checked, is_wide):
    network, _, result = proved_case(0, is_wide)

    def reason(damage):
        evidence = stored(result)
        tree = evidence["proof"]["cases"][0]["tree"]
        damage(evidence, tree["trees"][0] if is_wide else tree)
        return checked(evidence).reason

    def zero_a_multiplier(_, tree):
        if is_wide:
            for _, reason in (step for step in tree if step[0] == "close"):
                reason[1] = [0] * len(reason[0])
        else:
            assert tree[-4:-2] == [1, 0] and tree[-1] == 3
            tree[-2] = 0

    def widen_the_domain(evidence, _):
        for number in evidence["domain"][0]["rows"]:
            evidence["rows"][number][2] = 1000

    def add_a_part(evidence, _):
        evidence["domain"].append(evidence["domain"][0] | {"rows": evidence["domain"][0]["rows"][1:]})

    def swap_the_network(evidence, _):
        evidence["networks"][0]["embedded"] = json.loads(to_json(network + 1))

    def swap_the_digest_too(evidence, tree):
        swap_the_network(evidence, tree)
        evidence["networks"][0]["digest"] = digest(network + 1)

    assert "is missing" in reason(lambda _, tree: tree.pop())
    assert "do not cover" in reason(lambda evidence, _: evidence["proof"]["cases"].clear())
    assert "do not cover" in reason(add_a_part)
    assert "digests differ" in reason(swap_the_network)
    assert reason(zero_a_multiplier) and reason(widen_the_domain) and reason(swap_the_digest_too)
    assert "another network" in checked(stored(result), network + 1).reason


@pytest.mark.parametrize("seed", range(24))
def test_claims_that_touch_the_maximum_agree_with_z3(tmp_path, seed):
    is_wide, kind = seed % 4 == 0, ["small-integer", "thirds", "gaussian"][seed % 3]
    network = random_network(seed, kind, 2, units=JUMPING if seed % 4 == 1 else CONTINUOUS, skips=True)
    domain = exactnn.triangle("0,0", "1,2", "-1,1/3") if seed % 8 == 2 else (-1, 1)
    top = exactnn.output_range(network, domain).outputs[0].max
    network = wide(network) if is_wide else network
    for relation, holds in (("<=", True), ("<", not top.attained)):
        result = exactnn.verify(network, f"y {relation} {top.exact}", domain)
        assert check(result).verdict == result.verdict == ("proved" if holds else "refuted")
        save_evidence(result, tmp_path / "claim.smt2")
        assert (z3_model(tmp_path / "claim.smt2") is None) == holds


def dual(*steps, shared=()):
    return {"shared": shared, "trees": [steps]}


def close(mu, units=(), multipliers=()):
    return ["close", [[2], [mu], units, multipliers]]


def doubles(*values):
    return {"float64": base64.b64encode(struct.pack(f"<{len(values)}d", *values)).decode()}


UNIT_BOUNDS = ["bounds", [1], doubles(-1), doubles(1)]


@pytest.mark.parametrize(
    ("claim", "tree", "reason"),
    [
        ("y < 2", [1, 0, 1, 3], None),
        ("y < 1", [1, 0, 1, 3], "ruling at node 0 fails"),
        ("y < -1", [1, 0, -1, 3], "negative weight"),
        ("y < 1", [3], "leaves an alternative open"),
        ("y < 1", [2], "fails at 1"),
        ("y < 1", [0, -1, 1, 0, 1, 3, 3], "leaves an alternative open"),
        ("y < 2", [2, 2], "goes on after"),
        ("y <= 1", dual(close(1), shared=[UNIT_BOUNDS]), None),
        ("y < 1", dual(close(1), shared=[UNIT_BOUNDS]), "does not close"),
        ("y <= 0", dual(close(0), shared=[UNIT_BOUNDS]), "does not close"),
        ("y < -1", dual(close(-1), shared=[UNIT_BOUNDS]), "negative"),
        ("y <= 1/2", dual(close(1, [1], [0])), "does not close"),
        ("y <= 1/2", dual(["bounds", [1], doubles(-1), doubles(0.5)], close(1)), "does not follow"),
        ("y >= 1/2", dual(["bounds", [1], doubles(0.5), doubles(1)], close(1)), "does not follow"),
        ("y <= 1/2", dual(UNIT_BOUNDS, ["bound", 0, 1, [0], [[], [], [], []]], close(1)), "does not follow"),
        ("y <= 1/2", dual(UNIT_BOUNDS, ["split", 1, doubles(0)], close(1)), "is missing"),
        (
            "y <= 1/2",
            dual(UNIT_BOUNDS, ["split", 1, doubles(0)], close(1), close(1)),
            "step 3 does not close",
        ),
    ],
)
def test_written_proofs_for_one_unit(stored, checked, claim, tree, reason):
    evidence = stored(exactnn.verify(RELU, claim, (-1, 1)))
    case = {"part": 0, "rows": evidence["domain"][0]["rows"], "alternatives": [[0]], "tree": tree}
    evidence |= {"proof": {"kind": "cases", "cases": [case]}, "inside": [0]}
    assert checked(evidence).valid if reason is None else reason in checked(evidence).reason


def test_twins_count_once():
    network = wide(random_network(0, "gaussian", 2, (6, 5)))
    result = exactnn.verify([network, network + "1/9"], exactnn.equivalent("1/9"), (-1, 1), certify=True)
    assert result.proofs[0].merged and check(result).verdict == "proved"


def test_the_tent_twice(stored, checked):
    evidence = stored(exactnn.verify(exactnn.compose(TENT, TENT), "y <= 1", (0, 1)))
    assert all(checked(evidence, workers=workers).valid for workers in (1, 2))
    assert not checked(with_bound(evidence, 1, Fraction(99, 100))).valid
    tree = evidence["proof"]["cases"][0]["tree"]
    assert tree[0] == 0
    tree.pop()
    assert not checked(evidence).valid


def test_a_witness_outside_the_domain_is_told_the_bound(stored, checked):
    domain, claim = ("1/1000", "0.001000001"), "y < 1/1000 + 10^-7"
    evidence = stored(exactnn.verify(RELU, claim, domain))
    assert checked(evidence).verdict == "proved"
    evidence["proof"] = {"kind": "counterexample", "input": ["0.001001"]}
    assert "outside the domain: it misses x <= 0.001000001 by 9.99e-7" in checked(evidence).reason


def test_a_witness_between_floats(tmp_path):
    x = Signal.input(1)
    spike = Network(x, (1 - 2**60 * (x - "1/3").apply(activations.absolute)).apply(activations.relu))
    result = exactnn.verify(spike, "y < 1", (0, 1))
    assert check(result).verdict == check(result.counterexample).verdict == "refuted"
    with pytest.raises(exactnn.UnsupportedError, match="No decimal"):
        save_evidence(result, tmp_path / "witness.txt")


def test_names_stay_text(tmp_path):
    name = 'a"""\'\n(assert false)\nraise SystemExit(7)\r\x1b[2J|\\'
    x = Signal.input(1)
    exactnn.save(Network(x, x.apply(activations.relu, name)), path := tmp_path / "n (assert false) '\".json")
    result = exactnn.verify(exactnn.load(path), "y < 1", (0, 1))
    save_evidence(result, tmp_path / "claim.smt2")
    assert z3_model(tmp_path / "claim.smt2")[z3.Real("X_0")] == 1
    save_evidence(result, tmp_path / "witness.py")
    run = subprocess.run([sys.executable, "-IS", tmp_path / "witness.py"], capture_output=True, text=True)
    assert run.returncode == 0 and "Input: 1\n" in run.stdout and path.name in run.stdout
    with pytest.raises(InputError, match="not evidence"):
        save_evidence(result, path)


def write_property(path, inputs, outputs, bad):
    names = [*(f"X_{k}" for k in range(inputs)), *(f"Y_{k}" for k in range(outputs))]
    box = "".join(f"(assert (>= {x} 0)) (assert (<= {x} 1))" for x in names[:inputs])
    path.write_text("".join(f"(declare-const {name} Real)" for name in names) + f"{box} (assert {bad})")
    return path


def test_evidence_must_be_about_the_given_property(tmp_path):
    first = write_property(tmp_path / "a.vnnlib", 1, 1, "(or (>= Y_0 2) (< Y_0 0))")
    second = write_property(tmp_path / "b.vnnlib", 1, 1, "(or (>= Y_0 2) (<= Y_0 0))")
    assert check(exactnn.verify(TENT, first), first).valid
    assert check(exactnn.verify(TENT, "0 <= y and 2*y < 4", (0, 1)), TENT, first).valid
    assert "another property" in check(exactnn.verify(TENT, first), second).reason
    assert "another property" in check(exactnn.verify(TENT, first, (0, "1/2")), first).reason


def write_pair(path, attribute=""):
    """The bad set of: f stays below g."""
    path.write_text(f"""(vnnlib-version <2.0>)
        (declare-network f (declare-input X real [1]) (declare-output Y real [1]))
        (declare-network g {attribute} (declare-input U real [1]) (declare-output V real [1]))
        (assert (>= X[0] 0)) (assert (<= X[0] 1)) (assert (== X[0] U[0])) (assert (>= Y[0] V[0]))""")
    return path


def test_a_second_network_is_held_to_those_given(tmp_path, stored, checked):
    below, higher = write_pair(tmp_path / "below.vnnlib"), TENT + 1
    evidence = stored(exactnn.verify([TENT, higher], below))
    assert exactnn.verify([TENT, TENT], below).verdict == "refuted"
    for subjects in ([TENT, higher, below], [TENT, higher], [TENT], [below]):
        assert checked(evidence, *subjects).verdict == "proved"
    for subjects in ([TENT, TENT, below], [TENT, TENT], [TENT, below], [higher, TENT], [higher]):
        assert "another network" in checked(evidence, *subjects).reason
    assert check(tmp_path, TENT, higher, below).valid
    for subjects in ([higher, TENT], [TENT], [TENT, TENT], [TENT, higher, TENT]):
        assert not check(tmp_path, *subjects, below).valid


def test_a_network_that_is_declared_equal_may_be_left_out(tmp_path):
    twice = write_pair(tmp_path / "twice.vnnlib", "(equal-to f)")
    result = exactnn.verify(TENT, twice)
    save_evidence(result, witness := tmp_path / "witness.txt")
    for evidence in (result, witness):
        assert check(evidence, TENT, twice).valid and check(evidence, TENT, TENT, twice).valid
    with pytest.raises(InputError, match="declared equal"):
        check(witness, TENT, TENT + 1, twice)


@pytest.mark.parametrize("gap", [10**5, 10**15, 10**300])
def test_a_result_file_holds_a_softmax_of_distant_logits(tmp_path, gap):
    x = Signal.input(1)
    shares = x.affine([[gap], [0]], [0, 0]).apply(Softmax((2,)))
    for outputs, values in ((shares, [1, 0]), (shares.apply(activations.smooth("log")), [0, -float(gap)])):
        save_evidence(exactnn.verify(Network(x, outputs), "y0 < y1", (1, 1)), path := tmp_path / "out.txt")
        assert [float(line.split()[1].rstrip(")")) for line in path.read_text().splitlines()[2:]] == values


def test_logits_stand_only_for_comparisons_that_they_decide(tmp_path, stored, checked):
    x = Signal.input(1)
    network = Network(x, TENT.of(x).affine([[1], [0]], [-4, -2]).apply(Softmax((2,))))
    order = write_property(tmp_path / "a.vnnlib", 1, 2, "(>= Y_0 Y_1)")
    evidence = stored(exactnn.verify(network, order))
    assert "logits" in checked(evidence, network, order).claim and checked(evidence, network, order).valid
    positive = write_property(tmp_path / "b.vnnlib", 1, 2, "(>= Y_0 0)")
    forged = stored(exactnn.verify(exactnn.without_final_squashing(network), positive))
    forged["networks"], forged["claim"]["logits"] = evidence["networks"], True
    assert checked(forged).valid and not checked(forged, positive).valid


def test_ready_made_claims():
    for result in (
        exactnn.verify([TENT, TENT + "1/8"], exactnn.equivalent("1/8"), (0, 1)),
        exactnn.verify([TENT, TENT + "1/8"], exactnn.equivalent("1/9"), (0, 1)),
        exactnn.verify(TENT, exactnn.monotone(), (0, "1/2")),
        exactnn.verify(TENT, exactnn.monotone(), (0, 1)),
        exactnn.verify(exactnn.pair(TENT, 1 - TENT), exactnn.robust(["1/2"], "1/8")),
    ):
        assert check(result).verdict == result.verdict


def test_without_fork_a_script_needs_no_guard(tmp_path):
    path = write_property(tmp_path / "a.vnnlib", 1, 1, "(> Y_0 1)")
    exactnn.save(TENT, tmp_path / "tent.json")
    (tmp_path / "instances.csv").write_text("tent.json,a.vnnlib\n" * 2)
    (tmp_path / "script.py").write_text(f"""
import exactnn
from exactnn.evidence import check as evidence
from exactnn.verification import verify_instances as instances
from exactnn.runtime import children, pool
print("started")
pool._ALONE, children.CAN_FORK = -1, False
instances.verify = evidence._check_file = None  # so only fresh processes can do the work
print(exactnn.verify_instances("instances.csv", "out", workers=2).counts["proved"])
tent = exactnn.load("tent.json")
tent(0), tent.graph  # what these cache must travel too
print(*(file.verdict for file in exactnn.check("out", tent, {path.name!r}, workers=2).files))
""")
    run = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.split() == ["started", "2", "proved", "proved"], run.stderr


def test_a_folder_on_two_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "_ALONE", -1)
    for number, claim in enumerate(["y <= 1", "y < 1", "y >= 0"]):
        save_evidence(exactnn.verify(TENT, claim, (0, 1)), tmp_path / f"{number}.json.gz")
    assert [file.verdict for file in check(tmp_path, TENT, workers=2).files] == [
        "proved",
        "refuted",
        "proved",
    ]
    save_evidence(exactnn.verify(RELU, "y <= 1", (0, 1)), tmp_path / "other.json")
    assert check(tmp_path, workers=2).valid
    assert check(tmp_path, TENT, workers=2).reason.startswith("1 of 4 files")
    with pytest.raises(exactnn.OutOfTime):
        check(tmp_path, timeout=0)


def test_every_share_of_a_tree_is_checked(stored, checked, monkeypatch):
    monkeypatch.setattr(pool, "_ALONE", -1)
    monkeypatch.setattr("exactnn.checker.linear.cell_trees._SHARE", 3)
    _, top, result = proved_case(0, False)
    evidence = stored(result)
    assert checked(evidence, workers=2).valid
    assert not checked(with_bound(evidence, 2, top - Fraction(1, 10**9)), workers=2).valid


def test_a_large_network_is_found_by_its_path_and_held_to_its_digest(tmp_path, monkeypatch):
    monkeypatch.setattr("exactnn.evidence.records.MAX_EMBEDDED_WEIGHTS", 0)
    exactnn.save(TENT, model := tmp_path / "tent.onnx")
    save_evidence(exactnn.verify(exactnn.load(model), "y <= 1", (0, 1)), path := tmp_path / "proof.json")
    assert "embedded" not in path.read_text() and check(path).valid
    exactnn.save(2 * TENT, model)
    assert "has changed" in check(path).reason
    model.unlink()
    assert check(path, TENT).valid
    with pytest.raises(InputError, match=r"tent\.onnx"):
        check(path)


def test_vnncomp_files_both_ways(tmp_path):
    path, result = write_property(tmp_path / "a.vnnlib", 1, 1, "(= Y_0 0.2)"), tmp_path / "out.txt"
    save_evidence(exactnn.verify(RELU, path), result)
    assert result.read_text() == "sat\n((X_0 0.2)\n (Y_0 0.2))\n"
    for text in (result.read_text(), "((X_0 2e-1))", "\ufeffsat\r\n(\r\n(X_0  +.20)\r\n(Y_0 nan)\r\n)"):
        result.write_text(text, "utf-8")
        assert check(result, RELU, path).verdict == "refuted"
    result.write_text("sat ((X_0 0.20000000298023224))")
    assert "misses Y_0 <= 1/5 by 2.98023224e-9" in check(result, RELU, path).reason
    for text in ("unsat", "sat", "sat ((X_0 0.2) (X_0 0.3))", "sat ((X_0 0,2))", "((X_0 0.2)", "((X_1 0.2))"):
        result.write_text(text)
        with pytest.raises(InputError):
            check(result, RELU, path)
    save_evidence(exactnn.verify(RELU, "y <= 1", (0, 1)), result)
    assert result.read_text() == "unsat\n"


def test_acas_xu(data, tmp_path):
    folder, path = data / "acasxu", tmp_path / "witness.counterexample"
    with open(folder / "exact_witnesses.csv", newline="") as file:
        for row in list(csv.DictReader(file))[::4]:
            subjects = folder / row["onnx"], folder / row["vnnlib"]
            path.write_text("sat\n(" + "".join(f"(X_{k} {row[f'x{k}']})" for k in range(5)) + ")")
            assert check(path, *subjects).valid
            path.write_text(path.read_text().replace(f"(X_4 {row['x4']})", "(X_4 -0.50000001)"))
            assert "misses X_4 >= " in check(path, *subjects).reason
    subjects = folder / "onnx/ACASXU_run2a_2_4_batch_2000.onnx", folder / "vnnlib/prop_3.vnnlib"
    assert check(exactnn.verify(*subjects), *subjects).verdict == "proved"
