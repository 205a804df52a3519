"""Typed claims: and, or and not of comparisons over a network's inputs and outputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.formats.properties import affine_forms
from exactnn.formats.properties.affine_forms import ONE, Linear, connected
from exactnn.formats.properties.syntax import Tree, parse, read, variable_number
from exactnn.geometry.inequalities import And, Formula, Or
from exactnn.numbers.rational import parse_number, power

MAX_CASES = 10_000  # linear expressions to which one side's abs, max and min expand
MAX_DEGREE, MAX_PRODUCTS = 16, 4_096
_FEW_CASES = 64  # beyond which a sum of them on the inputs is kept whole, where that is possible


@dataclass(frozen=True)
class Extremum:
    """The largest or the smallest of its parts. Compared with something, it becomes an `or` or an `and`.

    Some part holds a variable, so only a number can multiply it, and that number's sign is known.
    """

    largest: bool
    parts: tuple["Value", ...]


Value = Linear | Extremum


class Terms(NamedTuple):
    """What a claim's further variables stand for: sum k follows the outputs, and product k is variable −2 − k."""

    sums: list[list[Extremum]]
    products: list[tuple[Linear, Linear]]


def parse_claim(text: str, inputs: int, outputs: int, terms: Terms | None = None) -> Formula:
    """Variable i < inputs is x_i, and variable inputs + k is y_k. There are others only if `terms` collects them."""
    if not isinstance(text, str):
        raise InputError(f'A claim is text such as "y0 < 1", not a {type(text).__name__}; quote it.')
    return read(text, _Reader(inputs, outputs, terms).formula)


def parse_constant(text: str) -> Fraction:
    """Arithmetic on numbers, such as 1/3 + 10^-9."""
    return _linear(_Reader(0, 0).value(parse(text))).get(ONE, Fraction(0))


