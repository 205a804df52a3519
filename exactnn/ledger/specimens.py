"""Two guards, on which no proof rests: some values must meet a theorem's hypotheses, and for those the builder
must return the network that was reasoned about.

Unknowns cannot be compared, but a builder could still tell them from numbers by their type, or by measuring
what it has built from them.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

import sympy
from sympy import Basic, Expr, Symbol

from exactnn.constructions.family import Parallel, Repeat, side_by_side
from exactnn.constructions.opaque import Each, Scaled
from exactnn.errors import ExactnnError, InputError
from exactnn.ledger.obligations import settle, substituted
from exactnn.network.graph import Network
from exactnn.network.operations import Operation
from exactnn.network.signal import Signal
from exactnn.numbers.algebraic import to_sympy
from exactnn.numbers.rational import to_fraction

SIZE = 11  # past the sizes that scripts tend to measure, and still quick to build
Values = Mapping[Symbol, Expr]


def witness(hypotheses: Basic, symbols: set[Symbol]) -> Values | None:
    """Values that meet the hypotheses, with integers that are whole and, if they may be, SIZE."""
    found = settle(sympy.false, [hypotheses]).decision.values
    if found is None:
        return None
    values = {symbol: to_sympy(found.get(symbol.name, Fraction(1))) for symbol in symbols}
    n = min((symbol for symbol in symbols if symbol.is_integer), key=str, default=None)
    if n is None:
        return values
    for size in dict.fromkeys([SIZE, int(sympy.ceiling(values[n])), int(sympy.floor(values[n])), 1, 2, 40]):
        fixed = {n: sympy.Integer(size)}
        with suppress(InputError):  # no values meet them at this size
            if (rest := witness(substituted(hypotheses, fixed), symbols - {n})) is not None:
                return {**rest, **fixed}
    return None


def require_same_specimen(
    general: Network, build: Callable[[Callable[[Any], Any]], Network], values: Values
) -> None:
    """`build` calls the builder, with each argument converted as it is told."""
    is_same = True
    with suppress(ExactnnError):  # the builder may refuse these values
        if not general.is_symbolic:
            built = build(lambda argument: _number(argument, values))
            x = Signal.input(built.inputs)
            point = [Fraction(2 * i + 2, 2 * i + 3) for i in range(built.inputs)]
            is_same = built(point) == Network(x, _instance(general, x, values))(point)
    if not is_same:
        raise InputError(
            "For numbers the builder returns another network than for unknowns; treat them alike, "
            "and let no float arise, as it does in 1/n."
        )


def _number(argument: Any, values: Values) -> Any:
    if isinstance(argument, Each):
        return [_number(argument.entry, values)] * _number(argument.length, values)
    if not isinstance(argument, Basic):
        return argument
    exact = to_fraction(argument.xreplace(values))
    return int(exact) if exact.denominator == 1 else exact


def _instance(general: Network, x: Signal, values: Values) -> Signal:
    def apply(signal: Signal, operation: Operation, name: str) -> Signal:
        if isinstance(operation, Scaled):
            return signal * _number(operation.factor, values)
        if not isinstance(operation, Repeat | Parallel):
            return signal.apply(operation)
        given = {key: _number(value.formula, values) for key, value in operation.parameters.items()}
        if isinstance(operation, Parallel):
            return side_by_side(operation.unit, signal, _number(operation.last, values), **given)
        return operation.family.of(signal, _number(operation.count, values), **given)

    first = general.nodes[0].operation
    if isinstance(first, Parallel) or (isinstance(first, Repeat) and first.family.carry):  # no fixed shape
        return apply(x, first, "")
    return general.of(x, apply)
