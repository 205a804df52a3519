"""The parameters that many public functions share, described once."""

import inspect
import re
import textwrap
from collections.abc import Callable
from inspect import Parameter
from typing import TypeVar

from exactnn.runtime.job import Options

Function = TypeVar("Function", bound=Callable[..., object])

_POINT = 'A number, a list or an array of numbers, text such as "1/3, 0.5", or a .npy file.'
_SHARED = {
    "network": "A `Network`, or whatever `load` reads: a file, a PyTorch module or a scikit-learn MLP.",
    "target": 'A formula in x, or in x0, x1, …, as text such as "sin(x0) * x1" or in SymPy; a number; a '
    "`Piecewise`; or another network, as `load` reads it.",
    "domain": "None for the whole space; (low, high) for every input; a list with such a pair, or one fixed "
    'value, for each input; text such as "0:1,1/2,-inf:0"; a VNN-LIB file; or what `domain`, `segment` and '
    '`triangle` return. Text is exact, as in "1/3", and the float 0.1 is 1/10.',
    "point": _POINT,
    "at": _POINT,
    "digits": "The significant digits to which a value is enclosed where it is not known to be rational.",
    "certify": "Record the proof during the search, so that its evidence needs no second one.",
    "assume": 'Conditions on parameters, such as "0 < delta <= 1". With them, or with parameters in the network, '
    "the answer is a `ParametricResult`, which holds for all values that meet them.",
    "timeout": "In seconds. After that the result has what was reached, such as an enclosure or the verdict "
    '"unknown"; where there is no such result, `OutOfTime` is raised.',
    "workers": "How many threads or processes may work at once; by default one for each core.",
    "progress": "Is given a line of text now and then. By default a long call shows these in a terminal or a "
    "notebook; None shows nothing.",
    "checkpoint": "A file in which a long search saves its state, and from which the same call resumes.",
    "scheduler": "The address or the `Client` of a Dask cluster that is to do the work.",
}
_PARAMETERS = re.compile(
    r"(?:^Parameters\n-+\n((?:.+\n)*)\n|^(?=(?:Returns|Raises|Examples)\n-+$))", re.MULTILINE
)


class _AsWritten(str):
    """An annotation that `help` shows without quotes."""

    __repr__ = str.__str__


def documented(function: Function, *further: Parameter) -> Function:
    """Spells `**options` out as keywords, and describes the shared parameters that the docstring leaves out."""
    signature = inspect.signature(function)
    given = signature.parameters
    own = [p for name, p in given.items() if name != "options" and name not in Options.__annotations__]
    options = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind.__forward_arg__)
        for name, kind in Options.__annotations__.items()
        if len(own) < len(given)
    ]
    parameters = [p.replace(annotation=_unquoted(p.annotation)) for p in (*own, *further, *options)]
    vars(function)["__signature__"] = inspect.Signature(
        parameters, return_annotation=_unquoted(signature.return_annotation)
    )
    text = inspect.cleandoc(function.__doc__ or "")
    if section := _PARAMETERS.search(text):
        entries = _entries(section[1] or "", parameters)
        function.__doc__ = (
            f"{text[: section.start()]}Parameters\n----------\n{entries}\n{text[section.end() :]}"
        )
    return function


def _unquoted(annotation: object) -> object:
    return _AsWritten(annotation) if isinstance(annotation, str) else annotation


def _entries(written: str, parameters: list[Parameter]) -> str:
    """In the order of the signature. One entry may describe several parameters."""
    entries = {
        name: entry[0]
        for entry in re.finditer(r"^(\S[^:\n]*).*\n(?: .*\n)*", written, re.MULTILINE)
        for name in re.findall(r"\w+", entry[1])
    }
    return "".join(dict.fromkeys(entries.get(p.name) or _shared(p) for p in parameters))


def _shared(parameter: Parameter) -> str:
    if parameter.name not in _SHARED:
        return ""
    kind = str(parameter.annotation).removesuffix(" | None")
    optional = "" if parameter.default is Parameter.empty else ", optional"
    words = textwrap.fill(_SHARED[parameter.name], 100, initial_indent="    ", subsequent_indent="    ")
    return f"{parameter.name} : {kind}{optional}\n{words}\n"
