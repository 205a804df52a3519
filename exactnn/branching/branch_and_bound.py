"""The questions that branch and bound answers: is there such a point, and how large can an output get."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

import numpy as np

from exactnn.branching.alpha_beta_crown import Pace
from exactnn.branching.back_substitution import layers_of
from exactnn.branching.case_bounds import CaseBounds
from exactnn.branching.constraint_rows import MAX_JOINT, Alternative, Rows, clamped
from exactnn.branching.enclosing_box import enclosing_box
from exactnn.branching.opposite_units import without_opposite_units
from exactnn.branching.proof import FOLDED, ONLY, Note, Proof, joint_tree, turn
from exactnn.branching.root_bounds import BATCH_ENTRIES, Effort, bounds_of
from exactnn.branching.tree.node_batch import NodeBatch
from exactnn.branching.tree.nodes import Find, Problem
from exactnn.branching.tree.scheduler import Branching, Findings
from exactnn.branching.tree.splits import Costs, costs_of, culprits
from exactnn.errors import InputError, LimitError, OutOfTime, UnsupportedError
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope, point_text
from exactnn.network.digest import written_digest
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.rational import float_above
from exactnn.parallel.checkpoint import Task
from exactnn.parallel.reduction import SideTask, Standing, bound_of, key_of, run_in_parallel
from exactnn.runtime.job import Job

_STEP = 0.1  # seconds that a rival aims to take at a time
_LARGE = 5_000_000  # variables times inputs, from which plain intervals are tried first
_LITTLE = 0.2  # share of what all gaps cost
_GLANCE, _SECOND_LOOK = Pace(4, 0.5, 0.5, 0.2, 0.7), Pace(12, 0.5, 0.5, 0.2, 0.85)


class Decision(NamedTuple):
    point: Point | None  # exactly confirmed
    proof: Proof | None  # that there is none, if it was asked for


def decide(
    network: Network,
    polytope: Polytope,
    alternatives: Sequence[Alternative],
    job: Job,
    record: bool = False,
    side: SideTask | None = None,
) -> Decision:
    """An input in the polytope at which some alternative holds, if there is one. Raises OutOfTime.

    The polytope has no corners, and its bounds do not cross. The network is continuous.
    """
    folded = _without_opposites(network, job)
    search, opening = _opening(folded or network, polytope, alternatives, job, record)
    return _decision(search, folded is not None, *_run(search, opening, job, side))


class Rival(SideTask):
    """`decide` in short steps, which share the time with another search for the same answer."""

    share = 0.5

    def __init__(
        self,
        network: Network,
        polytope: Polytope,
        alternatives: Sequence[Alternative],
        job: Job,
        record: bool,
    ) -> None:
        super().__init__(job)
        self.decision: Decision | None = None
        self._steps = self._search(network, polytope, alternatives, record)

    def step(self) -> bool:
        with suppress(LimitError):  # the other search may still succeed
            return next(self._steps, False)
        return False

    def _search(
        self, network: Network, polytope: Polytope, alternatives: Sequence[Alternative], record: bool
    ) -> Iterator[bool]:
        folded = _without_opposites(network, self.job)
        search, (total, tasks) = _opening(folded or network, polytope, alternatives, self.job, record)
        reduction = Branching(search)
        largest, reduction.batch = reduction.batch, 1
        while tasks and not total.best:
            yield True
            self.job.check_time()
            started = self.job.seconds
            part, tasks = reduction.timed_work(tasks, total, 0, self.job.remaining)
            total, is_quick = reduction.merged(total, part), self.job.seconds - started < _STEP
            reduction.batch = min(largest, 2 * reduction.batch) if is_quick else -(-reduction.batch // 2)
        self.decision, self.is_done = _decision(search, folded is not None, total, tasks), True


def _without_opposites(network: Network, job: Job) -> Network | None:
    """A checkpoint names the units of the network as it is."""
    return None if job.checkpoint or not network.is_piecewise_linear else without_opposite_units(network)


def _decision(search: Problem, is_folded: bool, total: Findings, unfinished: list[Task]) -> Decision:
    case = search.case
    if total.best:
        return Decision(total.best.point, None)
    if unfinished:
        raise OutOfTime
    if not search.record:
        return Decision(None, None)
    tree, merged = joint_tree(chain(*total.notes)), FOLDED if is_folded else case.layers.is_merged
    if not (is_joint := len(case.rows.alternatives) != 1):
        tree = [step for step in tree if step[0] not in ("only", "end")]
    units = case.folded.units.tolist()
    return Decision(None, Proof(case.steps, [tree], merged, units, is_joint, case.folded.folds))


def point_in(polytope: Polytope, job: Job) -> Point | None:
    """Parameters that meet all constraints, strict ones too; None if the polytope is empty."""
    if polytope.is_plainly_empty:
        return None
    middle = tuple(
        clamped(Fraction(0), (low, high)) if low is None or high is None else (low + high) / 2
        for low, high in polytope.bounds
    )
    if polytope.contains(middle):
        return middle
    x = Signal.input(polytope.dimension)
    return decide(Network(x, x[0]), replace(polytope, corners=None), [()], job.aside()).point


def maximise(network: Network, polytope: Polytope, job: Job, tolerance: Fraction = Fraction(0)) -> Quantity:
    """The supremum of the largest output on a bounded polytope; out of time, the enclosure reached.

    With a tolerance, which smooth units need, it is an enclosure of that width.
    An analysis may need several, so each keeps its checkpoint in a file of its own beside the job's.
    """
    if polytope.corners is not None:
        raise UnsupportedError("A segment or a triangle cannot join so wide a domain; take each apart.")
    start = point_in(polytope, job)
    if start is None:
        raise InputError(f"The domain is empty: no point has {polytope.text()}. Check its bounds.")
    closure = Polytope(polytope.dimension, tuple(replace(row, strict=False) for row in polytope.constraints))
    box, _ = enclosing_box(closure)
    if any(None in ends for ends in box):
        raise UnsupportedError("With this many free inputs, an extremum needs bounds on each; give them.")
    layers, own = layers_of(network, True), job
    if job.checkpoint:
        name = hashlib.sha256(f"{written_digest(network)} {polytope.text(exact=True)}".encode()).hexdigest()
        own = job.beside(f".{name[:12]}")
    if (outputs := layers.outputs(start)) is None:
        raise InputError(f"The network may be undefined at {point_text(start)}; narrow the domain.")
    best, above = Find(start, max(outputs[0])), _outputs_above(network, Fraction(0), True)
    try:
        search, opening = _opening(network, closure, above, job, False, best, tolerance)
        total, unfinished = _run(search, opening, own)
    except OutOfTime:
        return _reached(best, bounds_of(layers, box, Job(), Effort.INTERVALS).upper[layers.output.span].max())
    point, value = best = total.best or best
    if unfinished:
        return _reached(
            best, max(float_above(value + tolerance), *(bound_of(task[0]) for task in unfinished))
        )
    if tolerance:
        return Quantity.enclosed(value, value + tolerance, at=point)
    return _with_attainment(network, polytope, best, job)


def _with_attainment(network: Network, polytope: Polytope, best: Find, job: Job) -> Quantity:
    """From the maximum on the polytope's closure."""
    point, value = best
    if polytope.contains(point):
        return Quantity.of(value, at=point, attained=True)
    try:
        inside = decide(network, polytope, _outputs_above(network, value, False), job.aside()).point
    except OutOfTime:
        return Quantity.of(value, at=point)
    return Quantity.of(value, at=inside or point, attained=inside is not None)


