"""The exact affine maps of cells, from the sides of their units."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from exactnn.engine.lowering.limb_maps import LimbForms, suits_limbs
from exactnn.engine.lowering.stages import Stage, first_units
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers, to_flint
from exactnn.numbers.structured import Structured

_MANY = 16  # cells
_MANY_FOR_LIMBS = 32


class Forms(NamedTuple):
    """numerators[row, cell, coordinate] / denominator."""

    numerators: Integers
    denominator: int

    def rows(self, cells: Array, rows: Array) -> Integers:
        """[…, coordinate] of these rows of these cells."""
        return self.numerators[rows, cells].astype(object, copy=False)


def stage_forms(stages: Sequence[Stage], sides: Array, prime: int = 0) -> Iterator[tuple[Forms, Array]]:
    """For many cells, stage by stage: the distinct maps, and which of them each cell has.

    Neighbours in the list share a map for as long as their sides agree. With a prime, maps are its residues.
    """
    forms = _coordinates(stages[0])
    yield forms, np.zeros(len(sides), np.int64)
    for before, stage, maps, own, owner in _branchings(stages, sides):
        forms = _advance(before, stage, Forms(forms.numerators[:, maps], forms.denominator), own)
        if prime:
            forms = Forms(forms.numerators % prime * pow(forms.denominator, -1, prime) % prime, 1)
        yield forms, owner


def _branchings(stages: Sequence[Stage], sides: Array) -> Iterator[tuple[Stage, Stage, Array, Array, Array]]:
    """For each two stages: the map that each new one comes from, its sides in the first, and each cell's new map."""
    first, owner, differs = 0, np.zeros(len(sides), np.int64), np.arange(len(sides)) == 0
    for before, stage in pairwise(stages):
        own = sides[:, first : first + before.width]
        differs[1:] |= (own[1:] != own[:-1]).any(axis=1)
        maps, owner, first = owner[differs], np.cumsum(differs) - 1, first + before.width
        yield before, stage, maps, own[differs], owner


def _limb_forms(stages: Sequence[Stage], sides: Array) -> Iterator[tuple[LimbForms, Array]]:
    """As `stage_forms`."""
    forms = LimbForms.coordinates(stages[0].width)
    yield forms, np.zeros(len(sides), np.int64)
    for before, stage, maps, own, owner in _branchings(stages, sides):
        forms = forms.advanced(before, stage, maps, own)
        yield forms, owner


def output_forms(stages: Sequence[Stage], sides: Array, prime: int = 0) -> Forms:
    distinct, copy_of = _distinct_rows(_without_dead_sides(stages, sides))
    if not prime:
        numerators, denominator = walls_and_outputs(stages, distinct, copy_of[:0], copy_of[:0])[1]
        return Forms(numerators[:, copy_of], denominator)
    [(forms, owner)] = deque(stage_forms(stages, distinct, prime), maxlen=1)
    return Forms(forms.numerators.astype(object)[:, owner[copy_of]], forms.denominator)


def _distinct_rows(table: Array) -> tuple[Array, Array]:
    """Sorted, so that rows with a common start are neighbours; and which of them each given row is."""
    _, chosen, copy_of = np.unique(as_keys(table), return_index=True, return_inverse=True)
    return table[chosen], copy_of


def as_keys(table: Array) -> Array:
    """Rows of bytes as single values that sort and compare."""
    return np.ascontiguousarray(table).view(f"V{table.shape[1]}")[:, 0]


