"""`preimage`: the inputs where a claim holds, with their volume, components, regions and boundary."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, Unpack

import numpy as np
from flint import fmpq, fmpz

from exactnn.analysis.complexes.boundaries import OUTSIDE, Boundary, boundary_of
from exactnn.analysis.complexes.cell_complex import CellComplex, require_room
from exactnn.analysis.complexes.meshes import Mesh, mesh_of
from exactnn.analysis.evaluate import check_digits
from exactnn.analysis.regions.region_arrays import RegionArrays, part_number, region_arrays
from exactnn.analysis.regions.region_lists import records_of, require_list, write_list
from exactnn.engine import Batch, batches, small_parts
from exactnn.errors import InputError, UnsupportedError
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.formats.files import PathLike
from exactnn.formats.models.loading import load
from exactnn.formats.outputs import PREIMAGE
from exactnn.formats.properties.domains import as_domain
from exactnn.formats.properties.typed_claims import parse_claim
from exactnn.geometry.inequalities import Formula, inequalities, variable_names
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import counted
from exactnn.results import Method, Result
from exactnn.runtime.docstrings import documented
from exactnn.runtime.job import Job, Options
from exactnn.runtime.pool import results_of
from exactnn.runtime.supervision import analysis
from exactnn.typing import DomainLike, Model
from exactnn.verification.preimage.claim_cells import ClaimCells
from exactnn.verification.preimage.components import Components, components_by_vertices, components_by_walls
from exactnn.verification.squashing import has_logits, in_logits

_EXACT_BITS = 2**17  # in the distinct denominators of a volume's terms, up to which it is summed exactly


@dataclass(frozen=True)
class _Solid:
    """The cells inside which the claim holds."""

    network: Network  # without a final softmax or sigmoid
    dimension: int
    batches: list[Batch]
    labels: Array
    boundary: Boundary | None  # unless there are no cells, or unbounded ones


@dataclass(frozen=True, kw_only=True, repr=False)
class Preimage(Result):
    """The set of points of the domain where a claim holds, as `preimage` gives it.

    Attributes
    ----------
    volume : Quantity
        In the domain's free parameters.
    components : int
        Those of the set itself: two regions that touch in a point are one if that point is in the set, and a
        part without volume counts too.
    regions : int
        The number of convex cells that make up the part with volume; `arrays`, `mesh` and `save` give those.
    network, claim
        As they were given.
    formula, solid
        The claim as inequalities, and the cells.

    Examples
    --------
    >>> found = exactnn.preimage(exactnn.constructions.sawtooth(2), "y > 1/2", (0, 1))
    >>> found.volume, found.components, found.regions
    (1/2, 2, 4)
    """

    volume: Quantity
    components: int
    regions: int
    claim: str
    network: Network = field(compare=False)
    formula: Formula = field(compare=False)  # in the logits, where the network ends in a softmax or sigmoid
    solid: _Solid = field(compare=False)

    def lines(self, exact: bool) -> list[str]:
        if not self.components:
            return [f"There is no input where {self.claim}."]
        measure = {1: "length", 2: "area"}.get(self.solid.dimension, "volume")
        return [
            f"The set where {self.claim} has the {measure} {self.volume.text(exact)}, "
            f"and {counted(self.components, 'connected component', exact)}."
        ]

    def fields(self) -> dict[str, Any]:
        counts = {"components": self.components, "regions": self.regions}
        return {"volume": self.volume.to_json(), **counts, "claim": self.claim}

    @documented
    def arrays(
        self, *, walls: bool = False, input_maps: bool = False, **options: Unpack[Options]
    ) -> RegionArrays:
        """The closures of the regions, as `Regions.arrays` gives them, and the `components` that they are in."""
        return _arrays(self, walls, input_maps, **options)

    @documented
    def mesh(self, **options: Unpack[Options]) -> Mesh:
        """The boundary of the union of the regions, which must be bounded, in two or three free parameters."""
        return _mesh(self.solid, **options)

    @documented
    def save(
        self, path: PathLike, *, walls: bool = False, input_maps: bool = False, **options: Unpack[Options]
    ) -> None:
        """Write the regions exactly as .json, their `arrays` as .npz, or their `mesh` as .ply."""
        if (ending := PREIMAGE.require(path)) == ".npz":
            return self.arrays(walls=walls, input_maps=input_maps, **options).save(path)
        require_list(input_maps)
        return self.mesh(**options).save(path) if ending == ".ply" else _save_list(self, path, **options)


@analysis
def preimage(
    network: Model,
    claim: str | Formula,
    domain: DomainLike | None = None,
    *,
    digits: int = DIGITS,
    **options: Unpack[Options],
) -> Preimage:
    """The points of the domain where a claim about the inputs and outputs of a piecewise-linear network holds.

    Parameters
    ----------
    claim : str | Formula
        Linear comparisons with and, or, not, as for `verify`.
    digits : int, optional
        To which the volume is enclosed, where its fraction would have tens of thousands.

    Examples
    --------
    >>> absolute = exactnn.dense([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
    >>> found = exactnn.preimage(absolute, "0 < y <= 1/3", (-1, 1))
    >>> found.volume.exact, found.components
    (Fraction(2, 3), 2)
    """
    job, network = Job(**options), load(network)
    check_digits(digits)
    stated, domain = _formula(network, claim), as_domain(domain, network)
    bare, formula = _piecewise_linear(network, stated)
    solid, components = _solid(bare, ClaimCells(bare, formula, domain, job), job)
    names = variable_names(network.inputs, network.outputs)
    return Preimage(
        volume=_volume(solid, digits, job),
        components=components,
        regions=len(solid.labels),
        claim=" ".join(claim.split()) if isinstance(claim, str) else stated.text(names),
        network=network,
        formula=formula,
        solid=solid,
        domain=domain,
        method=Method.ENUMERATION,
        seconds=job.seconds,
        notes=bare.notes,
    )


def _formula(network: Network, claim: str | Formula) -> Formula:
    if not isinstance(claim, Formula):
        return parse_claim(claim, network.inputs, network.outputs)
    if not all(
        0 <= k < network.inputs + network.outputs for row in inequalities(claim) for k, _ in row.terms
    ):
        raise InputError("The claim has a variable past the network's inputs and outputs; correct it.")
    return claim


def _piecewise_linear(network: Network, claim: Formula) -> tuple[Network, Formula]:
    """The same set, in the logits if the network ends in a softmax or sigmoid."""
    if network.is_piecewise_linear or not has_logits(network):
        network.require_piecewise_linear()
        return network, claim
    if (restated := in_logits([network], claim, network.inputs)) is None:
        raise UnsupportedError(
            "The claim needs the values of a final softmax or sigmoid, which is not piecewise linear; "
            "compare two of its outputs, or a sigmoid with 1/2, or state the claim for the logits (`logits=True`)."
        )
    return restated[0][0], restated[1]


def _solid(network: Network, claim: ClaimCells, job: Job) -> tuple[_Solid, int]:
    """And the number of components."""
    touched, signs, has_lines = _touched_cells(claim, job)
    cells = CellComplex(touched, job) if touched else None
    if has_lines or not claim.plans[0].program.continuous:
        found = components_by_walls(claim, touched, job)
    else:
        found = (
            components_by_vertices(claim, cells, signs, job)
            if cells
            else Components(0, np.zeros(0, np.int64))
        )
    chosen = [claim.holds(claim.signs_inside(batch)) for batch in touched]
    inside = [batch.take(np.flatnonzero(own)) for batch, own in zip(touched, chosen) if own.any()]
    is_inside, boundary = np.concatenate([np.zeros(0, bool), *chosen]), None
    if cells and inside and all(batch.is_bounded.all() for batch in inside):
        boundary = boundary_of(cells, np.where(is_inside, 0, OUTSIDE))
    # The components with volume come first, in the order of their first regions.
    _, firsts, labels = np.unique(found.labels[is_inside], return_index=True, return_inverse=True)
    ranks = np.argsort(np.argsort(firsts))[labels]
    return _Solid(network, claim.plans[0].chart.dimension, inside, ranks, boundary), found.number


def _touched_cells(claim: ClaimCells, job: Job) -> tuple[list[Batch], list[Array], bool]:
    """Those on whose closure the claim holds somewhere, the signs at their corners, and whether any cell has lines."""
    touched, signs, has_lines = list[Batch](), list[Array](), False
    for batch in (batch for plan in claim.plans for batch in batches(plan, job)):
        own, kept = claim.signs_at_corners(batch), np.zeros(len(batch), bool)
        for alternative in claim.alternatives:
            job.check_time()
            kept |= alternative.can_hold(own, batch.starts[:-1], ~batch.at_infinity)[0]
        kept &= ~claim.is_repeated(batch)
        if kept.any():
            touched.append(batch.take(np.flatnonzero(kept)))
            signs.append(own[kept[batch.owners]])
            has_lines |= bool(touched[-1].gauges.any())
            require_room(touched)
    return touched, signs, has_lines


def _volume(solid: _Solid, digits: int, job: Job) -> Quantity:
    """By the divergence theorem only the boundary matters."""
    if solid.boundary is None or not solid.dimension:
        return Quantity.of(math.inf if solid.batches and solid.dimension else Fraction(len(solid.labels)))
    tops: dict[fmpz, fmpz] = defaultdict(fmpz)
    for term in solid.boundary.cones():
        tops[term.q] += term.p
    terms = [fmpq(top, bottom) for bottom, top in tops.items()]
    if sum(term.q.bit_length() for term in terms) <= _EXACT_BITS:
        return Quantity.of(to_fraction(sum(terms, fmpq())))
    return _enclosed_sum(terms, digits, job)


def _enclosed_sum(terms: Sequence[fmpq], digits: int, job: Job) -> Quantity:
    """Of a positive sum. Rounding down loses less than one unit in each term."""
    bits = 4 * digits + 64
    while (low := sum(int((term.p << bits) // term.q) for term in terms)) < len(terms) * 10 ** (digits + 6):
        job.check_time()
        bits *= 2
    return Quantity.enclosed(Fraction(low, 1 << bits), Fraction(low + len(terms), 1 << bits), digits)


@analysis
def _arrays(found: Preimage, walls: bool, input_maps: bool, **options: Unpack[Options]) -> RegionArrays:
    solid = found.solid
    arrays = region_arrays(solid.network, found.domain, solid.batches, Job(**options), walls, input_maps)
    return replace(arrays, components=solid.labels)


@analysis
def _mesh(solid: _Solid, **options: Unpack[Options]) -> Mesh:
    if solid.dimension not in (2, 3):
        raise UnsupportedError(
            f"A mesh needs two or three free parameters, and the domain has {solid.dimension}; "
            "fix some inputs, or save the regions as .npz."
        )
    if not solid.batches:
        return Mesh(np.zeros((0, solid.dimension)), np.zeros((0, solid.dimension), np.int64))
    if solid.boundary is None:
        raise UnsupportedError("The set is unbounded, so no closed mesh encloses it; give a bounded domain.")
    return mesh_of(solid.boundary, solid.batches[0].plan.program.continuous, Job(**options))


@analysis
def _save_list(found: Preimage, path: PathLike, **options: Unpack[Options]) -> None:
    solid, parts = found.solid, [part for batch in found.solid.batches for part in small_parts(batch)]
    labels = np.split(solid.labels, np.cumsum([*map(len, parts)], dtype=np.int64))
    tasks = [
        partial(records_of, solid.network, part_number(found.domain, part.plan), part, own)
        for part, own in zip(parts, labels)
    ]
    write_list(path, solid.network, found.domain, results_of(tasks, Job(**options)), claim=found.claim)
