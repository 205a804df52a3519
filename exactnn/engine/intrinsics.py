"""Tells Numba the machine instructions for the few primitives of `kernel/bits.py` and `kernel/vectors.py`.

Layers are short, and on short loops LLVM's own vectoriser spends most of its time outside the vector body.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from exactnn.engine.kernel import bits, vectors
from exactnn.engine.kernel.vectors import LANES

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BLOCKS = (8, 4, 2, 1)  # vectors summed at once: independent sums keep the processor's pipelines full


def _splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(_VECTOR, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _address(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _load(builder: Any, data: Any, index: Any) -> Any:
    return builder.load(_address(builder, data, index), align=8)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments)


def _data(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each array as the pointer to its data."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values)
    ]


def _add_block(builder: Any, arguments: list[Any], offset: Any, vectors: int, absolute: bool) -> None:
    total, start, _, source, starts, factors, count, _ = arguments
    lanes = [builder.add(offset, _WORD(LANES * index)) for index in range(vectors)]
    sums = [cgutils.alloca_once_value(builder, _load(builder, total, builder.add(start, at))) for at in lanes]
    with cgutils.for_range(builder, count) as term:
        factor = _splat(builder, builder.load(builder.gep(factors, [term.index])))
        first = builder.load(builder.gep(starts, [term.index]))
        for at, running in zip(lanes, sums):
            vector = _load(builder, source, builder.add(first, at))
            vector = _call(builder, "fabs", vector) if absolute else vector
            builder.store(_call(builder, "fmuladd", factor, vector, builder.load(running)), running)
    for at, running in zip(lanes, sums):
        builder.store(builder.load(running), _address(builder, total, builder.add(start, at)), align=8)


def _add_blocks(builder: Any, arguments: list[Any], absolute: bool) -> None:
    done, length = _WORD(0), arguments[2]
    for vectors_at_once in _BLOCKS:
        step = _WORD(LANES * vectors_at_once)
        stop = builder.sub(length, builder.urem(length, step))
        with cgutils.for_range_slice(builder, done, stop, step) as (offset, _):
            _add_block(builder, arguments, offset, vectors_at_once, absolute)
        done = stop


@intrinsic
def _add_multiples(_: Any, total, start, length, source, starts, factors, count, absolute):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = _data(context, builder, signature, values)
        with builder.if_else(arguments[-1]) as (with_magnitudes, with_signs):
            with with_magnitudes:
                _add_blocks(builder, arguments, True)
            with with_signs:
                _add_blocks(builder, arguments, False)

    integer = types.int64
    return types.void(total, integer, integer, source, starts, factors, integer, types.boolean), generate


@intrinsic
def _certain_signs(_: Any, arena, start, stride, length, point):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, first, step, stop, coordinates = _data(context, builder, signature, values)
        size = builder.sub(context.make_array(point)(context, builder, values[4]).nitems, _WORD(1))
        radius = _splat(builder, builder.load(builder.gep(coordinates, [size])))
        sets = [cgutils.alloca_once_value(builder, _WORD(0)) for _ in range(2)]
        with cgutils.for_range_slice(builder, _WORD(0), stop, _WORD(LANES)) as (row, _):

            def entries(k: Any) -> Any:
                return _load(builder, table, builder.add(builder.add(first, row), builder.mul(k, step)))

            running = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
            with cgutils.for_range(builder, size) as k:
                coordinate = _splat(builder, builder.load(builder.gep(coordinates, [k.index])))
                term = _call(builder, "fmuladd", coordinate, entries(k.index), builder.load(running))
                builder.store(term, running)
            errors = _call(builder, "fmuladd", radius, entries(builder.add(size, _WORD(1))), entries(size))
            value = builder.load(running)
            for members, signed in zip(sets, (value, builder.fneg(value))):
                lanes = builder.bitcast(builder.fcmp_ordered(">", signed, errors), ir.IntType(LANES))
                found = builder.shl(builder.zext(lanes, _WORD), row)
                builder.store(builder.or_(builder.load(members), found), members)
        return context.make_tuple(builder, signature.return_type, [builder.load(members) for members in sets])

    return types.UniTuple(types.int64, 2)(arena, types.int64, types.int64, types.int64, point), generate


def _on_one_word(result: Any, instruction: Callable[[Any, Any], Any]) -> Any:
    def typed(_: Any, word: Any) -> Any:
        return result(types.int64), lambda _context, builder, _signature, values: instruction(
            builder, values[0]
        )

    return intrinsic(typed)


def _replace(plain: Callable[..., Any], replacement: Any, options: dict[str, Any]) -> None:
    overload(plain, strict=False, jit_options=options)(lambda *_: lambda *arguments: replacement(*arguments))


def register(options: dict[str, Any]) -> None:
    _replace(bits.size, _on_one_word(types.int64, lambda builder, word: builder.ctpop(word)), options)
    lowest = _on_one_word(types.int64, lambda builder, word: builder.cttz(word, cgutils.false_bit))
    _replace(bits.lowest, lowest, options)
    _replace(vectors.at, _on_one_word(types.uint64, lambda _, word: word), options)
    _replace(vectors.add_multiples, _add_multiples, options)
    _replace(vectors.certain_signs, _certain_signs, options)