def _reached(best: Find, upper_bound: float) -> Quantity:
    upper = max(Fraction(upper_bound), best.value) if math.isfinite(upper_bound) else upper_bound
    return Quantity.enclosed(best.value, upper, at=best.point)


def _outputs_above(network: Network, level: Fraction, strict: bool) -> list[Alternative]:
    outputs = range(network.inputs, network.inputs + network.outputs)
    return [(Inequality(((output, Fraction(1)),), -level, strict),) for output in outputs]


def _run(
    search: Problem, opening: Standing[Findings], job: Job, side: SideTask | None = None
) -> Standing[Findings]:
    if not opening.unfinished or job.remaining <= 0:
        return opening
    total, job = (reduction := Branching(search)).after_first_release(opening.total, job)
    return run_in_parallel(reduction, total, opening.unfinished, job, side)


def _opening(
    network: Network,
    polytope: Polytope,
    alternatives: Sequence[Alternative],
    job: Job,
    record: bool,
    best: Find | None = None,
    tolerance: Fraction = Fraction(0),
) -> tuple[Problem, Standing[Findings]]:
    """Tighter bounds on the units are dear, so they are made only if the last ones leave something open."""
    job.check_time()
    layers, rows = layers_of(network, True), Rows(polytope, alternatives, network.outputs)

    def problem(effort: Effort, focus: Sequence[int] = ()) -> Problem:
        return Problem(CaseBounds(layers, rows, job, effort, focus), record, best is not None, tolerance)

    if rows.bounds:
        return problem(Effort.LINES), Standing(Findings(), [(key_of(math.inf),)])
    if layers.size * (polytope.dimension - len(polytope.fixed)) >= _LARGE:
        search, standing, is_best = _focused(problem, best, job)
        if is_best or not standing.unfinished:
            return search, standing
    standing, _ = _roots(search := problem(Effort.LINES), best, job, None)
    if standing.unfinished and search.case.can_improve and not search.tightens_in_place:
        with suppress(OutOfTime):
            search = problem(Effort.DESCENT)
    return search, standing


