"""Searches that tighten their bounds, and the checker's side of their steps."""

import base64
import copy
import random
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

import exactnn
from exactnn.branching.tree import dives, nodes, scheduler
from exactnn.checker.evidence import claim_of
from exactnn.checker.linear import goals
from exactnn.checker.reading import Invalid, Malformed, floats
from exactnn.evidence.records import record_of
from exactnn.verification import decision, joined_cases
from exactnn.verification.attack import Attack


def gaussian(*sizes):
    r = np.random.default_rng(1)
    return exactnn.dense([(r.normal(size=(b, a)), r.normal(size=b) / 2) for a, b in pairwise(sizes)])


def replay(data):
    for obligation in claim_of(data).all_obligations():
        obligation()


def steps_of(data, kind):
    proof = data["proof"]["cases"][0]["tree"]
    return [step for steps in (proof["shared"], *proof["trees"]) for step in steps if step[0] == kind]


def packed(values):
    return {"float64": base64.b64encode(np.array(values, "<f8").tobytes()).decode()}


def unpacked(data):
    [(name, text)] = data.items()
    return floats(text, int(name[5:]) // 8)


@pytest.fixture(scope="module")
def deep():
    """The evidence of a claim just above the maxima that the cells give; and one just below is refuted."""
    network = gaussian(3, 10, 10, 10, 2)
    tops = [Fraction(float(y.max.exact)) for y in exactnn.output_range(network, (-1, 1)).outputs]

    def verify(room):
        claim = " and ".join(f"y{k} <= {top + room}" for k, top in enumerate(tops))
        return exactnn.verify(network, claim, (-1, 1), certify=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decision, "suits_cells", lambda polytope: False)
        patch.setattr(decision, "_MAX_RACES", 0)
        patch.setattr(Attack, "step", lambda self: False)
        assert verify(Fraction(-1, 10**6)).verdict == "refuted"
        return record_of(verify(Fraction(1, 10**6)), {}).evidence()


def test_the_checker_follows_every_step_in_doubles(deep, monkeypatch):
    assert all(steps_of(deep, kind) for kind in ("tighten", "cut", "lasting cut", "only", "split", "close"))
    assert {step[1] < 3 for step in steps_of(deep, "split")} == {True, False}  # of inputs, and of units
    monkeypatch.setattr(goals, "exact_ceiling", lambda *_: None)
    replay(deep)


def test_each_tightened_bound_is_checked(deep):
    """The first ones, since on a node without points any bound holds."""
    for number in range(6):
        step = steps_of(data := copy.deepcopy(deep), "tighten")[number]
        values = unpacked(step[2])
        values[-1] -= 1000
        step[2] = packed(values)
        with pytest.raises(Invalid, match=r"does not (follow|close)"):
            replay(data)


def test_only_a_lasting_cut_outlives_a_split(deep):
    for step in steps_of(data := copy.deepcopy(deep), "lasting cut"):
        step[0] = "cut"
    with pytest.raises((Invalid, Malformed)):
        replay(data)


def test_a_joint_tree_must_close_each_alternative(deep):
    tree = (data := copy.deepcopy(deep))["proof"]["cases"][0]["tree"]["trees"][0]
    for steps, reason in [
        ([["end"]], "still open"),
        ([["empty", 0]], "do not cross"),
        ([["only", 0]], "missing"),
    ]:
        tree[:] = steps
        with pytest.raises(Invalid, match=reason):
            replay(data)


def test_a_cut_of_one_alternative_is_of_no_use_to_another(deep):
    tree = (data := copy.deepcopy(deep))["proof"]["cases"][0]["tree"]["trees"][0]
    tree.insert(0, ["cut", [[6], [1], [], []]])
    with pytest.raises(Malformed, match="out of range"):
        replay(data)


def test_damaged_steps_are_judged_or_refused(deep):
    r, odd = (
        random.Random(0),
        [None, -1, 0, 10**30, "", "AA==", [], [0], [-1], [[], []], [[0], 1, []], packed([-1])],
    )
    for _ in range(60):
        step = r.choice(
            steps_of(data := copy.deepcopy(deep), r.choice(["tighten", "tighten", "cut", "only"]))
        )
        part = r.choice([step, *(part for part in step if type(part) is list and part)])
        part[r.randrange(len(part))] = r.choice(odd)
        try:
            replay(data)
        except (Invalid, Malformed):
            continue


@pytest.fixture(scope="module")
def boxes():
    """A claim on each of many intervals, whose bounds are the exact maxima there."""
    network, spans = (
        gaussian(1, 10, 10, 1),
        [(Fraction(k, 12), Fraction(2 * k + 1, 24)) for k in range(-35, 35)],
    )
    return network, [(*span, exactnn.output_range(network, span).outputs[0].max.exact) for span in spans]


def on_boxes(network, rows):
    assert len(rows) >= joined_cases.MANY_CASES
    claim = " and ".join(f"(x < {low} or x > {high} or y <= {top})" for low, high, top in rows)
    return exactnn.verify(network, claim, certify=True)


def test_many_boxes_share_one_tree(boxes):
    network, rows = boxes
    result = on_boxes(
        network, [(low, high, top + Fraction(k % 9, 100)) for k, (low, high, top) in enumerate(rows)]
    )
    assert (result.verdict, len(result.cases)) == ("proved", 1)
    replay(data := record_of(result, {}).evidence())
    case = data["proof"]["cases"][0]
    for damage in (
        lambda own: own["rows"].append(own["alternatives"][40][0]),
        lambda own: own["alternatives"][9].pop(0),
    ):
        damage(own := copy.deepcopy(case))
        with pytest.raises((Invalid, Malformed)):
            replay(data | {"proof": {"kind": "cases", "cases": [own]}})


def test_one_bad_box_among_many_is_found(boxes, monkeypatch):
    (network, rows), room = boxes, Fraction(1, 10**9)
    monkeypatch.setattr(Attack, "step", lambda self: False)
    result = on_boxes(
        network, [(low, high, top + (1 if k != 50 else -room)) for k, (low, high, top) in enumerate(rows)]
    )
    assert rows[50][0] <= result.counterexample.input[0] <= rows[50][1]


@pytest.mark.parametrize("relation", ["<", "<="])
def test_witnesses_lie_in_the_boxes_and_not_between_them(relation, tmp_path):
    network = exactnn.dense([([[1, 1], [1, -1]], 0), ([[1, 1]], 0)])
    strips = " or ".join(f"{k}.3 {relation} x0 {relation} {k}.4" for k in range(joined_cases.MANY_CASES))
    domain = exactnn.domain("-inf:inf", inputs=2, where=f"0 {relation} x1 {relation} 1/5 and ({strips})")
    assert exactnn.check(exactnn.verify(network, "y <= 10", domain)).verdict == "refuted"
    declarations = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0"))
    (path := tmp_path / "p.vnnlib").write_text(f"{declarations}(assert (>= Y_0 1000))")
    assert exactnn.check(exactnn.verify(network, path, domain)).verdict == "proved"


@pytest.mark.parametrize("units_per_node", [1e-6, 2])
def test_dives_that_close_and_dives_that_are_dropped_leave_a_valid_proof(units_per_node, monkeypatch):
    network, outcomes = gaussian(40, 12, 12, 1), set()
    top = exactnn.output_range(network, (-1, 1)).outputs[0].max.exact

    def counted(*arguments):
        outcomes.add((dive := dives.Dive(*arguments)).is_done)
        return dive

    monkeypatch.setattr(scheduler, "Dive", counted)
    monkeypatch.setattr(dives, "_UNITS_PER_NODE", units_per_node)
    monkeypatch.setattr(nodes, "_SMALL_PROGRAM", 0)
    monkeypatch.setattr(Attack, "step", lambda self: False)
    assert exactnn.check(exactnn.verify(network, f"y <= {top + 5}", (-1, 1), certify=True)).valid
    assert True in outcomes and (False in outcomes or units_per_node < 1)
    assert exactnn.verify(network, f"y < {top}", (-1, 1)).verdict == "refuted"


def test_units_that_the_search_leaves_out_do_not_spoil_the_check(monkeypatch):
    """Two are opposite, so the network is rewritten; and nothing reads the last."""
    r = np.random.default_rng(0)
    weights, last = r.normal(size=(14, 20)), r.normal(size=(1, 14))
    weights[1], last[0, -1] = -weights[0], 0
    network = exactnn.dense([(weights, None), (last, 0)])
    top = exactnn.output_range(network, (-1, 1)).outputs[0].max.exact
    data = record_of(exactnn.verify(network, f"y <= {top + 1}", (-1, 1), certify=True), {}).evidence()
    assert steps_of(data, "tighten") and len(steps_of(data, "bounds")[0][1]) == 12
    replay(data)
