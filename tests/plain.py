"""A slow, obvious and all-exact enumerator of activation regions, to test the engine against.

It shares no idea with the engine: a region is a list of strict inequalities, and Fourier-Motzkin
elimination says whether they have a solution. A form is a tuple (constant, coefficients...).
"""

import math
from fractions import Fraction
from itertools import combinations, cycle

from exactnn.network.operations import Maximum


def combine(*terms):
    return tuple(sum(factor * form[k] for factor, form in terms) for k in range(len(terms[0][1])))


def feasible(forms):
    """Whether some point makes all forms positive."""
    scales = [math.lcm(*(number.denominator for number in form)) for form in forms]
    rows = {tuple(n.numerator * (scale // n.denominator) for n in form) for form, scale in zip(forms, scales)}
    for _ in forms[0][1:]:
        rising, falling = [row for row in rows if row[-1] > 0], [row for row in rows if row[-1] < 0]
        sums = [
            tuple(a * -low[-1] + b * high[-1] for a, b in zip(high, low))
            for high in rising
            for low in falling
        ]
        rows = {row[:-1] for row in [*rows, *sums] if row[-1] == 0}
    return all(constant > 0 for (constant,) in rows)


def pieces_of_activation(function, z, one):
    """Each piece as (its conditions, its output)."""
    points = function.breakpoints
    if not any(z[1:]):
        return [([], combine((function(z[0]), one)))]
    pieces = []
    for index, piece in enumerate(function.pieces):
        after = [combine((1, z), (-points[index - 1], one))] if index else []
        before = [combine((-1, z), (points[index], one))] if index < len(points) else []
        pieces.append((after + before, combine((piece.line[0], z), (piece.line[1], one))))
    return pieces


def pieces_of_maximum(arguments):
    distinct = list(dict.fromkeys(arguments))
    return [([combine((1, z), (-1, other)) for other in distinct if other != z], z) for z in distinct]


def pre_activations(node, values, one):
    rows = [combine((bias, one)) for [bias] in node.bias.tolist()]
    for parent, weights in node.weights.items():
        for row, column, weight in weights.entries():
            rows[row] = combine((1, rows[row]), (weight, values[parent][column]))
    return rows


def regions(network, constraints=()):
    """(walls, output forms) of each region of a domain of full dimension, given by forms."""
    size = network.inputs + 1
    one, *inputs = [tuple(Fraction(i == k) for k in range(size)) for i in range(size)]
    cells = [([one, *constraints], {"input": inputs})]
    for node in network.nodes[:-1]:
        cells = [part for cell in cells for part in split(node, *cell, one)]
    return [(walls, pre_activations(network.nodes[-1], values, one)) for walls, values in cells]


def split(node, walls, values, one):
    z = pre_activations(node, values, one)
    if isinstance(node.operation, Maximum):
        units = [pieces_of_maximum(z[group]) for group in node.operation.groups]
    else:
        units = [pieces_of_activation(f, row, one) for row, f in zip(z, cycle(node.operation.functions))]
    parts = [(walls, [])]
    for pieces in units:
        options = [
            [(old + new, [*done, out]) for new, out in pieces if feasible(old + new)] for old, done in parts
        ]
        # A cell that is not cut needs no new walls.
        parts = [(old if len(o) == 1 else new, out) for (old, _), o in zip(parts, options) for new, out in o]
    return [(part, values | {node.name: outputs}) for part, outputs in parts]


def linear_regions(cells):
    """How many are left when cells with one map and a common facet are merged."""
    group = list(range(len(cells)))
    for first, second in combinations(range(len(cells)), 2):
        if cells[first][1] == cells[second][1] and share_a_facet(cells[first][0], cells[second][0]):
            group = [group[first] if number == group[second] else number for number in group]
    return len(set(group))


def share_a_facet(walls, other_walls):
    """On one of the walls, all that do not vanish there can hold strictly."""
    for wall in walls:
        for k in [k for k in range(1, len(wall)) if wall[k]][:1]:
            restricted = [combine((1, form), (-form[k] / wall[k], wall)) for form in walls + other_walls]
            if feasible([form for form in restricted if any(form)]):
                return True
    return False
