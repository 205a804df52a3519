"""What a finished search leaves for the checker. docs/internals/format/linear.md specifies the steps.

A tuple is a step that the writer has yet to spell; a list is one that is spelled already.
"""

import base64
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactnn.numbers.rational import to_fraction
from exactnn.numbers.text import exact_text
from exactnn.parallel.reduction import bound_of, key_of

FOLDED = 2  # without opposite units either
ONLY, BELOW, ABOVE = range(3)  # the ways from a node to a child

Number = float | Fraction
Reason = tuple[dict[int, Number], dict[int, Number]]  # multipliers of rows, and of units
Step = Sequence[Any]
Path = tuple[int, ...]
Note = tuple[Path, Step]  # a step, and the node that takes it


class Leaf(NamedTuple):
    """Its path has a unit's variable where it is active, and the complement ~variable where it is not."""

    alternative: int
    path: Path
    reason: Reason


class Proof(NamedTuple):
    """Steps that bound the variables, and then a tree in pre-order for each alternative, or a `joint` one."""

    shared: list[Step]
    trees: list[list[Step]]
    merged: int = False  # whether the variables are those of the network without its twin units; or FOLDED
    units: Sequence[int] = ()  # those that a step means if it names none
    joint: bool = False
    folds: bool | None = None  # whether the search multiplied the stable units out


def trees_of(alternatives: int, leaves: Iterable[Leaf]) -> list[list[Step]]:
    trees: list[list[Step]] = [[] for _ in range(alternatives)]
    for alternative, path, reason in sorted(leaves, key=lambda leaf: leaf.path):
        # Inactive sorts first, so a leaf is the first below each of the inactive choices that end its path.
        start = max((depth + 1 for depth, choice in enumerate(path) if choice >= 0), default=0)
        trees[alternative] += [*(("split", ~choice, 0.0) for choice in path[start:]), ("close", reason)]
    return trees


def turn(way: int, subject: int, at: float = 0.0) -> Path:
    """What a child adds to the path of a joint tree. The subject is an alternative, or the variable to split."""
    return 3 * subject + way, key_of(at) if at else 0


def turns(path: Path) -> Iterator[tuple[int, int, float]]:
    return ((code % 3, code // 3, bound_of(key)) for code, key in zip(path[::2], path[1::2]))


def joint_tree(notes: Iterable[Note]) -> list[Step]:
    """A split is noted with its place as a double. A node that neither closes nor splits ends."""
    steps: dict[Path, list[Step]] = {}
    for path, note in notes:
        steps.setdefault(path, []).append(note)
    tree, pending = list[Step](), list[tuple[Path, Step | None]]([((), None)])
    while pending:
        path, step = pending.pop()
        match step:
            case None:
                own = steps.get(path, [])
                is_ended = own and own[-1][0] in ("split", "close", "empty")
                pending += [(path, step) for step in reversed(own if is_ended else [*own, ["end"]])]
            case ["split", variable, at]:
                tree.append(["split", variable, packed([at])])
                pending += [(path + turn(way, variable, at), None) for way in (ABOVE, BELOW)]
            case _:
                tree.append(step)
                pending += [(path + turn(ONLY, step[1]), None)] if step[0] == "only" else []
    return tree


def packed(numbers: Iterable[Number] | NDArray[Any]) -> Any:
    """As JSON, in the shortest form that is exact."""
    if not isinstance(numbers, np.ndarray) or numbers.dtype == object:
        values = list(numbers)
        if not values or not all(isinstance(value, float | np.floating) for value in values):
            return [exact_text(to_fraction(value)) for value in values]
        numbers = np.array(values, "<f8")
    if numbers.dtype != np.float32:
        with np.errstate(over="ignore"):
            singles = numbers.astype("<f4")
        numbers = singles if (singles == numbers).all() else numbers
    text = base64.b64encode(numbers.astype(f"<f{numbers.itemsize}", copy=False).tobytes()).decode()
    return {f"float{8 * numbers.itemsize}": text}


def packed_levels(levels: NDArray[np.uint8]) -> str:
    """Numbers from 0 to 15, two in a byte."""
    flat = np.append(levels, np.zeros(levels.size % 2, np.uint8))
    return base64.b64encode((flat[::2] | flat[1::2] << 4).tobytes()).decode()


def spelled_reason(reason: Reason) -> Step:
    rows, units = reason
    return [[*map(int, rows)], packed(rows.values()), [*map(int, units)], packed(units.values())]


def spelled_step(step: Step) -> Step:
    match step:
        case list():
            return step
        case "bound", variable, sign, value, reason:
            return ["bound", int(variable), 1 if sign > 0 else -1, packed([value]), spelled_reason(reason)]
        case "split", variable, at:
            return ["split", int(variable), packed([at])]
        case "leaf", name, *reasons:
            return ["leaf", name, *map(spelled_reason, reasons)]
    return ["close", spelled_reason(step[1])]
