"""What a layer does to its pre-activations. Each operation maps `arguments` values to `units` values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, cycle, pairwise

import numpy as np
from numpy.typing import NDArray

from exactnn.errors import InputError, UnsupportedError
from exactnn.numbers.rational import power
from exactnn.piecewise.piecewise import Piecewise
from exactnn.runtime.caching import cached_property

RELU = Piecewise.linear([0], [(0, 0), (1, 0)])


class Irrational(UnsupportedError):
    """An exact evaluation met a value that can only be enclosed."""


class Operation(ABC):
    advice = "`eval`, `range` and `error` can enclose such networks"  # where the engine cannot take it

    @property
    @abstractmethod
    def kind(self) -> str:
        """The word for it in messages: relu, max, softmax."""

    @abstractmethod
    def units(self, arguments: int) -> int:
        """How many values it makes of this many. Raises InputError if it cannot take them."""

    @abstractmethod
    def __call__(self, arguments: Sequence[Fraction]) -> list[Fraction]:
        """The exact values. Raises Irrational where they are not known to be rational."""

    @property
    def is_piecewise_linear(self) -> bool:
        return False


@dataclass(frozen=True)
class Smooth:
    """A transcendental function of one variable, by name: sigmoid, tanh, elu with its alpha."""

    name: str
    parameters: tuple[Fraction, ...] = ()

    def __call__(self, x: Fraction | int) -> Fraction:
        raise Irrational(f"A {self.name} unit has no rational value; `exactnn.evaluate` encloses it.")


@dataclass(frozen=True)
class Activation(Operation):
    """A function applied to each argument: one for all, or one for each (as in PReLU).

    `exactnn.activations` makes them. Four need no parameter: `relu`, `absolute`, `sign`, and `threshold`, which
    is 1 from 0 on and 0 before.

    Attributes
    ----------
    name, functions
        What its layers are called, and the function of all units or of each.
    is_piecewise_linear, is_relu : bool
        Whether all of them are.

    Examples
    --------
    >>> exactnn.activations.threshold([-1, 0])
    [Fraction(0, 1), Fraction(1, 1)]
    """

    name: str
    functions: tuple[Piecewise | Smooth, ...]

    @property
    def kind(self) -> str:
        return self.name

    def units(self, arguments: int) -> int:
        if len(self.functions) not in (1, arguments):
            raise InputError(f"{len(self.functions)} {self.name} functions do not fit {arguments} units.")
        return arguments

    def __call__(self, arguments: Sequence[Fraction | int]) -> list[Fraction]:
        if not isinstance(arguments, Sequence | np.ndarray):
            raise InputError(
                f"An activation is called on numbers, in a list; for a signal write `signal.apply({self.name})`."
            )
        return [function(value) for function, value in zip(cycle(self.functions), arguments)]

    @property
    def is_piecewise_linear(self) -> bool:
        return all(isinstance(function, Piecewise) and function.is_linear for function, _ in self.sharing)

    @cached_property
    def sharing(self) -> list[tuple[Piecewise | Smooth, list[int] | slice]]:
        """Each function, with the units that have it."""
        units: dict[int, list[int]] = {}
        for unit, function in enumerate(self.functions):
            units.setdefault(id(function), []).append(unit)
        return [(self.functions[own[0]], own if len(units) > 1 else slice(None)) for own in units.values()]

    @cached_property
    def is_relu(self) -> bool:
        return {function for function, _ in self.sharing} == {RELU}


@dataclass(frozen=True)
class Grouped(Operation):
    """An operation on consecutive groups of arguments, of the given sizes."""

    sizes: tuple[int, ...]

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum((0, *self.sizes[:-1]))

    @property
    def groups(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(accumulate(self.sizes, initial=0))]

    def units(self, arguments: int) -> int:
        if sum(self.sizes) != arguments or min(self.sizes, default=0) < 1:
            raise InputError(f"The groups of a {self.kind} layer do not partition its {arguments} arguments.")
        return len(self.sizes)


@dataclass(frozen=True)
class Maximum(Grouped):
    """The largest of each group. A minimum is −max(−z)."""

    @property
    def kind(self) -> str:
        return "max"

    def __call__(self, arguments: Sequence[Fraction]) -> list[Fraction]:
        return [max(arguments[group]) for group in self.groups]

    @property
    def is_piecewise_linear(self) -> bool:
        return True


@dataclass(frozen=True)
class Softmax(Grouped):
    """base^z over its sum within each group. Without a base it is e."""

    base: Fraction | None = None

    def __post_init__(self) -> None:
        if self.base is not None and self.base <= 0:
            raise InputError("The base of a softmax must be positive.")

    @property
    def kind(self) -> str:
        return "softmax"

    def units(self, arguments: int) -> int:
        super().units(arguments)
        return arguments

    def __call__(self, arguments: Sequence[Fraction]) -> list[Fraction]:
        shares = []
        for group in self.groups:
            powers = [self._power(score - arguments[group.start]) for score in arguments[group]]
            total = sum(powers)
            shares += [value / total for value in powers]
        return shares

    def _power(self, exponent: Fraction) -> Fraction:
        if exponent.denominator > 1 or (exponent and self.base is None):
            raise Irrational("This softmax has no rational value; `exactnn.evaluate` encloses it.")
        return power(self.base or Fraction(1), int(exponent))


@dataclass(frozen=True)
class Product(Operation):
    """The first half of the arguments times the second half, one by one."""

    @property
    def kind(self) -> str:
        return "product"

    def units(self, arguments: int) -> int:
        if arguments % 2:
            raise InputError(f"A product layer needs an even number of arguments, not {arguments}.")
        return arguments // 2

    def __call__(self, arguments: Sequence[Fraction]) -> list[Fraction]:
        return [left * right for left, right in zip(arguments, arguments[len(arguments) // 2 :])]


@dataclass(frozen=True)
class Firing(Grouped):
    """Spiking neurons: each group holds the times at which spikes arrive, and gives the time of firing.

    That is piecewise linear, but it may jump by any amount, so the engine takes it only on a bounded box.
    """

    advice = "rewrite it on a box with `build as-piecewise-linear` first"

    weights: tuple[Fraction, ...]  # one for each argument; a negative one inhibits
    thresholds: tuple[Fraction, ...]

    def __post_init__(self) -> None:
        if (len(self.weights), len(self.thresholds)) != (sum(self.sizes), len(self.sizes)):
            raise InputError(
                "A firing layer needs a weight for each synapse and a threshold for each neuron."
            )
        if min(self.thresholds, default=1) <= 0:
            raise InputError("A firing threshold is not positive; give one above 0.")

    @property
    def kind(self) -> str:
        return "firing"

    def __call__(self, arguments: Sequence[Fraction]) -> list[Fraction]:
        return [
            _firing_time(arguments[group], self.weights[group], threshold)
            for group, threshold in zip(self.groups, self.thresholds)
        ]

    def bounds(
        self, lows: Sequence[Fraction], highs: Sequence[Fraction]
    ) -> tuple[list[Fraction], list[Fraction]]:
        """The earliest and the latest firing times, for arrivals between these bounds.

        Early excitation and late inhibition raise the potential at all times, and so bring firing forward.
        """
        first, last = zip(
            *((a, b) if weight > 0 else (b, a) for weight, a, b in zip(self.weights, lows, highs))
        )
        return self(first), self(last)


def _firing_time(arrivals: Sequence[Fraction], weights: Sequence[Fraction], threshold: Fraction) -> Fraction:
    """The first t at which the potential Σ weight · max(t − arrival, 0) reaches the threshold."""
    spikes = sorted(zip(arrivals, weights))
    slope, moment = Fraction(0), threshold
    for number, (arrival, weight) in enumerate(spikes, 1):
        slope, moment = slope + weight, moment + weight * arrival
        if slope > 0 and (number == len(spikes) or moment <= slope * spikes[number][0]):
            return moment / slope
    raise InputError("A spiking neuron never fires for some of these inputs; give it more excitation.")
