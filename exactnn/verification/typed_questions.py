"""The parts of a typed claim that would swell its normal form or are not linear: gaps, long sums, balls, products."""

from collections.abc import Sequence
from fractions import Fraction

from exactnn.branching import point_in
from exactnn.formats.properties.affine_forms import ONE, Linear, at_least, connected, negated
from exactnn.formats.properties.typed_claims import Extremum
from exactnn.geometry import unions
from exactnn.geometry.ball import Ball
from exactnn.geometry.inequalities import (
    And,
    Formula,
    Inequality,
    Or,
    conjuncts,
    inequalities,
    normal_form_size,
)
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.runtime.job import Job

Factors = tuple[Linear, Linear]


def without_gaps(bad: Formula, domain: Domain) -> tuple[Formula, Domain]:
    """Conditions on the inputs with very many alternatives move into the domain, where few of them are left."""
    inputs, own, rest = domain.parts[0].inputs, list[Formula](), list[Formula]()
    for part in conjuncts(bad):
        is_on_inputs = all(k < inputs for row in inequalities(part) for k, _ in row.terms)
        (own if is_on_inputs else rest).append(part)
    if normal_form_size(And(tuple(own)))[0] <= unions.FEW_ALTERNATIVES:
        return bad, domain
    tiles = unions.convex_parts(And(tuple(own)))
    parts = (part.cut(rows) for rows in tiles for part in domain.parts)
    kept = tuple(part for part in parts if not part.is_plainly_empty)
    if any(point_in(part, Job()) is not None for part in kept):
        return connected(And, rest), Domain(kept)
    # A claim may exclude all of its domain, but a domain may not be empty.
    return connected(And, [Or(tuple(map(And, tiles))), *rest]), domain


def network_of(sums: Sequence[Sequence[Extremum]], inputs: int) -> Network:
    """With an output for each sum."""
    x = Signal.input(inputs)

    def signal(value: Linear | Extremum) -> Signal:
        if isinstance(value, Extremum):
            return (Signal.maximum if value.largest else Signal.minimum)(*map(signal, value.parts))
        return x.affine([[value.get(k, 0) for k in range(inputs)]], [value.get(ONE, 0)])

    return Network(x, Signal.concatenate([Signal.concatenate([*map(signal, terms)]).sum() for terms in sums]))


def implied_bounds(bad: Formula, sums: Sequence[Sequence[Extremum]], first: int) -> list[Inequality]:
    """Where a sum of absolute values is at most r, so is each. That gives an L1 ball its box."""
    implied = []
    for row in conjuncts(bad):
        if isinstance(row, Inequality) and len(row.terms) == 1 and row.terms[0][0] >= first:
            [(variable, factor)] = row.terms
            sides = [
                [part for part in t.parts if not isinstance(part, Extremum)] for t in sums[variable - first]
            ]
            are_absolute = all(t.largest for t in sums[variable - first]) and all(
                len(pair) == 2 and pair[0] == negated(pair[1]) for pair in sides
            )
            if factor < 0 and are_absolute:
                implied += [at_least({ONE: row.constant / -factor}, s, False) for pair in sides for s in pair]
    return implied


def without_ball(bad: Formula, products: Sequence[Factors], domain: Domain) -> tuple[Formula, Ball] | None:
    """If the products, of which number k is variable −2 − k, only confine it to one Euclidean ball in all inputs."""
    inputs = domain.parts[0].inputs
    if any(part.corners is not None for part in domain.parts):
        return None
    curved, rest = list[Formula](), list[Formula]()
    for part in conjuncts(bad):
        (curved if any(k < 0 for row in inequalities(part) for k, _ in row.terms) else rest).append(part)
    if len(curved) != 1 or not isinstance(row := curved[0], Inequality) or row.terms[-1][0] >= 0:
        return None
    centre, weights = dict[int, Fraction](), set[Fraction]()
    for variable, factor in row.terms:
        form, other = products[-2 - variable]
        terms = [(k, a) for k, a in form.items() if k != ONE and a]
        if form != other or len(terms) != 1 or terms[0][0] in centre:
            return None
        [(k, a)] = terms
        centre[k] = -form.get(ONE, 0) / a
        weights.add(-factor * a * a)
    if centre.keys() != set(range(inputs)) or len(weights) != 1 or min(*weights, row.constant) <= 0:
        return None
    ball = Ball(tuple(centre[k] for k in range(inputs)), row.constant / weights.pop(), row.strict)
    return connected(And, rest), ball


def numbered_on(
    bad: Formula, products: Sequence[Factors], first: int
) -> tuple[Formula, list[tuple[Inequality, ...]]]:
    """With product k as variable first + k. A factor is the left side of an inequality."""

    def renumbered(row: Inequality) -> Inequality:
        return Inequality.of(
            {k if k >= 0 else first - 2 - k: c for k, c in row.terms}, row.constant, row.strict
        )

    def formula(part: Formula) -> Formula:
        return (
            renumbered(part) if isinstance(part, Inequality) else type(part)(tuple(map(formula, part.parts)))
        )

    return formula(bad), [tuple(renumbered(at_least(f, {}, False)) for f in pair) for pair in products]
