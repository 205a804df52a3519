"""A continuous function with t pieces takes t neurons in one layer."""

from exactnn import Piecewise, activations, dense, function_of, info, pieces, shallow
from exactnn.constructions import sawtooth
from exactnn.ledger import claim

x = Piecewise.identity()


@claim(
    "LK-Sawtooth/as-printed",
    "Every 2^n-sawtooth is a ReLU network of 2^n neurons. Witness: a step.",
    expect="refuted",
    erratum="E11",
    kind="false statement",
)
def a_step(check):
    step = dense([([[1]], [0]), ([[1]], [0])], activations.threshold)
    check.given.equal("pieces", pieces(step).count, 2)
    check.given.true("σ is continuous, and so is every ReLU network", x.maximum(0).is_continuous)
    check.given.always("the step is 0 left of 0", step, "y == 0 or x >= 0")
    check.always("so it is 0 at 0, by continuity", step, "y == 0 or x > 0")


@claim(
    "LK-Sawtooth",
    "Corrected, on examples: a continuous t-sawtooth with t ≥ 2 takes t neurons and an output bias.",
    erratum="E11",
)
def continuous(check):
    for name, function in ("||x| − 1|", abs(abs(x) - 1)), ("h^(3) + x", function_of(sawtooth(3)) + x):
        net = shallow(function)
        check.identity(name, function_of(net), function)
        check.equal("depth", info(net).depth, 2)
        check.at_most("neurons against pieces", info(net).neurons, function.count)
