"""Dual proofs, for any number of inputs: bounds on variables, each justified by a ceiling."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import compress, groupby, islice

import numpy as np
from flint import fmpq

from ..domain import Part, Row
from ..evidence import Obligation
from ..reading import Invalid, Json, fields, floats, indices, integer, items, numbers, require, well_formed
from ..rewriting import Rewritten, combined
from .ceilings import Box, Goal, Number, as_exact, as_float, exactly, in_doubles

_BATCH, _DEEP = 128, 8

Leaf = Callable[[Box, Json], None]  # judges a step ["leaf", …], which another kind of claim defines


def dual_obligations(
    network: Rewritten, part: Part, excluded: list[tuple[Row, ...]], proof: Json, leaf: Leaf | None = None
) -> Iterator[Obligation]:
    """That no point of the part satisfies any of the alternatives."""
    shared, trees, _ = fields(proof, "shared", "trees", merged=False)
    require(part.corners is None, "A dual proof cannot be about a segment or a triangle.")
    require(not network.jumps, "The network jumps, so a dual proof does not apply.")
    require(len(items(trees)) == len(excluded), "An alternative has no tree, or a tree no alternative.")
    box = Box(np.full((2, network.variables), np.inf), {})
    for variable, ends in enumerate([(fmpq(1), fmpq(1)), *part.bounds()]):
        for side, end in ((side, end) for side, end in enumerate(ends) if end is not None):
            box.rationals[side, variable] = value = end * (2 * side - 1)
            box.ends[side, variable] = as_float(value)
    steps = _Steps(network, part.rows)
    for start in range(0, len(items(shared)), _BATCH):
        yield partial(steps.check_shared, box, chunk := shared[start : start + _BATCH])
        box = reduce(lambda box, step: steps.tightened(box, step)[0], chunk, box)
    for rows, tree in zip(excluded, trees):
        yield partial(_Steps(network, [*part.rows, *rows], leaf).check, box, items(tree))


@np.errstate(all="ignore")
def _check(network: Rewritten, goals: Iterable[Goal]) -> None:
    """What doubles leave open is exact."""
    for goal in _unmet(network, _unmet(network, goals, False), True):
        defaults = (False, True)[goal.given is not None :]
        require(any(exactly(network, goal, default) for default in defaults), goal.failure)


def _unmet(network: Rewritten, goals: Iterable[Goal], default: bool) -> Iterator[Goal]:
    """A batch starts at one layer; or at any deep ones, so that these share their long way back."""
    starts = [layer.units.start for layer in network.layers[:_DEEP]]
    for (_, applies), group in groupby(goals, lambda g: (bisect(starts, g.last), default or g.given is None)):
        while batch := [*islice(group, 1 + min(_BATCH, 2**20 // network.variables))]:
            yield from compress(batch, ~in_doubles(network, batch, default)) if applies else batch


class _Steps:
    """The file numbers variables without the constant."""

    def __init__(self, network: Rewritten, rows: Sequence[Row], leaf: Leaf | None = None) -> None:
        self.network, self.rows, self.leaf = network, rows, leaf
        self.arguments = [{k: fmpq(1)} for k in range(network.inputs + 1)]
        self.arguments += (form for layer in network.layers for form in layer.forms)

    def check_shared(self, box: Box, steps: list[Json]) -> None:
        goals: list[Goal] = []
        for step in steps:
            box, more = self.tightened(box, step)
            goals += more
        _check(self.network, goals)

    def check(self, root: Box, tree: list[Json]) -> None:
        _check(self.network, self._goals(root, tree))

    def _goals(self, root: Box, tree: list[Json]) -> Iterator[Goal]:
        pending = [root]
        for number, step in enumerate(tree):
            require(pending, "A tree goes on after its last leaf.")
            box = pending.pop()
            match step:
                case ["split", variable, at]:
                    [variable], [at] = self._variables([variable]), _finite(at, 1)
                    for side, value in enumerate((-at, at)):
                        is_tighter = (end := box.end(side, variable)) is None or as_exact(value) < end
                        pending.append(box.changed(side, variable, value) if is_tighter else box)
                case ["close", reason]:
                    form, given, is_positive = self._reason(reason)
                    yield Goal(
                        box, form, given, 0.0, not is_positive, f"The leaf at step {number} does not close."
                    )
                case ["leaf", *_] if self.leaf:
                    self.leaf(box, step)
                case _:
                    box, goals = self.tightened(box, step)
                    pending.append(box)
                    yield from goals
        require(not pending, "A branch of a tree is missing.")

    def tightened(self, box: Box, step: Json) -> tuple[Box, list[Goal]]:
        """The box after a step, and what must hold for that."""
        failure = "The bound on variable {} does not follow.".format
        match step:
            case ["bound", variable, -1 | 1 as sign, value, reason]:
                [variable], [value], (form, given, _) = (
                    self._variables([variable]),
                    _finite(value, 1),
                    self._reason(reason),
                )
                form = combined([(1, form), (integer(sign, -1), self.arguments[variable])])
                goal = Goal(box, form, given, value, False, failure(variable - 1))
                return box.changed(int(sign > 0), variable, value), [goal]
            case ["bounds", variables, lowers, uppers]:
                variables, after, goals = (
                    self._variables(variables),
                    Box(box.ends.copy(), dict(box.rationals)),
                    [],
                )
                for side, sign, data in ((0, -1, lowers), (1, 1, uppers)):
                    for variable, value in zip(variables, _unpacked(data, len(variables))):
                        require(
                            isinstance(value, float) and sign * value > -np.inf, "A bound is not a double."
                        )
                        after.ends[side, variable] = limit = sign * value
                        after.rationals.pop((side, variable), None)
                        is_known = (side, variable) not in box.rationals and limit >= box.ends[side, variable]
                        if limit < np.inf and not is_known:
                            form = {k: sign * weight for k, weight in self.arguments[variable].items()}
                            goals.append(Goal(box, form, None, limit, False, failure(variable - 1)))
                return after, goals
        raise Invalid("A step is of no known kind.")

    def _reason(self, data: Json) -> tuple[dict[int, fmpq], dict[int, Number], bool]:
        """A sum of rows, which is ≥ 0; the multipliers of units; and whether that sum is > 0."""
        places, mu, units, given = items(data, 4)
        rows = [self.rows[place] for place in indices(places, len(self.rows))]
        shares, units = [*map(as_exact, _finite(mu, len(rows)))], self._variables(units)
        require(min(shares, default=0) >= 0, "A row has a negative multiplier.")
        is_positive = any(share > 0 and row.strict for share, row in zip(shares, rows))
        form = combined(zip(shares, self.network.slacks(rows)))
        return form, dict(zip(units, _finite(given, len(units)))), is_positive

    def _variables(self, data: Json) -> list[int]:
        return [variable + 1 for variable in indices(data, self.network.variables - 1)]


def _unpacked(data: Json, count: int) -> list[Number]:
    """A list of numbers; or one of the forms {"float32": base64} and {"float64": base64}."""
    if type(data) is not dict:
        return numbers(data, count)
    single, double = fields(data, float32=None, float64=None)
    well_formed(len(data) == 1, "A step needs one list of numbers")
    return items((floats(double, 8) if single is None else floats(single, 4)).tolist(), count)


def _finite(data: Json, count: int) -> list[Number]:
    values = _unpacked(data, count)
    require(type(data) is list or np.isfinite(values).all(), "A split, a bound or a multiplier is infinite.")
    return values
