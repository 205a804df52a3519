"""From recorded terms to tensors of exact values. Only what the outputs need is read."""

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.formats.files import naming
from exactnn.formats.limits import check_shape
from exactnn.formats.models.onnx.table import Step
from exactnn.formats.models.onnx.tensor import Tensor
from exactnn.formats.models.pytorch.moves import MOVES, applied, moved, picked
from exactnn.formats.models.pytorch.operators import READERS, Call, cast, numpy_type
from exactnn.formats.models.pytorch.recording import Recorder, name_of
from exactnn.formats.models.pytorch.state import CHANGES
from exactnn.formats.models.pytorch.terms import BITS, INPUT, PICK, STATE, Term, terms_in
from exactnn.network.activations import clip

_OPSET = 20
_NOT_READ = "This operator is not read; docs/reference/live-models.md says which are."
# These take a Python number in the tensor's own type. Arithmetic takes it in float32 at least.
_NARROW = {"eq", "ne", "lt", "le", "gt", "ge", "clamp", "clamp_min", "clamp_max", "hardtanh", "hardshrink"}
_NARROW |= {"masked_fill", "index_fill", "scatter", "constant_pad_nd"}
_SEVERAL = {"max", "min", "aminmax"}  # of the others, only the first result is read
_VALUE_TYPES = ("Tensor", "number", "Optional[number]")  # in a schema, of what may be a Python number
# No entry of their results is larger than one of their operands'.
_SELECTING = {"_to_copy", "copy", "where", "masked_fill", "clone", "cat", "stack", "index"}
_SELECTING |= {"abs", "neg", "clamp"}


def in_order(outputs: Sequence[Term]) -> list[Term]:
    """The terms that these need, operands first."""
    operands: dict[Term, list[Term]] = {}
    pending = list(outputs)
    while pending:
        if (term := pending.pop()) not in operands:
            operands[term] = term.operands
            pending += operands[term]
    return list(graphlib.TopologicalSorter(operands).static_order())


def meaning(
    outputs: Sequence[Term],
    inputs: Sequence[Tensor],
    notes: list[str],
    within: tuple[str, ...] = (),
    apart: bool = False,
) -> list[Tensor]:
    """`within` names the operators whose decompositions these terms are part of.

    `apart` puts an identity layer after each operator, so that no two merge.
    """
    values: dict[Term, Tensor] = {}
    sizes: dict[Term, int] = {}
    for term in in_order(outputs):
        dtype = numpy_type(term.dtype)
        if not term.dtype.is_floating_point:
            sizes[term] = _magnitude(term, sizes)
        if term.operator == INPUT:
            value = inputs[term.index]
        elif term.operator == PICK:
            value = picked(**tree_map_only(Term, values.get, term.arguments))
        elif term.operator == STATE:
            raise UnsupportedError(CHANGES)
        elif term.operator == BITS:
            raise UnsupportedError(
                "The module views the bits of a value as another type; convert it instead."
            )
        elif term.varies:
            with naming(f"The module's {name_of(term.operator)!r}"):
                check_shape(term.shape)
                value = _operated(term, values, notes, within)
            if apart and value.source is not None and value.array.min(initial=0) >= 0:  # nothing infinite
                value = value.apply(clip(), "identity")
        else:
            value = _constant(term, values, notes)
        values[term] = replace(value, dtype=dtype)
    return [values[term] for term in outputs]


def _magnitude(term: Term, sizes: Mapping[Term, int]) -> int:
    """A rough bound on the entries of an integer term, which must show that they cannot wrap around."""
    if term.dtype == torch.bool or not math.prod(term.shape):
        return 1
    if term.value is not None:
        return max(-int(term.value.min()), int(term.value.max()), 1)
    if isinstance(term.operator, str):
        return max((sizes[part] for part in term.operands), default=1)
    name, largest = name_of(term.operator), max(math.prod(t.shape) for t in (term, *term.operands))
    if term.index or name in ("argmax", "argmin"):
        return largest
    operator: OpOverload = term.operator
    numbers = [a for a in operator._schema.arguments if str(a.type) in _VALUE_TYPES]
    parts = [sizes.get(t, 1) for t in terms_in(term.arguments)]
    parts += [abs(n) for a in numbers if isinstance(n := term.arguments.get(a.name), int) and n]
    if name in ("add", "sub", "rsub"):
        bound = sum(parts) * (1 if term.arguments["alpha"] in (1, -1) else max(parts))
    elif name in ("pow", "prod"):
        bound = parts[0] ** min(64, largest if name == "prod" else parts[-1])
    elif name in _SELECTING:
        bound = max(parts, default=1)
    else:
        bound = math.prod(parts) * (1 if name == "mul" else 2 * largest)
    if bound > torch.iinfo(term.dtype).max:
        raise UnsupportedError(
            f"The module's {name!r} on {term.dtype} may wrap around; convert to floats first."
        )
    return bound


