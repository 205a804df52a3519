"""`lipschitz`: the Lipschitz constant of a piecewise-linear network, and a place that reaches it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any, Unpack, cast

from exactnn.analysis.affine_piece import AffinePiece
from exactnn.analysis.extrema.interval_bounds import slope_bounds
from exactnn.analysis.lipschitz.branches import SlopeTree
from exactnn.analysis.lipschitz.listing import Steepest, steeper_regions
from exactnn.analysis.lipschitz.patterns import inner_point, interior
from exactnn.analysis.regions.bottlenecks import links_of
from exactnn.analysis.regions.breakpoints import counting_method
from exactnn.branching import Proof
from exactnn.engine import MAX_BOUNDED, Region, cells, free_inputs, inhabited, plans, suits_cells
from exactnn.errors import InputError, LimitError, OutOfTime
from exactnn.expressions.quantity import Extended, Quantity
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain
from exactnn.formats.properties.norm_names import vector_norm
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps, without_maxima
from exactnn.numbers.algebraic import Real, square_root
from exactnn.numbers.rational import to_fraction
from exactnn.results import Method, Result
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, fall_back_on
from exactnn.typing import DomainLike, Model

if TYPE_CHECKING:
    from sympy import Expr

_NARROWING_INPUTS = 12  # free inputs up to which a network's bottlenecks beat branching
_HEAD_START = 4.0  # seconds of branching, before the cells take turns with it
_LISTING_SHARE, _MOST_RESERVED = 0.9, 1.0  # of a time limit; seconds. The rest is for an upper end
_JSON_INPUTS = (
    12  # a region that was not found as a cell is put into JSON if it is no larger than such a cube
)
_REPORT_EVERY = 0.25  # seconds


@dataclass(frozen=True, kw_only=True, repr=False)
class Lipschitz(Result):
    """The constant that `lipschitz` gives. On a union it holds within each part.

    Attributes
    ----------
    lipschitz : Quantity
        The constant. The network has this slope around `lipschitz.at`, or jumps there.
    output : int | None
        The one that does so; None where several make up the slope together.
    out_of_time : bool
        Whether the time ran out, so that the constant is only enclosed.
    network, norm, output_norm, chosen
        As they were given; the last is the output that was asked for.
    power, listed, proofs
        For the evidence: that slope (squared in the 2-norm), its cell, and any recorded trees.

    Examples
    --------
    >>> found = exactnn.lipschitz(exactnn.constructions.square(1), (0, 1))
    >>> found.exact, sorted(found.region.vertices)
    (Fraction(3, 2), [(Fraction(1, 2),), (Fraction(1, 1),)])
    """

    lipschitz: Quantity
    norm: str
    output_norm: str
    output: int | None
    out_of_time: bool
    network: Network = field(compare=False)
    chosen: int | None
    power: Real | None = None
    listed: Region | None = None
    proofs: Mapping[Polytope, Proof] = field(default_factory=dict, compare=False)

    @property
    def exact(self) -> Fraction | float | Expr | None:
        """A Fraction, infinity, an algebraic number in SymPy, or None if the time ran out."""
        return self.lipschitz.exact

    @cached_property
    def region(self) -> Region | None:
        """The region at that place; None if there is none yet, or it has too many vertices to list."""
        if self.listed or self.lipschitz.at is None:
            return self.listed
        at, network = cast(Point, self.lipschitz.at), self.network.output(self.chosen)
        piece, parts = AffinePiece.at(without_maxima(network), at), self.domain.parts
        part = max((p for p in parts if interior(p).contains(at)), key=free_inputs)
        with suppress(LimitError):
            plans(network, Domain((part,)), job := Job(workers=1))
            forms = ([*map(to_fraction, piece.wall_form(wall))] for wall in piece.walls())
            walls = (Inequality.of(dict(enumerate(form[:-1])), form[-1]) for form in forms)
            return next(iter(cells(plans(network, Domain((part.cut(walls),)), job)[0], job)))
        return None

    def lines(self, exact: bool) -> list[str]:
        scope = " within each part of the domain" * (len(self.domain.parts) > 1)
        scope = " of single outputs" * (self.output_norm != self.norm) + scope
        lines = [f"The Lipschitz constant{scope} is {self.lipschitz.text(exact)} in the {self.norm}-norm."]
        if self.lipschitz.at is not None:
            place = self.lipschitz.place_text(exact).partition("x = ")[2]
            how = "jumps at" if self.exact == math.inf else "is steepest on the region around"
            subject = "The network" if self.output is None else f"Output {self.output}"
            lines.append(f"{subject} {how} x = {place}{', so far' * self.out_of_time}.")
        return lines + ["The time ran out; allow more with `timeout=`."] * self.out_of_time

    def _region_json(self) -> dict[str, Any] | None:
        """Its vertices and its volume can take exponentially longer than the constant did."""
        if self.listed:
            return self.listed.to_json()
        units = sum(node.size for node in self.network.nodes[:-1])
        is_small = all(
            free_inputs(part) <= _JSON_INPUTS or units + len(part.constraints) <= 2 * _JSON_INPUTS
            for part in self.domain.parts
        )
        region = self.region if is_small else None
        return region.to_json() if region and region.vertex_count <= 2**_JSON_INPUTS else None

    def fields(self) -> dict[str, Any]:
        return {
            "lipschitz": self.lipschitz.to_json(),
            "norm": self.norm,
            "output_norm": self.output_norm,
            "output": self.output,
            "region": self._region_json(),
            "out_of_time": self.out_of_time,
        }


@analysis
def lipschitz(
    network: Model,
    domain: DomainLike | None = None,
    *,
    norm: str | float = "inf",
    output_norm: str | float | None = None,
    output: int | None = None,
    certify: bool = False,
    **options: Unpack[Options],
) -> Lipschitz:
    """The least L with ‖f(a) − f(b)‖ ≤ L · ‖a − b‖ for all a and b in the domain.

    Out of time it lies between proven ends, which are finite unless an activation jumps.

    Parameters
    ----------
    norm : str | float, optional
        "inf", 1 or 2: that of the inputs, also on a flat domain, and by default that of the outputs.
    output_norm : str | float, optional
        Another for the outputs. With "inf", the result is the largest constant of a single output.
    output : int, optional
        Only this one, counted from 0.

    Examples
    --------
    >>> exactnn.lipschitz(exactnn.dense([([[1] * 30], None), ([[2]], None)]), (-1, 1)).exact
    Fraction(60, 1)
    """
    network = load(network)
    job, domain, norm = Job(**options), as_domain(domain, network), vector_norm(norm)
    if norm not in ("inf", "1", "2"):
        raise InputError(f"There is no norm {norm!r} for a Lipschitz constant; choose inf, 1 or 2.")
    of_outputs = norm if output_norm is None else vector_norm(output_norm)
    if of_outputs not in (norm, "inf"):
        raise InputError(
            f"The outputs cannot have the norm {of_outputs!r} here; choose that of the inputs, or inf."
        )
    chosen = network.output(output)
    chosen.require_piecewise_linear()
    jointly = of_outputs != "inf" and chosen.outputs > 1
    ceiling = cache(lambda: rough_ceiling(chosen, jointly))

    def result(search: _Search, upper: Callable[[], Extended] = ceiling) -> Lipschitz:
        best = search.best
        value = Quantity.of(Fraction(0)) if best is None else _quantity(best, norm)
        is_late = not search.is_done and value.exact != math.inf
        return Lipschitz(
            lipschitz=Quantity(None, value.lower, max(value.upper, min(upper(), search.upper)), value.at)
            if is_late
            else value,
            norm=norm,
            output_norm=of_outputs,
            output=output if best is None or output is not None else best.output,
            out_of_time=is_late,
            network=network,
            chosen=output,
            power=best and best.power,
            listed=best and best.region,
            method=Method.BRANCH_AND_BOUND if search.trees else counting_method(chosen),
            domain=domain,
            notes=network.notes,
            seconds=job.seconds,
        )

    search = _Search(chosen, domain, norm, jointly, certify, lambda now: fall_back_on(lambda: result(now)))
    fall_back_on(lambda: result(search, lambda: math.inf))
    fall_back_on(lambda: result(search))
    with suppress(OutOfTime):
        search.run(job)
    found = result(search)
    fall_back_on(lambda: found)
    return replace(found, proofs={tree.patterns.part: tree.proof() for tree in search.trees if certify})


def rough_ceiling(network: Network, jointly: bool) -> Extended:
    """Without any search. The 1-norm of the outputs is at least their 2-norm."""
    slopes = slope_bounds(network)
    return math.inf if slopes is None else sum(slopes, Fraction(0)) if jointly else max(slopes)


def _quantity(best: Steepest, norm: str) -> Quantity:
    is_finite = best.power != math.inf
    value = square_root(best.power) if norm == "2" and is_finite else best.power
    return Quantity.of(value, at=best.point, attained=is_finite)


def _prefers_cells(network: Network, domain: Domain) -> bool:
    is_few = all(free_inputs(part) <= _NARROWING_INPUTS for part in domain.parts)
    return all(map(suits_cells, domain.parts)) or (is_few and bool(links_of(network)))


class _Search:
    """The choice of method, and what has been reached. `trees` is empty if the cells have settled it."""

    def __init__(
        self,
        network: Network,
        domain: Domain,
        norm: str,
        jointly: bool,
        record: bool,
        notify: Callable[[_Search], None],
    ) -> None:
        self.network, self.domain, self.norm, self.jointly = network, domain, norm, jointly
        self._record, self._notify = record, notify
        self.best: Steepest | None = None
        self.trees: list[SlopeTree] = []
        self.is_done = False

    @property
    def upper(self) -> Extended:
        """On the branches that are open."""
        power = max((max(tree.upper, 0) for tree in self.trees), default=math.inf)
        bound = math.nextafter(math.sqrt(power), math.inf) if self.norm == "2" else power
        return Fraction(bound) if bound < math.inf else math.inf

    def run(self, job: Job) -> None:
        if has_jumps(self.network) or any(part.corners is not None for part in self.domain.parts):
            return self._list(job)
        free = max(map(free_inputs, self.domain.parts))
        if (job.checkpoint or job.scheduler) and free <= MAX_BOUNDED:
            return self._list(job)
        job.refuse_checkpoint()
        if _prefers_cells(self.network, self.domain):
            with suppress(OutOfTime):
                share = 1 - _MOST_RESERVED / max(job.remaining, _MOST_RESERVED)
                return self._list(job.share(max(share, _LISTING_SHARE)))
        parts = inhabited(self.domain, job).parts
        points = [point for part in parts if (point := inner_point(part, job))]
        if len(points) < len(parts):
            return self._list(job)
        self.trees = [
            SlopeTree(self.network, *own, self.norm, self.jointly, job, self._record)
            for own in zip(parts, points)
        ]
        seconds = _HEAD_START if free <= MAX_BOUNDED else math.inf
        while not self._branch(job, job.seconds + seconds):
            with suppress(OutOfTime, LimitError):
                return self._list(Job(min(seconds / 2, max(job.remaining, 0)), job.workers, job.report))
            seconds *= 2

    def _list(self, job: Job) -> None:
        for plan in plans(self.network, self.domain, job):
            for steepest in steeper_regions(self.network, plan, self.norm, self.jointly, job):
                self._take(steepest)
        self.is_done, self.trees = True, []

    def _branch(self, job: Job, until: float) -> bool:
        """Whether it has closed by then. The part with the highest bound goes first."""
        due = job.seconds
        while (tree := max(self.trees, key=lambda tree: tree.upper)).upper >= 0:
            if job.seconds > until:
                return False
            if job.seconds >= due:
                self._notify(self)
                job.report(f"The constant is at most {float(self.upper):.6g}")
                due = job.seconds + _REPORT_EVERY
            tree.raise_level(self.best.power if self.best else Fraction())
            try:
                tree.step(job)
            finally:
                self._take(tree.best)
        self.is_done = True
        return True

    def _take(self, steepest: Steepest | None) -> None:
        if steepest and (self.best is None or steepest.power > self.best.power):
            self.best = steepest
