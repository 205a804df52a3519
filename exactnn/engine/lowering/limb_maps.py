"""The exact maps of many cells on BLAS. Numerators stay in limbs from the first stage to the last.

A number is Σ limbs[k] · 2^(BITS · k). Between stages no limb exceeds 2^BITS in size, so a sum of up to MAX_TERMS
products of two is an integer that a double holds, in any order. Only the forms that are asked for become Python ints.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from exactnn.engine.lowering.stages import Stage
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.limbs import BITS, MAX_TERMS, limb_count, limbs_of
from exactnn.numbers.structured import Structured

_MAX_TABLE = 2**18  # entries of a stage's weights, written out
_MAX_WEIGHT_BITS = 256  # of a stage's denominators
_SHORT_BITS = 62  # of all denominators together, up to which machine integers serve
_NARROW = 4  # rows, up to which a product with a stage does not repay the conversions
_CARRIES = 3  # limbs, for such a sum and its sign


class _Step(NamedTuple):
    """A stage over the denominator of its forms."""

    weights: Array  # [limb, column, row]
    bias: Array  # [limb, row]
    incoming: int  # the denominator of the stage before
    denominator: int


_steps: WeakKeyDictionary[Stage, _Step] = WeakKeyDictionary()


def suits_limbs(stages: Sequence[Stage]) -> bool:
    """Small layers with long numbers, whose units pass on z, −z or 0."""
    if any(isinstance(s.weights, Structured) or math.prod(s.weights.shape) > _MAX_TABLE for s in stages):
        return False
    rules = [line for stage in stages for rule in stage.rules for line in rule.lines]
    bits = [stage.integer_weights.denominator.bit_length() - 1 for stage in stages]
    is_plain = all(slope in (-1, 0, 1) and not offset for slope, offset in rules)
    in_products = sum(own for own, stage in zip(bits, stages) if stage.width > _NARROW)
    return is_plain and max(bits) <= _MAX_WEIGHT_BITS and in_products > _SHORT_BITS


class LimbForms(NamedTuple):
    limbs: Array  # [limb, map, coordinate, row]
    denominator: int

    @classmethod
    def coordinates(cls, size: int) -> "LimbForms":
        return cls(np.identity(size)[None, None], 1)

    def advanced(self, before: Stage, stage: Stage, maps: Array, sides: Array) -> "LimbForms":
        """The next stage's forms from these of the maps, with sides[map, row]."""
        weights, bias, _, denominator = _step(stage, self.denominator)
        count, used, size = len(self.limbs), weights.shape[1], self.limbs.shape[2]
        slopes = before.float_rules[:, :, 0].ravel()[3 * before.rule_of[:used] + sides[:, :used] + 1]
        outputs = self.limbs[..., :used].take(maps, axis=1)
        outputs *= slopes[:, None]
        total = np.zeros((max(count + len(weights), len(bias)) + _CARRIES, len(maps), size, stage.width))
        total[: len(bias), :, 0] = bias[:, None]
        for place, table in enumerate(weights):
            products = outputs.reshape(-1, used) @ table
            total[place : place + count] += products.reshape(count, *total.shape[1:])
            if (place + 2) * used >= MAX_TERMS // 2:
                _carry(total)
        _carry(total)
        while len(total) > 1 and not total[-1].any():
            total = total[:-1]
        return LimbForms(total, denominator)

    def rows(self, maps: Array, rows: Array) -> Integers:
        """[…, coordinate] of these rows of these maps."""
        chosen = self.limbs[:, maps, :, rows].astype(np.int64)  # […, limb, coordinate]
        limbs = np.concatenate([np.moveaxis(chosen, -2, 0), np.zeros_like(chosen[None, ..., 0, :])])
        for place in range(len(limbs) - 1):
            limbs[place + 1] += limbs[place] >> BITS
        data, size = np.moveaxis(limbs.astype("<u2"), 0, -1).tobytes(), 2 * len(limbs)
        values = [
            int.from_bytes(data[k : k + size], "little", signed=True) for k in range(0, len(data), size)
        ]
        return np.fromiter(values, object, len(values)).reshape(limbs.shape[1:])


def _carry(total: Array) -> None:
    """To the nearest multiple, so that small numbers of either sign leave the top limbs 0."""
    for low, high in pairwise(total):
        carried = np.rint(low * 2.0**-BITS)
        high += carried
        carried *= 2.0**BITS
        low -= carried


def _step(stage: Stage, incoming: int) -> _Step:
    """The last one is kept, since a network may meet thousands of domains."""
    step = _steps.get(stage)
    if step is None or step.incoming != incoming:
        weights, bias = stage.integer_weights, stage.integer_bias
        denominator = math.lcm(incoming * weights.denominator, bias.denominator)
        tables = (
            weights.table.T * (denominator // (incoming * weights.denominator)),
            bias.table[:, 0] * (denominator // bias.denominator),
        )
        table, column = (np.array([*limbs_of(own, limb_count(own))]) for own in tables)
        step = _steps[stage] = _Step(table, column, incoming, denominator)
    return step
