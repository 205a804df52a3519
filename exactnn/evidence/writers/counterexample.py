"""A counterexample of `verify`, on its own."""

from exactnn.evidence.records import Record
from exactnn.evidence.writers import (
    ball_verification,
    float_verification,
    polynomial_verification,
    verification,
)
from exactnn.runtime.job import Options
from exactnn.verification.counterexamples import Counterexample
from exactnn.verification.deployment.violations import FloatCounterexample


def Writer(result: Counterexample, options: Options) -> Record:
    """That of the verdict, so that both state the same claim."""
    if isinstance(result, FloatCounterexample):
        return float_verification.Writer(result, options)
    if result.question.ball:
        return ball_verification.Writer(result, options)
    return (polynomial_verification if result.question.products else verification).Writer(result, options)
