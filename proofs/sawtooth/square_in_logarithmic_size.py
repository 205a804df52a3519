"""f_n = x − Σ h^(k)/4^k approximates x² on [0, 1], with an error of exactly 4^-(n+1)."""

from fractions import Fraction

from sympy import integrate, sqrt
from sympy.abc import a, b, n, x

from exactnn import Piecewise, error, function_of, info
from exactnn.constructions import sawtooth, square
from exactnn.ledger import claim


@claim(
    "LK-Lemma4",
    "For every n, f_n misses x² on [0, 1] by exactly 4^-(n+1), lies in [0, 1] and is 0 at 0.",
    "all-parameters",
)
def every_n(check):
    # By induction f_n − x² = (y − y²)/4^n with y = h^(n)(x), and y takes all values in [0, 1].
    y, h = Piecewise.identity(), function_of(sawtooth(1))
    check.identity("base: f_0 = x", function_of(square(0)), y)
    check.identity("a layer subtracts h/4", function_of(square(1)), y - h / 4, on=(0, 1))
    check.identity("step: y − y² = h/4 + (h − h²)/4", y - y**2, h / 4 + (h - h**2) / 4, on=(0, 1))
    check.equal("h maps [0, 1] onto", (h.infimum(0, 1), h.supremum(0, 1)), (0, 1))
    check.induction(
        "the error", n, 4 ** -(n + 1), base=(0, (y - y**2).supremum(0, 1).exact), step=lambda e: e / 4
    )
    # So x² ≤ f_n, and f_n ≤ x since no tooth is negative. Hence f_n lies in [0, 1] and is 0 at 0.
    for steps in 1, 2, 3, 10:
        net = square(steps)
        check.equal(f"measured, n = {steps}", error(net, x**2, (0, 1)).error, Fraction(1, 4 ** (steps + 1)))
    check.always("n = 3 lies in [0, x]", square(3), "0 <= y <= x", (0, 1))


@claim(
    "LK-Lemma4/cells",
    "On a cell [a, b] of the interpolant the error is (x − a)(b − x), so the L1 error is 4^-n/6.",
    "all-parameters",
)
def cells(check):
    chord = a**2 + (a + b) * (x - a)
    check.identity("the chord meets x² at b", chord.subs(x, b), b**2)
    check.identity("the error", chord - x**2, (x - a) * (b - x))
    check.identity("its mean", integrate(chord - x**2, (x, a, b)) / (b - a), (b - a) ** 2 / 6)
    check.equal("measured, n = 3", error(square(3), x**2, (0, 1), norm="l1").error, Fraction(1, 6 * 4**3))


@claim("LK-Lemma4/instances", "The size is (n + 1, 3, 3n), so accuracy ε takes O(log 1/ε) neurons.")
def instances(check):
    check.equal("size, n = 3", info(square(3)).size, (4, 3, 9))
    check.equal("f_3(1/3)", square(3)("1/3"), "11/96")
    net = square(accuracy="1e-6")
    check.verdict("within 10^-6", error(net, x**2, (0, 1), at_most="1e-6"))
    check.equal("its size", info(net).size, (10, 3, 27))
    cubic = error(square(1), x**3, (0, 1)).error
    check.equal("f_1 against x³", cubic, (sqrt(2) - 1) / 2)
    check.equal("at", cubic.at, [1 / sqrt(2)])


@claim(
    "LK-Lemma4/printed-bound",
    "The printed error 4^-n is true, and 4 times too large.",
    erratum="E10",
    kind="slack",
)
def slack(check):
    for steps in 1, 5:
        measured = error(square(steps), x**2, (0, 1)).error
        check.at_most(f"n = {steps}", measured, Fraction(1, 4**steps))
        check.equal("four times the error", 4 * measured.exact, Fraction(1, 4**steps))
