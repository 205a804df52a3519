"""A target as a formula in piecewise-linear features, which a network computes.

In |x0 − x1| · sin(x0) the features are |x0 − x1| and x0. A condition on such functions is a switch: a feature
that is 0 or 1. On each cell of the features' network the switches are constant and choose a branch.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from operator import add

import sympy

from exactnn.expressions.evaluator import RELATIONS, as_cases
from exactnn.expressions.formula import OUTPUT, Formula
from exactnn.formats.properties.typed_targets import input_symbols
from exactnn.network import activations
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property


class Features:
    """The outputs of `network` are the features, a 0 so that there is one, and then the switches."""

    def __init__(self, target: sympy.Expr, inputs: int) -> None:
        self.target, self._x = target, Signal.input(inputs)
        self._inputs = {symbol: index for index, symbol in enumerate(input_symbols(inputs))}
        self._signals: dict[sympy.Basic, Signal | None] = {}
        self._features: dict[sympy.Basic, sympy.Symbol] = {}
        self._switches: dict[sympy.Basic, None] = {}
        self._differences: dict[tuple[bool, ...], Formula] = {}
        self._collect(target)
        self.symbols = tuple(self._features.values())

    @cached_property
    def network(self) -> Network:
        signals = [self._signal(node) for node in (*self._features, sympy.S.Zero, *self._switches)]
        return Network(self._x, Signal.concatenate([s for s in signals if s is not None]))

    def as_network(self) -> Network | None:
        """The whole target, if a piecewise-linear network computes it."""
        signal = self._signal(self.target)
        return None if signal is None else Network(self._x, signal)

    def branch(self, outputs: Sequence[Fraction]) -> sympy.Expr:
        """The target in `symbols`, where a network that ends in this one's outputs has these."""
        return self._resolved(self.target, dict(zip(self._switches, self._pattern(outputs))))

    def difference(self, outputs: Sequence[Fraction]) -> Formula:
        """y − branch, in y and the features."""
        if (pattern := self._pattern(outputs)) not in self._differences:
            negated = sympy.Mul(-1, self.branch(outputs), evaluate=False)
            difference = sympy.Add(OUTPUT, negated, evaluate=False)
            self._differences[pattern] = Formula(difference, (OUTPUT, *self.symbols))
        return self._differences[pattern]

    def _pattern(self, outputs: Sequence[Fraction]) -> tuple[bool, ...]:
        return tuple(map(bool, outputs[len(outputs) - len(self._switches) :]))

    def _collect(self, node: sympy.Basic, is_term: bool = True) -> None:
        """Terms and factors stay in the formula, down to the inputs, so that few features are needed.

        So does an affine function of one input: all terms of a Fourier series share their feature.
        """
        if isinstance(node, sympy.CRootOf) or node.is_Rational or node in (sympy.true, sympy.false):
            return
        is_arithmetic = node.is_Add or node.is_Mul
        stays = is_arithmetic and (is_term or (len(node.free_symbols) == 1 and node.is_polynomial()))
        if stays or self._signal(node) is None:
            for argument in as_cases(node).args:
                self._collect(argument, is_arithmetic or isinstance(node, sympy.Tuple))
        elif isinstance(node, sympy.Expr):
            self._features.setdefault(node, sympy.Symbol(f"g{len(self._features)}", real=True))
        else:
            self._switches[node] = None

    def _resolved(self, node: sympy.Basic, switches: dict[sympy.Basic, bool]) -> sympy.Expr:
        """Nothing is evaluated, so no pole cancels. Where no case applies the result is nan."""
        if node in self._features or node in switches:
            return self._features[node] if node in self._features else sympy.sympify(switches[node])
        node = as_cases(node)
        if isinstance(node, sympy.Piecewise):
            cases = []
            for value, condition in node.args:
                if (holds := self._resolved(condition, switches)) != sympy.false:
                    cases.append((self._resolved(value, switches), holds))
                if holds == sympy.true:
                    return cases[0][0] if len(cases) == 1 else sympy.Piecewise(*cases, evaluate=False)
            return sympy.Piecewise(*cases, (sympy.nan, True), evaluate=False) if cases else sympy.nan
        if not node.args or isinstance(node, sympy.CRootOf):
            return node
        parts = [self._resolved(argument, switches) for argument in node.args]
        if sympy.nan in parts:
            return sympy.nan
        is_logic = isinstance(node, sympy.logic.boolalg.BooleanFunction)
        return node.func(*parts) if is_logic else node.func(*parts, evaluate=False)

    def _signal(self, node: sympy.Basic) -> Signal | None:
        if node not in self._signals:
            self._signals[node] = self._built(as_cases(node))
        return self._signals[node]

    def _built(self, node: sympy.Basic) -> Signal | None:
        if node in self._inputs:
            return self._x[self._inputs[node]]
        if node.is_Rational or node in (sympy.true, sympy.false):
            return Signal.constant([to_fraction(node) if node.is_Rational else int(bool(node))])
        if isinstance(node, sympy.Piecewise):
            return self._steps(node.args)
        if not node.args or isinstance(node, sympy.CRootOf):
            return None
        parts = [part for part in map(self._signal, node.args) if part is not None]
        return _combined(node, parts) if len(parts) == len(node.args) else None

    def _steps(self, cases: Sequence[sympy.Tuple]) -> Signal | None:
        """Cases with constant values. Others would need the product of a switch and a feature."""
        total, left = Signal.constant([0]), Signal.constant([1])
        for value, condition in cases:
            if (holds := self._signal(condition)) is None or not value.is_Rational:
                return None
            if condition == sympy.true:
                return total + left * to_fraction(value)
            chosen = _all([left, holds])
            total, left = total + chosen * to_fraction(value), left - chosen
        return None


def _combined(node: sympy.Basic, parts: list[Signal]) -> Signal | None:
    if node.is_Mul:
        varying = [part for part, argument in zip(parts, node.args) if not argument.is_Rational]
        factor = sympy.Mul(*(argument for argument in node.args if argument.is_Rational))
        return varying[0] * to_fraction(factor) if len(varying) == 1 else None
    if node.is_Relational:
        step = Piecewise.identity().has_sign(RELATIONS[node.rel_op])
        return (parts[0] - parts[1]).apply(activations.piecewise(step, "condition"))
    rules = {
        sympy.Add: lambda: reduce(add, parts),
        sympy.Abs: lambda: parts[0].apply(activations.absolute),
        sympy.Max: lambda: Signal.maximum(*parts),
        sympy.Min: lambda: Signal.minimum(*parts),
        sympy.And: lambda: _all(parts),
        sympy.Or: lambda: 1 - _all([1 - part for part in parts]),
        sympy.Not: lambda: 1 - parts[0],
    }
    return rules[node.func]() if node.func in rules else None


def _all(truths: list[Signal]) -> Signal:
    return (reduce(add, truths) - (len(truths) - 1)).apply(activations.relu)
