"""The networks of approximation theory, for any parameters. See docs/reference/constructions.md.

The ReLU networks are strictly layered, as the theorems count them: no connection skips a layer.
"""

from exactnn.constructions.boxes import box, box_sum, bump, bump_sum, trapezoid
from exactnn.constructions.extremal import maxout_layer, zigzag
from exactnn.constructions.family import Carry, Family
from exactnn.constructions.layered import layer, layered_pair, layered_sum
from exactnn.constructions.maxima import max_of_five
from exactnn.constructions.opaque import Each
from exactnn.constructions.products import product, sawtooth, square
from exactnn.constructions.rationals import polynomial, rational, reciprocal
from exactnn.constructions.ridges import monomial, shallow_product
from exactnn.constructions.sparse_grids import sparse_grid, sparse_grid_nodes, sparse_grid_tail, surpluses
from exactnn.constructions.steps import bump_network, narrow, staircase, step_grid
from exactnn.constructions.taylor import partition, sobolev, sobolev_parameters

__all__ = [
    "Carry",
    "Each",
    "Family",
    "box",
    "box_sum",
    "bump",
    "bump_network",
    "bump_sum",
    "layer",
    "layered_pair",
    "layered_sum",
    "max_of_five",
    "maxout_layer",
    "monomial",
    "narrow",
    "partition",
    "polynomial",
    "product",
    "rational",
    "reciprocal",
    "sawtooth",
    "shallow_product",
    "sobolev",
    "sobolev_parameters",
    "sparse_grid",
    "sparse_grid_nodes",
    "sparse_grid_tail",
    "square",
    "staircase",
    "step_grid",
    "surpluses",
    "trapezoid",
    "zigzag",
]
