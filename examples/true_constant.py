"""The true constant of a construction.

Suppose that a draft multiplies on [0, 1]² by xy = 2((x + y)/2)² − x²/2 − y²/2, and squares with m tents.
Each square is off by at most 4^-m/4, so the triangle inequality gives the error C·4^-m with C = 3/4.
This prints the least C for each m.
"""

from exactnn import Network, Signal, activations, error

x = Signal.input(2)
tooth = squares = x.affine([["1/2", "1/2"], [1, 0], [0, 1]])
for m in range(1, 5):
    tooth = 2 * tooth.apply(activations.relu) - 4 * (tooth - "1/2").apply(activations.relu)
    squares -= tooth / 4**m
    product = Network(x, squares.affine([[2, "-1/2", "-1/2"]]))
    print(m, error(product, "x0*x1", (0, 1)).exact * 4**m)
