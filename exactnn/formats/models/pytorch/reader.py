"""Networks from live PyTorch modules: record what a copy computes, read that exactly, and compare."""

import dis
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from types import FunctionType

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn.utils.parametrize import is_parametrized
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from exactnn.errors import ExactnnError, InputError, UnsupportedError
from exactnn.formats.files import printable
from exactnn.formats.limits import check_shape
from exactnn.formats.models.agreement import require_agreement
from exactnn.formats.models.onnx.tensor import Tensor
from exactnn.formats.models.pytorch.copying import copied
from exactnn.formats.models.pytorch.meaning import in_order, meaning
from exactnn.formats.models.pytorch.recording import in_hook, tensors_in
from exactnn.formats.models.pytorch.state import steady_outputs
from exactnn.formats.models.pytorch.terms import Term
from exactnn.formats.models.pytorch.unknown import Unknown
from exactnn.network.graph import Network
from exactnn.network.signal import Signal
from exactnn.numbers.matrix import Floats

_COMPUTED = "Normalised or parametrised weights are read as the floats that PyTorch computes for them."
Shapes = list[tuple[int, ...]]


def from_torch(
    module: torch.nn.Module, input_shape: Sequence[int] | None, example: ArrayLike | None
) -> Network:
    with _plain_execution():
        if input_shape is not None or example is None:
            return _read(module, [(1, *(_first_shape(module) if input_shape is None else input_shape))])
        shapes = [tuple(np.shape(part)) for part in (example if isinstance(example, tuple) else [example])]
        if all(len(shape) > 1 and shape[0] == shapes[0][0] > 1 for shape in shapes):
            with suppress(InputError):  # then its rows are no samples
                return _read(module, [(1, *shape[1:]) for shape in shapes], shapes[0][0])
        return _read(module, shapes, 1)


def _read(module: torch.nn.Module, shapes: Shapes, rows: int | None = None) -> Network:
    """`rows` is the size of the user's batch, or None if the batch axis was added here."""
    for shape in shapes:
        check_shape(shape)
    outputs, dtype, notes = _recorded(module, shapes)
    network, twin = _network(outputs, shapes).annotated(*notes), copied(module)

    def compare(function: Callable[..., object], given: Shapes) -> None:
        source = partial(_evaluated, function, given, dtype, network.outputs)
        try:
            require_agreement(network, source, "the module", _coarsest(outputs))
        except UnsupportedError:
            # Merged layers hide the rounding in sums such as x + (q - x), so judge by a layer for each term.
            require_agreement(_network(outputs, shapes, apart=True), source, "the module", _coarsest(outputs))

    def in_batch(row: int, *sample: torch.Tensor) -> list[torch.Tensor]:
        ys = twin(*(torch.cat([x if k == row else 1 - x for k in range(rows or 1)]) for x in sample))
        ends = (tuple(slice(-n, None) if row else slice(n) for n in y.shape) for y in outputs)
        return [y[end] for y, end in zip(tensors_in(ys), ends)]

    compare(twin, shapes)
    for row in (0, rows - 1) if rows and rows > 1 else ():
        compare(partial(in_batch, row), shapes)
    if rows is None and len(bare := shapes[0][1:]) > 1 and bare[0] == 1:
        try:
            compare(twin, [bare])
        except UnsupportedError:
            raise InputError(
                f"The module computes one function on the shape {bare} and another on a batch of that shape; "
                f"give `example=torch.zeros{bare}` or `example=torch.zeros{shapes[0]}`, which is run as it is."
            ) from None
    return network


def _network(outputs: list[Term], shapes: Shapes, apart: bool = False) -> Network:
    x, notes = Signal.input(sum(map(math.prod, shapes))), list[str]()
    inputs = [Tensor(numbers, x) for numbers in _split(np.arange(len(x)), shapes)]
    results = [y.signal for y in meaning(outputs, inputs, notes, apart=apart)]
    return Network(x, Signal.concatenate(results), notes).shaped(
        tuple((f"input{k}", shape) for k, shape in enumerate(shapes)),
        tuple((f"output{k}", y.shape) for k, y in enumerate(outputs)),
    )


@contextmanager
def _plain_execution() -> Iterator[None]:
    """Without compilers, gradients or warnings, and leaving PyTorch's random numbers as they were."""
    may_be_compiled = "torch._dynamo" in sys.modules
    with (
        warnings.catch_warnings(action="ignore"),
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.jit.optimized_execution(False),
        torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext(),
    ):
        yield


