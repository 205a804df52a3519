"""VNN-COMP result files: `unsat`, `unknown`, or `sat` and each variable's value.

For VNN-LIB 1 the values are pairs, as in `((X_0 0.5) …)`. For VNN-LIB 2 they are the standard's *assignment*:
for each tensor a line like `X float32 [1,5]`, and then its values in row-major order, one on a line.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
from flint import ctx, fmpq, fmpz

from exactnn.checker.network import read_network
from exactnn.checker.points import outputs_at
from exactnn.errors import InputError, UnsupportedError
from exactnn.evidence.records import neutral, translated
from exactnn.formats.files import printable
from exactnn.formats.limits import file_number
from exactnn.formats.outputs import Output
from exactnn.formats.properties.vnnlib import Specification, Variable, rounded
from exactnn.network.graph import Network
from exactnn.numbers.rational import nearest_float, to_fmpq
from exactnn.numbers.text import show

_BITS = 4096  # enough for a softmax of any logits that doubles can hold
_WORDS = {"proved": "unsat", "unknown": "unknown"}
_NAME = r"[^\s()\[\]]+(?:\s*\[[0-9\s,]*\])?"
_PAIR = re.compile(rf"\(\s*({_NAME})\s+(?:([^\s()]+)|\(\s*-\s+([^\s()]+)\s*\))\s*\)")
_HEADING = re.compile(r"(?m)^[ \t]*(\S+)[ \t]+\w+[ \t]*\[([0-9, \t]*)\]")
_TENSOR = Output(
    "a tensor", {".pb": rb"(?s)(\x08[\x80-\xff]*.)*\x10[\x01\x0a\x0b\x10]"}
)  # sizes, then a float type
_WITHOUT_WITNESS = ("unsat", "holds", "unknown", "timeout", "timed-out", "error")


def verdict_file(verdict: str) -> str:
    return f"{_WORDS[verdict]}\n"


def witness_file(network: Network, point: Sequence[Fraction], specification: Specification | None) -> str:
    """The inputs are exact. The outputs, which follow from them, are rounded to doubles."""
    if specification and specification.version > 1:
        lines = [
            line
            for variable, values in assignment(network, point, specification)
            for line in (_heading(variable, values), *map(_decimal, values))
        ]
        return "\n".join(["sat", *lines, ""])
    values = map(_decimal, [*point, *_outputs(network, point)])
    pairs = zip(_flat_names(network.inputs, network.outputs), values)
    return "sat\n(" + "\n ".join(f"({name} {value})" for name, value in pairs) + ")\n"


def assignment(
    network: Network, point: Sequence[Fraction], specification: Specification
) -> Iterator[tuple[Variable, list[Fraction]]]:
    """Each tensor with its values, in the order of the declarations."""
    values = {"input": iter(point), "output": iter(_outputs(network, point))}
    for variable in specification.variables:
        if variable.role not in values:
            raise UnsupportedError(f"The hidden tensor {variable.name!r} cannot be given values; remove it.")
        yield variable, [*islice(values[variable.role], math.prod(variable.shape))]


@np.errstate(over="ignore")
def save_tensors(tensors: Iterable[tuple[Variable, list[Fraction]]], folder: Path) -> None:
    """As ONNX tensors of the declared types, in which the inputs must be exact. Reals are written as doubles."""
    import onnx

    files = {}
    for (role, name, kind, shape), values in tensors:
        kind = "float64" if kind == "real" else kind
        nearest = [rounded(value, kind) for value in values]
        element = {"float32": "FLOAT", "float64": "DOUBLE"}.get(kind, kind.upper())
        files[name] = onnx.helper.make_tensor(
            name, getattr(onnx.TensorProto, element), shape, [*map(nearest_float, nearest)]
        )
        held = onnx.numpy_helper.to_array(files[name]).astype(float).ravel().tolist()
        if not name.isidentifier() or (role == "input" and held != values):
            raise UnsupportedError(f"No file of {kind} values can hold {name!r}; have it printed instead.")
    for name, tensor in files.items():
        _TENSOR.write(folder / f"{name}.pb", tensor.SerializeToString())


def _outputs(network: Network, point: Sequence[Fraction]) -> list[Fraction]:
    """As the shortest decimals that name their nearest doubles."""
    with ctx.workprec(_BITS), translated():
        exact = outputs_at(read_network(neutral(network)), [*map(to_fmpq, point)])
        outputs = [nearest_float(y) if isinstance(y, fmpq) else float(y) for y in exact]
    if not all(map(math.isfinite, outputs)):
        raise UnsupportedError("An output of the counterexample is too large for a double; save it as .json.")
    return [Fraction(repr(y)) for y in outputs]


def _heading(variable: Variable, values: Sequence[Fraction]) -> str:
    """Values that the declared type does not hold are given as reals, which the standard allows."""
    kind = variable.kind if all(rounded(value, variable.kind) == value for value in values) else "real"
    return f"{printable(variable.name)} {kind} [{','.join(map(str, variable.shape))}]"


def _flat_names(inputs: int, outputs: int) -> list[str]:
    return [*(f"X_{k}" for k in range(inputs)), *(f"Y_{k}" for k in range(outputs))]


def _decimal(value: Fraction) -> str:
    places = value.denominator.bit_length()
    digits, rest = divmod(abs(value.numerator) * 10**places, value.denominator)
    if rest:
        raise UnsupportedError(
            f"No decimal spells the counterexample's input {show(value)}; save it as .json or .py."
        )
    text = str(fmpz(digits)).rjust(places + 1, "0")
    return f"{'-' * (value < 0)}{text[:-places]}.{text[-places:].rstrip('0') or 0}"


def read_witness(text: str, specification: Specification) -> list[list[Fraction]]:
    """The inputs exactly as they are spelled; then, for an assignment, as the declared types hold them.

    The stated outputs are not needed, and not read.
    """
    text = re.sub(r";.*", "", text.replace("−", "-").replace("\r", "\n"))
    first, *_ = [*text.lower().split(maxsplit=1), ""]
    if first in _WITHOUT_WITNESS:
        raise InputError(f"It says {first}, and holds no evidence; give a counterexample or a certificate.")
    if specification.version > 1 and "(" not in text:
        typed = _read_assignment(text, specification.variables)
        return [[value for value, _ in typed], [rounded(*pair) for pair in typed]]
    return [_read_pairs(text, [*map(printable, specification.names)], specification.inputs)]


def _read_assignment(text: str, variables: Sequence[Variable]) -> list[tuple[Fraction, str]]:
    before, *parts = _HEADING.split(text)
    if before.lower().split() not in ([], ["sat"]):
        raise InputError(f"{printable(before.split()[-1])[:40]!r} is out of place; start like X real [1,5].")
    given = {name: (shape, values.split()) for name, shape, values in zip(*(parts[k::3] for k in range(3)))}
    if 3 * len(given) < len(parts) or given.keys() - {variable.name for variable in variables}:
        raise InputError("A tensor is repeated, or is no variable of the property; correct it.")
    point = []
    for role, name, kind, shape in variables:
        sizes, values = given.get(name, ("", []))
        if role == "input" or name in given:
            if (re.findall(r"\d+", sizes), len(values)) != ([*map(str, shape)], math.prod(shape)):
                raise InputError(f"{printable(name)[:40]!r} needs the shape {[*shape]} and all its values.")
            point += [(file_number(value), kind) for value in values if role == "input"]
    return point


def _read_pairs(text: str, names: Sequence[str], inputs: int) -> list[Fraction]:
    words = re.findall(r"[^\s()]+", _PAIR.sub(" ", text))
    if stray := words[1:] if words and words[0].lower() in ("sat", "violated") else words:
        raise InputError(f"{printable(stray[0])[:40]!r} is out of place; write pairs like (X_0 0.5).")
    if text.count("(") != text.count(")"):
        raise InputError("Its brackets do not match; copy the file again.")
    flat = _flat_names(inputs, len(names) - inputs)
    numbers = {name: k for spelling in (flat, names) for k, name in enumerate(spelling)}
    values: dict[int, Fraction] = {}
    for name, value, negated in _PAIR.findall(text):
        number = numbers.get("".join(name.split()))
        if number is None or number in values:
            raise InputError(
                f"{printable(name)[:40]!r} is repeated, or no variable of the property; correct it."
            )
        if number < inputs:
            values[number] = file_number(value) if value else -file_number(negated)
    if missing := [name for k, name in enumerate(names[:inputs]) if k not in values]:
        raise InputError(f"It gives no value for {printable(missing[0])}; give one for each input.")
    return [values[k] for k in range(inputs)]
