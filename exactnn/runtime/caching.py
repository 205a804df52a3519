"""`cached_property` without the lock that it has in Python 3.11.

All instances of a class share that lock. A process that is forked while another thread holds it waits for ever, and
so does a thread that takes its turn from the holder. At worst, two threads now compute the same value.
"""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        def __init__(self, function) -> None:
            super().__init__(function)
            self.lock = nullcontext()
