"""The keywords that every analysis takes."""

import pytest
from samples import TENT

import exactnn


@pytest.mark.parametrize(
    "name, value", [("timeout", "1"), ("workers", 0), ("progress", True), ("checkpoint", True)]
)
def test_a_value_of_the_wrong_kind_is_refused_by_name(name, value):
    with pytest.raises(exactnn.InputError, match=name):
        exactnn.error(TENT, "x", (0, 1), **{name: value})
