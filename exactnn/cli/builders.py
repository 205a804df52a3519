"""Constructions as commands: names, options and help, from signatures and docstrings.

They are read from the source, because importing it, and NumPy with it, would treble the time of `--help`.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import exactnn
from exactnn.errors import InputError

if TYPE_CHECKING:
    from exactnn.network.graph import Network

_KINDS = {
    "int": "integer",
    "bool": "flag",
    "Network": "network",
    "Number": "number",
    "Numbers": "numbers",
    **dict.fromkeys(("str", "Formula", "Table", "DomainLike"), "text"),
}


class Parameter(NamedTuple):
    name: str
    kind: str
    required: bool
    default: Any
    help: str


@dataclass(frozen=True)
class Builder:
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    package: str

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    def build(self, **values: Any) -> "Network":
        """From values or their text. None means not given."""
        given = {name: value for name, value in values.items() if value is not None}
        for name, kind, required, *_ in self.parameters:
            if required and name not in given:
                raise InputError(f"The construction {self.name} needs {name}; give it.")
            if kind == "integer" and isinstance(given.get(name), str):
                try:
                    given[name] = int(given[name])
                except ValueError:
                    raise InputError(f"The {name} is {given[name]!r:.40}; give a whole number.") from None
        return getattr(getattr(exactnn, self.package), self.name.replace("-", "_"))(**given)


def builders(*packages: str) -> dict[str, Builder]:
    """Their public functions that return a network, and whose required parameters can be typed."""
    found = (_builder(function, package) for package in packages for function in _public_functions(package))
    return {builder.name: builder for builder in sorted(filter(None, found), key=lambda b: b.name)}


def _public_functions(package: str) -> Iterator[ast.FunctionDef]:
    """Those that the package imports from its modules."""

    def statements(module: str) -> list[ast.stmt]:
        return ast.parse((Path(exactnn.__file__).parent / package / f"{module}.py").read_bytes()).body

    for line in statements("__init__"):
        if isinstance(line, ast.ImportFrom) and line.module:
            names = {alias.name for alias in line.names}
            definitions = statements(line.module.rpartition(".")[2])
            yield from (d for d in definitions if isinstance(d, ast.FunctionDef) and d.name in names)


def _builder(function: ast.FunctionDef, package: str) -> Builder | None:
    if _kind(function.returns) != "network":
        return None
    description, *sections = re.split(r"\n\n(?=\w+\n-+\n)", ast.get_docstring(function) or "")
    entries = "".join(section for section in sections if section.startswith("Parameters"))
    parameters, signature = [], function.args
    defaults = [None] * (len(signature.args) - len(signature.defaults)) + signature.defaults
    for argument, default in zip(signature.args + signature.kwonlyargs, defaults + signature.kw_defaults):
        name, kind = argument.arg, _kind(argument.annotation)
        if kind is None and default is None:
            return None
        words = " ".join("".join(re.findall(rf"^{name} : .*((?:\n +.*)*)", entries, re.MULTILINE)).split())
        if kind is not None:
            parameters.append(
                Parameter(name, kind, not default, default and ast.literal_eval(default), words)
            )
    return Builder(function.name.replace("_", "-"), description, tuple(parameters), package)


def _kind(annotation: ast.expr | None) -> str | None:
    return _KINDS.get(ast.unparse(annotation).removesuffix(" | None")) if annotation else None
