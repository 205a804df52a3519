"""VNN-LIB files, versions 1 and 2. A file describes the *bad* set: the property holds if that is empty."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import islice, pairwise, product
from pathlib import Path
from typing import NamedTuple

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.files import PathLike, naming, printable, read_text
from exactnn.formats.limits import check_nesting, check_shape, file_number
from exactnn.formats.properties import affine_forms
from exactnn.formats.properties.affine_forms import ONE, Linear, connected
from exactnn.formats.properties.let_bindings import Term, without_lets
from exactnn.geometry.inequalities import And, Formula, Or
from exactnn.network.digest import digest
from exactnn.network.graph import Network, Tensors

# A bracket, a comment, a string or quoted symbol (SMT-LIB has no backslash escapes), X[0, 1], a word, a stray quote.
_TOKEN = re.compile(r'[()]|;[^\r\n]*|"[^"]*"|\|[^|]*\||[^\s();"|\[]*\[[^\[\]()]*\]|[^\s();"|]+|["|]')
_INDEXED = re.compile(r"([^\[]*)(?:\[([0-9\s,]*)\])?")
_ASSOCIATIVE = ("and", "or", "+")
_WITHOUT_MEANING = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "get-value", "exit")
# For each floating-point type: the bits of its significand, and the exponent of its least positive number.
_FLOATS = {"float16": (11, -24), "bfloat16": (8, -133), "float32": (24, -149), "float64": (53, -1074)}


class Variable(NamedTuple):
    """A tensor of a version 2 file."""

    role: str  # input, hidden or output
    name: str
    kind: str  # the element type, in lower case
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Declared:
    """A network as the file declares it, with the names and shapes of its tensors."""

    name: str
    input_tensors: Tensors
    output_tensors: Tensors
    equal_to: str | None = None  # an earlier network with the same weights
    isomorphic_to: str | None = None  # an earlier network with the same graph
    variables: tuple[Variable, ...] = ()  # in the order of an assignment

    @property
    def inputs(self) -> int:
        return sum(math.prod(shape) for _, shape in self.input_tensors)

    @property
    def outputs(self) -> int:
        return sum(math.prod(shape) for _, shape in self.output_tensors)


@dataclass(frozen=True, repr=False)
class Specification:
    """A VNN-LIB property, as `read_vnnlib` gives it.

    Attributes
    ----------
    bad : Formula
        What must not happen, as a formula in the inputs of all networks in order, and then their outputs.
    networks, variables, inputs, outputs
        The networks and tensors that it declares, and how many values they have.
    version, path
        Of the file.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("high.vnnlib").write_text("(declare-const X_0 Real) (declare-const Y_0 Real) (assert (> Y_0 1))")
    >>> exactnn.read_vnnlib("high.vnnlib").names
    ['X_0', 'Y_0']
    """

    bad: Formula
    networks: tuple[Declared, ...]
    version: int
    path: Path

    def __repr__(self) -> str:
        return f"<Specification {self.path.name!r} on {self.inputs:,} inputs and {self.outputs:,} outputs>"

    @property
    def inputs(self) -> int:
        return sum(network.inputs for network in self.networks)

    @property
    def outputs(self) -> int:
        return sum(network.outputs for network in self.networks)

    @property
    def variables(self) -> list[Variable]:
        return [variable for network in self.networks for variable in network.variables]

    @property
    def names(self) -> list[str]:
        """Of all variables in order, as the file spells them: X_3, or X[0,3]."""
        return [
            name + (f"[{','.join(map(str, place))}]" if shape else "")
            for name, shape in _tensors(self.networks)
            for place in product(*map(range, shape))
        ]

    def fitted(self, declared: Declared, network: Network) -> Network:
        """The network of which a declaration speaks: this one, or its whole batch. Any other is refused."""
        if network.whole_batch and network.whole_batch.inputs == declared.inputs:
            network = network.whole_batch
        if (network.inputs, network.outputs) != (declared.inputs, declared.outputs):
            raise InputError(
                f"{self.path.name!r} speaks of {declared.inputs} inputs and {declared.outputs} outputs, and the "
                f"network has {network.inputs} and {network.outputs}; give the network that it was written for."
            )
        self._require_alike("input", declared.input_tensors, network.input_tensors)
        self._require_alike("output", declared.output_tensors, network.output_tensors)
        return network

    def require_input_shapes(self, network: Network) -> None:
        """For a file that serves as the network's domain."""
        if len(self.networks) == 1:
            self._require_alike("input", self.networks[0].input_tensors, network.input_tensors)

    def _require_alike(self, role: str, declared: Tensors, own: Tensors) -> None:
        if self.version > 1 and _conflict(declared, own):
            words = [", ".join(f"{name!r} {list(shape)}" for name, shape in side) for side in (declared, own)]
            raise InputError(
                f"{self.path.name!r} declares the {role} {words[0]:.200}, and the model has {words[1]:.200}; "
                "declare the model's shapes, in its order."
            )


