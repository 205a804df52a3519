"""What depth, width, neurons and connectivity count."""

from exactnn import Piecewise, dense, function_of, info
from exactnn.ledger import claim


@claim("LK-Def1", "A network is L affine maps, with σ after all but the last. Its size is (L, W, N).")
def definition(check):
    net = dense([([[1], [-2]], [0, 1]), ([[1, -1]], ["1/2"]), ([[-3]], [1])])
    x = Piecewise.identity()
    check.identity(
        "the function", function_of(net), 1 - 3 * (x.maximum(0) - (1 - 2 * x).maximum(0) + "1/2").maximum(0)
    )
    check.equal("size", info(net).size, (3, 2, 3))
    check.equal("connectivity, without biases", info(net).connectivity, 5)


@claim("LK-Ex1", "The example with layers of 3, 3, 2 and 2 units has size (3, 3, 5) and connectivity 10.")
def example(check):
    matrices = [[1, 0, 0], [1, 0, 0], [0, 1, 1]], [[1, 0, 1], [0, 1, 0]], [[1, 0], [1, 1]]
    counted = info(dense([(matrix, [1] * len(matrix)) for matrix in matrices]))
    check.equal("size", counted.size, (3, 3, 5))
    check.equal("connectivity", counted.connectivity, 10)
