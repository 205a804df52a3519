"""Claims within a Euclidean ball, as linear claims on ever smaller polytopes around it.

A bad point outside the ball lies in a polytope of bad points, on which the network is affine. Either the nearest
of those is in the ball, or a half-space cuts them off. So each verdict is that of a linear claim.
"""

from dataclasses import replace
from itertools import count

from exactnn.analysis.affine_piece import AffinePiece
from exactnn.engine import Case
from exactnn.errors import OutOfTime
from exactnn.geometry.ball import Ball
from exactnn.geometry.inequalities import And
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.rectifier import rectified
from exactnn.results import Verdict
from exactnn.runtime.job import Job
from exactnn.verification.decision import BallProof, Decision, decision
from exactnn.verification.questions import Question
from exactnn.verification.radius.nearest import nearest_in


def within_ball(question: Question, ball: Ball, record: bool, job: Job) -> Decision:
    job.refuse_checkpoint()
    network, cuts = rectified(question.network), ball.box()
    while True:
        linear = replace(question, bad=And((question.bad, *cuts)), ball=None)
        decided = decision(linear, record, job)
        if (point := decided.point) is None:
            proofs = None if decided.proofs is None else (BallProof(tuple(cuts), linear, decided),)
            return decided._replace(cases=(), proofs=proofs)
        values = point + network(point)
        polytope, rows = next(
            (case.polytope, rows)
            for case in decided.cases
            for rows in case.alternatives
            if case.polytope.contains(point) and all(row.holds(values) for row in rows)
        )
        if ball.contains(point):
            return _refuted(decided, ball, polytope, point)
        try:
            nearest = nearest_in(AffinePiece.at(network, point), polytope, rows, ball.centre, point, "2", job)
        except OutOfTime:
            return Decision(Verdict.UNKNOWN, (), decided.method)
        if ball.contains(nearest):
            part = next((p for p in question.domain.parts if p.contains(nearest)), None)
            if part and question.bad.holds(nearest + network(nearest)):
                return _refuted(decided, ball, part, nearest)
        if ball.excess(nearest) < 0:  # it lies on a strict wall, and the points from there to ours do not
            steps = (tuple(q + (p - q) / 2**k for p, q in zip(point, nearest)) for k in count())
            return _refuted(decided, ball, polytope, next(filter(ball.contains, steps)))
        cuts.append(ball.cut(nearest, [point]))


def _refuted(decided: Decision, ball: Ball, polytope: Polytope, point: Point) -> Decision:
    """Its one case is a box within the ball, so that a shorter witness stays there."""
    box = Polytope.box([(c - abs(x - c), c + abs(x - c)) for x, c in zip(point, ball.centre)])
    return decided._replace(cases=(Case(polytope.cut(box.constraints), ()),), point=point)
