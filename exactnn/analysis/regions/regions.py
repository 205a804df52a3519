"""`regions`: how many, and which."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack
from weakref import WeakKeyDictionary

from exactnn.analysis.complexes.cell_complex import require_room
from exactnn.analysis.regions import bottlenecks, region_bounds
from exactnn.analysis.regions.breakpoints import counting_method, pieces_on, swept_regions
from exactnn.analysis.regions.piecewise_affine import PiecewiseAffine
from exactnn.analysis.regions.region_arrays import RegionArrays, part_number, region_arrays
from exactnn.analysis.regions.region_lists import Records, records_of, require_list, write_list
from exactnn.engine import (
    Batch,
    Chart,
    Plan,
    Region,
    batches,
    cells,
    count_cells,
    count_linear_regions,
    map_batches,
    out_of_time,
    plans,
    require_one_flat,
)
from exactnn.errors import OutOfTime
from exactnn.formats.models.loading import load
from exactnn.formats.outputs import REGIONS
from exactnn.formats.properties.domains import as_domain
from exactnn.geometry.polytope import Domain
from exactnn.network.duplicate_units import seems_to_have_duplicates, without_repeated_walls
from exactnn.network.graph import Network
from exactnn.numbers.text import count_text, counted
from exactnn.results import Method, Result
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, checking_keywords
from exactnn.typing import DomainLike, Model

if TYPE_CHECKING:
    import networkx as nx

_FEW_UNITS = 64  # up to which looking for duplicate units costs more than they do
_simpler: WeakKeyDictionary[Network, Network | None] = WeakKeyDictionary()  # so that it is lowered once


@dataclass(frozen=True, kw_only=True, repr=False)
class RegionCount(Result):
    """The number of regions, as `Regions.summary` gives it.

    Attributes
    ----------
    activation_regions, linear_regions
        For each part of the domain. The second is None unless it was asked for.
    bounds : dict[str, int]
        Upper bounds by name, which hold on one part for every network of this architecture.
    network : Network
        Whose regions they are.

    Examples
    --------
    >>> exactnn.regions(exactnn.constructions.square(3), (0, 1)).summary().activation_regions
    (8,)
    """

    activation_regions: tuple[int, ...]
    linear_regions: tuple[int, ...] | None
    bounds: dict[str, int]
    network: Network = field(compare=False)

    def lines(self, exact: bool) -> list[str]:
        sentence = f"The network has {counted(sum(self.activation_regions), 'activation region', exact)}"
        if self.linear_regions is not None:
            sentence += f" and {counted(sum(self.linear_regions), 'linear region', exact)}"
        parts = " + ".join(count_text(count, exact) for count in self.activation_regions)
        apart = [f"Each part of the domain is counted apart: {parts}."] * (len(self.activation_regions) > 1)
        bounds = region_bounds.bounds_line(self.bounds, exact, len(self.activation_regions))
        return [f"{sentence}.", *apart, *bounds]

    def fields(self) -> dict[str, Any]:
        counts = {"activation_regions": self.activation_regions, "linear_regions": self.linear_regions}
        known = {name: parts for name, parts in counts.items() if parts is not None}
        parts = [dict(zip(known, part)) for part in zip(*known.values())]
        return {name: sum(parts) for name, parts in known.items()} | {"parts": parts, "bounds": self.bounds}


class Regions:
    """The activation regions of a network on a domain. Nothing is walked until it is asked for.

    Iterating streams them, with their exact geometry, in constant memory. A time limit holds for each use.

    Examples
    --------
    >>> found = exactnn.regions(exactnn.constructions.sawtooth(1), (0, 1))
    >>> found.count, [region.volume for region in found]
    (2, [Fraction(1, 2), Fraction(1, 2)])
    """

    def __init__(self, network: Network, domain: DomainLike | None, options: Options) -> None:
        network.require_piecewise_linear()
        self.network, self.domain, self._options = network, as_domain(domain, network), options
        self._summaries: dict[bool, RegionCount] = {}

    @property
    def count(self) -> int:
        """How many there are, summed over the parts of the domain."""
        return sum(self.summary().activation_regions)

    @property
    def linear_count(self) -> int:
        """The maximal unions of regions, connected through facets, with one affine map."""
        return sum(self.summary(linear=True).linear_regions or ())

    def summary(self, linear: bool = False) -> RegionCount:
        """The counts as a result, with its time and its JSON."""
        if True not in self._summaries and linear not in self._summaries:
            self._summaries[linear] = _count(self.network, self.domain, linear, **self._options)
        return self._summaries.get(linear) or self._summaries[True]

    def text(self, exact: bool = False) -> str:
        """The counts, as the command prints them."""
        return self.summary().text(exact)

    def to_json(self) -> dict[str, Any]:
        """The counts, as `regions --json` prints them. `save` writes the regions themselves."""
        return self.summary().to_json()

    def __iter__(self) -> Iterator[Region]:
        job = Job(**self._options).aside()
        for plan in _plans(self.network, self.domain, **self._options):
            yield from cells(plan, job)

    def arrays(self, *, walls: bool = False, input_maps: bool = False) -> RegionArrays:
        """All regions as arrays of doubles: vertices, polygons, maps, volumes and neighbours.

        Parameters
        ----------
        walls : bool, optional
            Add each region's inequalities, which takes exact work in all of them.
        input_maps : bool, optional
            Add each region's map in the network's inputs, which differ from the parameters on a segment, a
            triangle or a flat.

        Examples
        --------
        >>> arrays = exactnn.regions(exactnn.dense([([[1, 0]], [0]), ([[1]], [0])]), (-1, 1)).arrays()
        >>> len(arrays.vertices), arrays.volumes.tolist(), arrays.neighbours.tolist()
        (6, [2.0, 2.0], [[0, 1]])
        """
        arrays, summary = _arrays(self.network, self.domain, walls, input_maps, **self._options)
        self._summaries.setdefault(False, summary)
        return arrays

    def graph(self) -> nx.Graph:
        """The regions, numbered as in `arrays`, joined where they share part of a facet."""
        return self.arrays().graph()

    def piecewise_affine(self) -> PiecewiseAffine:
        """The network on the domain as pieces `(A, b, weights, bias)` in doubles, which can also be called."""
        require_one_flat(_plans(self.network, self.domain, **self._options), "make one function")
        return PiecewiseAffine(self.arrays(walls=True))

    def save(self, path: str | PathLike[str], *, walls: bool = False, input_maps: bool = False) -> None:
        """Write all regions exactly as .json, one to a line, or their `arrays` as .npz. "-" is standard output."""
        if REGIONS.require(path) == ".npz":
            self.arrays(walls=walls, input_maps=input_maps).save(path)
        else:
            require_list(input_maps)
            self._summaries.setdefault(False, _save(self.network, self.domain, path, **self._options))

    def __repr__(self) -> str:
        known = self._summaries.get(True) or self._summaries.get(False)
        return repr(known) if known else f"<Regions on {self.domain.text()}; iterate, or ask for .count>"

    def _repr_html_(self) -> str | None:
        return self.summary()._repr_html_() if self._summaries else None


@analysis
def _count(network: Network, domain: Domain, linear: bool, **options: Unpack[Options]) -> RegionCount:
    job = Job(**options)
    if linear:
        job.refuse_checkpoint()
    if swept := swept_regions(network, domain, job):
        pieces = tuple(pieces_on(network, chart, job) for chart in swept) if linear else None
        return _summary(network, domain, [*swept], [*swept.values()], job, pieces)
    parts = plans(_simplified(network), domain, job)
    merges_cells = linear and any(plan.chart.dimension > 1 or not plan.program.continuous for plan in parts)
    method, merged = counting_method(network, merges_cells), None
    if merges_cells:
        counts, merged = zip(*(count_linear_regions(plan, job) for plan in parts))
    elif method == Method.BOTTLENECKS:
        counts = tuple(bottlenecks.count_regions(network, plan.chart, job.aside()) for plan in parts)
    else:
        counts = count_cells(parts, job)
    if linear and not merges_cells:
        merged = tuple(pieces_on(network, plan.chart, job) for plan in parts)
    return _summary(network, domain, [plan.chart for plan in parts], counts, job, merged, method)


def _summary(
    network: Network,
    domain: Domain,
    charts: Sequence[Chart],
    counts: Sequence[int],
    job: Job,
    merged: tuple[int, ...] | None = None,
    method: str = Method.ENUMERATION,
) -> RegionCount:
    return RegionCount(
        method=method,
        network=network,
        activation_regions=tuple(counts),
        linear_regions=merged,
        bounds=region_bounds.bounds(network, max(chart.dimension for chart in charts)),
        domain=domain,
        seconds=job.seconds,
        notes=network.notes,
    )


def _simplified(network: Network) -> Network:
    """Duplicate units have one wall, and each of its vertices would be an exact zero to prove."""
    if network not in _simpler:
        is_large = sum(node.size for node in network.nodes) > _FEW_UNITS and not bottlenecks.links_of(network)
        found = without_repeated_walls(network) if is_large and seems_to_have_duplicates(network) else network
        _simpler[network] = None if found is network else found
    simpler = _simpler[network]
    return network if simpler is None else simpler


@analysis
def _plans(network: Network, domain: Domain, **options: Unpack[Options]) -> list[Plan]:
    return plans(network, domain, Job(**options))


@analysis
def _save(
    network: Network, domain: Domain, path: str | PathLike[str], **options: Unpack[Options]
) -> RegionCount:
    job = Job(**options).aside()
    counts = dict.fromkeys(parts := plans(network, domain, job), 0)

    def records() -> Iterator[Records]:
        for plan in parts:
            for _, own in map_batches(partial(records_of, network, part_number(domain, plan)), plan, job):
                counts[plan] += own.regions
                yield own

    try:
        write_list(path, network, domain, records())
    except OutOfTime:
        raise out_of_time(sum(counts.values()), job) from None
    return _summary(network, domain, [plan.chart for plan in parts], [*counts.values()], job)


@analysis
def _arrays(
    network: Network, domain: Domain, walls: bool, input_maps: bool, **options: Unpack[Options]
) -> tuple[RegionArrays, RegionCount]:
    job, found = Job(**options).aside(), list[Batch]()
    parts = plans(network, domain, job)
    try:
        if counting_method(network, False) == Method.BOTTLENECKS:  # these are counted at once, however many
            require_room([], sum(bottlenecks.count_regions(network, plan.chart, job) for plan in parts))
        for batch in (batch for plan in parts for batch in batches(plan, job)):
            found.append(batch)
            require_room(found)
        arrays = region_arrays(network, domain, found, job, walls, input_maps)
    except OutOfTime:
        raise out_of_time(sum(map(len, found)), job) from None
    counts = [sum(len(batch) for batch in found if batch.plan is plan) for plan in parts]
    return arrays, _summary(network, domain, [plan.chart for plan in parts], counts, job)


@analysis
def _loaded(source: Model, **options: Unpack[Options]) -> Network:
    return load(source)


@checking_keywords
def regions(network: Model, domain: DomainLike | None = None, **options: Unpack[Options]) -> Regions:
    """The activation regions of a piecewise-linear network: the convex sets on which each unit stays on one piece.

    The network is affine on each. Ask the result for its `count` or its `linear_count`, or iterate over it.

    Examples
    --------
    >>> diamond = exactnn.dense([([[1, 0], [-1, 0], [0, 1], [0, -1]], 0), ([[1, 1, 1, 1]], -1)])
    >>> exactnn.regions(diamond, (-1, 1)).count
    4
    >>> sum(region.volume for region in exactnn.regions(diamond, [(0, 1), (-1, "1/3")]))
    Fraction(4, 3)
    """
    network = network if isinstance(network, Network) else _loaded(network, **options)
    return Regions(network, domain, options)
