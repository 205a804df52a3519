"""The one grammar of typed claims and targets. Text becomes a tree; it is never executed."""

import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise, product
from typing import Any, TypeVar

import lark

from exactnn.errors import InputError, LimitError
from exactnn.formats.files import naming, printable
from exactnn.formats.limits import check_nesting
from exactnn.runtime.supervision import warm_up

MAX_CHARACTERS = 2_000_000

Tree = Any  # lark's: the rule's name is `data`, and `children` are trees and words
Meaning = TypeVar("Meaning")

_GRAMMAR = r"""
?choice: either | either "if" either "else" choice
?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: comparison | _NOT negation -> negation
?comparison: sum (RELATION sum)*
?sum: product (SIGN product)*
?product: signed (TIMES signed)*
?signed: adjacent | SIGN signed
?adjacent: power factor*
?power: atom | atom _POWER exponent
?factor: named | named _POWER exponent -> power
?exponent: power | SIGN exponent -> signed
?atom: named | NUMBER -> number
?named: VARIABLE -> variable
    | CONSTANT -> constant
    | NAME "(" choice ("," choice)* ","? ")" -> call
    | NAME -> unknown
    | "(" choice ("," choice)* ")" -> group

_OR.3: /or\b/i
_AND.3: /and\b/i | /&&?/
_NOT.3: /not\b/i | "~"
IF.3: "if"
ELSE.3: "else"
VARIABLE.2: /[xy](_?[0-9]+|\[[0-9]+\]|(?![a-z_]))/i
CONSTANT.2: /(pi|e|true|false)(?![a-z0-9_])/i
NAME: /[a-zα-ω_][a-zα-ω0-9_]*/i
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?/i
RELATION: /[<>=!]=|[<>=]/
SIGN: "+" | "-"
TIMES: "*" | "/"
_POWER.2: "^" | "**"
%ignore /\s+/
"""

_PASTED = str.maketrans(
    dict.fromkeys("−–‐‑", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | dict.fromkeys("≤⩽", "<=")
    | dict.fromkeys("≥⩾", ">=")
    | {"≠": "!=", "÷": "/", "π": " pi ", "√": " sqrt", "∧": " and ", "∨": " or ", "¬": " not "}
    | dict(zip("₀₁₂₃₄₅₆₇₈₉{}", "0123456789()"))
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")

# A formula goes on over a line break if the first line cannot end so, or nobody would start the next one so.
_OPEN_END = re.compile(r"([-+*/^<>=(,&~]|(?<![a-z_])(and|or|not|if|else))$", re.IGNORECASE)
_OPEN_START = re.compile(r"[+*/^<>=!),&]|(and|or|if|else)\b", re.IGNORECASE)
_GAP = re.compile(r"[\w.)\]](\s+-?[\w.(]|\s*\n\s*\+)")  # where one comparison may end and another start
_BETWEEN_BARS = re.compile(r"\s*(?!(and|or|if|else)\b)[\w.(][^<>=,]*(?<=[\w.)\]])\s*", re.IGNORECASE)


def parse(text: str) -> Tree:
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"The text is longer than {MAX_CHARACTERS:,} characters; use a VNN-LIB file.")
    plain = _joined_lines(_without_bars(_in_ascii(text)))
    try:
        tree = _parser().parse(plain)
    except lark.UnexpectedInput as error:
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        rest = plain[error.pos_in_stream or 0 :]
        problem = "ends too early" if ended else f"cannot be read at {rest[:20]!r}"
        raise InputError(
            f"{quoted(text)} {problem}; write it like `x^2 + 0.1*abs(x)` or `y0 < 1 and x >= 0`."
        ) from None
    _check(tree, plain)
    return tree


def read(text: str, reader: Callable[[Tree], Meaning]) -> Meaning:
    """What the reader makes of the text's tree. Its errors quote the text."""
    tree = parse(text)
    with naming(f"In {quoted(text)}"):
        return reader(tree)


def inputs_named(text: str) -> int:
    """The fewest inputs among which are all that the text names."""
    indices = re.findall(r"(?<![a-z_])x[_\[]?([0-9]{1,9})", _in_ascii(text).lower())
    return 1 + max(map(int, indices), default=0)


def quoted(text: str) -> str:
    return repr(printable(text if len(text) <= 60 else f"{text[:57]}..."))


def variable_number(name: str, inputs: int, outputs: int = 0) -> int:
    """Of `x3`, `X_3`, `x[3]` or `y`: the inputs come first, then the outputs."""
    spelled = re.fullmatch(r"([xy])(?:_?([0-9]{1,9})|\[([0-9]{1,9})\])?", name.lower())
    if spelled:
        first, count = (0, inputs) if spelled[1] == "x" else (inputs, outputs)
        digits = spelled[2] or spelled[3]
        if (digits and int(digits) < count) or (not digits and count == 1):
            return first + int(digits or 0)
    known = [_variables(letter, count) for letter, count in (("x", inputs), ("y", outputs)) if count]
    raise InputError(f"There is no variable {name[:40]!r} here; use {' and '.join(known)}.")


def _variables(letter: str, count: int) -> str:
    return letter if count == 1 else f"{letter}0 to {letter}{count - 1}"


@cache
def _parser() -> lark.Lark:
    warm_up(_parser)
    return lark.Lark(_GRAMMAR, start="choice", parser="lalr", lexer="basic")


def _in_ascii(text: str) -> str:
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻]+", lambda raised: f"^({raised[0].translate(_RAISED)})", text)
    return re.sub(r"_\{ *([0-9]+) *\}", r"[\1]", text).translate(_PASTED).strip("\ufeff \t\r\n")


