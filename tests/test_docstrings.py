"""Every public name explains itself: a docstring with an example that runs, and a signature with real types."""

import doctest
import inspect
import re
import subprocess
import sys
from dataclasses import is_dataclass
from functools import cached_property

import pytest

import exactnn
from exactnn.runtime.job import Options

MODULES = [exactnn, exactnn.activations, exactnn.architectures, exactnn.constructions, exactnn.ledger]
PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(value := getattr(module, name))
}
OPERATORS = re.compile(r"__(init|call|getitem|iter|[lg][te]|r?(add|sub|mul|truediv|matmul|pow))__")
UNTYPED_ENTRIES = re.compile(r"dict\[str, (typing\.)?Any\]|NDArray\[Any\]")  # JSON, and arrays of any dtype


def kind_of(value):
    """An activation such as `relu` has the docstring of its class."""
    return value if inspect.isroutine(value) or inspect.isclass(value) else type(value)


def own_bases(kind):
    return [base for base in getattr(kind, "__mro__", ()) if base.__module__.startswith("exactnn")]


def members(kind):
    """The functions behind its public methods and properties, as a caller finds them."""
    found = {name: member for base in own_bases(kind)[::-1] for name, member in vars(base).items()}
    for name, member in found.items():
        if not name.startswith("_") or OPERATORS.fullmatch(name):
            function = member.func if isinstance(member, cached_property) else getattr(member, "fget", member)
            if inspect.isfunction(function := getattr(function, "__func__", function)):
                yield name, function


def described(text, section):
    """The names of a section's entries, in order."""
    body = re.search(rf"^{section}\n-+\n((?:.+\n)*)", text + "\n", re.MULTILINE)
    return re.findall(r"\w+", " ".join(re.findall(r"^(\S[^:\n]*)", body[1], re.MULTILINE))) if body else []


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EXACTNN_COMPILE")
    kind, parser, runner = (
        kind_of(PUBLIC[name]),
        doctest.DocTestParser(),
        doctest.DocTestRunner(verbose=False),
    )
    assert "\nExamples\n--------\n>>> " in inspect.cleandoc(kind.__doc__)
    for documented in (kind, *(function for _, function in members(kind))):
        names = {"exactnn": exactnn, "__name__": "example"}
        assert not runner.run(parser.get_doctest(documented.__doc__ or "", names, name, None, None)).failed


def test_every_parameter_is_described():
    functions = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}
    assert not {
        name: difference
        for name, function in functions.items()
        if (
            difference := {*described(inspect.getdoc(function), "Parameters")}
            ^ {*inspect.signature(function).parameters}
        )
    }


def test_every_method_and_attribute_is_described():
    missing = []
    for kind in filter(inspect.isclass, map(kind_of, PUBLIC.values())):
        texts = [inspect.cleandoc(base.__doc__ or "") for base in own_bases(kind)]
        listed = {
            name for text in texts for name in described(text, "Attributes") + re.findall(r"`(\w+)`", text)
        }
        names = [name for name, _ in members(kind) if not inspect.getdoc(getattr(kind, name))]
        names += list(kind.__dataclass_fields__) if is_dataclass(kind) else []
        missing += [f"{kind.__name__}.{name}" for name in names if name[0] != "_" and name not in listed]
    assert not sorted(set(missing))


def test_signatures_have_real_types():
    untyped = []
    for name, value in PUBLIC.items():
        for label, function in [("", value)] if inspect.isfunction(value) else members(kind_of(value)):
            signature = inspect.signature(function)
            parameters = [p for p in signature.parameters.values() if p.name not in ("self", "cls")]
            text = UNTYPED_ENTRIES.sub("", str(signature))
            if re.search(r"\bAny\b|\*\*options", text) or any(p.annotation is p.empty for p in parameters):
                untyped.append(f"{name} {label}{signature}")
    assert not untyped


def test_the_types_of_results_are_exported():
    returned = {str(inspect.signature(f).return_annotation) for f in PUBLIC.values() if inspect.isfunction(f)}
    classes = {name for text in returned for name in re.findall(r"\b[A-Z]\w+", text)}
    plain = {"None", "Fraction", "Callable", "Body", "Point", "Activation"}
    assert classes - plain <= {name.rpartition(".")[2] for name in PUBLIC}


def test_shared_options_are_spelled_out():
    signature, text = inspect.signature(exactnn.pieces), inspect.getdoc(exactnn.pieces)
    assert str(signature).startswith(
        "(network: Model, domain: DomainLike | None = None, *, listed: bool = False"
    )
    assert "timeout: float | None = None" in str(signature)
    assert described(text, "Parameters") == [
        "network",
        "domain",
        "listed",
        "assume",
        *Options.__annotations__,
    ]


def test_the_aliases_import_nothing_heavy():
    code = "import sys, exactnn.typing; sys.exit(bool({'numpy', 'sympy', 'flint'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
