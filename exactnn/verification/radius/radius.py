"""`radius`: the least distance from a point to one where its class does not win alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Unpack

from exactnn.errors import InputError, OutOfTime, UnsupportedError
from exactnn.expressions.quantity import Extended, Quantity
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain, read_point
from exactnn.formats.properties.norm_names import vector_norm
from exactnn.geometry.polytope import Point, point_text
from exactnn.network.graph import Network
from exactnn.network.logits import without_final_squashing
from exactnn.numbers.algebraic import square_root
from exactnn.numbers.balls import ball, ends, precision
from exactnn.numbers.text import exact_text
from exactnn.results import Result
from exactnn.runtime.job import Job, Options
from exactnn.runtime.supervision import analysis, fall_back_on
from exactnn.typing import DomainLike, Model, PointLike
from exactnn.verification.radius.classes import class_names, defeats, position, winners
from exactnn.verification.radius.hulls import Setting
from exactnn.verification.radius.narrowing import Bracket, Narrowing

if TYPE_CHECKING:
    from sympy import Expr


@dataclass(frozen=True, kw_only=True, repr=False)
class Radius(Result):
    """The distance that `radius` gives.

    Attributes
    ----------
    radius, label, rival
        The class `label` wins alone nearer than `radius` to the point. At `radius.at`, `rival` reaches it.
        Where classes tie at the point itself, `label` is the first of them.
    out_of_time : bool
        Whether the time ran out, so that the radius is only enclosed.
    network, point, norm
        As they were given.
    setting, bracket
        For the evidence.

    Examples
    --------
    >>> found = exactnn.radius(exactnn.dense([([[1], [-1]], [0, 1])]), 0)
    >>> found.exact, found.label, found.rival
    (Fraction(1, 2), '1', '0')
    """

    radius: Quantity
    norm: str
    point: Point
    label: str
    rival: str | None
    out_of_time: bool
    network: Network = field(compare=False)
    setting: Setting = field(compare=False)
    bracket: Bracket = field(compare=False)

    @property
    def exact(self) -> Fraction | float | Expr | None:
        """A Fraction, infinity, a square root in SymPy, or None if only ends are known."""
        return self.radius.exact

    def lines(self, exact: bool) -> list[str]:
        label, rival, at = self.label, self.rival, self.bracket.nearest and self.bracket.nearest.at
        first = f"The radius of class {label} is {self.radius.text(exact)} in the {self.norm}-norm."
        if self.exact == math.inf:
            return [f"The radius of class {label} is infinite: it wins alone on the whole domain."]
        if at is None:
            second = "No point where it does not win alone has been found."
        elif at == self.point and self.radius.attained:
            second = f"It does not win alone at the point itself: class {rival} scores at least as much."
        else:
            where = "at points arbitrarily near" if self.bracket.is_limit else "at"
            second = f"Class {rival} scores at least as much {where} x = {point_text(at, exact)}"
            second += ", the nearest so far." if self.exact is None else "."
        return [first, second, *["The time ran out; allow more with `timeout=`."] * self.out_of_time]

    def fields(self) -> dict[str, Any]:
        return {
            "radius": self.radius.to_json(),
            "norm": self.norm,
            "point": [*map(exact_text, self.point)],
            "label": self.label,
            "rival": self.rival,
            "out_of_time": self.out_of_time,
        }


@analysis
def radius(
    network: Model,
    at: PointLike,
    domain: DomainLike | None = None,
    *,
    norm: str | float = "inf",
    label: int | str | None = None,
    certify: bool = False,
    **options: Unpack[Options],
) -> Radius:
    """The least distance from a point to one of the domain where its class does not win alone.

    It is 0 at a tie, and infinite if there is no such point. Out of time, it lies between proven ends.
    So it does with hidden smooth units, where the search ends once they agree to one part in 1,000.

    Parameters
    ----------
    network : Model
        A classifier. A single output stands for the second class above 0 (above 1/2 after a sigmoid), and for
        the first below.
    at : PointLike
        The point, which must lie in the domain.
    norm : str | float, optional
        "inf", 1 or 2.
    label : int | str, optional
        The class that is meant; by default the one that wins at the point.

    Examples
    --------
    >>> scores = exactnn.dense([([[3, 4], [0, 0]], [0, 0])])
    >>> [str(exactnn.radius(scores, [1, 1], norm=norm).exact) for norm in ("inf", 1, 2)]
    ['1', '7/4', '7/5']
    """
    network, job, norm = load(network), Job(**options), vector_norm(norm)
    job.refuse_checkpoint()
    if norm not in ("inf", "1", "2"):
        raise InputError(f"There is no norm {norm!r} for a radius; choose inf, 1 or 2.")
    names, logits = class_names(network), without_final_squashing(network)
    domain, centre = as_domain(domain, network), network.point(read_point(at))
    if any(part.corners is not None for part in domain.parts):
        raise UnsupportedError("A radius needs a box or inequalities as its domain.")
    if not any(part.contains(centre) for part in domain.parts):
        raise InputError(f"The point {point_text(centre)} is outside the domain; give one that holds it.")
    own = winners(logits, centre)[0] if label is None else position(label, network)
    rivals = {row: names[k] for k, row in defeats(logits, own).items()}
    setting = Setting(logits, tuple(rivals), domain, centre, norm)

    def result(bracket: Bracket, seconds: float, is_late: bool) -> Radius:
        return Radius(
            radius=_quantity(bracket, norm),
            norm=norm,
            point=centre,
            label=names[own],
            rival=rivals[bracket.nearest.row] if bracket.nearest else None,
            out_of_time=is_late and bracket.lower < bracket.upper,
            network=network,
            setting=setting,
            bracket=bracket,
            domain=domain,
            method=bracket.method,
            seconds=seconds,
            notes=network.notes,
        )

    def note(bracket: Bracket) -> None:
        fall_back_on(lambda: result(bracket._replace(proved=None), job.seconds + job.remaining, True))

    narrowing = Narrowing(setting, certify, note)
    try:
        narrowing.run(job)
    except OutOfTime:
        return result(narrowing.bracket, job.seconds, True)
    return result(narrowing.bracket, job.seconds, False)


def _quantity(bracket: Bracket, norm: str) -> Quantity:
    lower, upper, at = bracket.lower, bracket.upper, bracket.nearest and bracket.nearest.at
    if lower < upper:
        return Quantity.enclosed(_root(lower, norm)[0], _root(upper, norm)[1], at=at)
    value = square_root(lower) if norm == "2" and at else lower
    return Quantity.of(value, at=at, attained=None if bracket.is_limit else at is not None)


def _root(power: Extended, norm: str) -> tuple[Extended, Extended]:
    if norm != "2" or isinstance(power, float) or not power:
        return power, power
    with precision(96):
        return ends(ball(Fraction(power)).sqrt())