def walls_and_outputs(
    stages: Sequence[Stage], sides: Array, cells: Array, units: Array
) -> tuple[Integers, Forms]:
    """In one pass: the numerators of the form of each unit in the cell beside it, and the maps of all cells."""
    walls, first = np.zeros((len(units), stages[0].width), object), 0
    order, in_limbs = np.argsort(units), len(sides) >= _MANY_FOR_LIMBS and suits_limbs(stages)
    found: Iterator[tuple[Forms | LimbForms, Array]] = stage_forms(stages, sides)
    if in_limbs:
        found = _limb_forms(stages, sides)
    forms: Forms | LimbForms
    for stage, (forms, owner) in zip(stages, found):
        here = order[slice(*np.searchsorted(units, [first, first + stage.width], sorter=order))]
        count = stage.width
        wanted, copy_of = np.unique(owner[cells[here]] * count + units[here] - first, return_inverse=True)
        walls[here], first = forms.rows(*np.divmod(wanted, count))[copy_of], first + count
    numerators = forms.rows(np.arange(owner.max(initial=-1) + 1), np.arange(stages[-1].width)[:, None])
    common = math.gcd(forms.denominator, *numerators.ravel().tolist()) if in_limbs else 1
    numerators = numerators // common if common > 1 else numerators
    return walls, Forms(numerators[:, owner], forms.denominator // common)


def intersections(forms: Integers, owners: Array, count: int) -> Integers:
    """For each of so many owners, which ascend, a vector on all its forms, with no negative first entry.

    Their rank is one less than their width. A basis of the space loses a vector to each independent one, by
    Bareiss's fraction-free elimination.
    """
    rank, size = int(np.bincount(owners, minlength=1).max()), forms.shape[1]
    walls = np.zeros((count, rank, size), object)
    walls[owners, np.arange(len(owners)) - np.searchsorted(owners, owners)] = forms
    if rank == size - 1 <= 3:
        vectors = cross_products(walls)
        vectors[vectors[:, 0] < 0] *= -1
        return vectors
    basis, every = np.tile(np.identity(size, int).astype(object), (count, 1, 1)), np.arange(count)
    previous = np.ones(count, object)
    for wall in walls.transpose(1, 0, 2):
        values = (basis * wall[:, None, :]).sum(axis=2)
        chosen = (values != 0).argmax(axis=1)
        pivot = np.where(values[every, chosen] != 0, values[every, chosen], previous)
        basis = pivot[:, None, None] * basis - values[:, :, None] * basis[every, chosen][:, None, :]
        basis, previous = basis // previous[:, None, None], pivot
    vectors = basis.sum(axis=1)
    vectors[vectors[:, 0] < 0] *= -1
    return vectors


def cross_products(walls: Integers) -> Integers:
    """For each walls[i], which has one column more than rows: the cofactors of a further row on top of it."""
    count, rank, size = walls.shape
    minors: dict[tuple[int, ...], Integers]
    minors = {(c,): walls[:, -1, c] for c in range(size)} if rank else {(): np.ones(count, object)}
    for taken in range(2, rank + 1):  # Laplace's expansion, from the last row up
        smaller, minors = minors, {}
        for own in combinations(range(size), taken):
            terms = [walls[:, -taken, c] * smaller[own[:k] + own[k + 1 :]] for k, c in enumerate(own)]
            minors[own] = reduce(lambda rest, term: term - rest, reversed(terms))
    return np.column_stack([-minor if k % 2 else minor for k, minor in enumerate(reversed(minors.values()))])


class PathForms:
    """The maps of every stage for one cell. What the previous cell shares with it is kept."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages, self._firsts = stages, first_units(stages)
        self._is_choice = np.concatenate([stage.is_candidate for stage in stages])
        self._known = (np.zeros(0, np.int8), [_coordinates(stages[0])])

    def up_to(self, layer: int, sides: Array) -> list[Forms]:
        firsts, (old_sides, forms) = self._firsts, self._known
        changed = np.flatnonzero(old_sides != sides[: len(old_sides)])
        forms = forms[: np.searchsorted(firsts, changed[0], "right")] if len(changed) else forms[:]
        for index in range(len(forms), layer + 1):
            own = sides[None, firsts[index - 1] : firsts[index]]
            forms.append(_advance(self._stages[index - 1], self._stages[index], forms[-1], own))
        self._known = (sides[: firsts[len(forms) - 1]].copy(), forms)
        return forms

    def walls(self, forms: list[Forms], path: Array) -> Integers:
        """The form of each decision ±(unit + 1), with the sign that is positive inside the cell."""
        layers = np.searchsorted(self._firsts, np.abs(path) - 1, "right") - 1
        rows = np.abs(path) - 1 - self._firsts[layers]
        walls = np.array(
            [forms[layer].numerators[row, 0] for layer, row in zip(layers.tolist(), rows.tolist())]
        )
        walls[path < 0] *= -1
        walls[self._is_choice[np.abs(path) - 1]] = 0
        return walls


def generator(walls: Integers, tight: Array, gauge: int) -> Integers:
    """The primitive integer vector on the tight ones among a cell's walls, inside the others.

    The first walls are the coordinates. A `gauge` of ±k marks the end of a line with that sign in coordinate k.
    """
    size = walls.shape[1]
    kernel, nullity = to_flint(walls[tight]).nullspace()
    if nullity != 1:
        raise AssertionError("The walls of a vertex must meet in one ray.")
    vector = np.array([int(kernel[k, 0]) for k in range(size)], object)
    inside = vector[abs(gauge)] * (gauge or 1) or sum(walls[size:] @ vector)
    return vector // (math.gcd(*vector) * (1 if inside > 0 else -1))


def _coordinates(stage: Stage) -> Forms:
    return Forms(np.identity(stage.width, int).astype(object)[:, None, :], 1)


def passing_rows(stages: Sequence[Stage], sides: Array) -> Array:
    """[cell, stage]: how many rows pass on more than a constant. A stage without any is silent."""
    slopes = np.concatenate(
        [stage.integer_rules.table[:, 0].reshape(-1, 3)[stage.rule_of] != 0 for stage in stages]
    )
    passing = np.where(sides > 0, slopes[:, 2], np.where(sides < 0, slopes[:, 0], slopes[:, 1]))
    return np.add.reduceat(passing, first_units(stages[:-1]), axis=1, dtype=np.int64)


def last_silent(passing: Array) -> Array:
    """For each row of counts, its last silent stage; or 0."""
    return ((passing == 0) * np.arange(passing.shape[1])).max(axis=1, initial=0)


def _without_dead_sides(stages: Sequence[Stage], sides: Array) -> Array:
    """Before a silent stage the sides do not matter. Setting them to 0 makes such cells alike."""
    first_live = first_units(stages)[last_silent(passing_rows(stages, sides)), None]
    return np.where(np.arange(sides.shape[1]) < first_live, np.int8(0), sides)


def _fits_machine_integers(before: Stage, stage: Stage, forms: Forms) -> bool:
    if isinstance(stage.weights, Structured):
        return False
    weights, bias, rules = stage.integer_weights, stage.integer_bias, before.integer_rules
    below = forms.denominator * rules.denominator * weights.denominator
    if (denominator := math.lcm(below, bias.denominator)) >= 2**62:
        return False
    largest = max(int(np.abs(forms.numerators).max()), forms.denominator)
    products = largest * rules.reach * weights.reach * (denominator // below)
    return products + bias.reach * (denominator // bias.denominator) < 2**62


def _advance(before: Stage, stage: Stage, forms: Forms, sides: Array) -> Forms:
    """From the rows of one stage, and their sides[cell, row], to the rows of the next.

    Many short numerators are machine integers, as long as a bound on the results shows that they fit.
    """
    bias, rules = stage.integer_bias, before.integer_rules
    used, (_, cells, size) = stage.weights.shape[1], forms.numerators.shape
    kind: type = np.int64 if cells >= _MANY and _fits_machine_integers(before, stage, forms) else object
    lines = 3 * before.rule_of[:used, None] + sides.T[:used] + 1
    table: Array = rules.table.astype(kind)
    outputs = table[lines, :1] * forms.numerators[:used].astype(kind, copy=False)
    if table[:, 1].any():
        outputs[:, :, 0] += table[lines, 1] * forms.denominator
    if isinstance(stage.weights, Structured) or (kind is object and cells >= _MANY_FOR_LIMBS):
        rows, scale = stage.weights.exact_times(outputs.reshape(used, -1).T)
        rows = rows.T.reshape(-1, cells, size)
    else:
        rows = stage.integer_weights.times(outputs.reshape(used, -1)).reshape(-1, cells, size)
        scale = stage.integer_weights.denominator
    below = forms.denominator * rules.denominator * scale
    denominator = math.lcm(below, bias.denominator)
    if denominator != below:
        rows *= denominator // below
    rows[bias.matrix.rows, :, 0] += bias.values.astype(kind)[:, None] * (denominator // bias.denominator)
    common = math.gcd(
        denominator, *(rows.ravel().tolist() if kind is object else [int(np.gcd.reduce(rows, None))])
    )
    return Forms(rows // common, denominator // common) if common > 1 else Forms(rows, denominator)
