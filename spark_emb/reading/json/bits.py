"""Masks with one bit for each of 64 bytes, the first byte lowest. LLVM lowers the compares to any CPU's vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from spark_emb.jit import inlined

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDTH = 64
NONE, ONE, ALL = np.uint64(0), np.uint64(1), ~np.uint64(0)
_TOP = np.uint64(WIDTH - 1)
_BYTES, _MASK = ir.VectorType(ir.IntType(8), WIDTH), ir.IntType(WIDTH)


def _marker(compare: Callable[..., Any]) -> Any:
    @intrinsic(prefer_literal=True)
    def mark(_: Any, text: Any, at: Any, byte: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array = context.make_array(text)(context, builder, values[0])
            if context.enable_boundscheck:
                for index in (values[1], builder.add(values[1], values[1].type(WIDTH - 1))):
                    cgutils.do_boundscheck(context, builder, index, array.nitems)
            block = builder.load(builder.bitcast(builder.gep(array.data, [values[1]]), _BYTES.as_pointer()), align=1)
            return builder.bitcast(compare(builder, block, _BYTES([byte.literal_value] * WIDTH)), _MASK)

        return (types.uint64(text, types.intp, byte), generate) if isinstance(byte, types.IntegerLiteral) else None

    return mark


def _equal_but_for_case(builder: Any, block: Any, byte: Any) -> Any:
    return builder.icmp_unsigned("==", builder.or_(block, _BYTES([0x20] * WIDTH)), byte)


equal_to = _marker(lambda builder, block, byte: builder.icmp_unsigned("==", block, byte))
less_than = _marker(lambda builder, block, byte: builder.icmp_unsigned("<", block, byte))
brackets_like = _marker(_equal_but_for_case)  # [ and { differ in the bit that a and A do


def _counter(instruction: str) -> Any:
    @intrinsic
    def count(_: Any, mask: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(values[0], cgutils.false_bit)

        return types.intp(types.uint64), generate

    return count


lowest, _leading_zeros = _counter("cttz"), _counter("ctlz")


@inlined
def last_place(mask: np.uint64, at: int, otherwise: int) -> int:
    """Where the last marked byte of the block at `at` is."""
    return at + WIDTH - 1 - _leading_zeros(mask) if mask else otherwise


@inlined
def before_first(mask: np.uint64) -> np.uint64:
    return ~mask & (mask - ONE)


@inlined
def top(mask: np.uint64) -> np.uint64:
    return mask >> _TOP


def _running_parity(builder: Any, marks: Any) -> Any:
    if "+pclmul" in _FEATURES:  # multiplying by all ones without carries does the six steps below at once
        pair, lane, selector = ir.VectorType(_MASK, 2), ir.IntType(32)(0), ir.IntType(8)(0)
        signature = ir.FunctionType(pair, [pair, pair, selector.type])
        multiply = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.pclmulqdq")
        product = builder.call(multiply, [builder.insert_element(pair(None), marks, lane), pair([-1, 0]), selector])
        return builder.extract_element(product, lane)
    for step in range(6):
        marks = builder.xor(marks, builder.shl(marks, _MASK(1 << step)))
    return marks


@intrinsic
def between_pairs(_: Any, marks: Any) -> Any:
    """From the first mark up to the second, from the third up to the fourth, and so on."""
    return types.uint64(types.uint64), lambda context, builder, signature, values: _running_parity(builder, values[0])


@inlined
def next_after(marks: np.uint64, blanks: np.uint64, carry: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The first byte after each mark that is not blank, and the carry for the next block.

    Adding one to a run of set bits clears it and sets the bit past it, which steps over a run of blanks.
    """
    total = ((marks << ONE) | carry) + blanks
    return total & ~blanks, ONE if total < blanks else top(marks)


@inlined
def escaped_by(backslashes: np.uint64, carry: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The bytes that a backslash escapes, and the carry for the next block."""
    escaping = backslashes & ~carry
    doubled = escaping & (escaping << ONE)
    while doubled:
        escaping ^= doubled & ~(doubled - ONE)  # the second of a pair escapes nothing
        doubled = escaping & (escaping << ONE)
    return (escaping << ONE) | carry, top(escaping)
