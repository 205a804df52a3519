"""Branch and bound with linear relaxations, for domains with too many vertices to list cells."""

from exactnn.engine.branching.proof import Proof
from exactnn.engine.branching.searches import Decision, decide, maximise, point_in

__all__ = ["Decision", "Proof", "decide", "maximise", "point_in"]
