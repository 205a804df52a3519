"""Proofs by cases that no point of a domain is bad."""

from collections.abc import Callable, Iterator
from functools import cache

from .domain import Part, Row
from .evidence import Evidence, Obligation
from .formulas import Formula, alternatives
from .reading import Invalid, Json, fields, flag, integer, items, require
from .rewriting import Rewritten, on_parameters
from .words import domain_text


def case_obligations(
    evidence: Evidence, network_of: Callable[[int], Rewritten], bad: Formula, proof: Json
) -> Iterator[Obligation]:
    """`bad` is over the inputs and outputs of `network_of(merged)`."""
    require(
        type(proof) is dict and proof.get("kind") == "cases", "A proof of this kind cannot settle that claim."
    )
    network_of, covered = cache(network_of), dict[object, set[frozenset[Row]]]()
    joined: list[tuple[frozenset[Row], set[frozenset[Row]]]] = []
    for case in items(fields(proof, "kind", "cases")[1]):
        number, rows, stored, tree = fields(case, "part", "rows", "alternatives", "tree")
        dimension, _, corners = evidence.domain[integer(number, 0, len(evidence.domain))]
        evidence.spend(dimension)
        part = Part(dimension, evidence.rows(rows, dimension), corners)
        merged = type(tree) is dict and tree.get("merged", False)
        network = network_of(merged := 2 if merged == 2 else flag(merged))
        excluded = [evidence.rows(rows, network.inputs + len(network.outputs)) for rows in items(stored)]
        covered.setdefault((corners, frozenset(part.rows)), set()).update(map(frozenset, excluded))
        if corners is None and any(row.is_within(dimension) for rows in excluded for row in rows):
            joined.append((frozenset(part.rows), covered[None, frozenset(part.rows)]))
        if type(tree) is dict and "cells" in tree:
            tree = items(fields(tree, "cells", "merged")[0])
        if type(tree) is dict:
            from .linear.duality import dual_obligations

            if corners is not None:
                network, part = on_parameters(network, part, merged), Part(dimension, part.rows)
                excluded = [tuple(row.shifted(dimension) for row in rows) for rows in excluded]
            yield from dual_obligations(network, part, excluded, tree)
        else:
            from .linear.cell_trees import tree_obligations

            require(not network.is_curved, "The network is not piecewise linear, as this proof needs.")
            yield from tree_obligations(network, part, excluded, tree)
    for part, needed in _needed(evidence, bad):
        missing = needed - covered.get((part.corners, frozenset(part.rows)), set())
        for rows, settled in joined if missing and part.corners is None else ():
            evidence.spend(len(rows) + len(part.rows))
            if _implies(part, rows):
                missing = {rest for rest in missing if rest | ({*part.rows} - rows) not in settled}
        if missing and not _is_empty(part):
            raise Invalid(f"The cases do not cover the claim on {domain_text([part], False)}.")


def _implies(part: Part, rows: frozenset[Row]) -> bool:
    """Each is one of its own, or holds wherever its bounds do."""
    bounds, others = part.bounds(), rows - {*part.rows}
    worst = ((row, {k: bounds[k][c < 0] for k, c in row.terms}) for row in others)
    return all(all(end is not None for end in ends.values()) and row.holds(ends) for row, ends in worst)  # type: ignore[arg-type]


def _needed(evidence: Evidence, bad: Formula) -> Iterator[tuple[Part, set[frozenset[Row]]]]:
    """A bad point lies in a part of the domain, and satisfies an alternative."""
    groups: dict[tuple[int, ...], tuple[list[Row], set[frozenset[Row]]]] = {}
    for rows in alternatives(bad, evidence):
        on_inputs = [row for row in rows if row.is_within(evidence.inputs)]
        _, rests = groups.setdefault(tuple(map(id, on_inputs)), (on_inputs, set()))
        rests.add(frozenset(row for row in rows if not row.is_within(evidence.inputs)))
    for part in evidence.domain:
        for on_inputs, rests in groups.values():
            evidence.spend(part.dimension + len(part.rows) + len(on_inputs))
            yield part.cut(on_inputs), rests


def _is_empty(part: Part) -> bool:
    """Plainly so: its bounds cross, or a row on fixed parameters fails."""
    ends = {k: (a, b) for k, (a, b) in enumerate(part.bounds()) if a is not None and b is not None}
    lows = [ends.get(k, [None])[0] for k in range(part.dimension)]
    fixed = (row for row in part.rows if all(k in ends and ends[k][0] == ends[k][1] for k, _ in row.terms))
    return any(low > high for low, high in ends.values()) or not all(row.holds(lows) for row in fixed)
