"""Proofs by cases, as the checker reads them: with its numbers for the units, in place of the search's."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain, cycle
from math import inf
from random import Random

import numpy as np

from exactnn.branching import Proof
from exactnn.branching.curves import on_parameters, prepared
from exactnn.branching.opposite_units import without_opposite_units
from exactnn.branching.proof import FOLDED, spelled_step
from exactnn.checker import rewriting
from exactnn.checker.domain import Part
from exactnn.checker.linear.cell_trees import RULING, SPLIT
from exactnn.checker.linear.logits import in_logits
from exactnn.checker.network import Network as Read
from exactnn.checker.network import read_network
from exactnn.checker.reading import Json, Malformed
from exactnn.engine import FoldedTree
from exactnn.errors import OutOfTime
from exactnn.evidence.records import Record, neutral, translated
from exactnn.network.duplicate_units import without_duplicate_units
from exactnn.network.graph import Network
from exactnn.network.rectifier import has_jumps, is_relu
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import to_fmpq
from exactnn.verification.decision import Decision
from exactnn.verification.verify import Verification

Wiring = Sequence[Sequence[int]] | None
_PRIME = 2**127 - 1


def cases(
    record: Record,
    proved: Verification | Decision,
    wiring: Wiring = None,
    searched: Network | None = None,
    logits: bool = False,
    read: Sequence[Read] = (),
) -> Json:
    """The checker will rewrite the record's networks; `searched` is the network that the search was given.

    That is the question's, for a verification. Otherwise it is by default the first network, less any second.
    `read` are the checker's networks, where it makes others of the record's.
    """
    if proved.verdict == "unknown":
        raise OutOfTime
    if proved.verdict != "proved" or proved.proofs is None:
        raise AssertionError("The search for a certificate refuted what was proved.")
    first, *others = record.networks
    if searched is None:
        searched = (
            proved.question.network
            if isinstance(proved, Verification)
            else first - others[0]
            if others
            else first
        )
    parts = {(part.dimension, part.corners): k for k, part in enumerate(record.domain.parts)}
    stored = [
        {
            "part": parts[case.polytope.dimension, case.polytope.corners],
            "rows": record.rows(case.polytope.constraints),
            "alternatives": [*map(record.rows, case.alternatives)],
            "tree": _dual_proof(proof) if isinstance(proof, Proof) else _cell_tree(proof),
        }
        for case, proof in zip(proved.cases, proved.proofs, strict=True)
    ]
    with translated():
        corners = {k: part.corners for k, part in enumerate(record.domain.parts)}
        return _renumbered(stored, searched, record.networks, wiring, logits, read, corners)


def migrated_cases(
    proof: Json, searched: Network, networks: Sequence[Network], wiring: Wiring = None, logits: bool = False
) -> Json:
    """Version 1 numbered the units as the search does, and put the size of packed floats in their first byte."""

    def unpacked(data: Json) -> Json:
        if type(data) is list:
            return data if {*map(type, data)} == {int} else [*map(unpacked, data)]
        if type(data) is dict:
            return {key: unpacked(value) for key, value in data.items()}
        if type(data) is str and data[:1] in ("B", "C"):
            raw = base64.b64decode(data)
            return {f"float{8 * raw[0]}": base64.b64encode(raw[1:]).decode()}
        return data

    try:
        stored = [case | {"tree": unpacked(case["tree"])} for case in proof["cases"]]
        return _renumbered(stored, searched, networks, wiring, logits)
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Malformed("The proof does not follow version 1; save the evidence again.") from None


def _renumbered(
    stored: Json,
    searched: Network,
    networks: Sequence[Network],
    wiring: Wiring,
    logits: bool,
    read: Sequence[Read] = (),
    corners: Mapping[int, Matrix | None] | None = None,
) -> Json:
    numbers_of = cache(partial(_numbers, searched, networks, wiring, logits, read))
    for case in () if searched.is_piecewise_linear and has_jumps(searched) else stored:
        tree = case["tree"]
        cells, merged = (
            (tree.get("cells"), tree.get("merged", False)) if type(tree) is dict else (tree, False)
        )
        if type(cells) is list:
            if SPLIT in cells and (numbers := numbers_of(merged)):
                units = [k - searched.inputs for k in numbers[searched.inputs :]]
                _renumber_tree(cells, case["alternatives"], units)
        elif type(tree) is dict and (
            numbers := numbers_of(merged, corners[case["part"]] if corners else None)
        ):
            tree |= {"units": [numbers[unit] for unit in tree["units"]]} if "units" in tree else {}
            tree["shared"] = [_renumbered_step(step, numbers) for step in tree["shared"]]
            tree["trees"] = [[_renumbered_step(step, numbers) for step in steps] for steps in tree["trees"]]
    return {"kind": "cases", "cases": stored}


def _numbers(
    searched: Network,
    networks: Sequence[Network],
    wiring: Wiring,
    logits: bool,
    read: Sequence[Read],
    merged: int,
    corners: Matrix | None = None,
) -> list[int] | None:
    """For each input and unit of the search, the checker's variable that equals it.

    None if the numbers are the same. Units are matched by a hash of their definitions, so a unit that the
    search got wrong has no match: it gets any number, and the checker rejects what does not follow.
    """
    searched = searched if corners is None else on_parameters(searched, corners)
    hidden = searched.nodes[:-1]
    is_chain = (
        all(searched.levels[n.name] == k for k, n in enumerate(hidden, 1)) and prepared(searched) is searched
    )
    is_plain = len(networks) == 1 and networks[0] is searched and is_chain and not merged
    if is_plain and all(_has_no_empty_row(searched, k) for k in range(1, len(hidden))):
        return None
    relus = prepared((merged == FOLDED and without_opposite_units(searched, inf)) or searched)
    relus = without_duplicate_units(relus) if merged else relus
    read = read or [read_network(neutral(network)) for network in networks]
    ours = rewriting.rewritten([*map(in_logits, read)] if logits else read, wiring, merged, curves=True)
    if corners is not None:
        points = tuple(tuple(map(to_fmpq, point)) for point in corners.T.tolist())
        ours = rewriting.on_parameters(ours, Part(searched.inputs, (), points), merged)
    curves = (layer.curve and layer.curve.function for layer in ours.layers for _ in range(layer.size))
    places: dict[int, list[int]] = {}
    for variable, key in enumerate(
        _hashes(ours.inputs, zip((f for layer in ours.layers for f in layer.forms), curves))
    ):
        places.setdefault(key, []).append(variable)
    turns = {key: cycle(variables) for key, variables in places.items()}
    nodes = zip(read_network(neutral(relus)).nodes, relus.nodes[:-1])
    units = (
        zip(own.arguments, cycle([None] if node.operation and is_relu(node.operation) else own.functions))
        for own, node in nodes
    )
    theirs = _hashes(relus.inputs, chain.from_iterable(units))
    return [next(turns[key]) if key in places else ours.variables - 2 for key in theirs]


def _has_no_empty_row(network: Network, depth: int) -> bool:
    """Whether each unit reads the layer before, and so has the level of its node."""
    node = network.nodes[depth]
    weights = node.weights[network.nodes[depth - 1].name]
    place = np.random.default_rng(0).normal(size=weights.shape[1])  # the terms of a product may cancel
    with np.errstate(all="ignore"):
        return bool(
            (abs(weights.forward(place)) > 2 * weights.rounding * weights.forward_abs(abs(place))).all()
        )


def _hashes(inputs: int, units: Iterable[tuple[Json, object]]) -> list[int]:
    """Each argument, with any curve, modulo a prime, where the inputs are random and units a random function."""
    keys = [Random(k).getrandbits(126) for k in range(inputs)]
    values, inverse = [1, *keys], cache(partial(pow, exp=-1, mod=_PRIME))
    for form, curve in units:
        total = sum(int(c.p) * inverse(int(c.q) % _PRIME or 1) * values[k] for k, c in form.items())
        keys.append((total + (hash(repr(curve)) << 64 if curve else 0)) % _PRIME)
        values.append(pow(keys[-1] + 2**100 + 12345, 65537, _PRIME))
    return keys


def _renumber_tree(tree: list[int], alternatives: Json, units: list[int]) -> None:
    position = 0
    while position + 1 < len(tree):
        code, following = tree[position : position + 2]
        if code == SPLIT:
            tree[position + 1] = (units[abs(following) - 1] + 1) * (1 if following > 0 else -1)
        position += 2 if code == SPLIT else 2 + len(alternatives[following]) if code == RULING else 1


def _renumbered_step(step: Json, numbers: list[int]) -> Json:
    def renumbered(variables: Json) -> Json:
        return variables and [numbers[k] if k >= 0 else ~numbers[~k] for k in variables]

    def reason(rows: Json, mu: Json, units: Json, given: Json) -> Json:
        return [rows, mu, renumbered(units), given]

    match step:
        case ["bounds", variables, *ends]:
            return ["bounds", renumbered(variables), *ends]
        case ["bound", variable, sign, value, why]:
            return ["bound", numbers[variable], sign, value, reason(*why)]
        case ["split" | "empty" as kind, variable, *at]:
            return [kind, numbers[variable], *at]
        case ["tighten", targets, limits, [free, slopes], [pulled, pulls], rows]:
            own = [renumbered(free), slopes], [renumbered(pulled), pulls]
            return ["tighten", renumbered(targets), limits, *own, rows]
        case ["leaf", name, *reasons]:
            return ["leaf", name, *(reason(*why) for why in reasons)]
        case ["only" | "end", *_]:
            return step
    return [step[0], reason(*step[1])]


def _cell_tree(proof: object) -> Json:
    cells = [*map(int, proof)] if isinstance(proof, list) else []
    return {"cells": cells, "merged": FOLDED} if isinstance(proof, FoldedTree) else cells


def _dual_proof(proof: Proof) -> Json:
    trees = [[*map(spelled_step, tree)] for tree in proof.trees]
    stored = {"shared": [*map(spelled_step, proof.shared)], "trees": trees, "merged": proof.merged}
    optional = {"units": [*proof.units] or None, "joint": proof.joint or None, "folds": proof.folds}
    return stored | {name: value for name, value in optional.items() if value is not None}
