"""Functions of whole vectors, and of rows made of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from spark_emb.jit import inlined
from spark_emb.kernels.layout import Rows, address
from spark_emb.kernels.simd import (
    LANES,
    VECTOR_BYTES,
    VECTORS_PER_LINE,
    add_to,
    floor,
    fma,
    lane,
    load,
    maximum,
    minimum,
    power_of_two,
    prefetch,
    scale_pair,
    splat,
    store,
    zeros_like,
)

type Vector = Any
type Strip = tuple[int, ...]
PANEL = 6  # rows of a matrix product that are held in registers


def _fit(function: Callable[[np.ndarray], np.ndarray], end: float) -> tuple[float, ...]:
    """Coefficients of the quartic that follows `function` from 0 to `end`."""
    return tuple(map(float, Chebyshev.interpolate(function, 4, domain=[0, end]).convert(kind=Polynomial).coef))


_EXP2 = _fit(np.exp2, 1.0)
_LOG_RATIO = _fit(lambda x: -np.log1p(-x) / x, 0.5)


@inlined
def _quartic(c: tuple[float, ...], x: Vector) -> Vector:
    return fma(fma(fma(fma(splat(c[4]), x, splat(c[3])), x, splat(c[2])), x, splat(c[1])), x, splat(c[0]))


@inlined
def exp(x: Vector) -> Vector:
    """Within 1e-5. It saturates at 2**±40, which keeps later products clear of slow subnormals."""
    exponent = minimum(maximum(x * splat(1.4426950408889634), splat(-40.0)), splat(40.0))
    whole = floor(exponent)
    return _quartic(_EXP2, exponent - whole) * power_of_two(whole)


@inlined
def surprise(x: Vector) -> Vector:
    """-log(1 - x), for x up to a half."""
    return _quartic(_LOG_RATIO, x) * x


@inlined
def total(x: Vector) -> float:
    result = 0.0
    for i in range(LANES):
        result += lane(x, i)
    return result


_LONG, _SHORT, _SINGLE = (tuple(range(0, count * VECTOR_BYTES, VECTOR_BYTES)) for count in (7, 4, 1))


def stripwise(step: Callable[..., None]) -> Callable[..., None]:
    """Turns step(strip, offset, ...) into a function (row_bytes, ...) that covers a whole row.

    A strip is a tuple of offsets, whose vectors stay in registers while `step` loops over rows.
    """
    step = inlined(step)

    def over_row(row_bytes: int, *arguments: Any) -> None:
        offset = 0
        while offset + len(_LONG) * VECTOR_BYTES <= row_bytes:
            step(_LONG, offset, *arguments)
            offset += len(_LONG) * VECTOR_BYTES
        if offset + len(_SHORT) * VECTOR_BYTES <= row_bytes:
            step(_SHORT, offset, *arguments)
            offset += len(_SHORT) * VECTOR_BYTES
        while offset < row_bytes:
            step(_SINGLE, offset, *arguments)
            offset += VECTOR_BYTES

    return inlined(over_row)


@inlined
def prefetch_strip(strip: Strip, offset: int, row: int) -> None:
    prefetch(row + offset, strip[::VECTORS_PER_LINE])


@stripwise
def prefetch_row(strip: Strip, offset: int, row: int) -> None:
    prefetch_strip(strip, offset, row)


@stripwise
def gather_mean(
    strip: Strip, offset: int, table: Rows, rows: np.ndarray, pair: tuple[int, int], upcoming: np.ndarray
) -> None:
    """Write the mean of rows to a pair: one copy to train, and one to measure its change by.

    The `upcoming` rows are prefetched along the way, since a burst of prefetches would stall.
    """
    vectors, weight = zeros_like(strip), splat(np.float32(1) / np.float32(len(rows)))
    for i in range(len(rows)):
        vectors = fma(load(address(table, rows[i]) + offset, strip), weight, vectors)
        if i < len(upcoming):
            prefetch_strip(strip, offset, address(table, upcoming[i]))
    for i in range(len(rows), len(upcoming)):
        prefetch_strip(strip, offset, address(table, upcoming[i]))
    store(pair[0] + offset, strip, vectors)
    store(pair[1] + offset, strip, vectors)


@stripwise
def scatter_change(
    strip: Strip, offset: int, table: Rows, rows: np.ndarray, pair: tuple[int, int], share: float
) -> None:
    """Add `share` of what training changed in a mean to each row that formed it."""
    change, weight = fma(load(pair[1] + offset, strip), splat(-1.0), load(pair[0] + offset, strip)), splat(share)
    for i in range(len(rows)):
        row = address(table, rows[i]) + offset
        store(row, strip, fma(change, weight, load(row, strip)))


@inlined
def panel_at(first: int, step: int) -> tuple[int, ...]:
    return first, first + step, first + 2 * step, first + 3 * step, first + 4 * step, first + 5 * step


@inlined
def add_product(result: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """result += left @ right, where `result` has a multiple of PANEL rows and of 16 columns.

    `left` may have any strides, so it may be a transposed view.
    """
    row_bytes = 4 * result.shape[1]
    for row in range(0, len(result), PANEL):
        factors = panel_at(np.intp(left.ctypes.data) + row * left.strides[0], left.strides[0])
        sums = panel_at(np.intp(result.ctypes.data) + row * result.strides[0], result.strides[0])
        for offset in range(0, row_bytes, 2 * VECTOR_BYTES):
            second = min(offset + VECTOR_BYTES, row_bytes - VECTOR_BYTES)
            low = high = zeros_like(sums)
            for k in range(left.shape[1]):
                source = np.intp(right.ctypes.data) + k * right.strides[0]
                low, high = scale_pair(load(source, (offset, second)), factors, k * left.strides[1], (low, high))
            add_to(sums, offset, low)
            if second != offset:
                add_to(sums, second, high)
