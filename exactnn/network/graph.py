"""The network: an immutable networkx DAG whose nodes are layers and whose edges hold rational weights."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np
from flint import fmpq
from numpy.typing import ArrayLike, NDArray

from exactnn.errors import InputError, UnsupportedError
from exactnn.markup import html_table
from exactnn.network.operations import Operation
from exactnn.network.points import exact_outputs, flattened, takes_integers
from exactnn.network.signal import Layer, Signal
from exactnn.numbers.matrix import Matrix
from exactnn.numbers.rational import plain_number, to_fmpq, to_fraction
from exactnn.numbers.structured import Structured
from exactnn.runtime.caching import cached_property
from exactnn.typing import Numbers, RealLike, Table

if TYPE_CHECKING:
    import networkx as nx
    import sympy

    from exactnn.network.symbolic_matrix import SymbolicMatrix

INPUT, OUTPUT = "input", "output"
_MANY = 1000  # multiplications, from which points are evaluated in integers

Value = TypeVar("Value")
Tensors = tuple[tuple[str, tuple[int, ...]], ...]  # names and shapes, in the order of their values


class Node(NamedTuple):
    """A node after the input: operation(bias + Σ weights[parent] · parent). The output has no operation."""

    name: str
    weights: dict[str, Matrix]
    bias: Matrix
    operation: Operation | None
    size: int

    def argument(self, signals: dict[str, Signal]) -> Signal:
        """What its operation takes, given the signals of its parents."""
        return sum((signals[parent].affine(w) for parent, w in self.weights.items()), Signal({}, self.bias))


class Network:
    """A function given by layers with exact weights. It is immutable, and calling it evaluates exactly.

    `dense` and `load` make the usual ones. Networks can be added, subtracted and scaled, and `f[0]` picks outputs.

    Parameters
    ----------
    source : Signal
        `Signal.input(n)`.
    result : Signal
        The outputs, computed from the source.
    notes : Sequence[str], optional
        Remarks that every result on the network repeats.
    path : Path, optional
        The file that it came from.

    Attributes
    ----------
    inputs, outputs
        How many of each.
    graph
        A frozen networkx DAG. A node has a `size`, a `bias` and an `operation`, and an edge has `weights`.
    nodes
        The same layers without the input, parents first.
    is_piecewise_linear, takes_integers
        Whether all layers are, and whether all can be evaluated in integers.
    classes : tuple[str, ...]
        A classifier's labels: one for each output, or two for a single output.
    input_tensors, output_tensors : Tensors
        The names and shapes that its model has for them.
    whole_batch : Network | None
        If the network is one sample of a model's fixed batch, the network of all samples.
    logits_of : Path | None
        The model's file, if the network is that without its final squashing.

    Examples
    --------
    >>> x = exactnn.Signal.input(2)
    >>> net = exactnn.Network(x, exactnn.Signal.maximum(x[0] - x[1], 0) + x[1])
    >>> net
    <Network 2 -> 1, depth 2, 1 neurons>
    >>> net([1, "3/2"]), (2 * net - 1)([1, 0])
    ((Fraction(3, 2),), (Fraction(1, 1),))
    """

    classes: tuple[str, ...] = ()
    input_tensors: Tensors = ()
    output_tensors: Tensors = ()
    whole_batch: Network | None = None
    logits_of: Path | None = None

    def __init__(
        self, source: Signal, result: Signal, notes: Sequence[str] = (), path: Path | None = None
    ) -> None:
        _require_signals(source, result)
        [start, *others] = source.weights or [None]
        is_input = start and not others and start.argument is None and source.weights[start].is_identity
        if start is None or not is_input or source.bias.nonzeros:
            raise InputError("A network starts from `Signal.input(n)` itself.")
        if len(result) < 1:
            raise InputError("The output is empty; a network needs at least one output.")
        self.inputs, self.outputs = len(source), len(result)
        self.nodes = _nodes(start, result)
        self.notes = tuple(dict.fromkeys(notes))
        self.path = path

    @classmethod
    def from_nodes(cls, inputs: int, nodes: Sequence[Node]) -> Network:
        """From nodes that come after their parents."""
        x = Signal.input(inputs)
        return cls(x, _wired(nodes, x, Signal.apply))

    @cached_property
    def graph(self) -> nx.DiGraph:
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_node(INPUT, size=self.inputs, bias=None, operation=None)
        for node in self.nodes:
            graph.add_node(node.name, size=node.size, bias=node.bias, operation=node.operation)
            graph.add_edges_from((parent, node.name, {"weights": w}) for parent, w in node.weights.items())
        return nx.freeze(graph)

    @cached_property
    def levels(self) -> dict[str, int]:
        """For each node, the number of affine maps on the longest path from the input."""
        levels = {INPUT: 0}
        for node in self.nodes:
            levels[node.name] = 1 + max(levels[parent] for parent in node.weights)
        return levels

    @cached_property
    def _symbolic_matrices(self) -> list[SymbolicMatrix]:
        matrices = (matrix for node in self.nodes for matrix in (node.bias, *node.weights.values()))
        return cast("list[SymbolicMatrix]", [matrix for matrix in matrices if matrix.is_symbolic])

    @property
    def is_symbolic(self) -> bool:
        """Whether a weight or a bias is a formula in parameters, or an irrational number."""
        return bool(self._symbolic_matrices)

    @property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols in its weights and biases, by name."""
        return tuple(sorted({s for matrix in self._symbolic_matrices for s in matrix.symbols}, key=str))

    def substitute(
        self, values: Mapping[str | sympy.Symbol, RealLike] | None = None, /, **named: RealLike
    ) -> Network:
        """The network with numbers or formulas for its parameters.

        Parameters
        ----------
        values, **named
            For each parameter that is to go, by its symbol or its name.

        Examples
        --------
        >>> from sympy.abc import a
        >>> exactnn.dense([([[a]], 1)]).substitute(a="1/8")(2)
        (Fraction(5, 4),)
        """
        from exactnn.network.symbolic_matrix import SymbolicMatrix, named_values

        given, known = named_values({**(values or {}), **named}), [s.name for s in self.parameters]
        if unknown := [name for name in given if name not in known]:
            raise InputError(f"There is no parameter {unknown[0]!r}; it has {', '.join(known) or 'none'}.")

        def put(matrix: Matrix) -> Matrix:
            return matrix.substitute(given) if isinstance(matrix, SymbolicMatrix) else matrix

        nodes = [
            node._replace(weights={p: put(w) for p, w in node.weights.items()}, bias=put(node.bias))
            for node in self.nodes
        ]
        return Network.from_nodes(self.inputs, nodes).annotated(*self.notes, classes=self.classes)

    @property
    def is_piecewise_linear(self) -> bool:
        return all(node.operation is None or node.operation.is_piecewise_linear for node in self.nodes)

    def require_piecewise_linear(self) -> None:
        """Raises UnsupportedError, with the name of the first layer that is not."""
        for node in self.nodes:
            if node.operation and not node.operation.is_piecewise_linear:
                advice = node.operation.advice
                if node.operation.kind in ("softmax", "sigmoid"):
                    advice = f"if it ends a classifier, load that with `logits=True`. Otherwise {advice}"
                raise UnsupportedError(
                    f"Node {node.name!r} ({node.operation.kind}) is not piecewise linear, as this analysis "
                    f"needs; {advice}."
                )

    @np.errstate(all="ignore")  # NumPy would report the float flags that Arb sets within its own numbers
    def propagate(
        self, values: Sequence[Value], operate: Callable[[Operation, NDArray[Any]], Sequence[Value]]
    ) -> list[Value]:
        """The outputs in any arithmetic that `fmpq` weights can multiply; `operate` does the layers."""
        computed = {INPUT: values}
        for node in self.nodes:
            total = node.bias.apply([fmpq(1)])
            for parent, weights in node.weights.items():
                total = weights.apply(computed[parent]) + total
            computed[node.name] = operate(node.operation, total) if node.operation else list(total)
        return list(computed[OUTPUT])

    def __call__(self, point: Numbers) -> tuple[Fraction, ...]:
        """The exact outputs at a point: a number, a sequence of numbers or an array."""
        return self.at_points([point])[0]

    def at_points(
        self, points: Iterable[Numbers], pause: Callable[[], object] = tuple
    ) -> list[tuple[Fraction, ...]]:
        """The exact outputs at all points, or rows of an array, at once. `pause` is called now and then."""
        points = [*map(self.point, points)]
        if len(points) * self.cost >= _MANY and self.takes_integers:
            return list(exact_outputs(self.nodes, INPUT, points, pause))
        outputs = []
        for point in points:
            pause()
            outputs.append(tuple(map(to_fraction, self.propagate([*map(to_fmpq, point)], _operate_exactly))))
        return outputs

    @cached_property
    def takes_integers(self) -> bool:
        return takes_integers(self.nodes)

    @cached_property
    def cost(self) -> int:
        """The multiplications in one evaluation: about the nonzero weights, without writing any layer out."""
        return sum(weights.cost for node in self.nodes for weights in node.weights.values())

    @cached_property
    def stored(self) -> int:
        """The weights that it holds, where a convolution holds its kernel."""
        return sum(weights.stored for node in self.nodes for weights in node.weights.values())

    @cached_property
    def is_structured(self) -> bool:
        """Whether an edge is kept as a formula, such as a convolution."""
        return any(isinstance(w, Structured) for node in self.nodes for w in node.weights.values())

    @property
    def written(self) -> Network:
        """The same network with plain matrices on all edges. Raises LimitError if one would be too large."""
        if not self.is_structured:
            return self
        nodes = [n._replace(weights={p: w.written for p, w in n.weights.items()}) for n in self.nodes]
        plain = Network.from_nodes(self.inputs, nodes).annotated(
            *self.notes, path=self.path, classes=self.classes
        )
        return plain.shaped(self.input_tensors, self.output_tensors, self.whole_batch)

    def point(self, point: Numbers) -> tuple[Fraction, ...]:
        """The point as one Fraction per input."""
        if isinstance(point, Signal | Network):
            raise InputError("A network is called on numbers; use `network.of(signal)` or `exactnn.compose`.")
        if type(point) is tuple and len(point) == self.inputs and {*map(type, point)} == {Fraction}:
            return point
        given = flattened(point)
        if given.size != self.inputs:
            raise InputError(f"The point has {given.size} values; give one for each of {self.inputs} inputs.")
        if given.dtype in (np.float32, np.float64) and np.isfinite(given).all():
            return tuple(map(Fraction, given.tolist()))
        return tuple(map(plain_number, given))

    def of(self, signal: Signal, apply: Callable[[Signal, Operation, str], Signal] = Signal.apply) -> Signal:
        """The network applied to a signal, as part of a larger network.

        Parameters
        ----------
        signal : Signal
            With a value for each input.
        apply : Callable[[Signal, Operation, str], Signal], optional
            Makes each layer from its argument, operation and name, and so may rewrite it.

        Examples
        --------
        >>> tent, x = exactnn.constructions.sawtooth(1), exactnn.Signal.input(2)
        >>> exactnn.Network(x, tent.of(x[0] - x[1]) + x[1])(["1/2", "1/4"])
        (Fraction(3, 4),)
        """
        _require_signals(signal)
        if len(signal) != self.inputs:
            raise InputError(f"A network with {self.inputs} inputs cannot take {len(signal)} values.")
        return _wired(self.nodes, signal, apply)

    def annotated(self, *notes: str, path: Path | None = None, classes: Sequence[str] = ()) -> Network:
        """The same function with further notes, known to come from a file, or with labels for its classes."""
        if classes and not len(classes) == len(set(classes)) == max(2, self.outputs):
            raise InputError(f"It needs {max(2, self.outputs)} distinct classes; correct or remove them.")
        other = copy.copy(self)
        other.classes = tuple(classes) or self.classes
        other.notes, other.path = tuple(dict.fromkeys((*self.notes, *notes))), path or self.path
        other.whole_batch = self.whole_batch and self.whole_batch.annotated(*notes, path=path)
        return other

    def shaped(self, inputs: Tensors, outputs: Tensors, whole_batch: Network | None = None) -> Network:
        """The same function, known to take and give these tensors."""
        other = copy.copy(self)
        other.input_tensors, other.output_tensors, other.whole_batch = inputs, outputs, whole_batch
        return other

    def output(self, index: int | None) -> Network:
        """The network with only this output; with None, all of it."""
        if index is not None and not 0 <= index < self.outputs:
            raise InputError(f"There is no output {index}; choose one from 0 to {self.outputs - 1}.")
        return self if index is None else self[index]

    def __getitem__(self, outputs: int | slice | ArrayLike) -> Network:
        """The network with only these outputs."""
        return self._combined(lambda y: y[outputs])

    def __add__(self, other: Network | Table) -> Network:
        return self._combined(Signal.__add__, other)

    def __sub__(self, other: Network | Table) -> Network:
        return self._combined(Signal.__sub__, other)

    def __mul__(self, other: Network | Table) -> Network:
        return self._combined(Signal.__mul__, other)

    def __truediv__(self, divisor: Table) -> Network:
        return self._combined(Signal.__truediv__, divisor)

    def __neg__(self) -> Network:
        return self._combined(Signal.__neg__)

    def __rsub__(self, other: Table) -> Network:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__
    __array_ufunc__ = None

    def _combined(self, combine: Callable[..., Signal], *others: Any) -> Network:
        x = Signal.input(self.inputs)
        operands = [other.of(x) if isinstance(other, Network) else other for other in (self, *others)]
        notes = [note for other in (self, *others) if isinstance(other, Network) for note in other.notes]
        return Network(x, combine(*operands), notes)

    def __repr__(self) -> str:
        neurons = sum(node.size for node in self.nodes[:-1])
        size = f"depth {self.levels[OUTPUT]}, {neurons:,} neurons"
        parameters = f", in {', '.join(map(str, self.parameters))}" if self.parameters else ""
        return f"<Network {self.inputs} -> {self.outputs}, {size}{parameters}>"

    def _repr_html_(self) -> str:
        rows = (
            (
                node.name,
                f"{node.size:,}",
                node.operation.kind if node.operation else "",
                ", ".join(node.weights),
            )
            for node in self.nodes
        )
        caption = "\n".join([repr(self)[1:-1], *self.notes])
        return html_table(
            caption, [(INPUT, f"{self.inputs:,}", "", ""), *rows], ("layer", "size", "operation", "reads")
        )


