"""A network on one convex domain, ready to be walked."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from exactnn.engine import lattice
from exactnn.engine.chart import Chart
from exactnn.engine.exact_maps import PathForms
from exactnn.engine.kernel.state import FIRST, TESTS, Array, Program
from exactnn.engine.lowering import Stage
from exactnn.engine.program import pack

MAX_PRIMES = 256
_MAX_RESIDUES = 2**25  # weights times primes


class Plan:
    """What all walks of one job share. The tables for exact zeros are made when the first one is met."""

    def __init__(self, chart: Chart, network_stages: Sequence[Stage]) -> None:
        self.chart, self.network_stages = chart, tuple(network_stages)
        self.stages = (*chart.stages, *network_stages)
        self.residues = lattice.no_residues()

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.chart, self.network_stages)

    @cached_property
    def program(self) -> Program:
        return pack(self.stages)

    def release(self) -> None:
        """Free the copy of the weights, for a job with thousands of plans. It is made again if need be."""
        vars(self).pop("program", None)

    @cached_property
    def forms(self) -> PathForms:
        return PathForms(self.stages)

    @cached_property
    def denominators(self) -> tuple[Array, Array]:
        return lattice.denominators(self.stages)

    @property
    def knows_denominators(self) -> bool:
        return "denominators" in vars(self)

    def use_primes(self, wanted: int) -> bool:
        """Extend the residues to this many primes, unless that takes too much memory."""
        wanted = -(-wanted // 4) * 4
        if wanted > MAX_PRIMES or wanted * len(self.program.weights) > _MAX_RESIDUES:
            return False
        if wanted > self.residues.primes.shape[1]:
            self.residues = lattice.residues(self.stages, self.program, wanted)
        return True

    @property
    def constraint_units(self) -> range:
        stop = int(self.program.layers[2, FIRST])
        return range(stop - len(self.chart.constraints), stop)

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
