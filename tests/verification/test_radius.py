import json
import math
from fractions import Fraction as F

import pytest
import sympy
import z3
from samples import CONTINUOUS, random_network

import exactnn
from exactnn import InputError, Network, Signal, UnsupportedError, dense, radius
from exactnn.checker.reading import Invalid
from exactnn.cli.main import run
from exactnn.evidence.records import record_of, run_checker
from exactnn.network.activations import smooth, threshold
from exactnn.network.operations import Softmax
from exactnn.verification.radius import narrowing

NORMS = ("inf", "1", "2")
SCORES = dense([([[3, 4], [0, 0]], None)])
x = Signal.input(2)


def checked(*arguments, **options):
    result = radius(*arguments, workers=1, **options)
    run_checker(record_of(result, {"workers": 1}).evidence())
    return result


def test_a_plane_in_many_inputs_is_at_the_distance_of_the_dual_norm():
    wide = dense([([[*range(1, 13)]], [-78])])
    assert [checked(wide, [0] * 12, norm=n).exact for n in NORMS] == [1, F(13, 2), 78 / sympy.sqrt(650)]
    clipped = checked(wide, [0] * 12, (0, 2), norm=1)
    assert clipped.radius.at == (0,) * 8 + (F(4, 3), 2, 2, 2) and clipped.exact == F(22, 3)


@pytest.mark.parametrize("norm", ["inf", "1"])
@pytest.mark.parametrize("is_guessed", [True, False])
def test_z3_finds_the_distance_and_no_less(norm, is_guessed, monkeypatch):
    network, centre = random_network(1, "thirds", 9, (3, 3), 3), [F(k, 7) for k in range(9)]
    if not is_guessed:
        monkeypatch.setattr(narrowing, "guesses", lambda *_: ())
    result, inputs = (
        checked(network, centre, (-2, 2), norm=norm, certify=is_guessed),
        z3.Reals([f"x{k}" for k in range(9)]),
    )
    values, sizes = inputs, z3.Reals([f"s{k}" for k in range(9)])
    for node in network.nodes:
        [weights] = node.weights.values()
        rows = zip(weights.tolist(), node.bias.tolist())
        values = [
            z3.Sum([v * z3.RealVal(w) for w, v in zip(row, values)]) + z3.RealVal(b) for row, [b] in rows
        ]
        values = [z3.If(v > 0, v, 0) for v in values] if node.operation else values
    solver, own, value = z3.Solver(), values.pop(int(result.label)), z3.RealVal(result.exact)
    solver.add(z3.Or([other >= own for other in values]))
    for v, size, c in zip(inputs, sizes, map(z3.RealVal, centre)):
        solver.add(v >= -2, v <= 2, size >= v - c, size >= c - v)
    lengths = sizes if norm == "inf" else [z3.Sum(sizes)]
    assert solver.check(*(length <= value for length in lengths)) == z3.sat
    assert solver.check(*(length < value for length in lengths)) == z3.unsat


@pytest.mark.parametrize("norm", NORMS)
def test_idle_inputs_change_the_method_but_not_the_radius(norm):
    narrow, wide = random_network(4, "gaussian", 2, (4, 3), 3, CONTINUOUS), Signal.input(9)
    padded = checked(Network(wide, narrow.of(wide[:2])), [0] * 9, (-9, 9), norm=norm)
    assert 0 < padded.exact == checked(narrow, [0, 0], (-9, 9), norm=norm).exact < math.inf
    assert "branch and bound" in padded.method


def test_ties_labels_and_no_other_class():
    tie = checked(SCORES, [4, -3])
    assert (tie.exact, tie.radius.at, tie.label, tie.rival) == (
        0,
        (4, -3),
        "0",
        "1",
    ) and "itself" in tie.text()
    assert checked(SCORES, [1, 1], label=1).exact == 0
    assert radius(SCORES.annotated(classes=["cat", "dog"]), [1, 1]).rival == "dog"
    alone = checked(SCORES, [1, 1], (1, 2))
    assert alone.exact == math.inf and alone.rival is None and "whole domain" in alone.text()


def test_single_outputs_and_final_squashing():
    score = (3 * x[0] + 4 * x[1]).apply(smooth("sigmoid"))
    for network in (SCORES[0], Network(x, score), Network(x, SCORES.of(x).apply(Softmax((2,))))):
        assert checked(network, [1, 1]).exact == checked(network, [-1, -1]).exact == 1
    assert [radius(SCORES[0], [k, k]).label for k in (-1, 1)] == ["0", "1"]


