"""The attack and the searches that decide a question, each on the cases that suit it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from exactnn.branching import Proof, Rival, contradiction, decide
from exactnn.branching.contradictions import emptiness, proof_by_sums
from exactnn.branching.curves import TooClose
from exactnn.engine import Case, find_point, free_inputs, has_box, suits_cells
from exactnn.errors import OutOfTime, UnsupportedError
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import Network
from exactnn.network.info import info
from exactnn.network.rectifier import has_jumps
from exactnn.parallel.reduction import SideTask
from exactnn.results import Method, Verdict, methods_text
from exactnn.runtime.job import Job
from exactnn.verification.attack import Attack
from exactnn.verification.cases import cases_of
from exactnn.verification.joined_cases import MANY_CASES, joined
from exactnn.verification.questions import Question, ShapeProof

_FIRST_ROUNDS = 4  # of the attack, one for each case, before any search
_LAST_ROUNDS = 8  # on each case, before a claim is too close to call
_RACED_INPUTS, _RACED_BOUNDED = 16, 10  # free inputs, and those with two bounds, up to which both methods run
_MAX_RACES = 16  # cases; more are better served by one search through all their cells
_NO_HEAD_START, _HEAD_START = 7, 0.5  # free inputs; seconds
_MANY_UNITS = 2000  # from which branch and bound runs on a box of few inputs too
_MAX_RIVAL_UNITS = 500  # with so few inputs; beyond, one exact linear program can outlast all the cells


class BallProof(NamedTuple):
    """Half-spaces that hold the ball, and the decision of the linear question that they make."""

    cuts: tuple[Inequality, ...]
    question: Question
    decision: "Decision"


CaseProof = (
    list[int] | Proof | ShapeProof | BallProof | None
)  # a tree of cells, or of branch and bound; or one for all
Found = tuple[Method, Point | None, Sequence[CaseProof]]
Search = Callable[[Network, list[Case], Job, bool, SideTask], Found]


class Decision(NamedTuple):
    verdict: Verdict
    cases: tuple[Case, ...]  # if refuted, within the domain, since the witness is shortened in one
    method: str
    proofs: tuple[CaseProof, ...] | None = None  # one for each case, if they were recorded
    point: Point | None = None  # that breaks the claim


def method_for(network: Network, case: Case) -> Method:
    """Beside either, the attack looks for a counterexample."""
    if not network.is_piecewise_linear:
        if case.polytope.corners is not None or not has_box(case.polytope):
            raise UnsupportedError(
                "With units that are not piecewise linear, the domain needs bounds on every input; give them."
            )
        return Method.BRANCH_AND_BOUND
    return Method.CELL_SEARCH if suits_cells(case.polytope) or has_jumps(network) else Method.BRANCH_AND_BOUND


def decision(question: Question, record: bool, job: Job) -> Decision:
    network = question.network
    try:
        apart, proofs = _with_tautologies_apart(network, cases_of(question, job), job)
        cases, proofs, forced = _with_boxes_joined(network, apart, proofs)
        settled = question.shortcut and question.shortcut(job)
    except OutOfTime:
        return Decision(Verdict.UNKNOWN, (), methods_text([]))
    if isinstance(settled, ShapeProof):
        method = Method.WEIGHT_SIGNS if settled.by == "signs" else Method.ENUMERATION
        return Decision(Verdict.PROVED, (), method, (settled,))
    if settled:
        return Decision(Verdict.REFUTED, apart, settled.method, point=settled.point)
    methods = {k: method_for(network, case) for k, case in enumerate(cases) if k not in proofs} | forced
    attack, used = Attack(network, [cases[k] for k in methods], job), [Method.BRANCH_AND_BOUND] * bool(proofs)
    with suppress(OutOfTime):  # a search that the attack has overtaken ends as if out of time
        for _ in attack.cases[:_FIRST_ROUNDS]:
            if not attack.is_done:
                attack.step()
        searches = [] if attack.is_done else _searches(network, cases, methods, job)
        for count, (search, numbers) in enumerate(searches):
            own = job.beside(f".{numbers[0]}") if count else job
            method, point, found = _searched(
                search, network, [cases[k] for k in numbers], own, record, attack
            )
            if point is not None:
                return Decision(Verdict.REFUTED, apart, method, point=point)
            proofs |= zip(numbers, found, strict=True)
            used.append(method)
    if attack.point is not None:
        return Decision(Verdict.REFUTED, apart, Method.ATTACK, point=attack.point)
    if len(proofs) < len(cases):
        return Decision(Verdict.UNKNOWN, cases, methods_text(methods.values()))
    ordered = tuple(proofs[number] for number in range(len(cases)))
    return Decision(
        Verdict.PROVED, cases, methods_text(used or [Method.CELL_SEARCH]), ordered if record else None
    )


def _searched(
    search: Search, network: Network, cases: list[Case], job: Job, record: bool, attack: Attack
) -> Found:
    """With curved units no linear program yields a point on a slanted wall, so the attack has the last word."""
    try:
        return search(network, cases, job, record, attack)
    except TooClose:
        for _ in range(_LAST_ROUNDS * min(len(attack.cases), _LAST_ROUNDS)):
            attack.step()
            if attack.point is not None:
                return Method.ATTACK, attack.point, []
        raise


def _with_tautologies_apart(
    network: Network, cases: Sequence[Case], job: Job
) -> tuple[tuple[Case, ...], dict[int, CaseProof]]:
    """Alternatives that are contradictory in themselves become further cases, with proofs that need no unit."""
    if has_jumps(network):
        return tuple(cases), {}
    reason = cache(lambda rows: contradiction(rows, job))
    left, settled, proofs = list[Case](), list[Case](), list[CaseProof]()
    for case in cases:
        job.check_time()
        polytope, alternatives = case
        # With curved units, no exact linear program would find an empty polytope later.
        empty = {} if network.is_piecewise_linear else emptiness(polytope, job) or {}
        first = len(polytope.constraints)
        found = {
            rows: {first + k: mu[k] for k in mu} if mu else empty
            for rows in map(tuple, alternatives)
            if (mu := reason(rows)) or empty
        }
        if not found or polytope.corners is not None:
            left.append(case)
            continue
        if rest := tuple(rows for rows in alternatives if tuple(rows) not in found):
            left.append(Case(polytope, rest))
        settled.append(Case(polytope, tuple(found)))
        proofs.append(proof_by_sums([*found.values()]))
    return (*left, *settled), dict(enumerate(proofs, len(left)))


def _with_boxes_joined(
    network: Network, cases: tuple[Case, ...], proofs: dict[int, CaseProof]
) -> tuple[tuple[Case, ...], dict[int, CaseProof], dict[int, Method]]:
    """A long disjunction of boxes is one case for branch and bound. The cases with proofs come last."""
    count = len(cases) - len(proofs)
    if has_jumps(network) or (whole := joined(cases[:count])) is None:
        return cases, proofs, {}
    return (whole, *cases[count:]), dict(enumerate(proofs.values(), 1)), {0: Method.BRANCH_AND_BOUND}


def _searches(
    network: Network, cases: Sequence[Case], methods: dict[int, Method], job: Job
) -> list[tuple[Search, list[int]]]:
    """One through the cells of all cases that suit only that, and then one for each other case."""
    can_race = len(methods) <= _MAX_RACES and not (job.checkpoint or job.scheduler or has_jumps(network))
    can_race = can_race and network.is_piecewise_linear
    raced = [
        k
        for k in methods
        if can_race and _suits_both(network, cases[k].polytope) and len(cases[k].alternatives) < MANY_CASES
    ]
    few = [k for k, method in methods.items() if method == Method.CELL_SEARCH and k not in raced]
    others = [(_race if k in raced else _by_branching, [k]) for k in sorted(methods.keys() - few)]
    return [(_by_cells, few), *others] if few else [*others]


def _suits_both(network: Network, polytope: Polytope) -> bool:
    """Near the border between the methods either may be faster by far; so too without a box, or with many units."""
    if polytope.corners is not None or free_inputs(polytope) > _RACED_INPUTS:
        return False
    bounded = sum(None not in ends for ends in polytope.bounds) - len(polytope.fixed)
    is_for_cells = suits_cells(polytope) and has_box(polytope) and not _is_large(network, polytope)
    return bounded <= _RACED_BOUNDED and not is_for_cells


def _is_large(network: Network, polytope: Polytope) -> bool:
    """On a line or a plane, cells stay cheap however many units there are."""
    units = sum(node.size for node in network.nodes[:-1])
    return units >= _MANY_UNITS and free_inputs(polytope) > 2 and has_box(polytope)


def _by_cells(network: Network, cases: list[Case], job: Job, record: bool, side: SideTask) -> Found:
    point, trees = find_point(network, cases, job, record, side)
    return Method.CELL_SEARCH, point, trees if record else [None] * len(cases)


def _by_branching(network: Network, cases: list[Case], job: Job, record: bool, side: SideTask) -> Found:
    point, proof = decide(network, *cases[0], job, record, side)
    return Method.BRANCH_AND_BOUND, point, [proof]


def _race(network: Network, cases: list[Case], job: Job, record: bool, side: SideTask) -> Found:
    """Both methods, on equal shares of the time. With many inputs or units, branch and bound has a head start."""
    rival, started = Rival(network, *cases[0], job, record), job.seconds
    if free_inputs(cases[0].polytope) > _NO_HEAD_START or _is_large(network, cases[0].polytope):
        units = sum(node.size for node in network.nodes)  # the cells take long to start on many
        while job.seconds - started < _HEAD_START * (1 + units / _MANY_UNITS) and rival.step():
            pass
    elif info(network).neurons > _MAX_RIVAL_UNITS:
        return _by_cells(network, cases, job, record, side)
    if rival.decision is None:
        with suppress(OutOfTime):
            return _by_cells(network, cases, job, record, _Both(side, rival))
    if rival.decision is None:
        raise OutOfTime
    return Method.BRANCH_AND_BOUND, rival.decision.point, [rival.decision.proof]


class _Both(SideTask):
    """Two side tasks, each with its own share."""

    def __init__(self, *tasks: SideTask) -> None:
        super().__init__(tasks[0].job)
        self._tasks = tasks

    def step(self) -> bool:
        return False

    def catch_up(self) -> None:
        for task in self._tasks:
            if not self.is_done:
                task.catch_up()
                self.is_done = task.is_done
