"""The range of a network that is not piecewise linear."""

import math

import sympy

from exactnn.analysis.approximation.distance import charts_of
from exactnn.analysis.approximation.line import line_range
from exactnn.analysis.approximation.peaks import supremum
from exactnn.analysis.approximation.sheets import Comparison
from exactnn.analysis.combining import largest_of, negated
from exactnn.analysis.evaluation import check_digits
from exactnn.analysis.function import HighDegree, is_rational
from exactnn.engine.chart import Chart
from exactnn.engine.lowering import lower
from exactnn.engine.plan import Plan
from exactnn.errors import OutOfTime
from exactnn.exact.polytope import Domain
from exactnn.exact.quantity import DIGITS, Quantity
from exactnn.job import Job
from exactnn.network.graph import Network


def enclosed_extremes(
    network: Network, domain: Domain, job: Job, digits: int = DIGITS
) -> list[tuple[Quantity, Quantity]]:
    """The infimum and the supremum of each output. Out of time, they are the enclosures that were reached."""
    check_digits(digits)
    charts, extremes = charts_of(domain, network.inputs, job), []
    for k in range(network.outputs):
        depths, heights = zip(*(_peaks(network[k], chart, digits, job) for chart in charts))
        extremes.append((negated(largest_of(depths)), largest_of(heights)))
    return extremes


def _peaks(network: Network, chart: Chart, digits: int, job: Job) -> tuple[Quantity, ...]:
    """The suprema of −network and of network."""
    if chart.dimension <= 1 and is_rational(network):
        try:
            least, greatest = line_range(network, sympy.S.Zero, chart.polytope, digits, job)
            return negated(least), greatest
        except OutOfTime:
            return (Quantity(None, -math.inf, math.inf),) * 2
        except HighDegree:
            pass
    comparison = Comparison(network, sympy.S.Zero)
    plan = Plan(chart, lower(comparison.inner))
    return tuple(supremum(comparison, plan, (sign,), False, digits, job) for sign in (-1, 1))
