"""From a result to the fields of its file of evidence. Nothing here needs to be trusted."""

from __future__ import annotations

import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import msgspec

from exactnn.branching import point_in
from exactnn.checker.evidence import FORMAT, VERSION, claim_of
from exactnn.checker.reading import Invalid, Json, Malformed, TooLarge, Unsupported
from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.evidence.restated import certifiable
from exactnn.formats.files import printable
from exactnn.formats.models.json_networks import to_json
from exactnn.formats.models.nnet import NORMALIZED
from exactnn.geometry.inequalities import And, Formula, Inequality
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network.digest import digest
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fmpq, to_fraction
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job, Options

MAX_EMBEDDED_WEIGHTS = 100_000  # of a network that also has a file
NO_SCRIPT = "A script replays a counterexample, and this result has none; save it as .json."
NO_SMTLIB = (
    "Only a linear claim, or one bound against a network, can be written as SMT-LIB; save this as .json."
)
NO_VNNCOMP = "A VNN-COMP result file holds a verdict of `verify`; save this result as .json."


class Replay(NamedTuple):
    """A claim for scripts and SMT-LIB: no point of the domain is bad. Each output is taken less any target."""

    network: Network
    domain: Domain
    bad: Formula
    target: Json = None  # a Fraction, ("x", i), or (function, *arguments)
    at_least: Fraction | None = None  # if the claim is instead that the largest |output| reaches this


class Record(ABC):
    """A writer's constructor sets `networks`, `domain` and `claim`, and runs no search."""

    networks: Sequence[Network]
    domain: Domain
    claim: Json
    point: Sequence[Fraction] | None = None  # if the proof is one point
    caveat = ""  # "only that …", if the proof that was found shows less than the result states
    is_two_sided = False  # such a claim has no form in SMT-LIB

    def __init__(self, result: object, options: Options) -> None:
        self.options = options
        self._numbers: dict[Inequality, int] = {}

    @abstractmethod
    def proof(self) -> Json:
        """It may take a search. Raises UnsupportedError, with the reason, if there is none."""

    @cached_property
    def found(self) -> Json:
        return self.proof()

    def replay(self) -> Replay | None:
        return None

    def inhabited(self) -> Iterable[Polytope]:
        """The evidence shows a point in one of these."""
        return self.domain.parts

    def inside(self) -> Point | None:
        return next(points_in(self.inhabited(), Job(**self.options)), None)

    def evidence(self, folder: Path | None = None) -> Json:
        """For a file in this folder, where a large network is only named. Otherwise it is self-contained."""
        return self.envelope(self.found, self.inside() if self.point is None else None, folder)

    def envelope(self, proof: Json, inside: Point | None = None, folder: Path | None = None) -> Json:
        parts = [*map(self._part, self.domain.parts)]
        return {
            "format": FORMAT,
            "version": VERSION,
            "networks": [_source(network, folder) for network in self.networks],
            "rows": [*map(_row, self._numbers)],
            "domain": parts,
            **({} if inside is None else {"inside": spelled(inside)}),
            "claim": self.claim,
            "proof": proof,
        }

    def rows(self, inequalities: Iterable[Inequality]) -> list[int]:
        return [self._numbers.setdefault(row, len(self._numbers)) for row in inequalities]

    def formula(self, formula: Formula) -> Json:
        if isinstance(formula, Inequality):
            return self.rows([formula])[0]
        return ["and" if isinstance(formula, And) else "or", *map(self.formula, formula.parts)]

    def _part(self, part: Polytope) -> Json:
        corners = {} if part.corners is None else {"corners": [*map(spelled, part.corners.T.tolist())]}
        return {"dimension": part.dimension, "rows": self.rows(part.constraints), **corners}


def points_in(parts: Iterable[Polytope], job: Job) -> Iterator[Point]:
    """An input in each that has one."""
    return (part.to_inputs(t) for part in parts if (t := point_in(part, job)) is not None)


def module_named(package: str, name: str) -> ModuleType | None:
    path = f"exactnn.evidence.{package}.{name}"
    return import_module(path) if re.fullmatch("[a-z][a-z_]*", name) and find_spec(path) else None


def record_of(result: object, options: Options) -> Record:
    """The writer of a `LowerBound` is in writers/lower_bound.py, and so on."""
    if isinstance(result := certifiable(result), Record):
        return result
    for kind in type(result).__mro__:
        if module := module_named("writers", re.sub("(?<=.)(?=[A-Z])", "_", kind.__name__).lower()):
            return module.Writer(result, options)
    raise InputError(f"A {type(result).__name__} has no evidence; give a result such as that of verify.")


@contextmanager
def translated() -> Iterator[None]:
    """The checker's refusals, as the package's exceptions."""
    try:
        yield
    except (Malformed, Unsupported, TooLarge) as error:
        kinds = {Malformed: InputError, Unsupported: UnsupportedError, TooLarge: LimitError}
        raise kinds[type(error)](printable(str(error))) from None


def run_checker(data: Json) -> None:
    """On evidence that holds its networks. Raises Invalid unless it is accepted."""
    with translated():
        for obligation in claim_of(data).all_obligations():
            obligation()


def require_accepted(data: Json) -> None:
    try:
        run_checker(data)
    except Invalid as invalid:
        raise UnsupportedError(f"This result has no evidence that the checker accepts. {invalid}") from None


def spelled(values: Iterable[Fraction | int]) -> list[Json]:
    """As the checker reads numbers: an integer, or text such as "-1/3"."""
    return [int(v.p) if v.q == 1 and abs(v) < 2**53 else str(v) for v in map(to_fmpq, values)]


def spelled_number(value: Fraction | int | float) -> Json:
    """The only float is the infinite end of an enclosure."""
    return "oo" if value == math.inf else spelled([to_fraction(value)])[0]


def neutral(network: Network) -> Json:
    """The network as the checker reads it."""
    return msgspec.json.decode(to_json(network))


def _row(row: Inequality) -> Json:
    constant, *coefficients = spelled([row.constant, *(value for _, value in row.terms)])
    return [[int(variable) for variable, _ in row.terms], coefficients, constant, row.strict]


def _source(network: Network, folder: Path | None) -> Json:
    source: Json = {"digest": digest(network)}
    if NORMALIZED in network.notes:
        source["units"] = "normalized"
    if network.path is not None and folder is not None:
        source["file"] = Path(os.path.relpath(network.path.resolve(), folder)).as_posix()
    if "file" not in source or network.stored <= MAX_EMBEDDED_WEIGHTS:
        source["embedded"] = neutral(network)
    return source
