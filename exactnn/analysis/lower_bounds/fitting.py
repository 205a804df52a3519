"""From lines that were found in floats to a network with short rational weights. Nothing here is trusted."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from flint import fmpq

from exactnn.analysis.lower_bounds.line_profiles import Curve, Polyline, middle
from exactnn.analysis.lower_bounds.links import Link, Tube
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.shallow import shallow
from exactnn.network.signal import Signal
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piecewise


class Segment(NamedTuple):
    """A line that serves from `low` to `high`, where the error that matters is about `scale`."""

    slope: fmpq
    intercept: fmpq
    low: fmpq
    high: fmpq
    scale: fmpq


def segments_of(chain: Sequence[Link], tube: Tube, continuous: bool) -> list[Segment]:
    found, low = [], tube.curve.knots[0]
    for link in chain:
        high = link.triple[2] if link.triple else tube.curve.knots[-1]
        sizes = (abs(middle(tube.curve.enclosure(x))) for x in (low, (low + high) / 2, high))
        found.append(Segment(*link.line, low, high, tube.error * (min(sizes) if tube.relative else 1)))
        low = link.triple[1] if link.triple and continuous else high
    return found


def rounded(
    segments: Sequence[Segment], slack: fmpq, curve: Polyline | Curve, continuous: bool, decimal: bool
) -> Piecewise | None:
    """Each line moves by at most slack · scale: to short decimals, or to the simplest fractions.

    Those recover an optimum with rational coefficients, which leaves no slack at all.
    None if the lines no longer meet in order.
    """
    short, lines = _decimal if decimal else simplest, []
    for slope, intercept, low, high, scale in segments:
        new = short(slope, slack * scale / (high - low)) if low < high else slope
        lines.append((new, short(intercept + (slope - new) * (low + high) / 2, slack * scale / 2)))
    if not continuous:
        return _with_jumps(lines, segments, slack, curve)
    lines = [line for line, before in zip(lines, [None, *lines]) if line != before]
    if any(left[0] == right[0] for left, right in pairwise(lines)):
        return None
    knots = [(b - d) / (c - a) for (a, b), (c, d) in pairwise(lines)]
    return Piecewise.linear(knots, lines) if all(a < b for a, b in pairwise(knots)) else None


def _with_jumps(
    lines: list[tuple[fmpq, fmpq]], segments: Sequence[Segment], slack: fmpq, curve: Polyline | Curve
) -> Piecewise | None:
    knots: list[fmpq] = []
    values: list[fmpq] = []
    kept = lines[:1]
    for (left, right), line in zip(pairwise(segments), lines[1:]):
        room = slack * (left.high - left.low if right.low == right.high else right.high - right.low) / 32
        room = min(room, slack * (left.high - left.low) / 32) or room
        if isinstance(curve, Polyline) and (slope := curve.steepness(left.high - room, left.high + room)):
            room = min(room, slack * min(left.scale, right.scale) / (2 * slope))
        knot = simplest(left.high, room)
        if isinstance(curve, Curve) and (change := curve.change_near(left.high)) is not None:
            knot = change
        value = middle(curve.enclosure(knot := min(max(knot, curve.knots[0]), curve.knots[-1])))
        if knots and knot <= knots[-1]:  # a piece that is one point
            kept[-1], values[-1] = line, simplest(value, slack * left.scale)
            continue
        values.append(min((a * knot + b for a, b in (line, kept[-1])), key=lambda y: abs(y - value)))
        knots.append(knot)
        kept.append(line)
    return Piecewise.linear(knots, kept, [*map(to_fraction, values)])


def network_of(function: Piecewise) -> Network:
    """One ReLU unit for each kink, and the first line by a skip connection. A jump needs other units."""
    if not function.is_continuous:
        return shallow(function)
    lines = [piece.line or (Fraction(0), Fraction(0)) for piece in function.pieces]
    x = Signal.input(1)
    output = x * lines[0][0] + lines[0][1]
    if changes := [(c - a, d - b) for (a, b), (c, d) in pairwise(lines)]:
        signs = [1 if slope > 0 else -1 for slope, _ in changes]
        hidden = x.affine([[abs(a)] for a, _ in changes], [s * b for s, (_, b) in zip(signs, changes)])
        output = output + hidden.apply(relu).affine([signs], [0])
    return Network(x, output)


def simplest(value: fmpq, room: fmpq) -> fmpq:
    """The first convergent of its continued fraction that is within the room."""
    rest, (p, q), (before_p, before_q) = value, (1, 0), (0, 1)
    while True:
        whole = rest.floor()
        p, q, before_p, before_q = whole * p + before_p, whole * q + before_q, p, q
        if abs(fmpq(p, q) - value) <= room:
            return fmpq(p, q)
        rest = 1 / (rest - whole)


def _decimal(value: fmpq, room: fmpq) -> fmpq:
    """The one with the fewest digits within the room."""
    unit = fmpq(10) ** ((room.p.bit_length() - room.q.bit_length()) * 30103 // 100_000 + 3)
    while room and abs((near := (value / unit + fmpq(1, 2)).floor() * unit) - value) > room:
        unit /= 10
    return near if room else value
