"""The arguments that `bound` and `best` share."""

import os
from fractions import Fraction

import numpy as np

from exactnn.analysis.approximation.result import target_text
from exactnn.analysis.lower_bounds.line_profiles import Subject
from exactnn.errors import InputError
from exactnn.formats.files import extension
from exactnn.formats.limits import check_shape
from exactnn.formats.models.loading import load
from exactnn.formats.properties.domains import as_domain
from exactnn.formats.properties.typed_targets import as_target, is_model, least_inputs
from exactnn.formats.properties.vnnlib import read_vnnlib
from exactnn.geometry.polytope import Domain, Polytope
from exactnn.network.graph import Network
from exactnn.numbers.text import show
from exactnn.piecewise.piecewise import Piecewise
from exactnn.typing import DomainLike, Target


def check_question(error: Fraction | None, norm: str) -> None:
    if error is not None and error < 0:
        raise InputError(f"The error {show(error)} is negative; give the distance to come within.")
    if norm not in ("sup", "l1"):
        raise InputError(f"There is no lower bound in the norm {norm!r}; choose sup or l1.")


def read_subject(target: Target, domain: DomainLike) -> tuple[Subject, Domain]:
    if isinstance(target, Network) or is_model(target):
        network = load(target)
        return network, as_domain(domain, network)
    if isinstance(target, Piecewise):
        return target, as_domain(domain, 1)
    region = as_domain(domain, inputs_of(target, domain))
    return as_target(target, region.parts[0].inputs, region), region


def subject_text(subject: Subject, inputs: int) -> str:
    return "the network" if isinstance(subject, Network) else target_text(subject, inputs)


def inputs_of(target: Target, domain: DomainLike) -> int:
    """As many as the domain has; where it fits any number, as many as the target names."""
    if isinstance(domain, Domain | Polytope):
        return (domain.parts[0] if isinstance(domain, Domain) else domain).inputs
    if isinstance(domain, str | os.PathLike) and extension(domain) == ".vnnlib":
        return read_vnnlib(domain).inputs
    if isinstance(domain, str):
        ranges = domain.strip(" ,").count(",") + 1
    else:
        ranges = len(domain) if isinstance(domain, list) and np.ndim(domain[:1]) > 1 else 1
    inputs = ranges if ranges > 1 else least_inputs(target)
    check_shape([inputs])
    return inputs
