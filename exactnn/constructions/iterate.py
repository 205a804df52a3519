"""`iterate`: a closed loop, unrolled."""

from __future__ import annotations

from numbers import Integral

from exactnn.errors import InputError, LimitError
from exactnn.formats.files import PathLike
from exactnn.formats.models.loading import load
from exactnn.network.activations import piecewise
from exactnn.network.algebra import compose
from exactnn.network.graph import INPUT, Network
from exactnn.network.signal import Signal
from exactnn.piecewise.piecewise import Piecewise

MAX_STEPS = 10_000


def iterate(network: Network | PathLike, steps: int) -> Network:
    """The network x ↦ f(f(… f(x))), in which f is applied `steps` times: the state of a closed loop by then.

    Parameters
    ----------
    network : Network | PathLike
        One step, with as many outputs as inputs; or its file.
    steps : int
        From 1 to 10,000.

    Examples
    --------
    >>> halved = exactnn.dense([([["1/2"]], None)])
    >>> exactnn.iterate(halved, 10)(1)
    (Fraction(1, 1024),)
    """
    step = load(network)
    if not isinstance(steps, Integral) or steps < 1:
        raise InputError(f"The number of steps is {steps!r}; give a whole number, 1 or more.")
    if steps > MAX_STEPS:
        raise LimitError(f"{steps:,} steps are past the limit of {MAX_STEPS:,}; take fewer.")
    if step.inputs != step.outputs:
        raise InputError(
            f"A network with {step.inputs} inputs and {step.outputs} outputs cannot be iterated; "
            "give one whole step, from a state to the next."
        )
    if steps == 1:
        return step
    return compose(step, *[_holding(step)] * (steps - 1)).annotated(
        f"The network is applied {steps:,} times."
    )


def _holding(step: Network) -> Network:
    """Where the state bypasses the units, it gets identity units of its own.

    Affine maps merge, so otherwise each step would read the units of all steps before it.
    """
    if len(step.nodes) == 1 or INPUT not in step.nodes[-1].weights:
        return step
    x = Signal.input(step.inputs)
    return Network(x, step.of(x).apply(piecewise(Piecewise.identity(), "identity"), "state"), step.notes)
