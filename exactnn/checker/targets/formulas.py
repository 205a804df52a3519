"""A network with curved units as terms, and the derivative of a term."""

from collections.abc import Callable, Sequence
from functools import cache

from flint import fmpq, fmpq_mpoly, fmpq_poly

from ..network import Network, Node, Piecewise, Smooth
from ..points import _SELU, Value
from ..reading import Unsupported, within
from . import need
from .expressions import FUNCTIONS, HALF, Expression, Term, step

MAX_LAYERS = 24


def terms_of(network: Network) -> list[Term]:
    within(len(network.nodes), MAX_LAYERS, "layers in a curved network")
    values: list[Expression] = [fmpq(1), *(Term("x", k) for k in range(network.inputs))]
    for node in network.nodes:
        arguments = [Term("add", 0, *(w * values[k] for k, w in form.items())) for form in node.arguments]
        values += _operated(node, arguments)
    return arguments


def _operated(node: Node, arguments: list[Term]) -> list[Term]:
    if node.operation == "product":
        return [a * b for a, b in zip(arguments, arguments[node.size :])]
    if node.operation == "softmax":
        rate = 1 if node.base is None else Term("log", node.base)
        groups = [[Term("exp", z * rate) for z in arguments[group]] for group in node.groups]
        return [
            share * inverse for group in groups for inverse in [Term("add", *group) ** -1] for share in group
        ]
    return [
        *map(unit_term, node.functions, arguments),
        *(FUNCTIONS["max"](*arguments[g]) for g in node.groups),
    ]


def unit_term(function: Piecewise | Smooth, z: Term) -> Term:
    if isinstance(function, Smooth):
        try:
            return _SMOOTH[function.name](z, *function.parameters)
        except (KeyError, TypeError):
            raise Unsupported(f"The checker does not know this {function.name!r:.30} unit.") from None
    points, pieces, values = function
    ends = [(p, piece, v) for k, (p, v) in enumerate(zip(points, values)) for piece in pieces[k : k + 2]]
    if all(v is not None and fmpq_poly(top)(p) == v * fmpq_poly(bottom)(p) for p, (top, bottom), v in ends):
        # It is continuous: the sum of the pieces, each held to its interval, less the values at the joints.
        above = [z, *(Term("max", z, point) for point in points)]
        held = [*map(FUNCTIONS["min"], above, points), above[-1]]
        return Term("add", *map(_quotient, pieces, held), *(-v for v in values if v))
    cases: list[Value] = []
    for point, piece, value in zip(points, pieces, values):
        cases += _quotient(piece, z), step(point - z), Term("undefined") if value is None else value
        cases.append(1 - step(z - point))
    return FUNCTIONS["piecewise"](*cases, _quotient(pieces[-1], z), fmpq(1))


def _quotient(piece: tuple[list[fmpq], list[fmpq]], z: Term) -> Term:
    top, bottom = (Term("add", p[0], *(z**k * c for k, c in enumerate(p) if k and c)) for p in piece)
    return top * bottom**-1


def _sigmoid(z: Term) -> Term:
    return (1 + Term("tanh", z * HALF)) * HALF


def _elu(z: Term, alpha: Value = 1) -> Term:
    return Term("max", z, 0) + (Term("exp", FUNCTIONS["min"](z, 0)) - 1) * alpha


def _selu(z: Term, alpha: Value = _SELU[0], gamma: Value = _SELU[1]) -> Term:
    return _elu(z, alpha) * gamma


def _swish(z: Term, alpha: Value = 1) -> Term:
    return z * _sigmoid(z * alpha)


_SMOOTH: dict[str, Callable[..., Term]] = {
    "sigmoid": _sigmoid,
    "softplus": lambda z: Term("log", 1 + Term("exp", z)),
    "elu": _elu,
    "selu": _selu,
    "swish": _swish,
    "mish": lambda z: z * Term("tanh", _SMOOTH["softplus"](z)),
    "gelu": lambda z: z * (1 + Term("erf", z * Term("pow", HALF, HALF))) * HALF,
    "gelu_tanh": lambda z: z * _sigmoid((Term("pi") ** -1 * 8) ** HALF * (z + z**3 * fmpq(44715, 10**6))),
    "sqrt": lambda z: z**HALF,
} | {name: FUNCTIONS[name] for name in ("tanh", "cos", "sin", "exp", "log", "erf")}

_DERIVATIVES: dict[str, Callable[..., Value]] = {
    "exp": lambda z: Term("exp", z),
    "log": lambda z: Term("pow", z, -1),
    "sin": lambda z: Term("cos", z),
    "cos": lambda z: -1 * Term("sin", z),
    "tanh": lambda z: 1 - Term("tanh", z) ** 2,
    "atan": lambda z: (1 + Term("pow", z, 2)) ** -1,
    "erf": lambda z: 2 * Term("exp", -1 * Term("pow", z, 2)) * Term("pi") ** -HALF,
}


def derivative(term: Expression, direction: Sequence[fmpq]) -> Expression:
    """Of a term in polynomials."""

    def of(part: Expression) -> Expression:
        if isinstance(part, fmpq_mpoly):
            return sum((part.derivative(k) * rate for k, rate in enumerate(direction)), 0 * part)
        return of_term(part) if isinstance(part, Term) and part.parts else fmpq(0)

    @cache
    def of_term(part: Term) -> Term:
        name, parts = part.name, part.parts
        if name == "add":
            return Term("add", *map(of, parts))
        if name == "mul":
            return Term(
                "add", *(Term("mul", *parts[:k], of(p), *parts[k + 1 :]) for k, p in enumerate(parts))
            )
        if name in ("pow", "root") and isinstance(power := parts[1], fmpq):
            return Term(name if power > 1 else "pow", parts[0], power - 1) * power * of(parts[0])
        if name == "pow":
            return part * of(Term("log", parts[0]) * parts[1])
        need(name in _DERIVATIVES, "The error may have a kink inside a piece, so its slopes are not known.")
        return _DERIVATIVES[name](*parts) * of(*parts)

    return of(term)
