"""Inequalities that contradict each other whatever the network computes, as those against a tautology do."""

from collections.abc import Callable, Sequence

import numpy as np
from flint import fmpq

from exactnn.branching.exact_lp import Exact, Simplex, Vertex, zeros
from exactnn.branching.proof import Leaf, Number, Proof, trees_of
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Polytope
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.job import Job

MAX_ROWS = 64  # that are left to a linear program


def contradiction(rows: Sequence[Inequality], job: Job) -> dict[int, Number] | None:
    """Multipliers under which the rows add up to a false comparison of numbers, if any are found."""
    kept = _opposed(rows)
    if not 0 < len(kept) <= MAX_ROWS:
        return None
    variables = sorted({index for k in kept for index, _ in rows[k].terms})
    table, constants = tabulated([rows[k] for k in kept], variables)
    # The largest margin of all rows; and if that is 0, of the strict ones alone.
    point, duals = widest_margin(table, constants, [True] * len(kept), job.check_time)
    if point[-1] == 0:
        point, duals = widest_margin(table, constants, [rows[k].strict for k in kept], job.check_time, point)
    return None if point[-1] > 0 else {k: to_fraction(dual) for k, dual in zip(kept, duals) if dual}


def emptiness(polytope: Polytope, job: Job) -> dict[int, Number] | None:
    """The same for a polytope's constraints, if its slanted walls are the cause."""
    kept = entangled(polytope.constraints)
    found = contradiction([polytope.constraints[k] for k in kept], job)
    return found and {kept[k]: multiplier for k, multiplier in found.items()}


def proof_by_sums(multipliers: Sequence[dict[int, Number]]) -> Proof:
    """For a case in which each alternative has a contradiction, with these multipliers. It needs no unit."""
    leaves = (Leaf(number, (), (own, {})) for number, own in enumerate(multipliers))
    return Proof([], trees_of(len(multipliers), leaves))


def entangled(rows: Sequence[Inequality]) -> list[int]:
    """The rows on several variables, and the bounds on those variables."""
    variables = {index for row in rows if len(row.terms) > 1 for index, _ in row.terms}
    return [k for k, row in enumerate(rows) if row.terms and row.terms[0][0] in variables]


def tabulated(rows: Sequence[Inequality], variables: Sequence[int]) -> tuple[Exact, Exact]:
    """Their coefficients, and their constants."""
    table = zeros(len(rows), len(variables))
    for line, row in zip(table, rows):
        for index, factor in row.terms:
            line[variables.index(index)] = to_fmpq(factor)
    return table, np.array([to_fmpq(row.constant) for row in rows], object)


def widest_margin(
    table: Exact,
    constants: Exact,
    judged: Sequence[bool],
    tick: Callable[[], None],
    start: Exact | None = None,
) -> tuple[Exact, Exact]:
    """A point, followed by the largest m ≤ 1 such that the judged rows are at least m there; and the multipliers.

    Rows that are not judged stay at least 0, and need a `start` at which they are.
    """
    variables = table.shape[1]
    if start is None:
        start = zeros(variables + 1)
        start[-1] = min(fmpq(1), *constants)
    margins = np.array([fmpq(-int(is_judged)) for is_judged in judged], object)
    box = [*[(None, None)] * variables, (None, fmpq(1))]
    return Simplex(np.column_stack([table, margins]), constants, box).optimum(Vertex(start, [], []), tick)


def _opposed(rows: Sequence[Inequality]) -> list[int]:
    """A row can only take part if each of its variables has the other sign in another row that does."""
    kept, before = list(range(len(rows))), -1
    while len(kept) != before:
        signs, before = {(index, factor > 0) for k in kept for index, factor in rows[k].terms}, len(kept)
        kept = [k for k in kept if all((index, factor < 0) in signs for index, factor in rows[k].terms)]
    return kept
