"""One bump for each cell of a grid gives a ReLU network with two hidden layers that is close in L1."""

from fractions import Fraction
from math import prod

from sympy import Rational, expand, symbols
from sympy.abc import x

from exactnn import error, info
from exactnn.constructions import box, bump, bump_network, bump_sum
from exactnn.ledger import claim

# The witness of E15: ε = δ = 1/4, and eight cells of [0, 2) that are sampled at their left ends.
g, epsilon = x - Rational(27, 32), Fraction(1, 4)
cells = [[(Fraction(i, 4), Fraction(i + 1, 4))] for i in range(8)]
heights = [g.subs(x, low) for [(low, _)] in cells]


def bump_error(sides, margin):
    """The L1 distance from the indicator, which the bump equals on the box and exceeds around it."""
    return error(bump([0] * len(sides), sides, margin), 0, (-1, 2), norm="l1").exact - prod(sides)


@claim(
    "K-Thm3/bump", "On examples: a bump has 4d + 1 neurons, and is the LK-Eq8 network of the enlarged box."
)
def one_bump(check):
    sides, margin = [Fraction(1, 2)] * 2, Fraction(1, 10)
    net = bump([0, 0], sides, margin)
    check.equal("size", info(net).size, (3, 8, 9))
    check.always("1 on the box", net, "y == 1", (0, "1/2"))
    check.verdict("the box network", error(net, box([-margin] * 2, ["3/5"] * 2, margin), at_most=0))
    check.equal("L1 error", bump_error(sides, margin), "8/75")


@claim(
    "K-Thm3/as-printed",
    "Bumps within ε/Σα of their indicators give an L1 error of at most 2ε. Witness: g = x − 27/32, γ = 1/2.",
    expect="refuted",
    erratum="E15",
    kind="typo",
)
def without_absolute_values(check):
    margin = Fraction(1, 2)
    check.given.equal("Σα", sum(heights), "1/4")
    check.given.at_most("each bump", bump_error([epsilon], margin), epsilon / sum(heights))
    measured = error(bump_sum(cells, heights, margin), g, (0, 1), norm="l1", at_most=2 * epsilon)
    check.given.equal("error", measured.error, "361/512")
    check.verdict("within 2ε", measured)


@claim(
    "K-Thm3",
    "Corrected, on examples, with ε/Σ|α|: a ReLU network with two hidden layers has an L1 "
    "error of at most 2ε.",
    erratum="E15",
)
def with_absolute_values(check):
    mass = sum(map(abs, heights))
    check.equal("Σ|α|", mass, 4)
    check.at_most("each bump", bump_error([epsilon], epsilon / mass), epsilon / mass)
    measured = error(bump_sum(cells, heights, epsilon / mass), g, (0, 1), norm="l1").error
    check.equal("error", measured, "213/1024")  # the zero function is within 2ε of this g too
    check.at_most("against 2ε", measured, 2 * epsilon)
    net = bump_network("abs(x0 - x1)", "1/4")  # the zero function misses by 1/3
    check.equal("|x0 − x1|: depth", info(net).depth, 3)
    check.at_most("error", error(net, "abs(x0 - x1)", (0, 1), norm="l1").error, "1/4")


gamma, s, t = symbols("γ s t", positive=True)
example = {s: Rational(1, 2), t: Rational(1, 2), gamma: Rational(1, 10)}
enlarged = (s + 2 * gamma) * (t + 2 * gamma)


@claim(
    "K-Thm3/shell-as-printed", "Π(s_j + 2γ) + Π s_j is O(γ).", expect="refuted", erratum="E15", kind="typo"
)
def shell_added(check):
    check.given.equal("for sides 1/2 and γ = 1/10", (enlarged + s * t).subs(example), "37/50")
    check.equal("its limit at γ = 0", (enlarged + s * t).subs(example | {gamma: 0}), 0)


@claim(
    "K-Thm3/shell",
    "Corrected: the shell has volume Π(s_j + 2γ) − Π s_j, which is O(γ). Here d = 2.",
    erratum="E15",
)
def shell_subtracted(check):
    shell = enlarged - s * t
    check.identity("a multiple of γ", expand(shell), 2 * gamma * (s + t + 2 * gamma))
    check.equal("for sides 1/2 and γ = 1/10", shell.subs(example), "6/25")
    check.at_most("the bump's error", bump_error([Fraction(1, 2)] * 2, "1/10"), shell.subs(example))


@claim(
    "K-Thm3/size",
    "The size is printed with Ω, and is an upper bound: (4d + 1)(2/δ)^d neurons. Here δ = 1/4 and d ≤ 2.",
    erratum="E15",
    kind="typo",
)
def size(check):
    squares = [[first, second] for [first] in cells for [second] in cells]
    neurons = [info(bump_sum(boxes, [1] * len(boxes), "1/10")).neurons for boxes in (cells, squares)]
    check.equal("δ = 1/4, d = 1 and 2", neurons, [(4 * d + 1) * 8**d for d in (1, 2)])
