"""`evaluate`: a network's outputs at one point or many, exact where they are rational and enclosed otherwise."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Unpack

from flint import arb, fmpq

from exactnn.errors import InputError
from exactnn.expressions.quantity import DIGITS, Quantity, number_json, number_text
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import read_batch, read_point
from exactnn.geometry.inequalities import variable_names
from exactnn.geometry.polytope import Domain, Point, Polytope, point_text
from exactnn.network.enclosed_layers import enclose_layer
from exactnn.network.graph import Network
from exactnn.network.operations import Irrational, Operation
from exactnn.numbers.balls import Undefined, bits_for, ends, precision
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.numbers.text import counted, exact_text
from exactnn.results import Method, Result
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis
from exactnn.typing import Model, PointLike

MAX_DIGITS = 10_000
_SHOWN = 20  # points
_DOUBLINGS = 5  # of the precision; a value that cancels to 0 never gains a significant digit


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Result):
    """What `evaluate` gives for one point.

    Attributes
    ----------
    input : Point
        The point.
    output : tuple[Fraction | Quantity, ...]
        For each output a Fraction, or a `Quantity` that encloses it.

    Examples
    --------
    >>> exactnn.evaluate(exactnn.constructions.square(3), "1/3")
    y = 11/96
    At x = 1/3
    """

    input: Point
    output: tuple[Fraction | Quantity, ...]

    def lines(self, exact: bool) -> list[str]:
        names = variable_names(0, len(self.output))
        return [
            f"{names(k)} {'=' if isinstance(value, Fraction) else 'is'} {number_text(value, exact)}"
            for k, value in enumerate(self.output)
        ]

    def text(self, exact: bool = False) -> str:
        return "\n".join([*self.lines(exact), f"At x = {point_text(self.input, exact)}", *self.notes])

    def fields(self) -> dict[str, Any]:
        return {"input": list(map(exact_text, self.input)), "output": list(map(number_json, self.output))}


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluations(Result):
    """What `evaluate` gives for a batch.

    Attributes
    ----------
    input, output
        For each point, what an `Evaluation` has.

    Examples
    --------
    >>> exactnn.evaluate(exactnn.constructions.square(3), "1/2; 1").output
    ((Fraction(1, 4),), (Fraction(1, 1),))
    """

    input: tuple[Point, ...]
    output: tuple[tuple[Fraction | Quantity, ...], ...]

    def lines(self, exact: bool) -> list[str]:
        shown = len(self.input) if exact else _SHOWN
        rows = [
            f"At x = {point_text(x, exact)}: y = {', '.join(number_text(value, exact) for value in y)}"
            for x, y in zip(self.input[:shown], self.output)
        ]
        first = f"; the first {shown} are shown" if len(self.input) > shown else ""
        return [f"The outputs at {counted(len(self.input), 'point')}{first}.", *rows]

    def text(self, exact: bool = False) -> str:
        return "\n".join([*self.lines(exact), *self.notes])

    def fields(self) -> dict[str, Any]:
        return {
            "input": [[*map(exact_text, x)] for x in self.input],
            "output": [[*map(number_json, y)] for y in self.output],
        }


@analysis
def evaluate(
    network: Model, point: PointLike, digits: int = DIGITS, **options: Unpack[Options]
) -> Evaluation | Evaluations:
    """The outputs at a point, or at each point of a batch: exact where they are rational, and otherwise enclosed.

    Parameters
    ----------
    point : PointLike
        Numbers, an array, text such as "1/3,0.5", or a .npy file. It is a batch if it has two rows or more,
        each with a value for every input; in text, semicolons part the rows.

    Examples
    --------
    >>> net = exactnn.dense([([[1, -1]], [0]), ([[3]], [1])])
    >>> exactnn.evaluate(net, "1/3, 0").output
    (Fraction(2, 1),)
    >>> exactnn.evaluate(net, [[1, 0], [0, 1]]).output
    ((Fraction(4, 1),), (Fraction(1, 1),))
    """
    network = load(network)
    check_digits(digits)
    batch = read_batch(point, network.inputs)
    points = tuple(map(network.point, batch or [read_point(point)]))
    if not network.is_piecewise_linear:
        with Job.start_up():
            import exactnn.network.smooth  # noqa: F401
    job = Job(**options)
    job.refuse_checkpoint()
    outputs = tuple(_at_points(network, points, digits, job))
    shared: dict[str, Any] = {"method": Method.EVALUATION, "seconds": job.seconds, "notes": network.notes}
    if batch:  # they may be anywhere
        return Evaluations(input=points, output=outputs, domain=Domain((Polytope(network.inputs),)), **shared)
    place = Domain((Polytope.box([(x, x) for x in points[0]]),))
    return Evaluation(input=points[0], output=outputs[0], domain=place, **shared)


def _at_points(
    network: Network, points: Sequence[Point], digits: int, job: Job
) -> Iterator[tuple[Fraction | Quantity, ...]]:
    if network.takes_integers:
        yield from network.at_points(points, job.check_time)
        return
    for point in points:
        job.check_time()
        yield _outputs(network, point, digits)


def check_digits(digits: int) -> None:
    if not (isinstance(digits, int) and 1 <= digits <= MAX_DIGITS):
        raise InputError(f"An enclosure cannot have {digits!r} digits; ask for 1 to {MAX_DIGITS:,}.")


def values_at(network: Network, point: Point) -> list[fmpq | arb]:
    """Rationals where the layers allow, and balls at the working precision. May raise Undefined."""
    if network.takes_integers:
        return [*map(to_fmpq, network(point))]
    return network.propagate([to_fmpq(x) for x in point], _operate)


def _outputs(network: Network, point: Point, digits: int) -> tuple[Fraction | Quantity, ...]:
    values = None
    for doubling in range(_DOUBLINGS + 1):
        with precision(bits_for(digits) << doubling), suppress(Undefined):
            values = values_at(network, point)
            outputs = tuple(_reported(value, digits) for value in values)
            if all(isinstance(v, fmpq) or v.rad() * 10 ** (digits + 1) <= v.abs_lower() for v in values):
                break
    if values is None:
        raise InputError(
            f"The network is undefined at x = {point_text(point)}, or too nearly so to tell; move the point."
        )
    return outputs


def _operate(operation: Operation, arguments: Collection[Any]) -> list[Any]:
    if all(isinstance(argument, fmpq) for argument in arguments):
        with suppress(Irrational):
            return [to_fmpq(value) for value in operation([to_fraction(value) for value in arguments])]
    return [_narrowed(value) for value in enclose_layer(operation, arguments)]


def _narrowed(value: arb) -> fmpq | arb:
    """A ball without a radius, such as tanh(0) or a dead ReLU, is a rational again."""
    low, high = ends(value) if value.is_exact() else (0, 1)
    return to_fmpq(low) if low == high else value


def _reported(value: fmpq | arb, digits: int) -> Fraction | Quantity:
    value = value if isinstance(value, fmpq) else _narrowed(value)
    return to_fraction(value) if isinstance(value, fmpq) else Quantity.enclosed(*ends(value), digits)