def _joined_lines(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for first, second in pairwise(lines):
        if not (_OPEN_END.search(first[-5:]) or _OPEN_START.match(second)):
            raise InputError(
                f"The line break before {quoted(second)} has two readings; "
                "end the line before it with `and`, `or` or an operator."
            )
    return "\n".join(lines)


def _without_bars(text: str) -> str:
    """|a| as abs(a). A bar after an operand closes an open one; any other bar opens."""
    first, *rest = text.split("|")
    parts, opened = [first], 0
    for number, part in enumerate(rest, 1):
        before = parts[-1].rstrip()[-1:]
        closed = opened > 0 and (before.isalnum() or before in (")", "]", "."))
        could_open = len(rest) - number > opened and part.count("(") == part.count(")")
        if closed and could_open and _BETWEEN_BARS.fullmatch(part):
            raise InputError(
                "Bars like |2|x| - 1| have two readings; write abs(…), or * before an inner bar."
            )
        opened += -1 if closed else 1
        parts.append((")" if closed else " abs(" if before.isalpha() else "abs(") + part)
    if opened:
        raise InputError(f"{quoted(text)} has an unmatched |; write `abs(x)`, or `or` between comparisons.")
    return "".join(parts)


def _check(tree: Tree, text: str) -> None:
    """Refuse deep nesting, and what people read in two ways."""
    pending, names = [(tree, 0)], set()
    while pending:
        node, depth = pending.pop()
        check_nesting(depth)
        children = node.children
        if not _may_compare_vectors(node):
            pending += [(child, depth + 1) for child in children if isinstance(child, lark.Tree)]
        if node.data == "product" and any(
            a == "/" and _is_adjacent(b) for a, b in zip(children[1::2], children[2::2])
        ):
            raise InputError("A product like 1/2x has two readings; write (1/2)*x or 1/(2*x).")
        if node.data == "adjacent":
            _check_factors(children)
        elif node.data == "comparison":
            _check_chain(children[1::2], text)
        elif node.data == "variable":
            names.add(str(children[0]))
    for bare, other in product(sorted(names & set("xXyY")), sorted(names)):
        if bare != other and bare.lower() == other[0].lower() and not other[1:].strip("_[0]"):
            raise InputError(f"{bare} and {other} would be the same variable; write it in one way.")


def _may_compare_vectors(node: Tree) -> bool:
    """`x == 0` and `y != x` speak of all entries, and so may stand beside x0."""
    if node.data != "comparison" or node.children[1:-1] not in (["="], ["=="], ["!="]):
        return False
    sides = node.children[::2]
    return all(s.data == "number" or (s.data == "variable" and s.children[0] in tuple("xXyY")) for s in sides)


def _check_factors(factors: list[Tree]) -> None:
    """Of a product without signs."""
    for first, second in pairwise(factors):
        is_open = first.data == "power" and first.children[1].data != "group"
        if is_open and first.children[0].data != "unknown":  # sin^2(x) has a message of its own
            raise InputError("A product like e^2x or x^2x has two readings; write x^(2*x) or x^2*x.")
        base = second.children[0] if second.data == "power" else second
        if first.data == "variable" and base.data == "group" and not any(base.find_data("variable")):
            raise InputError("A term like y(0) has two readings; write y0 for a variable, or y*(0).")


def _check_chain(relations: list[lark.Token], text: str) -> None:
    if sum(relation == "!=" for relation in relations) > 1:
        raise InputError("A chain like a != b != c has two readings; join the comparisons with `and`.")
    for before, after in pairwise(relations):
        if _GAP.search(middle := text[before.end_pos : after.start_pos].strip()):
            raise InputError(
                f"{quoted(middle)} between two comparisons has two readings; write `and` or * in its gap, or close it."
            )


def _is_adjacent(node: Tree) -> bool:
    while node.data == "signed":
        node = node.children[-1]
    return node.data == "adjacent"
