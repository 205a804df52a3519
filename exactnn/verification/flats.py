"""Curved units on flat domains. Floats seldom meet an equation, so those are searched in their parameters."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from exactnn.branching import Proof, contradiction, decide
from exactnn.branching.contradictions import emptiness, proof_by_sums
from exactnn.branching.curves import TooClose, on_parameters
from exactnn.engine import Case, chart_of, free_inputs, has_box, stated_chart
from exactnn.errors import OutOfTime
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Matrix
from exactnn.results import Method, Verdict
from exactnn.runtime.job import Job
from exactnn.verification.cases import cases_of
from exactnn.verification.decision import Decision, decision, method_for
from exactnn.verification.questions import Question

_FEW_INPUTS = 6  # up to which vertices are listed, to find the equations that inequalities imply
_MAX_ENTRIES = 2**16  # of the dense map from the parameters to the inputs


def curved_decision(question: Question, record: bool, job: Job) -> Decision:
    """A certificate speaks of the parameters of a segment or a triangle, and otherwise of the inputs."""
    try:
        cases = cases_of(question, job)
        solved = tuple(Case(_solved(part, job), alternatives) for part, alternatives in cases)
        if any(case.polytope.corners is not None for case in solved):
            found = _in_parameters(question, solved, record and solved == cases, job)
            if found.verdict == Verdict.REFUTED or not record or solved == cases:
                return found._replace(cases=cases)
            job = job.beside(".inputs")
        if any(case.polytope.corners is not None for case in cases):
            return _in_parameters(question, cases, record, job)
    except OutOfTime:
        return Decision(Verdict.UNKNOWN, (), Method.BRANCH_AND_BOUND)
    return decision(question, record, job)


def _solved(part: Polytope, job: Job) -> Polytope:
    """If a bounded part has equations between inputs, the same set with its free inputs as the parameters."""
    if part.corners is not None or all(len(row.terms) <= 1 for row in part.constraints) or not has_box(part):
        return part
    if (free := free_inputs(part)) * part.dimension > _MAX_ENTRIES:
        return part
    chart = chart_of(part, job) if free <= _FEW_INPUTS else stated_chart(part)
    if chart is None or chart.solved.keys() <= set(part.fixed):
        return part
    # The origin and the unit vectors of the free inputs. A single point gets a parameter that moves nothing.
    points = [
        [Fraction(k == axis) for k in range(part.dimension)] for axis in (None, *(chart.free or [None]))
    ]
    corners = Matrix.of(
        [
            [chart.solved[k].slack(x) if k in chart.solved else x[k] for x in points]
            for k in range(part.dimension)
        ]
    )
    box = Polytope.box([part.bounds[k] for k in chart.free] or [(Fraction(0), Fraction(1))])
    rows = (_renumbered(row, {k: chart.free.index(k) for k, _ in row.terms}) for row in chart.constraints)
    return Polytope(box.dimension, (*box.constraints, *rows), corners)


def _in_parameters(question: Question, cases: Sequence[Case], record: bool, job: Job) -> Decision:
    method, proofs, doubt = Method.BRANCH_AND_BOUND, [], None
    for number, case in enumerate(cases):
        try:
            point, proof = _decided(question.network, case, record, job.beside(f".{number}" * bool(number)))
        except TooClose as error:  # a later case may still refute the claim
            doubt = error
            continue
        if point is not None:
            return Decision(Verdict.REFUTED, tuple(cases), method, point=case.polytope.to_inputs(point))
        proofs.append(proof)
    if doubt:
        raise doubt
    return Decision(Verdict.PROVED, tuple(cases), method, tuple(proofs) if record else None)


def _decided(network: Network, case: Case, record: bool, job: Job) -> tuple[Point | None, Proof | None]:
    """The parameters go in front of the claim's variables."""
    part, alternatives = case
    if multipliers := emptiness(part, job):
        return None, proof_by_sums([multipliers] * len(alternatives))
    if not record:  # no splitting refutes y < 1 and y > 1
        alternatives = tuple(rows for rows in alternatives if not contradiction(tuple(rows), job))
        if not alternatives:
            return None, None
    if part.corners is None:
        method_for(network, case)  # which refuses an unbounded part
    else:
        shift = range(part.dimension, part.dimension + network.inputs + network.outputs)
        alternatives = tuple(tuple(_renumbered(row, shift) for row in rows) for rows in alternatives)
        network = on_parameters(network, part.corners)
    return decide(network, replace(part, corners=None), alternatives, job, record)


def _renumbered(row: Inequality, numbers: Sequence[int] | dict[int, int]) -> Inequality:
    return replace(row, terms=tuple((numbers[k], factor) for k, factor in row.terms))
