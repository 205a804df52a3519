"""The definitions of convolution in one and two dimensions, and of a convolutional network."""

import numpy as np
from sympy import Matrix, symarray

from exactnn import dense, error, info
from exactnn.architectures import cnn, convolution, toeplitz
from exactnn.ledger import claim


def at_symbols(layer, symbols):
    """The outputs of a layer without an activation, as formulas."""
    [node] = layer.nodes
    return list(Matrix(node.weights["input"].tolist()) * Matrix(symbols.ravel()) + Matrix(node.bias.tolist()))


@claim("LK-Eq1", "On examples: convolution with a filter of length K is a (d + K − 1) × d Toeplitz matrix.")
def matrix(check):
    w, T = (1, 2), toeplitz((1, 2), 5)
    entries = [[w[i - k] if 0 <= i - k < 2 else 0 for k in range(5)] for i in range(6)]
    check.equal("entries w_(i − k + 1)", T, entries)
    check.equal("(1, 2) * (1, 2, 3, 4, 5)", dense([(T, None)])([1, 2, 3, 4, 5]), (1, 4, 7, 10, 13, 10))
    check.equal("nonzero entries, and all", (T.nonzeros, T.shape[0] * T.shape[1]), (10, 30))


@claim(
    "LK-Eq2",
    "On examples: equally, the reversed filter slides over x padded with K − 1 zeros, in steps of the "
    "stride.",
)
def sliding(check):
    w, x = (2, -3, 5), symarray("x", 5)
    padded = [0, 0, *x, 0, 0]
    for stride in 1, 2, 3:
        windows = [np.dot(w[::-1], padded[start : start + 3]) for start in range(0, 7, stride)]
        check.identity(f"stride {stride}", at_symbols(dense([(toeplitz(w, 5, stride), None)]), x), windows)


@claim("LK-Def2", "On examples: a CNN applies v ↦ σ(Tv + b) in every layer, the last one too.")
def layers(check):
    net = cnn([(1, 2), (1, -1)], 2, biases=[-1, "1/2"])
    first, second = [[1, 0], [2, 1], [0, 2]], [[1, 0, 0], [-1, 1, 0], [0, -1, 1], [0, 0, -1]]
    written_out = dense([(first, [-1] * 3), (second, ["1/2"] * 4), (np.eye(4), None)])
    check.verdict("against the matrices, on the whole plane", error(net, written_out, at_most=0))
    check.equal("neurons", info(net).neurons, 3 + 4)


@claim(
    "LK-Eq3",
    "On examples: a multi-channel convolution is Σ X_(i+m−1, j+n−1) W_mn, and the sum over its channels.",
)
def channels(check):
    W, X = np.arange(1, 25).reshape(2, 2, 3, 2), symarray("X", (3, 3, 3))
    outputs = at_symbols(convolution(W, (3, 3), padding="after"), X)
    padded = np.pad(X, ((0, 1), (0, 1), (0, 0)))
    by_rows = [sum(padded[i + m, j + n] @ W[m, n] for m, n in np.ndindex(2, 2)) for i, j in np.ndindex(3, 3)]
    check.identity("row vectors times matrices", outputs, np.ravel(by_rows))
    for c in range(2):
        planes = [at_symbols(convolution(W[..., s, c], (3, 3), padding="after"), X[..., s]) for s in range(3)]
        check.identity(f"output channel {c + 1}, channel by channel", outputs[c::2], np.sum(planes, axis=0))
