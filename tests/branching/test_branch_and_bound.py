"""Branch and bound on problems that need many branches, against the engine that lists cells."""

import pickle
from fractions import Fraction
from itertools import count

import numpy as np
import pytest
from samples import CONTINUOUS, WEIGHTS, random_network

import exactnn
from exactnn.branching import back_substitution, branch_and_bound, decide, maximise, point_in
from exactnn.branching.root_bounds import root_bounds
from exactnn.branching.tree.scheduler import Branching
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Polytope
from exactnn.network.duplicate_units import without_duplicate_units
from exactnn.network.rectifier import rectified
from exactnn.runtime.job import Job
from exactnn.verification import decision

BOX = Polytope.box([(Fraction(-1), Fraction(1))] * 3)


@pytest.fixture(scope="module")
def problem():
    network = random_network(0, "gaussian", 3, (8, 8))
    return network, exactnn.output_range(network, BOX).outputs[0].max.exact


@pytest.fixture
def branching(monkeypatch):
    monkeypatch.setattr(decision, "suits_cells", lambda polytope: False)
    monkeypatch.setattr(decision, "_MAX_RACES", 0)


@pytest.mark.parametrize("small", [0, 10**6])
def test_the_maximum_is_that_of_the_cells(problem, small, monkeypatch):
    network, top = problem
    monkeypatch.setattr("exactnn.branching.tree.nodes._SMALL_PROGRAM", small)
    assert maximise(network, BOX, Job()).exact == top


@pytest.mark.parametrize("rounds", [0, 1, 3])
def test_out_of_time_the_maximum_is_enclosed(problem, rounds, monkeypatch):
    (network, top), calls = problem, count()
    monkeypatch.setattr(Branching, "is_settled", lambda self, total: next(calls) > rounds)
    reached = maximise(network, BOX, Job())
    assert reached.exact is None
    assert reached.lower <= top <= reached.upper < 1000


def test_without_any_time_the_maximum_is_still_enclosed(problem):
    network, top = problem
    reached = maximise(network, BOX, Job(timeout=0))
    assert reached.lower <= top < reached.upper < 1000


def test_a_triangle_is_not_mistaken_for_its_parameters():
    [triangle] = exactnn.triangle("5,5", "6,5", "5,6").parts
    with pytest.raises(exactnn.UnsupportedError):
        maximise(random_network(0, "gaussian", 2), triangle, Job())


def test_several_maxima_share_a_checkpoint(tmp_path):
    network = random_network(0, "gaussian", 20, (4,), 2)
    ranges = [
        exactnn.output_range(network, (0, 1), checkpoint=path) for path in (None, *[tmp_path / "state"] * 2)
    ]
    assert len({tuple(end.exact for ends in found.outputs for end in ends) for found in ranges}) == 1


def test_threads_and_checkpoints_leave_a_valid_proof(problem, branching, tmp_path, monkeypatch):
    network, top = problem
    options = {"certify": True, "workers": 2, "checkpoint": tmp_path / "state"}
    monkeypatch.setattr(Branching, "uses_threads", lambda self: True)
    with monkeypatch.context() as stopped:
        stopped.setattr(Branching, "is_settled", lambda self, total: total.closed > 0)
        assert exactnn.verify(network, f"y <= {top}", BOX, **options).verdict == "unknown"
    for _ in ("resumed", "read back whole"):
        assert exactnn.check(exactnn.verify(network, f"y <= {top}", BOX, **options)).valid


def test_the_fold_survives_pickling(problem, monkeypatch):
    network, top = problem
    work = Branching.work
    monkeypatch.setattr(Branching, "work", lambda self, *rest: work(pickle.loads(pickle.dumps(self)), *rest))
    reaching = Inequality(((3, Fraction(1)),), -top)
    assert network(decide(network, BOX, [(reaching,)], Job()).point) == (top,)


