"""Exact work on all cells of a batch at once, and on all batches in several processes."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
from flint import fmpq, fmpz_mat

from exactnn.engine.enumeration.cells import Batch, batches
from exactnn.engine.enumeration.faces import triangulation
from exactnn.engine.enumeration.vertex_copies import originals
from exactnn.engine.lowering.exact_maps import Forms, cross_products, intersections, walls_and_outputs
from exactnn.engine.lowering.plan import Plan
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.rational import to_fmpq
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job
from exactnn.runtime.pool import results_of

Value = TypeVar("Value")

_CELLS, _ENTRIES = 1024, 2**20  # at most in one task: cells, and cells times units times coordinates
_ROUND = 16  # tasks for each worker between two forks


class ExactCells:
    """In the homogeneous coordinates of the chart. A vertex that cells share is mostly computed once.

    Vertex v of the batch is `vectors[vector_of[v]]`, which is primitive. Facet f belongs to the cell
    `facet_cells[f]`, and its wall `walls[f]` is positive inside. Those of the domain are among them.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        distinct, self.vector_of = np.unique(originals([batch]), return_inverse=True)
        self.facets, self.facet_cells, self.facet_slots = batch.all_facets
        decisions = batch.decisions(self.facet_cells, self.facet_slots)
        rows, tight = batch.walls_at(distinct)
        cells, units = np.append(self.facet_cells, batch.owners[distinct[rows]]), np.append(decisions, tight)
        count = batch.sides.shape[1]
        keys, key_of = np.unique(cells * count + np.abs(units) - 1, return_inverse=True)
        forms, maps = walls_and_outputs(batch.plan.stages, batch.sides, *np.divmod(keys, count))
        self.maps: Forms = maps
        self.walls: Integers = forms[key_of[: len(decisions)]]
        self.walls[decisions < 0] *= -1
        vectors = intersections(forms[key_of[len(decisions) :]], rows, len(distinct))
        self.vectors: Integers = primitive(batch.oriented(distinct, vectors))

    @cached_property
    def simplices(self) -> tuple[Array, Array]:
        """A triangulation of the bounded cells: [simplex, corner] into `vectors`, and the cell of each."""
        bounded = np.flatnonzero(self.batch.is_bounded)
        simplices, owners = triangulation(self.batch.faces.take(bounded), self.batch.plan.chart.dimension)
        return self.vector_of[simplices], bounded[owners]

    @cached_property
    def simplex_volumes(self) -> list[fmpq]:
        """In the free parameters."""
        chart = self.batch.plan.chart
        unit = to_fmpq(math.prod(chart.scales)) / math.factorial(chart.dimension)
        return [abs(volume) * unit for volume in signed_volumes(self.vectors, self.simplices[0])]

    @cached_property
    def volumes(self) -> list[fmpq]:
        """Per cell; 0 stands for that of an unbounded one."""
        volumes = [fmpq()] * len(self.batch)
        for cell, volume in zip(self.simplices[1].tolist(), self.simplex_volumes):
            volumes[cell] += volume
        return volumes


def primitive(vectors: Integers) -> Integers:
    divisors = np.array([math.gcd(*row) for row in vectors.tolist()], object)
    return vectors // divisors[:, None]


def signed_volumes(vectors: Integers, simplices: Array) -> list[fmpq]:
    """d! times the volume of each simplex of homogeneous points, negative if its corners turn clockwise."""
    corners = np.array(fmpz_mat(vectors.tolist()).entries(), object).reshape(vectors.shape)[simplices]
    if vectors.shape[1] <= 4:
        determinants = (cross_products(corners[:, 1:]) * corners[:, 0]).sum(axis=1)
    else:
        determinants = [fmpz_mat(own.tolist()).det() for own in corners]
    return [*map(fmpq, determinants, corners[:, :, 0].prod(axis=1))]


def small_parts(batch: Batch) -> list[Batch]:
    """Each so small that the exact forms of all its units fit in memory."""
    entries = batch.sides.shape[1] * (batch.plan.chart.dimension + 1)
    return batch.parts(max(1, min(_CELLS, _ENTRIES // entries)))


def map_batches(function: Callable[[Batch], Value], plan: Plan, job: Job) -> Iterator[tuple[Batch, Value]]:
    """Small batches that hold all cells, in order, each with the function's value, from all workers.

    Threads would not help with Python's integers, so these are processes, and the values must pickle.
    """
    parts = (part for batch in batches(plan, job) for part in small_parts(batch))
    while some := [*islice(parts, _ROUND * job.workers)]:
        yield from zip(some, results_of([partial(function, part) for part in some], job), strict=True)
