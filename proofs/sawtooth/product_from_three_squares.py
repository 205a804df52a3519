"""mul(x, y) = 2M²(f_n(|x + y|/2M) − f_n(|x|/2M) − f_n(|y|/2M)), and chains of it."""

from fractions import Fraction

from sympy import symbols
from sympy.abc import M, d, n, x, y

from exactnn import Network, Signal, activations, error, info
from exactnn.constructions import product, square
from exactnn.ledger import claim


@claim(
    "LK-Thm5/as-printed",
    "Without absolute values, the construction comes within 1/16 of xy on [−1, 1]² for n = 3. The theorem "
    "itself stands.",
    expect="refuted",
    erratum="E2",
    kind="false statement",
)
def negative_arguments(check):
    inputs = Signal.input(2)
    halves = inputs.affine([[1, 1], [1, 0], [0, 1]]) / 2
    # Below 0, f_n(t) is 0 or t, as the running sum travels through one unit or two.
    for name, slope in ("f_n = 0 below 0", 0), ("f_n = t below 0", 1):
        squares = [square(3).of(t) - slope * (-t).apply(activations.relu) for t in halves]
        net = Network(inputs, 2 * (squares[0] - squares[1] - squares[2]))
        check.given.equal(f"{name}: the value at (−1, −1)", net([-1, -1]), 0)
        check.verdict(name, error(net, "x0*x1", (-1, 1), at_most="1/16"))


@claim(
    "LK-Thm5",
    "Corrected: for every n and M, 0 ≤ xy − mul ≤ M²/4^n on [−M, M]², with mul = 0 where xy = 0.",
    "all-parameters",
    erratum="E2",
)
def every_n(check):
    squares = ((x + y) / (2 * M)) ** 2 - (x / (2 * M)) ** 2 - (y / (2 * M)) ** 2
    check.identity("with true squares", 2 * M**2 * squares, x * y)

    # By LK-Lemma4/cells, f_n(|t|) − t² = e(frac(2^n t))/4^n with e(u) = u(1 − u). So xy − mul is 2M²/4^n
    # times e(u) + e(v) − e(frac(u + v)), where u and v are the fractional parts for x and y.
    def e(u):
        return u * (1 - u)

    p, q, r = symbols("p q r", nonnegative=True)
    s, t = p / (p + q + r), q / (p + q + r)  # any s, t ≥ 0 with s + t ≤ 1
    check.identity("where u + v ≤ 1, with u = s, v = t", e(s) + e(t) - e(s + t), 2 * s * t)
    check.identity(
        "where u + v ≥ 1, with u = 1 − s, v = 1 − t", e(1 - s) + e(1 - t) - e(1 - s - t), 2 * s * t
    )
    check.identity("so there is no error where x = 0", (e(s) + e(t) - e(s + t)).subs(p, 0), 0)
    room = (p - q) ** 2 + r * (2 * p + 2 * q + r)
    check.identity("1 − 4st is a ratio", 1 - 4 * s * t, room / (p + q + r) ** 2)
    check.nonnegative("with a numerator that is not negative", room)
    for steps, radius in (1, 1), (2, 1), (3, Fraction(5, 2)):
        net, largest, place = (
            product(steps, radius=radius),
            radius**2 / Fraction(4**steps),
            Fraction(radius, 2**steps),
        )
        check.equal(
            f"measured, n = {steps}, M = {radius}", error(net, "x0*x1", (-radius, radius)).error, largest
        )
        check.equal("reached at x = y = M/2^n", place**2 - net([place, place])[0], largest)


@claim("LK-Thm5/instances", "The size is (n + 2, 9, 9n + 6), and the axes give exactly 0.")
def instances(check):
    net = product(2)
    check.equal("size, n = 2", info(net).size, (4, 9, 24))
    check.equal("mul(1/4, 1/4) and mul(1/3, 2/3)", net(["1/4", "1/4"]) + net(["1/3", "2/3"]), (0, "1/6"))
    check.always("on the axes", net, "y == 0 or (x0 != 0 and x1 != 0)", (-1, 1))
    check.verdict(
        "within 1/100 for M = 2",
        error(product(accuracy="1/100", radius=2), "x0*x1", (-2, 2), at_most="1/100"),
    )


@claim(
    "LK-Eq11",
    "ψ_k = mul(ψ_(k−1), x_k) has error e_k ≤ |x_k| e_(k−1) + 4^-n, so e_d ≤ (d − 1)/4^n on [0, 1]^d. It "
    "is 0 if a factor is.",
    "all-parameters",
)
def chains(check):
    true, before, after = symbols("true before after")  # x_1 ⋯ x_(k−1), ψ_(k−1) and ψ_k
    check.identity("the error splits", true * x - after, x * (true - before) + (before * x - after))
    check.induction("the bound", d, (d - 1) / 4**n, base=(1, 0), step=lambda e: e + 4**-n)
    # That needs ψ in [0, 1]. By LK-Thm5, mul ≤ xy; and in units of a cell, at (i + u, j + v) it is:
    i, j, u, v, over = symbols("i j u v over", nonnegative=True)
    check.nonnegative("mul where u + v ≤ 1", (i + u) * (j + v) - u * v)
    beyond = i * j + i * v + j * u + over
    check.identity(
        "mul where u + v = 1 + over", (i + u) * (j + v) - (1 - u) * (1 - v), beyond.subs(over, u + v - 1)
    )
    check.nonnegative("which is not negative either", beyond)
    check.always("measured, n = 2", product(2), "0 <= y <= 1", (0, 1))
    net, inputs = product(2, factors=3), Signal.input(3)
    chain = Network(inputs, product(2).of(Signal.concatenate([product(2).of(inputs[:2]), inputs[2]])))
    check.verdict("the construction is that chain", error(net, chain, (0, 1), at_most=0))
    check.equal("ψ_3(3/4, 3/4, 3/4)", net(["3/4"] * 3), "3/8")
    check.always("a zero factor", net, "y == 0 or (x0 > 0 and x1 > 0 and x2 > 0)", (0, 1))


@claim("LK-Eq11/measured", "For d = 3 and n = 2 the error on the unit cube is at most 2/4².", "enclosure")
def measured(check):
    check.at_most("error", error(product(2, factors=3), "x0*x1*x2", (0, 1), digits=3).error, "1/8")
