"""The size of a network, as approximation theory counts it."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from exactnn.errors import LimitError
from exactnn.network.graph import OUTPUT, Network, require_network
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.text import counted
from exactnn.results import attribute_table

_WRITTEN = 2_000_000  # multiplications, up to which a product or a sum is written out to count its weights
_BY_PARTS = "A product or sum of maps is too large to write out, so the weights of its parts are counted."


@dataclass(frozen=True, repr=False)
class Info:
    """The size of a network, as `info` gives it.

    Attributes
    ----------
    inputs, outputs : int
        How many of each.
    depth : int
        The affine maps on the longest path.
    width, neurons : int
        The units of the widest hidden layer, and of all of them.
    connectivity : int
        The nonzero weights, without biases. A convolution counts as its written-out matrix.
    notes : tuple[str, ...]
        Those of the network.

    Examples
    --------
    >>> exactnn.info(exactnn.constructions.square(3)).size
    (4, 3, 9)
    """

    inputs: int
    outputs: int
    depth: int
    width: int
    neurons: int
    connectivity: int
    notes: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int, int]:
        """(depth, width, neurons)."""
        return self.depth, self.width, self.neurons

    def to_json(self) -> dict[str, Any]:
        """The attributes by name."""
        return asdict(self) | {"notes": list(self.notes)}

    def text(self, exact: bool = False) -> str:
        """As the command prints it."""
        neurons, weights = counted(self.neurons, "neuron"), counted(self.connectivity, "nonzero weight")
        sentence = (
            f"A network from R^{self.inputs} to R^{self.outputs} of depth {self.depth:,} and width "
            f"{self.width:,}, with {neurons} and {weights}."
        )
        return "\n".join([sentence, *self.notes])

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return attribute_table(self, self.text())


def hidden_widths(network: Network) -> list[int]:
    """Units per hidden layer. Nodes equally far from the input form one layer."""
    widths: Counter[int] = Counter()
    for node in network.nodes[:-1]:
        widths[network.levels[node.name]] += node.size
    return [widths[level] for level in sorted(widths)]


def info(network: Network) -> Info:
    """The size of a network, as approximation theory counts it.

    Parameters
    ----------
    network : Network
        Read a file with `load` first.

    Examples
    --------
    >>> exactnn.info(exactnn.constructions.sawtooth(2))
    A network from R^1 to R^1 of depth 3 and width 3, with 6 neurons and 15 nonzero weights.
    """
    require_network(network)
    widths = hidden_widths(network)
    counts = [_nonzeros(weights) for node in network.nodes for weights in node.weights.values()]
    connectivity = sum(count for count, _ in counts)
    notes = network.notes if all(is_whole for _, is_whole in counts) else (*network.notes, _BY_PARTS)
    depth, width = network.levels[OUTPUT], max(widths, default=0)
    return Info(network.inputs, network.outputs, depth, width, sum(widths), connectivity, notes)


def _nonzeros(weights: Matrix) -> tuple[int, bool]:
    """And whether they are those of the whole matrix."""
    if len(weights.parts) == 1 or weights.cost <= _WRITTEN:
        with suppress(LimitError):
            return weights.nonzeros, True
    return sum(part.nonzeros for part in weights.parts), False
