"""If networks of bounded size represent a dictionary, its M-term sums have connectivity O(M)."""

from fractions import Fraction
from functools import partial

from sympy import integrate
from sympy.abc import delta, x

from exactnn import Piecewise, error, function_of, info
from exactnn.architectures import hat_sum, m_term_sum
from exactnn.constructions import trapezoid
from exactnn.ledger import claim

t = Piecewise.identity()


def indicator(low, high):
    return ((t - low) * (high - t)).has_sign({1})


def near_indicator(low, high, accuracy):
    return trapezoid(low, high, 3 * accuracy**2 / 2)


@claim(
    "LK-Def10",
    "On examples: hats, and indicators of intervals, are representable: depth and connectivity ignore ε.",
)
def representable(check):
    hat = hat_sum([1], ["1/3"], ["1/5"])
    check.identity("a hat, exactly", function_of(hat), (1 - 5 * abs(t - Fraction(1, 3))).maximum(0))
    check.identity(
        "squared L2 error of two ramps", 2 * integrate((x / delta) ** 2, (x, 0, delta)), 2 * delta / 3
    )
    for accuracy in Fraction(1, 10), Fraction(1, 10**6):
        net = near_indicator(0, 1, accuracy)
        check.equal(
            "an indicator's L2 error", error(net, indicator(0, 1), (-1, 2), norm="l2").error, accuracy
        )
        check.equal("its depth and connectivity", (info(net).depth, info(net).connectivity), (2, 8))


@claim(
    "LK-Thm15",
    "A sum of M = 8 steps within ε = 1/25 of x in L2 gives a network of connectivity 8M within 2ε.",
)
def steps(check):
    M, accuracy = 8, Fraction(1, 25)
    cells = [(Fraction(k, M), Fraction(k + 1, M)) for k in range(M)]
    heights = [(low + high) / 2 for low, high in cells]
    staircase = sum(c * indicator(*cell) for c, cell in zip(heights, cells))
    check.given.at_most(
        "squared distance of the sum from x", ((staircase - t) ** 2).integral(0, 1), accuracy**2
    )
    net = m_term_sum(heights, [partial(near_indicator, *cell) for cell in cells], accuracy)
    check.at_most("the network from the sum", error(net, staircase, (0, 1), norm="l2").error, accuracy)
    check.at_most("the network from x", error(net, x, (0, 1), norm="l2").error, 2 * accuracy)
    check.equal("depth and connectivity", (info(net).depth, info(net).connectivity), (2, 8 * M))


@claim(
    "LK-Thm15/hats", "A sum of hats costs nothing: three of them leave x(1 − x) a squared L2 error of 1/7680."
)
def hats(check):
    net = hat_sum(("1/4", "1/16", "1/16"), ("1/2", "1/4", "3/4"), ("1/2", "1/4", "1/4"))
    check.equal("squared error", error(net, x * (1 - x), (0, 1), norm="l2").exact ** 2, "1/7680")
    check.equal("connectivity", info(net).connectivity, 6 * 3)
