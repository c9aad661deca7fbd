"""Arrow strings as the two NumPy arrays that numba loops read, and back."""

import numpy as np
import pyarrow as pa


def buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """String i is `data[offsets[i] : offsets[i + 1]]`. Returns data and offsets, both read-only."""
    strings = strings.cast(pa.large_binary())
    if strings.null_count:
        strings = strings.fill_null(b"")
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    data.flags.writeable = offsets.flags.writeable = False  # so that numba compiles one version
    return data, offsets


def from_buffers(data: np.ndarray, offsets: np.ndarray) -> pa.Array:
    used = pa.py_buffer(data[: offsets[-1]])
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), used])
