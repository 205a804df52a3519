"""A network on one convex domain, ready to be walked."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from exactnn.engine.kernel.state import FIRST, TESTS, Program
from exactnn.engine.lowering import residues
from exactnn.engine.lowering.chart import Chart
from exactnn.engine.lowering.constants import tie_constants
from exactnn.engine.lowering.exact_maps import PathForms
from exactnn.engine.lowering.packing import pack
from exactnn.engine.lowering.restrictor import Restrictor
from exactnn.engine.lowering.settling import OPEN
from exactnn.engine.lowering.stages import Stage, lower, written_size
from exactnn.network.graph import Network
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix, ranges
from exactnn.runtime.caching import cached_property

MAX_PRIMES = 256
_MAX_RESIDUES = 2**25  # weights times primes
_MAX_WRITTEN = 2**21  # multiplications in the convolutions of a network that is packed whole
_FEW_MAXIMA = 16  # among so few, equal constants are left to the proofs of zero


class Plan:
    """What all walks of one job share. The tables for exact zeros are made when the first one is met."""

    def __init__(self, chart: Chart, network_stages: Sequence[Stage]) -> None:
        self.chart, self.network_stages = chart, tuple(network_stages)
        self.stages = (*chart.stages, *network_stages)
        self.residues = residues.no_residues()

    @classmethod
    def of(cls, network: Network, chart: Chart) -> "Plan":
        return cls(chart, lower(network))

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.chart, self.network_stages)

    @cached_property
    def is_whole(self) -> bool:
        """Whether the kernel has all the weights. Otherwise it walks only restrictions of the network to cells."""
        return written_size(self.network_stages) <= _MAX_WRITTEN

    @cached_property
    def program(self) -> Program:
        program = pack(self.chart.stages, self.network_stages, self.is_whole)
        if len(program.groups) > _FEW_MAXIMA:
            tie_constants(program.ties, self.stages, len(self.chart.stages))
        return program

    @cached_property
    def domain_program(self) -> Program:
        """Cuts out the domain, and hands it to the driver."""
        end = Stage.carrying(Matrix.zeros(1, self.chart.stages[-1].width), Matrix.zeros(1, 1))
        program = pack(self.chart.stages, (end,))
        program.names[-1] = -1
        settled = np.where(self.program.layer_of > 0, OPEN, 0).astype(np.int8)
        return program._replace(settled=settled, is_partial=True, continuous=self.program.continuous)

    @cached_property
    def restrictor(self) -> Restrictor:
        return Restrictor(self.stages, self.program, self.is_whole)

    def identity(self) -> Iterator[object]:
        """For checkpoints: the stages in full, since tasks name units by their place in them."""
        for stage in self.stages:
            yield from (stage.weights, stage.bias, stage.integer_rules.matrix)
            yield stage.rule_of.tolist(), stage.groups
        yield self.chart.polytope.text(exact=True)

    def release(self) -> None:
        """Free the copy of the weights, for a job with thousands of plans. It is made again if need be."""
        for name in ("program", "restrictor"):
            vars(self).pop(name, None)

    @cached_property
    def forms(self) -> PathForms:
        return PathForms(self.stages)

    @cached_property
    def denominators(self) -> tuple[Array, Array]:
        return residues.denominators(self.stages)

    @property
    def knows_denominators(self) -> bool:
        return "denominators" in vars(self)

    def use_primes(self, wanted: int) -> bool:
        """Extend the residues to this many primes, unless that takes too much memory."""
        wanted = -(-wanted // 4) * 4
        if wanted > MAX_PRIMES or wanted * len(self.program.weights) > _MAX_RESIDUES:
            return False
        if wanted > self.residues.primes.shape[1]:
            self.residues = residues.residues(self.stages, self.program, wanted)
        return True

    @property
    def constraint_units(self) -> range:
        stop = int(self.program.layers[2, FIRST])
        return range(stop - len(self.chart.constraints), stop)

    @cached_property
    def candidate_ends(self) -> Array:
        """For each unit of a maximum, the unit after its candidates. For the others, 0."""
        ends = np.zeros(len(self.program.names), np.int64)
        for first, stage in zip(self.program.layers[:, FIRST], self.stages):
            if stage.groups:
                rows, sizes = np.array(stage.groups).T
                lengths = sizes * (sizes + 1) // 2
                ends[ranges(first + rows, lengths)] = (first + rows + sizes).repeat(lengths)
        return ends

    @property
    def last_cutting_layer(self) -> int:
        return int(np.flatnonzero(self.program.layers[:, TESTS]).max(initial=0))

    @cached_property
    def plain_seconds(self) -> float:
        """A rough guess at the time of an uncompiled walk. It only chooses how to run."""
        dimension = self.chart.dimension
        units = int(np.bitwise_count(self.program.tested.view(np.uint64)).sum())
        cells = sum(math.comb(units // 2 + 1, k) for k in range(min(dimension, 8) + 1))
        return min(cells, 10**9) * 2.0 ** min(dimension, 8) * 2e-4
