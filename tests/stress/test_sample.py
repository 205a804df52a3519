"""A quick sample of the stress test."""

from collections import Counter

import pytest
from stress.trial import failures_of


@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_seeds(first):
    failures = [failure for seed in range(first, first + 100) for failure in failures_of(seed, Counter())]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("seed", [11207, 11988, 15679, 24126, 103001, 103683, 216050])
def test_rare_cases(seed):
    """Slanted walls, a very short piece, bounds under overflow, an open diagonal, and slopes that overflow."""
    assert not failures_of(seed, Counter())
