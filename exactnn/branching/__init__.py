"""Branch and bound with linear relaxations, for domains with too many vertices to list cells."""

from exactnn.branching.branch_and_bound import Decision, Rival, decide, maximise, point_in
from exactnn.branching.contradictions import contradiction
from exactnn.branching.proof import Proof
from exactnn.branching.root_bounds import unit_bounds

__all__ = ["Decision", "Proof", "Rival", "contradiction", "decide", "maximise", "point_in", "unit_bounds"]
