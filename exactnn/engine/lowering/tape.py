"""Writes an expression as a tape of steps, which the kernel runs on balls."""

import math
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np
import sympy

from exactnn.enclosures.simplex_maximum import taylor
from exactnn.engine.kernel.bounds import jets
from exactnn.engine.kernel.bounds.jets import (
    DIFFERENCE,
    GIVEN,
    LEFT,
    MAXIMUM,
    MULTIPLE,
    PRODUCT,
    RECIPROCAL,
    RIGHT,
    SUM,
)
from exactnn.engine.kernel.state import Tape
from exactnn.engine.lowering import taylor_tables
from exactnn.engine.lowering.float_balls import FloatBalls
from exactnn.expressions.evaluator import compile_expression
from exactnn.numbers.balls import ends
from exactnn.numbers.floats import Array
from exactnn.numbers.rational import to_fraction
from exactnn.runtime.job import Job

Samples = Array | np.float64  # of a constant, one is enough

_FOLDS = {sympy.Mul: PRODUCT, sympy.Max: MAXIMUM}
_ON_SAMPLES: dict[int, Callable[[Samples, Samples], Samples]] = {
    SUM: np.add,
    DIFFERENCE: np.subtract,
    MULTIPLE: np.multiply,
    PRODUCT: np.multiply,
    MAXIMUM: np.maximum,
    RECIPROCAL: lambda first, _: np.reciprocal(first),
}
_UNKNOWN = FloatBalls(math.nan, math.nan)
_MAX_ARGUMENT = 2.0**30  # of a tabulated function


class Step(NamedTuple):
    """Samples of its values, in plain floats, only tell how far the tables should reach."""

    number: int
    samples: Samples


class Recorder:
    """What it cannot express becomes a ball that holds everything. Use it with NumPy's warnings off."""

    def __init__(self, samples: dict[sympy.Basic, Array], job: Job) -> None:
        self._job = job
        self._steps: list[tuple[int, int, int, int, int]] = []
        self._constants: dict[int, FloatBalls] = {}
        self._tables = [np.zeros((0, taylor_tables.COLUMNS))]
        self.known = {symbol: self._step(own, GIVEN) for symbol, own in samples.items()}

    def __len__(self) -> int:
        return len(self._steps)

    def tape(self, result: Step, directions: int) -> Tape:
        if result.number < len(self) - 1:
            self._operate(MULTIPLE, self.constant(FloatBalls(1.0, 0.0)), result)
        values = np.zeros((len(self), jets.jet_size(directions), 2))
        for number, ball in self._constants.items():
            values[number, 0] = ball.middle, ball.radius
        return Tape(np.array(self._steps, np.int64), values, np.concatenate(self._tables))

    def record(self, node: sympy.Basic) -> Step:
        if node not in self.known:
            self.known[node] = self.constant(_enclosed(node)) if node.is_number else self._composite(node)
        return self.known[node]

    def constant(self, ball: FloatBalls) -> Step:
        self._constants[len(self)] = ball
        return self._step(np.float64(ball.middle), GIVEN)

    def _composite(self, node: sympy.Basic) -> Step:
        if node.is_Add:
            return reduce(self._added, node.args[1:], self.record(node.args[0]))
        if node.func in _FOLDS:
            return reduce(partial(self._operate, _FOLDS[node.func]), map(self.record, node.args))
        if isinstance(node, sympy.Min):
            negated = (self._negated(self.record(argument)) for argument in node.args)
            return self._negated(reduce(partial(self._operate, MAXIMUM), negated))
        if node.is_Pow and node.exp.is_Integer and node.exp:
            return self._power(self.record(node.base), int(node.exp))
        if node.is_Pow and node.base.free_symbols and node.exp.free_symbols:  # its base is positive
            logarithm = self._tabulated(sympy.log(taylor_tables.Z), self.record(node.base))
            exponent = self._operate(PRODUCT, logarithm, self.record(node.exp))
            return self._tabulated(sympy.exp(taylor_tables.Z), exponent)
        varying = [argument for argument in node.args if argument.free_symbols]
        if len(varying) != 1 or isinstance(node, sympy.Piecewise):
            return self.constant(_UNKNOWN)
        arguments = [taylor_tables.Z if argument.free_symbols else argument for argument in node.args]
        return self._tabulated(node.func(*arguments, evaluate=False), self.record(varying[0]))

    def _step(
        self, samples: Samples, operation: int, first: int = 0, second: int = 0, third: int = 0, stop: int = 0
    ) -> Step:
        self._job.check_time()
        self._steps.append((operation, first, second, third, stop))
        return Step(len(self) - 1, samples)

    def _operate(self, operation: int, first: Step, second: Step) -> Step:
        operation = MULTIPLE if operation == PRODUCT and first.number in self._constants else operation
        samples = _ON_SAMPLES[operation](first.samples, second.samples)
        return self._step(samples, operation, first.number, second.number)

    def _added(self, total: Step, term: sympy.Expr) -> Step:
        """A difference takes one step, where SymPy has two."""
        if term.is_Mul and len(term.args) == 2 and term.args[0] == -1:
            return self._operate(DIFFERENCE, total, self.record(term.args[1]))
        return self._operate(SUM, total, self.record(term))

    def _negated(self, step: Step) -> Step:
        return self._operate(MULTIPLE, self.record(sympy.S.NegativeOne), step)

    def _power(self, base: Step, exponent: int) -> Step:
        result = base = base if exponent > 0 else self._operate(RECIPROCAL, base, base)
        for bit in f"{abs(exponent):b}"[1:]:
            result = self._operate(PRODUCT, result, result)
            result = self._operate(PRODUCT, result, base) if bit == "1" else result
        return result

    def _tabulated(self, function: sympy.Expr, argument: Step) -> Step:
        usable = np.extract(np.abs(argument.samples) < _MAX_ARGUMENT, argument.samples)
        if not len(usable):
            return self.constant(_UNKNOWN)
        table, start = taylor_tables.table(function, usable.min(), usable.max()), sum(map(len, self._tables))
        self._tables.append(table)
        samples = np.interp(argument.samples, table[:, [LEFT, RIGHT]].mean(axis=1), table[:, -1])
        return self._step(samples, jets.TABULATED, argument.number, 0, start, start + len(table))


@lru_cache(maxsize=1 << 10)
def _enclosed(number: sympy.Expr) -> FloatBalls:
    if number.is_Rational:
        return FloatBalls.of(to_fraction(number))
    return FloatBalls.between(*ends(taylor(compile_expression(number, []), [], [], 1)[0]))
