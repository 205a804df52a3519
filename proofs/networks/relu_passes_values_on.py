"""The identities of the activations on which all constructions rest."""

from sympy import exp, tanh
from sympy.abc import x

from exactnn import Piecewise, dense, error, function_of
from exactnn.ledger import claim

relu = dense([([[1]], [0]), ([[1]], [0])])
relu_twice = dense([([[1]], [0])] * 3)
difference = dense([([[1], [-1]], [0, 0]), ([[1, -1]], [0])])


@claim("LK-Act", "tanh x = 2s(2x) − 1 for the sigmoid s; σ∘σ = σ; σ(x) − σ(−x) = x.", "all-parameters")
def identities(check):
    check.identity("tanh", tanh(x), 2 / (1 + exp(-2 * x)) - 1)
    check.identity("σ is max(x, 0)", function_of(relu), Piecewise.identity().maximum(0))
    check.identity("σ∘σ = σ", function_of(relu_twice), function_of(relu))
    check.identity("σ(x) − σ(−x) = x", function_of(difference), x)


@claim(
    "LK-Act/as-printed", "After Lemma 1: σ(x) − σ(−x) = σ(x).", expect="refuted", erratum="E18", kind="typo"
)
def equated_to_relu(check):
    check.verdict("distance", error(difference, relu, (-1, 1), at_most=0))
