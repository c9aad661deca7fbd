"""Divide rows among the partitions that they are sent to."""

from collections.abc import Iterator

import numpy as np


def shares(owners: np.ndarray, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each owner below `count` that owns any positions, and those in order."""
    narrow: np.ndarray = owners.astype(
        np.uint16 if count <= 1 << 16 else np.uint32
    )  # NumPy sorts 16 bits in linear time
    ends = np.cumsum(np.bincount(narrow, minlength=count))
    for owner, positions in enumerate(np.split(np.argsort(narrow, kind="stable"), ends[:-1])):
        if len(positions):
            yield owner, positions
