"""Chooses between polylines, the sweep and the kernel for a domain of one dimension."""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from weakref import WeakKeyDictionary

from exactnn.engine.enumeration.intervals import Intervals, walked_intervals
from exactnn.engine.lines.layers import Layers, can_prepare
from exactnn.engine.lines.polylines import DenseLayer, count_regions, dense_chain
from exactnn.engine.lines.stretches import Segment
from exactnn.engine.lowering.chart import Chart
from exactnn.engine.lowering.plan import Plan
from exactnn.geometry.polytope import Point, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Matrix
from exactnn.runtime import children
from exactnn.runtime.job import Job
from exactnn.runtime.supervision import warm_up

_WIDE = 128  # arguments of some hidden layer, from which a sweep beats the kernel

Span = tuple[Fraction, Fraction]

_chains: WeakKeyDictionary[Network, list[DenseLayer] | None] = WeakKeyDictionary()
_prepared: WeakKeyDictionary[Network, Layers | None] = WeakKeyDictionary()


def regions_on_line(network: Network, chart: Chart, job: Job) -> int | None:
    """The number of activation regions. None if they are left to the kernel."""
    if not (span := _span(chart, job)):
        return None
    if network not in _chains:
        _chains[network] = dense_chain(network)
    if (chain := _chains[network]) and (
        count := count_regions(chain, _corners(chart, span).to_floats().T, job)
    ):
        return count
    segment = segment_of(network, chart, job)
    return segment.count(regions=True) if segment else None


def segment_of(network: Network, chart: Chart, job: Job) -> Segment | None:
    """For a wide, continuous network on a bounded line."""
    if (span := _span(chart, job)) and (layers := _layers(network)):
        return Segment(layers, _corners(chart, span), span, job)
    return None


def intervals(network: Network, chart: Chart, job: Job) -> Iterator[Intervals]:
    """The network on a chart of one dimension, exactly and from left to right."""
    segment = segment_of(network, chart, job)
    if segment and segment.layers.is_heavy:
        return segment.intervals()
    return walked_intervals(network, Plan.of(network, chart), job)


def _span(chart: Chart, job: Job) -> Span | None:
    """Of the free parameter of a bounded line. The kernel alone can resume."""
    if chart.dimension != 1 or job.checkpoint:
        return None
    polytope = Polytope(chart.polytope.dimension, chart.constraints) if chart.solved else chart.polytope
    low, high = polytope.bounds[chart.free[0]]
    return None if low is None or high is None else (low, high)


def _corners(chart: Chart, span: Span) -> Matrix:
    polytope = chart.polytope
    if polytope.corners is not None and (polytope.dimension, *span) == (1, 0, 1):
        return polytope.corners
    return Matrix.of([_inputs_at(chart, t) for t in span]).T


def _layers(network: Network) -> Layers | None:
    if all(node.bias.shape[0] < _WIDE for node in network.nodes[:-1]):
        return None
    if network not in _prepared:
        layers = _prepared[network] = Layers(network) if can_prepare(network) else None
        if layers and children.parent and id(network) in children.parent.shared:
            warm_up(partial(_prepare_again, network, [edge.norm for edge in layers.edges]))
    return _prepared[network]


def _prepare_again(network: Network, norms: list[float]) -> None:
    """In the parent of a call with a time limit, for its later calls. It is spared the norms, which take longest."""
    if network not in _prepared:
        layers = _prepared[network] = Layers(network)
        layers.finish(norms)


def _inputs_at(chart: Chart, t: Fraction) -> Point:
    u = (t - chart.centres[0]) / chart.scales[0]
    return chart.polytope.to_inputs(chart.to_parameters((u.denominator, u.numerator)))
