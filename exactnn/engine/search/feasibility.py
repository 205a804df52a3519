"""Searches a domain of few dimensions for a point that meets one of some systems of inequalities."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from exactnn.engine.enumeration.cells import Batch, batches, cells, strata
from exactnn.engine.enumeration.driver import Subtree
from exactnn.engine.enumeration.planning import chart_of
from exactnn.engine.enumeration.region import Region
from exactnn.engine.kernel.bounds.pruning import CLOSED, LISTED
from exactnn.engine.kernel.state import CERTIFY, DECIDE, LOGGED, Goals
from exactnn.engine.lowering.chart import Chart, Form
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.stages import Stage, lower
from exactnn.engine.search.best_first import BestFirstSearch, SearchWalk, root_tasks
from exactnn.engine.search.proof_trees import FoldedTree, Fragment, tree
from exactnn.engine.search.rewriting import folded, keeps_maxima
from exactnn.engine.search.suitability import suits_listing
from exactnn.engine.search.ties import may_hold
from exactnn.errors import OutOfTime
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps, rectified
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import parse_number
from exactnn.numbers.text import exact_text
from exactnn.parallel.reduction import SideTask, run_in_parallel
from exactnn.runtime.job import Job

_ALWAYS = Inequality((), Fraction(0))


class Case(NamedTuple):
    """The inputs in the polytope at which, with the outputs, all inequalities of some alternative hold."""

    polytope: Polytope
    alternatives: Sequence[Sequence[Inequality]]


class Outcome(NamedTuple):
    """An exactly confirmed input; or none, and on request each case's tree (docs/reference/evidence.md)."""

    point: Point | None
    trees: list[list[int]]


def find_point(
    network: Network, cases: Sequence[Case], job: Job, record: bool = False, side: SideTask | None = None
) -> Outcome:
    """Raises OutOfTime unless it finds a point or shows that there is none."""
    jumps = has_jumps(network)
    is_listed = not job.checkpoint and all(suits_listing(network, case.polytope) for case in cases)
    stays = jumps or is_listed or (not record and keeps_maxima(network, job))
    smaller = None if stays else folded(network, job)
    network = network if stays else rectified(smaller or network)
    parts, variables = {}, _Variables(network, cases)
    for number, case in enumerate(cases):
        job.check_time()
        if case.alternatives and (chart := chart_of(case.polytope, job)):
            parts[number] = _Part(variables, case, chart)
    trees = [[LISTED if case.alternatives else CLOSED] for case in cases]
    if jumps:
        found = (part.point_in(r) for part in parts.values() for r in strata(part.plan, job))
        return Outcome(next(filter(None, found), None), trees)
    if is_listed:
        return Outcome(_listed_point(parts.values(), job, side), trees)
    reduction = _Feasibility(list(parts.values()), record)
    (point, fragments), unfinished = run_in_parallel(
        reduction, _Progress(None, ()), root_tasks(len(parts)), job, side
    )
    if point is None and unfinished:
        raise OutOfTime
    if point is None and record:
        by_root = {(fragment.part, fragment.subtree): fragment for fragment in fragments}
        for index, (number, part) in enumerate(parts.items()):
            log = tree(by_root, index, network, part.plan, part.goals)
            trees[number] = FoldedTree(log) if smaller else log
    return Outcome(point, trees if record else [])


class _Variables:
    """The values that the inequalities speak of, lowered once for all cases: the outputs, and inputs if need be."""

    def __init__(self, network: Network, cases: Sequence[Case]) -> None:
        rows = (row for case in cases for alternative in case.alternatives for row in alternative)
        reads_inputs = any(row.terms and row.terms[0][0] < network.inputs for row in rows)
        self.first = 0 if reads_inputs else network.inputs
        x = Signal.input(network.inputs)
        self.network = network if self.first else Network(x, Signal.concatenate([x, network.of(x)]))

    def stages(self, rows: Sequence[Inequality]) -> tuple[Stage, ...]:
        """Of the network whose outputs are the left sides of these inequalities."""
        *hidden, last = lower(self.network)
        entries = [(k, index - self.first, value) for k, row in enumerate(rows) for index, value in row.terms]
        matrix = Matrix.ordered((len(rows), last.width), entries)
        constants = Matrix.column([row.constant for row in rows])
        return (*hidden, Stage.carrying(matrix @ last.weights, matrix @ last.bias + constants))

    def at(self, point: Point) -> Point:
        return (*point[: self.first], *self.network(point))


