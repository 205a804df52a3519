"""A network as head ∘ linear prefix, where the linear prefix is as much of it as is piecewise linear."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import cycle
from operator import add
from typing import TypeGuard

from flint import fmpq_mpoly

from exactnn.expressions.formula import NotPolynomial, product
from exactnn.network import activations
from exactnn.network.duplicate_units import without_duplicate_layers
from exactnn.network.graph import INPUT, OUTPUT, Network
from exactnn.network.operations import Activation, Operation, Product
from exactnn.network.signal import Signal
from exactnn.numbers.floats import Array
from exactnn.piecewise.piecewise import Piecewise


def split_at_linear_prefix(network: Network) -> tuple[Network | None, Network]:
    """The linear prefix's outputs are what the piecewise-linear layers add to the arguments of the other layers."""
    if network.is_piecewise_linear:
        return None, network
    network = _with_clips(without_duplicate_layers(network))  # balls would not cancel f − f
    x = Signal.input(network.inputs)
    linear, blocks = {INPUT: x}, {}
    for node in network.nodes:
        shares = [linear[parent].affine(w) for parent, w in node.weights.items() if parent in linear]
        total = reduce(add, shares, Signal({}, node.bias))
        if len(shares) == len(node.weights) and node.operation and node.operation.is_piecewise_linear:
            linear[node.name] = total.apply(node.operation, node.name)
        else:
            blocks[node.name] = total
    fed = [block for block in blocks.values() if block.weights]
    h, start = Signal.input(sum(map(len, fed))), 0
    signals: dict[str, Signal] = {}
    for node in (node for node in network.nodes if node.name in blocks):
        total = blocks[node.name]
        if total.weights:
            total, start = h[start : start + len(total)], start + len(total)
        total = reduce(add, (signals[p].affine(w) for p, w in node.weights.items() if p in signals), total)
        signals[node.name] = total.apply(node.operation, node.name) if node.operation else total
    return Network(h, signals[OUTPUT]), Network(x, Signal.concatenate(fed))


def polynomial_outputs(head: Network, arguments: Sequence[fmpq_mpoly]) -> list[fmpq_mpoly]:
    """Raises NotPolynomial unless all layers are products and polynomial units."""
    zero = arguments[0].context().constant(0)

    def operate(operation: Operation, totals: Array) -> list[fmpq_mpoly]:
        values = [zero + total for total in totals]
        if isinstance(operation, Product):
            return list(map(product, values, values[len(values) // 2 :]))
        if not isinstance(operation, Activation):
            raise NotPolynomial
        return [
            _polynomial_unit(function, value) for function, value in zip(cycle(operation.functions), values)
        ]

    return [zero + output for output in head.propagate(arguments, operate)]


def _polynomial_unit(function: object, value: fmpq_mpoly) -> fmpq_mpoly:
    if not _is_spline(function) or function.breakpoints:
        raise NotPolynomial
    coefficients = function.pieces[0].top.coeffs()
    return reduce(lambda total, c: product(total, value) + c, reversed(coefficients), 0 * value)


def _is_spline(function: object) -> TypeGuard[Piecewise]:
    return (
        isinstance(function, Piecewise)
        and all(piece.is_defined and piece.is_polynomial for piece in function.pieces)
        and all(isinstance(x, Fraction) for x in function.breakpoints)
        and None not in function.values
        and function.is_continuous
    )


def _with_clips(network: Network) -> Network:
    """A spline such as ReLU² is a sum of polynomials in clipped arguments. The clips can join the linear prefix."""
    x = Signal.input(network.inputs)

    def apply(signal: Signal, operation: Operation, name: str) -> Signal:
        functions = operation.functions if isinstance(operation, Activation) else ()
        spline = functions[0] if len(functions) == 1 and _is_spline(functions[0]) else None
        is_curved = spline is not None and spline.breakpoints and not spline.is_linear
        if not (spline and is_curved and Network(x, signal).is_piecewise_linear):
            return signal.apply(operation, name)
        terms = []
        for low, high, piece in spline.spans():
            clip = activations.clip(*(None if abs(end) == math.inf else end for end in (low, high)))
            gain = Piecewise.of(piece) - (0 if low == -math.inf else piece(low))
            terms.append(signal.apply(clip, name).apply(activations.piecewise(gain, operation.kind), name))
        return reduce(add, terms)

    return Network(x, network.of(x, apply))
