"""‖network − target‖: which method takes which part of the domain, and how their answers combine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Protocol

import sympy

from exactnn.analysis.approximation.cell_errors import Comparison, Target
from exactnn.analysis.approximation.definedness import require_defined
from exactnn.analysis.approximation.features import Features
from exactnn.analysis.approximation.integral_norms import disjoint_parts, norm_of, norms
from exactnn.analysis.approximation.line_errors import (
    EnclosedLineSolver,
    ExactLineSolver,
    graphs_on,
    rational_target,
)
from exactnn.analysis.approximation.result import power_of
from exactnn.analysis.approximation.sup_norm import supremum
from exactnn.analysis.regions import bottleneck_values, bottlenecks
from exactnn.analysis.suprema import suprema, with_negatives
from exactnn.engine import Chart, Plan, charts
from exactnn.errors import OutOfTime
from exactnn.expressions.combining import largest_of
from exactnn.expressions.quantity import Quantity
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.numbers.incumbent import BOTH, Signs
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.integral import root_of
from exactnn.piecewise.piecewise import Piecewise
from exactnn.results import Method
from exactnn.runtime.job import Job

NOTHING_KNOWN = Quantity(None, Fraction(0), math.inf)


class Solver(Protocol):
    """For network − target on one convex part. Out of time, it gives the enclosures that it has reached."""

    method: Method

    def supremum(self, signs: Signs, derivatives: bool) -> Quantity:
        """The largest of sign · error over its outputs, and over the partial derivatives if asked."""

    def norms(self, power: int) -> list[Quantity]:
        """The L^power norm of each of its outputs."""


def solvers_for(
    network: Network, target: Target, chart: Chart, norm: str, digits: int, job: Job
) -> list[Solver]:
    """Between them they have all outputs, in order. Each refuses a target that is not defined on the chart."""
    is_own_norm = norm != "sup" and chart.dimension == 1 and isinstance(target, sympy.Rational)
    if is_own_norm and network.is_piecewise_linear and bottlenecks.links_of(network):
        return [_BottleneckSolver(network - to_fraction(target), chart, digits, job)]
    graphs = graphs_on(network, chart, job)
    if graphs is None:
        return [_CellSolver(Comparison(network, target), chart, digits, job)]
    if aim := rational_target(target, graphs[0], needs_roots=(power_of(norm) or 1) % 2 == 1):
        return [ExactLineSolver(graph, target, aim, digits, job) for graph in graphs]
    return [EnclosedLineSolver(graph, target, digits, job) for graph in graphs]


class _BottleneckSolver:
    """The norms of a network that has too many pieces to list."""

    method = Method.BOTTLENECKS

    def __init__(self, network: Network, chart: Chart, digits: int, job: Job) -> None:
        self.network, self.chart, self.digits, self.job = network, chart, digits, job

    def supremum(self, signs: Signs, derivatives: bool) -> Quantity:
        """For w1inf. A sup error against a constant goes to `suprema`."""
        job = self.job.aside()
        slope = bottleneck_values.steepest_on_line(self.network, self.chart, job)
        values = bottleneck_values.maxima_on(with_negatives(self.network), self.chart, job)
        return largest_of([*values, slope])

    def norms(self, power: int) -> list[Quantity]:
        totals = bottleneck_values.integrals(self.network, self.chart, power, self.job)
        return [
            Quantity.of(t) if t == math.inf else root_of(t, t, power, self.digits, sympy.Rational(t))
            for t in totals
        ]


class _CellSolver:
    method = Method.CELL_ERRORS

    def __init__(self, comparison: Comparison, chart: Chart, digits: int, job: Job) -> None:
        require_defined(comparison.features, chart.polytope, job)
        self.comparison, self.chart, self.digits, self.job = comparison, chart, digits, job

    def supremum(self, signs: Signs, derivatives: bool) -> Quantity:
        return supremum(self.comparison, self.chart, signs, derivatives, self.digits, self.job)

    def norms(self, power: int) -> list[Quantity]:
        plan = Plan.of(self.comparison.inner, self.chart)
        return norms(self.comparison, plan, power, self.digits, self.job)


class Distance:
    """With several outputs, the largest norm counts."""

    def __init__(self, network: Network, target: Target, norm: str, digits: int, job: Job) -> None:
        self.network, self.target, self.norm, self.digits, self.job = network, target, norm, digits, job
        self.parameters: tuple[str, ...] | None = None  # of volumes and derivatives, if not all the inputs
        self._methods: set[Method] = set()
        self._used: list[Solver] = []

    @property
    def methods(self) -> set[Method]:
        return self._methods | {solver.method for solver in self._used}

    def on(self, domain: Domain) -> Quantity:
        """Out of time, the enclosure that was reached."""
        found: list[Quantity] = []
        try:
            for quantity in self._answers(domain):
                found.append(quantity)
        except OutOfTime:
            found.append(NOTHING_KNOWN)
        best = largest_of(found)
        if best.lower >= 0:
            return best
        return replace(best, lower=Fraction(0), exact=Fraction(0) if best.upper == 0 else best.exact)

    def _answers(self, domain: Domain) -> Iterator[Quantity]:
        """Quantities of which the largest is the answer."""
        if other := self._as_network():
            both = with_negatives(self.network - other)
            peaks, self._methods = suprema(both, domain, self.job, jointly=True)
            yield from peaks
            return
        parts = charts(domain, self.job)
        if self.norm != "sup":
            self.parameters = _parameters_of(parts)
        solvers = cache(self._solvers)
        self._used = [solver for chart in parts for solver in solvers(chart)]
        if (power := power_of(self.norm)) is None:
            yield from (solver.supremum(BOTH, self.norm == "w1inf") for solver in self._used)
        else:
            measured = [*map(solvers, disjoint_parts(parts, self.job))]
            self._used = [solver for own in measured for solver in own]  # the others only checked the target
            by_part = [[norm for solver in own for norm in solver.norms(power)] for own in measured]
            yield from (norm_of(own, power, self.digits) for own in zip(*by_part))

    def _solvers(self, chart: Chart) -> list[Solver]:
        return solvers_for(self.network, self.target, chart, self.norm, self.digits, self.job)

    def _as_network(self) -> Network | None:
        """The target, where the error is then the supremum of a piecewise-linear network."""
        if self.norm != "sup" or not self.network.is_piecewise_linear or isinstance(self.target, Piecewise):
            return None
        return Features(self.target, self.network.inputs).as_network()


def _parameters_of(parts: Sequence[Chart]) -> tuple[str, ...] | None:
    """Of the parts that have the most; None if they are all the inputs. Each part is measured in its own."""
    dimension = max(chart.dimension for chart in parts)
    widest = [chart for chart in parts if chart.dimension == dimension]
    if all(chart.polytope.corners is None and not chart.solved for chart in widest):
        return None
    return tuple(dict.fromkeys(name for chart in widest for name in chart.names))
