"""Rounding, the bit code and M-term sums."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from exactnn import ExactnnError, InputError, dense, info
from exactnn.architectures import decode, encode, hat_sum, quantisation_error, quantised


def sparse(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 9, 2 + seed % 4)
    return dense(
        [
            (rng.normal(size=(b, a)) * (rng.random((b, a)) < 0.4), rng.normal(size=b))
            for a, b in pairwise(sizes)
        ]
    )


def layers(net):
    return [(*node.weights.values(), node.bias) for node in net.nodes]


@pytest.mark.parametrize("seed", range(8))
def test_rounding_agrees_with_numpy(seed):
    for before, after in zip(layers(sparse(seed)), layers(quantised(sparse(seed), seed))):
        for old, new in zip(before, after):
            assert (new.to_floats() == np.round(old.to_floats() * 2**seed) / 2**seed).all()


def test_the_error_of_rounding_is_exact():
    # 1/3 and 1/5 both become 1/4.
    assert quantisation_error(dense([([["1/3", "1/5"]], None)]), 2, (-1, 1)).exact == Fraction(
        1, 12
    ) + Fraction(1, 20)


@pytest.mark.parametrize("seed", range(12))
def test_the_code_is_lossless_and_within_its_bound(seed):
    net = quantised(sparse(seed), 10)
    for source in net, sparse(seed) / 3, 0 * net:
        assert layers(decode(encode(source))) == layers(source)
    M, b = sum(matrix.nonzeros for layer in layers(net) for matrix in layer), 10 + 3  # all are below 4
    if max(net.inputs, info(net).neurons + net.outputs) <= M:
        assert len(encode(net)) <= M * (2 * M.bit_length() + b + 9) + 3 * b + 1


def test_a_damaged_code_is_refused_or_is_another_network():
    code = encode(quantised(sparse(1), 3))
    places = [*range(64), *range(64, len(code) - 16, 11), *range(len(code) - 16, len(code))]
    for end in places:
        with pytest.raises(InputError):
            decode(code[:end])
    for text in code + "0", "12":
        with pytest.raises(InputError):
            decode(text)
    for k in places:
        try:
            assert encode(decode(code[:k] + "10"[int(code[k])] + code[k + 1 :])) != code
        except ExactnnError as refusal:
            assert "; " in str(refusal)


def test_hats_on_a_grid_interpolate():
    heights = np.random.default_rng(0).integers(1, 9, 11)
    net = hat_sum(heights, range(11), [1] * 11)
    assert [net(x)[0] for x in np.arange(21) / 2] == list(np.interp(np.arange(21) / 2, range(11), heights))
    assert info(net).size == (2, 33, 33)


def test_what_could_not_be_decoded_is_not_encoded():
    with pytest.raises(InputError, match="500,000"):
        encode(dense([(np.zeros((1, 500_001)), None)]))
