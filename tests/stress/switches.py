"""Every threshold that chooses between methods, with a value that sends small networks the other way.

This is the only place where the stress test reaches into the package. A name that is gone is an error.
"""

import os
from contextlib import ExitStack, contextmanager
from unittest import mock

RACING = {"engine.search.suitability.FEW_INPUTS": 0, "engine.search.suitability.FEW_UNBOUNDED": 0}
BRANCHING = RACING | {"verification.decision._MAX_RACES": 0}
RESTRICTING = {"engine.lowering.restrictor._LARGE": 0, "engine.lowering.restrictor._LEAST_OPEN": 1}
UNPACKED = {"engine.lowering.plan._MAX_WRITTEN": -1}

# Name: (the share of the switched seeds that take it, {constant within exactnn: value}).
SWITCHES = {
    "branch and bound": (0.08, BRANCHING),
    "branching with splits before programs": (0.04, BRANCHING | {"branching.tree.nodes._SMALL_PROGRAM": 0}),
    "branching without tightening": (
        0.04,
        BRANCHING
        | {"branching.root_bounds._TIGHTENING_WORK": -1, "branching.tree.nodes._TIGHTENED_WORK": -1},
    ),
    "branching that gives up tightening": (
        0.04,
        BRANCHING
        | {
            "branching.tree.splits._ALWAYS_TIGHTENED": 0,
            "branching.tree.splits._UNITS_PER_NODE": 0.01,
            "branching.tree.nodes._SPLIT_INPUTS": 0,
        },
    ),
    "branching on unfolded layers": (
        0.04,
        BRANCHING
        | {
            "branching.back_substitution._ALWAYS_DENSE": 0,
            "branching.back_substitution._SPARSE_BELOW": 2,
            "branching.branch_and_bound._LARGE": 0,
            "branching.folded_network._MAX_TABLE": 0,
            "checker.linear.folding.MAX_TABLE": 0,
        },
    ),
    "branching one by one": (
        0.04,
        BRANCHING
        | {
            "branching.root_bounds.BATCH_ENTRIES": 1,
            "branching.branch_and_bound.MAX_JOINT": 0,
            "branching.tree.scheduler._LARGEST_BATCH": 1,
            "branching.tree.scheduler._WIDE_FRONT": 0,
            "checker.linear.duality._BATCH": 1,
        },
    ),
    "cases joined": (
        0.08,
        {
            "verification.joined_cases.MANY_CASES": 2,
            "branching.constraint_rows.MAX_JOINT": 1,
            "branching.tree.sorting._FEW": 1,
        },
    ),
    "a race with a head start": (0.08, RACING | {"verification.decision._NO_HEAD_START": 0}),
    "slopes by intervals alone": (0.3, {"analysis.lipschitz.branches._REFINED_WORK": 0}),
    "slopes depth first, with few programs": (
        0.3,
        {"analysis.lipschitz.branches._FRONT_BYTES": 0, "analysis.lipschitz.branches._SMALL_PROGRAM": 0},
    ),
    "ties of slopes in rationals": (0.5, {"analysis.lipschitz.branches._FEW_OPEN": 0}),
    "no guesses at slopes": (0.5, {"analysis.lipschitz.branches._SAMPLINGS": (0, 0)}),
    "regions listed as for a long loop": (0.1, {"analysis.extrema.long_loops.DEEP": 0}),
    "no contradictions": (0.2, {"branching.contradictions.MAX_ROWS": 0}),
    "ties without rounding": (0.3, {"engine.search.ties._SHORT": 0}),
    "conditions moved into the domain": (0.2, {"geometry.unions.FEW_ALTERNATIVES": 1}),
    "no attack": (0.7, {"verification.decision._FIRST_ROUNDS": 0}),
    "twins merged": (0.5, {"analysis.regions.regions._FEW_UNITS": 0}),
    "maps in limbs": (
        0.3,
        {"engine.lowering.exact_maps._MANY_FOR_LIMBS": 1, "engine.lowering.limb_maps._SHORT_BITS": -1},
    ),
    "volumes enclosed": (0.5, {"verification.preimage.preimage._EXACT_BITS": 0}),
    "searched as if large": (0.5, {"engine.search.rewriting._FEW_UNITS": 0}),
    "chains": (0.5, {"analysis.regions.bottlenecks._WORTH_IT": 1}),
    "zeros by residues": (0.15, {"engine.enumeration.driver._ZEROS_BEFORE_RESIDUES": 0}),
    "zeros one by one": (0.15, {"engine.lowering.plan._MAX_RESIDUES": 0}),
    "no spare primes": (0.15, {"engine.enumeration.driver._FEW_RESIDUES": 0}),
    "restrictions to cells": (0.2, RESTRICTING),
    "restrictions that give up": (0.1, RESTRICTING | {"engine.lowering.restrictor._CREDIT": -(2**30)}),
    "equal constants": (0.5, {"engine.lowering.plan._FEW_MAXIMA": 0}),
    "restrictions alone": (0.1, UNPACKED),
    "small restrictions": (
        0.3,
        {"engine.lowering.restrictor._ROWS": 8, "engine.lowering.restrictor._MORE_ROWS": 4},
    ),
    "restrictions in doubled precision": (0.3, {"engine.lowering.restrictor._COARSE": 0}),
    "no refined vertices": (0.15, {"engine.enumeration.memory._MAX_REFINED": 0}),
    "small zonotopes": (0.15, {"engine.enumeration.memory._MAX_TABLE": 0}),
    "maps in machine integers": (0.3, {"engine.lowering.exact_maps._MANY": 2}),
    "dense integer products": (
        0.2,
        {
            "numbers.integers._DENSE_FROM": 0,
            "network.graph._MANY": 0,
        },
    ),
    "whole layers at once": (
        0.2,
        {
            "network.graph._MANY": 0,
            "network.duplicate_units._LARGE": 0,
            "numbers.matrix._MANY": 0,
            "numbers.matrix._FULL_ROWS": 0,
            "numbers.matrix._LONG": 1,
            "checker.points._MANY": 0,
            "checker.rewriting._LARGE": 0,
        },
    ),
    "maps told apart by residues": (0.3, {"engine.enumeration.linear_regions._FEW": 0}),
    "congruent cells": (0.5, {"engine.search.congruence._FEW": 0}),
    "no screen for errors": (
        0.2,
        {"engine.search.error_filter._MAX_JETS": 0},
    ),
    "a screen for errors on a line": (0.7, {"analysis.approximation.line_errors._FEW_CELLS": 0}),
    "integrals cell by cell": (0.3, {"analysis.approximation.integral_norms._MAX_MOMENTS": -1}),
    "no control values": (0.2, {"analysis.approximation.maximisation._MAX_CONTROLLED": 0}),
    "sweeps": (
        0.3,
        {"engine.lines.segments._WIDE": 0, "engine.lines.layers._HEAVY": 0, "engine.lines.layers._SHORT": 0},
    ),
    "polylines": (0.3, {"engine.lines.polylines._NARROWEST": 0}),
    "small batches": (
        0.08,
        {
            "engine.enumeration.cells._FIRST_BATCH": 1,
            "engine.enumeration.cells._BATCH_BYTES": 0,
            "engine.search.best_first._FEW": 0,
            "engine.search.maxima._MAX_WAITING": 0,
            "engine.enumeration.linear_regions._CHUNK": 2,
            "engine.search.float_filter._MAX_HELD": 0,
            "analysis.lipschitz.listing._EXACT_AT_ONCE": 1,
        },
    ),
    "short slices": (0.04, {"engine.enumeration.driver._WORK": 8, "parallel.reduction._FIRST_SLICE": 1e-4}),
}
UNCOMPILED, UNCOMPILED_SHARE = "uncompiled kernel", 0.02


