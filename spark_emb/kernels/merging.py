"""Row-by-row work of combining copies of a table that were trained apart."""

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.simd import VECTOR_BYTES, fma, load, splat, store
from spark_emb.kernels.vector_math import PANEL, Vector, add_product

TILE = 8 * PANEL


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
def _saturation(x: Vector) -> Vector:
    """x / (1 - exp(-x)), which is x + x / (exp(x) - 1), by a series that stays exact near 0."""
    series = fma(fma(fma(fma(splat(1 / 120), x, splat(1 / 24)), x, splat(1 / 6)), x, splat(0.5)), x, splat(1.0))
    return x + splat(1.0) / series


@kernel
def damp(
    changes: np.ndarray,
    chosen: np.ndarray,
    touched: np.ndarray,
    work: np.ndarray,
    eigenvalues: np.ndarray,
    basis: np.ndarray,
    inverse: np.ndarray,
    tiles: np.ndarray,
) -> None:
    """Scale the chosen rows of `changes` along each eigenvector by (1 - exp(-x)) / (n (1 - exp(-x / n)))."""
    plain, rotated = tiles[:TILE], tiles[TILE:]
    width = changes.shape[1]
    for first in range(0, len(chosen), TILE):
        rows = chosen[first : first + TILE]
        for i in range(TILE):
            source = changes[rows[min(i, len(rows) - 1)]]
            for column in range(width):
                plain[i, column] = source[column]
                rotated[i, column] = 0
        add_product(rotated, plain, basis)
        for i in range(len(rows)):
            row = np.intp(rotated[i].ctypes.data)
            per_copy = splat(1.0 / touched[rows[i]])
            for offset in range(0, 4 * width, VECTOR_BYTES):
                x = splat(work[rows[i]]) * load(np.intp(eigenvalues.ctypes.data), offset)
                store(row, offset, load(row, offset) * _saturation(x * per_copy) / _saturation(x))
            for column in range(width):
                plain[i, column] = 0
        add_product(plain, rotated, inverse)
        for i in range(len(rows)):
            target = changes[rows[i]]
            for column in range(width):
                target[column] = plain[i, column]


@kernel
def apply_changes(rows: np.ndarray, changes: np.ndarray) -> None:
    """Move `changes` into `rows`, leaving zeros."""
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            rows[row, column] += changes[row, column]
            changes[row, column] = 0


@kernel
def all_within(values: np.ndarray, bound: np.float32) -> bool:
    """False for NaN too."""
    inside = 0
    for i in range(len(values)):
        inside += abs(values[i]) < bound
    return inside == len(values)
