"""Memory for a partition's tables that outlasts its task. The system takes longer to supply pages than to fill them."""

import contextlib
from collections.abc import Iterator

import numpy as np

from spark_emb.kernels.layout import aligned_zeros, padded
from spark_emb.training.tables import Table, Weights

MOST_SPARE_BYTES = 512 << 20
_ROOM_TO_GROW = 1.03  # rounds differ a little in their words
_spare: list[np.ndarray] = []


def _take(size: int) -> np.ndarray:
    with contextlib.suppress(IndexError):
        if len(numbers := _spare.pop()) >= size:
            numbers[:size] = 0
            return numbers
        del numbers
    return aligned_zeros(1, int(size * _ROOM_TO_GROW))[0]


@contextlib.contextmanager
def zeroed_tables(tables: dict[str, Table], keep: bool) -> Iterator[Weights]:
    """With `keep`, this process's next round gets the same memory. Without, all that was kept goes."""
    ends = np.cumsum([table.bytes // 4 for table in tables.values()])
    numbers = _take(int(ends[-1]))
    pieces = zip(tables.items(), np.split(numbers, ends), strict=False)
    yield {name: piece.reshape(table.rows, padded(table.dim)) for (name, table), piece in pieces}
    if not keep:
        _spare.clear()
    elif numbers.nbytes <= MOST_SPARE_BYTES:
        _spare.append(numbers)
