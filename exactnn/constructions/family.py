"""Networks of every size from one definition, which both builds them and is what a proof reads."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exactnn.constructions.layered import NOTHING, carrying, split
from exactnn.constructions.opaque import Each, Opaque, Placeholder, is_unknown
from exactnn.constructions.parameters import MAX_DEPTH, integer, number
from exactnn.errors import InputError, UnsupportedError
from exactnn.network.activations import relu
from exactnn.network.graph import Network
from exactnn.network.signal import Signal

if TYPE_CHECKING:
    from sympy import Expr

Part = Callable[..., Signal | Sequence[Signal]]
Parameters = Mapping[str, Any]


def _unchanged(*signals: Signal) -> tuple[Signal, ...]:
    return signals


class Carry(NamedTuple):
    """How the inputs of a `Family` travel until their turn: as the ReLU of what `pack` makes of each.

    Attributes
    ----------
    pack, unpack : Part
        Functions of a signal that undo each other. Both get all waiting inputs at once, and must work entry by
        entry.
    keeps_used : bool
        Those whose turn is past travel on too.

    Examples
    --------
    >>> lifted = exactnn.constructions.Carry(lambda x: x + 1, lambda x: x - 1)  # for inputs from −1 on
    >>> sums = exactnn.constructions.Family(block=lambda s, x: (s + x).apply("relu"), carry=lifted)
    >>> sums(2)([1, 2, -1])
    (Fraction(2, 1),)
    """

    pack: Part
    unpack: Part
    keeps_used: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    """The networks exit(block(… block(entry(x)))), for every number of blocks.

    Attributes
    ----------
    entry, block, exit : Part
        Functions of signals that return one or several: the state. By naming them, each also gets the family's
        parameters, and `k`, the number of blocks so far, its own included. It can calculate with these, and
        cannot compare them.
    inputs, name
        Of each member.
    carry : Carry | None
        With one, n blocks make a network of n + 1 inputs. The entry reads the first, and each block gets the
        next as its last signal. A parameter may then be a list, with a value for each input.

    Examples
    --------
    >>> tents = exactnn.constructions.Family(block=lambda x: 1 - abs(2 * x - 1))
    >>> exactnn.pieces(tents(5), (0, 1)).count
    32
    """

    block: Part
    entry: Part = _unchanged
    exit: Part = _unchanged
    inputs: int = 1
    carry: Carry | None = None
    name: str = "family"

    def __call__(self, blocks: int | Expr, **parameters: object) -> Network:
        """The member with so many blocks."""
        count = _count(blocks)
        x = Signal.input(self.inputs if not self.carry else 1 if is_unknown(count) else count + 1)
        return Network(x, self.of(x, count, **parameters))

    def of(self, x: Signal, blocks: int | Expr, **parameters: object) -> Signal:
        """That member applied to a signal, as part of a larger network."""
        count, values = _count(blocks), {name: _opaque(name, value) for name, value in parameters.items()}
        if is_unknown(count):
            return x.apply(Repeat(self, count.formula, self._for_any_input(values, count)))
        if self.carry:
            return self._reading(x, count, values, self.carry)
        state = run(self.entry, [x], 0, values)
        for k in range(1, count + 1):
            state = same_shape(state, run(self.block, state, k, values))
        return Signal.concatenate(run(self.exit, state, count, values))

    def _for_any_input(self, values: Parameters, count: Opaque) -> Parameters:
        for name, value in values.items():
            if isinstance(value, Each) and not self.carry:
                raise InputError(f"Only a family with `carry=` takes a list for {name}; give one value.")
            if isinstance(value, list) or (isinstance(value, Each) and value.length - 1 != count.formula):
                raise InputError(f"The list {name} may lack a value for some input; give one for each.")
        return {name: Opaque(v.entry) if isinstance(v, Each) else v for name, v in values.items()}

    def _reading(self, x: Signal, count: int, values: Parameters, carry: Carry) -> Signal:
        if {len(x), *(len(v) for v in values.values() if isinstance(v, list))} != {count + 1}:
            raise InputError(f"{count} blocks read {count + 1} inputs; give as many, and lists as long.")
        state: list[Signal] = []
        shared = {name: value for name, value in values.items() if not isinstance(value, list)}
        for k in range(count + 1):
            own = {name: value[k] if isinstance(value, list) else value for name, value in values.items()}
            signals = [*state, x[k if carry.keeps_used else 0]]
            part, sizes = traced(self.block if k else self.entry, [*map(len, signals)], k, own)
            x = NOTHING if k == count else x if carry.keeps_used else x[1:]
            travels = len(x) and any(node.operation == relu for node in part.nodes)
            packed = run(carry.pack, [x], None, shared) if travels else []
            result, arrived = carrying(part, Signal.concatenate(signals), Signal.concatenate(packed))
            state = same_shape(state, split(result, *sizes)) if k else split(result, *sizes)
            [x] = run(carry.unpack, split(arrived, *map(len, packed)), None, shared) if travels else [x]
        return Signal.concatenate(run(self.exit, state, count, shared))


@dataclass(frozen=True, eq=False)
class Repeat(Placeholder):
    """A member of a family with an unknown number of blocks."""

    family: Family
    count: Any
    parameters: Parameters

    def parts(self, inputs: int, k: Any) -> tuple[Network, Network, Network, list[int]]:
        """The entry, the k-th block and the exit after it, and the sizes of the signals between them."""
        entry, sizes = traced(self.family.entry, [inputs], 0, self.parameters)
        block, after = traced(self.family.block, sizes + [1] * bool(self.family.carry), k, self.parameters)
        same_shape([range(size) for size in sizes], [range(size) for size in after])
        return entry, block, traced(self.family.exit, sizes, k, self.parameters)[0], sizes

    def units(self, arguments: int) -> int:
        return self.parts(arguments, self.count)[2].outputs


@dataclass(frozen=True, eq=False)
class Parallel(Placeholder):
    """An unknown number of units side by side. Its one value stands for any of theirs."""

    unit: Part
    last: Any
    parameters: Parameters


def side_by_side(unit: Part, x: Signal, last: Any, **parameters: Any) -> Signal:
    """The unit with k = 0, …, last, on each entry of x in turn. It must work entry by entry."""
    values = {name: _opaque(name, value) for name, value in parameters.items()}
    if is_unknown(last):
        if len(x) > 1:
            raise UnsupportedError("An unknown number of units side by side can read only one input.")
        return x.apply(Parallel(unit, last.formula, values))
    indices = np.array([*map(Fraction, range(last + 1))] * len(x))
    [outputs] = run(unit, [x[np.repeat(np.arange(len(x)), last + 1)]], indices, values)
    return outputs


def run(part: Part, signals: Sequence[Signal], k: Any, parameters: Parameters) -> list[Signal]:
    offered = {**parameters} if k is None else {**parameters, "k": Opaque(k)}
    named = {name: offered[name] for name in _names(part)[len(signals) :] if name in offered}
    if len(signals) + len(named) != len(_names(part)) and part is not _unchanged:
        raise InputError(
            f"A part of a family takes ({', '.join(_names(part))}), and there are {len(signals)} signals; "
            f"let it take those, and then any of: {', '.join(offered)}."
        )
    returned = part(*signals, **named)
    state: list[Any] = [*returned] if isinstance(returned, tuple | list) else [returned]
    if not state or not all(isinstance(signal, Signal) for signal in state):
        raise InputError("A part of a family must return signals; for a number, give Signal.constant(1).")
    return [Signal.constant(1) * signal if isinstance(signal, Opaque) else signal for signal in state]


def traced(part: Part, sizes: list[int], k: Any, parameters: Parameters) -> tuple[Network, list[int]]:
    """The part as a network of its own, and the sizes of the signals that it returns."""
    x = Signal.input(sum(sizes))
    state = run(part, split(x, *sizes), k, parameters)
    return Network(x, Signal.concatenate(state)), [*map(len, state)]


def same_shape(before: Sequence[Any], after: list[Any]) -> list[Any]:
    if [*map(len, before)] != [*map(len, after)]:
        raise InputError(
            f"A block turns signals of sizes {[*map(len, before)]} into {[*map(len, after)]}; keep the sizes."
        )
    return after


@cache
def _names(part: Part) -> list[str]:
    return list(inspect.signature(part).parameters)


def _count(blocks: Any) -> Any:
    if isinstance(blocks, Opaque) and not is_unknown(blocks) and blocks.hidden.denominator == 1:
        blocks = int(blocks.hidden)
    return integer("blocks", blocks, 0, MAX_DEPTH)


def _opaque(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_opaque(name, entry) for entry in value]
    return value if isinstance(value, Opaque | Each) else Opaque(number(name, value))
