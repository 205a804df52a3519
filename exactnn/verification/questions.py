"""What `verify` is asked, in one form: is any input of a domain bad for one network?"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import takewhile
from typing import Any, NamedTuple

from exactnn.analysis.extrema.interval_bounds import box_around
from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.files import extension, printable
from exactnn.formats.models.loading import load
from exactnn.formats.models.nnet import require_units
from exactnn.formats.properties.domains import as_domain
from exactnn.formats.properties.vnnlib import Specification, declared_networks, read_vnnlib
from exactnn.geometry.ball import Ball
from exactnn.geometry.inequalities import And, Formula, Inequality, inequalities, variable_names
from exactnn.geometry.polytope import Domain, Point, Polytope
from exactnn.network import operations
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.network.wiring import consecutive, wired
from exactnn.numbers.matrix import Matrix
from exactnn.results import Method
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job
from exactnn.typing import DomainLike
from exactnn.verification.squashing import in_logits

_SHORT_WORDS = 300  # characters

Product = tuple[Inequality, ...]  # of the left sides of these two


class ShapeProof(NamedTuple):
    """That a network is convex or injective on a polytope, as docs/internals/format/shape.md describes."""

    network: Network
    polytope: Polytope
    shape: str
    by: str
    matrix: Matrix | None = None


class Witness(NamedTuple):
    """A bad input, and how it was found."""

    point: Point
    method: Method


@dataclass(frozen=True)
class Question:
    """Each of the `networks` reads the inputs in its `wiring`, and `network` is all of them side by side.

    `bad` is over the inputs and outputs of `network`, whose outputs may be `logits`; `stated` is the same
    set in terms of the given networks' outputs. A `shortcut` may settle it before any search, either way.
    With `products`, which are further variables, `network` is `plain` with these as further outputs.
    """

    networks: tuple[Network, ...]
    wiring: tuple[tuple[int, ...], ...]
    logits: bool
    network: Network
    bad: Formula
    stated: Formula
    domain: Domain
    words: str
    specification: Specification | None = None
    asked: Domain | None = None  # the domain as it was given, if `domain` is another
    ball: Ball | None = None  # that holds all bad inputs, besides `bad`
    shortcut: Callable[[Job], ShapeProof | Witness | None] | None = None
    products: tuple[Product, ...] = ()

    @classmethod
    def of(
        cls,
        networks: Sequence[Network],
        bad: Formula,
        domain: Domain,
        words: str,
        wiring: Sequence[Sequence[int]] | None = None,
        specification: Specification | None = None,
        products: Sequence[Product] = (),
    ) -> Question:
        """Without a wiring, each network has inputs of its own."""
        wires = tuple(map(tuple, wiring or consecutive(networks)))
        restated = None if products else in_logits(networks, bad, domain.parts[0].inputs)
        searched, formula = restated or (networks, bad)
        network = _with_products(wired(searched, wires), products)
        notes = [note for part in searched for note in part.notes]
        network = network if set(notes) <= set(network.notes) else network.annotated(*notes)
        stated = (
            tuple(networks),
            wires,
            restated is not None,
            network,
            formula,
            bad,
            domain,
            words,
            specification,
        )
        return cls(*stated, products=tuple(products))

    @cached_property
    def plain(self) -> Network:
        return wired(self.networks, self.wiring) if self.products else self.network

    def variables(self, values: Sequence[Fraction]) -> list[Fraction]:
        """The inputs and outputs, and then their products."""
        known = [*values]
        for left, right in self.products:
            known.append(left.slack(known) * right.slack(known))
        return known

    def brief(self, exact: bool) -> str:
        is_whole = exact or len(self.words) <= _SHORT_WORDS
        return self.words if is_whole else f"{self.words[:_SHORT_WORDS]} …"


def _with_products(network: Network, products: Sequence[Product]) -> Network:
    """One layer for all products whose factors are known by then."""
    if not products:
        return network
    x = Signal.input(network.inputs)
    known, left = Signal.concatenate([x, network.of(x)]), [*products]
    while left:
        ready = [*takewhile(lambda pair: all(k < len(known) for row in pair for k, _ in row.terms), left)]  # noqa: B023
        rows = [row for side in zip(*ready) for row in side]
        entries = [(i, k, c) for i, row in enumerate(rows) for k, c in row.terms]
        factors = known.affine(
            Matrix.ordered((len(rows), len(known)), entries), [row.constant for row in rows]
        )
        known, left = Signal.concatenate([known, factors.apply(operations.Product())]), left[len(ready) :]
    return Network(x, known[network.inputs :], network.notes)


class ReadyMade(ABC):
    """A claim for `verify` that takes its form from the networks and the domain to which it is applied.

    `robust`, `equivalent`, `monotone`, `convex` and `injective` make one.

    Examples
    --------
    >>> isinstance(exactnn.convex(), exactnn.ReadyMade)
    True
    """

    @abstractmethod
    def question(self, networks: tuple[Network, ...], domain: DomainLike) -> Question:
        """The inputs that would break the claim."""


def question_of(subjects: Any, claim: Any, domain: Any) -> Question:
    networks = tuple(map(load, subjects if isinstance(subjects, list | tuple) else [subjects]))
    if not networks:
        raise InputError("There is no network to verify; give one or more.")
    if isinstance(claim, ReadyMade):
        return claim.question(networks, domain)
    if isinstance(claim, os.PathLike) or (isinstance(claim, str) and extension(claim) == ".vnnlib"):
        claim = read_vnnlib(claim)
    if isinstance(claim, Specification):
        return _specified(networks, claim, domain)
    return _typed(networks, claim, domain)


def _typed(networks: tuple[Network, ...], claim: Any, domain: Any) -> Question:
    with Job.start_up():
        from exactnn.formats.properties.typed_claims import Terms, parse_claim
        from exactnn.verification import typed_questions as typed
    inputs, outputs, terms = sum(f.inputs for f in networks), sum(f.outputs for f in networks), Terms([], [])
    if not isinstance(claim, Formula):
        formula = parse_claim(claim, inputs, outputs, terms)
    elif all(0 <= index < inputs + outputs for row in inequalities(claim) for index, _ in row.terms):
        formula = claim
    else:
        raise InputError(
            f"The claim has a variable past the {inputs} inputs and {outputs} outputs; correct it."
        )
    words = " ".join(claim.split()) if any(terms) else formula.text(variable_names(inputs, outputs))
    if len(networks) > 1:
        words += ", where each network has inputs of its own, numbered on like the outputs"
    asked, wiring, bad, ball = _domain(domain, networks), consecutive(networks), ~formula, None
    if terms.sums:
        networks, wiring = (*networks, typed.network_of(terms.sums, inputs)), [*wiring, [*range(inputs)]]
        bad = And((bad, *typed.implied_bounds(bad, terms.sums, inputs + outputs)))
        words += ", with each long sum as a further output"
    products: list[Product] = []
    if terms.products:
        confined = typed.without_ball(bad, terms.products, asked)
        if confined and _is_linear(networks, confined[0], asked):
            bad, ball = confined
        elif box_around(asked) is None:
            raise UnsupportedError(
                "A polynomial claim needs a bounded domain, unless its squares only confine it to one "
                "Euclidean ball in all inputs; give bounds on the inputs."
            )
        else:
            bad, products = typed.numbered_on(bad, terms.products, inputs + outputs + len(terms.sums))
    bad, searched = typed.without_gaps(bad, asked)
    return replace(
        Question.of(networks, bad, searched, words, wiring, products=products), asked=asked, ball=ball
    )


def _is_linear(networks: Sequence[Network], bad: Formula, domain: Domain) -> bool:
    searched, _ = in_logits(networks, bad, domain.parts[0].inputs) or (networks, bad)
    return all(network.is_piecewise_linear for network in searched)


def _domain(domain: Any, networks: Sequence[Network]) -> Domain:
    if isinstance(domain, str | os.PathLike) and extension(domain) == ".vnnlib":
        require_units(*networks)
    return as_domain(
        domain, networks[0] if len(networks) == 1 else sum(network.inputs for network in networks)
    )


def _specified(networks: tuple[Network, ...], specification: Specification, domain: Any) -> Question:
    require_units(*networks)
    chosen = declared_networks(networks, specification)
    where = "" if domain is None else " of the domain"
    words = f"no input{where} meets the assertions of {printable(specification.path.name)!r}"
    return Question.of(tuple(chosen), specification.bad, _domain(domain, chosen), words, None, specification)
