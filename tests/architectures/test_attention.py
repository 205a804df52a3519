"""Attention against plain floating-point code, and its compiler on seeded random kernels."""

import numpy as np
import pytest
from scipy.special import softmax

from exactnn import InputError, LimitError, error, evaluate
from exactnn.architectures import (
    Head,
    as_piecewise_linear,
    attention_from_convolution,
    convolution,
    multi_head_attention,
    self_attention,
)


@pytest.mark.parametrize("seed", range(3))
def test_heads_with_positions_agree_with_floats(seed):
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=(4, 2)), rng.normal(size=(7, 5))
    shapes = [(2, 4), (2, 3), (2, 3), (4, 1), (3,), (3,), (5, 3)]
    heads = [Head(*(rng.normal(size=shape) for shape in shapes)) for _ in range(2)]
    expected = 0
    for h in heads:
        q, k, r = x @ h.query, x @ h.key, codes[np.arange(4) - np.arange(4)[:, None]] @ h.position_key
        scores = (q + h.u) @ k.T + np.einsum("pt,pkt->pk", q + h.v, r)
        expected += softmax(scores, axis=1) @ x @ h.value @ h.projection
    net = multi_head_attention(heads, 4, positions=lambda offset: codes[offset])
    assert [float(y) for y in evaluate(net, x).output] == pytest.approx(expected.ravel())


@pytest.mark.parametrize(
    ("shape", "window", "channels"), [((2, 3), (2, 2), 1), ((2, 2), (3, 1), 2), ((4,), (3,), 2)]
)
@pytest.mark.parametrize("seed", range(2))
def test_the_compiler_reaches_its_accuracy_without_much_slack(shape, window, channels, seed):
    rng = np.random.default_rng(seed)
    kernel = rng.normal(size=(*window, channels, 2))
    net = attention_from_convolution(kernel, shape, accuracy="1/1000")
    linear, image = as_piecewise_linear(net), rng.random(net.inputs)
    assert linear(image) == net(image)
    assert 1e-5 < error(linear, convolution(kernel, shape, padding="after"), (0, 1)).exact <= 1e-3


@pytest.mark.parametrize(
    ("build", "kind", "words"),
    [
        (lambda: self_attention("1,2", "1,2,3", "1", 2), InputError, "shape of query"),
        (lambda: self_attention("1", "1", "1", "1000,1000"), LimitError, "neurons"),
        (lambda: multi_head_attention([], 2), InputError, "no head"),
        (lambda: multi_head_attention([Head(1, v=1)], 2), InputError, "positions"),
        (lambda: attention_from_convolution("1;1", "2,2"), InputError, "give one of"),
        (lambda: attention_from_convolution("1;1", "2,2", accuracy=1, padding=False), InputError, "border"),
    ],
)
def test_bad_input_is_refused(build, kind, words):
    with pytest.raises(kind, match=words):
        build()
