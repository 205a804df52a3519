"""Targets as terms in a few operations, and their values on rationals, balls and series of balls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import takewhile
from operator import add, mul
from typing import TypeAlias

from flint import arb, arb_series, fmpq, fmpq_mpoly

from ..points import MAX_BITS, Undecided, Value, larger, short, sign
from ..reading import Json, integer, number, well_formed, within

MAX_NESTING = 200
ANALYTIC = ("exp", "log", "sin", "cos", "tanh", "atan", "erf")


class Term:
    """x(k), pi, undefined, add, mul, pow, max(a, b), step(a) = [a > 0], if(c, a, b), or one of ANALYTIC.

    root(a, e) is pow(a, e) where a ≥ 0 and e > 0 are known. Terms may share their parts.
    """

    def __init__(self, name: str, *parts: Value) -> None:
        self.name, self.parts = name, [fmpq(part) if type(part) is int else part for part in parts]
        self.may_jump: bool = name in ("step", "if") or any(isinstance(p, Term) and p.may_jump for p in parts)

    def __add__(self, other: Value) -> Term:
        return Term("add", self, other)

    def __mul__(self, other: Value) -> Term:
        return Term("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Value) -> Term:
        return self + -1 * other

    def __rsub__(self, other: Value) -> Term:
        return -1 * self + other

    def __pow__(self, exponent: Value) -> Term:
        return Term("pow", self, exponent)


Expression: TypeAlias = Term | fmpq | fmpq_mpoly  # a polynomial is in the coordinates of the point
HALF = fmpq(1, 2)


def step(z: Value) -> Term:
    return Term("step", z)


def _analytic(name: str, z: Value) -> Term:
    return Term(name, z)


def _asin(z: Value) -> Term:
    return 2 * Term("atan", (1 + Term("pow", 1 - z * z, HALF)) ** -1 * z)


def _cases(*parts: Value) -> Expression:
    pairs = [*zip(parts[::2], parts[1::2], strict=True)]
    within(len(pairs), MAX_NESTING, "cases")
    return reduce(lambda rest, case: Term("if", case[1], case[0], rest), pairs[::-1], Term("undefined"))


def _largest(first: Value, *others: Value) -> Expression:
    middle = len(others) // 2
    return Term("max", _largest(first, *others[:middle]), _largest(*others[middle:])) if others else first


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(_analytic, name) for name in ANALYTIC},
    "add": lambda first, *others: Term("add", first, *others),
    "mul": lambda first, *others: Term("mul", first, *others),
    "pow": lambda base, exponent: Term("pow", base, exponent),
    "pi": lambda: Term("pi"),
    "exp1": lambda: Term("exp", 1),
    "tan": lambda z: Term("sin", z) * Term("cos", z) ** -1,
    "cot": lambda z: Term("cos", z) * Term("sin", z) ** -1,
    "asin": _asin,
    "acos": lambda z: Term("pi") * HALF - _asin(z),
    "erfc": lambda z: 1 - Term("erf", z),
    "sinh": lambda z: (Term("exp", z) - Term("exp", -1 * z)) * HALF,
    "cosh": lambda z: (Term("exp", z) + Term("exp", -1 * z)) * HALF,
    "asinh": lambda z: Term("log", Term("pow", z * z + 1, HALF) + z),
    "acosh": lambda z: Term("log", Term("pow", z - 1, HALF) * Term("pow", z + 1, HALF) + z),
    "atanh": lambda z: (Term("log", 1 + z) - Term("log", 1 - z)) * HALF,
    "max": _largest,
    "min": lambda *parts: -1 * _largest(*(-1 * part for part in parts)),
    "abs": lambda z: Term("max", z, -1 * z),
    "sign": lambda z: step(z) - step(-1 * z),
    "heaviside": lambda z, at_zero: step(z) * (1 - at_zero) + (1 - step(-1 * z)) * at_zero,
    "piecewise": _cases,
    ">": lambda a, b: step(a - b),
    "<": lambda a, b: step(b - a),
    ">=": lambda a, b: 1 - step(b - a),
    "<=": lambda a, b: 1 - step(a - b),
    "!=": lambda a, b: step(a - b) + step(b - a),
    "==": lambda a, b: 1 - step(a - b) - step(b - a),
    "not": lambda condition: 1 - step(condition),
    "and": lambda first, *others: Term("mul", *map(step, (first, *others))),
    "or": lambda first, *others: step(Term("add", *map(step, (first, *others)))),
    "booleantrue": lambda: fmpq(1),
    "booleanfalse": lambda: fmpq(0),
}


def read(data: Json, inputs: int, depth: int = 0) -> Expression:
    """From a number, ["x", k], or [function, arguments…]."""
    within(depth, MAX_NESTING, "levels of nesting")
    if type(data) is not list:
        return number(data)
    if len(data) == 2 and data[0] == "x":
        return Term("x", integer(data[1], 0, inputs))
    parts = [read(part, inputs, depth + 1) for part in data[1:]]
    try:
        return FUNCTIONS[data[0]](*parts)
    except (IndexError, KeyError, TypeError, ValueError):
        well_formed(False, f"{data!r:.40} is no input or known function")
        raise


def text(data: Json, inputs: int) -> str:
    """Of data that `read` accepts."""
    if type(data) is not list or data[0] == "x":
        return f"x{data[1] if inputs > 1 else ''}" if type(data) is list else str(number(data))
    name, parts = data[0], [text(part, inputs) for part in data[1:]]
    glue = {"add": " + ", "mul": "*", "pow": "^"}.get(name, "" if name.isalnum() else f" {name} ")
    if not glue:
        return f"{name}({', '.join(parts)})" if parts else name
    return glue.join(p if name == "add" or p.isalnum() else f"({p})" for p in parts)


def value_at(term: Expression, point: Sequence[Value], known: dict[Term, Value] | None = None) -> Value:
    """Exact if the point is and the operations allow. Raises Undecided or ZeroDivisionError unless defined.

    On series x + t·d of balls, coefficient k encloses that of f(x + t·d), for all x and d in the balls. It is
    NaN where f may not be so smooth; but at a kink, coefficient 1 encloses the slopes on both sides.
    """
    if isinstance(term, fmpq_mpoly):
        if point and all(isinstance(x, fmpq) for x in point):
            return term(*point)
        monomials = ([_power(x, int(k)) for x, k in zip(point, ks) if k] for ks in term.monoms())
        return sum((reduce(mul, factors, c) for factors, c in zip(monomials, term.coeffs())), fmpq())
    if not isinstance(term, Term):
        return term
    known = {} if known is None else known
    if term not in known:
        name, parts = term.name, term.parts
        if name == "x":
            return point[int(parts[0])]
        if name == "if":
            condition = head(value_at(parts[0], point, known))
            parts = parts[1:2] if condition > 0 else parts[2:] if condition <= 0 else parts[1:]
        value = _operated(name, [value_at(part, point, known) for part in parts], point)
        known[term] = _finite(value)
    return known[term]


def coefficients(value: Value, count: int) -> list[Value]:
    return (
        [value[k] for k in range(count)]
        if isinstance(value, arb_series)
        else [value, *[arb(0)] * (count - 1)]
    )


def head(value: Value) -> Value:
    return value[0] if isinstance(value, arb_series) else value


def _finite(value: Value) -> Value:
    short(head(value))
    return value


def _rough(point: Sequence[Value], *known: Value) -> Value:
    """A value of which only the first coefficients are known."""
    if not (point and isinstance(point[0], arb_series)):
        return known[0]
    return arb_series([*known, *[arb.nan()] * point[0].prec], prec=point[0].prec)


def _operated(name: str, values: list[Value], point: Sequence[Value]) -> Value:
    match name, *values:
        case "add" | "mul", *_:
            return reduce(add if name == "add" else _product, values)
        case "root", base, exponent if not head(base) > 0:
            top = arb(head(base)).upper()
            return _rough(point, arb(0).union(top**exponent if top > 0 else 0))
        case "pow" | "root", base, exponent:
            return _real_power(base, exponent)
        case "max", a, b:
            if head(a) > head(b) or head(b) > head(a):
                return a if head(a) > head(b) else b
            slopes = coefficients(a, 2)[1].union(coefficients(b, 2)[1])
            return _rough(point, larger(head(a), head(b)), slopes)
        case "step", z:
            return fmpq(1) if head(z) > 0 else fmpq(0) if head(z) <= 0 else _rough(point, arb(0.5, 0.5))
        case "if", first, *others:
            return _rough(point, arb(head(first)).union(head(*others))) if others else first
        case _, z:
            return _applied(name, z)
    if name == "undefined":
        raise ZeroDivisionError
    return arb.pi()


def _applied(name: str, z: Value) -> Value:
    """A function of ANALYTIC. Coefficients that are unknown are kept from spoiling the earlier ones."""
    if not isinstance(z, arb_series):
        return _tanh(arb(z)) if name == "tanh" else getattr(arb(z), name)()
    first, *others = takewhile(arb.is_finite, coefficients(z, z.prec))
    size = 1 + len(others)
    if name == "tanh":  # by the addition formula, which loses little on wide balls
        rest = 1 - 2 / ((2 * arb_series([0, *others], prec=size)).exp() + 1)
        level = _tanh(first)
        value = level + (1 - level * level) * rest / (rest * level + 1)
    else:
        value = getattr(arb_series([first, *others], prec=size), name)()
    return value if size == z.prec else _rough([z], *coefficients(value, size))


def _tanh(z: arb) -> arb:
    return z.lower().tanh().union(z.upper().tanh())


def _product(a: Value, b: Value) -> Value:
    return short(product) if isinstance(product := a * b, fmpq) else product


def _power(base: Value, exponent: int) -> Value:
    if isinstance(base, fmpq):
        within((base.height_bits() - 1) * exponent, MAX_BITS, "bits in a number")
    total = base if exponent else fmpq(1)
    for bit in bin(exponent)[3:]:
        total = total * total * base if bit == "1" else total * total
    return total


def _real_power(base: Value, exponent: Value) -> Value:
    if isinstance(exponent, fmpq) and exponent.q == 1:
        if exponent < 0 and not sign(head(base)):
            raise ZeroDivisionError
        return _power(1 / base if exponent < 0 else base, abs(int(exponent)))
    if head(base) > 0:
        return _applied("exp", _finite(_applied("log", base) * exponent))
    if isinstance(base, arb_series) or not (base == 0 and head(exponent) > 0):
        raise Undecided
    return fmpq(0)
