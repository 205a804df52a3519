"""Loading and saving networks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from exactnn.errors import InputError
from exactnn.formats.files import PathLike, extension, naming
from exactnn.formats.models.nnet import read_nnet
from exactnn.formats.outputs import NETWORK
from exactnn.network.graph import Network, require_network
from exactnn.network.logits import without_final_squashing
from exactnn.typing import Model


def load(
    source: Model,
    units: str | None = None,
    *,
    input_shape: Sequence[int] | None = None,
    example: ArrayLike | None = None,
    logits: bool = False,
) -> Network:
    """The network of a file or a live model, with its weights exactly as they are stored.

    Parameters
    ----------
    source : Model
        An .onnx, .nnet or .json file, a PyTorch module, or a scikit-learn MLP or pipeline.
    units : str, optional
        "raw" (the default) or "normalized", for an .nnet file.
    input_shape : Sequence[int], optional
        That of one sample, for a model that does not fix it, or that of a whole batch.
    example : ArrayLike, optional
        A batch for a PyTorch module, in place of the shape.
    logits : bool, optional
        Leave out a final softmax, log-softmax or sigmoid.

    Examples
    --------
    >>> exactnn.save(exactnn.constructions.square(3), "square.json")
    >>> exactnn.load("square.json")
    <Network 1 -> 1, depth 4, 9 neurons>
    """
    if units not in (None, "raw", "normalized", "normalised"):
        raise InputError(f"The units {units!r} are unknown; give raw or normalized.")
    input_shape = None if input_shape is None else _sizes(input_shape)
    if isinstance(source, Network):
        network = source
    elif isinstance(source, str | os.PathLike):
        network = _read(Path(source), units, input_shape).annotated(path=Path(source))
    else:
        from exactnn.formats.models.live import from_live_model

        network = from_live_model(source, input_shape, example)
    return _in_logits(network) if logits else network


def _in_logits(network: Network) -> Network:
    whole = network.whole_batch and _in_logits(network.whole_batch)
    bare = without_final_squashing(network).shaped(network.input_tensors, network.output_tensors, whole)
    bare.logits_of = network.path or network.logits_of
    return bare


def _sizes(shape: Any) -> list[int]:
    sizes = np.ravel(shape)
    if sizes.size and sizes.dtype.kind not in "iu":
        raise InputError(f"The input shape {shape!r:.60} is no list of sizes; give one like (1, 28, 28).")
    return sizes.tolist()


def _read(path: Path, units: str | None, input_shape: Sequence[int] | None) -> Network:
    match extension(path):
        case ".onnx":
            from exactnn.formats.models.onnx.reader import read_onnx

            return read_onnx(path, input_shape)
        case ".json":
            from exactnn.formats.models.json_networks import read_json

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
    """Write a network to a file.

    Parameters
    ----------
    network : Network
        Read a live model with `load` first.
    path : PathLike
        It ends in .json, which loses nothing, or in .onnx.
    round : bool, optional
        For .onnx: round the weights that no float holds, which are otherwise refused.

    Examples
    --------
    >>> exactnn.save(exactnn.dense([([["1/3"]], 0)]), "third.json")
    >>> exactnn.load("third.json")(1)
    (Fraction(1, 3),)
    """
    require_network(network)
    match NETWORK.require(path):
        case ".json":
            from exactnn.formats.models.json_networks import from_json, to_json

            content = to_json(network)
            with naming(f"{str(path)!r} is not written, since it would not open again"):
                from_json(content)
            NETWORK.write(path, content)
        case ".onnx":
            from exactnn.formats.models.onnx.writer import to_model

            NETWORK.write(path, to_model(network, round).SerializeToString())
