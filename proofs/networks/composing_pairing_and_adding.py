"""The sizes of composites, pairs and sums. The printed neuron count for pairs and sums is too low."""

import numpy as np

from exactnn import Matrix, compose, dense, error, function_of, info, pair, pieces
from exactnn.constructions import layered_pair, layered_sum, sawtooth, square
from exactnn.ledger import claim


def relus(inputs, layers=1):
    return dense([(np.eye(inputs), [0] * inputs)] * (layers + 1))


def printed_size(first, second):
    (l1, w1, n1), (l2, w2, n2) = info(first).size, info(second).size
    return max(l1, l2), 2 * (w1 + w2), 2 * (n1 + n2)


def jacobian_rank(check, net, point):
    """Where the network is affine. No hidden layer of any network for this function is narrower."""
    values, jacobian, on_wall = Matrix.column(point), Matrix.identity(net.inputs), False
    for node in net.nodes:
        [weights] = node.weights.values()
        values, jacobian = weights @ values + node.bias, weights @ jacobian
        if node.operation:
            on_wall |= values.nonzeros < node.size
            active = Matrix.diagonal([int(value > 0) for [value] in values.tolist()])
            values, jacobian = active @ values, active @ jacobian
    check.given.true("the point is inside a region", not on_wall)
    return jacobian.to_flint().rank()


def no_network_has_the_pieces(check, first, second, combined):
    budget = printed_size(first, second)[2]
    check.given.equal("printed neurons", budget, 152)
    rank = jacobian_rank(check, combined, ["1/3"] * 51)
    check.given.equal("rank", rank, 51)
    check.given.at_most("hidden layers", budget // rank, 2)
    most = max((width + 1) * (budget - width + 1) for width in range(budget + 1))  # LK-Lemma6
    check.at_most("pieces on a line, against what two layers allow", pieces(first, (0, 1)).count, most)


@claim("LK-Lemma1/a", "On examples: a composite has size (L1 + L2 − 1, max W, N1 + N2).")
def composite(check):
    outer, inner = square(3), sawtooth(2, unit_interval=True)
    (l1, w1, n1), (l2, w2, n2) = info(outer).size, info(inner).size
    net = compose(outer, inner)
    check.identity("the function", function_of(net), function_of(outer)(function_of(inner)))
    check.equal("size", info(net).size, (l1 + l2 - 1, max(w1, w2), n1 + n2))


@claim(
    "LK-Lemma1/construction-as-printed",
    "Carrying outputs as σ(y), σ(−y) pairs two networks within size (max L, 2(W1 + W2), 2(N1 + N2)).",
    expect="refuted",
    erratum="E1",
    kind="gap",
)
def construction(check):
    first, second = relus(1, 2), dense([([[1]], [0]), ([[1], [2]], [0, 0])])
    check.given.equal("first size", info(first).size, (3, 1, 2))
    check.given.equal("second size", info(second).size, (2, 1, 1))
    size = info(layered_pair(first, second, carry_outputs=True)).size
    check.given.equal("size of the pair", size, (3, 5, 7))
    check.at_most("size", size, printed_size(first, second))


@claim(
    "LK-Lemma1/depth-as-printed",
    "Some network of depth max L and 2(N1 + N2) neurons is the pair. Witness: σ∘σ∘σ beside σ on R⁴.",
    expect="refuted",
    erratum="E1",
    kind="false statement",
)
def at_that_depth(check):
    first, second = relus(1, 3), relus(4)
    depth, _, budget = printed_size(first, second)
    needed = (depth - 1) * jacobian_rank(check, layered_pair(first, second), [1] * 5)
    check.given.equal("hidden layers times rank, and the printed count", (needed, budget), (15, 14))
    check.at_most("neurons", needed, budget)


@claim(
    "LK-Lemma1/b-as-printed",
    "Some network with 2(N1 + N2) neurons is the pair. Witness: h^(13) beside σ on R^50.",
    expect="refuted",
    erratum="E1",
    kind="false statement",
)
def pairs(check):
    first, second = sawtooth(13, unit_interval=True), relus(50)
    no_network_has_the_pieces(check, first, second, layered_pair(first, second))


@claim(
    "LK-Lemma1/c-as-printed",
    "Some network with 2(N1 + N2) neurons is the sum. Witness: the same two, with outputs padded by zeros.",
    expect="refuted",
    erratum="E1",
    kind="false statement",
)
def sums(check):
    first = compose(dense([(np.eye(51)[:, :1], [0] * 51)]), sawtooth(13, unit_interval=True))
    second = compose(dense([(np.eye(51)[:, 1:], [0] * 51)]), relus(50))
    no_network_has_the_pieces(check, first, second, layered_sum(first, second))


@claim(
    "LK-Lemma1",
    "Corrected, on examples: for L1 ≥ L2 ≥ 2, a pair or a sum has size at most (L1, W1 + W2, "
    "N1 + N2 + (L1 − L2)·W2).",
    erratum="E1",
)
def corrected(check):
    first, second = square(4), sawtooth(2) - "1/2"
    (l1, w1, n1), (l2, w2, n2) = info(first).size, info(second).size
    both, total = layered_pair(first, second), layered_sum(first, second, shared_input=True)
    check.verdict("pair", error(both, pair(first, second, shared_input=False), at_most=0))
    check.verdict("sum", error(total, first + second, at_most=0))
    for name, net in ("size of the pair", both), ("size of the sum", total):
        check.at_most(name, info(net).size, (l1, w1 + w2, n1 + n2 + (l1 - l2) * w2))
