"""The trapezoid, which stands in for the indicator of an interval."""

from sympy import integrate, symbols

from exactnn import Network, Signal, activations, compose, dense, domain, error, info
from exactnn.constructions import trapezoid
from exactnn.ledger import claim


@claim(
    "LK-Eq7",
    "For 0 < 2δ ≤ b − a, T = 1 − h1 − h2 is 1 on [a + δ, b − δ] and 0 off [a, b]. Its L1 distance from "
    "the indicator is δ.",
    "all-parameters",
)
def shape(check):
    # δ·T is piecewise linear in x, a, b and δ together, so one network holds all trapezoids.
    x, a, b, delta = inputs = Signal.input(4)
    ramps = Signal.concatenate([a + delta - x, a - x, x - b + delta, x - b]).apply(activations.relu)
    scaled = Network(inputs, delta - ramps.affine([[1, -1, 1, -1]]))
    parameters = domain(None, inputs=4, where="x3 > 0 and 2*x3 <= x2 - x1")
    check.always(
        "δT = max(0, min(δ, x − a, b − x))", scaled, "y == max(0, min(x3, x0 - x1, x2 - x0))", parameters
    )
    t, width = symbols("t δ", positive=True)
    check.identity("the two missing triangles", 2 * integrate(1 - t / width, (t, 0, width)), width)

    net = trapezoid(-2, 2, 1)
    member = compose(scaled, dense([([[1], [0], [0], [0]], [0, -2, 2, 1])]))
    check.verdict("the construction at (−2, 2, 1) is that member", error(net, member, at_most=0))
    check.equal("its size", info(net).size, (2, 4, 4))
    check.equal("its L1 distance", error(net, 1, (-2, 2), norm="l1").error, 1)
