"""Counterexamples: exact, short, and tried on the network as it runs in floats."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, cast

import numpy as np

from exactnn.branching.curves import enclosed_outputs, holds_at
from exactnn.errors import InputError
from exactnn.expressions.quantity import Extended, Quantity, number_json, number_text
from exactnn.formats.files import PathLike, extension
from exactnn.geometry.polytope import Point, Polytope, point_text
from exactnn.geometry.simplest_points import is_float32, short_witness
from exactnn.network.graph import Network
from exactnn.network.operations import Activation, Smooth
from exactnn.numbers.rational import nearest_float
from exactnn.numbers.text import exact_text
from exactnn.runtime.caching import cached_property
from exactnn.verification.cases import located
from exactnn.verification.questions import Question

_SHOWN = 8  # outputs


@dataclass(frozen=True, repr=False)
class Counterexample:
    """An input of the domain at which a claim fails.

    Attributes
    ----------
    input, output
        The point, and the outputs there: exact, or enclosed if they are irrational.
    is_float32
        Whether float32 holds the input exactly.
    question : Question
        The claim that it breaks.

    Examples
    --------
    >>> found = exactnn.verify(exactnn.constructions.sawtooth(1), "y < 1").counterexample
    >>> found.input, found.output
    ((Fraction(1, 2),), (Fraction(1, 1),))
    """

    input: Point
    output: tuple[Fraction | Quantity, ...]
    question: Question

    @property
    def is_float32(self) -> bool:
        return is_float32(self.input)

    @cached_property
    def float32_violates(self) -> bool | None:
        """Whether onnxruntime's outputs break the claim too; None if the networks cannot be run by it."""
        outputs: list[Fraction] = []
        for network, wires in zip(self.question.networks, self.question.wiring):
            computed = _executed(network, [self.input[wire] for wire in wires])
            if computed is None:
                return None
            outputs += computed
        return self.question.stated.holds(self.question.variables((*self.input, *outputs)))

    def save(self, path: PathLike) -> None:
        """As evidence (.json), a script (.py) or a VNN-COMP result file (.txt)."""
        from exactnn.evidence.save_evidence import save_evidence

        save_evidence(self, path)

    def lines(self, exact: bool = False) -> list[str]:
        """In words. With `exact`, no number is rounded."""
        is_exact = all(isinstance(y, Fraction) for y in self.output)
        name = "the logits are" if self.question.logits else "y =" if is_exact else "y is"
        lines = [
            f"Counterexample: at x = {point_text(self.input, exact)}, {name} {self._output_text(exact)}."
        ]
        if not self.is_float32:
            lines.append("The witness is not a float32 value, and no such witness was found near it.")
        if self.float32_violates is not None:
            where = "there" if self.is_float32 else "at the nearest float32 input"
            outcome = "also violates" if self.float32_violates else "does not violate"
            lines.append(f"Float32 execution (onnxruntime) {outcome} the claim {where}.")
        return lines

    def _output_text(self, exact: bool) -> str:
        if all(isinstance(y, Fraction) for y in self.output):
            return point_text(cast(Point, self.output), exact)
        texts = [number_text(y, exact) for y in self.output]
        texts = (
            texts if exact or len(texts) <= _SHOWN else [*texts[:_SHOWN], f"… ({len(texts) - _SHOWN:,} more)"]
        )
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

    def to_json(self) -> dict[str, Any]:
        """With exact numbers as text."""
        return {
            "input": list(map(exact_text, self.input)),
            "output": list(map(number_json, self.output)),
            "float32": self.is_float32,
            "float32_violates": self.float32_violates,
        }

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def counterexample_near(point: Point, question: Question, polytopes: Sequence[Polytope]) -> Counterexample:
    """From a bad input in one of the polytopes. Whatever the search said, it is confirmed here once more."""
    outputs = cache(partial(_enclosed, question))
    polytope, parameters = located(point, polytopes)

    def is_bad(candidate: Point) -> bool:
        inputs = polytope.to_inputs(candidate)
        return polytope.contains(candidate) and holds_at(question.bad, inputs, outputs(inputs))

    shortest = short_witness(parameters, is_bad, polytope.bounds)
    if not is_bad(shortest):
        raise AssertionError("The search reported a point that does not break the claim.")
    inputs = polytope.to_inputs(shortest)
    spans = outputs(inputs)[: question.plain.outputs]
    return Counterexample(
        inputs, tuple(Fraction(a) if a == b else Quantity.enclosed(a, b) for a, b in spans), question
    )


def _enclosed(question: Question, point: Point) -> list[tuple[Extended, Extended]]:
    """The outputs and the products, between ends that are equal where the network is rational."""
    activations = (node.operation for node in question.plain.nodes if isinstance(node.operation, Activation))
    if not any(isinstance(f, Smooth) for own in activations for f in own.functions):
        with suppress(InputError):  # a softmax, or a pole
            return [(y, y) for y in question.variables(point + question.plain(point))[len(point) :]]
    return enclosed_outputs(question.network, point)


def _executed(network: Network, point: Sequence[Fraction]) -> list[Fraction] | None:
    if network.path is None or extension(network.path) != ".onnx" or find_spec("onnxruntime") is None:
        return None
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    batch = network.whole_batch.inputs // network.inputs if network.whole_batch else 1
    try:
        session = onnxruntime.InferenceSession(str(network.path), options, ["CPUExecutionProvider"])
        feeds, rest = {}, np.array(list(map(nearest_float, point)))
        for tensor in session.get_inputs():
            shape = [size if isinstance(size, int) and size > 0 else 1 for size in tensor.shape]
            own, rest = np.split(rest, [np.prod(shape, dtype=int) // batch])
            feeds[tensor.name] = np.resize(own.astype(np.float32), shape)
        outputs = [
            Fraction(float(y))
            for tensor in session.run(None, feeds)
            for y in np.reshape(tensor, (batch, -1))[0]
        ]
    except Exception:  # onnxruntime's errors have no common class; this line is only a courtesy
        return None
    return outputs if len(outputs) == network.outputs and not len(rest) else None
