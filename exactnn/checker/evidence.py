"""The envelope of a file of evidence, and what each kind of claim must provide."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from importlib.util import find_spec

from flint import fmpq, fmpq_mat

from .domain import Part, Row, read_row
from .network import read_network
from .reading import (
    MAX_SIZE,
    MAX_TERMS,
    Json,
    Unsupported,
    fields,
    indices,
    integer,
    items,
    numbers,
    require,
    well_formed,
    within,
)

FORMAT, VERSION = "exactnn-evidence", 2
Obligation = Callable[[], None]  # raises Invalid unless it holds


class Evidence:
    """`claim` and `proof` are left as they are in the file, for the kind of claim to read."""

    def __init__(self, data: Json) -> None:
        well_formed(type(data) is dict and data.get("format") == FORMAT, f'The "format" is not "{FORMAT}"')
        if data.get("version") != VERSION:
            raise Unsupported(
                f"Its version is {data.get('version')!r:.20}, and this checker reads {VERSION}."
            )
        _, _, sources, rows, parts, self.claim, self.proof, inside = fields(
            data, "format", "version", "networks", "rows", "domain", "claim", "proof", inside=None
        )
        stored = [fields(s, embedded=None, digest=None, file=None, units=None)[0] for s in items(sources)]
        if None in stored:
            raise Unsupported("The file only names a network; check it with exactnn, which reads that.")
        self.networks = [*map(read_network, stored)]
        self._rows = [*map(read_row, items(rows))]
        self._terms = 0
        self.domain = [*map(self._part, items(parts))]
        sizes = {len(part.corners[0]) if part.corners else part.dimension for part in self.domain}
        well_formed(len(sizes) == 1, "The domain's parts differ")
        self.inputs = sizes.pop()
        self.inside = None if inside is None else numbers(inside, self.inputs)

    def rows(self, data: Json, variables: int) -> tuple[Row, ...]:
        """From their positions. They may speak of so many variables."""
        rows = tuple(self._rows[k] for k in indices(data, len(self._rows)))
        well_formed(all(row.is_within(variables) for row in rows), "A variable is unknown")
        self.spend(sum(len(row.terms) + 1 for row in rows))
        return rows

    def spend(self, terms: int) -> None:
        """Rows are shared, so a short file could otherwise stand for a vast one."""
        self._terms += terms
        within(self._terms, MAX_TERMS, "terms")

    def _part(self, data: Json) -> Part:
        dimension, rows, corners = fields(data, "dimension", "rows", corners=None)
        self.spend(integer(dimension, 0 if corners else 1))
        within(dimension, MAX_SIZE, "inputs")
        if corners is not None:
            size = len(items(items(corners, dimension + 1)[0]))
            corners = tuple(tuple(numbers(corner, size)) for corner in corners)
            rank = fmpq_mat([[1, *corner] for corner in corners]).rank()  # so that an input has just one t
            well_formed(size and rank > dimension, "The corners of a simplex are affinely dependent")
        part = Part(dimension, self.rows(rows, dimension), corners)
        if corners is not None:
            sides = [Row(((k, fmpq(1)),), fmpq()) for k in range(dimension)]
            sides.append(Row(tuple((k, fmpq(-1)) for k in range(dimension)), fmpq(1)))
            well_formed([*part.rows[: dimension + 1]] == sides, "A simplex does not start with its sides")
        return part


class Claim(ABC):
    """A kind's constructor reads `evidence.claim`. If all obligations pass, the claim is as `holds` says."""

    holds = True
    setting = "over the reals"  # as the verdict is told
    noun = "certificate"  # or "counterexample" or "witness": a point, which is its own proof of a domain

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    @abstractmethod
    def words(self, names: Sequence[str], exact: bool) -> str:
        """The claim, made from the very data that is checked. `names` are those of the networks."""

    @abstractmethod
    def obligations(self) -> Iterable[Obligation]:
        """Independent checks of `evidence.proof`, which may run in any order and in forked processes."""

    def all_obligations(self) -> list[Obligation]:
        """Anything holds on an empty domain, so a certificate must show a point in it."""
        point, parts = self.evidence.inside, self.evidence.domain
        is_inside = point is not None and any(part.contains(point) for part in parts)
        require(is_inside or self.noun != "certificate", EMPTY)
        return [*self.obligations()]


EMPTY = "The domain is empty, or no point of it is shown, so nothing is proved."


def claim_of(data: Json) -> Claim:
    evidence = Evidence(data)
    kind = evidence.claim.get("kind") if type(evidence.claim) is dict else None
    well_formed(type(kind) is str and re.fullmatch("[a-z][a-z_]{0,40}", kind), "The claim has no kind")
    module = find_spec(name := f"{__package__}.kinds.{kind}") and import_module(name)
    if not module or getattr(module, "Claim", Claim) is Claim:
        raise Unsupported(f"This checker knows no claim of the kind {kind!r}; upgrade exactnn.")
    return module.Claim(evidence)
