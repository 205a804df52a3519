"""The maximum of five numbers, with one hidden layer fewer than a tournament needs."""

from functools import reduce
from operator import add

from exactnn.constructions.layered import layer
from exactnn.network.graph import Network
from exactnn.network.signal import Signal

Form = tuple[int, ...]  # the sum of the inputs at these positions


def max_of_five() -> Network:
    """The maximum of five numbers in two hidden layers, after Bakaev, Brunck, Hertrich, Stade and Yehudayoff.

    Twice the maximum is a signed sum of nine terms max(A, B), where A and B are sums of maxima of two.

    Examples
    --------
    >>> exactnn.constructions.max_of_five()([3, 1, 4, 1, 5])
    (Fraction(5, 1),)
    """
    top, halves = (4, 4), ((0, 1), (2, 3))
    terms: list[tuple[int, tuple[Form, Form], list[tuple[Form, Form]]]] = [(1, (top, top), [halves])]
    for own, other in (halves, halves[::-1]):
        terms += [(1, (top, own), [((min(i, j),), (max(i, j),)) for j in other]) for i in own]
    terms += [(-1, (top, (i, j)), [halves]) for i in halves[0] for j in halves[1]]
    pairs = sorted({pair for _, a, b in terms for pair in (a, *b) if pair[0] != pair[1]})

    x = Signal.input(5)
    plus, minus, *gains = layer(x, -x, *(x[list(b)].sum() - x[list(a)].sum() for a, b in pairs))

    def larger(pair: tuple[Form, Form]) -> Signal:
        return (plus - minus)[list(pair[0])].sum() + dict(zip(pairs, gains)).get(pair, 0)

    base = reduce(add, (sign * larger(a) for sign, a, _ in terms))
    up, down, *rises = layer(base, -base, *(reduce(add, map(larger, b)) - larger(a) for _, a, b in terms))
    return Network(x, sum((sign * rise for (sign, *_), rise in zip(terms, rises)), up - down) / 2)
