"""Targets: functions of a network's inputs, as SymPy expressions.

SymPy would turn x/x into 1 and sqrt(x)**2 into x, which hides the points where a target is undefined. So only
polynomials are simplified here; every other operation stays as it was written.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, partial, reduce
from typing import Any, TypeGuard

import sympy
from sympy import Expr
from sympy.core.function import AppliedUndef
from sympy.logic.boolalg import Boolean, BooleanFunction

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.expressions import functions
from exactnn.expressions.evaluator import requirements
from exactnn.formats.files import extension
from exactnn.formats.limits import bounded, check_nesting
from exactnn.formats.properties.domains import as_domain
from exactnn.formats.properties.syntax import Tree, inputs_named, read, variable_number
from exactnn.geometry.polytope import Domain
from exactnn.numbers.algebraic import real_roots, to_sympy
from exactnn.numbers.rational import parse_number, plain_number, power, to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.piecewise.symbolic import float_value, require_range, substituted
from exactnn.typing import Model

MAX_DEGREE = 10_000  # the product of nested constant exponents
MAX_ROOT_DEGREE = 64
MAX_EXPONENT = 100_000  # the size of a constant under exp, sinh or cosh


@cache
def input_symbols(inputs: int) -> tuple[sympy.Symbol, ...]:
    """The real symbols x0, x1, …, in which every target is written."""
    return tuple(_symbol(index) for index in range(inputs))


def is_model(target: object) -> TypeGuard[Model]:
    """Whether it is no formula but a network for `load` to read: a file, or a PyTorch or scikit-learn model."""
    if isinstance(target, str):
        return extension(target) in (".onnx", ".json", ".nnet")
    is_live = any(str(kind.__module__).startswith(("torch.nn.", "sklearn.")) for kind in type(target).__mro__)
    return is_live or isinstance(target, os.PathLike)


def least_inputs(target: object) -> int:
    """The last variable that a target names is taken for the last input."""
    return inputs_named(str(target.free_symbols if isinstance(target, sympy.Basic) else target))


def as_target(target: Any, inputs: int, domain: Any = None) -> Expr:
    """From text, a number or a SymPy expression, whose symbols are matched to the inputs by name.

    What a symbol is declared to be must hold on the domain.
    """
    if isinstance(target, str):
        return read(target, Reader(inputs).value)
    if isinstance(target, sympy.Poly):
        target = target.as_expr()
    if isinstance(target, Expr) and not isinstance(target, sympy.Lambda):
        symbols: dict[int, sympy.Symbol] = {}
        formula = _adopted(target, inputs, symbols, 0)
        _require_ranges(symbols, as_domain(domain, inputs))
        return formula
    if callable(target) or isinstance(target, sympy.Basic):
        raise InputError('A target is a formula; give text such as "x^2", or a SymPy expression.')
    return _number(plain_number(target))


def _require_ranges(symbols: dict[int, sympy.Symbol], domain: Domain) -> None:
    for index, symbol in symbols.items():
        for bounds in {part.input_bounds(index) for part in domain.parts}:
            require_range(symbol, *bounds)


def _symbol(index: int, letter: str = "x") -> sympy.Symbol:
    return sympy.Symbol(f"{letter}{index}", real=True)


def _number(value: Fraction) -> Expr:
    return sympy.Rational(value.numerator, value.denominator)


def _is_polynomial(expression: Expr) -> bool:
    if expression.is_Pow:
        return expression.exp.is_Integer and expression.exp > 0 and _is_polynomial(expression.base)
    if expression.is_Add or expression.is_Mul:
        return all(map(_is_polynomial, expression.args))
    return expression.is_Symbol or expression.is_Rational


def _combined(kind: type[sympy.Add | sympy.Mul], *operands: Expr) -> Expr:
    """A sum or a product. Its numbers are merged here, where their length is watched."""
    merge = Fraction.__add__ if kind is sympy.Add else Fraction.__mul__
    parts = [part for operand in operands for part in kind.make_args(operand)]
    numbers = (to_fraction(part) for part in parts if part.is_Rational)
    number = _number(reduce(lambda a, b: bounded(merge(a, b)), numbers, to_fraction(kind.identity)))
    parts = [*([] if number is kind.identity else [number]), *(p for p in parts if not p.is_Rational)]
    return kind(*parts, evaluate=all(map(_is_polynomial, parts)))


_sum, _product = partial(_combined, sympy.Add), partial(_combined, sympy.Mul)


def _negative(value: Expr) -> Expr:
    return _product(sympy.S.NegativeOne, value)


def _reciprocal(value: Expr) -> Expr:
    return _power(value, sympy.S.NegativeOne)


def _power(base: Expr, exponent: Expr) -> Expr:
    if base.is_Rational and exponent.is_Integer:
        if base == 0 and exponent < 0:
            raise InputError("There is a division by zero; correct it.")
        return _number(power(to_fraction(base), int(exponent)))
    if base is sympy.E:
        return _function(sympy.exp, exponent)
    result = sympy.Pow(base, exponent, evaluate=False)
    if _degree(result) > MAX_DEGREE:
        raise LimitError(f"The exponents multiply to more than {MAX_DEGREE:,}; use smaller ones.")
    return result


def _size(constant: Expr) -> sympy.Float | int:
    """Roughly its absolute value; 0 if it varies or is undefined. This decides refusals, never results."""
    size = abs(constant.evalf(5)) if constant.is_number else sympy.S.Zero
    return size if size.is_Float else 0


def _degree(expression: Expr) -> sympy.Float | int:
    if expression.is_Pow:
        return _degree(expression.base) * max(1, _size(expression.exp))
    return max(map(_degree, expression.args), default=1)


def _function(function: Callable[..., Expr], *arguments: Expr) -> Expr:
    if function in (sympy.exp, sympy.sinh, sympy.cosh) and _size(arguments[0]) > MAX_EXPONENT:
        raise LimitError(f"A constant under {function} is past {MAX_EXPONENT:,}; use a smaller one.")
    return function(*arguments, evaluate=False)


def _log(value: Expr, base: Expr | None = None) -> Expr:
    natural = _function(sympy.log, value)
    return natural if base is None else _product(natural, _reciprocal(_log(base)))


def _one_plus_exp(value: Expr) -> Expr:
    return _sum(sympy.S.One, _function(sympy.exp, value))


def _extremum(function: Callable[..., Expr], *arguments: Expr) -> Expr:
    return arguments[0] if len(set(arguments)) == 1 else _function(function, *arguments)


_UNARY: dict[str, Callable[[Expr], Expr]] = {
    **{
        spelling: partial(_function, getattr(sympy, name))
        for name in (*functions.FUNCTIONS, "sign")
        for spelling in (name.lower(), re.sub("^a", "arc", name))
        if spelling.islower()
    },
    **dict.fromkeys(("log", "ln"), _log),
    "log2": lambda x: _log(x, sympy.Integer(2)),
    "log10": lambda x: _log(x, sympy.Integer(10)),
    "sqrt": lambda x: _power(x, sympy.S.Half),
    "relu": lambda x: _extremum(sympy.Max, x, sympy.S.Zero),
    "step": lambda x: _function(sympy.Heaviside, x, sympy.S.One),
    "sigmoid": lambda x: _reciprocal(_one_plus_exp(_negative(x))),
    "softplus": lambda x: _log(_one_plus_exp(x)),
}
_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {"log": _log, "pow": _power}
FUNCTIONS = sorted({*_UNARY, *_BINARY, "max", "min", "piecewise"})


def _called(name: str, arguments: Sequence[Expr]) -> Expr:
    if name in ("max", "min"):
        return _extremum(sympy.Max if name == "max" else sympy.Min, *arguments)
    if len(arguments) == 1 and name in _UNARY:
        return _UNARY[name](*arguments)
    if len(arguments) == 2 and name in _BINARY:
        return _BINARY[name](*arguments)
    if name in FUNCTIONS:
        raise InputError(f"{name} does not take {len(arguments)} arguments; correct the call.")
    raise UnsupportedError(f"The function {name[:40]!r} is unknown; use one of {', '.join(FUNCTIONS)}.")


@dataclass(frozen=True)
class Reader:
    """From a tree to a SymPy expression. Only claims about parameters have `outputs`."""

    inputs: int
    outputs: int = 0
    parameters: Mapping[str, sympy.Symbol] = field(default_factory=dict)

    def value(self, tree: Tree) -> Expr:
        match tree.data, tree.children:
            case "number" | "variable" | "unknown" | "constant", [word]:
                return self._word(tree.data, word)
            case "group", [part]:
                return self.value(part)
            case "sum" | "signed", terms:
                terms = ["+", *terms] if tree.data == "sum" else terms
                values = zip(terms[::2], map(self.value, terms[1::2]))
                return _sum(*(value if sign == "+" else _negative(value) for sign, value in values))
            case "product", factors:
                values = zip(["*", *factors[1::2]], map(self.value, factors[::2]))
                return _product(*(value if sign == "*" else _reciprocal(value) for sign, value in values))
            case "adjacent" | "power", parts:
                return (_power if tree.data == "power" else _product)(*map(self.value, parts))
            case "choice", [first, condition, second]:
                return _cases([(self.value(first), self.condition(condition)), (self.value(second), True)])
            case "call", [name, *cases] if name.lower() == "piecewise":
                return _cases([self._case(case) for case in cases])
            case "call", ["CRootOf", polynomial, index]:
                return _real_root(Reader(1).value(polynomial), self.value(index))
            case "call", [name, *arguments]:
                return _called(name.lower(), [self.value(argument) for argument in arguments])
        raise InputError("A condition or a list stands where a number belongs; write `a if x < 0 else b`.")

    def _word(self, kind: str, word: str) -> Expr:
        if kind == "number":
            return _number(parse_number(word))
        if word.lower() in FUNCTIONS:
            raise InputError(f"{word} needs brackets; write {word}(x).")
        constants = {"pi": sympy.pi, "e": sympy.E}
        return self.parameters.get(word) or constants.get(word.lower()) or self.variable(word)

    def variable(self, name: str) -> sympy.Symbol:
        if (self.parameters or not self.inputs) and not re.fullmatch(r"[xyXY][_\[]?[0-9]*\]?", name):
            raise InputError(f"There is no parameter {name[:40]!r}; correct it, or name it in `assume=`.")
        if not self.inputs:
            raise InputError(f"{name[:40]} is no parameter; use only parameters and numbers here.")
        number = variable_number(name, self.inputs, self.outputs)
        return _symbol(number) if number < self.inputs else _symbol(number - self.inputs, "y")

    def _case(self, tree: Tree) -> tuple[Expr, Boolean]:
        if tree.data != "group" or len(tree.children) != 2:
            raise InputError("A case is not a pair; write piecewise((0, x < 0), (x^2, true)).")
        return self.value(tree.children[0]), self.condition(tree.children[1])

    def condition(self, tree: Tree) -> Boolean:
        match tree.data, tree.children:
            case "either" | "both", parts:
                return (sympy.Or if tree.data == "either" else sympy.And)(*map(self.condition, parts))
            case "negation", [part]:
                return sympy.Not(self.condition(part), evaluate=False)
            case "group", [part]:
                return self.condition(part)
            case "constant", [word] if word.lower() in ("true", "false"):
                return sympy.true if word.lower() == "true" else sympy.false
            case "comparison", chain:
                sides = [self.value(side) for side in chain[::2]]
                links = zip(sides, sides[1:], ("==" if sign == "=" else str(sign) for sign in chain[1::2]))
                return sympy.And(*(_comparison(*link) for link in links))
        raise InputError("A condition is not a comparison; write one like `x < 0`.")


def _real_root(polynomial: Expr, index: Expr) -> Expr:
    """As SymPy prints one."""
    if _is_polynomial(polynomial) and polynomial.free_symbols and index.is_Integer:
        top = substituted(polynomial, Piecewise.identity()).pieces[0].top
        if top.degree() <= MAX_ROOT_DEGREE and top.gcd(top.derivative()).is_one():
            roots = real_roots(top)
            if 0 <= index < len(roots):
                return to_sympy(roots[int(index)])
    raise InputError("This is no real root of a small squarefree polynomial; write CRootOf(x^3 - x - 1, 0).")


def _comparison(left: Expr, right: Expr, sign: str) -> Boolean:
    """When SymPy rebuilds cases, it fails on a comparison of constants that has a rational on the left."""
    inner = (part for side in (left, right) for cases in side.atoms(sympy.Piecewise) for part in cases.args)
    if any(any(requirements(part)) for part in inner):  # SymPy would simplify them, and cancel their poles
        raise UnsupportedError(
            "Cases within a condition may be undefined somewhere; write the cases out in turn."
        )
    relation = sympy.Rel(left, right, sign, evaluate=bool(left.is_Rational and right.is_Rational))
    return relation.reversed if left.is_Rational and right.is_number and relation.args else relation


def _cases(cases: list[tuple[Expr, Boolean]]) -> Expr:
    return sympy.Piecewise(*cases, evaluate=False)


def _adopted(
    expression: sympy.Expr, inputs: int, symbols: dict[int, sympy.Symbol], depth: int
) -> sympy.Basic:
    """A user's expression, in our symbols and with exact numbers. `symbols` gathers theirs, by input."""
    check_nesting(depth)
    if expression.is_Symbol:
        index = variable_number(expression.name, inputs)
        if symbols.setdefault(index, expression) != expression:
            raise InputError(
                f"The different symbols {symbols[index]} and {expression} would be the same input; use one of them."
            )
        return _symbol(index)
    if expression.is_Float:
        return _number(float_value(expression))
    if expression in (sympy.oo, -sympy.oo, sympy.zoo, sympy.nan, sympy.I):
        raise InputError(f"The target holds {expression}, which is not a real number; correct it.")
    if not expression.args or isinstance(expression, sympy.CRootOf):
        return expression
    parts = [_adopted(part, inputs, symbols, depth + 1) for part in expression.args]
    builders: dict[type, Callable[..., Expr]] = {sympy.Add: _sum, sympy.Mul: _product, sympy.Pow: _power}
    if expression.func in builders:
        return builders[expression.func](*parts)
    if isinstance(expression, (sympy.Tuple, sympy.And, sympy.Or)):
        return expression.func(*parts)
    known = (sympy.Function, sympy.Max, sympy.Min, sympy.Rel, BooleanFunction)
    if isinstance(expression, AppliedUndef) or not isinstance(expression, known):
        raise UnsupportedError(f"{expression.func.__name__} has no known values; write the target out.")
    return _function(expression.func, *parts)
