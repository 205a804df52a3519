"""Where sliding windows lie: the index arithmetic of every convolution and pooling."""

from collections.abc import Sequence
from dataclasses import dataclass

from exactnn.errors import InputError
from exactnn.formats.limits import MAX_WEIGHTS, check_shape
from exactnn.numbers.windows import Shape, Windows


@dataclass(frozen=True)
class Sliding:
    """The attributes that place the windows."""

    kernel_shape: Shape
    strides: Shape = ()
    dilations: Shape = ()
    pads: Shape = ()
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "auto_pad", self.auto_pad or "NOTSET")

    def axes(self, sizes: Shape) -> list[tuple[int, ...]]:
        """For each axis: its size, the kernel, stride and dilation, and the padding before and after."""
        rank = len(sizes)
        pads = self.pads if self.pads and self.auto_pad == "NOTSET" else [0] * 2 * rank
        steps = [self.kernel_shape, self.strides or [1] * rank, self.dilations or [1] * rank]
        known = self.auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        if not known or min(map(min, steps)) < 1:
            raise InputError("Its kernel, strides, dilations or auto_pad are invalid; correct the model.")
        return list(zip(sizes, *steps, pads[:rank], pads[rank:], strict=True))

    def before(self, padding: int) -> int:
        """The part of an automatic padding that comes first."""
        return padding // 2 if self.auto_pad == "SAME_UPPER" else padding - padding // 2

    def windows(self, sizes: Shape) -> tuple[Windows, list[int]]:
        """On an input of these sizes; and for each axis, where the padding ends."""
        axes, ends = [], []
        for size, kernel, stride, dilation, before, after in self.axes(sizes):
            span = (kernel - 1) * dilation + 1
            if self.auto_pad.startswith("SAME"):
                padding = max(0, (size - 1) // stride * stride + span - size)
                before, after = self.before(padding), padding - self.before(padding)
            count, rest = divmod(size + before + after - span, stride)
            # A last, partial window counts only if it starts before the padding at the end.
            partial = self.ceil_mode and self.auto_pad == "NOTSET" and rest > 0
            count += 1 + bool(partial)
            if self.ceil_mode and (count - 1) * stride >= size + before:
                count -= 1
            axes.append((size, count, kernel, stride, dilation, before))
            ends.append(size + after)
        return windows_of(axes), ends


def windows_of(axes: Sequence[Sequence[int]], transposed: bool = False) -> Windows:
    """From each axis's input size, output size, kernel, stride, dilation and padding before."""
    inputs, outputs, kernel, strides, dilations, before = (tuple(map(int, part)) for part in zip(*axes))
    check_shape([*outputs, *kernel], MAX_WEIGHTS)
    return Windows(inputs, outputs, kernel, strides, dilations, before, transposed)
