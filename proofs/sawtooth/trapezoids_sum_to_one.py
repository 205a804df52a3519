"""The partition of unity: trapezoids u_m around m/N, and their products h_m."""

from itertools import product

from sympy import Rational, symbols
from sympy.abc import d

from exactnn import Piecewise, error, function_of, info
from exactnn.constructions import partition, trapezoid
from exactnn.ledger import claim


@claim(
    "LK-Eq12",
    "The u_m sum to 1 on [0, 1]. The h_m sum to 1 on the cube, peak at 1 and vanish beyond distance 1/N; "
    "at most 2^d are nonzero at a point.",
    "all-parameters",
)
def sums_to_one(check):
    # In t = Nx − m every u_m is this one trapezoid, whatever N and m.
    unit, t = trapezoid("-2/3", "2/3", "1/3"), Piecewise.identity()
    u = function_of(unit)
    check.always("it vanishes beyond 2/3, so only two meet", unit, "y == 0 or -2/3 < x < 2/3")
    check.identity("two neighbours sum to 1", u + u(t - 1), 1, on=(0, 1))
    check.equal("least value, peak, and value at the node", (u.infimum(), u.supremum(), u(0)), (0, 1, 1))
    share = symbols("share")  # a further side splits each product in two
    check.induction("the sum of the products", d, 1, base=(0, 1), step=lambda s: s * share + s * (1 - share))
    check.induction("nonzero products", d, 2**d, base=(0, 1), step=lambda count: 2 * count)

    net = partition(4)
    for m in range(5):
        check.identity(f"the construction's u_{m}, N = 4", function_of(net, output=m), u(4 * t - m))
    check.equal("at 3/8", net("3/8"), (0, "1/2", "1/2", 0, 0))


@claim(
    "LK-Eq13",
    "ψ_d of the trapezoids is within ε of h_m, at depth O(log 1/ε). Here d = N = 2, m = (1, 1) and ε = 1/16.",
)
def multiplied(check):
    net, spans = partition(2, inputs=2, accuracy="1/16"), list(function_of(partition(2), (0, 1), 1).spans())
    errors = []
    for sides in product(spans, repeat=2):  # on each of these rectangles h_m is one polynomial
        lines = [
            Rational(piece.line[0]) * x + piece.line[1] for (_, _, piece), x in zip(sides, symbols("x:2"))
        ]
        errors.append(error(net[4], lines[0] * lines[1], [side[:2] for side in sides]).exact)
    check.at_most("error", max(errors), "1/16")
    check.equal("depth", info(net).depth, 5)
