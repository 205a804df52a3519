"""Tells Numba the machine instructions for the few primitives of `kernel/bits.py` and `kernel/vectors.py`.

Layers are short, and on short loops LLVM's own vectoriser spends most of its time outside the vector body.
"""

from collections.abc import Callable, Iterator
from math import inf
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


def _blocks(builder: Any, length: Any, sizes: tuple[int, ...]) -> Iterator[tuple[Any, int]]:
    """Loops that cover the length, the widest first. Each yields its offset and its number of vectors."""
    done = _WORD(0)
    for vectors_at_once in sizes:
        step = _WORD(LANES * vectors_at_once)
        stop = builder.sub(length, builder.urem(length, step))
        with cgutils.for_range_slice(builder, done, stop, step) as (offset, _):
            yield offset, vectors_at_once
        done = stop


def _values_at(builder: Any, table: Any, stride: Any, lanes: list[Any], point: Any, size: Any) -> list[Any]:
    sums = [cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for _ in lanes]
    with cgutils.for_range(builder, size) as k:
        coordinate = _splat(builder, builder.load(builder.gep(point, [k.index])))
        for at, running in zip(lanes, sums):
            entries = _load(builder, table, builder.add(at, builder.mul(k.index, stride)))
            builder.store(_call(builder, "fmuladd", coordinate, entries, builder.load(running)), running)
    return [builder.load(running) for running in sums]


@intrinsic
def _add_multiples(
    _: Any,
    total: Any,
    start: Any,
    length: Any,
    source: Any,
    starts: Any,
    factors: Any,
    count: Any,
    absolute: Any,
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = _data(context, builder, signature, values)
        with builder.if_else(arguments[-1]) as branches:
            for branch, magnitudes in zip(branches, (True, False)):
                with branch:
                    for offset, vectors_at_once in _blocks(builder, arguments[2], _BLOCKS):
                        _add_block(builder, arguments, offset, vectors_at_once, magnitudes)

    integer = types.int64
    return types.void(total, integer, integer, source, starts, factors, integer, types.boolean), generate


@intrinsic
def _certain_signs(_: Any, arena: Any, start: Any, stride: Any, length: Any, point: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, first, step, stop, coordinates = _data(context, builder, signature, values)
        size = builder.sub(context.make_array(point)(context, builder, values[4]).nitems, _WORD(1))
        radius = _splat(builder, builder.load(builder.gep(coordinates, [size])))
        sets = [cgutils.alloca_once_value(builder, _WORD(0)) for _ in range(2)]
        table = builder.gep(table, [first])
        errors = builder.gep(table, [builder.mul(size, step)])
        for offset, vectors_at_once in _blocks(builder, stop, _BLOCKS[1:]):
            rows = [builder.add(offset, _WORD(LANES * index)) for index in range(vectors_at_once)]
            for row, value in zip(rows, _values_at(builder, table, step, rows, coordinates, size)):
                norm = _load(builder, errors, builder.add(row, step))
                error = _call(builder, "fmuladd", radius, norm, _load(builder, errors, row))
                for members, signed in zip(sets, (value, builder.fneg(value))):
                    lanes = builder.bitcast(builder.fcmp_ordered(">", signed, error), ir.IntType(LANES))
                    found = builder.shl(builder.zext(lanes, _WORD), row)
                    builder.store(builder.or_(builder.load(members), found), members)
        return context.make_tuple(builder, signature.return_type, [builder.load(members) for members in sets])

    return types.UniTuple(types.int64, 2)(arena, types.int64, types.int64, types.int64, point), generate


def _extremes_of_block(
    builder: Any, arguments: list[Any], shape: list[Any], offset: Any, vectors: int
) -> None:
    table, stride, vertices, *results = arguments
    lanes = [builder.add(offset, _WORD(LANES * index)) for index in range(vectors)]
    ends = [
        [cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, end)) for _ in lanes] for end in (inf, -inf)
    ]
    with cgutils.for_range(builder, shape[0]) as vertex:
        point = builder.gep(vertices, [builder.mul(vertex.index, shape[1])])
        values = _values_at(builder, table, stride, lanes, point, shape[1])
        for relation, bests in zip("<>", ends):
            for value, best in zip(values, bests):
                old = builder.load(best)
                builder.store(builder.select(builder.fcmp_ordered(relation, value, old), value, old), best)
    for result, bests in zip(results, ends):
        for at, best in zip(lanes, bests):
            builder.store(builder.load(best), _address(builder, result, at), align=8)


@intrinsic
def _extreme_values(_: Any, table: Any, stride: Any, vertices: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = _data(context, builder, signature, values)
        shape = cgutils.unpack_tuple(builder, context.make_array(vertices)(context, builder, values[2]).shape)
        for offset, vectors_at_once in _blocks(builder, arguments[1], _BLOCKS[1:]):
            _extremes_of_block(builder, arguments, shape, offset, vectors_at_once)

    return types.void(table, types.int64, vertices, low, high), generate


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
    _replace(vectors.extreme_values, _extreme_values, options)
    _replace(vectors.certain_signs, _certain_signs, options)
