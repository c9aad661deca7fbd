"""Explicit float32 vectors for numba, read from and written to raw addresses.

An operation given tuples applies to each member, so a tuple of vectors is a block of registers.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Twelve accumulators must fit in the registers, so a vector is never wider than the hardware's.
LANES = 16 if "+avx512f" in _FEATURES else 8
VECTOR_BYTES = 4 * LANES
CACHE_LINE = 64
VECTORS_PER_LINE = CACHE_LINE // VECTOR_BYTES

_F32, _I32 = ir.FloatType(), ir.IntType(32)
_IR_VECTOR, _IR_INTEGERS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)
_FLAGS = ("contract", "nsz")


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _IR_VECTOR)


_vector = _VectorType()


def _memberwise(emit: Callable[..., Any], *argument_types: Any, result: Any = _vector) -> Any:
    """Signature and code generator that repeat `emit` over whichever arguments are tuples."""
    is_block = [isinstance(argument, types.BaseTuple) for argument in argument_types]
    size = len(argument_types[is_block.index(True)]) if any(is_block) else 1
    block_result = any(is_block) and result is _vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns = [
            cgutils.unpack_tuple(builder, value) if block else [value] * size
            for value, block in zip(values, is_block, strict=True)
        ]
        results = [emit(builder, *row) for row in zip(*columns, strict=True)]
        if result is types.none:
            return context.get_dummy_value()
        return context.make_tuple(builder, signature.return_type, results) if block_result else results[0]

    return (types.UniTuple(result, size) if block_result else result)(*argument_types), generate


def _pointer(builder: Any, address: Any, offset: Any, pointee: Any = _IR_VECTOR) -> Any:
    byte = builder.gep(builder.inttoptr(address, cgutils.voidptr_t), [offset])
    return builder.bitcast(byte, pointee.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))


def _splat(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(_IR_VECTOR(ir.Undefined), number, _I32(0))
    return _shuffle(builder, vector, vector, [0] * LANES)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _load(builder: Any, address: Any, offset: Any) -> Any:
    return builder.load(_pointer(builder, address, offset), align=4)


def _broadcast(builder: Any, address: Any, offset: Any) -> Any:
    return _splat(builder, builder.load(_pointer(builder, address, offset, _F32)))


@intrinsic
def load(_: Any, address: Any, offset: Any) -> Any:
    return _memberwise(_load, address, offset)


@intrinsic
def store(_: Any, address: Any, offset: Any, vector: Any) -> Any:
    def emit(builder: Any, address: Any, offset: Any, vector: Any) -> None:
        builder.store(vector, _pointer(builder, address, offset), align=4)

    return _memberwise(emit, address, offset, vector, result=types.none)


@intrinsic
def store_one(_: Any, address: Any, number: Any) -> Any:
    def emit(builder: Any, address: Any, number: Any) -> None:
        builder.store(number, _pointer(builder, address, _I32(0), _F32))

    return _memberwise(emit, types.intp, types.float32, result=types.none)


@intrinsic
def add_to(_: Any, address: Any, offset: Any, vector: Any) -> Any:
    """Add to memory one member after another, so that a repeated address gets both updates."""

    def emit(builder: Any, address: Any, offset: Any, vector: Any) -> None:
        total = builder.fadd(_load(builder, address, offset), vector, flags=_FLAGS)
        builder.store(total, _pointer(builder, address, offset), align=4)

    return _memberwise(emit, address, offset, vector, result=types.none)


@intrinsic
def broadcast(_: Any, address: Any, offset: Any) -> Any:
    """The float at an address, in every lane. A tuple of offsets gives a block."""
    return _memberwise(_broadcast, address, offset)


@intrinsic
def prefetch(_: Any, address: Any, offset: Any) -> Any:
    def emit(builder: Any, address: Any, offset: Any) -> None:
        pointer = _pointer(builder, address, offset, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(1), _I32(3), _I32(1))

    return _memberwise(emit, address, offset, result=types.none)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return _memberwise(_splat, types.float32)


@intrinsic
def zeros_like(_: Any, block: Any) -> Any:
    return _memberwise(lambda builder, member: _IR_VECTOR(None), block)


def _fma(builder: Any, *operands: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _IR_VECTOR, *operands)


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return _memberwise(_fma, left, right, addend)


# The next two fetch each operand just before its uses. Fetching a block at once would overflow AVX2's 16 registers.


def _pair_multiplier(fetch: Callable[..., Any]) -> Any:
    @intrinsic
    def multiply(_: Any, pair: Any, rows: Any, offset: Any, sums: Any) -> Any:
        """sums[i][j] + pair[i] * fetch(rows[j], offset), for both of the pair."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            results = [cgutils.unpack_tuple(builder, block) for block in cgutils.unpack_tuple(builder, values[3])]
            for j, row in enumerate(cgutils.unpack_tuple(builder, values[1])):
                fetched = fetch(builder, row, values[2])
                for result, vector in zip(results, cgutils.unpack_tuple(builder, values[0]), strict=True):
                    result[j] = _fma(builder, vector, fetched, result[j])
            return context.make_tuple(builder, sums, [context.make_tuple(builder, sums[0], part) for part in results])

        return sums(pair, rows, offset, sums), generate

    return multiply


