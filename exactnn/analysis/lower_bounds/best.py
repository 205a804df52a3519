"""`best`: the best piecewise-linear approximation as a network, and a proof that none does better."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, Unpack

from exactnn.analysis.approximation.result import NORMS
from exactnn.analysis.function_of import line_of
from exactnn.analysis.lower_bounds.line_profiles import Subject, bits_to_resolve
from exactnn.analysis.lower_bounds.masses import Grid
from exactnn.analysis.lower_bounds.mean_optima import MeanProblem
from exactnn.analysis.lower_bounds.optima import MAX_PIECES
from exactnn.analysis.lower_bounds.questions import check_question, read_subject, subject_text
from exactnn.analysis.lower_bounds.segments import UNBOUNDED
from exactnn.analysis.lower_bounds.uniform_optima import UniformProblem
from exactnn.engine import inhabited
from exactnn.errors import InputError, OutOfTime, UnsupportedError
from exactnn.expressions.quantity import Quantity
from exactnn.formats.properties.norm_names import function_norm
from exactnn.geometry.polytope import Domain, Point
from exactnn.network.graph import Network
from exactnn.network.info import info
from exactnn.numbers.balls import precision
from exactnn.numbers.rational import plain_number, to_fmpq, to_fraction
from exactnn.numbers.text import counted, exact_text, show
from exactnn.piecewise.line import Line
from exactnn.piecewise.piecewise import Piecewise
from exactnn.results import Method, Result
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis
from exactnn.typing import DomainLike, Number, Target

if TYPE_CHECKING:
    from sympy import Expr

_MAX_DIGITS = 11


@dataclass(frozen=True, kw_only=True, repr=False)
class BestApproximation(Result):
    """A piecewise-linear function near a target and a bound on all others, as `best` gives them.

    Attributes
    ----------
    network, function, pieces, error
        The function in two forms, its pieces, and its certified distance from the target.
    tolerance, min_pieces
        Where an error was given: that, and the pieces that every function within it needs.
    budget, optimum
        Where pieces were given: their number, and the least error of any function with so many.
    witnesses, grid
        What shows the lower bound, as in a `LowerBound`.
    continuous, out_of_time : bool
        Whether only continuous functions compete, and whether the time ran out.
    target, norm, relative, digits
        As they were given.

    Examples
    --------
    >>> found = exactnn.best("x^2", (0, 1), error="1/100")
    >>> found.pieces, found.min_pieces, found.meets
    (4, 4, True)
    """

    network: Network
    function: Piecewise
    pieces: int
    error: Quantity
    target: Expr | Piecewise | Network
    norm: str
    relative: bool
    continuous: bool
    digits: int
    tolerance: Fraction | None
    min_pieces: int | None
    budget: int | None
    optimum: Quantity | None
    witnesses: tuple[Point, ...]
    grid: Grid | None
    out_of_time: bool

    @property
    def meets(self) -> bool:
        """Whether the two halves agree: on the pieces, or on the error to `digits` digits."""
        if self.optimum is None:
            return self.pieces == self.min_pieces
        return (self.optimum.upper - self.optimum.lower) * 10**self.digits <= self.optimum.upper < math.inf

    def __bool__(self) -> NoReturn:
        raise TypeError("This result has no truth value; use `.pieces`, `.error` or `.meets`.")

    def lines(self, exact: bool) -> list[str]:
        kind = f"{'continuous ' * self.continuous}piecewise-linear function"
        measure = f"{'relative ' * self.relative}{NORMS[self.norm]} error"
        subject = subject_text(self.target, 1)
        if self.optimum is not None:
            first = (
                f"The least {measure} against {subject} of a {kind} with "
                f"{counted(self.budget or 0, 'piece', True)} is {self.optimum.text(exact)}."
            )
            agreed = "" if self.optimum.exact is not None else f" to {self.digits} digits"
        else:
            count = f"{self.pieces:,}" if self.meets else f"between {self.min_pieces:,} and {self.pieces:,}"
            first = (
                f"The fewest pieces of a {kind} whose {measure} against {subject} is at most "
                f"{show(self.tolerance or 0, exact)} are {count}."
            )
            agreed = ""
        network = (
            f"A network with {counted(self.pieces, 'piece', True)} and "
            f"{counted(info(self.network).neurons, 'neuron', True)} has the error {self.error.text(exact)}."
        )
        last = "The lower bound does not meet it, so a better one may exist."
        if self.meets:
            last = f"The lower bound meets it{agreed}."
        elif self.out_of_time:
            last = "The time ran out, so this is what was reached; allow more with `timeout=`."
        return [first, network, last]

    def fields(self) -> dict[str, Any]:
        fields = {
            "pieces": self.pieces,
            "neurons": info(self.network).neurons,
            "error": self.error.to_json(),
            "meets": self.meets,
            "out_of_time": self.out_of_time,
            "target": subject_text(self.target, 1),
            "norm": self.norm,
            "relative": self.relative,
            "continuous": self.continuous,
            "breakpoints": [*map(exact_text, map(to_fraction, self.function.breakpoints))],
        }
        if self.optimum is not None:
            return fields | {"optimum": self.optimum.to_json(), "budget": self.budget}
        return fields | {"min_pieces": self.min_pieces, "tolerance": exact_text(self.tolerance or 0)}


@analysis
def best(
    target: Target,
    domain: DomainLike,
    *,
    pieces: int | None = None,
    error: Number | None = None,
    norm: str = "sup",
    relative: bool = False,
    jumps: bool = False,
    output: int | None = None,
    digits: int = 10,
    **options: Unpack[Options],
) -> BestApproximation:
    """The piecewise-linear function with the fewest pieces for an error, or the least error for so many pieces.

    Out of time, it gives the function and the lower bound as far as they were reached.

    Parameters
    ----------
    target : Target
        A formula, a `Piecewise` or a network, of one variable.
    domain : DomainLike
        A bounded interval, such as (0, 1).
    pieces, error
        Give one of the two.
    norm : str, optional
        "sup" or "l1".
    relative : bool, optional
        Measure sup |g − f| / |f|, or ‖g − f‖₁ / ‖f‖₁.
    jumps : bool, optional
        Allow functions that are not continuous.
    output : int, optional
        Which one, of a network with several.
    digits : int, optional
        To which the error reached and the least possible one are to agree.

    Examples
    --------
    >>> exactnn.best("x^2", (0, 1), pieces=4).optimum
    1/128
    """
    job, norm = Job(**options), function_norm(norm)
    job.refuse_checkpoint()
    tolerance = None if error is None else plain_number(error)
    _check_arguments(pieces, tolerance, norm, digits)
    subject, region = read_subject(target, domain)
    subject = _one_output(subject, output)
    kind = UniformProblem if norm == "sup" else MeanProblem
    problem = kind(subject, region, _interval(region, job), relative, not jumps, digits, job)
    budget, goal, out_of_time = int(pieces or 0), None if tolerance is None else to_fmpq(tolerance), False
    with precision(bits_to_resolve(problem.curve, None if relative else goal)):
        try:
            fit, floor = problem.least_error(budget) if goal is None else problem.fewest_pieces(goal)
        except OutOfTime:
            (fit, floor), out_of_time = problem.reached(budget, goal), True
    lower = to_fraction(floor.error)
    return BestApproximation(
        method=Method.WITNESSES,
        domain=region,
        seconds=job.seconds,
        notes=subject.notes if isinstance(subject, Network) else (),
        network=fit.network,
        function=fit.function,
        pieces=fit.pieces,
        error=fit.error,
        target=subject,
        norm=norm,
        relative=relative,
        continuous=not jumps,
        digits=digits,
        tolerance=tolerance,
        min_pieces=None if tolerance is None else floor.pieces,
        budget=None if pieces is None else int(pieces),
        optimum=Quantity.enclosed(lower, fit.error.upper, digits) if tolerance is None else None,
        witnesses=tuple(tuple(map(to_fraction, witness)) for witness in floor.points),
        grid=floor.grid,
        out_of_time=out_of_time,
    )


def _check_arguments(pieces: int | None, error: Fraction | None, norm: str, digits: int) -> None:
    check_question(error, norm)
    if (pieces is None) == (error is None):
        raise InputError("Give either `pieces=` or `error=`.")
    if pieces is not None and not (isinstance(pieces, Integral) and 1 <= int(pieces) <= MAX_PIECES):
        raise InputError(f"The number of pieces is {pieces!r}; give 1 to {MAX_PIECES:,}.")
    if not (isinstance(digits, int) and 1 <= digits <= _MAX_DIGITS):
        raise InputError(f"The least error cannot have {digits!r} digits; ask for 1 to {_MAX_DIGITS}.")


def _one_output(subject: Subject, output: int | None) -> Subject:
    outputs = subject.outputs if isinstance(subject, Network) else 1
    if (output is None and outputs > 1) or (output or 0) not in range(outputs):
        raise InputError(f"Choose one output, from 0 to {outputs - 1}, with `output=`.")
    return subject.output(output) if isinstance(subject, Network) and outputs > 1 else subject


def _interval(domain: Domain, job: Job) -> Line:
    [part, *others] = inhabited(domain, job).parts
    line = None if others or part.inputs > 1 or part.corners is not None else line_of(part, job)
    if line is None:
        raise UnsupportedError(
            "A best approximation needs one input and one interval; `bound` takes several of either."
        )
    if not line.interval.is_bounded:
        raise InputError(UNBOUNDED)
    if line.interval.low == line.interval.high:
        raise InputError("The domain is one point; give an interval.")
    return line
