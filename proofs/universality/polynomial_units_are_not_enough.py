"""Shallow networks are dense exactly if the activation is no polynomial."""

from sympy import binomial, symbols
from sympy.abc import b, h, w, x

from exactnn import dense, error
from exactnn.ledger import claim, not_checkable

not_checkable("LK-Thm3", "Shallow networks are dense in C(R^d) if and only if σ is no polynomial.")
not_checkable(
    "LK-Thm3/reference", "The text before it cites Lemma 1 where it uses Lemma 2.", erratum="E18", kind="typo"
)


def difference(function, order):
    return sum(
        (-1) ** (order - j) * binomial(order, j) * function.subs(x, x + j * h) for j in range(order + 1)
    )


@claim(
    "LK-Thm3/core",
    "Differences of order k + 1 vanish on every unit of degree k ≤ 3. So affine networks miss x² on [−1, "
    "1] by 1/2 or more.",
)
def differences_vanish(check):
    for k in 1, 2, 3:
        unit = sum(a * (w * x + b) ** j for j, a in enumerate(symbols(f"a:{k + 1}")))
        check.identity(f"degree {k}", difference(unit, k + 1), 0)
    # The second difference weighs three errors by 1, −2 and 1, so one of them is a quarter of it or more.
    least = difference(x**2 - (w * x + b), 2).subs({x: -1, h: 1}).expand() / 4
    check.equal("least error", least, "1/2")
    check.equal("reached by the constant 1/2", error(dense([([[0]], ["1/2"])]), x**2, (-1, 1)).error, least)
