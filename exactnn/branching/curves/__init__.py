"""Units that are not piecewise linear, for branch and bound. docs/internals/curves.md derives the bounds."""

from exactnn.branching.curves.curve import TooClose, relaxation_of
from exactnn.branching.curves.enclosed_outputs import enclosed_outputs, holds_at
from exactnn.branching.curves.prepared import on_parameters, prepared

__all__ = ["TooClose", "enclosed_outputs", "holds_at", "on_parameters", "prepared", "relaxation_of"]
