"""What PyTorch's tracer would get wrong without a word.

A trace follows tensors, not memory. It misses a change in place that reaches a tensor through another
view of its memory, and it takes `x.data` for a constant. Neither depends on the input's values, so one
watched run finds them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from exactnn.errors import UnsupportedError


def require_traceable(module: Any, samples: Sequence[torch.Tensor]) -> None:
    inputs = [sample.clone() for sample in samples]
    watch = _Watch(inputs)
    with torch.no_grad(), watch:
        outputs = module(*inputs)
    for output in _tensors(outputs):
        watch.read(output)


class _Watch(torch.overrides.TorchFunctionMode):
    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._time = 0
        self._made = dict.fromkeys(inputs, 0)  # when; this also keeps their memory from being used again
        self._varying = set(map(_memory, inputs))  # what depends on the input
        # For each entry of memory that was changed in place: when, and through which tensor.
        self._writes: dict[int, list[torch.Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._time += 1
        operands = list(_tensors([args, kwargs]))
        varies = not self._varying.isdisjoint(map(_memory, operands))
        if varies and getattr(func, "__self__", None) is torch.Tensor.data:
            raise UnsupportedError(
                "The module uses `.data` of a value, which a trace misses; use `.detach()`."
            )
        versions = [operand._version for operand in operands]
        result = func(*args, **kwargs or {})
        is_assignment = func is torch.Tensor.__setitem__
        results = operands[:1] if is_assignment else list(_tensors(result))
        for operand in operands[is_assignment:] if results else []:
            self.read(operand)
        for tensor in results:
            if is_assignment:
                self._write(tensor, args[1])
            elif any(
                tensor is old and tensor._version != version for old, version in zip(operands, versions)
            ):
                self._write(tensor, ...)
            else:
                self._made.setdefault(tensor, self._time)
            if varies:
                self._varying.add(_memory(tensor))
        return result

    def read(self, tensor: torch.Tensor) -> None:
        if _memory(tensor) in self._writes:
            times, writers = self._history(tensor)
            if ((times > self._made.get(tensor, 0)) & (writers != id(tensor))).any():
                raise UnsupportedError(
                    "The module changes a tensor in place and reads it through another view, which a trace "
                    "misses; assign the result instead, as in x = x.relu() or x[:, :2] = x[:, :2].relu()."
                )

    def _write(self, tensor: torch.Tensor, index: Any) -> None:
        if _memory(tensor) not in self._writes:
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            self._writes[_memory(tensor)] = [torch.zeros(size, dtype=torch.int64) for _ in range(2)]
        times, writers = self._history(tensor)
        times[index], writers[index] = self._time, id(tensor)

    def _history(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        layout = tensor.shape, tensor.stride(), tensor.storage_offset()
        return [table.as_strided(*layout) for table in self._writes[_memory(tensor)]]


def _memory(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)
