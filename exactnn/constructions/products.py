"""From the tent to the square, from squares to products, and from products to sums of products."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction

from exactnn.constructions.family import Carry, Family
from exactnn.constructions.layered import NOTHING, carrying, layer, split
from exactnn.constructions.parameters import (
    MAX_DEPTH,
    check_size,
    integer,
    positive,
    quarterings,
    size_or_accuracy,
)
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import power
from exactnn.typing import Number

HALF = Fraction(1, 2)

Terms = Mapping[tuple[int, ...], Fraction]  # the coefficient of each product, by the indices of its factors


def _tents(kinks: list[Fraction | int], slopes: list[int]) -> Family:
    return Family(block=lambda y: (y - kinks).apply(relu).affine([slopes]), name="sawtooth")


def _refine(tooth: Signal, total: Signal, k: int) -> tuple[Signal, Signal]:
    """Towards x − Σ h^(k)(x)/4^k on [0, 1], where the tent h needs two units and the sum is not negative."""
    rising, falling, total = layer(tooth, tooth - HALF, total)
    tooth = 2 * rising - 4 * falling
    return tooth, total - tooth / 4**k


def _halves(factors: Signal) -> tuple[Signal, Signal]:
    """|x + y|/2, |x|/2 and |y|/2, as the first teeth and the first sums of three squares."""
    left, right = split(factors, *[len(factors) // 2] * 2)
    halves = Signal.concatenate([left + right, left, right]) / 2
    above, below = layer(halves, -halves)
    return above + below, above + below


def _polarise(tooth: Signal, squares: Signal) -> Signal:
    of_sum, of_left, of_right = split(squares, *[len(squares) // 3] * 3)
    return 2 * (of_sum - of_left - of_right)


SAWTOOTH = _tents([0, HALF, 1], [2, -4, 2])
UNIT_SAWTOOTH = _tents([0, HALF], [2, -4])
SQUARE = Family(entry=lambda x: (x, x), block=_refine, exit=lambda tooth, total: total, name="square")
MULTIPLY = Family(entry=_halves, block=_refine, exit=_polarise, inputs=2, name="mul")
CHAIN = Family(
    entry=lambda x, radius: x / radius,
    block=lambda so_far, x, steps, radius: MULTIPLY.of(Signal.concatenate([so_far, x / radius]), steps),
    exit=lambda so_far, k, radius: so_far * radius ** (k + 1),
    carry=Carry(lambda x, radius: x / radius + 1, lambda lifted, radius: (lifted - 1) * radius),
    name="product",
)


def sawtooth(steps: int, unit_interval: bool = False) -> Network:
    """The tent composed with itself: 2^steps pieces on [0, 1], and 0 elsewhere.

    Parameters
    ----------
    steps : int
        How many tents, each a layer of three neurons.
    unit_interval : bool, optional
        Two neurons a layer, which is the same function up to x = 1.

    Examples
    --------
    >>> exactnn.pieces(exactnn.constructions.sawtooth(10), (0, 1)).count
    1024
    """
    return (UNIT_SAWTOOTH if unit_interval else SAWTOOTH)(integer("steps", steps, most=MAX_DEPTH - 1))


def square(steps: int | None = None, *, accuracy: Number | None = None) -> Network:
    """x² on [0, 1], interpolated at 2^steps + 1 points, with error 4^-(steps + 1).

    The size is (steps + 1, 3, 3·steps).

    Parameters
    ----------
    steps : int, optional
        How many hidden layers.
    accuracy : Number, optional
        The largest error to allow, in place of steps.

    Examples
    --------
    >>> exactnn.error(exactnn.constructions.square(3), "x^2", (0, 1)).exact
    Fraction(1, 256)
    """
    if allowed := size_or_accuracy(accuracy, steps=steps):
        steps = quarterings(1 / (4 * allowed))
        check_size(depth=steps + 1)
    return SQUARE(integer("steps", steps, 0, MAX_DEPTH - 1))


def product(
    steps: int | None = None, *, accuracy: Number | None = None, factors: int = 2, radius: Number = 1
) -> Network:
    """The product of the inputs on [−radius, radius]^factors, exact where one of them is 0.

    The error is at most (factors − 1)·radius^factors/4^steps. Two factors take the size
    (steps + 2, 9, 9·steps + 6).

    Parameters
    ----------
    steps : int, optional
        The layers of each square.
    accuracy : Number, optional
        The largest error to allow, in place of steps.
    factors : int, optional
        How many inputs.
    radius : Number, optional
        The largest size of an input.

    Examples
    --------
    >>> exactnn.constructions.product(accuracy="1e-3")(["1/2", "-1/2"])
    (Fraction(-1, 4),)
    """
    count, scale = integer("factors", factors, 2, MAX_DEPTH), positive("radius", radius)
    if allowed := size_or_accuracy(accuracy, steps=steps):
        steps = steps_for(count, allowed / power(scale, count))
    steps = integer("steps", steps)
    check_size((count - 1) * (steps + 1) + 1, (count - 1) * (9 * steps + 6 + count * (steps + 1) * HALF))
    return CHAIN(count - 1, steps=steps, radius=scale)


def steps_for(factors: int, accuracy: Fraction) -> int:
    """Each multiplication of numbers in [−1, 1] adds at most 4^-steps to the error."""
    return max(1, quarterings((factors - 1) / accuracy))


def multiply(left: Signal, right: Signal, steps: int, carried: Signal = NOTHING) -> tuple[Signal, Signal]:
    """left·right entry by entry, for entries in [−1, 1], in steps + 1 layers that also carry values ≥ 0.

    The result interpolates the product on a grid of triangles, so it stays in [−1, 1], or in [0, 1]
    if the factors do. It is at most 4^-steps below the product, and never above.
    """
    factors = Signal.input(2 * len(left))
    return carrying(Network(factors, MULTIPLY.of(factors, steps)), Signal.concatenate([left, right]), carried)


def sums_of_products(factors: Signal, sums: Sequence[Terms], steps: int) -> Signal:
    """One output for each sum. All factors lie in [−1, 1].

    Each product is a chain of multiplications from the left, and chains share their beginnings.
    Factors that wait for their turn and sums that are begun travel along, lifted above 0.
    """
    held = {index: index for index in range(len(factors))}
    places: dict[tuple[int, ...], int] = {(index,): index for index in held}
    products, lifts = factors, [sum(map(abs, terms.values())) for terms in sums]
    total = _weighted(products, places, sums) + [terms.get((), 0) for terms in sums]
    for chains, waiting in _stages(sums, steps):
        begun = any(matrix.nonzeros for matrix in (total.bias, *total.weights.values()))
        carried = [(factors + 1)[[held[i] for i in waiting]] if waiting else NOTHING]
        carried.append(total + lifts if begun else NOTHING)
        left, right = products[[places[c[:-1]] for c in chains]], factors[[held[c[-1]] for c in chains]]
        products, arrived = multiply(left, right, steps, Signal.concatenate(carried))
        factors, total = split(arrived, *map(len, carried))
        factors = factors - 1 if waiting else NOTHING
        held = {index: place for place, index in enumerate(waiting)}
        places = {chain: place for place, chain in enumerate(chains)}
        total = _weighted(products, places, sums) + (total - lifts if begun else 0)
    return total


def _stages(sums: Sequence[Terms], steps: int) -> list[tuple[list[tuple[int, ...]], list[int]]]:
    """For each round of multiplications: the chains that it makes, and the factors that later rounds need."""
    chains = {chain for terms in sums for chain in terms}
    longest = max(map(len, chains), default=0)
    check_size(depth=(longest - 1) * (steps + 1) + 1)
    stages, neurons = [], 0
    for length in range(2, longest + 1):
        made = sorted({chain[:length] for chain in chains if len(chain) >= length})
        waiting = sorted({index for chain in chains for index in chain[length:]})
        neurons += len(made) * (9 * steps + 6) + (len(waiting) + len(sums)) * (steps + 1)
        check_size(neurons=neurons)
        stages.append((made, waiting))
    return stages


def _weighted(products: Signal, places: Mapping[tuple[int, ...], int], sums: Sequence[Terms]) -> Signal:
    """The terms whose products are at hand."""
    entries = [
        (row, places[chain], coefficient)
        for row, terms in enumerate(sums)
        for chain, coefficient in terms.items()
        if chain in places
    ]
    if not entries:
        return Signal.constant([0] * len(sums))
    return products.affine(Matrix.sparse((len(sums), len(products)), *zip(*entries)))
