"""Where to split: at the unit or input whose looseness costs the bound most, directly or through later bounds."""

import math
from typing import NamedTuple

import numpy as np

from exactnn.branching.tree.node_bounds import NodeBounds, worth
from exactnn.branching.tree.nodes import History, Node, Problem
from exactnn.numbers.matrix import Floats, Indices

_NARROWEST = 2.0**-30  # interval that is still split, as a share of its ends
_CROWD, _FINEST = 2, 2.0**-10  # unstable ReLUs for each input, and its share left, from which it is split
_FEW_INPUTS = 8  # beyond which the hyperplane of a unit narrows the other units more than that of an input
_CURVED = 0.75  # share of its gap that a curved unit loses in a split
_ALWAYS_TIGHTENED = 20_000_000  # units² · variables, up to which tightening costs a node little more
_INDIRECT = 5  # it always pays where splits gain so many times more through later bounds than directly
_UNITS_PER_NODE = 10  # tightening so many costs about as much as a whole node without it
_FEW_UNITS, _MOST = (
    8,
    0.9,
)  # culprits are at most one unit in so many, and have at most that share of the costs
_FAIR_SHARE = 0.2  # of the recent gains, from which it pays
_MEMORY, _LONG_MEMORY = 0.7, 0.9  # the weight of earlier gains, beside the latest


class Scores(NamedTuple):
    """For each node and alternative."""

    splits: (
        Floats  # what a split is expected to gain, for each free input that may be split and then each unit
    )
    losses: Floats  # what the upper line of each unit adds to the bound
    weights: Floats  # what a unit's gap costs directly


def scores_of(batch: NodeBounds) -> Scores:
    """One backward sweep gives the derivative of the bound by each gap, as in DeepSplit's indirect effect."""
    folded, ranges, is_relu, gaps = batch.folded, batch.ranges, batch.search.is_relu, batch.gaps()
    own = np.nan_to_num(batch.weights[..., folded.first :], posinf=0, neginf=0)
    direct = np.where(is_relu, worth(own), np.abs(own) / 2)
    weights, losses = direct.copy(), np.where(is_relu, np.maximum(own, 0), direct) * gaps
    inputs = np.zeros((*own.shape[:2], len(folded.free) * batch.search.splits_inputs))
    doubted = _towards_empty(batch) * np.maximum(batch.reached.value - losses.sum(axis=-1), 0)[..., None]
    for block, targets, is_real, of_units, of_inputs in reversed(batch.influences):
        (lower, upper), places = ranges.ends(block), block.places
        if is_relu[places.start]:  # the gap −l·u/(u − l) changes with u by (l/(u − l))², and likewise with l
            rates = np.concatenate([lower, upper], axis=-1) / np.tile(upper - lower, 2)
            rates = rates**2 * np.tile(gaps[..., places] > 0, 2)
        else:
            rates = np.tile(np.where(_is_wide(lower, upper), 2 * gaps[..., places] / (upper - lower), 0), 2)
        order = np.where(targets < 0, lower.shape[-1] + ~targets, targets)[:, None]
        sides, own_doubt = batch.sides[..., places], doubted[..., places]
        far_ends = np.concatenate([own_doubt * (sides > 0), own_doubt * (sides < 0)], axis=-1)
        costs = np.nan_to_num(np.tile(weights[..., places], 2) * rates) + far_ends
        costs = np.take_along_axis(costs, order, -1) * is_real[:, None]
        costs = np.nan_to_num(costs).astype(np.float32)
        weights[..., : places.start] += costs @ of_units
        if of_inputs is not None:
            inputs += costs @ of_inputs
    if inputs.size:
        low, high = np.stack([node.box for node in batch.nodes], axis=1)[:, :, None]
        inputs *= (high - low) / 4 * min(1, _FEW_INPUTS / len(folded.free)) * _is_wide(low, high)
        if not batch.case.layers.is_curved:  # only splits of units end at a tie
            is_crowded = (gaps > 0).sum(axis=-1, keepdims=True) > _CROWD * (1 + len(folded.free))
            inputs *= is_crowded & (high - low > _FINEST * np.diff(folded.box[:, folded.free], axis=0))
    units = weights * gaps * np.where(is_relu, 1, _CURVED * _is_wide(ranges.lower, ranges.upper))
    return Scores(np.nan_to_num(np.concatenate([inputs, units], axis=-1), posinf=0), losses, direct)