def random_switches(r):
    shares = {name: share for name, (share, _) in SWITCHES.items()} | {UNCOMPILED: UNCOMPILED_SHARE}
    return [] if r.random() < 0.3 else [name for name, share in shares.items() if r.random() < share]


@contextmanager
def switched(names):
    with ExitStack() as stack:
        stack.enter_context(
            mock.patch.dict(os.environ, EXACTNN_COMPILE="never" if UNCOMPILED in names else "always")
        )
        for name in set(names) - {UNCOMPILED}:
            for constant, value in SWITCHES[name][1].items():
                stack.enter_context(mock.patch(f"exactnn.{constant}", value))
        yield


def by_difference_bound():
    """A few boxes of the difference bound, and no time for the exact methods that take turns with it."""
    stack = ExitStack()
    turns = {"EXACT_SHARE": 0, "FIRST_TURN": 0.01, "is_within_reach": lambda *_: False}
    stack.enter_context(mock.patch.multiple("exactnn.analysis.difference.turns", **turns))
    stack.enter_context(
        mock.patch.multiple("exactnn.verification.deployment.floats", FIRST_TURN=0.005, SURE_TURNS=0)
    )
    stack.enter_context(mock.patch("exactnn.verification.deployment.violations._ROUNDS", 2))
    return stack


def by_cells():
    """Undoes the switches to branch and bound."""
    return mock.patch.multiple("exactnn.engine.search.suitability", FEW_INPUTS=7, FEW_UNBOUNDED=12)
