"""Targets as pictures need them: their values at many points, and their names."""

import math
from contextlib import suppress
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from flint import arb
from sympy import Expr

from exactnn.analysis.approximation.result import target_text
from exactnn.expressions.evaluator import compile_expression
from exactnn.network.graph import Network
from exactnn.numbers.balls import Undefined, precision
from exactnn.numbers.floats import Array
from exactnn.piecewise.piecewise import Piecewise
from exactnn.plotting.canvas import literal
from exactnn.plotting.views import View
from exactnn.runtime.job import Job

BITS = 256  # enough for the cancellation in a difference quotient with a tiny step
INSET = 1e-4  # of the space between samples: how far they keep from where the network may jump

_ROUNDING = 2.0**-50

Target: TypeAlias = Network | Piecewise | Expr


def target_values(target: Expr | Piecewise, view: View, coordinates: Array, job: Job) -> Array:
    """At points of the picture; NaN where it is undefined."""
    values = np.full(len(coordinates), math.nan)
    if isinstance(target, Piecewise):
        for index, x in enumerate(view.inputs(coordinates, [0])[:, 0].tolist()):
            job.check_time()
            if math.isfinite(x) and (value := target.at(Fraction(x))) is not None:
                values[index] = float(value)
        return values
    symbols = list(target.free_symbols)
    formula = compile_expression(target, symbols)
    with precision(BITS):
        for index, point in enumerate(view.inputs(coordinates, [int(s.name[1:]) for s in symbols]).tolist()):
            job.check_time()
            with suppress(Undefined):
                values[index] = float(formula([arb(x) for x in point]))
    return values


def difference(values: Array, targets: Array) -> Array:
    """What is only the rounding of the two is left out, so that it is not drawn as an error."""
    errors = values - targets
    return np.where(np.abs(errors) <= _ROUNDING * np.nanmax(np.abs(values), initial=0), 0, errors)


def target_name(target: Target, inputs: int) -> str:
    if isinstance(target, Network):
        return literal(target.path.name, 36) if target.path else "the other network"
    if isinstance(target, Piecewise):
        return "the target"
    return literal(target_text(target, inputs).replace("**", "^"), 36)
