"""Whether a statement is the very property that a VNN-LIB file describes."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Any

from exactnn.checker import formulas
from exactnn.checker.domain import Row
from exactnn.checker.evidence import EMPTY, Claim
from exactnn.checker.kinds import linear
from exactnn.checker.reading import Invalid, require
from exactnn.evidence.migration import inequality_of
from exactnn.formats.properties.vnnlib import Specification
from exactnn.geometry.inequalities import And, Formula, Inequality, Or, alternatives
from exactnn.network.digest import digest
from exactnn.network.graph import Network, Node
from exactnn.network.operations import Activation, Smooth, Softmax
from exactnn.network.wiring import consecutive
from exactnn.numbers.rational import to_fmpq
from exactnn.verification.squashing import has_logits


def check_specification(claim: Claim, networks: Sequence[Network], specification: Specification) -> None:
    other = f"The evidence is about another property than {specification.path.name!r}."
    parts, inputs = claim.evidence.domain, claim.evidence.inputs
    if not isinstance(claim, linear.Claim) or any(part.corners for part in parts):
        raise Invalid(other)
    sizes = [(declared.inputs, declared.outputs) for declared in specification.networks]
    require(sizes == [(network.inputs, network.outputs) for network in networks], other)
    require(claim.wiring == consecutive(networks), other)
    digests = {declared.name: digest(f) for declared, f in zip(specification.networks, networks)}
    require(all(digests[d.name] == digests[d.equal_to or d.name] for d in specification.networks), other)
    bad = specification.bad
    if claim.logits:
        require(all(map(has_logits, networks)), other)
        families = [(n, _family(f, f.nodes[-1], k)) for n, f in enumerate(networks) for k in range(f.outputs)]
        bad = _in_logits(bad, {inputs + k: f for k, f in enumerate(families) if f[1]})
    domain = Or(tuple(_formula(("and", *part.rows)) for part in parts))
    stated = _formula(claim.bad)
    is_copy = domain == Or((And(()),)) and stated == bad
    require(is_copy or _normal_form(And((domain, stated))) == _normal_form(bad), other)
    if claim.holds and (found := formulas.alternatives(claim.bad, claim.evidence)):
        point = claim.evidence.inside
        require(
            point and any(all(r.holds(point) for r in rows if r.is_within(inputs)) for rows in found), EMPTY
        )


def checker_formula(formula: Formula) -> formulas.Formula:
    if isinstance(formula, Inequality):
        return Row(
            tuple((k, to_fmpq(c)) for k, c in formula.terms), to_fmpq(formula.constant), formula.strict
        )
    return "and" if isinstance(formula, And) else "or", *map(checker_formula, formula.parts)


def _formula(formula: formulas.Formula) -> Formula:
    if isinstance(formula, Row):
        return inequality_of(formula)
    return (And if formula[0] == "and" else Or)(tuple(map(_formula, formula[1:])))


def _normal_form(formula: Formula) -> set[frozenset[Hashable]]:
    def scaled(row: Inequality) -> Hashable:
        scale = abs(row.terms[0][1]) if row.terms else 1
        return tuple((k, c / scale) for k, c in row.terms), row.constant / scale, row.strict

    return {frozenset(map(scaled, alternative)) for alternative in alternatives(formula)}


def _family(network: Network, node: Node, row: int) -> tuple[Any, ...] | None:
    """For a squashed value: a key that it shares with those whose order is that of their logits."""
    entries = [
        (name, w.columns[k]) for name, w in node.weights.items() for k in range(*w.row_starts[row : row + 2])
    ]
    for parent in network.nodes:
        for unit in (unit for name, unit in entries if name == parent.name):
            match parent.operation:
                case Softmax(sizes=sizes):
                    return parent.name, bisect_right([*accumulate(sizes)], unit)
                case Activation(functions=(Smooth(name="sigmoid"),)):
                    return ("sigmoid",)
                case Activation(functions=(Smooth(name="log"),)):
                    return "log", parent.name, _family(network, parent, unit)
    return None


def _in_logits(formula: Formula, families: dict[int, Any]) -> Formula:
    """The same set in terms of logits: a sigmoid is 1/2 at 0, and each family keeps their order."""
    if not isinstance(formula, Inequality):
        return type(formula)(tuple(_in_logits(part, families) for part in formula.parts))
    match [(families.get(variable), coefficient) for variable, coefficient in formula.terms]:
        case terms if not any(family for family, _ in terms):
            return formula
        case [((_, ("sigmoid",)), c)] if formula.constant == -c / 2:
            return Inequality(formula.terms, Fraction(0), formula.strict)
        case [(first, a), (second, b)] if first and second and a == -b and not formula.constant:
            if first == second or first[1] == second[1] == ("sigmoid",):
                return formula
    raise Invalid("The evidence is about logits, which do not decide a comparison of the property.")
