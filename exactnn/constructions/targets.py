"""What a construction needs to know of its target on the unit cube: values, derivatives and safe bounds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

from flint import arb

from exactnn.constructions.parameters import halvings, integer
from exactnn.enclosures.bisection import Maximum
from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.expressions.evaluator import compile_expression, requirements
from exactnn.expressions.quantity import Extended
from exactnn.numbers.balls import Undefined, ball, ends, precision
from exactnn.numbers.rational import to_fraction
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property
from exactnn.runtime.job import Job
from exactnn.typing import Formula

Box = Sequence[tuple[Fraction, Fraction]]

MAX_INPUTS = 32
_BISECTIONS = 2000  # for one bound; fewer only make it looser
_RATIONAL = {"Add", "Mul", "Abs", "Max", "Min", "sign", "Heaviside"}


class OnCube:
    """A formula on [0, 1]^inputs."""

    def __init__(self, formula: Any, symbols: Sequence[Any]) -> None:
        self.formula, self.symbols, self.inputs = formula, symbols, len(symbols)

    @classmethod
    def of(cls, target: Formula, inputs: int | None) -> OnCube:
        """Without `inputs`, the last variable that the target names is the last input."""
        from exactnn.formats.properties.typed_targets import as_target, input_symbols, least_inputs

        inputs = integer("inputs", least_inputs(target) if inputs is None else inputs, most=MAX_INPUTS)
        function = cls(as_target(target, inputs, (0, 1)), input_symbols(inputs))
        if any(requirements(function.formula)):
            function.size()  # refuses poles, which differentiation might cancel
        return function

    def like(self, formula: Any) -> OnCube:
        return OnCube(formula, self.symbols)

    def derivative(self, orders: Sequence[int]) -> OnCube:
        """One order at a time, since formal differentiation overlooks jumps and may cancel poles."""
        import sympy

        function = self
        for symbol, order in zip(self.symbols, orders):
            for _ in range(order):
                if function.formula.has(sympy.Piecewise, sympy.sign, sympy.Heaviside):
                    raise UnsupportedError(
                        "The target may lack the derivatives that this needs; try step-grid."
                    )
                if any(kind == "nonnegative" for _, kind in requirements(function.formula)):
                    function.size()  # a root may hide a kink, as in sqrt(x²)
                function = self.like(function.formula.diff(symbol))
        return function

    @cached_property
    def is_rational(self) -> bool:
        """Whether its values at rational points are known to be rational."""
        import sympy

        return all(
            part.is_Rational
            or part.is_Symbol
            or type(part).__name__ in _RATIONAL
            or (part.is_Pow and part.exp.is_Integer)
            for part in sympy.preorder_traversal(self.formula)
        )

    def rounding(self, accuracy: Fraction | None) -> Fraction:
        """The part of an accuracy that is spent on making weights rational."""
        return Fraction(0) if self.is_rational else Fraction(1, 2**64) if accuracy is None else accuracy / 16

    def value(self, point: Sequence[Fraction], tolerance: Fraction) -> Fraction:
        """Exact if the formula is rational, and otherwise a short dyadic within the tolerance."""
        import sympy

        if self.inputs == 1 and self._piecewise is not None:
            return self._piecewise(point[0])
        constant = self.formula.xreplace(dict(zip(self.symbols, map(sympy.Rational, point)))).doit()
        if constant.is_Rational:
            return to_fraction(constant)
        bits = halvings(1 / tolerance)
        for extra in (64, 512, 4096, 32768):
            with precision(bits + extra), suppress(Undefined):
                low, high = ends(compile_expression(constant, [])([]))
                if high - low <= tolerance:
                    return Fraction(round((low + high) / 2 * 2**bits), 2**bits)
        raise LimitError("A value of the target cannot be enclosed narrowly enough; simplify the target.")

    def enclosure(self, box: Box) -> tuple[Any, Any]:
        """Bounds on the box; they are infinite where it may be undefined."""
        compiled = self._compiled
        with precision(64), suppress(Undefined):
            return ends(compiled([ball(low, high) for low, high in box]))
        return -math.inf, math.inf

    def size(self) -> Fraction:
        """An upper bound on its absolute value."""
        import sympy

        return self.like(sympy.Abs(self.formula, evaluate=False)).upper()

    def lower(self) -> Fraction:
        return -self.like(-self.formula).upper()

    def upper(self) -> Fraction:
        """At least the supremum: equal where that is easy, and otherwise mostly within a few percent."""
        bound = self._exact_upper()
        bound = self._bisected_upper() if bound is None else bound
        if bound == math.inf:
            raise InputError("The target or a derivative is not seen to be bounded on the cube; change it.")
        return bound

    def _exact_upper(self) -> Any:
        if (function := self._piecewise) is None:
            return None
        is_defined = function.has_sign({-1, 0, 1}) == Piecewise.of(1).restrict(0, 1)
        return function.supremum().upper if is_defined else math.inf

    @cached_property
    def _piecewise(self) -> Piecewise | None:
        """If it is a piecewise rational function of one variable."""
        if len(self.formula.free_symbols) <= 1:
            with suppress(UnsupportedError):
                return Piecewise.from_sympy(self.formula).restrict(0, 1)
        return None

    def _bisected_upper(self) -> Any:
        with precision(64):
            search = _BoxMaximum(self)
            search.examine(((Fraction(0), Fraction(1)),) * self.inputs)
            search.refine(_BISECTIONS)
            bound = search.heaviest[0][1]
        return bound if isinstance(bound, float) else rounded_up(bound)

    @cached_property
    def _compiled(self) -> Any:
        # A ball around [0, 1] reaches below 0, so sqrt(x) needs a separate proof that x ≥ 0.
        depths = [
            self.like(-argument)._exact_upper() if requirement == "nonnegative" else None
            for argument, requirement in requirements(self.formula)
        ]
        defined = bool(depths) and all(depth is not None and depth <= 0 for depth in depths)
        return compile_expression(self.formula, self.symbols, defined)


class _BoxMaximum(Maximum[tuple[Box, Extended], Box]):
    """To within a few percent. Each box is kept with its bound."""

    def __init__(self, function: OnCube) -> None:
        super().__init__((1,), 0, Job())
        self.function, self.tolerance = function, arb(1) / 31
        self.axes = [axis for axis, x in enumerate(function.symbols) if function.formula.has(x)] or [0]

    def examine(self, box: Box) -> None:
        bound = self.function.enclosure(box)[1]
        self.keep((box, bound), arb.pos_inf() if bound == math.inf else ball(bound).upper(), takes_turns=True)

    def is_enough(self, weight: arb) -> bool:
        box = self.heaviest[0][0]
        if (reached := self.function.enclosure([(middle, middle) for middle in centre(box)])[0]) > -math.inf:
            self.visit(ball(reached), box)
        return super().is_enough(weight)

    def split(self, part: tuple[Box, Extended], weight: arb) -> bool:
        box = part[0]
        for half in halves(box, max(self.axes, key=lambda axis: box[axis][1] - box[axis][0])):
            self.examine(half)
        return True


def rounded_up(value: Fraction) -> Fraction:
    """To about eight bits, which keeps weights short."""
    scale = 2 ** (8 + halvings(1 / abs(value or Fraction(1))))
    return Fraction(math.ceil(value * scale), scale)


def centre(box: Box) -> list[Fraction]:
    return [(low + high) / 2 for low, high in box]


def halves(box: Box, axis: int) -> list[Box]:
    sides = itertools.pairwise((box[axis][0], centre(box)[axis], box[axis][1]))
    return [(*box[:axis], side, *box[axis + 1 :]) for side in sides]
