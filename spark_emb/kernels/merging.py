"""Row-by-row work of combining copies of a table that were trained apart."""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.simd import VECTOR_BYTES, fma, load, splat, store
from spark_emb.kernels.vector_math import PANEL, Vector, add_product

TILE = 8 * PANEL
_HUGE = np.float32(2**16)
_UNIT = np.float32(2**30)


@kernel
def add_changes(trained: np.ndarray, start: np.ndarray, changes: np.ndarray, touched: np.ndarray) -> None:
    """Add one copy's changes to `changes`, and count the rows that it touched."""
    for row in range(len(trained)):
        moved = False
        for column in range(trained.shape[1]):
            change = trained[row, column] - start[row, column]
            changes[row, column] += change
            moved |= change != 0
        touched[row] += moved


@inlined
def _to_half(number: float) -> int:
    """Round to bfloat16, which is far finer than SGD's own noise. NaN becomes a huge number."""
    bounded = np.float32(number if abs(number) < _HUGE else _HUGE)
    return (int(bounded.view(np.uint32)) + 0x8000) >> 16


@inlined
def _from_half(half: np.uint16) -> np.float32:
    return np.uint32(np.uint32(half) << 16).view(np.float32)


@kernel
def pack_changes(trained: np.ndarray, start: np.ndarray, touched: np.ndarray, halves: np.ndarray) -> int:
    """Mark the rows that changed and list their changes. Returns how many they are."""
    count = 0
    for row in range(len(trained)):
        bits = 0
        for column in range(halves.shape[1]):
            half = _to_half(trained[row, column] - start[row, column])
            halves[count, column] = half
            bits |= half
        touched[row] = bits != 0
        count += bits != 0
    return count


@kernel
def accumulate(rows: np.ndarray, halves: np.ndarray, sums: np.ndarray) -> None:
    """Add in fixed point, so that the sum is the same in whatever order the partitions arrive."""
    for i in range(len(rows)):
        row = sums[rows[i]]
        for column in range(halves.shape[1]):
            row[column] += np.int64(_from_half(halves[i, column]) * _UNIT)


@kernel
def pack_sums(rows: np.ndarray, sums: np.ndarray, halves: np.ndarray) -> None:
    for i in range(len(rows)):
        row = sums[rows[i]]
        for column in range(halves.shape[1]):
            halves[i, column] = _to_half(np.float32(row[column]) / _UNIT)


@kernel
def unpack(rows: np.ndarray, halves: np.ndarray, changes: np.ndarray) -> None:
    for i in range(len(rows)):
        row = changes[rows[i]]
        for column in range(halves.shape[1]):
            row[column] = _from_half(halves[i, column])


@inlined
def _saturation(x: Vector) -> Vector:
    """x / (1 - exp(-x)), which is x + x / (exp(x) - 1), by a series that stays exact near 0."""
    series = fma(fma(fma(fma(splat(1 / 120), x, splat(1 / 24)), x, splat(1 / 6)), x, splat(0.5)), x, splat(1.0))
    return x + splat(1.0) / series


@kernel
def damp(
    changes: np.ndarray,
    touched: np.ndarray,
    work: np.ndarray,
    eigenvalues: np.ndarray,
    basis: np.ndarray,
    inverse: np.ndarray,
    tiles: np.ndarray,
) -> None:
    """Scale `changes` in place along each eigenvector by (1 - exp(-x)) / (n (1 - exp(-x / n)))."""
    plain, rotated = tiles[:TILE], tiles[TILE:]
    width = changes.shape[1]
    for first in range(0, len(changes), TILE):
        count = min(TILE, len(changes) - first)
        for i in range(TILE):
            for column in range(width):
                plain[i, column] = changes[first + min(i, count - 1), column]
                rotated[i, column] = 0
        add_product(rotated, plain, basis)
        for i in range(count):
            row = np.intp(rotated[i].ctypes.data)
            per_copy = splat(1.0 / max(touched[first + i], 1))
            for offset in range(0, 4 * width, VECTOR_BYTES):
                x = splat(work[first + i]) * load(np.intp(eigenvalues.ctypes.data), offset)
                store(row, offset, load(row, offset) * _saturation(x * per_copy) / _saturation(x))
            for column in range(width):
                plain[i, column] = 0
        add_product(plain, rotated, inverse)
        for i in range(count):
            for column in range(width):
                changes[first + i, column] = plain[i, column]


@kernel
def apply_changes(rows: np.ndarray, changes: np.ndarray) -> None:
    """Move `changes` into `rows`, leaving zeros."""
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            rows[row, column] += changes[row, column]
            changes[row, column] = 0


@kernel
def add_within(changes: np.ndarray, rows: np.ndarray, limit: float) -> bool:
    """Add `rows` to `changes`. False if any result is NaN or beyond the limit."""
    within = True
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            changes[row, column] += rows[row, column]
            within &= abs(changes[row, column]) < np.float32(limit)
    return within
