"""Rational, SignReLU and quadratic neurons do with few units what takes ReLU many."""

from fractions import Fraction

from sympy import Symbol
from sympy.abc import x, y

from exactnn import Piecewise, dense, error, function_of, info, segment
from exactnn.architectures import (
    quadratic,
    rational_relu,
    signrelu,
    signrelu_product,
    signrelu_quotient,
    signrelu_relu,
    signrelu_square,
)
from exactnn.ledger import claim, not_checkable

t = Piecewise.identity()
RELU = t.maximum(0)

not_checkable("LK-RationalNet", "O(log log 1/ε) rational neurons approximate ReLU.")


@claim(
    "LK-RationalNet/core",
    "At a slower rate: after k units r(x) = x(3 + x²)/(1 + 3x²), x(1 + r^(k))/2 misses ReLU by |x|ρ/(1 + ρ), "
    "where ρ = ((1 − |x|)/(1 + |x|))^(3^k).",
    "all-parameters",
)
def halley(check):
    r, rho = x * (3 + x**2) / (1 + 3 * x**2), Symbol("rho")
    check.identity("step: a unit cubes ρ", (1 - r) / (1 + r), ((1 - x) / (1 + x)) ** 3)
    check.identity("r is odd", r.subs(x, -x), -r)
    check.identity("the error for x ≥ 0", x - x * (1 + (1 - rho) / (1 + rho)) / 2, x * rho / (1 + rho))
    for k in 1, 2:
        ratio = ((1 - abs(t)) / (1 + abs(t))) ** 3**k
        gap = RELU - function_of(rational_relu(k))
        check.identity(f"the network, k = {k}", gap, abs(t) * ratio / (1 + ratio), on=(-1, 1))
    check.equal("k = 1, x = 1/2", Fraction(1, 2) - rational_relu(1)("1/2")[0], "1/56")
    check.at_most(
        "the largest error, k = 2", error(rational_relu(2), RELU, (-1, 1)).error, Fraction(1, 5 * 3**2)
    )


@claim("LK-SignReLU", "One SignReLU unit, S(nx)/n, misses ReLU on [−1, 1] by 1/(n + 1).", "all-parameters")
def one_unit(check):
    [S], n, s = signrelu().functions, Symbol("n", positive=True), Symbol("s", nonnegative=True)
    check.identity("S above 0", S, t, on=(0, float("inf")))
    check.identity("S below 0", S, t / (1 - t), on=(-float("inf"), 0))
    depth = 1 / (1 + s)  # −x, anywhere in (0, 1]
    check.nonnegative("the error is largest at −1", 1 / (n + 1) - depth / (1 + n * depth))
    net = signrelu_relu("1/10")
    check.identity("the network for n = 9", function_of(net), S(9 * t) / 9)
    check.equal("its error", error(net, RELU, (-1, 1)).error, "1/10")


@claim(
    "LK-SignReLU/arithmetic",
    "1 + S(1 − u) is 1/u for u ≥ 1, and 3, 9 and 10 units give x², xy and x/y without any error.",
    "all-parameters",
)
def arithmetic(check):
    [S] = signrelu().functions
    check.identity("the reciprocal", 1 + S(1 - t), 1 / t, on=(1, float("inf")))
    check.identity("the square", function_of(signrelu_square()), t**2, on=(0, 1))
    check.identity("the product from squares", 2 * ((x + y) / 2) ** 2 - x**2 / 2 - y**2 / 2, x * y)
    product, quotient = signrelu_product(), signrelu_quotient("1/4")
    along = segment((0, 1), (1, "1/4"))
    check.identity("the product along a segment", function_of(product, along), t * (1 - 3 * t / 4), on=(0, 1))
    check.identity("the quotient along it", function_of(quotient, along), t / (1 - 3 * t / 4), on=(0, 1))
    check.equal("units", [info(net).neurons for net in (signrelu_square(), product, quotient)], (3, 9, 10))


@claim("LK-Quadratic", "One quadratic neuron is x², and two give xy = σ(xy) − σ(−xy).", "all-parameters")
def quadratic_neurons(check):
    check.identity("as a product", function_of(quadratic([[1]], [[1]])), t**2)
    check.identity("as a square", function_of(quadratic([[0]], [[0]], squares=[[1]])), t**2)
    check.verdict("σ(z) − σ(−z) = z", error(dense([([[1], [-1]], None), ([[1, -1]], None)]), x, at_most=0))
    pair = quadratic([(1, 0), (-1, 0)], [(0, 1), (0, 1)])
    across = function_of(pair[0] - pair[1], segment((-1, 2), (3, -1)))
    check.identity("the two, through three quadrants", across, (4 * t - 1) * (2 - 3 * t), on=(0, 1))