def _focused(
    problem: Callable[[Effort, Sequence[int]], Problem], best: Find | None, job: Job
) -> tuple[Problem, Standing[Findings], bool]:
    """Intervals; and back-substitution for the few units that cost most, while each such round halves the ceilings.

    That is the best start if the other units cost little, and the network would be too wide to fold.
    """
    places, focus, last = np.zeros(0, int), list[int](), math.inf
    while True:
        search = problem(Effort.INTERVALS, focus)
        standing, costs = _roots(search, best, job, _SECOND_LOOK if focus else _GLANCE)
        total, costs.gaps[:, places] = costs.gaps.sum(), 0
        if not (standing.unfinished and costs.ceilings < last / 2 and len(more := culprits(*costs))):
            return search, standing, costs.gaps.sum() < _LITTLE * total and search.case.folded.is_too_wide
        places, last = np.r_[places, more], costs.ceilings
        focus = search.case.folded.units[places].tolist()


@np.errstate(all="ignore")
def _roots(
    search: Problem, best: Find | None, job: Job, pace: Pace | None
) -> tuple[Standing[Findings], Costs]:
    """If the bounds do not close all, every root stays open, under the key of its ceiling."""
    count, folded = len(search.case.rows.alternatives), search.case.folded
    is_joint, size = count <= MAX_JOINT, min(256, max(1, BATCH_ENTRIES // folded.width))
    paths = [()] if is_joint else [turn(ONLY, number) for number in range(count)]
    first: list[Note] = [((), ["only", number]) for number in range(count) if search.record and not is_joint]
    notes, tasks, is_open, costs = [first], list[Task](), False, Costs(np.zeros((2, len(folded.units))), 0.0)
    for start in range(0, len(paths) if count else 0, size):
        batch = NodeBatch(
            search, [(key_of(math.inf), *path) for path in paths[start : start + size]], best, job.check_time
        )
        if rest := batch.bound(pace):
            is_open, costs = True, costs_of(batch.batch, costs)
        notes.append(batch.notes)
        tasks += [(batch.key(k, rest.get(k, [0])), *task[1:]) for k, task in enumerate(batch.tasks)]
    if is_open:
        return Standing(Findings(best, 0, (first,)), tasks), costs
    return Standing(Findings(best, count, (*notes,)), []), costs
