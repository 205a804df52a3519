"""The derivatives of cells by the network's inputs, going backward: one transposed product for each stage."""

from collections.abc import Iterator

import numpy as np

from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.stages import Stage, first_units
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers


@np.errstate(all="ignore")
def jacobians(plan: Plan, sides: Array, outputs: int) -> Array:
    """[cell, output, input] for the first outputs, in doubles and without a bound on their error."""
    rows = np.eye(outputs, plan.stages[-1].width)
    for stage, lines in _backward(plan, sides):
        if lines is not None:
            rows = rows * stage.float_rules[:, :, 0].ravel()[lines][:, None]
        rows = stage.weights.backward(rows)
    return np.broadcast_to(rows, (len(sides), *rows.shape[-2:]))


def exact_jacobians(plan: Plan, sides: Array) -> tuple[Integers, int]:
    """[cell, output, input], over one denominator."""
    rows: Integers = np.identity(plan.stages[-1].width, int).astype(object)
    denominator = 1
    for stage, lines in _backward(plan, sides):
        if lines is not None:
            rows = rows * stage.integer_rules.table[lines, 0][:, None]
            denominator *= stage.integer_rules.denominator
        products, scale = stage.weights.T.exact_times(rows.reshape(-1, rows.shape[-1]))
        rows, denominator = products.reshape(*rows.shape[:-1], -1), denominator * scale
    return np.broadcast_to(rows, (len(sides), *rows.shape[-2:])), denominator


def _backward(plan: Plan, sides: Array) -> Iterator[tuple[Stage, Array | None]]:
    """The network's stages from the last, each hidden one with [cell, row]: 3 · rule + side + 1."""
    firsts = first_units(plan.stages)[len(plan.chart.stages) : -1]
    for stage, first in reversed([*zip(plan.network_stages, firsts)]):
        lines = 3 * stage.rule_of + sides[:, first : first + stage.width] + 1
        yield stage, None if stage is plan.stages[-1] else lines
