"""The segments of a domain along which pieces are counted."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import combinations, islice

import numpy as np
from flint import arb

from exactnn.analysis.evaluate import values_at
from exactnn.analysis.function_of import line_of
from exactnn.analysis.lower_bounds.line_profiles import Subject
from exactnn.engine import cells, inhabited, plans
from exactnn.errors import InputError, UnsupportedError
from exactnn.expressions.evaluator import Compiled, compile_expression
from exactnn.formats.properties.typed_targets import input_symbols
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.graph import Network
from exactnn.network.info import info
from exactnn.network.signal import Signal
from exactnn.numbers.balls import Undefined
from exactnn.numbers.rational import nearest_float, to_fmpq
from exactnn.piecewise.line import Line
from exactnn.runtime.job import Job

Vector = list[Fraction]

UNBOUNDED = "The domain is unbounded; give both ends of each input's interval."
_SEGMENTS = 8  # of each kind
_SAMPLES = 4096  # points at which a function is compared with a plane
_MAX_WORK = 400_000  # the most points times weights, or times inputs
_STEPS = 1024  # a sample's coordinates are multiples of 1/1024 of the domain


def segments(domain: Domain, subject: Subject, norm: str, job: Job) -> Iterator[Line]:
    """Each one-dimensional part itself, and some chords of each other part."""
    for polytope in inhabited(domain, job).parts:
        if line := line_of(polytope, job):
            candidates = iter([line])
        elif norm == "l1":
            raise UnsupportedError(
                "A segment has no volume, so it bounds no L1 error in several dimensions; "
                "give a segment as the domain, or use the sup norm."
            )
        else:
            is_box = all(len(constraint.terms) <= 1 for constraint in polytope.constraints)
            chords = (_of_box if is_box else _of_polytope)(polytope, subject, job)
            candidates = (line for chord in chords if (line := Line.within(polytope, *chord)))
        for line in candidates:
            if not line.interval.is_bounded:
                raise InputError(UNBOUNDED)
            if line.interval.low < line.interval.high:
                yield line


def _of_box(box: Polytope, subject: Subject, job: Job) -> Iterator[tuple[Vector, Vector]]:
    """(start, step) in the parameters: two diagonals and the axes, through the centre and through outliers."""
    sides = [(low, high) for low, high in box.bounds if low is not None and high is not None]
    if len(sides) < box.dimension:
        raise InputError(UNBOUNDED)
    free = [k for k, (low, high) in enumerate(sides) if low != high]
    patterns = [dict.fromkeys(free, 1), {k: (-1) ** n for n, k in enumerate(free)}]
    steps = [
        [(high - low) * signs.get(k, 0) for k, (low, high) in enumerate(sides)]
        for signs in patterns + [{k: 1} for k in free[:_SEGMENTS]]
    ]
    yield from (([(low + high - s) / 2 for (low, high), s in zip(sides, step)], step) for step in steps)

    def draw(random: np.random.Generator) -> Vector:
        shares = random.integers(1, _STEPS, len(sides)).tolist()
        return [low + (high - low) * Fraction(n, _STEPS) for (low, high), n in zip(sides, shares)]

    yield from ((point, step) for point in _outliers(box, draw, subject, job) for step in steps)


def _of_polytope(polytope: Polytope, subject: Subject, job: Job) -> Iterator[tuple[Vector, Vector]]:
    """Between vertices, and from them through an inner point and through outliers."""
    x = Signal.input(polytope.inputs)
    [plan] = plans(Network(x, x[0]), Domain((polytope,)), job)
    region = next(cells(plan, job))
    if not region.is_bounded:
        raise InputError(UNBOUNDED)
    vertices = region.vertices

    def draw(random: np.random.Generator) -> Vector:
        chosen = random.permutation(len(vertices))[: polytope.dimension + 1]
        shares = np.diff([0, *sorted(random.integers(0, _STEPS, len(chosen) - 1)), _STEPS]).tolist()
        weighted = ([Fraction(n, _STEPS) * c for c in vertices[k]] for k, n in zip(chosen, shares))
        return [sum(column, Fraction(0)) for column in zip(*weighted)]

    inside = [region.inner_point(), *_outliers(polytope, draw, subject, job)]
    through = [(point, vertex) for point in inside for vertex in vertices[:_SEGMENTS]]
    for start, end in (*islice(combinations(vertices, 2), _SEGMENTS), *through):
        if any(step := [b - a for a, b in zip(start, end)]):
            yield list(start), step


def _outliers(
    polytope: Polytope, draw: Callable[[np.random.Generator], Vector], subject: Subject, job: Job
) -> list[Vector]:
    """Of many points, those at which the function is furthest above and below the plane that fits it best."""
    if isinstance(subject, Network):
        cost, value = info(subject).connectivity, partial(_network_at, subject)
    else:
        cost, value = 0, partial(_formula_at, compile_expression(subject, input_symbols(polytope.inputs)))
    count = min(_SAMPLES, _MAX_WORK // (cost + 16 * polytope.inputs))
    random, points, values = np.random.default_rng(0), [], []
    for point in (draw(random) for _ in range(count if count > 2 * polytope.dimension else 0)):
        job.check_time()
        with suppress(Undefined):
            values.append(value(polytope.to_inputs(point)))
            points.append(point)
    table, heights = np.array([[1, *map(nearest_float, point)] for point in points]), np.array(values)
    if not (points and np.isfinite(table).all() and np.isfinite(heights).all()):
        return []
    rest = heights - table @ np.linalg.lstsq(table, heights)[0]
    return [points[rest.argmax()], points[rest.argmin()]]


def _network_at(network: Network, point: Point) -> float:
    return float(arb(values_at(network, point)[0]))


def _formula_at(formula: Compiled, point: Point) -> float:
    return float(formula([arb(to_fmpq(x)) for x in point]))