def _constant(term: Term, values: Mapping[Term, Tensor], notes: list[str]) -> Tensor:
    """Exact where that is possible, and otherwise as PyTorch rounds it."""
    name = term.operator and name_of(term.operator)
    is_cast = name in ("_to_copy", "copy")
    narrows = is_cast and term.dtype != torch.promote_types(term.dtype, term.operands[0].dtype)
    if name and not narrows:
        if name in READERS or name in MOVES:
            try:
                return _operated(term, values, notes, ())
            except InputError:
                pass
        notes.append(f"In node {name!r}, a constant is rounded to the floats that PyTorch computes for it.")
    value: torch.Tensor = term.value
    return Tensor(value.to(torch.float64 if term.dtype.is_floating_point else torch.int64).numpy())


def _operated(term: Term, values: Mapping[Term, Tensor], notes: list[str], within: tuple[str, ...]) -> Tensor:
    operator: OpOverload = term.operator
    name = name_of(operator)
    call = Call(Step(name, _OPSET, 1, notes), term.shape, numpy_type(term.dtype), term.index)
    arguments = tree_map_only(Term, values.get, _with_rounded_numbers(term))
    if name in MOVES and (result := moved(term, arguments)):
        return result
    if name not in READERS or (term.index and name not in _SEVERAL):
        return _decomposed(term, values, notes, within)
    if call.dtype.kind in "iu" and call.dtype.itemsize < 4 and name not in ("_to_copy", "copy", "where"):
        raise UnsupportedError("Arithmetic on short integers may wrap around; convert them to floats first.")
    if arguments.pop("dtype", None) is not None:
        arguments["self"] = cast(call, arguments["self"])
    try:
        with np.errstate(all="ignore"):
            result = READERS[name](call, *arguments.values())
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise UnsupportedError("It is not read with these arguments; write it in another way.") from error
    if result.shape != term.shape and not (result.array.size == 1 == np.prod(term.shape)):
        raise UnsupportedError("It is not read with these shapes; write it in another way.")
    result = result.reshape(*term.shape)
    # In truth values, 1 + 1 is 1.
    is_sum = term.dtype == torch.bool and result.dtype != call.dtype
    return cast(call, replace(result, dtype=np.dtype(np.int64))) if is_sum else result


def _with_rounded_numbers(term: Term) -> dict[str, Any]:
    """Its arguments, with each Python number as the kernel takes it."""
    operator: OpOverload = term.operator
    floats = [t.dtype for t in (term, *term.operands) if t.dtype.is_floating_point]
    arguments: dict[str, Any] = dict(term.arguments)
    for argument in operator._schema.arguments:
        number = arguments.get(argument.name, "")
        is_value = type(number) is int and floats and str(argument.type) in _VALUE_TYPES
        if isinstance(number, float) or is_value:
            dtype = floats[0] if floats else torch.float32
            dtype = dtype if name_of(operator) in _NARROW else torch.promote_types(dtype, torch.float32)
            arguments[argument.name] = torch.tensor(float(number), dtype=torch.float64).to(dtype).item()
    return arguments


def _decomposed(
    term: Term, values: Mapping[Term, Tensor], notes: list[str], within: tuple[str, ...]
) -> Tensor:
    """By PyTorch's own definition of the operator in terms of others."""
    operator: OpOverload = term.operator
    if torch.Tag.nondeterministic_seeded in operator.tags and term.arguments.get("dropout_p") != 0:
        raise UnsupportedError("It is random, so the module is no function; leave it out in evaluation mode.")
    definition = operator.impl_aten if operator.namespace == "prims" else decomposition_table.get(operator)
    if definition is None or str(operator) in within:
        raise UnsupportedError(_NOT_READ)
    if not term.dtype.is_floating_point and term.dtype != torch.bool:
        raise UnsupportedError("It is not read where it gives integers that depend on the input.")
    varying = [t for t in dict.fromkeys(term.operands) if t.varies or t.operator]

    def defined(*inputs: torch.Tensor) -> object:
        given = dict(zip(varying, inputs))
        arguments = tree_map_only(Term, lambda t: given.get(t, t.value), term.arguments)
        return applied(definition, operator, arguments)

    try:
        results = Recorder().run(defined, [torch.zeros(t.shape, dtype=t.dtype) for t in varying])
        [result] = meaning(
            [results[term.index]], [values[t] for t in varying], notes, (*within, str(operator))
        )
    except LimitError:
        raise
    except Exception as error:  # PyTorch's code runs here
        raise UnsupportedError(_NOT_READ) from error
    return result.reshape(*term.shape)
