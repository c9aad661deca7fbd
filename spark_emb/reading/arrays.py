"""Arrow arrays from Python's values. `pa.array` and `pa.scalar` would import pandas, which takes half a second."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def from_numpy(values: np.ndarray) -> pa.Array:
    if values.dtype == bool:
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, pa.py_buffer(np.packbits(values, None, "little"))])
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))])


def to_numpy(integers: pa.Array) -> np.ndarray:
    """Nulls become zeros."""
    filled = pc.coalesce(integers.cast(pa.int64()), from_numpy(np.zeros(1, np.int64))[0])
    return np.frombuffer(filled.buffers()[1] or b"", np.int64, len(filled), 8 * filled.offset)


def cut_at(data: bytes, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def binaries(values: Sequence[bytes]) -> pa.Array:
    return cut_at(b"".join(values), np.cumsum([0, *map(len, values)]))


def scalar(value: str | int | float | None) -> pa.Scalar:
    if value is None:
        return pa.nulls(1)[0]
    if isinstance(value, str):
        data = value.encode(errors="replace")  # a file's name need not be UTF-8
        offsets = np.array([0, len(data)], np.int32)
        return pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])[0]
    return from_numpy(np.array([value]))[0]


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values)


def note_where(mask: pa.Array, note: str) -> pa.Array:
    return pc.if_else(mask, scalar(note), pa.nulls(1, pa.string())[0])


def as_strings(values: pa.Array) -> pa.Array:
    """Bytes as valid UTF-8, with a replacement character for what is not."""
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        repaired = [(value or b"").decode(errors="replace").encode() for value in values.to_pylist()]
        return null_where(values.is_null(), binaries(repaired).cast(pa.string()))


def runs_of(values: pa.Array) -> Iterator[tuple[Any, int, int]]:
    """Each run of equal values: the value, its first row, and the row after its last."""
    runs = pc.run_end_encode(values)
    for value, span in zip(runs.values.to_pylist(), itertools.pairwise([0, *runs.run_ends.to_pylist()]), strict=True):
        yield value, *span
