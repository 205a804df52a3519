"""Describes an error to the kernel, whose walk then bounds it on each cell."""

from collections.abc import Sequence

import numpy as np
import sympy

from exactnn.analysis.approximation.formulas import Formula
from exactnn.analysis.approximation.tape import Recorder
from exactnn.analysis.float_balls import FloatBalls
from exactnn.engine import compiler
from exactnn.engine.cells import batches
from exactnn.engine.kernel.jets import jet_size
from exactnn.engine.kernel.state import Array, Tape, Target
from exactnn.engine.kernel.targets import BEND
from exactnn.engine.memory import NO_TAPE
from exactnn.engine.plan import Plan
from exactnn.job import Job

_SAMPLES = 256
_CUTS = 1024  # of one cell; uncompiled, the exact work that they save costs less than they do
_MAX_JETS = 2**17  # balls in a tape; with more, bounding a cell costs as much as solving it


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
        values = _tape(formula, list(samples_in(box)), count)
        unknown = [np.full(_SAMPLES, np.nan)] * count  # no function takes a slope as its argument
        slopes = _tape(formula.derivative, [*samples_in(box), *unknown], count) if derivatives else NO_TAPE
    if values is None or slopes is None:
        return None
    weights = np.array(formula.curved[1:]) / np.maximum(np.ptp(box, axis=1), 2.0**-100)
    return new_target(plan, values, slopes, outputs, weights, signs, np.zeros((0, plan.chart.dimension + 2)))


def new_target(
    plan: Plan,
    values: Tape,
    slopes: Tape,
    outputs: int,
    weights: Array,
    signs: tuple[int, ...],
    coordinates: Array,
) -> Target:
    """There is a weight for each feature. The last features are `coordinates`, given as rows of `Target.forms`."""
    rows, rates = outputs + len(weights), [FloatBalls.of(1 / scale) for scale in plan.chart.scales]
    computed = rows - len(coordinates)
    return Target(
        values=values,
        slopes=slopes,
        outputs=outputs,
        features=len(weights),
        computed=computed,
        sign=sum(signs),
        rates=np.array([(rate.middle, rate.radius) for rate in rates]).reshape(-1, 2),
        weights=weights,
        cuts=_CUTS if compiler.is_compiled(plan.plain_seconds) else 0,
        reached=np.array([-np.inf, np.inf]),
        forms=np.vstack([np.zeros((computed, coordinates.shape[1])), coordinates]),
        spans=np.zeros((rows, BEND + 1)),
        waits=np.zeros((len(plan.stages), 2), np.int64),
    )


def samples_in(box: Array) -> Array:
    """[axis, sample]. Many lie on faces and corners, where extremes often are."""
    shares = np.random.default_rng(0).uniform(-0.25, 1.25, (len(box), _SAMPLES)).clip(0, 1)
    return box[:, :1] + shares * np.ptp(box, axis=1)[:, None]


def fitting(recorder: Recorder, directions: int) -> bool:
    return len(recorder) * jet_size(directions) <= _MAX_JETS


def _box(plan: Plan, features: int, job: Job) -> Array:
    """[feature, end]: about the range of each at the finite vertices."""
    values = np.vstack(
        [
            (batch.values()[0][:, :features] / batch.points[:, :1])[~batch.at_infinity]
            for batch in batches(plan, job)
        ]
    )
    return np.column_stack([values.min(axis=0), values.max(axis=0)])


def _tape(formula: Formula, samples: Sequence[Array], features: int) -> Tape | None:
    """The formula with 0 for y and for its derivative, which the kernel adds. None if it is too long."""
    outputs = formula.symbols[:: features + 1]
    recorder = Recorder(dict(zip((s for s in formula.symbols if s not in outputs), samples)))
    recorder.known |= dict.fromkeys(outputs, recorder.record(sympy.S.Zero))
    result = recorder.record(formula.expression)
    return recorder.tape(result, features) if fitting(recorder, features) else None
