"""The kernel's bounds on errors, against SymPy's derivatives and against exact work in every cell."""

import math
from fractions import Fraction as F
from itertools import cycle

import numpy as np
import pytest
import sympy
from samples import CONTINUOUS, TENT, WEIGHTS, random_network

import exactnn
from exactnn.analysis.approximation import line_errors, maximisation
from exactnn.analysis.approximation.cell_errors import Comparison
from exactnn.engine.enumeration.cells import Listing, batches
from exactnn.engine.enumeration.planning import plans
from exactnn.engine.kernel.bounds import jets
from exactnn.engine.kernel.state import DONE
from exactnn.engine.lowering.tape import Recorder
from exactnn.engine.search import error_filter
from exactnn.engine.search.error_filter import formula_target
from exactnn.engine.search.float_filter import candidates
from exactnn.errors import OutOfTime
from exactnn.formats.properties.typed_targets import as_target, input_symbols
from exactnn.numbers.balls import precision
from exactnn.numbers.incumbent import BOTH
from exactnn.runtime.job import Job

QUADRATIC, KINKED_CUBIC = "9*x0^2 - 5*x0*x1 + 7*x1^2 - 12", "8*abs(x0 - x1)*(1 - x0) + 5*x0^3"
FORMULAS = [
    "exp(3*x0 - x1^2)",
    "sin(20*x0)/(2 + x0*x1)",
    "log(x0 + 1.001)*x1",
    "sqrt(abs(x0)) - x1^5",
    "(2 + x0)^(x0*x1)",
    "2^x0 - pi*x1^-2",
    "max(x0^2, sin(x1)) + min(x0*x1, x1^3)",
]


def jets_at(expression, points, radius):
    x = input_symbols(2)
    recorder = Recorder(dict(zip(x, points.T)), Job())
    tape = recorder.tape(recorder.record(expression), 2)
    for point in points:
        tape.jets[:2, 0], tape.jets[0, 1], tape.jets[1, 2] = [(c, radius) for c in point], (1, 0), (1, 0)
        jets.run(tape, 2)
        yield tape.jets[-1].copy()


@pytest.mark.parametrize("text", FORMULAS)
@pytest.mark.parametrize("radius", [1e-9, 0.02])
def test_jets_enclose_a_formula_and_its_derivatives(text, radius):
    expression, (a, b), r = as_target(text, 2), input_symbols(2), np.random.default_rng(0)
    smooth = expression.doit().rewrite(sympy.Piecewise)
    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    truth = sympy.lambdify((a, b), [smooth.diff(a, i, b, j) for i, j in orders], "mpmath")
    points, radii = r.uniform(-1, 1, (40, 2)), []
    with precision(128), np.errstate(all="ignore"):
        for point, jet in zip(points, jets_at(expression, points, radius)):
            inside = point + 0.99 * radius * r.choice([-1, 1], 2)
            for value, (middle, reach) in zip(truth(*inside), jet):
                assert not abs(value - middle) > reach
            radii.append(np.nan_to_num(jet[:, 1] / (1 + abs(jet[:, 0])), nan=np.inf))
    assert np.median(radii, axis=0).max() < 4 and np.median(radii, axis=0)[0] < 100 * radius + 1e-6


def exact_error(comparison, region, derivatives):
    top = maximisation.Maximisation(BOTH, 12, Job())
    for cell_error in comparison.cell_errors(region):
        for each in (cell_error, cell_error.partial(0), cell_error.partial(1))[: 3 if derivatives else 1]:
            top.scan(each)
    return top.best.value


def bounds_alone(plan, target, region):
    """What a walk finds that sees no other cell."""
    walk = Listing(plan, target=target)
    walk.start(tuple(region._path[3:].tolist()))
    while walk.advance() != DONE:
        pass
    batch = walk.take(DONE)
    return batch.reached, *batch.upper_bounds


@pytest.mark.parametrize(("kind", "text"), list(zip(WEIGHTS, cycle([QUADRATIC, KINKED_CUBIC]))))
def test_the_bounds_of_each_cell_hold_and_are_tight(kind, text):
    comparison, job = Comparison(random_network(1, kind, 2, (3,), 2), as_target(text, 2)), Job()
    domain, derivatives = exactnn.domain(("-2/3", 1), inputs=2), kind < "t"
    [plan], [features] = (plans(n, domain, job) for n in (comparison.inner, comparison.features.network))
    with precision(128):
        target = formula_target(comparison.features.difference(()), features, plan, 2, BOTH, derivatives, job)
        for region in (batch.region(cell) for batch in batches(plan, job) for cell in range(len(batch))):
            (lower, upper), value = (
                bounds_alone(plan, target, region),
                exact_error(comparison, region, derivatives),
            )
            assert lower == -math.inf or F(lower) <= value
            assert upper == math.inf or value <= F(upper)
            assert kind != "gaussian" or not target.cuts or upper - lower < lower / 100


def fitted(inputs, function, seed):
    """Random hidden layers with a least-squares output, so that the error is small and has many peaks."""
    r = np.random.default_rng(seed)
    layers, values = [], (points := r.uniform(-1, 1, (400, inputs)))
    for width in (8 - inputs, 9 - inputs):
        layers.append(
            (np.float32(r.normal(size=(width, values.shape[1]))), np.float32(r.normal(size=width) / 2))
        )
        values = np.maximum(values @ layers[-1][0].T + layers[-1][1], 0)
    *weights, bias = np.linalg.lstsq(np.column_stack([values, np.ones(400)]), function(*points.T))[0]
    return exactnn.dense([*layers, (np.float32([weights]), np.float32([bias]))])


