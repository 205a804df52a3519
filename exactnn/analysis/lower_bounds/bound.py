"""How many pieces any piecewise-linear function needs to come near a target, and what that rules out."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from flint import fmpq

from exactnn.analysis.lower_bounds.links import MAX_WITNESSES
from exactnn.analysis.lower_bounds.masses import Grid
from exactnn.analysis.lower_bounds.questions import check_question, read_subject, subject_text
from exactnn.analysis.lower_bounds.search import Search
from exactnn.analysis.regions.region_bounds import max_pieces
from exactnn.errors import InputError, OutOfTime
from exactnn.formats.properties.norm_names import function_norm
from exactnn.geometry.polytope import Point, point_text
from exactnn.network.graph import Network
from exactnn.numbers.rational import plain_number, power, to_fmpq, to_fraction
from exactnn.numbers.text import counted, exact_text, show
from exactnn.piecewise.line import Line
from exactnn.piecewise.piecewise import Piecewise
from exactnn.results import Method, Result, Verdict
from exactnn.runtime.caching import cached_property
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
            origin, direction = point_text(self.line.origin, exact), point_text(self.line.direction, exact)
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
    job.refuse_checkpoint()
    check_question(tolerance, norm := function_norm(norm))
    _check_size(size)
    subject, region = read_subject(target, domain)
    against = subject if isinstance(subject, Network) else None
    outputs = range(against.outputs if against else 1)
    if output is not None and output not in outputs:
        raise InputError(f"There is no output {output}; choose one from 0 to {len(outputs) - 1}.")
    search, out_of_time = Search(to_fmpq(tolerance), norm, job), False
    try:
        for index in outputs if output is None else [output]:
            search.over(against[index] if against else subject, region, index, continuous, size.max_pieces)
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
