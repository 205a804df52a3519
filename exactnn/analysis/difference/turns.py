"""The exact methods and the difference bound, in turns of growing length."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from exactnn.analysis.difference.search import DifferenceSearch
from exactnn.errors import LimitError
from exactnn.runtime.job import Job

FIRST_TURN = 2.0  # seconds
EXACT_SHARE = 1.0  # of a turn of the bound
_GROWTH = 3  # the exact methods start again in each turn, so the last one should be most of the time


def take_turns(
    search: DifferenceSearch,
    exactly: Callable[[Job], bool],
    goals: Sequence[Fraction],
    job: Job,
    wants_value: bool = True,
) -> None:
    """Until `exactly` has an answer, or the bound settles the goals. With no goal and no limit, one turn each.

    A small problem is left to the exact methods, but for a last tenth of any time limit.
    """
    is_small, seconds, has_use = search.is_small, FIRST_TURN, True
    refusal: LimitError | None = None
    if not is_small:
        search.refine(0 if wants_value else seconds / 4, job, goals)
        if not (wants_value or search.pending(goals)):
            return
    while True:
        allowed = (
            0.9 * job.remaining if is_small or not has_use else min(seconds, job.remaining / 2) * EXACT_SHARE
        )
        try:
            if not refusal and exactly(
                Job(None if allowed == math.inf else max(0, allowed), job.workers, job.report)
            ):
                return
        except LimitError as error:
            refusal = error
        has_use = search.refine(seconds, job, goals)
        if refusal and search.upper == math.inf and not has_use and job.remaining > 0:
            raise refusal
        is_over = not search.pending(goals) if goals else job.remaining == math.inf
        if is_over or job.remaining <= 0 or (refusal and not has_use):
            return
        seconds *= _GROWTH
