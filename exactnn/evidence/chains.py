"""The error of a network that narrows to one value again and again."""

from typing import cast

from exactnn.checker.reading import Json
from exactnn.evidence.records import spelled
from exactnn.expressions.quantity import Quantity
from exactnn.numbers.rational import to_fraction


def chain_norm(claim: Json, value: Quantity) -> Json:
    """A claim of the kind `norm` as one of the kind `chain_norm`, with its exact, finite value."""
    ends = dict(zip(("lower", "upper"), spelled(map(to_fraction, (value.lower, value.upper)))))
    if value.lower != value.upper:
        import sympy

        power, exact = int(claim["norm"][1:]), cast(sympy.Expr, value.exact)
        is_root = isinstance(exact, sympy.CRootOf)  # as a long radical is
        polynomial = exact.poly.all_coeffs()[::-1] if is_root else [-(exact**power), *[0] * (power - 1), 1]
        ends["root"] = spelled(map(to_fraction, polynomial))
    return claim | ends | {"kind": "chain_norm"}
