"""Ready-made claims, to be given to `verify` in place of a text."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import Any

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.properties.domains import as_domain, read_point
from exactnn.geometry.inequalities import Inequality, Or, variable_names
from exactnn.geometry.polytope import Domain, Point, Polytope, point_text
from exactnn.network.graph import Network
from exactnn.network.logits import without_final_squashing
from exactnn.numbers.rational import plain_number
from exactnn.numbers.text import show
from exactnn.runtime.docstrings import documented
from exactnn.typing import Number, PointLike
from exactnn.verification.questions import Question, ReadyMade
from exactnn.verification.radius.classes import class_names, defeats, position, winners

_ONE = Fraction(1)


@documented
def robust(point: PointLike, radius: Number, label: int | str | None = None) -> ReadyMade:
    """The claim that one class wins, without a tie, wherever no input is further than `radius` from the point.

    A single output stands for the second class above 0 (above 1/2 after a sigmoid, hard or not), and for the first
    below. A domain clips the neighbourhood.

    Parameters
    ----------
    radius : Number
        0 or more.
    label : int | str, optional
        One of the network's `classes` if it has any, and otherwise a position. By default the class that wins
        at the point.

    Examples
    --------
    >>> scores = exactnn.dense([([[1], [-1]], [0, 1])])  # x and 1 − x
    >>> [exactnn.verify(scores, exactnn.robust(0, r)).verdict.value for r in ("0.49", "1/2")]
    ['proved', 'refuted']
    """
    return _Robust(read_point(point), _size(radius, "radius"), label)


def equivalent(tolerance: Number = 0) -> ReadyMade:
    """The claim that two networks, given to `verify` as a list, agree on every input.

    Parameters
    ----------
    tolerance : Number, optional
        The most by which an output may differ.

    Examples
    --------
    >>> pair = [exactnn.constructions.square(1), exactnn.constructions.square(2)]
    >>> exactnn.verify(pair, exactnn.equivalent("1/16"), (0, 1)).verdict
    <Verdict.PROVED: 'proved'>
    """
    return Equivalent(_size(tolerance, "tolerance"))


def monotone(input: int = 0, output: int | None = None, *, decreasing: bool = False) -> ReadyMade:
    """The claim that an output never falls when one input alone grows.

    A counterexample lists the inputs, and then the larger value of that one.

    Parameters
    ----------
    input, output : int, optional
        Which ones, counted from 0. By default every output.
    decreasing : bool, optional
        It never rises instead.

    Examples
    --------
    >>> exactnn.verify(exactnn.constructions.square(2), exactnn.monotone(), (0, 1)).verdict
    <Verdict.PROVED: 'proved'>
    """
    return _Monotone(input, output, decreasing)


@dataclass(frozen=True)
class _Robust(ReadyMade):
    point: Point
    radius: Fraction
    label: int | str | None

    def question(self, networks: tuple[Network, ...], domain: Any) -> Question:
        [network] = _counted(networks, 1, "Robustness")
        names, point = class_names(network), network.point(self.point)
        logits = without_final_squashing(network)
        label = self._winner(logits) if self.label is None else position(self.label, network)
        rows = tuple(defeats(network, label).values())
        bad = rows[0] if network.outputs == 1 else Or(rows)
        ball = Polytope.box([(value - self.radius, value + self.radius) for value in point])
        near = Domain(tuple(part.cut(ball.constraints) for part in as_domain(domain, network).parts))
        words = f"class {names[label]} wins within {show(self.radius, True)} of {point_text(point)} in every input"
        return Question.of(networks, bad, near, words)

    def _winner(self, logits: Network) -> int:
        first, *others = winners(logits, self.point)
        if others:
            raise InputError("Two classes tie at the point itself; say which is meant with `label`.")
        return first


@dataclass(frozen=True)
class Equivalent(ReadyMade):
    tolerance: Fraction

    def question(self, networks: tuple[Network, ...], domain: Any) -> Question:
        f, g = _counted(networks, 2, "Equivalence")
        if (f.inputs, f.outputs) != (g.inputs, g.outputs):
            raise InputError(
                f"One network has {f.inputs} inputs and {f.outputs} outputs, and the other {g.inputs} and "
                f"{g.outputs}; compare networks of one shape."
            )
        if f.classes and g.classes and f.classes != g.classes:
            raise InputError(
                "The two classifiers have different classes; compare classifiers of the same ones."
            )
        pairs = [(y, y + f.outputs) for y in range(f.inputs, f.inputs + f.outputs)]
        bad = Or(tuple(_gap(a, b, self.tolerance, True) for pair in pairs for a, b in (pair, pair[::-1])))
        within = f"differ by at most {show(self.tolerance, True)}" if self.tolerance else "are equal"
        whole, _ = as_domain(domain, f), as_domain(domain, g)
        return Question.of(networks, bad, whole, f"the two networks' outputs {within}", [range(f.inputs)] * 2)


@dataclass(frozen=True)
class _Monotone(ReadyMade):
    input: int
    output: int | None
    decreasing: bool

    def question(self, networks: tuple[Network, ...], domain: Any) -> Question:
        [f] = _counted(networks, 1, "Monotonicity")
        size, moved, parts = f.inputs, _index(self.input, f.inputs, "input"), as_domain(domain, f).parts
        if any(part.corners is not None for part in parts):
            raise UnsupportedError(
                "Monotonicity moves one input alone; give a box or inequalities as its domain."
            )
        later = [size if index == moved else index for index in range(size)]
        grows = _gap(size, moved, Fraction(0), False)
        pairs = (
            Polytope(size + 1, tuple(dict.fromkeys((*a.constraints, *_renamed(b, later), grows))))
            for a in parts
            for b in parts
        )
        outputs = range(f.outputs) if self.output is None else [_index(self.output, f.outputs, "output")]
        way = -1 if self.decreasing else 1
        values = [(size + 1 + k, size + 1 + f.outputs + k)[::way] for k in outputs]
        bad = Or(tuple(_gap(high, low, Fraction(0), True) for high, low in values))
        name = variable_names(size, f.outputs)
        subject = f"{name(size + outputs[0])} never" if len(outputs) == 1 else "no output"
        words = f"{subject} {'rises' if self.decreasing else 'falls'} as x{moved} grows to x{size}"
        return Question.of([f, f], bad, Domain(tuple(pairs)), words, [range(size), later])


def _gap(high: int, low: int, least: Fraction, strict: bool) -> Inequality:
    """One variable exceeds another by at least this much, or by more if strict."""
    return Inequality.of({high: _ONE, low: -_ONE}, -least, strict)


def _renamed(part: Polytope, names: list[int]) -> list[Inequality]:
    return [
        Inequality.of({names[index]: factor for index, factor in row.terms}, row.constant, row.strict)
        for row in part.constraints
    ]


def _counted(networks: tuple[Network, ...], count: int, claim: str) -> tuple[Network, ...]:
    if len(networks) != count:
        raise InputError(f"{claim} is a claim about {count} network{'s' * (count > 1)}; give that many.")
    return networks


def _index(number: Any, count: int, kind: str) -> int:
    if not isinstance(number, Integral) or not 0 <= int(number) < count:
        raise InputError(f"There is no {kind} {number!r:.40}; give a number from 0 to {count - 1}.")
    return int(number)


def _size(value: Any, name: str) -> Fraction:
    size = plain_number(value)
    if size < 0:
        raise InputError(f"The {name} is {show(size)}; give 0 or more.")
    return size
