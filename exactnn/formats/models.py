"""Loading and saving networks."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from exactnn.errors import InputError
from exactnn.exact.matrix import Matrix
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
        network = _read(Path(source), units, input_shape, logits).annotated(path=Path(source))
    else:
        from exactnn.formats.live import from_live_model

        network = from_live_model(source, input_shape, example, logits)
    return without_final_squashing(network) if logits else network


def _read(path: Path, units: str | None, input_shape: Sequence[int] | None, logits: bool) -> Network:
    match extension(path):
        case ".onnx":
            from exactnn.formats.onnx.reader import read_onnx

            return read_onnx(path, input_shape, logits)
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
    """With the logits in place of outputs that come straight from a softmax or a sigmoid.

    A network without such outputs is returned as it is. The result has no `path`: it is not that file's.
    """
    *hidden, output = network.nodes
    final = [node for node in hidden if _squashes(node) and _is_passed_on(node.name, output)]
    if not final:
        return network
    x = Signal.input(network.inputs)
    signals, logits = {INPUT: x}, {}
    for node in network.nodes:
        parents = signals if node.operation else signals | logits
        total = sum((parents[name].affine(w) for name, w in node.weights.items()), Signal({}, node.bias))
        signals[node.name] = total.apply(node.operation, node.name) if node.operation else total
        if any(node is other for other in final):
            logits[node.name] = total
    notes = [f"The outputs are logits: the final node {node.name!r} is left out." for node in final]
    return Network(x, total, [*network.notes, *notes])


def _squashes(node: Node) -> bool:
    if isinstance(node.operation, Activation):
        return node.operation.functions == (Smooth("sigmoid"),)
    return isinstance(node.operation, Softmax) and node.operation.base is None


def _is_passed_on(name: str, output: Node) -> bool:
    """Whether each output that depends on this node is one of its values, unchanged."""
    if name not in output.weights:
        return False
    weights = output.weights[name]
    others: list[Matrix] = [output.bias, *(w for parent, w in output.weights.items() if parent != name)]
    rows = set(weights.rows.tolist())
    alone = all(rows.isdisjoint(matrix.rows.tolist()) for matrix in others)
    return alone and len(rows) == weights.nonzeros and all(value == 1 for value in weights.values)
