"""Counts without listing, where a network narrows to one value again and again, as a sawtooth does.

Behind such a bottleneck the count depends only on the interval of values that arrives, and few different
intervals do. So the cells of each link are listed once, and counts are kept per interval.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from exactnn.engine import Chart, Plan, Region, cells, plans
from exactnn.expressions.quantity import Extended
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.graph import INPUT, OUTPUT, Network, Node
from exactnn.network.rectifier import has_jumps
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.structured import Structured
from exactnn.runtime.job import Job

_WORTH_IT = 10**4  # the growth in cells, behind the first bottleneck, from which this beats listing

Span = tuple[Extended, Extended]  # the ends of an interval
Slope = tuple[Fraction, ...]  # one for each output


class Cell(NamedTuple):
    """Of a link with one input. Output k is slope[k] · t + intercept[k]."""

    low: Extended
    high: Extended
    slope: Slope
    intercept: Point


class Part(NamedTuple):
    """A cell within an interval, and the values of its first output there; None where that is constant."""

    cell: Cell
    span: Span
    image: Span | None


Value = TypeVar("Value")
# From the parts of an interval, the later links, and their values on the images of those parts.
Step = Callable[[list[Part], Sequence[Network], dict[Span, Value]], Value]


class _Counts(NamedTuple):
    """What the rest of the chain does on an open interval."""

    regions: int
    pieces: int
    first_slope: Slope
    last_slope: Slope


@lru_cache(maxsize=1)
def links_of(network: Network) -> list[Network]:
    """Links that compose to the network, each with one value between; none unless they multiply its cells."""
    narrow = sum(any(map(_looks_rank_one, node.weights.values())) for node in network.nodes[1:])
    if narrow < 3 or has_jumps(network):
        return []
    factors = dict(_bottlenecks(network))
    if len(factors) < 3:
        return []
    links = _links(network, factors)
    growth = sum(math.log(1 + sum(node.size for node in link.nodes[:-1])) for link in links[1:])
    return links if growth >= math.log(_WORTH_IT) else []


def count_regions(network: Network, chart: Chart, job: Job) -> int:
    first, *later = links_of(network)
    images = [image_of(region) for region in cells(Plan.of(first, chart), job)]
    counts = values_by_interval(later, {image for image in images if image[0] < image[1]}, _counts, job)
    return sum(counts[image].regions if image[0] < image[1] else 1 for image in images)


def count_pieces(network: Network, chart: Chart, job: Job) -> int:
    return value_on_line(network, chart, _counts, job).pieces


def _bottlenecks(network: Network) -> Iterator[tuple[str, tuple[Matrix, dict[str, Matrix]]]]:
    """The nodes that no edge skips and whose outgoing weights have rank 1: a row, times a column per child."""
    children = defaultdict[str, dict[str, Matrix]](dict)
    for node in network.nodes:
        for parent, weights in node.weights.items():
            is_idle = not weights.stored and (parent, node.name) == (INPUT, OUTPUT)  # left by a constant term
            if not is_idle:
                children[parent][node.name] = weights
    position = {node.name: index for index, node in enumerate(network.nodes)}
    reach = max(position[child] for child in children[INPUT])
    for index, node in enumerate(network.nodes[:-1]):
        outgoing = children[node.name].values()
        if reach <= index and all(map(_looks_rank_one, outgoing)) and (factors := _rank_one(*outgoing)):
            yield node.name, (factors[0], dict(zip(children[node.name], factors[1])))
        reach = max(reach, *(position[child] for child in children[node.name]))


@lru_cache(maxsize=16)
def _rank_one(*matrices: Matrix) -> tuple[Matrix, list[Matrix]] | None:
    filled = [matrix for matrix in matrices if matrix.nonzeros]
    if not filled:
        return None
    row = Matrix.selection(filled[0].rows[:1], filled[0].shape[0]) @ filled[0]
    _, pivot, value = next(row.entries())
    columns = [matrix @ Matrix.ordered((row.shape[1], 1), [(pivot, 0, 1 / value)]) for matrix in matrices]
    is_exact = all(column @ row == matrix for column, matrix in zip(columns, matrices))
    return (row, columns) if is_exact else None


def _looks_rank_one(matrix: Matrix) -> bool:
    """A quick way out for ordinary layers: equal rows of nonzero places, and a first 2 by 2 minor of 0.

    Equal products round to equal doubles, so floats cannot wrongly say no.
    """
    if isinstance(matrix, Structured):
        return False
    if not matrix.nonzeros:
        return True
    length = int(np.searchsorted(matrix.rows, matrix.rows[0], "right"))
    if length in (1, matrix.nonzeros) or matrix.nonzeros % length:
        return matrix.nonzeros % length == 0
    a, b, c, d = matrix.values[[0, 1, length, length + 1]].tolist()
    return bool(a * d == b * c)


def _links(network: Network, factors: dict[str, tuple[Matrix, dict[str, Matrix]]]) -> list[Network]:
    """Equal links are one object, so that their cells are listed once."""
    links: list[Network] = []
    made: dict[Hashable, Network] = {}
    nodes: list[Node] = []
    names, columns = {INPUT: INPUT}, dict[str, Matrix]()
    for node in network.nodes:
        weights = {names[parent]: matrix for parent, matrix in node.weights.items() if parent in names}
        if node.name in columns:
            weights[INPUT] = columns[node.name]
        names[node.name] = OUTPUT if node.operation is None else str(len(nodes))
        nodes.append(node._replace(name=names[node.name], weights=weights))
        if node.name in factors:
            row, columns = factors[node.name]
            nodes.append(Node(OUTPUT, {names[node.name]: row}, Matrix.zeros(1, 1), None, 1))
        if nodes[-1].operation is None:
            key = tuple((*part.weights.items(), part.bias, part.operation) for part in nodes)
            if key not in made:
                made[key] = Network.from_nodes(1 if links else network.inputs, nodes)
            links.append(made[key])
            nodes, names = [], {}
    return links


def values_by_interval(
    links: Sequence[Network], arriving: set[Span], step: Step[Value], job: Job
) -> dict[Span, Value]:
    """Forwards, find the intervals that reach each link; backwards, `step` gives a value for each of them."""
    levels: list[tuple[list[Cell], set[Span]]] = []
    listed = cache(partial(cells_on, job=job))
    for link in links:
        job.check_time()
        if not arriving:
            break
        own = listed(link, (min(low for low, _ in arriving), max(high for _, high in arriving)))
        levels.append((own, arriving))
        arriving = {part.image for span in arriving for part in parts_of(own, span) if part.image}
    values: dict[Span, Value] = {}
    for level, (own, spans) in reversed(list(enumerate(levels))):
        job.check_time()
        later = links[level + 1 :]
        values = {span: step(parts_of(own, span), later, values) for span in spans}
    return values


def value_on_line(network: Network, chart: Chart, step: Step[Value], job: Job) -> Value:
    """Along a chart of one dimension, the first link is like any other."""
    first, *later = links_of(network)
    head = _cells(Plan.of(first, chart), job)
    parts = parts_of(head, (head[0].low, head[-1].high))
    return step(
        parts, later, values_by_interval(later, {part.image for part in parts if part.image}, step, job)
    )


def _counts(parts: list[Part], later: Sequence[Network], rest: dict[Span, _Counts]) -> _Counts:
    """By the chain rule. The function is continuous, so neighbours merge exactly if their slopes agree."""
    counts = []
    for cell, _, image in parts:
        if not later or image is None:
            slope = (Fraction(0),) * later[-1].outputs if later else cell.slope
            counts.append(_Counts(1, 1, slope, slope))
        else:
            regions, pieces, *slopes = rest[image]
            first, last = (tuple(cell.slope[0] * value for value in slope) for slope in slopes)
            counts.append(_Counts(regions, pieces, *((first, last) if cell.slope[0] > 0 else (last, first))))
    merged = sum(left.last_slope == right.first_slope for left, right in pairwise(counts))
    regions, pieces = sum(own.regions for own in counts), sum(own.pieces for own in counts)
    return _Counts(regions, pieces - merged, counts[0].first_slope, counts[-1].last_slope)


def parts_of(link: list[Cell], span: Span) -> list[Part]:
    """The cells that meet an open interval."""
    start = bisect_right(link, span[0], key=lambda cell: cell.high)
    parts = []
    for cell in link[start : bisect_left(link, span[1], key=lambda cell: cell.low)]:
        ends, slope = (max(cell.low, span[0]), min(cell.high, span[1])), cell.slope[0]
        parts.append(Part(cell, ends, mapped(ends, slope, cell.intercept[0]) if slope else None))
    return parts


def mapped(span: Span, slope: Fraction, intercept: Fraction) -> Span:
    """Its image under an affine map that is not constant."""
    values = [slope * t + intercept if isinstance(t, Fraction) else t if slope > 0 else -t for t in span]
    return min(values), max(values)


def image_of(region: Region) -> Span:
    return region.extent(lambda point: region.map(point)[0])


def cells_on(link: Network, span: Span, job: Job) -> list[Cell]:
    low, high = (end if isinstance(end, Fraction) else None for end in span)
    if low is not None and low == high:
        return [Cell(low, low, (Fraction(0),) * link.outputs, link(low))]
    [plan] = plans(link, Domain((Polytope.box([(low, high)]),)), job)
    return _cells(plan, job)


def _cells(plan: Plan, job: Job) -> list[Cell]:
    [free] = plan.chart.free
    found = []
    for region in cells(plan, job):
        slope = tuple(row[free] for row in region.map.weights)
        found.append(Cell(*region.extent(itemgetter(free)), slope, region.map.bias))
    return sorted(found)