def _conflict(declared: Tensors, own: Tensors) -> bool:
    """Whether an index could mean another entry. Axes of size 1 move none, and one vector has only its order."""
    names = [[name for name, _ in side] for side in (declared, own)]
    shapes = [[[size for size in shape if size != 1] for _, shape in side] for side in (declared, own)]
    is_flat = any(len(side) <= 1 and sum(map(len, side)) <= 1 for side in shapes)
    is_reordered = names[0] != names[1] and sorted(names[0]) == sorted(names[1])
    return is_reordered or (shapes[0] != shapes[1] and not is_flat)


def read_vnnlib(path: PathLike) -> Specification:
    """The property in a VNN-LIB file, which `verify` takes as a claim.

    Parameters
    ----------
    path : PathLike
        A file of version 1 or 2, which may be gzipped.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("high.vnnlib").write_text("(declare-const X_0 Real) (declare-const Y_0 Real) (assert (> Y_0 1))")
    >>> exactnn.verify(exactnn.constructions.sawtooth(1), exactnn.read_vnnlib("high.vnnlib")).verdict
    <Verdict.PROVED: 'proved'>
    """
    text = read_text(path)
    with naming(repr(Path(path).name)):
        commands: dict[str, list[Term]] = {"assert": [], "declare-const": [], "declare-network": []}
        for command in _commands(text):
            match command:
                case ["assert", _] | ["declare-const", str(), str()] | ["declare-network", str(), *_]:
                    commands[command[0]].append(command[1:])
                case ["declare-fun", str(name), [], str(kind)]:
                    commands["declare-const"].append([name, kind])
                case ["vnnlib-version", str(version)] if re.fullmatch(r"<[12]\.[0-9]+>", version):
                    pass
                case [word, *_] if word in _WITHOUT_MEANING:
                    pass
                case _:
                    raise UnsupportedError(
                        f"{_shown(command)} is not in VNN-LIB 1 or 2; correct or remove it."
                    )
        assertions, constants, declarations = commands.values()
        if not assertions or bool(constants) == bool(declarations):
            raise InputError("It needs assertions, and either declare-const or declare-network; complete it.")
        networks = _networks(declarations) if declarations else (_only_network(constants),)
        reader = _Reader(networks)
        if "let" in text:
            assertions = without_lets(assertions)
        bad = connected(And, (reader.formula(term) for [term] in assertions))
    return Specification(bad, networks, 2 if declarations else 1, Path(path))


def _tokens(text: str) -> list[str]:
    tokens = [token for token in _TOKEN.findall(text.replace("−", "-")) if token[0] != ";"]
    if '"' in tokens or "|" in tokens:
        raise InputError('A string "…" or a name |…| is never closed; close it or copy the file again.')
    return tokens


def _commands(text: str) -> list[Term]:
    """The S-expressions. (or a (or b c)) is read as (or a b c), so that long chains do not count as deep."""
    stack: list[list[Term]] = [[]]
    depth = 0
    for token in _tokens(text):
        if token == "(":
            stack.append([])
            check_nesting(depth := depth + 1)
        elif token == ")":
            if len(stack) == 1:
                raise InputError(f"A bracket closes nothing after {_shown(stack[0][-1:])}; remove it.")
            if (closed := stack.pop()) is not stack[-1]:
                stack[-1].append(closed)
                depth -= 1
        elif token in _ASSOCIATIVE and len(stack) > 2 and not stack[-1] and stack[-2][:1] == [token]:
            stack[-1] = stack[-2]
            depth -= 1
        elif token[0] == "[" and len(stack[-1]) > 1 and not str(stack[-1][0]).startswith("declare"):
            stack[-1][-1] = f"{stack[-1][-1]}{token}"  # X [0] is X[0]
        else:
            stack[-1].append(token)
    if len(stack) > 1:
        raise InputError(
            f"The file ends inside {_shown(stack[1])}; close the bracket or copy the file again."
        )
    return stack[0]


def _shown(term: Term) -> str:
    def words(term: Term) -> Iterator[str]:
        if isinstance(term, str):
            yield term
        else:
            yield "("
            for part in term:
                yield from words(part)
            yield ")"

    return "`" + printable(" ".join(islice(words(term), 30))).replace("( ", "(").replace(" )", ")")[:70] + "`"


