"""Constructions as commands: names, options and help, read from signatures and docstrings."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from exactnn.errors import InputError
from exactnn.network.graph import Network

_KINDS: dict[Any, str] = {int: "integer", bool: "flag", str: "text", Network: "network"}


class Parameter(NamedTuple):
    name: str
    kind: str  # integer, number, numbers, text, flag or network
    required: bool
    default: Any
    help: str


@dataclass(frozen=True)
class Builder:
    name: str
    description: str
    parameters: tuple[Parameter, ...]
    function: Callable[..., Network]

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    def build(self, **values: Any) -> Network:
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
        return self.function(**given)


def builders(*packages: ModuleType) -> dict[str, Builder]:
    """Their public functions that return a network, and whose required parameters can be typed."""
    members = (getattr(package, name) for package in packages for name in package.__all__)
    found = filter(None, map(_builder, filter(inspect.isfunction, members)))
    return {builder.name: builder for builder in sorted(found, key=lambda builder: builder.name)}


def _builder(function: Callable[..., Any]) -> Builder | None:
    if function.__annotations__.get("return") not in (Network, "Network"):
        return None
    hints = get_type_hints(function, include_extras=True)
    description, parameters = inspect.getdoc(function) or "", []
    for name, declared in inspect.signature(function).parameters.items():
        required, kind = declared.default is declared.empty, _kind(hints[name])
        if kind is None and required:
            return None
        line = re.compile(rf"^{name}: (.*(?:\n +.*)*)\n?", re.MULTILINE)
        words = " ".join(" ".join(line.findall(description)).split())
        description = line.sub("", description)
        if kind is not None:
            parameters.append(Parameter(name, kind, required, None if required else declared.default, words))
    return Builder(function.__name__.replace("_", "-"), description.strip(), tuple(parameters), function)


def _kind(hint: Any) -> str | None:
    if get_origin(hint) in (Union, UnionType):
        [only, *others] = [choice for choice in get_args(hint) if choice is not NoneType]
        return None if others else _kind(only)
    return get_args(hint)[1] if get_origin(hint) is Annotated else _KINDS.get(hint)
