"""NNet files: dense ReLU networks as decimal text, with the scaling of their inputs and outputs."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

from exactnn.errors import InputError
from exactnn.formats.files import naming, read_text
from exactnn.formats.limits import file_number
from exactnn.network.activations import clip
from exactnn.network.algebra import dense
from exactnn.network.graph import Network
from exactnn.network.operations import Activation
from exactnn.network.signal import Signal

RAW = "In the .nnet file's raw units: inputs are clipped and scaled, and outputs are scaled back."
NORMALIZED = "In the .nnet file's normalised units: nothing is clipped or scaled."
RAW_BY_DEFAULT = f"{RAW} Raw units are the default."


def require_units(*networks: Network) -> None:
    """Call this before a VNN-LIB file is applied: it could mean either of an .nnet file's units."""
    if any(RAW_BY_DEFAULT in network.notes for network in networks):
        raise InputError(
            "A VNN-LIB file could mean the raw or the normalised units of an .nnet network; "
            "say which with `units=`, as raw or normalized."
        )


def settled_notes(network: Network) -> list[str]:
    """The notes to save with a network. The saved one has only these units, so none is left to choose."""
    return [RAW if note == RAW_BY_DEFAULT else note for note in network.notes]


def read_nnet(path: Path, units: str | None) -> Network:
    text = read_text(path)
    with naming(repr(path.name)):
        lines = _Lines(text)
        depth, inputs, outputs, _ = lines.sizes(4, "layers, inputs, outputs and the largest width")
        sizes = lines.sizes(depth + 1, "layer sizes")
        if (sizes[0], sizes[-1]) != (inputs, outputs):
            raise InputError("The layer sizes disagree with the inputs and outputs; correct the header.")
        lines.cells(1, "the unused flag")
        lows = lines.bounds(inputs, "input minima", "-inf")
        highs = lines.bounds(inputs, "input maxima", "inf")
        means, ranges = lines.numbers(inputs + 1, "means"), lines.numbers(inputs + 1, "ranges")
        core = dense([lines.layer(columns, rows) for columns, rows in pairwise(sizes)])
        lines.finish()
        if units not in (None, "raw"):
            return core.annotated(NORMALIZED)
        crossed = any(low is not None and high is not None and low > high for low, high in zip(lows, highs))
        if crossed or not all(ranges[:-1]):
            raise InputError(
                "An input has a range of 0 or no allowed value; correct it or use normalized units."
            )
    x = Signal.input(inputs)
    clipped = x.apply(Activation("clip", tuple(clip(*ends).functions[0] for ends in zip(lows, highs))))
    y = core.of((clipped - means[:-1]) / ranges[:-1]) * ranges[-1] + means[-1]
    return Network(x, y, [RAW if units else RAW_BY_DEFAULT])


class _Lines:
    """The lines that hold numbers, each of which must have just as many as the header says."""

    def __init__(self, text: str) -> None:
        numbered = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
        lines = [(number, line) for number, line in numbered if line.strip(", \t") and line[:2] != "//"]
        if len(lines) > 1 and lines[-2][1].endswith(",") and text[-1] != "," and not text[-1].isspace():
            raise InputError("The last number seems cut short; copy the file again, or end it with a comma.")
        self._rest: Iterator[tuple[int, str]] = iter(lines)
        self._place = ""

    def cells(self, count: int, what: str) -> list[str]:
        number, line = next(self._rest, (0, ""))
        if not line:
            raise InputError(f"The file ends before its {what}; copy it again.")
        self._place = f"Line {number}"
        cells = line.rstrip(", \t").split(",")
        if len(cells) != count:
            raise InputError(f"Line {number} has {len(cells)} values, not {count} ({what}); correct it.")
        return cells

    def numbers(self, count: int, what: str) -> list[Fraction]:
        cells = self.cells(count, what)
        with naming(self._place):
            return [file_number(cell) for cell in cells]

    def bounds(self, count: int, what: str, infinity: str) -> list[Fraction | None]:
        cells = self.cells(count, what)
        with naming(self._place):
            return [None if cell.strip().lower() == infinity else file_number(cell) for cell in cells]

    def sizes(self, count: int, what: str) -> list[int]:
        values = self.numbers(count, what)
        if any(value.denominator > 1 or value < 1 for value in values):
            raise InputError(f"{self._place} ({what}) must hold positive whole numbers; correct it.")
        return [int(value) for value in values]

    def layer(self, columns: int, rows: int) -> tuple[list[list[Fraction]], list[Fraction]]:
        weights = [self.numbers(columns, "weights") for _ in range(rows)]
        return weights, [self.numbers(1, "bias")[0] for _ in range(rows)]

    def finish(self) -> None:
        for number, _ in self._rest:
            raise InputError(
                f"Line {number} comes after the last bias; correct the layer sizes or remove it."
            )
