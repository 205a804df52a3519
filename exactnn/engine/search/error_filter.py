"""The cells that may hold the largest error. The kernel bounds the error on each, from a description made here."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import sympy

from exactnn.engine.enumeration.cells import Batch, Listing, batches
from exactnn.engine.enumeration.memory import NO_TAPE
from exactnn.engine.jit.compiler import KERNELS, Mode
from exactnn.engine.kernel.bounds.error_bounds import BEND
from exactnn.engine.kernel.bounds.jets import jet_size
from exactnn.engine.kernel.state import Tape, Target
from exactnn.engine.lowering.chart import Chart
from exactnn.engine.lowering.float_balls import FloatBalls
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.tape import Recorder
from exactnn.engine.search.congruence import distinct
from exactnn.engine.search.float_filter import FloatFilter, Shortlist, candidates
from exactnn.expressions.formula import Formula
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps, rectified
from exactnn.numbers.floats import Array
from exactnn.numbers.incumbent import Signs
from exactnn.runtime.job import Job

_SAMPLES = 256
_MAX_CUTS = 1024  # of one cell
_MAX_EFFORT = 2**22  # balls computed for those cuts, during which the kernel cannot be stopped
_MAX_JETS = 2**17  # balls in a tape; with more, bounding a cell costs as much as solving it


class ErrorFilter(FloatFilter):
    """The kernel bounds the errors."""

    mode = Mode.ERROR

    def __init__(self, plan: Plan, target: Target) -> None:
        super().__init__(plan)
        self.target = target

    def new_walk(self, known: Shortlist) -> Listing:
        target = self.target._replace(reached=np.array([known.reached, math.inf]))
        return Listing(self.plan, target=target)

    def bounds(self, batch: Batch, reached: float) -> tuple[float, Array]:
        return max(reached, batch.reached), batch.upper_bounds


def formula_target(
    formula: Formula,
    features: Plan,
    plan: Plan,
    outputs: int,
    signs: tuple[int, ...],
    derivatives: bool,
    job: Job,
) -> Target | None:
    """For a plan whose first outputs are each the y of the formula, followed by the outputs of `features`."""
    count = len(formula.symbols) - 1
    with np.errstate(all="ignore"):
        box = _box(features, count, job)
        weights = np.array(formula.curved[1:]) / np.maximum(np.ptp(box, axis=1), 2.0**-100)
        samples = list(_samples_in(box))
        values = _tape(formula, samples, count, job)
        unknown = [np.full(_SAMPLES, np.nan)] * count  # no function takes a slope as its argument
        slopes = _tape(formula.derivative, samples + unknown, count, job) if derivatives else NO_TAPE
    if values is None or slopes is None:
        return None
    rates = [FloatBalls.of(1 / scale) for scale in plan.chart.scales]
    return Target(
        prunes=False,
        has_slopes=slopes is not NO_TAPE,
        values=values,
        slopes=slopes,
        outputs=outputs,
        features=count,
        sign=sum(signs),
        rates=np.array([(rate.middle, rate.radius) for rate in rates]).reshape(-1, 2),
        weights=weights,
        cuts=_affordable_cuts(plan, values, slopes),
        reached=np.array([-np.inf, np.inf]),
        forms=np.zeros((outputs + count, plan.chart.dimension + 2)),
        spans=np.zeros((outputs + count, BEND + 1)),
        waits=np.zeros((len(plan.stages), 2), np.int64),
    )


def cells_near_the_top(
    inner: Network,
    features: Network,
    formula: Formula,
    chart: Chart,
    signs: Signs,
    derivatives: bool,
    job: Job,
) -> Iterator[tuple[float, Batch, int]]:
    """Cells of `inner`, whose last outputs are those of `features`, with upper bounds on the formula there.

    The largest value of sign · formula, for any y among the first outputs, is taken on one of them.
    """
    outputs, prunes = inner.outputs - features.outputs, not (derivatives or has_jumps(inner))
    plan = Plan.of(rectified(inner) if prunes else inner, chart)
    target = formula_target(formula, Plan.of(features, chart), plan, outputs, signs, derivatives, job)
    if target is None:
        yield from ((math.inf, batch, cell) for batch in batches(plan, job) for cell in range(len(batch)))
        return
    for _, held in candidates(ErrorFilter(plan, target._replace(prunes=prunes)), job):
        if formula.quadratic and not derivatives:
            # Out of time, the best cell is still wanted for a lower bound.
            held = tuple(distinct(e, formula.quadratic, outputs) if job.remaining > 0 else e for e in held)
        ranked = [
            (upper, e.batch, cell) for e in held for upper, cell in zip(e.uppers.tolist(), e.cells.tolist())
        ]
        # Near ties stay in the order of the walk, in which neighbours share most of their exact maps.
        yield from sorted(ranked, key=lambda entry: -float(f"{entry[0]:.2g}"))


def _affordable_cuts(plan: Plan, values: Tape, slopes: Tape) -> int:
    """Each part runs each tape at its vertices, about as many as a cube has, and once on whole jets."""
    if not KERNELS[Mode.ERROR].is_compiled(plan.plain_seconds):
        return 0  # the exact work that they save costs less than they do
    dimension = plan.chart.dimension
    tapes = [values, *[slopes] * dimension]
    effort = sum(len(tape.steps) * (2**dimension + tape.jets.shape[1]) for tape in tapes)
    return min(_MAX_CUTS, _MAX_EFFORT // effort)


def _samples_in(box: Array) -> Array:
    """[axis, sample]. Many lie on faces and corners, where extremes often are."""
    shares = np.random.default_rng(0).uniform(-0.25, 1.25, (len(box), _SAMPLES)).clip(0, 1)
    return box[:, :1] + shares * np.ptp(box, axis=1)[:, None]


def _box(plan: Plan, features: int, job: Job) -> Array:
    """[feature, end]: about the range of each at the finite vertices."""
    found = ((b.values()[0][:, :features] / b.points[:, :1])[~b.at_infinity] for b in batches(plan, job))
    values = np.vstack([*found])
    return np.column_stack([values.min(axis=0), values.max(axis=0)])


def _tape(formula: Formula, samples: Sequence[Array], features: int, job: Job) -> Tape | None:
    """The formula with 0 for y and for its derivative, which the kernel adds. None if it is too long."""
    outputs = formula.symbols[:: features + 1]
    recorder = Recorder(dict(zip((s for s in formula.symbols if s not in outputs), samples)), job)
    recorder.known |= dict.fromkeys(outputs, recorder.record(sympy.S.Zero))
    result = recorder.record(formula.expression)
    return recorder.tape(result, features) if len(recorder) * jet_size(features) <= _MAX_JETS else None