class _Part:
    """A case as a plan whose outputs are the left sides of its inequalities, and goals that list them."""

    def __init__(self, variables: _Variables, case: Case, chart: Chart) -> None:
        alternatives = [alternative or (_ALWAYS,) for alternative in case.alternatives]
        self.rows = list(dict.fromkeys(row for alternative in alternatives for row in alternative))
        numbers = {row: number for number, row in enumerate(self.rows)}
        self.goals = [[numbers[row] for row in alternative] for alternative in alternatives]
        self.variables, self.plan = variables, Plan(chart, variables.stages(self.rows))

    def confirmed(self, coordinates: Sequence[float]) -> Point | None:
        """The input at these chart coordinates, if it is a solution."""
        chart, scale = self.plan.chart, 2**60
        parameters = chart.to_parameters([scale, *(round(Fraction(u) * scale) for u in coordinates)])
        if not chart.polytope.contains(parameters):
            return None
        values = self.variables.at(point := chart.polytope.to_inputs(parameters))
        holds = [row.holds(values) for row in self.rows]
        return point if any(all(holds[row] for row in goal) for goal in self.goals) else None

    def point_among(self, batch: Batch) -> Point | None:
        possible = may_hold(batch, np.array([row.strict for row in self.rows]), self.goals)
        is_open = np.array([possible[:, goal].all(axis=1) for goal in self.goals])
        for cell in np.flatnonzero(is_open.any(axis=0)).tolist():
            if point := self.point_in(batch.region(cell), [*compress(self.goals, is_open[:, cell])]):
                return point
        return None

    def point_in(self, region: Region, goals: Sequence[Sequence[int]] | None = None) -> Point | None:
        """Decided exactly: the solutions in a region are a polytope, which is empty or has an inner point."""
        domain, job = region.domain, Job()
        forms = [Form.of(dict(enumerate(w)), b, row.strict) for w, b, row in zip(*region.map, self.rows)]
        for goal in goals or self.goals:
            if not all(_is_reached(forms[row], region) for row in goal):
                continue
            constraints = (*region.closure, *region.open_walls, *(forms[row] for row in goal))
            if chart := chart_of(Polytope(domain.dimension, constraints), job):
                return domain.to_inputs(next(cells(Plan(chart, ()), job)).inner_point())
        return None


def _is_reached(form: Inequality, region: Region) -> bool:
    most = region.extent(form.slack)[1]
    return most > 0 or (most == 0 and not form.strict)


def _listed_point(parts: Iterable[_Part], job: Job, side: SideTask | None) -> Point | None:
    for part in parts:
        for batch in batches(part.plan, job):
            if point := part.point_among(batch):
                return point
            if side:
                side.catch_up()
                if side.is_done:
                    raise OutOfTime
    return None


class _Progress(NamedTuple):
    point: Point | None
    fragments: tuple[Fragment, ...]


class _Feasibility(BestFirstSearch[_Progress]):
    name = "_Search"

    def __init__(self, parts: Sequence[_Part], record: bool) -> None:
        super().__init__(
            [part.plan for part in parts], [part.goals for part in parts], CERTIFY if record else DECIDE
        )
        self.parts, self.logging = parts, record

    def fresh(self, known: _Progress) -> _Progress:
        return _Progress(None, ())

    def prepare(self, goals: Goals, total: _Progress) -> None:
        goals.finds[0, 0] = 0.0

    def examine(self, walk: SearchWalk, part: int, batch: Batch | None, total: _Progress) -> _Progress:
        lead, *coordinates = walk.goals.finds[0]
        has_probe = lead > 0 and np.isfinite(coordinates).all()
        point = self.parts[part].confirmed(coordinates) if has_probe else None
        if point is None and batch:
            point = self.parts[part].point_among(batch)
        if 2 * walk.stack.registers[LOGGED] > len(walk.goals.log):
            walk.goals = walk.goals._replace(log=np.resize(walk.goals.log, 2 * len(walk.goals.log)))
        return total._replace(point=point)

    def noted(self, walk: SearchWalk, part: int, subtree: Subtree, total: _Progress) -> _Progress:
        rest = walk.unfinished()[::-1]
        if not self.logging or rest == [subtree]:
            return total
        fragment = Fragment(part, subtree, walk.goals.log[: walk.stack.registers[LOGGED]].tolist(), rest)
        return total._replace(fragments=(*total.fragments, fragment))

    def merged(self, total: _Progress, part: _Progress) -> _Progress:
        return _Progress(total.point or part.point, total.fragments + part.fragments)

    def is_settled(self, total: _Progress) -> bool:
        return total.point is not None

    def progress(self, total: _Progress) -> str:
        return "Searching the cells"

    def identity(self) -> Iterator[object]:
        yield from super().identity()
        yield self.logging, [[row.strict for row in part.rows] for part in self.parts]

    def to_saved(self, total: _Progress) -> Any:
        return total.point and list(map(exact_text, total.point)), total.fragments

    def from_saved(self, saved: Any) -> _Progress:
        fragments = (
            Fragment(part, tuple(root), log, list(map(tuple, rest))) for part, root, log, rest in saved[1]
        )
        return _Progress(saved[0] and tuple(map(parse_number, saved[0])), tuple(fragments))
