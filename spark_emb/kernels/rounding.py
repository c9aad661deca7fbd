"""Rows as small whole numbers with a scale each, the form in which they travel.

Codes lie one row after another, without padding. A whole vector is read and written at a time, so the array has
room for one more at its end, and `mask`, a row of ones and then zeros, keeps a row's columns apart from the next's.
"""

import numpy as np

from spark_emb.jit import kernel
from spark_emb.kernels.simd import LANES, fma, largest, load, load_integers, maximum, splat, store, store_integers
from spark_emb.kernels.vector_math import total


@kernel
def round_rows(
    rows: np.ndarray, chosen: np.ndarray, mask: np.ndarray, columns: int, codes: np.ndarray, scales: np.ndarray
) -> None:
    """A row of zeros gets the scale 0, and one that is not finite the scale NaN."""
    highest, ones, zero = (1 << 8 * codes.itemsize - 1) - 1, np.intp(mask.ctypes.data), splat(0.0)
    for i in range(len(chosen)):
        row, peak, nothing = np.intp(rows[chosen[i]].ctypes.data), zero, zero
        for column in range(0, columns, LANES):
            values = load(row, 4 * column) * load(ones, 4 * column)
            peak, nothing = maximum(peak, maximum(values, zero - values)), fma(values, zero, nothing)
        scale = np.float32(largest(peak) / highest)
        scales[i] = scale + total(nothing)
        factor = splat(1 / scale if scales[i] > 1e-30 else 0.0)
        for column in range(0, columns, LANES):
            place = np.intp(codes.ctypes.data) + (i * columns + column) * codes.itemsize
            store_integers(codes, place, load(row, 4 * column) * load(ones, 4 * column) * factor)


@kernel
def add_rounded(
    rows: np.ndarray, chosen: np.ndarray, mask: np.ndarray, columns: int, codes: np.ndarray, scales: np.ndarray
) -> None:
    ones = np.intp(mask.ctypes.data)
    for i in range(len(chosen)):
        row, scale = np.intp(rows[chosen[i]].ctypes.data), splat(scales[i])
        for column in range(0, columns, LANES):
            place = np.intp(codes.ctypes.data) + (i * columns + column) * codes.itemsize
            # The product is rounded before it is added, so that subtracting it again leaves exactly zero.
            values = load_integers(codes, place) * scale
            store(row, 4 * column, fma(values, load(ones, 4 * column), load(row, 4 * column)))
