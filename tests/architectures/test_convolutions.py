"""Convolutions against SciPy, and the two compilers on seeded random sources."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import correlate

from exactnn import InputError, LimitError, UnsupportedError, dense, error, info
from exactnn.architectures import cnn, cnn_from_shallow, convolution, multichannel_cnn_from_shallow, toeplitz

CUBE = (-1, 1)


def shallow(rng, directions):
    units = len(directions)
    return dense([(directions, rng.integers(-4, 5, units) / 8), (rng.normal(size=(2, units)), [1, -2])])


@pytest.mark.parametrize("padding", ["valid", "after", "same", "full"])
@pytest.mark.parametrize(("shape", "window"), [((7,), (4,)), ((4, 5), (3, 2)), ((3, 2, 3), (2, 1, 3))])
@pytest.mark.parametrize("stride", [1, 2])
def test_convolution_agrees_with_scipy(padding, shape, window, stride):
    rng = np.random.default_rng(0)
    kernel, image = rng.integers(-3, 4, (*window, 2, 3)), rng.integers(-9, 9, (*shape, 2))
    zeros = {"valid": (0, 0), "after": (0, 1), "same": (0.5, 0.5), "full": (1, 1)}[padding]
    pads = [(int(zeros[0] * (k - 1)), int(np.ceil(zeros[1] * (k - 1)))) for k in window]
    planes = [correlate(np.pad(image, [*pads, (0, 0)]), kernel[..., c], "valid", "direct") for c in range(3)]
    expected = np.concatenate(planes, -1)[(slice(None, None, stride),) * len(shape)] + np.array([1, 2, 3])
    net = convolution(kernel, shape, stride=stride, padding=padding, bias=[1, 2, 3], relu=True)
    assert net(image) == tuple(expected.clip(0).ravel())


def test_toeplitz_agrees_with_numpy():
    w, x = [3, 0, -1, 2], [1, 4, -2]
    assert list(np.array(toeplitz(w, 3).tolist()) @ x) == list(np.convolve(w, x))


@pytest.mark.parametrize("seed", range(8))
def test_rounded_filters_reach_the_accuracy_within_the_depth(seed):
    rng = np.random.default_rng(seed)
    units, inputs, kernel_size = 2 + seed % 3, 2 + seed % 2, 3 + seed // 3
    source = shallow(rng, rng.normal(size=(units, inputs)))
    net = cnn_from_shallow(source, kernel_size, accuracy="1e-12")
    assert error(net, source, CUBE, at_most="1e-12").verdict == "proved"
    assert info(net).depth - 1 < Fraction(units * inputs - 1, kernel_size - 2) + 1


@pytest.mark.parametrize("seed", range(6))
def test_filters_with_rational_factors_are_exact(seed):
    rng, mask = np.random.default_rng(seed), [1]
    for _ in range(4):
        mask = np.convolve(mask, rng.integers(-3, 4, 3))
    source = shallow(rng, mask.reshape(3, 3)[:, ::-1] / 16)
    net = cnn_from_shallow(source, 3 + seed % 2)
    assert error(net, source, CUBE).exact == 0 and not net.notes


@pytest.mark.parametrize("directions", [[[0, 0]], [[5]], [[0, 3], [0, 0], [0, 0]], [[0, 0], [0, 0], [2, 0]]])
def test_degenerate_sources(directions):
    source = shallow(np.random.default_rng(0), directions)
    for build in cnn_from_shallow, multichannel_cnn_from_shallow:
        assert error(build(source), source, CUBE).exact == 0


def test_a_deep_cnn_keeps_its_biases_small():
    rng = np.random.default_rng(0)
    net = cnn_from_shallow(shallow(rng, rng.normal(size=(12, 8))), accuracy="1e-6")
    assert info(net).depth > 40
    assert max(np.abs(node.bias.to_floats()).max() for node in net.nodes) < 10**4


@pytest.mark.parametrize("inputs", [2, 3, 4, 5, 8])
def test_channels_give_equality_at_logarithmic_depth(inputs):
    rng = np.random.default_rng(inputs)
    directions = rng.integers(-2, 3, (2, inputs)) if inputs % 2 else rng.normal(size=(2, inputs))
    source = shallow(rng, directions[[0, 1, 0]])
    net = multichannel_cnn_from_shallow(source)
    assert error(net, source, CUBE).exact == 0
    assert info(net).depth - 1 == np.ceil(np.log2(inputs))


IRREDUCIBLE = dense([([(0, 1), (1, 1)], None), ([(1, 1)], None)])


@pytest.mark.parametrize(
    ("build", "kind", "words"),
    [
        (lambda: cnn_from_shallow(IRREDUCIBLE), UnsupportedError, "give an accuracy"),
        (lambda: cnn_from_shallow(IRREDUCIBLE, filters="1,1"), InputError, "do not give"),
        (lambda: cnn_from_shallow(dense([([[1]], None)] * 3)), UnsupportedError, "not shallow"),
        (lambda: cnn("1,2;3", 4), InputError, "rows of one length"),
        (lambda: cnn("1,x", 4), InputError, "not a number"),
        (lambda: cnn("[[1,2", 4), InputError, "no array"),
        (lambda: cnn([[1, 1]] * 2000, 4), LimitError, "neurons"),
        (lambda: convolution("1,2,3", "2"), InputError, "larger than the image"),
        (lambda: convolution("1", "2", padding="round"), InputError, "choose from"),
        (lambda: convolution("1;1", "100000,100000"), LimitError, "limit"),
    ],
)
def test_bad_input_is_refused(build, kind, words):
    with pytest.raises(kind, match=words):
        build()
