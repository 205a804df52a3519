"""Several claims of the kind `norm` at once, such as the ends of a curved range. See docs/internals/format/range.md."""

from collections.abc import Iterable, Sequence
from copy import copy

from .. import evidence
from ..reading import fields, items, well_formed
from . import norm


class Claim(evidence.Claim):
    def __init__(self, given: evidence.Evidence) -> None:
        super().__init__(given)
        claims, self.parts = items(fields(given.claim, "kind", "claims")[1]), []
        for claim, proof in zip(claims, items(given.proof, len(claims))):
            own = copy(given)
            own.claim, own.proof = claim, proof
            self.parts.append(norm.Claim(own))
        well_formed(claims and all(part.holds for part in self.parts), "There is no claim, or one is refuted")

    def words(self, names: Sequence[str], exact: bool) -> str:
        return "; and ".join(part.words(names, exact) for part in self.parts)

    def obligations(self) -> Iterable[evidence.Obligation]:
        return [obligation for part in self.parts for obligation in part.obligations()]
