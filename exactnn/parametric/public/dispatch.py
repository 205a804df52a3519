"""The choice between an ordinary analysis and the one for parameters. An ordinary question imports nothing more."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.files import extension
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import SymbolicDomain
from exactnn.network.graph import Network
from exactnn.numbers.rational import is_symbolic
from exactnn.runtime.docstrings import documented
from exactnn.runtime.job import Job, Options

Arguments = ParamSpec("Arguments")
Ordinary_co = TypeVar("Ordinary_co", covariant=True)
General_co = TypeVar("General_co", covariant=True)


class Analysis(Protocol[Arguments, Ordinary_co, General_co]):
    """Types cannot tell that a network has parameters, so there `assume=None` selects the second form."""

    @overload
    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Ordinary_co: ...
    @overload
    def __call__(self, *arguments: object, assume: object, **keywords: object) -> General_co: ...


def with_parameters(
    ordinary: Callable[Arguments, Ordinary_co], imported: Callable[[], Callable[..., General_co]]
) -> Analysis[Arguments, Ordinary_co, General_co]:
    """`imported` gives the function for parameters."""
    signature = inspect.signature(ordinary)

    @functools.wraps(ordinary)
    def call(*arguments: Any, assume: Any = None, **keywords: Any) -> Any:
        given = dict(zip(signature.parameters, arguments)) | keywords
        if isinstance(place := given.get("domain"), SymbolicDomain) and place.assume:
            assume = place.assume
        if assume is None and not any(isinstance(f, Network) and f.is_symbolic for f in _subjects(given)):
            job = Job(**{name: given[name] for name in Options.__annotations__ if name in given})
            try:
                return ordinary(*arguments, **keywords)
            except InputError:
                if not _is_symbolic(given):
                    if (result := _on_real_ends(ordinary, given, job)) is None:
                        raise
                    return result
        signature.bind(*arguments, **{name: None for name in keywords if name in signature.parameters})
        with Job.start_up():
            general = imported()
        return general(**_applicable(given, signature, inspect.signature(general)), assume=assume)

    documented(
        call,
        inspect.Parameter(
            "assume", inspect.Parameter.KEYWORD_ONLY, default=None, annotation="Conditions | None"
        ),
    )
    call.__module__ = f"exactnn.parametric.public.{ordinary.__name__}"
    return cast("Analysis[Arguments, Ordinary_co, General_co]", call)


def _subjects(given: dict[str, Any]) -> list[Any]:
    first = given.get("network", given.get("networks"))
    return [*(first if isinstance(first, list | tuple) else [first]), given.get("target")]


def _is_symbolic(given: dict[str, Any]) -> bool:
    """Whether a file holds formulas, a claim is SymPy's, or a claim or a bound has an irrational number."""
    files = [f for f in _subjects(given) if isinstance(f, str | os.PathLike) and extension(f) == ".json"]
    bounds = [given.get(name) for name in ("at_most", "at_least")]
    has_root = isinstance(claim := given.get("claim"), str) and re.search(
        r"(sqrt|√)\([0-9./ ]+\)|CRootOf", claim
    )
    if is_symbolic(claim) or has_root or any(map(_is_irrational, bounds)):
        return True
    with suppress(InputError):
        return any(load(file).is_symbolic for file in files)
    return False


def _is_irrational(bound: object) -> bool:
    from exactnn.parametric.real_ends import has_real_ends

    return bound is not None and has_real_ends((bound, bound), 1)


def _on_real_ends(ordinary: Callable[..., Any], given: dict[str, Any], job: Job) -> Any:
    """None if the domain has no such ends."""
    from exactnn.parametric.real_ends import enclosed, has_real_ends

    place = given.get("domain")
    place = place if isinstance(place, SymbolicDomain) else SymbolicDomain((), place)
    if not isinstance(place.spec, str | list | tuple):
        return None
    subjects = [load(subject) for subject in _subjects(given)[:-1]]
    is_typed = isinstance(given.get("claim"), str)  # a ready-made claim gives all networks the same inputs
    inputs = sum(network.inputs for network in (subjects if is_typed else subjects[:1]))
    if not has_real_ends(place.spec, inputs):
        return None
    job.refuse_checkpoint()

    def solve(region: object) -> Any:
        left = {} if given.get("timeout") is None else {"timeout": max(0.0, job.remaining)}
        return ordinary(**(given | left | {"domain": region}))

    return enclosed(solve, place, inputs, given.get("digits", 12), job)


def _applicable(
    given: dict[str, Any], ordinary: inspect.Signature, general: inspect.Signature
) -> dict[str, Any]:
    """Without what only the ordinary analysis takes, which must be at its default."""
    foreign = [name for name in given if name in ordinary.parameters and name not in general.parameters]
    for name in foreign:
        if given[name] != ordinary.parameters[name].default:
            raise UnsupportedError(f"`{name}=` does not apply with parameters; put numbers for them first.")
    return {name: value for name, value in given.items() if name not in foreign}
