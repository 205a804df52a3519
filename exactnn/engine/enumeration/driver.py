"""Drives the kernel through subtrees: gives it room, and decides exactly what it cannot."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from exactnn.engine.enumeration import memory
from exactnn.engine.enumeration.handover import Handover, plan_sides, top_cell
from exactnn.engine.jit.compiler import KERNELS, Mode
from exactnn.engine.kernel import state
from exactnn.engine.kernel.frames import pop
from exactnn.engine.kernel.state import (
    CELLS,
    COUNT,
    FIRST,
    FIRST_WORD,
    GAUGE,
    KNOWN_LAYERS,
    KNOWN_VERTICES,
    LAYER,
    LOGGED,
    PRIMES_WANTED,
    REFINED,
    SLOTS,
    SNAP,
    START,
    STRIDE,
    TAIL,
    TOP,
    WIDTH,
    WORDS,
    Target,
)
from exactnn.engine.kernel.vertices import evaluation_error
from exactnn.engine.lowering.exact_maps import Forms, generator
from exactnn.engine.lowering.packing import from_words, to_words
from exactnn.engine.lowering.plan import Plan
from exactnn.engine.lowering.settling import DeadEnd
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, Array
from exactnn.numbers.integers import Integers

Subtree = tuple[int, ...]  # the decisions ±(unit + 1) that all its cells share

_WORK, _MOMENT = 200_000, 0.02  # at most, per call of the kernel; in its own units and in seconds
_ZEROS_BEFORE_RESIDUES = 4  # a few exact zeros cost less one by one than the tables would
_FEW_RESIDUES = 2**15  # weights times primes, up to which the tables cost no more than one exact zero
_SPARE_PRIMES = 8  # in such small tables, for the longer numbers of later layers
_REPAYMENT = 30  # times as long as a restriction took to make, a slice may go on in it


class Search(NamedTuple):
    goals: Sequence[Sequence[int]]  # each is some outputs, which must all reach its threshold
    aim: int


class Walk:
    """One thread's walk, with goals, a target or neither. One that only counts stops at the last layer that cuts.

    To prune, by goals or by a target, the network must have only ReLUs and maxima.
    """

    def __init__(
        self,
        plan: Plan,
        detail: int = state.COUNTS,
        search: Search | None = None,
        target: Target | None = None,
    ) -> None:
        self.plan, self._counts = plan, detail == state.COUNTS
        self._last = plan.last_cutting_layer if self._counts else len(plan.stages) - 1
        self.program = plan.program._replace(last=self._last) if plan.is_whole else plan.domain_program
        self.stack = memory.new_stack(self.program)
        self.output = memory.new_output(plan, self.stack, detail)
        self.goals = search and memory.new_goals(plan, self.stack, *search)
        self.target = deepcopy(target)  # it holds working space
        self.mode = Mode.SEARCH if search else Mode.ERROR if target else Mode.CELLS
        self._handovers: list[Handover] = []
        self._handing_over: Iterator[None] | None = None
        self._fit_working_space()
        self._zeros, self._work = 0, _WORK // 4

    def start(self, subtree: Subtree = ()) -> None:
        self._put_off: list[tuple[float, Subtree]] = []  # each with its excess
        self._begin(subtree, np.inf)

    def _begin(self, subtree: Subtree, excess: float) -> None:
        while self._handovers:
            self._take_back()
        self._subtree, self._required, self._busy_until = subtree, self._requirements(subtree), 0.0
        self._handing_over = None
        memory.reset(self.program, self.stack, self._required)
        self._set_few_open()
        if self.goals:
            self.goals.alive[0], self.goals.excess[0] = 1, excess

    @property
    def cells(self) -> int:
        """How many cells have been finished since the start."""
        return int(self.stack.registers[CELLS])

    @property
    def has_progressed(self) -> bool:
        """Whether the walk is past the decisions that it was given, so that stopping now loses little."""
        is_busy = self._handing_over or time.perf_counter() < self._busy_until
        return bool(self.stack.registers[TOP] or self.cells) and not is_busy

    def advance(self) -> int:
        """Work for a moment. Returns GO, DONE or FULL."""
        if self._handing_over:
            self._go_on_with(self._handing_over)
            return state.GO
        kernel = KERNELS[self.mode]
        compiled = kernel.is_compiled(self.plan.plain_seconds)
        arrays = (self.program, self.modular, self.stack, self.scratch, self.output)
        started = time.perf_counter()
        status = kernel.run(compiled, (*arrays, self.goals, self.target, self.zonotope), self._work)
        # A step costs more in wide layers and large cells than the kernel can tell, so the clock sets the pace.
        pace = _MOMENT / max(time.perf_counter() - started, _MOMENT / 4)
        self._work = max(1, min(int(self._work * pace), _WORK if status == state.GO else self._work))
        if status == state.FULL or (status == state.DONE and not (self._handovers or self._put_off)):
            return status
        if status == state.GO:
            self._set_few_open()
        elif status == state.DONE and self._handovers:
            self._take_back()
        elif status == state.DONE:
            self._take_up_next()
        elif status == state.SMALL:
            self._go_on_with(self._hand_over())
        elif status != state.UNDECIDED:
            self._grow(status)
        elif not self._strengthen_filter(compiled):
            self._decide_signs()
        return state.GO

    def unfinished(self) -> list[Subtree]:
        """The rest of the subtree as disjoint subtrees, the one in progress last."""
        stack, gauges = self.stack, self.plan.chart.dimension + 1
        rest = [subtree for _, subtree in self._put_off]
        for frame in range(stack.registers[TOP] + 1):
            path = self._named(stack.path[gauges : stack.frames[frame, SLOTS]]).tolist()
            if frame < stack.registers[TOP]:
                path[-1] *= -1
            rest.append(tuple(dict.fromkeys((*self._subtree, *path))))
        return rest

    def excesses(self) -> list[float]:
        """For each unfinished subtree: by how much a goal can pass its threshold there, at most."""
        frames = self.stack.registers[TOP] + 1
        own = self.goals.excess[:frames].tolist() if self.goals else [np.inf] * frames
        return [excess for excess, _ in self._put_off] + own

    def _named(self, path: Array) -> Array:
        """With the plan's numbers for the units."""
        return np.sign(path) * (self.program.names[np.abs(path) - 1] + 1)

    def _requirements(self, subtree: Subtree) -> Array:
        """The side that each unit must have, or 0. To choose a maximum's candidate is to bar the later ones."""
        required, ends = np.zeros(len(self.plan.program.names), np.int8), self.plan.candidate_ends
        required[self.plan.constraint_units] = 1
        for decision in subtree:
            unit = abs(decision) - 1
            if ends[unit] == 0 or (decision < 0 and unit < ends[unit]):
                required[unit] = 1 if decision > 0 else -1
            else:
                required[unit + 1 : ends[unit]] = -1
        return required

    def _set_few_open(self) -> None:
        restrictor = self.plan.restrictor
        is_wanted = self.mode is Mode.CELLS or (self.mode is Mode.SEARCH and restrictor.suits_searches)
        if self._handovers and self.program.is_partial:
            self.stack.few_open[1] = restrictor.few_open[self._stage_of(1)]
        elif not self._handovers and self.plan.is_whole and is_wanted:
            self.stack.few_open[:-1] = restrictor.few_open

    def _stage_of(self, layer: int) -> int:
        return int(self.plan.program.layer_of[self.program.names[self.program.layers[layer, FIRST]]])

    @np.errstate(all="ignore")
    def _go_on_with(self, handover: Iterator[None]) -> None:
        """For a moment. A restriction of a large network takes seconds to make, and the stack waits as it is."""
        deadline = time.perf_counter() + _MOMENT
        is_paused = any(time.perf_counter() > deadline for _ in handover)
        self._handing_over = handover if is_paused else None

    def _hand_over(self) -> Iterator[None]:
        """Go on in the top cell with the network's restriction to it, unless too many units are unstable there."""
        started, layer = time.perf_counter(), int(self.stack.frames[self.stack.registers[TOP], LAYER])
        cell = top_cell(self.program, self.stack, self._required)
        try:
            restriction = yield from self.plan.restrictor.restriction(cell, self._last, self._counts)
        except DeadEnd:
            pop(self.stack)
            return
        if restriction is None:
            self.stack.few_open[layer, 1] = cell.open_rows * 2 // 3
            return
        self._handovers.append(Handover(self.program, self.stack))
        self.program, self.stack = self._handovers[-1].to(restriction)
        self._set_few_open()
        self._fit_working_space()
        self._busy_until = (now := time.perf_counter()) + _REPAYMENT * (now - started)

    def _take_back(self) -> None:
        self.program, self.stack = self._handovers.pop().back(self.stack)
        self._set_few_open()
        self._fit_working_space()
        self._busy_until = 0.0

    def _take_up_next(self) -> None:
        progress = self.stack.registers[[CELLS, LOGGED]]
        excess, subtree = self._put_off.pop()
        self._begin(subtree, excess)
        self.stack.registers[[CELLS, LOGGED]] = progress

    def _grow(self, status: int) -> None:
        self.stack = memory.grown(self.stack, status)
        if status == state.NO_FRAMES and self.goals:
            self.goals = memory.deepened(self.goals)
        if status in (state.NO_VERTICES, state.NO_SLOTS):
            self.output = memory.widened(self.output, self.stack)
            self._fit_working_space()

    def _fit_working_space(self) -> None:
        self.scratch, self.zonotope = memory.new_scratch(self.program, self.stack), memory.NO_ZONOTOPE
        if self.mode is not Mode.CELLS:
            self.zonotope = memory.new_zonotope(self.program, self.stack, self.goals)
        self._fit_modular_tables()

    def _fit_modular_tables(self) -> None:
        self.modular = memory.new_modular_tables(self.plan, self.program, self.stack)
        self.stack.registers[SNAP] = self.modular.grid.any()
        self.stack.registers[KNOWN_LAYERS] = 1
        self.stack.registers[KNOWN_VERTICES] = 2 * self.plan.chart.dimension + 1

    def _strengthen_filter(self, compiled: bool) -> bool:
        """After a call for help: let the kernel prove such zeros itself. False if there is nothing new for it."""
        wanted, self.stack.registers[PRIMES_WANTED] = int(self.stack.registers[PRIMES_WANTED]), 0
        if not self.plan.is_whole:
            return False
        if not np.isfinite(self.modular.grain[0]):
            _ = self.plan.denominators
        elif self._handovers or not (
            compiled and wanted > self.modular.primes.shape[1] and self._add_primes(wanted)
        ):
            return False
        self._fit_modular_tables()
        return True

    def _add_primes(self, wanted: int) -> bool:
        if (wanted + _SPARE_PRIMES) * len(self.program.weights) <= _FEW_RESIDUES:
            return self.plan.use_primes(wanted + _SPARE_PRIMES)
        return self._zeros >= _ZEROS_BEFORE_RESIDUES and self.plan.use_primes(wanted)

    def _decide_signs(self) -> None:
        """Settle the undecided signs of the top cell exactly, and tighten the balls that failed."""
        if self._handovers and self.plan.restrictor.gives_up():
            self._put_off = list(zip(self.excesses(), self.unfinished()))
            self._take_up_next()
            return
        stack, cell = self.stack, self.stack.frames[self.stack.registers[TOP]]
        layer, deadline = self.program.layers[cell[LAYER]], time.perf_counter() + 10 * _MOMENT
        stage = self._stage_of(cell[LAYER])
        units = self.program.names[layer[FIRST] :][: layer[WIDTH] - layer[TAIL]]
        forms = self.plan.forms.up_to(stage, plan_sides(self.program, stack.sides))
        walls = self.plan.forms.walls(forms, self._named(stack.path[: cell[SLOTS]]))
        numerators, denominator = forms[stage]
        own = Forms(numerators[units - self.plan.program.layers[stage, FIRST]], denominator)
        columns = slice(2 * layer[FIRST_WORD], 2 * (layer[FIRST_WORD] + layer[WORDS]))
        for vertex in stack.members[cell[START] : cell[START] + cell[COUNT]]:
            positive, negative = stack.signs[vertex, columns].reshape(-1, 2).T
            if (positive & negative).any():
                tight = from_words(stack.tight[vertex])[: cell[SLOTS]]
                point = generator(walls, tight, int(stack.facts[vertex, GAUGE]))
                self._write_signs(own, point, positive, negative)
                self._tighten_vertex(vertex, point)
                if time.perf_counter() > deadline:
                    break  # the kernel will ask again
        self._tighten_map(own, stack.maps[cell[LAYER]], layer[STRIDE])

    def _write_signs(self, forms: Forms, point: Integers, positive: Array, negative: Array) -> None:
        undecided = from_words(positive & negative)
        values = np.zeros(len(undecided), object)
        values[undecided] = forms.numerators[np.flatnonzero(undecided), 0] @ point
        positive ^= to_words(undecided & (values <= 0))
        negative ^= to_words(undecided & (values >= 0))
        self._zeros += int((undecided & (values == 0)).any())

    def _tighten_vertex(self, vertex: int, point: Integers) -> None:
        self.stack.points[vertex, :-1] = point / np.abs(point).max()
        self.stack.points[vertex, -1] = ROUNDOFF + evaluation_error(len(point))
        self.stack.facts[vertex, REFINED] = 1

    def _tighten_map(self, forms: Forms, start: int, stride: int) -> None:
        rows, _, size = forms.numerators.shape
        table = self.stack.arena[start : start + (size + 2) * stride].reshape(size + 2, stride)[:, :rows]
        fits = np.flatnonzero(np.abs(forms.numerators[:, 0]).sum(axis=1) < forms.denominator << 1000)
        table[:size, fits] = (forms.numerators[fits, 0] / forms.denominator).T
        norms = np.abs(table[:size, fits]).sum(axis=0) * SAFETY
        table[size, fits], table[size + 1, fits] = norms * ROUNDOFF + TINY, norms + 2 * TINY
