"""The axes of a part: its first parameters that vary independently. Volumes and derivatives are taken in them."""

from collections.abc import Iterable

from flint import fmpq, fmpz_mat

from ..cell import Cell, cell_of
from ..domain import Part
from ..words import variable_names


def frame(cell: Cell) -> dict[int, list[fmpq]]:
    """The axes of a cell, each with the direction in which only it varies."""
    echelon, scale, rank = fmpz_mat(cell.generators).rref()
    directions = ([fmpq(x, scale) for x in row[1:]] for row in echelon.tolist()[1:rank])
    return {[*map(bool, direction)].index(True): direction for direction in directions}


def free_parameters(part: Part) -> list[int]:
    """Those that its bounds do not fix, which are the coordinates of its cell."""
    return [k for k, (low, high) in enumerate(part.bounds()) if low is None or low != high]


def axes_of(part: Part) -> list[int]:
    cell, free = cell_of(part)[0], free_parameters(part)
    return [] if cell.is_empty else [free[axis] for axis in frame(cell)]


def axes_text(parts: Iterable[Part]) -> str:
    def of(part: Part) -> str:
        names = variable_names(part.dimension) if part.corners is None else "t{}".format
        axes = f"({', '.join(map(names, axes_of(part)))})"
        return axes if part.corners is None else f"the weights {axes} of the corners after the first"

    return " or ".join(sorted({of(part) for part in parts if not cell_of(part)[0].is_empty})) or "()"