def require_network(value: Any) -> None:
    if not isinstance(value, Network):
        raise InputError(
            f"This is a {type(value).__name__}, not a Network; read it with `exactnn.load` first."
        )


def _require_signals(*values: object) -> None:
    for value in values:
        if not isinstance(value, Signal):
            raise InputError(
                f"{value!r:.40} is not a Signal; `Signal.concatenate` makes one of signals and numbers."
            )


def _wired(
    nodes: Sequence[Node], signal: Signal, apply: Callable[[Signal, Operation, str], Signal]
) -> Signal:
    signals = {INPUT: signal}
    for node in nodes:
        total = node.argument(signals)
        signals[node.name] = apply(total, node.operation, node.name) if node.operation else total
    return signals[OUTPUT]


def _operate_exactly(operation: Operation, arguments: NDArray[Any]) -> list[fmpq]:
    return [to_fmpq(value) for value in operation([to_fraction(value) for value in arguments])]


def _nodes(start: Layer, result: Signal) -> tuple[Node, ...]:
    """The layers that lead to the result, parents first, under distinct names."""
    names = {start: INPUT}
    taken = Counter([INPUT, OUTPUT])
    nodes = []

    def node(name: str, argument: Signal, operation: Operation | None, size: int) -> Node:
        weights = {names[layer]: matrix for layer, matrix in argument.weights.items()}
        constant = {INPUT: Matrix.zeros(len(argument), start.size)}
        return Node(name, weights or constant, argument.bias, operation, size)

    for layer in _ancestors(result):
        if layer is start:
            continue
        if layer.argument is None or layer.operation is None:
            raise InputError("The output depends on a second `Signal.input`; slice one input instead.")
        name = stem = layer.name or layer.operation.kind
        while taken[name]:
            taken[stem] += 1
            name = f"{stem}_{taken[stem]}"
        taken[name] += 1
        names[layer] = name
        nodes.append(node(name, layer.argument, layer.operation, layer.size))
    return (*nodes, node(OUTPUT, result, None, len(result)))


def _ancestors(result: Signal) -> Iterator[Layer]:
    """Depth first and without recursion, since a network may have thousands of layers."""
    seen: set[Layer] = set()
    pending = [(layer, False) for layer in reversed(list(result.weights))]
    while pending:
        layer, parents_done = pending.pop()
        if parents_done:
            yield layer
        elif layer not in seen:
            seen.add(layer)
            parents = [] if layer.argument is None else list(layer.argument.weights)
            pending += [(layer, True), *((parent, False) for parent in reversed(parents))]
