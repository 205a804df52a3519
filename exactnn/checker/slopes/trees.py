"""Trees of splits whose leaves are empty, flat, or no steeper than a limit; and the slope at one point."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial

import numpy as np
from flint import fmpq, fmpq_poly

from ..domain import Part, Point
from ..evidence import Obligation
from ..linear.ceilings import Box
from ..linear.duality import dual_obligations
from ..network import Form
from ..reading import Array, Invalid, Json, fields, indices, items, numbers, require
from ..rewriting import Rewritten, combined, rounded
from ..targets.axes import free_parameters
from .jacobians import Adjoints, affine, slope

_BATCH_ENTRIES = 1 << 21


def free_variables(part: Part) -> list[int]:
    return [1 + k for k in free_parameters(part)]


def is_interior(part: Part, point: Point) -> bool:
    """Then all points near it are in the part, if they agree in the fixed inputs."""
    free = {*free_variables(part)}
    rows = (row for row in part.rows if any(k + 1 in free for k, _ in row.terms))
    return (
        bool(free) and not part.corners and part.contains(point) and all(row.slack(point) > 0 for row in rows)
    )


def slopes_at(
    network: Rewritten, part: Part, point: Point, goals: list[list[Form]], norm: str
) -> list[fmpq_poly]:
    """Of each group of outputs; none unless the point is interior, and each argument that is 0 stays so."""
    if network.jumps or not is_interior(part, point):
        return []
    values, free = [fmpq(1), *point], free_variables(part)
    signs = [1] * len(values)
    for form in (form for layer in network.layers for form in layer.forms):
        z = sum((weight * values[k] for k, weight in form.items()), fmpq())
        if not z and any(map(affine(network, form, signs + [0] * network.variables).get, free)):
            return []
        values.append(max(z, fmpq()))
        signs.append(1 if z > 0 else -1)
    return [_exact_slope(network, goal, signs, free, norm) for goal in goals]


def _exact_slope(
    network: Rewritten, goal: list[Form], signs: Sequence[int], free: list[int], norm: str
) -> fmpq_poly:
    forms = (affine(network, output, signs) for output in goal)
    return slope([[form.get(k, fmpq()) for k in free] for form in forms], norm)


class Trees:
    """One for each goal. A slope passes if doubles show it to be below `limit`, or else if it is `allowed`."""

    def __init__(
        self,
        network: Rewritten,
        part: Part,
        goals: list[list[Form]],
        norm: str,
        limit: fmpq,
        allowed: Callable[[fmpq_poly], bool],
    ) -> None:
        self.network, self.part, self.goals, self.norm, self.allowed = network, part, goals, norm, allowed
        self.free, self.limit = free_variables(part), rounded(limit) * (1 - 2.0**-50)
        self.adjoints = cache(lambda goal, exact: Adjoints(network, goals[goal], self.free, norm, exact))
        self.waiting: dict[int, list[Array]] = {}

    def obligations(self, proof: Json, inner: Json) -> Iterator[Obligation]:
        """Flat leaves can be ignored only if the part itself is not flat, which the inner point shows."""
        require(
            is_interior(self.part, numbers(inner, self.part.dimension)), "The inner point is not interior."
        )
        _, trees, *_ = fields(proof, "shared", "trees", merged=False, units=[])
        marked = [
            [["leaf", goal, *step[1:]] if items(step)[:1] == ["leaf"] else step for step in items(tree)]
            for goal, tree in enumerate(items(trees, len(self.goals)))
        ]
        own = dual_obligations(
            self.network, self.part, [()] * len(marked), proof | {"trees": marked}, self._leaf
        )
        return (partial(self._check, obligation) for obligation in own)

    def _check(self, obligation: Obligation) -> None:
        obligation()
        while self.waiting:
            self._check_slopes(*self.waiting.popitem())

    def _leaf(self, box: Box, step: Json) -> None:
        is_below = box.ends <= 0
        for (side, variable), end in box.rationals.items():
            is_below[side, variable] = end <= 0
        signs = np.where(is_below[1], -1, is_below[0]).astype(np.int8)
        signs[: self.network.inputs + 1] = 1
        match step:
            case [_, goal, "slope"]:
                self.waiting.setdefault(goal, []).append(signs)
                size = len(self.goals[goal]) * self.network.variables**2
                if len(self.waiting[goal]) * size > _BATCH_ENTRIES:
                    self._check_slopes(goal, self.waiting.pop(goal))
            case [_, _, "flat", reason]:
                self._check_flat(signs.tolist(), *items(reason, 4))
            case _:
                raise Invalid("A leaf is of no known kind.")

    def _check_slopes(self, goal: int, leaves: list[Array]) -> None:
        signs = np.array(leaves)
        for refined in (False, True):
            if len(signs):
                signs = signs[~(self.adjoints(goal, False).ceilings(signs, refined) <= self.limit)]
        for own in signs:
            require(
                any(map(self.allowed, self._exact_bounds(goal, own))), "The network may be steeper somewhere."
            )

    def _exact_bounds(self, goal: int, signs: Array) -> Iterator[fmpq_poly]:
        """A norm grows with the magnitudes of the entries."""
        if signs.all():
            yield _exact_slope(self.network, self.goals[goal], signs.tolist(), self.free, self.norm)
            return
        for refined in (False, True):
            [low], [high], [rows] = self.adjoints(goal, True).bounds(signs[None], refined)
            entries = low if (low == high).all() else np.maximum(-low, high)
            yield fmpq_poly([-rows[0], 1]) if len(rows) == 1 else slope(entries.tolist(), self.norm)

    @cached_property
    def arguments(self) -> list[Form]:
        return [form for layer in self.network.layers for form in layer.forms]

    def _check_flat(self, signs: list[int], rows: Json, mu: Json, units: Json, multipliers: Json) -> None:
        """Terms that are ≥ 0 on the leaf have a sum that is ≤ 0 on the box. So each is 0 on the leaf."""
        first = self.network.inputs
        terms = self.network.slacks(self.part.rows[k] for k in indices(rows, len(self.part.rows)))
        for unit in indices(units, self.network.variables - 1):
            require(unit >= first and signs[unit + 1], "A flat leaf needs the sign of a unit that has none.")
            terms.append(
                affine(self.network, combined([(signs[unit + 1], self.arguments[unit - first])]), signs)
            )
        shares = [*numbers(mu, len(rows)), *numbers(multipliers, len(units))]
        require(min(shares, default=0) > 0, "A multiplier is not positive.")
        total, box = combined(zip(shares, terms)), [(fmpq(1), fmpq(1)), *self.part.bounds()]
        ends = [(factor, box[k][factor > 0]) for k, factor in total.items()]
        require(all(end is not None for _, end in ends), "A leaf is not flat.")
        most = sum(factor * end for factor, end in ends)
        is_moving = any(term.get(k) for term in terms for k in self.free)
        require(most < 0 or (most == 0 and is_moving), "A leaf is not flat.")
