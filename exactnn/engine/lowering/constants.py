"""Ties between rows that are constant on the whole domain, as over the background of images.

Pooling compares many such rows that are equal, which no ball can show. Their exact values are computed once.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from exactnn.engine.kernel.state import ZERO
from exactnn.engine.lowering.exact_maps import PathForms
from exactnn.engine.lowering.stages import Stage, first_units
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.matrix import Indices


def tie_constants(ties: Indices, stages: Sequence[Stage], first: int) -> None:
    """Give equal candidates one name in `Program.ties`, and tie ZERO to itself in the units that are 0.

    The stages before the `first` are the chart's.
    """
    last = max(number for number, stage in enumerate(stages) if stage.groups)
    starts = first_units(stages)
    for number, rows, values in _constant_rows(stages[: last + 1], first):
        stage, own = stages[number], ties[starts[number] : starts[number + 1]]
        leaders: dict[int, int] = {}
        equal_to = np.array([leaders.setdefault(*pair) for pair in zip(values, rows.tolist())], np.int64)
        names = np.zeros(stage.width, np.int64)
        names[rows] = np.where(values == 0, ZERO, ZERO - 1 - starts[number] - equal_to)
        comparisons, candidates = stage.comparisons[0], stage.comparisons[1:].T
        own[comparisons] = np.where(names[candidates] < 0, names[candidates], own[comparisons])
        own[(names == ZERO) & stage.marks[3]] = ZERO


def _constant_rows(stages: Sequence[Stage], first: int) -> Iterator[tuple[int, Indices, Integers]]:
    """Each stage that has some, those rows, and their values over a positive denominator.

    They read only outputs that are constant too, so the sides of the other units do not matter.
    """
    forms, sides = PathForms(stages), [np.zeros(stage.width, np.int8) for stage in stages]
    varies = (forms.up_to(first - 1, np.concatenate(sides))[-1].numerators[:, 0, 1:] != 0).any(axis=1)
    for number, stage in enumerate(stages[first:], first):
        reads = varies[: stage.weights.shape[1]].astype(float)
        if (varies := stage.weights.multiplier(np.ones_like).forward(reads) != 0).all():
            return
        values = forms.up_to(number, np.concatenate(sides))[number].numerators[:, 0, 0]
        yield number, np.flatnonzero(~varies), values[~varies]
        sides[number] = _sides(stage, values)
        varies[stage.comparisons[1:, varies[stage.comparisons[0]]]] = True  # whether they win


def _sides(stage: Stage, values: Integers) -> Array:
    """At a point where the rows have these values."""
    signs = (values > 0).astype(np.int8) - (values < 0)
    sides, (rows, earlier, later) = np.where(stage.marks[4], 1, signs * stage.marks[3]), stage.comparisons
    sides[rows], sides[np.where(signs[rows] >= 0, later, earlier)] = 0, -1
    return sides.astype(np.int8)
