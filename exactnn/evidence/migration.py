"""Evidence of version 1, rewritten for the checker. A fault here can only change the claim or spoil a proof."""

from collections.abc import Iterable, Sequence

from exactnn.checker.domain import Part, Row
from exactnn.checker.evidence import VERSION, Evidence
from exactnn.checker.reading import Json, Unsupported
from exactnn.evidence.records import module_named, neutral, points_in, spelled
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Polytope
from exactnn.network.graph import Network
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fraction
from exactnn.runtime.job import Job


def migrated(data: Json, networks: Sequence[Network], job: Job) -> Json:
    """The envelope only gains `inside`. Each kind's `migrated` returns the other fields that change."""
    data = data | {"version": VERSION, "networks": [{"embedded": neutral(f)} for f in networks]}
    evidence = Evidence(data)
    kind = evidence.claim.get("kind") if type(evidence.claim) is dict else None
    module = module_named("version_1", str(kind))
    if module is None:
        raise Unsupported("Version 1 has no claim of this kind; save the evidence again.")
    data |= module.migrated(data, networks, job)
    return data if "inside" in data else data | {"inside": point_among(evidence.domain, job)}


def point_among(parts: Iterable[Part], job: Job) -> Json:
    return next(map(spelled, points_in(map(polytope_of, parts), job)), None)


def polytope_of(part: Part) -> Polytope:
    corners = None if part.corners is None else Matrix.of([[*map(to_fraction, c)] for c in part.corners]).T
    return Polytope(part.dimension, tuple(map(inequality_of, part.rows)), corners)


def inequality_of(row: Row) -> Inequality:
    return Inequality(tuple((k, to_fraction(c)) for k, c in row.terms), to_fraction(row.constant), row.strict)
