"""Loading and saving networks."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from exactnn.errors import InputError
from exactnn.formats.files import PathLike, extension, write_whole
from exactnn.formats.nnet import read_nnet
from exactnn.network.graph import INPUT, Network, Node
from exactnn.network.operations import Activation, Smooth, Softmax
from exactnn.network.signal import Signal


def load(
    source: Any,
    units: str | None = None,
    *,
    input_shape: Sequence[int] | None = None,
    example: Any = None,
    logits: bool = False,
) -> Network:
    """The network in an .onnx, .nnet or .json file, a PyTorch module or a scikit-learn MLP.

    `units` is "raw" (the default) or "normalized", for an .nnet file. `input_shape` is that of one sample,
    for a model that does not fix it; a PyTorch module can take an `example` batch instead.
    `logits` leaves out a final softmax, log-softmax or sigmoid.
    """
    if units not in (None, "raw", "normalized", "normalised"):
        raise InputError(f"The units {units!r} are unknown; give raw or normalized.")
    if isinstance(source, Network):
        network = source
    elif isinstance(source, str | os.PathLike):
        network = _read(Path(source), units, input_shape).annotated(path=Path(source))
    else:
        from exactnn.formats.live import from_live_model

        network = from_live_model(source, input_shape, example)
    return without_final_squashing(network) if logits else network


def _read(path: Path, units: str | None, input_shape: Sequence[int] | None) -> Network:
    match extension(path):
        case ".onnx":
            from exactnn.formats.onnx.reader import read_onnx

            return read_onnx(path, input_shape)
        case ".json":
            from exactnn.formats.native import read_json

            return read_json(path)
        case ".nnet":
            return read_nnet(path, units)
        case ".pt" | ".pth" | ".pkl" | ".pickle" | ".joblib" | ".ckpt":
            raise InputError(
                f"{path.name!r} is a pickle, which can run code and is never opened; "
                "export the model to ONNX, or pass the live model to exactnn.load."
            )
    raise InputError(f"{str(path)!r} is not named like a network; give an .onnx, .nnet or .json file.")


def save(network: Network, path: PathLike, round: bool = False) -> None:
    """Write .json, which loses nothing, or .onnx, which rounds weights to doubles only if `round` is set."""
    match extension(path):
        case ".json":
            from exactnn.formats.native import to_json

            write_whole(path, to_json(network))
        case ".onnx":
            from exactnn.formats.onnx.writer import to_model

            write_whole(path, to_model(network, round).SerializeToString())
        case _:
            raise InputError(f"A network cannot be written as {str(path)!r}; end the name in .json or .onnx.")


def without_final_squashing(network: Network) -> Network:
    """With the logits in place of outputs that come straight from a softmax, log-softmax or sigmoid.

    A network without such outputs is returned as it is. Any other result has no `path`.
    """
    *hidden, output = network.nodes
    squashing = {node.name for node in hidden if _is(node, "sigmoid") or _is_softmax(node)}
    logs = {
        node.name
        for node in hidden
        if _is(node, "log")
        and not node.bias.nonzeros
        and all(name in squashing and _is_passed_on(name, node) for name in node.weights)
    }
    final = [name for name in output.weights if name in squashing | logs and _is_passed_on(name, output)]
    if not final:
        return network
    x = Signal.input(network.inputs)
    signals, logits = {INPUT: x}, dict[str, Signal]()
    for node in hidden:
        argument = _argument(node, signals)
        signals[node.name] = argument.apply(node.operation, node.name) if node.operation else argument
        logits[node.name] = _argument(node, logits) if node.name in logs else argument
    result = _argument(output, signals | {name: logits[name] for name in final})
    notes = [f"The outputs are logits: the final node {name!r} is left out." for name in final]
    return Network(x, result, [*network.notes, *notes])


def _argument(node: Node, signals: dict[str, Signal]) -> Signal:
    return sum((signals[name].affine(w) for name, w in node.weights.items()), Signal({}, node.bias))


def _is(node: Node, name: str) -> bool:
    return isinstance(node.operation, Activation) and node.operation.functions == (Smooth(name),)


def _is_softmax(node: Node) -> bool:
    return isinstance(node.operation, Softmax) and node.operation.base is None


def _is_passed_on(name: str, child: Node) -> bool:
    """Whether each of the child's arguments that depends on this node is one of its values, unchanged."""
    weights = child.weights[name]
    others = [child.bias, *(matrix for parent, matrix in child.weights.items() if parent != name)]
    rows = set(weights.rows.tolist())
    alone = all(rows.isdisjoint(matrix.rows.tolist()) for matrix in others)
    return alone and len(rows) == weights.nonzeros and all(value == 1 for value in weights.values)
