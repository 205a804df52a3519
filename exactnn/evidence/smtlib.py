"""A linear claim as SMT-LIB 2.6 in linear real arithmetic: `unsat` proves it, and a model refutes it."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import cycle
from typing import Any

from exactnn.evidence.records import Replay
from exactnn.geometry.inequalities import And, Formula, Inequality
from exactnn.geometry.polytope import Polytope
from exactnn.network.graph import INPUT, OUTPUT, Node
from exactnn.network.rectifier import without_maxima
from exactnn.numbers.text import exact_text


def smtlib(statement: Replay, words: str) -> str:
    """All symbols are ours. Text from a model or a claim is only in the comment, in ASCII on one line."""
    statement.network.require_piecewise_linear()
    network = without_maxima(statement.network)
    names = {INPUT: [f"X_{k}" for k in range(network.inputs)]}
    parameters = [
        f"T_{k}" for k in range(max(p.dimension if p.corners else 0 for p in statement.domain.parts))
    ]
    variables, definitions = [*names[INPUT], *parameters], list[tuple[str, str]]()
    for number, node in enumerate(network.nodes):
        names[node.name] = [f"Y_{k}" if node.name == OUTPUT else f"h_{number}_{k}" for k in range(node.size)]
        definitions += _layer(node, names)
    domain = _applied(
        "or", [_part(part, names[INPUT], parameters) for part in statement.domain.parts], "false"
    )
    if statement.at_least is None:
        lines = ["(set-logic QF_LRA)", *map(_declared, variables)]
        lines += [f"{_declared(name)} (assert (= {name} {value}))" for name, value in definitions]
        lines += [
            f"(assert {domain})",
            f"(assert {_formula(statement.bad, [*names[INPUT], *names[OUTPUT]])})",
        ]
    else:  # a supremum falls short of a number just if some smaller one bounds all values
        within = _applied("and", [f"(<= (- most) {y} most)" for y in names[OUTPUT]], "true")
        lines = ["(set-logic LRA)", f"{_declared('most')} (assert (< most {_number(statement.at_least)}))"]
        lines += [f"(assert (forall ({' '.join(f'({name} Real)' for name in variables)})"]
        lines += [f"(let (({name} {value}))" for name, value in definitions]
        lines += [f"(=> {domain} {within}){')' * len(definitions)}))"]
    return "\n".join([f"; unsat proves, and sat refutes: {words!a}", *lines, "(check-sat)", ""])


def _layer(node: Node, names: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Each variable, and its value in terms of earlier ones."""
    terms: list[list[tuple[str, Fraction]]] = [[] for _ in range(node.size)]
    for parent, weights in node.weights.items():
        for row, column, weight in weights.entries():
            terms[row].append((names[parent][column], weight))
    functions = cycle(getattr(node.operation, "functions", [None]))
    for name, summands, [bias], function in zip(names[node.name], terms, node.bias.tolist(), functions):
        argument = name if function is None else f"z{name[1:]}"
        yield argument, _sum(summands, bias)
        if function is not None:
            yield name, _unit(function, argument)


def _unit(function: Any, z: str) -> str:
    lines = [_sum([(z, piece.line[0])], piece.line[1]) for piece in function.pieces]
    choices = []
    for point, value, piece, line in zip(function.breakpoints, function.values, function.pieces, lines):
        if piece(point) != value:
            choices.append(f"(ite (= {z} {_number(point)}) {_number(value)} ")
        choices.append(f"(ite (<= {z} {_number(point)}) {line} ")
    return "".join(choices) + lines[-1] + ")" * len(choices)


def _part(part: Polytope, inputs: list[str], parameters: list[str]) -> str:
    if part.corners is None:
        return _formula(And(part.constraints), inputs)
    equations = [
        f"(= {name} {_sum(zip(parameters, (corner - first for corner in others)), first)})"
        for name, (first, *others) in zip(inputs, part.corners.tolist())
    ]
    return _applied("and", [_formula(And(part.constraints), parameters), *equations], "true")


def _formula(formula: Formula, names: Sequence[str]) -> str:
    if isinstance(formula, Inequality):
        left = _sum(((names[k], c) for k, c in formula.terms), Fraction(0))
        return f"({'>' if formula.strict else '>='} {left} {_number(-formula.constant)})"
    word, neutral = ("and", "true") if isinstance(formula, And) else ("or", "false")
    return _applied(word, [_formula(part, names) for part in formula.parts], neutral)


def _sum(terms: Iterable[tuple[str, Fraction]], constant: Fraction) -> str:
    products = [name if c == 1 else f"(* {_number(c)} {name})" for name, c in terms if c]
    return _applied("+", products + [_number(constant)] * bool(constant), "0")


def _applied(word: str, operands: list[str], neutral: str) -> str:
    """SMT-LIB's associative operators take at least two operands."""
    return f"({word} {' '.join(operands)})" if len(operands) > 1 else "".join(operands) or neutral


def _number(value: Fraction) -> str:
    top, _, bottom = exact_text(abs(value)).partition("/")
    top = f"(- {top})" if value < 0 else top
    return f"(/ {top} {bottom})" if bottom else top


def _declared(name: str) -> str:
    return f"(declare-const {name} Real)"