def _towards_empty(batch: NodeBounds) -> Floats:
    """A node also closes if the far end of a split unit reaches 0. The share of that which each unit of length makes.

    The units that have come nearest count most.
    """
    lengths = np.abs(batch.ranges.lower + batch.ranges.upper)
    nearness = np.where(batch.sides != 0, np.diff(batch.folded.bounds, axis=0) / lengths, 0) ** 4
    return np.nan_to_num(nearness / nearness.sum(axis=-1, keepdims=True) / lengths, posinf=0)


class Costs(NamedTuple):
    """Sums over open alternatives."""

    gaps: Floats  # for each unit, weight times gap where the weight is positive, and where it is negative
    ceilings: float


def costs_of(batch: NodeBounds, earlier: Costs) -> Costs:
    is_open = ~(batch.ceilings < 0)
    own = (batch.weights[..., batch.folded.first :] * batch.gaps())[is_open]
    sums = np.maximum([own, -own], 0).sum(axis=1)
    return Costs(earlier.gaps + sums, earlier.ceilings + batch.ceilings[is_open].sum())


@np.errstate(all="ignore")
def culprits(gaps: Floats, ceilings: float) -> Indices:
    """The few units that cost most, if closing their gaps might close the claim."""
    order = np.argsort(-(sizes := gaps.sum(axis=0)))[: np.count_nonzero(gaps.any(axis=0)) // _FEW_UNITS]
    order = order[np.cumsum(sizes[order]) < _MOST * sizes.sum()]
    return order if gaps[0, order].sum() > ceilings else order[:0]


class Gains(NamedTuple):
    """For one alternative of a node that has been tightened."""

    tightened: float  # what that has gained
    split: float  # what the best split gains directly
    levels: float  # how many splits would close it without more tightening
    indirect: float  # all that splits gain, over what they gain directly


def levels_of(batch: NodeBounds, scores: Scores) -> Floats:
    """About how many levels of splits would close each alternative, without more tightening."""
    sums = np.cumsum(-np.sort(-scores.losses), axis=-1)
    return 2.0 + (sums < batch.reached.value[..., None]).sum(axis=-1)


def gains_of(batch: NodeBounds, scores: Scores, earlier_gaps: Floats) -> list[list[list[float]]]:
    tightened, losses = np.vecdot(scores.weights, earlier_gaps - batch.gaps()), scores.losses
    indirect = scores.splits.sum(axis=-1) / losses.sum(axis=-1)
    return np.stack([tightened, losses.max(axis=-1), levels_of(batch, scores), indirect], -1).tolist()


def tightening_pays(search: Problem, node: Node, latest: Gains) -> tuple[bool, History]:
    """For its children; and what they remember. There is no way back, so a high ratio is long remembered."""
    (tightened, split, levels, indirect), past = latest, node.history
    if node.starts is None:  # the root has no split to gain from, so guess that it would halve the levels
        history = History(indirect=indirect)
        saves = indirect >= _INDIRECT / 2 or levels / 2 >= math.log2(len(node.sides) / _UNITS_PER_NODE)
    else:
        tightened, split = _MEMORY * past.tightened + tightened, _MEMORY * past.split + split
        history = History(tightened, split, max(indirect, _LONG_MEMORY * past.indirect))
        saves = tightened >= _FAIR_SHARE * (tightened + split)
    is_needed = search.splits_inputs or search.case.layers.is_curved  # such splits act through it alone
    return is_needed or search.work <= _ALWAYS_TIGHTENED or saves or not history.indirect < _INDIRECT, history


def _is_wide(low: Floats, high: Floats) -> Floats:
    return high - low > _NARROWEST * (np.abs(low) + np.abs(high)) + 2.0**-100