multiply_pair, scale_pair = _pair_multiplier(_load), _pair_multiplier(_broadcast)


@intrinsic
def exchange(_: Any, weights: Any, vector: Any, block: Any, sums: Any) -> Any:
    """With w the floats at `weights`: vector + the sum of w[j] * block[j]; and each sums[j] + w[j] * vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        results, halves = cgutils.unpack_tuple(builder, values[3]), [values[1], _IR_VECTOR([-0.0] * LANES)]
        for j, member in enumerate(cgutils.unpack_tuple(builder, values[2])):
            weight = _broadcast(builder, values[0], _I32(4 * j))
            results[j] = _fma(builder, weight, values[1], results[j])
            halves[j % 2] = _fma(builder, weight, member, halves[j % 2])  # two short chains wait less than a long one
        both = builder.fadd(*halves), context.make_tuple(builder, sums, results)
        return context.make_tuple(builder, signature.return_type, both)

    return types.Tuple((_vector, sums))(types.intp, vector, block, sums), generate


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _memberwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), left, right)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _memberwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), left, right)


@intrinsic
def floor(_: Any, vector: Any) -> Any:
    return _memberwise(lambda builder, x: _call(builder, f"llvm.floor.v{LANES}f32", _IR_VECTOR, x), vector)


@intrinsic
def power_of_two(_: Any, whole_numbers: Any) -> Any:
    """2**n for whole n from -126 to 127, written straight into the exponent bits."""

    def emit(builder: Any, n: Any) -> Any:
        biased = builder.add(builder.fptosi(n, _IR_INTEGERS), _IR_INTEGERS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _IR_INTEGERS([23] * LANES)), _IR_VECTOR)

    return _memberwise(emit, whole_numbers)


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return _memberwise(lambda builder, x, i: builder.extract_element(x, i), vector, types.intp, result=types.float32)


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", _F32, x)

    return _memberwise(emit, vector, result=types.float32)


def _integer_pointer(builder: Any, address: Any, array: Any) -> Any:
    return _pointer(builder, address, _I32(0), ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES))


@intrinsic
def load_integers(_: Any, array: Any, address: Any) -> Any:
    """As floats. The array gives their type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(builder.load(_integer_pointer(builder, values[1], array), align=1), _IR_VECTOR)

    return _vector(array, types.intp), generate


@intrinsic
def store_integers(_: Any, array: Any, address: Any, vector: Any) -> Any:
    """Rounded to the nearest. The array gives their type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _integer_pointer(builder, values[1], array)
        rounded = _call(builder, f"llvm.rint.v{LANES}f32", _IR_VECTOR, values[2])
        builder.store(builder.trunc(builder.fptosi(rounded, _IR_INTEGERS), pointer.type.pointee), pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), generate


def _summing_levels() -> Iterator[tuple[list[int], list[int]]]:
    """Each adds two shuffles of two vectors, to halve their sums' terms. Shuffles within four lanes are cheapest."""
    for pattern in ((0, LANES, 1, LANES + 1), (0, 1, LANES, LANES + 1)):
        low = [first + i for first in range(0, LANES, 4) for i in pattern]
        yield low, [i + 2 for i in low]
    for half in (8, 4)[LANES == 8 :]:
        low = [i for i in range(2 * LANES) if not i & half]
        yield low, [i + half for i in low]


@intrinsic
def store_sums(_: Any, address: Any, blocks: Any) -> Any:
    """Store the sum of each vector's lanes: eight floats for each block, padded with zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for block in cgutils.unpack_tuple(builder, values[1]):
            members = cgutils.unpack_tuple(builder, block)
            vectors += [*members, *[_IR_VECTOR(None)] * (8 - len(members))]
        vectors += [_IR_VECTOR(None)] * (-len(vectors) % LANES)
        for low, high in _summing_levels():
            vectors = [
                builder.fadd(_shuffle(builder, a, b, low), _shuffle(builder, a, b, high), flags=_FLAGS)
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        for i, sums in enumerate(vectors):
            builder.store(sums, _pointer(builder, values[0], values[0].type(i * VECTOR_BYTES)), align=4)
        return context.get_dummy_value()

    return types.none(types.intp, blocks), generate


@intrinsic
def load_eight(_: Any, address: Any) -> Any:
    """Eight floats, repeated to fill a vector."""

    def emit(builder: Any, address: Any) -> Any:
        eight = builder.load(_pointer(builder, address, _I32(0), ir.VectorType(_F32, 8)), align=4)
        return _shuffle(builder, eight, eight, [i % 8 for i in range(LANES)])

    return _memberwise(emit, types.intp)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _memberwise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS), left, right)

    def on_vectors(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(symbol, jit_options={"forceinline": True}, strict=False)
    def choose(left: Any, right: Any) -> Any:
        return on_vectors if left == right == _vector else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