def test_jumps_and_open_domains_may_only_approach_the_radius():
    jump = checked(Network(x, 2 * x[0].apply(threshold) - 1), [3, 0], norm=2)
    assert (jump.exact, jump.radius.attained) == (3, None) and "arbitrarily near" in jump.text()
    assert checked(Network(x, 2 * x[0].apply(threshold) - 1), [-3, 0]).radius.attained
    half = exactnn.domain(None, inputs=2, where="x1 > 0")
    assert checked(SCORES, [1, 1], half, norm=1).exact == 2
    assert checked(SCORES, [1, 1], exactnn.domain((0, 1), inputs=2, where="x0 > 0")).exact == math.inf


def test_hidden_smooth_units_leave_close_ends():
    network = Network(x, x[0].apply(smooth("tanh")) - x[1].apply(smooth("tanh")))  # it is 0 where x0 = x1
    result = checked(network, [0, 1], certify=True)
    assert F(499, 1000) < result.radius.lower <= F(1, 2) <= result.radius.upper < F(501, 1000)
    assert result.exact is None and not result.out_of_time
    data = record_of(result, {}).evidence()
    for ends in ({"lower": "1/4", "upper": "49/100"}, {"lower": "51/100", "upper": "1"}):
        with pytest.raises(Invalid):
            run_checker(data | {"claim": data["claim"] | ends})


def test_a_recorded_proof_is_not_searched_for_again(monkeypatch):
    monkeypatch.setattr("exactnn.evidence.writers.radius.decision", None)
    assert checked(dense([([[1] * 9], [-9])]), [0] * 9, norm=1, certify=True).exact == 9


def test_a_time_out_leaves_proven_ends(monkeypatch):
    assert checked(SCORES, [1, 1], timeout=0).radius.upper == math.inf
    exclude = narrowing.Narrowing._exclude

    def only_easy_ones(self, goal, job):
        if self.lower > F(3, 4):
            job.give_up("enough")
        if goal > F(9, 10):
            raise exactnn.OutOfTime
        exclude(self, goal, job)

    monkeypatch.setattr(narrowing.Narrowing, "_exclude", only_easy_ones)
    monkeypatch.setattr("warnings.warn", lambda *_, **__: None)
    late = checked(SCORES, [1, 1], timeout=60)
    assert late.out_of_time and F(3, 4) < late.radius.lower < late.radius.upper == 1


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("inputs", [2, 9])
def test_the_checker_rejects_other_values(norm, inputs):
    network = dense([([[*range(1, inputs + 1)]], [-1])])
    data = record_of(radius(network, [0] * inputs, norm=norm), {}).evidence()
    value, proof = F(data["claim"]["lower"]), data["proof"]
    forged = [
        data | {"claim": data["claim"] | {"lower": str(v), "upper": str(v)}}
        for v in (value * F(99, 100), value * F(101, 100))
    ]
    forged.append(data | {"proof": proof | {"at": [0] * inputs}})
    if steps := proof.get("steps"):
        forged.append(data | {"proof": proof | {"steps": steps[:-1]}})
        forged.append(data | {"proof": proof | {"steps": [[k, move, 9] for k, move, _ in steps]}})
    for each in forged:
        with pytest.raises(Invalid):
            run_checker(each)


def test_refusals():
    for error, words, arguments, options in [
        (InputError, "norm", (SCORES, [1, 1]), {"norm": 3}),
        (InputError, "outside", (SCORES, [3, 3], (0, 1)), {}),
        (InputError, "3 values", (SCORES, [1, 1, 1]), {}),
        (InputError, "no class", (SCORES, [1, 1]), {"label": 2}),
        (UnsupportedError, "box", (SCORES, [1, 1], exactnn.segment([0, 0], [2, 2])), {}),
    ]:
        with pytest.raises(error, match=words):
            radius(*arguments, **options)


def test_the_command(tmp_path, capsys):
    exactnn.save(SCORES, net := str(tmp_path / "net.json"))
    proof = str(tmp_path / "proof.json")
    assert run(["radius", net, "--at", "1,1", "--norm", "2", "--json", "--check", "--evidence", proof]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["checked"] and (printed["radius"]["exact"], printed["radius"]["at"]) == (
        "7/5",
        ["4/25", "-3/25"],
    )
    assert run(["check", proof, net]) == 0


def test_the_answer_stands_if_the_command_is_stopped_in_the_check(tmp_path, monkeypatch):
    exactnn.save(SCORES, net := str(tmp_path / "net.json"))
    monkeypatch.setattr("exactnn.cli.evidence.hand_in", (fallbacks := []).append)
    assert run(["radius", net, "--at", "1,1", "--json", "--check", "--timeout", "600"]) == 0
    printed = json.loads(fallbacks[0].word)
    assert (printed["radius"]["exact"], printed["checked"]) == ("1", False)