def test_unfolded_layers_give_the_same_maximum(monkeypatch):
    monkeypatch.setattr(back_substitution, "_ALWAYS_DENSE", 0)
    monkeypatch.setattr(back_substitution, "_SPARSE_BELOW", 2)
    monkeypatch.setattr("exactnn.branching.folded_network._MAX_TABLE", 0)
    network = random_network(1, "gaussian", 3, (5, 5), 2, skips=True)
    assert maximise(network, BOX, Job()).exact == max(
        y.max.exact for y in exactnn.output_range(network, BOX).outputs
    )


def test_a_simplex_gets_its_box_from_its_constraints(branching):
    network = exactnn.dense([(np.eye(12), "-1/10"), (np.ones((1, 12)), 0)])
    simplex = exactnn.domain("0:inf", inputs=12, where=" + ".join(f"x{i}" for i in range(12)) + " <= 1")
    result = exactnn.verify(network, "y <= 9/10", simplex, timeout=20)
    assert result.verdict == "proved"
    assert exactnn.check(result).valid
    assert simplex.parts[0].contains(
        point_in(simplex.parts[0].cut([Inequality(((7, Fraction(1)),), Fraction(-1))]), Job())
    )


@pytest.mark.parametrize("kind", WEIGHTS)
def test_bounds_hold_at_the_corners_whatever_the_weights(kind):
    model = back_substitution.Layers(
        random_network(0, kind, 3, (4, 4, 4), units=CONTINUOUS, skips=True), merge=True
    )
    with np.errstate(all="ignore"):
        bounds, _ = root_bounds(model, BOX.bounds, Job())
    for corner in np.ndindex(2, 2, 2):
        point, arguments = tuple(Fraction(2 * c - 1) for c in corner), []

        def noted(operation, values, arguments=arguments):
            arguments += [Fraction(int(value.p), int(value.q)) for value in values]
            return [max(value, 0 * value) for value in values]

        model.network.propagate([2 * c - 1 for c in corner], noted)
        assert all(
            low <= z <= high
            for low, z, high in zip(bounds.lower[3:].tolist(), arguments, bounds.upper[3:].tolist())
        )
        assert model.outputs(point) == (model.network(point),) * 2


@pytest.mark.parametrize("kind", ["small-integer", "thirds", "tied", "last-bit"])
@pytest.mark.parametrize("seed", range(3))
def test_twins_merge_without_changing_the_function(seed, kind):
    f, g = (
        rectified(random_network(s, kind, 2, (4, 3), 2, CONTINUOUS, skips=True)) for s in (seed, seed + 9)
    )
    whole = exactnn.pair(f, g, f - g)
    merged = without_duplicate_units(whole)
    assert sum(node.size for node in merged.nodes[:-1]) <= sum(
        node.size for node in f.nodes[:-1] + g.nodes[:-1]
    )
    for point in np.random.default_rng(seed).normal(size=(10, 2)):
        assert merged(point) == whole(point)


def test_a_few_costly_units_get_the_back_substitution(branching, monkeypatch):
    """Each unit of the second layer is 0, which intervals do not see; all but four have little weight."""
    monkeypatch.setattr(branch_and_bound, "_LARGE", 0)
    first, second = np.vstack([np.eye(32), np.eye(32)]), np.hstack([np.eye(32), -np.eye(32)])
    layers = [(first, np.repeat([2, 3], 32)), (second, 0), ([[1] * 4 + [2.0**-10] * 28], 0)]
    found = exactnn.verify(exactnn.dense(layers), "y <= 3/2", (-1, 1), certify=True)
    assert found.proofs[0].folds is False and exactnn.check(found).valid


@pytest.mark.parametrize("bits", [1000, 1070, 1300])
def test_a_coefficient_that_underflows_still_counts(bits):
    network = exactnn.dense([(np.ones((1, 3)), None), ([[2**960]], None)])
    for level, is_reached in ((3, True), (4, False)):
        row = Inequality(((3, Fraction(1, 2**bits)),), -Fraction(level, 2 ** (bits - 960)))
        assert (decide(network, BOX, [(row,)], Job()).point is not None) == is_reached
