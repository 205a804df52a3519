"""A counterexample as a Python script that imports only `fractions`.

The script is `replay.template`, then `enclose.template` if some value may be irrational, then the data.
Text from a model or a claim enters it only as a string literal, through `ascii`.
"""

from collections.abc import Sequence
from fractions import Fraction
from importlib.resources import files
from typing import Any

from exactnn.evidence.records import Replay
from exactnn.geometry.inequalities import And, Formula, Inequality, inequalities
from exactnn.geometry.polytope import Point
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation, Maximum, Smooth, Softmax
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.verification.cases import located

_DECIMAL_BITS = 2000  # Python reads longer integers only in hexadecimal
_TRIGONOMETRIC = [a + name + h for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")]
_IRRATIONAL = (*_TRIGONOMETRIC, "exp", "log", "erf", "erfc", "pow", "pi", "exp1", "softmax")
_BREAKS = "Refuted: this point lies in the domain and breaks the claim.", "break the claim."
_REACHES = "Proved: this point lies in the domain and reaches that error.", "reach that error."


def script(statement: Replay, point: Point, words: str) -> str:
    part, parameters = located(point, statement.domain.parts)
    target, operations = statement.target, [_operation(node) for node in statement.network.nodes]
    success, failure = _BREAKS if statement.at_least is None else _REACHES
    data = {
        "CLAIM": words,
        "SUCCESS": success,
        "FAILURE": failure,
        "WITNESS": [*map(_number, parameters)],
        "CORNERS": part.corners and _plain(part.corners.T.tolist()),
        "DOMAIN": _formula(And(part.constraints)),
        "BAD": _formula(statement.bad),
        "TARGET": _plain(target),
    }
    layers = "".join(f"    {layer!a},\n" for layer in _layers(statement.network, operations))
    sections = [_template("replay")]
    if _may_be_irrational([data["TARGET"], operations]):
        bounds = [row.constant for row in inequalities(statement.bad)]
        bits = 256 + 4 * max(x.denominator.bit_length() for x in (*point, *bounds))
        comment = "after the binary point; raise it if a comparison is undecided"
        sections.append(f"BITS = {bits}  # {comment}\n{_template('enclose')}")
    return "\n\n".join(
        [
            *sections,
            "".join(f"{name} = {value!a}\n" for name, value in data.items()) + f"LAYERS = [\n{layers}]\n",
            'if __name__ == "__main__":\n    main()\n',
        ]
    )


def _template(name: str) -> str:
    return files(__package__).joinpath(f"{name}.template").read_text("utf-8")


def _number(value: Fraction) -> str:
    spell = hex if max(value.numerator.bit_length(), value.denominator.bit_length()) > _DECIMAL_BITS else str
    return spell(value.numerator) + (f"/{spell(value.denominator)}" if value.denominator > 1 else "")


def _plain(data: Any) -> Any:
    """With text in place of each Fraction."""
    if isinstance(data, list | tuple):
        return [_plain(part) for part in data]
    return _number(data) if isinstance(data, Fraction) else data


def _formula(formula: Formula) -> list[Any]:
    if isinstance(formula, Inequality):
        return [">" if formula.strict else ">=", _affine(formula.constant, formula.terms)]
    return ["and" if isinstance(formula, And) else "or", *map(_formula, formula.parts)]


def _affine(constant: Fraction, terms: Sequence[tuple[int, Fraction]]) -> str:
    return " ".join([_number(constant), *(f"{_number(c)}*v{k}" for k, c in terms)])


def _layers(network: Network, operations: list[Any]) -> list[Any]:
    starts, size, layers = {INPUT: 0}, network.inputs, []
    for node, operation in zip(network.nodes, operations):
        terms: list[list[tuple[int, Fraction]]] = [[] for _ in range(node.bias.shape[0])]
        for parent, weights in node.weights.items():
            for row, column, weight in weights.entries():
                terms[row].append((starts[parent] + column, weight))
        layers.append([operation, [_affine(bias, row) for [bias], row in zip(node.bias.tolist(), terms)]])
        starts[node.name], size = size, size + node.size
    return layers


def _operation(node: Node) -> Any:
    match node.operation:
        case Activation(functions=functions):
            return _plain(["each", *map(_function, functions)])
        case Maximum(sizes=sizes):
            return _plain(["max", sizes])
        case Softmax(sizes=sizes, base=base):
            return _plain(["softmax", sizes, base or ["exp1"]])
    return ["none" if node.operation is None else node.operation.kind]


def _function(function: Piecewise | Smooth) -> Any:
    if isinstance(function, Smooth):
        from sympy import Symbol

        from exactnn.network.smooth import formula

        return _nested(formula(function, Symbol("x0", real=True)))
    pieces = [(piece.numerator, piece.denominator) for piece in function.pieces]
    return "pieces", function.breakpoints, function.values, pieces


def _nested(formula: Any) -> Any:
    """A SymPy expression in one symbol, under SymPy's names in lower case."""
    if formula.is_Rational or formula.is_Symbol:
        return to_fraction(formula) if formula.is_Rational else ("x", 0)
    return type(formula).__name__.lower(), *map(_nested, formula.args)


def _may_be_irrational(data: Any) -> bool:
    match data:
        case ["pow", base, str(exponent)] if "/" not in exponent:
            return _may_be_irrational(base)
        case list():
            return any(map(_may_be_irrational, data))
    return data in _IRRATIONAL
