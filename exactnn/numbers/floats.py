"""Arrays, and the constants with which bounds computed in doubles stay bounds.

docs/internals/filter.md derives them.
"""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
ROUNDOFF = 2.0**-52  # twice the relative error of one operation
SAFETY = 1 + 2.0**-28  # covers the rounding in a radius itself, for sums of up to 2^22 terms
TINY = 2.0**-900  # covers all underflow
SMALLEST = 2.0**-1022  # below it, rounding a weight has no bounded relative error


def chunks(count: int, size: int) -> list[slice]:
    """So many rows, at most `size` at a time but at least one, which limits the memory of work on arrays."""
    return [slice(start, start + max(1, size)) for start in range(0, count, max(1, size))]
