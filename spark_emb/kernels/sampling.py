"""Random numbers without hidden state, and constant-time draws from a discrete distribution."""

import numpy as np

from spark_emb.jit import inlined, jit, kernel
from spark_emb.kernels.simd import prefetch

_LOW_HALF = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)


@inlined
def random_bits(counter: int) -> np.uint64:
    """SplitMix64: the counter is the whole state, so draws do not wait for one another."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def below(bits: np.uint64, limit: int) -> np.intp:
    return np.intp(((bits >> _HALF) * np.uint64(limit)) >> _HALF)


@inlined
def passes(bits: np.uint64, threshold: int) -> np.bool_:
    """True with probability threshold / 2**32. Independent of `below` on the same bits."""
    return (bits & _LOW_HALF) <= np.uint64(threshold)


def thresholds(probabilities: np.ndarray) -> np.ndarray:
    return (np.minimum(probabilities, 1) * (2**32 - 1)).astype(np.uint32)


@jit
def _pair_columns(heights: np.ndarray, short: np.ndarray, tall: np.ndarray, alias: np.ndarray) -> None:
    donor, filled, queued = 0, 0, len(heights) - len(tall)
    while filled < queued and donor < len(tall):
        alias[short[filled]] = tall[donor]
        heights[tall[donor]] -= 1 - heights[short[filled]]
        filled += 1
        if heights[tall[donor]] < 1:
            short[queued] = tall[donor]
            queued += 1
            donor += 1


def alias_table(weights: np.ndarray) -> np.ndarray:
    """Walker's table: row i holds the threshold for answering i, and the answer otherwise."""
    heights = weights * (len(weights) / weights.sum())
    alias = np.arange(len(weights))
    _pair_columns(heights, np.argsort(heights >= 1, kind="stable"), np.flatnonzero(heights >= 1), alias)
    return np.stack([thresholds(heights), alias.astype(np.uint32)], axis=1)


@inlined
def prefetch_draw(table: np.ndarray, bits: np.uint64) -> None:
    prefetch(np.intp(table.ctypes.data), below(bits, len(table)) * table.strides[0])


@inlined
def draw(table: np.ndarray, bits: np.uint64) -> np.intp:
    column = below(bits, len(table))
    alias = np.intp(table[np.uintp(column), 1])
    return column if passes(bits, table[np.uintp(column), 0]) else alias


@kernel
def fill_uniform(rows: np.ndarray, dim: int, bound: float, seed: int) -> None:
    for row in range(len(rows)):
        for column in range(dim):
            rows[row, column] = (below(random_bits(seed + row * dim + column), 1 << 24) / (1 << 23) - 1) * bound