def _check_type(name: str, kind: str) -> None:
    if kind.lower() not in ("real", *_FLOATS):
        raise UnsupportedError(f"{_shown(name)} has the type {_shown(kind)}; only real variables are read.")


def rounded(value: Fraction, kind: str) -> Fraction:
    """To the nearest number of an element type, with ties to even, and with no largest exponent."""
    if kind not in _FLOATS or not value:
        return value
    (bits, least), exponent = _FLOATS[kind], value.numerator.bit_length() - value.denominator.bit_length()
    unit = Fraction(2) ** max(exponent + (abs(value) >= Fraction(2) ** exponent) - bits, least)
    return round(value / unit) * unit


def _only_network(constants: list[Term]) -> Declared:
    """Version 1 has one network, with the inputs X_0, X_1, … and the outputs Y_0, Y_1, …"""
    for name, kind in constants:
        _check_type(name, kind)
    names = dict.fromkeys(name for name, _ in constants)
    inputs, outputs = ([f"{c}_{i}" for i in range(sum(n[0] == c for n in names))] for c in "XY")
    for name in sorted(names.keys() - {*inputs, *outputs}):
        raise InputError(f"{_shown(name)} is out of place; declare X_0, X_1, … and Y_0, Y_1, … without gaps.")
    if not inputs:
        raise InputError("No input is declared; add (declare-const X_0 Real).")
    return Declared("network", tuple((name, ()) for name in inputs), tuple((name, ()) for name in outputs))


def _networks(declarations: list[Term]) -> tuple[Declared, ...]:
    networks: dict[str, Declared] = {}
    for name, *clauses in declarations:
        network = _network(name, clauses)
        twin = network.equal_to or network.isomorphic_to
        if name in networks or not (network.input_tensors and network.output_tensors):
            raise InputError(f"The network {_shown(name)} needs a name of its own, inputs and outputs.")
        sizes = (networks[twin].inputs, networks[twin].outputs) if twin in networks else None
        if twin and sizes != (network.inputs, network.outputs):
            raise InputError(
                f"{_shown(twin)} is no earlier network of the sizes of {_shown(name)}; correct it."
            )
        networks[name] = network
    return tuple(networks.values())


def _network(name: str, clauses: list[Term]) -> Declared:
    variables, twins = [], dict[str, str]()
    for clause in clauses:
        match clause:
            case ["declare-input" | "declare-output", str(tensor), str(kind), str()]:
                _check_type(tensor, kind)
                variables.append(_variable(clause))
            case ["declare-hidden", str(), str(), str(), *_]:  # refused only where an assertion uses it
                variables.append(_variable(clause))
            case ["equal-to" | "isomorphic-to" as relation, str(other)] if not twins:
                twins[relation] = other
            case _:
                raise UnsupportedError(
                    f"{_shown(clause)} is not supported; declare plain inputs and outputs."
                )
    inputs, hidden, outputs = (
        [variable for variable in variables if variable.role == role]
        for role in ("input", "hidden", "output")
    )
    first, last = (tuple((variable.name, variable.shape) for variable in side) for side in (inputs, outputs))
    ordered = (*inputs, *hidden, *outputs)
    return Declared(name, first, last, twins.get("equal-to"), twins.get("isomorphic-to"), ordered)


def _variable(clause: Term) -> Variable:
    command, name, kind, shape = clause[:4]
    rest, sizes = _indexed(shape)
    if rest or 0 in sizes:
        raise InputError(f"{_shown(clause)} has no valid shape; write one like [1, 5].")
    check_shape(sizes)
    return Variable(command.removeprefix("declare-"), name, kind.lower(), sizes)


def _indexed(word: str) -> tuple[str, tuple[int, ...]]:
    """X[1, 2] as its name and its numbers."""
    spelled = _INDEXED.fullmatch(word)
    cells = [cell.strip() for cell in (spelled[2] or "").split(",")] if spelled else []
    if not spelled or (cells != [""] and not all(cell.isdigit() and len(cell) < 19 for cell in cells)):
        raise InputError(f"{_shown(word)} is not indexed properly; write it like X[0, 1].")
    return spelled[1], tuple(int(cell) for cell in cells if cell)


def _tensors(networks: tuple[Declared, ...]) -> list[tuple[str, tuple[int, ...]]]:
    inputs = [tensor for network in networks for tensor in network.input_tensors]
    return inputs + [tensor for network in networks for tensor in network.output_tensors]