def _recorded(module: torch.nn.Module, shapes: Shapes) -> tuple[list[Term], torch.dtype, list[str]]:
    """On inputs of the first type that the module takes: that of a parameter, float32, or that of a buffer."""
    types = [t.dtype for t in (*module.parameters(), torch.empty(0, dtype=torch.float32), *module.buffers())]
    errors = []
    for dtype in dict.fromkeys(t for t in [*types, torch.float64] if t.is_floating_point):
        try:
            twin = copied(module)
            notes = [_COMPUTED] if _fix_computed_weights(twin) else []
            _let_hooks_log(twin)
            return steady_outputs(twin, [torch.zeros(shape, dtype=dtype) for shape in shapes]), dtype, notes
        except ExactnnError:
            raise
        except Exception as error:  # the module's own code runs here, and may raise anything
            errors.append(error)
    raise InputError(
        f"The module does not run on inputs of shape {shapes} ({printable(str(errors[0]))[:200]}); "
        "give the `input_shape` of one sample, and keep values that depend on the input in tensors."
    ) from errors[0]


def _split(flat: np.ndarray, shapes: Shapes) -> list[np.ndarray]:
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=int))
    return [part.reshape(shape) for part, shape in zip(parts, shapes)]


def _evaluated(
    twin: Callable[..., object], shapes: Shapes, dtype: torch.dtype, size: int, point: Floats
) -> Floats:
    try:
        outputs = twin(*(torch.tensor(part, dtype=dtype) for part in _split(point, shapes)))
    except Exception:  # a module may reject a point
        return np.full(size, np.nan)
    return torch.cat([y.detach().double().reshape(-1) for y in tensors_in(outputs)]).numpy()


def _coarsest(outputs: list[Term]) -> str:
    types = {term.dtype for term in in_order(outputs)}
    return next((name for name in ("bfloat16", "float16") if getattr(torch, name) in types), "float32")


def _let_hooks_log(twin: torch.nn.Module) -> None:
    """Python's `float` must give a real number, so a hook gets one that can give an unknown number."""

    def number(value: object = 0.0) -> object:
        value = value.item() if isinstance(value, torch.Tensor) else value
        return value if isinstance(value, Unknown) else float(value)  # type: ignore[arg-type]

    for hooks in (h for part in twin.modules() for h in (part._forward_pre_hooks, part._forward_hooks)):
        for key, hook in list(hooks.items()):
            if _takes_floats(hook):
                names = hook.__globals__ | {"float": number}
                hooks[key] = FunctionType(hook.__code__, names, None, hook.__defaults__, hook.__closure__)
                hooks[key].__kwdefaults__ = hook.__kwdefaults__
            hooks[key] = partial(in_hook, hooks[key])


def _takes_floats(hook: object) -> bool:
    """Whether it calls the built-in `float`, and would run as well on a copy of its globals."""
    if not isinstance(hook, FunctionType) or "float" in hook.__globals__:
        return False
    stores = any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(hook))
    return "float" in hook.__code__.co_names and not stores


def _fix_computed_weights(twin: torch.nn.Module) -> bool:
    """Store the weights that weight_norm, spectral_norm and other parametrisations compute, if there are any."""
    found = False
    for part in list(twin.modules()):
        for key, hook in list(part._forward_pre_hooks.items()):
            if isinstance(hook, WeightNorm | SpectralNorm):
                hook.remove(part)
                del part._forward_pre_hooks[key]
                found = True
        # remove_parametrizations would change the class, which the copy shares with the user's module.
        for name in list(part.parametrizations) if is_parametrized(part) else []:
            part.parametrizations[name] = _Stored(getattr(part, name))
            found = True
    return found


class _Stored(torch.nn.Module):
    def __init__(self, value: torch.Tensor) -> None:
        super().__init__()
        self.value = torch.nn.Parameter(value.detach().clone())

    def forward(self) -> torch.Tensor:
        return self.value


def _first_shape(module: torch.nn.Module) -> Sequence[int]:
    first = next((part for part in module.modules() if list(part.parameters(recurse=False))), None)
    if not isinstance(first, torch.nn.Linear):
        raise InputError(
            "The module does not start with a Linear layer; give `input_shape`, like (1, 28, 28)."
        )
    return (first.in_features,)
