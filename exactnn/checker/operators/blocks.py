"""Rewrites large networks a layer at a time, so that their maps stay operators."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..maps import Entries, Forms, Map
from ..network import Network, Node, Piecewise, Smooth
from ..reading import MAX_TERMS, Array
from ..rewriting import RELU, Layer, Rewritten, curve_or_none, is_rectifiable
from .compositions import Product

_MAX_EDGES = 64

Vector = list[tuple[Map | None, Array]]  # the sum of these maps of these variables; None is the identity


def by_blocks(
    networks: Sequence[Network], wiring: Sequence[Sequence[int]], merged: int, curves: bool
) -> Rewritten | None:
    """If each layer has maxima, ReLUs or one curve."""
    nodes = [node for network in networks for node in network.nodes]
    is_plain = (
        all(node.operation in ("activation", "max", "output") for node in nodes)
        and all(node.functions.count(node.functions[0]) == node.size for node in nodes if node.functions)
        and all(f == RELU or (curves and not is_rectifiable(f)) for node in nodes for f in node.functions[:1])
    )
    return _Blocks(1 + max(map(max, wiring))).of(networks, wiring, merged) if is_plain else None


class _Blocks:
    """As `rewriting._Units`, with the same numbering, but a layer at a time and with no form written out."""

    def __init__(self, inputs: int) -> None:
        self.inputs, self.levels = inputs, np.zeros(inputs + 1, np.int64)
        self.blocks: list[tuple[Array, Vector]] = []  # new variables, and their arguments
        self.curves: list[tuple[Array, Piecewise | Smooth]] = []

    def of(
        self, networks: Sequence[Network], wiring: Sequence[Sequence[int]], merged: int
    ) -> Rewritten | None:
        """None where units might have to be merged, levels might be lower, or the vectors grow long."""
        outputs: list[tuple[int, Vector]] = []
        for network, wires in zip(networks, wiring, strict=True):
            values: dict[int, Vector] = {0: [(None, np.zeros(1, int))], 1: [(None, 1 + np.array(wires))]}
            start = 1 + network.inputs
            for node in network.nodes:
                edges = Forms.of(node.arguments).edges
                z = [term for _, matrix, read in edges for term in _mapped(matrix, values[read[0]])]
                if len(z) > _MAX_EDGES:
                    return None
                if node.operation != "output":
                    values[start] = self._maximum(z, node.groups) if node.groups else self._units(z, node)
                    start += node.size
            outputs.append((node.size, z))
        cost = sum(Forms.of(node.arguments).cost for network in networks for node in network.nodes)
        if (merged and self._may_repeat(merged)) or (cost <= MAX_TERMS // 4 and self._may_cancel()):
            return None
        return self._in_layers(outputs)

    def _reserved(self, count: int) -> int:
        self.levels = np.concatenate([self.levels, np.ones(count, np.int64)])
        return len(self.levels) - count

    def _units(self, z: Vector, node: Node) -> Vector:
        variables = self._reserved(node.size) + np.arange(node.size)
        if node.functions[0] != RELU:
            self.curves.append((variables, node.functions[0]))
        return self._defined(variables, z)

    def _defined(self, variables: Array, z: Vector) -> Vector:
        for matrix, read in z:
            levels = np.unique(self.levels[read])
            reached = (self.levels[read, None] == levels) * 1.0
            reached = matrix.operator.times(reached, "pattern") if matrix else reached
            self.levels[variables] = np.maximum(self.levels[variables], 1 + ((reached > 0) * levels).max(1))
        self.blocks.append((variables, z))
        return [(None, variables)]

    def _maximum(self, z: Vector, groups: list[slice]) -> Vector:
        sizes = np.array([group.stop - group.start for group in groups])
        fresh = self._reserved(sizes.sum() - len(sizes)) + np.cumsum(sizes - 1) - (sizes - 1)
        while sizes.max() > 1:
            starts, kept, pairs = np.cumsum(sizes) - sizes, (sizes + 1) // 2, sizes // 2
            gaps = _picking(sizes.sum(), _ranges(starts + kept, pairs), _ranges(starts, pairs))
            [(_, gains)] = self._defined(_ranges(fresh, pairs), _mapped(gaps, z))
            places = _ranges(np.cumsum(kept) - kept, pairs) * len(gains) + np.arange(len(gains))
            placing = Entries((kept.sum(), len(gains)), places, np.ones(len(gains)))
            z = [*_mapped(_picking(sizes.sum(), _ranges(starts, kept)), z), (placing, gains)]
            sizes, fresh = kept, fresh + pairs
        return z

    def _may_repeat(self, merged: int) -> bool:
        """Whether two arguments nearly agree at two random places. A miss could only fail a valid proof."""
        places = np.random.default_rng(0).normal(size=(len(self.levels), 2))
        forms = [_forms([(len(variables), z)], np.arange(len(places))) for variables, z in self.blocks]
        marks = np.vstack([np.zeros((0, 2)), *(each.operator.times(places) for each in forms)])
        marks = abs(marks) if merged == 2 else marks
        marks = marks[np.argsort(marks[:, 0])]
        return not (abs(np.diff(marks, axis=0)) > 1e-9 * abs(marks[1:])).any(1).all()

    def _may_cancel(self) -> bool:
        """Whether, at a random place, the terms that give an argument its level add up to nearly 0."""
        place = np.random.default_rng(0).normal(size=(len(self.levels), 1))
        for variables, z in self.blocks:
            forms, below = (
                _forms([(len(variables), z)], np.arange(len(place))).operator,
                self.levels[variables] - 1,
            )
            levels, column = np.unique(below, return_inverse=True)
            masked, own = place * (self.levels[:, None] == levels), (np.arange(len(below)), column)
            sums, sizes = forms.times(masked)[own], forms.times(abs(masked), "magnitudes")[own]
            if not ((abs(sums) > forms.terms * 2.0**-52 * sizes) | (below == 0)).all():
                return True
        return False

    def _in_layers(self, outputs: list[tuple[int, Vector]]) -> Rewritten:
        functions = {repr(function): function for _, function in self.curves}
        texts = ["", *sorted(functions)]
        keys = self.levels * len(texts)
        for variables, function in self.curves:
            keys[variables] += texts.index(repr(function))
        distinct, layer_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
        places, starts = np.argsort(np.argsort(keys, kind="stable")), np.cumsum(counts) - counts
        edges: list[list[tuple[Array, Map, Array]]] = [[] for _ in counts]
        for variables, z in self.blocks:
            for k in np.unique(layer_of[variables]):
                rows = np.flatnonzero(layer_of[variables] == k)
                part = z if len(rows) == len(variables) else _mapped(_picking(len(variables), rows), z)
                edges[k] += [(places[variables[rows]] - starts[k], m, places[read]) for m, read in part if m]
        layers = []
        for key, count, start, own in [*zip(distinct, counts.tolist(), starts.tolist(), edges)][1:]:
            layers.append(Layer(Forms(count, own), start, (False,) * count))
            layers[-1].curve = curve_or_none(functions.get(texts[key % len(texts)]))
        return Rewritten(self.inputs, layers, _forms(outputs, places))


def _mapped(matrix: Map, vector: Vector) -> Vector:
    return [(Product(matrix, inner) if inner else matrix, variables) for inner, variables in vector]


def _forms(vectors: list[tuple[int, Vector]], places: Array) -> Forms:
    """One after another, given with their sizes; each term has a map."""
    ends = np.cumsum([0, *(size for size, _ in vectors)])
    rows = [np.arange(*pair) for pair in pairwise(ends)]
    edges = [(own, m, places[read]) for own, (_, z) in zip(rows, vectors) for m, read in z if m]
    return Forms(int(ends[-1]), edges)


def _picking(size: int, added: Array, subtracted: Array | None = None) -> Entries:
    columns = added[None] if subtracted is None else np.array([added, subtracted])
    signs = np.array([1.0, -1.0])[: len(columns)].repeat(len(added))
    return Entries((len(added), size), (np.arange(len(added)) * size + columns).ravel(), signs)


def _ranges(starts: Array, lengths: Array) -> Array:
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
