"""`pieces`: how many along a line, and where they meet."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from typing import Any, Unpack

from exactnn.analysis.regions import region_bounds
from exactnn.analysis.regions.breakpoints import breakpoints, counting_method, pieces_on
from exactnn.analysis.regions.fraction_list import FractionList
from exactnn.engine import Chart, charts
from exactnn.errors import InputError
from exactnn.formats.files import PathLike
from exactnn.formats.models.loading import load
from exactnn.formats.outputs import BREAKPOINTS
from exactnn.formats.properties.domains import as_domain
from exactnn.geometry.inequalities import variable_names
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.numbers.text import counted
from exactnn.results import Result
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis
from exactnn.typing import DomainLike, Model


@dataclass(frozen=True, kw_only=True, repr=False)
class Pieces(Result):
    """The linear pieces along a line, as `pieces` gives them.

    Attributes
    ----------
    count : int
        How many.
    variable : str
        The name of what the `breakpoints` are values of.
    bounds : dict[str, int]
        Upper bounds by name, which hold for every network of this architecture.
    network, listed
        As they were given.

    Examples
    --------
    >>> found = exactnn.pieces(exactnn.constructions.sawtooth(1), (0, 1))
    >>> found.count, found.breakpoints
    (2, [Fraction(1, 2)])
    """

    count: int
    variable: str
    bounds: dict[str, int]
    listed: bool
    network: Network = field(compare=False)
    _options: Options = field(compare=False)

    @cached_property
    def breakpoints(self) -> list[Fraction]:
        """Interior and ascending; on a segment, the parameter in [0, 1]. They are listed on first use."""
        return list(self._points)

    @cached_property
    def _points(self) -> FractionList:
        return _breakpoints(self.network, self.domain, **self._options)

    def save(self, path: PathLike) -> None:
        """Write the breakpoints as .csv: the nearest double of each, and its numerator and denominator."""
        BREAKPOINTS.require(path)
        rows = self._points.csv_rows()
        with BREAKPOINTS.writing(path) as file:
            file.writelines(map(str.encode, chain([f"{self.variable},numerator,denominator\n"], rows)))

    def lines(self, exact: bool) -> list[str]:
        lines = [
            f"The network has {counted(self.count, 'piece', exact)}.",
            *region_bounds.bounds_line(self.bounds, exact, len(self.domain.parts)),
        ]
        if self.listed:
            runs = ("  " + "\n  ".join(run) for run in self._points.shown(exact))
            lines += [f"Breakpoints in {self.variable}:", *runs]
        return lines

    def fields(self) -> dict[str, Any]:
        listed = {"breakpoints": [*chain.from_iterable(self._points.exact_texts())]} if self.listed else {}
        return {"pieces": self.count, **listed, "variable": self.variable, "bounds": self.bounds}


@analysis
def pieces(
    network: Model, domain: DomainLike | None = None, *, listed: bool = False, **options: Unpack[Options]
) -> Pieces:
    """The fewest intervals on which a network is affine, along a domain of one dimension.

    A network is prepared on first use, so further segments through it cost only their own work.

    Parameters
    ----------
    listed : bool, optional
        Find the breakpoints at once, and show them with the result.

    Examples
    --------
    >>> hat = exactnn.dense([([[1], [1]], [0, -1]), ([[1, -2]], 0)])
    >>> exactnn.pieces(hat, (-1, 2)).breakpoints
    [Fraction(0, 1), Fraction(1, 1)]
    """
    network = load(network)
    job, domain = Job(**options), as_domain(domain, network)
    network.require_piecewise_linear()
    parts = charts(domain, job)
    if (dimension := max(chart.dimension for chart in parts)) > 1:
        raise InputError(
            f"Pieces are counted along a line, and this domain has {dimension} dimensions; "
            "give a segment, fix all inputs but one, or count `regions`."
        )
    count, points = (
        _listed(network, parts, job) if listed else (sum(pieces_on(network, p, job) for p in parts), None)
    )
    result = Pieces(
        method=counting_method(network, needs_cells=listed),
        count=count,
        variable=_variable(parts, network.inputs),
        bounds=region_bounds.bounds(network, 1),
        listed=listed,
        network=network,
        _options=options,
        domain=domain,
        seconds=job.seconds,
        notes=network.notes,
    )
    if listed:
        vars(result)["_points"] = points
    return result


def _variable(parts: list[Chart], inputs: int) -> str:
    """The parts of a union may run along different inputs, and a single point runs along none."""
    names = dict.fromkeys(name for chart in parts for name in chart.names)
    return " or ".join(names) or ("t" if parts[0].polytope.corners else variable_names(inputs)(0))


@analysis
def _breakpoints(network: Network, domain: Domain, **options: Unpack[Options]) -> FractionList:
    job = Job(**options)
    return _listed(network, charts(domain, job), job)[1]


def _listed(network: Network, parts: list[Chart], job: Job) -> tuple[int, FractionList]:
    counts, points = zip(*(breakpoints(network, chart, job) for chart in parts))
    return sum(counts), points[0] if len(parts) == 1 else FractionList.of(sorted({*chain(*points)}))