@dataclass(frozen=True)
class _Reader:
    inputs: int
    outputs: int
    terms: Terms | None = None

    def formula(self, tree: Tree) -> Formula:
        match tree.data, tree.children:
            case "either" | "both", parts:
                return connected(Or if tree.data == "either" else And, map(self.formula, parts))
            case "negation", [part]:
                return ~self.formula(part)
            case "group", [part]:
                return self.formula(part)
            case "constant", [word] if word.lower() in ("true", "false"):
                return affine_forms.TRUE if word.lower() == "true" else affine_forms.FALSE
            case "comparison", [left, "=" | "==" | "!=" as sign, right] if self._has_vector(left, right):
                equal = self._equal_vectors(left, right)
                return ~equal if sign == "!=" else equal
            case "comparison", chain:
                sides = [self.value(side) for side in chain[::2]]
                return connected(And, map(_compared, sides, chain[1::2], sides[1:]))
        raise InputError("A comparison is missing; write one like `y0 < 1`.")

    def _has_vector(self, *sides: Tree) -> bool:
        return any(map(self._vector, sides))

    def _equal_vectors(self, left: Tree, right: Tree) -> Formula:
        """A side that is no vector is compared with each entry."""
        size = len(self._vector(left) or self._vector(right))
        first, second = (self._vector(side) or [self.value(side)] * size for side in (left, right))
        if len(first) != len(second):
            raise InputError("x and y differ in length; compare their entries.")
        return connected(And, (_compared(a, "==", b) for a, b in zip(first, second)))

    def _vector(self, tree: Tree) -> list[Value]:
        """The entries, if it is a bare x or y that has several."""
        name = tree.children[0].lower() if tree.data in ("variable", "unknown") else ""
        numbers = {"x": range(self.inputs), "y": range(self.inputs, self.inputs + self.outputs)}.get(name, ())
        return [{k: Fraction(1)} for k in numbers if len(numbers) > 1]

    def value(self, tree: Tree) -> Value:
        match tree.data, tree.children:
            case "number", [digits]:
                return {ONE: parse_number(digits)}
            case "variable" | "unknown", [name]:
                return {variable_number(name, self.inputs, self.outputs): Fraction(1)}
            case "group", [part]:
                return self.value(part)
            case "sum" | "signed", terms:
                terms = ["+", *terms] if tree.data == "sum" else terms
                return self._sum([*map(_signed, terms[::2], map(self.value, terms[1::2]))])
            case "product" | "adjacent", _:
                return reduce(self._product, self._factors(tree))
            case "power", [base, exponent]:
                return self._power(self.value(base), self.value(exponent))
            case "call", [name, *arguments]:
                return _called(name.lower(), [self.value(argument) for argument in arguments])
            case "constant", [name] if name.lower() in ("pi", "e"):
                raise UnsupportedError(f"{name} is not rational; write a decimal or a fraction in its place.")
        raise InputError("A condition or a list stands where a number belongs; join comparisons with `and`.")

    def _sum(self, terms: list[Value]) -> Value:
        kept = [term for term in terms if isinstance(term, Extremum) and self._is_on_inputs(term)]
        if self.terms is None or len(kept) < 2 or math.prod(map(_cases, kept)) <= _FEW_CASES:
            return _total(terms)
        whole = {self.inputs + self.outputs + len(self.terms.sums): Fraction(1)}
        self.terms.sums.append(kept)
        return _total([whole, *(t for t in terms if not (isinstance(t, Extremum) and self._is_on_inputs(t)))])

    def _power(self, base: Value, exponent: Value) -> Value:
        number, times = (affine_forms.constant(_linear(value)) for value in (base, exponent))
        if self.terms is None or number is not None or times is None or times.denominator > 1 or times < 2:
            return _power(base, exponent)
        _check_degree(times)
        half = self._power(base, {ONE: Fraction(times // 2)})
        square = self._product(half, half)
        return self._product(square, base) if times % 2 else square

    def _product(self, left: Value, right: Value) -> Value:
        """That of two variable factors is a further variable."""
        if self.terms is None or not all(isinstance(f, Extremum) or f.keys() - {ONE} for f in (left, right)):
            return _product(left, right)
        pair, products = (_linear(left), _linear(right)), self.terms.products
        _check_degree(sum(map(self._degree, pair)))
        if pair not in products:
            products.append(pair)
        if len(products) > MAX_PRODUCTS:
            raise LimitError(f"The claim has more than {MAX_PRODUCTS:,} products; factor it.")
        return {-2 - products.index(pair): Fraction(1)}

    def _degree(self, form: Linear) -> int:
        products = self.terms.products if self.terms else []
        return max(
            (1 if k > ONE else sum(map(self._degree, products[-2 - k])) for k in form if k != ONE), default=0
        )

    def _is_on_inputs(self, value: Value) -> bool:
        if isinstance(value, Extremum):
            return all(map(self._is_on_inputs, value.parts))
        return all(ONE <= index < self.inputs for index in value)

    def _factors(self, tree: Tree) -> Iterator[Value]:
        if tree.data == "adjacent":
            return map(self.value, tree.children)
        factors = zip(["*", *tree.children[1::2]], map(self.value, tree.children[::2]))
        return (f if sign == "*" else affine_forms.reciprocal(_linear(f)) for sign, f in factors)


def _linear(value: Value) -> Linear:
    if isinstance(value, Extremum):
        raise UnsupportedError("abs, max and min can only be added, scaled and compared; rewrite it so.")
    return value


def _called(name: str, arguments: list[Value]) -> Value:
    if name in ("abs", "relu") and len(arguments) == 1:
        arguments.append(_signed("-", arguments[0]) if name == "abs" else {})
    elif name not in ("max", "min"):
        raise UnsupportedError(
            f"A claim is polynomial, with abs(a), relu(a), max and min; rewrite {name[:40]}(…)."
        )
    numbers = [affine_forms.constant(part) for part in arguments if not isinstance(part, Extremum)]
    if len(known := [number for number in numbers if number is not None]) == len(arguments):
        return {ONE: min(known) if name == "min" else max(known)}
    _check_cases(sum(map(_cases, arguments)))
    return Extremum(name != "min", tuple(arguments)) if len(arguments) > 1 else arguments[0]


def _power(base: Value, exponent: Value) -> Value:
    number, times = (affine_forms.constant(_linear(value)) for value in (base, exponent))
    if times == 1:
        return base
    if number is None or times is None or times.denominator > 1:
        raise UnsupportedError(
            "This power is not linear, or not rational; give a whole exponent, or rewrite it."
        )
    result = {ONE: power(number, abs(int(times)))}
    return result if times >= 0 else affine_forms.reciprocal(result)


def _signed(sign: str, value: Value) -> Value:
    return value if sign == "+" else _product({ONE: Fraction(-1)}, value)


def _product(left: Value, right: Value) -> Value:
    if isinstance(left, Extremum):
        left, right = right, left
    if not isinstance(right, Extremum):
        return affine_forms.product(_linear(left), right)
    keeps_order = _linear(left).get(ONE, 0) >= 0
    return Extremum(right.largest == keeps_order, tuple(_product(left, part) for part in right.parts))


def _total(terms: list[Value]) -> Value:
    result: Value = affine_forms.total(term for term in terms if not isinstance(term, Extremum))
    for term in terms:
        if isinstance(term, Extremum):
            _check_cases(_cases(result) * _cases(term))
            result = _added(result, term)
    return result


def _added(left: Value, right: Value) -> Value:
    if isinstance(left, Extremum):
        return Extremum(left.largest, tuple(_added(part, right) for part in left.parts))
    return _added(right, left) if isinstance(right, Extremum) else affine_forms.total((left, right))


def _cases(value: Value) -> int:
    return sum(map(_cases, value.parts)) if isinstance(value, Extremum) else 1


def _check_degree(degree: Fraction | int) -> None:
    if degree > MAX_DEGREE:
        raise LimitError(f"The claim has a degree above {MAX_DEGREE}; use lower powers.")


def _check_cases(count: int) -> None:
    if count > MAX_CASES:
        raise LimitError(f"abs, max and min expand to more than {MAX_CASES:,} comparisons; use fewer.")


def _compared(left: Value, relation: str, right: Value) -> Formula:
    if not isinstance(left, Extremum) and not isinstance(right, Extremum):
        return affine_forms.compared(left, relation, right)
    difference = _total([left, _signed("-", right)])
    if relation[0] in "<>":
        return _against_zero(difference, relation)
    equal = connected(And, [_against_zero(difference, ">="), _against_zero(difference, "<=")])
    return ~equal if relation == "!=" else equal


def _against_zero(value: Value, relation: str) -> Formula:
    if not isinstance(value, Extremum):
        return affine_forms.compared(value, relation, {})
    kind = Or if value.largest == (relation[0] == ">") else And
    return connected(kind, (_against_zero(part, relation) for part in value.parts))
