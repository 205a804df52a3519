"""A result can be saved whether its options were Python's integers or NumPy's."""

import json

import numpy as np
import pytest

import exactnn

PAIR = exactnn.dense([([[1], [1]], [0, "-1/2"]), ([[1, -2], [1, 1]], [0, 0])])
ANALYSES = {
    "range": lambda k: exactnn.output_range(PAIR, (0, 1), output=k),
    "lipschitz": lambda k: exactnn.lipschitz(PAIR, (0, 1), output=k),
    "error": lambda k: exactnn.error(PAIR, "x^2", (0, 1), output=k),
    "bound": lambda k: exactnn.bound(PAIR, (0, 1), error="1/100", output=k),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_an_output_may_be_a_numpy_integer(name, tmp_path):
    result, plain = (ANALYSES[name](k) for k in (np.int64(1), 1))
    assert json.dumps(result.to_json() | {"seconds": 0}) == json.dumps(plain.to_json() | {"seconds": 0})
    exactnn.save_evidence(result, tmp_path / "evidence.json")
    assert exactnn.check(tmp_path / "evidence.json").valid
