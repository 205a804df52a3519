"""A counterexample of `verify`, on its own."""

from exactnn.evidence.writers import ball_verification, polynomial_verification, verification
from exactnn.runtime.job import Options
from exactnn.verification.counterexamples import Counterexample


def Writer(result: Counterexample, options: Options) -> verification.Writer:
    """That of the verdict, so that both state the same claim."""
    question = result.question
    module = (
        ball_verification if question.ball else polynomial_verification if question.products else verification
    )
    return module.Writer(result, options)