class _Reader:
    def __init__(self, networks: tuple[Declared, ...]) -> None:
        self._tensors: dict[str, tuple[int, tuple[int, ...]]] = {}
        self._words: dict[str, Linear] = {}
        start = 0
        for name, shape in _tensors(networks):
            if name in self._tensors:
                raise InputError(f"{_shown(name)} is declared twice; rename one.")
            self._tensors[name] = start, shape
            start += math.prod(shape)
        check_shape([start])

    def formula(self, term: Term) -> Formula:
        match term:
            case ["<=" | ">=" | "<" | ">" | "=" | "==" as relation, _, _, *_]:
                sides = pairwise(map(self.value, term[1:]))
                return connected(And, [affine_forms.compared(left, relation, right) for left, right in sides])
            case ["and" | "or" as word, *parts] if parts:
                return connected(And if word == "and" else Or, map(self.formula, parts))
            case ["!=" | "distinct", left, right]:
                return affine_forms.compared(self.value(left), "!=", self.value(right))
            case ["not", part]:
                return ~self.formula(part)
            case ["=>", premise, conclusion]:
                return connected(Or, [~self.formula(premise), self.formula(conclusion)])
            case "true" | "false":
                return affine_forms.TRUE if term == "true" else affine_forms.FALSE
        raise UnsupportedError(f"{_shown(term)} is not a comparison, nor and/or/not of some; rewrite it.")

    def value(self, term: Term) -> Linear:
        match term:
            case str():
                if term not in self._words:
                    self._words[term] = self._word(term)
                return self._words[term]
            case ["-", part]:
                return affine_forms.negated(self.value(part))
            case ["+" | "-" as sign, first, *others]:
                rest = affine_forms.total(map(self.value, others))
                rest = rest if sign == "+" else affine_forms.negated(rest)
                return affine_forms.total([self.value(first), rest])
            case ["*", *factors] if factors:
                return reduce(affine_forms.product, map(self.value, factors))
            case ["/", first, *divisors] if divisors:
                inverses = (affine_forms.reciprocal(self.value(divisor)) for divisor in divisors)
                return reduce(affine_forms.product, inverses, self.value(first))
        raise UnsupportedError(f"{_shown(term)} is not a linear expression; use +, - and * by numbers.")

    def _word(self, word: str) -> Linear:
        if word[0] in "+-.0123456789":
            return {ONE: file_number(word)}
        name, place = _indexed(word)
        if name not in self._tensors:
            raise InputError(
                f"{_shown(name)} is no declared input or output (declare-hidden is not supported)."
            )
        start, shape = self._tensors[name]
        if len(place) != len(shape) or any(index >= size for index, size in zip(place, shape)):
            raise InputError(f"{_shown(word)} lies outside the declared shape {list(shape)}; correct it.")
        offset = reduce(lambda total, axis: total * axis[1] + axis[0], zip(place, shape), 0)
        return {start + offset: Fraction(1)}


def declared_networks(given: Sequence[Network], specification: Specification) -> list[Network]:
    """One for each declaration. A network that is declared equal to an earlier one may be left out."""
    declarations, name = specification.networks, repr(printable(specification.path.name))
    own = [declared for declared in declarations if declared.equal_to is None]
    if len(given) not in (len(own), len(declarations)):
        raise InputError(
            f"{name} declares {len(own)} distinct network{'s' * (len(own) > 1)}, not {len(given)}; "
            "give one for each, in its order."
        )
    named = dict(zip((d.name for d in (own if len(given) == len(own) else declarations)), given))
    for declared in declarations:
        network = named.get(declared.name) or named.setdefault(declared.name, named[declared.equal_to or ""])
        network = named[declared.name] = specification.fitted(declared, network)
        if declared.equal_to and digest(network) != digest(named[declared.equal_to]):
            raise InputError(
                f"{declared.name!r} is declared equal to {declared.equal_to!r}, and the two networks "
                "differ; give only the first."
            )
    return [named[declared.name] for declared in declarations]


def files_in_order(named: Sequence[tuple[str | None, str]], specification: Specification) -> list[str]:
    """From (declared name, file) in any order, as `declared_networks` takes them. One file needs no name."""
    if [name for name, _ in named] == [None]:
        return [named[0][1]]
    files, declared = dict(named), {network.name: network.equal_to for network in specification.networks}
    needed = [name for name, twin in declared.items() if twin is None]
    if len(files) < len(named) or not set(needed) <= files.keys() <= declared.keys():
        raise InputError(
            f"{printable(specification.path.name)!r} needs one file for each of {', '.join(map(_shown, needed))}, "
            f"not for {', '.join(_shown(name or '') for name, _ in named)}; correct the names."
        )
    for name, twin in declared.items():
        files.setdefault(name, files.get(twin, ""))
    return [files[name] for name in declared]
