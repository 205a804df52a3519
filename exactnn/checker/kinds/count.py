"""The numbers of pieces, of activation regions and of linear regions. See docs/internals/format/count.md."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product

from flint import fmpq, fmpz, fmpz_mat

from .. import evidence
from ..cell import Cell, dot
from ..counting import lines
from ..counting.chains import LINE, Arc, arcs_of, chain, images, summaries
from ..counting.regions import Chart, above, charts, components, fraction, jumps, regions, sole_network
from ..maps import Forms
from ..network import Network
from ..points import outputs_at
from ..reading import fields, numbers, require, well_formed
from ..words import domain_text

_NOUNS = ("pieces", "activation regions", "linear regions")
_MAX_CHAIN = 2**20  # multiplications in a wide network that is written out to look for gates


class Claim(evidence.Claim):
    def __init__(self, evidence: evidence.Evidence) -> None:
        super().__init__(evidence)
        _, pieces, *lists = fields(
            evidence.claim, "kind", pieces=None, activation_regions=None, linear_regions=None
        )
        counts = zip(_NOUNS, [None if pieces is None else [pieces], *lists])
        self.counts = {noun: numbers(own) for noun, own in counts if own is not None}
        self.network = sole_network(evidence)
        well_formed(self.counts, "The claim has no count")

    def words(self, names: Sequence[str], exact: bool) -> str:
        counts = (f"{' + '.join(map(str, own))} {noun}" for noun, own in self.counts.items())
        apart = ", each part counted apart" * (len(self.evidence.domain) > 1)
        return f"{names[0]} has exactly {' and '.join(counts)} on {domain_text(self.evidence.domain, exact)}{apart}"

    def obligations(self) -> Iterable[evidence.Obligation]:
        fields(self.evidence.proof)
        return [partial(self._recount, noun) for noun in self.counts]

    def _recount(self, noun: str) -> None:
        parts = [*charts(self.evidence.domain)]
        found = self._counts(noun, parts)
        found = [sum(found)] if noun == "pieces" else found
        require(
            found == self.counts[noun], f"The number of {noun} is {' + '.join(map(str, map(fmpz, found)))}."
        )

    def _counts(self, noun: str, parts: list[Chart]) -> list[int]:
        network, is_wide = self.network, lines.is_wide(self.network)
        needs_cells = noun == "linear regions" and any(chart.dimension > 1 for chart in parts)
        is_heavy = is_wide and sum(Forms.of(node.arguments).cost for node in network.nodes) > _MAX_CHAIN
        head, later = (network, []) if needs_cells or is_heavy else chain(network)
        if is_wide and not later and all(lines.can_follow(network, chart) for chart in parts):
            every = noun == "activation regions"
            return [1 + sum(bent or every for bent in lines.bends(network, chart)) for chart in parts]
        count = dict(zip(_NOUNS, (_pieces, _activation_regions, _linear_regions)))[noun]
        return [count(head, later, chart) if chart.dimension else 1 for chart in parts]


def _activation_regions(head: Network, later: list[list[Arc]], chart: Chart) -> int:
    if not later:
        return sum(1 for _ in regions(head, chart, maps=False))
    known = summaries(later, spans := images(head, chart))
    return sum(known[span].regions for span in spans)


def _pieces(head: Network, later: list[list[Arc]], chart: Chart) -> int:
    """Neighbours with one map are one piece, unless a point between them continues neither and is its own."""
    require(chart.dimension == 1, "Pieces are counted along a line.")
    arcs = arcs_of(head, chart)
    if not jumps(head):
        return summaries([arcs, *later], [LINE])[LINE].pieces
    count = 1
    for left, right in pairwise([None, *arcs, None]):
        sides = [arc for arc in (left, right) if arc]
        t = sides[0].high if left else sides[0].low
        point = [] if isinstance(t, float) else [1, fmpq(t.numerator, t.denominator)]
        if point and all(
            dot(wall, point) or not chart.cell.strict >> k & 1 for k, wall in enumerate(chart.cell.walls)
        ):
            value = [*map(fraction, outputs_at(head, [dot(form, point) for form in chart.inputs.tolist()]))]
            is_alone = all(value != [arc.at(t, k) for k in range(head.outputs)] for arc in sides)
            count += len(sides) if is_alone else sides[0][2:] != sides[-1][2:]
    return count


def _linear_regions(head: Network, later: list[list[Arc]], chart: Chart) -> int:
    """The components of the graph that joins neighbours with one map."""
    if later:
        return _pieces(head, later, chart)
    found = [(cell, tuple(forms.entries())) for cell, forms in regions(head, chart)]
    has_repeats = len({forms for _, forms in found}) < len(found)
    return len({*components(len(found), _neighbours(found) if has_repeats else ())})


def _neighbours(found: list[tuple[Cell, tuple[fmpq, ...]]]) -> Iterator[tuple[int, int]]:
    """Regions with one map that share part of a facet. A facet that two share whole has no third beside it."""
    whole, unmatched = defaultdict(list), defaultdict(list)
    for region, (cell, _) in enumerate(found):
        for k, wall in enumerate(cell.walls[1:], 1):
            face = [ray for ray, touches in zip(cell.rays, cell.touches) if touches >> k & 1] + cell.lines
            if len(face) >= len(wall) - 1 and fmpz_mat(face).rank() == len(wall) - 1:
                whole[frozenset(map(tuple, face)), len(cell.lines) and region + 1].append((region, wall))
    for (region, wall), *others in whole.values():
        yield from ((region, other) for other, _ in others if found[region][1] == found[other][1])
        if not others:
            size = max(map(abs, wall))
            unmatched[found[region][1], tuple(fmpq(x, size) for x in wall)].append((region, wall))
    for (forms, key), own in unmatched.items():
        for (region, wall), (other, _) in product(own, unmatched.get((forms, tuple(-x for x in key)), [])):
            if above(found[region][0].halves(wall)[0], found[other][0].walls):
                yield region, other
