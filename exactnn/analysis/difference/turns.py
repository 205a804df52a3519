"""Who does the work, and for how long: the exact methods, the difference bound, or both in turns."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from exactnn.analysis.difference.search import DifferenceSearch
from exactnn.engine import suits_cells
from exactnn.errors import LimitError
from exactnn.network.rectifier import has_jumps
from exactnn.runtime.job import Job

FIRST_TURN = 2.0  # seconds; the bound counts its work instead
EXACT_SHARE = 1.0  # of a turn of the bound
_GROWTH = 3  # the exact methods start again in each turn, so the last one should be most of the time
_FEW_CELLS = 10**8, 10**6  # without jumps, and with
_CLOSE, _NEAR = (
    1 / 2,
    1 / 4,
)  # the spread of a difference over that of the original: of a unit, and of the outputs
_FEW_PAIRS = 12  # of close units
_FEW_WALLS = 256  # up to so many, branch and bound copes with close units if the outputs are far apart


def take_turns(
    search: DifferenceSearch,
    exactly: Callable[[Job], bool],
    goals: Sequence[Fraction],
    job: Job,
    wants_value: bool = True,
) -> None:
    """Until `exactly` has an answer, or the bound settles the goals.

    What is within their reach is left to the exact methods, but for a last tenth of any time limit.
    Without a limit, no clock has a say in a value.
    """
    is_exact, seconds = is_within_reach(search, job, wants_value), FIRST_TURN
    has_limit, refusal = job.remaining < math.inf, None
    if not is_exact:
        if not wants_value:
            search.refine(seconds / 4, job, goals)
        elif not has_limit:
            search.refine(math.inf if goals else seconds, job, goals)
        if search.upper < math.inf and not (search.pending(goals) or (wants_value and has_limit)):
            return
        is_exact = wants_value and not has_limit
    while True:
        allowed = 0.9 * job.remaining if is_exact else min(seconds, job.remaining / 2) * EXACT_SHARE
        turn = Job(None if allowed == math.inf else max(0, allowed), job.workers, job.report)
        try:
            if not refusal and exactly(turn):
                return
        except LimitError as error:
            refusal = error
        has_use = search.refine(seconds, job, goals)
        if refusal and search.upper == math.inf and not has_use and job.remaining > 0:
            raise refusal
        is_over = not search.pending(goals) if goals else not has_limit
        if is_over or job.remaining <= 0 or (refusal and not has_use):
            return
        is_exact, seconds = is_exact or not has_use, seconds * _GROWTH


def is_within_reach(search: DifferenceSearch, job: Job, wants_value: bool) -> bool:
    """Of the exact methods. A verdict may come much sooner from the bound, so it waits only for few cells."""
    jumps = any(map(has_jumps, search.networks))
    if wants_value and not jumps and all(suits_cells(region.part) for region in search.regions):
        return True
    search.refine(0, job)
    walls, free = search.walls, max(int((r.high > r.low).sum()) for r in search.regions)
    if math.comb(walls, min(free, walls // 2, 64)) <= _FEW_CELLS[jumps]:
        return True
    return wants_value and not jumps and not _are_near_copies(search)


@np.errstate(all="ignore")
def _are_near_copies(search: DifferenceSearch) -> bool:
    """Many units are close to their partners, but not equal. Branch and bound would split every such pair."""
    twins, points = search.twins, search.regions[0].samples()
    theirs, close = twins.network.arguments(points), 0
    for partner, u in zip(twins.partners, twins.copy.arguments(points)):
        if partner:
            z = theirs[partner.number]
            close += ((u != z).any(0) & (np.ptp(u - z, 0) < _CLOSE * np.ptp(z, 0))).sum()
    own, other = twins.outputs(points)
    is_near = np.ptp(own - other, 0).max() < _NEAR * np.ptp(own, 0).max()
    return bool(close > _FEW_PAIRS and (is_near or search.walls > _FEW_WALLS))
