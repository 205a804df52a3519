"""A claim's words name all that its check depends on."""

import pytest

import exactnn
from exactnn.piecewise.piecewise import Piecewise

LAYERS = [([[1, 1], [1, -1]], [0, 0]), ([[1, 1], [1, -2]], None)]
NETWORK = exactnn.dense(LAYERS)


def words(result):
    checked = exactnn.check(result)
    assert checked.valid, checked
    return checked.claim


@pytest.mark.parametrize(
    ("domain", "volume", "axes"),
    [
        (exactnn.segment([0, 0], [3, 4]), "6/7", "the weights (t0) of the corners after the first"),
        ([(0, 0), (0, 4)], "3", "(x1)"),
    ],
)
def test_a_preimage_says_what_measures_it(domain, volume, axes):
    claim = words(exactnn.preimage(NETWORK, "y0 > 1", domain))
    assert f"volume {volume} and exactly 1 connected component," in claim
    assert claim.endswith(f"with volume measured in {axes}")


def test_an_integral_of_several_errors_is_that_of_the_worst():
    assert "L2 error of the worst output of" in words(exactnn.error(NETWORK, "x0", (0, 1), norm="l2"))
    assert "worst" not in words(exactnn.error(NETWORK, "x0", (0, 1), norm="l2", output=1))


def test_a_line_with_a_hole_is_a_curve():
    z = Piecewise.identity()
    network = exactnn.dense(
        [(LAYERS[0][0], [3, 3]), ([[1, 1]], None)], exactnn.activations.piecewise(z / z * z)
    )
    assert words(exactnn.verify(network, "y <= 9", (0, 1), certify=True)).startswith("y <= 9,")