def without_screens(monkeypatch):
    monkeypatch.setattr(error_filter, "formula_target", lambda *_: None)


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        (1, "sin(4*x0)"),
        (1, "x0^2 if x0^2 < 1/2 else 1/2 + x0/9"),
        (2, "x0*x1"),
        (2, "x0*(1 - x0^2)*(1 - x1^2)"),
        (2, "sqrt(1 + x0)*cos(x1)"),
        (2, "abs(x0 - x1)*x1"),
        (2, "x0*x1 if x0 < 1/3 else x1^2/3"),
        (3, "x0^2 + x1*x2"),
    ],
)
def test_screening_changes_no_error(inputs, text, monkeypatch):
    function = sympy.lambdify(input_symbols(inputs), as_target(text, inputs), "numpy")
    network = fitted(inputs, function, len(text))
    monkeypatch.setattr(line_errors, "_FEW_CELLS", 0)
    screened = exactnn.error(network, text, (-1, 1), digits=5, workers=2).error
    without_screens(monkeypatch)
    plain = exactnn.error(network, text, (-1, 1), digits=5).error
    assert screened.exact == plain.exact and screened.lower <= plain.upper and plain.lower <= screened.upper


@pytest.mark.parametrize("seed", range(6))
def test_screening_changes_no_error_with_other_units_or_on_other_domains(seed, monkeypatch, compiling):
    network = random_network(seed, "thirds", 3, (2, 2), 1 + seed % 2, CONTINUOUS) / 8
    corners = [(0, 0, 1), (2, -1, 0), ("1/3", 3, 1)]
    domain = [exactnn.triangle(*corners), exactnn.segment(*corners[1:]), "-3:5,1/7,0:1/9"][seed % 3]

    def errors():
        return [exactnn.error(network, "9*x0*x2 - x0^2", domain, norm=n).exact for n in ("sup", "w1inf")]

    monkeypatch.setattr(line_errors, "_FEW_CELLS", 0)
    screened = errors()
    without_screens(monkeypatch)
    assert screened == errors()


@pytest.mark.parametrize("text", ["x^3 - x", "1/(1 + x^2)", "sqrt(abs(x))", "x^2 if x < 1/3 else 0"])
@pytest.mark.parametrize("where", ["-1 <= x <= 2", "-1 < x < 1", "x > 1/4"])
def test_a_few_cells_on_a_line_are_solved_without_screening(text, where, monkeypatch):
    network, domain = random_network(len(text), "thirds", 1, (3, 2)), exactnn.domain(inputs=1, where=where)
    with monkeypatch.context() as patch:
        patch.setattr(line_errors, "_LOW_DEGREE", 99)
        patch.delattr(line_errors, "candidate_regions")
        plain = exactnn.error(network, text, domain).error
    monkeypatch.setattr(line_errors, "_FEW_CELLS", 0)
    screened = exactnn.error(network, text, domain).error
    assert (plain.exact, plain.attained) == (screened.exact, screened.attained)
    assert plain.lower <= screened.upper and screened.lower <= plain.upper


@pytest.mark.filterwarnings("error")
def test_vertices_too_far_for_doubles_raise_no_warning():
    domain = exactnn.domain((10**20, math.inf), inputs=2)
    assert exactnn.error(exactnn.dense([([[1, 1]], 0)]), "x0*x1", domain).exact == math.inf


def test_a_tape_is_not_recorded_past_the_time_limit():
    with pytest.raises(OutOfTime):
        Recorder({}, Job(timeout=1e-9)).record(sympy.pi)


def test_cells_with_many_vertices_get_fewer_cuts():
    def cuts(inputs):
        comparison = Comparison(random_network(0, "gaussian", inputs), as_target("sin(x0*x1)", inputs))
        domain, job = exactnn.domain((-1, 1), inputs=inputs), Job()
        [plan], [features] = (plans(n, domain, job) for n in (comparison.inner, comparison.features.network))
        return formula_target(comparison.features.difference(()), features, plan, 1, BOTH, True, job).cuts

    assert cuts(12) <= cuts(3) // 50


def test_a_quadratic_needs_no_control_values_on_a_large_cell(monkeypatch):
    network = fitted(3, lambda a, b, c: a * a + b * c, 0)
    expected = exactnn.error(network, "x0^2 + x1*x2", (-1, 1)).exact
    monkeypatch.setattr(maximisation, "_MAX_CONTROLLED", 3)
    monkeypatch.delattr(maximisation, "control_values")
    assert exactnn.error(network, "x0^2 + x1*x2", (-1, 1)).exact == expected


def test_a_line_out_of_time_still_shows_its_most_promising_cell(monkeypatch):
    def interrupted(*arguments, **options):
        yield from candidates(*arguments, **options)
        raise OutOfTime

    monkeypatch.setattr(error_filter, "candidates", interrupted)
    monkeypatch.setattr(line_errors, "_FEW_CELLS", 0)
    found = exactnn.error(TENT, "x^2/4", (0, 1)).error
    assert (found.lower, found.upper) == (F(15, 16), math.inf)
