"""Which class of a classifier wins, and where one does not win alone."""

from fractions import Fraction

from exactnn.branching.curves.enclosed_outputs import enclosed_outputs
from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.models.scikit import MULTILABEL
from exactnn.geometry.inequalities import Inequality
from exactnn.geometry.polytope import Point
from exactnn.network.graph import Network
from exactnn.network.logits import class_name
from exactnn.network.operations import Activation
from exactnn.verification.squashing import SIGMOID, scales


def class_names(network: Network) -> tuple[str, ...]:
    """A single output stands for two classes."""
    if MULTILABEL in network.notes:
        raise UnsupportedError('No one class wins in a multilabel classifier; write a claim like "y0 > 1/2".')
    return network.classes or tuple(map(str, range(max(2, network.outputs))))


def position(label: int | str, network: Network) -> int:
    names = class_names(network)
    if class_name(label) not in names:
        raise InputError(f"There is no class {label!r:.40}; give one of {', '.join(names):.200}.")
    return names.index(class_name(label))


def winners(logits: Network, point: Point) -> list[int]:
    """The positions of the classes with the highest score; with smooth units, as far as their lower bounds tell."""
    values = (
        logits(point) if logits.is_piecewise_linear else [low for low, _ in enclosed_outputs(logits, point)]
    )
    scores = [threshold(logits)] * (logits.outputs == 1) + list(values)
    best = max(scores)
    return [k for k, score in enumerate(scores) if score == best]


def defeats(network: Network, label: int) -> dict[int, Inequality]:
    """For each other class, that it scores at least as much as this one."""
    first, one = network.inputs, Fraction(1)
    if network.outputs == 1:
        sign = -one if label else one
        return {1 - label: Inequality(((first, sign),), -sign * threshold(network))}
    others = (k for k in range(network.outputs) if k != label)
    return {k: Inequality.of({first + k: one, first + label: -one}, Fraction()) for k in others}


def threshold(network: Network) -> Fraction:
    """Where a single output passes from the first class to the second."""
    *hidden, output = network.nodes
    last = [node.operation for node in hidden if node.name in output.weights]
    is_hard = any(isinstance(unit, Activation) and unit.name == "hard_sigmoid" for unit in last)
    factors = [value for weights in output.weights.values() for value in weights.values] if is_hard else []
    return Fraction((factors == [1] and not output.bias.nonzeros) or scales(network) == [SIGMOID], 2)
