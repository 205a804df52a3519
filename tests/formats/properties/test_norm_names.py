import math

import pytest

import exactnn

SCORES = exactnn.dense([([[3, 4], [0, 0]], None)])


@pytest.mark.parametrize(
    ("spellings", "radius", "lipschitz", "error"),
    [
        (["inf", "sup", "Linf", math.inf], "1", "7", "7"),
        ([1, "1", "L1"], "7/4", "4", "7/2"),
        ([2, "l2"], "7/5", "5", "sqrt(129)/3"),
    ],
)
def test_every_analysis_reads_both_spellings(spellings, radius, lipschitz, error):
    for norm in spellings:
        assert str(exactnn.radius(SCORES, [1, 1], norm=norm).exact) == radius
        assert str(exactnn.lipschitz(SCORES, norm=norm).exact) == lipschitz
        assert str(exactnn.error(SCORES[0], 0, (0, 1), norm=norm).exact) == error
