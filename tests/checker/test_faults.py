"""With a fault seeded in the search, it proves what is false. The checker must reject each such certificate."""

from fractions import Fraction

import pytest

import exactnn
from exactnn import Network, Signal, activations
from exactnn.branching import branch_and_bound
from exactnn.engine.search import feasibility
from exactnn.network import rectifier
from exactnn.verification.attack import Attack


def peak(inputs):
    """With a maximum and a leaky unit. It is 5 where the mean of the inputs is 1/2, and at most 0 at 0 and 1."""
    x = Signal.input(inputs)
    mean = x.affine([[Fraction(1, inputs)] * inputs])
    distance = Signal.concatenate([mean - "1/2", "1/2" - mean]).apply(
        exactnn.network.operations.Maximum((2,))
    )
    return Network(x, (5 - 10 * distance).apply(activations.leaky_relu("1/4")))


def drop_the_kinks(patch):
    patch.setattr(rectifier, "_activation_as_relus", lambda signal, *_: signal / 8)


def flip_a_maximum(patch):
    honest = rectifier._maximum_as_relus
    patch.setattr(rectifier, "_maximum_as_relus", lambda *given: 1 - honest(*given) / 2)


def lower_another_network(patch):
    lower, relaxation = feasibility.lower, branch_and_bound._opening
    patch.setattr(feasibility, "lower", lambda network: lower(network - 9))
    patch.setattr(branch_and_bound, "_opening", lambda network, *rest: relaxation(network - 9, *rest))


def flip_a_sign(patch):
    lower, relaxation = feasibility.lower, branch_and_bound._opening
    patch.setattr(feasibility, "lower", lambda network: lower(-network))
    patch.setattr(branch_and_bound, "_opening", lambda network, *rest: relaxation(-network, *rest))


def prune_too_eagerly(patch):
    """Each bound is compared with a threshold that is too high."""
    stages, relaxation = feasibility._Variables.stages, branch_and_bound._opening

    def raised(rows):
        return [type(row)(row.terms, row.constant - 2, row.strict) for row in rows]

    patch.setattr(feasibility._Variables, "stages", lambda self, rows: stages(self, raised(rows)))
    patch.setattr(
        branch_and_bound,
        "_opening",
        lambda f, part, rows, *rest: relaxation(f, part, [*map(raised, rows)], *rest),
    )


@pytest.mark.parametrize("inputs", [2, 14])
@pytest.mark.parametrize(
    "fault", [drop_the_kinks, flip_a_maximum, lower_another_network, flip_a_sign, prune_too_eagerly]
)
def test_a_fault_in_the_search_is_caught(monkeypatch, fault, inputs):
    assert exactnn.verify(peak(inputs), "y <= 4", (0, 1)).verdict == "refuted"
    assert exactnn.check(exactnn.verify(peak(inputs), "y <= 5", (0, 1))).verdict == "proved"
    monkeypatch.setattr(Attack, "step", lambda self: None)
    fault(monkeypatch)
    result = exactnn.verify(peak(inputs), "y <= 4", (0, 1), certify=True, workers=1)
    assert result.verdict == "proved" and not exactnn.check(result).valid
