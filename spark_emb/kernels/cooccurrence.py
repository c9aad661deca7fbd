"""Count the pairs of words that occur near one another, a word at a time, in a dense row.

The counts are symmetric, so a word's row holds only the contexts that are at least as frequent.
"""

from typing import NamedTuple

import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.sampling import random_bits
from spark_emb.kernels.simd import CACHE_LINE, prefetch

PAIR = np.dtype([("word", np.int32), ("context", np.int32), ("count", np.float32)])
BOUNDARY = -1


class SparseRows(NamedTuple):
    """Row r holds `counts[starts[r] : starts[r + 1]]`, in no order."""

    starts: np.ndarray
    contexts: np.ndarray
    counts: np.ndarray


class DenseRow(NamedTuple):
    sums: np.ndarray  # zeros between uses
    seen: np.ndarray

    @staticmethod
    def of(words: int) -> DenseRow:
        return DenseRow(np.zeros(words + 1), np.zeros(words + 2, np.int32))


@inlined
def _add(dense: DenseRow, size: int, context: int, count: float) -> int:
    before = dense.sums[np.uintp(context)]
    dense.seen[np.uintp(size)], dense.sums[np.uintp(context)] = context, before + count
    return size + (before == 0)


@inlined
def _flush(dense: DenseRow, size: int, word: int, result: SparseRows, row: int) -> None:
    end = result.starts[row]
    for context in dense.seen[:size]:
        if context <= word:
            result.contexts[end], result.counts[end] = context, dense.sums[context]
            end += 1
        dense.sums[context] = 0
    result.starts[row + 1] = end


@kernel
def count_rows(
    text: np.ndarray,
    positions: np.ndarray,
    firsts: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    dense: DenseRow,
    result: SparseRows,
) -> None:
    """Word w stands at `positions[firsts[w] : firsts[w + 1]]` of a text that has a BOUNDARY around each document."""
    for row, word in enumerate(words):
        size = 0
        for index in range(firsts[word], firsts[word + 1]):
            soon = np.intp(text.ctypes.data) + 4 * positions[min(index + 4, len(positions) - 1)]
            prefetch(soon, (-CACHE_LINE // 2, CACHE_LINE // 2))
            for direction in range(-1, 2, 2):
                position = positions[index]
                for weight in weights:
                    position += direction
                    context = text[np.uintp(position)]
                    if context == BOUNDARY:
                        break
                    size = _add(dense, size, min(context, word + 1), weight)
        _flush(dense, size, word, result, row)


@kernel
def sum_rows(parts: SparseRows, words: np.ndarray, dense: DenseRow, result: SparseRows) -> None:
    """`parts.starts` has a line for each part."""
    for row, word in enumerate(words):
        size = 0
        for part in range(len(parts.starts)):
            for index in range(parts.starts[part, row], parts.starts[part, row + 1]):
                size = _add(dense, size, parts.contexts[index], parts.counts[index])
        _flush(dense, size, word, result, row)


@kernel
def list_pairs(rows: SparseRows, words: np.ndarray, seed: int, pairs: np.ndarray, keys: np.ndarray) -> None:
    """A pair's random key does not depend on the order that its counts arrived in."""
    for row, word in enumerate(words):
        for index in range(rows.starts[row], rows.starts[row + 1]):
            pair = pairs[index]
            pair.word, pair.context, pair.count = word, rows.contexts[index], rows.counts[index]
            keys[index] = random_bits(seed + (word << 32) + pair.context)
