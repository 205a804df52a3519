"""The steps of a dual proof, as they are read. The file numbers variables without the constant."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..domain import Row
from ..reading import (
    Array,
    Json,
    Malformed,
    fields,
    floats,
    indices,
    integer,
    items,
    numbers,
    require,
    well_formed,
)
from .ceilings import Box, Number, as_float

LEVELS = 15  # a slope in a tightening is a multiple of its inverse
FAILURE = "The bound on variable {} does not follow.".format


class Reason(NamedTuple):
    """Multipliers, as doubles or as rationals. That of a row is not negative."""

    rows: list[Row]
    mu: Array
    units: Array
    given: Array

    @property
    def is_positive(self) -> bool:
        """Whether the sum of the rows, which is ≥ 0, is > 0."""
        return any(share > 0 and row.strict for share, row in zip(self.mu, self.rows))


@dataclass
class Goal:
    """The ceiling of sign · variable, plus the reason's rows, is at most the limit, or below it if `strict`.

    Without a reason, any rule may give the multipliers. A cut has no limit, and gets the `form` that it proves.
    """

    box: Box
    reason: Reason | None
    limit: Number | None
    failure: str = ""
    strict: bool = False
    variable: int = 0
    sign: int = 0
    form: Array = field(default_factory=lambda: np.full(1, np.nan))

    @classmethod
    def of_bound(
        cls, box: Box, side: int, variable: int, end: Number, reason: Reason | None = None
    ) -> "Goal":
        return cls(box, reason, end, FAILURE(variable - 1), False, variable, 2 * side - 1)


class Tightening(NamedTuple):
    """Bounds on several units, each from slopes, multipliers of units, and multipliers of rows and cuts of its own."""

    sides: Array
    variables: Array
    limits: Array
    free: Array
    slopes: Array
    pulled: Array
    pulls: Array
    rows: list[Row]
    cuts: tuple[Goal, ...]
    mu: Array


class Reader:
    """`units` are those that a reason means if it names none."""

    def __init__(self, inputs: int, variables: int, units: Json) -> None:
        self.inputs, self.count = inputs, variables
        self.units = self.variables(units)

    def variables(self, data: Json) -> Array:
        return np.array(indices(data, self.count - 1), np.int64) + 1

    def variable(self, data: Json) -> int:
        return int(self.variables([data])[0])

    def reason(self, data: Json, rows: Sequence[Row]) -> Reason:
        places, mu, units, given = items(data, 4)
        own = _chosen(rows, places)
        units = self.units if units is None else self.variables(units)
        mu = finite(mu, len(own))
        require((mu >= 0).all(), "A row has a negative multiplier.")
        return Reason(own, mu, units, finite(given, len(units)))

    def bounds(self, step: list[Json]) -> tuple[Array, Array, Array]:
        """Sides, variables and their ends, as in a `Box`."""
        variables = self.variables(step[1])
        lowers, uppers = (unpacked(data, len(variables)) for data in step[2:])
        is_double = not len(variables) or lowers.dtype == uppers.dtype == float
        require(is_double and ((ends := np.r_[-lowers, uppers]) > -np.inf).all(), "A bound is not a double.")
        return np.arange(2).repeat(len(variables)), np.tile(variables, 2), ends.astype(float)

    def tightening(self, step: list[Json], rows: Sequence[Row], cuts: tuple[Goal, ...]) -> Tightening:
        _, targets, limits, tilted, pushed, helped = step
        well_formed({*map(type, items(targets))} == {int}, "A tightening has no targets")
        variables, count = self.variables([max(k, ~k) for k in targets]), len(targets)
        require(variables.min() > self.inputs, "Only units can be tightened.")
        free, pulled = (self.variables(items(pair, 2)[0]) for pair in (tilted, pushed))
        slopes = _levels(tilted[1], count * len(free)).reshape(count, -1)
        pulls = doubles(pushed[1], count * len(pulled)).reshape(count, -1)
        places, used, mu = items(helped, 3)
        rows, cuts = _chosen(rows, places), cuts[len(cuts) - integer(used, 0, len(cuts) + 1) :]
        require(all(r.is_within(self.inputs) for r in rows), "A tightening needs rows on the inputs alone.")
        mu = doubles(mu, count * (len(rows) + len(cuts))).reshape(count, -1)
        require((mu >= 0).all(), "A row has a negative multiplier.")
        sides, limits = 1 * (np.array(targets) >= 0), doubles(limits, count)
        return Tightening(sides, variables, limits, free, slopes, pulled, pulls, rows, cuts, mu)


def _chosen(rows: Sequence[Row], places: Json) -> list[Row]:
    return [rows[k] for k in indices(places, len(rows))]


def unpacked(data: Json, count: int) -> Array:
    """A list of numbers; or one of the forms {"float32": base64} and {"float64": base64}."""
    if type(data) is not dict:
        return np.array(numbers(data, count), object)
    single, double = fields(data, float32=None, float64=None)
    well_formed(len(data) == 1, "A step needs one list of numbers")
    values = floats(double, 8) if single is None else floats(single, 4)
    well_formed(len(values) == count, "A list is missing, or of a wrong length")
    return values


def finite(data: Json, count: int) -> Array:
    values = unpacked(data, count)
    require(type(data) is list or np.isfinite(values).all(), "A split, a bound or a multiplier is infinite.")
    return values


def one(data: Json) -> Number:
    return finite(data, 1).tolist()[0]


def doubles(data: Json, count: int) -> Array:
    well_formed(type(data) is dict or not count, "A tightening needs packed floats")
    return finite(data, count).astype(float, copy=False)


def nearest(values: Array) -> Array:
    return np.array([*map(as_float, values)], float) if values.dtype == object else values


def _levels(data: Json, count: int) -> Array:
    """Two in a byte, the low half first."""
    try:
        halves = np.frombuffer(base64.b64decode(data, validate=True), np.uint8)
    except (ValueError, TypeError):
        raise Malformed("Some slopes are not in base64; save the evidence again.") from None
    well_formed(len(halves) == (count + 1) // 2, "A list is missing, or of a wrong length")
    return np.stack([halves & 15, halves >> 4], axis=1).ravel()[:count]
