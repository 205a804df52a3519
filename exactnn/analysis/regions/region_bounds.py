"""How many pieces and regions an architecture allows, whatever its weights."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from weakref import WeakKeyDictionary

from flint import fmpz_poly

from exactnn.network.graph import INPUT, OUTPUT, Network, Node
from exactnn.network.info import info
from exactnn.network.operations import Activation, Maximum
from exactnn.network.rectifier import is_relu
from exactnn.numbers.rational import power
from exactnn.numbers.text import count_text
from exactnn.piecewise.piecewise import Piecewise

_known: WeakKeyDictionary[Network, dict[int, dict[str, int]]] = WeakKeyDictionary()


def bounds(network: Network, dimension: int) -> dict[str, int]:
    """The upper bounds that hold for this piecewise-linear network on a convex domain of this dimension.

    All bound the activation regions. On a line they also bound the pieces, of all outputs together.
    """
    known = _known.setdefault(network, {})
    if dimension not in known:
        known[dimension] = _bounds(network, dimension)
    return dict(known[dimension])


def _bounds(network: Network, dimension: int) -> dict[str, int]:
    network.require_piecewise_linear()
    walls, ranks = Counter[int](), defaultdict[int, Counter[int]](Counter)
    units = {node.name: _units(node) for node in network.nodes}
    for node in network.nodes[:-1]:
        walls[network.levels[node.name]] += _walls(node)
        ranks[network.levels[node.name]] += units[node.name]
    # Within a cell of the earlier layers, the arguments of a layer are affine. There its n walls
    # make at most Σ_(j ≤ d) C(n, j) cells, and on a line each unit makes its own cuts once.
    zaslavsky = math.prod(sum(math.comb(n, j) for j in range(min(n, dimension) + 1)) for n in walls.values())
    sharper = {}
    if (widths := _relu_widths(network)) is not None:
        sharper["serra"] = _by_serra(widths, dimension)
    if any(isinstance(node.operation, Maximum) for node in network.nodes):
        sharper["maxout"] = math.prod(_by_ranks(layer, dimension) for layer in ranks.values())
    if dimension != 1:
        return {"zaslavsky": zaslavsky} | sharper
    found = {"lemma5": _by_lemma5(network, units)}
    size = info(network)
    if size.width and all(max(units[node.name]) <= 2 for node in network.nodes[:-1]):
        found["lemma6"] = (2 * size.width) ** size.depth
    return found | {"product": math.prod(_by_ranks(layer, 1) for layer in ranks.values())} | sharper


def max_pieces(width: int, depth: int) -> int:
    """Along any line, for ReLU networks with at most `depth` affine maps and `width` units per layer."""
    return int(power(Fraction(width + 1), depth - 1))


def _relu_widths(network: Network) -> list[int] | None:
    """Of the hidden layers, if each has only ReLUs and reads only the one before. The output may read any."""
    widths, levels = Counter[int](), network.levels
    for node in network.nodes[:-1]:
        is_next = all(levels[parent] == levels[node.name] - 1 for parent in node.weights)
        if not (is_next and node.operation and is_relu(node.operation)):
            return None
        widths[levels[node.name]] += node.size
    return [widths[level] for level in sorted(widths)] or None


def _by_serra(widths: list[int], dimension: int) -> int:
    """Serra, Tjandraatmadja and Ramalingam, Bounding and Counting Linear Regions of Deep Neural Networks.

    On a cell whose image has d dimensions, n units make at most Σ_(j ≤ d) C(n, j) cells. At most C(n, j) of
    them have j units off, and the images of those have at most n − j dimensions.
    """
    cells = Counter({dimension: 1})  # by the dimension of their images
    for width in widths:
        before, cells = cells, Counter()
        ways = [math.comb(width, off) for off in range(min(max(before), width) + 1)]
        for rank, count in before.items():
            for off, way in enumerate(ways[: rank + 1]):
                cells[min(rank, width - off)] += count * way
    return sum(cells.values())


def _by_ranks(layer: Counter[int], dimension: int) -> int:
    """Montúfar, Ren and Zhang, Sharp bounds for the number of regions of maxout networks: for one layer.

    It is the sum, over all sets of at most d units, of Π (rank − 1). A unit of one argument with k pieces has
    the regions of a maximum of rank k.
    """
    sums = fmpz_poly([1])
    for rank, count in layer.items():
        sums = sums.mul_low(fmpz_poly([1, rank - 1]).pow_trunc(count, dimension + 1), dimension + 1)
    return int(sums(1))


def _by_lemma5(network: Network, units: dict[str, Counter[int]]) -> int:
    """With s and t pieces, a sum has at most s + t, and a composite at most s · t."""
    together = {INPUT: 0}  # per node, the sum over its units; an affine term adds nothing to a sum
    for node in network.nodes:
        argument = max(1, sum(together[parent] for parent in node.weights))
        together[node.name] = argument * (sum(t * count for t, count in units[node.name].items()) or 1)
    return together[OUTPUT]


def _units(node: Node) -> Counter[int]:
    """How many units have how many pieces along a line in their arguments."""
    if isinstance(node.operation, Maximum):
        return Counter(node.operation.sizes)
    counts = Counter[int]()
    for function, units in _functions(node):
        # Where a unit jumps, the point itself may become a piece: H(z) + H(−z) has three.
        counts[1 + len(function.breakpoints) * (1 if function.is_continuous else 2)] += units
    return counts


def _walls(node: Node) -> int:
    if isinstance(node.operation, Maximum):
        return sum(math.comb(size, 2) for size in node.operation.sizes)
    return sum(len(function.breakpoints) * units for function, units in _functions(node))


def _functions(node: Node) -> list[tuple[Piecewise, int]]:
    functions = node.operation.functions if isinstance(node.operation, Activation) else ()
    counts = Counter(functions).items()
    return [(f, count * node.size // len(functions)) for f, count in counts if isinstance(f, Piecewise)]


_BOUND_NAMES = {
    "lemma5": "Lemma 5",
    "lemma6": "Lemma 6",
    "product": "the product bound",
    "zaslavsky": "Zaslavsky",
    "serra": "Serra, Tjandraatmadja and Ramalingam",
    "maxout": "Montúfar, Ren and Zhang",
}


def bounds_line(bounds: dict[str, int], exact: bool, parts: int) -> list[str]:
    """On a union, the count is a sum over the parts, and may exceed them."""
    texts = ", ".join(f"{count_text(bound, exact)} by {_BOUND_NAMES[name]}" for name, bound in bounds.items())
    return [f"Bounds for this architecture{', on each part' * (parts > 1)}: {texts}."] if bounds else []
