"""Matrices as Arrow columns of vectors, and back."""

import os
import tempfile

import numpy as np
import pyarrow as pa

from spark_emb.machine import usable_memory

_VALUES_AT_ONCE = 1 << 24


def new_matrix(rows: int, dim: int) -> np.ndarray:
    """A large one lies in a temporary file without a name, so that it need not fit in memory."""
    size = 4 * rows * dim
    if size <= usable_memory() // 4:
        return np.empty((rows, dim), np.float32)
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # or a full disk would kill the process at a later write
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, np.float32, "r+", shape=(rows, dim)))


def vector_column(rows: np.ndarray, mask: np.ndarray | None = None) -> pa.Array:
    """A list<float32> for each row, or null where `mask` is set. Shares a contiguous matrix's memory."""
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(offsets, rows.reshape(-1), mask=None if mask is None else pa.array(mask))


def chunked_vectors(rows: np.ndarray) -> pa.ChunkedArray:
    step = _VALUES_AT_ONCE // rows.shape[1]
    chunks = [vector_column(rows[first : first + step]) for first in range(0, len(rows), step)]
    return pa.chunked_array(chunks, pa.list_(pa.float32()))


def row_table(rows: np.ndarray, key: str = "id", keys: np.ndarray | None = None) -> pa.Table:
    numbers = np.arange(len(rows)) if keys is None else keys
    return pa.table({key: numbers.astype(np.int32), "vector": chunked_vectors(np.ascontiguousarray(rows))})


def matrix(column: pa.ChunkedArray, dim: int | None = None) -> np.ndarray:
    """`dim` is needed only if the column may be empty."""
    dim = dim or len(column[0])
    pieces = [chunk.flatten().to_numpy().reshape(-1, dim) for chunk in column.chunks]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.zeros((0, dim), np.float32)])
