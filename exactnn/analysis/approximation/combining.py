"""The answers for several outputs, or several parts of a domain, as one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import sympy

from exactnn.analysis.approximation.integrals import root_of
from exactnn.exact.algebraic import square_root
from exactnn.exact.balls import bits_for, precision
from exactnn.exact.quantity import Quantity
from exactnn.exact.rational import to_fraction


def largest_of(quantities: Sequence[Quantity]) -> Quantity:
    """Among equals, one that is attained. If the enclosures do not say which it is, it is only enclosed."""
    ranked = sorted(quantities, key=lambda q: (q.lower, q.attained is True, q.attained is None), reverse=True)
    for best in ranked:
        orders = [(other, _order(best, other)) for other in ranked if other is not best]
        if all(order in (0, 1) for _, order in orders):
            ties = [best, *(other for other, order in orders if order == 0)]
            return max(ties, key=lambda q: (q.attained is True, q.attained is None))
    rivals = [quantity for quantity in ranked if quantity.upper >= ranked[0].lower]
    attained = all(quantity.attained for quantity in rivals) or None
    upper = max(quantity.upper for quantity in rivals)
    exact = upper if upper == ranked[0].lower else None
    return replace(ranked[0], exact=exact, upper=upper, attained=attained)


def _order(first: Quantity, second: Quantity) -> int | None:
    if first.exact is not None and first.exact == second.exact:
        return 0
    if first.lower > second.upper:
        return 1
    if first.exact is None or second.exact is None or math.inf in (first.upper, second.upper):
        return None
    gap = sympy.Add(first.exact, sympy.Mul(-1, second.exact, evaluate=False), evaluate=False)
    return Quantity(gap, first.lower - second.upper, first.upper - second.lower).compare(Fraction(0))


def norm_of(norms: Sequence[Quantity], power: int, digits: int) -> Quantity:
    """The L1 or L2 norm on a union, from those on its disjoint parts."""
    if len(norms) == 1:
        return norms[0]
    if any(norm.exact == math.inf for norm in norms):
        return Quantity.of(math.inf)
    exact = None
    if all(norm.exact is not None for norm in norms):
        total = sympy.Add(*(sympy.sympify(norm.exact) ** power for norm in norms))
        if total.is_Rational:
            return Quantity.of(to_fraction(total) if power == 1 else square_root(to_fraction(total)), digits)
        exact = total if power == 1 else sympy.Pow(total, sympy.S.Half, evaluate=False)
    with precision(bits_for(digits)):
        lower, upper = root_of(sum(n.lower**power for n in norms), sum(n.upper**power for n in norms), power)
    return Quantity.enclosed(lower, upper, digits, exact)


def negated(quantity: Quantity) -> Quantity:
    exact = None if quantity.exact is None else -quantity.exact
    return replace(quantity, exact=exact, lower=-quantity.upper, upper=-quantity.lower)
