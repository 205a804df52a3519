"""How many pieces any piecewise-linear function needs to come near a target, and what that rules out."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
from flint import fmpq

from exactnn.analysis.approximation.result import target_text
from exactnn.analysis.lower_bounds import masses
from exactnn.analysis.lower_bounds.line_profiles import Curve, Polyline, bits_to_resolve, curve_of
from exactnn.analysis.lower_bounds.links import MAX_WITNESSES, Tube, triples
from exactnn.analysis.lower_bounds.masses import Grid
from exactnn.analysis.lower_bounds.segments import segments
from exactnn.analysis.regions.region_bounds import max_pieces
from exactnn.errors import InputError, OutOfTime
from exactnn.formats.files import extension
from exactnn.formats.limits import check_shape
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain
from exactnn.formats.properties.typed_targets import as_target, is_model, least_inputs
from exactnn.formats.properties.vnnlib import read_vnnlib
from exactnn.geometry.polytope import Domain, Point, Polytope, point_text
from exactnn.network.graph import Network
from exactnn.numbers.balls import precision
from exactnn.numbers.rational import counted, exact_text, plain_number, power, show, to_fmpq, to_fraction
from exactnn.piecewise.line import Line
from exactnn.piecewise.piecewise import Piecewise
from exactnn.results import Method, Result, Verdict
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis
from exactnn.typing import DomainLike, Number, Target

if TYPE_CHECKING:
    from sympy import Expr

_SHOWN = 3  # witnesses in words


class Size(NamedTuple):
    """Of ReLU networks: a width and a depth, or the neurons in all and perhaps a depth."""

    width: int | None
    depth: int | None
    neurons: int | None

    @property
    def max_pieces(self) -> int | None:
        """Along a line, n units cut each piece of the earlier layers at most n times; equal layers cut most."""
        if self.neurons is None:
            return None if self.width is None or self.depth is None else max_pieces(self.width, self.depth)
        layers = self.neurons if self.depth is None else min(self.depth - 1, self.neurons)
        width, wider = divmod(self.neurons, layers) if layers else (0, 0)
        return int(power(Fraction(width + 2), wider) * power(Fraction(width + 1), layers - wider))

    def text(self) -> str:
        first = f"width {self.width:,}" if self.neurons is None else counted(self.neurons, "neuron")
        return first if self.depth is None else f"{first} and depth {self.depth:,}"


@dataclass(frozen=True, kw_only=True, repr=False)
class LowerBound(Result):
    """That every piecewise-linear function within an error has so many pieces, as `bound` gives it.

    Attributes
    ----------
    min_pieces, line
        It has at least so many along the inputs line.origin + t · line.direction.
    witnesses, grid
        What shows that: values of t, as ascending triples for the sup norm and intervals for L1, unless a grid
        takes their place.
    target, against, output
        A formula or a `Piecewise`, or else a network and one of its outputs.
    continuous, out_of_time : bool
        Whether this is said of continuous functions only, and whether the time ran out.
    error, norm, size, width, depth, neurons
        As they were given.

    Examples
    --------
    >>> found = exactnn.bound("x^2", (0, 1), "1e-4", width=3, depth=3)
    >>> found.min_pieces, found.max_pieces, found.verdict
    (36, 16, <Verdict.PROVED: 'proved'>)
    """

    target: Expr | Piecewise | None
    against: Network | None
    output: int
    error: Fraction
    norm: str
    line: Line
    min_pieces: int
    width: int | None
    depth: int | None
    neurons: int | None
    continuous: bool
    out_of_time: bool
    grid: Grid | None
    _points: list[tuple[fmpq, ...]]

    @cached_property
    def witnesses(self) -> tuple[Point, ...]:
        return tuple(tuple(map(to_fraction, witness)) for witness in self._points)

    @property
    def max_pieces(self) -> int | None:
        """Of a ReLU network of the given size."""
        return self.size.max_pieces

    @property
    def size(self) -> Size:
        return Size(self.width, self.depth, self.neurons)

    @property
    def verdict(self) -> Verdict | None:
        """With a size: proved if no ReLU network of that size comes within the error."""
        if self.max_pieces is None:
            return None
        return Verdict.PROVED if self.min_pieces > self.max_pieces else Verdict.UNKNOWN

    @property
    def _target_text(self) -> str | None:
        return None if self.target is None else subject_text(self.target, self.domain.parts[0].inputs)

    def __bool__(self) -> bool:
        raise TypeError('A bound has no truth value; use `.min_pieces`, or test `.verdict == "proved"`.')

    def lines(self, exact: bool) -> list[str]:
        subject = self._target_text if self.against is None else f"output {self.output} of the network"
        subject = "the network" if self.against and self.against.outputs == 1 else subject
        lines = [
            f"Any {'continuous ' * self.continuous}piecewise-linear function within {show(self.error, exact)} "
            f"of {subject} in the {self.norm} norm has at least {counted(self.min_pieces, 'piece', True)}."
        ]
        if self.max_pieces is not None:
            outcome = (
                "so none reaches that error" if self.verdict == "proved" else "so this does not rule one out"
            )
            lines.append(
                f"{str(self.verdict).capitalize()}: a ReLU network of {self.size.text()} "
                f"has at most {show(self.max_pieces, exact)} pieces along a line, {outcome}."
            )
        if len(self.line.origin) > 1 or self.domain.parts[0].corners is not None:
            origin, direction = (
                point_text(point, exact) for point in (self.line.origin, self.line.direction)
            )
            low, high = (show(to_fraction(end), exact) for end in self.line.interval[:2])
            lines.append(
                f"Counted on the segment x = {origin} + t * {direction}, for t from {low} to {high}."
                + " Length is measured in t." * (self.norm == "l1")
            )
        if self._points:
            shown = self._points if exact else self._points[:_SHOWN]
            texts = [point_text([to_fraction(t) for t in witness], exact) for witness in shown]
            rest = [f"… ({len(self._points) - len(shown):,} more)"] * (len(shown) < len(self._points))
            lines.append(f"Witnesses: {', '.join(texts + rest)}")
        if self.grid:
            lines.append(f"Shown by a dynamic programme on {self.grid.cells:,} equal cells.")
        if self.out_of_time:
            lines.append("The time ran out, so this is the bound reached; allow more with `timeout=`.")
        elif len(self._points) == MAX_WITNESSES:
            lines.append("The search stopped at its limit of witnesses; the true number may be far larger.")
        return lines

    def fields(self) -> dict[str, Any]:
        fields = {
            "min_pieces": self.min_pieces,
            "target": self._target_text,
            "output": self.output,
            "error": exact_text(self.error),
            "norm": self.norm,
            "continuous": self.continuous,
            "out_of_time": self.out_of_time,
            "origin": list(map(exact_text, self.line.origin)),
            "direction": list(map(exact_text, self.line.direction)),
            "witnesses": [list(map(str, witness)) for witness in self._points],
        }
        size = self.size._asdict() | {"max_pieces": self.max_pieces, "verdict": self.verdict}
        return fields if self.max_pieces is None else fields | size


@analysis
def bound(
    target: Target,
    domain: DomainLike,
    error: Number,
    *,
    norm: str = "sup",
    continuous: bool = False,
    width: int | None = None,
    depth: int | None = None,
    neurons: int | None = None,
    output: int | None = None,
    **options: Unpack[Options],
) -> LowerBound:
    """A certified least number of pieces that a piecewise-linear function needs to come within an error.

    With several inputs it counts along a segment. Out of time, it gives the bound reached.

    Parameters
    ----------
    error : Number
        The largest distance from the target to allow.
    norm : str, optional
        "sup" or "l1".
    continuous : bool, optional
        Allow no jumps.
    width, depth, neurons : int, optional
        A width and a depth, or the neurons in all and perhaps a depth. The `verdict` says whether the bound
        rules out all ReLU networks of that size.
    output : int, optional
        Of a network with several; by default the hardest.

    Examples
    --------
    >>> exactnn.bound("x^2", (0, 1), "1e-4", neurons=5).verdict
    <Verdict.PROVED: 'proved'>
    """
    job, tolerance, size = Job(**options), plain_number(error), Size(width, depth, neurons)
    check_question(tolerance, norm)
    _check_size(size)
    subject, region = read_subject(target, domain)
    against = subject if isinstance(subject, Network) else None
    outputs = range(against.outputs if against else 1)
    if output is not None and output not in outputs:
        raise InputError(f"There is no output {output}; choose one from 0 to {len(outputs) - 1}.")
    search, out_of_time = Search(to_fmpq(tolerance), norm, job), False
    try:
        for index in outputs if output is None else [output]:
            function = against[index] if against else subject
            lines = segments(region, function, norm, job)
            for line in [*lines] if norm == "l1" else lines:  # a wide part voids an L1 bound on the others
                curve, place = curve_of(function, line, job), Reached(line, index, continuous)
                with precision(bits_to_resolve(curve, search.error)):
                    search.along(curve, place)
                    # Networks are continuous, which may rule out a size that jumps would not.
                    if norm == "sup" and not continuous and search.pieces <= (size.max_pieces or 0):
                        search.along(curve, replace(place, continuous=True))
    except OutOfTime:
        if search.pieces <= 1:
            raise OutOfTime(min_pieces=1) from None
        out_of_time = True
    if (best := search.best) is None:
        raise InputError("The domain holds no segment; give one that is more than a point.")
    return LowerBound(
        method=Method.WITNESSES,
        domain=region,
        seconds=job.seconds,
        notes=against.notes if against else (),
        target=None if against else subject,
        against=against,
        output=best.output,
        error=tolerance,
        norm=norm,
        line=best.line,
        min_pieces=best.pieces,
        width=width,
        depth=depth,
        neurons=neurons,
        continuous=best.continuous,
        out_of_time=out_of_time,
        grid=best.grid,
        _points=best.points,
    )


@dataclass
class Reached:
    """A bound, with where and how it was shown."""

    line: Line
    output: int
    continuous: bool
    pieces: int = 1
    points: list[tuple[fmpq, ...]] = field(default_factory=list)
    grid: Grid | None = None


class Search:
    """The best bound so far over the lines and outputs that it is shown, whenever the time runs out."""

    def __init__(self, error: fmpq, norm: str, job: Job) -> None:
        self.error, self.norm, self.job = error, norm, job
        self.best: Reached | None = None

    @property
    def pieces(self) -> int:
        return self.best.pieces if self.best else 0

    def along(self, curve: Polyline | Curve, place: Reached) -> None:
        if not (self.error or curve.is_linear):
            raise InputError("An error of 0 suits only a continuous piecewise-linear function; give more.")
        self._offer(place)
        if self.norm == "sup":
            found = replace(place, points=[])
            for triple in triples(Tube(curve, self.error), place.continuous, self.job):
                found.points.append(triple)
                found.pieces += 1
                self._offer(found)
            return
        pieces, points = masses.intervals(curve, self.error, self.job, masses.MAX_CELLS // 8)
        self._offer(replace(place, pieces=pieces, points=[*points]))
        for grid in masses.grids(curve, self.error, self.job) if self.error else ():
            self._offer(replace(place, pieces=grid.least_pieces(self.error), grid=grid))
        if self.pieces > masses.MAX_CELLS // 8:  # the grid is too coarse for so many
            pieces, points = masses.intervals(curve, self.error, self.job, MAX_WITNESSES)
            self._offer(replace(place, pieces=pieces, points=[*points]))

    def _offer(self, found: Reached) -> None:
        if found.pieces > self.pieces:
            self.best = found
        self.job.report(f"at least {self.pieces:,} pieces")


def check_question(error: Fraction | None, norm: str) -> None:
    if error is not None and error < 0:
        raise InputError(f"The error {show(error)} is negative; give the distance to come within.")
    if norm not in ("sup", "l1"):
        raise InputError(f"There is no lower bound in the norm {norm!r}; choose sup or l1.")


def _check_size(size: Size) -> None:
    given = [number for number in size if number is not None]
    if given and not (
        all(isinstance(number, Integral) and number >= 1 for number in given)
        and (size.width is None) != (size.neurons is None)
        and size.max_pieces  # which refuses an absurd size before the search
    ):
        raise InputError(
            "A size is incomplete or not positive; give a width and a depth of 1 or more, "
            "or the neurons in all and perhaps a depth."
        )


def read_subject(target: Any, domain: Any) -> tuple[Any, Domain]:
    """A Network, a Piecewise or a SymPy expression, and its domain."""
    if isinstance(target, Network) or is_model(target):
        network = load(target)
        return network, as_domain(domain, network)
    if isinstance(target, Piecewise):
        return target, as_domain(domain, 1)
    region = as_domain(domain, inputs_of(target, domain))
    return as_target(target, region.parts[0].inputs, region), region


def subject_text(subject: Any, inputs: int) -> str:
    if isinstance(subject, Piecewise):
        return f"a function of {counted(subject.count, 'piece')}"
    return "the network" if isinstance(subject, Network) else target_text(subject, inputs)


def inputs_of(target: Any, domain: Any) -> int:
    """As many as the domain has; where it fits any number, as many as the target names."""
    if isinstance(domain, Domain | Polytope):
        return (domain.parts[0] if isinstance(domain, Domain) else domain).inputs
    if isinstance(domain, str | os.PathLike) and extension(domain) == ".vnnlib":
        return read_vnnlib(domain).inputs
    if isinstance(domain, str):
        ranges = domain.strip(" ,").count(",") + 1
    else:
        ranges = len(domain) if isinstance(domain, list) and np.ndim(domain[:1]) > 1 else 1
    inputs = ranges if ranges > 1 else least_inputs(target)
    check_shape([inputs])
    return inputs
